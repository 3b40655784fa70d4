"""The writer for the exchange format, as JSON Lines or as one JSON array."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from fsdialog.corpus import EXTRA, Dialogue
from fsdialog.errors import InputError
from fsdialog.formats.records import encode_json, to_record, to_shallow_record
from fsdialog.formats.target import Target


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    if target.format.name == "jsonl":
        for line in _encode_dialogues(dialogues):
            stream.write(line + b"\n")
        return
    stream.write(b"[")
    for index, line in enumerate(_encode_dialogues(dialogues)):
        stream.write((b",\n" if index else b"\n") + line)
    stream.write(b"\n]\n")


def _encode_dialogues(dialogues: Iterable[Dialogue]) -> Iterator[bytes]:
    """Yield `dialogues` as JSON, encoding the structs directly until a turn has user fields."""
    has_user_fields = False
    for dialogue in dialogues:
        try:
            if not has_user_fields:
                record = dialogue if dialogue.extra is None else to_shallow_record(dialogue)
                line = encode_json(record)
                has_user_fields = EXTRA.encode() in line
            yield encode_json(to_record(dialogue)) if has_user_fields else line
        except UnicodeEncodeError:
            raise InputError(
                f"dialogue {dialogue.id!r} contains an unpaired surrogate; remove it"
            ) from None
