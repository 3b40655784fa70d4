"""Validation of labels and turns against a scheme."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from fsdialog.corpus import Segment
from fsdialog.schemes.model import Scheme
from fsdialog.schemes.names import find_nearest_name, suggest_name
from fsdialog.schemes.rules import Names, Quantifier, Rule, Severity


class Violation(NamedTuple):
    """A failed check. `check` is "rule NAME", or the error type, such as "unknown act"."""

    severity: Severity
    check: str
    message: str
    suggestion: str | None = None


class TurnViolation(NamedTuple):
    """A violation with the indices of its segments: the violating one first, then its context.

    If several segments violate one `alone` rule, only the first lists the rest of the turn.
    """

    violation: Violation
    segment_indices: tuple[int, ...]


class SchemeChecker:
    """A validator for one scheme, which caches the result for each distinct label."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme
        self.check_label = cache(self._check_label)
        self._position_rules = {
            act: rules
            for act in scheme.acts
            if (rules := [r for r in scheme.get_rules(act) if r.alone or r.never_interrupts])
        }

    def check_turn(self, segments: Sequence[Segment]) -> list[TurnViolation]:
        """Return the violations among the labelled `segments` of one turn, in segment order."""
        violations, has_position_rule = [], False
        for index, s in enumerate(segments):
            if s.act is not None:
                for violation in self.check_label(s.act, s.frames, s.cases, s.dimension):
                    violations.append(TurnViolation(violation, (index,)))
                has_position_rule |= s.act in self._position_rules
        if has_position_rule:
            for dimension in dict.fromkeys(s.dimension for s in segments):
                indices = [index for index, s in enumerate(segments) if s.dimension == dimension]
                violations += self._check_positions(segments, indices) if len(indices) > 1 else ()
            violations.sort(key=lambda item: item.segment_indices[0])
        return violations

    def find_errors(self, segments: Sequence[Segment]) -> list[TurnViolation]:
        return [item for item in self.check_turn(segments) if item.violation.severity == "error"]

    def trim_label(self, segment: Segment) -> Segment:
        """Return `segment` without the frames and cases that are unknown or cause an error."""
        frames = [name for name in segment.frames if name in self.scheme.frames]
        cases = [name for name in segment.cases if name in self.scheme.cases]
        rules = [r for r in self.scheme.get_rules(segment.act or "") if r.severity == "error"]
        for rule in rules:
            frames, cases = _filter_allowed(frames, rule.frames), _filter_allowed(cases, rule.cases)
        if any(rule.own_cases == "none" for rule in rules):
            cases = [name for name in cases if name not in self._collect_frame_cases(frames)]
        return replace(segment, frames=tuple(frames), cases=tuple(cases))

    def build_unknown_name_error(
        self, level: str, name: str, choices: Collection[str]
    ) -> Violation:
        remedy = suggest_name(name, choices, "correct it, or add it to the scheme")
        message = f"the scheme has no {level} {name!r}; {remedy}"
        return Violation("error", f"unknown {level}", message, find_nearest_name(name, choices))

    def _check_label(
        self, act: str, frames: Names, cases: Names, dimension: str | None
    ) -> tuple[Violation, ...]:
        scheme = self.scheme
        violations = [
            self.build_unknown_name_error(level, name, choices)
            for level, names, choices in (
                ("act", (act,), scheme.acts),
                ("frame", frames, scheme.frames),
                ("case", cases, scheme.cases),
            )
            for name in names
            if name not in choices
        ]
        if dimension is not None and scheme.dimensions:
            if dimension not in scheme.dimensions:
                violations.append(
                    self.build_unknown_name_error("dimension", dimension, scheme.dimensions)
                )
            elif act in scheme.acts and act not in scheme.list_functions(dimension):
                message = f"{act} is not a function of {dimension}; change the act or the dimension"
                violations.append(Violation("error", "wrong dimension", message))
        frame_cases = [name for name in cases if name in self._collect_frame_cases(frames)]
        for rule in scheme.get_rules(act):
            causes = (
                _describe_mismatch("frame", frames, rule.frames),
                _describe_mismatch("case", cases, rule.cases),
                _describe_mismatch("frame's own case", frame_cases, rule.own_cases),
            )
            if cause := " and ".join(filter(None, causes)):
                violations.append(_build_violation(rule, f"{act} has {cause}"))
        return tuple(violations)

    def _collect_frame_cases(self, frames: Sequence[str]) -> set[str]:
        return {case for frame in frames for case in self.scheme.get_frame_cases(frame)}

    def _check_positions(
        self, segments: Sequence[Segment], indices: list[int]
    ) -> Iterator[TurnViolation]:
        """Yield the `alone` and `never_interrupts` violations among one dimension's `indices`."""
        interruptions = _find_interruptions(segments, indices)
        reported_rules: set[str] = set()
        for index in indices:
            act = segments[index].act
            for rule in self._position_rules.get(act or "", ()):
                if rule.alone:
                    others = (
                        () if rule.name in reported_rules else (i for i in indices if i != index)
                    )
                    violation = _build_violation(rule, f"{act} shares its turn")
                    yield TurnViolation(violation, (index, *others))
                    reported_rules.add(rule.name)
                if rule.never_interrupts and (neighbours := interruptions.get(index)):
                    cause = f"{act} interrupts {segments[neighbours[0]].act}"
                    yield TurnViolation(_build_violation(rule, cause), (index, *neighbours))


def _find_interruptions(
    segments: Sequence[Segment], indices: list[int]
) -> dict[int, tuple[int, int]]:
    """Find the runs in `segments` that separate two runs of one other act.

    Maps the index of each segment in such a run to the two indices adjacent to the run.
    """
    ordered = sorted((i for i in indices if segments[i].span), key=lambda i: segments[i].span or ())
    runs = [list(run) for _, run in groupby(ordered, lambda i: segments[i].act)]
    return {
        index: (before[-1], after[0])
        for before, run, after in zip(runs, runs[1:], runs[2:], strict=False)
        if (act := segments[before[-1]].act) and act == segments[after[0]].act
        for index in run
    }


def _filter_allowed(names: Sequence[str], condition: Quantifier | Names) -> list[str]:
    if isinstance(condition, tuple):
        return [name for name in names if name in condition]
    return [] if condition == "none" else list(names)


def _describe_mismatch(noun: str, names: Sequence[str], condition: Quantifier | Names) -> str:
    if condition == "some" and not names:
        return f"no {noun}" if " " not in noun else "no case of its own frames"
    forbidden = sorted({*names} - {*_filter_allowed(names, condition)})
    return f"the {noun}{'s' * (len(forbidden) > 1)} {', '.join(forbidden)}" if forbidden else ""


def _build_violation(rule: Rule, cause: str) -> Violation:
    return Violation(rule.severity, f"rule {rule.name}", f"{cause}, against rule {rule.name}")
