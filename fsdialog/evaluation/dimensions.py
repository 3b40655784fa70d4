"""The report of `evaluate` for functional segments."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from fsdialog.evaluation.provenance import format_overlap_notes
from fsdialog.metrics.bootstrap import Estimate, estimate_intervals, merge_statistics
from fsdialog.metrics.confidence import compute_calibration_error
from fsdialog.metrics.dimensions import DimensionComparison
from fsdialog.reporting.tables import Report, ReportTable, format_nonzero_counts

_TITLES = {
    "dser": "DSER",
    "der": "DER",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "word_accuracy": "Word accuracy",
    "word_baseline": "Baseline",
}


class FunctionCounts(Struct):
    reference: int
    predicted: int
    right: int


class DimensionScores(Struct, kw_only=True):
    """The scores of one dimension, or of all dimensions pooled (then `functions` is empty)."""

    reference_segments: int
    predicted_segments: int
    scores: dict[str, Estimate]
    calibration_error: float | None
    functions: dict[str, FunctionCounts]


class MultidimensionalScores(Struct, kw_only=True):
    """The scores pooled over all dimensions, and those of each dimension."""

    overall: DimensionScores
    each: dict[str, DimensionScores]

    def build_tables(self) -> Iterator[ReportTable | str]:
        metrics = list(self.overall.scores)
        rows = [
            (
                dimension,
                f"{result.reference_segments:,}",
                *(
                    result.scores[key].format_cells()[0] if key in result.scores else "-"
                    for key in metrics
                ),
            )
            for dimension, result in [*self.each.items(), ("(all)", self.overall)]
        ]
        header = ("Dimension", "Segments", *(_TITLES[key] for key in metrics))
        yield ReportTable("By dimension, %", header, rows)
        if "word_accuracy" in metrics:
            yield (
                "A segment is correct if it has exactly the reference's words and label. A word is "
                "correct if it has the reference's function, or none where that has none. The "
                "baseline assigns the majority class to every word."
            )
        yield "--json has intervals, and counts for each function."


def summarise_dimensions(
    comparisons: Mapping[str, DimensionComparison], given_boundaries: bool, seed: int
) -> MultidimensionalScores:
    """Score `comparisons` by accuracy if `given_boundaries`, or else by segmentation metrics."""

    def pool_scores(group: Sequence[DimensionComparison], by_function: bool) -> DimensionScores:
        statistics = merge_statistics(
            [comparison.compute_statistics() for comparison in group], sum
        )
        reported = {k: s for k, s in statistics.items() if (k == "accuracy") == given_boundaries}
        confidences = np.concatenate([comparison.confidences for comparison in group])
        is_correct = np.concatenate([comparison.is_correct for comparison in group])
        mask, counts = ~np.isnan(confidences), group[0].name_counts
        functions = (counts.reference | counts.predicted).most_common() if by_function else []
        return DimensionScores(
            reference_segments=int(statistics["recall"].denominators.sum()),
            predicted_segments=int(statistics["precision"].denominators.sum()),
            scores=estimate_intervals(reported, seed),
            calibration_error=(
                compute_calibration_error(confidences[mask], is_correct[mask])
                if mask.any()
                else None
            ),
            functions={name: FunctionCounts(*(c[name] for c in counts)) for name, _ in functions},
        )

    return MultidimensionalScores(
        overall=pool_scores(list(comparisons.values()), by_function=False),
        each={name: pool_scores([c], by_function=True) for name, c in comparisons.items()},
    )


class DimensionsReport(Report, kw_only=True):
    """The report for a corpus with only functional segments. `scores` pools the dimensions."""

    dialogues: int
    skipped_model_labels: int
    seen_in_training: int
    scores: dict[str, Estimate]
    dimensions: MultidimensionalScores
    signature: str

    def build_sections(self) -> list[ReportTable | str]:
        overall = self.dimensions.overall
        skipped = {"Predicted labels in the gold corpus, skipped": self.skipped_model_labels}
        return [
            f"Dialogues: {self.dialogues:,}. Functional segments: {overall.predicted_segments:,} "
            f"predicted against {overall.reference_segments:,} in the reference.",
            *format_nonzero_counts(skipped),
            *format_overlap_notes(self.seen_in_training, self.dialogues),
            *self.dimensions.build_tables(),
            f"Signature: {self.signature}",
        ]
