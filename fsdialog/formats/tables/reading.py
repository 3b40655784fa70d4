"""Reading of dialogues from a table, in two streaming passes over its rows."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from fsdialog.corpus import Dialogue
from fsdialog.corpus.checks import check_dialogue
from fsdialog.errors import InputError
from fsdialog.formats.diaml.sheets import has_diaml_header, read_sheet
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import compute_name_key
from fsdialog.formats.tables.autoformat import is_autoformatted
from fsdialog.formats.tables.cells import format_cell, is_placeholder, parse_number, parse_seconds
from fsdialog.formats.tables.codes import COLUMN_SEPARATOR
from fsdialog.formats.tables.column_roles import CODED_BY
from fsdialog.formats.tables.columns import (
    BUILTIN_COLUMNS,
    HEADER_SEARCH_ROWS,
    BuiltinCells,
    TableHeader,
    find_header,
)
from fsdialog.formats.tables.non_data_rows import is_description_row, is_total_row
from fsdialog.formats.tables.ordering import check_one_dialogue
from fsdialog.formats.tables.rows import (
    RowDetails,
    RowError,
    RowReader,
    TableRow,
    TableSummary,
    get_shared_fields,
)
from fsdialog.formats.tables.turns import attach_inserted_rows, build_turns

log = logging.getLogger(__name__)

NumberedRows = Iterator[tuple[int, list[Any]]]
_SECTION_MARKER = "\0"
_MISSING_VALUES = frozenset(("NA", "nan", "NaN", "<NA>", "None", "NULL", "#N/A"))
"""The strings that R and pandas write for a blank cell."""
_get_marker_cells = attrgetter(
    "checked",
    "model_confidence",
    "text_check",
    "span_kind",
    "span_start",
    "turn_start",
    "fsdialog_details",
)
"""Gets the cells in which a missing-value string cannot be data."""
_MAX_LISTED_ROWS = 10


@dataclass(frozen=True)
class InputTable:
    """A grid of cells from a file, a sheet or a data frame.

    Each call of `iterate_rows` yields (row number, cells) for every non-empty row, with "" for an
    empty cell. `name` is the location in messages, and `default_id` the dialogue id if no column
    has one. `is_all_text` guarantees that every cell is a string.
    """

    name: str
    default_id: str
    iterate_rows: Callable[[], NumberedRows]
    is_all_text: bool = False


def read_table(table: InputTable, source: Source) -> Iterator[Dialogue]:
    context = source.context
    head = list(islice(table.iterate_rows(), HEADER_SEARCH_ROWS))
    if not head:
        return
    if has_diaml_header(head):
        yield from read_sheet(table.iterate_rows(), table.name, table.default_id, source)
        return
    header = find_header(head, context.columns, table.name)
    if title_rows := [number for number, _ in head[: header.index]]:
        row_numbers = _format_row_numbers(title_rows)
        header.messages.append(f"text above the header is not read: {row_numbers}")
    below = head[header.index + 1 :]
    if is_description_row(header, [row for _, row in below]):
        header.messages.append(f"row {below[0][0]} describes the columns, so it is not read")
        header.index += 1
    for message in header.messages:
        context.warn_once(table.name, message)
    summary = _summarise_table(table, header, source)
    reader = RowReader(header, summary, source, table.name)

    remaining_counts, first_orders = summary.row_counts, summary.first_orders
    pending: dict[str, list[TableRow]] = {}
    keys = iter(sorted(first_orders, key=first_orders.__getitem__) or list(remaining_counts))
    next_key = next(keys, None)
    for key, row in _read_rows(table, header, []):
        pending.setdefault(key, []).append(row)
        remaining_counts[key] -= 1
        while next_key is not None and not remaining_counts[next_key]:
            rows = pending.pop(next_key)
            try:
                dialogues = _build_dialogues(next_key.lstrip(_SECTION_MARKER), rows, reader, source)
            except InputError as error:
                context.reject_record(error, _format_csv(header, rows))
            else:
                yield from dialogues
            next_key = next(keys, None)
    if reader.edited_rows:
        log.warning(
            "%s: the text changed but the label is still a prediction in %s; "
            "enter x in checked to accept it",
            table.name,
            _format_row_numbers(reader.edited_rows),
        )


def _summarise_table(table: InputTable, header: TableHeader, source: Source) -> TableSummary:
    """Count the rows, speakers and labels of `table`, and log the rows with no utterance."""
    summary = TableSummary(Counter(), {}, Counter(), Counter(), set())
    has_order = header.is_exported and "row_order" in header.builtin_columns
    has_several_code_columns = len(header.code_columns) > 1
    coder_column = header.builtin_columns.get("coder")
    skipped_rows: list[int] = []
    for key, row in _read_rows(table, header, skipped_rows):
        details = row.cells.fsdialog_details
        summary.row_counts[key] += 1
        if '"speaker":' not in details:
            summary.speaker_counts[row.speaker] += 1
        label_cells = row.get_label_cells(has_several_code_columns)
        summary.label_counts[(*label_cells, "exact") if '"label":' in details else label_cells] += 1
        if has_order and row.order <= summary.first_orders.get(key, row.order):
            summary.first_orders[key] = row.order
        if coder_column is not None:
            summary.coders.add(compute_name_key(format_cell(row.raw_cells[coder_column])))
    first_ids: dict[str, str] = {}
    for id in summary.row_counts:
        if (first_id := first_ids.setdefault(compute_name_key(id), id)) != id:
            message = "%s: the ids %r and %r are read as two dialogues; if they are one, retype one"
            log.warning(message, table.name, first_id, id)
    if skipped_rows:
        message = "%s: totals and rows with no speaker, text or act are not read: %s"
        log.warning(message, table.name, _format_row_numbers(skipped_rows))
    coder = source.context.columns.get(CODED_BY)
    if coder and not header.is_exported and compute_name_key(coder) not in summary.coders:
        if coder_column is None:
            raise InputError(
                f"{table.name}: --columns {CODED_BY}={coder} requires a coder column; "
                "specify it with --columns coder=NAME"
            )
        log.warning("%s: no row has the coder %r, so no row is labelled", table.name, coder)
    return summary


def _format_row_numbers(numbers: list[int]) -> str:
    listed = ", ".join(map(str, sorted(numbers)[:_MAX_LISTED_ROWS]))
    omitted_count = len(numbers) - _MAX_LISTED_ROWS
    noun = "row" if len(numbers) == 1 else "rows"
    return f"{noun} {listed}" + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def _read_rows(
    table: InputTable, header: TableHeader, skipped_rows: list[int]
) -> Iterator[tuple[str, TableRow]]:
    """Yield (dialogue key, row) for each row of `table`, with blank cells forward-filled.

    The numbers of rows that hold no utterance are appended to `skipped_rows`.
    """
    width, is_exported = len(header.names), header.is_exported
    get_cells = itemgetter(*[header.builtin_columns.get(name, -1) for name in BUILTIN_COLUMNS])
    make_cells = partial(tuple.__new__, BuiltinCells)  # Faster than `BuiltinCells._make`.
    code_columns = header.code_columns if len(header.code_columns) > 1 else []
    text_name = header.names[header.builtin_columns["text"]]
    id = "" if "dialogue" in header.builtin_columns else table.default_id
    key, section, turn, speaker, order = id, "", "", "", 0.0
    are_independent = header.has_independent_rows
    id_parts = dict.fromkeys(header.id_columns, "")
    for row_number, raw_cells in islice(table.iterate_rows(), header.index + 1, None):
        # The last cell stands for absent columns.
        raw_cells = raw_cells + ([""] * (width - len(raw_cells) + 1) or [""])
        cells = make_cells(
            get_cells(raw_cells) if table.is_all_text else map(format_cell, get_cells(raw_cells))
        )
        if (
            cells.text == text_name
            and [format_cell(c).strip() for c in raw_cells[:width]] == header.names
        ):
            section += _SECTION_MARKER  # A repeated header starts a table whose ids may restart.
            continue
        if code_columns:
            cells = cells._replace(
                act=COLUMN_SEPARATOR.join(format_cell(raw_cells[i]) for i in code_columns)
            )
        if id_parts:
            id_parts = {i: _parse_id(format_cell(raw_cells[i])) or p for i, p in id_parts.items()}
            cells = cells._replace(dialogue="/".join(id_parts.values()))
        if is_exported and not _MISSING_VALUES.isdisjoint(_get_marker_cells(cells)):
            cells = _clear_missing_values(cells)
        if '"dialogue":' in cells.fsdialog_details:
            cells = _restore_dialogue_id(cells)
        has_text = bool(cells.text.strip())
        if not (has_text and cells.speaker) and is_total_row(raw_cells[0], cells):
            skipped_rows.append(row_number)
            continue
        if are_independent:
            key = f"{id}-{row_number}"
        elif cells.dialogue not in ("", id):
            new_id = cells.dialogue.strip() if is_exported else _parse_id(cells.dialogue)
            if new_id not in ("", id):
                id, key, turn, speaker = new_id, section + new_id, "", ""
        if cells.turn and cells.turn != turn:
            turn = _parse_id(cells.turn) or turn
        if (name := cells.speaker.strip()) or '"speaker":' in cells.fsdialog_details:
            speaker = name
        if cells.row_order.isdecimal():
            order = float(cells.row_order)
        elif cells.row_order and (value := _parse_order(cells.row_order)) is not None:
            order = value
        if has_text or name or cells.row_order or _has_code(cells):
            yield key, TableRow(row_number, raw_cells, cells, turn, order, speaker)
        else:
            skipped_rows.append(row_number)


def _has_code(cells: BuiltinCells) -> bool:
    return not all(map(is_placeholder, cells.act.split(COLUMN_SEPARATOR)))


def _clear_missing_values(cells: BuiltinCells) -> BuiltinCells:
    """Replace missing-value strings such as `NA` with "" in the `cells` of an exported row."""
    [missing, *_] = _MISSING_VALUES.intersection(_get_marker_cells(cells))
    literal_roles = {"text"}
    if cells.row_order != missing:  # An inserted row has no id or speaker of its own.
        literal_roles |= {"dialogue", "speaker"}
    if cells.text_check not in ("", missing):  # A predicted act may be `None` or `NA`.
        literal_roles |= {"act", "model_label"}
    fields = cells._asdict().items()
    return BuiltinCells._make(
        "" if c == missing and name not in literal_roles else c for name, c in fields
    )


def _restore_dialogue_id(cells: BuiltinCells) -> BuiltinCells:
    """Restore an autoformatted dialogue id in `cells` from the details cell."""
    with suppress(msgspec.DecodeError, RecursionError):  # `complete_row` reports it.
        id = msgspec.json.decode(cells.fsdialog_details, type=RowDetails).dialogue
        if (
            id
            and id != cells.dialogue
            and (not cells.dialogue or is_autoformatted(id, cells.dialogue))
        ):
            return cells._replace(dialogue=id)
    return cells


def _parse_id(cell: str) -> str:
    """Return the id in `cell`, without the ".0" that pandas adds in a column with blanks."""
    text = cell.strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _parse_order(cell: str) -> float | None:
    return parse_seconds(cell) if ":" in cell else parse_number(cell)


def _build_dialogues(
    id: str, rows: list[TableRow], reader: RowReader, source: Source
) -> list[Dialogue]:
    location = f"{reader.table_name}, row {rows[0].number}"
    if not id:
        raise InputError(
            f"{location}: has no dialogue id, and no preceding row has one; set the dialogue cell"
        )
    dialogues = []
    try:
        for row in rows:
            if row.speaker or _is_utterance(row):
                reader.complete_row(row)
        check_one_dialogue(rows, reader)
        for part in _separate_dialogues(rows, reader):
            turns = build_turns([r for r in part if r.speaker or _is_utterance(r)], reader)
            extra = get_shared_fields(part, reader.dialogue_columns) or None
            dialogues.append(Dialogue(source.make_unique_id(id), turns, extra=extra))
            check_dialogue(dialogues[-1], location)
    except RowError as error:
        raise InputError(f"{reader.table_name}, row {error.number}: {error}") from None
    return dialogues


def _is_utterance(row: TableRow) -> bool:
    """Return whether `row` is an utterance, not the placeholder row of an empty dialogue."""
    return bool(row.turn or row.speaker or row.cells.text or row.cells.act)


def _separate_dialogues(rows: list[TableRow], reader: RowReader) -> list[list[TableRow]]:
    """Split `rows` where turn numbers restart, as when two ids were converted to one number."""
    header = reader.header
    if "row_order" not in header.builtin_columns:
        return [rows]
    attach_inserted_rows(rows)
    if not (header.is_exported and "dialogue" in header.builtin_columns):
        return [rows]
    rows = sorted(rows, key=attrgetter("order"))
    starts = [
        index
        for index, (previous_row, row) in enumerate(pairwise(rows), 1)
        if row.turn == "1" and previous_row.turn != "1" and previous_row.order < row.order
    ]
    return [rows[start:stop] for start, stop in pairwise([0, *starts, len(rows)])]


def _format_csv(header: TableHeader, rows: list[TableRow]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [header.names, *(map(format_cell, row.raw_cells[:-1]) for row in rows)]
    )
    return text.getvalue().encode()
