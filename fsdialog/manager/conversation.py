"""A trained dialogue manager, and the state of one conversation with it."""

from collections.abc import Iterator
from random import Random

from fsdialog.corpus import Dialogue, Turn
from fsdialog.errors import InputError
from fsdialog.formats import read
from fsdialog.labelling.crf.labeller import CrfLabeller
from fsdialog.manager.corrections import (
    Correction,
    CorrectionDetector,
    Exchange,
    Utterance,
    label_exchanges,
)
from fsdialog.manager.feature_classifier import tokenise_words
from fsdialog.manager.normalisation import TextNormaliser
from fsdialog.manager.policy import DialoguePolicy
from fsdialog.manager.task import Task
from fsdialog.manager.tiers import Tiers
from fsdialog.manager.turn_classifier import TurnClassifier
from fsdialog.manager.understanding import TurnInterpretation, TurnInterpreter
from fsdialog.manager.updates import (
    DEFAULT_THRESHOLD,
    HIGH_THRESHOLD,
    ManagerState,
    QueryFrames,
    UpdateRules,
)
from fsdialog.prediction.loglinear import LogLinearPredictor
from fsdialog.schemes import load_scheme
from fsdialog.schemes.names import suggest_name
from fsdialog.slot_filling.mentions import normalise_value
from fsdialog.slot_filling.realiser import SegmentPlan, TemplateRealiser
from fsdialog.slot_filling.task_lexicon import TaskLexicon
from fsdialog.state import InformationState
from fsdialog.text.categories import Categories

MAX_INPUT_CHARACTERS = 1000  # A longer turn is treated as empty.


class Manager:
    """The trained models of a task. It has no dialogue state, so conversations can share it.

    Parameters
    ----------
    task : Task
        The scheme, training corpus and look-up function.
    seed : int, default=0
        The random seed for training.
    threads : int, optional
        The number of training threads. The default is one per core.
    """

    def __init__(self, task: Task, *, seed: int = 0, threads: int | None = None) -> None:
        if not isinstance(task, Task):
            raise InputError(f"task must be a Task(scheme, corpus, look_up), not {task!r}")
        self.task, self.scheme = task, load_scheme(task.scheme)
        for field_name, act in task.acts._asdict().items():
            if act not in self.scheme.acts:
                raise InputError(
                    f"the scheme {self.scheme.name} has no act {act!r}; "
                    f"set the equivalent act with Task(acts=Acts({field_name}=...))"
                )
        dialogues = list(read(task.corpus))
        self.query_frames = QueryFrames.from_dialogues(dialogues, task)
        categories = task.categories or Categories()
        if not isinstance(categories, Categories):
            categories = Categories.read(categories)
        self.lexicon = lexicon = TaskLexicon(dialogues, task.user, categories)
        for case in sorted(set(task.cases or ()) - lexicon.cases):
            raise InputError(
                f"Task.cases has {case!r}, which no user turn fills; "
                f"{suggest_name(case, lexicon.cases)}"
            )
        template_corpus = dialogues if task.voice is None else read(task.voice)
        self.realiser = TemplateRealiser(
            template_corpus, task.system, lexicon, task.acts.confirmation
        )
        labeller = CrfLabeller.train(dialogues, categories=categories, seed=seed, threads=threads)
        turn_classifier = TurnClassifier(dialogues, task, lexicon, seed)
        self.interpreter = TurnInterpreter(labeller, turn_classifier, lexicon, task)
        # Each restart phrase maps to itself, so that typo repair does not alter it.
        synonyms = {phrase: phrase for phrase in task.restart} | dict(task.synonyms)
        self.normaliser = TextNormaliser(lexicon, synonyms)
        self.predictor = LogLinearPredictor.train(dialogues, seed=seed)
        self.detector = CorrectionDetector(
            [*label_exchanges(dialogues, task.user, task.acts)], seed
        )

    def begin(self, *, tiers: Tiers | None = None, seed: int = 0) -> Conversation:
        """Start a conversation without retraining.

        Parameters
        ----------
        tiers : Tiers, optional
            The confirmation thresholds. The default is `Tiers()`.
        seed : int, default=0
            The random seed for sampling templates.

        Returns
        -------
        Conversation
            A conversation whose only turn is the system's greeting.
        """
        return Conversation(self, tiers or Tiers(), seed)


class Conversation:
    """One dialogue with a `Manager`, created by `Manager.begin` or `fsdialog.chat`.

    Attributes
    ----------
    manager : Manager
        The trained models.
    turns : list of Turn
        The labelled turns of both speakers.
    correction : str or None
        The correction type of the user's last turn, or None if it was not a correction.
    is_over : bool
        Whether the user has closed the conversation.
    """

    def __init__(self, manager: Manager, tiers: Tiers, seed: int) -> None:
        self.manager, self._acts = manager, manager.task.acts
        self._rules = UpdateRules(
            manager.scheme, self._acts, tiers, manager.lexicon, manager.query_frames
        )
        self._policy = DialoguePolicy(manager.task, self._rules, manager.realiser)
        self._random, self._context = Random(seed), manager.predictor.begin()
        self._state, self._last_request = ManagerState(), Utterance()
        self.turns: list[Turn] = []
        self.correction: Correction | None = None
        self.is_over = False
        self._prompt = [SegmentPlan(self._acts.opening)]
        self._append_system_turn(self._prompt)

    @property
    def state(self) -> InformationState:
        return self._state.information

    @property
    def dialogue(self) -> Dialogue:
        """The transcript, with predicted user labels and synthetic system labels."""
        return Dialogue("chat", list(self.turns))

    def say(self, text: str, confidence: float = 1.0) -> Turn:
        """Process a user's turn and return the system's response.

        Parameters
        ----------
        text : str
            The user's utterance.
        confidence : float, default=1.0
            The speech recogniser's confidence, from 0 to 1.

        Returns
        -------
        Turn
            The system's turn, with its text, segments and values.
        """
        if not 0 <= confidence <= 1:
            raise InputError(f"confidence must be from 0 to 1, not {confidence}")
        if self.is_over:
            raise InputError(
                "the conversation is over (is_over=True); call manager.begin() to start another"
            )
        manager = self.manager
        utterance = manager.normaliser.normalise_text(
            text if len(text) <= MAX_INPUT_CHARACTERS else ""
        )
        if is_restart := any(_has_phrase(utterance.text, p) for p in manager.task.restart):
            self._state, self._last_request = ManagerState(), Utterance()
        state = self._state
        expected_cases = [state.requested_cases, state.explicit_cases, state.missing_cases]
        interpretation = manager.interpreter.interpret_turn(
            self.turns, utterance, expected_cases, confidence
        )

        values = {h.case: normalise_value(h.value) for h in interpretation.values}
        reply = Utterance.from_turn(interpretation.turn)._replace(values=values)
        exchange = Exchange(self._last_request, Utterance.from_turn(self.turns[-1]), reply)
        is_correction = (
            not is_restart and manager.detector.predict_probability(exchange) > DEFAULT_THRESHOLD
        )
        self.correction = exchange.classify_correction() if is_correction else None
        self._last_request = reply if values else self._last_request
        self._append_turn(interpretation.turn)
        if is_restart and all(h.confidence <= DEFAULT_THRESHOLD for h in interpretation.values):
            self._prompt = [SegmentPlan(self._acts.opening)]
            return self._append_system_turn(self._prompt)
        is_retry = self._acts.not_understood in exchange.response.acts
        moves = self._select_moves(interpretation, is_correction and not is_retry)
        return self._append_system_turn(moves)

    def format_trace(self) -> Iterator[str]:
        """Yield lines with the labels of the last two turns, the correction type and the state."""
        for turn in self.turns[-2:]:
            for segment in turn.segments:
                suffix = "" if segment.confidence is None else f" ({segment.confidence:.2f})"
                yield f"{turn.speaker:<8}{segment.label}{suffix}"
        if self.correction:
            yield f"{'repair':<8}{self.correction}"
        yield from (f"{'query':<8}{frame}" for frame in self.state.frames)
        for case, _, value, confidence, is_grounded in self.state.fillers:
            status = "grounded" if is_grounded else self._rules.select_tier(case, confidence).name
            yield f"{'state':<8}{case} = {value} ({confidence:.2f}, {status.lower()})"

    def _select_moves(
        self, interpretation: TurnInterpretation, is_correction: bool
    ) -> list[SegmentPlan]:
        acts, state, act_probs = self._acts, self._state, interpretation.act_probs
        has_request = act_probs[acts.question] > DEFAULT_THRESHOLD or any(
            h.confidence > DEFAULT_THRESHOLD and not state.has_value(h.case, h.value)
            for h in interpretation.values
        )
        closing_threshold = HIGH_THRESHOLD if state.explicit_cases else DEFAULT_THRESHOLD
        if act_probs[acts.closing] > closing_threshold and not has_request:
            self.is_over = True
            return [SegmentPlan(acts.closing)]
        if new_state := self._rules.update_state(state, interpretation, is_correction):
            self._prompt, self._state = self._policy.plan_response(new_state, self._context)
            return self._prompt
        if act_probs[acts.not_understood] > DEFAULT_THRESHOLD:
            return self._prompt
        reprompt = self._prompt[-1] if state.has_open_query else SegmentPlan(acts.question)
        no_op_acts = (acts.opening, acts.acceptance, *[acts.question] * (not state.has_open_query))
        is_understood = sum(act_probs[act] for act in no_op_acts) > DEFAULT_THRESHOLD
        return [reprompt] if is_understood else [SegmentPlan(acts.not_understood), reprompt]

    def _append_system_turn(self, moves: list[SegmentPlan]) -> Turn:
        self._append_turn(self.manager.realiser.realise_turn(moves, self._random))
        return self.turns[-1]

    def _append_turn(self, turn: Turn) -> None:
        self.turns.append(turn)
        for segment in turn.segments:
            text = turn.text[slice(*segment.span or (0, None))]
            self._context = self._context.step(turn.speaker, segment.label, text)


def _has_phrase(text: str, phrase: str) -> bool:
    return f" {' '.join(tokenise_words(phrase))} " in f" {' '.join(tokenise_words(text))} "
