"""Interpretation of blank code cells in a table as either uncoded rows or the no-code act."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.errors import InputError
from fsdialog.formats import registry

log = logging.getLogger(__name__)

UNCODED, NO_CODE, MEANING_REQUIRED = _BLANKS_VALUES = "uncoded", "no-code", "required"
"""Values of `blanks`. With MEANING_REQUIRED, used for gold corpora, many blanks are an error."""
NO_CODE_ACT = "No code"
MAX_BLANK_PROPORTION = 0.1
MAX_IGNORED_BLANK_COUNT = 5
UNCODED_ROLE_P_VALUE = 0.001


def interpret_blanks(
    named_dialogues: Iterable[tuple[str | None, Dialogue]],
    blanks: str | None,
    requested_format: registry.CorpusFormat | None,
) -> Iterator[tuple[str | None, Dialogue]]:
    """Yield each (file name, dialogue), with blank codes interpreted according to `blanks`.

    Only blanks in tables are ambiguous. With NO_CODE, the whole corpus is held in memory.
    """
    if blanks not in (None, *_BLANKS_VALUES):
        raise InputError(f"blanks must be {NO_CODE!r} or {UNCODED!r}, not {blanks!r}")
    if blanks == NO_CODE:
        yield from _fill_blanks(list(named_dialogues))
        return
    counter = _BlankCounter()
    for name, run in groupby(named_dialogues, itemgetter(0)):
        file_format = requested_format or (registry.find_format(name) if name else None)
        is_ambiguous = blanks != UNCODED and file_format and file_format.module.startswith("tables")
        for _, dialogue in run:
            if is_ambiguous:
                counter.add_dialogue(dialogue)
            yield name, dialogue
    counter.report_blanks(is_meaning_required=blanks == MEANING_REQUIRED)


class _BlankCounter:
    """Per-speaker counts of coded rows and of blank rows between coded rows."""

    def __init__(self) -> None:
        self._coded_counts: Counter[str] = Counter()
        self._blank_counts: Counter[str] = Counter()

    def add_dialogue(self, dialogue: Dialogue) -> None:
        pending_speakers: list[str] | None = None
        for turn in dialogue.turns:
            speaker = normalise_speaker(turn.speaker)
            for segment in _list_row_segments(turn):
                if segment.is_manual:
                    self._coded_counts[speaker] += 1
                    if pending_speakers:
                        self._blank_counts.update(pending_speakers)
                    pending_speakers = []
                elif pending_speakers is not None and segment.act is None:
                    pending_speakers.append(speaker)

    def find_uncoded_speakers(self) -> set[str]:
        """Return the speakers that are excluded from coding, such as a tutor's students.

        Their rows are all blank, with probability below UNCODED_ROLE_P_VALUE at the blank rate of
        the coded speakers.
        """
        blank_count = sum(self._blank_counts[speaker] for speaker in self._coded_counts)
        blank_rate = blank_count / max(blank_count + self._coded_counts.total(), 1)
        return {
            speaker
            for speaker, row_count in self._blank_counts.items()
            if speaker not in self._coded_counts and blank_rate**row_count < UNCODED_ROLE_P_VALUE
        }

    def report_blanks(self, *, is_meaning_required: bool) -> None:
        """Log ambiguous blanks; raise InputError if frequent and `is_meaning_required`."""
        uncoded_speakers = self.find_uncoded_speakers()
        blank_count = sum(n for s, n in self._blank_counts.items() if s not in uncoded_speakers)
        limit = MAX_BLANK_PROPORTION * (blank_count + self._coded_counts.total())
        cause = f"blank rows between coded rows: {blank_count:,}"
        remedy = (
            f"use --blanks {NO_CODE} if a blank means that no code applies, "
            f"or --blanks {UNCODED} if it means not coded yet"
        )
        if is_meaning_required and blank_count > max(limit, MAX_IGNORED_BLANK_COUNT):
            raise InputError(f"{cause}, and the scores depend on their meaning; {remedy}")
        if blank_count:
            log.warning("%s, which are read as not coded yet; %s", cause, remedy)


def _fill_blanks(
    named_dialogues: list[tuple[str | None, Dialogue]],
) -> Iterator[tuple[str | None, Dialogue]]:
    """Assign NO_CODE_ACT to blank rows in each of `named_dialogues` that has a manual code."""
    counter = _BlankCounter()
    for _, dialogue in named_dialogues:
        counter.add_dialogue(dialogue)
    if uncoded_speakers := counter.find_uncoded_speakers():
        names = ", ".join(sorted(uncoded_speakers))
        log.info("speakers with no code in any row remain uncoded: %s", names)

    def fill_turn(turn: Turn) -> Turn:
        if normalise_speaker(turn.speaker) in uncoded_speakers or not turn.text.strip():
            return turn
        segments = [replace(s, act=s.act or NO_CODE_ACT) for s in _list_row_segments(turn)]
        return replace(turn, segments=segments)

    for name, dialogue in named_dialogues:
        if any(segment.is_manual for turn in dialogue.turns for segment in turn.segments):
            dialogue = replace(dialogue, turns=list(map(fill_turn, dialogue.turns)))
        yield name, dialogue


def _list_row_segments(turn: Turn) -> list[Segment]:
    """Return the segments of `turn`, or one unlabelled segment if it has only text."""
    return turn.segments or ([Segment((0, len(turn.text)))] if turn.text.strip() else [])
