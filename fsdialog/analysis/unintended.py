"""Detection of predicted functions that the intended labels of a turn do not imply."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

from msgspec import Struct

from fsdialog.corpus import Dialogue, Segment
from fsdialog.corpus.functional import get_turn_spans, join_span_texts
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.errors import InputError
from fsdialog.reporting.tables import Report, ReportTable
from fsdialog.schemes import Scheme
from fsdialog.schemes.entailment import Function, find_implied_functions

MAX_DISPLAYED_ROWS = 50


class UnintendedFunction(Struct, kw_only=True):
    dialogue: str | int
    turn: int  # 1-based.
    words: str
    intended: list[str]
    heard: str  # The predicted function.
    confidence: float


class UnintendedReport(Report, kw_only=True):
    turns: int  # The number of turns with an intended label.
    findings: list[UnintendedFunction]  # By descending confidence.

    def build_sections(self) -> list[ReportTable | str]:
        count = len({(finding.dialogue, finding.turn) for finding in self.findings})
        summary = (
            f"Turns checked: {self.turns:,}. With a function that was not intended: {count:,}."
        )
        rows = [
            (
                f"{f.dialogue}, turn {f.turn}",
                f.words,
                ", ".join(f.intended),
                f.heard,
                f"{f.confidence:.2f}",
            )
            for f in self.findings[:MAX_DISPLAYED_ROWS]
        ]
        title = "Unintended functions"
        if len(self.findings) > len(rows):
            title += f" (the {len(rows)} most confident of {len(self.findings):,}; --json has all)"
        header = "Location", "Words", "Intended", "Predicted", "Confidence"
        return [summary, ReportTable(title, header, rows, 4)] if rows else [summary]


def find_unintended_functions(
    dialogues: Sequence[Dialogue],
    predictions: Iterable[Dialogue],
    scheme: Scheme,
    speakers: Sequence[str],
    min_confidence: float,
) -> UnintendedReport:
    """Compare the labels of `dialogues` with `predictions`, which are those dialogues relabelled.

    A function that an intended function implies in `scheme` also counts as intended.
    """
    selected_speakers = set(map(normalise_speaker, speakers))
    find_implied = cache(partial(find_implied_functions, scheme))
    turn_count, findings = 0, []
    for dialogue, predicted in zip(dialogues, predictions, strict=True):
        for index, intended in enumerate(_collect_intended_functions(dialogue)):
            turn = predicted.turns[index]
            if not intended or (
                speakers and normalise_speaker(turn.speaker) not in selected_speakers
            ):
                continue
            turn_count += 1
            expected = set(intended).union(*(s for f in intended for s in find_implied(f)))
            findings += [
                UnintendedFunction(
                    dialogue=dialogue.id,
                    turn=index + 1,
                    words=join_span_texts(
                        get_turn_spans(segment, predicted.turns, index), predicted.turns
                    ),
                    intended=[_format_function(*function) for function in intended],
                    heard=_format_function(segment.dimension, segment.act or ""),
                    confidence=segment.confidence or 0,
                )
                for segment in turn.segments
                if (segment.confidence or 0) >= min_confidence
                and not _matches_any(segment, expected)
            ]
    if not turn_count:
        raise InputError(
            f"no turn{f' of the speakers {list(speakers)}' if speakers else ''} has an intended "
            "label; label each prompt with its intended act, with or without a span"
        )
    findings.sort(key=lambda finding: -finding.confidence)
    return UnintendedReport(turns=turn_count, findings=findings)


def _collect_intended_functions(dialogue: Dialogue) -> list[dict[Function, None]]:
    """Return, per turn, the ordered set of non-predicted functions that cover words of it."""
    functions: list[dict[Function, None]] = [{} for _ in dialogue.turns]
    for turn_index, turn in enumerate(dialogue.turns):
        for segment in turn.segments:
            if segment.act and not segment.is_predicted:
                other_turns = [span[0] for span in segment.more_spans] if segment.dimension else []
                for index in turn_index, *other_turns:
                    functions[index][segment.dimension, segment.act] = None
    return functions


def _matches_any(segment: Segment, functions: set[Function]) -> bool:
    """Return whether `segment` has one of `functions`. A dimension of None matches any."""
    return any(
        act == segment.act
        and (None in (dimension, segment.dimension) or dimension == segment.dimension)
        for dimension, act in functions
    )


def _format_function(dimension: str | None, act: str) -> str:
    return f"{act} ({dimension})" if dimension else act
