"""The report of `benchmark`."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from fsdialog.evaluation.labelling_report import METRIC_TITLES
from fsdialog.metrics.bootstrap import Estimate
from fsdialog.reporting.tables import Report, ReportTable, format_nonzero_counts

MIN_DIALOGUES_FOR_SIGNIFICANCE = 10  # With fewer, bootstrap intervals are much too narrow.


class MethodResult(Struct, kw_only=True):
    """One method's scores, pooled over the folds, and its mean resource usage per fold.

    `leads` holds its paired difference in the ranking metric from each lower-ranked method.
    """

    scores: dict[str, Estimate]
    leads: dict[str, Estimate]
    train_seconds: float
    test_seconds: float
    model_bytes: int


class CurvePoint(Struct):
    train_dialogues: int
    scores: dict[str, Estimate]


class LearningCurve(Struct, kw_only=True):
    """Scores by training set size. `last_gain` is the score difference of the last two sizes."""

    method: str
    points: list[CurvePoint]
    last_gain: Estimate | None


class BenchmarkReport(Report, kw_only=True):
    """A comparison of one task's methods, ranked best first.

    `dialogues` counts the scored dialogues. `folds` is None with a test set. `digits` maps each
    metric to its printed decimal places, with the ranking metric first.
    """

    task: str
    dialogues: int
    folds: int | None
    unlabelled_dialogues: int
    skipped_model_labels: int
    synthetic_labels: int
    seen_in_training: int
    digits: dict[str, int]
    methods: dict[str, MethodResult]
    refusals: dict[str, str]
    curve: LearningCurve | None
    signature: str

    def build_sections(self) -> list[ReportTable | str]:
        protocol = f"in {self.folds} folds" if self.folds else "as a test set"
        notes = format_nonzero_counts(
            {
                "Dialogues without gold labels, skipped": self.unlabelled_dialogues,
                "Predicted labels, not used as gold": self.skipped_model_labels,
                "Synthetic labels used as gold, which inflate the scores": self.synthetic_labels,
                "Test dialogues also in training, which inflate the scores": self.seen_in_training,
            }
        )
        scores = [(name, *self._format_scores(r.scores)) for name, r in self.methods.items()]
        costs = [
            (name, f"{r.train_seconds:.2f}", f"{r.test_seconds:.2f}", f"{r.model_bytes / 1e6:.2f}")
            for name, r in self.methods.items()
        ]
        comparisons = [self._compare_methods(*pair) for pair in pairwise(self.methods)]
        return [
            "\n".join([f"Dialogues scored: {self.dialogues:,}, {protocol}.", *notes]),
            ReportTable("Scores, with 95% intervals", ("Method", *self._titles), scores),
            *(["\n".join(comparisons)] if comparisons else ()),
            ReportTable(
                "Costs of one model", ("Method", "Training, s", "Testing, s", "File, MB"), costs
            ),
            *(f"{method} rejected the corpus: {error}" for method, error in self.refusals.items()),
            *(self._describe_curve(self.curve) if self.curve else ()),
            f"Signature: {self.signature}",
        ]

    @property
    def _titles(self) -> list[str]:
        return [METRIC_TITLES.get(key) or key.replace("_", " ").capitalize() for key in self.digits]

    def _format_scores(self, scores: dict[str, Estimate]) -> list[str]:
        return [scores[name].format_text(digits) for name, digits in self.digits.items()]

    def _format_difference(self, difference: Estimate) -> str:
        return f"{self._titles[0]} by {difference.format_text(next(iter(self.digits.values())))}"

    def _compare_methods(self, better: str, worse: str) -> str:
        lead = self.methods[better].leads[worse]
        caveat = "" if (lead.low or 0) > 0 else ", which could be chance"
        if self.dialogues < MIN_DIALOGUES_FOR_SIGNIFICANCE:
            caveat = ", which could be chance with so few dialogues"
        return f"{better} leads {worse} in {self._format_difference(lead)}{caveat}."

    def _describe_curve(self, curve: LearningCurve) -> Iterator[ReportTable | str]:
        rows = [(f"{p.train_dialogues:,}", *self._format_scores(p.scores)) for p in curve.points]
        header = ("Training dialogues", *self._titles)
        yield ReportTable(f"Learning curve of {curve.method}", header, rows, 0)
        if curve.last_gain is None or self.dialogues < MIN_DIALOGUES_FOR_SIGNIFICANCE:
            yield "There are too few dialogues to draw a conclusion from. Label more."
            return
        advice = (
            "Labelling more should still help, with diminishing returns."
            if (curve.last_gain.low or 0) > 0
            else "That is no significant gain. Label more only if its upper bound is worth it."
        )
        yield (
            f"Going from {rows[-2][0]} to {rows[-1][0]} training dialogues improved "
            f"{self._format_difference(curve.last_gain)}. {advice}"
        )
