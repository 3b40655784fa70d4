"""The dialogue policy: the state determines the allowed moves, and the predictor ranks them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations
from typing import NamedTuple

from fsdialog.manager.task import Found, Needs, Problem, Task, validate_result
from fsdialog.manager.tiers import Tier
from fsdialog.manager.updates import ManagerState, UpdateRules
from fsdialog.prediction.live import PredictionContext
from fsdialog.slot_filling.realiser import SegmentPlan, TemplateRealiser

# The weight of a label that has a move's act but other frames. It ranks unseen moves.
FRAME_MISMATCH_WEIGHT = 0.01


class DialoguePolicy(NamedTuple):
    task: Task
    rules: UpdateRules
    realiser: TemplateRealiser

    def plan_response(
        self, state: ManagerState, context: PredictionContext
    ) -> tuple[list[SegmentPlan], ManagerState]:
        """Return the system's moves for the open query in `state`, and the state after them."""
        acts, scheme, moves = self.task.acts, self.rules.scheme, []
        state = replace(
            state, requested_cases=(), missing_cases=(), explicit_cases=(), implicit_cases=()
        )
        while isinstance(result := self._run_look_up(state), Problem):
            moves.append(SegmentPlan(acts.answer, text=result.text))
            if not state.information.get_cases().intersection(result.forget):
                return [*moves, SegmentPlan(acts.consult)], replace(state, has_open_query=False)
            state = state.clear_cases(*result.forget)

        uncertain_cases = self._find_ungrounded_cases(state, Tier.EXPLICIT)
        if isinstance(result, Found) and not uncertain_cases:
            return self._plan_answer(state, result, moves)
        missing_frames = result.frames if isinstance(result, Needs) else ()
        state = replace(
            state, missing_cases=tuple(chain(*map(scheme.get_frame_cases, missing_frames)))
        )
        if state.disputed_cases.isdisjoint(uncertain_cases):
            candidates = [*self._group_confirmations(state, uncertain_cases, is_explicit=True)]
            candidates += [SegmentPlan(acts.question, (frame,)) for frame in missing_frames]
        else:
            candidates = [self._build_confirmation(state, [case]) for case in uncertain_cases]
        move = self._select_most_probable(candidates, context)
        if move.facts:
            return [*moves, move], replace(state, explicit_cases=move.label.cases)
        implicit_cases = self._find_ungrounded_cases(state, Tier.IMPLICIT)
        state = replace(
            state,
            requested_cases=scheme.get_frame_cases(move.frames[0]),
            implicit_cases=implicit_cases,
        )
        return [*moves, *self._group_confirmations(state, implicit_cases), move], state

    def _run_look_up(self, state: ManagerState) -> Found | Needs | Problem:
        return validate_result(self.task.look_up(state.build_query()), self.rules.scheme.frames)

    def _plan_answer(
        self, state: ManagerState, result: Found, moves: list[SegmentPlan]
    ) -> tuple[list[SegmentPlan], ManagerState]:
        acts = self.task.acts
        state = state.clear_cases(*result.forget)
        facts = [fact for statement in result.statements for fact in statement.facts]
        echoed_cases = [case for case, value in facts if state.has_value(case, value)]
        other_cases = [
            c for c in self._find_ungrounded_cases(state, Tier.IMPLICIT) if c not in echoed_cases
        ]
        moves += self._group_confirmations(state, other_cases)
        moves += [SegmentPlan(acts.answer, (frame,), facts) for frame, facts in result.statements]
        return [*moves, SegmentPlan(acts.consult)], replace(
            state,
            implicit_cases=(*other_cases, *echoed_cases),
            memo=result.memo,
            has_open_query=False,
            fresh_cases=frozenset(),
        )

    def _find_ungrounded_cases(self, state: ManagerState, tier: Tier) -> tuple[str, ...]:
        """Return the ungrounded cases in `tier`. A disputed case is in the explicit tier."""
        tiers = {
            case: Tier.EXPLICIT if case in state.disputed_cases else self.rules.select_tier(case, p)
            for case, _, _, p, is_grounded in state.information.fillers
            if not is_grounded
        }
        return tuple(case for case in tiers if tiers[case] == tier)

    def _group_confirmations(
        self, state: ManagerState, cases: Sequence[str], is_explicit: bool = False
    ) -> Iterator[SegmentPlan]:
        """Yield confirmations that cover `cases`, greedily using the largest template first."""
        while cases:
            groups = chain(*(combinations(cases, size) for size in range(len(cases), 1, -1)))
            moves = (self._build_confirmation(state, group) for group in groups)
            realisable_moves = (
                move for move in moves if self.realiser.has_template(move, is_explicit)
            )
            move = next(realisable_moves, self._build_confirmation(state, cases[:1]))
            cases = [case for case in cases if case not in dict(move.facts)]
            yield move

    def _build_confirmation(self, state: ManagerState, cases: Sequence[str]) -> SegmentPlan:
        scheme, values = self.rules.scheme, state.information.values()
        frames = [
            [f for f in scheme.frames if case in scheme.get_frame_cases(f)][:1] for case in cases
        ]
        facts = [(case, values[case]) for case in cases]
        return SegmentPlan(self.task.acts.confirmation, tuple(chain(*frames)), facts)

    def _select_most_probable(
        self, candidates: list[SegmentPlan], context: PredictionContext
    ) -> SegmentPlan:
        label_probs = context.expected_labels(self.task.system)
        return max(
            candidates,
            key=lambda move: sum(
                probability * (1 if label.frames == move.label.frames else FRAME_MISMATCH_WEIGHT)
                for label, probability in label_probs.items()
                if label.act == move.act
            ),
        )
