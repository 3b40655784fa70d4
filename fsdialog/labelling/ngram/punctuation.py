"""The punctuation model of the n-gram labellers.

Punctuation is emitted separately from the words. It therefore occupies no position in an n-gram,
and can be ignored in an unpunctuated dialogue.
"""

import numpy as np

from fsdialog._ext.decoders import INSIDE
from fsdialog.arrays import Bools, Doubles, Ints, Keys, compute_group_ids
from fsdialog.batch.hashing import FeatureIndex
from fsdialog.batch.units import Units
from fsdialog.batch.word_features import hash_word_feature
from fsdialog.modelfile import ModelComponent, check_array

MAX_MARKS = 64
MIN_PUNCTUATED_PROPORTION = 0.25  # Of a dialogue's turns, for the dialogue to count as punctuated.
PRIOR_COUNT = 5.0  # The weight of the backoff distribution in Dirichlet smoothing, in words.


class PunctuationModel(ModelComponent):
    """The distribution of the mark after a word: the punctuation up to the next word, or none.

    `log_probs[row of index, tag - INSIDE]` is log P(mark | the word's tag). A last row of zeros
    serves unknown marks and unpunctuated dialogues.
    """

    index: FeatureIndex
    log_probs: Doubles

    def __post_init__(self) -> None:
        check_array(
            "punctuation log_probs", self.log_probs, np.float64, (len(self.index) + 1, None)
        )

    @classmethod
    def fit(cls, units: Units, unit_ids: Ints, tags: Ints, tag_count: int) -> PunctuationModel:
        """Estimate the model from the units `unit_ids`. `tags` has each one's tag id or INSIDE."""
        keys, is_punctuated = _hash_marks(units)
        keys, is_punctuated = keys[unit_ids], is_punctuated[unit_ids]
        index, rows = FeatureIndex.from_keys(keys[is_punctuated], max_rows=MAX_MARKS)
        counts = np.zeros((len(index), tag_count + 1))
        np.add.at(counts, (rows[rows >= 0], tags[is_punctuated][rows >= 0] - INSIDE), 1)
        inside, closing = counts[:, :1], counts[:, 1:]
        marginal = counts.sum(axis=1, keepdims=True) / max(counts.sum(), 1)
        closing_marginal = _smooth_counts(closing.sum(axis=1, keepdims=True), marginal)
        probs = [_smooth_counts(inside, marginal), _smooth_counts(closing, closing_marginal)]
        return cls(index=index, log_probs=np.pad(np.log(np.hstack(probs)), ((0, 1), (0, 0))))

    def encode_units(self, units: Units) -> Ints:
        """Return the row index in `log_probs` for each of `units`."""
        keys, is_punctuated = _hash_marks(units)
        rows = self.index.look_up_rows(keys)
        return np.where(is_punctuated & (rows >= 0), rows, len(self.index))


def _smooth_counts(counts: Doubles, prior: Doubles) -> Doubles:
    return (counts + PRIOR_COUNT * prior) / (counts.sum(axis=0) + PRIOR_COUNT)


def _hash_marks(units: Units) -> tuple[Keys, Bools]:
    """Return the punctuation key of each of `units`, and a mask of punctuated dialogues."""
    tokens = units.batch.tokens
    is_mark = ~tokens.is_word & (units.batch.token_categories < 0)
    last_words = np.maximum.accumulate(np.where(is_mark, -1, np.arange(len(tokens))))
    is_mark &= last_words >= tokens.offsets[tokens.text_ids]
    keys = np.zeros(len(units), np.uint64)
    unit_ids = compute_group_ids(units.token_offsets)[last_words[is_mark]]
    np.add.at(keys, unit_ids, hash_word_feature(tokens)[is_mark])
    dialogue_ids, is_turn_end = compute_group_ids(units.dialogue_offsets), units.turn_starts[1:]
    margins = np.bincount(dialogue_ids, is_turn_end * ((keys != 0) - MIN_PUNCTUATED_PROPORTION))
    return keys, margins[dialogue_ids] >= 0
