"""Evaluation of a next-act predictor."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from fsdialog.arrays import Array, compute_group_ids, compute_offsets, find_indices
from fsdialog.corpus import Dialogue, collect_segments, count_label_sources
from fsdialog.errors import InputError
from fsdialog.evaluation.provenance import (
    build_signature,
    count_training_overlap,
    format_overlap_notes,
)
from fsdialog.metrics.bootstrap import Estimate, RatioStatistic, estimate_intervals
from fsdialog.metrics.confidence import compute_auroc, compute_calibration_error
from fsdialog.metrics.prediction import PredictionOutcomes
from fsdialog.prediction.outcomes import compute_outcomes
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.scoring import PredictionBatch
from fsdialog.reporting.tables import Report, ReportTable, format_nonzero_counts

_DIGITS = {"perplexity": 3, "accuracy": 1, "top_3": 1}
_TITLES = ("Perplexity", "Top 1, %", "Top 3, %")


class PredictionCounts(Struct, kw_only=True):
    """Counts of the scored data. `unseen_acts` counts segments whose act was not in training."""

    dialogues: int
    segments: int
    unseen_acts: int
    unseen_labels: int
    skipped_model_labels: int
    synthetic_labels: int
    seen_in_training: int


class SpeakerPredictionScores(Struct):
    segments: int
    scores: dict[str, Estimate]


class PredictionReport(Report, kw_only=True):
    """Prediction metrics: `scores` for the act, and `label_scores` for the whole label."""

    counts: PredictionCounts
    scores: dict[str, Estimate]
    label_scores: dict[str, Estimate] | None
    speakers: dict[str, SpeakerPredictionScores]
    calibration_error: float
    auroc: float | None
    signature: str

    def build_sections(self) -> list[ReportTable | str]:
        def format_scores(scores: dict[str, Estimate]) -> list[str]:
            return [scores[name].format_text(digits) for name, digits in _DIGITS.items()]

        counts = self.counts
        levels = {"Speech act": self.scores, "Whole label": self.label_scores}
        level_rows = [(name, *format_scores(scores)) for name, scores in levels.items() if scores]
        rows = [(n, f"{s.segments:,}", *format_scores(s.scores)) for n, s in self.speakers.items()]
        notes = {
            "Acts not seen in training, which count as errors": counts.unseen_acts,
            "Whole labels not seen in training": counts.unseen_labels if self.label_scores else 0,
            "Predicted labels, used as history but not scored": counts.skipped_model_labels,
            "Synthetic labels used as gold": counts.synthetic_labels,
        }
        title = f"Predictions of {counts.segments:,} segments in {counts.dialogues:,} dialogues"
        auroc = "" if self.auroc is None else f", AUROC {self.auroc:.3f}"
        return [
            *format_overlap_notes(counts.seen_in_training, counts.dialogues),
            ReportTable(f"{title}, with 95% intervals", ("Level", *_TITLES), level_rows),
            ReportTable("Speech acts by speaker", ("Speaker", "Segments", *_TITLES), rows),
            f"The most probable act: calibration error {self.calibration_error:.3f}{auroc}.",
            *format_nonzero_counts(notes),
            f"Signature: {self.signature}",
        ]


def evaluate_predictor(
    model: Predictor,
    gold: list[Dialogue],
    *,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> PredictionReport:
    """Score the prediction of `model` for each segment of `gold`, given the preceding segments."""
    acts, labels, speaker_classes, dialogue_ids = _compute_outcomes(model, gold, roles, threads)

    def estimate_scores(
        outcomes: PredictionOutcomes, ids: Array = dialogue_ids
    ) -> dict[str, Estimate]:
        return estimate_intervals(outcomes.compute_statistics(ids, len(gold)), seed)

    sources = count_label_sources(collect_segments(gold))
    masks = {
        name: speaker_classes == index for index, name in enumerate(model.speaker_classes.names)
    }
    return PredictionReport(
        counts=PredictionCounts(
            dialogues=len(gold),
            segments=len(dialogue_ids),
            unseen_acts=int((acts.ranks < 0).sum()),
            unseen_labels=int((labels.ranks < 0).sum()),
            skipped_model_labels=sources.predicted,
            synthetic_labels=sources.synthetic,
            seen_in_training=count_training_overlap(model, gold),
        ),
        scores=estimate_scores(acts),
        label_scores=estimate_scores(labels) if model.inventory.has_levels else None,
        speakers={
            name: SpeakerPredictionScores(
                int(mask.sum()), estimate_scores(acts.select_rows(mask), dialogue_ids[mask])
            )
            for name, mask in masks.items()
            if mask.any()
        },
        calibration_error=compute_calibration_error(acts.confidences, acts.ranks == 0),
        auroc=compute_auroc(acts.confidences, acts.ranks == 0),
        signature=build_signature(gold, seed=seed, model=model, roles=dict(roles or {})),
    )


def compute_headline_statistics(
    model: Predictor, gold: list[Dialogue], *, threads: int | None = None
) -> dict[str, RatioStatistic]:
    """Return the statistics of `model` on `gold` that `benchmark` compares."""
    acts, _, _, dialogue_ids = _compute_outcomes(model, gold, None, threads)
    return acts.compute_statistics(dialogue_ids, len(gold))


def _compute_outcomes(
    model: Predictor, gold: list[Dialogue], roles: Mapping[str, str] | None, threads: int | None
) -> tuple[PredictionOutcomes, PredictionOutcomes, Array, Array]:
    """Return each gold segment's act outcome, label outcome, speaker class and dialogue index."""

    def score_batch(
        batch: PredictionBatch,
    ) -> tuple[PredictionOutcomes, PredictionOutcomes, Array, Array]:
        rows = find_indices(np.array([segment.is_gold for segment in batch.event_batch.segments]))
        sizes = np.bincount(batch.events.dialogue_ids[rows], minlength=len(batch.events.last_rows))
        return (
            *compute_outcomes(model, batch, model.create_scorer(batch), rows),
            batch.speaker_class_ids[rows],
            sizes,
        )

    results = list(model.map_batches(score_batch, gold, roles, threads))
    if not any(sizes.any() for *_, sizes in results):
        raise InputError(
            "the gold corpus has no labels, or only a model's predictions; "
            "label or verify some of its segments"
        )
    acts, labels, speaker_classes, sizes = zip(*results, strict=True)
    dialogue_ids = compute_group_ids(compute_offsets(np.concatenate(sizes)))
    return (
        PredictionOutcomes.concatenate_batches(acts),
        PredictionOutcomes.concatenate_batches(labels),
        np.concatenate(speaker_classes),
        dialogue_ids,
    )
