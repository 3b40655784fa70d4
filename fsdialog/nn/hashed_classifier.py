"""Multinomial logistic regression over hashed features, with its feature index.

Berger, Della Pietra and Della Pietra (1996), "A maximum entropy approach to natural language
processing".
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Array, Bools, Floats, Ints, Keys
from fsdialog.batch.hashing import FeatureIndex
from fsdialog.modelfile import ModelComponent, require
from fsdialog.nn.linear import ClassComposition, SoftmaxClassifier, SparseExamples

MIN_FEATURE_COUNT = 3


class FeatureGroup(NamedTuple):
    """The features of one template: example `example_ids[i]` has `keys[i]`, with `values[i]`.

    `example_ids` is None if each example has one key, as it must in the first group of a list.
    `values` is None for binary features.
    """

    keys: Keys
    example_ids: Array | None = None
    values: Array | float | None = None


class ClassifierSettings(NamedTuple):
    """The hyperparameters of `HashedClassifier.fit`."""

    epochs: int
    learning_rate: float
    initial_accumulator: float  # Adagrad's initial sum of squared gradients.
    dropout: float
    max_weight_count: int = 2**31


class HashedClassifier(ModelComponent):
    """A log-linear classifier, and the index from feature keys to its rows of weights."""

    index: FeatureIndex
    softmax: SoftmaxClassifier

    def __post_init__(self) -> None:
        row_count = len(self.softmax.weights)
        require(
            row_count == len(self.index),
            f"weights has {row_count} rows, expected {len(self.index)} (the number of features)",
        )

    @classmethod
    def fit(
        cls,
        index_groups: Iterable[FeatureGroup],
        chunks: Iterable[list[FeatureGroup]],
        targets: Ints,
        column_count: int,
        settings: ClassifierSettings,
        seed: int,
        composition: ClassComposition | None = None,
        held_out: Bools | None = None,
    ) -> HashedClassifier:
        """Index the frequent keys of `index_groups`, then fit the examples of `chunks` in order.

        `targets` has each example's class, or -1 to skip it. `column_count` is the number of
        classes, or of the columns of `composition`. `held_out` marks the early-stopping examples.
        """
        index = FeatureIndex.from_key_groups(
            (group.keys for group in index_groups),
            MIN_FEATURE_COUNT,
            settings.max_weight_count // column_count,
        )[0]
        softmax = SoftmaxClassifier.train(
            SparseExamples.concatenate([_encode_examples(index, groups) for groups in chunks]),
            targets,
            (len(index), column_count),
            composition=composition,
            held_out=held_out,
            epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            initial_accumulator=settings.initial_accumulator,
            dropout=settings.dropout,
            seed=seed,
        )
        return cls(index=index, softmax=softmax)

    def predict_log_probs(self, groups: list[FeatureGroup]) -> Floats:
        """Return the log-probabilities [example, class]. Keys not in `index` are ignored."""
        return self.softmax.predict_log_probs(_encode_examples(self.index, groups))


def _encode_examples(index: FeatureIndex, groups: list[FeatureGroup]) -> SparseExamples:
    all_ids = np.arange(len(groups[0].keys), dtype=np.int32)
    return SparseExamples.from_blocks(
        len(all_ids),
        (
            (
                all_ids if ids is None else ids,
                index.look_up_rows(keys),
                1.0 if values is None else values,
            )
            for keys, ids, values in groups
        ),
        has_values=any(group.values is not None for group in groups),
    )
