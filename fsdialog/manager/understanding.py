"""Language understanding: act, frame and value probabilities for a user's turn in context."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Turn
from fsdialog.corpus.model import Span
from fsdialog.labelling.labeller import Labeller
from fsdialog.manager.normalisation import NormalisedText
from fsdialog.manager.task import Task
from fsdialog.manager.turn_classifier import NameSet, TurnClassifier, collect_acts, collect_frames
from fsdialog.slot_filling.task_lexicon import TaskLexicon

NBEST_SIZE = 10
CONTEXT_TURN_COUNT = 3
MIN_VOCABULARY_COVERAGE = 0.6  # Below this, act and frame probabilities are scaled down.

# Minimum confidences of a category value, by the evidence for its case.
CUED_CONFIDENCE = 0.9  # The case was requested, or a cue word such as "from" selects it.
TAGGED_CONFIDENCE = 0.6  # The labeller tagged the value, and only one case is possible.
INFERRED_CONFIDENCE = 0.3

# Multipliers of a value's confidence.
UNLISTED_FACTOR = 0.6  # The value is in no category.
TYPO_FACTOR = 0.5  # The value's spelling was repaired.


class ValueHypothesis(NamedTuple):
    case: str
    value: str
    confidence: float
    lead_in: str  # The text of the turn before the value.
    is_negated: bool  # The value is inside a rejection, as in "not to Leeds".
    candidate_cases: Sequence[str]  # The cases that it could fill; empty if a cue word decides.


class TurnInterpretation(NamedTuple):
    turn: Turn  # The original text, with predicted labels.
    act_probs: Mapping[str, float]  # The marginal probability that the turn has each act.
    frame_probs: Mapping[str, float]  # The marginal probability that it asks about each frame.
    values: Sequence[ValueHypothesis]
    vocabulary_coverage: float  # The proportion of in-vocabulary words.


class TurnInterpreter(NamedTuple):
    labeller: Labeller
    turn_classifier: TurnClassifier
    lexicon: TaskLexicon
    task: Task

    def interpret_turn(
        self,
        history: Sequence[Turn],
        utterance: NormalisedText,
        expected_cases: Sequence[Collection[str]],
        recogniser_confidence: float,
    ) -> TurnInterpretation:
        """Interpret the `utterance` that follows `history`.

        `expected_cases` holds the groups of cases that the system requested, by priority.
        """
        text, acts = utterance.text, self.task.acts
        # Without a source, the labels of the context turns are fixed during decoding.
        context = [
            Turn(turn.speaker, turn.text, [replace(s, source=None) for s in turn.segments])
            for turn in history[-CONTEXT_TURN_COUNT:]
        ]
        dialogue = Dialogue(0, [*context, Turn(self.task.user, text)])
        [labelled] = self.labeller.label([dialogue], nbest=NBEST_SIZE, threads=1)
        turn = labelled.turns[-1]

        # A segment's confidence also covers its span, so marginalise over the n-best list instead.
        total = sum(alternative.probability for alternative in turn.alternatives) or 1.0
        nbest = [(a.segments, a.probability / total) for a in turn.alternatives]
        case_probs = _marginalise_sets(
            (tuple({case for s in segments for case in s.cases}), p) for segments, p in nbest
        )
        act_sets, frame_sets = self.turn_classifier.predict_probabilities(history[-1], text)
        coverage = self.lexicon.compute_coverage(text)
        weight = min(1.0, coverage / MIN_VOCABULARY_COVERAGE) / 2
        nbest_acts = [(collect_acts(segments), p) for segments, p in nbest]
        nbest_frames = [(collect_frames(segments, acts.question), p) for segments, p in nbest]

        rejection_spans = [s.span for s in turn.segments if s.span and s.act == acts.rejection]
        values = [
            ValueHypothesis(
                case=case,
                value=self.lexicon.get_spelling(text[start:end]),
                confidence=recogniser_confidence * _discount_typo(score, start, end, utterance),
                lead_in=text[:start],
                is_negated=any(start in range(*span) for span in rejection_spans),
                candidate_cases=candidates,
            )
            for (start, end), case, score, candidates in self._find_values(
                turn, case_probs, expected_cases
            )
            if self.task.cases is None or case in self.task.cases
        ]
        return TurnInterpretation(
            turn=utterance.restore_turn(turn),
            act_probs=_marginalise_sets([*nbest_acts, *act_sets.items()], weight),
            frame_probs=_marginalise_sets([*nbest_frames, *frame_sets.items()], weight),
            values=values,
            vocabulary_coverage=coverage,
        )

    def _find_values(
        self, turn: Turn, case_probs: Mapping[str, float], expected_cases: Sequence[Collection[str]]
    ) -> Iterator[tuple[Span, str, float, Sequence[str]]]:
        """Yield (span, case, confidence, candidate cases), with the category matches first."""
        unlisted = list(turn.values)
        matches, weak_matches = [], {}
        assigned_cases = defaultdict[str, set[str | None]](set)
        for span, category in self.lexicon.find_matches(turn.text):
            if candidates := [case for case in category.cases if case in self.lexicon.cases]:
                tags = [v for v in turn.values if v.span[0] < span[1] and span[0] < v.span[1]]
                unlisted = [value for value in unlisted if value not in tags]
                cued_case = self.lexicon.select_cued_case(turn.text[: span[0]], candidates)
                assigned_cases[category.name].add(cued_case)
                matches.append((span, category.name, candidates, cued_case, [v.case for v in tags]))
            elif category.cases:
                weak_matches[span] = category

        for span, name, candidates, cued_case, tagged_cases in matches:
            available = [c for c in candidates if c not in assigned_cases[name]] or candidates
            groups = ([case for case in available if case in group] for group in expected_cases)
            requested = next(filter(None, groups), [])
            is_only_match = sum(name == other_name for _, other_name, *_ in matches) == 1
            if cued_case or (len(requested) == 1 and is_only_match):
                case, minimum = cued_case or requested[0], CUED_CONFIDENCE
            else:
                case = max(available, key=lambda case: (case in tagged_cases, case_probs[case]))
                is_unambiguous = tagged_cases and len(available) == 1
                minimum = TAGGED_CONFIDENCE if is_unambiguous else INFERRED_CONFIDENCE
            assigned_cases[name].add(case)
            yield span, case, max(minimum, case_probs[case]), () if cued_case else candidates
        filled_cases = {*chain(*assigned_cases.values())}
        for value in unlisted:
            if value.case in self.lexicon.cases - filled_cases and value.span not in weak_matches:
                yield value.span, value.case, UNLISTED_FACTOR * case_probs[value.case], ()
        # A weak match, such as a bare number for a time, needs a case from the labeller or a cue.
        for span, category in weak_matches.items():
            lead_in = turn.text[: span[0]]
            tagged_case = next((value.case for value in unlisted if value.span == span), None)
            cued_cases = self.lexicon.list_cued_cases(lead_in, category)
            best_case = tagged_case or max(cued_cases, key=case_probs.__getitem__, default=None)
            if (
                best_case in self.lexicon.cases
                and (best_case not in filled_cases or self.lexicon.has_cue(lead_in, best_case))
                and self.lexicon.has_category_value(category, best_case)
            ):
                yield span, best_case, max(INFERRED_CONFIDENCE, case_probs[best_case]), ()


def _discount_typo(confidence: float, start: int, end: int, utterance: NormalisedText) -> float:
    has_typo = any(start <= offset < end for offset in utterance.typo_offsets)
    return min(confidence * TYPO_FACTOR if has_typo else confidence, 1)


def _marginalise_sets(
    set_probs: Iterable[tuple[NameSet, float]], weight: float = 1.0
) -> dict[str, float]:
    """Return `weight` times each name's marginal probability in `set_probs`, with default 0."""
    marginals = defaultdict[str, float](float)
    for names, probability in set_probs:
        for name in names:
            marginals[name] += weight * probability
    return marginals
