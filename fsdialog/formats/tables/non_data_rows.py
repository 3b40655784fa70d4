"""Detection of rows that are not data: units or descriptions below the header, and totals."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fsdialog.formats.spelling import compute_name_key, normalise_text
from fsdialog.formats.tables.cells import format_cell, parse_seconds
from fsdialog.formats.tables.columns import (
    BuiltinCells,
    TableHeader,
    find_header_row,
    sample_columns,
)

_MIN_SAMPLE_ROWS = 3
_BRACKETED = re.compile(r"[(\[<].*[)\]>]")
_SPEAKER_DESCRIPTION = re.compile(
    r"\b(who|name|role|person|participant|speaker|speaking|qui[eé]n|qui|wer)\b(?!\W*\d)",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"(grand|sub)?(total[se]?|sum[ma]?e?)|gesamt|итого|合计|总计|合計")
_TOTAL_CAPTION = re.compile(rf"(?:{_TOTAL.pattern})( \w+)?:?", re.IGNORECASE)


def is_description_row(header: TableHeader, rows: Sequence[Sequence[Any]]) -> bool:
    """Return whether the first of `rows` contains column descriptions for `header`.

    It must share no dialogue, speaker or act with another row, and match one additional heuristic.
    """
    columns = sample_columns(rows, len(header.names))
    samples = {role: columns[column] for role, column in header.builtin_columns.items()}
    if len(rows) <= _MIN_SAMPLE_ROWS or not any(first for first, *_ in samples.values()):
        return False
    if header.is_exported:
        return _has_word_above_numbers(samples.get("row_order", [""]))
    for role in samples.keys() & {"dialogue", "speaker", "act"}:
        first, *remaining = map(compute_name_key, samples[role])
        if first and first in remaining:
            return False
    # A dialogue's id may be given on its first row alone, so a blank below it continues it.
    if "dialogue" in samples and samples["dialogue"][0] and not samples["dialogue"][1]:
        return False
    first_cells = [sample[0] for sample in samples.values() if sample[0]]
    repeated_name_count = sum(
        normalise_text(header.names[c]) in normalise_text(columns[c][0])
        for c in header.builtin_columns.values()
    )
    numeric = samples.keys() & {"turn", "turn_start", "turn_end", "row_order"}
    speakers, texts = samples.get("speaker", [""]), samples["text"]
    return (
        (len(first_cells) > 1 and all(map(_BRACKETED.fullmatch, first_cells)))
        or (repeated_name_count > 1 and not any(map(str.isdigit, speakers[0])))
        or find_header_row(rows[:1], {})[0] >= {"speaker", "text"}
        or (
            not texts[0].endswith(tuple(".?!。？！"))
            and any(_has_word_above_numbers(samples[role]) for role in numeric)
        )
        or (
            _SPEAKER_DESCRIPTION.search(speakers[0]) is not None
            and _is_only_unique_value(speakers)
            and (
                _is_only_unique_value(samples.get("dialogue", [""]))
                or _is_phrase(samples.get("act", [""]))
            )
        )
    )


def is_total_row(first_cell: Any, cells: BuiltinCells) -> bool:
    """Return whether `first_cell` is a caption such as "Total" and `cells` has no act code."""
    counts = cells.act.split()
    if (cells.speaker and cells.row_order) or not all(map(str.isdecimal, counts)):
        return False
    if not cells.text.strip():
        return _TOTAL.fullmatch(compute_name_key(format_cell(first_cell))) is not None
    return bool(counts and not cells.speaker and _TOTAL_CAPTION.fullmatch(cells.text.strip()))


def _has_word_above_numbers(column: list[str]) -> bool:
    first, *remaining = column
    numbers = [parse_seconds(cell) for cell in remaining if cell]
    return bool(re.fullmatch(r"\D+", first)) and bool(numbers) and None not in numbers


def _is_phrase(column: list[str]) -> bool:
    """Return whether the first cell of `column` has more words than every later cell."""
    first, *remaining = (len(cell.split()) for cell in column)
    return first > max([1, *remaining])


def _is_only_unique_value(column: list[str]) -> bool:
    """Return whether all later values of `column` recur, except possibly the last new one."""
    first, *remaining = column
    counts = list(Counter(filter(None, remaining)).values())
    return bool(first and counts) and 1 not in (counts[:-1] or counts)
