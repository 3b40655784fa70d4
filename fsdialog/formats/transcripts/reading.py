"""Parsing of transcript lines in any layout into dialogues, excluding headers and notices."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from fsdialog.corpus import Dialogue, Turn
from fsdialog.errors import InputError
from fsdialog.formats.assembly import choose_separator
from fsdialog.formats.inline_labels import InlineLabel, parse_segments
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import respell_speakers, unify_unicode_forms
from fsdialog.formats.transcripts.layouts import (
    COLOUR_CODE,
    NumberedLines,
    TranscriptLayout,
    detect_layout,
    join_name_lines,
    strip_line_numbers,
    strip_timestamps,
)
from fsdialog.formats.transcripts.names import (
    HEADER_FIELD,
    ROLE_FIELD,
    NameShape,
    classify_name,
    is_plausible_name,
)
from fsdialog.formats.transcripts.speakers import TranscriptLine, report_lines, resolve_speakers

LABEL_PREFIX = "    > "
_HEADING = re.compile(r"#+\s+(.*)")
_SEPARATOR = re.compile(r"[-=*_]{3,}")
_DATE = re.compile(r"\b\d{1,4}[-./]\d\d?[-./]\d{2,4}\b")


class TranscriptSection(NamedTuple):
    """The lines of one dialogue. Each label line's `text` starts with `LABEL_PREFIX`."""

    id: str | None
    lines: list[TranscriptLine]


def read_lines(lines: NumberedLines, source: Source) -> Iterator[Dialogue]:
    """Yield the dialogues parsed from `lines`, which are non-empty and right-stripped."""
    layout, sections = parse_sections(lines)
    if not layout.is_certain:
        speech_lines = [line for section in sections for line in _strip_header(section.lines)]
        resolve_speakers(speech_lines, len(speech_lines), source)
    for id, section_lines in sections:
        _check_column_count(section_lines, source)
        yield from build_dialogue(id, _remove_notices(section_lines, layout, source), source)


def parse_sections(lines: NumberedLines) -> tuple[TranscriptLayout, list[TranscriptSection]]:
    """Detect the layout of `lines`, split them into dialogues, and parse their prefixes."""
    lines = [(n, text) for n, line in lines if (text := COLOUR_CODE.sub("", line).rstrip())]
    lines = join_name_lines(strip_line_numbers(lines))
    layout = detect_layout([text.lstrip() for _, text in lines])
    sections = [TranscriptSection(None, [])]
    turn_indent: int | None = None
    colon_column = 0
    for line_number, raw_text in lines:
        text, section = raw_text.lstrip(), sections[-1]
        indent = len(raw_text) - len(text)
        is_aligned = raw_text.find(":") == colon_column > 0 and not text.startswith("> ")
        is_indented = turn_indent is not None and indent > turn_indent + 1 and not is_aligned
        heading = _HEADING.fullmatch(text)
        if is_indented and not layout.is_certain:
            text = f"    {text}" if text.startswith("> ") else text
            section.lines.append(TranscriptLine(line_number, text))
        elif not layout.is_chat and (heading or _SEPARATOR.fullmatch(text)):
            if turn_indent is not None or (heading and section.id is not None):
                sections.append(TranscriptSection(heading[1] if heading else None, []))
            elif heading:
                sections[-1] = section._replace(id=heading[1])
            turn_indent = None
        else:
            section.lines.append(line := layout.parse_line(line_number, text))
            if line.is_certain or is_plausible_name(line.name):
                turn_indent, colon_column = indent, raw_text.find(":")
    return layout, [section for section in sections if section.lines or section.id is not None]


def _strip_header(lines: list[TranscriptLine]) -> list[TranscriptLine]:
    """Clear the names in the header of `lines`, and return the speech lines below it.

    The header ends at its last field: a known one such as `Date:`, a role whose value is a name
    (`Interviewer: Ana Ruiz`), or an unknown one directly below these. A line whose speaker recurs
    is never such a field, so it is a turn unless the header continues below it.
    """
    counts = Counter(line.name for line in lines)
    header_size, speakers = 0, set()
    for index, line in enumerate(lines):
        if not line.name:
            continue
        value, is_unique = line.utterance, counts[line.name] == 1
        if HEADER_FIELD.fullmatch(line.name) or (is_unique and _DATE.fullmatch(value)):
            header_size = index + 1
            continue
        is_proper = classify_name(value[:100]) is NameShape.PROPER_NAME
        if line.name in speakers or value[-1:] in ".?!。？！" or not (is_unique or is_proper):
            break
        if not is_unique:
            speakers.add(line.name)
            continue
        ends_block = index + 1 < len(lines) and lines[index + 1].line_number > line.line_number + 1
        is_title = index == 0 and ends_block and " " in line.name and " " in value
        is_role = ROLE_FIELD.fullmatch(line.name) and not speakers
        distance = line.line_number - lines[header_size - 1].line_number
        is_adjacent = header_size > 0 and distance == index - header_size + 1 <= len(speakers) + 1
        is_field = ends_block or (is_proper and " " in value) or value.isdecimal()
        if (is_proper and (is_role or is_title)) or (is_adjacent and is_field):
            header_size = index + 1
    if any(line.name for line in lines[header_size:]):
        for line in lines[:header_size]:
            line.name = ""
    start = next((index for index, line in enumerate(lines) if line.name), 0)
    return [line for line in lines[start:] if not line.text.startswith(LABEL_PREFIX)]


def _check_column_count(lines: list[TranscriptLine], source: Source) -> None:
    """Raise InputError if `lines` are a table whose further columns would be read as speech."""
    turn_lines = [line for line in lines if line.name]
    wide_count = sum(
        "\t" in strip_timestamps(line.utterance)[0] for line in turn_lines if "\t" in line.utterance
    )
    has_header = any(line.text.lower().startswith("speaker\t") for line in turn_lines[:1])
    if has_header or wide_count > max(1, len(turn_lines) / 2):
        raise source.make_error(
            turn_lines[0].line_number,
            "is a table with a header or with additional columns; add a header row that names "
            "the speaker and text columns, and read a text file with --from tsv",
        )


def _remove_notices(
    lines: list[TranscriptLine], layout: TranscriptLayout, source: Source
) -> list[TranscriptLine]:
    """Return `lines` without timestamps, system notices and notice-only chat turns."""
    speech_lines, notice_lines, is_in_notice = [], [], False
    for line in lines:
        if line.is_certain:
            is_in_notice = not line.name
        text = line.utterance if line.name else line.text
        if text.startswith(LABEL_PREFIX):
            speech_lines.append(line)
            continue
        speech = layout.notice.sub("", text).strip() if layout.is_chat or not line.name else text
        speech = "" if is_in_notice else speech
        if speech != text.strip():
            notice_lines.append(line)
        if not layout.is_chat:
            speech, start = strip_timestamps(speech)
            line.start = start if line.start is None else line.start
        line.utterance = speech
        if line.name or speech:
            speech_lines.append(line if line.name else TranscriptLine(line.line_number, speech))
    report_lines(notice_lines, "system notices are not read as speech", source)
    if not layout.is_chat:
        return speech_lines
    is_continued = [not line.name for line in speech_lines[1:]] + [False]
    pairs = zip(speech_lines, is_continued, strict=False)
    return [line for line, has_more in pairs if has_more or line.utterance or not line.name]


def build_dialogue(
    id: str | None, lines: list[TranscriptLine], source: Source
) -> Iterator[Dialogue]:
    """Yield the dialogue of `lines`, unless it is invalid and `--skip-bad` skips it."""
    header: list[TranscriptLine] = []
    turn_lines: list[list[TranscriptLine]] = []
    for line in lines:
        if line.name:
            turn_lines.append([])
        (turn_lines[-1] if turn_lines else header).append(line)
    try:
        if header and not turn_lines:
            remedy = "start each turn with a speaker, or specify the file format with --from"
            raise source.make_error(
                header[0].line_number, f"no line has the form 'Speaker: text'; {remedy}"
            )
        report_lines(header, "header lines are stored in the field 'title', not as speech", source)
        turns = [_build_turn(group, source) for group in turn_lines]
        extra: dict[str, object] = (
            {"title": "\n".join(line.text for line in header)} if header else {}
        )
        yield source.build_dialogue(
            respell_speakers(unify_unicode_forms(turns, source), source), extra, id
        )
    except InputError as error:
        record = (f"# {id}\n" if id else "") + "\n".join(line.text for line in lines)
        source.context.reject_record(error, record.encode())


def _build_turn(lines: list[TranscriptLine], source: Source) -> Turn:
    """Build a turn from `lines`: a speaker line, then its continuation and label lines."""
    speaker_line, pieces, labels = lines[0], [lines[0].utterance], []
    for line in lines[1:]:
        if line.text.startswith(LABEL_PREFIX):
            label, _, words = line.text[len(LABEL_PREFIX) - 1 :].partition(" | ")
            labels.append(InlineLabel(label.strip(), words.strip()))
        else:
            pieces += [choose_separator(pieces[-1], line.text), line.text]
    text = "".join(pieces)
    try:
        segments = parse_segments(text, labels)
    except ValueError as error:
        raise source.make_error(speaker_line.line_number, str(error)) from None
    return Turn(
        speaker_line.name, text, segments, start=speaker_line.start, extra=speaker_line.extra
    )
