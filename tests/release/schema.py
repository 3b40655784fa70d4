"""Describe the stored keys and types of every model class, independently of class names."""

import pkgutil
import re
from collections.abc import Callable, Collection, Iterator
from typing import get_origin

import msgspec
from msgspec import inspect

from fsdialog.methods import METHODS

DIMENSION_LABELLER = "fsdialog.labelling.dimensions.labeller:DimensionLabeller"


def describe_models(is_excluded: Callable[[type, str], bool] = lambda *_: False) -> list[str]:
    """Return sorted `path: type` lines, without the fields for which `is_excluded(class, key)`."""

    def describe_type(path: str, node: inspect.Type) -> Iterator[str]:
        children = {}
        name = type(node).__name__.removesuffix("Type")
        match node:
            case inspect.StructType():
                fields = [f for f in node.fields if not is_excluded(node.cls, f.encode_name)]
                children = {f".{field.encode_name}": field.type for field in fields}
                yield from describe_fields(path, node.cls, children)
            case inspect.NamedTupleType():
                children = {f"[{index}]": field.type for index, field in enumerate(node.fields)}
            case inspect.TupleType():
                children = {f"[{index}]": item for index, item in enumerate(node.item_types)}
            case inspect.CollectionType():
                children = {"[]": node.item_type}
            case inspect.DictType():
                children = {"{key}": node.key_type, "{}": node.value_type}
            case inspect.UnionType():
                children = {f"|{index}": member for index, member in enumerate(node.types)}
            case inspect.LiteralType():
                name += repr(node.values)
            case inspect.CustomType():
                name = node.cls.__name__
        yield f"{path}: {name}"
        for suffix, child in children.items():
            yield from describe_type(path + suffix, child)

    classes = {
        f"{task}/{method}": pkgutil.resolve_name(class_name)
        for task, methods in METHODS.items()
        for method, class_name in methods.items()
    }
    classes["label/hmm+dimensions"] = pkgutil.resolve_name(DIMENSION_LABELLER)[classes["label/hmm"]]
    lines = (
        line
        for path, cls in classes.items()
        for line in describe_type(path, inspect.type_info(cls))
    )
    return sorted(lines)


def describe_fields(path: str, cls: type, suffixes: Collection[str]) -> Iterator[str]:
    """Yield the array dtypes and omitted defaults of the fields of `cls` listed in `suffixes`."""
    omits_defaults = (get_origin(cls) or cls).__struct_config__.omit_defaults
    for field in msgspec.structs.fields(cls):
        if (suffix := f".{field.encode_name}") in suffixes:
            for dtype in re.findall(r"numpy\.((?:u?int|float|bool)\d*)", str(field.type)):
                yield f"{path}{suffix}: dtype {dtype}"
            if omits_defaults and field.default is not msgspec.NODEFAULT:
                yield f"{path}{suffix}: default {field.default!r}"
