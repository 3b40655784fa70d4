"""Dialogue transforms: renaming labels, dropping acts, joining turns and conflating runs.

Each transform updates the spans, values, timed words and links that it affects.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import compress, groupby
from typing import Any

import numpy as np
from msgspec.structs import replace

from fsdialog.corpus.links import get_links
from fsdialog.corpus.model import NIL, Dialogue, Segment, Span, Turn
from fsdialog.corpus.speakers import normalise_speaker

CONFLATED = "conflated"  # The user field that holds the length of a conflated run.

SpanMap = Callable[[Span], Span]  # From a turn's old text to its new text.
TurnMap = dict[int, tuple[int, SpanMap]]  # From an old turn index to the new index and SpanMap.


def map_segments(dialogue: Dialogue, function: Callable[[Segment], Segment]) -> Dialogue:
    """Return a copy of `dialogue` with `function` applied to each segment."""
    turns = [replace(turn, segments=list(map(function, turn.segments))) for turn in dialogue.turns]
    return replace(dialogue, turns=turns)


def rename_labels(
    dialogue: Dialogue, acts: Mapping[str, str], frames: Mapping[str, str], cases: Mapping[str, str]
) -> Dialogue:
    """Rename labels by the `acts`, `frames` and `cases` mappings. Mapping to Nil removes a name."""

    def map_names(names: Sequence[str], mapping: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(n for name in names if (n := mapping.get(name, name)) != NIL))

    def rename_segment(s: Segment) -> Segment:
        return replace(
            s,
            act=s.act and acts.get(s.act, s.act),
            frames=s.frames and map_names(s.frames, frames),
            cases=s.cases and map_names(s.cases, cases),
        )

    result = map_segments(dialogue, rename_segment)
    for turn in result.turns:
        turn.values = [replace(v, case=n) for v in turn.values for n in map_names([v.case], cases)]
    return result


def drop_acts(dialogue: Dialogue, acts: Collection[str]) -> Dialogue:
    """Remove the segments with one of `acts`, their text, and the turns that become empty."""
    turns: list[Turn] = []
    turn_map: TurnMap = {}
    successors: dict[str, str | int | None] = {}
    for index, turn in enumerate(dialogue.turns):
        map_span: SpanMap = partial(_shift_span, 0)
        if dropped := [s for s in turn.segments if s.act in acts]:
            successors |= {str(s.id): None for s in dropped if s.id is not None}
            remaining = [s for s in turn.segments if s.act not in acts]
            text, map_span = _delete_spans(turn.text, dropped, remaining)
            if not (remaining or (any(s.span for s in dropped) and _has_words(text))):
                continue
            turn = _map_turn_spans(replace(turn, text=text, segments=remaining), map_span)
        turn_map[index] = len(turns), map_span
        turns.append(turn)
    return _redirect_links(_replace_turns(dialogue, turns, turn_map), successors)


def join_turns(dialogue: Dialogue, get_separator: Callable[[str, str], str]) -> Dialogue:
    """Join each speaker's consecutive turns, with `get_separator(left, right)` between texts.

    A spanless label applies to its whole turn, so turns that have one join only each other.
    """
    keys = [
        (normalise_speaker(turn.speaker), any(s.span is None for s in turn.segments))
        for turn in dialogue.turns
    ]
    turns: list[Turn] = []
    turn_map: TurnMap = {}
    for _, indices in groupby(range(len(keys)), keys.__getitem__):
        parts, texts, offset, previous_text = [], [], 0, ""
        for index in indices:
            turn = dialogue.turns[index]
            separator = get_separator(previous_text, turn.text)
            texts += [separator, turn.text]
            turn_map[index] = len(turns), partial(_shift_span, offset + len(separator))
            parts.append(_map_turn_spans(turn, turn_map[index][1]) if offset else turn)
            offset += len(separator) + len(turn.text)
            previous_text = turn.text or previous_text
        turns.append(_concatenate_turns(parts, "".join(texts)) if len(parts) > 1 else parts[0])
    return _replace_turns(dialogue, turns, turn_map)


def conflate_runs(dialogue: Dialogue) -> Dialogue:
    """Merge each run of one act within a turn into a segment, with the run length as CONFLATED."""
    turns = []
    successors: dict[str, str | int | None] = {}
    for turn in dialogue.turns:
        runs: list[list[Segment]] = []
        open_runs: dict[str | None, list[Segment]] = {}
        for segment in turn.segments:
            run = open_runs.get(segment.dimension)
            if run is None or not _continues_run(run[-1], segment, turn.text):
                run = open_runs[segment.dimension] = []
                runs.append(run)
            run.append(segment)
        segments = [_merge_segments(run) if len(run) > 1 else run[0] for run in runs]
        for run, successor in zip(runs, segments, strict=True):
            successors |= {str(s.id): successor.id for s in run[1:] if s.id is not None}
        turns.append(replace(turn, segments=segments))
    return _redirect_links(replace(dialogue, turns=turns), successors)


def remove_forecasts(dialogue: Dialogue) -> Dialogue:
    """Return `dialogue` without n-best lists and next-act predictions."""
    extra = {key: value for key, value in (dialogue.extra or {}).items() if key != "expected_next"}
    result = map_segments(dialogue, lambda s: replace(s, expected=None, expected_labels=None))
    turns = [replace(turn, alternatives=[]) for turn in result.turns]
    return replace(dialogue, turns=turns, extra=extra or None)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _shift_span(offset: int, span: Span) -> Span:
    return span[0] + offset, span[1] + offset


def _delete_spans(
    text: str, dropped: list[Segment], remaining: list[Segment]
) -> tuple[str, SpanMap]:
    """Delete the `dropped` spans and adjacent white space from `text`, except `remaining` spans."""
    mask = np.ones(len(text), bool)
    for start, end in (s.span for s in dropped if s.span and s.span[0] < s.span[1]):
        while end < len(text) and text[end].isspace():
            end += 1
        mask[start:end] = False
    if text and not mask[-1]:
        is_content = mask & [not character.isspace() for character in text]
        mask[len(np.trim_zeros(is_content, "b")) :] = False
    for start, end in (s.span for s in remaining if s.span):
        mask[start:end] = True
    offsets = [0, *np.cumsum(mask).tolist()]
    return "".join(compress(text, mask.tolist())), lambda span: (offsets[span[0]], offsets[span[1]])


def _map_turn_spans(turn: Turn, map_span: SpanMap) -> Turn:
    """Apply `map_span` to all spans of `turn`. Values and words that become empty are removed."""

    def map_records(records: list[Any]) -> list[Any]:
        pairs = [(record, map_span(record.span)) for record in records]
        return [replace(r, span=s) for r, s in pairs if s[0] < s[1] or r.span[0] == r.span[1]]

    return replace(
        turn,
        segments=[replace(s, span=s.span and map_span(s.span)) for s in turn.segments],
        values=map_records(turn.values),
        words=map_records(turn.words),
    )


def _concatenate_turns(parts: list[Turn], text: str) -> Turn:
    return Turn(
        parts[0].speaker,
        text,
        [segment for part in parts for segment in part.segments],
        [value for part in parts for value in part.values],
        min((part.start for part in parts if part.start is not None), default=None),
        max((part.end for part in parts if part.end is not None), default=None),
        [word for part in parts for word in part.words],
        extra=_merge_user_fields([part.extra or {} for part in parts]) or None,
    )


def _continues_run(last: Segment, segment: Segment, text: str) -> bool:
    if segment.act is None or segment.act != last.act:
        return False
    if last.span is None or segment.span is None:
        return last.span == segment.span
    return last.span[1] <= segment.span[0] and not _has_words(text[last.span[1] : segment.span[0]])


def _merge_segments(run: list[Segment]) -> Segment:
    """Merge `run` into one segment with its minimum confidence, predicted if any member is."""
    first, last = run[0], run[-1]
    extras = [segment.extra or {} for segment in run]
    counts = [extra.get(CONFLATED, 1) for extra in extras]
    link_lists = [s.links if isinstance(s.links, list) else [s.links] for s in run if s.links]
    return replace(
        first,
        span=first.span and last.span and (first.span[0], last.span[1]),
        frames=tuple(dict.fromkeys(frame for s in run for frame in s.frames)),
        cases=tuple(dict.fromkeys(case for s in run for case in s.cases)),
        source=max(run, key=lambda s: (s.is_predicted, s.is_synthetic)).source,
        confidence=min((s.confidence for s in run if s.confidence is not None), default=None),
        fixed_span=all(s.fixed_span for s in run),
        id=next((s.id for s in run if s.id is not None), None),
        more_spans=tuple(span for s in run for span in s.more_spans),
        qualifiers=_merge_values([s.qualifiers for s in run if s.qualifiers is not None] or [None]),
        links=[link for links in link_lists for link in links] or None,
        extra=_merge_user_fields(extras)
        | {CONFLATED: sum(count if isinstance(count, int) else 1 for count in counts)},
    )


def _merge_values(values: list[Any]) -> Any:
    """Return the common value if all `values` are equal, and otherwise a list of them."""
    return values[0] if all(value == values[0] for value in values) else values


def _merge_user_fields(extras: list[dict[str, Any]]) -> dict[str, Any]:
    keys = dict.fromkeys(key for extra in extras for key in extra)
    return {key: _merge_values([extra[key] for extra in extras if key in extra]) for key in keys}


def _replace_turns(dialogue: Dialogue, turns: list[Turn], turn_map: TurnMap) -> Dialogue:
    """Return `dialogue` with the new `turns`, mapping all `more_spans` through `turn_map`."""

    def map_more_spans(segment: Segment) -> Segment:
        spans = [
            (turn_map[index][0], *turn_map[index][1]((start, end)))
            for index, start, end in segment.more_spans
            if index in turn_map and 0 <= start <= end <= len(dialogue.turns[index].text)
        ]
        return replace(segment, more_spans=tuple(span for span in spans if span[1] < span[2]))

    result = replace(dialogue, turns=turns)
    has_more_spans = any(segment.more_spans for turn in turns for segment in turn.segments)
    return map_segments(result, map_more_spans) if has_more_spans else result


def _redirect_links(dialogue: Dialogue, successors: Mapping[str, str | int | None]) -> Dialogue:
    """Map link targets through `successors` (keyed by `str(id)`). Drop None targets and loops."""

    def redirect_segment(segment: Segment) -> Segment:
        valid_links, links = get_links(segment), []
        for link in segment.links:
            if link in valid_links and (target := str(link["to"])) in successors:
                if successors[target] in (None, segment.id):
                    continue
                link = link | {"to": successors[target]}
            if link not in links:
                links.append(link)
        return replace(segment, links=links or None)

    if not successors:
        return dialogue
    return map_segments(dialogue, lambda s: redirect_segment(s) if get_links(s) else s)
