"""Speaker classes, which identify a speaker to a predictor independently of the speaker's name."""

from collections.abc import Mapping, Sequence
from operator import add
from typing import NamedTuple

import numpy as np
from msgspec import field

from fsdialog.arrays import Doubles, Ints
from fsdialog.batch.events import EventTable
from fsdialog.batch.roles import estimate_log_probs, look_up_roles
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue
from fsdialog.corpus.speakers import find_roles, map_role_ids, normalise_speaker
from fsdialog.modelfile import ModelComponent, check_array, require

SAME_SPEAKER, OTHER_SPEAKER = "(same)", "(other)"
MIN_ROLELESS_PROPORTION = 0.05  # Of the segments. Below it, every speaker is assigned a role.
PSEUDOCOUNT = 0.5


class SpeakerState(NamedTuple):
    """The state of a `SpeakerClassifier` after a dialogue prefix.

    `role_log_probs` has, for each unknown speaker, the unnormalised log probability of each role.
    """

    last_speaker: str | None = None
    last_class_id: int = -1
    role_log_probs: Mapping[str, tuple[float, ...]] = {}


class SpeakerClassifier(ModelComponent):
    """Maps a speaker to a role, or to SAME_SPEAKER or OTHER_SPEAKER relative to the previous one.

    It is the counterpart of `RoleClassifier` for prediction: naive Bayes over a speaker's earlier
    acts, so that no class depends on a later event.

    Attributes
    ----------
    is_roleless : whether the two classes after `roles` are used. If not, an unknown speaker's role
        is inferred.
    act_log_probs : by act, log P(act | role) for each role.
    transition_log_probs : [previous role, role] at a change of speaker. The last row is the start.
    unlabelled_roles : the ids of the roles that had no label in training.
    """

    roles: tuple[str, ...]
    is_roleless: bool = field(name="roleless")
    act_log_probs: dict[str, tuple[float, ...]] = field(name="acts")
    transition_log_probs: Doubles = field(name="successions")
    unlabelled_roles: tuple[int, ...] = field(default=(), name="unlabelled")

    def __post_init__(self) -> None:
        size = len(self.roles)
        require(size or self.is_roleless, "roles is empty, expected a role if is_roleless=False")
        check_array("transition_log_probs", self.transition_log_probs, np.float64, (size + 1, size))
        require(
            all(len(row) == size for row in self.act_log_probs.values()),
            f"act_log_probs has a row whose length is not {size} (the number of roles)",
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.roles, SAME_SPEAKER, OTHER_SPEAKER) if self.is_roleless else self.roles

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def fit(cls, events: EventTable, sample: Sequence[Dialogue]) -> SpeakerClassifier:
        """Find the roles in the dialogues `sample`, and estimate the classifier from `events`."""
        spellings = {normalise_speaker(name): name for name in events.speakers}
        roles = tuple(spellings[key] for key in find_roles(sample) if key in spellings)
        size, row_roles = len(roles), look_up_event_roles(events, map_role_ids(roles))
        has_speaker = events.speaker_ids >= 0
        is_roleless = bool((row_roles[has_speaker] < 0).mean() >= MIN_ROLELESS_PROPORTION)
        act_log_probs, transitions = {}, np.zeros((size + 1, size))
        if not is_roleless:
            acts = sorted({label.act for label in events.labels})
            act_ids = events.map_labels(
                np.searchsorted(acts, [label.act for label in events.labels])
            )
            by_role = estimate_log_probs(row_roles, act_ids, (size, len(acts)), PSEUDOCOUNT)
            act_log_probs = dict(zip(acts, map(tuple, by_role.T.tolist()), strict=True))
            previous = np.roll(np.where(has_speaker, row_roles, size), 1)
            previous[previous == row_roles] = -1
            transitions = estimate_log_probs(previous, row_roles, (size + 1, size), PSEUDOCOUNT)
        return cls(
            roles=roles,
            is_roleless=is_roleless,
            act_log_probs=act_log_probs,
            transition_log_probs=transitions,
            unlabelled_roles=tuple(
                np.setdiff1d(range(size), row_roles[events.label_ids >= 0]).tolist()
            ),
        )

    def get_role_ids(self, mapping: Mapping[str, str] | None = None) -> Mapping[str, int]:
        """Return the role id of each normalised speaker that is a role or is in `mapping`."""
        return map_role_ids(self.roles, mapping)

    def classify_speaker(
        self, state: SpeakerState, speaker: str, role_ids: Mapping[str, int]
    ) -> int:
        """Return the class id of the normalised `speaker` as the next speaker after `state`."""
        if speaker in role_ids:
            return role_ids[speaker]
        if self.is_roleless:
            return len(self.roles) + (speaker != state.last_speaker)
        scores = self._get_role_scores(state, speaker)
        return scores.index(max(scores))

    def advance_state(
        self, state: SpeakerState, speaker: str, act: str | None, role_ids: Mapping[str, int]
    ) -> SpeakerState:
        """Return the state after the normalised `speaker` performs `act`."""
        speaker_scores = state.role_log_probs
        if not (self.is_roleless or speaker in role_ids):
            scores = self._get_role_scores(state, speaker)
            if act in self.act_log_probs:
                scores = tuple(map(add, scores, self.act_log_probs[act], strict=False))
            speaker_scores = {**speaker_scores, speaker: scores}
        return SpeakerState(
            speaker, self.classify_speaker(state, speaker, role_ids), speaker_scores
        )

    def assign_classes(
        self, events: EventTable, role_ids: Mapping[str, int]
    ) -> tuple[Ints, dict[int, SpeakerState]]:
        """Return the class id of each row (-1 in a start row), and final states by dialogue index.

        Only the dialogues in which a role was inferred have a final state.
        """
        class_ids = look_up_event_roles(events, role_ids)
        is_unknown = (class_ids < 0) & (events.speaker_ids >= 0)
        if self.is_roleless:
            is_change = events.speaker_ids != np.roll(events.speaker_ids, 1)
            class_ids[is_unknown] = len(self.roles) + is_change[is_unknown]
            return class_ids, {}
        final_states = {}
        speakers = [normalise_speaker(name) for name in events.speakers]
        acts = [*(label.act for label in events.labels), None]
        for dialogue in np.unique(events.dialogue_ids[is_unknown]).tolist():
            state = SpeakerState()
            for row in range(events.offsets[dialogue] + 1, events.offsets[dialogue + 1]):
                speaker, act = speakers[events.speaker_ids[row]], acts[events.label_ids[row]]
                state = self.advance_state(state, speaker, act, role_ids)
                class_ids[row] = state.last_class_id
            final_states[dialogue] = state
        return class_ids, final_states

    def _get_role_scores(self, state: SpeakerState, speaker: str) -> tuple[float, ...]:
        scores = state.role_log_probs.get(speaker)
        return scores or tuple(self.transition_log_probs[state.last_class_id].tolist())


def look_up_event_roles(events: EventTable, role_ids: Mapping[str, int]) -> Ints:
    """Return the id in `role_ids` of each row's speaker, or -1."""
    return look_up_roles(events.speakers, events.speaker_ids, role_ids)
