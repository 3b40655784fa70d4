import json

import numpy as np
import pytest
from corpus_strategies import corpora, turns
from functional_examples import (
    EXAMPLES,
    OVER_TURNS,
    THREE_WAYS,
    build_functional_dialogue,
    describe_segments,
    generate_annotations,
)
from hypothesis import assume, given, settings
from msgspec.structs import replace

import fsdialog
from fsdialog import InputError, Label, Segment, Turn
from fsdialog.api.agree import agree
from fsdialog.arrays import fill_ranges
from fsdialog.batch.dimensions import DimensionBatch
from fsdialog.corpus.views import hide_labels
from fsdialog.labelling.dimensions.tags import TagSequence, decode_tags, encode_tags
from fsdialog.methods import STRATEGIES
from fsdialog.metrics.dimensions import compare_dimensions


@pytest.fixture(scope="module")
def models():
    return {name: fsdialog.train(EXAMPLES * 3, strategy=name, threads=1) for name in STRATEGIES}


def replace_annotation(example, turn, *segments):
    raw = hide_labels(example)
    raw.turns[turn].segments = list(segments)
    return raw


@given(generate_annotations())
def test_tag_encoding_round_trips(annotated):
    batch, unlabelled = DimensionBatch([annotated]), DimensionBatch([hide_labels(annotated)])
    labels = [Label("p"), Label("q")]
    for name, aligned in batch.dimensions.items():
        starts, stops = batch.find_runs(*(other.segment_ids for other in batch.dimensions.values()))
        begin_tags = [labels.index(s.label) + 1 for s in aligned.segments]
        tags = encode_tags(batch, aligned.segment_ids, starts, begin_tags)
        run_ids = fill_ranges(len(batch), starts, stops, np.arange(len(starts), dtype=np.int32))
        sequence = TagSequence(run_ids, np.array(tags), np.ones(len(tags)))
        actual = [
            (
                name,
                prediction.label.act,
                " ".join(annotated.turns[t].text[a:b] for t, a, b in prediction.spans),
            )
            for prediction in decode_tags(
                unlabelled, unlabelled.get_segments(name), sequence, labels, 1
            )
        ]
        assert sorted(actual) == [row for row in describe_segments(annotated) if row[0] == name]


@given(generate_annotations(), generate_annotations())
def test_scores_match_a_reference_implementation(predicted, gold):
    assume(DimensionBatch([gold]).is_annotated[[0, 1, 3]].all())
    for name, comparison in compare_dimensions([predicted], [gold]).items():
        actual, expected = (
            {row[1:] for row in describe_segments(d) if row[0] == name} for d in (predicted, gold)
        )
        counts = {
            n: (t.numerators.sum(), t.denominators.sum())
            for n, t in comparison.compute_statistics().items()
        }
        assert counts["precision"] == (len(actual & expected), len(actual))
        assert counts["der"] == (len(expected - actual), len(expected))
        assert counts["dser"][0] == len({row[1] for row in expected} - {row[1] for row in actual})
        acts = [
            {w: act for act, words in side for w in words.split()} for side in (actual, expected)
        ]
        words = [word for turn in gold.turns for word in turn.text.split()]
        assert counts["word_accuracy"] == (sum(acts[0].get(w) == acts[1].get(w) for w in words), 9)
        gold_acts = [acts[1].get(word) for word in words]
        assert counts["word_baseline"][0] == max(map(gold_acts.count, gold_acts))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_published_examples_are_fitted_exactly(models, strategy, tmp_path):
    models[strategy].save(tmp_path / "model")
    labelled = list(fsdialog.label(tmp_path / "model", map(hide_labels, EXAMPLES)))
    assert list(map(describe_segments, fsdialog.read(labelled))) == list(
        map(describe_segments, EXAMPLES)
    )
    predictions = [s for d in labelled for turn in d.turns for s in turn.segments]
    assert all(s.source == "model" and 0 < s.confidence <= 1 for s in predictions)
    assert list(fsdialog.label(models[strategy], labelled)) == labelled
    report = fsdialog.evaluate(models[strategy], EXAMPLES, given_boundaries=True)
    assert report.scores["accuracy"].value == 100


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_manual_labels_and_given_spans_are_preserved(models, strategy):
    manual = Segment((4, 15), "inform", dimension="task", extra={"note": 1})
    span = Segment((52, 65), dimension="timeManagement")
    foreign = Segment((0, 3), "x", dimension="mood", source="model")
    given = replace_annotation(THREE_WAYS, 1, manual, span, foreign)
    [labelled] = fsdialog.read(fsdialog.label(models[strategy], given))
    assert manual in labelled.turns[1].segments and foreign in labelled.turns[1].segments
    [filled] = [s for s in labelled.turns[1].segments if s.fixed_span]
    assert (filled.span, filled.act, filled.source) == ((52, 65), "stalling", "model")
    assert span.act is None, "the input was changed"
    [again] = fsdialog.label(models[strategy], given, overwrite=True)
    assert ("task", "inform", "first train") not in describe_segments(again)
    assert [s.extra for s in again.turns[1].segments if s.dimension == "task"] == [{"note": 1}]


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=15)
@given(corpus=corpora(turns()))
def test_arbitrary_corpus_stays_valid_and_preserves_manual_labels(models, strategy, corpus):
    def list_manual_labels(dialogues):
        segments = [s for d in dialogues for turn in d.turns for s in turn.segments]
        return sorted(repr(s) for s in segments if s.act and s.source not in ("model", "synthetic"))

    labelled = list(fsdialog.read(fsdialog.label(models[strategy], corpus)))
    assert list_manual_labels(labelled) == list_manual_labels(corpus)


def test_prediction_excludes_the_punctuation_of_a_given_span(models):
    given = replace_annotation(OVER_TURNS, 1, Segment((9, 18), "inform", dimension="task"))
    [labelled] = fsdialog.read(fsdialog.label(models["joint"], given))
    assert labelled.turns[1].segments[0].span == (0, 9)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_empty_turns_and_dialogues_are_unchanged(models, strategy):
    raw = [fsdialog.Dialogue("a", []), fsdialog.Dialogue("b", [Turn("A", ""), Turn("B", "?")])]
    assert list(fsdialog.label(models[strategy], raw)) == raw
    assert list(fsdialog.label(models[strategy], raw[:1])) == raw[:1]


@pytest.mark.parametrize("method", ["mgti", "ngt", "hmm"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_method_labels_dimensions(method, strategy, tmp_path):
    fsdialog.train(EXAMPLES, method=method, strategy=strategy).save(tmp_path / "model")
    assert fsdialog.load(tmp_path / "model").method == f"{method}+dimensions"
    assert fsdialog.evaluate(tmp_path / "model", EXAMPLES).scores["f1"].value > 50


def test_dimensionless_segments_are_trained_and_scored_with_dimensions():
    def add_dimensionless_segment(turn):
        return replace(turn, segments=[*turn.segments, Segment((0, len(turn.text)), "Say")])

    mixed = [replace(d, turns=list(map(add_dimensionless_segment, d.turns))) for d in EXAMPLES]
    model = fsdialog.train(mixed, method="hmm")
    report = fsdialog.evaluate(model, mixed)
    assert report.counts.reference_segments == 16 and report.counts.skipped_dimension_labels == 0
    assert report.dimensions.each["task"].reference_segments == 12
    assert next(fsdialog.label(model, hide_labels(mixed[0]), nbest=2)).turns[0].alternatives


def test_too_many_joint_tags_select_the_independent_strategy(monkeypatch):
    assert len(fsdialog.train(EXAMPLES, method="hmm").layers) == 1
    monkeypatch.setattr("fsdialog.labelling.dimensions.labeller.MAX_JOINT_TAGS", 3)
    assert len(fsdialog.train(EXAMPLES, method="hmm").layers) == 5


def test_agreement_compares_every_span():
    other = hide_labels(OVER_TURNS)
    other.turns = [replace(t, segments=list(t.segments)) for t in OVER_TURNS.turns]
    answer = other.turns[1].segments[1]
    other.turns[1].segments[1] = replace(answer, more_spans=answer.more_spans[:1])
    [disagreement] = agree([OVER_TURNS], [other]).disagreements
    assert (disagreement.dimension, disagreement.turn) == ("task", 6)


def find_annotated_turns(labelled, *dimensions, source=None):
    acts = [(name, "a", n, "one two") for n in labelled for name in dimensions]
    example = build_functional_dialogue([("AB"[n % 2], "one two") for n in range(6)], *acts)
    example.turns[labelled[-1]].segments[0].source = source
    return np.flatnonzero(DimensionBatch([example]).is_annotated).tolist()


def test_unlabelled_turns_between_gold_turns_count_as_annotated():
    assert find_annotated_turns([1, 4], "feedback") == [1, 2, 3, 4]
    assert find_annotated_turns([1, 4], "feedback", "task") == [1, 4]
    assert find_annotated_turns([0, 1, 3, 4], "feedback", "task") == [0, 1, 2, 3, 4]
    assert find_annotated_turns([0, 2, 4], "feedback", source="model") == [0, 2]


def test_predictions_are_excluded_from_training_and_evaluation(models):
    predicted = list(fsdialog.label(models["joint"], map(hide_labels, EXAMPLES)))
    with pytest.raises(InputError, match="a model's"):
        fsdialog.train(predicted)
    with pytest.raises(InputError, match="a model's"):
        fsdialog.evaluate(models["joint"], predicted)


@pytest.mark.parametrize(
    ("more", "message"),
    [((9, 0, 1), "outside the dialogue"), ((1, 2, 5), "overlap in the dimension")],
)
def test_invalid_more_spans_are_rejected(more, message):
    invalid = replace_annotation(
        THREE_WAYS, 1, Segment((0, 3), "a", dimension="x", more_spans=(more,))
    )
    with pytest.raises(InputError, match=f"turn 2: .*{message}"):
        list(fsdialog.read(invalid))


def test_commands_detect_dimensions_automatically(run, tmp_path):
    gold, model = tmp_path / "gold.jsonl", tmp_path / "model"
    fsdialog.write(EXAMPLES, gold)
    assert run("train", gold, "-o", model, "--method", "hmm").returncode == 0
    report = json.loads(run("evaluate", model, gold, "--json").stdout)
    assert report["dimensions"]["each"]["timeManagement"]["functions"]["stalling"]["reference"] == 2
    assert report["seen_in_training"] == len(EXAMPLES)
