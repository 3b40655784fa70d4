"""Validation of the invariants that all code may assume of a dialogue."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fsdialog.corpus.model import Dialogue, Span, Turn
from fsdialog.errors import InputError
from fsdialog.limits import MAX_DIALOGUE_CHARACTERS, MAX_DIALOGUE_TURNS, MAX_TURN_CHARACTERS


def check_dialogue(dialogue: Dialogue, location: str) -> None:
    """Raise InputError, prefixed with `location`, for an invalid span, label or size."""
    if error := next(_find_turn_errors(dialogue.turns), None):
        raise InputError(f"{location}: dialogue {dialogue.id!r}, turn {error[0] + 1}: {error[1]}")
    character_count = sum([len(turn.text) for turn in dialogue.turns])
    if character_count > MAX_DIALOGUE_CHARACTERS or len(dialogue.turns) > MAX_DIALOGUE_TURNS:
        raise InputError(
            f"{location}: dialogue {dialogue.id!r} has {len(dialogue.turns):,} turns and "
            f"{character_count:,} characters, and the limits are {MAX_DIALOGUE_TURNS:,} and "
            f"{MAX_DIALOGUE_CHARACTERS:,}; split it into several dialogues"
        )


def _find_turn_errors(turns: Sequence[Turn]) -> Iterator[tuple[int, str]]:
    """Yield (turn index, message) for each invalid span, label or text length in `turns`."""
    may_overlap = False
    for index, turn in enumerate(turns):
        length, previous_end = len(turn.text), 0
        if length > MAX_TURN_CHARACTERS:
            problem = f"text has {length:,} characters, and the limit is {MAX_TURN_CHARACTERS:,}"
            yield index, f"{problem}; split it into several turns"
        for segment in turn.segments:
            if segment.span is not None:
                start, end = segment.span
                if not 0 <= start <= end <= length:
                    yield index, _describe_invalid_span(segment.span, length)
                may_overlap, previous_end = may_overlap or start < previous_end, end
            elif segment.act is None:
                yield index, 'a segment has neither "span" nor "act"; set one, or remove it'
            if segment.act == "":
                yield index, 'a segment has an empty "act"; name the act or omit the field'
            if segment.more_spans:
                may_overlap = True
        if turn.values or turn.words:
            for span in [value.span for value in turn.values] + [word.span for word in turn.words]:
                if not 0 <= span[0] <= span[1] <= length:
                    yield index, _describe_invalid_span(span, length)
    if may_overlap:
        yield from _find_dimension_errors(turns)


def _describe_invalid_span(span: Span, text_length: int) -> str:
    outside = f"is outside its text of {text_length} characters"
    return (
        f"span {list(span)} {'ends before it starts' if span[0] > span[1] else outside}; "
        "a span is [start, end] in code points, from 0, end exclusive"
    )


def _find_dimension_errors(turns: Sequence[Turn]) -> Iterator[tuple[int, str]]:
    """Yield (turn index, message) for out-of-range `more_spans` and overlaps in a dimension."""
    spans = []
    for index, turn in enumerate(turns):
        for segment in turn.segments:
            if segment.span is not None:
                spans.append((segment.dimension or "", index, segment.span))
            for other, start, end in () if segment.dimension is None else segment.more_spans:
                if not (0 <= other < len(turns) and 0 <= start <= end <= len(turns[other].text)):
                    problem = f'{[other, start, end]} of "more_spans" is outside the dialogue'
                    yield index, f"{problem}; each is [turn, start, end], with turns counted from 0"
                spans.append((segment.dimension or "", other, (start, end)))
    for (dimension, index, span), following in pairwise(sorted(spans)):
        if (dimension, index) == following[:2] and following[2][0] < span[1]:
            scope = f" in the dimension {dimension!r}" if dimension else ""
            problem = f"spans {list(span)} and {list(following[2])} overlap{scope}"
            yield index, f"{problem}; move a boundary, or give the segments different dimensions"
