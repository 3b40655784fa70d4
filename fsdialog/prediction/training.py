"""The training data that all prediction methods share."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

from fsdialog.arrays import Bools, Ints, convert_to_ints
from fsdialog.batch.events import (
    EventTable,
    SystematicSample,
    check_level,
    collect_events,
    require_labels,
)
from fsdialog.batch.speaker_classes import SpeakerClassifier
from fsdialog.batch.splits import assign_folds
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue
from fsdialog.prediction.flow import FlowCounts
from fsdialog.prediction.inventory import PredictorInventory

ROLE_SAMPLE_SIZE = 50_000  # Roles are inferred from about this many segments.
FOLD_COUNT = 10


@dataclass(frozen=True)
class PredictorTrainingData:
    """A corpus without its text: its events, and the components that every predictor stores."""

    events: EventTable
    inventory: PredictorInventory
    speaker_classes: SpeakerClassifier
    flow: FlowCounts

    @classmethod
    def from_dialogues(cls, dialogues: Iterable[Dialogue], level: str) -> PredictorTrainingData:
        """Read `dialogues` once, as a stream, with labels truncated to `level`."""
        check_level(level)
        spanless_turns, row_count = array("i"), 0

        def record_spanless_turns(dialogue: Dialogue) -> Dialogue:
            """Record the start and stop rows of the turns of `dialogue` with spanless labels."""
            nonlocal row_count
            row_count += 1  # The start of a dialogue has a row.
            for turn in dialogue.turns:
                size = len(turn.segments) or bool(turn.text.strip())
                if size > 1 and any(s.span is None and s.act for s in turn.segments):
                    spanless_turns.extend((row_count, row_count + size))
                row_count += size
            return dialogue

        sample = SystematicSample(ROLE_SAMPLE_SIZE)
        events = collect_events(map(record_spanless_turns, dialogues), level, sample)
        require_labels(events)
        classes = SpeakerClassifier.fit(events, sample.dialogues)
        flow = FlowCounts.from_events(
            events, classes, convert_to_ints(spanless_turns).reshape(-1, 2)
        )
        return cls(events, PredictorInventory.from_events(events, level), classes, flow)

    @cached_property
    def speaker_class_ids(self) -> Ints:
        """The speaker class of each row of `events`."""
        return self.speaker_classes.assign_classes(
            self.events, self.speaker_classes.get_role_ids()
        )[0]


def select_held_out(dialogue_count: int, seed: int) -> Bools:
    """Return a random mask that selects 1 / FOLD_COUNT of `dialogue_count` for validation."""
    return assign_folds(range(dialogue_count), FOLD_COUNT, seed) == 0
