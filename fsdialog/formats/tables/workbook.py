"""The workbook reader (xlsx, xlsm, xlsb, xls, ods) and the xlsx writer."""

import datetime
import io
import logging
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from lxml.etree import XMLSyntaxError
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.formats.source import Source
from fsdialog.formats.tables.cells import format_cell
from fsdialog.formats.tables.columns import (
    BOOKKEEPING_COLUMNS,
    DIALOGUE_PREFIX,
    HEADER_SEARCH_ROWS,
    TURN_PREFIX,
    find_header_row,
)
from fsdialog.formats.tables.grid import apply_markup, read_rows
from fsdialog.formats.tables.reading import InputTable, read_table
from fsdialog.formats.tables.writing import SpooledTable, spool_table
from fsdialog.formats.target import Target
from fsdialog.formats.workbook_archive import ACTS_SHEET, DATA_SHEET, WorkbookArchive
from fsdialog.limits import MAX_WORKBOOK_BYTES

log = logging.getLogger(__name__)

MAX_ROWS = 1_048_575
MAX_CELL_CODE_UNITS = 32_767
_LOW_CONFIDENCE_RULE = {"type": "cell", "criteria": "between", "minimum": 1e-9, "maximum": 0.7}
_COLUMN_WIDTHS = {"turn": 7, "text": 70, "act": 20, "frames": 20, "cases": 26, "model_label": 30}
_COLUMN_STYLES: dict[str, dict[str, Any]] = {
    # The text format (@) prevents the conversion of input such as -ish or 10:30.
    **{name: {"num_format": "@"} for name in ("speaker", "act", "frames", "cases")},
    **{name: {"font_color": "#808080"} for name in ("model_label", *BOOKKEEPING_COLUMNS)},
    "text": {"num_format": "@", "text_wrap": True},
    "model_confidence": {"num_format": "0.0000"},
}
_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def read(source: Source) -> Iterator[Dialogue]:
    for table in read_tables(source):
        yield from read_table(table, source)


def read_tables(source: Source) -> Iterator[InputTable]:
    """Yield a table for each visible sheet of `source` with a header; log skipped sheets."""
    sheets, archive = _open_workbook(source)
    rows = {name: read_rows(sheet) for name, sheet in sheets.items()}
    roles = {
        name: find_header_row(
            list(islice(rows[name].values(), HEADER_SEARCH_ROWS)), source.context.columns
        )[0]
        for name in sheets
    }
    tables = [name for name in sheets if "text" in roles[name] and len(roles[name]) > 1]
    tables = tables or sorted(sheets, key=lambda name: -len(roles[name]))[:1]
    for name, sheet in sheets.items():
        if name not in tables:
            _report_unread_sheet(source, name, "it has no header row with a text column")
        elif rows[name]:
            location = f"{source.name}, sheet {name!r}" if len(sheets) > 1 else source.name
            with _convert_errors(source):
                cells = apply_markup(rows[name], sheet, archive, location, source)
            default_id = name if len(tables) > 1 else source.stem
            yield InputTable(location, default_id, partial(iter, cells))


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    import xlsxwriter

    with (
        spool_table(_limit_rows(dialogues, target), target, MAX_CELL_CODE_UNITS) as sheet,
        TemporaryDirectory() as directory,
    ):
        if sheet.row_count > MAX_ROWS:
            raise _make_row_limit_error(target)
        content = io.BytesIO()
        options = {"constant_memory": True, "tmpdir": directory, "remove_timezone": True}
        book = xlsxwriter.Workbook(content, options)
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # For reproducible output.
        try:
            with book:  # Closing it even after an error lets Windows remove its temporary files.
                _write_sheet(book, sheet, target)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError of a full disk.
        stream.write(content.getbuffer())


def _open_workbook(source: Source) -> tuple[dict[str, Any], WorkbookArchive | None]:
    """Return the visible non-empty sheets of `source`, and its zip archive if it has one."""
    content = source.read_bytes()
    sheets = {}
    with _convert_errors(source):
        archive = WorkbookArchive(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive and archive.is_oversized:
            limit = f"{MAX_WORKBOOK_BYTES >> 20:,} MiB"
            raise source.make_error(
                None, f"exceeds the uncompressed size limit of {limit}; save it as CSV"
            )
        is_binary = not (archive and archive.xml_format)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for metadata in book.sheets_metadata:
            if metadata.name == ACTS_SHEET:
                continue
            if metadata.visible != SheetVisibleEnum.Visible:
                _report_unread_sheet(source, metadata.name, "it is hidden")
                continue
            sheet = book.get_sheet_by_name(metadata.name, load_merged_cells=is_binary)
            if sheet.height:
                sheets[metadata.name] = sheet
    return sheets, archive


@contextmanager
def _convert_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except (CalamineError, zipfile.BadZipFile, zlib.error, XMLSyntaxError) as error:
        cause = f"is corrupt, oversized, password-protected, or is not a spreadsheet ({error})"
        raise source.make_error(None, f"{cause}; save its table as CSV") from None


def _report_unread_sheet(source: Source, name: str, cause: str) -> None:
    log.warning("%s: the sheet %r is not read: %s", source.name, name, cause)


def _limit_rows(dialogues: Iterable[Dialogue], target: Target) -> Iterator[Dialogue]:
    """Yield `dialogues`, and raise InputError as soon as their rows exceed MAX_ROWS."""
    row_count = 0
    for dialogue in dialogues:
        row_count += sum(len(turn.segments) or 1 for turn in dialogue.turns)
        if row_count > MAX_ROWS:
            raise _make_row_limit_error(target)
        yield dialogue


def _make_row_limit_error(target: Target) -> InputError:
    return InputError(
        f"{target.name}: exceeds the xlsx limit of {MAX_ROWS:,} rows; write CSV or JSONL"
    )


def _write_sheet(book: Any, sheet: SpooledTable, target: Target) -> None:
    worksheet = book.add_worksheet(DATA_SHEET)
    header = sheet.header
    bold = book.add_format({"bold": True, "bottom": 1})
    for column, name in enumerate(header):
        # Right-aligned numbers would touch the next column's text.
        alignment = {} if name == "text" else {"align": "left"}
        style = book.add_format({"valign": "top", **_COLUMN_STYLES.get(name, {}), **alignment})
        worksheet.set_column(
            column, column, _COLUMN_WIDTHS.get(name, max(len(name) + 4, 12)), style
        )
        worksheet.write_string(0, column, name, bold)
    if "model_confidence" in header:
        column, shade = header.index("model_confidence"), book.add_format({"bg_color": "#FFD9A8"})
        rule = _LOW_CONFIDENCE_RULE | {"format": shade}
        worksheet.conditional_format(1, column, sheet.row_count, column, rule)
    worksheet.freeze_panes(1, 0)
    worksheet.autofilter(0, 0, sheet.row_count, len(header) - 1)

    time_formats = {
        time_type: book.add_format({"num_format": code})
        for time_type, code in _TIME_FORMATS.items()
    }
    for row_index, row in enumerate(sheet.iterate_rows(), 1):
        for column, cell in enumerate(row):
            if cell is None or cell == "":
                continue
            is_number = type(cell) in (bool, int, float) and math.isfinite(cell)
            if is_number or type(cell) in time_formats:
                worksheet.write(row_index, column, cell, time_formats.get(type(cell)))
            elif (length := _count_code_units(text := format_cell(cell))) <= MAX_CELL_CODE_UNITS:
                _write_text(worksheet, row_index, column, text)
            elif header[column].startswith((TURN_PREFIX, DIALOGUE_PREFIX)):
                target.omitted_counts[f"long values of {header[column]}"] += 1
            else:
                raise InputError(
                    f"{target.name}: dialogue {row[0]!r}, turn {row[1]}: its {header[column]} has "
                    f"{length:,} characters, and a cell holds only {MAX_CELL_CODE_UNITS:,} (an "
                    "emoji counts as two); write CSV or JSONL"
                )
    if acts := sorted({*sheet.acts, *target.known_acts}):
        _add_act_dropdown(book, worksheet, acts, header.index("act"))


def _count_code_units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def _write_text(worksheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would treat it as markup.
        worksheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        worksheet.write_string(row, column, text)


def _add_act_dropdown(book: Any, worksheet: Any, acts: list[str], column: int) -> None:
    """Add a drop-down list of `acts` to `column` of `worksheet`, allowing other values."""
    acts_sheet = book.add_worksheet(ACTS_SHEET)
    acts_sheet.hide()
    for row_index, act in enumerate(acts):
        _write_text(acts_sheet, row_index, 0, act)
    rule = {
        "validate": "list",
        "source": f"={ACTS_SHEET}!$A$1:$A${len(acts)}",
        "show_error": False,
    }
    worksheet.data_validation(1, column, MAX_ROWS, column, rule)
