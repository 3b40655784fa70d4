"""Validation of a corpus, with or without an annotation scheme."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fsdialog.arrays import collect_ints
from fsdialog.corpus import Dialogue, Segment, Span, Turn, collect_segments, count_label_sources
from fsdialog.corpus.fingerprints import compute_fingerprint
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.evaluation.validation_report import ValidationIssue, ValidationReport
from fsdialog.formats.tables.columns import SOURCE_ROW
from fsdialog.reporting.tables import format_count
from fsdialog.schemes import Scheme
from fsdialog.schemes.checking import SchemeChecker, Violation
from fsdialog.schemes.names import find_typos
from fsdialog.text.tokens import tokenise_texts


class CorpusIndex(NamedTuple):
    """0-based indices into a corpus. Turn -1 means a whole dialogue, and span None a whole turn."""

    dialogue: int
    turn: int = -1
    span: Span | None = None

    def build_location(
        self, dialogues: Sequence[Dialogue], files: Sequence[str | None]
    ) -> dict[str, Any]:
        """Return the keyword arguments of the `CorpusLocation` of this index in `dialogues`."""
        dialogue = dialogues[self.dialogue]
        fields: dict[str, Any] = {"file": files[self.dialogue], "dialogue": dialogue.id}
        if self.turn >= 0:
            turn = dialogue.turns[self.turn]
            records: list[Segment | Turn] = [
                s for s in turn.segments if self.span in (None, s.span)
            ]
            rows = ((record.extra or {}).get(SOURCE_ROW) for record in [*records, turn])
            fields |= {
                "turn": self.turn + 1,
                "span": self.span,
                "text": turn.text[slice(*self.span or (None,))],
                "source_row": next((row for row in rows if type(row) is int), None),
            }
        return fields


IndexedTurns = Sequence[tuple[int, int, Turn]]  # Each turn, after its dialogue and turn indices.
IndexedViolations = Iterator[tuple[CorpusIndex, Violation]]


def validate_corpus(
    dialogues: Sequence[Dialogue], files: Sequence[str | None], scheme: Scheme | None
) -> ValidationReport:
    """Run all checks on `dialogues`. `files` has the file of each dialogue."""
    turns = [(d, t, turn) for d, x in enumerate(dialogues) for t, turn in enumerate(x.turns)]
    violations = [
        *(_check_scheme(SchemeChecker(scheme), turns) if scheme else ()),
        *_find_typos(turns, speakers_only=scheme is not None),
        *_find_duplicates(dialogues, files),
        *_find_incomplete_labels(turns),
        *_find_split_words(turns),
    ]
    violations.sort(key=lambda item: (item[0].dialogue, item[0].turn, item[0].span or ()))
    issues = [
        ValidationIssue(**index.build_location(dialogues, files), **violation._asdict())
        for index, violation in violations
    ]
    sources = count_label_sources(collect_segments(dialogues))
    severities = Counter([issue.severity for issue in issues])
    failed_checks = {issue.check for issue in issues}
    rules = scheme.named_rules if scheme else []
    return ValidationReport(
        scheme=scheme.name if scheme else None,
        dialogues=len(dialogues),
        labels=sources.total,
        model_labels=sources.predicted,
        errors=severities["error"],
        warnings=severities["warning"],
        faults=issues,
        broken_rules={r.name: r.description for r in rules if f"rule {r.name}" in failed_checks},
        unchecked_rules={rule.name: rule.description for rule in rules if not rule.is_checked},
    )


def _check_scheme(checker: SchemeChecker, turns: IndexedTurns) -> IndexedViolations:
    cases = checker.scheme.cases
    report_unknown_case = cache(lambda name: checker.build_unknown_name_error("case", name, cases))
    for d, t, turn in turns:
        for violation, (segment_index, *_) in checker.check_turn(turn.segments):
            yield CorpusIndex(d, t, turn.segments[segment_index].span), violation
        for value in turn.values:
            if value.case not in cases and all(value.case not in s.cases for s in turn.segments):
                yield CorpusIndex(d, t, value.span), report_unknown_case(value.case)


def _iterate_names(turn: Turn, speakers_only: bool) -> Iterator[tuple[str, str, Span | None]]:
    """Yield (field, name, span) for the speaker of `turn` and each name in its labels."""
    yield "speaker", normalise_speaker(turn.speaker), None
    for segment in () if speakers_only else turn.segments:
        names = [("act", segment.act), ("dimension", segment.dimension)]
        names += [("frame", name) for name in segment.frames]
        names += [("case", name) for name in segment.cases]
        yield from [(field, name, segment.span) for field, name in names if name is not None]


def _find_typos(turns: IndexedTurns, speakers_only: bool) -> IndexedViolations:
    uses = Counter(use[:2] for *_, turn in turns for use in _iterate_names(turn, speakers_only))
    violations = {}
    for field in {field for field, _ in uses}:
        counts = {name: count for (key, name), count in uses.items() if key == field}
        for name, similar in find_typos(counts).items():
            message = (
                f"the {field} {name!r} ({format_count(counts[name], 'use')}) is similar to "
                f"{similar!r} ({counts[similar]:,}); if it is a typo, correct it"
            )
            violations[field, name] = Violation("warning", f"similar {field}", message, similar)
    for d, t, turn in turns if violations else ():
        for field, name, span in _iterate_names(turn, speakers_only):
            if (field, name) in violations:
                yield CorpusIndex(d, t, span), violations[field, name]


def _find_duplicates(
    dialogues: Sequence[Dialogue], files: Sequence[str | None]
) -> IndexedViolations:
    first_index: dict[object, int] = {}
    for index, (dialogue, file) in enumerate(zip(dialogues, files, strict=True)):
        if first_index.setdefault((file, str(dialogue.id)), index) != index:
            message = "an earlier dialogue has this id; make the ids unique"
            yield CorpusIndex(index), Violation("warning", "repeated id", message)
        original = first_index.setdefault(compute_fingerprint(dialogue), index)
        if original != index and dialogue.turns:
            source = f" of {files[original]}" if files[original] != file else ""
            message = f"its text duplicates dialogue {dialogues[original].id!r}{source}; remove one"
            yield CorpusIndex(index), Violation("warning", "repeated dialogue", message)


def _find_incomplete_labels(turns: IndexedTurns) -> IndexedViolations:
    for d, t, turn in turns:
        for segment in turn.segments:
            if segment.act is None and (segment.frames or segment.cases):
                message = "the segment has frames or cases, and no act; set its act"
                yield CorpusIndex(d, t, segment.span), Violation("error", "no act", message)
        if turn.values and turn.segments and all(s.act for s in turn.segments):
            cases = {case for segment in turn.segments for case in segment.cases}
            for value in (value for value in turn.values if value.case not in cases):
                message = (
                    f"no label of the turn has this value's case {value.case!r}; add it to one"
                )
                yield CorpusIndex(d, t, value.span), Violation("warning", "stray value", message)


def _find_split_words(turns: IndexedTurns) -> IndexedViolations:
    """Yield the spans in `turns` that have a boundary inside a token."""
    tokens = tokenise_texts([turn.text for *_, turn in turns])
    if not len(tokens):
        return
    spans = [(i, s.span) for i, (*_, turn) in enumerate(turns) for s in turn.segments if s.span]
    turn_ids = collect_ints(turn_id for turn_id, _ in spans).repeat(2)
    offsets = collect_ints(offset for _, span in spans for offset in span)
    previous = tokens.count_tokens_before(turn_ids, offsets) - 1
    is_inside = (tokens.text_ids[previous] == turn_ids) & (tokens.ends[previous] > offsets)
    message = "the span starts or ends inside a word; count code points from 0, end exclusive"
    for index in np.unique(np.flatnonzero(is_inside & (previous >= 0)) // 2).tolist():
        turn_id, span = spans[index]
        yield CorpusIndex(*turns[turn_id][:2], span), Violation("warning", "split word", message)
