"""Automata with named input and output symbols, for export to other toolkits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Array, Ints
from fsdialog.automata.automaton import Automaton
from fsdialog.automata.symbols import END, UNKNOWN

EPSILON_NAME, START_NAME, END_NAME, UNKNOWN_NAME = "<eps>", "<s>", "</s>", "<unk>"


class SymbolPairs(NamedTuple):
    """Pairs of an input id and an output id, with the automaton's symbol for each pair."""

    inputs: Ints
    outputs: Ints
    symbols: Ints

    def select_rows(self, indices: Array) -> SymbolPairs:
        return SymbolPairs._make(column[indices] for column in self)


@dataclass(frozen=True)
class NamedAutomaton:
    """An automaton with symbol names. On each tape, id 0 is epsilon and id 1 is unknown."""

    automaton: Automaton
    symbol_names: list[str]
    input_names: list[str]
    output_names: list[str]
    pairs: SymbolPairs  # At most one for each symbol.
    # If set, a missing (input, output) pair falls back to (UNKNOWN, output) with this log weight.
    fallback_log_weight: float | None = None

    @property
    def unknown_pairs(self) -> SymbolPairs:
        return self.pairs.select_rows(self.pairs.inputs == UNKNOWN)

    @classmethod
    def from_acceptor(cls, automaton: Automaton, symbols: Iterable[object]) -> NamedAutomaton:
        """Return `automaton` with `symbols`, which start at FIRST_SYMBOL, on both tapes."""
        names = create_symbol_names(symbols)
        ids = np.arange(END + 1, len(names), dtype=np.int32)
        return cls(automaton, names, names, names, SymbolPairs(ids, ids, ids))


def create_symbol_names(symbols: Iterable[object]) -> list[str]:
    """Return the names of epsilon and UNKNOWN, then a unique name for each of `symbols`.

    Whitespace becomes `_`. A duplicate or reserved name gets the suffix `#2`, `#3` and so on.
    """
    names = [EPSILON_NAME, UNKNOWN_NAME]
    use_counts = dict.fromkeys([*names, START_NAME, END_NAME], 1)
    for symbol in symbols:
        name = stem = re.sub(r"[\x00-\x20]", "_", str(symbol)) or "_"
        while name in use_counts:
            use_counts[stem] += 1
            name = f"{stem}#{use_counts[stem]}"
        use_counts[name] = 1
        names.append(name)
    return names


def format_numbers(template: str, values: Array) -> Array:
    """Return `template % value` as an object array, formatting each distinct value once."""
    distinct, indices = np.unique(values, return_inverse=True)
    return np.array([template % value for value in distinct.tolist()], object)[indices]
