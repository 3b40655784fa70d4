"""The WebVTT and SRT reader, which joins a speaker's consecutive cues into one timed turn."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from fsdialog.corpus import Dialogue, Turn, Word
from fsdialog.formats.assembly import (
    UNKNOWN_SPEAKER,
    choose_separator,
    join_utterances,
    parse_clock_time,
)
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import respell_speakers
from fsdialog.formats.transcripts.layouts import (
    BRACKET_LAYOUT,
    COLON_LAYOUT,
    COLOUR_CODE,
    NumberedLines,
    detect_layout,
)
from fsdialog.formats.transcripts.names import NameShape, classify_name
from fsdialog.formats.transcripts.speakers import TranscriptLine, report_lines, resolve_speakers

_TIMESTAMP = r"((?:\d{1,9}:)?\d\d?:\d\d?(?:[.,]\d{1,9})?)"
_TIMING = re.compile(rf"{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s.*)?", re.ASCII)
_MALFORMED_TIMING = re.compile(r"\d:\d\d.{0,20}-->|-->.{0,20}\d:\d\d|^[\d:]{5,12}[.,]\d+\s*[-–—]")
_METADATA_BLOCK = re.compile(r"(?:WEBVTT|NOTE)(?:\s.*)?|STYLE|REGION")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?(?:\s([^<>]*+))?>")
_MARKUP = re.compile(
    r"<rt(?:[.\s][^<>]*+)?>(?:(?!</r(?:t|uby)>).)*+"  # Ruby text, which repeats its base text.
    r"|</?(?:[bcisuv]|em|strong|font|span|lang|ruby|rt)(?:[.\s][^<>]*+)?>"
    r"|<[\d:.]++>|\{\\[^{}]*+\}",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"<br\s?/?>|\\N|(?=<v[\s.>])")
_SPEAKER_CHANGE = re.compile(r"(?:>>+|[-–—](?![-\d]))\s*")
_MAX_ROLLING_LINES = 4
_MAX_ROLLING_GAP_SECONDS = 0.25


@dataclass(slots=True)
class _Cue:
    """A cue with times in seconds. `payload` is its raw lines; `lines` has no markup."""

    start: float
    end: float
    payload: NumberedLines = field(default_factory=list)
    lines: list[TranscriptLine] = field(default_factory=list)


def read(source: Source) -> Iterator[Dialogue]:
    cues = _parse_cues(source)
    for cue in cues:
        cue.lines = list(_strip_markup(cue.payload))
    if not (cues := [cue for cue in cues if cue.lines]):
        source.context.warn_once(source.name, f"skipped {source.name}, in which no cue has text")
        return
    _remove_rolling_repeats(cues, source)
    cues = [cue for cue in cues if cue.lines]
    _detect_speakers(cues, source)
    yield source.build_dialogue(_build_turns(cues, source))


def _parse_cues(source: Source) -> list[_Cue]:
    """Parse `source` into cues by the W3C WebVTT rules, but never discard text silently.

    Only an empty line ends a block, and a timing line always starts a cue.
    """
    raw_lines = COLOUR_CODE.sub("", source.read_text()).split("\n")
    texts = [line.strip() for line in raw_lines]
    timings = [_TIMING.fullmatch(text) for text in texts] + [None]
    cues: list[_Cue] = []
    is_metadata = has_identifier = False
    for index, text in enumerate(texts):
        starts_block = index == 0 or not raw_lines[index - 1]
        is_after_blank = index == 0 or not texts[index - 1]
        if not text:
            is_metadata = is_metadata and bool(raw_lines[index])
        elif timing := timings[index]:
            cues.append(
                _Cue(parse_clock_time(timing[1]) or 0.0, parse_clock_time(timing[2]) or 0.0)
            )
            is_metadata = False
        elif is_metadata:
            continue
        elif _MALFORMED_TIMING.search(text):
            raise source.make_error(
                index + 1, "a cue is malformed; write its times as 00:00:01.000 --> 00:00:02.500"
            )
        elif timings[index + 1] and (
            starts_block or (text.isdecimal() and (is_after_blank or has_identifier))
        ):
            has_identifier = True
        elif (starts_block or not cues) and _METADATA_BLOCK.fullmatch(text):
            is_metadata = True
        elif not cues:
            raise source.make_error(
                index + 1,
                f"is not valid {source.format.name}: text precedes the first cue's times; export "
                "the file again, or specify its format with --from",
            )
        elif starts_block and text.isdecimal() and has_identifier:
            if not _MALFORMED_TIMING.search("".join(texts[index + 1 : index + 2])):
                raise source.make_error(index + 1, f"cue {text} has no times below it; add them")
        else:
            cues[-1].payload.append((index + 1, text))
    return cues


def _strip_markup(payload: NumberedLines) -> Iterator[TranscriptLine]:
    """Yield the non-empty lines of `payload` without tags. A voice span sets the line's `name`."""
    voice = ""
    for line_number, raw_text in payload:
        for piece in _LINE_BREAK.split(raw_text):
            if match := _VOICE.search(piece):
                voice = " ".join(html.unescape(match[1] or "").split()) or UNKNOWN_SPEAKER
            if text := html.unescape(_MARKUP.sub("", piece)).strip():
                yield TranscriptLine(line_number, text, voice, text, bool(voice))
            voice = "" if "</v>" in piece else voice


def _count_repeated_lines(previous: _Cue, cue: _Cue) -> int:
    """Return the count of trailing lines of `previous` that `cue` repeats or extends."""
    if cue.start - previous.end > _MAX_ROLLING_GAP_SECONDS:
        return 0
    for count in range(min(len(previous.lines), len(cue.lines), _MAX_ROLLING_LINES), 0, -1):
        old_lines, new_lines = previous.lines[-count:], cue.lines[:count]
        old_text, new_text = (
            "\n".join(line.text for line in lines).replace("\xa0", " ")
            for lines in (old_lines, new_lines)
        )
        if old_lines[-1].name == new_lines[-1].name and new_text.startswith(old_text):
            remainder = new_text[len(old_text) :]
            if remainder.startswith(choose_separator(old_text, remainder)):
                return count
    return 0


def _remove_rolling_repeats(cues: list[_Cue], source: Source) -> None:
    """Remove repeated text from `cues` if at least 40% scroll or extend their predecessor."""
    overlaps = [(a, b, count) for a, b in pairwise(cues) if (count := _count_repeated_lines(a, b))]
    changed_count = sum(
        [text for _, text in a.payload] != [text for _, text in b.payload] for a, b, _ in overlaps
    )
    if changed_count < max(2, 0.4 * len(cues)):
        return
    source.context.warn_once(
        source.name, "detected rolling captions; each repeated line is read once"
    )
    for previous, cue, count in reversed(overlaps):  # Each `previous` is still unmodified.
        line = cue.lines[count - 1]
        line.text = line.utterance = line.text[len(previous.lines[-1].text) :].lstrip()
        cue.lines = cue.lines[count - bool(line.text) :]


def _detect_speakers(cues: list[_Cue], source: Source) -> None:
    """Set `name` on each line of `cues` with a speaker prefix or dash and no voice span."""
    texts = [cue.lines[0].text for cue in cues]
    layout = detect_layout(texts, (COLON_LAYOUT, BRACKET_LAYOUT))
    if (
        layout is BRACKET_LAYOUT
    ):  # Brackets contain sounds, unless most cues start with a bracketed name.
        names = [line.name for text in texts if (line := layout.parse_line(0, text)).name]
        name_count = sum(classify_name(name) is NameShape.PROPER_NAME for name in names)
        layout = BRACKET_LAYOUT if 2 * name_count > len(texts) else COLON_LAYOUT
    dash_lines = []
    for cue in cues:
        for index, line in enumerate(cue.lines):
            if not line.is_certain:
                dash = _SPEAKER_CHANGE.match(line.text)
                text = line.text[dash.end() :] if dash else line.text
                cue.lines[index] = layout.parse_line(line.line_number, text)
                dash_lines += [cue.lines[index]] if dash else []
    resolve_speakers([line for cue in cues for line in cue.lines], len(cues), source)
    for line in dash_lines:
        if not line.name:
            line.name, line.utterance = UNKNOWN_SPEAKER, line.text
    unnamed_lines = [cue.lines[0] for cue in cues if not cue.lines[0].name]
    if len(unnamed_lines) < len(cues) / 2:
        report_lines(unnamed_lines, "cues with no speaker continue the previous speaker", source)


def _build_turns(cues: list[_Cue], source: Source) -> list[Turn]:
    """Join `cues` into turns. A speaker continues until the next name or dash."""
    utterances: list[Turn] = []
    speaker, turn_starts = UNKNOWN_SPEAKER, set()
    for cue in cues:
        utterance = None
        for line in cue.lines:
            speaker, text = (line.name, line.utterance) if line.name else (speaker, line.text)
            if line.name == UNKNOWN_SPEAKER and not line.is_certain:
                turn_starts.add(len(utterances))
                utterance = None
            if utterance and utterance.speaker == speaker:
                utterance.text += choose_separator(utterance.text, text) + text
            elif text:
                utterance = Turn(speaker, text, start=cue.start, end=cue.end)
                utterances.append(utterance)
    for turn in utterances:
        turn.words = [Word((0, len(turn.text)), turn.start, turn.end)]
    return join_utterances(respell_speakers(utterances, source), turn_starts)
