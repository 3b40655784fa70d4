"""The CSV and TSV reader and writer, with separator detection from the header."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import batched, chain, islice
from typing import Any, BinaryIO

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.formats.source import Source
from fsdialog.formats.tables.cells import compute_checksum, format_cell
from fsdialog.formats.tables.columns import HEADER_SEARCH_ROWS, find_header_row
from fsdialog.formats.tables.quotes import are_separate_rows, repair_record
from fsdialog.formats.tables.reading import InputTable, NumberedRows, read_table
from fsdialog.formats.tables.writing import SpooledTable, spool_table
from fsdialog.formats.target import Target
from fsdialog.limits import MAX_LINE_BYTES

_SEPARATORS = ",;\t|"
_BOOKKEEPING_HEADER = re.compile(r"row_order|model_label", re.IGNORECASE)
_HEAD_CHARACTERS = 100_000

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)[-=+@\t\r]")
_FORMULA_STARTS = frozenset("'-=+@\t\r")


def read(source: Source) -> Iterator[Dialogue]:
    for table in read_tables(source):
        yield from read_table(table, source)


def read_tables(source: Source) -> Iterator[InputTable]:
    """Yield the single table of `source`. Its rows are readable until this generator resumes."""
    csv.field_size_limit(MAX_LINE_BYTES)
    with source.allow_rereading():
        head = [line[:_HEAD_CHARACTERS] for line in islice(source.read_lines(), HEADER_SEARCH_ROWS)]
        separator, header = _detect_separator(head, source)
        is_exported = bool(_BOOKKEEPING_HEADER.search(header))
        quoted = separator != "\t" or is_exported or _uses_quotes(source)
        column_count = len(next(csv.reader([header], delimiter=separator), []))
        rows = partial(
            parse_rows,
            source,
            separator,
            is_quoted=quoted,
            is_exported=is_exported,
            column_count=column_count,
        )
        yield InputTable(source.name, source.stem, rows, is_all_text=True)


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    with spool_table(dialogues, target) as table:
        is_csv = target.format.name == "csv"
        # Without a byte-order mark Excel reads the local code page, and the garbled text of a
        # prediction looks like a manual edit.
        needs_bom = (is_csv and target.is_file) or "model_label" in table.header
        encoding = "utf-8-sig" if needs_bom and not table.is_ascii else "utf-8"
        rows = chain([table.header], _pad_confidences(table))
        for batch in batched(rows, 1000, strict=False):
            text = io.StringIO("", newline="")
            csv.writer(text, "excel" if is_csv else "excel-tab").writerows(
                map(escape_formulas, batch)
            )
            stream.write(text.getvalue().encode(encoding))
            encoding = "utf-8"


def _pad_confidences(table: SpooledTable) -> Iterator[list[Any]]:
    """Yield the rows of `table` with 4-decimal confidences; some locales parse 0.988 as 988."""
    columns = [index for index, name in enumerate(table.header) if name == "model_confidence"]
    for row in table.iterate_rows():
        for column in columns:
            if row[column] is not None and round(row[column], 4) == row[column]:
                row[column] = f"{row[column]:.4f}"
        yield row


def parse_rows(
    source: Source,
    separator: str,
    *,
    is_quoted: bool,
    is_exported: bool = False,
    column_count: int = 0,
) -> NumberedRows:
    """Yield the non-empty rows of `source` with their 1-based row numbers.

    Given `column_count`, a record with unescaped quotation marks is repaired if it has one parse.
    """
    lines = source.read_lines()
    record: list[str] = []
    pushback_lines: deque[str] = deque()
    first_cells: deque[str] = deque(maxlen=HEADER_SEARCH_ROWS)

    def read_line() -> str:
        record.append(line := pushback_lines.popleft() if pushback_lines else next(lines, ""))
        return line

    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    options = {"delimiter": separator, "quoting": quoting, "skipinitialspace": not is_exported}
    row_number = line_count = 0
    while True:
        try:
            for row in csv.reader(iter(read_line, ""), strict=True, **options):
                first_cells += row[:1]
                if (
                    len(record) > 1
                    and not is_exported
                    and are_separate_rows(record, separator, column_count, first_cells)
                ):
                    row = record[0].rstrip("\r\n").split(separator)
                    pushback_lines.extendleft(reversed(record[1:]))
                    del record[1:]
                row_number += 1
                line_count += len(record)
                record.clear()
                joined = "".join(row)
                if is_exported and "'" in joined:
                    row = [c[1:] if c[:1] == "'" and _is_escaped(c, row) else c for c in row]
                if joined.strip():
                    yield row_number, row
            return
        except csv.Error as error:
            repair = repair_record(record, separator, column_count) if column_count else None
            if repair is None:
                raise source.make_error(
                    line_count + 1,
                    f"a quotation mark is unclosed, or unescaped in a quoted cell ({error}), "
                    "and the row's cells are ambiguous; enclose the cell in quotes and write "
                    'each " in it as ""',
                ) from None
            row, used_line_count = repair
            pushback_lines.extendleft(reversed(record[used_line_count:]))
            record.clear()
            row_number += 1
            line_count += used_line_count
            yield row_number, row


def _is_escaped(cell: str, row: list[str]) -> bool:
    """Return whether the leading apostrophe of `cell` is a formula escape.

    A workbook saved as CSV has no escapes: there the checksum in `row` covers the apostrophe.
    """
    return _FORMULA.match(cell, 1) is not None and compute_checksum(cell) not in row


def _detect_separator(head: list[str], source: Source) -> tuple[str, str]:
    """Return the field separator and the header line detected in `head`."""
    default = "\t" if source.format.name == "tsv" else ","

    def score_separator(separator: str) -> tuple[int, int, bool, int]:
        rows = [line.split(separator) for line in head] or [[]]
        roles, index = find_header_row(rows, source.context.columns)
        return len(roles), len(rows[index]), separator == default, index

    separator = max(_SEPARATORS, key=score_separator)
    return separator, head[score_separator(separator)[-1]] if head else ""


def _uses_quotes(source: Source) -> bool:
    """Return whether the TSV file `source` uses CSV-style cell quoting."""
    try:
        rows = parse_rows(source, "\t", is_quoted=True)
        return not any("\t" in cell and "\n" in cell for _, row in rows for cell in row)
    except InputError:
        return False


def escape_formulas(row: list[Any]) -> list[str]:
    """Return the text of each cell of `row`, with an apostrophe before any formula prefix."""
    texts = [cell if type(cell) is str else format_cell(cell) for cell in row]
    return ["'" + t if t[:1] in _FORMULA_STARTS and _FORMULA.match(t) else t for t in texts]
