"""Assembly of one dialogue's turns from its rows, which a user may have sorted, split or merged."""

from itertools import groupby, islice, pairwise, permutations
from typing import Any

from fsdialog.corpus import Span, Turn
from fsdialog.errors import InputError
from fsdialog.formats.assembly import choose_separator
from fsdialog.formats.blanks import NO_CODE
from fsdialog.formats.records import from_record
from fsdialog.formats.tables import cells
from fsdialog.formats.tables.coders import merge_coder_rows
from fsdialog.formats.tables.ordering import sort_by_row_id, sort_by_turn
from fsdialog.formats.tables.rows import (
    FIXED,
    FREE,
    OVERLAY,
    SPANLESS,
    RowError,
    RowReader,
    TableRow,
    get_shared_fields,
)

_MAX_PERMUTATIONS = 720
_MAX_MERGED_LENGTH = 5000


def build_turns(rows: list[TableRow], reader: RowReader) -> list[Turn]:
    """Return the turns of one dialogue from its parsed `rows`, which are in table order."""
    header = reader.header
    has_order = "row_order" in header.builtin_columns
    if not header.is_exported:
        rows = merge_coder_rows(rows, reader)
    if has_order:
        rows.sort(key=lambda row: row.order)
    elif not header.is_exported:
        rows = sort_by_row_id(rows, reader)
    if "text_check" in header.builtin_columns:
        rows = _mark_merges(rows, reader)
    if "turn" in header.builtin_columns:
        rows = sort_by_turn(rows, reader, has_order and "dialogue" in header.builtin_columns)
    groups = _group_by_turn(rows, reader)
    if has_order and header.is_exported:
        return [_build_turn(_mark_splits(group), reader) for group in groups]
    return [_build_turn(group, reader) for group in groups]


def _group_by_turn(rows: list[TableRow], reader: RowReader) -> list[list[TableRow]]:
    """Group `rows` into turns by turn number, or else by a speaker's consecutive coded rows."""
    has_turns, is_user_table = (
        "turn" in reader.header.builtin_columns,
        not reader.header.is_exported,
    )
    # Here a blank is a code too. If it ended a turn, the boundaries would leak the labels.
    are_blanks_coded = reader.context.blanks == NO_CODE and any(row.labels for row in rows)
    groups: list[list[TableRow]] = []
    previous_key = None
    for row in rows:
        if not row.text and is_user_table and groups and _attach_further_codes(row, groups[-1]):
            reader.warn_once("a row with a code and no text adds its code to the utterance above")
            continue
        is_coded = row.speaker and (row.labels or (are_blanks_coded and row.text))
        key = row.turn or ("" if is_coded and not has_turns else row.number), row.speaker
        if key != previous_key:
            groups.append([])
            previous_key = key
        groups[-1].append(row)
    return groups


def _attach_further_codes(row: TableRow, turn_rows: list[TableRow]) -> bool:
    """Append the textless `row` to `turn_rows` if it adds codes to their last utterance.

    This is the layout of a text cell merged over several rows. Returns whether it was appended.
    """
    utterance = next(other for other in reversed(turn_rows) if other.span_type != SPANLESS)
    if (
        not utterance.text
        or (row.turn, row.speaker) != (utterance.turn, utterance.speaker)
        or row.cells.turn_start not in ("", utterance.cells.turn_start)
    ):
        return False
    row.labels = tuple(label for label in row.labels if label not in utterance.labels)
    if row.labels:
        row.span_type = SPANLESS
        turn_rows.append(row)
    return bool(row.labels)


def attach_inserted_rows(rows: list[TableRow]) -> None:
    """Assign each inserted row in `rows` to the next row's turn if it was split from that row."""
    for previous_row, row in pairwise(rows):
        if not previous_row.cells.row_order and row.has_original_text(previous_row.text + row.text):
            previous_row.turn, previous_row.order, previous_row.speaker = (
                row.turn,
                row.order,
                row.speaker,
            )


def _mark_merges(rows: list[TableRow], reader: RowReader) -> list[TableRow]:
    """Mark each of `rows` that was merged with its successor, and drop emptied successors."""
    orders = reader.first_orders.union(row.order for row in rows if row.text)
    has_order = "row_order" in reader.header.builtin_columns
    remaining: list[TableRow] = []
    is_merging = False
    for row in rows:
        if row.text:
            is_merging = has_order and row.order + 1 not in orders and _is_extended(row)
            row.is_revised |= is_merging
        elif is_merging and row.span_type not in (SPANLESS, OVERLAY):
            continue
        remaining.append(row)
    return remaining


def _is_extended(row: TableRow) -> bool:
    """Return whether the text of `row` is its originally labelled text plus a suffix."""
    if not row.cells.text_check or row.has_original_text(row.text):
        return False
    stops = range(1, min(len(row.text), _MAX_MERGED_LENGTH))
    return any(
        row.has_original_text(row.text[:stop])
        for stop in stops
        if not (row.text[stop - 1 : stop + 1].isalnum() and row.text[stop].isascii())
    )


def _mark_splits(rows: list[TableRow]) -> list[TableRow]:
    """Sort and mark the parts of each split row, which are the `rows` with equal `row_order`."""
    if len(rows) == 1:
        return rows
    ordered: list[TableRow] = []
    for _, run in groupby(rows, lambda row: row.order):
        parts = list(run)
        if len(parts) > 1 and parts[0].span_type not in (SPANLESS, OVERLAY):
            parts = _order_split_parts(parts)
        ordered += parts
    return ordered


def _order_split_parts(parts: list[TableRow]) -> list[TableRow]:
    original = next((part for part in parts if part.cells.row_order), parts[0])
    for part in parts:
        if original.cells.text_check and part.cells.text_check not in (
            "",
            original.cells.text_check,
        ):
            raise RowError(
                part.number,
                f"has the dialogue id and the row_order of row {original.number}, but is from "
                "another table; keep the tables in separate files, or assign unique dialogue ids",
            )
    unsplit_parts = [part for part in parts if original.has_original_text(part.text)]
    if len(unsplit_parts) > 1:
        raise RowError(
            unsplit_parts[1].number,
            f"repeats row {unsplit_parts[0].number}; delete one, or divide the text between them",
        )
    for order in islice(permutations(parts), _MAX_PERMUTATIONS if original.cells.text_check else 0):
        if original.has_original_text("".join(part.text for part in order)):
            parts = list(order)
            for part in parts:  # A row added below an untouched prediction does not confirm it.
                part.is_revised |= not unsplit_parts
            break
    length = original.offsets[1] - original.offsets[0] if original.offsets else None
    is_contiguous = length == sum(len(part.text) for part in parts)
    for index, part in enumerate(parts):
        part.offsets = original.offsets
        if index:
            part.split_separator = (
                "" if is_contiguous else choose_separator(parts[index - 1].text, part.text)
            )
    return parts


def _get_separator(previous: TableRow | None, row: TableRow, length: int) -> str:
    """Return the separator between `previous` and `row`, given the current turn `length`."""
    if row.split_separator is not None:
        return row.split_separator
    if row.details.before is not None:
        return row.details.before
    if previous and previous.offsets and row.offsets:
        start, end = previous.offsets
        if end == row.offsets[0]:
            return ""
        is_intact = end - start == len(previous.text) and end + 1 == row.offsets[0]
        return " " if is_intact else choose_separator(previous.text, row.text)
    return " " if length and row.text else ""


def _join_texts(rows: list[TableRow]) -> tuple[str, list[Span]]:
    fragments, spans, length, previous = [], [], 0, None
    for row in rows:
        separator = _get_separator(previous, row, length)
        fragments += [separator, row.text]
        start = length + len(separator)
        length = start + len(row.text)
        spans.append((start, length))
        previous = row
    return "".join(fragments) + rows[-1].details.after, spans


def _build_turn(rows: list[TableRow], reader: RowReader) -> Turn:
    body = [row for row in rows if row.span_type not in (SPANLESS, OVERLAY)]
    text, spans = _join_texts(body) if body else (_get_shared_text(rows), [])
    turn = Turn(rows[0].speaker, text)
    keep_rows = reader.context.keep_rows
    extra: dict[str, Any] = {}
    for row, span in zip(body, spans, strict=True):
        # Rows that share a turn are manual boundaries.
        is_bounded = row.span_type == FIXED or (row.text and (keep_rows or len(body) > 1))
        if row.labels:
            turn.segments.append(reader.build_segment(row, span, row.labels[0]))
            turn.segments[-1].fixed_span |= keep_rows
        elif is_bounded and row.span_type != FREE:
            turn.segments.append(reader.build_segment(row, span, None))
        else:
            extra |= reader.get_user_fields(row, is_raw_text=True) or {}
    if len(body) < len(rows):
        # Rejecting one label of a turn's set means "no code" only if no other label remains.
        has_other_labels = any(row.labels and not row.is_rejected for row in rows)
        for row in rows:
            if row.span_type == OVERLAY:
                label = row.labels[0] if row.labels else None
                turn.segments.append(reader.build_segment(row, _locate_overlay(row, text), label))
            elif row.span_type == SPANLESS and not (row.is_rejected and has_other_labels):
                turn.segments += [reader.build_segment(row, None, label) for label in row.labels]
                has_other_labels |= row.is_rejected
    turn.segments += [  # Spans cannot overlap, so a row's further codes have none.
        reader.build_segment(row, None, label)
        for row in rows
        if len(row.labels) > 1 and row.span_type != SPANLESS
        for label in row.labels[1:]
    ]
    if reader.turn_columns:
        extra |= get_shared_fields(rows, reader.turn_columns)
    turn.extra = extra or None
    columns = reader.header.builtin_columns
    if "turn_start" in columns:
        turn.start = min(_parse_times([row.cells.turn_start for row in rows]), default=None)
    if "turn_end" in columns:
        turn.end = max(_parse_times([row.cells.turn_end for row in rows]), default=None)
    if "fsdialog_details" in columns and (detail_rows := [row for row in rows if row.details.turn]):
        _restore_details(turn, detail_rows[0], reader)
    return turn


def _parse_times(time_cells: list[str]) -> list[float]:
    return [time for cell in time_cells if cell and (time := cells.parse_seconds(cell)) is not None]


def _get_shared_text(rows: list[TableRow]) -> str:
    for row in rows[1:]:
        if row.text and row.text != rows[0].text:
            raise RowError(
                row.number,
                f"its text differs from row {rows[0].number}'s, but both labels apply to the whole "
                "turn; use identical text, or clear span_kind to assign each label a span",
            )
    return rows[0].text


def _locate_overlay(row: TableRow, text: str) -> Span:
    start = row.offsets[0] if row.offsets else 0
    if not text.startswith(row.text, start) and (start := text.find(row.text)) < 0:
        raise RowError(
            row.number,
            f"the text {row.text[:40]!r} is not a substring of the turn's text; "
            "edit it to match the other rows",
        )
    return start, start + len(row.text)


def _restore_details(turn: Turn, row: TableRow, reader: RowReader) -> None:
    """Restore the values, words and alternatives in `row` that still match the text of `turn`."""
    record = {"turns": [{**row.details.turn, "speaker": "", "text": ""}]}
    try:
        [details] = from_record(record, "", "its fsdialog_details cell is malformed").turns
    except InputError as error:
        raise RowError(row.number, f"{error}; clear the cell") from None
    checksums = row.details.checks
    if checksums[:1] == [cells.compute_exact_checksum(turn.text)]:
        turn.values, turn.words, turn.alternatives = (
            details.values,
            details.words,
            details.alternatives,
        )
        return
    for value, checksum in zip(details.values, checksums[1:], strict=False):
        start, length = value.span[0], value.span[1] - value.span[0]
        for offset in sorted(range(len(turn.text) - length + 1), key=lambda p: abs(p - start)):
            if cells.compute_exact_checksum(turn.text[offset : offset + length]) == checksum:
                value.span = offset, offset + length
                turn.values.append(value)
                break
    if details.words or len(turn.values) < len(details.values):
        reader.warn_once(
            "turns whose text was edited are read without word times and edited values"
        )
