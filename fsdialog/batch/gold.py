"""The gold annotation of a `TokenBatch`, as token spans with their labels."""

from collections import defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Bools, Ints, collect_ints
from fsdialog.batch.spans import TokenSpans
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Label


class LabelledSpans(NamedTuple):
    """Token spans, each with a sorted list of one or more distinct labels."""

    spans: TokenSpans
    labels: list[list[Label]]

    def concatenate(self, other: LabelledSpans) -> LabelledSpans:
        return LabelledSpans(self.spans.concatenate(other.spans), self.labels + other.labels)

    def take(self, mask: Bools) -> LabelledSpans:
        return LabelledSpans(self.spans.take(mask), list(compress(self.labels, mask.tolist())))


def find_labelled_segments(batch: TokenBatch) -> LabelledSpans:
    """Return the segments of `batch` that have a span and an act."""
    spans = TokenSpans(
        batch.tokens.text_ids[batch.given_starts], batch.given_starts, batch.given_stops
    )
    labels = [[label] for segment in batch.given_segments if (label := segment.label)]
    return LabelledSpans(spans.take(batch.has_act[:-1]), labels)


def find_labelled_turns(batch: TokenBatch) -> LabelledSpans:
    """Return the turns of `batch` that have labels, with or without spans."""
    turn_labels: dict[int, set[Label]] = defaultdict(set)
    with_spans = zip(
        batch.tokens.text_ids[batch.given_starts].tolist(), batch.given_segments, strict=True
    )
    without_spans = [
        (turn, s) for turn, segments in batch.spanless_segments.items() for s in segments
    ]
    for turn, segment in *with_spans, *without_spans:
        if label := segment.label:
            turn_labels[turn].add(label)
    turns = sorted(turn_labels)
    labels = [sorted(turn_labels[turn]) for turn in turns]
    return LabelledSpans(TokenSpans.from_turns(batch, collect_ints(turns)), labels)


def find_training_spans(batch: TokenBatch, *, whole_turns: bool) -> LabelledSpans:
    """Return the training examples: each labelled segment, and each turn with a spanless label.

    With `whole_turns`, also return each turn that its labelled segments cover.
    """
    turns, segments = find_labelled_turns(batch), find_labelled_segments(batch)
    is_example = is_fully_labelled(batch) if whole_turns else has_spanless_label(batch)
    turn_ids, starts, stops = segments.spans
    is_whole_turn = stops - starts == np.diff(batch.tokens.offsets)[turn_ids]
    is_duplicate = is_whole_turn & is_example[turn_ids]
    return turns.take(is_example[turns.spans.turn]).concatenate(segments.take(~is_duplicate))


def has_spanless_label(batch: TokenBatch) -> Bools:
    """Return whether each turn of `batch` has a label without a span."""
    mask = np.zeros(len(batch.turns), bool)
    mask[[turn for turn, group in batch.spanless_segments.items() if any(s.act for s in group)]] = (
        True
    )
    return mask


def is_fully_labelled(batch: TokenBatch) -> Bools:
    """Return whether each turn of `batch` has a spanless label, or a label on every token."""
    lengths = np.diff(batch.tokens.offsets)
    counts = np.bincount(
        batch.tokens.text_ids[batch.has_act[batch.segment_ids]], minlength=len(lengths)
    )
    return has_spanless_label(batch) | ((counts == lengths) & (lengths > 0))


def needs_prediction(batch: TokenBatch, turns: Ints, segment_ids: Ints) -> Bools:
    """Return a mask of the spans that need a prediction.

    Each span has a turn index in `turns`, and a given segment id or -1 in `segment_ids`.
    """
    return ~batch.has_act[segment_ids] & ((segment_ids >= 0) | ~has_spanless_label(batch)[turns])
