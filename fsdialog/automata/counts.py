"""Incremental n-gram counting, and estimation of a k-testable automaton from the counts."""

import numpy as np

from fsdialog._ext.ngrams import NgramTrie, Smoothing
from fsdialog.arrays import Ints, collect_ints
from fsdialog.automata.automaton import Automaton
from fsdialog.automata.symbols import FIRST_SYMBOL, UNKNOWN
from fsdialog.errors import InputError
from fsdialog.modelfile import check_array, check_offsets, require

MAX_K = 32
SMOOTHINGS = {
    None: Smoothing.UNSMOOTHED,
    "witten-bell": Smoothing.WITTEN_BELL,
    "kneser-ney": Smoothing.KNESER_NEY,
}


def check_k(k: int) -> None:
    if not (isinstance(k, int | np.integer) and 1 <= k <= MAX_K):
        raise InputError(f"k must be an integer from 1 to {MAX_K}, not {k!r}")


class NgramCounts:
    """The counts of all n-grams of up to `k` symbol ids.

    Parameters
    ----------
    k : int
        The n-gram order, from 1 to 32.
    ends : bool, default=True
        Whether each sequence has an END event. If not, END has probability 0.
    generalisations : ndarray of int32, optional
        Defines conditions, such as speech acts, that have separate n-grams. Condition `c` backs
        off to the unigrams of the earlier condition `generalisations[c - 1]`. Condition 0 is the
        most general.
    """

    def __init__(self, k: int, *, ends: bool = True, generalisations: Ints | None = None) -> None:
        check_k(k)
        parents = collect_ints([-1, *(() if generalisations is None else generalisations)])
        require(
            all(0 <= parent <= index for index, parent in enumerate(parents[1:])),
            f"generalisations {parents[1:]} may form a cycle; "
            "expected 0 <= generalisations[i] <= i",
        )
        self.k, self.ends = int(k), ends
        self._conditions = range(len(parents))
        self._trie = NgramTrie(k, parents)
        self._symbol_count = FIRST_SYMBOL
        self._event_count = 0

    def add_sequences(self, symbols: Ints, offsets: Ints, conditions: Ints | None = None) -> None:
        """Count the sequences `symbols[offsets[i]:offsets[i + 1]]`, which must not contain END.

        `conditions` has the condition of each sequence, and defaults to 0.
        """
        sequence_count = len(offsets) - 1
        if conditions is None:
            conditions = np.zeros(sequence_count, np.int32)
        check_array("symbols", symbols, np.int32, (None,), range(UNKNOWN, 2**31 - 1))
        check_offsets("offsets", offsets, None, len(symbols))
        check_array("conditions", conditions, np.int32, (sequence_count,), self._conditions)
        self._symbol_count = max(self._symbol_count, int(symbols.max(initial=0)) + 1)
        self._event_count += len(symbols) + self.ends * sequence_count
        self._trie.add_sequences(symbols, offsets, conditions, self.ends)

    def build_automaton(self, symbol_count: int, smoothing: str | None = "kneser-ney") -> Automaton:
        """Return the automaton over `symbol_count` ids, including END and UNKNOWN."""
        return self.build_conditional_automaton(symbol_count, smoothing)[0]

    def build_conditional_automaton(
        self, symbol_count: int, smoothing: str | None
    ) -> tuple[Automaton, Ints]:
        """Return the automaton and the start state of each condition.

        State `c` is the empty context of condition `c`. After backing off to a more general
        condition, a caller should continue from the state of the original condition.
        """
        if smoothing not in SMOOTHINGS:
            raise InputError(f"smoothing must be one of {list(SMOOTHINGS)}, not {smoothing!r}")
        require(
            smoothing or len(self._conditions) == 1,
            f"smoothing=None allows only 1 condition, not {len(self._conditions)}",
        )
        if not self._event_count:
            raise InputError("sequences is empty; pass at least one sequence")
        require(
            symbol_count >= self._symbol_count,
            f"symbol_count is {symbol_count}, expected at least {self._symbol_count}",
        )
        arrays, starts = self._trie.estimate_arcs(symbol_count, SMOOTHINGS[smoothing], self.ends)
        automaton = Automaton(
            k=self.k, symbol_count=int(symbol_count), start=int(starts[0]), **arrays
        )
        return automaton, starts
