"""Stochastic k-testable languages over hashable symbols.

García and Vidal (1990), "Inference of k-testable languages in the strict sense and application to
syntactic pattern recognition".
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, chain, pairwise
from operator import itemgetter

import numpy as np

from fsdialog.arrays import Doubles, Ints, collect_ints, compute_group_ids, compute_offsets
from fsdialog.automata.automaton import Automaton
from fsdialog.automata.counts import NgramCounts
from fsdialog.automata.symbols import END, FIRST_SYMBOL, SymbolTable
from fsdialog.errors import InputError

BATCH_SIZE = 512


@dataclass(eq=False)
class KTestable[Symbol: Hashable]:
    """A stochastic language in which each symbol depends on the previous k - 1.

    A sequence is any iterable of symbols, so a string is a sequence of characters.

    Parameters
    ----------
    automaton : Automaton
        The arcs, over symbol ids.
    table : SymbolTable
        The id of each symbol.
    """

    automaton: Automaton
    table: SymbolTable[Symbol]

    def __repr__(self) -> str:
        return f"KTestable({self.automaton!r} over {len(self.table) - FIRST_SYMBOL} symbols)"

    @classmethod
    def infer(
        cls, sequences: Iterable[Iterable[Symbol]], k: int, smoothing: str | None = None
    ) -> KTestable[Symbol]:
        """Infer the smallest k-testable language that contains `sequences`.

        Parameters
        ----------
        sequences : iterable of iterables
            The training sequences, which are read once.
        k : int
            The n-gram order, from 1 to 32.
        smoothing : {None, "witten-bell", "kneser-ney"}, default=None
            With smoothing, every sequence has a positive probability.

        Returns
        -------
        KTestable
            The inferred language.
        """
        counts = NgramCounts(k)
        table: SymbolTable[Symbol] = SymbolTable()
        for symbols, offsets in _flatten_batches(sequences):
            counts.add_sequences(table.add_symbols(symbols), offsets)
        return cls(counts.build_automaton(len(table), smoothing), table)

    def accepts(self, sequence: Iterable[Symbol]) -> bool:
        """Test whether `sequence` is in the language.

        Parameters
        ----------
        sequence : iterable
            The symbols to test.

        Returns
        -------
        bool
            True if its probability is positive.
        """
        return self.log_prob(sequence) > -np.inf

    def probability(self, sequence: Iterable[Symbol]) -> float:
        """Compute the probability of `sequence`.

        Parameters
        ----------
        sequence : iterable
            The symbols, from the start to the end.

        Returns
        -------
        float
            The probability of its symbols and its end.
        """
        return float(np.exp(self.log_prob(sequence)))

    def log_prob(self, sequence: Iterable[Symbol]) -> float:
        """Compute the log-probability of `sequence`.

        Parameters
        ----------
        sequence : iterable
            A complete sequence of symbols.

        Returns
        -------
        float
            The natural logarithm of `probability(sequence)`.
        """
        return float(self.log_probs([sequence])[0])

    def log_probs(self, sequences: Iterable[Iterable[Symbol]]) -> Doubles:
        """Compute the log-probability of each of `sequences`.

        Parameters
        ----------
        sequences : iterable of iterables
            Complete sequences of symbols.

        Returns
        -------
        ndarray of shape (sequence_count,)
            Natural log-probabilities.
        """
        return self._score_sequences(sequences)[0]

    def perplexity(self, sequences: Iterable[Iterable[Symbol]]) -> float:
        """Compute the perplexity of `sequences`.

        Parameters
        ----------
        sequences : iterable of iterables
            At least one complete sequence of symbols.

        Returns
        -------
        float
            The perplexity per event: each symbol, known or not, and each sequence's end.
        """
        log_probs, event_count = self._score_sequences(sequences)
        if not event_count:
            raise InputError("sequences is empty; pass at least one sequence")
        return float(np.exp(-log_probs.sum() / event_count))

    def following(self, prefix: Iterable[Symbol] = ()) -> dict[Symbol, float]:
        """Compute the distribution of the symbol after `prefix`.

        Parameters
        ----------
        prefix : iterable, default=()
            The start of a sequence.

        Returns
        -------
        dict
            The probability of each known symbol that can follow, most probable first.
        """
        probs = self._compute_distribution(prefix)[FIRST_SYMBOL:].tolist()
        ranked = sorted(
            zip(self.table.symbols, probs, strict=True), key=itemgetter(1), reverse=True
        )
        return {symbol: probability for symbol, probability in ranked if probability}

    def ending(self, prefix: Iterable[Symbol]) -> float:
        """Compute the probability that a sequence ends after `prefix`.

        Parameters
        ----------
        prefix : iterable
            The start of a sequence.

        Returns
        -------
        float
            The probability of the end, given `prefix`.
        """
        return float(self._compute_distribution(prefix)[END])

    def sample(
        self, count: int = 1, *, seed: int = 0, max_length: int = 10_000
    ) -> list[list[Symbol]]:
        """Sample random sequences of known symbols.

        Parameters
        ----------
        count : int, default=1
            The number of sequences.
        seed : int, default=0
            The random seed.
        max_length : int, default=10_000
            The length at which a sequence is truncated.

        Returns
        -------
        list of lists
            The sequences.
        """
        if min(count, seed, max_length) < 0:
            raise InputError(f"{count=}, {seed=} and {max_length=} must not be negative")
        ids, offsets = self.automaton.sample_sequences(count, seed, max_length)
        symbols = [*map(self.table.symbols.__getitem__, (ids - FIRST_SYMBOL).tolist())]
        return [symbols[start:stop] for start, stop in pairwise(offsets.tolist())]

    def _compute_distribution(self, prefix: Iterable[Symbol]) -> Doubles:
        ids = self.table.get_ids(prefix)
        [state] = self.automaton.score_sequences(ids, collect_ints([0, len(ids)])).last_states
        return self.automaton.compute_distribution(state)

    def _score_sequences(self, sequences: Iterable[Iterable[Symbol]]) -> tuple[Doubles, int]:
        """Return the log-probability of each of `sequences`, and the total event count."""
        log_probs, event_count = [np.zeros(0)], 0
        for symbols, offsets in _flatten_batches(sequences):
            scores = self.automaton.score_sequences(self.table.get_ids(symbols), offsets)
            totals = np.bincount(compute_group_ids(offsets), scores.log_probs, len(offsets) - 1)
            log_probs.append(totals + scores.end_log_probs)
            event_count += len(scores.log_probs) + len(totals)
        return np.concatenate(log_probs), event_count


def _flatten_batches[Symbol: Hashable](
    sequences: Iterable[Iterable[Symbol]],
) -> Iterator[tuple[Iterable[Symbol], Ints]]:
    for batch in batched(map(tuple, sequences), BATCH_SIZE, strict=False):
        yield chain.from_iterable(batch), compute_offsets(collect_ints(map(len, batch)))
