"""Exact sampling from a weighted automaton intersected with a pattern and a length range.

The backward weight of an arc is the total weight of the accepted path suffixes that start with it.
Sampling arcs in proportion to it is unbiased, unlike renormalising each state. This is weight
pushing: Mohri (2009), "Weighted automata algorithms".
"""

import numpy as np
from msgspec import field

from fsdialog._ext import intersection as kernel
from fsdialog.arrays import Bools, Doubles, Ints, compute_offsets
from fsdialog.caching import cached_property
from fsdialog.errors import InputError
from fsdialog.modelfile import ModelComponent, check_array, require

STOP = -1  # The target of an arc that ends a path.
MAX_TABLE_SIZE = 60_000_000
MAX_ITERATIONS = 20_000
TOLERANCE = 1e-6


class NondeterministicAutomaton(ModelComponent):
    """A nondeterministic stochastic automaton, as a list of arcs. Every path starts in state 0.

    After arc `a`, a path takes arc `a + 1` with `continuation_probability`. Otherwise it samples
    an arc that leaves `targets[a]`, according to `probs`.
    """

    sources: Ints
    targets: Ints
    symbols: Ints
    probs: Doubles
    lengths: Ints  # [arc]: 1 if the arc counts towards the length of a path, else 0.
    continuation_probability: float = field(default=0.0, name="stay")

    def __post_init__(self) -> None:
        shape = (len(self.sources),)
        require(len(self.sources), "sources is empty, expected at least 1 arc")
        require(
            0 <= self.continuation_probability < 1,
            f"continuation_probability is {self.continuation_probability}, expected [0, 1)",
        )
        check_array("sources", self.sources, np.int32, shape, range(len(self.sources)))
        check_array("targets", self.targets, np.int32, shape, range(STOP, self.state_count))
        check_array("symbols", self.symbols, np.int32, shape, range(2**31))
        check_array("probs", self.probs, np.float64, shape)
        check_array("lengths", self.lengths, np.int32, shape, range(2))
        require((self.probs > 0).all(), f"probs contains {self.probs.min()}, expected values > 0")
        require(
            not self.continuation_probability or self.targets[-1] == STOP,
            f"targets[-1] is {self.targets[-1]}, expected STOP if continuation_probability > 0",
        )

    @cached_property
    def state_count(self) -> int:
        return int(self.sources.max()) + 1

    @cached_property
    def outgoing_arcs(self) -> tuple[Ints, Ints]:
        """The arc indices sorted by source, and the offset of each state among them."""
        arcs = np.argsort(self.sources, kind="stable").astype(np.int32)
        return arcs, compute_offsets(np.bincount(self.sources))


class Intersection:
    """The paths of `automaton` that `acceptor` accepts, from `min_length` to `max_length` long.

    `acceptor` is a deterministic automaton with start state 0, as (targets [state, symbol],
    is_accepting [state]). `weights` [arc], each at most 1, multiply the probability of a path.
    """

    def __init__(
        self,
        automaton: NondeterministicAutomaton,
        acceptor: tuple[Ints, Bools] | None = None,
        *,
        weights: Doubles | None = None,
        min_length: int = 0,
        max_length: int | None = None,
    ) -> None:
        if acceptor is None:
            acceptor = np.zeros((1, automaton.symbols.max() + 1), np.int32), np.ones(1, bool)
        self._automaton = automaton
        self._acceptor_targets = np.ascontiguousarray(acceptor[0][:, automaton.symbols])

        # Layer n has the arcs taken at length n. The last layer also covers all greater lengths:
        # it is empty if there is a maximum length, and depends on itself otherwise.
        last_layer = min_length if max_length is None else max_length + 1
        if (table_size := (last_layer + 1) * self._acceptor_targets.size) > MAX_TABLE_SIZE:
            raise InputError(
                "the pattern and the length limits are too large for this model: they need "
                f"{table_size:,} backward weights, and the limit is {MAX_TABLE_SIZE:,}; "
                "shorten the pattern, or lower or omit the length limits"
            )
        self._arc_weights = np.zeros((last_layer + 1, *self._acceptor_targets.shape))
        self._state_weights = np.zeros((*self._arc_weights.shape[:2], automaton.state_count))
        weights = np.ones(len(automaton.sources)) if weights is None else weights
        for layer in range(last_layer if max_length is None else max_length, -1, -1):
            next_layers = np.minimum(layer + automaton.lengths, last_layer)
            is_in_range = (next_layers >= min_length) & (
                max_length is None or next_layers < last_layer
            )
            can_stop = is_in_range & acceptor[1][self._acceptor_targets]
            self._compute_backward_weights(layer, next_layers, weights, can_stop)

    @property
    def total_weight(self) -> float:
        """The total weight of the accepted paths, or 0 if there are none."""
        return float(self._state_weights[0, 0, 0])

    def sample_paths(self, count: int, seed: int) -> tuple[Ints, Ints]:
        """Return the arcs and offsets of `count` random paths."""
        require(
            self.total_weight > 0,
            f"total_weight is {self.total_weight}, expected > 0: no path to sample",
        )
        return kernel.sample_paths(
            *self._automaton.outgoing_arcs,
            self._automaton.targets,
            self._automaton.probs,
            self._automaton.lengths,
            self._automaton.continuation_probability,
            self._acceptor_targets,
            self._arc_weights,
            self._state_weights,
            count,
            seed,
        )

    def _compute_backward_weights(
        self, layer: int, next_layers: Ints, weights: Doubles, can_stop: Bools
    ) -> None:
        # For layer n, acceptor state q and continuation probability c, with successors n' and q':
        #   arc_weights[n, q, a] = weights[a] * (c * arc_weights[n', q', a + 1]
        #                                        + (1 - c) * state_weights[n', q', targets[a]])
        #   state_weights[n, q, s] = sum of probs[a] * arc_weights[n, q, a] over arcs a out of s
        # If the layer depends on itself, iteration from 0 converges to the least fixed point.
        automaton, (acceptor_size, arc_count) = self._automaton, self._acceptor_targets.shape
        rows = next_layers.astype(np.int64) * acceptor_size + self._acceptor_targets
        next_arcs = rows * arc_count + np.minimum(np.arange(arc_count) + 1, arc_count - 1)
        next_states = rows * automaton.state_count + automaton.targets
        is_final = automaton.targets == STOP
        for _ in range(MAX_ITERATIONS if (next_layers == layer).any() else 1):
            suffix_weights = automaton.continuation_probability * self._arc_weights.take(next_arcs)
            suffix_weights += (1 - automaton.continuation_probability) * self._state_weights.take(
                next_states
            )
            updated = weights * np.where(is_final, can_stop, suffix_weights)
            has_converged = (updated - self._arc_weights[layer] <= TOLERANCE * updated).all()
            self._arc_weights[layer] = updated
            self._state_weights[layer] = [
                np.bincount(automaton.sources, automaton.probs * row) for row in updated
            ]
            if has_converged:
                break
