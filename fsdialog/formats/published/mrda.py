"""The reader for ICSI MRDA `.dadb` files (acts and word times) and their `.trans` files.

In a tag such as `s^bk.%--`, the general tag is the act, the specific tags are its frames, and a
disruption is its case.

Shriberg, Dhillon, Bhagat, Ang and Carvey (2004), The ICSI Meeting Recorder Dialog Act (MRDA)
Corpus.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from fsdialog.corpus import Dialogue, Label, Segment, Turn
from fsdialog.formats.assembly import (
    concatenate_utterances,
    join_utterances,
    locate_words,
    parse_clock_time,
    require_speech,
)
from fsdialog.formats.source import Source
from fsdialog.formats.tables.delimited import parse_rows

_FIELD_COUNT = 10
_TIME = r"(?:([0-9]+\.?[0-9]*)|[^+|]*)\+"
_TIMED_WORD = re.compile(rf"(?:^|\|){_TIME}{_TIME}([^|]*)")
_UNSPOKEN = re.compile(r"<[^<>\s]+>|[{}]")
"""A word that belongs to another unit, or the braces around an untimed word."""


def read(source: Source) -> Iterator[Dialogue]:
    transcript = source.make_companion(_find_transcript(source))
    texts = {row[0]: row[-1] for _, row in parse_rows(transcript, ",", is_quoted=False)}
    utterances = []
    for line_number, row in parse_rows(source, ",", is_quoted=False):
        if len(row) < _FIELD_COUNT or row[2] not in texts:
            cause = f"has fewer than {_FIELD_COUNT} fields, or has no line in {transcript.name}"
            raise source.make_error(line_number, f"{cause}; copy both files again")
        start, end, id, _, words, tags, _, speaker, _, pairs = row[:_FIELD_COUNT]
        markup = _UNSPOKEN.sub("", texts[id])
        parts = [" ".join(part.split()) for part in markup.split("|")]
        if len(parts) != tags.count("|") + 1:
            parts = [" ".join(parts)]
        units = [
            Turn(speaker, part, [_build_segment(part, tag, f"{id}|{n}" if n else id, pairs)])
            for n, (part, tag) in enumerate(zip(parts, tags.split("|"), strict=False))
        ]
        turn = concatenate_utterances(units) if len(units) > 1 else units[0]
        turn.start, turn.end = parse_clock_time(start), parse_clock_time(end)
        timed_words = [
            (word.strip("{}"), float(onset) if onset else None, float(end) if end else None, None)
            for onset, end, word in _TIMED_WORD.findall(words)
        ]
        turn.words = locate_words(turn.text, timed_words)
        utterances.append(turn)
    require_speech(utterances, source, "it has no rows")
    yield source.build_dialogue(join_utterances(utterances), id=Path(source.stem).name)


def _find_transcript(source: Source) -> Path:
    name, directory = f"{Path(source.stem).name}.trans", Path(source.path).resolve().parent
    for path in (directory / name, directory.parent / "transcripts" / name):
        if path.exists():
            return path
    raise source.make_error(None, f"{name} is missing; put it in this directory or ../transcripts")


def _build_segment(text: str, tag: str, id: str, pairs: str) -> Segment:
    act, frames, cases = _parse_tag(tag)
    extra = {"tag": tag, "adjacency_pairs": pairs} if pairs else {"tag": tag}
    return Segment((0, len(text)), act or None, frames, cases, id=id, extra=extra)


@lru_cache(maxsize=4096)
def _parse_tag(tag: str) -> Label:
    # The part after ":" tags a quotation.
    main_tag, _, disruption = tag.partition(":")[0].partition(".")
    act, *specific_tags = main_tag.split("^")
    return Label.from_names(act, tuple(specific_tags), (disruption,) if disruption else ())
