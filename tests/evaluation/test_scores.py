"""Tests of the labelling metrics against hand-computed values and reference implementations."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk import edit_distance
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from fsdialog import Dialogue, InputError, Label, Segment, Turn
from fsdialog.api.evaluate import score
from fsdialog.metrics.bootstrap import (
    RatioStatistic,
    estimate_difference,
    estimate_intervals,
    merge_statistics,
)
from fsdialog.metrics.confidence import (
    compute_auroc,
    compute_bottom_quintile_recall,
    compute_calibration_error,
)


def parse_turn(markup, speaker="U", **fields):
    """Parse `[No,|Reject]` as a segment, `<Inform>` as spanless, and `Inform@.9` as predicted."""
    text, segments = "", []
    for words, label, spanless_label, unlabelled_text in re.findall(
        r"\[(.*?)\|(.*?)]|<(.*?)>|([^\[<]+)", markup
    ):
        if not unlabelled_text:
            span = None if spanless_label else (len(text), len(text) + len(words))
            name, _, confidence = (label or spanless_label).partition("@")
            prediction_fields = ("model", float(confidence)) if confidence else ()
            label_fields = Label.parse(name) if name else (None, (), ())
            segments.append(Segment(span, *label_fields, *prediction_fields, **fields))
        text += words + unlabelled_text
    return Turn(speaker, text, segments)


def score_pairs(*pairs):
    gold, predicted = (
        [Dialogue("d", list(map(parse_turn, side)))] for side in zip(*pairs, strict=True)
    )
    return score(predicted, gold)


def get_values(report):
    return {name: estimate.value for name, estimate in report.scores.items()}


def test_scores_match_hand_computed_values():
    report = score_pairs(
        ("[No,|No:Day] [on Friday.|Answer:Day:Day]", "[No,|No:Day] [on Friday.|Answer:Day]"),
        ("[Yes|Accept] [thanks a lot|Close]", "[Yes thanks a lot|Close]"),
        ("[Bye|Close]", "[Bye|Close]"),
    )
    assert get_values(report) == pytest.approx(
        {
            "dser": 40,
            "der": 60,
            "seg_wer": 50,
            "joint_wer": 75,
            "daer": 40,
            "turns_correct": 100 / 3,
            "turns_minor": 100 / 3,
            "turns_major": 100 / 3,
            "precision": 75,
            "recall": 60,
            "f1": 200 / 3,
        }
    )
    assert (report.counts.reference_segments, report.counts.predicted_segments) == (5, 4)
    assert report.levels["act"].overall.recall == 60
    assert report.levels["case"].names["Day"].recall == 0
    [confusion] = report.confusions
    assert (confusion.reference, confusion.predicted) == ("Answer:Day:Day", "Answer:Day:Nil")
    assert report.confidence is None


@pytest.mark.parametrize(
    ("gold", "predicted", "dser"),
    [
        ("[No ,|a] [¿ cuándo ? .|b]", "[No|a][ , ¿ cuándo|b] ? .", 0),
        ("[是的。|a][谢谢|b]", "[是的|a][。谢谢|b]", 0),
        ("[是的。|a][谢谢|b]", "[是|a][的。谢谢|b]", 100),
        ("[can|a][not|b]", "[cannot|a]", 100),
        ("[...|a] [?|b]", "[... ?|a]", 50),
    ],
)
def test_boundaries_are_compared_by_words(gold, predicted, dser):
    assert get_values(score_pairs((gold, predicted)))["dser"] == dser


def test_segment_without_words_never_matches_across_turns():
    assert get_values(score_pairs(("[.|a]", "."), ("[.|b]", "[.|b]")))["der"] == 50


def test_spanless_labels_are_compared_as_sets():
    report = score_pairs(
        ("x y<Inform:Bus:To,Day><Thank>", "[x|Thank@.9] [y|Inform:Bus:Day,To@.9]"),
        ("x y<Inform:Bus:To,Day>", "[x|Inform:Bus:To@.8] [y|Inform:Bus:Day@.8]"),
        ("x y<Inform:Bus:To,Day>", "x y<Inform:Bus:To@.3>"),
        ("x y<Thank><Bye>", "x y<Bye@.7>"),
    )
    scores = get_values(report)
    assert "der" not in scores
    assert [scores[f"turns_{outcome}"] for outcome in ("correct", "minor", "major")] == [50, 25, 25]
    assert (scores["precision"], scores["recall"]) == (100, pytest.approx(700 / 9))
    assert scores["daer"] == pytest.approx(100 / 3)
    assert report.confidence.accuracy == pytest.approx(5 / 6)
    assert report.confidence.auroc == 1


@pytest.mark.parametrize(("label", "has_levels"), [("a", False), ("a:Frame", True)])
def test_frame_and_case_metrics_are_printed_only_if_labels_use_them(label, has_levels):
    report = score_pairs((f"[x|{label}] [y|b]", f"[x|{label}] [y|c]"))
    for phrase in "Minor errors", "Major errors", "frame", "case":
        assert (phrase in str(report)) == has_levels
    assert {"turns_minor", "turns_major"} <= report.to_dict()["scores"].keys()


def test_spanless_prediction_matches_no_reference_span():
    scores = get_values(score_pairs(("[x|a] [y|b]", "x y<b><a>")))
    assert (scores["der"], scores["turns_correct"]) == (100, 100)


def test_empty_prediction_has_full_error_rate():
    report = score_pairs(("[x|a] [y|b]", "x y"))
    assert (get_values(report)["der"], get_values(report)["f1"]) == (100, 0)
    assert "0 predicted against 2" in str(report)


def test_text_without_gold_labels_is_not_scored():
    report = score_pairs(
        ("[Yes.|a] Well then", "[Yes.|a] [Well|b] [then|b]"),
        ("[Yes.|a] [Well|] [then|c@.5]", "[Yes.|a] [Well|b] [then|b]"),
        ("No label", "[No label|b]"),
        ("Half a set<a><b@.5>", "Half a set<a><b>"),
    )
    assert (get_values(report)["der"], get_values(report)["turns_correct"]) == (0, 100)
    counts = report.counts
    assert (counts.turns, counts.unlabelled_turns, counts.skipped_model_labels) == (2, 2, 2)
    assert (counts.reference_segments, counts.predicted_segments) == (2, 2)
    assert "skipped: 2" in str(report)


def test_segment_extending_into_unlabelled_text_is_boundary_error():
    assert get_values(score_pairs(("[Yes|a] well", "[Yes well|a]")))["dser"] == 100


def test_speakers_are_grouped_by_role():
    gold = [Dialogue(1, [parse_turn("[x|a]", name) for name in ("Agent", "agent ", "Ann", "Bob")])]
    predicted = [Dialogue("1", [parse_turn(f"[x|{act}]") for act in "aaab"])]
    speakers = score(predicted, gold, roles={"ann": "caller", "Bob": "caller"}).speakers
    actual = {name: (s.turns, s.scores["der"]) for name, s in speakers.items()}
    assert actual == {"Agent": (2, 0), "caller": (2, 50)}


def test_infrequent_speakers_are_pooled():
    gold = [Dialogue(n, [parse_turn("[x|a]", f"person {n}")]) for n in range(30)]
    speakers = score(gold, gold).speakers
    assert (len(speakers), speakers["(others)"].turns) == (9, 22)


def test_dialogues_pair_by_id():
    gold = [Dialogue("a", [parse_turn("[x|p]")]), Dialogue("b", [parse_turn("[y|q]")])]
    assert get_values(score(gold[::-1], gold))["der"] == 0
    with pytest.raises(InputError, match="lacks the gold dialogue 'b'"):
        score(gold[:1], gold)
    with pytest.raises(InputError, match="different turns or text"):
        score([gold[0], Dialogue("b", [parse_turn("[z|q]")])], gold)


@pytest.mark.parametrize(
    "gold",
    [
        parse_turn("x"),
        parse_turn("[x|]"),
        parse_turn("[x|a@1]"),
        parse_turn("[x|a]", dimension="Task"),
    ],
)
def test_gold_without_scorable_labels_is_rejected(gold):
    with pytest.raises(InputError, match=r"the gold corpus|every gold label"):
        score([Dialogue(1, [parse_turn("[x|a]")])], [Dialogue(1, [gold])])


def draw_segmentation_pair(words):
    """Return a strategy for two tag sequences over `words`, each tagging segment ends with acts."""
    acts = st.sampled_from("abc")
    tags = st.tuples(*[st.none() | acts] * (words - 1), acts)
    return st.tuples(tags, tags)


def decode_segments(tags):
    stops = [n + 1 for n, tag in enumerate(tags) if tag]
    return [(start, stop, tags[stop - 1]) for start, stop in zip([0, *stops], stops, strict=False)]


@given(st.lists(st.integers(1, 5).flatmap(draw_segmentation_pair), min_size=1))
def test_scores_match_brute_force_definitions(tagged):
    pairs = [(decode_segments(gold), decode_segments(predicted)) for gold, predicted in tagged]
    markup = [["".join(f"[{'w ' * (b - a)}|{x}]" for a, b, x in side) for side in p] for p in pairs]
    scores = get_values(score_pairs(*markup))

    segments = sum(len(gold) for gold, _ in pairs)
    words = sum(len(gold) for gold, _ in tagged)
    for depth, by_segment, by_word in ((2, "dser", "seg_wer"), (3, "der", "joint_wer")):
        errors = [s for g, p in pairs for s in g if s[:depth] not in [t[:depth] for t in p]]
        assert scores[by_segment] == pytest.approx(100 * len(errors) / segments)
        assert scores[by_word] == pytest.approx(100 * sum(b - a for a, b, _ in errors) / words)
    edits = sum(edit_distance(*([s[2] for s in side] for side in pair)) for pair in pairs)
    assert scores["daer"] == pytest.approx(100 * edits / segments)


def test_scores_by_act_agree_with_scikit_learn():
    gold, predicted = np.random.default_rng(0).choice(list("abcd"), (2, 200)).tolist()
    report = score_pairs(*[(f"[x|{g}]", f"[x|{p}]") for g, p in zip(gold, predicted, strict=True)])
    expected = 100 * np.array(precision_recall_fscore_support(gold, predicted)[:3])
    actual = [report.levels["act"].names[act] for act in "abcd"]
    assert np.allclose([(s.precision, s.recall, s.f1) for s in actual], expected.T)
    assert report.levels["act"].macro_f1 == pytest.approx(expected[2].mean())


def test_auroc_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    confidence = rng.random(300).round(1)
    is_correct = rng.random(300) < confidence
    assert compute_auroc(confidence, is_correct) == pytest.approx(
        roc_auc_score(is_correct, confidence)
    )
    assert compute_auroc(confidence, is_correct | True) is None


def test_calibration_error_matches_hand_computed_values():
    confidence = np.repeat([0.9, 0.2], 10)
    is_correct = np.array([True] * 10 + [True, False] * 5)
    assert compute_calibration_error(confidence, is_correct) == pytest.approx((0.1 + 0.3) / 2)
    assert compute_calibration_error(confidence[:1], is_correct[:1]) == pytest.approx(0.1)


def test_bottom_quintile_recall_counts_ties_proportionally():
    is_correct = np.array([False, True, False, *[True] * 7])
    assert compute_bottom_quintile_recall(np.arange(10) / 10, is_correct) == 50
    assert compute_bottom_quintile_recall(np.ones(10), is_correct) == pytest.approx(20)
    assert compute_bottom_quintile_recall(np.ones(10), is_correct | True) is None


def test_bootstrap_interval_matches_binomial_interval():
    statistic = RatioStatistic(np.arange(400) % 2, np.ones(400))
    actual = estimate_intervals({"rate": statistic})["rate"]
    assert (actual.value, actual.low, actual.high) == pytest.approx((50, 45.1, 54.9), abs=0.6)
    assert estimate_intervals({"rate": statistic})["rate"] == actual


def test_bootstrap_resamples_whole_dialogues():
    actual = estimate_intervals(
        {"rate": RatioStatistic(np.array([0, 1000]), np.array([1000, 1000]))}
    )["rate"]
    assert (actual.low, actual.high) == (0, 100)


def test_interval_requires_two_dialogues_and_score_requires_one():
    one, none = (
        RatioStatistic(np.array([1, 0]), np.array([4, 0])),
        RatioStatistic(np.zeros(2), np.zeros(2)),
    )
    actual = estimate_intervals({"one": one, "none": none})
    assert list(actual) == ["one"]
    assert actual["one"].format_text() == "25.0"


def test_difference_uses_paired_resamples():
    numerators, denominators = np.arange(50), np.full(50, 100)
    lead = estimate_difference(
        RatioStatistic(numerators + 1, denominators), RatioStatistic(numerators, denominators)
    )
    assert (lead.low, lead.high) == pytest.approx((1, 1))


def test_folds_are_pooled_before_scaling():
    folds = [{"perplexity": RatioStatistic(np.log([x]), np.ones(1), np.exp)} for x in (2, 8)]
    assert merge_statistics(folds, np.concatenate)["perplexity"].value == pytest.approx(4)
