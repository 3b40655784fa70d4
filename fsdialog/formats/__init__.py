"""Corpus readers and writers: one lazily imported module per format (see `registry`)."""

from fsdialog.formats.reading import Corpus, read
from fsdialog.formats.writing import write

__all__ = ["Corpus", "read", "write"]
