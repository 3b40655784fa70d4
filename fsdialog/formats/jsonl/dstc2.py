"""DSTC2 and DSTC3 calls: `log.json`, with the user's words and acts from `label.json`.

Henderson, Thomson and Williams (2014), The Second Dialog State Tracking Challenge.
"""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from fsdialog.formats.jsonl.parsing import load_json
from fsdialog.formats.jsonl.paths import JsonObject
from fsdialog.formats.source import Source


class _DialogAct(msgspec.Struct):
    act: str
    slots: list[Annotated[list[Any], msgspec.Meta(min_length=2, max_length=2)]] = []


class _AsrHypothesis(msgspec.Struct, rename="kebab"):
    asr_hyp: str
    score: float


class _Hypotheses(msgspec.Struct, rename="kebab"):
    asr_hyps: list[_AsrHypothesis] = []
    slu_hyps: list[JsonObject] = []


class _LoggedTurn(msgspec.Struct, rename="kebab"):
    """A logged system `output` (transcript and acts) or user `input` record."""

    start_time: float | None = None
    end_time: float | None = None
    transcript: str | None = None
    dialog_acts: list[_DialogAct] = []
    live: _Hypotheses = msgspec.field(default_factory=_Hypotheses)


class _Exchange(msgspec.Struct):
    output: _LoggedTurn
    input: _LoggedTurn


class _Semantics(msgspec.Struct):
    json: list[_DialogAct]


class _TurnAnnotation(msgspec.Struct, rename="kebab"):
    transcription: str
    semantics: _Semantics
    goal_labels: JsonObject = {}


class _LabelFile(msgspec.Struct, rename="kebab"):
    turns: list[_TurnAnnotation] = []
    task_information: JsonObject = {}


def translate_record(record: JsonObject, source: Source) -> JsonObject:
    """Return `record` in the exchange format. Without `label.json`, use the top ASR hypothesis."""
    path = Path(source.path).with_name("label.json")
    labels = msgspec.convert(
        load_json(source.make_companion(path)) if path.exists() else {}, _LabelFile
    )
    turns, annotations = [], iter(labels.turns)
    for exchange in msgspec.convert(record["turns"], list[_Exchange], strict=False):
        system, user = exchange.output, exchange.input
        turns.append(_build_turn("system", system.transcript or "", system, system.dialog_acts))
        if annotation := next(annotations, None):
            turn = _build_turn("user", annotation.transcription, user, annotation.semantics.json)
            turn["goal-labels"] = annotation.goal_labels
        else:
            turn = _build_turn("user", "".join(h.asr_hyp for h in user.live.asr_hyps[:1]), user, [])
        turns.append(turn | msgspec.to_builtins(user.live))
    user_fields = {key: value for key, value in record.items() if key != "session-id"}
    if labels.task_information:
        user_fields["task-information"] = labels.task_information
    return {**user_fields, "id": record["session-id"], "turns": turns}


def _build_turn(speaker: str, text: str, times: _LoggedTurn, acts: list[_DialogAct]) -> JsonObject:
    cases: dict[str, set[str]] = {}
    for act in acts:  # A request is written as the pair ("slot", name).
        names = [str(value) if name == "slot" else str(name) for name, value in act.slots]
        cases.setdefault(act.act, set()).update(names)
    return {
        "speaker": speaker,
        "text": text,
        "segments": [{"act": act, "cases": sorted(names)} for act, names in cases.items()],
        "start": times.start_time,
        "end": times.end_time,
        "dialog-acts": msgspec.to_builtins(acts),
    }
