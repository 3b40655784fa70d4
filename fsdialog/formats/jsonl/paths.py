"""Selection of values from parsed JSON by dotted key paths."""

import re
from functools import cache
from typing import Any

type JsonObject = dict[str, Any]


def select_values(value: Any, path: str) -> list[Any]:
    """Return the non-null values at `path`, such as `results.alternatives.0.words`.

    A number selects one item of a list; any other step maps over it. A snake_case key also
    matches its camelCase form. The empty path selects `value`.
    """
    values = [value]
    for key, camel_key, index in _parse_path(path):
        if index is None:
            values = [
                v.get(key, v.get(camel_key)) for v in _flatten_lists(values) if type(v) is dict
            ]
        else:
            values = [v[index] for v in values if type(v) is list and index < len(v)]
    return [v for v in _flatten_lists(values) if v is not None]


def select_column(items: list[JsonObject], paths: str) -> list[Any]:
    """Return, for each of `items`, the value at the first matching path in `paths`, or None.

    An empty string counts as absent, since Protocol Buffers write it for an unset field.
    """
    keys = set().union(*items)
    column: list[Any] = [None] * len(items)
    for path in reversed(paths.split()):
        (key, camel_key, _), *further_steps = _parse_path(path)
        for name in keys & {key, camel_key}:
            if further_steps:
                values = [next(iter(select_values(item, path)), None) for item in items]
            else:
                values = [item.get(name) for item in items]
            pairs = zip(column, values, strict=True)
            column = [old if new is None or new == "" else new for old, new in pairs]
    return column


def select_value(item: JsonObject, paths: str) -> Any:
    return select_column([item], paths)[0]


@cache
def _parse_path(path: str) -> list[tuple[str, str, int | None]]:
    return [
        (key, re.sub("_(.)", lambda m: m[1].upper(), key), int(key) if key.isdecimal() else None)
        for key in path.split(".")
        if key
    ]


def _flatten_lists(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if type(value) is list else [value])]
