"""Translation of Schema-Guided Dialogue and MultiWOZ 2.2 records to the exchange format.

Rastogi, Zang, Sunkara, Gupta and Khaitan (2020), Towards Scalable Multi-Domain Conversational
Agents: The Schema-Guided Dialogue Dataset.
"""

from collections.abc import Callable
from pathlib import Path

import msgspec

from fsdialog.formats.jsonl.parsing import load_json
from fsdialog.formats.jsonl.paths import JsonObject
from fsdialog.formats.source import Source

_ACTS_FILE = "dialog_acts.json"


class _SgdAction(msgspec.Struct):
    act: str
    slot: str = ""


class _SgdSlot(msgspec.Struct):
    slot: str
    start: int | None = None
    exclusive_end: int | None = None


class _SgdState(msgspec.Struct):
    active_intent: str


class _SgdFrame(msgspec.Struct):
    service: str
    actions: list[_SgdAction] = []
    slots: list[_SgdSlot] = []
    state: _SgdState | None = None


class _SgdTurn(msgspec.Struct):
    speaker: str
    utterance: str
    frames: list[_SgdFrame]
    turn_id: str | int | None = None


class _MultiWozActs(msgspec.Struct):
    """One turn's (slot, value) pairs by `Domain-Act`, and its slot spans with exclusive ends."""

    dialog_act: dict[str, list[tuple[str, object]]]
    span_info: list[tuple[str, str, object, int, int]] = []


def load_multiwoz_acts(source: Source) -> JsonObject:
    """Load the acts file from the directory of `source` or its parent; return {} if absent."""
    for directory in Path(source.path).resolve().parents[:2]:
        if (path := directory / _ACTS_FILE).is_file():
            return msgspec.convert(load_json(source.make_companion(path)), dict[str, object])
    return {}


def translate_record(
    record: JsonObject, source: Source, load_acts: Callable[[], JsonObject]
) -> JsonObject:
    """Return `record` in the exchange format. `load_acts` is a cached `load_multiwoz_acts`."""
    turns = msgspec.convert(record["turns"], list[_SgdTurn], strict=False)
    id, acts = record["dialogue_id"], {}
    has_actions = any(frame.actions for turn in turns for frame in turn.frames)
    if not has_actions and any(turn.turn_id is not None for turn in turns):  # MultiWOZ.
        acts = msgspec.convert(load_acts().get(str(id), {}), dict[str, JsonObject])
        if str(id) not in load_acts():
            source.context.warn_once(
                source.name,
                f"MultiWOZ dialogues with no entry in {_ACTS_FILE} are unlabelled; put the "
                "corpus's copy of that file in this directory or its parent",
            )
    intents: dict[str, str] = {}  # By service. Only the user's turns state them.
    translated_turns = []
    for fields, turn in zip(record["turns"], turns, strict=True):
        if turn_acts := acts.get(str(turn.turn_id)):
            labels = turn_acts | _read_multiwoz_labels(turn_acts, turn.utterance, source)
        else:
            labels = _read_sgd_labels(turn, intents)
        user_fields = {key: value for key, value in fields.items() if key != "utterance"}
        translated_turns.append({**user_fields, "text": turn.utterance, **labels})
    user_fields = {key: value for key, value in record.items() if key != "dialogue_id"}
    return {**user_fields, "id": id, "turns": translated_turns}


def _read_multiwoz_labels(fields: JsonObject, text: str, source: Source) -> JsonObject:
    """Return the labels in `fields` (act, domain, slots) and their values in `text`."""
    acts = msgspec.convert(fields, _MultiWozActs, strict=False)
    segments, values = [], []
    for name, pairs in acts.dialog_act.items():
        *domain, act = name.split("-", 1)
        cases = sorted({slot for slot, _ in pairs} - {"none"})
        segments.append({"act": act, "frames": domain, "cases": cases})
    for slot, start, end in dict.fromkeys((s[1], s[3], s[4]) for s in acts.span_info):
        if 0 <= start < end <= len(text):
            values.append({"case": slot, "span": [start, end]})
        else:
            source.context.warn_once(
                source.name, f"skipped a span in {_ACTS_FILE} outside its utterance"
            )
    return {"segments": segments, "values": values}


def _read_sgd_labels(turn: _SgdTurn, intents: dict[str, str]) -> JsonObject:
    """Return the labels of `turn` (act, active intent, slots) and its values. Updates `intents`."""
    segments, values = [], []
    for frame in turn.frames:
        if frame.state and frame.state.active_intent != "NONE":
            intents[frame.service] = frame.state.active_intent
        frames = [intents[frame.service]] if frame.service in intents else []
        slots: dict[str, set[str]] = {}
        for action in frame.actions:
            slots.setdefault(action.act, set()).add(action.slot)
        for act, names in slots.items():
            cases = sorted(names - {"", "intent"})
            segments.append({"act": act, "frames": frames, "cases": cases})
        values += [
            {"case": slot.slot, "span": [slot.start, slot.exclusive_end]}
            for slot in frame.slots
            if None not in (slot.start, slot.exclusive_end)
        ]
    return {"segments": segments, "values": values}
