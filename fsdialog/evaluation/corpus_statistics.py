"""The report of `stats`: corpus statistics, computed one batch at a time."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np
from msgspec import Struct

from fsdialog.arrays import compute_offsets
from fsdialog.batch.dialogues import DialogueBatch, iterate_batches
from fsdialog.corpus import Dialogue, Label, collect_segments, count_label_sources
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.metrics.labelling import LEVELS, find_used_levels
from fsdialog.reporting.tables import Report, ReportTable, format_truncation_note
from fsdialog.text.tokens import tokenise_texts

MAX_NAME_ROWS, MAX_SPEAKER_ROWS = 50, 20


class SpeakerCounts(Struct):
    turns: int = 0
    segments: int = 0
    words: int = 0


class CorpusStatistics(Report, kw_only=True):
    """Corpus statistics. Speakers and names are sorted by descending frequency.

    `unlabelled_turns` excludes empty turns. `inventories` counts each name, by label level.
    """

    dialogues: int = 0
    turns: int = 0
    empty_turns: int = 0
    unlabelled_turns: int = 0
    segments: int = 0
    labels: int = 0
    labels_without_spans: int = 0
    model_labels: int = 0
    synthetic_labels: int = 0
    values: int = 0
    words: int = 0
    distinct_words: int
    speakers: dict[str, SpeakerCounts]
    inventories: dict[str, dict[str, int]]

    def build_sections(self) -> list[ReportTable | str]:
        def format_mean(name: str, count: int, total: int, unit: str) -> tuple[str, str, str]:
            return name, f"{count:,}", f"{count / total:,.1f} per {unit}" if total else ""

        def format_proportion(name: str, count: int, total: int) -> tuple[str, str, str]:
            return name, f"{count:,}", f"{count / total:.1%}" if total else ""

        totals = [
            ("Dialogues", f"{self.dialogues:,}", ""),
            ("Speakers", f"{len(self.speakers):,}", ""),
            format_mean("Turns", self.turns, self.dialogues, "dialogue"),
            format_proportion("  empty", self.empty_turns, self.turns),
            format_proportion("  with text and no label", self.unlabelled_turns, self.turns),
            format_mean("Words", self.words, self.turns, "turn"),
            format_proportion("  distinct", self.distinct_words, self.words),
            format_mean("Segments", self.segments, self.turns, "turn"),
            format_proportion("  unlabelled", self.segments - self.labels, self.segments),
            ("Labels", f"{self.labels:,}", ""),
            format_proportion("  without a span", self.labels_without_spans, self.labels),
            format_proportion("  predicted", self.model_labels, self.labels),
            format_proportion("  synthetic", self.synthetic_labels, self.labels),
            ("Values", f"{self.values:,}", ""),
        ]
        tables: list[ReportTable | str] = [ReportTable("", ("Corpus", "Count", ""), totals)]
        if speaker_rows := [
            (name, f"{counts.turns:,}", f"{counts.segments:,}", f"{counts.words:,}")
            for name, counts in islice(self.speakers.items(), MAX_SPEAKER_ROWS)
        ]:
            title = _format_title("Speaker", MAX_SPEAKER_ROWS, len(self.speakers))
            tables.append(
                ReportTable(title, ("Speaker", "Turns", "Segments", "Words"), speaker_rows)
            )
        for level, counts in self.inventories.items():
            rows = [
                format_proportion(*x, self.labels) for x in islice(counts.items(), MAX_NAME_ROWS)
            ]
            title = _format_title(level.title(), MAX_NAME_ROWS, len(counts))
            tables.append(ReportTable(title, (level.title(), "Labels", "Proportion"), rows))
        return tables


def _format_title(noun: str, limit: int, total: int) -> str:
    return f"{noun}s{format_truncation_note(limit, total) or f': {total:,}'}"


def compute_corpus_statistics(dialogues: Iterable[Dialogue]) -> CorpusStatistics:
    """Return the statistics of `dialogues`, holding only one batch in memory."""
    totals: Counter[str] = Counter()
    forms: Counter[tuple[str, tuple[str, ...], tuple[str, ...]]] = Counter()
    vocabulary: set[str] = set()
    speakers: dict[str, tuple[str, SpeakerCounts]] = {}  # The first spelling, by normalised name.
    for batch in map(DialogueBatch, iterate_batches(dialogues)):
        segments = collect_segments(batch.dialogues)
        tokens = tokenise_texts([turn.text for turn in batch.turns])
        word_counts = np.diff(compute_offsets(tokens.is_word)[tokens.offsets]).tolist()
        nonempty_turns = [turn for turn in batch.turns if turn.text.strip()]
        sources = count_label_sources(segments)
        totals.update(
            dialogues=len(batch.dialogues),
            turns=len(batch.turns),
            empty_turns=len(batch.turns) - len(nonempty_turns),
            unlabelled_turns=sum(
                [not any(s.act for s in turn.segments) for turn in nonempty_turns]
            ),
            segments=len(segments),
            labels=sources.total,
            labels_without_spans=sum([s.span is None for s in segments if s.act is not None]),
            model_labels=sources.predicted,
            synthetic_labels=sources.synthetic,
            values=sum([len(turn.values) for turn in batch.turns]),
            words=sum(word_counts),
        )
        forms.update([(s.act, s.frames, s.cases) for s in segments if s.act is not None])
        vocabulary.update(map(tokens.words.__getitem__, np.unique(tokens.word_ids[tokens.is_word])))
        for turn, word_count in zip(batch.turns, word_counts, strict=True):
            key = normalise_speaker(turn.speaker)
            _, counts = speakers.setdefault(key, (turn.speaker, SpeakerCounts()))
            counts.turns += 1
            counts.segments += len(turn.segments)
            counts.words += word_count

    labels = [(Label.from_names(*form), count) for form, count in forms.items()]
    levels = find_used_levels([label for label, _ in labels])
    return CorpusStatistics(
        **totals,
        distinct_words=len(vocabulary),
        speakers=dict(sorted(speakers.values(), key=lambda item: -item[1].turns)),
        inventories={level: _count_names(labels, level) for level in levels},
    )


def _count_names(labels: Iterable[tuple[Label, int]], level: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for label, count in labels:
        counts.update(dict.fromkeys(LEVELS[level](label), count))
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
