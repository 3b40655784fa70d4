"""Conversion of speech recogniser chunks and timed words to turns.

Each `_PATHS` constant lists the paths of one field of a chunk or a word, in order of preference.
"""

from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any

import msgspec

from fsdialog.corpus import Turn, Word
from fsdialog.formats.assembly import (
    UNKNOWN_SPEAKER,
    TimedWord,
    choose_separator,
    join_utterances,
    locate_words,
    parse_clock_time,
    split_turn,
)
from fsdialog.formats.jsonl.paths import JsonObject, select_column, select_values

_TEXT_PATHS = (
    "punctuated_word word text transcript body value "
    "alternatives.0.transcript alternatives.0.content n_best.0.display"
)
WORD_LIST_PATHS = "words items elements alternatives.0.words n_best.0.display_words n_best.0.words"
_WORD_TEXT_PATHS = f"display_text {_TEXT_PATHS}"
START_PATHS = (
    "start start_time start_offset ts offsets.from timestamp.0 offset_in_ticks offset_milliseconds"
)
_END_PATHS = "end end_time end_offset end_ts offsets.to timestamp.1"
_DURATION_PATHS = "duration_in_ticks duration_milliseconds"
_SPEAKER_PATHS = "speaker speaker_label speaker_id n_best.0.speaker"
CHANNEL_PATHS = "channel channel_label channel_tag"
_CONFIDENCE_PATHS = "probability confidence score alternatives.0.confidence"

_PUNCTUATION_TYPES = ("punctuation", "punct", "spacing")
_OPENING_PUNCTUATION = "¿¡«“‘(「"
_SENTENCE_ENDS = tuple(".?!。？！")
_MIN_PAUSE_SECONDS = 0.3
"""The shortest pause within a sentence at which channels are interleaved."""
_MAX_SECONDS_PER_CHARACTER = 20
"""Speech takes about 0.07 s a character, so integer times above this rate are milliseconds."""


class _ProtobufDuration(msgspec.Struct):
    seconds: float = 0
    nanos: float = 0


def build_turns(chunks: list[JsonObject], ticks_per_second: int | None) -> list[Turn]:
    """Return turns from `chunks`, split at speaker changes and with channels interleaved."""
    word_lists = [_select_words(chunk) for chunk in chunks]
    scale = ticks_per_second or _infer_ticks_per_second(chunks, word_lists)
    channels = _read_strings(chunks, CHANNEL_PATHS)
    is_multichannel = len(set(channels)) > 1
    rows = zip(
        _read_strings(chunks, _TEXT_PATHS),
        _read_words(word_lists, scale),
        channels,
        _read_strings(chunks, _SPEAKER_PATHS),
        read_times(chunks, scale),
        select_column(chunks, "speaker_turn_next"),  # whisper.cpp's unnamed speaker change.
        strict=True,
    )
    utterances: list[tuple[str, Turn]] = []
    turn_starts = set()
    for text, (words, word_speakers), channel, speaker, (start, end), ends_turn in rows:
        chunk = Turn(speaker, text.strip(), start=start, end=end)
        parts = _split_chunk(chunk, words, word_speakers, split_at_pauses=is_multichannel)
        utterances += [(channel if is_multichannel else "", part) for part in parts if part.text]
        if ends_turn and not is_multichannel:
            turn_starts.add(len(utterances))
    _assign_speaker_names(utterances)
    turns = [turn for _, turn in utterances]
    if is_multichannel:
        if not all(turn.start is not None or turn.end is not None for turn in turns):
            raise msgspec.ValidationError(
                "the audio channels have no timestamps, so they cannot be interleaved"
            )
        turns.sort(key=lambda turn: (turn.end if turn.start is None else turn.start) or 0)
    return join_utterances(turns, turn_starts)


def read_times(
    items: list[JsonObject], ticks_per_second: int = 1
) -> list[tuple[float | None, float | None]]:
    """Return the start and end of each of `items` in seconds."""
    starts, ends, durations = (
        [
            None if time is None else _parse_time(time) / ticks_per_second
            for time in select_column(items, paths)
        ]
        for paths in (START_PATHS, _END_PATHS, _DURATION_PATHS)
    )
    return [
        (start, end if start is None or duration is None else round(start + duration, 7))
        for start, end, duration in zip(starts, ends, durations, strict=True)
    ]


def _parse_time(time: Any) -> float:
    """Parse `time` as a number, `"1.5"`, `"1.5s"`, `"0:01.5"` or a seconds/nanos object."""
    if type(time) is float:
        return time
    if isinstance(time, dict):
        duration = msgspec.convert(time, _ProtobufDuration, strict=False)
        return duration.seconds + duration.nanos / 1e9
    seconds = parse_clock_time(time.removesuffix("s")) if isinstance(time, str) else None
    return msgspec.convert(time, float, strict=False) if seconds is None else seconds


def _read_strings(items: list[JsonObject], paths: str) -> list[str]:
    values = msgspec.convert(select_column(items, paths), list[str | int | float | None])
    return ["" if value is None else str(value) for value in values]


def _select_words(chunk: JsonObject) -> list[JsonObject]:
    words = next(filter(None, (select_values(chunk, path) for path in WORD_LIST_PATHS.split())), [])
    # AWS's audio segments list their words by id.
    return msgspec.convert([word for word in words if type(word) is not int], list[JsonObject])


def _infer_ticks_per_second(chunks: list[JsonObject], word_lists: list[list[JsonObject]]) -> int:
    items = [word for words in word_lists for word in words] or chunks
    if not all(type(item.get("start")) is type(item.get("end")) is int for item in items):
        return 1
    duration = sum(item["end"] - item["start"] for item in items)
    character_count = sum(map(len, _read_strings(items, _TEXT_PATHS)))
    return 1000 if duration > _MAX_SECONDS_PER_CHARACTER * character_count else 1


def _read_words(
    word_lists: list[list[JsonObject]], ticks_per_second: int
) -> Iterator[tuple[list[TimedWord], list[str]]]:
    """Yield the words of each of `word_lists`, with punctuation attached, and their speakers."""
    items = list(chain.from_iterable(word_lists))
    scores = msgspec.convert(
        select_column(items, _CONFIDENCE_PATHS), list[float | None], strict=False
    )
    columns = _read_strings(items, _WORD_TEXT_PATHS), _read_strings(items, _SPEAKER_PATHS), scores
    rows = zip(items, read_times(items, ticks_per_second), *columns, strict=True)
    for word_list in word_lists:
        words: list[TimedWord] = []
        speakers: list[str] = []
        prefix = ""
        for item, (start, end), text, speaker, score in islice(rows, len(word_list)):
            text = text.strip()
            if text and item.get("type") not in _PUNCTUATION_TYPES:
                extra = None if score is None else {"confidence": score}
                words.append((prefix + text, start, end, extra))
                speakers.append(speaker)
                prefix = ""
            elif not words or text in _OPENING_PUNCTUATION:
                prefix += text
            else:
                words[-1] = (words[-1][0] + text, *words[-1][1:])
        yield words, speakers


def _split_chunk(
    chunk: Turn, words: list[TimedWord], speakers: list[str], split_at_pauses: bool
) -> Iterator[Turn]:
    """Split `chunk` at speaker changes. A word whose speaker is "" inherits the previous one."""
    text = chunk.text
    aligned_words = _align_words(text, words)
    speaker = next(filter(None, speakers), chunk.speaker)
    if len(set(speakers) - {""}) < 2 and text:
        speakers = [speaker] * len(aligned_words)
    elif len(aligned_words) < len(words):  # Speaker changes need every word's offset.
        pairs = pairwise(["", *(word[0] for word in words)])
        text = "".join(choose_separator(previous, word) + word for previous, word in pairs)
        aligned_words = locate_words(text, words)
    if not aligned_words:
        aligned_words, speakers = [Word((0, len(text)), chunk.start, chunk.end)], [speaker]

    boundaries = [(0, 0, speaker)]  # The word index, text offset and speaker of each part.
    for index, (previous, word) in enumerate(pairwise(aligned_words), 1):
        is_change = speakers[index] not in ("", speaker)
        if is_change or (split_at_pauses and _is_pause(text, previous, word)):
            speaker = speakers[index] or speaker
            space_offset = text.rfind(" ", previous.span[1], word.span[0])
            boundaries.append((index, space_offset + 1 or word.span[0], speaker))
    chunk.text, chunk.words = text, aligned_words
    return split_turn(chunk, boundaries)


def _align_words(text: str, words: list[TimedWord]) -> list[Word]:
    """Locate `words` in `text`, ignoring case if some have no exact match."""
    aligned_words = locate_words(text, words)
    if len(aligned_words) < len(words) and len(lower_text := text.lower()) == len(text):
        return locate_words(lower_text, [(word[0].lower(), *word[1:]) for word in words])
    return aligned_words


def _is_pause(text: str, previous: Word, word: Word) -> bool:
    if previous.end is None or word.start is None:
        return False
    before = text[previous.span[0] : word.span[0]]
    if " " not in before and choose_separator(before, text[word.span[0]]):
        return False  # Joining the parts again would insert a space into the text.
    is_sentence_end = before.rstrip().endswith(_SENTENCE_ENDS)
    return is_sentence_end or word.start - previous.end >= _MIN_PAUSE_SECONDS


def _assign_speaker_names(utterances: list[tuple[str, Turn]]) -> None:
    """Prefix the speakers of `utterances` with their channel, if unnamed or ambiguous."""
    pairs = {(channel, turn.speaker) for channel, turn in utterances}
    is_ambiguous = len({speaker for _, speaker in pairs}) < len(pairs)
    for channel, turn in utterances:
        if is_ambiguous or not turn.speaker:
            turn.speaker = "-".join(filter(None, (channel, turn.speaker))) or UNKNOWN_SPEAKER
