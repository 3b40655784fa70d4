"""Encoding the possibly discontinuous segments of a dimension as a tag sequence, and decoding it.

A tag applies to a run of words. OUTSIDE means no function in the dimension, `n > 0` begins a
segment with the dimension's n-th label, and `-n` resumes the speaker's n-th most recent segment.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Doubles, Ints, find_indices
from fsdialog.batch.dimensions import DimensionBatch, DimensionSegments
from fsdialog.corpus import Label, Segment
from fsdialog.corpus.functional import TurnSpan

OUTSIDE = 0
MAX_DEPTH = 3  # A span that resumes an older segment than this is encoded as a new segment.


class TagSequence(NamedTuple):
    """The `tags` and `probabilities` of runs of words. `run_ids` has each word's run, or -1."""

    run_ids: Ints
    tags: Ints
    probabilities: Doubles


@dataclass
class SegmentPrediction:
    """A decoded functional segment. `given` is the given segment with the same words, if any."""

    label: Label
    confidence: float
    spans: list[TurnSpan]
    given: Segment | None = None


def encode_tags(
    batch: DimensionBatch, segment_ids: Ints, starts: Ints, begin_tags: Sequence[int]
) -> list[int]:
    """Return the tag of each run, given the index of its first word in `starts`.

    `segment_ids` has each word's segment or -1, and `begin_tags` the tag that begins each segment.
    """
    histories: dict[int, list[int]] = defaultdict(list)
    tags, runs = [OUTSIDE] * len(starts), find_indices(segment_ids[starts] >= 0)
    columns = runs, batch.participant_ids[batch.turn_ids[starts[runs]]], segment_ids[starts[runs]]
    for run, participant, segment_id in zip(*(column.tolist() for column in columns), strict=True):
        recent = histories[participant][: -MAX_DEPTH - 1 : -1]
        if segment_id in recent:
            tags[run] = -1 - recent.index(segment_id)
        else:
            histories[participant].append(segment_id)
            tags[run] = begin_tags[segment_id]
    return tags


def decode_tags(
    batch: DimensionBatch,
    given: DimensionSegments,
    sequence: TagSequence,
    labels: Sequence[Label],
    default_confidence: float,
) -> list[SegmentPrediction]:
    """Return the segments that `sequence` encodes. The `given` segments keep exactly their words.

    A segment whose tag determines no label gets `labels[0]` and `default_confidence`.
    """
    starts, stops = batch.find_runs(sequence.run_ids, given.segment_ids)
    run_ids, given_ids = sequence.run_ids[starts], given.segment_ids[starts]
    tags = np.append(sequence.tags, [OUTSIDE])[run_ids]
    probabilities = np.append(sequence.probabilities, 0)[run_ids]
    is_inside = (tags != OUTSIDE) | (given_ids >= 0)
    columns = tags, probabilities, given_ids, batch.participant_ids[batch.turn_ids[starts]]

    predictions: list[SegmentPrediction] = []
    by_given_id: dict[int, SegmentPrediction] = {}
    histories: dict[int, list[SegmentPrediction]] = defaultdict(list)
    for span, tag, probability, given_id, participant in zip(
        batch.iterate_spans(starts[is_inside], stops[is_inside]),
        *(column[is_inside].tolist() for column in columns),
        strict=True,
    ):
        history = histories[participant]
        resumed = history[tag] if 0 < -tag <= len(history) else None
        if given_id in by_given_id:
            by_given_id[given_id].spans.append(span)
        elif given_id < 0 and resumed and resumed.given is None:
            resumed.spans.append(span)
            resumed.confidence = min(resumed.confidence, probability)
        else:
            label = resumed.label if resumed else labels[max(tag - 1, 0)]
            new = SegmentPrediction(label, probability if tag > 0 else default_confidence, [span])
            if given_id >= 0:
                new.given, by_given_id[given_id] = given.segments[given_id], new
                new.label = new.given.label or label
            predictions.append(new)
            history.append(new)
    return predictions
