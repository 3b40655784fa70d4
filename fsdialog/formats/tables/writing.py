"""Lossless serialisation of dialogues as table rows."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from io import BufferedRandom
from itertools import starmap
from tempfile import TemporaryFile
from typing import Any

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Label, Segment, Span, Turn
from fsdialog.formats.records import USER_PREFIX, to_record
from fsdialog.formats.spelling import compute_name_key, list_label_names
from fsdialog.formats.tables import cells
from fsdialog.formats.tables.autoformat import is_convertible
from fsdialog.formats.tables.codes import parse_label
from fsdialog.formats.tables.columns import (
    ALWAYS_WRITTEN,
    BOOKKEEPING_COLUMNS,
    BUILTIN_COLUMNS,
    DIALOGUE_PREFIX,
    SOURCE_ROW,
    TURN_PREFIX,
    is_reserved,
)
from fsdialog.formats.tables.rows import FIXED, FREE, OVERLAY, SPANLESS
from fsdialog.formats.target import Target
from fsdialog.formats.unique_names import make_unique_name

_SEGMENT_DETAILS = ("id", "dimension", "more_spans", "qualifiers", "links", "expected_labels")
_BATCH_ROWS = 2000
_MAX_REPEATED_LENGTH = 200

Fields = dict[str, Any]
RowLayout = tuple[Segment | None, Fields, Fields]
"""A row's segment, the cells that locate it in the text, and its details."""


@dataclass
class SpooledTable:
    """Output rows, spooled to a temporary file because the header depends on all of them."""

    spool: BufferedRandom
    row_count: int = 0
    used_columns: Fields = field(default_factory=lambda: dict.fromkeys(ALWAYS_WRITTEN))
    is_ascii: bool = True
    acts: dict[str, None] = field(default_factory=dict)
    spellings: dict[tuple[str, str], str] = field(default_factory=dict)
    round_trip_cache: dict[Label, bool] = field(default_factory=dict)

    @property
    def header(self) -> list[str]:
        used = {*self.used_columns}
        if {"frames", "cases"} & used or any(":" in act for act in self.acts):
            used |= {"frames", "cases"}
        user_names = sorted(
            (name for name in self.used_columns if name not in BUILTIN_COLUMNS),
            key=SOURCE_ROW.__eq__,
        )
        leading = [
            name for name in BUILTIN_COLUMNS if name in used and name not in BOOKKEEPING_COLUMNS
        ]
        return [*leading, *user_names, *(name for name in BOOKKEEPING_COLUMNS if name in used)]

    def iterate_rows(self) -> Iterator[list[Any]]:
        """Yield the cells of each row in the order of `header`. An empty cell is None or ""."""
        header = self.header
        self.spool.seek(0)
        while self.spool.peek(1):
            for row in pickle.load(self.spool):
                yield list(map(row.get, header))

    def add_rows(self, rows: list[Fields]) -> None:
        for row in rows:
            self.row_count += 1
            row["row_order"] = self.row_count
            self.used_columns |= row
            self.is_ascii = self.is_ascii and all(
                cell.isascii() for cell in row.values() if isinstance(cell, str)
            )
        pickle.dump(rows, self.spool)

    def is_round_trip_safe(self, label: Label) -> bool:
        """Return whether the reader's normalisation of names leaves `label` unchanged."""
        if label not in self.round_trip_cache:
            self.acts[label.act] = None
            parsed = parse_label(label.act, ",".join(label.frames), ",".join(label.cases), False)
            self.round_trip_cache[label] = parsed == label and all(
                starmap(self.is_first_spelling, list_label_names(label))
            )
        return self.round_trip_cache[label]

    def is_first_spelling(self, level: str, name: str) -> bool:
        """Return whether `name` is the first spelling of its name key at `level`."""
        return self.spellings.setdefault((level, compute_name_key(name)), name) == name


@contextmanager
def spool_table(
    dialogues: Iterable[Dialogue], target: Target, max_cell_length: int | None = None
) -> Iterator[SpooledTable]:
    """Yield the table of `dialogues`. Details longer than `max_cell_length` are reduced."""
    with TemporaryFile() as spool:
        table = SpooledTable(spool)
        used_ids: Counter[str] = Counter()
        batch: list[Fields] = []
        for dialogue in dialogues:
            id = make_unique_name(str(dialogue.id).strip() or "unnamed", used_ids)
            if id != str(dialogue.id):
                target.changed_counts["duplicate ids given a suffix, as in 'id (2)'"] += 1
            shared_cells = {"dialogue": id, **_prefix_fields(dialogue.extra, DIALOGUE_PREFIX)}
            id_details = {"dialogue": id} if is_convertible(id) else {}
            start = len(batch)
            for turn_number, turn in enumerate(dialogue.turns, 1):
                turn_details = _build_turn_details(turn, max_cell_length, target)
                batch += _build_turn_rows(
                    turn, {**shared_cells, "turn": turn_number}, id_details, turn_details, table
                )
            if not dialogue.turns:
                batch.append(shared_cells)
            if dialogue.extra:
                _drop_repeated_long_fields(batch[start:], DIALOGUE_PREFIX)
            if len(batch) >= _BATCH_ROWS:
                table.add_rows(batch)
                batch = []
        table.add_rows(batch)
        yield table


def _drop_repeated_long_fields(rows: list[Fields], prefix: str) -> None:
    """Delete long fields whose names start with `prefix` from all `rows` except the first."""
    for name, cell in rows[0].items():
        if name.startswith(prefix) and isinstance(cell, str) and len(cell) > _MAX_REPEATED_LENGTH:
            for row in rows[1:]:
                del row[name]


def _prefix_fields(extra: Fields | None, prefix: str) -> Fields:
    return {f"{prefix}{name}": cells.encode_field(value) for name, value in (extra or {}).items()}


@lru_cache(maxsize=4096)
def _get_column_name(name: str) -> str:
    return USER_PREFIX + name if is_reserved(name) else name


def _encode_user_fields(extra: Fields) -> Fields:
    if SOURCE_ROW in extra:  # They were table cells, so they are not encoded.
        return {_get_column_name(name): value for name, value in extra.items()}
    return {_get_column_name(name): cells.encode_field(value) for name, value in extra.items()}


def _build_turn_rows(
    turn: Turn, shared_cells: Fields, id_details: Fields, turn_details: Fields, table: SpooledTable
) -> list[Fields]:
    shared_cells["speaker"] = turn.speaker
    if turn.start is not None:
        shared_cells["turn_start"] = turn.start
    if turn.end is not None:
        shared_cells["turn_end"] = turn.end
    if turn.extra:
        is_from_table = SOURCE_ROW in turn.extra
        shared_cells |= (
            _encode_user_fields(turn.extra)
            if is_from_table
            else _prefix_fields(turn.extra, TURN_PREFIX)
        )

    speaker = turn.speaker
    is_round_trip_safe = (
        speaker and speaker == speaker.strip() and table.is_first_spelling("speaker", speaker)
    )
    rows = []
    for index, (segment, row, details) in enumerate(_lay_out_turn(turn)):
        row = shared_cells | row
        if segment is not None:
            _add_segment(segment, row, details, table)
        if not is_round_trip_safe:
            details["speaker"] = speaker
        if index == 0:
            details |= turn_details
        if details := details | id_details:
            row["fsdialog_details"] = cells.format_json(details)
        rows.append(row)
    if turn.extra:
        _drop_repeated_long_fields(rows, TURN_PREFIX)
    return rows


def _lay_out_turn(turn: Turn) -> list[RowLayout]:
    text = turn.text
    spanned = [(s.span, s) for s in turn.segments if s.span is not None and s.dimension is None]
    other_segments = [s for s in turn.segments if s.span is None or s.dimension is not None]
    if other_segments and all(segment.span is None for segment in turn.segments):
        whole_turn_cells = {"text": text, "span_kind": SPANLESS}
        if text != text.strip():
            whole_turn_cells |= _format_offsets((0, len(text)))
        return [(segment, whole_turn_cells, {}) for segment in other_segments]
    layouts = _lay_out_text(text, _split_text(text, sorted(spanned, key=lambda pair: pair[0])))
    for segment in other_segments:
        row = {"text": "", "span_kind": SPANLESS}
        if span := segment.span:
            row = {"text": text[span[0] : span[1]], "span_kind": OVERLAY, **_format_offsets(span)}
        layouts.append((segment, row, {}))
    return layouts


def _lay_out_text(text: str, parts: list[tuple[Span, Segment | None]]) -> list[RowLayout]:
    """Return one row layout for each of `parts`, such that joining them restores `text`."""
    texts = [text[start:end] for (start, end), _ in parts]
    needs_offsets = " ".join(texts) != text or any(t != t.strip() or not t for t in texts)
    layouts: list[RowLayout] = []
    offset = 0
    for (span, segment), part in zip(parts, texts, strict=True):
        row: Fields = {"text": part}
        if segment is None and len(parts) > 1:
            row["span_kind"] = FREE
        elif segment is not None and (segment.act is None or segment.fixed_span):
            row["span_kind"] = FIXED
        if needs_offsets and text:
            row |= _format_offsets(span)
        gap = text[offset : span[0]]
        is_default_gap = gap == "" or (gap == " " and layouts)
        layouts.append((segment, row, {} if is_default_gap else {"before": gap}))
        offset = span[1]
    if text[offset:]:
        layouts[-1][2]["after"] = text[offset:]
    return layouts


def _format_offsets(span: Span) -> Fields:
    return {"span_start": span[0], "span_end": span[1]}


def _split_text(
    text: str, spanned: list[tuple[Span, Segment]]
) -> list[tuple[Span, Segment | None]]:
    """Return the spans of the `spanned` segments and of the non-blank gaps in `text`."""
    parts: list[tuple[Span, Segment | None]] = []
    offset = 0
    for span, segment in [*spanned, ((len(text), len(text)), None)]:
        between = text[offset : span[0]]
        if words := between.strip():
            start = offset + between.index(words)
            parts.append(((start, start + len(words)), None))
        if segment is not None:
            parts.append((span, segment))
        offset = span[1]
    return parts or [((0, 0), None)]


def _add_segment(segment: Segment, row: Fields, details: Fields, table: SpooledTable) -> None:
    if label := segment.label:
        row["act"] = label.act
        if label.frames or label.cases:
            row["frames"], row["cases"] = ",".join(label.frames), ",".join(label.cases)
        if not table.is_round_trip_safe(label):
            details["label"] = label
        if segment.is_automatic:
            row["checked"], row["model_label"] = "", str(label)
            row["text_check"] = cells.compute_checksum(row["text"])
    if segment.source is not None and (not segment.is_predicted or not label):
        row["label_source"] = segment.source
    if segment.confidence is not None:
        row["model_confidence"] = segment.confidence
        row.setdefault("model_label", "")  # Without that column, a confidence marks a prediction.
    if segment.expected is not None:
        row["expected_acts"] = cells.format_json(segment.expected)
    if segment.extra:
        row |= _encode_user_fields(segment.extra)
    other_fields = {
        n: value for n in _SEGMENT_DETAILS if (value := getattr(segment, n)) not in (None, ())
    }
    if (name := segment.dimension) and name == name.strip():
        row["dimension"] = other_fields.pop("dimension")
    if segment.fixed_span and not (label and row.get("span_kind") == FIXED):
        other_fields["fixed_span"] = True
    if other_fields:
        details["segment"] = other_fields


def _build_turn_details(turn: Turn, max_cell_length: int | None, target: Target) -> Fields:
    """Return the details of `turn`; above `max_cell_length`, omit words and alternatives."""
    if not (turn.values or turn.words or turn.alternatives):
        return {}
    record = to_record(replace(turn, segments=[], start=None, end=None, extra=None))
    del record["speaker"], record["text"]
    texts = [turn.text, *(turn.text[slice(*value.span)] for value in turn.values)]
    details = {"turn": record, "checks": list(map(cells.compute_exact_checksum, texts))}
    if not max_cell_length or len(cells.format_json(details)) < max_cell_length * 0.9:
        return details
    target.omitted_counts["word times of long turns"] += len(turn.words)
    target.omitted_counts["alternatives of long turns"] += len(turn.alternatives)
    return _build_turn_details(replace(turn, words=[], alternatives=[]), None, target)
