"""Parsing of one table row: its labels, their source, and its user fields."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from fsdialog.corpus import MODEL, Label, Segment
from fsdialog.corpus.model import SYNTHETIC
from fsdialog.formats.blanks import NO_CODE_ACT
from fsdialog.formats.records import USER_PREFIX
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import SpellingNormaliser, compute_name_key
from fsdialog.formats.tables import cells
from fsdialog.formats.tables.autoformat import find_renamed_acts, is_corrected
from fsdialog.formats.tables.codes import CodeParser, LabelCells, parse_label
from fsdialog.formats.tables.columns import (
    DIALOGUE_PREFIX,
    SOURCE_ROW,
    TURN_PREFIX,
    BuiltinCells,
    TableHeader,
    is_reserved,
)

FIXED, FREE, SPANLESS, OVERLAY = SPAN_TYPES = "fixed", "free", "none", "overlay"
"""Manual boundaries; text in no segment; a label with no span; a span in another dimension."""
CODER_ROWS = "coder_rows"
"""The user field that keeps each coder's cells of a merged row, as JSON text."""


class RowError(Exception):
    """A validation error in the table row whose row number is `number`."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class RowDetails(Struct, frozen=True, gc=False):
    """The JSON in the `fsdialog_details` column: the data that no other column stores.

    Attributes
    ----------
    before, after
        The white space around the row's text, unless it is the default separator.
    label, speaker, dialogue
        The exact value, if the reader or a spreadsheet would normalise its cell.
    segment
        The segment's fields that have no column.
    turn
        The turn's values, words and alternatives.
    checks
        With `turn`: checksums of the turn's text, then of each value's text.
    """

    before: str | None = None
    after: str = ""
    label: Label | None = None
    speaker: str | None = None
    dialogue: str | None = None
    segment: dict[str, Any] = {}
    turn: dict[str, Any] = {}
    checks: list[str] = []


NO_DETAILS = RowDetails()


class TableRow(Struct, gc=False):
    """One table row, with its raw cells and parsed fields.

    Attributes
    ----------
    number, raw_cells, cells
        The row number, the values of all cells, and the text of the built-in cells.
    turn, order, speaker
        Filled down from the previous row where the cell is blank.
    is_revised
        Whether a person corrected the label, split the row, or merged the next row into it.
    is_rejected
        Whether a person cleared the predicted act and checked the row: no code applies.
    split_separator
        For a later part of a split row, the text between it and the previous part.
    """

    number: int
    raw_cells: Sequence[Any]
    cells: BuiltinCells
    turn: str
    order: float
    speaker: str
    text: str = ""
    labels: tuple[Label, ...] = ()
    span_type: str = ""
    offsets: tuple[int, int] | None = None
    details: RowDetails = NO_DETAILS
    is_revised: bool = False
    is_rejected: bool = False
    split_separator: str | None = None
    coder_rows: str = ""

    def has_original_text(self, text: str) -> bool:
        """Return whether `text` equals the text that the model labelled, by its checksum."""
        return self.cells.text_check.strip().lower() == cells.compute_checksum(text)

    def get_label_cells(self, has_several_code_columns: bool) -> tuple[str, str, str, str, str]:
        """Return the fields of `LabelCells` as a plain tuple, which is faster to build."""
        row = self.cells
        return (
            row.act,
            row.frames,
            row.cases,
            row.model_label,
            self.speaker * has_several_code_columns,
        )


class TableSummary(Struct):
    """The counts from the first pass over a table.

    Attributes
    ----------
    row_counts, first_orders
        By dialogue key: the number of rows, and in an exported table the least `row_order`.
    label_counts
        By the fields of `LabelCells`, plus a marker if `RowDetails` has the exact label.
    coders
        The name keys in the coder column.
    """

    row_counts: Counter[str]
    first_orders: dict[str, float]
    speaker_counts: Counter[str]
    label_counts: Counter[tuple[str, ...]]
    coders: set[str]


class RowReader:
    """The parser of one table's rows.

    `edited_rows` collects the numbers of predicted rows in which only the text was edited.
    """

    def __init__(
        self, header: TableHeader, summary: TableSummary, source: Source, table_name: str
    ) -> None:
        self.header, self.context, self.table_name = header, source.context, table_name
        self.warn_once = partial(source.context.warn_once, table_name)
        self.has_several_code_columns = len(header.code_columns) > 1
        self.has_several_coders = len(summary.coders) > 1
        self.first_orders = set(summary.first_orders.values())
        self.edited_rows: list[int] = []
        self.row_columns: dict[str, int] = {}
        self.turn_columns: dict[str, int] = {}
        self.dialogue_columns: dict[str, int] = {}
        for name, column in header.user_columns.items():
            if header.is_exported and name.startswith(TURN_PREFIX):
                self.turn_columns[name.removeprefix(TURN_PREFIX)] = column
            elif header.is_exported and name.startswith(DIALOGUE_PREFIX):
                self.dialogue_columns[name.removeprefix(DIALOGUE_PREFIX)] = column
            elif header.is_exported and is_reserved(name):
                self.row_columns[name.removeprefix(USER_PREFIX)] = column
            else:
                self.row_columns[name] = column

        counts: Counter[LabelCells] = Counter()
        for key, count in summary.label_counts.items():
            counts[LabelCells(*key[:5])] += count
        parsed = self._parse_labels(counts)
        label_counts: Counter[Label] = Counter()
        for key, count in summary.label_counts.items():
            if key in parsed:
                label_counts.update(dict.fromkeys(parsed[key][0], count))
        self.spelling = SpellingNormaliser(source, summary.speaker_counts, label_counts)
        self.labels = {
            key: (tuple(dict.fromkeys(map(self.spelling.respell_label, labels))), is_changed)
            for key, (labels, is_changed) in parsed.items()
        }

    def _parse_labels(
        self, counts: Mapping[LabelCells, int]
    ) -> dict[tuple[str, ...], tuple[tuple[Label, ...], bool]]:
        """Return the labels of each key of `counts`, and whether they correct a prediction."""
        header = self.header
        earlier_codes = [v for (level, _), v in self.context.spellings.items() if level == "act"]
        parser = CodeParser(counts, header, earlier_codes, self.warn_once)
        renamed_acts = find_renamed_acts(counts)
        for predicted, act in renamed_acts.items():
            self.warn_once(
                f"every prediction of {predicted!r} was replaced by {act!r}, which is treated as a "
                "renamed code; enter x in checked on the rows that are manual corrections"
            )
        parsed: dict[tuple[str, ...], tuple[tuple[Label, ...], bool]] = {}
        for key in counts:
            is_changed = bool(key.model_label.strip()) and is_corrected(key, header)
            if is_changed or self.has_several_code_columns or not header.is_exported:
                labels = parser.parse_cells(key)
            else:
                label = parse_label(key.act, key.frames, key.cases, header.has_one_label_column)
                labels = (label,) if label else ()
                if not key.model_label and (
                    key.act.strip() in parser.placeholders or ";" in key.act
                ):
                    self.warn_once(
                        f"{key.act!r} is one code in a table that fsdialog wrote; clear the cell "
                        "for no code, and add a separate row for each additional code"
                    )
            parsed[key] = (
                labels,
                is_changed and key.model_label.partition(":")[0] not in renamed_acts,
            )
        return parsed

    def get_cell(self, row: TableRow, role: str) -> str:
        """Return the text of the `role` cell of `row`, or "" if there is no such column."""
        return cells.format_cell(row.raw_cells[self.header.builtin_columns.get(role, -1)]).strip()

    def get_column_name(self, *roles: str) -> str:
        """Return the column name of the first of `roles` that is present in the table."""
        columns = self.header.builtin_columns
        return next(self.header.names[columns[role]] for role in roles if role in columns)

    def complete_row(self, row: TableRow) -> None:
        """Set the text, labels, speaker and bookkeeping fields of `row` from its cells."""
        row.labels, row.is_revised = self.labels[row.get_label_cells(self.has_several_code_columns)]
        row.text = row.cells.text.strip()
        width = len(self.header.names)
        if len(row.raw_cells) > width + 1 and any(map(cells.format_cell, row.raw_cells[width:])):
            raise RowError(
                row.number,
                f"has more cells than the header's {width}; add quotes around "
                "text that holds the separator, or add a header cell for the last column",
            )
        if self.header.is_exported:
            _complete_exported_row(row)
            if not row.labels and row.text and row.cells.model_label.strip() and _is_checked(row):
                self._assign_no_code(row)
        elif not row.speaker and "speaker" in self.header.builtin_columns:
            raise RowError(
                row.number,
                "has no speaker, and none precedes it in its dialogue; set the speaker cell",
            )
        elif (
            not row.labels
            and (row.cells.frames or row.cells.cases)
            and any(
                not cells.is_placeholder(cell) and cells.parse_name_list(cell)
                for cell in (row.cells.frames, row.cells.cases)
            )
        ):
            raise RowError(row.number, "has frames or cases but no act; add the act")
        exact_speaker = row.details.speaker
        is_exact = exact_speaker is not None and exact_speaker.strip() == row.speaker
        row.speaker = (
            (exact_speaker or "")
            if is_exact
            else self.spelling.respell_name("speaker", row.speaker)
        )

    def _assign_no_code(self, row: TableRow) -> None:
        act = self.context.spellings.setdefault(("act", compute_name_key(NO_CODE_ACT)), NO_CODE_ACT)
        row.labels, row.is_rejected = (Label(act),), True
        self.warn_once(
            f"a checked row whose act was cleared is read as the manual act {act!r}; "
            "to have it predicted again, clear checked too"
        )

    def build_segment(
        self, row: TableRow, span: tuple[int, int] | None, label: Label | None
    ) -> Segment:
        segment = Segment(span, *(label or ()), extra=self.get_user_fields(row, is_raw_text=False))
        if row.cells.dimension:
            segment.dimension = row.cells.dimension.strip() or None
        if self.header.is_exported:
            self._add_provenance(segment, row)
        return segment

    def get_user_fields(self, row: TableRow, *, is_raw_text: bool) -> dict[str, Any] | None:
        """Return the user fields of `row`. Cells from a user table are not JSON-decoded."""
        if self.header.is_exported and not self.row_columns:
            return None
        names = self.header.names
        fields = {
            name: row.raw_cells[column]
            for name, column in self.row_columns.items()
            if names[column] or row.raw_cells[column] != ""
        }
        if self.has_several_coders or row.coder_rows:
            fields[CODER_ROWS] = row.coder_rows
        number = (
            cells.parse_number(cells.format_cell(fields[SOURCE_ROW]))
            if SOURCE_ROW in fields
            else None
        )
        if number is not None:
            return {**fields, SOURCE_ROW: int(number)}
        if self.header.is_exported:
            filled_fields = {name: cell for name, cell in fields.items() if cell != ""}
            if not (is_raw_text and filled_fields):
                return {
                    name: cells.decode_field(cell) for name, cell in filled_fields.items()
                } or None
        return {SOURCE_ROW: row.number, **fields}

    def _add_provenance(self, segment: Segment, row: TableRow) -> None:
        builtin = row.cells
        if row.details.segment and row.split_separator is None:
            stored_segment = _decode_cell(
                cells.format_json(row.details.segment), Segment, row, "fsdialog_details"
            )
            for name in row.details.segment.keys() & Segment.__struct_fields__:
                setattr(segment, name, getattr(stored_segment, name))
        if builtin.expected_acts.strip() and row.split_separator is None:
            expected = builtin.expected_acts
            segment.expected = _decode_cell(expected, dict[str, float], row, "expected_acts")
        source = builtin.label_source.strip() or None
        was_predicted = builtin.model_label.strip() or builtin.text_check.strip()
        if "model_label" not in self.header.builtin_columns:
            was_predicted = builtin.model_confidence.strip() if row.labels and not source else ""
        if was_predicted:
            if (builtin.checked and _is_checked(row)) or row.is_revised or not row.labels:
                return
            source = SYNTHETIC if source and source.lower() == SYNTHETIC else MODEL
            if builtin.text_check and not row.has_original_text(row.text):
                self.edited_rows.append(row.number)
        segment.source = source
        if builtin.model_confidence:
            segment.confidence = cells.parse_number(builtin.model_confidence)
        if was_predicted and (segment.confidence or 0) > 1:  # Decimal-comma locales: 0.988 is 988.
            segment.confidence = None
        segment.fixed_span |= row.span_type == FIXED and bool(row.labels)


def get_shared_fields(rows: Sequence[TableRow], columns: dict[str, int]) -> dict[str, Any]:
    """Return the turn or dialogue fields in `columns`, each from the first of `rows` to set it."""
    return {
        name: cells.decode_field(cell)
        for name, column in columns.items()
        if (
            cell := next((row.raw_cells[column] for row in rows if row.raw_cells[column] != ""), "")
        )
        != ""
    }


def _complete_exported_row(row: TableRow) -> None:
    builtin = row.cells
    row.span_type = builtin.span_kind.strip().lower()
    if row.span_type and row.span_type not in SPAN_TYPES:
        raise RowError(row.number, f"span_kind {row.span_type!r} is unknown; clear the cell")
    if builtin.span_start:
        start, end = cells.parse_number(builtin.span_start), cells.parse_number(builtin.span_end)
        if start is not None and end is not None:
            row.offsets = int(start), int(end)
            if len(builtin.text) == end - start:
                row.text = builtin.text
    # A CSV file's formula escape stays in the text when the file is copied to a workbook.
    if row.text[:1] == "'" and row.has_original_text(row.text[1:]):
        row.text = row.text[1:]
    if builtin.fsdialog_details.strip():
        row.details = _decode_cell(builtin.fsdialog_details, RowDetails, row, "fsdialog_details")
        if label := row.details.label:
            label_cells = label.act, ",".join(label.frames), ",".join(label.cases)
            if label_cells == (builtin.act, builtin.frames, builtin.cases):
                row.labels = (label,)


def _is_checked(row: TableRow) -> bool:
    is_checked = cells.parse_check_mark(row.cells.checked)
    if is_checked is None:
        raise RowError(
            row.number,
            f"checked is {row.cells.checked!r}, which is neither yes nor no; "
            "enter x for a correct label, or leave the cell empty",
        )
    return is_checked


def _decode_cell(cell: str, type: Any, row: TableRow, column: str) -> Any:
    try:
        return msgspec.json.decode(cell, type=type)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RowError(row.number, f"the {column} cell is malformed ({error}); clear it") from None
