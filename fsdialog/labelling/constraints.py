"""Enforcement of a scheme's hard constraints on the predictions of any labelling method."""

from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Label, Segment, Turn
from fsdialog.labelling.field_transfer import transfer_segment_fields
from fsdialog.schemes import Scheme
from fsdialog.schemes.checking import SchemeChecker

CANDIDATE_COUNT = 16  # The length of the n-best list that is searched for a valid labelling.


class ConstraintEnforcer:
    """Repairs the predictions that violate `scheme`. Manual labels are never changed.

    Only predictions in `dimensions` are checked, where None stands for dimensionless segments.
    `fallback` is the label to use if no candidate of the decoder is valid.
    """

    def __init__(
        self, scheme: Scheme, fallback: Label, dimensions: Collection[str | None] = (None,)
    ) -> None:
        self._checker, self._fallback, self._dimensions = (
            SchemeChecker(scheme),
            fallback,
            dimensions,
        )

    def enforce_rules(
        self, labelled: Sequence[Dialogue], relabel: Callable[[list[Dialogue], int], list[Dialogue]]
    ) -> list[Dialogue]:
        """Replace each invalid turn labelling in `labelled` with the most probable valid one.

        `relabel(dialogues, nbest)` labels dialogues again, with `nbest` alternatives per turn.
        """
        dialogues = [replace(d, turns=[*map(self._filter_alternatives, d.turns)]) for d in labelled]
        indices = [
            index
            for index, dialogue in enumerate(dialogues)
            if any(self._find_violations(turn.segments) for turn in dialogue.turns)
        ]
        relabelled = relabel([dialogues[i] for i in indices], CANDIDATE_COUNT) if indices else []
        for index, with_nbest in zip(indices, relabelled, strict=True):
            turns = map(self._repair_turn, dialogues[index].turns, with_nbest.turns, strict=True)
            dialogues[index] = replace(dialogues[index], turns=list(turns))
        return dialogues

    def prune_dialogue(self, dialogue: Dialogue) -> Dialogue:
        """Trim or remove each invalid prediction in `dialogue`, leaving words unlabelled."""
        turns = [
            replace(turn, segments=self._remove_violations(self._trim_violations(turn.segments)))
            for turn in dialogue.turns
        ]
        return replace(dialogue, turns=turns)

    def _find_violations(self, segments: Sequence[Segment]) -> list[int]:
        """Return the indices of the predictions in `segments` that violate the scheme."""
        errors = self._checker.find_errors(segments)
        return [
            i for error in errors for i in error.segment_indices if self._is_editable(segments[i])
        ]

    def _filter_alternatives(self, turn: Turn) -> Turn:
        valid = [other for other in turn.alternatives if not self._find_violations(other.segments)]
        return replace(turn, alternatives=valid) if turn.alternatives else turn

    def _repair_turn(self, turn: Turn, with_nbest: Turn) -> Turn:
        if not self._find_violations(turn.segments):
            return turn
        candidates = self._generate_candidates(turn, with_nbest)
        valid = (candidate for candidate in candidates if not self._find_violations(candidate))
        segments = next(valid, None) or self._remove_violations(turn.segments)
        retained = [s for s in turn.segments if not self._is_editable(s) or s.fixed_span]
        cases = {case for segment in segments for case in segment.cases}
        return replace(
            turn,
            segments=transfer_segment_fields(segments, turn, replace(turn, segments=retained)),
            values=[v for v in turn.values if not v.is_predicted or v.case in cases],
        )

    def _generate_candidates(self, turn: Turn, with_nbest: Turn) -> Iterator[list[Segment]]:
        """Yield the n-best labellings of `turn`, then increasingly large edits of the best one."""
        yield from (alternative.segments for alternative in with_nbest.alternatives)
        segments = self._trim_violations(turn.segments)
        yield segments
        fallbacks = [replace(s, **self._fallback._asdict(), confidence=0.0) for s in turn.segments]
        violations = set(self._find_violations(segments))
        yield [fallbacks[i] if i in violations else segment for i, segment in enumerate(segments)]
        if all(self._is_editable(segment) and not segment.fixed_span for segment in segments):
            spans = [segment.span for segment in segments if segment.span]
            merged_span = (spans[0][0], spans[-1][1]) if spans else None
            by_confidence = sorted(segments, key=lambda segment: -(segment.confidence or 0))
            for segment in *by_confidence, fallbacks[0]:
                yield [replace(segment, span=merged_span, confidence=0.0)]

    def _trim_violations(self, original: Sequence[Segment]) -> list[Segment]:
        """Return `original` with the disallowed frames and cases of its predictions removed."""
        segments = list(original)
        for index in self._find_violations(segments):
            segments[index] = replace(self._checker.trim_label(segments[index]), confidence=0.0)
        return segments

    def _remove_violations(self, original: Sequence[Segment]) -> list[Segment]:
        """Return `original` without its invalid predictions. A given span remains, unlabelled."""
        segments = list(original)
        while violations := self._find_violations(segments):
            segment = segments.pop(violations[0])
            if segment.fixed_span:
                segment = replace(segment, act=None, frames=(), cases=(), fixed_span=False)
                segments.insert(violations[0], replace(segment, source=None, confidence=None))
        return segments

    def _is_editable(self, segment: Segment) -> bool:
        return segment.is_predicted and segment.dimension in self._dimensions
