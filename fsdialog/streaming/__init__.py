"""Incremental labelling of a dialogue, one word at a time."""

from fsdialog.streaming.hypothesis import Hypothesis
from fsdialog.streaming.stream import Stream

__all__ = ["Hypothesis", "Stream"]
