"""Dialogue state tracking: the current frames, and the speaker and value of each filled case."""

from fsdialog.state.information import Filler, InformationState
from fsdialog.state.tracker import Tracker, values_of

__all__ = ["Filler", "InformationState", "Tracker", "values_of"]
