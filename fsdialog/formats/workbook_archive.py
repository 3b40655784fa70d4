"""Access to xlsx and ods zip archives, and detection of features that a rewrite discards."""

import re
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from fsdialog.limits import MAX_WORKBOOK_BYTES

DATA_SHEET, ACTS_SHEET = "dialogues", "fsdialog_acts"
_FEATURES_BY_PART = {
    "comments": r"(?m)^xl/(threadedC|c)omments",
    "tables": r"(?m)^xl/(tables|pivotTables)/",
}
_FEATURES_BY_ELEMENT = {
    "formulas": rb"<(?:\w{1,9}:)?f[ >]",
    "links": rb"<(?:\w{1,9}:)?hyperlink ",
    "charts or pictures": rb"(?:oneCell|twoCell|absolute)Anchor[ >]",
}
_CONTENT_PARTS = ("xl/worksheets/", "xl/drawings/")
_CELL_STYLE = re.compile(rb' s="[1-9]')
_SHEET_NAME = re.compile(rb'<(?:\w{1,9}:)?sheet [^<>]{0,300}?\bname="([^"]*)"')


class WorkbookArchive(ZipFile):
    """A zipped workbook. Its members are called parts."""

    @property
    def is_oversized(self) -> bool:
        return sum(part.file_size for part in self.infolist()) > MAX_WORKBOOK_BYTES

    @property
    def xml_format(self) -> str | None:
        """Return "xlsx" or "ods", or None for the binary format xlsb."""
        main_parts = {"xl/workbook.xml": "xlsx", "content.xml": "ods"}
        return next((name for part, name in main_parts.items() if part in self.namelist()), None)

    def read_part(self, name: str) -> bytes:
        """Return the content of the part `name`, ignoring letter case (ECMA-376 part 2)."""
        parts = {part.lower().replace("\\", "/"): part for part in self.namelist()}
        if name.lower() not in parts:
            raise BadZipFile(f"the archive has no part {name}")
        return self.read(parts[name.lower()])


def list_workbook_features(path: Path) -> list[str]:
    """Return the names of the features that rewriting the xlsx file `path` would discard.

    Formatting does not count in a workbook that fsdialog wrote, since it is written again.
    """
    try:
        with WorkbookArchive(path) as archive:
            if archive.is_oversized:
                return ["content past the size limit"]
            parts = archive.namelist()
            sheets = set(_SHEET_NAME.findall(archive.read_part("xl/workbook.xml")))
            xml = b"".join(archive.read(p) for p in parts if p.startswith(_CONTENT_PARTS))
    except Exception:  # Each decompressor has its own errors. The guard backs such a file up.
        return []
    has_feature = {
        "several sheets": len(sheets - {ACTS_SHEET.encode()}) > 1,
        **{name: re.search(regex, xml) for name, regex in _FEATURES_BY_ELEMENT.items()},
        **{name: re.search(regex, "\n".join(parts)) for name, regex in _FEATURES_BY_PART.items()},
        "formatting": DATA_SHEET.encode() not in sheets and _CELL_STYLE.search(xml),
    }
    return [name for name, is_present in has_feature.items() if is_present]
