"""Metrics for functional segments, as docs/schemes.md defines them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fsdialog.arrays import Array
from fsdialog.batch.dialogues import assign_ids
from fsdialog.batch.dimensions import DimensionBatch, DimensionSegments
from fsdialog.corpus import Dialogue
from fsdialog.metrics.bootstrap import RatioStatistic
from fsdialog.metrics.labelling import NameCounts

_NO_LABEL = 0


class DimensionComparison:
    """A prediction compared with its reference in one dimension, on the annotated words.

    Two segments match if they have the same words, in any number of spans and turns.

    Attributes
    ----------
    confidences, is_correct : arrays [predicted segment]
    name_counts : NameCounts
        The counts of each label.
    """

    def __init__(
        self, batch: DimensionBatch, dimension: str, predicted: DimensionSegments | None
    ) -> None:
        gold = batch.get_segments(dimension)
        predicted = predicted or DimensionSegments([], np.full(len(batch), -1, np.int32))
        # Each side's label ids end with _NO_LABEL, for the segment index -1.
        sides = [[segment.label for segment in side.segments] for side in (gold, predicted)]
        labels, label_ids = assign_ids([None, *sides[0], None, *sides[1], None])
        gold_labels, predicted_labels = np.split(label_ids[1:], [len(gold.segments) + 1])
        is_annotated = batch.compute_annotated_mask(dimension)
        self._dialogue_count = len(batch.dialogues)
        word_dialogues = batch.turn_dialogues[batch.turn_ids]
        self._word_dialogues = word_dialogues[is_annotated]
        self._gold_word_labels = gold_labels[gold.segment_ids[is_annotated]]
        self._predicted_word_labels = predicted_labels[predicted.segment_ids[is_annotated]]

        # A reference segment's only candidate match is the predicted segment of its first word.
        references = np.flatnonzero(gold.compute_gold_mask()[:-1] & (gold.count_words() > 0))
        candidates = np.append(predicted.segment_ids, [-1])[
            np.append(gold.find_first_words(), [-1])
        ]
        overlap = DimensionSegments(
            gold.segments,
            np.where(predicted.segment_ids == candidates[gold.segment_ids], gold.segment_ids, -1),
        )
        sizes, candidates = gold.count_words()[references], candidates[references]
        self._is_matched = (overlap.count_words()[references] == sizes) & (
            np.append(predicted.count_words(), [0])[candidates] == sizes
        )
        expected = gold_labels[references]
        self._is_recalled = self._is_matched & (predicted_labels[candidates] == expected)
        self._reference_dialogues = word_dialogues[gold.find_first_words()[references]]

        predictions = np.unique(predicted.segment_ids[is_annotated])
        predictions = predictions[predicted_labels[predictions] != _NO_LABEL]
        self._prediction_dialogues = word_dialogues[predicted.find_first_words()[predictions]]
        self.confidences = np.array([predicted.segments[i].confidence for i in predictions], float)
        self.is_correct = np.isin(predictions, candidates[self._is_recalled])
        self.name_counts = NameCounts._make(
            Counter([str(labels[label_id]) for label_id in ids.tolist()])
            for ids in (expected, predicted_labels[predictions], expected[self._is_recalled])
        )

    def compute_statistics(self) -> dict[str, RatioStatistic]:
        def sum_by_dialogue(dialogue_ids: Array, weights: Array | None = None) -> Array:
            return np.bincount(dialogue_ids, weights, self._dialogue_count)

        references, unmatched, correct = (
            sum_by_dialogue(self._reference_dialogues, weights)
            for weights in (None, ~self._is_matched, self._is_recalled)
        )
        predictions = sum_by_dialogue(self._prediction_dialogues)
        gold = self._gold_word_labels
        majority_label = np.bincount(gold, minlength=1).argmax()
        words, correct_words, majority_words = (
            sum_by_dialogue(self._word_dialogues, weights)
            for weights in (None, gold == self._predicted_word_labels, gold == majority_label)
        )
        return {
            "dser": RatioStatistic(unmatched, references, lower_is_better=True),
            "der": RatioStatistic(references - correct, references, lower_is_better=True),
            "accuracy": RatioStatistic(correct, references),
            "precision": RatioStatistic(
                sum_by_dialogue(self._prediction_dialogues, self.is_correct), predictions
            ),
            "recall": RatioStatistic(correct, references),
            "f1": RatioStatistic(2 * correct, references + predictions),
            "word_accuracy": RatioStatistic(correct_words, words),
            "word_baseline": RatioStatistic(majority_words, words),
        }


def compare_dimensions(
    predicted: Sequence[Dialogue], gold: Sequence[Dialogue]
) -> dict[str, DimensionComparison]:
    """Return a comparison for each dimension in which `predicted` or `gold` has a scored label."""
    batch = DimensionBatch(gold)
    predictions = batch.align_annotation(predicted)
    comparisons = {
        name: DimensionComparison(batch, name, predictions.get(name))
        for name in sorted(batch.dimensions | predictions)
    }
    return {name: result for name, result in comparisons.items() if any(result.name_counts)}
