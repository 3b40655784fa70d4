"""Label n-grams, anywhere and across a speaker change, ranked by frequency or association."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct

from fsdialog.arrays import Array, Doubles, Keys, collect_ints, compute_group_ids, compute_offsets
from fsdialog.batch.hashing import combine_hashes, hash_strings
from fsdialog.batch.segments import SegmentBatch, SegmentRow, count_labels, format_prediction_notes
from fsdialog.corpus import Dialogue, Label
from fsdialog.errors import InputError
from fsdialog.reporting.tables import Report, ReportTable

MAX_NGRAM_SIZE = 8
LEVELS = ("act", "frame", "case")
RANKINGS = ("frequency", "association")
MAX_EXAMPLE_CHARACTERS = 40


class PassageSegment(Struct):
    speaker: str
    label: str | None
    text: str


class Passage(Struct):
    """Consecutive segments, with the dialogue id and the 1-based position of their first turn."""

    dialogue: str | int
    turn: int
    segments: list[PassageSegment]

    @classmethod
    def from_lines(cls, dialogue: Dialogue, lines: Sequence[SegmentRow]) -> Passage:
        segments = [
            PassageSegment(line.turn.speaker, _format_label(line, "case"), line.text)
            for line in lines
        ]
        return cls(dialogue.id, lines[0].position[0] + 1, segments)

    def __str__(self) -> str:
        # Spanless labels all have their turn's text, so groupby removes the repetitions.
        quotes = (f"{s.speaker}: {_truncate_text(s.text)}" for s in self.segments)
        return " ".join(quote for quote, _ in groupby(quotes))


class LabelNgram(Struct, kw_only=True):
    """The statistics of one label n-gram.

    Attributes
    ----------
    changes : list of bool, or None
        Whether the speaker changes after each label but the last. None if unconstrained.
    across : int
        The number of occurrences that contain a speaker change.
    expected : float
        The count if the first and last labels were independent, given the labels between them.
    association : float
        The log-likelihood ratio G², negated if `count` is below `expected`.
    """

    labels: list[str]
    changes: list[bool] | None
    count: int
    dialogues: int
    across: int
    expected: float
    association: float
    examples: list[Passage]

    def format_row(self) -> list[str]:
        gaps = [" > " if change else " " for change in self.changes or [False] * len(self.labels)]
        return [
            self.labels[0] + "".join(map(str.__add__, gaps, self.labels[1:], strict=False)),
            "\n".join(map(str, self.examples)),
            f"{self.count:,}",
            *([f"{self.across / self.count:.0%}"] if self.changes is None else []),
            f"{self.count / self.expected:.1f}",
            f"{self.association:,.0f}",
        ]


class PatternsReport(Report, kw_only=True):
    """The top n-grams of each size, ordered by `ranking`."""

    dialogues: int
    segments: int
    model_labels: int
    level: str
    ranking: str
    anywhere: dict[int, list[LabelNgram]]
    across: dict[int, list[LabelNgram]]

    def build_sections(self) -> list[ReportTable | str]:
        tables = [
            ReportTable(
                f"{size}-grams {scope}, by {self.ranking}",
                ["Pattern", "Example", "Count", *columns, "Lift", "G2"],
                [ngram.format_row() for ngram in ngrams],
                2,
            )
            for size in self.anywhere
            for scope, ngrams, columns in (
                ("anywhere", self.anywhere[size], ("Across",)),
                ("across a change of speaker (>)", self.across[size], ()),
            )
            if ngrams
        ]
        note = (
            "Lift is the count over that expected if the first and last labels were independent, "
            "given those between. G2 is the log-likelihood ratio."
        )
        return [
            f"Dialogues: {self.dialogues:,}. Labelled segments: {self.segments:,}.",
            *tables,
            note if tables else "No n-grams were found.",
            *format_prediction_notes(self.model_labels, self.segments),
        ]


def count_patterns(
    corpus: Iterable[Dialogue], sizes: Sequence[int], level: str, by: str, top: int, examples: int
) -> PatternsReport:
    """Count the label n-grams of `sizes` in `corpus`, within contiguous labelled segments."""
    for name, value, choices in (("level", level, LEVELS), ("by", by, RANKINGS)):
        if value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    if not all(2 <= size <= MAX_NGRAM_SIZE for size in sizes):
        raise InputError(f"each n-gram size must be from 2 to {MAX_NGRAM_SIZE}, not {sizes}")
    dialogues = list(corpus)
    batch = SegmentBatch(dialogues)
    lines, dialogue_indices = batch.rows, compute_group_ids(batch.offsets)
    label_count, predicted_count = count_labels(lines)
    labels = [_format_label(line, level) or "" for line in lines]
    label_keys, is_labelled = hash_strings(labels), np.array(list(map(bool, labels)), bool)
    speaker_keys = hash_strings(line.speaker for line in lines)
    text_lengths = collect_ints(len(line.text) for line in lines)

    def select_examples(windows: Array) -> list[Passage]:
        """Return the `windows` (occurrence, line index) whose text length is nearest the median."""
        lengths = text_lengths[windows].sum(axis=1)
        order = np.argsort(abs(lengths - np.median(lengths)), kind="stable")
        return [
            Passage.from_lines(dialogues[dialogue_indices[start]], lines[start : last + 1])
            for start, last in windows[order[:examples]][:, [0, -1]]
        ]

    def rank_ngrams(size: int, across: bool) -> list[LabelNgram]:
        """Rank the n-grams of `size`. With `across`, speaker changes are part of the key."""
        windows = np.arange(max(len(lines) - size + 1, 0))[:, None] + np.arange(size)
        changes = speaker_keys[windows[:, 1:]] != speaker_keys[windows[:, :-1]]
        mask = dialogue_indices[windows[:, 0]] == dialogue_indices[windows[:, -1]]
        mask &= is_labelled[windows].all(axis=1) & (changes.any(axis=1) | (not across))
        windows, changes = windows[mask], changes[mask]

        first, *inner, last = label_keys[windows].T
        middle = combine_hashes(np.zeros(len(windows)), *inner, *(changes.T if across else ()))
        _, first_rows, ids, counts = np.unique(
            combine_hashes(middle, first, last), True, True, True
        )
        margins = (combine_hashes(middle, first), combine_hashes(middle, last), middle)
        expected, association = _compute_association(
            counts, *(_count_occurrences(keys)[first_rows] for keys in margins)
        )

        scores = counts if by == "frequency" else association
        ranked_ids = np.lexsort((first_rows, -scores))
        top_ids = ranked_ids[scores[ranked_ids] > 0][: top or None]
        rows_by_id, offsets = np.argsort(ids, kind="stable"), compute_offsets(counts)
        occurrences = {i: rows_by_id[offsets[i] : offsets[i + 1]] for i in top_ids}
        return [
            LabelNgram(
                labels=[labels[index] for index in windows[rows[0]]],
                changes=changes[rows[0]].tolist() if across else None,
                count=len(rows),
                dialogues=len(np.unique(dialogue_indices[windows[rows, 0]])),
                across=int(changes[rows].any(axis=1).sum()),
                expected=float(expected[ngram_id]),
                association=float(association[ngram_id]),
                examples=select_examples(windows[rows]),
            )
            for ngram_id, rows in occurrences.items()
        ]

    return PatternsReport(
        dialogues=len(dialogues),
        segments=label_count,
        model_labels=predicted_count,
        level=level,
        ranking=by,
        anywhere={size: rank_ngrams(size, across=False) for size in sizes},
        across={size: rank_ngrams(size, across=True) for size in sizes},
    )


def _format_label(line: SegmentRow, level: str) -> str | None:
    """Return the label of `line` as a string, without the levels below `level`."""
    if level == "act" or (label := line.segment.label) is None:
        return line.act
    return str(Label(*label[: LEVELS.index(level) + 1]))  # type: ignore[arg-type]


def _count_occurrences(keys: Keys) -> Array:
    """Return, for each element of `keys`, the number of elements equal to it."""
    _, ids, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[ids]


def _compute_association(
    joint: Array, first: Array, last: Array, total: Array
) -> tuple[Doubles, Doubles]:
    """Return the expected `joint` count and the signed G² = 2 sum O ln(O / E) of 2x2 tables.

    Dunning (1993), "Accurate Methods for the Statistics of Surprise and Coincidence".
    """
    observed = np.array([[joint, first - joint], [last - joint, total - first - last + joint]])
    expected = observed.sum(axis=1)[:, None] * observed.sum(axis=0)[None] / total
    ratios = np.divide(observed, expected, out=np.ones(expected.shape), where=observed > 0)
    statistic = 2 * (observed * np.log(ratios)).sum(axis=(0, 1))
    return expected[0, 0], statistic * np.sign(joint - expected[0, 0])


def _truncate_text(text: str) -> str:
    text = " ".join(text.split())
    return (
        text if len(text) <= MAX_EXAMPLE_CHARACTERS else f"{text[: MAX_EXAMPLE_CHARACTERS - 3]}..."
    )
