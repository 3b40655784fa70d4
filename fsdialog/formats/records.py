"""Conversion between the corpus model and dictionaries, with user fields at every level."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain, islice, product
from typing import Any, NamedTuple

import msgspec

from fsdialog.corpus import EXTRA, Alternative, Dialogue, Segment, Turn, Value, Word
from fsdialog.corpus.model import MODEL, NIL, SYNTHETIC, parse_names
from fsdialog.errors import InputError
from fsdialog.limits import MAX_NESTING

USER_PREFIX = "user_"
"""The prefix of a user field that would be mistaken for a built-in field."""

_CHILD_TYPES: dict[type, dict[str, type]] = {
    Dialogue: {"turns": Turn},
    Turn: {"segments": Segment, "values": Value, "words": Word, "alternatives": Alternative},
    Alternative: {"segments": Segment},
}
_ALWAYS_BUILT_IN = {
    "turns",
    "segments",
    "speaker",
    "text",
    "span",
    "act",
    "frames",
    "cases",
    "case",
}
_STRING_KEYS = ("speaker", "text", "act", "case")
DIALOGUE_SHAPE = '{"id": ..., "turns": [{"speaker": ..., "text": ...}]}'
_NAME_LIST_KEYS = ("frames", "cases")
_SEQUENCE_TYPES = (list, tuple)
_CONTAINER_TYPES = (list, dict)
_NO_LIST = ()
_NIL_SPELLINGS = {
    "".join(letters) for letters in product(*zip(NIL.lower(), NIL.upper(), strict=True))
}
_CANONICAL_SOURCES = {None, MODEL, SYNTHETIC}
_AUTOMATIC_SOURCE = re.compile(
    r"(?i)\s*(?:(?P<synthetic>synthetic)|model|predict(?:ed|ion)|auto(?:matic)?)(?![a-z])"
)


class _UserKey(NamedTuple):
    """The key of a user field that has the name of a built-in field."""

    name: str


def from_record(record: Any, default_id: str, location: str) -> Dialogue:
    """Convert an exchange-format `record`, which may hold Turn objects, without modifying it."""
    if not isinstance(record, dict) or not isinstance(record.get("turns"), list):
        raise InputError(
            f'{location}: the record has no list of "turns"; a dialogue is {DIALOGUE_SHAPE}'
        )
    if record.get("id") is None:
        record = {**record, "id": default_id}
    try:
        try:
            return _convert_dialogue(record)
        except msgspec.ValidationError:
            builtins = msgspec.to_builtins(record, enc_hook=_convert_to_builtin)
            return _convert_dialogue(_repair_record(builtins, Dialogue))
    except msgspec.ValidationError as error:
        raise InputError(f"{location}: {_format_error(error)}") from None
    except RecursionError:
        raise make_nesting_error(location) from None


def to_record(item: Any) -> dict[str, Any]:
    """Convert `item`, a dialogue or one of its components, to the exchange format."""
    record: dict[str, Any] = msgspec.to_builtins(item, enc_hook=_convert_to_builtin)
    _inline_user_fields([record], type(item))
    return record


def to_shallow_record(dialogue: Dialogue) -> dict[str, Any]:
    """Convert `dialogue` to the exchange format, leaving its turns as Turn objects."""
    record = {"id": dialogue.id, "turns": dialogue.turns}
    _add_user_fields(record, dialogue.extra or {}, Dialogue)
    return record


def _convert_to_builtin(value: Any) -> Any:
    """Convert `value` (NumPy scalar or array, or pandas time) to a JSON-serialisable type."""
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise InputError(
        f"a field holds a value of type {type(value).__name__}, which cannot be serialised; "
        "use strings, numbers, lists and dictionaries"
    )


encode_json = msgspec.json.Encoder(enc_hook=_convert_to_builtin).encode


def normalise_labels(dialogue: Dialogue) -> Dialogue:
    """Remove Nil frames and cases from `dialogue` and normalise its label sources, in place."""
    for turn in dialogue.turns:
        segments = turn.segments
        if turn.alternatives:
            segments = segments + [s for other in turn.alternatives for s in other.segments]
        for s in segments:
            if s.source not in _CANONICAL_SOURCES:
                _normalise_source(s)
            if s.frames and not _NIL_SPELLINGS.isdisjoint(s.frames):
                s.frames = tuple(name for name in s.frames if name not in _NIL_SPELLINGS)
            if s.cases and not _NIL_SPELLINGS.isdisjoint(s.cases):
                s.cases = tuple(name for name in s.cases if name not in _NIL_SPELLINGS)
        for value in turn.values:
            if value.source not in _CANONICAL_SOURCES:
                _normalise_source(value)
    return dialogue


def _normalise_source(item: Segment | Value) -> None:
    """Normalise an `item.source` such as "Model" or "predicted", so it is not read as manual."""
    if match := _AUTOMATIC_SOURCE.match(item.source or ""):
        item.extra = {"original_source": item.source, **(item.extra or {})}
        item.source = SYNTHETIC if match["synthetic"] else MODEL


def make_nesting_error(location: str) -> InputError:
    return InputError(
        f"{location}: a field exceeds the nesting depth limit of {MAX_NESTING}; flatten it"
    )


@cache
def _get_field_types(record_type: Any) -> dict[str, Any]:
    return {f.encode_name: f.type for f in msgspec.structs.fields(record_type) if f.name != "extra"}


def _convert_dialogue(record: dict[str, Any]) -> Dialogue:
    return normalise_labels(msgspec.convert(_collect_user_fields([record], Dialogue)[0], Dialogue))


def _collect_user_fields(items: list[Any], record_type: type) -> list[Any]:
    """Return `items` with user fields under EXTRA; the same list if unchanged.

    A dialogue's items of one type are processed together, so a type that needs no change (usually
    Word) costs no Python step per item. Type errors are left for msgspec to report.
    """
    keys = set().union(*[item for item in items if isinstance(item, dict)])
    if unknown_keys := keys - _get_field_types(record_type).keys():
        names = {key: key.name if isinstance(key, _UserKey) else key for key in unknown_keys}
        items = [
            _split_user_fields(item, names) if isinstance(item, dict) else item for item in items
        ]
        _check_depth([item[EXTRA] for item in items if isinstance(item, dict) and EXTRA in item])
    for key, child in _CHILD_TYPES.get(record_type, {}).items():
        if key in keys:
            lists = _get_lists(items, key)
            children = list(chain.from_iterable(lists))
            if (collected := _collect_user_fields(children, child)) is not children:
                remaining = iter(collected)
                items = _replace_lists(
                    items, key, [old and list(islice(remaining, len(old))) for old in lists]
                )
    return items


def _split_user_fields(record: dict[Any, Any], names: dict[Any, Any]) -> dict[Any, Any]:
    fields = record.copy()
    if user_fields := {names[key]: fields.pop(key) for key in record if key in names}:
        fields[EXTRA] = user_fields
    return fields


def _get_lists(items: list[Any], key: str) -> list[Sequence[Any]]:
    """Return the list under `key` in each of `items`, or _NO_LIST where there is none."""
    values = [item.get(key) if isinstance(item, dict) else None for item in items]
    return [value if isinstance(value, _SEQUENCE_TYPES) else _NO_LIST for value in values]


def _replace_lists(items: list[Any], key: str, lists: list[Sequence[Any]]) -> list[Any]:
    pairs = zip(items, lists, strict=True)
    return [item if new is _NO_LIST else {**item, key: new} for item, new in pairs]


def _check_depth(extras: list[Any]) -> None:
    level = extras
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, _CONTAINER_TYPES)
        ]
        if not level:
            return
    raise RecursionError


def _repair_record(record: Any, record_type: type) -> Any:
    """Return a copy of `record` with coerced values and user fields marked by _UserKey."""
    if not isinstance(record, dict):
        return record
    fields, children = _get_field_types(record_type), _CHILD_TYPES.get(record_type, {})
    repaired: dict[Any, Any] = {}
    for key, value in record.items():
        if key == EXTRA and isinstance(value, dict):  # The item was a Record object.
            repaired |= {_UserKey(name): field for name, field in value.items()}
        elif key not in fields:
            repaired[key] = value
        elif _is_user_field(record_type, key, value):
            repaired[_UserKey(key)] = value
        elif key in children and isinstance(value, _SEQUENCE_TYPES):
            repaired[key] = [_repair_record(item, children[key]) for item in value]
        elif value is not None:
            repaired[key] = _repair_value(key, value)
        elif key in ("speaker", "text"):
            repaired[key] = ""
    return repaired


def _is_user_field(record_type: type, key: str, value: Any) -> bool:
    """Return whether `key` is a user field, because `value` lacks the built-in field's type."""
    if key in _ALWAYS_BUILT_IN or value is None or (record_type is Dialogue and key == "id"):
        return False
    if child := _CHILD_TYPES.get(record_type, {}).get(key):
        required = {f.name for f in msgspec.structs.fields(child) if f.required}
        return not isinstance(value, list | tuple) or not all(
            isinstance(item, dict) and required <= item.keys() for item in value
        )
    try:
        msgspec.convert(value, _get_field_types(record_type)[key])
    except msgspec.ValidationError:
        return True
    return False


def _repair_value(key: str, value: Any) -> Any:
    if key in _STRING_KEYS:
        return _convert_name(value)
    if key in _NAME_LIST_KEYS and isinstance(value, str):
        return parse_names(value)
    if key in _NAME_LIST_KEYS and isinstance(value, list):
        return list(map(_convert_name, value))
    if key == "span" and isinstance(value, list):
        return [
            int(n) if isinstance(n, str) and n.isdecimal() else _convert_integral_float(n)
            for n in value
        ]
    if key == "id" and isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    return value


def _convert_integral_float(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _convert_name(value: Any) -> Any:
    return str(_convert_integral_float(value)) if type(value) in (int, float) else value


def _format_error(error: msgspec.ValidationError) -> str:
    """Format the msgspec `error` with a human-readable field path and 1-based indices."""
    cause, _, path = str(error).partition(" - at `$")
    steps = [
        f"{name.removesuffix('s')} {int(index) + 1}" if index else f'"{name}"'
        for name, index in re.findall(r"\.(\w+)(?:\[(\d+)\])?", path)
    ]
    cause = cause.replace("Object missing required field", "has no").replace("`", '"')
    segment_shape = 'a segment has "span": [start, end], "act": "Name"'
    remedy = segment_shape if "segments" in path else f"a dialogue is {DIALOGUE_SHAPE}"
    return f"{', '.join(steps) or 'the record'}: {cause[0].lower()}{cause[1:]}; {remedy}"


def _inline_user_fields(records: list[dict[str, Any]], record_type: type) -> None:
    """Move the fields under EXTRA to the top level of each of `records`, recursively."""
    for key, child in _CHILD_TYPES.get(record_type, {}).items():
        if children := [item for record in records if key in record for item in record[key]]:
            _inline_user_fields(children, child)
    for record in records:
        if EXTRA in record:
            _add_user_fields(record, record.pop(EXTRA), record_type)


def _add_user_fields(record: dict[str, Any], extra: dict[str, Any], record_type: type) -> None:
    fields = _get_field_types(record_type).keys()
    if fields.isdisjoint(extra):  # The fast path.
        record.update(extra)
        return
    for key, value in extra.items():
        if key in fields and (key in record or not _is_user_field(record_type, key, value)):
            if record.get(key) == value:
                continue
            key = USER_PREFIX + key
            while key in extra:
                key = USER_PREFIX + key
        record[key] = value
