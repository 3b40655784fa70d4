"""Tests of training and prediction on corpora in which only one speaker has labels."""

import random

import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog.corpus.views import hide_labels
from fsdialog.methods import METHODS


def remove_system_labels(dialogues):
    def filter_turn(turn):
        return turn if turn.speaker == "user" else fsdialog.Turn(turn.speaker, turn.text)

    return [replace(d, turns=list(map(filter_turn, d.turns))) for d in dialogues]


@pytest.fixture(scope="module")
def corpus(rail):
    return list(fsdialog.read(rail / "train.jsonl"))[:20]


@pytest.mark.parametrize("method", METHODS["label"])
def test_unlabelled_role_gets_no_predictions(corpus, method, caplog):
    model = fsdialog.train(remove_system_labels(corpus), method=method)
    raw, annotated = fsdialog.label(model, [hide_labels(corpus[0]), corpus[0]], overwrite=True)
    assert {turn.speaker for turn in raw.turns if turn.segments} == {"user"}
    assert annotated.turns[0] == corpus[0].turns[0]
    assert "had no labels for the roles system" in caplog.text


def test_stream_skips_the_unlabelled_role(corpus):
    stream = fsdialog.stream(fsdialog.train(remove_system_labels(corpus)))
    assert stream.push("How can I help?", "system") + stream.end_turn() == []
    assert [
        hypothesis.turn for hypothesis in stream.push("Goodbye.", "user") + stream.end_turn()
    ] == [1, 1]


def test_speakers_with_similar_words_share_labels(corpus):
    turns = [turn for dialogue in corpus for turn in dialogue.turns]
    random.Random(0).shuffle(turns)
    renamed = [replace(turn, speaker=("user", "other")[n % 2]) for n, turn in enumerate(turns)]
    dialogues = [fsdialog.Dialogue(n, renamed[n : n + 10]) for n in range(0, len(renamed), 10)]
    [labelled] = fsdialog.label(
        fsdialog.train(remove_system_labels(dialogues), method="hmm"),
        remove_system_labels(dialogues)[0],
    )
    assert all(turn.segments for turn in labelled.turns if turn.text)


@pytest.mark.parametrize("method", METHODS["predict"])
def test_forecast_has_no_acts_for_the_unlabelled_role(corpus, method):
    model = fsdialog.train(remove_system_labels(corpus), task="predict", method=method)
    speakers = {s.speaker: s for s in model.begin().forecast().speakers}
    assert (speakers["system"].expected, bool(speakers["user"].expected)) == ({}, True)


def test_generated_dialogues_preserve_speaker_names(corpus):
    generated = fsdialog.generate(fsdialog.train(remove_system_labels(corpus), task="generate"), 3)
    assert {turn.speaker for dialogue in generated for turn in dialogue.turns} == {"user", "system"}
