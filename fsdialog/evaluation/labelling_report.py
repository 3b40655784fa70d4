"""The report of `evaluate` for a labeller. Scores are percentages, and confidences are 0 to 1."""

from collections.abc import Iterator
from itertools import islice
from statistics import fmean

from msgspec import Struct

from fsdialog.evaluation.dimensions import MultidimensionalScores
from fsdialog.evaluation.provenance import format_overlap_notes
from fsdialog.metrics.bootstrap import Estimate
from fsdialog.metrics.labelling import NameCounts
from fsdialog.reporting.tables import (
    Report,
    ReportTable,
    format_nonzero_counts,
    format_number,
    format_truncation_note,
)

MAX_NAME_ROWS = 20
_METRICS = {
    "dser": ("DSER", "segments with wrong boundaries"),
    "der": ("DER", "segments with wrong boundaries or label"),
    "accuracy": ("Accuracy", "segments with the correct label"),
    "seg_wer": ("SegWER", "DSER, weighted by words"),
    "joint_wer": ("JointWER", "DER, weighted by words"),
    "daer": ("DAER", "edit distance of each turn's labels"),
    "turns_correct": ("Turns correct", "every label correct"),
    "turns_minor": ("Minor errors", "turns with correct acts and a wrong frame or case"),
    "turns_major": ("Major errors", "turns with a wrong act"),
    "precision": ("Precision", "of each turn's {units}"),
    "recall": ("Recall", "of each turn's {units}"),
    "f1": ("F1", "of each turn's {units}"),
}
METRIC_TITLES = {key: title for key, (title, _) in _METRICS.items()}
_SPEAKER_METRICS = ("dser", "der", "daer", "turns_correct", "f1")
_NAME_HEADER = ("Reference", "Predicted", "Precision", "Recall", "F1")


class LabellingCounts(Struct, kw_only=True):
    dialogues: int
    turns: int
    turns_as_sets: int
    unlabelled_turns: int
    reference_segments: int
    predicted_segments: int
    predicted_not_by_model: int
    skipped_model_labels: int
    skipped_dimension_labels: int
    synthetic_labels: int
    seen_in_training: int


class ConfidenceScores(Struct, kw_only=True):
    """Calibration and ranking metrics over the predicted segments that have a confidence."""

    mean: float
    accuracy: float
    calibration_error: float
    auroc: float | None
    wrong_turns_in_least_confident_fifth: float | None


class SpeakerLabellingScores(Struct, kw_only=True):
    turns: int
    scores: dict[str, float]


class NameScores(Struct):
    """The counts, precision, recall and F1 of one act, frame, case or whole label."""

    reference: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float

    @classmethod
    def from_counts(cls, reference: int, predicted: int, correct: int) -> NameScores:
        precision, recall = (100 * correct / n if n else None for n in (predicted, reference))
        return cls(reference, predicted, precision, recall, 200 * correct / (reference + predicted))

    def format_cells(self) -> list[str]:
        rates = map(format_number, (self.precision, self.recall, self.f1))
        return [f"{self.reference:,}", f"{self.predicted:,}", *rates]


class LevelScores(Struct, kw_only=True):
    """The scores at one label level. `names` is sorted by descending reference count."""

    overall: NameScores
    macro_f1: float
    names: dict[str, NameScores]

    @classmethod
    def from_counts(cls, counts: NameCounts) -> LevelScores:
        names = sorted(counts.reference | counts.predicted, key=lambda n: (-counts.reference[n], n))
        scores = {name: NameScores.from_counts(*(c[name] for c in counts)) for name in names}
        overall = NameScores.from_counts(*(counter.total() for counter in counts))
        return cls(overall=overall, macro_f1=fmean(s.f1 for s in scores.values()), names=scores)


class LabelConfusion(Struct):
    reference: str
    predicted: str
    count: int


class LabellingReport(Report, kw_only=True):
    """All labelling metrics. `scores` omits undefined ones, such as DER without spans."""

    counts: LabellingCounts
    scores: dict[str, Estimate]
    confidence: ConfidenceScores | None
    speakers: dict[str, SpeakerLabellingScores]
    levels: dict[str, LevelScores]
    confusions: list[LabelConfusion]
    dimensions: MultidimensionalScores | None = None
    signature: str = ""

    def build_sections(self) -> list[ReportTable | str]:
        counts = self.counts
        heading = (
            f"Dialogues: {counts.dialogues:,}. Turns scored: {counts.turns:,}. Segments: "
            f"{counts.predicted_segments:,} predicted against {counts.reference_segments:,} in "
            f"the reference ({counts.predicted_segments / counts.reference_segments - 1:+.1%})."
        )
        notes = format_nonzero_counts(
            {
                "Turns with spanless labels, compared as sets": counts.turns_as_sets,
                "Turns without gold labels, skipped": counts.unlabelled_turns,
                "Predicted labels in the gold corpus, skipped": counts.skipped_model_labels,
                "Gold labels that name a dimension, skipped": counts.skipped_dimension_labels,
                "Synthetic labels used as gold": counts.synthetic_labels,
                "Scored labels not marked as predictions": counts.predicted_not_by_model,
            }
        )
        return [
            "\n".join([heading, *notes]),
            *format_overlap_notes(counts.seen_in_training, counts.dialogues),
            *self._build_summary_tables(),
            *self._build_name_tables(),
            *(self.dimensions.build_tables() if self.dimensions else ()),
            f"Signature: {self.signature}",
        ]

    def _build_summary_tables(self) -> Iterator[ReportTable]:
        # With only acts, there are no minor errors, and every incorrect turn is a major error.
        has_only_acts = len(self.levels) == 1
        units = "acts" if has_only_acts else "(act, frame, case) triples"
        rows: list[tuple[str, ...]] = [
            (METRIC_TITLES[key], _METRICS[key][1].format(units=units), *estimate.format_cells())
            for key, estimate in self.scores.items()
            if not (has_only_acts and key in ("turns_minor", "turns_major"))
        ]
        yield ReportTable("Scores", ("Score", "Meaning", "%", "95% interval"), rows, 2)
        if confidence := self.confidence:
            error_recall = format_number(confidence.wrong_turns_in_least_confident_fifth)
            rows = [
                ("Mean confidence", format_number(confidence.mean, 3)),
                ("Accuracy of the predicted segments", format_number(confidence.accuracy, 3)),
                ("Calibration error", format_number(confidence.calibration_error, 3)),
                ("AUROC", format_number(confidence.auroc, 3)),
                ("% of the wrong turns that are in the least confident fifth", error_recall),
            ]
            yield ReportTable("Confidence", ("Measure", "Value"), rows)
        keys = [key for key in _SPEAKER_METRICS if key in self.scores]
        rows = [
            (speaker, f"{result.turns:,}", *(format_number(result.scores.get(key)) for key in keys))
            for speaker, result in self.speakers.items()
        ]
        yield ReportTable(
            "By speaker", ("Speaker", "Turns", *(METRIC_TITLES[key] for key in keys)), rows
        )

    def _build_name_tables(self) -> Iterator[ReportTable]:
        rows = [
            (level, *result.overall.format_cells(), format_number(result.macro_f1))
            for level, result in self.levels.items()
        ]
        yield ReportTable("By level", ("Level", *_NAME_HEADER, "Macro F1"), rows)
        for level, result in self.levels.items():
            rows = [(n, *s.format_cells()) for n, s in islice(result.names.items(), MAX_NAME_ROWS)]
            title = f"By {level}{format_truncation_note(MAX_NAME_ROWS, len(result.names))}"
            yield ReportTable(title, (level.title(), *_NAME_HEADER), rows)
        if rows := [(c.reference, c.predicted, f"{c.count:,}") for c in self.confusions]:
            yield ReportTable(
                "Most frequent confusions", ("Reference", "Predicted", "Count"), rows, 2
            )
