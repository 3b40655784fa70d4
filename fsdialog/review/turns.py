"""Editable segments and manual labels of a turn under review, and application of edits."""

import re
from collections.abc import Sequence
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from fsdialog.corpus import MODEL, Dialogue, Label, Segment, Span, Turn
from fsdialog.corpus.checks import check_dialogue
from fsdialog.corpus.model import parse_names
from fsdialog.errors import InputError
from fsdialog.labelling.field_transfer import transfer_segment_fields

Labelling = tuple[tuple[Span | None, Label | None], ...]
"""The spans and labels of a turn, for comparison."""

_WORD = re.compile(r"\w")


class SegmentEdit(Struct, forbid_unknown_fields=True):
    """A segment in an edit request. `guess` marks an unconfirmed prediction."""

    span: Span | None = None
    act: str | None = None
    frames: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    guess: bool = False
    confidence: float | None = None
    moved: bool = False
    """Whether this edit set the span."""


def list_editable_segments(turn: Turn) -> list[Segment]:
    """Return the segments of `turn` in text order, plus a placeholder per unlabelled span.

    Segments that name a dimension are omitted.
    """
    segments = [s for s in turn.segments if s.dimension is None]
    if all(s.span for s in segments):  # A label with no span may cover any of the words.
        previous_end = 0
        for start, end in [*sorted(s.span for s in segments if s.span), (len(turn.text), 0)]:
            gap = turn.text[previous_end:start]
            if _WORD.search(gap) or (not segments and gap.strip()):
                gap_start = start - len(gap.lstrip())
                segments.append(Segment((gap_start, previous_end + len(gap.rstrip()))))
            previous_end = end
    return sorted(segments, key=lambda s: s.span or (len(turn.text) + 1, 0))


def needs_review(turn: Turn) -> bool:
    """Return whether part of `turn` has no manual label."""
    if any(s.is_automatic and s.dimension is None for s in turn.segments):
        return True
    return not all(s.is_manual for s in list_editable_segments(turn))


def compute_error_probability(turn: Turn, max_confidence: float = 1.0) -> float:
    """Return 1 - prod(confidence / max_confidence) over the predicted segments of `turn`.

    Assumes independent errors. Returns 1.0 if `turn` has no predicted segment.
    """
    predictions = [(s.confidence or 0.0) / max_confidence for s in turn.segments if s.is_automatic]
    return 1 - prod(predictions) if predictions else 1.0


def extract_labelling(segments: Sequence[Segment]) -> Labelling:
    pairs = [(s.span, s.label) for s in segments if s.dimension is None]
    return tuple(sorted(pairs, key=lambda pair: (pair[0] or (-1, -1), pair[1] or ())))


def extract_manual_labelling(segments: Sequence[Segment]) -> Labelling:
    """Return the manual labels and fixed boundaries of `segments`."""
    return extract_labelling(
        [
            Segment(s.span, dimension=s.dimension) if s.is_automatic else s
            for s in segments
            if s.fixed_span or not s.is_automatic
        ]
    )


def apply_segment_edits(turn: Turn, segment_edits: Sequence[SegmentEdit]) -> Turn:
    """Return `turn` with the segments that `segment_edits` describe."""
    fixed = {span for span, _ in extract_manual_labelling(turn.segments) if span}
    segments = []
    for segment_edit in segment_edits:
        frames, cases = (
            parse_names(",".join(names)) for names in (segment_edit.frames, segment_edit.cases)
        )
        segment = Segment(
            segment_edit.span, segment_edit.act and segment_edit.act.strip(), frames, cases
        )
        if segment_edit.guess and segment_edit.act:
            segment.source, segment.fixed_span = (
                MODEL,
                segment_edit.moved or segment_edit.span in fixed,
            )
            segment.confidence = None if segment_edit.moved else segment_edit.confidence
        segments.append(segment)
    result = _replace_segments(turn, segments)
    check_dialogue(Dialogue("under review", [result]), "the edit")
    if not segments and list_editable_segments(turn):
        raise InputError(
            "segment_edits yields 0 segments, expected at least 1; change the label instead"
        )
    return result


def reapply_edit(turn: Turn, before: list[Segment], after: list[Segment]) -> Turn:
    """Apply `after` to `turn`, copying only spans and labels if `turn` differs from `before`."""
    if turn.segments == before or not turn.segments:
        return replace(turn, segments=after, alternatives=[])
    return _replace_segments(turn, after)


def _replace_segments(turn: Turn, segments: Sequence[Segment]) -> Turn:
    """Return `turn` with the spans and labels of `segments`, transferring user fields."""
    others = [s for s in turn.segments if s.dimension is not None]
    new = [s for s in segments if s.dimension is None]
    successors = [Segment(s.span, s.act, s.frames, s.cases, MODEL) for s in new]
    transfer_segment_fields(
        successors, replace(turn, segments=list_editable_segments(turn)), replace(turn, segments=[])
    )
    unchanged = {(s.span, s.label): s for s in list_editable_segments(turn) if s.is_manual}
    for successor, segment in zip(successors, new, strict=True):
        origin = (
            segment
            if segment.is_automatic
            else unchanged.get((successor.span, successor.label), segment)
        )
        successor.source, successor.confidence = origin.source, origin.confidence
        successor.fixed_span = origin.fixed_span
    return replace(turn, segments=successors + others, alternatives=[])
