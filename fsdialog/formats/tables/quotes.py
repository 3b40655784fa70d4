"""Repair of CSV records with unescaped quotation marks, using the header's column count."""

import re
from collections.abc import Collection

_MAX_CANDIDATES = 1000
_VALID_CELL = re.compile(r'"(?:[^"]|"")*+"')
_QUOTATION_START = re.compile(r'"[^"]*[^"\s(\[\\]"')


def repair_record(
    lines: list[str], separator: str, column_count: int
) -> tuple[list[str], int] | None:
    """Return the cells of the record that starts `lines`, and its line count; None if ambiguous.

    `lines` are those that a strict parser read before it failed; "" marks the end of the file.
    """
    are_rows = [
        any(len(cells) == column_count for cells in _split_record(line, separator, column_count))
        for line in lines[1:_MAX_CANDIDATES]
        if line.strip()
    ]
    # After an unclosed mark the parser fails at the next quoted cell, or at the end of the file.
    # With two columns, a later line of a cell needs only one comma to look like a row.
    is_unclosed = lines[-1].partition('"')[0].rstrip(" ")[-1:] in ("", separator)
    if len(lines) == 1 or (all(are_rows) and (is_unclosed or column_count > 2)):
        line_count = 1
    elif lines[-1] and not any(are_rows):
        line_count = len(lines)
    else:
        return None
    is_truncated = not lines[-1] and not lines[0].endswith(("\r", "\n"))
    parses = _split_record("".join(lines[:line_count]), separator, column_count)
    return (parses[0], line_count) if len(parses) == 1 and not is_truncated else None


def are_separate_rows(
    lines: list[str], separator: str, column_count: int, first_cells: Collection[str]
) -> bool:
    """Return whether `lines` are separate rows that two unescaped quotes joined into a record.

    Each must have `column_count` cells, and start with one of `first_cells` and no space after it.
    """
    rows = [line.split(separator) for line in lines]
    return (
        column_count > 1
        and "".join(lines).count('"') == 2
        and all(len(row) == column_count for row in rows)
        and all(row[0] in first_cells and not row[1].startswith(" ") for row in rows[1:])
    )


def _split_record(record: str, separator: str, column_count: int) -> list[list[str]]:
    """Return the parses of `record` as `column_count` cells, or otherwise as fewer cells.

    The record is repairable only if there is exactly one parse.
    """
    fragments = record.rstrip("\r\n").split(separator)
    if len(fragments) > _MAX_CANDIDATES:
        return []
    parses: list[list[str]] = []
    pending: list[tuple[int, list[str]]] = [(0, [])]
    for start, cells in pending:
        if len(pending) > _MAX_CANDIDATES + column_count:
            return []
        if start == len(fragments):
            parses.append(cells)
        elif len(cells) < column_count:
            options = _list_candidate_cells(fragments, start, separator)
            pending += [(stop, [*cells, cell]) for stop, cell in options]
    return [cells for cells in parses if len(cells) == column_count] or parses


def _list_candidate_cells(
    fragments: list[str], start: int, separator: str
) -> list[tuple[int, str]]:
    """Return the stop index and the text of each cell that can begin at `fragments[start]`."""
    first = fragments[start].strip(" ")
    if not first.startswith('"'):
        return [(start + 1, first)]
    options = [] if first[1:].endswith('"') else [(start + 1, first)]
    for stop in range(start + 1, len(fragments) + 1):
        if not fragments[stop - 1].rstrip(" ").endswith('"'):
            continue
        cell = separator.join(fragments[start:stop]).strip(" ")
        if _VALID_CELL.fullmatch(cell):
            return [(stop, cell[1:-1].replace('""', '"'))]
        if len(cell) > 1:
            options.append((stop, _unquote_cell(cell)))
    return options


def _unquote_cell(cell: str) -> str:
    """Strip enclosing quotes from `cell`, unless they are separate pairs: `"Yes" or "no"`."""
    if _QUOTATION_START.match(cell) and cell.count('"') % 2 == 0:
        return cell
    return cell[1:-1].replace('\\"', '"')
