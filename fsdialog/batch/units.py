"""Decoding units: words with their attached punctuation, which a labeller cannot split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fsdialog.arrays import (
    Array,
    Bools,
    Bytes,
    Floats,
    Ints,
    collect_ints,
    fill_ranges,
    find_indices,
)
from fsdialog.batch.tokens import BoundaryConstraint, TokenBatch
from fsdialog.caching import cached_property

SIMD_WIDTH = 16  # The number of float32 lanes that the kernels process at once.


def compute_padded_width(width: int) -> int:
    """Return `width` rounded up to a multiple of SIMD_WIDTH."""
    return -(-width // SIMD_WIDTH) * SIMD_WIDTH


@dataclass(frozen=True)
class Units:
    """The units of a `TokenBatch`. Gap `i` precedes unit `i`, and one more gap follows the last.

    Attributes
    ----------
    token_offsets : unit `i` has the tokens `token_offsets[i]:token_offsets[i + 1]`.
    turn_ids : for each unit, the index of its turn.
    edges : for each gap, its BoundaryConstraint.
    turn_starts, new_speakers, dialogue_starts : for each gap, 1 or 0.
    masks : for each unit, the row of `allowed` that applies to a segment which starts there.
    allowed : [mask, padded act], 1 or 0. Row 0 allows every act, and row `a + 1` only act `a`.
    """

    batch: TokenBatch
    token_offsets: Ints
    turn_ids: Ints
    edges: Bytes
    turn_starts: Bytes
    new_speakers: Bytes
    dialogue_starts: Bytes
    masks: Ints
    allowed: Floats

    def __len__(self) -> int:
        return len(self.turn_ids)

    @classmethod
    def from_batch(
        cls, batch: TokenBatch, acts: Sequence[str] = (), *, joins_matches: bool = False
    ) -> Units:
        """Group the tokens of `batch`. `acts` names the columns of `allowed`.

        With `joins_matches`, a category match is one unit, unless a given boundary splits it.
        """
        is_attached = batch.is_attached
        if joins_matches:
            starts, stops, _ = batch.category_matches
            ids = fill_ranges(len(batch.tokens), starts, stops, collect_ints(range(len(starts))))
            is_attached = is_attached | ((ids >= 0) & (ids == np.roll(ids, -1)))
        offsets = compute_unit_offsets(
            is_attached & (batch.boundary_constraints != BoundaryConstraint.BOUNDARY)
        )
        last_tokens = offsets[1:] - 1
        turn_ids = batch.tokens.text_ids[last_tokens]
        dialogue_starts = mark_changes(batch.turn_dialogues[turn_ids])
        segment_masks, turn_masks, allowed = _build_act_masks(batch, acts)
        masks = segment_masks[batch.segment_ids[last_tokens]]
        return cls(
            batch,
            offsets,
            turn_ids,
            edges=np.append(
                np.uint8(BoundaryConstraint.BOUNDARY), batch.boundary_constraints[last_tokens]
            ),
            turn_starts=mark_changes(turn_ids),
            new_speakers=mark_changes(batch.speakers[1][turn_ids]) | dialogue_starts,
            dialogue_starts=dialogue_starts,
            masks=np.where(masks > 0, masks, turn_masks[turn_ids])
            if batch.spanless_segments
            else masks,
            allowed=allowed,
        )

    def find_unit_indices(self, token_indices: Ints) -> Ints:
        """Return the indices of the units that start at `token_indices`."""
        return np.searchsorted(self.token_offsets, token_indices).astype(np.int32)

    @cached_property
    def boundary_levels(self) -> Bytes:
        """For each gap, 1 for a new turn, 2 for a new speaker, 3 for a new dialogue, else 0."""
        return self.turn_starts + self.new_speakers + self.dialogue_starts

    @cached_property
    def dialogue_offsets(self) -> Ints:
        return self.find_unit_indices(self.batch.tokens.offsets[self.batch.dialogue_offsets])

    @cached_property
    def symbols(self) -> list[str]:
        """The distinct case-folded tokens, followed by the category names in brackets."""
        categories = self.batch.categories.categories
        return [*self.batch.tokens.words, *(f"[{category.name}]" for category in categories)]

    @cached_property
    def symbol_ids(self) -> Ints:
        """For each unit, the index in `symbols` of its category, else its word or punctuation."""
        tokens, categories = self.batch.tokens, self.batch.token_categories
        ids = np.where(categories < 0, tokens.word_ids, len(tokens.words) + categories)
        priorities = np.where(tokens.is_word | (categories >= 0), len(self.symbols) + ids, ids)
        return np.maximum.reduceat(priorities, self.token_offsets[:-1]) % len(self.symbols)

    def hide_annotation(self, *, boundaries: bool) -> Units:
        """Return a copy without the given acts and, if `boundaries`, without given boundaries."""
        edges = (
            self.turn_starts * np.uint8(BoundaryConstraint.BOUNDARY) if boundaries else self.edges
        )
        return replace(self, edges=edges, masks=np.zeros_like(self.masks))


def compute_unit_offsets(is_attached: Bools) -> Ints:
    """Return the token offsets of the units, from the per-token mask `is_attached`."""
    return np.append(np.int32(0), find_indices(~is_attached) + 1)


def mark_changes(values: Array) -> Bytes:
    """Return, for each gap of `values`, 1 if its neighbours differ or it is at either end."""
    changes = np.ones(len(values) + 1, np.uint8)
    changes[1:-1] = values[1:] != values[:-1]
    return changes


def _build_act_masks(batch: TokenBatch, acts: Sequence[str]) -> tuple[Ints, Ints, Floats]:
    """Return the mask of each given segment (then 0, for the id -1), of each turn, and `allowed`.

    A turn whose spanless segments all have known acts gets a mask that allows only those acts.
    """
    act_ids: dict[str | None, int] = {act: index for index, act in enumerate(acts)}
    segment_masks = collect_ints([*(act_ids.get(s.act, -1) + 1 for s in batch.given_segments), 0])
    fixed_sets = [act_ids.values(), *([act_id] for act_id in act_ids.values())]
    set_masks: dict[frozenset[int], int] = {}
    turn_masks = np.zeros(len(batch.turns), np.int32)
    for turn, segments in batch.spanless_segments.items():
        if all(segment.act in act_ids for segment in segments):
            act_set = frozenset(act_ids[segment.act] for segment in segments)
            turn_masks[turn] = set_masks.setdefault(act_set, len(fixed_sets) + len(set_masks))
    allowed = np.zeros(
        (len(fixed_sets) + len(set_masks), compute_padded_width(len(acts))), np.float32
    )
    for mask, columns in enumerate([*fixed_sets, *set_masks]):
        allowed[mask, list(columns)] = 1
    return segment_masks, turn_masks, allowed
