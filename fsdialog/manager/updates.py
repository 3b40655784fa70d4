"""The update rules that apply a user's turn to the information state.

Larsson and Traum (2000), "Information State and Dialogue Management in the TRINDI Dialogue Move
Engine Toolkit".
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rapidfuzz.fuzz import ratio

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.manager.task import Acts, Query, Task
from fsdialog.manager.tiers import Tier, Tiers
from fsdialog.manager.understanding import (
    MIN_VOCABULARY_COVERAGE,
    TurnInterpretation,
    ValueHypothesis,
)
from fsdialog.schemes import Scheme
from fsdialog.slot_filling.mentions import normalise_value
from fsdialog.slot_filling.task_lexicon import TaskLexicon
from fsdialog.state import Filler, InformationState

LOWEST_THRESHOLD, LOW_THRESHOLD, DEFAULT_THRESHOLD, HIGH_THRESHOLD = 0.25, 0.35, 0.5, 0.75
CONFIDENCE_DECAY = 0.45  # Multiplies a value's confidence when the user ignores its confirmation.


@dataclass(frozen=True)
class ManagerState:
    """The information state, whose frame is the user's query, and the ungrounded values."""

    information: InformationState = field(default_factory=InformationState)
    has_open_query: bool = False
    requested_cases: tuple[str, ...] = ()  # Asked for by the system's last turn.
    missing_cases: tuple[str, ...] = ()  # Needed by the look-up, whether requested or not.
    explicit_cases: tuple[str, ...] = ()  # Confirmed explicitly by the system's last turn.
    implicit_cases: tuple[str, ...] = ()  # Confirmed implicitly by the system's last turn.
    disputed_cases: frozenset[str] = frozenset()  # One is wrong, so each is confirmed separately.
    rejected_values: frozenset[tuple[str, str]] = frozenset()  # (case, normalised value).
    fresh_cases: frozenset[str] = frozenset()
    lead_ins: Mapping[str, str] = field(default_factory=dict)
    memo: Any = None

    def build_query(self) -> Query:
        values = self.information.values()
        fresh_cases = self.fresh_cases.intersection(values)
        return Query(self.information.frames[0], values, fresh_cases, self.lead_ins, self.memo)

    def has_value(self, case: str, value: str) -> bool:
        return normalise_value(self.information.values().get(case, "")) == normalise_value(value)

    def set_filler(self, filler: Filler) -> ManagerState:
        return replace(self, information=self.information.with_filler(filler))

    def update_fillers(self, cases: Iterable[str], **changes: Any) -> ManagerState:
        state = self
        for filler in filter(None, map(self.information.get_filler, cases)):
            state = state.set_filler(filler._replace(**changes))
        return state

    def clear_cases(self, *cases: str) -> ManagerState:
        information = self.information.without_cases(*cases)
        return replace(self, information=information, disputed_cases=self.disputed_cases - {*cases})

    def reject_value(self, case: str) -> ManagerState:
        value = normalise_value(self.information.values().get(case, ""))
        return replace(
            self.clear_cases(case),
            rejected_values=self.rejected_values | {(case, value)},
            disputed_cases=frozenset(),
        )


class QueryFrames(NamedTuple):
    default_frame: str  # The query of a user who gives values without asking a question.
    slot_frames: frozenset[str]  # The frames that the system asks about more often than users do.

    @classmethod
    def from_dialogues(cls, dialogues: Sequence[Dialogue], task: Task) -> QueryFrames:
        user_counts, system_counts = (
            Counter(
                frame
                for dialogue in dialogues
                for turn in dialogue.turns
                for segment in turn.segments
                if turn.speaker == speaker and segment.act == task.acts.question
                for frame in segment.frames
            )
            for speaker in (task.user, task.system)
        )
        if not user_counts:
            raise InputError(
                f"the speaker {task.user!r} has no {task.acts.question} segment with a frame; "
                "label the frames of user questions, or set the speaker name with Task(user=...)"
            )
        return cls(user_counts.most_common(1)[0][0], frozenset(system_counts - user_counts))


class UpdateRules(NamedTuple):
    scheme: Scheme
    acts: Acts
    tiers: Tiers
    lexicon: TaskLexicon
    query_frames: QueryFrames

    def select_tier(self, case: str, confidence: float) -> Tier:
        is_costly = not self._find_exclusive_cases(case).isdisjoint(self.scheme.costly_cases)
        return self.tiers.select_tier(confidence, is_costly)

    def update_state(
        self, state: ManagerState, interpretation: TurnInterpretation, is_correction: bool
    ) -> ManagerState | None:
        """Return `state` after a user's turn, or None if no rule applies to `interpretation`."""
        explicit, implicit = state.explicit_cases, state.implicit_cases
        hypotheses = [
            h for h in interpretation.values if self.select_tier(h.case, h.confidence) > Tier.REJECT
        ]
        accept_prob = interpretation.act_probs[self.acts.acceptance]
        reject_prob = interpretation.act_probs[self.acts.rejection]
        is_objection = (
            is_correction
            or reject_prob > max(accept_prob, DEFAULT_THRESHOLD)
            or bool(explicit and reject_prob > accept_prob + 0.2)
        )
        values, rejected_cases = _resolve_hypotheses(state, hypotheses, is_objection)
        has_changes = bool(rejected_cases) or any(
            not state.has_value(case, hypothesis.value) for case, hypothesis in values.items()
        )
        threshold = DEFAULT_THRESHOLD if has_changes else LOW_THRESHOLD
        is_acceptance = bool(explicit) and accept_prob > max(reject_prob, threshold)
        frame = self._select_frame(state, interpretation, bool(values), has_changes or is_objection)
        has_unknown_words = interpretation.vocabulary_coverage < 1
        if (frame,) == state.information.frames and not values and has_unknown_words:
            frame = None  # As in "and for a child?": only the unknown words differ from the query.
        is_dispute = is_objection and bool(explicit or implicit)
        if not (values or rejected_cases or frame or is_acceptance or is_dispute):
            return None

        if is_acceptance:
            state = state.update_fillers(explicit, grounded=True, confidence=1.0)
            state = replace(state, disputed_cases=state.disputed_cases.difference(explicit))
        elif not is_objection:
            state = self._decay_confidence(state, [case for case in explicit if case not in values])
        for case in rejected_cases:
            state = state.reject_value(case)
        for hypothesis in values.values():
            state = self._fill_case(state, hypothesis, interpretation.turn.speaker)
        if is_objection and not (is_acceptance or has_changes or frame):
            state = _dispute_cases(state, [c for c in explicit or implicit if c not in values])
        else:
            # Continuing the dialogue accepts an implicit confirmation.
            state = state.update_fillers([c for c in implicit if c not in values], grounded=True)

        frames = state.information.frames or (self.query_frames.default_frame,)
        information = state.information._replace(frames=(frame,) if frame else frames)
        return replace(state, information=information, has_open_query=True)

    def _find_exclusive_cases(self, case: str) -> set[str]:
        """Return `case` and the other cases that fill one of its frames."""
        return {case}.union(*(cases for cases in self.scheme.frame_cases.values() if case in cases))

    def _select_frame(
        self,
        state: ManagerState,
        interpretation: TurnInterpretation,
        has_values: bool,
        is_amendment: bool,
    ) -> str | None:
        """Return the frame of `interpretation`, or None. `is_amendment` raises the threshold."""
        current_frames = state.information.frames
        frame_probs = {
            frame: probability
            for frame, probability in interpretation.frame_probs.items()
            if not (has_values and frame in self.query_frames.slot_frames)
        }
        frame = max(sorted(frame_probs), key=frame_probs.__getitem__, default=None)
        threshold = LOWEST_THRESHOLD
        if not has_values:
            threshold = max(threshold, interpretation.act_probs[self.acts.closing])
            if current_frames and interpretation.vocabulary_coverage < MIN_VOCABULARY_COVERAGE:
                threshold = max(threshold, DEFAULT_THRESHOLD)
        if current_frames and is_amendment:
            if frame_probs.get(current_frames[0], 0) >= LOW_THRESHOLD:
                return current_frames[0]
            is_default = frame == self.query_frames.default_frame
            threshold = DEFAULT_THRESHOLD if is_default else LOW_THRESHOLD
        return frame if frame and frame_probs[frame] >= threshold else None

    def _decay_confidence(self, state: ManagerState, cases: list[str]) -> ManagerState:
        """Lower the confidence of `cases`, whose explicit confirmation the user ignored.

        If the confirmation was for a dispute, drop the dispute instead.
        """
        if not state.disputed_cases.isdisjoint(cases):
            return replace(state, disputed_cases=frozenset())
        for filler in filter(None, map(state.information.get_filler, cases)):
            confidence = filler.confidence * CONFIDENCE_DECAY
            state = state.update_fillers([filler.case], confidence=confidence)
            if self.select_tier(filler.case, confidence) == Tier.REJECT:
                state = state.clear_cases(filler.case)
        return state

    def _fill_case(
        self, state: ManagerState, hypothesis: ValueHypothesis, speaker: str
    ) -> ManagerState:
        case, value, confidence = hypothesis[:3]
        old_filler = state.information.get_filler(case)
        state = replace(
            state,
            fresh_cases=state.fresh_cases | {case},
            lead_ins={**state.lead_ins, case: hypothesis.lead_in},
            disputed_cases=state.disputed_cases - {case},
        )
        if old_filler and state.has_value(case, value):
            # Combine the observations by noisy-OR. After an explicit confirmation, ground it too.
            return state.update_fillers(
                [case],
                confidence=1 - (1 - old_filler.confidence) * (1 - confidence),
                grounded=case in state.explicit_cases,
            )

        state = state.clear_cases(*self._find_exclusive_cases(case))
        if (case, normalise_value(value)) in state.rejected_values:
            state = replace(state, disputed_cases=state.disputed_cases | {case})
        # If another case of the value's category holds the value, swap the two cases' values.
        category = self.lexicon.find_category(value)
        for other_case in category.cases if category else ():
            if other_case != case and state.has_value(other_case, value):
                state = state.clear_cases(other_case)
                if old_filler and old_filler.value:
                    state = state.set_filler(old_filler._replace(case=other_case, grounded=False))
                    state = replace(state, fresh_cases=state.fresh_cases | {other_case})
        return state.set_filler(Filler(case, speaker, value, confidence))


def _resolve_hypotheses(
    state: ManagerState, hypotheses: list[ValueHypothesis], is_objection: bool
) -> tuple[dict[str, ValueHypothesis], list[str]]:
    """Return the hypothesis for each case, and the cases whose current values are rejected."""
    values = state.information.values()
    cases_by_value = {normalise_value(value): case for case, value in values.items()}
    new = [h for h in hypotheses if normalise_value(h.value) not in cases_by_value]
    repeated, rejected_cases = [], []
    for old in (h for h in hypotheses if h not in new):
        # "York, not Hull" mentions the current value only to reject it.
        case = cases_by_value[normalise_value(old.value)]
        is_candidate = case in old.candidate_cases
        is_replaced = is_candidate and any(case in (h.case, *h.candidate_cases) for h in new)
        if is_replaced or (old.is_negated and (is_candidate or case == old.case)):
            rejected_cases.append(case)
        else:
            repeated.append(old._replace(case=case) if is_objection and is_candidate else old)

    # An uncued value replaces a rejected one, or in an objection the most similar confirmed one.
    confirmed_cases = state.explicit_cases + state.implicit_cases if is_objection else ()
    replaceable = rejected_cases or [case for case in confirmed_cases if case in values]
    if len(new) == 1 and (cases := [c for c in replaceable if c in new[0].candidate_cases]):
        new = [new[0]._replace(case=max(cases, key=lambda case: ratio(values[case], new[0].value)))]
    return {hypothesis.case: hypothesis for hypothesis in repeated + new}, rejected_cases


def _dispute_cases(state: ManagerState, cases: list[str]) -> ManagerState:
    """Mark `cases` as disputed, after an objection that does not identify the incorrect value."""
    filled_cases = [case for case in cases if state.information.get_filler(case)]
    if len(filled_cases) == 1 and state.explicit_cases:
        return state.reject_value(filled_cases[0])
    state = state.update_fillers(filled_cases, grounded=False)
    return replace(state, disputed_cases=state.disputed_cases.union(filled_cases))
