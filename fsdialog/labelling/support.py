"""Confidence discounting for small training sets and out-of-domain input.

Calibration is fitted on held-out training data, so it cannot detect either. Each confidence in a
turn is multiplied by (1 + support) / 2: a prediction without support keeps half its probability.

    support = n / (n + 2) * P(the turn and its dialogue are in the training domain | their words)

`n` counts distinct training examples, so familiar text gets Laplace's (n + 1) / (n + 2).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fsdialog.arrays import Doubles, Keys, compute_offsets
from fsdialog.batch.arcs import Arcs, DecoderOutput, NbestPaths
from fsdialog.batch.gold import has_spanless_label
from fsdialog.batch.hashing import combine_hashes, hash_string, hash_strings
from fsdialog.batch.tokens import TokenBatch
from fsdialog.caching import cached_property
from fsdialog.modelfile import ModelComponent, check_array, require
from fsdialog.text.tokens import tokenise_texts

type WordCounts = Sequence[int]  # The numbers of known and of unknown words in a text.

FOREIGN_DIALOGUE_ODDS = 0.1  # The prior odds that a dialogue is out of domain.
FOREIGN_TURN_ODDS = 0.01  # The prior odds that a turn of an in-domain dialogue is out of domain.
FOREIGN_KNOWN_RATIO = 0.25  # P(a word is known | out of domain) / P(a word is known | in domain).


class TrainingSupport(ModelComponent):
    """The size and the vocabulary of the labelled part of a training set.

    Attributes
    ----------
    example_count : the number of labelled segments with distinct words. The spanless labels of a
        turn are one example.
    word_keys : the hashes of the words of those examples and of the word categories.
    unknown_rate : the Good-Turing estimate of P(a word is unknown | in domain). Good (1953), "The
        population frequencies of species and the estimation of population parameters".
    """

    example_count: int
    word_keys: Keys
    unknown_rate: float

    def __post_init__(self) -> None:
        check_array("word_keys", self.word_keys, np.uint64, (None,))
        require(self.example_count >= 0, f"example_count is {self.example_count}, expected >= 0")
        require(0 < self.unknown_rate < 1, f"unknown_rate is {self.unknown_rate}, not in (0, 1)")

    @classmethod
    def from_batch(cls, batch: TokenBatch) -> TrainingSupport:
        tokens, given_count = batch.tokens, len(batch.given_segments)
        is_labelled = np.append(batch.has_act[:-1], has_spanless_label(batch))
        example_ids = np.where(
            batch.segment_ids >= 0, batch.segment_ids, given_count + tokens.text_ids
        )
        is_selected = is_labelled[example_ids] & tokens.is_word
        example_ids, word_ids = example_ids[is_selected], tokens.word_ids[is_selected]

        keys, example_keys = hash_strings(tokens.words), np.zeros(len(is_labelled), np.uint64)
        np.add.at(example_keys, example_ids, keys[word_ids])
        distinct_keys, first_ids = np.unique(example_keys, return_index=True)
        counts = np.bincount(word_ids[np.isin(example_ids, first_ids)], minlength=len(keys))
        entries = [entry for category in batch.categories.categories for entry in category.entries]
        return cls(
            example_count=int(np.count_nonzero(distinct_keys)),
            word_keys=np.union1d(keys[counts > 0], hash_strings(tokenise_texts(entries).words)),
            unknown_rate=float(((counts == 1).sum() + 1) / (counts.sum() + 2)),
        )

    @cached_property
    def classify_word(self) -> Callable[[str], tuple[bool, bool]]:
        """A cached function of a folded word: (is known, is unknown), or neither if not a word."""
        known_keys = frozenset(self.word_keys.tolist())

        @lru_cache(maxsize=1 << 17)
        def classify_word(word: str) -> tuple[bool, bool]:
            is_alphabetic, is_known = word[:1].isalpha(), hash_string(word) in known_keys
            return is_alphabetic and is_known, is_alphabetic and not is_known

        return classify_word

    def compute_factor(self, turn: WordCounts, dialogue: WordCounts) -> float:
        """Return the discount, in [0.5, 1], for the word counts of `turn` and `dialogue`."""
        support = self.example_count / (self.example_count + 2)
        support *= self._compute_domain_probability(dialogue, FOREIGN_DIALOGUE_ODDS)
        support *= self._compute_domain_probability(turn, FOREIGN_TURN_ODDS)
        return (1 + support) / 2

    def _compute_domain_probability(self, counts: WordCounts, foreign_odds: float) -> float:
        """Return P(in domain | `counts`) by naive Bayes, or 1 if there is no unknown word."""
        known_count, unknown_count = counts
        if not unknown_count:
            return 1.0
        foreign_unknown_rate = 1 - FOREIGN_KNOWN_RATIO * (1 - self.unknown_rate)
        log_odds = (
            math.log(foreign_odds)
            + known_count * math.log(FOREIGN_KNOWN_RATIO)
            + unknown_count * math.log(foreign_unknown_rate / self.unknown_rate)
        )
        return (1 - math.tanh(log_odds / 2)) / 2

    def discount_output(self, batch: TokenBatch, output: DecoderOutput) -> DecoderOutput:
        """Return `output` with the probabilities of its arcs and alternatives discounted."""
        factors = self._compute_turn_factors(batch)

        def scale_arcs(arcs: Arcs) -> Arcs:
            return arcs._replace(probability=arcs.probability * factors[arcs.turn])

        if output.alternatives is not None:
            offsets, probabilities, arcs = output.alternatives
            probabilities = probabilities * factors[arcs.turn[offsets[:-1]]]
            output = replace(
                output, alternatives=NbestPaths(offsets, probabilities, scale_arcs(arcs))
            )
        return replace(output, best=scale_arcs(output.best))

    def _compute_turn_factors(self, batch: TokenBatch) -> Doubles:
        """Return `compute_factor` for each turn, evaluated once for equal counts."""
        tokens = batch.tokens
        flags = np.array([*map(self.classify_word, tokens.words)], bool).reshape(-1, 2).T
        totals = np.array([compute_offsets(row[tokens.word_ids])[tokens.offsets] for row in flags])
        by_turn, by_dialogue = np.diff(totals), np.diff(totals[:, batch.dialogue_offsets])
        # The count of known words has no effect on a turn that has no unknown word.
        by_turn[0, by_turn[1] == 0] = 0
        keys = combine_hashes(*by_turn, batch.turn_dialogues)
        _, turn_ids, key_ids = np.unique(keys, return_index=True, return_inverse=True)
        turn_counts = by_turn.T[turn_ids].tolist()
        dialogue_counts = by_dialogue.T[batch.turn_dialogues[turn_ids]].tolist()
        factors = map(self.compute_factor, turn_counts, dialogue_counts, strict=True)
        return np.fromiter(factors, np.float64)[key_ids]
