"""Batches of dialogues, flattened into turns."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count, pairwise

import numpy as np
from msgspec.structs import replace

from fsdialog.arrays import Ints, collect_ints, compute_group_ids, compute_offsets
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Turn
from fsdialog.corpus.speakers import normalise_speaker

BATCH_CHARACTERS = 250_000
TURN_OVERHEAD = 20  # The size that a turn or a dialogue adds to a batch, in characters.


class DialogueBatch:
    """The turns of several dialogues, concatenated.

    Dialogue `d` has `turns[dialogue_offsets[d]:dialogue_offsets[d + 1]]`, and `turn_dialogues`
    holds the dialogue index of each turn.
    """

    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        self.dialogues = dialogues
        self.turns = [turn for dialogue in dialogues for turn in dialogue.turns]
        self.dialogue_offsets = compute_offsets([len(dialogue.turns) for dialogue in dialogues])
        self.turn_dialogues = compute_group_ids(self.dialogue_offsets)

    @cached_property
    def speakers(self) -> tuple[list[str], Ints]:
        """The distinct speaker names, as first spelled, and the speaker id of each turn."""
        return assign_speaker_ids([turn.speaker for turn in self.turns])

    @cached_property
    def participant_ids(self) -> Ints:
        """For each turn, the id of its (dialogue, speaker) pair."""
        names, speaker_ids = self.speakers
        pairs = self.turn_dialogues.astype(np.int64) * len(names) + speaker_ids
        return np.unique(pairs, return_inverse=True)[1].astype(np.int32)

    def replace_turns(self, turns: list[Turn]) -> list[Dialogue]:
        """Return copies of the dialogues with `turns`, which is parallel to `self.turns`."""
        ranges = zip(self.dialogues, pairwise(self.dialogue_offsets.tolist()), strict=True)
        return [replace(dialogue, turns=turns[start:stop]) for dialogue, (start, stop) in ranges]


def iterate_batches(dialogues: Iterable[Dialogue]) -> Iterator[list[Dialogue]]:
    """Yield lists of consecutive whole dialogues, of about BATCH_CHARACTERS characters each."""
    batch: list[Dialogue] = []
    size = 0
    for dialogue in dialogues:
        batch.append(dialogue)
        size += sum([len(turn.text) + TURN_OVERHEAD for turn in dialogue.turns], TURN_OVERHEAD)
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def assign_ids[Key: Hashable](keys: Iterable[Key]) -> tuple[list[Key], Ints]:
    """Return the distinct keys in order of first occurrence, and each key's index among them."""
    key_ids: dict[Key, int] = defaultdict(count().__next__)
    ids = collect_ints(map(key_ids.__getitem__, keys))
    return list(key_ids), ids


def assign_speaker_ids(names: list[str]) -> tuple[list[str], Ints]:
    """Return the distinct speakers in `names`, as first spelled, and the id of each name."""
    spellings, spelling_ids = assign_ids(names)
    _, ids = assign_ids([normalise_speaker(name) for name in spellings])
    return [spellings[i] for i in np.unique(ids, return_index=True)[1]], ids[spelling_ids]
