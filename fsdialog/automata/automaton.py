"""A deterministic stochastic automaton with failure arcs, as flat arrays.

Failure arcs represent back-off exactly: Allauzen, Mohri and Roark (2003), "Generalized algorithms
for constructing statistical language models".
"""

from typing import NamedTuple

import numpy as np

from fsdialog._ext.walks import Walker
from fsdialog.arrays import Doubles, Ints, compute_group_ids, compute_offsets
from fsdialog.automata.symbols import FIRST_SYMBOL
from fsdialog.caching import cached_property
from fsdialog.modelfile import ModelComponent, check_array, check_offsets, require

DEAD = -1  # The state after a symbol of probability 0, and the target of a missing failure arc.


class SequenceScores(NamedTuple):
    """The log-probabilities and states along a batch of sequences."""

    log_probs: Doubles  # [symbol]
    states: Ints  # [symbol]: the state before the symbol.
    end_log_probs: Doubles  # [sequence]: the log-probability of END in the last state.
    last_states: Ints  # [sequence]


class Automaton(ModelComponent):
    """A deterministic stochastic automaton. Build one with `NgramCounts`.

    A symbol with no arc in state `s` follows the failure arc of `s` and is looked up again. A
    sequence ends with an arc for END, whose target is unused. In a smoothed automaton, state 0 is
    the empty context and has an arc for every symbol. An unsmoothed one has no failure arcs.

    Parameters
    ----------
    k : int
        The n-gram order.
    symbol_count : int
        The number of symbol ids, including END and UNKNOWN.
    start : int
        The start state.
    offsets : ndarray of shape (state_count + 1,)
        State `s` has the arcs `offsets[s]:offsets[s + 1]`, sorted by symbol.
    symbols, targets, log_probs : ndarray of shape (arc_count,)
        The symbol id, target state and natural log-probability of each arc.
    backoffs, backoff_log_weights : ndarray of shape (state_count,)
        The target of each state's failure arc, or DEAD, and the arc's log weight.
    """

    k: int
    symbol_count: int
    start: int
    offsets: Ints
    symbols: Ints
    targets: Ints
    log_probs: Doubles
    backoffs: Ints
    backoff_log_weights: Doubles

    def __post_init__(self) -> None:
        state_count, arc_count = self.state_count, len(self.symbols)
        require(
            self.k >= 1 and FIRST_SYMBOL <= self.symbol_count < 2**31,
            f"k = {self.k} or symbol_count = {self.symbol_count} is out of range; "
            "expected k >= 1 and FIRST_SYMBOL <= symbol_count < 2**31",
        )
        require(
            arc_count and 0 <= self.start < state_count,
            f"start = {self.start} is invalid for {state_count} states and {arc_count} arcs",
        )
        check_offsets("offsets", self.offsets, state_count, arc_count)
        check_array("symbols", self.symbols, np.int32, (arc_count,), range(self.symbol_count))
        check_array("targets", self.targets, np.int32, (arc_count,), range(state_count))
        check_array("log_probs", self.log_probs, np.float64, (arc_count,))
        check_array("backoffs", self.backoffs, np.int32, (state_count,), range(DEAD, state_count))
        check_array("backoff_log_weights", self.backoff_log_weights, np.float64, (state_count,))
        require(
            (self.backoffs < np.arange(state_count)).all(),
            "backoffs may form a cycle; expected backoffs[state] < state",
        )
        is_sorted = np.ones(arc_count + 1, bool)
        is_sorted[1:-1] = self.symbols[1:] > self.symbols[:-1]
        is_sorted[self.offsets] = True
        require(is_sorted.all(), "symbols is not in increasing order within each state")

    def __repr__(self) -> str:
        return f"<automaton, k = {self.k}: {self.state_count} states, {len(self.symbols)} arcs>"

    @property
    def state_count(self) -> int:
        return len(self.backoffs)

    @property
    def sources(self) -> Ints:
        """The source state of each arc."""
        return compute_group_ids(self.offsets)

    def step(self, state: int, symbol: int) -> tuple[int, float]:
        """Return the state after `symbol` in `state`, and the log-probability of `symbol`."""
        return self._walker.read_symbol(state, symbol)

    def compute_distribution(self, state: int) -> Doubles:
        """Return the probability of each symbol id in `state`, including END and UNKNOWN."""
        return self._walker.distribution(state)

    def expand_states(self, states: Ints) -> tuple[Doubles, Ints]:
        """Return the log-probabilities and targets [state, symbol], following failure arcs."""
        return self._walker.expand_states(states)

    def score_sequences(self, symbols: Ints, offsets: Ints) -> SequenceScores:
        """Score each sequence `symbols[offsets[i]:offsets[i + 1]]` from the start state."""
        check_offsets("offsets", offsets, None, len(symbols))
        return SequenceScores(*self._walker.score_sequences(symbols, offsets, self.start))

    def sample_sequences(self, count: int, seed: int, max_length: int) -> tuple[Ints, Ints]:
        """Return the symbols and offsets of `count` random sequences without UNKNOWN.

        Sequences are truncated at `max_length`. Sequence `i` does not depend on `count`.
        """
        symbols, lengths = self._walker.sample(self.start, count, seed, max_length)
        return symbols, compute_offsets(lengths)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self)
