"""Forecasts of the event after a dialogue's last segment: the end, or a speaker and act."""

from collections import Counter
from functools import cache, partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from fsdialog.arrays import collect_ints
from fsdialog.batch.speaker_classes import OTHER_SPEAKER, SpeakerState
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.prediction.scoring import BatchScorer, LabelQueries, PredictionBatch

NEW_SPEAKER_ID = -2
DECIMALS = 7


class NextSpeaker(Struct):
    """A possible next speaker. The distributions are empty for a role with no training labels."""

    speaker: str
    probability: float
    expected: dict[str, float]
    expected_labels: dict[str, float]


class Forecast(Struct):
    """The probabilities of the end and of each next speaker (descending), which sum to 1."""

    end: float
    speakers: list[NextSpeaker]


class _SpeakerCandidate(NamedTuple):
    name: str
    speaker_id: int
    class_id: int
    proportion: float  # Of the probability of its speaker class.


def compute_forecasts(scorer: BatchScorer) -> list[Forecast]:
    """Return the forecast for each dialogue of `scorer.batch`."""
    batch, events = scorer.batch, scorer.batch.events
    row_speakers = events.speaker_ids.tolist()
    list_shared_candidates = cache(partial(_list_candidates, batch, None))
    candidate_lists = []
    for index, (start, stop) in enumerate(pairwise(events.offsets.tolist())):
        recent_speakers = tuple(dict.fromkeys(row_speakers[stop - 1 : start : -1]))
        if role_state := batch.role_states.get(index):
            candidate_lists.append(_list_candidates(batch, role_state, recent_speakers))
        else:
            candidate_lists.append(list_shared_candidates(recent_speakers))
    candidates = list(chain.from_iterable(candidate_lists))
    dialogue_ids = np.repeat(np.arange(len(candidate_lists)), list(map(len, candidate_lists)))
    rows = events.last_rows[dialogue_ids]
    speaker_ids = collect_ints(candidate.speaker_id for candidate in candidates)
    class_ids = collect_ints(candidate.class_id for candidate in candidates)
    starts_turn = (speaker_ids != events.speaker_ids[rows]) | batch.event_batch.precedes_empty_turn[
        rows
    ]

    chunks = scorer.split_range(len(candidate_lists))
    class_probs = np.vstack([scorer.predict_speakers(events.last_rows[chunk]) for chunk in chunks])
    weights = class_probs[dialogue_ids, class_ids] * [c.proportion for c in candidates]
    totals = np.bincount(dialogue_ids, weights) + class_probs[:, -1]
    forecasts = [
        Forecast(end, []) for end in (class_probs[:, -1] / totals).round(DECIMALS).tolist()
    ]
    for dialogue_id, candidate, probability, (acts, labels) in zip(
        dialogue_ids.tolist(),
        candidates,
        (weights / totals[dialogue_ids]).round(DECIMALS).tolist(),
        scorer.format_predictions(LabelQueries(rows, speaker_ids, class_ids, starts_turn)),
        strict=True,
    ):
        if candidate.class_id in batch.speaker_classes.unlabelled_roles:
            acts, labels = {}, {}
        forecasts[dialogue_id].speakers.append(
            NextSpeaker(candidate.name, probability, acts, labels)
        )
    for forecast in forecasts:
        forecast.speakers.sort(key=lambda speaker: -speaker.probability)
    return forecasts


def _list_candidates(
    batch: PredictionBatch, role_state: SpeakerState | None, recent_speakers: tuple[int, ...]
) -> list[_SpeakerCandidate]:
    """Return `recent_speakers`, and a new speaker for each absent role or `(other)`.

    Within a speaker class, the probability halves with each recency rank.
    """
    classes, names = batch.speaker_classes, batch.events.speakers
    keys = [normalise_speaker(names[speaker_id]) for speaker_id in recent_speakers]
    role_state = role_state or SpeakerState(keys[0] if keys else None)
    speakers = [
        (names[speaker_id], speaker_id, classes.classify_speaker(role_state, key, batch.role_ids))
        for speaker_id, key in zip(recent_speakers, keys, strict=True)
    ]
    class_sizes, ranks = Counter([class_id for *_, class_id in speakers]), Counter[int]()
    candidates = []
    for name, speaker_id, class_id in speakers:
        ranks[class_id] += 1
        proportion = 0.5 ** ranks[class_id] / (1 - 0.5 ** class_sizes[class_id])
        candidates.append(_SpeakerCandidate(name, speaker_id, class_id, proportion))
    return candidates + [
        _SpeakerCandidate(name, NEW_SPEAKER_ID, class_id, 1.0)
        for class_id, name in enumerate(classes.names)
        if class_id not in class_sizes and (class_id < len(classes.roles) or name == OTHER_SPEAKER)
    ]
