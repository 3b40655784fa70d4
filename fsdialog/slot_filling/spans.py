"""Character spans in turns: splitting text at them, and converting them to token ranges."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

import numpy as np

from fsdialog.arrays import Ints, collect_ints, compute_group_ids, compute_offsets, find_indices
from fsdialog.batch.arcs import ValueSpans
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Span
from fsdialog.text.tokens import Tokens


def split_text(text: str, boundaries: Iterable[int]) -> list[str]:
    """Return the substrings of `text` between consecutive `boundaries`."""
    return [text[start:end] for start, end in pairwise(boundaries)]


def find_token_ranges(
    tokens: Tokens, spans_by_turn: Sequence[Sequence[Span]]
) -> tuple[Ints, Ints, Ints]:
    """Return the turn index, start token and stop token of each span in `spans_by_turn`."""
    turn_ids = compute_group_ids(compute_offsets(list(map(len, spans_by_turn))))
    offsets = collect_ints(chain.from_iterable(chain.from_iterable(spans_by_turn)))
    starts, stops = tokens.count_tokens_before(np.repeat(turn_ids, 2), offsets).reshape(-1, 2).T
    return turn_ids, starts, stops


def find_marked_values(batch: TokenBatch) -> ValueSpans:
    """Return the `values` of `batch` as disjoint token ranges in text order.

    Of overlapping values, the leftmost longest is returned.
    """
    cases = [value.case for turn in batch.turns for value in turn.values]
    spans = [[value.span for value in turn.values] for turn in batch.turns]
    _, starts, stops = find_token_ranges(batch.tokens, spans)
    indices = find_indices(starts < stops)
    indices = indices[np.lexsort((-stops[indices], starts[indices]))]
    previous_stops = np.maximum.accumulate(np.append([0], stops[indices]))[:-1]
    indices = indices[starts[indices] >= previous_stops]
    return ValueSpans(starts[indices], stops[indices], [cases[i] for i in indices.tolist()])
