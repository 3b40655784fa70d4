"""Shared reader functions that build turns from utterances and timed words."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence, Sized
from functools import reduce
from itertools import pairwise
from typing import Any

from fsdialog.corpus import Segment, Turn, Word
from fsdialog.formats.source import Source

UNKNOWN_SPEAKER = "unknown"

UNSPACED_LETTERS = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uff00-\uff9f"
"""Character ranges of Thai, Lao, Burmese, Khmer, Chinese and Japanese."""
COMBINING_CHARACTERS = (
    r"\u0300-\u036f\u0591-\u05c7\u0610-\u065f\u0670\u0900-\u109f\u1780-\u17d3\u200c\u3099"
)
"""Character ranges of the accents and vowel signs that `\\w` does not match."""
_UNSPACED_LETTER = re.compile(f"[{UNSPACED_LETTERS}]")
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(?:(\d+):)?(\d+(?:[.,]\d+)?)", re.ASCII)

type TimedWord = tuple[str, float | None, float | None, dict[str, Any] | None]
"""A word's text, its start and end in seconds, and its user fields."""


def choose_separator(before: str, after: str) -> str:
    """Return a space, or "" if `before` or `after` is empty or both are in an unspaced script."""
    is_unspaced = _UNSPACED_LETTER.match(before[-1:]) and _UNSPACED_LETTER.match(after)
    return "" if is_unspaced or not (before and after) else " "


def parse_clock_time(text: str) -> float | None:
    """Parse `62.5`, `62,5`, `1:02.5` or `0:01:02.5` as seconds. Return None for other `text`."""
    if text.replace(".", "", 1).isdecimal():  # The fast path, for corpora with word times.
        return float(text)
    if not (match := _CLOCK_TIME.fullmatch(text.strip())):
        return None
    parts = [float(part.replace(",", ".")) for part in match.groups() if part]
    return round(reduce(lambda total, part: total * 60 + part, parts), 9)


def require_speech(items: Sized, source: Source, cause: str) -> None:
    """Raise InputError with `cause` if `items`, the rows or utterances of `source`, is empty."""
    if not items:
        remedy = "check its contents and --from, or remove it from the corpus"
        raise source.make_error(None, f"has no transcribed speech ({cause}); {remedy}")


def locate_words(text: str, words: Iterable[TimedWord]) -> list[Word]:
    """Return `words` with their spans in `text`, in order, skipping those that are absent."""
    located_words, offset = [], 0
    for word, start, end, extra in words:
        if word and (index := text.find(word, offset)) >= 0:
            offset = index + len(word)
            located_words.append(Word((index, offset), start, end, extra=extra))
    return located_words


def append_text(turns: list[Turn], speaker: str, text: str) -> tuple[int, int, int]:
    """Append `text` to `turns`, in a new turn if `speaker` changes.

    Returns the turn index, start offset and end offset.
    """
    if turns and turns[-1].speaker == speaker:
        turns[-1].text += f" {text}"
    else:
        turns.append(Turn(speaker, text))
    return len(turns) - 1, len(turns[-1].text) - len(text), len(turns[-1].text)


def join_utterances(utterances: Iterable[Turn], turn_starts: Container[int] = ()) -> list[Turn]:
    """Concatenate each run of one speaker's `utterances` into a turn.

    A run also ends before each index in `turn_starts`.
    """
    runs: list[list[Turn]] = []
    for index, utterance in enumerate(utterances):
        if not runs or runs[-1][0].speaker != utterance.speaker or index in turn_starts:
            runs.append([])
        runs[-1].append(utterance)
    return list(map(concatenate_utterances, runs))


def concatenate_utterances(utterances: Sequence[Turn]) -> Turn:
    """Concatenate `utterances` into a turn without user fields, shifting spans in place."""
    pieces, offset, previous_text = [], 0, ""
    for utterance in utterances:
        separator = choose_separator(previous_text, utterance.text)
        _shift_spans([*utterance.segments, *utterance.words], offset + len(separator))
        pieces += [separator, utterance.text]
        offset += len(separator) + len(utterance.text)
        previous_text = utterance.text or previous_text
    start, end = _compute_time_range(utterances)
    return Turn(
        utterances[0].speaker,
        "".join(pieces),
        [segment for utterance in utterances for segment in utterance.segments],
        start=start,
        end=end,
        words=[word for utterance in utterances for word in utterance.words],
    )


def split_turn(turn: Turn, boundaries: list[tuple[int, int, str]]) -> Iterator[Turn]:
    """Yield a part of `turn` for each (word index, text offset, speaker) in `boundaries`.

    The parts take their times from their words, except for the start and end of `turn` itself.
    Shifts the spans of `turn.words` in place.
    """
    pairs = pairwise([*boundaries, (len(turn.words), len(turn.text), "")])
    for (start_index, offset, speaker), (stop_index, end_offset, _) in pairs:
        words = turn.words[start_index:stop_index]
        _shift_spans(words, -offset)
        start, end = _compute_time_range(words)
        yield Turn(
            speaker,
            turn.text[offset:end_offset].rstrip(),
            start=start if start_index or turn.start is None else turn.start,
            end=end if stop_index < len(turn.words) or turn.end is None else turn.end,
            words=words,
        )


def _shift_spans(items: Sequence[Segment | Word], shift: int) -> None:
    for item in items if shift else ():
        if span := item.span:
            item.span = span[0] + shift, span[1] + shift


def _compute_time_range(items: Sequence[Turn | Word]) -> tuple[float | None, float | None]:
    return (
        min([item.start for item in items if item.start is not None], default=None),
        max([item.end for item in items if item.end is not None], default=None),
    )
