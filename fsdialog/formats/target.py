"""The `Target` class, which represents the output file passed to a format's `write` function."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter

from fsdialog.corpus import Dialogue
from fsdialog.formats.registry import CorpusFormat

log = logging.getLogger(__name__)

_SEGMENT_FIELDS = {
    "id": "segment ids",
    "dimension": "segments of other dimensions",
    "links": "links",
    "qualifiers": "qualifiers",
    "more_spans": "further spans",
    "fixed_span": "fixed_span marks",
    "expected": "predictions",
    "extra": "user fields",
}
_get_segment_fields = attrgetter(*_SEGMENT_FIELDS)


@dataclass
class Target:
    """An output file or directory, with counts of the data that its format omits or alters.

    A writer increments the counts, and the caller logs them afterwards. A format that writes labels
    must store `Segment.source`, or raise InputError for an automatic label unless `drop_source`.

    Attributes
    ----------
    name
        The output's name in messages.
    format
        The output's entry in the registry.
    is_file
        False for standard output and data frames.
    drop_source
        Whether the user allows predictions to be written as manual labels.
    known_acts
        Acts to offer for manual coding besides those in the output, such as a model's inventory.
    omitted_counts, changed_counts
        The number of items omitted or altered, by a plural description such as "word times".
    """

    name: str
    format: CorpusFormat
    is_file: bool
    drop_source: bool = False
    known_acts: Collection[str] = ()
    omitted_counts: Counter[str] = field(default_factory=Counter)
    changed_counts: Counter[str] = field(default_factory=Counter)

    def count_omitted_details(self, dialogue: Dialogue, *, omits_times: bool) -> None:
        """Count the unsupported fields of `dialogue`, including turn times if `omits_times`."""
        counts = self.omitted_counts
        counts[_SEGMENT_FIELDS["extra"]] += bool(dialogue.extra)
        for turn in dialogue.turns:
            counts["values"] += len(turn.values)
            counts["word times"] += len(turn.words)
            counts["alternatives"] += len(turn.alternatives)
            counts["turn times"] += omits_times and turn.start is not None
            counts[_SEGMENT_FIELDS["extra"]] += bool(turn.extra)
            for segment in turn.segments:
                for description in compress(_SEGMENT_FIELDS.values(), _get_segment_fields(segment)):
                    counts[description] += 1

    def log_counts(self) -> None:
        if +self.omitted_counts:
            log.warning(
                "%s: omitted data that the %s format cannot hold: %s; JSONL and CSV store it",
                self.name,
                self.format.name,
                _format_counts(self.omitted_counts),
            )
        if +self.changed_counts:
            log.warning("%s: %s", self.name, _format_counts(self.changed_counts))


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{description} ({count:,})" for description, count in counts.items() if count)
