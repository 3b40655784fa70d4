"""The input and output of every prediction method: an encoded batch, queries, and a scorer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Bools, Doubles, Ints, find_indices
from fsdialog.batch.events import PLACEHOLDER_SEGMENT, EventBatch
from fsdialog.batch.speaker_classes import SpeakerClassifier
from fsdialog.corpus import Dialogue
from fsdialog.prediction.inventory import PredictorInventory

MAX_TABLE_SIZE = 1 << 20  # The number of probabilities that are computed at once.


class LabelQueries(NamedTuple):
    """Requests for the distribution of the next label, given a history and the next speaker."""

    history_rows: Ints  # The last row of each history.
    speaker_ids: Ints  # Indices into `events.speakers`. Any other value is a new speaker.
    speaker_class_ids: Ints
    starts_turn: Bools

    def select_rows(self, indices: slice | Ints) -> LabelQueries:
        return LabelQueries._make(column[indices] for column in self)


class PredictionBatch:
    """A batch of dialogues, with each row's label, act and speaker class as a predictor's ids."""

    def __init__(
        self,
        dialogues: Sequence[Dialogue],
        inventory: PredictorInventory,
        speaker_classes: SpeakerClassifier,
        role_ids: Mapping[str, int],
    ) -> None:
        self.inventory, self.speaker_classes, self.role_ids = inventory, speaker_classes, role_ids
        self.event_batch = EventBatch(dialogues, inventory.level)
        self.events = self.event_batch.events
        self.speaker_class_ids, self.role_states = speaker_classes.assign_classes(
            self.events, role_ids
        )
        self.label_ids = inventory.encode_labels(self.events)
        self.act_ids = inventory.encode_acts(self.events)

    def find_segment_rows(self) -> Ints:
        return find_indices(
            np.array([s is not PLACEHOLDER_SEGMENT for s in self.event_batch.segments])
        )

    def create_queries(self, rows: Ints) -> LabelQueries:
        """Return the queries that predict the labels of `rows`."""
        starts_turn = self.event_batch.is_turn_start[rows]
        return LabelQueries(
            rows - 1, self.events.speaker_ids[rows], self.speaker_class_ids[rows], starts_turn
        )


class BatchScorer(NamedTuple):
    """A prediction method applied to `batch`. No result depends on rows after its history.

    `predict_labels` maps queries to probabilities [query, label]. `predict_speakers` maps history
    rows to probabilities [row, speaker class], with a last column for the end of the dialogue.
    """

    batch: PredictionBatch
    predict_labels: Callable[[LabelQueries], Doubles]
    predict_speakers: Callable[[Ints], Doubles]

    def split_range(self, count: int) -> list[slice]:
        """Split `range(count)` into slices whose probability tables fit MAX_TABLE_SIZE."""
        row_size = len(self.batch.inventory) * len(self.batch.speaker_classes)
        step = max(1, MAX_TABLE_SIZE // row_size)
        return [slice(start, start + step) for start in range(0, count, step)]

    def format_predictions(
        self, queries: LabelQueries
    ) -> Iterator[tuple[dict[str, float], dict[str, float]]]:
        """Yield the `expected` and `expected_labels` dictionaries of each of `queries`."""
        inventory = self.batch.inventory
        for chunk in self.split_range(len(queries.history_rows)):
            probs = self.predict_labels(queries.select_rows(chunk))
            yield from zip(
                inventory.format_acts(probs), inventory.format_top_labels(probs), strict=True
            )
