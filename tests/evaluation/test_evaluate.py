"""Tests of `evaluate` with a labeller, in Python and on the command line."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from tiny_labeller import MajorityLabeller

import fsdialog
from fsdialog import Dialogue, InputError, Segment, Turn
from fsdialog.api.evaluate import evaluate
from fsdialog.cli.main import program
from fsdialog.evaluation.tasks import resolve_task_function
from fsdialog.methods import METHODS


def build_dialogue(dialogue_id, act="yes"):
    segments = [Segment((0, 4), "yes"), Segment((5, 10), act)]
    return Dialogue(dialogue_id, [Turn("U", f"Yes, at {dialogue_id:02}", segments)])


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setitem(METHODS["label"], "majority", "tiny_labeller:MajorityLabeller")
    return fsdialog.train([build_dialogue(1), build_dialogue(2, "time")], method="majority")


def test_gold_spans_are_hidden_without_given_boundaries(model):
    gold = [build_dialogue(3), build_dialogue(4, "time")]
    segmented, given = evaluate(model, gold), evaluate(model, gold, given_boundaries=True)
    assert (segmented.scores["dser"].value, segmented.counts.predicted_segments) == (100, 2)
    assert (given.scores["accuracy"].value, given.counts.predicted_segments) == (75, 4)
    assert "accuracy" not in segmented.scores
    assert "dser" not in given.scores


def test_gold_labels_and_values_are_hidden(rail):
    model = MajorityLabeller.train(fsdialog.read(rail / "train.jsonl"))
    assert evaluate(model, rail / "unseen.jsonl").scores["der"].value > 90


def test_training_overlap_is_detected_regardless_of_id(model):
    report = evaluate(model, [replace(build_dialogue(1), id="renamed"), build_dialogue(3)])
    assert report.counts.seen_in_training == 1
    assert "1 of the 2 dialogues were in the model's training data" in str(report)
    assert "training data" not in str(evaluate(model, build_dialogue(3)))


def test_signature_depends_on_data_model_settings_and_seed(model, tmp_path):
    other = fsdialog.train(build_dialogue(1), method="majority")
    reports = [
        evaluate(model, build_dialogue(3)),
        evaluate(model, build_dialogue(3, "time")),
        evaluate(other, build_dialogue(3)),
        evaluate(model, build_dialogue(3), given_boundaries=True),
        evaluate(model, build_dialogue(3), roles={"U": "caller"}),
        evaluate(model, build_dialogue(3), seed=1),
    ]
    assert len({report.signature for report in reports}) == len(reports)
    model.save(tmp_path / "model")
    fsdialog.write([build_dialogue(3)], tmp_path / "gold.jsonl.gz")
    assert evaluate(tmp_path / "model", tmp_path / "gold.jsonl.gz") == reports[0]


def test_invalid_gold_or_option_raises_input_error(model):
    with pytest.raises(InputError, match="empty"):
        evaluate(model, [])
    spanless = Dialogue(1, [Turn("U", "Yes", [Segment(act="yes")])])
    with pytest.raises(InputError, match="needs gold spans"):
        evaluate(model, spanless, given_boundaries=True)
    with pytest.raises(InputError, match="'roles' does not apply"):
        resolve_task_function("label", "headline", roles={"a": "b"})


def test_command_scores_model_or_labelled_corpus(model, tmp_path):
    model_path, gold = str(tmp_path / "model"), str(tmp_path / "gold.jsonl")
    model.save(model_path)
    fsdialog.write([build_dialogue(3), build_dialogue(4, "[bold]time")], gold)

    def run_command(*arguments):
        return CliRunner().invoke(program, ["evaluate", *arguments])

    report = json.loads(run_command(model_path, gold, "--given-boundaries", "--json").stdout)
    assert report["scores"]["accuracy"] == {"value": 75, "low": 50, "high": 100}
    assert "[bold]time" in run_command(model_path, gold).stdout
    assert (
        json.loads(run_command("--labelled", gold, gold, "--json").stdout)["scores"]["der"]["value"]
        == 0
    )
    assert run_command("--labelled", gold, gold, "--given-boundaries").exit_code == 2
    assert run_command(gold, gold).exit_code == 2
