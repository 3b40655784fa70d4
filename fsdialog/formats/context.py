"""Reader options and the mutable state shared by all files of one corpus."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from fsdialog.errors import InputError
from fsdialog.files import PathLike

log = logging.getLogger(__name__)

_MAX_LOGGED_ERRORS = 10

type ColumnNames = Mapping[str, str | Sequence[str]]


class ReadContext:
    """The options and state of one call of `read`, which documents the options.

    Attributes
    ----------
    columns
        The `columns` option, with line feeds between several names for one key.
    bad_records, bad_record_count
        The `skip_bad` file, and the number of records written to it.
    spellings
        The corpus's spelling of each name, by level (speaker, act, ...) and name key.
    used_ids
        The dialogue ids that readers have assigned so far.
    """

    def __init__(
        self,
        encoding: str | None = None,
        columns: ColumnNames | None = None,
        keep_rows: bool = False,
        blanks: str | None = None,
        metadata: PathLike | None = None,
    ) -> None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"unknown encoding {encoding!r}; use a name such as cp1252, latin-1 or utf-16"
            ) from None
        self.encoding, self.keep_rows, self.blanks = encoding, keep_rows, blanks
        self.metadata = metadata
        self.columns = {
            key: names if isinstance(names, str) else "\n".join(names)
            for key, names in (columns or {}).items()
        }
        self.bad_records: BinaryIO | None = None
        self.bad_record_count = 0
        self.spellings: dict[tuple[str, str], str] = {}
        self.used_ids: Counter[str] = Counter()
        self._logged_messages: set[str] = set()

    def warn_once(self, location: str, message: str) -> None:
        """Log a warning at `location`, unless `message` was already logged for this corpus."""
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            log.warning("%s: %s", location, message)

    def reject_record(self, error: InputError, record: bytes) -> None:
        """Append `record` to the `skip_bad` file, or raise `error` if there is no such file."""
        if self.bad_records is None:
            raise error
        self.bad_records.write(record.rstrip(b"\r\n") + b"\n")
        self.bad_record_count += 1
        if self.bad_record_count <= _MAX_LOGGED_ERRORS:
            log.warning("skipped %s", error)
