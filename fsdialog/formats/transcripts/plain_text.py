"""Plain transcripts: `Speaker: text`, with `# id` above each dialogue and `>` before a label.

This module has the canonical form, which `write` produces. `reading` handles all other layouts.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import BinaryIO

from fsdialog.corpus import Dialogue
from fsdialog.formats.assembly import COMBINING_CHARACTERS, UNKNOWN_SPEAKER
from fsdialog.formats.inline_labels import flatten_text, flatten_turns, format_segments
from fsdialog.formats.source import Source
from fsdialog.formats.target import Target
from fsdialog.formats.transcripts.layouts import COLON_LAYOUT, NumberedLines
from fsdialog.formats.transcripts.names import NameShape, classify_name, is_plausible_name
from fsdialog.formats.transcripts.reading import (
    LABEL_PREFIX,
    build_dialogue,
    parse_sections,
    read_lines,
)
from fsdialog.formats.transcripts.speakers import TranscriptLine

_SHORT_NAME = re.compile(r"[^\s:：>#,;!?][^:：,;!?]{0,59}")


def read(source: Source) -> Iterator[Dialogue]:
    """Stream the canonical dialogues of `source`, then parse any remaining lines in memory."""
    blocks = _split_at_headings(source)
    for block in blocks:
        if (lines := _parse_canonical_block(block)) is None:
            yield from read_lines([*block, *chain.from_iterable(blocks)], source)
        else:
            yield from build_dialogue(block[0][1][2:].lstrip(), lines, source)


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    for dialogue in dialogues:
        target.count_omitted_details(dialogue, omits_times=True)
        lines = [f"# {flatten_text(str(dialogue.id)) or 'unnamed'}"]
        for turn in flatten_turns(dialogue, _escape_speaker, target):
            lines.append(f"{turn.speaker}: {turn.text}".rstrip())
            for label, words in format_segments(turn):
                lines.append(LABEL_PREFIX + (f"{label} | {words}" if words else label))
        stream.write("\n".join([*lines, "\n"]).encode())


def find_speakers(text: str) -> list[str]:
    """Return the plausible speaker of each line of `text` that may start a turn."""
    _, sections = parse_sections(list(enumerate(text.splitlines())))
    return [line.name for _, lines in sections for line in lines if is_plausible_name(line.name)]


def _split_at_headings(source: Source) -> Iterator[NumberedLines]:
    """Yield the non-empty lines of `source`, in blocks that start at each `# id` line."""
    block: NumberedLines = []
    for line_number, text in enumerate(map(str.rstrip, source.read_lines()), 1):
        if block and text.startswith("# "):
            yield block
            block = []
        if text:
            block.append((line_number, text))
    if block:
        yield block


def _parse_canonical_block(block: NumberedLines) -> list[TranscriptLine] | None:
    """Parse the lines of `block` below its heading; return None if it is not canonical.

    Every prefix is a speaker here, even `Note`, so that a written file reads back unchanged.
    """
    has_empty_line = block[-1][0] - block[0][0] >= len(block)
    if has_empty_line or not block[0][1].startswith("# "):
        return None
    lines: list[TranscriptLine] = []
    for line_number, text in block[1:]:
        name, colon, utterance = text.partition(":")
        if lines and text.startswith(LABEL_PREFIX):
            lines.append(TranscriptLine(line_number, text))
        elif colon and utterance[:1] in " " and _is_writable_name(name):
            lines.append(TranscriptLine(line_number, text, name, utterance.lstrip()))
        else:
            return None
    return lines


@lru_cache(maxsize=4096)
def _is_writable_name(name: str) -> bool:
    """Return whether `name` needs no escaping. Short names pass, for backward compatibility."""
    words = name.split()
    if name != flatten_text(name).strip("*") or ":" in name:
        return False
    if _SHORT_NAME.fullmatch(name) and len(words) <= (2 if words[-1].islower() else 4):
        return True
    is_proper = classify_name(name) is NameShape.PROPER_NAME
    return is_proper and COLON_LAYOUT.parse_line(0, f"{name}:").name == name


def _escape_speaker(name: str) -> str:
    if _is_writable_name(name):
        return name
    return re.sub(rf"[^\w{COMBINING_CHARACTERS}]+", "_", name.strip())[:40] or UNKNOWN_SPEAKER
