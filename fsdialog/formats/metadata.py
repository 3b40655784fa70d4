"""The `metadata` option: a table with one row per dialogue, joined to the user fields."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.files import PathLike
from fsdialog.formats import registry
from fsdialog.formats.context import ReadContext
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import normalise_text
from fsdialog.formats.tables.cells import decode_field, format_cell
from fsdialog.formats.tables.column_roles import COLUMN_ALIASES, normalise_column_name
from fsdialog.formats.unique_names import make_unique_name

log = logging.getLogger(__name__)

type Fields = dict[str, Any]


def join_metadata(
    named_dialogues: Iterable[tuple[str | None, Dialogue]], path: PathLike, encoding: str | None
) -> Iterator[tuple[str | None, Dialogue]]:
    """Yield each file name and dialogue, with the cells of its row in `path` as user fields.

    The key is the column that matches the most dialogue ids, so the whole corpus is held in memory.
    Ties prefer a dialogue column alias, then the leftmost column. A key may be a file name, with or
    without its directory and extension.
    """
    rows, named_dialogues = _read_rows(os.fspath(path), encoding), list(named_dialogues)
    ids = [str(dialogue.id) for _, dialogue in named_dialogues]
    columns = dict.fromkeys(name for fields in rows.values() for name in fields)
    matches = {column: _match_rows(ids, rows, column) for column in columns}
    priorities = {name: i for i, name in enumerate(COLUMN_ALIASES["dialogue"].split()[::-1], 1)}
    key_column = max(
        columns,
        key=lambda c: (sum(map(bool, matches[c])), priorities.get(normalise_column_name(c), 0)),
        default="",
    )
    if not any(matches.get(key_column, ())):
        raise InputError(
            f"{path}: no column holds dialogue ids such as {ids[0]!r}; add an id column"
        )
    for (name, dialogue), row_numbers in zip(named_dialogues, matches[key_column], strict=True):
        field_sets = [{k: v for k, v in rows[n].items() if k != key_column} for n in row_numbers]
        if any(fields != field_sets[0] for fields in field_sets):
            raise InputError(
                f"{path}: rows {', '.join(map(str, row_numbers[:5]))} differ, but their "
                f"{key_column!r} is the same dialogue, {dialogue.id!r}; keep one row per dialogue"
            )
        extra = (dialogue.extra or {}) | (field_sets[0] if field_sets else {})
        yield name, replace(dialogue, extra=extra or None)
    if unmatched_ids := [id for id, hits in zip(ids, matches[key_column], strict=True) if not hits]:
        log.warning(
            "%s: has no row for %s of the dialogues, such as %r",
            path,
            len(unmatched_ids),
            unmatched_ids[0],
        )


def _read_rows(path: str, encoding: str | None) -> dict[int, Fields]:
    """Return the non-empty data cells of the table at `path`, by row number and column name."""
    file_format = registry.find_format(path)
    if file_format is None or not hasattr(file_format.load_module(), "read_tables"):
        raise InputError(f"{path}: --metadata must be a CSV or TSV file, or a workbook")
    rows: dict[int, Fields] = {}
    header: list[str] = []
    source = Source(path, "", file_format, ReadContext(encoding))
    for table in file_format.load_module().read_tables(source):
        if header:
            log.warning("%s is not read: --metadata reads one sheet", table.name)
            continue
        for row_number, cells in table.iterate_rows():
            if header:
                pairs = zip(header, cells, strict=False)
                rows[row_number] = {k: decode_field(v) for k, v in pairs if format_cell(v).strip()}
            elif sum(cell != "" for cell in cells) > 1:  # A title above it has one cell.
                used_names: Counter[str] = Counter()
                names = (format_cell(c).strip() or f"column {i}" for i, c in enumerate(cells, 1))
                header = [make_unique_name(name, used_names) for name in names]
    return rows


def _match_rows(ids: list[str], rows: dict[int, Fields], column: str) -> list[list[int]]:
    """Return, for each of `ids`, the numbers of the `rows` whose `column` cell matches it."""
    row_numbers: dict[str, list[int]] = {}
    for row_number, fields in rows.items():
        key = (
            normalise_text(format_cell(fields.get(column, "")))
            .replace("\\", "/")
            .removesuffix(".0")
        )
        if registry.find_format(key):
            key = key.rpartition(".")[0]
        row_numbers.setdefault(key, []).append(row_number)
    by_file_name = {
        key.rpartition("/")[2]: matching_rows for key, matching_rows in row_numbers.items()
    }
    return [
        row_numbers.get(key)
        or row_numbers.get(key.rpartition("/")[2])
        or by_file_name.get(key)
        or row_numbers.get(re.sub(r"^0+(?=\d+$)", "", key), [])  # A spreadsheet saves 01 as 1.
        for key in map(normalise_text, ids)
    ]
