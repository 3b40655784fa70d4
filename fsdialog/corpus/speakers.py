"""Speaker name normalisation, and detection of roles such as `system` and `caller`."""

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from fsdialog.corpus.model import Dialogue
from fsdialog.errors import InputError

log = logging.getLogger(__name__)

MAX_ROLES = 16
MIN_DIALOGUE_PROPORTION = 0.2
MIN_UNCERTAINTY_COEFFICIENT = 0.05
MIN_SINGLE_ROLE_LABELS = 20  # Fewer labels may all belong to one speaker by chance.
PREFIX_LENGTH, MIN_PREFIX_COUNT = 4, 5


@lru_cache(maxsize=4096)
def normalise_speaker(speaker: str) -> str:
    """Return a key for `speaker` that ignores letter case, white space and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", speaker).split()).casefold()


class SpeakerMap[Value](Mapping[str, Value]):
    """A mapping by normalised speaker. Keys with `*` are patterns, tried after the exact keys."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self._values = {normalise_speaker(name): value for name, value in values.items()}
        self._patterns = [name for name in self._values if "*" in name]

    def __getitem__(self, key: str) -> Value:
        if key not in self._values:
            key = next((p for p in self._patterns if fnmatchcase(key, p.replace("[", "[[]"))), key)
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def map_speakers_to_roles(roles: Mapping[str, str]) -> SpeakerMap[str]:
    """Return `roles` keyed by normalised speaker, with each role also mapped to itself."""
    return SpeakerMap({role: role for role in roles.values()} | dict(roles))


def rename_speakers(dialogues: Iterable[Dialogue], roles: Mapping[str, str]) -> Iterator[Dialogue]:
    """Yield `dialogues` with each speaker that `roles` maps renamed to that role."""
    role_by_speaker, seen_keys = map_speakers_to_roles(roles), set()
    for dialogue in dialogues:
        seen_keys |= {normalise_speaker(turn.speaker) for turn in dialogue.turns}
        turns = [
            replace(
                turn, speaker=role_by_speaker.get(normalise_speaker(turn.speaker), turn.speaker)
            )
            for turn in dialogue.turns
        ]
        yield replace(dialogue, turns=turns)
    for name, role in roles.items():
        if not any(map(SpeakerMap({name: role}).__contains__, seen_keys)):
            log.warning("--role %s=%s matches no speaker of the corpus", name, role)


def find_roles(dialogues: Sequence[Dialogue]) -> tuple[str, ...]:
    """Return the sorted, normalised speakers that recur in `dialogues`, if they predict the act.

    Arbitrary names, such as A and B, and personal names give an empty tuple. If only one speaker
    has labels, as in a chatbot log, the first characters of a turn must predict the speaker.
    """
    speaker_sets = [{turn.speaker for turn in dialogue.turns} for dialogue in dialogues]
    keys = {name: normalise_speaker(name) for names in speaker_sets for name in names}
    counts = Counter([key for names in speaker_sets for key in {keys[name] for name in names}])
    most_frequent = sorted(counts, key=lambda key: (-counts[key], key))[:MAX_ROLES]
    roles = {k for k in most_frequent if counts[k] >= MIN_DIALOGUE_PROPORTION * len(dialogues)}
    role_by_name = {name: key if key in roles else None for name, key in keys.items()}

    turns = [turn for dialogue in dialogues for turn in dialogue.turns]
    joint: Counter[tuple[Any, Any]]
    joint = Counter([(role_by_name[t.speaker], s.act) for t in turns for s in t.segments if s.act])
    labelled_roles = {role for role, _ in joint}
    has_one_labelled_role = len(labelled_roles) == 1 and labelled_roles < roles
    if has_one_labelled_role and joint.total() >= MIN_SINGLE_ROLE_LABELS:
        prefixes = [turn.text[:PREFIX_LENGTH].casefold() for turn in turns]
        prefix_counts = Counter(prefixes)
        joint = Counter(
            (prefix if prefix_counts[prefix] >= MIN_PREFIX_COUNT else None, role_by_name[t.speaker])
            for prefix, t in zip(prefixes, turns, strict=True)
        )
    return tuple(sorted(roles)) if joint and _is_predictive(joint) else ()


def map_role_ids(
    roles: Sequence[str], mapping: Mapping[str, str] | None = None
) -> Mapping[str, int]:
    """Return the index in `roles` of each normalised role, and of each speaker in `mapping`."""
    role_ids, speaker_ids = {normalise_speaker(role): i for i, role in enumerate(roles)}, {}
    for speaker, role in (mapping or {}).items() if roles else ():
        if normalise_speaker(role) not in role_ids:
            raise InputError(f"the model has no role {role!r}; choose from {', '.join(roles)}")
        speaker_ids[normalise_speaker(speaker)] = role_ids[normalise_speaker(role)]
    return SpeakerMap(role_ids | speaker_ids)


def warn_unknown_speaker(roles: Sequence[str], speaker: str, evidence: str) -> None:
    log.warning(
        "the model relies on the roles %s, and does not know the speaker %r; it "
        "infers such speakers' roles from their %s (or pass --role NAME=ROLE)",
        ", ".join(roles),
        speaker,
        evidence,
    )


def _is_predictive(joint: Counter[tuple[Any, Any]]) -> bool:
    """Return whether I(X; Y) / H(Y) exceeds the threshold, given the `joint` counts of (x, y)."""
    x_counts, y_counts = Counter[Any](), Counter[Any]()
    for (x, y), count in joint.items():
        x_counts[x] += count
        y_counts[y] += count
    x_entropy, y_entropy, joint_entropy = map(_compute_entropy, (x_counts, y_counts, joint))
    # Miller (1955), "Note on the bias of information estimates".
    bias = (len(x_counts) - 1) * (len(y_counts) - 1) / (2 * joint.total())
    mutual_information = x_entropy + y_entropy - joint_entropy - bias
    return mutual_information > MIN_UNCERTAINTY_COEFFICIENT * y_entropy + 1e-9


def _compute_entropy(counts: Counter[Any]) -> float:
    total = counts.total()
    return -sum(count / total * math.log(count / total) for count in counts.values())
