"""File I/O: standard streams, compression, atomic output and the overwrite guard."""

from fsdialog.files.paths import (
    COMPRESSION_SUFFIXES,
    STANDARD_STREAM,
    PathLike,
    get_uncompressed_name,
)
from fsdialog.files.streams import open_input, open_output

__all__ = [
    "COMPRESSION_SUFFIXES",
    "STANDARD_STREAM",
    "PathLike",
    "get_uncompressed_name",
    "open_input",
    "open_output",
]
