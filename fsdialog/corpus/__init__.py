"""Dialogues, turns, segments and their three-level labels."""

from fsdialog.corpus.model import (
    EXTRA,
    MODEL,
    SYNTHETIC,
    Alternative,
    Dialogue,
    Label,
    Segment,
    Span,
    Turn,
    Value,
    Word,
    collect_segments,
    count_label_sources,
)

__all__ = [
    "EXTRA",
    "MODEL",
    "SYNTHETIC",
    "Alternative",
    "Dialogue",
    "Label",
    "Segment",
    "Span",
    "Turn",
    "Value",
    "Word",
    "collect_segments",
    "count_label_sources",
]
