"""The Word reader, which parses tables with a header as tables and other text as a transcript."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import docx
from docx.opc.exceptions import OpcError
from lxml import etree

from fsdialog.corpus import Dialogue
from fsdialog.formats.source import Source
from fsdialog.formats.tables.columns import HEADER_SEARCH_ROWS, find_header_row
from fsdialog.formats.tables.reading import InputTable, read_table
from fsdialog.formats.transcripts.reading import read_lines
from fsdialog.limits import MAX_DOCUMENT_BYTES

_NAMESPACES = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}
_compile_xpath = cache(partial(etree.XPath, namespaces=_NAMESPACES))
_IS_VISIBLE = "not(ancestor::w:del or ancestor::w:moveFrom or ancestor::w:txbxContent)"
_LIST_LABEL = (
    "string(w:abstractNum[@w:abstractNumId = ../w:num[@w:numId = $id]/w:abstractNumId/@w:val]"
    "/w:lvl[@w:ilvl = $level][w:numFmt/@w:val != 'bullet' or string-length(w:lvlText/@w:val) > 1]"
    "/w:lvlText/@w:val)"
)
_WARNINGS_BY_XPATH = {
    ".//w:commentReference": "comments are not read",
    ".//w:footnoteReference | .//w:endnoteReference": "footnotes and endnotes are not read",
    ".//w:txbxContent": "text boxes are not read",
    ".//w:altChunk": "embedded documents are not read; open the file in Word and save it again",
    ".//w:ins | .//w:del | .//w:moveFrom": "tracked changes are read as accepted",
}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def read(source: Source) -> Iterator[Dialogue]:
    """Yield the dialogues of `source`. Line numbers count paragraphs, line breaks and rows."""
    document = _open_document(source)
    for path, message in _WARNINGS_BY_XPATH.items():
        if _evaluate_xpath(document.element, path):
            source.context.warn_once(source.name, message)
    if any(_evaluate_xpath(part, ".//w:t") for part in _find_parts(document, "header", "footer")):
        source.context.warn_once(source.name, "page headers and footers are not read")
    texts: list[str] = []
    tables = []
    blocks = f"(.//w:p | .//w:tbl)[not(ancestor::w:tbl)][{_IS_VISIBLE}]"
    for block in _evaluate_xpath(document.element, blocks):
        if block.tag.endswith("}p"):
            texts += _extract_text(block, document).split("\n")
            continue
        elements = _evaluate_xpath(block, "(w:tr | w:sdt/w:sdtContent/w:tr)[not(w:trPr/w:del)]")
        rows = [_extract_cells(element, document) for element in elements]
        if find_header_row(rows[:HEADER_SEARCH_ROWS], source.context.columns)[0] >= {
            "speaker",
            "text",
        }:
            tables.append(rows)
        elif tables and rows and len(rows[0]) == len(tables[-1][-1]):  # A split table.
            tables[-1] += rows
        else:
            texts += ["\t".join(filter(None, row)) for row in rows]
    lines = [(n, text.rstrip()) for n, text in enumerate(texts, 1) if text.strip()]
    if not tables:
        yield from read_lines(lines, source)
    elif lines:
        details = f"{len(lines):,} lines, from {lines[0][1][:40]!r}"
        source.context.warn_once(source.name, f"text outside the tables is not read ({details})")
    for table_number, rows in enumerate(tables, 1):
        numbered_rows = [(row_number, row) for row_number, row in enumerate(rows, 1) if any(row)]
        location = f"{source.name}, table {table_number}"
        table = InputTable(location, source.stem, numbered_rows.__iter__, is_all_text=True)
        yield from read_table(table, source)


def _evaluate_xpath(element: Any, path: str, **variables: str) -> Any:
    return _compile_xpath(path)(element, **variables)


def _open_document(source: Source) -> Any:
    content = io.BytesIO(source.read_bytes())
    try:
        size = sum(part.file_size for part in zipfile.ZipFile(content).infolist())
        if size <= MAX_DOCUMENT_BYTES:
            return docx.Document(content)
    except (
        zipfile.BadZipFile,
        zlib.error,
        OpcError,
        etree.LxmlError,
        KeyError,
        ValueError,
    ) as error:
        cause = f"is corrupt, is encrypted, or is not a Word document ({error})"
        raise source.make_error(None, f"{cause}; save it again as .docx or .txt") from None
    raise source.make_size_limit_error()


def _find_parts(document: Any, *types: str) -> list[Any]:
    """Return the root element of each XML part of `document` whose relationship is in `types`."""
    return [
        link.target_part.element
        for link in document.part.rels.values()
        if link.reltype.rpartition("/")[2] in types
        and not link.is_external
        and hasattr(link.target_part, "element")
    ]


def _extract_cells(row: Any, document: Any) -> list[str]:
    """Return the text in each grid column of `row`. Merged text is in the first column."""
    cells = []
    for cell in _evaluate_xpath(row, "w:tc | w:sdt/w:sdtContent/w:tc"):
        paragraphs = _evaluate_xpath(cell, f".//w:p[{_IS_VISIBLE}]")
        text = " ".join(_extract_text(paragraph, document) for paragraph in paragraphs)
        span = _evaluate_xpath(cell, "string(w:tcPr/w:gridSpan/@w:val)")[:2]
        cells += [" ".join(text.split()), *[""] * (int(span) - 1 if span.isdecimal() else 0)]
    return cells


def _extract_text(paragraph: Any, document: Any) -> str:
    """Return the text of `paragraph` with tracked changes accepted, after any speaker label."""
    pieces = []
    for element in _evaluate_xpath(paragraph, f".//w:r[{_IS_VISIBLE}][not(ancestor::w:rt)]/*"):
        tag = element.tag.rpartition("}")[2]
        pieces.append((element.text or "") if tag == "t" else _CHARACTERS.get(tag, ""))
    text = "".join(pieces)
    return _find_speaker_label(paragraph, document) + text if text.strip() else ""


def _find_speaker_label(paragraph: Any, document: Any) -> str:
    """Return `Q: ` if `paragraph` has automatic numbering such as `Q1.`, and otherwise ""."""
    elements = [paragraph]
    if style_id := _evaluate_xpath(paragraph, "string(w:pPr/w:pStyle/@w:val)"):
        elements += _evaluate_xpath(document.styles.element, "w:style[@w:styleId=$id]", id=style_id)
    for element in elements:
        if list_id := _evaluate_xpath(element, "string(w:pPr/w:numPr/w:numId/@w:val)"):
            level = _evaluate_xpath(element, "string(w:pPr/w:numPr/w:ilvl/@w:val)") or "0"
            label = "".join(
                _evaluate_xpath(part, _LIST_LABEL, id=list_id, level=level)
                for part in _find_parts(document, "numbering")
            )
            name = re.sub(r"%\d", "", label).strip(" .:()[]-\t")
            return f"{name}: " if any(map(str.isalpha, name)) else ""
    return ""
