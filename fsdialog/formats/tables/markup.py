"""Cell markup that python-calamine omits for xlsx and ods: formats, formulas and row spans."""

import io
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from lxml import etree

from fsdialog.formats.workbook_archive import WorkbookArchive

# ECMA-376 part 1, 18.8.30. Formats 14 and 22 follow the viewer's locale, so ISO 8601 stands in.
_BUILT_IN_FORMATS = {
    "1": "0",
    "2": "0.00",
    "3": "#,##0",
    "4": "#,##0.00",
    "9": "0%",
    "10": "0.00%",
    "11": "0.00E+00",
    "12": "# ?/?",
    "13": "# ??/??",
    "14": "yyyy-mm-dd",
    "15": "d-mmm-yy",
    "16": "d-mmm",
    "17": "mmm-yy",
    "18": "h:mm AM/PM",
    "19": "h:mm:ss AM/PM",
    "20": "h:mm",
    "21": "h:mm:ss",
    "22": "yyyy-mm-dd h:mm",
    **dict.fromkeys(("37", "38"), "#,##0;(#,##0)"),
    **dict.fromkeys(("39", "40"), "#,##0.00;(#,##0.00)"),
    "45": "mm:ss",
    "46": "[h]:mm:ss",
    "47": "mm:ss.0",
}
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]+(\d{1,7})"')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


class CellMarkup(NamedTuple):
    """The markup of one cell.

    `shown_text` is the formatted text, which only ods stores. `formula` has no equals sign.
    `is_uncalculated` means that the program that saved the formula did not compute its result.
    """

    number_format: str = "General"
    shown_text: str = ""
    formula: str = ""
    is_uncalculated: bool = False
    row_span: int = 1


SheetMarkup = dict[tuple[int, int], CellMarkup]
"""By row number (from 1) and column index (from 0)."""


def read_xlsx_markup(
    archive: WorkbookArchive, sheet_name: str, columns: Collection[int]
) -> SheetMarkup:
    """Return the markup of formulas, merged ranges and the formatted cells in `columns`."""
    workbook = etree.fromstring(archive.read_part("xl/workbook.xml"))
    [sheet] = workbook.xpath("*/*[local-name()='sheet'][@name=$name][1]", name=sheet_name)
    [relationship_id] = sheet.xpath("@*[local-name()='id']")
    relationships = etree.fromstring(archive.read_part("xl/_rels/workbook.xml.rels"))
    [target] = relationships.xpath("*[@Id=$id]/@Target", id=relationship_id)
    content = archive.read_part("xl/" + target.removeprefix("/").removeprefix("xl/"))
    formats = _read_number_formats(archive) if columns else {}
    markup: SheetMarkup = {}
    if b"/f>" in content or b":f>" in content or _may_use_formats(content, formats, columns):
        markup = _read_xlsx_cells(content, workbook, formats, columns)
    for letters, top, bottom in _MERGED_RANGE.findall(content):
        key = int(top), _parse_column(letters.decode())
        markup[key] = markup.get(key, CellMarkup())._replace(row_span=int(bottom) - int(top) + 1)
    return markup


def _may_use_formats(content: bytes, styles: Collection[str], columns: Collection[int]) -> bool:
    """Return False if `content` uses `styles` only outside `columns`, to skip XML parsing."""
    if not styles:
        return False
    indices = "|".join(styles).encode()
    letters = re.findall(rb'<c r="([A-Z]+)\d+" s="(?:%b)"' % indices, content)
    use_count = len(re.findall(rb""" s=["'](?:%b)["']""" % indices, content))
    is_complete = len(letters) == use_count and "0" not in styles
    return not is_complete or any(_parse_column(name.decode()) in columns for name in {*letters})


def _read_xlsx_cells(
    content: bytes, workbook: Any, formats: dict[str, str], columns: Collection[int]
) -> SheetMarkup:
    # Libraries store no result or 0 for a formula, and request a calculation on loading.
    is_stale = workbook.xpath("*[@fullCalcOnLoad='1' or @fullCalcOnLoad='true']")
    missing_results = (None, "", "0") if is_stale else (None,)
    markup: SheetMarkup = {}
    row_number = 0
    for row in _iterate_elements(content, "{*}row"):
        row_number, column = int(row.get("r", row_number + 1)), -1
        for cell in row:
            column = _parse_column(reference) if (reference := cell.get("r")) else column + 1
            code = formats.get(cell.get("s", "0")) if column in columns else None
            formula = cell[0].text if len(cell) and cell[0].tag.endswith("}f") else None
            if formula:
                result = cell.findtext("{*}v")
                is_blank = result == "" and cell.get("t") == "str"
                is_uncalculated = result in missing_results and not is_blank
                markup[row_number, column] = CellMarkup(
                    code or "General", "", formula, is_uncalculated
                )
            elif code:
                markup[row_number, column] = CellMarkup(code)
    return markup


def read_ods_markup(
    archive: WorkbookArchive, sheet_name: str, row_numbers: Collection[int]
) -> SheetMarkup:
    """Return the markup of the rows in `row_numbers`, except for cells of plain text."""
    markup: SheetMarkup = {}
    last_number, row_number = max(row_numbers, default=0), 1
    for row in _iterate_elements(archive.read("content.xml"), f"{_TABLE}table-row"):
        if next(row.iterancestors(f"{_TABLE}table")).get(f"{_TABLE}name") != sheet_name:
            continue
        stop = row_number + int(row.get(f"{_TABLE}number-rows-repeated", 1))
        for column, cell in _read_ods_row(row):
            markup |= {(n, column): cell for n in range(row_number, min(stop, last_number + 1))}
        row_number = stop
    return markup


def _read_ods_row(row: Any) -> Iterator[tuple[int, CellMarkup]]:
    stop = 0
    for cell in row:
        start, stop = stop, stop + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        formula = cell.get(f"{_TABLE}formula", "").partition("=")[2]
        row_span = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
        if formula or row_span > 1 or cell.get(_VALUE_TYPE, "string") != "string":
            text = "".join(t for p in cell.iterchildren(f"{_TEXT}p") for t in p.itertext())
            markup = CellMarkup(shown_text=text, formula=formula, row_span=row_span)
            yield from ((column, markup) for column in range(start, stop))


def _read_number_formats(archive: WorkbookArchive) -> dict[str, str]:
    """Map each style index in `archive` to its number format code, except General and text."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = etree.fromstring(archive.read_part("xl/styles.xml"))
    custom = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN_FORMATS | {f.get("numFmtId"): f.get("formatCode") for f in custom}
    return {
        str(index): code
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (code := codes.get(style.get("numFmtId"))) and code not in ("General", "@")
    }


def _parse_column(reference: str) -> int:
    """Return the 0-based column index of the cell `reference`, such as 27 for AB5."""
    ordinal = 0
    for letter in reference.rstrip("0123456789"):
        ordinal = ordinal * 26 + ord(letter) - 64
    return ordinal - 1


def _iterate_elements(content: bytes, tag: str) -> Iterator[Any]:
    for _, element in etree.iterparse(io.BytesIO(content), tag=tag, remove_comments=True):
        yield element
        element.clear()
