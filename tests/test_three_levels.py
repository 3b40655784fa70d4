"""Tests of predicting frames, cases and spanless labels with `crf`, and values with any method."""

import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog.corpus import Dialogue, Label, Segment, Turn, Value
from fsdialog.corpus.views import hide_labels
from fsdialog.text.categories import Categories

TOWNS = ["York", "Leeds", "Bath", "Hull", "New Cross", "Ely"]
PHRASES = {
    "Origin": ("from", TOWNS),
    "Destination": ("to", TOWNS),
    "Day": ("on", ["Monday", "Friday", "Sunday"]),
    "Service": ("with", ["wifi", "meals", "beds"]),
}
QUERY = "Hello there. I want a fare from Bath to New Cross."
GREETING = Label("Greet")
REQUEST = Label("Ask", ("fare",), ("Destination", "Origin"))


def build_corpus(count, spans=False, values=True):
    """Return `count` dialogues in which the reply's frame follows only from the question."""
    rng, dialogues = random.Random(0), []
    for dialogue_id in range(count):
        frame = rng.choice(["fare", "time"])
        cases = rng.sample(sorted(PHRASES), rng.randint(1, 3))
        text = rng.choice(["", "Hello there. "])
        segments = [Segment((0, 12), "Greet")] if text else []
        start, gold_values = len(text), []
        text += f"I want a {frame}"
        for case in cases:
            word = rng.choice(PHRASES[case][1])
            text += f" {PHRASES[case][0]} {word}"
            gold_values.append(Value(case, (len(text) - len(word), len(text))))
        segments.append(Segment((start, len(text) + 1), "Ask", (frame,), tuple(cases)))
        turns = [
            Turn("user", text + ".", segments, gold_values if values else []),
            Turn("clerk", "Here it is.", [Segment((0, 11), "Tell", (frame,))]),
        ]
        dialogues.append(Dialogue(dialogue_id, turns))
    return dialogues if spans else [remove_spans(dialogue) for dialogue in dialogues]


def remove_spans(dialogue):
    turns = [
        replace(turn, segments=[replace(s, span=None) for s in turn.segments])
        for turn in dialogue.turns
    ]
    return replace(dialogue, turns=turns)


def label_turns(model, *turns, **options):
    [dialogue] = fsdialog.label(model, Dialogue("d", list(turns)), **options)
    return dialogue.turns


def get_spans_and_labels(turn):
    return [(s.span and turn.text[slice(*s.span)], s.label) for s in turn.segments]


def get_values(turn):
    return {(value.case, turn.text[slice(*value.span)]) for value in turn.values}


@pytest.fixture(scope="module", params=["no spans", "spans", "few spans", "half", "partly"])
def model(request):
    spanned, spanless = build_corpus(80, spans=True), build_corpus(80)
    corpus = {
        "no spans": spanless,
        "spans": spanned,
        "few spans": spanned[:2] + spanless[2:],
        "half": spanned[:40] + spanless[40:],
        "partly": spanless[:60] + [hide_labels(dialogue) for dialogue in spanless[60:]],
    }
    return fsdialog.train(corpus[request.param], threads=1)


def test_predicts_spans_labels_and_values(model):
    [turn] = label_turns(model, Turn("user", QUERY))
    assert get_spans_and_labels(turn) == [(QUERY[:12], GREETING), (QUERY[13:], REQUEST)]
    assert all(s.source == "model" and 0.5 < s.confidence <= 1 for s in turn.segments)
    assert get_values(turn) == {("Origin", "Bath"), ("Destination", "New Cross")}


def test_unseen_value_is_tagged_from_its_context(model):
    text = "I want a fare from Oban to Ely."
    [turn] = label_turns(model, Turn("user", text, [Segment(None, *REQUEST)]))
    assert get_values(turn) == {("Origin", "Oban"), ("Destination", "Ely")}


def test_labels_are_robust_to_missing_case_and_punctuation(model):
    [turn] = label_turns(model, Turn("user", QUERY.lower().replace(".", "")))
    assert {s.label for s in turn.segments} == {GREETING, REQUEST}


@pytest.mark.parametrize("frame", ["fare", "time"])
def test_manual_label_is_preserved_and_conditions_the_next_turn(model, frame):
    manual = Segment(None, "Ask", (frame,), ("Origin",))
    first, reply = label_turns(
        model, Turn("user", "I want a thing from Ely.", [manual]), Turn("clerk", "Here it is.")
    )
    assert first.segments == [manual]
    assert [s.label for s in reply.segments] == [Label("Tell", (frame,))]


def test_words_outside_a_manual_span_are_labelled(model):
    manual = Segment((0, 12), "Never seen")
    [turn] = label_turns(model, Turn("user", QUERY, [manual]))
    assert turn.segments[0] == manual
    assert get_spans_and_labels(turn)[1:] == [(QUERY[13:], REQUEST)]


@pytest.mark.parametrize("spans", [[(0, 50)], [(0, 5), (6, 26), (27, 50)]])
def test_given_boundaries_get_one_label_each(model, spans):
    [turn] = label_turns(model, Turn("user", QUERY, [Segment(span) for span in spans]), nbest=3)
    for segments in turn.segments, *(alternative.segments for alternative in turn.alternatives):
        assert [s.span for s in segments] == spans
        assert all(s.act and s.fixed_span for s in segments)


def test_alternatives_are_distinct_and_ranked(model):
    [turn] = label_turns(model, Turn("user", QUERY), nbest=6)
    probabilities = [alternative.probability for alternative in turn.alternatives]
    labellings = [
        tuple((s.span, s.label) for s in alternative.segments) for alternative in turn.alternatives
    ]
    assert len(set(labellings)) == len(labellings) == 6
    assert labellings[0] == tuple((s.span, s.label) for s in turn.segments)
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) <= 1.001


@pytest.mark.parametrize("nbest", [0, 2])
@pytest.mark.parametrize("texts", [[], [""], ["", "?!", "駅 " * 500]])
def test_only_non_empty_turns_are_labelled(model, texts, nbest):
    turns = label_turns(model, *(Turn("user", text) for text in texts), nbest=nbest)
    assert [bool(turn.segments) for turn in turns] == [bool(text) for text in texts]


def test_saved_model_gives_identical_predictions(model, tmp_path):
    model.save(tmp_path / "model")
    turn = Turn("user", QUERY)
    assert label_turns(tmp_path / "model", turn, nbest=2) == label_turns(model, turn, nbest=2)


def test_training_depends_on_seed_but_not_thread_count():
    one, three = (fsdialog.train(build_corpus(12), threads=n).to_bytes() for n in (1, 3))
    assert one == three != fsdialog.train(build_corpus(12), seed=1).to_bytes()


def test_acts_with_spans_need_no_set_classifier():
    turn = Turn("a", "hi", [Segment((0, 2), "Greet")])
    model = fsdialog.train(Dialogue(1, [turn]))
    assert model.first_pass is model.frame_cases is model.value_tagger is None


@pytest.mark.parametrize("text", ["hi", "", "?"])
@pytest.mark.parametrize("label", [Label('fo_o_fw_"_by bc'), Label("qy^d", ("f",), ("c", "d"))])
def test_training_accepts_a_single_turn(label, text):
    model = fsdialog.train(Dialogue(1, [Turn("a", text, [Segment(None, *label)])]))
    [turn] = label_turns(model, Turn("a", text), nbest=3)
    assert [s.label for s in turn.segments] == [label]


def test_unseen_case_combinations_are_predicted():
    rng = random.Random(0)
    combinations = sorted({tuple(sorted(rng.sample("abcdefghijkl", 4))) for _ in range(300)})
    rng.shuffle(combinations)
    turns = [
        Turn("a", " ".join(cases), [Segment(None, "Ask", (), cases)]) for cases in combinations
    ]
    dialogues = [Dialogue(dialogue_id, [turn]) for dialogue_id, turn in enumerate(turns)]
    labelled = fsdialog.label(fsdialog.train(dialogues[30:]), dialogues[:30], overwrite=True)
    assert [d.turns[0].segments[0].cases for d in labelled] == combinations[:30]


def test_one_act_may_have_two_labels_in_a_turn():
    hotel, taxi = Segment(None, "Ask", ("hotel",)), Segment(None, "Ask", ("taxi",))
    options = {"a room": [hotel], "a cab": [taxi], "a cab and a room": [taxi, hotel]}
    turns = [Turn("a", text, segments) for text, segments in options.items()]
    model = fsdialog.train([Dialogue(n, [turns[n % 3]]) for n in range(27)])
    for text, segments in options.items():
        [turn] = label_turns(model, Turn("a", text))
        assert sorted(s.label for s in turn.segments) == sorted(s.label for s in segments)


def test_acts_that_always_co_occur_stay_spanless():
    both = [Segment(None, "Answer"), Segment(None, "Consult")]
    texts = [f"It leaves at {hour} sharp. Anything else?" for hour in range(9)] + ["Soon. More?"]
    model = fsdialog.train([Dialogue(text, [Turn("a", text, both)]) for text in texts])
    [turn] = label_turns(model, Turn("a", texts[0]))
    assert get_spans_and_labels(turn) == [(None, Label("Answer")), (None, Label("Consult"))]


@pytest.mark.parametrize("method", ["crf", "mgti", "ngt", "hmm"])
def test_every_method_extracts_values_from_categories_alone(method):
    towns = "\n".join([*TOWNS, "Oban"])
    categories = Categories.parse(f"[town: Origin, Destination]\n{towns}\n[day: Day]\nFriday")
    corpus = build_corpus(60, spans=True, values=False)
    model = fsdialog.train(corpus, method=method, categories=categories)
    text = "I want a fare to Oban from New Cross, Friday."
    [turn] = label_turns(model, Turn("user", text, [Segment((0, len(text)), *REQUEST)]))
    assert get_values(turn) == {("Destination", "Oban"), ("Origin", "New Cross")}


@pytest.mark.parametrize("removes_spans", [False, True])
def test_rail_predictions_have_disjoint_spans_and_nested_values(rail, removes_spans):
    corpus = list(fsdialog.read(rail / "train.jsonl"))
    model = fsdialog.train(
        map(remove_spans, corpus) if removes_spans else corpus, categories=rail / "categories.txt"
    )
    labelled = fsdialog.label(model, rail / "unseen.jsonl", overwrite=True)
    turns = [turn for dialogue in labelled for turn in dialogue.turns]
    assert sum(len(turn.values) for turn in turns) > 30
    for turn in turns:
        for items in turn.segments, turn.values:
            assert all(a[1] <= b[0] for a, b in pairwise(i.span for i in items if i.span))
        has_spanless_cases = any(s.cases and not s.span for s in turn.segments)
        for value in turn.values:
            case_spans = [s.span for s in turn.segments if value.case in s.cases]
            assert case_spans
            assert has_spanless_cases or any(
                a <= value.span[0] and value.span[1] <= b for a, b in case_spans
            )


def test_spanless_accuracy_exceeds_floor(shared):
    corpus = list(fsdialog.read(shared("tasks/sgd-travel.train.jsonl.xz")))
    model, gold = fsdialog.train(corpus[::10]), corpus[5::20]
    labelled = fsdialog.label(model, gold, overwrite=True)
    is_correct = [
        {s.label for s in predicted.segments} == {s.label for s in expected.segments}
        for a, b in zip(labelled, gold, strict=True)
        for predicted, expected in zip(a.turns, b.turns, strict=True)
    ]
    assert sum(is_correct) / len(is_correct) > 0.68
