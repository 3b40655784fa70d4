"""Review session state: the edited corpus, its predictions and the review queue."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from fsdialog.arrays import compute_offsets
from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.errors import FsdialogError, InputError
from fsdialog.review.assistant import Assistant
from fsdialog.review.journal import Edit, Saved
from fsdialog.review.queue import ReviewQueue
from fsdialog.review.replay import Replay, TurnLocation, build_edit, replace_turn, replay_edits
from fsdialog.review.store import Store
from fsdialog.review.turns import (
    SegmentEdit,
    apply_segment_edits,
    extract_labelling,
    extract_manual_labelling,
    list_editable_segments,
    needs_review,
    reapply_edit,
)

LEVELS = ("act", "frames", "cases")


class StaleError(FsdialogError):
    """An error raised when a turn was modified after the page displayed it."""


class Session:
    """The state of a review. A turn id is the index of a turn in the whole corpus.

    Requests hold `lock`. `reload`, `save` and `predict_labels` hold it only briefly, and one thread
    at a time may run them.
    """

    dialogues: list[Dialogue]
    """The content to save. Dialogues are immutable, so a copy of the list is a snapshot."""
    queue: ReviewQueue
    names: dict[str, Counter[str]]
    """The frequency of each name, by level."""
    displaced_edits: dict[int, list[Segment]]
    contested: dict[int, int]
    orphaned_edits: list[Edit]

    def __init__(self, store: Store, assistant: Assistant) -> None:
        self.store = store
        self.assistant = assistant
        self.lock = threading.RLock()
        self.revision = 0
        """Incremented whenever the displayed content may have changed."""
        self.loads = 0
        """Incremented whenever the turn ids may have changed."""
        self.is_saved = True
        self.last_edit_time = 0.0
        self.corrections_by_turn: dict[int, bool] = {}
        """For each reviewed turn, oldest first: whether its prediction was corrected."""
        self.untrained_turns: set[int] = set()
        """The ids of the turns reviewed since the last training."""
        self.predicted_names = _count_names([])
        self._changed: set[int] = set()
        """The ids of the turns whose spans or labels were corrected, not only accepted."""
        self.reload()

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def locate_turn(self, turn_id: int) -> TurnLocation:
        if not 0 <= turn_id < len(self):
            raise StaleError
        dialogue = int(np.searchsorted(self.offsets, turn_id, "right")) - 1
        return dialogue, turn_id - int(self.offsets[dialogue])

    def get_stored_turn(self, turn_id: int) -> Turn:
        dialogue, index = self.locate_turn(turn_id)
        return self.dialogues[dialogue].turns[index]

    def get_displayed_turn(self, turn_id: int) -> Turn:
        """Return turn `turn_id`, with the latest predictions for spans with no manual label."""
        turn = self.get_stored_turn(turn_id)
        if not needs_review(turn):
            return turn
        if turn.segments == self._prediction_inputs[turn_id].segments:
            return self._predictions[turn_id]
        if turn_id in self._edited and all(segment.act for segment in list_editable_segments(turn)):
            return turn
        return self._complete_turn(turn_id, turn)

    def _complete_turn(self, turn_id: int, turn: Turn) -> Turn:
        dialogue, index = self.locate_turn(turn_id)
        return self.assistant.complete_turn(self.dialogues[dialogue], index, turn)

    def compute_version(self, turn_id: int) -> str:
        """Hash the identity and manual labels of turn `turn_id`, for optimistic locking."""
        (dialogue, index), turn = self.locate_turn(turn_id), self.get_stored_turn(turn_id)
        labels = extract_manual_labelling(turn.segments)
        content = repr((self.dialogues[dialogue].id, index, turn.text, labels))
        return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()

    def edit(self, turn_id: int, version: str, segment_edits: Sequence[SegmentEdit]) -> int | None:
        """Apply `segment_edits` to turn `turn_id`. Return the edit id, or None for a no-op."""
        if version != self.compute_version(turn_id):
            raise StaleError
        stored, shown = self.get_stored_turn(turn_id), self.get_displayed_turn(turn_id)
        turn = apply_segment_edits(stored, segment_edits)
        if any(segment_edit.moved for segment_edit in segment_edits):
            turn = self._complete_turn(turn_id, turn)
        if turn.segments == stored.segments and turn_id not in self.contested:
            return None
        if extract_labelling(turn.segments) != extract_labelling(shown.segments):
            self._changed.add(turn_id)
        return self._record_edit(turn_id, turn.segments)

    def undo(self, edit_id: int) -> tuple[int, int]:
        """Record the inverse of edit `edit_id`. Return the turn id and the new edit id."""
        turn_id = self._find_edited_turn(edit_id)
        edit = self.store.journal.edits[edit_id]
        turn = self.get_stored_turn(turn_id)
        if extract_manual_labelling(turn.segments) != extract_manual_labelling(edit.after):
            raise InputError(
                f"cannot undo edit {edit_id}: a later edit changed the turn; edit it directly"
            )
        self._changed.discard(turn_id)
        return turn_id, self._record_edit(
            turn_id, reapply_edit(turn, edit.after, edit.before).segments
        )

    def _find_edited_turn(self, edit_id: int) -> int:
        if edit_id not in self._edit_locations:
            raise InputError(f"cannot undo edit {edit_id}: its turn is no longer in the file")
        dialogue, index = self._edit_locations[edit_id]
        return int(self.offsets[dialogue]) + index

    def _record_edit(self, turn_id: int, segments: list[Segment]) -> int:
        journal, location = self.store.journal, self.locate_turn(turn_id)
        journal.append(build_edit(self.dialogues, location, segments))
        edit_id = len(journal.edits) - 1
        self._edit_locations[edit_id] = location
        self._edited.add(turn_id)

        old = self.get_stored_turn(turn_id)
        turn = replace(old, segments=segments, alternatives=[])
        self.dialogues[location[0]] = replace_turn(self.dialogues[location[0]], location[1], turn)
        for level, names in _count_names([old]).items():
            self.names[level] -= names
        for level, names in _count_names([turn]).items():
            self.names[level] += names
        self.contested.pop(turn_id, None)
        self.displaced_edits.pop(turn_id, None)
        self.queue.needs_review[turn_id] = needs_review(turn)
        self.corrections_by_turn.pop(turn_id, None)
        self.untrained_turns.discard(turn_id)
        if not needs_review(turn):
            self.untrained_turns.add(turn_id)
            if any(s.is_automatic for s in self._predictions[turn_id].segments):
                self.corrections_by_turn[turn_id] = turn_id in self._changed
        self.is_saved, self.last_edit_time = False, time.monotonic()
        self.revision += 1
        return edit_id

    def reload(self) -> None:
        """Reload the corpus file, and replay the journal edits that are missing from it."""
        dialogues = self.store.load()
        with self.lock:
            journal = self.store.journal
            self._apply_replay(replay_edits(dialogues, journal.edits, journal.saved))

    def _apply_replay(self, result: Replay) -> None:
        self.dialogues, self.orphaned_edits, self._edit_locations = (
            result.dialogues,
            result.orphaned_edits,
            result.edit_locations,
        )
        self.offsets = compute_offsets([len(dialogue.turns) for dialogue in self.dialogues])
        starts = self.offsets.tolist()
        self.displaced_edits = {
            starts[d] + t: edit for (d, t), edit in result.displaced_edits.items()
        }
        self.contested = {starts[d] + t: edit for (d, t), edit in result.contested.items()}
        turns = [turn for dialogue in self.dialogues for turn in dialogue.turns]
        self.total = sum(bool(turn.segments or turn.text.strip()) for turn in turns)
        self.names = _count_names(turns)
        self.queue = ReviewQueue(turns, self.contested)
        self._prediction_inputs = self._predictions = turns
        self._edited: set[int] = set()
        """The ids of the turns edited since the last predictions."""
        self.corrections_by_turn, self._changed = {}, set()
        self.restored = result.restored
        self.is_saved = not result.restored
        self.loads += 1
        self.revision += 1

    def save(self) -> None:
        """Save the corpus, unless the file has changed externally since `reload`."""
        with self.lock:
            dialogues, edits = list(self.dialogues), len(self.store.journal.edits)
            contested = tuple(self.contested.values())
        if (digest := self.store.save(dialogues)) is not None:
            with self.lock:
                self.store.journal.append(Saved(edits, digest, contested))
                self.is_saved = edits == len(self.store.journal.edits)

    def predict_labels(self, *, retrain: bool) -> None:
        """Predict labels and rebuild the queue, retraining the model first if `retrain`."""
        with self.lock:
            dialogues, trained_on = list(self.dialogues), set(self.untrained_turns)
            edits, urgent = len(self.store.journal.edits), set(self.contested)
        predictions = (self.assistant.retrain if retrain else self.assistant.predict_labels)(
            dialogues
        )
        prediction_inputs = [turn for dialogue in dialogues for turn in dialogue.turns]
        # A labeller may add a prediction to a reviewed turn, or drop those of an unreviewed one.
        predictions = [
            new if needs_review(new) and needs_review(old) else old
            for old, new in zip(prediction_inputs, predictions, strict=True)
        ]
        queue, self.predicted_names = ReviewQueue(predictions, urgent), _count_names(predictions)
        with self.lock:
            later_edited_turns = set(
                map(self._find_edited_turn, range(edits, len(self.store.journal.edits)))
            )
            for turn_id in later_edited_turns:
                queue.needs_review[turn_id] = self.queue.needs_review[turn_id]
            self.queue, self._predictions, self._prediction_inputs = (
                queue,
                predictions,
                prediction_inputs,
            )
            self._edited = later_edited_turns
            if retrain:
                self.untrained_turns -= trained_on
            self.revision += 1

    def needs_predictions(self) -> bool:
        """Return whether most turns that need review have no prediction."""
        open_turn_ids = np.flatnonzero(self.queue.needs_review).tolist()
        predicted_count = sum(
            any(s.is_automatic for s in self._predictions[turn_id].segments)
            for turn_id in open_turn_ids
        )
        return 2 * predicted_count < len(open_turn_ids)


def _count_names(turns: Sequence[Turn]) -> dict[str, Counter[str]]:
    segments = [s for turn in turns for s in turn.segments if s.act and s.dimension is None]
    acts = Counter(s.act or "" for s in segments)
    frames = Counter(name for s in segments for name in s.frames)
    cases = Counter(name for s in segments for name in s.cases)
    return dict(zip(LEVELS, (acts, frames, cases), strict=True))
