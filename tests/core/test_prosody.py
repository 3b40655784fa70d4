import random

import pytest

import fsdialog
from fsdialog import Dialogue, Segment, Turn
from fsdialog.corpus import Word
from fsdialog.corpus.views import hide_labels


def build_prosodic_corpus(count, seed, base_pitches):
    """Return dialogues of the word "la", where pauses end segments and pitch marks questions."""
    rng, dialogues = random.Random(seed), []
    for dialogue_id in range(count):
        turns, clock = [], 0.0
        for speaker in "AB" * 3:
            words, segments = [], []
            for _ in range(3):
                act, length, start = rng.choice(["ask", "tell"]), rng.randint(2, 4), len(words)
                for index in range(length):
                    rise = 1.3 if act == "ask" and index == length - 1 else 1
                    pitch = {"pitch": base_pitches[speaker] * rise, "note": "text is ignored"}
                    span = 3 * len(words), 3 * len(words) + 2
                    words.append(Word(span, clock, clock := clock + 0.2, extra=pitch))
                clock += 0.6
                segments.append(Segment((3 * start, 3 * len(words) - 1), act))
            turns.append(Turn(speaker, " ".join(["la"] * len(words)), segments, words=words))
        dialogues.append(Dialogue(dialogue_id, turns))
    return dialogues


@pytest.fixture(scope="module")
def model():
    return fsdialog.train(build_prosodic_corpus(30, 0, {"A": 100, "B": 200}))


def test_pause_and_pitch_features_are_speaker_normalised(model):
    report = fsdialog.evaluate(model, build_prosodic_corpus(10, 1, {"A": 260, "B": 75}))
    assert report.scores["der"].value < 5


def test_words_with_missing_or_non_finite_measures_are_labelled(model):
    [dialogue] = map(
        hide_labels, build_prosodic_corpus(1, 2, {"A": float("nan"), "B": float("inf")})
    )
    dialogue.turns[0].words.clear()
    dialogue.turns[1].words[:] = [Word((0, 2)), Word((2, 3), 1.0, 0.5)]
    [labelled] = fsdialog.label(model, dialogue)
    assert all(turn.segments for turn in labelled.turns)
