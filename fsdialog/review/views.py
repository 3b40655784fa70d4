"""Builders of the JSON response bodies for the review page."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.review.session import LEVELS, Session
from fsdialog.review.turns import (
    compute_error_probability,
    extract_labelling,
    list_editable_segments,
    needs_review,
)
from fsdialog.review.worker import BackgroundWorker
from fsdialog.schemes import Scheme
from fsdialog.schemes.checking import SchemeChecker
from fsdialog.schemes.names import fold_text
from fsdialog.text.categories import Categories

View = dict[str, Any]

CONTEXT_TURNS = 25
ALTERNATIVE_COUNT = 4
MIN_ALTERNATIVE_PROBABILITY = 0.002
RECENT_TURN_COUNT = 40
MAX_MATCHES = 50
PREVIEW_CHARACTERS = 120


def describe_status(worker: BackgroundWorker) -> View:
    session = worker.session
    recent = list(islice(reversed(session.corrections_by_turn.values()), RECENT_TURN_COUNT))
    return {
        "file": session.store.path.name,
        "journal": str(session.store.journal.path),
        "revision": session.revision,
        "loads": session.loads,
        "total": session.total,
        "left": int(session.queue.needs_review.sum()),
        "recent": recent[::-1],
        "unlearnt": len(session.untrained_turns),
        "learning": worker.is_retraining,
        "hasModel": session.assistant.model is not None,
        "saved": session.is_saved,
        "fileProblem": worker.file_error,
        "trainingProblem": worker.training_error,
        "homeless": [
            f"{edit.dialogue}, turn {edit.turn + 1}: {edit.text[:PREVIEW_CHARACTERS]} → "
            + " | ".join(str(s.label) for s in edit.after if s.is_manual)
            for edit in session.orphaned_edits[:MAX_MATCHES]
        ],
    }


def describe_focus(session: Session, turn_id: int) -> View:
    """Return the response for turn `turn_id`, with its context and alternative labellings."""
    dialogue_index, index = session.locate_turn(turn_id)
    dialogue, turn = session.dialogues[dialogue_index], session.get_displayed_turn(turn_id)
    start, stop = max(0, index - CONTEXT_TURNS), min(len(dialogue.turns), index + CONTEXT_TURNS + 1)
    return {
        "number": turn_id,
        "version": session.compute_version(turn_id),
        "dialogue": str(dialogue.id),
        "index": index,
        "length": len(dialogue.turns),
        "speakers": list(dict.fromkeys(t.speaker for t in dialogue.turns)),
        "turns": [_describe_turn(session, turn_id - index + n) for n in range(start, stop)],
        "cuts": _find_split_offsets(turn),
        "contested": turn_id in session.contested,
        "alternatives": _describe_alternatives(session, turn_id, turn),
    }


def describe_previews(session: Session, turn_ids: Sequence[int]) -> list[View]:
    views = []
    for turn_id in turn_ids:
        (dialogue_index, index), turn = (
            session.locate_turn(turn_id),
            session.get_displayed_turn(turn_id),
        )
        has_prediction = any(s.is_automatic for s in turn.segments)
        views.append(
            {
                "number": turn_id,
                "place": f"{session.dialogues[dialogue_index].id} · {index + 1}",
                "text": turn.text[:PREVIEW_CHARACTERS],
                "acts": [segment.act for segment in list_editable_segments(turn) if segment.act],
                "confidence": 1 - compute_error_probability(turn) if has_prediction else None,
            }
        )
    return views


def search_turns(session: Session, query: str) -> list[View]:
    """Return the turns whose text, label name or dialogue id matches `query`."""
    query = fold_text(query.strip())
    names = {name for counts in session.names.values() for name in counts}
    matching_names = {name for name in names if fold_text(name) == query}
    matches = (
        start + index
        for start, dialogue in zip(session.offsets.tolist(), session.dialogues, strict=False)
        for index, turn in enumerate(dialogue.turns)
        if query in fold_text(turn.text)
        or (index == 0 and query in fold_text(str(dialogue.id)))
        or (
            matching_names
            and any(matching_names & {s.act, *s.frames, *s.cases} for s in turn.segments)
        )
    )
    return describe_previews(session, list(islice(matches, MAX_MATCHES)))


def list_label_names(session: Session, scheme: Scheme | None) -> View:
    """Return the label names in `session` and `scheme` with descriptions, for autocompletion."""
    described = (scheme.acts, scheme.frames, scheme.cases) if scheme else ({}, {}, {})
    view = {}
    for level, descriptions in zip(LEVELS, described, strict=True):
        used = [name for name, _ in session.names[level].most_common()]
        names = dict.fromkeys([*used, *session.predicted_names[level], *descriptions])
        missing = "Not in the scheme" if scheme else ""
        view[level] = [[name, descriptions.get(name, missing)] for name in names]
    return view


def list_violations(turn: Turn, scheme: Scheme | None) -> list[str]:
    """Return a message for each rule of `scheme` that the labels of `turn` violate."""
    findings = SchemeChecker(scheme).check_turn(list_editable_segments(turn)) if scheme else []
    return list(dict.fromkeys(item.violation.message for item in findings))


def _describe_turn(session: Session, turn_id: int) -> View:
    turn = session.get_displayed_turn(turn_id)
    return {
        "number": turn_id,
        "speaker": turn.speaker,
        "text": turn.text,
        "open": needs_review(session.get_stored_turn(turn_id)),
        "segments": list(map(_describe_segment, list_editable_segments(turn))),
    }


def _describe_segment(segment: Segment) -> View:
    return {
        "span": segment.span,
        "act": segment.act,
        "frames": segment.frames,
        "cases": segment.cases,
        "guess": segment.is_automatic,
        "confidence": segment.confidence if segment.is_automatic else None,
    }


def _find_split_offsets(turn: Turn) -> list[int]:
    """Return the offsets at which `turn` can be split: the start of each word but the first."""
    batch = TokenBatch([Dialogue("", [Turn(turn.speaker, turn.text)])], Categories())
    return batch.tokens.starts[1:][~batch.is_attached[:-1]].tolist()


def _describe_alternatives(session: Session, turn_id: int, shown: Turn) -> list[View]:
    dialogue_index, index = session.locate_turn(turn_id)
    turn = session.assistant.predict_alternatives(
        session.dialogues[dialogue_index], index, ALTERNATIVE_COUNT + 1
    )
    candidates: list[tuple[float | None, list[Segment]]] = [
        (other.probability, other.segments)
        for other in turn.alternatives
        if other.probability >= MIN_ALTERNATIVE_PROBABILITY
    ]
    if turn_id in session.displaced_edits:
        candidates.insert(0, (None, session.displaced_edits[turn_id]))
    return [
        {
            "probability": probability,
            "segments": [
                _describe_segment(s) for s in list_editable_segments(Turn("", turn.text, segments))
            ],
        }
        for probability, segments in candidates
        if extract_labelling(segments) != extract_labelling(shown.segments)
    ][:ALTERNATIVE_COUNT]
