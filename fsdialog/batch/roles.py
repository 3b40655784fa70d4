"""Speaker role assignment: by name lookup, or by classification of an unknown speaker's words."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import field

from fsdialog.arrays import Doubles, Floats, Ints, Keys, collect_ints
from fsdialog.batch.hashing import FeatureIndex, hash_strings
from fsdialog.batch.tokens import TokenBatch
from fsdialog.batch.word_features import hash_word_feature
from fsdialog.caching import cached_property
from fsdialog.corpus.speakers import (
    find_roles,
    map_role_ids,
    normalise_speaker,
    warn_unknown_speaker,
)
from fsdialog.modelfile import ModelComponent, check_array, require

MAX_VOCABULARY_SIZE = 2000
PSEUDOCOUNT = 0.1


class RoleClassifier(ModelComponent):
    """Multinomial naive Bayes over a speaker's words, for speakers whose name is not a role.

    McCallum and Nigam (1998), "A comparison of event models for naive Bayes text classification".

    Attributes
    ----------
    names : the roles, by id. If training had speakers without a role, they share one more id.
    log_probs : [row of `vocabulary`, role], log P(word | role).
    unlabelled_roles : if training had labels for only one role, the ids of the other roles.
    """

    names: tuple[str, ...]
    vocabulary: FeatureIndex = field(name="cues")
    log_probs: Floats
    unlabelled_roles: tuple[int, ...] = field(default=(), name="unlabelled")

    def __post_init__(self) -> None:
        check_array("role log_probs", self.log_probs, np.float32, (len(self.vocabulary), None))
        require(
            self.role_count and self.role_count - len(self.names) in (0, 1),
            f"role log_probs has {self.role_count} columns for {len(self.names)} role names",
        )
        require(
            {*self.unlabelled_roles} <= {*range(len(self.names))},
            f"unlabelled_roles is {self.unlabelled_roles}, expected ids < {len(self.names)}",
        )

    @property
    def role_count(self) -> int:
        return self.log_probs.shape[1]

    @classmethod
    def fit(cls, batch: TokenBatch) -> tuple[RoleClassifier, Ints]:
        """Return the classifier fitted to `batch`, and the role id of each turn."""
        names = find_roles(batch.dialogues)
        roles = look_up_roles(*batch.speakers, map_role_ids(names))
        role_count = len(names) + bool((roles < 0).any())
        roles[roles < 0] = len(names)
        if not names:
            empty = FeatureIndex(keys=np.zeros(0, np.uint64))
            return cls(names=(), vocabulary=empty, log_probs=np.zeros((0, 1), np.float32)), roles
        keys, turns = _hash_words(batch)
        vocabulary, rows = FeatureIndex.from_keys(keys, max_rows=MAX_VOCABULARY_SIZE)
        log_probs = estimate_log_probs(
            roles[turns], rows, (role_count, len(vocabulary)), PSEUDOCOUNT
        )
        has_act = [any(segment.act for segment in turn.segments) for turn in batch.turns]
        labelled = set(roles[has_act].tolist())
        unlabelled = sorted({*range(len(names))} - labelled) if len(labelled) == 1 else ()
        return cls(
            names=names,
            vocabulary=vocabulary,
            log_probs=np.ascontiguousarray(log_probs.T, np.float32),
            unlabelled_roles=tuple(unlabelled),
        ), roles

    def score_words(self, keys: Keys) -> Floats:
        """Return log probabilities [word, role] for `keys`, with 0 for an unknown key."""
        return self._padded_log_probs[self.vocabulary.look_up_rows(keys)]

    @cached_property
    def _padded_log_probs(self) -> Floats:
        return np.pad(self.log_probs, ((0, 1), (0, 0)))

    def assign_roles(
        self, batch: TokenBatch, mapping: Mapping[str, str] | None = None
    ) -> tuple[Ints, list[str]]:
        """Return the role id of each turn, and the speakers whose role was inferred from words.

        `mapping` is the user's assignment of speaker names to role names.
        """
        if not self.names:
            return np.zeros(len(batch.turns), np.int32), []
        roles = look_up_roles(*batch.speakers, map_role_ids(self.names, mapping))
        is_unknown = roles < 0
        if not is_unknown.any():
            return roles, []
        (speakers, speaker_ids), ids = batch.speakers, batch.participant_ids
        keys, turns = _hash_words(batch)
        scores = [np.bincount(ids[turns], s, ids.max() + 1) for s in self.score_words(keys).T]
        roles[is_unknown] = np.argmax(scores, axis=0)[ids[is_unknown]]
        return roles, [speakers[index] for index in np.unique(speaker_ids[is_unknown])]


class RoleTracker:
    """Incremental `assign_roles`, which classifies a speaker from the words received so far."""

    def __init__(self, classifier: RoleClassifier, mapping: Mapping[str, str] | None) -> None:
        self._classifier, self._role_ids = classifier, map_role_ids(classifier.names, mapping)
        self._scores: dict[str, Doubles] = {}  # By unknown speaker, each role's log likelihood.
        self._speaker = ""

    @property
    def is_speaker_unknown(self) -> bool:
        return self._speaker in self._scores

    def start_turn(self, speaker: str) -> int:
        """Return the role id of `speaker`."""
        self._speaker = key = normalise_speaker(speaker)
        if key in self._role_ids or not self._classifier.names:
            return self._role_ids.get(key, 0)
        if not self._scores:
            warn_unknown_speaker(self._classifier.names, speaker, "words")
        return int(self._scores.setdefault(key, np.zeros(self._classifier.role_count)).argmax())

    def observe_word(self, word: str) -> int:
        """Update the unknown speaker's scores with the case-folded `word`; return the role id."""
        self._scores[self._speaker] += self._classifier.score_words(hash_strings([word]))[0]
        return int(self._scores[self._speaker].argmax())


def look_up_roles(speakers: Sequence[str], speaker_ids: Ints, role_ids: Mapping[str, int]) -> Ints:
    """Return the role id for each of `speaker_ids`, or -1 for the id -1 or an unknown speaker."""
    speaker_roles = [role_ids.get(normalise_speaker(speaker), -1) for speaker in speakers]
    return collect_ints([*speaker_roles, -1])[speaker_ids]


def estimate_log_probs(
    conditions: Ints, outcomes: Ints, shape: tuple[int, int], pseudocount: float
) -> Doubles:
    """Return log P(outcome | condition) with additive smoothing. Pairs with a -1 are ignored."""
    cells = (conditions * shape[1] + outcomes)[(conditions >= 0) & (outcomes >= 0)]
    counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape) + pseudocount
    return np.log(counts / counts.sum(axis=1, keepdims=True))


def _hash_words(batch: TokenBatch) -> tuple[Keys, Ints]:
    """Return the key and the turn index of each token that is not punctuation."""
    tokens = batch.tokens
    return hash_word_feature(tokens)[tokens.is_word], tokens.text_ids[tokens.is_word]
