"""The report of `agree`. docs/evaluation.md defines its fields."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import asdict, astuple

from fsdialog.corpus import Span
from fsdialog.metrics.agreement import AgreementCoefficients
from fsdialog.reporting.tables import (
    Report,
    ReportTable,
    format_count,
    format_excerpt,
    format_number,
)

# The titles of the fields of AgreementCoefficients after `items`.
_TITLES = ("Observed", "Cohen's κ", "Fleiss's κ", "Krippendorff's α", "Weighted κ")
_format_coefficient = partial(format_number, digits=3, missing="n/a")


class BoundaryAgreement(Struct):
    """Agreement on which gaps between words end a segment. The F1 scores are means over pairs."""

    f1: float | None
    segment_f1: float | None
    gaps: AgreementCoefficients


class PairwiseAgreement(Struct):
    annotators: tuple[str, str]
    items: int
    cohen_kappa: dict[str, float | None]


class ActConfusion(Struct):
    acts: tuple[str, str]
    count: int


class DimensionAgreement(Struct, kw_only=True):
    """Agreement in one dimension. Items are matching segments in `levels`, and words in `words`."""

    levels: dict[str, AgreementCoefficients]
    words: dict[str, AgreementCoefficients]
    boundaries: BoundaryAgreement | None
    pairs: list[PairwiseAgreement]
    confusions: list[ActConfusion]

    def build_tables(self, title_suffix: str, is_weighted: bool) -> Iterator[ReportTable]:
        header = ["Level", "Items", *(_TITLES if is_weighted else _TITLES[:-1])]

        def build_level_table(title: str, levels: dict[str, AgreementCoefficients]) -> ReportTable:
            rows = [
                [level, f"{c.items:,}", *map(_format_coefficient, astuple(c)[1 : len(header) - 1])]
                for level, c in levels.items()
            ]
            return ReportTable(title + title_suffix, header, rows)

        if self.levels:
            yield build_level_table("Labels, where the segments match", self.levels)
        if self.boundaries is not None:
            f1, segment_f1, gaps = astuple(self.boundaries)
            if self.words and segment_f1 != 1:
                yield build_level_table("Labels, word by word", self.words)
            scores = f1, segment_f1, gaps.cohen_kappa, gaps.krippendorff_alpha
            row = [f"{gaps.items:,}", *map(_format_coefficient, scores)]
            columns = ["Gaps", "Boundary F", "Segment F", "Cohen's κ", "Krippendorff's α"]
            yield ReportTable(f"Boundaries{title_suffix}", columns, [row], 0)
        if len(self.pairs) > 1 and self.levels:
            rows = [
                [*p.annotators, f"{p.items:,}", *map(_format_coefficient, p.cohen_kappa.values())]
                for p in self.pairs
            ]
            yield ReportTable(
                f"Cohen's κ by pair{title_suffix}", ["", "", "Items", *self.levels], rows, 2
            )
        if rows := [[*confusion.acts, f"{confusion.count:,}"] for confusion in self.confusions]:
            yield ReportTable(f"Acts most often confused{title_suffix}", ["", "", "Count"], rows, 2)


class AnnotatedSegment(Struct):
    """One annotator's segment. `turn` counts from 1, in that annotator's version."""

    annotator: str
    turn: int
    span: Span | None
    text: str
    label: str | None


class Disagreement(Struct):
    """Overlapping segments that differ. `kind` is "boundaries", "presence" or a label level."""

    dialogue: str | int
    turn: int
    dimension: str | None
    kind: str
    readings: list[AnnotatedSegment]


class AnnotatorCounts(Struct):
    """One annotator's label counts in the paired dialogues, and the counts of skipped text."""

    name: str
    labels: int
    model_labels: int
    unshared_dialogues: int
    unshared_words: int

    def format_summary(self) -> str:
        notes = [format_count(self.labels, "label")]
        if self.model_labels:
            notes.append(f"{self.model_labels / self.labels:.0%} of them predicted")
        for count, noun in (self.unshared_dialogues, "dialogue"), (self.unshared_words, "word"):
            if count:
                notes.append(f"skipped {format_count(count, noun)} that the others lack")
        return f"{self.name}: {', '.join(notes)}."


class AgreementReport(DimensionAgreement, Report, kw_only=True):
    """Inter-annotator agreement. The inherited fields describe the dimensionless segments.

    `decay` is None if the scheme has no hierarchy, so that the weighted kappa equals Cohen's.
    """

    max_printed_disagreements: ClassVar[int | None] = 20

    annotators: list[AnnotatorCounts]
    dialogues: int
    scheme: str | None
    decay: float | None
    dimensions: dict[str, DimensionAgreement]
    disagreements: list[Disagreement]

    def build_sections(self) -> Sequence[ReportTable | str]:
        heading = f"{len(self.annotators)} annotators, {format_count(self.dialogues, 'dialogue')}."
        results = {"": self} | {f" in {name}": result for name, result in self.dimensions.items()}
        is_weighted = self.decay is not None
        return [
            "\n".join([heading, *map(AnnotatorCounts.format_summary, self.annotators)]),
            *(t for suffix, r in results.items() for t in r.build_tables(suffix, is_weighted)),
            *(self._list_disagreements() if self.disagreements else ["No disagreements."]),
        ]

    def copy_untruncated(self) -> AgreementReport:
        """Return a copy of the report that prints every disagreement."""
        return _UntruncatedReport(**asdict(self))

    def _list_disagreements(self) -> list[ReportTable | str]:
        printed, rows = self.disagreements[: self.max_printed_disagreements], []
        for item in printed:
            cause = f"{item.kind} ({item.dimension})" if item.dimension else item.kind
            prefix, previous_text = [str(item.dialogue), str(item.turn), cause], None
            for segment in item.readings:
                is_repeated = item.kind != "boundaries" and segment.text == previous_text
                text = "" if is_repeated else format_excerpt(segment.text)
                rows.append([*prefix, segment.annotator, text, segment.label or ""])
                prefix, previous_text = ["", "", ""], segment.text
        counts = Counter([item.kind for item in self.disagreements])
        summary = ", ".join(f"{count:,} on {cause}" for cause, count in counts.most_common())
        header = ["Dialogue", "Turn", "Type", "Annotator", "Text", "Label"]
        hint = " --all lists them all." if len(printed) < counts.total() else ""
        return [
            ReportTable("Disagreements", header, rows, len(header)),
            f"{format_count(counts.total(), 'disagreement')}: {summary}.{hint}",
        ]


class _UntruncatedReport(AgreementReport):
    max_printed_disagreements: ClassVar[int | None] = None
