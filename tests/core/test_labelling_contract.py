"""Contract tests of `label`, parametrised over every labelling method."""

import logging
import random
import unicodedata
from itertools import pairwise

import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog import Dialogue, InputError, Segment, Turn, Value
from fsdialog.corpus.views import hide_labels
from fsdialog.methods import METHODS

TEXT = "No, I want to go to York. How much is it?"


@pytest.fixture(scope="module")
def corpus(rail):
    return list(fsdialog.read(rail / "train.jsonl"))


@pytest.fixture(scope="module")
def unseen(rail):
    return [hide_labels(dialogue) for dialogue in fsdialog.read(rail / "unseen.jsonl")]


@pytest.fixture(scope="module", params=list(METHODS["label"]))
def model(request, corpus):
    return fsdialog.train(corpus[:40], method=request.param)


def label_turn(model, *segments, text=TEXT, **options):
    dialogue = Dialogue("d", [Turn("system", "Hello."), Turn("user", text, list(segments))])
    [labelled] = fsdialog.label(model, dialogue, **options)
    assert labelled.turns[1].text == text
    return labelled.turns[1]


def list_labels(dialogues):
    return [[s.label for s in turn.segments] for dialogue in dialogues for turn in dialogue.turns]


def map_turn_fields(dialogues, **changes):
    def update_turn(turn):
        return replace(
            turn, **{name: function(getattr(turn, name)) for name, function in changes.items()}
        )

    return [replace(d, turns=[update_turn(turn) for turn in d.turns]) for d in dialogues]


@pytest.mark.parametrize("text", [TEXT, "Zzyzx qwfp 北京", "?!", " yes "])
def test_predictions_cover_the_unlabelled_text(model, text):
    segments = label_turn(model, text=text).segments
    assert "".join(text[slice(*s.span)] for s in segments).replace(" ", "") == text.replace(" ", "")
    assert all(s.act and s.source == "model" and 0 <= s.confidence <= 1 for s in segments)


def test_empty_turns_and_dialogues_are_unchanged(model):
    empty = [Dialogue("a", []), Dialogue("b", [Turn("user", ""), Turn("system", " ")])]
    assert list(fsdialog.label(model, empty, nbest=2)) == empty


def test_given_spans_are_labelled_and_preserved(model):
    spans = [(0, 8), (8, 9), (9, 19), (19, len(TEXT))]  # One inside a word, and one with no word.
    segments = label_turn(model, *map(Segment, spans)).segments
    assert [(s.span, s.fixed_span, s.source) for s in segments] == [
        (s, True, "model") for s in spans
    ]
    assert label_turn(model, *segments).segments == segments
    assert label_turn(model, *segments, overwrite=True).segments == segments


def test_prediction_does_not_cross_a_span_without_tokens(model):
    spans = [s.span for s in label_turn(model, Segment((10, 11))).segments]
    assert (10, 11) in spans and all(a[1] <= b[0] for a, b in pairwise(spans))


def test_manual_label_is_preserved_between_predictions(model):
    manual = Segment((4, 24), "Unknown_act", ("Frame",), extra={"note": 1})
    before, preserved, *after = label_turn(model, manual).segments
    assert (before.span, preserved, after[0].span[0], after[-1].span[1]) == (
        (0, 3),
        manual,
        26,
        len(TEXT),
    )


def test_spanless_manual_label_suppresses_predictions_in_its_turn(model):
    assert label_turn(model, Segment(act="Closing")).segments == [Segment(act="Closing")]


@pytest.mark.parametrize(
    ("source", "overwrite"), [("model", False), ("synthetic", False), (None, True)]
)
@pytest.mark.parametrize("span", [(0, 12), None])
def test_replaced_labels_transfer_their_user_fields(model, source, overwrite, span):
    old = Segment(span, "Wrong", source=source, id="s1", extra={"note": 1})
    segments = label_turn(model, old, overwrite=overwrite).segments
    assert [replace(s, id=None, extra=None) for s in segments] == label_turn(model).segments
    assert [s.extra for s in segments if s.id == "s1"] == [{"note": 1}]


def test_merged_segments_preserve_all_user_fields(model):
    old = [Segment((n, n + 1), "Wrong", id=n, extra={"note": n}) for n in range(3)]
    [segment] = label_turn(model, *old, text="Yes", overwrite=True).segments
    others = [{"span": (n, n + 1), "id": n, "note": n} for n in (1, 2)]
    assert (segment.id, segment.extra) == (0, {"note": 0, "merged_segments": others})


def test_user_fields_without_a_successor_move_to_the_turn(model):
    prediction = Segment((0, 3), "Wrong", source="model", id=1, extra={"note": 0})
    turn = label_turn(model, prediction, Segment(act="Closing"))
    assert turn.extra == {"replaced": [{"span": (0, 3), "id": 1, "note": 0}]}
    row = Segment((0, 0), "Wrong", extra={"source_row": 2, "note": "silence"})
    assert label_turn(model, row, text="", overwrite=True) == Turn("user", "", extra=row.extra)


def test_field_transfer_ignores_segments_of_other_dimensions(model):
    other = Segment((0, 3), "Feedback", source="model", dimension="auto")
    prediction = Segment((0, 3), "Wrong", source="model", extra={"note": 1})
    segments = label_turn(model, replace(other), prediction, text="Yes").segments
    assert {s.dimension: s.extra for s in segments} == {"auto": None, None: {"note": 1}}


def test_replaced_values_preserve_user_fields(model):
    answer = Segment((0, len(TEXT)), "Answer", cases=("Destination",))
    york = Value("Destination", (20, 24), "model", extra={"code": "YRK"})
    values = [york, Value("Day", (0, 2), "model", extra={"n": 2})]
    [labelled] = fsdialog.label(model, Dialogue("d", [Turn("user", TEXT, [answer], values)]))
    assert labelled.turns[0].values == [york]
    assert labelled.turns[0].extra == {"replaced": [{"case": "Day", "span": (0, 2), "n": 2}]}
    assert list(fsdialog.label(model, labelled)) == [labelled]


@pytest.mark.parametrize("given", [[], [Segment((0, 3), "Unknown act")]])
def test_alternatives_are_distinct_and_sorted_by_probability(model, given):
    alternatives = label_turn(model, *given, nbest=100).alternatives
    probabilities = [alternative.probability for alternative in alternatives]
    assert probabilities == sorted(probabilities, reverse=True) and sum(probabilities) < 1.005
    paths = {tuple((s.span, s.label) for s in a.segments) for a in alternatives}
    assert 2 <= len(paths) == len(alternatives) <= 100


def test_predictions_are_independent_of_batching(model, unseen):
    unbatched = [next(fsdialog.label(model, dialogue)) for dialogue in unseen]
    assert list(fsdialog.label(model, unseen)) == unbatched


def test_acts_are_invariant_to_letter_case_and_unicode_form(model, unseen):
    uppercased = map_turn_fields(
        unseen, text=lambda text: unicodedata.normalize("NFD", text.upper())
    )
    actual, expected = (
        list_labels(fsdialog.label(model, corpus)) for corpus in (uppercased, unseen)
    )
    assert [[x.act for x in turn] for turn in actual] == [[x.act for x in t] for t in expected]


def test_roles_of_unknown_speakers_are_inferred_from_words(model, unseen, caplog):
    names = {"system": "SPEAKER_01", "user": "SPEAKER_00"}
    renamed, expected = (
        map_turn_fields(unseen, speaker=names.get),
        list_labels(fsdialog.label(model, unseen)),
    )
    with caplog.at_level(logging.WARNING):
        mapping = {name: role for role, name in names.items()}
        assert list_labels(fsdialog.label(model, renamed, roles=mapping)) == expected
        assert not caplog.text
        assert list_labels(fsdialog.label(model, renamed)) == expected
    assert "relies on the roles system, user" in caplog.text
    with pytest.raises(InputError, match="no role 'agent'"):
        list(fsdialog.label(model, renamed, roles={"SPEAKER_01": "agent"}))


def test_predictions_are_excluded_from_training(model, corpus, unseen, caplog):
    predicted = list(fsdialog.label(model, unseen))
    with pytest.raises(InputError, match="labels are a model's predictions"):
        fsdialog.train(predicted, method=model.method)
    assert list(fsdialog.label(fsdialog.train(corpus[:3] + predicted, method="mgti"), unseen))
    assert "model-predicted labels in the training corpus" in caplog.text


def sample_dialogues(count, seed, letters, separator):
    """Return dialogues in which each act has its own first and last word, with random filler."""
    rng, dialogues = random.Random(seed), []
    for index in range(count):
        turns = []
        for speaker in "ABAB":
            text, segments = "", []
            for act in rng.choices(range(3), k=rng.randint(1, 3)):
                words = [
                    letters[act],
                    *rng.choices(letters[6:], k=rng.randint(0, 3)),
                    letters[3 + act],
                ]
                start = len(text := text + separator * bool(text))
                text += separator.join(words)
                segments.append(Segment((start, len(text)), f"act{act}"))
            turns.append(Turn(speaker, text, segments))
        dialogues.append(Dialogue(index, turns))
    return dialogues


@pytest.mark.parametrize(
    ("letters", "separator"), [("abcdefghij", " "), ("我你他吗了吧去北京上", "")]
)
def test_known_grammar_is_recovered_from_partial_labels(letters, separator):
    rng = random.Random(0)
    partial = map_turn_fields(
        sample_dialogues(40, 1, letters, separator),
        segments=lambda s: [x for x in s if rng.random() < 0.6],
    )
    report = fsdialog.evaluate(fsdialog.train(partial), sample_dialogues(20, 2, letters, separator))
    assert report.scores["der"].value < 2


@pytest.mark.parametrize("method", METHODS["label"])
def test_training_accepts_a_one_word_corpus(method):
    model = fsdialog.train(
        Dialogue("d", [Turn("A", "hi", [Segment((0, 2), "greet")])]), method=method
    )
    assert {segment.act for segment in label_turn(model).segments} == {"greet"}
