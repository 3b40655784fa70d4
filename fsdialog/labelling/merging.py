"""Extraction of labelling constraints from annotation, and merging of predictions into it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from fsdialog.batch.arcs import SPANLESS, Arcs, DecoderOutput, NbestPaths, ValueSpans
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import MODEL, Alternative, Dialogue, Label, Segment, Turn, Value
from fsdialog.labelling.field_transfer import has_user_fields, transfer_turn_fields

CONFIDENCE_DIGITS = 4


def extract_constraints(dialogue: Dialogue, overwrite: bool) -> Dialogue:
    """Return `dialogue` with only the annotation that dimensionless labelling must preserve."""
    if not any(turn.segments or turn.values or turn.alternatives for turn in dialogue.turns):
        return dialogue
    turns = [
        replace(
            turn,
            segments=list(select_fixed_segments(turn, overwrite, (None,))),
            values=[] if overwrite else [value for value in turn.values if not value.is_automatic],
            alternatives=[],
        )
        for turn in dialogue.turns
    ]
    return replace(dialogue, turns=turns)


def select_fixed_segments(
    turn: Turn, overwrite: bool, dimensions: Container[str | None]
) -> Iterator[Segment]:
    """Yield the segments of `turn` that a labeller of `dimensions` must preserve.

    Automatic labels, and with `overwrite` all labels, are dropped, but a `fixed_span` remains.
    """
    for segment in turn.segments:
        is_replaced = segment.act is not None and (overwrite or segment.is_automatic)
        if not is_replaced or segment.dimension not in dimensions:
            yield segment
        elif segment.fixed_span and segment.span is not None:
            yield replace(segment, act=None, frames=(), cases=())


def merge_predictions(
    originals: Sequence[Dialogue],
    batch: TokenBatch,
    output: DecoderOutput,
    fallback: tuple[Label, float],
    skipped_turns: Iterable[int] = (),
) -> list[Dialogue]:
    """Return `originals` with the predictions in `output`. `batch` holds their constraints.

    `fallback` is the label and confidence for a given span that contains no token. The turns whose
    indices are in `skipped_turns` are returned unchanged.
    """
    bounds = np.searchsorted(output.best.turn, np.arange(len(batch.turns) + 1)).tolist()
    labellings = _build_labellings(batch, batch.turns, output.labels, output.best, bounds, fallback)
    turns = [
        replace(t, segments=segments) for t, segments in zip(batch.turns, labellings, strict=True)
    ]
    if output.values is not None:
        _add_values(turns, batch, output.values)
    if output.alternatives is not None:
        _add_alternatives(turns, batch, output.labels, output.alternatives, fallback)
    old_turns = [turn for dialogue in originals for turn in dialogue.turns]
    for index, (old, constrained) in enumerate(zip(old_turns, batch.turns, strict=True)):
        if old is not constrained and has_user_fields(old):
            turns[index] = transfer_turn_fields(turns[index], old, constrained)
    for index in skipped_turns:
        turns[index] = old_turns[index]
    return batch.replace_turns(turns)


def _build_labellings(
    batch: TokenBatch,
    turns: Sequence[Turn],
    labels: Sequence[Label],
    arcs: Arcs,
    offsets: list[int],
    fallback: tuple[Label, float],
) -> Iterator[list[Segment]]:
    """Yield the segments of each `turns[i]`, merged with the arcs `offsets[i]:offsets[i + 1]`."""
    has_span = arcs.start != SPANLESS
    starts, ends, given_ids = np.full((3, len(has_span)), -1, np.int32)
    starts[has_span] = batch.tokens.starts[arcs.start[has_span]]
    ends[has_span] = batch.tokens.ends[arcs.stop[has_span] - 1]
    given_ids[has_span] = batch.segment_ids[arcs.start[has_span]]
    confidences = arcs.probability.clip(0, 1).round(CONFIDENCE_DIGITS).tolist()
    columns = starts.tolist(), ends.tolist(), map(labels.__getitem__, arcs.label.tolist())
    predictions = [
        Segment((start, end) if start >= 0 else None, act, frames, cases, MODEL, confidence)
        for start, end, (act, frames, cases), confidence in zip(*columns, confidences, strict=True)
    ]
    targets = [batch.given_segments[index] if index >= 0 else None for index in given_ids.tolist()]
    for turn, (start, stop) in zip(turns, pairwise(offsets), strict=True):
        if turn.segments:
            yield _merge_segments(turn, predictions[start:stop], targets[start:stop], fallback)
        else:
            yield predictions[start:stop]


def _merge_segments(
    turn: Turn,
    predictions: list[Segment],
    targets: list[Segment | None],
    fallback: tuple[Label, float],
) -> list[Segment]:
    """Return the given segments of `turn`, all labelled, and the `predictions` between them.

    `targets` holds, for each prediction, the given segment with the same tokens, or None.
    """
    pairs = list(zip(predictions, targets, strict=True))
    by_target = {id(target): prediction for prediction, target in pairs if target}
    segments = []
    for given in turn.segments:
        if given.act is None and given.dimension is None:
            prediction = by_target.get(id(given)) or Segment(None, *fallback[0], MODEL, fallback[1])
            given = replace(
                given,
                act=prediction.act,
                frames=prediction.frames,
                cases=prediction.cases,
                source=MODEL,
                confidence=prediction.confidence,
                fixed_span=True,
            )
        segments.append(given)
    additions = [prediction for prediction, target in pairs if target is None]
    # A spanless given segment may cover any of the words, so no prediction is added to its turn.
    if not additions or any(s.span is None and s.dimension is None for s in turn.segments):
        return segments
    return sorted(segments + additions, key=lambda s: s.span or (len(turn.text) + 1, 0))


def _add_values(turns: list[Turn], batch: TokenBatch, values: ValueSpans) -> None:
    """Add `values` to `turns`, unless they overlap a manual value or duplicate its case."""
    starts, stops, cases = values
    tokens = batch.tokens
    columns = tokens.text_ids[starts], tokens.starts[starts], tokens.ends[stops - 1]
    for index, start, end, case in zip(*(c.tolist() for c in columns), cases, strict=True):
        manual = batch.turns[index].values
        if not any(v.case == case or (v.span[0] < end and start < v.span[1]) for v in manual):
            turns[index].values = [*turns[index].values, Value(case, (start, end), MODEL)]


def _add_alternatives(
    turns: list[Turn],
    batch: TokenBatch,
    labels: Sequence[Label],
    paths: NbestPaths,
    fallback: tuple[Label, float],
) -> None:
    """Add each of `paths` that contains a prediction to the alternatives of its turn."""
    offsets, probabilities, arcs = paths
    turn_ids = arcs.turn[offsets[:-1]].tolist()
    path_turns = [batch.turns[index] for index in turn_ids]
    labellings = _build_labellings(batch, path_turns, labels, arcs, offsets.tolist(), fallback)
    rounded = probabilities.clip(0, 1).round(CONFIDENCE_DIGITS).tolist()
    for index, probability, segments in zip(turn_ids, rounded, labellings, strict=True):
        if any(segment.is_predicted for segment in segments):
            turn = turns[index]
            turn.alternatives = [*turn.alternatives, Alternative(probability, segments)]
    for turn, constrained in zip(turns, batch.turns, strict=True):
        if constrained.segments:
            turn.alternatives = _merge_duplicates(turn.alternatives)


def _merge_duplicates(alternatives: list[Alternative]) -> list[Alternative]:
    """Merge the `alternatives` that differ only on manual segments, summing probabilities."""
    distinct: dict[object, Alternative] = {}
    for other in alternatives:
        first = distinct.setdefault(tuple([(s.span, s.label) for s in other.segments]), other)
        if first is not other:
            total = round(first.probability + other.probability, CONFIDENCE_DIGITS)
            first.probability = min(total, 1.0)
    return sorted(distinct.values(), key=lambda alternative: -alternative.probability)
