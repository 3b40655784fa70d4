"""Detection and classification of user turns that correct the system.

Litman, Hirschberg and Swerts (2006), "Characterizing and Predicting Corrections in Spoken Dialogue
Systems".
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import chain, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from fsdialog.corpus import Dialogue, Turn
from fsdialog.manager.feature_classifier import StringFeatureClassifier, tokenise_words
from fsdialog.manager.task import Acts
from fsdialog.slot_filling.mentions import normalise_value

LEARNING_RATE = 0.1
BIN_COUNT = 4
MAX_LENGTH_FEATURE = 8


class Correction(StrEnum):
    REPEAT = "repeat"
    PARAPHRASE = "paraphrase"
    ADD = "add"
    OMIT = "omit"
    ADD_AND_OMIT = "add and omit"


class Utterance(NamedTuple):
    """The system's interpretation of a turn, which may contain recognition errors."""

    words: tuple[str, ...] = ()
    acts: frozenset[str] = frozenset()
    values: Mapping[str, str] = {}
    confidence: float = 1.0

    @classmethod
    def from_turn(cls, turn: Turn) -> Utterance:
        acts = frozenset(segment.act for segment in turn.segments if segment.act)
        values = {
            value.case: normalise_value(turn.text[slice(*value.span)]) for value in turn.values
        }
        return cls(tokenise_words(turn.text), acts, values)


class Exchange(NamedTuple):
    """The user's last turn with values, the system's last turn, and the user's reply to it."""

    request: Utterance
    response: Utterance
    reply: Utterance

    @property
    def has_contradiction(self) -> bool:
        values = self.response.values
        return any(values.get(case, value) != value for case, value in self.reply.values.items())

    def classify_correction(self) -> Correction:
        """Return the correction type, by comparing the cases of `reply` and `request`."""
        if self.reply.words == self.request.words:
            return Correction.REPEAT
        omitted_cases = self.request.values.keys() - self.reply.values.keys()
        if self.reply.values.keys() - self.request.values.keys():
            return Correction.ADD_AND_OMIT if omitted_cases else Correction.ADD
        return Correction.OMIT if omitted_cases else Correction.PARAPHRASE


def label_exchanges(
    dialogues: Sequence[Dialogue], user: str, acts: Acts
) -> Iterator[tuple[Exchange, bool]]:
    """Yield (exchange, is_correction) for each labelled turn of `user`.

    A correction is a rejection, an answer that contradicts a confirmation, or a retry after a
    non-understanding.
    """
    for dialogue in dialogues:
        request = response = Utterance()
        for turn in dialogue.turns:
            if turn.speaker != user:
                response = Utterance.from_turn(turn)
            elif turn.segments:
                reply = Utterance.from_turn(turn)
                exchange = Exchange(request, response, reply)
                answers_confirmation = (
                    acts.confirmation in response.acts and acts.answer in reply.acts
                )
                is_retry = acts.not_understood in response.acts and request.values and reply.values
                is_objection = answers_confirmation and exchange.has_contradiction
                yield exchange, bool(acts.rejection in reply.acts or is_retry or is_objection)
                request = reply if reply.values else request


class CorrectionDetector:
    """A binary classifier of corrections, fitted on (exchange, is_correction) `examples`."""

    def __init__(self, examples: Sequence[tuple[Exchange, bool]], seed: int = 0) -> None:
        features = [_extract_features(exchange) for exchange, _ in examples]
        targets = [is_correction for _, is_correction in examples]
        self._classifier = StringFeatureClassifier(features, targets, LEARNING_RATE, seed)

    def predict_probability(self, exchange: Exchange) -> float:
        """Return the probability that `exchange.reply` is a correction."""
        return self._classifier.predict_probabilities(_extract_features(exchange)).get(True, 0.0)


def _extract_features(exchange: Exchange) -> list[str]:
    request, response, reply = exchange
    features = [
        "constant",
        f"contradicts {exchange.has_contradiction}",
        f"contradicts {exchange.has_contradiction} after {int(BIN_COUNT * request.confidence)}",
        f"likeness {int(BIN_COUNT * Indel.normalized_similarity(request.words, reply.words))}",
        f"restates {bool(request.values.items() & reply.values.items())}",
        f"values {bool(request.values)} {bool(reply.values)}",
        f"confidence {int(BIN_COUNT * reply.confidence)}",
        f"earlier confidence {int(BIN_COUNT * request.confidence)}",
        f"length {min(len(reply.words), MAX_LENGTH_FEATURE)}",
        *(f"act {act}" for act in sorted(reply.acts)),
        *(f"earlier act {act}" for act in sorted(request.acts)),
    ]
    conjunctions = [f"{feature} | {act}" for act in sorted(response.acts) for feature in features]
    bigrams = map(" ".join, pairwise(("", *reply.words, "")))
    return [*features, *conjunctions, *(f"word {ngram}" for ngram in chain(reply.words, bigrams))]
