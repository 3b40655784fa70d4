"""A batch of dialogues as words, with the functional segment of each word in each dimension."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from fsdialog._ext.boundaries import constrain_boundaries
from fsdialog.arrays import (
    Array,
    Bools,
    Ints,
    collect_ints,
    compute_offsets,
    expand_ranges,
    find_indices,
)
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.batch.units import compute_unit_offsets, mark_changes
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Segment
from fsdialog.corpus.functional import TurnSpan, get_turn_spans
from fsdialog.text.tokens import tokenise_texts

# An annotation that covers this proportion of its turns' words is taken to cover all speech.
EXHAUSTIVE_PROPORTION = 0.75


class DimensionSegments(NamedTuple):
    """The `segments` of one dimension. `segment_ids` holds each word's index in them, or -1."""

    segments: list[Segment]
    segment_ids: Ints

    def count_words(self) -> Array:
        """Return the word count of each of `segments`."""
        return np.bincount(self.segment_ids + 1, minlength=len(self.segments) + 1)[1:]

    def find_first_words(self) -> Ints:
        """Return the index of each segment's first word, or the word count if it has none."""
        starts = np.full(len(self.segments) + 1, len(self.segment_ids), np.int32)
        np.minimum.at(starts, self.segment_ids, np.arange(len(self.segment_ids), dtype=np.int32))
        return starts[:-1]

    def compute_gold_mask(self) -> Bools:
        """Return a mask of the gold-labelled segments, plus a final False for the id -1."""
        return np.array([*(segment.is_gold for segment in self.segments), False])


class DimensionBatch(DialogueBatch):
    """The words of several dialogues, concatenated. A word includes its attached punctuation.

    Attributes
    ----------
    word_tokens, turn_ids : for each word, the index of its token and of its turn.
    starts, ends : for each word, its character span in the turn's text.
    span_tables : by dimension, the segments and a row (segment, turn, start, end) for each span.
    dimensions : by dimension, in alphabetical order, the segments aligned with the words.
    """

    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        super().__init__(dialogues)
        self.span_tables = tables = _build_span_tables(dialogues)
        rows = np.concatenate([np.zeros((0, 4), np.int32), *(rows for _, rows in tables.values())])
        cuts = np.repeat(rows[:, 1], 2), rows[:, 2:].ravel()
        self.tokens = tokens = tokenise_texts([turn.text for turn in self.turns], cuts)

        no_ids = np.full(len(tokens), -1, np.int32)
        is_attached, _ = constrain_boundaries(
            tokens.offsets, tokens.is_word, tokens.is_opening, no_ids
        )
        unit_offsets = compute_unit_offsets(is_attached)
        self.word_tokens = find_indices(tokens.is_word)
        next_units = unit_offsets.searchsorted(self.word_tokens, "right")
        self.turn_ids: Ints = tokens.text_ids[self.word_tokens]
        self.starts = tokens.starts[unit_offsets[next_units - 1]]
        self.ends = tokens.ends[unit_offsets[next_units] - 1]
        self.dimensions = {name: self._align_segments(*tables[name]) for name in sorted(tables)}

    def __len__(self) -> int:
        return len(self.turn_ids)

    def count_words_before(self, turns: Ints, positions: Ints) -> Ints:
        """Return the batch's word count before each character offset `positions` of `turns`."""
        return self.word_tokens.searchsorted(
            self.tokens.count_tokens_before(turns, positions)
        ).astype(np.int32)

    def get_segments(self, dimension: str) -> DimensionSegments:
        """Return the segments of `dimension`, which are empty if the batch lacks it."""
        return self.dimensions.get(dimension) or DimensionSegments(
            [], np.full(len(self), -1, np.int32)
        )

    def align_annotation(self, dialogues: Sequence[Dialogue]) -> dict[str, DimensionSegments]:
        """Return the segments of `dialogues` by dimension, aligned with this batch's words."""
        tables = _build_span_tables(dialogues)
        return {name: self._align_segments(*table) for name, table in tables.items()}

    def find_runs(self, *columns: Array) -> tuple[Ints, Ints]:
        """Return the start and stop of each run of words in one turn with constant `columns`."""
        offsets = find_indices(np.any([*map(mark_changes, (self.turn_ids, *columns))], axis=0))
        return offsets[:-1], offsets[1:]

    def iterate_spans(self, starts: Ints, stops: Ints) -> Iterator[TurnSpan]:
        """Yield (turn index in the batch, start, end) for each word range `starts:stops`."""
        columns = self.turn_ids[starts], self.starts[starts], self.ends[stops - 1]
        return zip(*(column.tolist() for column in columns), strict=True)

    def compute_annotated_mask(self, dimension: str) -> Bools:
        """Return a mask of the words with a gold label or no function in `dimension`."""
        aligned = self.get_segments(dimension)
        is_outside = (aligned.segment_ids < 0) & self.is_annotated[self.turn_ids]
        return aligned.compute_gold_mask()[aligned.segment_ids] | is_outside

    @cached_property
    def is_annotated(self) -> Bools:
        """For each turn, whether it was annotated, so that a missing label means no function.

        This holds for a turn with a gold label. It also holds for the unlabelled turns between two
        such turns, unless the dialogue has predictions or the annotator appears to skip turns.
        """
        is_gold, is_predicted = np.zeros((2, len(self)), np.bool_)
        for aligned in self.dimensions.values():
            is_gold |= aligned.compute_gold_mask()[aligned.segment_ids]
            flags = np.array([*(segment.is_predicted for segment in aligned.segments), False])
            is_predicted |= flags[aligned.segment_ids]
        is_labelled = np.bincount(self.turn_ids[is_gold], minlength=len(self.turns)) > 0
        dialogues, ranks = self.turn_dialogues, compute_offsets(is_labelled)
        bounds = ranks[self.dialogue_offsets]
        is_between = (ranks[1:] > bounds[dialogues]) & (ranks[:-1] < bounds[dialogues + 1])
        is_between &= ~np.isin(dialogues, dialogues[self.turn_ids[is_predicted]])
        word_count = is_labelled[self.turn_ids].sum()
        is_exhaustive = (
            len(self.dimensions) > 1 and is_gold.sum() >= EXHAUSTIVE_PROPORTION * word_count
        )
        is_sparse = word_count < EXHAUSTIVE_PROPORTION * is_between[self.turn_ids].sum()
        return is_labelled if is_exhaustive and is_sparse else is_labelled | is_between

    def _align_segments(self, segments: list[Segment], rows: Ints) -> DimensionSegments:
        starts, stops = (self.count_words_before(rows[:, 1], rows[:, side]) for side in (2, 3))
        row_ids, words = expand_ranges(starts, stops)
        # Only spanless segments can overlap. A word then belongs to the one that is listed last.
        segment_ids = np.full(len(self), -1, np.int32)
        np.maximum.at(segment_ids, words, rows[row_ids, 0])
        return DimensionSegments(segments, segment_ids)


def _build_span_tables(dialogues: Sequence[Dialogue]) -> dict[str, tuple[list[Segment], Ints]]:
    """Return each dimension's segments, and a row (segment, turn, start, end) for each span."""
    tables: dict[str, tuple[list[Segment], list[tuple[int, ...]]]] = defaultdict(lambda: ([], []))
    turn_offset = 0
    for dialogue in dialogues:
        for turn_index, turn in enumerate(dialogue.turns):
            for segment in turn.segments:
                if segment.dimension is not None:
                    segments, rows = tables[segment.dimension]
                    for index, start, end in get_turn_spans(segment, dialogue.turns, turn_index):
                        rows.append((len(segments), turn_offset + index, start, end))
                    segments.append(segment)
        turn_offset += len(dialogue.turns)
    return {
        name: (segments, collect_ints(chain.from_iterable(rows)).reshape(-1, 4))
        for name, (segments, rows) in tables.items()
    }
