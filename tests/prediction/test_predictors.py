import json
import logging
import random
from math import exp, log

import numpy as np
import pytest
from msgspec.structs import replace

from fsdialog import Dialogue, InputError, Label, Segment, Turn, load, train
from fsdialog.api.evaluate import evaluate
from fsdialog.api.predict import predict, surprise
from fsdialog.batch import dialogues as batches
from fsdialog.batch.events import SystematicSample


def create_act_dialogue(name, *turns):
    """Return a dialogue without text. Each of `turns` is `speaker act act ...`."""
    parts = [turn.split() for turn in turns]
    return Dialogue(name, [Turn(p[0], "", [Segment(act=act) for act in p[1:]]) for p in parts])


def map_turns(dialogues, transform):
    return [replace(d, turns=[transform(turn) for turn in d.turns]) for d in dialogues]


def remove_spans(turn):
    return replace(turn, segments=[replace(s, span=None) for s in turn.segments])


def rename_speaker(turn):
    return replace(turn, speaker={"system": "Ann", "user": "Bo"}[turn.speaker])


def list_segments(dialogues):
    return [s for dialogue in dialogues for turn in dialogue.turns for s in turn.segments]


def predict_distributions(model, dialogues, **options):
    return [
        (s.expected, s.expected_labels) for s in list_segments(predict(model, dialogues, **options))
    ]


def randomise_suffix(dialogue, turn_index, index, rng):
    """Return `dialogue` with random labels and text, starting at `turn_index` and `index`."""
    turn = dialogue.turns[turn_index]
    span = turn.segments[index].span
    prefix = turn.text[: span[0]] if span else ""
    text = prefix + rng.choice(["no", "Yes, to York. Thanks!"])
    new = Segment(span and (len(prefix), len(text)), rng.choice(["Closing", "?"]), (), ("Day",))
    changed = Turn(turn.speaker, text, [*turn.segments[:index], new])
    later = rng.sample([*dialogue.turns, Turn("Cy", ""), Turn("Cy", "eh")], rng.randrange(3))
    return Dialogue("other", [*dialogue.turns[:turn_index], changed, *later])


@pytest.mark.parametrize("transform", [lambda turn: turn, remove_spans, rename_speaker])
def test_prediction_is_independent_of_current_and_later_segments(
    model, unseen_dialogues, transform
):
    rng = random.Random(0)
    for dialogue in map_turns(unseen_dialogues[:4], transform):
        locations = [
            (t, s) for t, turn in enumerate(dialogue.turns) for s in range(len(turn.segments))
        ]
        original = predict_distributions(model, dialogue)
        others = predict(
            model, [randomise_suffix(dialogue, *location, rng) for location in locations]
        )
        for count, other in enumerate(others, 1):
            actual = [(s.expected, s.expected_labels) for s in list_segments([other])]
            assert actual[:count] == original[:count]


def test_default_prediction_depends_on_earlier_words():
    def create_dialogue(index, word, act):
        ask = Turn("a", word, [Segment((0, len(word)), "ask")])
        return Dialogue(index, [ask, Turn("b", "", [Segment((0, 0), act)])])

    corpus = [create_dialogue(n, *[("tea", "yes"), ("gin", "no")][n % 2]) for n in range(200)]
    tea, gin = predict(train(corpus, task="predict"), corpus[:2])
    assert tea.turns[1].segments[0].expected["yes"] > 0.9
    assert gin.turns[1].segments[0].expected["no"] > 0.9


def test_default_predictor_uses_cases_beyond_ngram_order():
    def create_dialogue(index, case):
        turns = [Turn("a", "", [Segment(None, "give", (), (case,))])]
        turns += [Turn("ab"[n % 2], "", [Segment(act="chat")]) for n in range(9)]
        return Dialogue(index, [*turns, Turn("b", "", [Segment(act=f"use {case}")])])

    corpus = [create_dialogue(n, "xy"[n % 2]) for n in range(200)]
    [actual] = predict(train(corpus, task="predict"), corpus[1])
    expected = actual.turns[-1].segments[0].expected
    assert expected["use y"] > 20 * expected["use x"]


def test_predict_adds_full_distributions_and_preserves_other_fields(
    model, training_dialogues, unseen_dialogues
):
    def remove_predictions(turn):
        clean = [replace(s, expected=None, expected_labels=None) for s in turn.segments]
        return replace(turn, segments=clean)

    inputs = [replace(dialogue, extra={"mine": 1}) for dialogue in unseen_dialogues]
    actual = list(predict(model, inputs))
    for segment in list_segments(actual):
        assert segment.expected.keys() == {s.act for s in list_segments(training_dialogues)}
        assert sum(segment.expected.values()) == pytest.approx(1, abs=1e-9)
        assert min(segment.expected.values()) > 0
        for label, probability in segment.expected_labels.items():
            assert probability <= segment.expected[Label.parse(label).act] + 1e-5
    assert [d.turns for d in map_turns(actual, remove_predictions)] == [
        d.turns for d in unseen_dialogues
    ]
    assert actual[0].extra["mine"] == 1
    assert inputs[0].extra == {"mine": 1}


def test_segments_are_predicted_in_text_order_and_keep_list_order(model, unseen_dialogues):
    def reverse_segments(turn):
        return replace(turn, segments=turn.segments[::-1])

    actual = map_turns(
        predict(model, map_turns(unseen_dialogues, reverse_segments)), reverse_segments
    )
    assert list_segments(actual) == list_segments(predict(model, unseen_dialogues))


def test_results_are_invariant_to_batch_size_threads_and_saving(
    method, model, training_dialogues, unseen_dialogues, tmp_path, monkeypatch
):
    complete = predict_distributions(model, unseen_dialogues)
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 2000)
    retrained = train(training_dialogues, task="predict", method=method, threads=3)
    assert retrained.to_bytes() == model.to_bytes()
    retrained.save(tmp_path / "model")
    assert predict_distributions(load(tmp_path / "model"), unseen_dialogues, threads=3) == complete


def test_evaluate_matches_predict_output(model, unseen_dialogues):
    report = evaluate(model, unseen_dialogues)
    actual = list_segments(predict(model, unseen_dialogues))
    perplexity = exp(-np.mean([log(s.expected[s.act]) for s in actual]))
    assert report.scores["perplexity"].value == pytest.approx(perplexity, rel=0.005)
    assert perplexity < 2.2
    for name, top in ("accuracy", 1), ("top_3", 3):
        accuracy = np.mean([s.act in list(s.expected)[:top] for s in actual])
        assert report.scores[name].value == pytest.approx(100 * accuracy)
    assert sum(speaker.segments for speaker in report.speakers.values()) == len(actual)
    assert report.counts.seen_in_training == 0


def test_unseen_acts_have_finite_perplexity_and_are_counted(model):
    report = evaluate(model, create_act_dialogue(1, "system Opening", "user Sneeze Question"))
    assert report.counts.unseen_acts == 1
    assert 2 < report.scores["perplexity"].value < 1000
    assert "not seen in training" in str(report)


def test_predicted_labels_are_history_but_not_gold(method, training_dialogues, caplog):
    def mark_predicted(turn):
        return replace(turn, segments=[replace(s, source="model") for s in turn.segments])

    with caplog.at_level(logging.INFO):
        model = train(
            map_turns(training_dialogues[:9], mark_predicted), task="predict", method=method
        )
    assert "100.0%" in caplog.text
    counts = evaluate(
        model, [*map_turns(training_dialogues[:1], mark_predicted), training_dialogues[1]]
    ).counts
    assert counts.skipped_model_labels == len(list_segments(training_dialogues[:1]))
    assert counts.segments == len(list_segments(training_dialogues[1:2]))
    with pytest.raises(InputError, match="only a model's"):
        evaluate(model, map_turns(training_dialogues[:1], mark_predicted))


def test_unknown_speakers_get_mapped_or_inferred_roles(model, unseen_dialogues, caplog):
    unknown_speakers, known = (
        map_turns(unseen_dialogues, rename_speaker),
        predict_distributions(model, unseen_dialogues),
    )
    assert (
        predict_distributions(model, unknown_speakers, roles={"ann": "System", "Bo": "user"})
        == known
    )
    assert not caplog.text
    assert predict_distributions(model, unknown_speakers) == known
    assert "'Ann'" in caplog.text
    with pytest.raises(InputError, match="no role 'clerk'"):
        predict_distributions(model, unknown_speakers, roles={"Ann": "clerk"})


def test_roleless_speakers_are_classed_by_speaker_change(method):
    corpus = [
        create_act_dialogue(n, f"p{n} ask more", f"q{n} tell ask more", f"r{n} tell")
        for n in range(40)
    ]
    model = train(corpus, task="predict", method=method)
    asked = model.begin().step("Zoë", "ask").step("Zoë", "more")
    assert asked.expected("Yusuf")["tell"] > 0.7
    assert asked.forecast().speakers[0].speaker == "(other)"
    assert (
        asked.step("Yusuf", "tell").step("Yusuf", "ask").forecast().speakers[0].speaker == "Yusuf"
    )


@pytest.mark.parametrize("transform", [lambda turn: turn, remove_spans, rename_speaker])
def test_live_context_matches_batch_prediction(
    method, model, training_dialogues, unseen_dialogues, transform
):
    if transform is remove_spans:
        model = train(map_turns(training_dialogues[:20], transform), task="predict", method=method)
    turns = unseen_dialogues[0].turns
    turns = [*turns[:3], Turn("user", ""), *turns[2:]]
    [actual] = predict(model, Dialogue(1, list(map(transform, turns))))
    context = model.begin()
    for turn, original_turn in zip(actual.turns, turns, strict=True):
        if not turn.segments:
            context = context.step(turn.speaker, None)
        for segment, spanned_segment in zip(turn.segments, original_turn.segments, strict=True):
            assert context.expected(turn.speaker) == pytest.approx(segment.expected, abs=2e-6)
            assert str(next(iter(context.expected_labels(turn.speaker)))) in segment.expected_labels
            context = context.step(
                turn.speaker, segment.label, turn.text[slice(*spanned_segment.span)]
            )
    assert context.forecast().end == pytest.approx(actual.extra["expected_next"]["end"], abs=1e-6)


def test_forecast_predicts_next_speaker_act_and_end(model, unseen_dialogues):
    complete = unseen_dialogues[0]
    empty, begun, ended = (
        dialogue.extra["expected_next"]
        for dialogue in predict(
            model, [replace(complete, turns=complete.turns[:n]) for n in (0, 1, None)]
        )
    )
    assert empty["speakers"][0]["speaker"] == "system"
    assert begun["speakers"][0]["speaker"] == "user"
    assert next(iter(begun["speakers"][0]["expected"])) == "Question"
    assert begun["end"] < 0.1 < 0.7 < ended["end"]
    for forecast in empty, begun, ended:
        total = forecast["end"] + sum(s["probability"] for s in forecast["speakers"])
        assert total == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    "corpus",
    [
        [create_act_dialogue(1, "a x")],
        [Dialogue(1, []), create_act_dialogue(2, "a", 'b qy^d fo_"_bc', "b %", "c a:b")],
        [
            Dialogue(
                1, [Turn("a", "raw"), Turn("b", "x y", [Segment((0, 1)), Segment((2, 3), "k")])]
            )
        ],
        [Dialogue(1, [Turn("", "", [Segment(None, "k", ("f",), ("c",))])])],
    ],
)
def test_tiny_and_partly_labelled_corpora_produce_valid_distributions(method, corpus):
    model = train(corpus, task="predict", method=method)
    for segment in list_segments(predict(model, [*corpus, create_act_dialogue(9, "z new")])):
        assert sum(segment.expected.values()) == pytest.approx(1)
    assert 1 <= evaluate(model, corpus).scores["perplexity"].value < 20
    assert np.isfinite(surprise(model, corpus).dialogues[0].bits)
    assert 0 < model.begin().forecast().end < 1


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        ([Dialogue(1, [Turn("a", "raw")])], {}, "no labels"),
        ([Dialogue(1, [Turn("a", "raw")])], {"method": "ngram"}, "no labels"),
        ([create_act_dialogue(1, "a x")], {"level": "word"}, "unknown level"),
        ([create_act_dialogue(1, "a x")], {"method": "ngram", "k": 0}, "k must"),
        ([create_act_dialogue(1, "a x")], {"method": "hmm", "states": 10**6}, "states must"),
    ],
)
def test_invalid_training_input_is_rejected(corpus, options, message):
    with pytest.raises(InputError, match=message):
        train(corpus, task="predict", **options)


def test_level_truncates_predicted_labels(method, training_dialogues):
    model = train(training_dialogues[:9], task="predict", method=method, level="frame")
    labels = model.begin().expected_labels("user")
    assert any(label.frames for label in labels)
    assert not any(label.cases for label in labels)


def test_ngram_order_selection_recovers_source_order():
    rng = random.Random(0)
    corpus = []
    for index in range(200):  # Each act repeats the one three positions earlier.
        corpus.append(create_act_dialogue(index, " ".join(["a", *rng.choices("xyz", k=3) * 4])))
    model = train(corpus, task="predict", method="ngram")
    assert model.automaton.k >= 4
    assert model.symbol_names[0].endswith("/x")
    context = model.begin()
    for act in "xzyxzy":
        context = context.step("a", act)
    assert context.expected("a")["x"] > 0.9


def test_surprise_ranks_reversed_and_truncated_dialogues_first(
    model, unseen_dialogues, monkeypatch
):
    scrambled = Dialogue("scrambled", unseen_dialogues[0].turns[::-1])
    corpus = [
        *unseen_dialogues[:4],
        scrambled,
        Dialogue("cut", unseen_dialogues[1].turns[:2]),
        *unseen_dialogues[4:],
    ]
    report = surprise(model, corpus, top=len(corpus))
    assert {entry.dialogue for entry in report.dialogues[:2]} == {"scrambled", "cut"}
    top_turn = next(turn for turn in report.turns if turn.dialogue == "scrambled")
    assert scrambled.turns[top_turn.turn - 1].text == top_turn.text
    assert ("scrambled", top_turn.turn) in [(o.dialogue, o.oddest_turn) for o in report.dialogues]
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 1)
    streamed = surprise(model, corpus, top=3)
    assert [o.dialogue for o in streamed.dialogues] == [o.dialogue for o in report.dialogues[:3]]


def test_sample_is_evenly_spaced_for_any_batch_size():
    corpus = [create_act_dialogue(n, "a x") for n in range(100)]
    for size in 1, 7, 100:
        sample = SystematicSample(limit=30)
        for start in range(0, 100, size):
            sample.extend(corpus[start : start + size])
        assert [dialogue.id for dialogue in sample.dialogues] == [*range(0, 100, 8)]


def test_cli_trains_predicts_ranks_and_graphs(run, rail, tmp_path):
    model, gold = tmp_path / "model", rail / "unseen.jsonl"
    assert run("train", rail / "train.jsonl", "--task", "predict", "-o", model).returncode == 0
    dialogue = json.loads(run("predict", model, gold).stdout.splitlines()[0])
    assert dialogue["turns"][0]["segments"][0]["expected"]["Opening"] > 0.9
    assert dialogue["expected_next"]["end"] > 0.5
    assert len(json.loads(run("surprise", model, gold, "-n", 2, "--json").stdout)["turns"]) == 2
    result = run("graph", model, "--to", "graphml")
    assert "Confirmation" in result.stdout
    assert "% of the traffic" in result.stderr


def test_user_expected_next_field_is_preserved(model, unseen_dialogues):
    [annotated] = predict(model, replace(unseen_dialogues[0], extra={"expected_next": "a refund"}))
    assert (
        annotated.extra["user_expected_next"] == "a refund"
        and "end" in annotated.extra["expected_next"]
    )
    assert list(predict(model, annotated)) == [annotated]


def test_batch_without_labels_is_skipped_by_surprise(model, unseen_dialogues, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 1)
    report = surprise(model, [Dialogue("raw", [Turn("user", "hello")]), unseen_dialogues[0]])
    assert (report.dialogues_read, len(report.dialogues)) == (2, 1)
