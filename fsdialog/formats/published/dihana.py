"""The reader and writer for DIHANA `.dia` files, in the layout of a third-party reader."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from fsdialog.corpus import Dialogue, Label, Segment, Span, Turn
from fsdialog.corpus.model import NIL
from fsdialog.errors import InputError
from fsdialog.formats.assembly import COMBINING_CHARACTERS
from fsdialog.formats.inline_labels import find_span, flatten_text, flatten_turns
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import unify_unicode_forms
from fsdialog.formats.target import Target

_NAME = rf"(?:(?!\d)[\w{COMBINING_CHARACTERS}])+"
_TURN_LINE = re.compile(rf"({_NAME})\d+\s*:\s*(.*)")
_SEGMENT_LINE = re.compile(rf"(.*)\({_NAME}:(.+)\)\s*pal:\s*(\d{{1,9}})\s*-\s*(\d{{1,9}})")
_TOKEN_START = re.compile(r"(?<!\S)\S")


def read(source: Source) -> Iterator[Dialogue]:
    turns: list[Turn] = []
    token_spans: list[Span] = []
    is_in_turn = False
    for line_number, line in enumerate(map(str.strip, source.read_lines()), 1):
        segment, header = _SEGMENT_LINE.fullmatch(line), _TURN_LINE.fullmatch(line)
        if segment and turns and (is_in_turn or not header):
            words, label, start, end = segment.groups()
            span = _locate_segment(turns[-1], token_spans, words.strip(), int(start), int(end))
            if span is None:
                cause = f"the segment text {words.strip()[:40]!r} is not in its turn"
                raise source.make_error(line_number, f"{cause}; correct the text or its pal: range")
            turns[-1].segments.append(Segment(span, *Label.parse(label)))
        elif header:
            turns.append(Turn(header[1], header[2]))
            token_spans = [match.span() for match in re.finditer(r"\S+", header[2])]
        elif line:
            forms = "'U1: text' or 'words (U:act:frame:case) pal: 1 - 2'"
            raise source.make_error(line_number, f"expected {forms}; correct the line or remove it")
        is_in_turn = bool(line)
    if turns:
        yield source.build_dialogue(unify_unicode_forms(turns, source))
    else:
        source.context.warn_once(source.name, f"skipped {source.stem!r}, which has no turn")


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    [dialogue] = dialogues
    target.count_omitted_details(dialogue, omits_times=True)
    turn_counts: Counter[str] = Counter()
    for turn in flatten_turns(dialogue, _escape_speaker, target):
        turn_counts[turn.speaker] += 1
        header = f"{turn.speaker}{turn_counts[turn.speaker]}: {turn.text}".rstrip()
        stream.write("\n".join([header, *_format_segments(turn, target), "\n"]).encode())


def _format_segments(turn: Turn, target: Target) -> Iterator[str]:
    offset = end_token = 0
    for segment in turn.segments:
        if segment.span is None or segment.label is None:
            target.omitted_counts["segments that lack a span or an act"] += 1
            continue
        if segment.is_automatic and not target.drop_source:
            raise InputError(
                f"{target.name}: the dia format cannot store a label's source, so predictions "
                "would be read as manual labels; choose another format, or pass --drop-source"
            )
        target.omitted_counts["sources of predicted labels"] += segment.is_automatic
        target.omitted_counts["confidences"] += segment.confidence is not None
        start, end = segment.span
        # A token that a boundary splits is counted once, and belongs to both segments.
        start_token = end_token + len(_TOKEN_START.findall(turn.text, offset, start + 1))
        end_token = start_token + len(_TOKEN_START.findall(turn.text, start + 1, end))
        offset = end
        act, frames, cases = segment.label
        label = flatten_text(f"{act}:{','.join(frames) or NIL}:{','.join(cases) or NIL}")
        yield f"{turn.text[start:end]} ({turn.speaker}:{label}) pal: {start_token} - {end_token}"


def _locate_segment(
    turn: Turn, token_spans: list[Span], words: str, start_token: int, end_token: int
) -> Span | None:
    """Return the span of `words` in `turn`, or else that of the 1-based, inclusive token range."""
    offset = turn.segments[-1].span[1] if turn.segments and turn.segments[-1].span else 0
    if not 1 <= start_token <= end_token <= len(token_spans):
        return find_span(turn.text, words, offset)
    start, end = token_spans[start_token - 1][0], token_spans[end_token - 1][1]
    if not words:
        return start, end
    span = find_span(turn.text, words, max(start, offset), end)
    return span or find_span(turn.text, words, offset) or (start, end)


def _escape_speaker(speaker: str) -> str:
    """Return `speaker` without digits, which would merge with the turn number that follows it."""
    name = re.sub(r"\d", lambda digit: "ABCDEFGHIJ"[int(digit[0])], speaker)
    return re.sub(rf"[^\w{COMBINING_CHARACTERS}]", "_", name) or "_"
