import json
import pickle
import random

import pytest
from scripts import script

import fsdialog
from fsdialog.api.benchmark import benchmark
from fsdialog.api.evaluate import evaluate
from fsdialog.api.structure import link
from fsdialog.corpus import Dialogue, Turn
from fsdialog.errors import InputError


def list_segments(dialogue):
    return [segment for turn in dialogue.turns for segment in turn.segments]


def create_meeting(seed, linked=True):
    """Return a dialogue in which each answer repeats a word of one of two preceding questions."""
    rng, rows, pairs = random.Random(seed), [], []
    for _ in range(12):
        topics = [f"{rng.randrange(10**5):05}" for _ in range(2)]
        target_offset, start = rng.randrange(2), len(rows)
        rows += [f"A: ask about {topics[0]}", f"B: ask about {topics[1]}"]
        rows += ["D: hum mm"] * rng.randrange(3)
        word, link_type = rng.choice([("yes", "for"), ("no", "against")])
        pairs.append((len(rows), start + target_offset, link_type))
        rows.append(f"C: tell {word} {topics[target_offset]}")
    dialogue = script(*rows, id=seed)
    for response, target, link_type in pairs if linked else ():
        list_segments(dialogue)[target].id = target
        list_segments(dialogue)[response].links = [{"to": target, "type": link_type}]
    return dialogue


@pytest.fixture(scope="module")
def linker():
    return fsdialog.train([create_meeting(seed) for seed in range(40)], task="link")


def test_linker_outperforms_recency_baseline(linker):
    report = evaluate(
        linker,
        [
            create_meeting(100),
            create_meeting(101),
            create_meeting(0),
            create_meeting(102, linked=False),
        ],
    )
    assert (report.dialogues, report.responses, report.seen_in_training) == (3, 36, 1)
    assert report.scores["baseline_error"].value > 60
    assert report.scores["error"].value == 0
    assert min(report.scores[s].value for s in ("precision", "recall", "type_accuracy")) == 100


def test_predicted_links_have_model_source_and_target_ids(linker):
    [result] = link(linker, create_meeting(100, linked=False))
    indices = {segment.id: index for index, segment in enumerate(list_segments(result))}
    for predicted, gold in zip(
        list_segments(result), list_segments(create_meeting(100)), strict=True
    ):
        actual = [{"to": indices[k["to"]], "type": k["type"]} for k in predicted.links or ()]
        assert actual == (gold.links or [])
        assert all(
            k["source"] == "model" and 0.5 < k["confidence"] <= 1 for k in predicted.links or ()
        )
    assert list(link(linker, result)) == [result]
    with pytest.raises(InputError, match="no manual links"):
        fsdialog.train(result, task="link")


def test_manual_links_are_preserved_and_hidden_in_evaluation(linker):
    dialogue = create_meeting(100)
    for segment in list_segments(dialogue):
        segment.links = segment.links and [{"to": list_segments(dialogue)[0].id or 1}]
    assert list(link(linker, dialogue)) == [dialogue]
    assert evaluate(linker, dialogue).scores["error"].value > 80


def test_dialogues_without_candidates_are_unchanged(linker):
    edge_cases = [Dialogue(1, []), script("C: tell yes"), script("C: tell yes")]
    edge_cases[2].turns[:0] = [Turn("A", "raw words"), Turn("A", "")]
    assert list(link(linker, edge_cases)) == edge_cases
    assert list(link(linker, edge_cases[0])) == edge_cases[:1]


def test_unknown_acts_duplicate_ids_and_benchmark_are_rejected(linker):
    with pytest.raises(InputError, match="an act that the linker knows"):
        list(link(linker, script("A: qy", "B: ny")))
    dialogue = create_meeting(100)
    list_segments(dialogue)[0].id = list_segments(dialogue)[1].id = "twin"
    with pytest.raises(InputError, match="'twin'"):
        list(link(linker, dialogue))
    with pytest.raises(InputError, match="label or predict"):
        benchmark(dialogue, task="link")


def test_links_to_duplicate_ids_are_not_gold(linker, caplog):
    dialogue = create_meeting(100)
    first_response, *_, last_response = (
        segment for segment in list_segments(dialogue) if segment.links
    )
    last_response.id = first_response.links[0]["to"]
    assert evaluate(linker, dialogue).responses == 11
    assert "links to that id are ignored" in caplog.text


def test_training_succeeds_with_one_link():
    dialogue = script("A: ask", "B: tell")
    list_segments(dialogue)[0].id, list_segments(dialogue)[1].links = "q", [{"to": "q"}]
    assert evaluate(fsdialog.train(dialogue, task="link"), dialogue).scores["error"].value == 0


def test_cli_trains_evaluates_and_links(linker, run, tmp_path):
    corpus, model = tmp_path / "linked.jsonl", tmp_path / "linker"
    fsdialog.write([create_meeting(seed) for seed in range(40)], corpus)
    assert run("train", corpus, "--task", "link", "-o", model).returncode == 0
    assert model.read_bytes() == pickle.loads(pickle.dumps(linker)).to_bytes()
    assert "last segment of another speaker" in run("evaluate", model, corpus).stdout
    fsdialog.write(create_meeting(100, linked=False), corpus)
    actual = json.loads(run("link", model, corpus).stdout)
    assert actual["turns"][-1]["segments"][0]["links"][0]["source"] == "model"
