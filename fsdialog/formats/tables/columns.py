"""The built-in columns, and detection of a table's header."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fsdialog.errors import InputError
from fsdialog.formats.records import USER_PREFIX
from fsdialog.formats.source import MISDECODED_BOM
from fsdialog.formats.spelling import compute_name_key
from fsdialog.formats.tables.cells import FILLERS, format_cell, is_placeholder
from fsdialog.formats.tables.code_columns import (
    find_sentinel_values,
    has_code_name,
    select_code_columns,
    split_words,
)
from fsdialog.formats.tables.column_roles import (
    AUXILIARY_ROLES,
    CODED_BY,
    COLUMN_ALIASES,
    MODEL_COLUMNS,
    ColumnSamples,
    assign_roles,
    get_role,
    normalise_column_name,
    quote_names,
    resolve_requested_columns,
)
from fsdialog.formats.unique_names import make_unique_name
from fsdialog.limits import MAX_COLUMNS

HEADER_SEARCH_ROWS = 200
"""The number of leading rows that are searched for the header and sampled."""
SOURCE_ROW = "source_row"
TURN_PREFIX = "turn."
DIALOGUE_PREFIX = "dialogue."
FIELD_PREFIXES = TURN_PREFIX, DIALOGUE_PREFIX


class BuiltinCells(NamedTuple):
    """The built-in cells of one row, in the order in which they are written."""

    dialogue: str
    turn: str
    speaker: str
    text: str
    dimension: str
    act: str
    frames: str
    cases: str
    checked: str
    model_confidence: str
    model_label: str
    expected_acts: str
    turn_start: str
    turn_end: str
    # User columns are written here, followed by the bookkeeping columns.
    row_order: str
    label_source: str
    span_kind: str
    span_start: str
    span_end: str
    text_check: str
    fsdialog_details: str


BUILTIN_COLUMNS = BuiltinCells._fields
BOOKKEEPING_COLUMNS = BUILTIN_COLUMNS[BUILTIN_COLUMNS.index("row_order") :]
ALWAYS_WRITTEN = ("dialogue", "turn", "speaker", "text", "act", "row_order")
_REQUIRED_ROLES = ("text", "speaker")


_UNAMBIGUOUS_ACT_NAMES = set(COLUMN_ALIASES["act"].split()) - {"tag", "intent", "move"}
_UNAMBIGUOUS_ACT_WORDS = {"act", "acts", "code", "codes", "coding", "label", "labels"}
_COPIED_ROLES = ("turn", "row_order", "turn_start", "turn_end")
"""Roles whose columns are also copied as user columns, since export rewrites their values."""
_CHECKSUM = re.compile(r"t[0-9a-f]{8}", re.IGNORECASE)
_ROLES_BY_ALIAS = {
    name: role
    for role, names in COLUMN_ALIASES.items()
    for name in names.split()
    if role not in AUXILIARY_ROLES
}


@dataclass
class TableHeader:
    """The role of each column of a table.

    Attributes
    ----------
    index
        The index of the header's last row among the table's non-empty rows.
    names
        The header's cells.
    builtin_columns, user_columns
        Column indices, by role and by unique column name.
    code_columns
        The indices of the columns that hold acts.
    fillers
        The name keys that are codes only if no other code column of the row has a code.
    id_columns
        The indices of the columns that together identify a dialogue, if there are several.
    is_exported
        Whether fsdialog wrote the table.
    messages
        The assumptions about columns that the user may need to override.
    """

    index: int
    names: list[str]
    builtin_columns: dict[str, int]
    user_columns: dict[str, int]
    code_columns: list[int]
    fillers: set[str]
    id_columns: list[int]
    is_exported: bool
    messages: list[str]

    @property
    def has_one_label_column(self) -> bool:
        return self.builtin_columns.keys().isdisjoint({"frames", "cases"})

    @property
    def has_independent_rows(self) -> bool:
        """Return whether the table has no column that orders its rows into a sequence."""
        roles = {"dialogue", "turn", "speaker", "turn_start", "row_order"}
        return roles.isdisjoint(self.builtin_columns)


def is_reserved(name: str) -> bool:
    """Return whether the user column `name` requires USER_PREFIX in an exported table."""
    while name.startswith(USER_PREFIX):
        name = name.removeprefix(USER_PREFIX)
    return normalise_column_name(name) in map(
        normalise_column_name, BUILTIN_COLUMNS
    ) or name.startswith(FIELD_PREFIXES)


def find_header_row(
    rows: Sequence[Sequence[Any]], requested_columns: Mapping[str, str]
) -> tuple[set[str], int]:
    """Return the column roles and the index of the best header candidate in `rows`."""
    roles_by_name = _ROLES_BY_ALIAS | {
        normalise_column_name(name): role
        for role, names in requested_columns.items()
        for name in names.splitlines()
    }
    best: tuple[set[str], int] = set(), 0
    for index, row in enumerate(rows):
        names = (normalise_column_name(format_cell(cell)[:100]) for cell in row[:MAX_COLUMNS])
        roles = {roles_by_name[name] for name in names if name in roles_by_name}
        if roles >= set(_REQUIRED_ROLES):
            return roles, index
        if len(roles) > len(best[0]):
            best = roles, index
    return best


def _find_inapplicable_columns(
    rows: Sequence[Sequence[Any]], requested_columns: Mapping[str, str]
) -> dict[str, str]:
    """Return the entries of `requested_columns` that do not apply to an exported table.

    One command may read a user's table and an exported one, with the same --columns.
    """
    names = {
        normalise_column_name(format_cell(cell))
        for cell in rows[find_header_row(rows, {})[1]][:MAX_COLUMNS]
    }
    if not names.issuperset(map(normalise_column_name, ALWAYS_WRITTEN)):
        return {}
    user_names = names.difference(map(normalise_column_name, BUILTIN_COLUMNS), [""])
    return {
        key: name
        for key, name in requested_columns.items()
        if get_role(key) in ("turn", "row_order", *AUXILIARY_ROLES, CODED_BY)
        or (normalise_column_name(name) not in user_names and get_role(key) not in MODEL_COLUMNS)
    }


def find_header(
    rows: Sequence[tuple[int, Sequence[Any]]], requested_columns: Mapping[str, str], table_name: str
) -> TableHeader:
    """Return the header detected in `rows`, the table's leading (row number, cells) pairs."""
    grid = [cells for _, cells in rows]
    messages = []
    if ignored := _find_inapplicable_columns(grid, requested_columns):
        pairs = ",".join(f"{key}={name}" for key in ignored for name in ignored[key].split("\n"))
        messages.append(f"a table that fsdialog wrote is read without --columns {pairs}")
        requested_columns = {k: v for k, v in requested_columns.items() if k not in ignored}
    index = find_header_row(grid, requested_columns)[1]
    location = f"{table_name}, row {rows[index][0]}"
    names = [format_cell(cell).strip() for cell in grid[index]]
    _check_names(names, location)
    samples = sample_columns(grid[index + 1 :], len(names))
    explicit = resolve_requested_columns(requested_columns, names, location)
    is_exported = _is_exported(names, samples, explicit)
    # The user field `turn.start` is not the built-in turn_start.
    eligible = ["" if is_exported and name.startswith(FIELD_PREFIXES) else name for name in names]
    columns = assign_roles(BUILTIN_COLUMNS, eligible, samples, explicit, is_exported, location)
    _check_roles(columns, explicit, names, samples, is_exported, location)

    code_columns = explicit.get("act", [columns["act"]] if "act" in columns else [])
    unassigned = [i for i in range(len(samples)) if i not in columns.values()]
    candidates = [
        i for i in unassigned if has_code_name(names[i]) and not names[i].startswith(FIELD_PREFIXES)
    ]
    speakers = list(
        zip(*(_fill_down(samples, columns.get(r)) for r in ("dialogue", "speaker")), strict=True)
    )
    if "act" not in explicit and not is_exported:
        if not code_columns and not candidates:  # The columns may be named after the speakers.
            speaker_keys = {compute_name_key(speaker) for _, speaker in speakers if speaker}
            candidates = [i for i in unassigned if compute_name_key(names[i]) in speaker_keys]
        code_samples = {i: samples[i] for i in code_columns + candidates}
        code_columns = select_code_columns(names, code_samples, speakers, columns.get("act"))
    if code_columns:
        columns["act"] = code_columns[0]
    copied = [*AUXILIARY_ROLES, *(() if is_exported else _COPIED_ROLES)]
    copied += ["act"] * (len(code_columns) > 1)
    id_columns = explicit["dialogue"] if len(explicit.get("dialogue", ())) > 1 else []
    copied += ["dialogue"] * bool(id_columns)
    consumed = {column for role, column in columns.items() if role not in copied}
    used_names: Counter[str] = Counter()
    user_columns = {
        make_unique_name(name or f"column {column + 1}", used_names): column
        for column, name in enumerate(names[:MAX_COLUMNS])
        if column not in consumed
    }
    unread_columns = [
        i for i in candidates if i not in code_columns and not all(map(is_placeholder, samples[i]))
    ]
    fillers = find_sentinel_values([samples[i] for i in code_columns], speakers)
    messages += [
        f"{key!r} is read as blank in rows with another role's code" for key in fillers - FILLERS
    ]
    header = TableHeader(
        index,
        names,
        columns,
        user_columns,
        code_columns,
        fillers,
        id_columns,
        is_exported,
        messages,
    )
    messages.extend(_describe_assumptions(header, explicit, unread_columns))
    return header


def sample_columns(rows: Sequence[Sequence[Any]], column_count: int) -> ColumnSamples:
    """Return the stripped text of `rows`, transposed, with "" for missing cells."""
    return [
        [format_cell(row[column]).strip() if column < len(row) else "" for row in rows]
        for column in range(min(column_count, MAX_COLUMNS))
    ]


def _check_names(names: list[str], location: str) -> None:
    if any(names[MAX_COLUMNS:]):
        raise InputError(f"{location}: exceeds the limit of {MAX_COLUMNS:,} columns; remove some")
    if names[0].startswith(MISDECODED_BOM):
        raise InputError(
            f"{location}: starts with {MISDECODED_BOM}, so a UTF-8 file was opened in another "
            "encoding and its non-ASCII text is corrupt; reopen the original as UTF-8"
        )


def _is_exported(
    names: list[str], samples: ColumnSamples, explicit: Mapping[str, list[int]]
) -> bool:
    """Return whether `names` and `samples` identify an exported table, even an edited one."""
    keys = set(map(normalise_column_name, names))
    if keys & {"roworder", "textcheck"} or any(map(_has_checksums, samples)):
        return True
    if "checked" in names and set(names).issuperset(ALWAYS_WRITTEN[:-1]):
        return True
    has_marker = any(
        normalise_column_name(r) in keys and explicit.get(r) != [] for r in MODEL_COLUMNS
    )
    return has_marker and "act" in keys and "act" not in explicit


def _has_checksums(sample: list[str]) -> bool:
    return any(sample) and all(_CHECKSUM.fullmatch(c) or not c for c in sample)


def _check_roles(
    columns: Mapping[str, int],
    explicit: Mapping[str, list[int]],
    names: list[str],
    samples: ColumnSamples,
    is_exported: bool,
    location: str,
) -> None:
    missing = [
        r for r in _REQUIRED_ROLES if r not in columns and (r == "text" or r not in explicit)
    ]
    if missing:
        options = ",".join(f"{role}=NAME" for role in missing)
        alternative = ", or --columns speaker= if there is none" if missing == ["speaker"] else ""
        raise InputError(
            f"{location}: there is no {missing[0]} column among {quote_names(names)}; "
            f"specify it with --columns {options}{alternative}"
        )
    has_markers = {"text_check", "checked"} & columns.keys() or any(map(_has_checksums, samples))
    if is_exported and "model_label" not in columns and has_markers:
        raise InputError(
            f"{location}: the model_label column is missing, so predictions look like "
            "manual labels; restore it under that name, or if all labels are manual, delete "
            "checked, text_check and model_confidence too"
        )


def _fill_down(samples: ColumnSamples, column: int | None) -> list[str]:
    if column is None:
        return [""] * len(samples[0])
    filled = [""]
    for cell in samples[column]:
        filled.append(cell or filled[-1])
    return filled[1:]


def _describe_assumptions(
    header: TableHeader, explicit: Mapping[str, list[int]], unread_columns: list[int]
) -> Iterator[str]:
    """Yield a message for each inferred column role in `header` that the user can override."""
    columns, names = header.builtin_columns, header.names
    extent = (
        "each row is a dialogue" if header.has_independent_rows else "the table is one dialogue"
    )
    copied = {columns.get(role) for role in _COPIED_ROLES[:2]}
    for role, effect in ("dialogue", extent), ("act", "no label is read"):
        if {*header.user_columns.values()} - copied and role not in {*columns, *explicit}:
            yield f"with no {role} column, {effect} (see --columns {role}=NAME)"
    markers = [role for role in MODEL_COLUMNS if role in columns]
    if markers == ["model_confidence"] or (
        markers and not {"row_order", "text_check"} & {*columns}
    ):
        yield (
            f"the {markers[0]} column marks labels as predictions; if they are manual, "
            f"use --columns {','.join(f'{role}=' for role in markers)}"
        )
    if "act" in explicit:
        return
    code_names = [names[index] for index in header.code_columns]
    if any(
        normalise_column_name(name) not in _UNAMBIGUOUS_ACT_NAMES
        and _UNAMBIGUOUS_ACT_WORDS.isdisjoint(split_words(name))
        for name in code_names
    ):
        yield (
            f"acts are read from {quote_names(code_names)}; to read another column use "
            "--columns act=NAME, and if the table has no acts leave NAME empty"
        )
    if unread_columns:
        yield (
            f"the codes in {quote_names(names[i] for i in unread_columns)} are not read as acts; "
            f"to read one, use --columns act={shlex.quote(names[unread_columns[0]])} "
            "(repeat act= for several)"
        )
