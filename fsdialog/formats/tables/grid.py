"""Extraction of the displayed cell values of a worksheet.

Built-in text columns hold the displayed text. User columns keep their numbers and dates.
"""

import datetime
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec
from python_calamine import CellError

from fsdialog.errors import InputError
from fsdialog.formats.source import Source
from fsdialog.formats.tables.cells import parse_seconds
from fsdialog.formats.tables.columns import HEADER_SEARCH_ROWS, find_header, find_header_row
from fsdialog.formats.tables.markup import (
    CellMarkup,
    SheetMarkup,
    read_ods_markup,
    read_xlsx_markup,
)
from fsdialog.formats.tables.number_formats import format_value, get_elapsed_time
from fsdialog.formats.workbook_archive import WorkbookArchive

_TEXT_ROLES = ("dialogue", "speaker", "coder", "text", "dimension", "act", "frames", "cases")
_TIME_ROLES = ("turn_start", "turn_end")
_TIME_TYPES = (datetime.time, datetime.timedelta)
_NO_MARKUP = CellMarkup()
_COMPUTATION = re.compile(r"[A-Z\d]\(|(?<![^\W_])[A-Z]{1,3}\$?\d|\w\[")
"""A function call, a cell reference or a table reference, which typed words do not contain."""
_ERROR_TEXT = re.compile(r"#[A-Z/0]+[?!]?|Err:\d+")

RowsByNumber = dict[int, list[Any]]
"""The rows that are not empty, by number (from 1). Index 0 of a row is column A."""


def read_rows(sheet: Any) -> RowsByNumber:
    """Return the cell values of the python-calamine `sheet`, with integral floats as int."""
    margin = [""] * sheet.start[1]
    return {
        row_number: margin + [int(c) if type(c) is float and c.is_integer() else c for c in row]
        for row_number, row in enumerate(sheet.iter_rows(preserve_errors=True), 1)
        if row.count("") < len(row)
    }


def apply_markup(
    rows: RowsByNumber, sheet: Any, archive: WorkbookArchive | None, location: str, source: Source
) -> list[tuple[int, list[Any]]]:
    """Return `rows` with their formulas, errors, number formats and merged ranges resolved."""
    head, requested_columns = list(islice(rows.items(), HEADER_SEARCH_ROWS)), source.context.columns
    try:
        header = find_header(head, requested_columns, location)
        index = header.index
        roles = {column: role for role, column in header.builtin_columns.items()}
        roles |= dict.fromkeys(header.code_columns, "act")
    except InputError:  # read_table reports it, unless this is a DiAML sheet.
        index, roles = find_header_row([row for _, row in head], requested_columns)[1], {}
    body = dict(islice(rows.items(), index + 1, None))
    _SheetBody(body, *head[index], roles, location, source).apply_markup(sheet, archive)
    return sorted((rows | body).items())


@dataclass
class _SheetBody:
    """The `rows` below the header, updated in place. `roles` is keyed by column index."""

    rows: RowsByNumber
    header_number: int
    names: list[Any]
    roles: dict[int, str]
    location: str
    source: Source
    markup: SheetMarkup = field(default_factory=dict)

    def apply_markup(self, sheet: Any, archive: WorkbookArchive | None) -> None:
        roles, xml_format = self.roles, archive and archive.xml_format
        if archive and xml_format == "ods":
            self.markup = read_ods_markup(archive, sheet.name, self.rows)
            self._parse_durations()
        types = [{*map(type, column)} for column in zip(*self.rows.values(), strict=True)]
        formatted_columns = {
            column
            for column, column_types in enumerate(types)
            if (roles.get(column) in _TEXT_ROLES and column_types != {str})
            or (roles.get(column) in _TIME_ROLES and column_types.intersection(_TIME_TYPES))
        }
        if archive and xml_format == "xlsx":
            self.markup = read_xlsx_markup(archive, sheet.name, formatted_columns)
        elif not xml_format:
            self._report_unread_formats(formatted_columns)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges:
                self.markup[top + 1, left] = CellMarkup(row_span=bottom - top + 1)

        error_columns = [c for c, column_types in enumerate(types) if CellError in column_types]
        errors = {(n, c) for c in error_columns for n, _ in self._select_cells(c, CellError)}
        for row_number, column in sorted(errors | {k for k, c in self.markup.items() if c.formula}):
            if row_number > self.header_number and column < len(self.names):
                self._resolve_formula(row_number, column, roles.get(column))
        for column in formatted_columns:
            if roles[column] in _TIME_ROLES:
                self._resolve_times(column)
            else:
                self._format_column(column, roles[column])
        for (row_number, column), cell in self.markup.items():
            # Merged text is not copied: `turns` reads the later rows as further codes.
            if cell.row_span > 1 and roles.get(column) != "text":
                self._fill_merged_range(row_number, column, cell.row_span)

    def _parse_durations(self) -> None:
        """Parse ods durations of 24 hours or more, which python-calamine returns as ISO 8601."""
        for row_number, column in self.markup:
            row = self.rows.get(row_number, [])
            if column < len(row) and str(row[column]).startswith("PT"):
                with suppress(msgspec.ValidationError):
                    row[column] = msgspec.convert(row[column], datetime.timedelta)

    def _select_cells(self, column: int, types: Any) -> Iterator[tuple[int, Any]]:
        return ((n, row[column]) for n, row in self.rows.items() if isinstance(row[column], types))

    def _format_cell(self, row_number: int, column: int) -> str:
        markup = self.markup.get((row_number, column), _NO_MARKUP)
        return markup.shown_text or format_value(
            self.rows[row_number][column], markup.number_format
        )

    def _resolve_formula(self, row_number: int, column: int, role: str | None) -> None:
        """Replace the formula error or missing result at `row_number`, `column`, or raise."""
        markup = self.markup.get((row_number, column), _NO_MARKUP)
        if row_number not in self.rows and not (role and markup.is_uncalculated):
            return
        row = self.rows.setdefault(row_number, [""] * len(self.names))
        if isinstance(row[column], CellError):
            error = row[column].value
        else:
            error = markup.shown_text if _ERROR_TEXT.fullmatch(markup.shown_text) else ""
        if not (error or markup.is_uncalculated):
            return
        if markup.formula and not _COMPUTATION.search(markup.formula):
            # Typing -no or +yes stores the formula =-no or =+yes.
            row[column] = markup.formula if markup.formula[0] in "-+@" else f"={markup.formula}"
            return
        location = f"{self.location}, row {row_number}"
        problem = f"the error {error}" if error else "a formula with no stored result"
        message = f"the column {self.names[column]!r} contains {problem}"
        if role and not error:
            raise InputError(f"{location}: {message}; open the file in a spreadsheet and save it")
        if role in ("dialogue", "speaker"):  # A blank would continue the row above.
            raise InputError(f"{location}: {message}; correct the cell")
        is_read_as_text = role in (None, "text")
        row[column] = (error or f"={markup.formula}") if is_read_as_text else ""
        self.source.context.warn_once(
            location, f"{message}, read as {'text' if is_read_as_text else 'blank'}"
        )

    def _format_column(self, column: int, role: str) -> None:
        types = (int, float, datetime.date, *_TIME_TYPES)
        cells = {  # An integer with no format is already as shown.
            row_number: value
            for row_number, value in self._select_cells(column, types)
            if type(value) is not int or (row_number, column) in self.markup
        }
        texts = {row_number: self._format_cell(row_number, column) for row_number in cells}
        # A format that rounds 1.1 and 1.2 to 1 must not merge two dialogues, speakers or acts.
        if role == "text" or len({*texts.values()}) >= len({*cells.values()}):
            for row_number, text in texts.items():
                self.rows[row_number][column] = text

    def _resolve_times(self, column: int) -> None:
        """Parse h:mm values in `column` as m:ss (2:05 is 125 seconds), as the CSV reader does.

        Any other time keeps its value, which can be more precise than its displayed text.
        """
        times = self._select_cells(column, _TIME_TYPES)
        seconds = {row_number: get_elapsed_time(time).total_seconds() for row_number, time in times}
        in_minutes = {
            row_number: text
            for row_number, value in seconds.items()
            if value and parse_seconds(text := self._format_cell(row_number, column)) == value // 60
        }
        if not in_minutes or any(seconds[row_number] % 60 for row_number in in_minutes):
            return
        for row_number, value in seconds.items():
            if row_number in in_minutes:
                self.rows[row_number][column] = in_minutes[row_number]
            elif value >= 24 * 3600 and value % 60 == 0:  # Typing 25:30 gives 25:30:00.
                self.rows[row_number][column] = f"{value // 3600:.0f}:{value // 60 % 60:02.0f}"

    def _fill_merged_range(self, start_number: int, column: int, row_span: int) -> None:
        """Copy the cell at `start_number`, `column` to all `row_span` rows of its merged range."""
        if first_row := self.rows.get(start_number):
            for row_number in self.rows.keys() & range(start_number, start_number + row_span):
                self.rows[row_number][column : column + 1] = first_row[column : column + 1]

    def _report_unread_formats(self, columns: set[int]) -> None:
        """Raise InputError or warn if `columns` of an xls or xlsb file need number formats."""
        for column in (column for column in columns if self.roles[column] in _TIME_ROLES):
            times = self._select_cells(column, _TIME_TYPES)
            seconds = [get_elapsed_time(time).total_seconds() for _, time in times]
            if any(seconds) and not any(value % 60 for value in seconds):
                raise InputError(
                    f"{self.location}: the times in {self.names[column]!r} "
                    "are whole minutes, so 2:05 may mean 2 hours or 2 minutes; save the file as "
                    "xlsx, whose number formats are read"
                )
        if "text" in map(self.roles.get, columns):
            self.source.context.warn_once(
                self.location,
                "numbers and dates in the text column are read without their number formats; "
                "save the file as xlsx to read them as shown",
            )
