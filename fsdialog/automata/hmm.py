"""A discrete hidden Markov model, trained by Baum-Welch.

Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
recognition". Sequence `i` of a batch is `symbols[offsets[i]:offsets[i + 1]]`.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fsdialog._ext import baumwelch as kernel
from fsdialog.arrays import Doubles, Ints
from fsdialog.modelfile import ModelComponent, check_array, check_offsets, require
from fsdialog.threads import map_ordered

MAX_ITERATIONS = 100
TOLERANCE = 2e-4  # Training stops when the log-likelihood per symbol improves by less.
PSEUDO_COUNT = 1.0  # The total added to each state's transitions, and to its emissions.
SHARD_COUNT = 8


class DiscreteHmm(ModelComponent):
    """A discrete HMM whose probabilities are all positive."""

    start: Doubles  # [state]
    transitions: Doubles  # [state, next state]
    emissions: Doubles  # [symbol, state]

    def __post_init__(self) -> None:
        state_count = len(self.start)
        check_array("start", self.start, np.float64, (state_count,))
        check_array("transitions", self.transitions, np.float64, (state_count, state_count))
        check_array("emissions", self.emissions, np.float64, (None, state_count))
        for name, table in zip(("start", "transitions", "emissions"), self._tables, strict=True):
            require(table.size, f"{name} is empty")
            require(table.min() > 0, f"min({name}) is {table.min()}, expected > 0")

    @classmethod
    def fit(
        cls,
        symbols: Ints,
        offsets: Ints,
        symbol_count: int,
        state_count: int,
        seed: int,
        threads: int,
        iterations: int = MAX_ITERATIONS,
    ) -> DiscreteHmm:
        """Fit an HMM to `symbols` by Baum-Welch, until convergence or for at most `iterations`."""
        counts = np.bincount(symbols, minlength=symbol_count) + 0.5
        frequencies = counts / counts.sum()
        hmm, previous_log_likelihood = (
            cls._from_frequencies(frequencies, state_count, seed),
            -np.inf,
        )
        for _ in range(iterations):
            log_likelihood, start, transitions, emissions = hmm.compute_expected_counts(
                symbols, offsets, threads
            )
            hmm = cls._from_weights(
                start + PSEUDO_COUNT / state_count,
                transitions + PSEUDO_COUNT / state_count,
                emissions + PSEUDO_COUNT * frequencies[:, None],
            )
            if log_likelihood - previous_log_likelihood < TOLERANCE * len(symbols):
                break
            previous_log_likelihood = log_likelihood
        return hmm

    def compute_expected_counts(self, symbols: Ints, offsets: Ints, threads: int = 1) -> list[Any]:
        """Return the log-likelihood and the expected start, transition and emission counts."""
        self._check_sequences(symbols, offsets)
        boundaries = np.linspace(0, len(offsets) - 1, SHARD_COUNT + 1).astype(int)
        shards = map_ordered(
            lambda shard: kernel.compute_expected_counts(*self._tables, symbols, shard),
            [offsets[start : stop + 1] for start, stop in pairwise(boundaries)],
            threads,
        )
        return [sum(values) for values in zip(*shards, strict=True)]

    def compute_predictive_state_probs(self, symbols: Ints, offsets: Ints) -> Doubles:
        """Return P(state | earlier symbols) as [position, state], by the forward algorithm."""
        self._check_sequences(symbols, offsets)
        return kernel.compute_predictive_state_probs(*self._tables, symbols, offsets)

    @classmethod
    def _from_frequencies(cls, frequencies: Doubles, state_count: int, seed: int) -> DiscreteHmm:
        """Return a random HMM whose states are biased to symbols according to `frequencies`."""
        rng = np.random.default_rng(seed)
        priorities = frequencies[:, None] ** 0.7 / np.arange(1, state_count + 1)
        state_symbols = (
            np.argsort(-priorities, axis=None, kind="stable")[:state_count] // state_count
        )
        emissions = frequencies[:, None] * rng.uniform(0.5, 1.5, priorities.shape)
        emissions[state_symbols, np.arange(state_count)] += 2
        transitions = rng.uniform(0.1, 1, (state_count, state_count))
        return cls._from_weights(np.ones(state_count), transitions, emissions)

    @classmethod
    def _from_weights(cls, start: Doubles, transitions: Doubles, emissions: Doubles) -> DiscreteHmm:
        return cls(
            start=start / start.sum(),
            transitions=transitions / transitions.sum(axis=1, keepdims=True),
            emissions=emissions / emissions.sum(axis=0),
        )

    @property
    def _tables(self) -> tuple[Doubles, Doubles, Doubles]:
        return self.start, self.transitions, self.emissions

    def _check_sequences(self, symbols: Ints, offsets: Ints) -> None:
        check_array("symbols", symbols, np.int32, (None,), range(len(self.emissions)))
        check_offsets("offsets", offsets, None, len(symbols))
