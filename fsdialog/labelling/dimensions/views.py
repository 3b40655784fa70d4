"""Dimensionless views of a `DimensionBatch`, which any labelling method accepts as input."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from fsdialog.batch.dimensions import DimensionBatch
from fsdialog.corpus import Dialogue, Segment, Span, Turn
from fsdialog.corpus.functional import TurnSpan, join_span_texts


def build_span_view(
    batch: DimensionBatch, spans: Iterable[TurnSpan], acts: Iterable[str | None]
) -> list[Dialogue]:
    """Return the dialogues with a segment for each of `spans` and `acts`, and no other segments."""
    turns = [replace(turn, segments=[], values=[]) for turn in batch.turns]
    for (index, start, end), act in zip(spans, acts, strict=True):
        turns[index].segments.append(Segment((start, end), act))
    return batch.replace_turns(turns)


def build_contiguous_view(
    batch: DimensionBatch, span_groups: Sequence[Sequence[TurnSpan]], segments: Sequence[Segment]
) -> list[Dialogue]:
    """Return the dialogues with the spans of each group joined at the position of its first span.

    `segments` has a new segment for each group, in text order, whose span is set here. Words that
    interrupt a group are removed. Words between groups remain as context, in unlabelled segments.
    """
    replacements: list[list[tuple[Span, str, Segment]]] = [[] for _ in batch.turns]
    for spans, segment in zip(span_groups, segments, strict=True):
        extents: dict[int, Span] = {}
        for turn, start, end in spans:
            extents[turn] = extents.get(turn, (start, end))[0], end
        for turn, extent in extents.items():
            text = join_span_texts(spans, batch.turns) if turn == spans[0][0] else ""
            replacements[turn].append((extent, text, segment))
    return batch.replace_turns(list(map(_rewrite_turn, batch.turns, replacements, strict=True)))


def _rewrite_turn(turn: Turn, replacements: list[tuple[Span, str, Segment]]) -> Turn:
    """Return `turn` with each (span, text, segment) of `replacements` substituted for its span."""
    parts, position = [], 0
    for (start, end), text, segment in sorted(replacements, key=lambda item: item[0]):
        parts += [(turn.text[position:start].strip(), Segment()), (text, segment)]
        position = max(position, end)
    parts.append((turn.text[position:].strip(), Segment()))
    parts, start = [part for part in parts if part[0]], 0
    for text, segment in parts:
        segment.span = start, start + len(text)
        start += len(text) + 1
    text, segments = " ".join(text for text, _ in parts), [segment for _, segment in parts]
    return Turn(turn.speaker, text, segments, start=turn.start, end=turn.end)
