"""Tests of the training, constraints, output format and scores of the dialogue generators."""

import json
import random
import re
import sys
from collections import Counter
from itertools import pairwise

import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog import Dialogue, InputError, Label, Segment, Turn, Value
from fsdialog.api.evaluate import evaluate
from fsdialog.api.generate import generate, read_values
from fsdialog.automata.intersection import Intersection
from fsdialog.automata.patterns import Pattern
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.corpus.checks import check_dialogue
from fsdialog.generation.generator import GenerationRequest
from fsdialog.metrics.synthetic import CorpusProfile
from fsdialog.slot_filling.mentions import SegmentIndex
from fsdialog.state import Tracker
from fsdialog.text.categories import Categories

METHODS = ["scenario", "mgti"]
TOWNS = ["Leeds", "York", "Bath", "Ely", "Hull", "Derby", "Exeter", "Crewe"]
FIRMS = ["Arrow Lines", "Eagle Lines", "Comet Lines", "Swift Lines"]
HEADS = {"two": "2", "three": "3", "four": "4"}


def build_turn(speaker, *parts):
    """Return a turn from (label, text) `parts`, in which a value is markup [words|Case]."""
    text, segments, values = "", [], []
    for label, markup in parts:
        text += " " * bool(text)
        start = len(text)
        for prefix, words, case in re.findall(r"([^[]*)(?:\[(.*?)\|(.*?)\])?", markup):
            text += prefix + words
            values += [Value(case, (len(text) - len(words), len(text)))] if case else []
        segments.append(Segment((start, len(text)), *Label.parse(label)))
    return Turn(speaker, text, segments, values)


def build_booking(index):
    """Return a dialogue with marked towns, a dependent stop, and unmarked Firm and Heads."""
    rng = random.Random(index)
    origin, destination = rng.sample(TOWNS, 2)
    firm, heads = rng.choice(FIRMS), rng.choice(list(HEADS))
    article = "an" if firm[0] in "AE" else "a"

    def sample_text(*texts):
        return rng.choice(texts) + rng.choice(["", " Thanks.", " Right.", " Okay.", " Good."])

    turns = [build_turn("user", ("Hello", sample_text("Hello.", "Hi there.")))]
    details = {
        "From": sample_text(f"From [{origin}|From].", f"I leave from [{origin}|From]."),
        "To": sample_text(f"To [{destination}|To].", f"I am going to [{destination}|To]."),
        "Firm": sample_text(f"With {firm}.", f"I want {article} {firm} coach."),
        "Heads": sample_text(f"We are {heads}.", f"Make it {heads}."),
    }
    for case in rng.sample(list(details), 4):
        turns.append(
            build_turn("agent", (f"Ask::{case}", sample_text(f"{case}?", f"And the {case}?")))
        )
        turns.append(build_turn("user", (f"Tell::{case}", details[case])))
    check = f"{HEADS[heads]} on {article} {firm} coach from [{origin}|From] to [{destination}|To]?"
    turns.append(
        build_turn("agent", ("Check::Firm,From,Heads,To", sample_text(f"So {check}", check)))
    )
    if rng.random() < 0.5:
        turns.append(
            build_turn("user", ("Yes", "Yes."), ("Ask::Stop", sample_text("Where does it stop?")))
        )
        turns.append(
            build_turn("agent", ("Tell::Stop", sample_text(f"At [{destination} Cross|Stop].")))
        )
    turns += [build_turn("user", ("Thanks", sample_text("Cheers.")))] * (rng.random() < 0.5)
    return Dialogue(index, [*turns, build_turn("user", ("Bye", sample_text("Bye.", "Goodbye.")))])


def join_texts(dialogue):
    return " ".join(turn.text for turn in dialogue.turns)


def get_values(dialogue, case):
    return {t.text[slice(*v.span)] for t in dialogue.turns for v in t.values if v.case == case}


def list_labels(dialogue):
    return tuple(s.label for turn in dialogue.turns for s in turn.segments)


@pytest.fixture(scope="module")
def bookings():
    return [build_booking(index) for index in range(200)]


@pytest.fixture(scope="module")
def model(bookings):
    return fsdialog.train(bookings, task="generate")


@pytest.fixture(scope="module")
def models(bookings, model):
    return {"scenario": model, "mgti": fsdialog.train(bookings, task="generate", method="mgti")}


def test_values_are_consistent_within_each_dialogue(model, bookings):
    outputs = list(generate(model, 400))
    for dialogue in outputs:
        text = join_texts(dialogue)
        [origin], [destination] = get_values(dialogue, "From"), get_values(dialogue, "To")
        assert origin != destination
        assert get_values(dialogue, "Stop") <= {f"{destination} Cross"}
        assert len(get_values(dialogue, "Firm")) == 1 == sum(firm in text for firm in FIRMS)
        assert {HEADS[word] for word in HEADS if word in text} == set(re.findall(r"\d", text))
        assert not re.search(r"\ba [AE]|\ban [CS]", text)
        assert max(Counter(x for x in list_labels(dialogue) if x.act == "Ask").values()) == 1
    assert len(set(map(join_texts, outputs)) - set(map(join_texts, bookings))) == 400


@pytest.mark.parametrize("method", METHODS)
def test_output_is_annotated_and_deterministic_for_a_seed(models, method, tmp_path):
    models[method].save(tmp_path / "model")
    outputs = list(generate(models[method], 50, seed=3))
    assert list(generate(tmp_path / "model", 5, seed=3)) == outputs[:5]
    assert list(map(join_texts, generate(models[method], 5, seed=4))) != list(
        map(join_texts, outputs[:5])
    )
    assert len({dialogue.id for dialogue in outputs}) == 50
    for dialogue in outputs:
        check_dialogue(dialogue, "output")
        assert get_values(dialogue, "From") | get_values(dialogue, "To") <= set(TOWNS)
        for turn in dialogue.turns:
            assert " ".join(turn.text[slice(*s.span)] for s in turn.segments) == turn.text
            assert {record.source for record in turn.segments + turn.values} == {"synthetic"}


@pytest.mark.parametrize("method", METHODS)
def test_output_satisfies_pattern_and_length_constraints(models, method):
    pattern = Pattern("user/Tell::To _* agent/Ask::From _* Thanks")
    for dialogue in generate(models[method], 100, pattern=pattern, min_turns=13, max_turns=14):
        assert any(pattern.find(dialogue))
        assert 13 <= len(dialogue.turns) <= 14


def test_mgti_conditions_words_on_their_label():
    texts = {"Leave": "so I go from {}", "Arrive": "so I go to {}", "Wait": "so I go on {}"}
    corpus = [
        Dialogue(n, [build_turn("a", (act, text.format(n))) for act, text in texts.items()])
        for n in range(9)
    ]
    for dialogue in generate(fsdialog.train(corpus, task="generate", method="mgti"), 50):
        assert [turn.text[:-1] for turn in dialogue.turns] == [t[:-2] for t in texts.values()]


def test_values_are_set_or_sampled_from_a_list(model):
    values = {"To": "York", "From": ["Oslo", "York", "Bergen"], "Heads": "three", "Firm": "Blue"}
    outputs = list(generate(model, 100, values=values))
    assert set().union(*(get_values(dialogue, "From") for dialogue in outputs)) == {
        "Oslo",
        "Bergen",
    }
    for dialogue in outputs:
        assert (get_values(dialogue, "To"), get_values(dialogue, "Firm")) == ({"York"}, {"Blue"})
        assert get_values(dialogue, "Stop") <= {"York Cross"}
        assert re.findall(r"\d", join_texts(dialogue)) == ["3"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"pattern": "Bye Hello"}, "matches the pattern 'Bye Hello';"),
        ({"pattern": "Byee"}, "did you mean 'Bye'"),
        ({"max_turns": 4}, "has 1 to 4 turns"),
        ({"min_turns": 5, "max_turns": 4}, "from 5 to 4 turns"),
        ({"pattern": "Yes", "max_turns": 11}, "'Yes' and also has 1 to 11 turns"),
        ({"min_turns": 10**9}, "too large"),
        ({"values": {"to": "York"}}, "did you mean 'To'"),
        ({"values": {"Heads": "9"}}, "can have '9'"),
        ({"values": {"To": " "}}, "no value is given"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_unsatisfiable_request_raises_before_iteration(model, request_, message):
    with pytest.raises(InputError, match=message):
        generate(model, **request_)


def test_misrecognised_value_is_a_separate_entity():
    def build_call(index):
        destination, misrecognised = random.Random(index).sample(TOWNS, 2)
        turns = [build_turn("user", ("Tell::To", f"Call {index % 3}: to [{destination}|To]."))]
        if index % 3 == 0:
            turns.append(build_turn("agent", ("Check::To", f"To [{misrecognised}|To]?")))
            turns.append(build_turn("user", ("No", "No."), ("Tell::To", f"To [{destination}|To].")))
        turns.append(build_turn("agent", ("Check::To", f"To [{destination}|To]?")))
        return Dialogue(index, [*turns, build_turn("user", ("Yes", "Yes."))])

    model = fsdialog.train(map(build_call, range(30)), task="generate")
    with pytest.raises(InputError, match="no dialogue that the model can generate"):
        generate(model, pattern="No", values={"To": "Oslo"})


def test_categories_and_cues_detect_values_in_act_only_corpus(bookings):
    act_only = [
        replace(
            d,
            turns=[
                Turn(t.speaker, t.text, [Segment(s.span, s.act) for s in t.segments])
                for t in d.turns
            ],
        )
        for d in bookings
    ]
    towns = "\n".join(TOWNS)
    categories = Categories.parse(
        f"[town: From, To]\n{towns}\n[origin: From]\nfrom <town>\n[destination: To]\nto <town>"
    )
    model = fsdialog.train(act_only, task="generate", categories=categories)
    for dialogue in generate(model, 50, values={"To": "Oslo"}):
        assert set(re.findall(r"(?i)\bto (\w+)", join_texts(dialogue))) - {"Thanks"} == {"Oslo"}
        assert len(get_values(dialogue, "From") - {"Oslo"}) == 1


def remove_spans(turn):
    return replace(turn, segments=[replace(segment, span=None) for segment in turn.segments])


def convert_to_chinese(turn):
    characters = (chr(0x4E00 + ord(c)) if c.isalnum() else "，" for c in turn.text)
    return replace(turn, text="".join(characters))


def add_dimension(turn):
    return replace(turn, segments=[*turn.segments, Segment((0, 2), "Take", dimension="turn")])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "transform",
    [
        remove_spans,
        convert_to_chinese,
        add_dimension,
        lambda turn: replace(remove_spans(turn), values=[]),
        lambda turn: replace(turn, text="😀" + turn.text[1:]),
        lambda turn: replace(turn, speaker=f"{turn.speaker} {len(turn.text) % 5}"),
        lambda turn: Turn(turn.speaker, "") if "Cheers" in turn.text else turn,
        lambda turn: replace(turn, segments=[]) if "Hi" in turn.text else turn,
        lambda turn: Turn(turn.speaker, "", remove_spans(turn).segments),
    ],
)
def test_twenty_dialogues_of_any_structure_give_valid_output(bookings, method, transform):
    corpus = [replace(d, turns=list(map(transform, d.turns))) for d in bookings[:20]]
    training_labels = {s.label for d in corpus for turn in d.turns for s in turn.segments}
    outputs = list(generate(fsdialog.train(corpus, task="generate", method=method), 30))
    assert len(outputs) == 30
    for dialogue in outputs:
        check_dialogue(dialogue, "output")
        assert set(list_labels(dialogue)) <= training_labels
        assert all(turn.segments for turn in dialogue.turns if turn.text)
        assert not join_texts(dialogue).strip() or join_texts(dialogue) not in map(
            join_texts, corpus
        )


@pytest.mark.parametrize("size", [20, 200])
def test_unlabelled_question_keeps_its_matching_answer(size):
    answers = {"Which town?": "To Leeds.", "What day?": "On Friday.", "How many?": "Just me."}

    def build_log(index):
        rng, turns = random.Random(index), [build_turn("user", ("Hello", f"Hello, I am {index}."))]
        for question in rng.sample(list(answers), 3):
            filler = "".join(rng.choices("abcdefgh", k=2))
            turns += [
                Turn("bot", f"{question} {filler}"),
                build_turn("user", ("Tell", answers[question])),
            ]
        return Dialogue(index, [*turns, build_turn("user", ("Bye", f"Bye {'!' * (index % 7)}"))])

    for dialogue in generate(fsdialog.train(map(build_log, range(size)), task="generate"), 50):
        for question, answer in pairwise(turn.text for turn in dialogue.turns):
            assert "?" not in question or answers[question[:-3]] == answer


@pytest.mark.parametrize("method", METHODS)
def test_corpus_without_labels_or_novel_paths_raises_input_error(method):
    dialogue = Dialogue(1, [build_turn("a", ("Hello", "Hi.")), build_turn("b", ("Bye", "Bye."))])
    with pytest.raises(InputError, match="repeats a training dialogue"):
        generate(fsdialog.train([dialogue], task="generate", method=method))
    with pytest.raises(InputError, match="dialogues has a label"):
        fsdialog.train([Dialogue(1, [Turn("a", "Hi.")])], task="generate", method=method)


def test_exhausted_model_warns_once_and_stops_deduplicating(monkeypatch, caplog):
    corpus = [
        Dialogue(n, [build_turn("a", ("Hi", f"{n}")), build_turn("b", ("Bye", f"{n}"))])
        for n in "xy"
    ]
    model = fsdialog.train(corpus, task="generate", method="mgti")
    batches, sample = [], Intersection.sample_paths
    monkeypatch.setattr(Intersection, "sample_paths", lambda *a: batches.append(1) or sample(*a))
    monkeypatch.setattr("fsdialog.generation.generator.BATCH_TURN_COUNT", 1000)
    assert set(map(join_texts, generate(model, 2))) == {"x y", "y x"}
    assert "exhausted" not in caplog.text
    assert Counter(map(join_texts, generate(model, 200))).keys() == {"x y", "y x"}
    assert caplog.text.count("exhausted after 2 dialogues") == 1
    assert len(batches) <= 4


def test_scores_match_hand_computed_values():
    def build_call(given, echoed, *extra_labels):
        return Dialogue(
            0,
            [
                build_turn("u", ("Tell::To", f"To [{given}|To].")),
                build_turn("s", ("Check::To", f"[{echoed}|To]?")),
                *(build_turn("s", (label, "Hm?")) for label in extra_labels),
            ],
        )

    profile = CorpusProfile.from_batch(
        DialogueBatch([build_call("Ely", "Ely"), build_call("LA", "Los Angeles")]),
        Tracker(request_acts=("Ask",)),
    )
    outputs = [
        build_call("Ely", "Ely"),
        build_call("LA", "Los Angeles", "Ask::To", "Bye"),
        build_call("York", "york", "Ask::Day", "Bye"),
        build_call("York", "Ely"),
    ]
    assert profile.compute_scores(outputs) == {
        "texts_copied": 25,
        "labels_copied": 50,
        "from_one_source": 75,
        "echoes": 1,
        "contradictions": 25,
        "asks_again": 25,
        "mixes": 25,
        "turns": 3,
    }
    assert profile.compute_variety(outputs[1:], 0) == 150


def test_evaluation_ranks_scenario_above_mgti(models, monkeypatch):
    monkeypatch.setattr("fsdialog.evaluation.generation.MIN_DIALOGUES", 80)
    gold = [build_booking(index) for index in range(200, 260)]
    scenario_report, mgti_report = (evaluate(models[method], gold) for method in METHODS)
    assert scenario_report.synthetic.contradictions == scenario_report.real.contradictions == 0
    assert mgti_report.synthetic.contradictions > 50
    assert mgti_report.auc > max(0.9, scenario_report.auc)

    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)
    report = evaluate(models["scenario"], gold)
    assert report.auc is None
    assert report.synthetic == scenario_report.synthetic
    assert "fsdialog[evaluate]" in str(report)


def test_read_values_accepts_bom_and_rejects_other_encodings(tmp_path):
    path = tmp_path / "towns.txt"
    path.write_bytes("\ufeffLeón\r\nA Coruña\r\n".encode())
    assert read_values(path) == ["León", "A Coruña"]
    for content in (b"", "León".encode("latin-1"), "Leon".encode("utf-16-le")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"towns\.txt"):
            read_values(path)


def test_cli_applies_values_and_preserves_output_on_error(run, rail, tmp_path):
    model, output = tmp_path / "rail.fsd", tmp_path / "outputs.jsonl"
    assert run("train", rail / "train.jsonl", "--task", "generate", "-o", model).returncode == 0
    result = run("generate", model, "-n", 7, "--set", "Destination=Valencia", "-o", output)
    assert result.returncode == 0, result.stderr
    assert [get_values(d, "Destination") for d in fsdialog.read(output)] == [{"Valencia"}] * 7
    failure = run("generate", model, "--pattern", "Closing Opening", "-o", output)
    assert failure.returncode == 2
    assert len([json.loads(line) for line in output.read_text().splitlines()]) == 7


def test_sgd_travel_scores_meet_thresholds(shared):
    model = fsdialog.train(shared("tasks/sgd-travel.train.jsonl.xz"), task="generate")
    outputs = list(generate(model, 1000))
    scores = model.profile.compute_scores(outputs)
    assert scores["echoes"] >= 2 >= scores["contradictions"]
    assert max(scores["asks_again"], scores["mixes"], scores["labels_copied"]) <= 1
    assert scores["from_one_source"] <= 50
    assert model.profile.compute_variety(outputs, 0) >= 60


def test_small_corpus_gives_novel_dialogues_and_a_warning(rail, caplog):
    model = fsdialog.train(list(fsdialog.read(rail / "train.jsonl"))[:8], task="generate")
    assert "rarely yields a new label sequence" in caplog.text
    outputs = {tuple(turn.text for turn in d.turns) for d in fsdialog.generate(model, 20)}
    assert len(outputs) > 8


def test_segment_index_matches_linear_scan():
    spans = [(4, 9), (0, 4), (2, 6), (6, 6), None, (11, 12)]
    segments = [Segment(span, "A", dimension=str(n)) for n, span in enumerate(spans)]
    segment_index = SegmentIndex(Turn("U", "x" * 13, segments))
    for start in range(13):
        assert segment_index.find_segments(start) == [
            s for s in segments if s.span and start in range(*s.span)
        ]
        for end in range(start + 1, 14):
            expected = any(start < bound < end for span in spans for bound in span or ())
            assert segment_index.has_boundary(start, end) == expected


def test_infrequent_speaker_appears_in_output():
    dialogues = [
        Dialogue(
            n,
            [
                build_turn("caller", ("Greet", f"hello {'very ' * n}much")),
                *[build_turn("interpreter", ("Pause", ["wait", "hold on"][n % 2]))] * (n < 8),
                build_turn("clerk", ("Close", f"bye {'now ' * n}")),
            ],
        )
        for n in range(12)
    ]
    outputs = list(fsdialog.generate(fsdialog.train(dialogues, task="generate"), 40))
    assert sum(len(dialogue.turns) == 3 for dialogue in outputs) > 10


def test_topic_words_are_consistent_without_values_or_cases():
    def build_call(index):
        rng = random.Random(index)
        town, filler = rng.choice(TOWNS), " ".join(rng.choices(["so", "well", "now", "er"], k=4))
        request = build_turn("user", ("Ask", f"{filler} I need a coach to {town}"))
        filler = " ".join(rng.choices(["yes", "right", "good", "fine"], k=4))
        answer = build_turn("agent", ("Tell", f"{filler} there is a coach to {town}"))
        return Dialogue(index, [request, answer])

    model = fsdialog.train(map(build_call, range(200)), task="generate")
    for dialogue in generate(model, 50):
        assert len({turn.text.split()[-1] for turn in dialogue.turns}) == 1


def test_batch_size_decreases_with_segments_per_turn():
    def compute_batch_size(width):
        turn = Turn("U", "a " * width, [Segment((2 * n, 2 * n + 1), "A") for n in range(width)])
        return fsdialog.train([Dialogue(1, [turn])], task="generate")._compute_batch_size(
            GenerationRequest()
        )

    assert compute_batch_size(1) == compute_batch_size(10) == 50 * compute_batch_size(500)
