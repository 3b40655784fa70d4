"""Parsing of the label cells of a row into zero, one or several labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from fsdialog.corpus import Label
from fsdialog.formats.spelling import compute_name_key
from fsdialog.formats.tables.cells import (
    PLACEHOLDER_MARKS,
    is_placeholder,
    parse_name_list,
    parse_word_set,
)
from fsdialog.formats.tables.code_columns import is_column_for_speaker
from fsdialog.formats.tables.columns import TableHeader

COLUMN_SEPARATOR = "\x1f"
"""Joins the cells of several code columns. `str.strip` treats it as white space."""
_MAX_LIST_LENGTH = 500
_OUTSIDE_BRACKETS = r"(?![^(]*\))"
_LIST_SEPARATOR = re.compile(rf"[;；\n]{_OUTSIDE_BRACKETS}")
_AMBIGUOUS_SEPARATOR = re.compile(rf"(?:[,，、/|+&]| and ){_OUTSIDE_BRACKETS}")
_SWITCHBOARD_TAGS = parse_word_set("sd sv qy qw qy^d ny nn ng aa ba bk bh fc")
_PRINTED_LIST = re.compile(r"""\[\s*['"].*['"]\s*\]""")


class LabelCells(NamedTuple):
    """The cells that determine a row's labels. `speaker` is set only with several code columns."""

    act: str
    frames: str
    cases: str
    model_label: str
    speaker: str


def parse_label(act: str, frames: str, cases: str, has_one_label_column: bool) -> Label | None:
    """Parse `act`, `frames` and `cases` as one label, without placeholder or list handling."""
    if has_one_label_column:
        label = Label.parse(act)
    else:
        label = Label(act.strip(), parse_name_list(frames), parse_name_list(cases))
    return label if label.act else None


class CodeParser:
    """A parser of typed codes, which resolves ambiguous cells from the column's `counts`."""

    def __init__(
        self,
        counts: Mapping[LabelCells, int],
        header: TableHeader,
        earlier_codes: list[str],
        warn_once: Callable[[str], None],
    ) -> None:
        self.header, self.warn_once = header, warn_once
        self.column_names = [header.names[index] for index in header.code_columns]
        cell_counts: Counter[str] = Counter()
        for cells, count in counts.items():
            for cell in cells.act.split(COLUMN_SEPARATOR):
                cell_counts[cell.strip()] += count
        self.placeholders = _find_placeholders(cell_counts, earlier_codes)
        codes = cell_counts.keys() - self.placeholders - {""}
        # pandas writes the code 3 as 3.0 if any cell of its column is blank.
        self.are_floats = all(re.fullmatch(r"\d+\.0", code) for code in codes)
        self.one_line_keys = {
            compute_name_key(c) for c in (*codes, *earlier_codes) if "\n" not in c
        }
        self.code_counts = Counter(map(compute_name_key, earlier_codes))
        self.part_counts = Counter(
            compute_name_key(part)
            for code in codes
            for part in _AMBIGUOUS_SEPARATOR.split(code[:_MAX_LIST_LENGTH])
        )
        for code in codes:
            self.code_counts[compute_name_key(code)] += cell_counts[code]

    def parse_cells(self, cells: LabelCells) -> tuple[Label, ...]:
        """Return the distinct labels in `cells`, in order of occurrence."""
        frames, cases = ("" if is_placeholder(c) else c for c in (cells.frames, cells.cases))
        labels = (
            parse_label(code, frames, cases, self.header.has_one_label_column)
            for cell in self._select_cells(cells)
            for code in self._split_cell(cell.removesuffix(".0") if self.are_floats else cell)
        )
        return tuple(dict.fromkeys(filter(None, labels)))

    def _select_cells(self, cells: LabelCells) -> list[str]:
        """Return the non-empty codes in `cells`, preferring the columns of the row's speaker."""
        coded = []
        for name, cell in zip(self.column_names, cells.act.split(COLUMN_SEPARATOR), strict=False):
            if cell.strip() in self.placeholders:
                self.warn_once(f"{cell.strip()!r} is read as no code; rename it if it is a code")
            elif cell.strip():
                coded.append((name, cell.strip()))
        if len(coded) < 2:
            return [cell for _, cell in coded]
        selected = [cell for name, cell in coded if is_column_for_speaker(name, cells.speaker)]
        if 0 < len(selected) < len(coded):
            self.warn_once(
                "where a row has codes in the columns of two roles, the speaker's column is read"
            )
        selected = selected or [cell for _, cell in coded]
        return [c for c in selected if compute_name_key(c) not in self.header.fillers] or selected[
            :1
        ]

    def _split_cell(self, cell: str) -> list[str]:
        if len(cell) > _MAX_LIST_LENGTH:
            return [cell]
        if _PRINTED_LIST.fullmatch(cell):
            return [code for _, code in re.findall(r"""(['"])(.*?)\1""", cell)]
        if "\n" in cell and compute_name_key(cell) in self.one_line_keys:  # A wrapped code.
            return [" ".join(cell.split())]
        parts = [part.strip() for part in _LIST_SEPARATOR.split(cell) if part.strip()]
        if len(parts) > 1:
            parts = [part for part in parts if not is_placeholder(part) or part == "na"]
        else:
            parts = [cell]
        codes = [code for part in parts for code in self._split_known_codes(part)]
        if len(codes) > 1:
            self.warn_once("a cell that lists several codes assigns all of them to its row")
        return codes

    def _split_known_codes(self, cell: str) -> list[str]:
        """Split `cell` at ambiguous separators only if each part also occurs as a single code."""
        parts = [part.strip() for part in _AMBIGUOUS_SEPARATOR.split(cell)]
        if len(parts) < 2 or not all(parts) or ":" in cell:
            return [cell]
        counts = [self.code_counts[compute_name_key(part)] for part in parts]
        # `a,b` with no space is a list that a program joined, so one known part is enough.
        is_joined = any(counts) and re.fullmatch(r"[^\W\d][\w-]*(,[^\W\d][\w-]*)+", cell)
        # `Yes/No` is one code beside `Yes` and `No` if it is more frequent than one of them.
        if is_joined or min(counts) >= (
            max(self.code_counts[compute_name_key(cell)], 1) if "/" in cell else 1
        ):
            return parts
        if any(counts) or any(self.part_counts[compute_name_key(part)] > 1 for part in parts[1:]):
            self.warn_once(f"{cell!r} is read as one code; separate several codes with semicolons")
        return [cell]


def _find_placeholders(cells: Iterable[str], earlier_codes: Iterable[str]) -> set[str]:
    """Return the non-blank placeholders among the `cells` of a code column.

    `na` is a code beside Switchboard tags in the same letter case, and a punctuation mark is a
    code beside other marks, as in a scheme of `+` and `-`. `earlier_codes` are from other files.
    """
    distinct = {cell.strip() for cell in cells} - {""}
    placeholders = set(filter(is_placeholder, distinct))
    codes = (distinct - placeholders).union(earlier_codes)
    if codes & _SWITCHBOARD_TAGS:
        return placeholders - {"na"}
    if len(codes & set(map(str.upper, _SWITCHBOARD_TAGS))) > 1:
        return placeholders - {"NA"}
    if codes & {"+", "++", "!", ","}:
        return placeholders - PLACEHOLDER_MARKS
    return placeholders
