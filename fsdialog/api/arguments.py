"""Validation and conversion of the arguments that several API functions share."""

from collections.abc import Iterable
from typing import Any

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.formats import Corpus, read

MAX_INTEGER = 2**63 - 1


def check_range(maximum: int = MAX_INTEGER, **arguments: float | None) -> None:
    """Raise InputError if a value in `arguments` is neither None nor from 0 to `maximum`."""
    for name, value in arguments.items():
        if value is not None and not 0 <= value <= maximum:
            raise InputError(f"{name} must be from 0 to {maximum}, not {value}")


def ensure_list(items: Any) -> list[Any]:
    """Return `items` as a list. A string or a non-iterable value becomes a one-item list."""
    is_scalar = isinstance(items, str) or not isinstance(items, Iterable)
    return [items] if is_scalar else list(items)


def read_dialogues(corpus: Corpus, blanks: str | None = None) -> list[Dialogue]:
    """Read all of `corpus`, and raise InputError if it is empty."""
    if dialogues := list(read(corpus, blanks=blanks)):
        return dialogues
    raise InputError("the corpus is empty (0 dialogues); pass at least one labelled dialogue")
