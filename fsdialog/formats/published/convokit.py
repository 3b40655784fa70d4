"""The ConvoKit reader, which maps conversations to dialogues and utterances to turns."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fsdialog.corpus import Dialogue
from fsdialog.corpus.checks import check_dialogue
from fsdialog.errors import InputError
from fsdialog.formats import jsonl
from fsdialog.formats.jsonl.parsing import load_json, parse_json, parse_texts, split_texts
from fsdialog.formats.jsonl.paths import JsonObject
from fsdialog.formats.records import encode_json, from_record
from fsdialog.formats.source import Source


def read(source: Source) -> Iterator[Dialogue]:
    with source.allow_rereading():
        if not _is_convokit(source):
            yield from jsonl.read(source)
            return
        conversations = _read_conversations(source)
    metadata = _load_metadata(source, "conversations.json")
    speakers = _load_metadata(source, "speakers.json")
    for id, turns in conversations.items():
        if all(type(turn.get("timestamp")) in (int, float) for turn in turns):
            turns.sort(key=lambda turn: turn["timestamp"])
        record = {"id": id, "turns": turns, "meta": metadata.get(id)}
        names = dict.fromkeys(str(turn["speaker"]) for turn in turns)
        record["speakers"] = {name: speakers[name] for name in names if speakers.get(name)}
        record = {key: value for key, value in record.items() if value}
        dialogue = from_record(record, id, f"{source.name}, conversation {id!r}")
        check_dialogue(dialogue, source.name)
        yield dialogue


def _is_convokit(source: Source) -> bool:
    """Return whether the first record of `source` has ConvoKit's keys."""
    for line_number, content in split_texts(source):
        with suppress(InputError):  # The reader reports it.
            value = parse_json(content, source, line_number or 1)
            record = value[0] if isinstance(value, list) and value else value
            keys = record.keys() if isinstance(record, dict) else set()
            return {"id", "text"} <= keys and not keys.isdisjoint(("conversation_id", "root"))
    return False


def _read_conversations(source: Source) -> dict[str, list[JsonObject]]:
    """Group the utterances of `source`, which is JSON Lines or an array, by conversation id."""
    conversations: dict[str, list[JsonObject]] = {}
    for line_number, value in parse_texts(split_texts(source), source):
        for position, utterance in enumerate(value if isinstance(value, list) else [value], 1):
            fields = dict(utterance) if isinstance(utterance, dict) else {}
            # Early releases wrote "root" and "user".
            id = fields.pop("conversation_id", None)
            id = fields.pop("root", None) if id is None else id
            if "user" in fields and "speaker" not in fields:
                fields["speaker"] = fields.pop("user")
            if id is not None and {"speaker", "text"} <= fields.keys():
                conversations.setdefault(str(id), []).append(fields)
                continue
            name = f"utterance {position}" if isinstance(value, list) else "a ConvoKit utterance"
            cause = f'{name} needs "conversation_id", "speaker" and "text"; add the missing key'
            source.context.reject_record(
                source.make_error(line_number, cause), encode_json(utterance)
            )
    return conversations


def _load_metadata(source: Source, name: str) -> JsonObject:
    path = Path(source.path).with_name(name)
    entries = load_json(source.make_companion(path)) if path.exists() else {}
    if not isinstance(entries, dict):
        raise InputError(f"{path}: expected a JSON object keyed by id; export the corpus again")
    return {id: e.get("meta", e) if isinstance(e, dict) else e for id, e in entries.items()}
