"""Validation of in-memory dialogues: Dialogue objects, or exchange-format dictionaries."""

from collections.abc import Iterable, Iterator

from fsdialog.corpus import Dialogue
from fsdialog.corpus.checks import check_dialogue
from fsdialog.errors import InputError
from fsdialog.formats.records import from_record, to_record


def from_objects(items: Iterable[object]) -> Iterator[Dialogue]:
    for position, item in enumerate(items, 1):
        location = f"the corpus, item {position}"
        if isinstance(item, dict):
            item = from_record(item, str(position), location)
        elif isinstance(item, Dialogue):
            item = _coerce_types(item, location)
        else:
            raise InputError(
                f"{location}: has type {type(item).__name__}; expected a Dialogue, "
                "a dictionary in the exchange format or, for `read`, a path"
            )
        check_dialogue(item, "the corpus")
        yield item


def _coerce_types(dialogue: Dialogue, location: str) -> Dialogue:
    """Return `dialogue` with field types converted as for JSON; constructors do not check them."""
    for position, turn in enumerate(dialogue.turns, 1):
        if not (isinstance(turn.text, str) and isinstance(turn.speaker, str)):
            raise InputError(
                f"{location}, turn {position}: Turn.speaker and Turn.text must be str; "
                "convert them with str(), or pass the dialogue as a dictionary"
            )
    if all(
        type(s.frames) is type(s.cases) is tuple and (s.span is None or type(s.span) is tuple)
        for turn in dialogue.turns
        for s in turn.segments
    ):
        return dialogue
    return from_record(to_record(dialogue), "", location)
