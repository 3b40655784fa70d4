"""A batch of dialogues as a sequence of events: the label id and speaker id of each segment."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from fsdialog.arrays import Bools, Ints, collect_ints, compute_group_ids, compute_offsets
from fsdialog.batch.dialogues import DialogueBatch, assign_ids, assign_speaker_ids, iterate_batches
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Label, Segment, Turn, count_label_sources
from fsdialog.errors import InputError

log = logging.getLogger(__name__)

LEVELS = ("act", "frame", "case")
NO_LABELS_MESSAGE = "the corpus has no labels; add them with `fsdialog label`"
PLACEHOLDER_SEGMENT = (
    Segment()
)  # The row of a dialogue's start, or of a turn with text but no segments.
_START_TURN = Turn("", "", [PLACEHOLDER_SEGMENT])


@dataclass(frozen=True)
class EventTable:
    """One row per segment, preceded in each dialogue by a start row.

    Attributes
    ----------
    offsets : dialogue `d` has the rows `offsets[d]:offsets[d + 1]`.
    label_ids : for each row, an index into `labels`, or -1.
    speaker_ids : for each row, an index into `speakers`, or -1 in a start row.
    predicted_count : the number of labels that are model predictions.
    """

    offsets: Ints
    labels: list[Label]
    label_ids: Ints
    speakers: list[str]
    speaker_ids: Ints
    predicted_count: int

    def __len__(self) -> int:
        return len(self.label_ids)

    @cached_property
    def dialogue_ids(self) -> Ints:
        return compute_group_ids(self.offsets)

    @cached_property
    def last_rows(self) -> Ints:
        return self.offsets[1:] - 1

    @cached_property
    def label_counts(self) -> Ints:
        return np.bincount(self.label_ids + 1, minlength=len(self.labels) + 1)[1:].astype(np.int32)

    def map_labels(self, values: Iterable[int]) -> Ints:
        """Return `values[label_id]` for each row, or -1 if the row has no label."""
        return collect_ints([*values, -1])[self.label_ids]

    def get_next_values(self, values: Ints, end: int) -> Ints:
        """Return `values[row + 1]` for each row, or `end` for the last row of a dialogue."""
        shifted = np.roll(values, -1)
        shifted[self.last_rows] = end
        return shifted


class EventBatch:
    """The `events` of several dialogues, with the turn and the segment of each row.

    Segments with spans are in text order, and spanless ones keep their positions in the list.

    Attributes
    ----------
    turns : all turns, with a placeholder at the start of each dialogue.
    start_turn_indices : for each dialogue, the index of that placeholder; then `len(turns)`.
    turn_offsets : turn `t` has the rows `turn_offsets[t]:turn_offsets[t + 1]`, none if it is empty.
    segments, turn_ids : for each row, its segment and its index in `turns`.
    """

    def __init__(self, dialogues: Sequence[Dialogue], level: str) -> None:
        self.dialogues, batch = dialogues, DialogueBatch(dialogues)
        self.turns = [turn for dialogue in dialogues for turn in (_START_TURN, *dialogue.turns)]
        groups = [t.segments if len(t.segments) == 1 else _sort_segments(t) for t in self.turns]
        self.segments = [segment for group in groups for segment in group]
        self.turn_offsets = compute_offsets(collect_ints(map(len, groups)))
        self.turn_ids = compute_group_ids(self.turn_offsets)
        self.start_turn_indices = compute_offsets(np.diff(batch.dialogue_offsets) + 1)

        triples, triple_ids = assign_ids(map(attrgetter("act", "frames", "cases"), self.segments))
        labels, label_ids = assign_ids(
            [
                None,
                *(
                    act and truncate_label(Label.from_names(act, *rest), level)
                    for act, *rest in triples
                ),
            ]
        )
        speakers, speaker_ids = batch.speakers
        self.events = EventTable(
            offsets=self.turn_offsets[self.start_turn_indices],
            labels=[label for label in labels if label],
            label_ids=label_ids[1:][triple_ids] - 1,
            speakers=speakers,
            speaker_ids=np.insert(speaker_ids, batch.dialogue_offsets[:-1], -1)[self.turn_ids],
            predicted_count=count_label_sources(self.segments).predicted,
        )

    @cached_property
    def is_turn_start(self) -> Bools:
        """A Boolean mask of the rows that start a turn."""
        return np.diff(self.turn_ids, prepend=-1) > 0

    @cached_property
    def precedes_empty_turn(self) -> Bools:
        """A Boolean mask of the rows that immediately precede an empty turn."""
        return np.diff(self.turn_ids, append=len(self.turns)) > 1

    @cached_property
    def is_spanless(self) -> Bools:
        """A Boolean mask of the rows whose segment has no span."""
        return np.array([segment.span is None for segment in self.segments])

    def extract_texts(self) -> list[str]:
        """Return the text from the start of each row's span to the start of the next row's.

        It is empty if either row is spanless, but a turn's last row extends to the end of the turn.
        """
        starts = collect_ints(segment.span[0] if segment.span else 0 for segment in self.segments)
        turn_texts = [self.turns[turn].text for turn in self.turn_ids.tolist()]
        ends = np.where(self.is_spanless, 0, np.roll(starts, -1))
        ends = np.where(np.roll(self.is_turn_start, -1), collect_ints(map(len, turn_texts)), ends)
        rows = zip(turn_texts, starts.tolist(), ends.tolist(), strict=True)
        return [text[start:end] for text, start, end in rows]


def truncate_label(label: Label, level: str) -> Label:
    """Return `label` without the levels that follow `level` in LEVELS."""
    return label if level == "case" else Label(label.act, label.frames if level == "frame" else ())


def check_level(level: str) -> None:
    if level not in LEVELS:
        raise InputError(f"unknown level {level!r}; choose from {', '.join(LEVELS)}")


class SystematicSample:
    """A systematic sample (every n-th dialogue) of a stream, of at most about `limit` segments.

    `seen_count` is the number of dialogues that the stream has had so far.
    """

    def __init__(self, limit: int) -> None:
        self.dialogues: list[Dialogue] = []
        self.seen_count = 0
        self._limit, self._row_count, self._step = limit, 0, 1

    def extend(self, dialogues: Sequence[Dialogue]) -> None:
        """Sample the next `dialogues`, and double the step while the limit is exceeded."""
        selected = dialogues[-self.seen_count % self._step :: self._step]
        self.seen_count += len(dialogues)
        self.dialogues += selected
        self._row_count += _count_rows(selected)
        while self._row_count > self._limit and len(self.dialogues) > 1:
            self.dialogues, self._step = self.dialogues[::2], 2 * self._step
            self._row_count = _count_rows(self.dialogues)


def collect_events(
    dialogues: Iterable[Dialogue], level: str, sample: SystematicSample
) -> EventTable:
    """Return the events of a corpus, which is read in batches that also extend `sample`."""
    tables = [EventBatch([], level).events]  # An empty table, so that there is always one.
    for batch in iterate_batches(dialogues):
        sample.extend(batch)
        tables.append(EventBatch(batch, level).events)
    labels, label_ids = assign_ids([label for table in tables for label in table.labels])
    speakers, speaker_ids = assign_speaker_ids([name for t in tables for name in t.speakers])
    return EventTable(
        offsets=compute_offsets(np.concatenate([np.diff(table.offsets) for table in tables])),
        labels=labels,
        label_ids=_remap_ids([(len(t.labels), t.label_ids) for t in tables], label_ids),
        speakers=speakers,
        speaker_ids=_remap_ids([(len(t.speakers), t.speaker_ids) for t in tables], speaker_ids),
        predicted_count=sum(table.predicted_count for table in tables),
    )


def require_labels(events: EventTable) -> None:
    """Raise InputError if `events` has no labels, and log the proportion of predicted ones."""
    if not events.labels:
        raise InputError(NO_LABELS_MESSAGE)
    log_predicted_proportion(events.predicted_count, int(events.label_counts.sum()))


def log_predicted_proportion(predicted_count: int, label_count: int) -> None:
    if predicted_count:
        counts = f"{predicted_count:,} of the {label_count:,} labels"
        log.info("%s (%.1f%%) are model predictions", counts, 100 * predicted_count / label_count)


def compute_text_order(turn: Turn) -> list[int] | None:
    """Return the indices of `turn.segments` in row order, or None if already sorted."""
    spans = [segment.span for segment in turn.segments if segment.span]
    if spans == sorted(spans):
        return None
    by_span = iter(sorted((s.span, index) for index, s in enumerate(turn.segments) if s.span))
    return [next(by_span)[1] if s.span else index for index, s in enumerate(turn.segments)]


def list_row_segments(turn: Turn) -> list[Segment]:
    """Return the segments of `turn`, or PLACEHOLDER_SEGMENT if it has text but no segments."""
    return turn.segments or ([PLACEHOLDER_SEGMENT] if turn.text.strip() else [])


def _sort_segments(turn: Turn) -> list[Segment]:
    order = compute_text_order(turn) if turn.segments else None
    return [turn.segments[index] for index in order] if order else list_row_segments(turn)


def _count_rows(dialogues: Sequence[Dialogue]) -> int:
    return sum([len(t.segments) or 1 for d in dialogues for t in d.turns], len(dialogues))


def _remap_ids(parts: list[tuple[int, Ints]], global_ids: Ints) -> Ints:
    """Concatenate the local ids of `parts` as global ids, and preserve -1.

    Each part is (vocabulary size, local ids). `global_ids` maps the concatenated vocabularies.
    """
    mappings = np.split(global_ids, np.cumsum([size for size, _ in parts[:-1]], dtype=int))
    pairs = zip(mappings, parts, strict=True)
    return np.concatenate([np.append(mapping, np.int32(-1))[ids] for mapping, (_, ids) in pairs])
