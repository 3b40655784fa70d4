"""Evaluation of a linker."""

from collections import Counter

import numpy as np

from fsdialog.arrays import Array
from fsdialog.corpus import Dialogue
from fsdialog.evaluation.provenance import (
    build_signature,
    count_training_overlap,
    format_overlap_notes,
)
from fsdialog.linking.linker import Linker, collect_gold_links, is_gold_link
from fsdialog.metrics.bootstrap import Estimate, RatioStatistic, estimate_intervals
from fsdialog.metrics.confidence import compute_auroc, compute_calibration_error
from fsdialog.reporting.tables import Report, ReportTable

_TITLES = {
    "error": "Error rate of targets, given the responses",
    "baseline_error": "Baseline error rate: the last segment of another speaker",
    "precision": "Precision of predicted links, with responses detected",
    "recall": "Recall of gold links, with responses detected",
    "type_accuracy": "Type accuracy of the correct links",
}


class LinkingReport(Report, kw_only=True):
    """Linking scores, in percent, over the `dialogues` that have gold links.

    A response with several gold links is correct if any one of them is predicted.
    """

    dialogues: int
    responses: int
    seen_in_training: int
    scores: dict[str, Estimate]
    calibration_error: float | None
    auroc: float | None
    signature: str

    def build_sections(self) -> list[ReportTable | str]:
        rows = [(_TITLES[name], *score.format_cells()) for name, score in self.scores.items()]
        title = f"{self.responses:,} responses in {self.dialogues:,} dialogues with links"
        notes = format_overlap_notes(self.seen_in_training, self.dialogues)
        if self.auroc is not None:
            notes.append(
                f"Confidence: calibration error {self.calibration_error:.3f}, "
                f"AUROC {self.auroc:.3f}."
            )
        table = ReportTable(title, ("Score", "%", "95% interval"), rows)
        return [table, *notes, f"Signature: {self.signature}"]


def evaluate_linker(model: Linker, dialogues: list[Dialogue], *, seed: int = 0) -> LinkingReport:
    """Score the links that `model` predicts from the gold segments and acts of `dialogues`."""
    scored_dialogues, batch, gold = collect_gold_links(dialogues)
    model.check_acts(Counter(line.act for line in batch.rows))

    def count_by_dialogue(rows: Array) -> Array:
        return np.bincount(batch.dialogue_ids[rows], minlength=len(scored_dialogues))

    responses = np.unique(gold.responses)
    response_counts = count_by_dialogue(responses)
    errors, baseline_errors = (
        count_by_dialogue(responses[~is_gold_link(gold, responses, targets)])
        for targets in (
            model.predict_targets(batch, responses).targets,
            batch.find_other_speaker_rows()[responses],
        )
    )
    links = model.predict_links(batch)
    is_correct = is_gold_link(gold, links.responses, links.targets)
    typed_links = set(zip(*gold, strict=True))
    is_type_correct = np.array([link in typed_links for link in zip(*links[:3], strict=True)], bool)
    correct_counts = count_by_dialogue(links.responses[is_correct])
    statistics = {
        "error": RatioStatistic(errors, response_counts),
        "baseline_error": RatioStatistic(baseline_errors, response_counts),
        "precision": RatioStatistic(correct_counts, count_by_dialogue(links.responses)),
        "recall": RatioStatistic(correct_counts, response_counts),
        "type_accuracy": RatioStatistic(
            count_by_dialogue(links.responses[is_type_correct]), correct_counts
        ),
    }
    return LinkingReport(
        dialogues=len(scored_dialogues),
        responses=len(responses),
        seen_in_training=count_training_overlap(model, scored_dialogues),
        scores=estimate_intervals(statistics, seed),
        calibration_error=(
            compute_calibration_error(links.confidences, is_correct) if len(is_correct) else None
        ),
        auroc=compute_auroc(links.confidences, is_correct),
        signature=build_signature(dialogues, seed=seed, model=model),
    )
