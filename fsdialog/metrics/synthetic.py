"""Scores of synthetic dialogues against their training corpus. docs/generation.md defines them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from msgspec import field

from fsdialog.arrays import Ints, Keys, collect_ints, compute_group_ids
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.batch.hashing import hash_strings
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Turn
from fsdialog.corpus.fingerprints import compute_fingerprint
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.modelfile import ModelComponent, check_array, check_offsets, require
from fsdialog.state import Tracker
from fsdialog.text.characters import fold_spelling


class CorpusProfile(ModelComponent):
    """The statistics of a training corpus that the scores compare against.

    Attributes
    ----------
    fingerprints, label_hashes : Keys
        For each dialogue, a hash of its text and of its label sequence.
    turn_hashes : Keys
        For each turn, a hash of its text with values masked. `turn_offsets` groups them.
    marked_cases : tuple of str
        The cases that have `values`. The scores treat other values as ordinary words.
    case_pairs : tuple of (str, str)
        The cases that occur in one dialogue.
    value_pairs : tuple of (str, str)
        The user's values and the system's echoes of them, where the two differ.
    system : str or None
        The speaker who most often repeats another speaker's value.
    """

    fingerprints: Keys = field(name="texts")
    label_hashes: Keys = field(name="label_sequences")
    turn_offsets: Ints
    turn_hashes: Keys = field(name="templates")
    marked_cases: tuple[str, ...]
    case_pairs: tuple[tuple[str, str], ...]
    value_pairs: tuple[tuple[str, str], ...]
    system: str | None
    tracker: Tracker

    def __post_init__(self) -> None:
        for name in ("fingerprints", "label_hashes", "turn_hashes"):
            check_array(name, getattr(self, name), np.uint64, (None,))
        check_offsets("turn_offsets", self.turn_offsets, None, len(self.turn_hashes))
        require(len(self.turn_hashes), "turn_hashes is empty, expected at least 1 turn")

    @classmethod
    def from_batch(cls, batch: DialogueBatch, tracker: Tracker) -> CorpusProfile:
        dialogues = batch.dialogues
        marked_cases = tuple(sorted({value.case for turn in batch.turns for value in turn.values}))
        counts = Counter(speaker for d in dialogues for speaker in _iterate_echoing_speakers(d))
        system = max(counts, key=counts.__getitem__, default=None)
        echoes = {pair for d in dialogues for pair in _iterate_echoes(d, system, marked_cases)}
        return cls(
            fingerprints=np.fromiter(map(compute_fingerprint, dialogues), np.uint64),
            label_hashes=_hash_label_sequences(dialogues),
            turn_offsets=batch.dialogue_offsets,
            turn_hashes=_hash_masked_turns(batch.turns, marked_cases),
            marked_cases=marked_cases,
            case_pairs=tuple(sorted({pair for d in dialogues for pair in _iterate_case_pairs(d)})),
            value_pairs=tuple(sorted(pair for pair in echoes if pair[0] != pair[1])),
            system=system,
            tracker=tracker,
        )

    @property
    def mean_turn_count(self) -> float:
        return len(self.turn_hashes) / (len(self.turn_offsets) - 1)

    def compute_scores(self, dialogues: Sequence[Dialogue]) -> dict[str, float | None]:
        """Return the scores of `dialogues` that are means. "contradictions" is None without echoes.

        "echoes" and "turns" are counts per dialogue, and the others are percentages.
        """
        case_pairs, value_pairs = set(self.case_pairs), set(self.value_pairs)
        echoes = [p for d in dialogues for p in _iterate_echoes(d, self.system, self.marked_cases)]
        fingerprints = np.fromiter(map(compute_fingerprint, dialogues), np.uint64)
        samples = {
            "texts_copied": np.isin(fingerprints, self.fingerprints).tolist(),
            "labels_copied": np.isin(_hash_label_sequences(dialogues), self.label_hashes).tolist(),
            "from_one_source": list(map(self._compute_max_overlap, dialogues)),
            "contradictions": [a != b and (a, b) not in value_pairs for a, b in echoes],
            "asks_again": list(map(self._has_redundant_request, dialogues)),
            "mixes": [not case_pairs.issuperset(_iterate_case_pairs(d)) for d in dialogues],
        }
        return {name: 100 * float(np.mean(x)) if x else None for name, x in samples.items()} | {
            "echoes": len(echoes) / len(dialogues),
            "turns": sum(len(dialogue.turns) for dialogue in dialogues) / len(dialogues),
        }

    def compute_variety(self, dialogues: Sequence[Dialogue], seed: int) -> float:
        """Return the distinct masked turn count of `dialogues`, in percent of the training count.

        Both counts use the same number of turns. `seed` selects the training dialogues.
        """
        turns = DialogueBatch(dialogues).turns[: len(self.turn_hashes)]
        ranks = np.random.default_rng(seed).permutation(len(self.turn_offsets) - 1)
        order = np.argsort(ranks[compute_group_ids(self.turn_offsets)], kind="stable")
        distinct_count = len(np.unique(_hash_masked_turns(turns, self.marked_cases)))
        return 100 * distinct_count / max(1, len(np.unique(self.turn_hashes[order[: len(turns)]])))

    def _compute_max_overlap(self, dialogue: Dialogue) -> float:
        """Return the maximum proportion of the turns of `dialogue` in one training dialogue."""
        hashes = _hash_masked_turns(dialogue.turns, self.marked_cases).tolist()
        dialogue_ids = np.concatenate([(), *(self._inverted_index.get(key, ()) for key in hashes)])
        return np.bincount(dialogue_ids.astype(np.int32), minlength=1).max() / max(1, len(hashes))

    def _has_redundant_request(self, dialogue: Dialogue) -> bool:
        """Return whether the system requests a case that the user already filled in `dialogue`."""
        given_cases: set[str] = set()
        for turn in dialogue.turns:
            is_system = normalise_speaker(turn.speaker) == self.system
            for segment in turn.segments:
                if segment.act not in self.tracker.request_acts:
                    given_cases.update(() if is_system else segment.cases)
                elif is_system and given_cases.intersection(segment.cases):
                    return True
        return False

    @cached_property
    def _inverted_index(self) -> dict[int, Ints]:
        """The ids of the training dialogues that contain each turn hash."""
        index = defaultdict(set)
        dialogue_ids = compute_group_ids(self.turn_offsets)
        for key, dialogue_id in zip(self.turn_hashes.tolist(), dialogue_ids, strict=True):
            index[key].add(dialogue_id)
        return {key: collect_ints(ids) for key, ids in index.items()}


def _hash_label_sequences(dialogues: Iterable[Dialogue]) -> Keys:
    return hash_strings(repr([s.label for t in d.turns for s in t.segments]) for d in dialogues)


def _hash_masked_turns(turns: Iterable[Turn], cases: Sequence[str]) -> Keys:
    """Return a hash of each turn's text, with the values of `cases` replaced by `<case>`."""
    texts = []
    for turn in turns:
        text = turn.text
        for value in sorted(turn.values, key=lambda value: value.span, reverse=True):
            if value.case in cases:
                text = f"{text[: value.span[0]]}<{value.case}>{text[value.span[1] :]}"
        texts.append(text)
    return hash_strings(texts)


def _iterate_case_pairs(dialogue: Dialogue) -> Iterator[tuple[str, str]]:
    cases = {case for turn in dialogue.turns for s in turn.segments for case in s.cases}
    return combinations(sorted(cases), 2)


def _iterate_values(dialogue: Dialogue) -> Iterator[tuple[str, str, str]]:
    """Yield the normalised speaker, the case and the folded text of each value, in text order."""
    for turn in dialogue.turns:
        for value in sorted(turn.values, key=lambda value: value.span):
            yield (
                normalise_speaker(turn.speaker),
                value.case,
                fold_spelling(turn.text[slice(*value.span)]),
            )


def _iterate_echoing_speakers(dialogue: Dialogue) -> Iterator[str]:
    """Yield the speaker of each value in `dialogue` that another speaker introduced."""
    first_speakers: dict[tuple[str, str], str] = {}
    for speaker, case, text in _iterate_values(dialogue):
        if first_speakers.setdefault((case, text), speaker) != speaker:
            yield speaker


def _iterate_echoes(
    dialogue: Dialogue, system: str | None, cases: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield (the user's latest value, the value of `system`) for each echo of one of `cases`."""
    user_values: dict[str, str] = {}
    for speaker, case, text in _iterate_values(dialogue):
        if speaker != system:
            user_values[case] = text
        elif case in user_values and case in cases:
            yield user_values[case], text
