"""The corpus file under review, and the directory that holds its journal and backups."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fsdialog.corpus import Dialogue
from fsdialog.corpus.fingerprints import compute_fingerprint
from fsdialog.errors import InputError, import_extra
from fsdialog.files import STANDARD_STREAM, PathLike, open_output
from fsdialog.formats import read, registry, write
from fsdialog.formats.workbook_archive import list_workbook_features
from fsdialog.review.journal import Journal, Saved, sync_directory

log = logging.getLogger(__name__)

FORMATS = ("jsonl", "csv", "tsv", "xlsx")
"""The lossless formats, which distinguish predictions from manual labels."""


class Store:
    """The corpus file under review, exclusively locked until `close` is called."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.directory = self.path.with_name(f"{self.path.name}.review")
        self._address = self.directory / "address"
        self.redirect_path = self.directory / "open.html"
        self._loaded_version: object = None
        filelock = import_extra("filelock", "review")
        try:
            self.directory.mkdir(mode=0o700, exist_ok=True)
            with suppress(PermissionError):  # Some file systems have no modes.
                self.directory.chmod(0o700)  # It holds the token, and a copy may have a wider mode.
            self._lock = filelock.FileLock(self.directory / "lock", thread_local=False)
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"{path} is already being reviewed{self.address and ' at '}{self.address}; "
                "use that page, or stop its server first"
            ) from None
        except OSError as error:
            raise InputError(
                f"{self.directory}: cannot be created: {error.strerror}; "
                "specify a file in a writable directory with -o"
            ) from error
        sync_directory(self.directory.parent)
        self.journal = Journal(self.directory / "journal")

    def close(self) -> None:
        self._lock.release()

    @property
    def address(self) -> str:
        """Return the current or most recent URL of the review server for this file."""
        return self._address.read_text() if self._address.exists() else ""

    @address.setter
    def address(self, url: str) -> None:
        self._address.write_text(url)
        self.redirect_path.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')

    def initialise_from(self, dialogues: Sequence[Dialogue]) -> None:
        """Write `dialogues` to the file, or verify that an existing file contains them."""
        if not self.path.exists():
            write(dialogues, self.path)
            self.journal.append(Saved(0, _compute_digest(self.path)))
            return
        copied = {compute_fingerprint(dialogue) for dialogue in read(self.path)}
        missing = sum(compute_fingerprint(dialogue) not in copied for dialogue in dialogues)
        if missing == len(dialogues):
            raise InputError(f"{self.path} contains another corpus; specify a new file with -o")
        log.info("continuing the review in %s", self.path.name)
        if missing:
            log.warning(
                "%s dialogues of the corpus are missing from it, or have different text", missing
            )

    def has_changed(self) -> bool:
        """Return whether another program has written the file since `load`."""
        return self._loaded_version != _get_file_version(self.path)

    def load(self) -> list[Dialogue]:
        self._loaded_version = _get_file_version(self.path)
        return list(read(self.path))

    def save(self, dialogues: Sequence[Dialogue]) -> str | None:
        """Write `dialogues` and return the digest, or None if the file changed externally."""
        _check_rewritable(self.path)  # Another program may have added a sheet or a formula.
        temporary_path = self.directory / f".{self.path.name}"
        write(dialogues, temporary_path)
        shutil.copymode(self.path, temporary_path)
        self._back_up_file()
        digest, file_version = _compute_digest(temporary_path), _get_file_version(temporary_path)
        if self.has_changed():
            return None
        temporary_path.replace(self.path)
        self._loaded_version = file_version
        sync_directory(self.path.parent)
        return digest

    def _back_up_file(self) -> None:
        """Back up an externally written file, since saving discards its formatting."""
        digest = _compute_digest(self.path)
        if digest != self.journal.saved.digest and not any(
            self.directory.glob(f"*{digest[:8]}.bak")
        ):
            backup = self.directory / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{digest[:8]}.bak"
            with self.path.open("rb") as original, open_output(backup) as copy:
                shutil.copyfileobj(original, copy)
            log.info("backed up %s to %s", self.path.name, backup)


def resolve_working_file(
    paths: Sequence[PathLike], output: PathLike | None, options: Mapping[str, Any]
) -> PathLike:
    """Return the path for corrections: `output`, or the corpus file in `paths` if writable."""
    if output is not None:
        if not _is_writable_format(output):
            raise InputError(
                f"{output}: format cannot store corrections; specify a {_format_extensions()} file"
            )
        return output
    path = Path(paths[0])
    if paths[0] != STANDARD_STREAM and not path.exists():
        raise InputError(f"{path}: no such file or directory; check the path")
    if len(paths) > 1 or not path.is_file():
        cause = "the corpus is not a single file"
    elif not _is_writable_format(path):
        cause = f"only a {_format_extensions()} file can be corrected in place"
    elif any(options.values()) and not _is_independent_of_options(path, options):
        cause = "a file that needs options to be parsed cannot be corrected in place"
    elif not os.access(path, os.W_OK):
        cause = "the file is read-only"
    else:
        _check_rewritable(path)
        return path
    raise InputError(f"{path}: {cause}; specify an output file, as in -o reviewed.jsonl")


def _check_rewritable(path: Path) -> None:
    """Raise InputError if the workbook at `path` has content that saving would discard."""
    if features := [name for name in list_workbook_features(path) if name != "formatting"]:
        raise InputError(
            f"{path} has {', '.join(features)}, which saving corrections would discard; "
            "specify another output with -o"
        )


def _is_independent_of_options(path: Path, options: Mapping[str, Any]) -> bool:
    """Return whether `path` parses identically with and without the reader `options`."""
    if options.get("skip_bad") or options.get("keep_rows"):
        return False
    with_options = list(read(path, **options))
    try:
        return list(read(path)) == with_options
    except InputError:
        return False


def _is_writable_format(path: PathLike) -> bool:
    format = registry.find_format(path)
    return format is not None and format.name in FORMATS


def _format_extensions() -> str:
    return f".{', .'.join(FORMATS[:-1])} or .{FORMATS[-1]}"


def _get_file_version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _compute_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
