"""JSON Lines and JSON: the exchange format, and other layouts that are detected by their keys."""

from fsdialog.formats.jsonl.reading import read
from fsdialog.formats.jsonl.writing import write

__all__ = ["read", "write"]
