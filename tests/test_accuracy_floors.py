"""Each task's default method meets minimum accuracy thresholds on the bundled corpora.

Only public names are used, so the tests hold across refactoring. Floating-point differences
between CPUs perturb a model like a change of seed. Each threshold is therefore at least about three
standard errors from the mean over seeds 0 to 9, and noisy scores are averaged over two seeds.
"""

import json
import random
from pathlib import Path
from statistics import fmean

import pytest

import fsdialog

CORPORA = Path(__file__).parent.parent / "corpora"
RAIL, STUDY = CORPORA / "rail", CORPORA / "study"
RESPONSE_ACTS = {"Answer", "Acceptance", "Rejection"}
REQUEST_ACTS = {"Question", "Confirmation"}


def compute_mean_scores(measure):
    first, second = measure(seed=0), measure(seed=1)
    return {name: fmean([first[name], second[name]]) for name in first}


def split_railway_corpus(path=RAIL / "train.jsonl"):
    """Return (training, test) dialogues from `path`, with every fourth dialogue in the test set."""
    dialogues = list(fsdialog.read(path))
    return [d for index, d in enumerate(dialogues) if index % 4], dialogues[::4]


def split_study():
    return [list(fsdialog.read(STUDY / name, blanks="no-code")) for name in ("coded", "held-out")]


def collect_values(dialogues):
    return {
        (dialogue.id, turn_index, value.case, tuple(value.span))
        for dialogue in dialogues
        for turn_index, turn in enumerate(dialogue.turns)
        for value in turn.values
    }


def remove_labels(dialogues):
    return [
        fsdialog.Dialogue(d.id, [fsdialog.Turn(turn.speaker, turn.text) for turn in d.turns])
        for d in dialogues
    ]


def measure_rail_labeller(seed):
    training, test = split_railway_corpus()
    labelled = list(
        fsdialog.label(fsdialog.train(training, seed=seed, threads=1), remove_labels(test))
    )
    report = fsdialog.score(labelled, test).to_dict()
    predicted, gold = collect_values(labelled), collect_values(test)
    return {
        **{f"{level}_f1": scores["overall"]["f1"] for level, scores in report["levels"].items()},
        "value_f1": 200 * len(predicted & gold) / (len(predicted) + len(gold)),
        "dser": report["scores"]["dser"]["value"],
        "auroc": report["confidence"]["auroc"],
        "calibration_error": report["confidence"]["calibration_error"],
    }


def measure_study_labeller(seed):
    training, test = split_study()
    report = fsdialog.evaluate(fsdialog.train(training, seed=seed, threads=1), test).to_dict()
    return {
        "der": report["scores"]["der"]["value"],
        "macro_f1": report["levels"]["act"]["macro_f1"],
        "auroc": report["confidence"]["auroc"],
    }


def measure_predictors(seed):
    rail, study = (
        fsdialog.evaluate(fsdialog.train(training, task="predict", seed=seed, threads=1), test)
        for training, test in (split_railway_corpus(), split_study())
    )
    return {
        "rail_act_perplexity": rail.scores["perplexity"].value,
        "rail_label_perplexity": rail.label_scores["perplexity"].value,
        "study_act_perplexity": study.scores["perplexity"].value,
    }


def measure_generator(seed):
    training, test = split_railway_corpus()
    model = fsdialog.train(training, task="generate", seed=seed, threads=1)
    report = fsdialog.evaluate(model, test, seed=seed).to_dict()
    names = "variety", "echoes", "contradictions", "asks_again", "mixes", "texts_copied"
    return {"act_distance": report["act_distance"], **{n: report["synthetic"][n] for n in names}}


def link_responses(record):
    """Link each response in `record` to the other speaker's latest request."""
    request_ids = {}
    for turn_index, turn in enumerate(record["turns"]):
        other_speaker = "user" if turn["speaker"] == "system" else "system"
        for segment_index, segment in enumerate(turn["segments"]):
            segment["id"] = f"{turn_index}.{segment_index}"
            if segment["act"] in RESPONSE_ACTS and other_speaker in request_ids:
                segment["links"] = [{"to": request_ids[other_speaker]}]
            elif segment["act"] in REQUEST_ACTS:
                request_ids[turn["speaker"]] = segment["id"]
    return record


def measure_linker(seed, directory):
    lines = (RAIL / "train.jsonl").read_text(encoding="utf-8").splitlines()
    path = directory / "linked.json"
    path.write_text(json.dumps([link_responses(json.loads(line)) for line in lines]))
    training, test = split_railway_corpus(path)
    report = fsdialog.evaluate(fsdialog.train(training, task="link", seed=seed, threads=1), test)
    return {name: estimate.value for name, estimate in report.scores.items()}


def test_labeller_meets_three_level_and_value_thresholds():
    scores = compute_mean_scores(measure_rail_labeller)
    assert scores["dser"] < 7
    assert scores["act_f1"] > 91
    assert scores["frame_f1"] > 75.5
    assert scores["case_f1"] > 85
    assert scores["label_f1"] > 69
    assert scores["value_f1"] > 81
    assert scores["auroc"] > 0.9
    assert scores["calibration_error"] < 0.08


def test_labeller_meets_coding_sheet_thresholds():
    scores = compute_mean_scores(measure_study_labeller)
    assert scores["der"] < 30
    assert scores["macro_f1"] > 53
    assert scores["auroc"] > 0.76


def test_predictor_has_low_perplexity():
    scores = compute_mean_scores(measure_predictors)
    assert scores["rail_act_perplexity"] < 1.96
    assert scores["rail_label_perplexity"] < 7.3
    assert scores["study_act_perplexity"] < 3.3


def test_generator_meets_variety_and_consistency_thresholds():
    scores = measure_generator(seed=0)
    assert scores["act_distance"] < 9
    assert scores["variety"] > 50
    assert scores["echoes"] > 3.5
    assert scores["contradictions"] < 1
    assert scores["asks_again"] < 1
    assert scores["mixes"] < 1
    assert scores["texts_copied"] == 0


def test_linker_meets_thresholds_on_rule_derived_links(tmp_path):
    scores = measure_linker(seed=0, directory=tmp_path)
    assert scores["error"] < 4 < scores["baseline_error"]
    assert scores["precision"] > 96
    assert scores["recall"] > 96


# Features overlap on the bundled corpora, so the loss of one can hide within the noise. In each
# corpus below, one type of feature alone decides the act.


def make_turn(speaker, text, act):
    return fsdialog.Turn(speaker, text, [fsdialog.Segment(span=(0, len(text)), act=act)])


def make_speaker_turns(rng):
    """Return constant-text turns in which the speaker determines the act with probability 0.9."""
    speakers = rng.choices(["Coach", "Client"], k=12)
    return [
        make_turn(speaker, "okay", "A" if (speaker == "Coach") == (rng.random() > 0.1) else "B")
        for speaker in speakers
    ]


def make_punctuation_turns(rng):
    return [
        make_turn(speaker, f"you walk there{mark}", "Question" if mark == "?" else "Statement")
        for speaker, mark in zip(["Coach", "Client"] * 6, rng.choices(".?", k=12), strict=True)
    ]


def make_word_turns(rng):
    """Return turn pairs in which the coach's word determines the client's act."""
    return [
        turn
        for word in rng.choices(["when", "where", "why"], k=6)
        for turn in (make_turn("Coach", word, "Question"), make_turn("Client", "okay", word))
    ]


def make_history_turns(rng):
    """Return turns whose acts repeat with period 4, sampled with `rng`."""
    return [make_turn("Coach", "okay", act) for act in rng.choices("ABC", k=4) * 2]


@pytest.mark.parametrize(
    ("task", "make_turns", "dialogue_count", "min_accuracy"),
    [
        ("label", make_speaker_turns, 20, 70),
        ("label", make_punctuation_turns, 20, 95),
        ("predict", make_word_turns, 20, 95),
        ("predict", make_history_turns, 200, 63),
    ],
)
def test_default_method_learns_from_each_feature_type(
    task, make_turns, dialogue_count, min_accuracy
):
    rng = random.Random(0)
    training, test = (
        [fsdialog.Dialogue(str(index), make_turns(rng)) for index in range(dialogue_count)]
        for _ in range(2)
    )
    report = fsdialog.evaluate(fsdialog.train(training, task=task, threads=1), test)
    assert report.scores["turns_correct" if task == "label" else "accuracy"].value > min_accuracy
