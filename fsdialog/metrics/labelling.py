"""Segmentation and labelling metrics, as docs/evaluation.md defines them.

DSER and DER: Zimmermann, Liu, Shriberg and Stolcke (2005), "Toward joint segmentation and
classification of dialog acts in multiparty meetings". SegWER and JointWER: Zhao and Kawahara
(2019), "Joint dialog act segmentation and recognition in human conversations using attention to
dialog context".
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from fsdialog.arrays import Array, Bools, Doubles, Ints
from fsdialog.caching import cached_property
from fsdialog.corpus.model import NIL, Dialogue, Label
from fsdialog.metrics.alignment import SegmentAlignment, SegmentColumns
from fsdialog.metrics.bootstrap import RatioStatistic

LabelIds = tuple[int, ...]

# For each level, the function that returns a label's names at that level.
LEVELS: dict[str, Callable[[Label], Sequence[str]]] = {
    "act": lambda label: (label.act,),
    "frame": lambda label: label.frames or (NIL,),
    "case": lambda label: label.cases or (NIL,),
    "label": lambda label: (str(label),),
}


def find_used_levels(labels: Collection[Label]) -> list[str]:
    """Return the LEVELS that `labels` use. "label" is included only with frames or cases."""
    has_frames, has_cases = any(x.frames for x in labels), any(x.cases for x in labels)
    return list(compress(LEVELS, (labels, has_frames, has_cases, has_frames or has_cases)))


class NameCounts(NamedTuple):
    """The count of each name in the reference, in the prediction, and as a true positive."""

    reference: Counter[str]
    predicted: Counter[str]
    correct: Counter[str]


class LabellingComparison(SegmentAlignment):
    """A prediction compared with its reference, with the counts for every labelling metric."""

    def __init__(self, predicted: Sequence[Dialogue], gold: Sequence[Dialogue]) -> None:
        super().__init__(predicted, gold)
        self._triples = [
            frozenset(product([label.act], label.frames or [NIL], label.cases or [NIL]))
            for label in self.labels
        ]
        # For each turn: the reference label ids, the predicted label ids, and `is_spanless`.
        sides = map(self._group_by_turn, (self.reference, self.predicted))
        self._turn_labels = list(zip(*sides, self.is_spanless.tolist(), strict=True))
        compare_turn = cache(self._compare_turn)
        rows = [compare_turn(*labels) for labels in self._turn_labels]
        self._turn_counts = np.array(rows, np.int64).reshape(-1, 6).T
        self.is_turn_correct: Bools = self.is_scored & (self._turn_counts[0] == 0)
        self._matched_labels = np.append(self.predicted.label_ids, [-1])[self.matches]
        self._is_recalled = self._matched_labels == self.reference.label_ids

    def compute_statistics(self, turn_groups: Ints | None = None) -> dict[str, RatioStatistic]:
        """Return every metric, summed by dialogue, or by the group ids in `turn_groups`."""
        group_ids = self.turn_dialogues if turn_groups is None else turn_groups
        group_count = len(self.dialogues) if turn_groups is None else turn_groups.max() + 1

        def sum_turns(
            numerators: Array, denominators: Array, is_error: bool = False
        ) -> RatioStatistic:
            return RatioStatistic(
                np.bincount(group_ids, numerators * self.is_scored, group_count),
                np.bincount(group_ids, denominators * self.is_scored, group_count),
                lower_is_better=is_error,
            )

        def sum_segments(mask: Bools, weights: Array, is_error: bool = True) -> RatioStatistic:
            return sum_turns(
                np.bincount(self.reference.turn_ids, mask * weights, len(self.turns)),
                np.bincount(self.reference.turn_ids, weights, len(self.turns)),
                is_error,
            )

        edits, lengths, acts_match, true_positives, references, predictions = self._turn_counts
        has_span, word_counts = (
            self.reference.has_span,
            self.reference.stops - self.reference.starts,
        )
        return {
            "dser": sum_segments(self.matches < 0, has_span),
            "der": sum_segments(~self._is_recalled, has_span),
            "accuracy": sum_segments(self._is_recalled, has_span, is_error=False),
            "seg_wer": sum_segments(self.matches < 0, word_counts),
            "joint_wer": sum_segments(~self._is_recalled, word_counts),
            "daer": sum_turns(edits, lengths, is_error=True),
            "turns_correct": sum_turns(self.is_turn_correct, self.is_scored),
            "turns_minor": sum_turns(acts_match * (edits > 0), self.is_scored, is_error=True),
            "turns_major": sum_turns(1 - acts_match, self.is_scored, is_error=True),
            "precision": sum_turns(true_positives, predictions),
            "recall": sum_turns(true_positives, references),
            "f1": sum_turns(2 * true_positives, references + predictions),
        }

    def count_names(self, level: str) -> NameCounts:
        """Count the names at `level`, once for each segment or spanless turn."""
        names = [frozenset(LEVELS[level](label)) for label in self.labels]
        counts = NameCounts(Counter(), Counter(), Counter())
        for pair, count in self._pair_counts.items():
            expected, actual = (_merge_sets(names, label_ids) for label_ids in pair)
            for counter, members in zip(counts, (expected, actual, expected & actual), strict=True):
                counter.update(dict.fromkeys(members, count))
        return counts

    def count_confusions(self) -> Counter[tuple[str, str]]:
        """Count each substitution of a single label, by (reference, predicted)."""
        counts: Counter[tuple[str, str]] = Counter()
        for (expected, actual), count in self._pair_counts.items():
            deleted, inserted = set(expected) - set(actual), set(actual) - set(expected)
            if len(deleted) == len(inserted) == 1:
                counts[str(self.labels[deleted.pop()]), str(self.labels[inserted.pop()])] += count
        return counts

    def compute_correct_mask(self) -> Bools:
        """Return, for each predicted segment, whether its label and any scored span are correct."""
        is_correct = np.isin(
            np.arange(len(self.predicted.turn_ids)), self.matches[self._is_recalled]
        )
        score_members = cache(self._score_set_members)
        is_correct[self.is_spanless[self.predicted.turn_ids]] = [
            is_member_correct
            for expected, actual, is_spanless in self._turn_labels
            if is_spanless
            for is_member_correct in score_members(expected, actual)
        ]
        return is_correct

    def compute_turn_confidences(self) -> Doubles:
        """Return, for each turn, the product of its predicted segments' confidences."""
        confidences = np.ones(len(self.turns))
        factors = np.nan_to_num(self.predicted.confidence, nan=1)
        np.multiply.at(confidences, self.predicted.turn_ids, factors)
        return confidences

    @cached_property
    def _pair_counts(self) -> Counter[tuple[LabelIds, LabelIds]]:
        """The count of each (reference, predicted) pair, over segments and spanless turns."""
        pairs = [(expected, actual) for expected, actual, is_set in self._turn_labels if is_set]
        in_sequence = ~self.is_spanless[self.reference.turn_ids]
        label_pairs = np.column_stack([self.reference.label_ids, self._matched_labels])[in_sequence]
        pairs += [((a,), (b,) if b >= 0 else ()) for a, b in label_pairs.tolist()]
        is_inserted = ~self.is_spanless[self.predicted.turn_ids]
        is_inserted[self.matches[self.matches >= 0]] = False
        return Counter(pairs + [((), (i,)) for i in self.predicted.label_ids[is_inserted].tolist()])

    def _group_by_turn(self, segments: SegmentColumns) -> list[LabelIds]:
        label_ids = tuple(segments.label_ids.tolist())
        offsets = segments.turn_ids.searchsorted(np.arange(len(self.turns) + 1)).tolist()
        return [label_ids[start:stop] for start, stop in pairwise(offsets)]

    def _compare_turn(self, expected: LabelIds, actual: LabelIds, as_sets: bool) -> tuple[int, ...]:
        """Compare the `expected` and `actual` labels of one turn, as sets if `as_sets`.

        Returns the edit distance, the reference length, whether the acts match, and the counts of
        true positive, reference and predicted triples.
        """
        gold, predicted = _merge_sets(self._triples, expected), _merge_sets(self._triples, actual)
        gold_acts, acts = ([self.labels[i].act for i in ids] for ids in (expected, actual))
        if as_sets:
            gold_groups, groups = _group_cases(gold), _group_cases(predicted)
            edits = max(len(gold_groups), len(groups)) - len(gold_groups.items() & groups.items())
            counts = edits, len(gold_groups), set(gold_acts) == set(acts)
        else:
            counts = Levenshtein.distance(expected, actual), len(expected), gold_acts == acts
        return *counts, len(gold & predicted), len(gold), len(predicted)

    def _score_set_members(self, expected: LabelIds, actual: LabelIds) -> list[bool]:
        gold, predicted = (_group_cases(_merge_sets(self._triples, x)) for x in (expected, actual))
        return [
            label_id in expected
            or all(gold.get(t[:2]) == predicted[t[:2]] for t in self._triples[label_id])
            for label_id in actual
        ]


def _merge_sets[Member](sets: Sequence[frozenset[Member]], indices: LabelIds) -> frozenset[Member]:
    return frozenset().union(*[sets[index] for index in indices])


def _group_cases(triples: Iterable[tuple[str, str, str]]) -> dict[tuple[str, str], frozenset[str]]:
    """Return the set of cases of each (act, frame) in `triples`."""
    groups: dict[tuple[str, str], frozenset[str]] = {}
    for act, frame, case in triples:
        groups[act, frame] = groups.get((act, frame), frozenset()) | {case}
    return groups
