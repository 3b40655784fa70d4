"""Search for the passages of a corpus that match a label pattern."""

from collections import Counter
from collections.abc import Iterable

from fsdialog.analysis.patterns import Passage
from fsdialog.automata.patterns import Pattern
from fsdialog.batch.segments import SegmentBatch, count_labels, format_prediction_notes
from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.reporting.tables import Report, ReportTable

# The placeholder for unlabelled text, so that `_` matches it and no pattern skips it.
_UNLABELLED = Segment(act="")


class SearchReport(Report, kw_only=True):
    """A search result: the first matches (`passages`) and the most frequent act `sequences`."""

    pattern: str
    dialogues: int
    segments: int
    model_labels: int
    matches: int
    matching_dialogues: int
    sequences: dict[str, int]
    passages: list[Passage]

    def build_sections(self) -> list[ReportTable | str]:
        sections: list[ReportTable | str] = [
            f"Matches of {self.pattern}: {self.matches:,}, "
            f"in {self.matching_dialogues:,} of {self.dialogues:,} dialogues."
        ]
        if self.matches:
            counts = [(acts, f"{count:,}") for acts, count in self.sequences.items()]
            rows = [
                (
                    *(("", "") if index else (str(passage.dialogue), str(passage.turn))),
                    segment.speaker,
                    segment.label or "",
                    segment.text,
                )
                for passage in self.passages
                for index, segment in enumerate(passage.segments)
            ]
            is_truncated = len(self.passages) < self.matches
            title = f"The first {len(self.passages):,} matches" if is_truncated else "Matches"
            sections += [
                ReportTable("Most frequent sequences", ("Acts", "Matches"), counts),
                ReportTable(title, ("Dialogue", "Turn", "Speaker", "Label", "Text"), rows, 5),
            ]
        return [*sections, *format_prediction_notes(self.model_labels, self.segments)]


def search_corpus(corpus: Iterable[Dialogue], pattern: Pattern, top: int) -> SearchReport:
    """Find the leftmost longest non-overlapping matches, and report `top` of them (0 for all)."""
    dialogues = list(corpus)
    batch = SegmentBatch(dialogues)
    label_count, predicted_count = count_labels(batch.rows)
    pattern.check_names(
        {(line.speaker, label) for line in batch.rows if (label := line.segment.label)}
    )

    sequences: Counter[str] = Counter()
    passages: list[Passage] = []
    matching_count = 0
    for dialogue, lines in zip(dialogues, batch.dialogue_rows, strict=True):
        turns = [
            Turn(line.speaker, "", [line.segment if line.act else _UNLABELLED]) for line in lines
        ]
        matches = list(pattern.find(Dialogue(dialogue.id, turns)))
        matching_count += bool(matches)
        for match in matches:
            matched_lines = [lines[index] for index, _ in match.places]
            sequences[" ".join(line.act or "_" for line in matched_lines)] += 1
            if not top or len(passages) < top:
                passages.append(Passage.from_lines(dialogue, matched_lines))
    return SearchReport(
        pattern=pattern.text,
        dialogues=len(dialogues),
        segments=label_count,
        model_labels=predicted_count,
        matches=sequences.total(),
        matching_dialogues=matching_count,
        sequences=dict(sequences.most_common(top or None)),
        passages=passages,
    )
