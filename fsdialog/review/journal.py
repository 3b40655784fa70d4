"""The write-ahead journal, which persists each edit as a JSON line before acknowledging it."""

import logging
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from fsdialog.corpus import Segment
from fsdialog.errors import InputError

log = logging.getLogger(__name__)


class Edit(Struct, tag="edit"):
    """A turn's segments before and after an edit, with the keys that locate the turn."""

    dialogue: str
    fingerprint: int
    twin: int
    """The number of earlier dialogues with the same id and fingerprint."""
    turn: int
    """The index of the turn in its dialogue."""
    length: int
    """The number of turns in the dialogue."""
    speaker: str
    text: str
    repeat: int
    """The turn's index among the dialogue's `repeats` turns with this speaker and text."""
    repeats: int
    before: list[Segment]
    after: list[Segment]


class Saved(Struct, tag="saved"):
    """A journal entry for a save: the file's SHA-256 digest and the number of `edits` in it."""

    edits: int
    digest: str
    contested: tuple[int, ...] = ()
    """The ids of the edits that were not saved because they conflict with the file."""


_decoder = msgspec.json.Decoder(Edit | Saved)


class Journal:
    """An append-only log. An edit's id is its index in `edits`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.edits: list[Edit] = []
        self.saved = Saved(0, "")
        path.touch()
        sync_directory(path.parent)
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            try:
                if line:
                    self._add_entry(_decoder.decode(line))
            except msgspec.DecodeError, UnicodeDecodeError:
                log.warning("%s, line %s: skipped an incomplete entry", path, number)

    def append(self, entry: Edit | Saved) -> None:
        # The line break comes first, so a line truncated by a crash corrupts no other.
        try:
            with self.path.open("ab") as stream:
                stream.write(b"\n" + msgspec.json.encode(entry))
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written: {error.strerror}; resolve the I/O error and retry"
            ) from error
        self._add_entry(entry)

    def _add_entry(self, entry: Edit | Saved) -> None:
        if isinstance(entry, Edit):
            self.edits.append(entry)
        else:
            self.saved = entry


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
