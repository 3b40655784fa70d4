"""DialogBank's spreadsheets: DiAML-MultiTab, with a column for each dimension, and DiAML-TabSW.

A row has a retyped copy of its segment's words and no offsets, so the words are aligned with the
turn's transcription by approximate matching.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from rapidfuzz.distance import OSA

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.corpus.functional import TurnSpan, attach_segment, sort_segments
from fsdialog.errors import InputError
from fsdialog.formats.assembly import append_text
from fsdialog.formats.diaml import names
from fsdialog.formats.source import Source
from fsdialog.formats.tables.cells import format_cell

type Rows = Iterable[tuple[int, list[Any]]]
_MIN_SIMILARITY = 0.75
"""The normalised edit similarity (optimal string alignment) at which two words match."""
_GAP_COST = 0.3
"""The cost of a gap in a segment. An exactly matched word scores 1."""
_MAX_COMPARISONS = 4_000_000

_REQUIRED_COLUMNS = {"markables", "fstext", "turntranscription"}
_MARKUP = re.compile(r"\{[A-Z]\s|[][{}()+/#]|(?<!\S)-+(?!\w)")
_LINK = re.compile(r"[({]([^(){}]*?)[\s:]*((?:\b(?:da|fs)\s?\w*\d[\s,]*)+)[)}]")
_LINK_TYPES = {"fu": names.FUNCTIONAL, "fe": names.FEEDBACK}
_QUALIFIERS = {
    **dict.fromkeys(("certain", "uncertain"), "certainty"),
    **dict.fromkeys(("conditional", "unconditional"), "conditionality"),
    "partial": "partiality",
}


@dataclass
class _TranscribedWord:
    """A word's span and normalised text, and the dimensions in which it has a segment."""

    span: TurnSpan
    key: str
    dimensions: set[str | None] = field(default_factory=set)


def has_diaml_header(head: Rows) -> bool:
    return any({*map(_normalise_cell, row)} >= _REQUIRED_COLUMNS for _, row in head)


def read_sheet(rows: Rows, name: str, id: str, source: Source) -> Iterator[Dialogue]:
    turns: list[Turn] = []
    passages: defaultdict[str, list[list[_TranscribedWord]]] = defaultdict(list)
    pending_segments = []
    for row_number, row in _read_records(rows):
        location = f"{name}, row {row_number}"
        speaker = row.get("sender") or row.get("speaker") or (turns[-1].speaker if turns else "")
        speaker_passages = passages[speaker]
        transcription = row["turntranscription"] or ("" if speaker_passages else row["fstext"])
        if words := _append_transcription(turns, speaker, transcription):
            if row["fstext"] or not speaker_passages:  # Otherwise it continues the last passage.
                speaker_passages.append([])
            speaker_passages[-1] += words
        segments = list(_parse_segments(row, location))
        if segments and not speaker_passages:
            raise InputError(f"{location}: the row has an act but no words; add its transcription")
        pending_segments += [
            (location, segment, row["fstext"], speaker_passages[-2:]) for segment in segments
        ]

    previous_span: TurnSpan = (0, 0, 0)
    for location, segment, text, recent_passages in pending_segments:
        keys = [key for key in map(_normalise_cell, _MARKUP.sub(" ", text).split()) if key]
        if len(keys) * sum(map(len, recent_passages)) > _MAX_COMPARISONS:
            raise InputError(
                f"{location}: aligning the FS text ({len(keys):,} words) with its turn exceeds "
                f"the limit of {_MAX_COMPARISONS:,} word comparisons; split the turn"
            )
        matches: list[_TranscribedWord] = []
        # A segment may start in the previous passage.
        for candidates in recent_passages[-1], chain(*recent_passages):
            if len(matches) < len(keys):
                unassigned_words = [
                    word for word in candidates if segment.dimension not in word.dimensions
                ]
                matches = max(matches, _align_words(keys, unassigned_words, previous_span), key=len)
        if matches:
            for word in matches:
                word.dimensions.add(segment.dimension)
            attach_segment(segment, [word.span for word in matches], turns)
            previous_span = matches[0].span
        else:
            turns[recent_passages[-1][0].span[0]].segments.append(segment)
            source.context.warn_once(
                location, "an act whose FS text is not in its turn has no span"
            )
    sort_segments(turns)
    if turns:
        yield source.build_dialogue(turns, id=id)
    else:
        source.context.warn_once(name, f"skipped {id!r}, which has no transcription")


def _normalise_cell(cell: Any) -> str:
    return "".join(filter(str.isalnum, format_cell(cell))).casefold()


def _read_records(rows: Rows) -> Iterator[tuple[int, dict[str, str]]]:
    header: list[str] = []
    for row_number, row in rows:
        if {*map(_normalise_cell, row)} >= _REQUIRED_COLUMNS:
            header = [_normalise_cell(cell) for cell in row]
        elif header:
            cells = chain((format_cell(cell).strip() for cell in row), repeat(""))
            yield row_number, dict(zip(header, cells, strict=False))


def _append_transcription(
    turns: list[Turn], speaker: str, transcription: str
) -> list[_TranscribedWord]:
    """Append `transcription` to `turns` without Switchboard markup, and return its words."""
    text = re.sub(
        r"^[,.?!\s]+| (?=[,.?!](?!\.))", "", " ".join(_MARKUP.sub(" ", transcription).split())
    )
    if not _normalise_cell(text):
        return []
    turn_index, start, _ = append_text(turns, speaker, text)
    return [
        _TranscribedWord((turn_index, start + match.start(), start + match.end()), key)
        for match in re.finditer(r"\S+", text)
        if (key := _normalise_cell(match[0]))
    ]


def _parse_segments(row: dict[str, str], location: str) -> Iterator[Segment]:
    """Yield the segments of `row`.

    TabSW has `dimension:function` and a column of ids. MultiTab has `id:[dimension:]function`.
    """
    cells: list[tuple[str | None, str]] = [
        (None, row.get(n, "")) for n in ("dialogueacts", "other")
    ]
    cells += [
        (name, cell) for column, cell in row.items() if (name := names.find_dimension(column))
    ]
    ids = iter(row.get("daid", "").replace(";", " ").split() if "dialogueacts" in row else ())
    for dimension, cell in cells:
        for act in filter(str.strip, cell.split(";")):
            head = re.split(r"[({[]", act)[0]
            *prefixes, function = (part.strip() for part in head.split(":"))
            is_id_inline = prefixes and "dialogueacts" not in row
            id = prefixes.pop(0) if is_id_inline else next(ids, None)
            dimension_name = (
                names.find_dimension(prefixes[0]) or prefixes[0] if prefixes else dimension
            )
            if not (function and dimension_name):
                raise InputError(
                    f"{location}: cannot parse the act {act.strip()!r}; write it as da1:inform "
                    "in a dimension's column, or as Ta:inform under Dialogue acts"
                )
            qualifiers = re.findall(r"\w+", " ".join(re.findall(r"\[(.*?)\]", act)))
            extra = {names.ADDRESSEE: row.get("addressee"), "comment": row.get("comments")}
            yield Segment(
                act=function[0].lower() + function[1:],
                id=id,
                dimension=dimension_name,
                qualifiers={_QUALIFIERS.get(q.lower(), "sentiment"): q for q in qualifiers} or None,
                links=list(_parse_links(act)) or None,
                extra={name: value for name, value in extra.items() if value} or None,
            )


def _parse_links(act: str) -> Iterator[dict[str, str]]:
    for link_type, target_ids in _LINK.findall(act):
        for target_id in filter(None, "".join(target_ids.split()).split(",")):
            if link_type.strip().lower() in _LINK_TYPES:
                yield {"type": _LINK_TYPES[link_type.strip().lower()], "to": target_id}
            else:
                yield {"type": names.RHETORICAL, "to": target_id, "relation": link_type.strip()}


def _align_words(
    keys: list[str], words: list[_TranscribedWord], previous_span: TurnSpan
) -> list[_TranscribedWord]:
    """Return the subsequence of `words` closest to `keys`, preferably after `previous_span`.

    This is local alignment with a constant gap cost. best[j] is the score and the word indices of
    the best alignment that ends at word j.

    Smith and Waterman (1981), Identification of Common Molecular Subsequences.
    """
    best: list[tuple[float, tuple[int, ...]]] = [(-1, ())] * len(words)
    for key in keys:
        previous_row, prefix_best = best.copy(), (-1.0, tuple[int, ...]())
        for j, word in enumerate(words):
            diagonal = previous_row[j - 1] if j else prefix_best
            prefix_best = max(prefix_best, diagonal, key=itemgetter(0))
            if similarity := OSA.normalized_similarity(key, word.key, score_cutoff=_MIN_SIMILARITY):
                penalty = 0.1 * (word.span < previous_span) + 0.05 * bool(word.dimensions)
                after_gap = prefix_best[0] - _GAP_COST, prefix_best[1]
                score, path = max((-penalty, ()), diagonal, after_gap, key=itemgetter(0))
                if score + similarity > best[j][0]:
                    best[j] = score + similarity, (*path, j)
    return [words[j] for j in max(best, key=itemgetter(0), default=(0, ()))[1]]
