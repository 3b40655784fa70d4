"""Assembly of filled templates: concatenates text pieces, and computes segment and value spans."""

from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np

from fsdialog.arrays import (
    Array,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
    expand_ranges,
)
from fsdialog.caching import cached_property
from fsdialog.corpus import SYNTHETIC, Dialogue, Label, Segment, Turn, Value
from fsdialog.modelfile import ModelComponent

NO_SPAN = -1


class AnnotationTable(ModelComponent):
    """The speakers, (label, dimension) pairs and cases that the ids in `TurnPieces` index."""

    speakers: tuple[str, ...]
    labels: tuple[tuple[Label, str | None], ...]
    cases: tuple[str, ...]

    @cached_property
    def label_columns(self) -> Array:
        """Object array of shape [4, label]: acts, frames, cases and dimensions."""
        cells = [cell for label, dimension in self.labels for cell in (*label, dimension)]
        return build_object_array(cells).reshape(-1, 4).T


class TurnPieces(NamedTuple):
    """Turns as flat arrays of text pieces and of segments, each with offsets by turn.

    `case_ids` has the case of each piece that is a value, and -1 for fixed text. `segment_bounds`
    has shape [segment, 2]: the start and stop piece within the turn, or NO_SPAN.
    """

    speaker_ids: Ints
    piece_offsets: Ints
    texts: Array
    case_ids: Ints
    segment_offsets: Ints
    label_ids: Ints
    segment_bounds: Ints


def build_object_array(items: Sequence[object]) -> Array:
    """Return `items` as a one-dimensional object array, which indexes strings without copying."""
    return np.fromiter(items, object, len(items))


def gather_groups(offsets: Ints, group_ids: Ints) -> tuple[Ints, Ints]:
    """Return the concatenated item indices of the groups `group_ids`, and their new offsets."""
    starts, stops = offsets[group_ids], offsets[group_ids + 1]
    return expand_ranges(starts, stops)[1], compute_offsets(stops - starts)


def assemble_turns(pieces: TurnPieces, table: AnnotationTable) -> Iterator[Turn]:
    """Return an iterator over the turns of `pieces`, with synthetic segments and values.

    Records are built lazily, which avoids garbage collection passes, and are never shared.
    """
    piece_texts = pieces.texts.tolist()
    character_offsets = compute_offsets(collect_ints(map(len, piece_texts)))
    turn_starts = character_offsets[pieces.piece_offsets]
    bounds = turn_starts.tolist()
    texts = map("".join(piece_texts).__getitem__, map(slice, bounds, bounds[1:], strict=False))

    turn_ids = compute_group_ids(pieces.segment_offsets)[:, None]
    piece_ids = pieces.piece_offsets[turn_ids] + pieces.segment_bounds
    has_span = pieces.segment_bounds[:, 0] != NO_SPAN
    span_columns = (character_offsets[piece_ids] - turn_starts[turn_ids])[has_span].T.tolist()
    span_iterators = build_object_array([repeat(None), zip(*span_columns, strict=True)])
    spans = map(next, span_iterators[has_span.astype(np.int8)].tolist())
    acts, frames, cases, dimensions = table.label_columns[:, pieces.label_ids].tolist()
    # Segment's positional fields: source, confidence, fixed_span and id.
    constants = map(repeat, (SYNTHETIC, None, False, None))
    segments = map(Segment, spans, acts, frames, cases, *constants, dimensions, strict=False)

    value_ids = np.flatnonzero(pieces.case_ids >= 0)
    shifts = turn_starts[compute_group_ids(pieces.piece_offsets)[value_ids]]
    starts, ends = (character_offsets[[value_ids, value_ids + 1]] - shifts).tolist()
    value_cases = build_object_array(table.cases)[pieces.case_ids[value_ids]].tolist()
    values = map(Value, value_cases, zip(starts, ends, strict=True), repeat(SYNTHETIC))

    return map(
        Turn,
        build_object_array(table.speakers)[pieces.speaker_ids].tolist(),
        texts,
        _split_items(segments, pieces.segment_offsets),
        _split_items(values, np.searchsorted(value_ids, pieces.piece_offsets)),
        strict=False,
    )


def assemble_dialogues(
    pieces: TurnPieces, table: AnnotationTable, turn_offsets: Array
) -> Iterator[Dialogue]:
    """Return an iterator over dialogues with empty ids, grouping turns by `turn_offsets`."""
    return map(Dialogue, repeat(""), _split_items(assemble_turns(pieces, table), turn_offsets))


def _split_items(items: Iterator[Any], offsets: Array) -> Iterator[list[Any]]:
    return map(list, map(islice, repeat(items), np.diff(offsets).tolist()))
