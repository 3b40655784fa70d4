"""Weighted finite-state machines over interned symbols."""

from fsdialog.automata.automaton import DEAD, Automaton
from fsdialog.automata.counts import MAX_K, NgramCounts
from fsdialog.automata.ktestable import KTestable
from fsdialog.automata.symbols import END, FIRST_SYMBOL, UNKNOWN, SymbolTable

__all__ = [
    "DEAD",
    "END",
    "FIRST_SYMBOL",
    "MAX_K",
    "UNKNOWN",
    "Automaton",
    "KTestable",
    "NgramCounts",
    "SymbolTable",
]
