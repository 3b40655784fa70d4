"""Word-level alignment of predicted segments with reference segments."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import (
    Array,
    Bools,
    Doubles,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
)
from fsdialog.batch.dialogues import DialogueBatch, assign_ids
from fsdialog.corpus import Dialogue, Label, Segment, Turn
from fsdialog.text.tokens import tokenise_texts


class SegmentColumns(NamedTuple):
    """Labelled segments as parallel arrays, sorted by turn and then by span.

    `starts:stops` are word indices over the corpus, and are empty for a spanless segment.
    `confidence` is NaN where a segment has none.
    """

    turn_ids: Ints
    label_ids: Ints
    has_span: Bools
    starts: Ints
    stops: Ints
    confidence: Doubles
    is_predicted: Bools

    def select_rows(self, rows: Array) -> SegmentColumns:
        return SegmentColumns._make(column[rows] for column in self)


class SegmentAlignment(DialogueBatch):
    """The comparable segments of a predicted and a gold annotation of the same turns.

    Segments with a dimension are excluded, as are predicted segments that lie entirely in text
    with no gold label.

    Attributes
    ----------
    labels : list of Label
        The label of each label id.
    reference, predicted : SegmentColumns
    matches : array [reference segment]
        The index of the predicted segment with the same words, or -1.
    is_scored : bool array [turn]
        Whether the turn has a reference label.
    is_spanless : bool array [turn]
        Whether either side has a spanless label, so that the labels are compared as sets.
    """

    def __init__(self, predicted: Sequence[Dialogue], gold: Sequence[Dialogue]) -> None:
        super().__init__(gold)
        # Both sides are flattened together, the reference first, so that they share label ids.
        groups = [select_reference_segments(turn) for turn in self.turns]
        groups += [_select_dimensionless(turn) for d in predicted for turn in d.turns]
        segments = list(chain.from_iterable(groups))
        group_ids = compute_group_ids(compute_offsets(collect_ints(map(len, groups))))
        is_reference = group_ids < len(self.turns)
        turn_ids = np.where(is_reference, group_ids, group_ids - len(self.turns))
        spans = collect_ints(chain.from_iterable([s.span or (0, 0) for s in segments]))
        boundary_turns, is_cut = turn_ids.repeat(2), is_reference.repeat(2)
        tokens = tokenise_texts(
            [t.text for t in self.turns], (boundary_turns[is_cut], spans[is_cut])
        )
        word_offsets = compute_offsets(tokens.is_word)
        word_spans = word_offsets[tokens.count_tokens_before(boundary_turns, spans)]
        forms, form_ids = assign_ids([(s.act or "", s.frames, s.cases) for s in segments])
        self.labels, label_ids = assign_ids([Label.from_names(*form) for form in forms])
        columns = SegmentColumns(
            turn_ids,
            label_ids[form_ids],
            np.array([s.span is not None for s in segments], np.bool_),
            word_spans[::2],
            word_spans[1::2],
            np.array([s.confidence for s in segments], np.float64),
            np.array([s.is_predicted for s in segments], np.bool_),
        ).select_rows(np.lexsort((spans[1::2], spans[::2], group_ids)))

        self._key_stride = len(tokens) + len(self.turns)
        self.reference = columns.select_rows(is_reference)
        self.is_scored = self._build_turn_mask(self.reference.turn_ids)
        self.predicted = self._select_comparable(
            columns.select_rows(~is_reference), word_offsets[tokens.offsets]
        )
        self.is_spanless = self._build_turn_mask(
            np.concatenate([s.turn_ids[~s.has_span] for s in (self.reference, self.predicted)])
        )
        self.matches = self._match_spans(self.reference, self.predicted)

    def _build_turn_mask(self, turn_ids: Ints) -> Bools:
        return np.bincount(turn_ids, minlength=len(self.turns)) > 0

    def _select_comparable(self, predicted: SegmentColumns, turn_offsets: Ints) -> SegmentColumns:
        """Drop the `predicted` segments in unlabelled text. `turn_offsets` counts words."""
        gold, size = self.reference, turn_offsets[-1] + 1
        deltas = np.bincount(gold.starts, minlength=size) - np.bincount(gold.stops, minlength=size)
        covered_offsets = compute_offsets(np.cumsum(deltas) > 0)
        is_complete = np.diff(covered_offsets[turn_offsets]) == np.diff(turn_offsets)
        is_complete |= self._build_turn_mask(gold.turn_ids[~gold.has_span])
        overlaps = covered_offsets[predicted.stops] > covered_offsets[predicted.starts]
        is_matched = self._match_spans(predicted, gold) >= 0
        mask = is_complete[predicted.turn_ids] | overlaps | is_matched | ~predicted.has_span
        return predicted.select_rows(mask & self.is_scored[predicted.turn_ids])

    def _match_spans(self, source: SegmentColumns, target: SegmentColumns) -> Array:
        """Return the index in `target` of the segment that matches each of `source`, or -1."""
        # Adding the turn id distinguishes the end of one turn from the start of the next.
        queries, keys = (
            ((s.starts + s.turn_ids).astype(np.int64) * self._key_stride + s.stops)[s.has_span]
            for s in (source, target)
        )
        # Segments with no words can have equal keys. The n-th then matches the n-th.
        indices = (
            keys.searchsorted(queries) + np.arange(len(queries)) - queries.searchsorted(queries)
        )
        indices[indices >= keys.searchsorted(queries, "right")] = -1
        matches = np.full(len(source.turn_ids), -1)
        matches[source.has_span] = np.append(np.flatnonzero(target.has_span), -1)[indices]
        return matches


def _select_dimensionless(turn: Turn) -> list[Segment]:
    return [s for s in turn.segments if s.act is not None and s.dimension is None]


def select_reference_segments(turn: Turn) -> list[Segment]:
    """Return the dimensionless gold segments of `turn`.

    Spanless labels are scored as a set, so a set that contains a prediction gives an empty list.
    """
    labelled = _select_dimensionless(turn)
    gold = [segment for segment in labelled if not segment.is_predicted]
    return [] if len(gold) < len(labelled) and any(s.span is None for s in gold) else gold
