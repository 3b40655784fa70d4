"""Majority-vote merging of sheets that have one row per coder and utterance."""

from collections import Counter
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from fsdialog.corpus import Label
from fsdialog.formats.spelling import compute_name_key, normalise_text
from fsdialog.formats.tables.cells import format_cell, format_json
from fsdialog.formats.tables.column_roles import CODED_BY
from fsdialog.formats.tables.columns import SOURCE_ROW
from fsdialog.formats.tables.rows import CODER_ROWS, RowError, RowReader, TableRow

_MIN_SIMILARITY = 70
_MAX_COMPARED_LENGTH = 1000

UtteranceKey = tuple[str, ...]
UtteranceGroup = tuple[UtteranceKey, list[TableRow]]


def merge_coder_rows(rows: list[TableRow], reader: RowReader) -> list[TableRow]:
    """Merge `rows` into one row per utterance, labelled by majority vote of its coders."""
    has_coders = "coder" in reader.header.builtin_columns
    if not has_coders and "coder" not in reader.context.columns:
        _check_not_duplicated(rows)
    if not has_coders and "utterance_id" not in reader.header.builtin_columns:
        return rows
    ids = [reader.get_cell(row, "utterance_id") for row in rows]
    if len(set(ids)) in (1, len(ids)):  # They do not identify utterances that have several rows.
        if not has_coders:
            return rows
        groups = _align_coder_blocks(_group_copies(rows, [""] * len(rows), reader), reader)
    else:
        groups = _group_copies(rows, ids, reader)
    if not has_coders and "coder" not in reader.context.columns:
        _check_no_unnamed_coders(groups)
        return rows
    return [_merge_group(group, reader) for _, group in groups]


def _get_coder(row: TableRow, reader: RowReader) -> str:
    return compute_name_key(reader.get_cell(row, "coder"))


def _group_copies(rows: list[TableRow], ids: list[str], reader: RowReader) -> list[UtteranceGroup]:
    """Group `rows` by utterance, using `ids` or else adjacent rows of different coders."""
    groups: list[UtteranceGroup] = []
    rows_by_id: dict[tuple[str, ...], list[TableRow]] = {}
    coders: set[str] = set()
    for id, row in zip(ids, rows, strict=True):
        coder = _get_coder(row, reader)
        utterance = id, row.turn, row.cells.turn_start, row.speaker, normalise_text(row.text)
        previous, previous_rows = groups[-1] if groups else ((), [])
        # The text may be written on the first coder's row alone.
        is_copy = previous == utterance or (not row.text and previous[:-1] == utterance[:-1])
        if is_copy and (id or coder not in coders):
            previous_rows.append(row)
        elif id and _is_copy_by_another_coder(row, rows_by_id.get(utterance[:-1]), reader):
            rows_by_id[utterance[:-1]].append(row)
        else:
            groups.append((utterance, [row]))
            rows_by_id[utterance[:-1]] = groups[-1][1]
            coders.clear()
        coders.add(coder)
    return groups


def _is_copy_by_another_coder(
    row: TableRow, same_id_rows: list[TableRow] | None, reader: RowReader
) -> bool:
    """Return whether `row` duplicates an utterance in `same_id_rows`, tolerating a typo."""
    from rapidfuzz.fuzz import ratio

    if not same_id_rows or "coder" not in reader.header.builtin_columns:
        return False
    text, other_text = normalise_text(row.text), normalise_text(same_id_rows[0].text)
    if _get_coder(row, reader) in {_get_coder(other, reader) for other in same_id_rows}:
        return text == other_text
    return ratio(text[:_MAX_COMPARED_LENGTH], other_text[:_MAX_COMPARED_LENGTH]) >= _MIN_SIMILARITY


def _align_coder_blocks(groups: list[UtteranceGroup], reader: RowReader) -> list[UtteranceGroup]:
    """Merge `groups` in which each coder has a separate full or partial copy of the dialogue."""
    if 2 * sum(len(group) > 1 for _, group in groups) > len(groups):
        return groups  # The coders' rows are interleaved.
    blocks: dict[str, list[UtteranceGroup]] = {}
    for group in groups:
        blocks.setdefault(_get_coder(group[1][0], reader), []).append(group)
    merged, *later_blocks = list(blocks.values()) or [[]]
    for block in later_blocks:
        keys = [key for key, _ in merged], [key for key, _ in block]
        matcher = SequenceMatcher(None, *keys)
        match_count = sum(match.size for match in matcher.get_matching_blocks())
        has_anchors = any(turn or start for _, turn, start, *_ in keys[1])
        # Coders who divided a dialogue between them may share a few texts, such as "Yes."
        if not match_count or not (has_anchors or 2 * match_count > max(min(map(len, keys)), 2)):
            merged = sorted(merged + block, key=lambda group: group[1][0].number)
            continue
        aligned: list[UtteranceGroup] = []
        for tag, start, stop, block_start, block_stop in matcher.get_opcodes():
            aligned += merged[start:stop]
            if tag != "equal":
                aligned += block[block_start:block_stop]
                continue
            for (_, group_rows), (_, copies) in zip(
                merged[start:stop], block[block_start:], strict=False
            ):
                group_rows += copies
        merged = aligned
    return merged


def _check_not_duplicated(rows: list[TableRow]) -> None:
    """Raise RowError if most utterances in `rows` are duplicated on consecutive coded rows."""
    runs = [list(run) for _, run in groupby(rows, lambda row: (row.speaker, row.text))]
    repeats = [run for run in runs if len(run) > 1 and run[0].text and run[1].labels]
    if len({run[0].text for run in repeats}) > 2 and 2 * len(repeats) > len(runs):
        first_row, row, *_ = repeats[0]
        raise RowError(
            row.number,
            f"repeats the utterance of row {first_row.number}, and most utterances are repeated; "
            "specify the coder column with --columns coder=NAME, or clear the repeated texts if "
            "their rows add codes, or use --columns coder= for distinct utterances",
        )


def _check_no_unnamed_coders(groups: list[UtteranceGroup]) -> None:
    for _, group in groups:
        for previous_row, row in pairwise(group):
            if row.text and row.labels != previous_row.labels:
                raise RowError(
                    row.number,
                    f"repeats the utterance of row {previous_row.number} with another code; "
                    "specify the coder column with --columns coder=NAME, or use --columns coder= "
                    "if both codes apply, or --columns utterance_id= for distinct utterances",
                )


def _merge_group(group: list[TableRow], reader: RowReader) -> TableRow:
    """Return one row for `group`, with its majority labels. The earliest coder wins a tie."""
    votes: dict[str, dict[Label, None]] = {}
    for row in group:
        votes.setdefault(_get_coder(row, reader), {}).update(dict.fromkeys(row.labels))
    if selected_coder := reader.context.columns.get(CODED_BY):
        votes = {
            coder: v for coder, v in votes.items() if coder == compute_name_key(selected_coder)
        }
    counts = Counter(frozenset(labels) for labels in votes.values() if labels)
    majority_labels = max(counts, key=counts.__getitem__, default=frozenset())
    coder = next(
        (coder for coder, labels in votes.items() if labels.keys() == majority_labels), None
    )
    merged = next((row for row in group if _get_coder(row, reader) == coder), group[0])
    if len(group) > 1:
        merged.coder_rows = _format_coder_rows(group, reader)
        if "coder" in reader.header.builtin_columns and not selected_coder:
            reader.warn_once(
                f"an utterance with a row for each coder is read once, with the most frequent "
                f"code (in a tie, the first coder's); the field {CODER_ROWS} keeps every code, "
                f"and --columns {CODED_BY}=CODER reads one coder's"
            )
    merged.labels = tuple(votes[coder]) if coder is not None else ()
    merged.text, merged.order = group[0].text, group[0].order
    return merged


def _format_coder_rows(group: list[TableRow], reader: RowReader) -> str:
    """Serialise the row number, codes and differing cells of each row of `group` as JSON."""
    header = reader.header
    columns = [
        (index, name)
        for index, name in enumerate(header.names)
        if index in header.code_columns
        or any(r.raw_cells[index] != group[0].raw_cells[index] for r in group)
    ]
    return format_json(
        [
            {SOURCE_ROW: r.number} | {name: format_cell(r.raw_cells[i]) for i, name in columns}
            for r in group
        ]
    )
