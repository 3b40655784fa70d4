"""Delexicalisation: replaces values by their type, so `from Leeds` generalises to `from York`.

Henderson, Thomson and Young (2014), "Robust dialog state tracking using delexicalised recurrent
neural networks and unsupervised adaptation".
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import field

from fsdialog._ext.tokens import CharClass
from fsdialog.arrays import Array, Bools, Ints, Keys, fill_ranges
from fsdialog.batch.dialogues import assign_ids
from fsdialog.batch.hashing import FeatureIndex, hash_features, hash_string, hash_strings
from fsdialog.batch.tokens import TokenBatch
from fsdialog.batch.word_features import hash_word_feature
from fsdialog.modelfile import ModelComponent, check_array
from fsdialog.slot_filling.spans import find_marked_values

MIN_DIALOGUE_COUNT = 2
MAX_VOCABULARY_SIZE = 50_000
MIN_VALUE_PROPORTION = 0.5
MIN_CASE_SIMILARITY = 0.5  # Cosine of two cases' word distributions, to have one value type.
RARE_WORD_KEY = hash_string("rare word")


class TokenForms(NamedTuple):
    """Feature keys for each token.

    `delexicalised` is the first that applies of: the token's category, the shape of a number, its
    value type, RARE_WORD_KEY, and the word. `value_classes` has a pair for categories and one for
    value types: the class id of each token or -1, and the cases that each class fills.
    """

    word: Keys
    stem: Keys
    shape: Keys
    delexicalised: Keys
    is_delexicalised: Bools
    value_classes: tuple[tuple[Ints, Sequence[tuple[str, ...]]], ...]


class Delexicaliser(ModelComponent):
    """The training vocabulary, with each word's value type or -1, and each type's `cases`."""

    words: FeatureIndex
    value_types: Ints = field(name="kinds")
    cases: tuple[tuple[str, ...], ...]

    def __post_init__(self) -> None:
        type_ids = range(-1, len(self.cases))
        check_array("value_types", self.value_types, np.int32, (len(self.words),), type_ids)

    @classmethod
    def fit(cls, batch: TokenBatch) -> Delexicaliser:
        """Fit the vocabulary of `batch`, and assign value types to frequent value words."""
        tokens = batch.tokens
        keys = hash_strings(tokens.words)
        dialogue_ids = batch.turn_dialogues[tokens.text_ids].astype(np.int64)
        # One entry for each distinct pair of dialogue and word.
        word_ids = np.unique(dialogue_ids * len(keys) + tokens.word_ids) % max(len(keys), 1)
        min_count = MIN_DIALOGUE_COUNT if len(batch.dialogues) > MIN_DIALOGUE_COUNT else 1
        words, _ = FeatureIndex.from_keys(keys[word_ids], min_count, MAX_VOCABULARY_SIZE)
        rows = words.look_up_rows(keys)[tokens.word_ids]

        starts, stops, value_cases = find_marked_values(batch)
        cases, case_ids = assign_ids(value_cases)
        token_case_ids = fill_ranges(len(tokens), starts, stops, case_ids)
        is_counted = (rows >= 0) & np.isin(dialogue_ids, dialogue_ids[starts])
        is_value = is_counted & (token_case_ids >= 0) & tokens.is_word
        value_rows, inverse = np.unique(rows[is_value], return_inverse=True)
        counts = np.zeros((len(value_rows), len(cases)))
        np.add.at(counts, (inverse, token_case_ids[is_value]), 1)

        value_types = np.full(len(words), -1, np.int32)
        if not len(value_rows):
            return cls(words=words, value_types=value_types, cases=())
        totals = np.bincount(rows[is_counted])[value_rows]
        is_typed = counts.sum(axis=1) >= MIN_VALUE_PROPORTION * totals
        case_types = _cluster_cases(counts)
        value_types[value_rows[is_typed]] = case_types[counts[is_typed].argmax(axis=1)]
        cases_by_type = (tuple(compress(cases, case_types == i)) for i in range(len(cases)))
        return cls(words=words, value_types=value_types, cases=tuple(cases_by_type))

    def compute_forms(self, batch: TokenBatch) -> TokenForms:
        """Return the lexical and delexicalised feature keys of the tokens of `batch`."""
        tokens, category_ids = batch.tokens, batch.token_categories
        keys = hash_strings(tokens.words)
        rows, words = self.words.look_up_rows(keys)[tokens.word_ids], keys[tokens.word_ids]
        value_types = np.append(self.value_types, [-1])[rows]
        delexicalised = np.select(
            [category_ids >= 0, tokens.classes == CharClass.DIGIT, value_types >= 0, rows < 0],
            [
                hash_features("category", category_ids),
                hash_word_feature(tokens, "shape"),
                hash_features("kind", value_types),
                np.uint64(RARE_WORD_KEY),
            ],
            words,
        )
        category_cases = [category.cases for category in batch.categories.categories]
        return TokenForms(
            words,
            hash_word_feature(tokens, "prefix4"),
            hash_word_feature(tokens, "shape", is_cased=True),
            delexicalised,
            delexicalised != words,
            ((category_ids, category_cases), (value_types, self.cases)),
        )


def _cluster_cases(counts: Array) -> Ints:
    """Return the lowest case id in each case's single-linkage cluster. `counts` is [word, case]."""
    profiles = np.sqrt(counts / np.maximum(counts.sum(axis=0), 1))
    is_linked = (profiles.T @ profiles >= MIN_CASE_SIMILARITY) | np.eye(counts.shape[1], dtype=bool)
    cluster_ids = np.arange(len(is_linked), dtype=np.int32)
    while ((lowest := np.where(is_linked, cluster_ids, len(is_linked)).min(1)) < cluster_ids).any():
        cluster_ids = lowest
    return cluster_ids
