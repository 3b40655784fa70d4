"""File name normalisation, file identity keys and file type predicates."""

import os
import stat
from pathlib import Path

PathLike = str | os.PathLike[str]

STANDARD_STREAM = "-"
COMPRESSION_SUFFIXES = (".gz", ".xz")


def get_uncompressed_name(path: PathLike) -> str:
    """Return the file name of `path` in lower case, without a .gz or .xz suffix."""
    name = Path(Path(path).name.lower())
    return name.stem if name.suffix in COMPRESSION_SUFFIXES else name.name


def identify_file(path: PathLike) -> object:
    """Return a key that is equal for all names and links of the file or directory `path`.

    A path that does not exist is its own key. Streams, devices and pipes get unique keys.
    """
    if path == STANDARD_STREAM:
        return object()
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return Path(path).resolve()
    is_file = stat.S_ISREG(status.st_mode)
    if not (is_file or stat.S_ISDIR(status.st_mode)):
        return object()
    # Some network drives report inode 0. The time distinguishes files that reuse one inode.
    return status.st_dev, status.st_ino or Path(path).resolve(), is_file and status.st_mtime_ns


def has_content(path: PathLike) -> bool:
    """Return whether `path` is a regular file that is not empty."""
    return path != STANDARD_STREAM and Path(path).is_file() and Path(path).stat().st_size > 0


def is_model_file(path: PathLike) -> bool:
    """Return whether `path` has a safetensors header: a 64-bit length, then JSON."""
    if not has_content(path):
        return False
    with Path(path).open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'
