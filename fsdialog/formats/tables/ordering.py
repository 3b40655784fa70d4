"""Sorting of a dialogue's rows by the user's row ids and turn numbers."""

import re
import shlex
from itertools import groupby, pairwise

from fsdialog.formats.tables.cells import format_cell, parse_number, parse_seconds
from fsdialog.formats.tables.column_roles import normalise_column_name
from fsdialog.formats.tables.rows import RowError, RowReader, TableRow

_MAX_DESCENT_PROPORTION = 0.1
"""A numbering with more descents than this (and more than one) is shuffled, not mistyped."""
_SUBJECT_COLUMN = re.compile(
    r"(participant|subject|client|patient|dyad|pair|couple|family|p)(id|no|nr|number)?"
)


def check_one_dialogue(rows: list[TableRow], reader: RowReader) -> None:
    """Raise RowError if `rows` share a dialogue id but belong to different participants."""
    header = reader.header
    if header.is_exported or "dialogue" in reader.context.columns:
        return
    for name, index in header.user_columns.items():
        if not _SUBJECT_COLUMN.fullmatch(normalise_column_name(name)):
            continue
        subjects = [(format_cell(row.raw_cells[index]).strip(), row) for row in rows]
        runs = [[row for _, row in run] for _, run in groupby(subjects, lambda pair: pair[0])]
        if (
            "dialogue" in header.builtin_columns
            and index not in header.code_columns
            and 1 < len(runs) == len(dict(subjects).keys() - {""})
            and all(len({row.speaker for row in run}) > 1 for run in runs)
        ):
            id_name = reader.get_column_name("dialogue")
            raise RowError(
                runs[1][0].number,
                f"its {name!r} changes but its {id_name!r} does not; if a new dialogue starts, use "
                f"--columns {shlex.quote(f'dialogue={name},dialogue={id_name}')}, and otherwise "
                f"--columns {shlex.quote(f'dialogue={id_name}')}",
            )


def sort_by_row_id(rows: list[TableRow], reader: RowReader) -> list[TableRow]:
    """Sort `rows` by utterance id, if the ids are a permutation of consecutive integers."""
    times = _parse_column(rows, reader, "turn_start") or _parse_column(rows, reader, "timestamp")
    ids = _parse_column(rows, reader, "utterance_id")
    turns = _parse_column(rows, reader, "turn")
    if len(set(times)) == len(rows) and not _count_descents(times):
        return rows
    if _count_descents(ids) and sorted(ids) == [min(ids) + i for i in range(len(ids))]:
        name = reader.get_column_name("utterance_id")
        reader.warn_once(f"rows are sorted by their {name!r} column")
        return [row for _, row in sorted(zip(ids, rows, strict=True), key=lambda pair: pair[0])]
    if not turns:
        for role, values in ("utterance_id", ids), ("timestamp", times):
            if _is_shuffled(values) and (name := reader.get_column_name(role, "turn_start")):
                reader.warn_once(
                    f"rows are not in the order of their {name!r} column, and are read in table "
                    f"order; to sort them, use --columns order={name}"
                )
    return rows


def sort_by_turn(
    rows: list[TableRow], reader: RowReader, has_explicit_order: bool
) -> list[TableRow]:
    """Sort `rows` by turn number, unless the out-of-order numbers are typos.

    Only with `has_explicit_order` (an order column) may the rows of a turn be non-adjacent.
    """
    runs = [next(run) for _, run in groupby(rows, lambda row: row.turn)]
    numbers = [number for row in runs if (number := parse_number(row.turn)) is not None]
    if len(numbers) < len(runs) or not _count_descents(numbers):
        return rows
    if not has_explicit_order:
        if _has_only_typos(numbers, runs):
            descent = next(i for i, (a, b) in enumerate(pairwise(numbers)) if b < a)
            previous_row, row = runs[descent : descent + 2]
            reader.warn_once(
                f"row {row.number} has turn {row.turn} after turn {previous_row.turn}; "
                "the number is treated as a typo, and the rows keep their order"
            )
            return rows
        reader.warn_once("rows are sorted by their turn numbers")
    return sorted(rows, key=lambda row: parse_number(row.turn) or 0)


def _parse_column(rows: list[TableRow], reader: RowReader, role: str) -> list[float]:
    """Parse the `role` cell of each of `rows` as a number or time; return [] if any fails."""
    if role not in reader.header.builtin_columns:
        return []
    values = [parse_seconds(reader.get_cell(row, role)) for row in rows]
    return [] if None in values else [value or 0 for value in values]


def _count_descents(values: list[float]) -> int:
    return sum(b < a for a, b in pairwise(values))


def _is_shuffled(values: list[float]) -> bool:
    return _count_descents(values) > max(1, _MAX_DESCENT_PROPORTION * len(values))


def _drop_outliers(numbers: list[float]) -> list[float]:
    """Remove each out-of-order item of `numbers` whose neighbours differ by 2 or more."""
    inner = zip(numbers, numbers[1:], numbers[2:], strict=False)
    return [numbers[0], *(b for a, b, c in inner if c < a + 2 or a <= b <= c), numbers[-1]]


def _has_only_typos(numbers: list[float], runs: list[TableRow]) -> bool:
    """Return whether typos explain the descents in `numbers`, the turn numbers of `runs`.

    Raises RowError if a number repeats because the numbering restarts or is shuffled.
    """
    inliers = _drop_outliers(numbers)
    if len(set(numbers)) == len(numbers):
        outlier_count = len(numbers) - len(inliers)
        return outlier_count == _count_descents(numbers) and not _count_descents(inliers)
    if not (_is_shuffled(numbers) or any(b <= inliers[0] < a for a, b in pairwise(inliers))):
        return True
    first_rows: dict[float | None, int] = {}
    row = next(r for r in runs if first_rows.setdefault(parse_number(r.turn), r.number) != r.number)
    raise RowError(
        row.number,
        f"turn {row.turn} was also on row {first_rows[parse_number(row.turn)]}, with other turns "
        "between; assign each dialogue an id (--columns dialogue=NAME), or if the rows were "
        "sorted, restore their order or specify an order column with --columns order=NAME",
    )
