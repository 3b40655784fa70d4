"""The interval tier data model for ELAN and Praat, and the tier layout of written files.

Each speaker has three tiers: `NAME` for the turns, `NAME-segments` for each segment's words, and
`NAME-acts` for its label.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple
from unicodedata import normalize

from fsdialog.corpus import Dialogue, Turn
from fsdialog.formats.assembly import UNKNOWN_SPEAKER
from fsdialog.formats.inline_labels import flatten_text, flatten_turns, format_segments
from fsdialog.formats.target import Target

SEGMENTS_SUFFIX, ACTS_SUFFIX = "-segments", "-acts"
_BASE_DURATION_MS, _CHARACTER_DURATION_MS = 500, 60
"""The duration of a turn with no end time: a constant, plus a duration for each character."""


class Interval(NamedTuple):
    """An annotation with times in seconds. A point annotation has `start == end`."""

    start: float
    end: float
    text: str


class Tier(NamedTuple):
    """A named list of intervals. `speaker` is None unless the file states it.

    `may_be_speech` is False for point and coded tiers. `is_canonical` marks the tier of turns in
    the layout that `build_tiers` produces.
    """

    name: str
    intervals: list[Interval]
    speaker: str | None = None
    may_be_speech: bool = True
    is_canonical: bool = False


def build_tiers(dialogue: Dialogue, target: Target) -> list[Tier]:
    """Return three tiers for each speaker of `dialogue`, with no overlap within a tier."""
    target.count_omitted_details(dialogue, omits_times=False)
    turns = flatten_turns(dialogue, _escape_speaker, target)
    tiers = {
        name: [Tier(name + suffix, [], name) for suffix in ("", SEGMENTS_SUFFIX, ACTS_SUFFIX)]
        for name in dict.fromkeys(turn.speaker for turn in turns)
    }
    for turn, (start, end) in zip(turns, _assign_times(turns, target), strict=True):
        speech, segments, acts = tiers[turn.speaker]
        speech.intervals.append(Interval(start / 1000, end / 1000, turn.text))
        boundaries = pairwise(_compute_boundaries(turn, start, end))
        for (label, words), (left, right) in zip(format_segments(turn), boundaries, strict=True):
            for tier, text in ((segments, words), (acts, label)):
                if text:
                    tier.intervals.append(Interval(left / 1000, right / 1000, text))
    return [tier for group in tiers.values() for tier in group]


def _escape_speaker(speaker: str) -> str:
    name = normalize("NFC", flatten_text(speaker)) or UNKNOWN_SPEAKER
    return name + "_" * name.endswith((SEGMENTS_SUFFIX, ACTS_SUFFIX))


def _assign_times(turns: list[Turn], target: Target) -> list[list[int]]:
    """Return the start and end of each of `turns` in milliseconds.

    Starts increase strictly, which preserves the turn order. A turn that overlaps its
    speaker's next turn is truncated, which moves no other turn.
    """
    original_times = [
        [None if time is None else round(time * 1000) for time in (turn.start, turn.end)]
        for turn in turns
    ]
    next_starts = [start for start, _ in original_times]
    for index in reversed(range(len(turns) - 1)):
        if next_starts[index] is None:
            next_starts[index] = next_starts[index + 1]
    times: list[list[int]] = []
    latest_times: dict[str, list[int]] = {}
    earliest_starts = {turn.speaker: 0 for turn in turns}
    previous_start, latest_end = -1, 0
    for turn, (start, end), next_start in zip(turns, original_times, next_starts, strict=True):
        if start is None and next_start is not None and next_start <= latest_end:
            start = (previous_start + next_start) // 2
        elif start is None:
            start = latest_end
        start = previous_start = max(start, previous_start + 1, earliest_starts[turn.speaker])
        earliest_starts[turn.speaker] = start + max(len(turn.segments), 1)
        end = end or start + _BASE_DURATION_MS + len(turn.text) * _CHARACTER_DURATION_MS
        times.append([start, max(end, earliest_starts[turn.speaker])])
        if previous_times := latest_times.get(turn.speaker):
            previous_times[1] = min(previous_times[1], start)
        latest_times[turn.speaker], latest_end = times[-1], max(latest_end, times[-1][1])
    changed_count = sum(old != new for old, new in zip(original_times, times, strict=True))
    target.changed_counts["turns whose times were estimated or shifted"] += changed_count
    return times


def _compute_boundaries(turn: Turn, start: int, end: int) -> list[int]:
    """Divide `start` to `end` (ms) among the segments of `turn` by length, at least 1 ms each."""
    lengths = [s.span[1] - s.span[0] if s.span else 1 for s in turn.segments]
    remaining_ms, total_length = end - start - len(lengths), sum(lengths) or 1
    return [
        start + index + remaining_ms * offset // total_length
        for index, offset in enumerate(accumulate(lengths, initial=0))
    ]
