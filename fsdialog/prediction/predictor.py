"""The base class of the prediction methods."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import ClassVar

from msgspec import field

from fsdialog.batch.dialogues import iterate_batches
from fsdialog.batch.events import log_predicted_proportion
from fsdialog.batch.speaker_classes import SpeakerClassifier
from fsdialog.corpus import Dialogue, Label
from fsdialog.corpus.speakers import normalise_speaker, warn_unknown_speaker
from fsdialog.modelfile import Model
from fsdialog.prediction.flow import FlowCounts
from fsdialog.prediction.inventory import PredictorInventory
from fsdialog.prediction.live import PredictionContext
from fsdialog.prediction.scoring import BatchScorer, PredictionBatch
from fsdialog.threads import map_ordered


class Predictor(Model, kw_only=True):
    """A model of the next label and speaker. A subclass implements `train` and `create_scorer`."""

    task: ClassVar[str] = "predict"

    inventory: PredictorInventory
    speaker_classes: SpeakerClassifier = field(name="voices")
    flow: FlowCounts

    @abstractmethod
    def create_scorer(self, batch: PredictionBatch) -> BatchScorer:
        """Return the functions that predict labels and speakers in `batch`."""

    def begin(self, roles: Mapping[str, str] | None = None) -> PredictionContext:
        """Start a live dialogue.

        Parameters
        ----------
        roles : mapping of str to str, optional
            The model's role for each speaker name. By default, roles are inferred.

        Returns
        -------
        PredictionContext
            The empty dialogue prefix.
        """
        score_dialogue = partial(self._score_dialogue, self.speaker_classes.get_role_ids(roles))
        return PredictionContext(inventory=self.inventory, score_dialogue=score_dialogue)

    def list_labels(self) -> list[Label]:
        """Return the labels seen in training."""
        return list(self.inventory.labels)

    def map_batches[Result](
        self,
        function: Callable[[PredictionBatch], Result],
        dialogues: Iterable[Dialogue],
        roles: Mapping[str, str] | None,
        threads: int | None,
    ) -> Iterator[Result]:
        """Yield `function` of each batch of `dialogues`. Log inferred roles and label sources."""
        role_ids = self.speaker_classes.get_role_ids(roles)

        def process_batch(batch_dialogues: list[Dialogue]) -> tuple[PredictionBatch, Result]:
            batch = PredictionBatch(batch_dialogues, self.inventory, self.speaker_classes, role_ids)
            return batch, function(batch)

        label_count, predicted_count, has_warned = 0, 0, False
        for batch, result in map_ordered(process_batch, iterate_batches(dialogues), threads):
            label_count += int(batch.events.label_counts.sum())
            predicted_count += batch.events.predicted_count
            if batch.role_states and not has_warned:
                has_warned = True
                names = (s for s in batch.events.speakers if normalise_speaker(s) not in role_ids)
                warn_unknown_speaker(self.speaker_classes.roles, next(names), "acts")
            yield result
        log_predicted_proportion(predicted_count, label_count)

    def _score_dialogue(self, role_ids: Mapping[str, int], dialogue: Dialogue) -> BatchScorer:
        return self.create_scorer(
            PredictionBatch([dialogue], self.inventory, self.speaker_classes, role_ids)
        )
