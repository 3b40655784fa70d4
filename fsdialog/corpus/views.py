"""Copies of dialogues with part of their annotation removed."""

from collections.abc import Iterable

from msgspec.structs import replace

from fsdialog.corpus.model import Dialogue, Segment, Turn


def remove_predictions(dialogues: Iterable[Dialogue]) -> tuple[list[Dialogue], int]:
    """Return `dialogues` without predicted labels and values, and the number of labels removed.

    A predicted label on a manual span leaves that span, with no act.
    """
    results, removed_count = [], 0
    for dialogue in dialogues:
        count = sum(s.is_predicted for turn in dialogue.turns for s in turn.segments)
        if count or any(value.is_predicted for turn in dialogue.turns for value in turn.values):
            dialogue = replace(dialogue, turns=list(map(_remove_turn_predictions, dialogue.turns)))
        results.append(dialogue)
        removed_count += count
    return results, removed_count


def _remove_turn_predictions(turn: Turn) -> Turn:
    segments = [
        _remove_label(segment) if segment.is_predicted else segment
        for segment in turn.segments
        if not segment.is_predicted or segment.fixed_span
    ]
    return replace(turn, segments=segments, values=[v for v in turn.values if not v.is_predicted])


def _remove_label(segment: Segment) -> Segment:
    return Segment(segment.span, dimension=segment.dimension, more_spans=segment.more_spans)


def hide_labels(dialogue: Dialogue, *, keep_boundaries: bool = False) -> Dialogue:
    """Return only the speakers, text and times of `dialogue`, and spans if `keep_boundaries`."""
    turns = [
        Turn(
            turn.speaker,
            turn.text,
            [_remove_label(s) for s in turn.segments if s.span] if keep_boundaries else [],
            start=turn.start,
            end=turn.end,
            words=turn.words,
        )
        for turn in dialogue.turns
    ]
    return Dialogue(dialogue.id, turns)
