"""A tokenised batch of dialogues, with its given segments and boundary constraints."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import chain

import numpy as np

from fsdialog._ext.boundaries import CONSTRAINT_VALUES, constrain_boundaries
from fsdialog.arrays import Bools, Ints, collect_ints, fill_ranges, find_indices
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Segment
from fsdialog.text.categories import Categories
from fsdialog.text.matching import CategoryMatches
from fsdialog.text.tokens import tokenise_texts


class BoundaryConstraint(IntEnum):
    """Whether a segment boundary between two tokens is optional, required or forbidden."""

    FREE, BOUNDARY, JOINED = CONSTRAINT_VALUES


class TokenBatch(DialogueBatch):
    """The tokens of several dialogues. Turn `i` of the batch is text `i` of `tokens`.

    Every dimensionless segment of the dialogues is "given": a target in training, and a constraint
    in decoding. Segments that name a dimension are ignored.

    Attributes
    ----------
    given_segments : the segments whose span contains a token, in text order.
    given_starts, given_stops : the token range of each given segment.
    spanless_segments : the segments without a span, by turn index.
    segment_ids : for each token, its index in `given_segments`, or -1.
    boundary_constraints : for each token, the BoundaryConstraint after it.
    is_attached : for each token, whether it and the next are one unit, as in `yes,` or `¿Quiere`.
    """

    def __init__(self, dialogues: Sequence[Dialogue], categories: Categories) -> None:
        super().__init__(dialogues)
        self.categories = categories
        self.spanless_segments: dict[int, list[Segment]] = {}
        segments, segment_turns = [], []
        for turn_index, turn in enumerate(self.turns):
            for segment in turn.segments:
                if segment.dimension is None and segment.span is None:
                    self.spanless_segments.setdefault(turn_index, []).append(segment)
                elif segment.dimension is None:
                    segments.append(segment)
                    segment_turns.append(turn_index)
        cuts = (
            np.repeat(collect_ints(segment_turns), 2),
            collect_ints(chain(*[segment.span or () for segment in segments])),
        )
        self.tokens = tokens = tokenise_texts([turn.text for turn in self.turns], cuts)

        starts, stops = tokens.count_tokens_before(*cuts).reshape(-1, 2).T
        order = find_indices(starts < stops)
        order = order[np.argsort(starts[order], kind="stable")]
        self.given_segments = [segments[index] for index in order.tolist()]
        ids = np.arange(len(order), dtype=np.int32)
        self.segment_ids = fill_ranges(len(tokens), starts[order], stops[order], ids)
        self.is_attached, self.boundary_constraints = constrain_boundaries(
            tokens.offsets, tokens.is_word, tokens.is_opening, self.segment_ids
        )

        # The kernel has extended the given segments over their attached punctuation.
        offsets = np.append(
            np.int32(0), find_indices(self.boundary_constraints == BoundaryConstraint.BOUNDARY) + 1
        )
        is_given = self.segment_ids[offsets[:-1]] >= 0
        self.given_starts, self.given_stops = offsets[:-1][is_given], offsets[1:][is_given]

        # A span that contains no token still separates its neighbours.
        preceding = stops[(starts == stops) & (stops > 0)] - 1
        self.boundary_constraints[preceding[self.segment_ids[preceding] < 0]] = (
            BoundaryConstraint.BOUNDARY
        )

    @cached_property
    def has_act(self) -> Bools:
        """A mask of the given segments that have an act, plus a final False for the id -1."""
        return np.array([*(segment.act is not None for segment in self.given_segments), False])

    @cached_property
    def category_matches(self) -> CategoryMatches:
        """The token spans that match a word category."""
        return self.categories.find_matches(self.tokens)

    @cached_property
    def token_categories(self) -> Ints:
        """For each token, the index of its category, or -1."""
        return fill_ranges(len(self.tokens), *self.category_matches)
