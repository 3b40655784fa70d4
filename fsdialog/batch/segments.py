"""A batch of dialogues as a list of segment records, for the analyses and the linker."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fsdialog.arrays import Ints, collect_ints, compute_offsets
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.batch.events import NO_LABELS_MESSAGE, list_row_segments
from fsdialog.batch.word_features import hash_word_feature
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Segment, Turn, count_label_sources
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.errors import InputError
from fsdialog.text.tokens import Tokens, tokenise_texts

SegmentPosition = tuple[
    int, int
]  # The index of a turn in its dialogue, and of a segment in that turn.


class SegmentRow(NamedTuple):
    """A segment, or a turn that has text but no segments. `speaker` is normalised."""

    position: SegmentPosition
    turn: Turn
    segment: Segment
    speaker: str
    act: str | None

    @property
    def text(self) -> str:
        """The text of the segment's span, or of the whole turn if it has no span."""
        span = self.segment.span
        return self.turn.text if span is None else self.turn.text[span[0] : span[1]]


def list_segment_rows(dialogue: Dialogue) -> list[SegmentRow]:
    """Return a row for each segment of `dialogue`, in the order of the segment lists."""
    return [
        SegmentRow((turn_index, index), turn, segment, normalise_speaker(turn.speaker), segment.act)
        for turn_index, turn in enumerate(dialogue.turns)
        for index, segment in enumerate(list_row_segments(turn))
    ]


def replace_segments(
    dialogue: Dialogue, replacements: Mapping[SegmentPosition, Segment]
) -> Dialogue:
    """Return a copy of `dialogue` with the segments at the positions in `replacements` replaced."""
    turns = list(dialogue.turns)
    for index in {turn_index for turn_index, _ in replacements}:
        segments = [replacements.get((index, i), s) for i, s in enumerate(turns[index].segments)]
        turns[index] = replace(turns[index], segments=segments)
    return replace(dialogue, turns=turns)


class SegmentBatch(DialogueBatch):
    """Dialogue `d` has `dialogue_rows[d]`, which equals `rows[offsets[d]:offsets[d + 1]]`."""

    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        super().__init__(dialogues)
        self.dialogue_rows = list(map(list_segment_rows, dialogues))
        self.rows = list(chain.from_iterable(self.dialogue_rows))
        self.offsets = compute_offsets(collect_ints(map(len, self.dialogue_rows)))

    @cached_property
    def tokens(self) -> Tokens:
        """The tokens of the rows. Row `i` is text `i`."""
        return tokenise_texts([row.text for row in self.rows])

    @cached_property
    def stem_ids(self) -> Ints:
        """For each token, the id of its five-character prefix."""
        keys = hash_word_feature(self.tokens, "prefix5")
        return np.unique(keys, return_inverse=True)[1].astype(np.int32)


def count_labels(rows: Iterable[SegmentRow]) -> tuple[int, int]:
    """Return the counts of labelled and predicted `rows`; raise InputError if none is labelled."""
    counts = count_label_sources(row.segment for row in rows)
    if not counts.total:
        raise InputError(NO_LABELS_MESSAGE)
    return counts.total, counts.predicted


def format_prediction_notes(predicted_count: int, label_count: int) -> list[str]:
    """Return a report's note on the proportion of predicted labels, or [] if there are none."""
    if not predicted_count:
        return []
    return [f"{predicted_count / label_count:.1%} of the labels are a model's."]
