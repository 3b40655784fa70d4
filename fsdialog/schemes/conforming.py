"""Removal of scheme violations from training data."""

import logging
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.errors import InputError
from fsdialog.schemes.checking import SchemeChecker
from fsdialog.schemes.model import Scheme

log = logging.getLogger(__name__)


def remove_violations(dialogues: Iterable[Dialogue], scheme: Scheme) -> Iterator[Dialogue]:
    """Yield `dialogues` with each label that violates `scheme` trimmed, or else removed.

    A method that predicts only labels seen in training then cannot predict a forbidden one.
    """
    checker = SchemeChecker(scheme)
    invalid_count, remaining_count, first_error = 0, 0, ""
    for dialogue in dialogues:
        turns = []
        for position, turn in enumerate(dialogue.turns, 1):
            if errors := checker.find_errors(turn.segments):
                invalid_count += len({error.segment_indices[0] for error in errors})
                location = f"dialogue {dialogue.id!r}, turn {position}"
                first_error = first_error or f"{location}: {errors[0][0].message}"
                turn = replace(turn, segments=_repair_segments(checker, turn))
            if any(value.case not in scheme.cases for value in turn.values):
                turn = replace(turn, values=[v for v in turn.values if v.case in scheme.cases])
            remaining_count += sum(segment.act is not None for segment in turn.segments)
            turns.append(turn)
        yield replace(dialogue, turns=turns)
    if invalid_count and not remaining_count:
        raise InputError(
            f"no label of the corpus satisfies the scheme {scheme.name} ({first_error}); "
            "choose another scheme, or list the violations with `fsdialog validate --scheme`"
        )
    if invalid_count:
        log.warning(
            "trimmed or skipped the labels that violate the scheme, %s in total; "
            "`fsdialog validate --scheme` lists them. The first is in %s",
            f"{invalid_count:,}",
            first_error,
        )


def _repair_segments(checker: SchemeChecker, turn: Turn) -> list[Segment]:
    segments = [checker.trim_label(segment) for segment in turn.segments]
    while errors := checker.find_errors(segments):
        # A partial set of spanless labels would train the removed labels as negatives.
        if any(segment.span is None for segment in segments):
            return []
        invalid_indices = {index for error in errors for index in error.segment_indices}
        segments = [
            segment for index, segment in enumerate(segments) if index not in invalid_indices
        ]
    return segments
