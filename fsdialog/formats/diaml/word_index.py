"""Word tokenisation for the formats that store a segment as a list of word ids."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise

from fsdialog.corpus import Dialogue, Segment
from fsdialog.corpus.functional import TurnSpan, get_turn_spans
from fsdialog.formats.assembly import UNSPACED_LETTERS

_WORD = re.compile(rf"[^\s{UNSPACED_LETTERS}]+|[{UNSPACED_LETTERS}]")


class WordIndex:
    """The words of `dialogue`, split at spaces and at segment, word and `extra_spans` boundaries.

    `words` holds (turn index, start, end) in order, and `segments` holds (turn index, segment).
    """

    def __init__(self, dialogue: Dialogue, extra_spans: Iterable[TurnSpan] = ()) -> None:
        self._turns = turns = dialogue.turns
        self.segments = [(index, s) for index, turn in enumerate(turns) for s in turn.segments]
        boundaries = [{offset for word in turn.words for offset in word.span} for turn in turns]
        spans = [span for index, s in self.segments for span in get_turn_spans(s, turns, index)]
        for turn_index, *offsets in (*spans, *extra_spans):
            if 0 <= turn_index < len(turns):
                boundaries[turn_index].update(offsets)
        self.words: list[TurnSpan] = [
            (turn_index, *match.span())
            for turn_index, turn in enumerate(turns)
            for start, end in pairwise(sorted({0, len(turn.text), *boundaries[turn_index]}))
            for match in _WORD.finditer(turn.text, start, end)
        ]

    def find_words(self, spans: list[TurnSpan]) -> list[int]:
        """Return the indices of the words within `spans`, in order."""
        indices: list[int] = []
        for turn_index, *offsets in sorted(spans):
            indices += range(*(bisect_left(self.words, (turn_index, offset)) for offset in offsets))
        return indices

    def find_segment_words(self, turn_index: int, segment: Segment) -> list[int]:
        """Return the indices of the words of `segment`, or [] if it has no span."""
        spans = get_turn_spans(segment, self._turns, turn_index) if segment.span else []
        return self.find_words(spans)
