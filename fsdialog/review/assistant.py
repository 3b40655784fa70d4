"""The review page's model: label prediction, n-best alternatives and retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from fsdialog.api.models import resolve_model
from fsdialog.api.train import train
from fsdialog.corpus import SYNTHETIC, Dialogue, Segment, Turn
from fsdialog.corpus.fingerprints import compute_fingerprint, compute_text_fingerprint
from fsdialog.corpus.views import hide_labels
from fsdialog.labelling.crf.labeller import CrfLabeller
from fsdialog.labelling.labeller import Labeller
from fsdialog.review.turns import (
    compute_error_probability,
    extract_labelling,
    extract_manual_labelling,
    needs_review,
)

CONTEXT_TURNS = 6
"""The context on each side of a turn that is labelled alone."""
MAX_PSEUDO_LABELLED_TURNS = 4000
"""Pseudo-labels fill the training set up to this many turns."""
PSEUDO_LABEL_PROPORTION = 0.95
"""The proportion of predicted turns, most confident first, that may be pseudo-labels."""
MAX_ERROR_PROBABILITY = 0.4
"""Up to this error probability, a retrained model's prediction replaces the initial one."""


@dataclass
class Assistant:
    """A label predictor for the review page. Its predictions are not written to the corpus."""

    initial_model: Labeller | None = None
    training_data: Sequence[Dialogue] = ()
    """Additional labelled dialogues for retraining."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of `train`."""
    roles: Mapping[str, str] | None = None
    threads: int | None = None
    model: Labeller | None = field(init=False)

    def __post_init__(self) -> None:
        self.model = self.initial_model

    def predict_labels(self, dialogues: Sequence[Dialogue]) -> list[Turn]:
        """Return the turns of `dialogues` with predictions for all spans lacking manual labels."""
        return _list_turns(self._label(self.model, dialogues) if self.model else dialogues)

    def complete_turn(self, dialogue: Dialogue, index: int, turn: Turn, nbest: int = 0) -> Turn:
        """Return `turn` with predictions, using position `index` of `dialogue` as context."""
        if self.model is None:
            return turn
        before = dialogue.turns[max(0, index - CONTEXT_TURNS) : index]
        after = dialogue.turns[index + 1 : index + 1 + CONTEXT_TURNS]
        [labelled] = self._label(self.model, [Dialogue("", [*before, turn, *after])], nbest)
        return labelled.turns[len(before)]

    def predict_alternatives(self, dialogue: Dialogue, index: int, count: int) -> Turn:
        """Return turn `index` of `dialogue` with `count` n-best labellings, ignoring labels."""
        turn = dialogue.turns[index]
        if self.model is None:
            return turn
        [unlabelled] = hide_labels(Dialogue("", [turn])).turns
        return self.complete_turn(dialogue, index, unlabelled, count)

    def retrain(self, dialogues: Sequence[Dialogue]) -> list[Turn]:
        """Train on the manual labels of `dialogues`, and return all turns with new predictions.

        If the initial model's training corpus is unavailable, its most confident predictions serve
        as pseudo-labels. Otherwise training on only a few corrections would reduce accuracy.
        """
        missing_count = MAX_PSEUDO_LABELLED_TURNS - _count_labelled_turns(
            [*dialogues, *self.training_data]
        )
        initial = self._predict_with_first_model(dialogues) if missing_count > 0 else []
        pseudo_labels = _select_pseudo_labels(initial, missing_count)
        turns = (
            pseudo_labels.get(turn_id, turn) for turn_id, turn in enumerate(_list_turns(dialogues))
        )
        corpus = [replace(d, turns=[next(turns) for _ in d.turns]) for d in dialogues]
        labelled = [d for d in [*corpus, *self.training_data] if _has_gold(d)]
        self.model = resolve_model(train(labelled, threads=self.threads, **self.options), Labeller)
        predictions = self.predict_labels(dialogues)
        return (
            list(map(_choose_prediction, initial, predictions, strict=False))
            if pseudo_labels
            else predictions
        )

    def has_training_data(self, dialogues: Sequence[Dialogue]) -> bool:
        return any(
            _count_labelled_turns([dialogue]) for dialogue in [*self.training_data, *dialogues]
        )

    def _predict_with_first_model(self, dialogues: Sequence[Dialogue]) -> list[Turn]:
        """Predict `dialogues` with the initial model; return [] if its corpus is available."""
        if self.initial_model is None:
            return [] if self.training_data else _list_turns(dialogues)
        dialogues_by_key = {
            compute_key(dialogue): dialogue
            for dialogue in [*dialogues, *self.training_data]
            for compute_key in (compute_fingerprint, compute_text_fingerprint)
        }
        trained_on = [
            dialogues_by_key.get(key) for key in self.initial_model.provenance.fingerprints.tolist()
        ]
        # The same text may be present without its labels.
        if all(trained_on) and any(d and not any(map(needs_review, d.turns)) for d in trained_on):
            return []
        return _list_turns(self._label(self.initial_model, dialogues))

    def _label(
        self, model: Labeller, dialogues: Sequence[Dialogue], nbest: int = 0
    ) -> list[Dialogue]:
        roles = self.roles if model is self.initial_model else None
        threads = self.threads if len(dialogues) > 1 else 1
        labelled = model.label(dialogues, nbest=nbest, roles=roles, threads=threads)
        # Accepting a prediction should not bring spans into a corpus that is labelled without them.
        if isinstance(model, CrfLabeller) and model.segmental is None:
            return [replace(d, turns=list(map(_remove_spans, d.turns))) for d in labelled]
        return list(labelled)


def _remove_spans(turn: Turn) -> Turn:
    if extract_manual_labelling(turn.segments):
        return turn

    def strip_spans(segments: list[Segment]) -> list[Segment]:
        return [s if s.dimension else replace(s, span=None) for s in segments]

    others = [replace(other, segments=strip_spans(other.segments)) for other in turn.alternatives]
    return replace(turn, segments=strip_spans(turn.segments), alternatives=others)


def _list_turns(dialogues: Sequence[Dialogue]) -> list[Turn]:
    return [turn for dialogue in dialogues for turn in dialogue.turns]


def _has_gold(dialogue: Dialogue) -> bool:
    return any(segment.is_gold for turn in dialogue.turns for segment in turn.segments)


def _count_labelled_turns(dialogues: Sequence[Dialogue]) -> int:
    return sum(any(s.is_manual for s in turn.segments) for turn in _list_turns(dialogues))


def _select_pseudo_labels(turns: Sequence[Turn], missing_count: int) -> dict[int, Turn]:
    """Select pseudo-labelled `turns` by turn id, excluding duplicates of reviewed text."""
    reviewed = {turn.text for turn in turns if any(s.is_manual for s in turn.segments)}
    error_probabilities = {
        n: compute_error_probability(turn)
        for n, turn in enumerate(turns)
        if turn.text not in reviewed
    }
    predicted_ids = sorted(
        (n for n in error_probabilities if error_probabilities[n] < 1),
        key=error_probabilities.__getitem__,
    )
    return {
        n: replace(turns[n], segments=list(map(_mark_as_synthetic, turns[n].segments)))
        for n in sorted(predicted_ids[: int(PSEUDO_LABEL_PROPORTION * len(predicted_ids))])[
            :missing_count
        ]
    }


def _mark_as_synthetic(segment: Segment) -> Segment:
    """Mark the predicted `segment` as synthetic, so that it is trainable but not manual."""
    return replace(segment, source=SYNTHETIC) if segment.is_predicted else segment


def _choose_prediction(initial: Turn, new: Turn) -> Turn:
    """Return `initial` if it agrees with `new`, whose confidence is biased by training on it."""
    differ = extract_labelling(initial.segments) != extract_labelling(new.segments)
    return (
        new
        if differ
        and compute_error_probability(new)
        <= max(compute_error_probability(initial), MAX_ERROR_PROBABILITY)
        else initial
    )
