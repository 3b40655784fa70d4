"""The reader for JSON Lines and JSON documents."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from fsdialog.corpus import Dialogue
from fsdialog.corpus.checks import check_dialogue
from fsdialog.errors import InputError
from fsdialog.formats.jsonl.layouts import (
    RecordTranslator,
    group_fragments,
    read_rows,
    unwrap_records,
)
from fsdialog.formats.jsonl.parsing import parse_texts, split_texts
from fsdialog.formats.records import encode_json, from_record, normalise_labels
from fsdialog.formats.source import Source

_decoder = msgspec.json.Decoder(Dialogue)


def read(source: Source) -> Iterator[Dialogue]:
    reader, texts = _JsonReader(source), split_texts(source)
    is_first = True
    for line_number, content in texts:
        location = f"{source.name}, line {line_number}" if line_number else source.name
        if line_number and (dialogue := _decode_exchange_line(content)):
            is_first = False
            try:
                check_dialogue(dialogue, location)
                yield dialogue
            except InputError as error:
                source.context.reject_record(error, content)
            continue
        for _, value in parse_texts([(line_number, content)], source):
            if not line_number:
                yield from reader.read_value(unwrap_records(value), location, source.stem)
            elif is_first and reader.translator.has_fragments([value]):
                lines = chain([(line_number, value)], parse_texts(texts, source))
                yield from reader.read_fragments(lines, source.name, source.stem)
            else:
                is_numbered = (
                    source.format.name == "jsonl" or source.stem in source.context.used_ids
                )
                default_id = f"{source.stem}-{line_number}" if is_numbered else source.stem
                yield from reader.read_value(unwrap_records(value), location, default_id, content)
            is_first = False


def _decode_exchange_line(line: bytes) -> Dialogue | None:
    """Decode `line` as a Dialogue if it has only valid built-in fields; otherwise return None."""
    try:
        return normalise_labels(_decoder.decode(line))
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return None


class _JsonReader:
    """A reader of the parsed values of `source`. Errors start with each method's `location`."""

    def __init__(self, source: Source) -> None:
        self.source, self.translator = source, RecordTranslator(source)

    def read_value(
        self,
        value: Any,
        location: str,
        default_id: str,
        content: bytes = b"",
        is_item: bool = False,
    ) -> Iterator[Dialogue]:
        """Yield the dialogues of `value`: a record, a list of fragments, or a list of either.

        `content` is the JSON text to store if it is rejected. `is_item` forbids a nested list.
        """
        if self.translator.has_fragments(value):
            yield from self.read_fragments(enumerate(value, 1), location, default_id)
        elif isinstance(value, list) and not is_item:
            for position, item in enumerate(value, 1):
                item_location, id = f"{location}, record {position}", f"{default_id}-{position}"
                yield from self.read_value(item, item_location, id, is_item=True)
        else:
            try:
                yield self._convert_record(value, location, default_id)
            except InputError as error:
                self.source.context.reject_record(error, content or encode_json(value))

    def read_fragments(
        self, fragments: Iterable[tuple[Any, Any]], location: str, default_id: str
    ) -> Iterator[Dialogue]:
        """Yield the dialogues of numbered `fragments`, which are chunks, messages or table rows."""
        rows = []
        for row_number, fragment in fragments:
            if isinstance(fragment, dict) and not isinstance(fragment.get("turns"), list):
                rows.append((row_number, fragment))
            else:
                cause = "is not an utterance object like the other rows; move it to another file"
                error = InputError(f"{location}, row {row_number}: {cause}")
                self.source.context.reject_record(error, encode_json(fragment))
        records = group_fragments([row for _, row in rows], self.source)
        if records is None:
            yield from read_rows(rows, self.source, default_id)
        else:
            yield from self.read_value(
                records[0] if len(records) == 1 else records, location, default_id
            )

    def _convert_record(self, record: Any, location: str, default_id: str) -> Dialogue:
        fields = self.translator.translate_record(record, location)
        if default_id == self.source.stem and isinstance(fields, dict) and fields.get("id") is None:
            default_id = self.source.make_unique_id(default_id)
        dialogue = from_record(fields, default_id, location)
        check_dialogue(dialogue, location)
        return dialogue
