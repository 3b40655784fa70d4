"""Spans of tokens within the turns of a `TokenBatch`."""

from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Array, Ints, expand_ranges
from fsdialog.batch.tokens import TokenBatch


class TokenSpans(NamedTuple):
    """Span `s` has the tokens `start[s]:stop[s]` of the turn `turn[s]`. Spans may overlap."""

    turn: Ints
    start: Ints
    stop: Ints

    @classmethod
    def from_turns(cls, batch: TokenBatch, turns: Ints) -> TokenSpans:
        return cls(turns, batch.tokens.offsets[turns], batch.tokens.offsets[turns + 1])

    def take(self, selection: Array) -> TokenSpans:
        return TokenSpans(*(column[selection] for column in self))

    def concatenate(self, other: TokenSpans) -> TokenSpans:
        return TokenSpans(*map(np.concatenate, zip(self, other, strict=True)))

    def expand_tokens(self) -> tuple[Ints, Ints]:
        """Return the span index and the token index of every token of every span."""
        return expand_ranges(self.start, self.stop)
