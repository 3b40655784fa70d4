"""Value scopes: the token ranges whose labels have cases, and so may contain values."""

from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Bools, Ints, Keys, collect_ints, compute_offsets, fill_ranges
from fsdialog.batch.arcs import SPANLESS, DecoderOutput
from fsdialog.batch.gold import find_labelled_segments, needs_prediction
from fsdialog.batch.hashing import hash_strings
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Label


class ValueScopes(NamedTuple):
    """One scope for each spanned label with cases, or for the whole turn if one is spanless.

    `starts` has the first token of each scope, and `token_scope_ids` the scope of each token or
    -1. `case_mask` has shape [scope, case]. Scope `s` has a hash of each of its (act, case) pairs
    in `keys[key_offsets[s]:key_offsets[s + 1]]`.
    """

    starts: Ints
    token_scope_ids: Ints
    case_mask: Bools
    key_offsets: Ints
    keys: Keys

    @classmethod
    def from_batch(
        cls, batch: TokenBatch, cases: tuple[str, ...], decoded: DecoderOutput | None = None
    ) -> ValueScopes:
        """Return the scopes of the manual labels in `batch` and the predictions in `decoded`."""
        ranges = [item for item in _list_labelled_ranges(batch, decoded) if item[3].cases]
        spanless_turns = {turn for turn, start, _, _ in ranges if start == SPANLESS}
        token_offsets = batch.tokens.offsets.tolist()
        case_ids = {case: index for index, case in enumerate(cases)}
        pairs_by_range: dict[tuple[int, int], list[tuple[str, str]]] = {}
        for turn, start, stop, label in ranges:
            if turn in spanless_turns:
                start, stop = token_offsets[turn : turn + 2]
            if start < stop:
                pairs = [(label.act, case) for case in label.cases if case in case_ids]
                pairs_by_range.setdefault((start, stop), []).extend(pairs)

        scopes = sorted(pairs_by_range)
        starts, stops = np.array(scopes, np.int32).reshape(-1, 2).T
        scope_ids = np.arange(len(scopes), dtype=np.int32)
        sizes = collect_ints(len(pairs_by_range[scope]) for scope in scopes)
        pairs = [pair for scope in scopes for pair in pairs_by_range[scope]]
        case_mask = np.zeros((len(scopes), len(cases)), bool)
        case_mask[np.repeat(scope_ids, sizes), collect_ints(case_ids[c] for _, c in pairs)] = True
        return cls(
            starts,
            fill_ranges(len(batch.tokens), starts, stops, scope_ids),
            case_mask,
            compute_offsets(sizes),
            hash_strings(f"{act} {case}" for act, case in pairs),
        )


def _list_labelled_ranges(
    batch: TokenBatch, decoded: DecoderOutput | None
) -> list[tuple[int, int, int, Label]]:
    """Return (turn index, start token, stop token, label) for each label of the output."""
    spans, labels = find_labelled_segments(batch)
    columns = [column.tolist() for column in spans]
    ranges = [(*span, label) for *span, [label] in zip(*columns, labels, strict=True)]
    for turn, segments in batch.spanless_segments.items():
        ranges += [(turn, SPANLESS, SPANLESS, s.label) for s in segments if s.label]
    if decoded is not None:
        arcs = decoded.best
        is_output = needs_prediction(
            batch, arcs.turn, np.append(batch.segment_ids, [-1])[arcs.start]
        )
        *columns, label_ids = (column[is_output].tolist() for column in arcs[:4])
        ranges += zip(*columns, map(decoded.labels.__getitem__, label_ids), strict=True)
    return ranges
