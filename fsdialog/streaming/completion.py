"""Prediction of frames, cases and values for final hypotheses, with the batch classifiers."""

from collections import deque

import numpy as np
from msgspec.structs import replace

from fsdialog.arrays import collect_ints
from fsdialog.batch.arcs import Arcs, DecoderOutput
from fsdialog.batch.dialogues import assign_ids
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Dialogue, Label, Segment, Turn
from fsdialog.labelling.constraints import ConstraintEnforcer
from fsdialog.labelling.crf.labeller import CrfLabeller
from fsdialog.streaming.hypothesis import Hypothesis

CONTEXT_TURNS = 12
CONTEXT_SEGMENTS = 32
CONTEXT_CHARACTERS = 1000  # Of the current turn, on each side of the segments.


class HypothesisCompleter:
    """Runs the batch classifiers on a sliding window of the most recent turns."""

    def __init__(self, model: CrfLabeller) -> None:
        self._model = model
        self._turns: deque[tuple[Turn, int]] = deque(maxlen=CONTEXT_TURNS)  # Each with its role id.
        self._left_context = ""
        self._enforcer = model.scheme and ConstraintEnforcer(model.scheme, model.most_frequent[0])
        self._final_segments: deque[Segment] = deque(maxlen=CONTEXT_SEGMENTS)

    def end_turn(self, speaker: str, role: int) -> None:
        self._turns.append((Turn(speaker, self._left_context), role))
        self._left_context = ""
        self._final_segments.clear()

    def complete_hypotheses(
        self, final: list[Hypothesis], text: str, offset: int, role: int
    ) -> list[Hypothesis]:
        """Return `final` with frames, cases and values. `text` is the turn's text from `offset`."""
        model, shift = self._model, len(self._left_context) - offset
        text = text[: final[-1].span[1] - offset + CONTEXT_CHARACTERS]
        window = [*self._turns, (Turn(final[0].speaker, self._left_context + text), role)]
        batch = TokenBatch([Dialogue(0, [turn for turn, _ in window])], model.categories)
        turn_ids = np.full(len(final), len(window) - 1, np.int32)
        starts, stops = (
            batch.tokens.count_tokens_before(
                turn_ids, collect_ints(h.span[side] + shift for h in final)
            )
            for side in (0, 1)
        )
        labels, label_ids = assign_ids(Label(hypothesis.act) for hypothesis in final)
        confidences = np.array([hypothesis.confidence for hypothesis in final])
        output = DecoderOutput(labels, Arcs(turn_ids, starts, stops, label_ids, confidences))
        if model.first_pass is not None and model.frame_cases is not None:
            first_pass = model.first_pass.predict_topics(
                batch, collect_ints(role for _, role in window)
            )
            output = model.frame_cases.add_frames_cases(first_pass, output, 0)
        turn = model.annotate_dialogues(batch.dialogues, batch, output)[0].turns[-1]
        self._left_context = turn.text[: final[-1].span[1] + shift][-CONTEXT_CHARACTERS:]
        segments = [replace(s, span=h.span) for s, h in zip(turn.segments, final, strict=True)]
        values = [replace(v, span=(v.span[0] - shift, v.span[1] - shift)) for v in turn.values]
        turn = replace(turn, segments=segments, values=values)
        if self._enforcer:
            # Earlier final segments cannot change, so they are presented as manual labels.
            dialogue = Dialogue(0, [replace(turn, segments=[*self._final_segments, *segments])])
            [turn] = self._enforcer.enforce_rules([dialogue], lambda same, _: same)[0].turns
            self._final_segments += [
                replace(s, source=None) for s in turn.segments if s.is_predicted
            ]
        return [
            replace(
                final[0],
                span=s.span,
                text=text[s.span[0] - offset : s.span[1] - offset],
                act=s.act,
                confidence=s.confidence,
                frames=s.frames,
                cases=s.cases,
                values=tuple(value for value in turn.values if value.span[0] in range(*s.span)),
            )
            for s in turn.segments
            if s.span and s.is_predicted
        ]
