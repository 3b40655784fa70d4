"""Functional segments, which have a dimension and may be discontinuous."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from fsdialog.corpus.model import Dialogue, Segment, Turn

TurnSpan = tuple[int, int, int]  # A turn index, and the start and end of a span in that turn.

_WORD_CHARACTER = re.compile(r"\w")


def has_dimensions(dialogues: Iterable[Dialogue]) -> bool:
    return any(s.dimension is not None for d in dialogues for t in d.turns for s in t.segments)


def get_turn_spans(segment: Segment, turns: Sequence[Turn], turn_index: int) -> list[TurnSpan]:
    """Return all spans of a `segment` of `turns[turn_index]`. A spanless one covers that turn."""
    return [(turn_index, *(segment.span or (0, len(turns[turn_index].text)))), *segment.more_spans]


def join_span_texts(spans: Iterable[TurnSpan], turns: Sequence[Turn]) -> str:
    return " ".join([turns[index].text[start:end] for index, start, end in spans])


def merge_adjacent_spans(spans: Iterable[TurnSpan], turns: Sequence[Turn]) -> list[TurnSpan]:
    """Sort `spans`, and merge those of one turn that have no word character between them."""
    merged: list[TurnSpan] = []
    for index, start, end in sorted(spans):
        last_index, last_start, last_end = merged[-1] if merged else (None, 0, 0)
        if last_index == index and not _WORD_CHARACTER.search(turns[index].text, last_end, start):
            merged[-1] = index, last_start, max(end, last_end)
        else:
            merged.append((index, start, end))
    return merged


def attach_segment(segment: Segment, spans: Iterable[TurnSpan], turns: Sequence[Turn]) -> None:
    """Set the non-empty `spans` of `segment`, and append it to the turn of the first span."""
    (turn_index, start, end), *more_spans = merge_adjacent_spans(spans, turns)
    segment.span, segment.more_spans = (start, end), tuple(more_spans)
    turns[turn_index].segments.append(segment)


def sort_segments(turns: Iterable[Turn]) -> None:
    """Sort the segments of each of `turns` in place by start offset, with spanless ones last."""
    for turn in turns:
        turn.segments.sort(key=lambda s: s.span[0] if s.span else len(turn.text) + 1)


def split_discontinuous_segments(dialogue: Dialogue) -> Dialogue:
    """Return `dialogue` with a separate segment for each span of each functional segment."""
    turns = [replace(turn, segments=[]) for turn in dialogue.turns]
    for turn, original in zip(turns, dialogue.turns, strict=True):
        for segment in original.segments:
            more_spans = segment.more_spans if segment.dimension is not None else ()
            turn.segments.append(replace(segment, more_spans=()) if more_spans else segment)
            for index, start, end in more_spans:
                turns[index].segments.append(replace(segment, span=(start, end), more_spans=()))
    return replace(dialogue, turns=turns)
