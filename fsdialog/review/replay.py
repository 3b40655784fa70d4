"""Replay of journal edits onto the current content of the corpus file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.corpus.fingerprints import compute_fingerprint
from fsdialog.review.journal import Edit, Saved
from fsdialog.review.turns import extract_manual_labelling, reapply_edit

TurnLocation = tuple[int, int]
"""A dialogue's index, and a turn's index within it."""


@dataclass
class Replay:
    dialogues: list[Dialogue]
    edit_locations: dict[int, TurnLocation]
    """The turn of each edit id."""
    restored: int = 0
    """The number of turns whose last edit was missing from the file, and was applied again."""
    displaced_edits: dict[TurnLocation, list[Segment]] = field(default_factory=dict)
    """The last edit of each turn that has different manual labels in the file."""
    contested: dict[TurnLocation, int] = field(default_factory=dict)
    """The id of each displaced edit that the external writer may not have seen."""
    orphaned_edits: list[Edit] = field(default_factory=list)
    """The last edit of each turn that was reworded or removed without its labels."""


def replay_edits(dialogues: Sequence[Dialogue], edits: Sequence[Edit], saved: Saved) -> Replay:
    """Apply the `edits` missing from `dialogues`, without overwriting other manual labels."""
    finder = _TurnFinder(dialogues if edits else [])
    histories: dict[TurnLocation, list[int]] = defaultdict(list)
    orphan_ids: dict[tuple[str, int, str], int] = {}
    for edit_id, edit in enumerate(edits):
        if (location := finder.find_turn(edit)) is not None:
            histories[location].append(edit_id)
        else:
            orphan_ids[edit.dialogue, edit.turn, edit.text] = edit_id

    edit_locations = {
        edit_id: location for location, edit_ids in histories.items() for edit_id in edit_ids
    }
    result = Replay(list(dialogues), edit_locations)
    result.orphaned_edits = [
        edits[n]
        for n in orphan_ids.values()
        if extract_manual_labelling(edits[n].after)
        and (n >= saved.edits or finder.is_unlabelled(edits[n]))
    ]
    for (d, t), edit_ids in histories.items():
        turn, last = dialogues[d].turns[t], edits[edit_ids[-1]]
        manual_labelling = extract_manual_labelling(turn.segments)
        if manual_labelling == extract_manual_labelling(last.after):
            continue
        replaced = [
            n for n in edit_ids if extract_manual_labelling(edits[n].before) == manual_labelling
        ]
        if not manual_labelling or (replaced and replaced[-1] >= saved.edits):
            turn = reapply_edit(turn, last.before, last.after)
            result.dialogues[d] = replace_turn(result.dialogues[d], t, turn)
            result.restored += 1
        elif extract_manual_labelling(last.after):
            result.displaced_edits[d, t] = last.after
            if replaced or edit_ids[-1] >= saved.edits or edit_ids[-1] in saved.contested:
                result.contested[d, t] = edit_ids[-1]
    return result


def replace_turn(dialogue: Dialogue, index: int, turn: Turn) -> Dialogue:
    return replace(dialogue, turns=[*dialogue.turns[:index], turn, *dialogue.turns[index + 1 :]])


class _TurnFinder:
    """An index that locates an edit's turn after dialogues or turns are reordered or changed."""

    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        self.dialogues = dialogues
        self.dialogue_indices: dict[object, list[int]] = defaultdict(list)
        for edit_id, dialogue in enumerate(dialogues):
            name, fingerprint = str(dialogue.id), compute_fingerprint(dialogue)
            for key in (name, fingerprint), name, fingerprint:
                self.dialogue_indices[key].append(edit_id)

    def find_turn(self, edit: Edit) -> TurnLocation | None:
        if same := self.dialogue_indices.get((edit.dialogue, edit.fingerprint)):
            candidates = same[min(edit.twin, len(same) - 1) :][:1]
        else:  # Renamed, or else reworded.
            renamed = self.dialogue_indices.get(edit.fingerprint, [])
            candidates = (
                renamed if len(renamed) == 1 else self.dialogue_indices.get(edit.dialogue, [])
            )
        if len(candidates) != 1:
            return None
        turns = self.dialogues[candidates[0]].turns
        if len(turns) == edit.length and turns[edit.turn].text == edit.text:
            return candidates[0], edit.turn
        # "Yes" may come many times, with a different act each time.
        identical_turns = _find_identical_turns(turns, edit.speaker, edit.text)
        return (
            (candidates[0], identical_turns[edit.repeat])
            if len(identical_turns) == edit.repeats
            else None
        )

    def is_unlabelled(self, edit: Edit) -> bool:
        """Return whether the turn at the index of `edit` has no manual label."""
        return any(
            not extract_manual_labelling(turn.segments)
            for edit_id in self.dialogue_indices.get(edit.dialogue, [])
            for turn in self.dialogues[edit_id].turns[edit.turn :][:1]
        )


def build_edit(dialogues: Sequence[Dialogue], location: TurnLocation, after: list[Segment]) -> Edit:
    """Return the journal entry that sets the segments of the turn at `location` to `after`."""
    dialogue = dialogues[location[0]]
    turn, fingerprint = dialogue.turns[location[1]], compute_fingerprint(dialogue)
    identical_turns = _find_identical_turns(dialogue.turns, turn.speaker, turn.text)
    return Edit(
        dialogue=str(dialogue.id),
        fingerprint=fingerprint,
        twin=sum(
            d.id == dialogue.id and compute_fingerprint(d) == fingerprint
            for d in dialogues[: location[0]]
        ),
        turn=location[1],
        length=len(dialogue.turns),
        speaker=turn.speaker,
        text=turn.text,
        repeat=identical_turns.index(location[1]),
        repeats=len(identical_turns),
        before=turn.segments,
        after=after,
    )


def _find_identical_turns(turns: Sequence[Turn], speaker: str, text: str) -> list[int]:
    return [n for n, turn in enumerate(turns) if turn.text == text and turn.speaker == speaker]
