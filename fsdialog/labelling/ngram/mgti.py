"""The MGTI labeller: a k-testable automaton over extended symbols, used as a transducer.

An extended symbol pairs a word with a tag id if the word ends a segment, and otherwise with INSIDE.

Casacuberta and Vidal (2004), "Machine translation with inferred stochastic finite-state
transducers".
"""

from collections.abc import Iterable
from math import log
from typing import Any, ClassVar, Self

import numpy as np

from fsdialog._ext.decoders import INSIDE, RARE, MgtiDecoder, NgramDecoder
from fsdialog.arrays import Ints, compute_group_ids, convert_to_ints
from fsdialog.automata import FIRST_SYMBOL, NgramCounts
from fsdialog.corpus import Dialogue
from fsdialog.labelling.ngram.labeller import NgramLabeller
from fsdialog.labelling.ngram.training_data import SMOOTHING, NgramTrainingData
from fsdialog.modelfile import check_array, check_offsets, require
from fsdialog.text.categories import Categories


class MgtiLabeller(NgramLabeller, kw_only=True):
    """A transducer labeller over extended symbols, which are sorted by word and then by tag.

    Word `w` has the extended symbols `word_offsets[w]:word_offsets[w + 1]`.
    RARE has a symbol for every tag. For a tag that it never had in training, a word uses RARE's
    symbol and adds `rare_log_prob`, the log of a uniform distribution over the rare words.
    """

    method: ClassVar[str] = "mgti"

    word_offsets: Ints
    symbol_tags: Ints
    rare_log_prob: float

    def __post_init__(self) -> None:
        super().__post_init__()
        count, tags = self.words.symbol_count - FIRST_SYMBOL, range(INSIDE, len(self.tags))
        check_offsets("word_offsets", self.word_offsets, len(self.vocabulary), count)
        check_array("symbol_tags", self.symbol_tags, np.int32, (count,), tags)
        keys = compute_group_ids(self.word_offsets).astype(np.int64) * len(tags) + self.symbol_tags
        require(
            (np.diff(keys) > 0).all(),
            f"symbol_tags is unordered at the indices {np.flatnonzero(np.diff(keys) <= 0) + 1}, "
            "expected strictly increasing tag ids within each word",
        )
        require(
            self.word_offsets[RARE + 1] == len(tags),
            f"the word RARE has {self.word_offsets[RARE + 1]} symbols, expected {len(tags)}",
        )
        require(
            -100 < self.rare_log_prob <= 0,
            f"rare_log_prob is {self.rare_log_prob}, expected a value in (-100, 0]",
        )

    @classmethod
    def train(
        cls, dialogues: Iterable[Dialogue], *, k: int = 3, categories: Categories | None = None
    ) -> Self:
        return cls.train_calibrated(dialogues, k, categories)

    @classmethod
    def estimate_model(cls, data: NgramTrainingData, k: int) -> Self:
        return cls(**estimate_transducer(data, k))

    def create_decoder(self) -> NgramDecoder:
        return MgtiDecoder(self.words, self.word_offsets, self.symbol_tags, self.rare_log_prob)


def estimate_transducer(data: NgramTrainingData, k: int) -> dict[str, Any]:
    """Count the extended symbols of `data`, and return the fields of an `MgtiLabeller`."""
    width = len(data.tags) + 1
    keys = data.word_ids.astype(np.int64) * width + data.word_tags - INSIDE
    extended, symbols = np.unique(np.append(np.arange(width), keys), return_inverse=True)
    counts = NgramCounts(k, ends=False)
    counts.add_sequences(
        convert_to_ints(FIRST_SYMBOL + symbols[width:]), data.offsets[data.sequence_offsets]
    )
    return data.build_base_fields() | {
        "words": counts.build_automaton(FIRST_SYMBOL + len(extended), SMOOTHING),
        "word_offsets": convert_to_ints(
            np.searchsorted(extended // width, range(len(data.vocabulary) + 1))
        ),
        "symbol_tags": convert_to_ints(extended % width + INSIDE),
        "rare_log_prob": -log(data.type_count - len(data.vocabulary.words) + 1),
    }
