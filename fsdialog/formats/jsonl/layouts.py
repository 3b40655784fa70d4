"""Detection of a JSON record's layout by its keys, and translation to the exchange format."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import msgspec

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.formats.jsonl import dstc2, messages, recognisers, sgd
from fsdialog.formats.jsonl.paths import JsonObject, select_value
from fsdialog.formats.records import DIALOGUE_SHAPE
from fsdialog.formats.source import Source

_SAMPLE_SIZE = 20


class RecordTranslator:
    """A translator for the records of `source`, which loads any companion file once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._load_acts = cache(partial(sgd.load_multiwoz_acts, source))

    def translate_record(self, record: Any, location: str) -> Any:
        """Return `record` in the exchange format. Errors start with `location`."""
        if not isinstance(record, dict):
            return record
        if not (layout := self._detect_layout(record)):
            if isinstance(record.get("turns"), list):
                return record
            keys = ", ".join(repr(key[:30]) for key in list(record)[:20]) or "none"
            raise InputError(
                f'{location}: the record has no list of "turns", nor text in another known layout '
                f"(its keys: {keys}); a dialogue is {DIALOGUE_SHAPE}, and a list of rows needs "
                "--columns speaker=KEY,text=KEY"
            )
        layout_name, translate_layout = layout
        try:
            record = translate_layout(record)
        except msgspec.ValidationError as error:
            raise InputError(
                f"{location}: has the keys of {layout_name}, but does not follow that layout "
                f"({error}); correct it, or convert it to a table"
            ) from None
        if not record["turns"]:
            raise InputError(
                f"{location}: has the keys of {layout_name}, but no text; remove it, or give "
                "--skip-bad"
            )
        return record

    def _detect_layout(
        self, record: JsonObject
    ) -> tuple[str, Callable[[JsonObject], JsonObject]] | None:
        """Return the layout name and translation function for a non-exchange-format `record`."""
        source, turns = self._source, record.get("turns")
        if isinstance(turns, list) and all(isinstance(t, dict) and "text" in t for t in turns[:1]):
            return None
        if {"dialogue_id", "services", "turns"} <= record.keys():
            return "Schema-Guided Dialogue", partial(
                sgd.translate_record, source=source, load_acts=self._load_acts
            )
        if {"session-id", "turns"} <= record.keys():
            return "DSTC2", partial(dstc2.translate_record, source=source)
        if list_keys := messages.find_list_keys(record):
            return "a chat log", partial(
                messages.translate_record, source=source, list_keys=list_keys
            )
        if layout := recognisers.find_layout(record):
            return "a speech recogniser's output", partial(
                recognisers.translate_record, layout=layout
            )
        return None

    def has_fragments(self, items: Any) -> bool:
        """Return whether `items` is a list of parts of dialogues: chunks, messages or rows."""
        record = _merge_sample(items) if isinstance(items, list) else {}
        if not record or isinstance(record.get("turns"), list):
            return False
        if recognisers.is_chunk(record):
            return True
        return self._detect_layout(record) is None and (
            messages.is_message(record) or _is_row(record, self._source)
        )


def unwrap_records(value: Any) -> Any:
    """Return the list or record nested under a known wrapper key of `value`, or else `value`."""
    if not isinstance(value, dict) or "turns" in value:
        return value
    if isinstance(value.get("dialogues"), list):
        return value["dialogues"]
    # Google's long-running operation, and its batch response with an entry for each audio file.
    if value.get("done") is True and isinstance(value.get("response"), dict):
        value = value["response"]
    files = value.get("results")
    if isinstance(files, dict) and files and all("://" in uri for uri in files):
        entries = [entry if isinstance(entry, dict) else {} for entry in files.values()]
        paths = "inline_result.transcript transcript"
        return [
            {"id": uri, **body} if isinstance(body := select_value(entry, paths), dict) else entry
            for uri, entry in zip(files, entries, strict=True)
        ]
    return value


def group_fragments(fragments: list[Any], source: Source) -> list[JsonObject] | None:
    """Group `fragments` (chunks or messages) into records. Return None if they are table rows."""
    sample = _merge_sample(fragments)
    if source.context.columns and _is_row(sample, source):
        return None
    if messages.is_message(sample):
        return messages.group_messages(fragments)
    # A recording has neither dialogue ids nor acts. A chunk's "id" is its index.
    is_table = _find_columns(sample.keys() - {"id"}, source) & {"dialogue", "act"}
    return [{"segments": fragments}] if recognisers.is_chunk(sample) and not is_table else None


def read_rows(
    rows: list[tuple[int, JsonObject]], source: Source, default_id: str
) -> Iterator[Dialogue]:
    """Read numbered `rows` as the rows of a table whose header is the union of their keys."""
    from fsdialog.formats.tables.reading import InputTable, NumberedRows, read_table

    header = list(dict.fromkeys(key for _, row in rows for key in row))

    def iterate_rows() -> NumberedRows:
        yield 0, header
        for row_number, row in rows:
            cells = ["" if (cell := row.get(key)) is None else cell for key in header]
            if any(cell != "" for cell in cells):
                yield row_number, cells

    return read_table(InputTable(source.name, default_id, iterate_rows), source)


def _merge_sample(items: list[Any]) -> JsonObject:
    """Return the union of the fields of the leading `items`, as each may omit optional keys."""
    sample = [item for item in items[:_SAMPLE_SIZE] if isinstance(item, dict)]
    return {key: value for item in reversed(sample) for key, value in item.items()}


def _is_row(record: JsonObject, source: Source) -> bool:
    columns = _find_columns(record, source)
    return "text" in columns and ("speaker" in columns or "speaker" in source.context.columns)


def _find_columns(keys: Iterable[str], source: Source) -> set[str]:
    """Return the built-in table columns whose aliases occur in `keys`."""
    from fsdialog.formats.tables.columns import find_header_row

    return find_header_row([list(keys)], source.context.columns)[0]
