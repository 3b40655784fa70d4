"""Tests of `agree` against hand-computed values, scikit-learn and NLTK."""

import json
from itertools import combinations

import numpy as np
import pytest
from nltk.metrics.agreement import AnnotationTask
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from fsdialog import Dialogue, InputError, Segment, Turn, read, write
from fsdialog.api.agree import agree
from fsdialog.metrics.agreement import MISSING, compute_coefficients
from fsdialog.schemes import load_scheme

ACTS = ["qy", "qy^d", "qw", "ny", "na", "sd"]


def sample_ratings(seed, annotators, items=80):
    rng = np.random.default_rng(seed)
    truth, noise = rng.integers(len(ACTS), size=(2, items, annotators))
    return np.where(rng.random(noise.shape) < 0.4, noise, truth[:, :1]).astype(np.int32)


def build_corpora(ratings, dialogue):
    return [
        dialogue(*(f"word{n}" + f"={ACTS[r]}" * (r != MISSING) for n, r in enumerate(column)))
        for column in ratings.T.tolist()
    ]


def build_nltk_task(ratings, **options):
    rated = [
        (annotator, item, ACTS[r])
        for (item, annotator), r in np.ndenumerate(ratings)
        if r != MISSING
    ]
    return AnnotationTask(rated, **options)


@pytest.mark.parametrize("annotators", [2, 3, 5])
def test_coefficients_match_scikit_learn_and_nltk(dialogue, annotators):
    ratings = sample_ratings(annotators, annotators)
    report = agree(*build_corpora(ratings, dialogue))
    result, task = report.levels["act"], build_nltk_task(ratings)
    pairwise = [cohen_kappa_score(*pair) for pair in combinations(ratings.T, 2)]
    assert [pair.cohen_kappa["act"] for pair in report.pairs] == approx(pairwise)
    assert result.observed == approx(task.avg_Ao())
    assert result.cohen_kappa == approx(task.kappa()) == result.weighted_kappa
    assert result.fleiss_kappa == approx(task.pi())
    assert result.krippendorff_alpha == approx(task.alpha())
    assert len(report.disagreements) == (np.ptp(ratings, axis=1) > 0).sum()


def test_alpha_with_missing_labels_matches_nltk(dialogue):
    ratings = sample_ratings(0, 4)
    ratings[np.random.default_rng(1).random(ratings.shape) < 0.4] = MISSING
    result = agree(*build_corpora(ratings, dialogue)).levels["act"]
    assert result.krippendorff_alpha == approx(build_nltk_task(ratings).alpha())


def test_weighted_kappa_matches_nltk(dialogue):
    ratings, related = sample_ratings(7, 3), [{"qy", "qy^d"}, {"ny", "na"}]
    task = build_nltk_task(
        ratings, distance=lambda a, b: 0 if a == b else 0.25 if {a, b} in related else 1
    )
    result = agree(*build_corpora(ratings, dialogue), scheme="swbd-damsl").levels["act"]
    assert result.weighted_kappa == approx(task.weighted_kappa())


def test_weighted_kappa_matches_hand_computed_value(dialogue, scheme_file):
    scheme = load_scheme(scheme_file('acts = ["a","b","c","d"]\n[hierarchy]\na=["b","d"]\nb=["c"]'))
    report = agree(dialogue("x=a", "y=d"), dialogue("x=c", "y=d"), scheme=scheme, decay=0.5)
    # Weights: 0.25 for a and c, 0.5 for a and d, and 0 for c and d (neither is an ancestor).
    observed, expected = (0.25 + 1) / 2, (0.25 + 0.5 + 0 + 1) / 4
    assert report.levels["act"].weighted_kappa == approx((observed - expected) / (1 - expected))


def test_coefficients_are_undefined_for_single_category():
    result = compute_coefficients(np.zeros((5, 2), np.int32))
    assert result.observed == 1
    assert result.cohen_kappa is result.fleiss_kappa is result.krippendorff_alpha is None


def test_levels_are_scored_separately(dialogue):
    left = dialogue("a=Q:F:C,D", "b=A:F:C", "c=A:G", "d=Q:G")
    right = dialogue("a=Q:F:D,C", "b=A:F:D", "c=A:F", "d=A:G")
    report = agree(left, right)
    observed = {name: level.observed for name, level in report.levels.items()}
    assert observed == {"act": 0.75, "frame": 0.75, "case": 0.75, "label": 0.25}
    assert [(d.turn, d.kind) for d in report.disagreements] == [
        (2, "case"),
        (3, "frame"),
        (4, "act"),
    ]


def test_letter_case_of_names_is_normalised(dialogue, caplog):
    agree(dialogue("a=Opening", "b=Opening"), dialogue("a=Opening", "b=opening"))
    assert "'opening' is read as 'Opening'" in caplog.text


@pytest.mark.parametrize(
    ("label", "typo", "expected_warning"),
    [
        ("Question", "Questoin", "'Questoin' and 'Question' are distinct labels"),
        ("Ask:Departure", "Ask:Depature", "'Depature' and 'Departure' are distinct labels"),
        ("Ask::Origin", "Ask::Orign", "'Orign' and 'Origin' are distinct labels"),
        ("reply_y", "reply_n", None),
    ],
)
def test_probable_typo_is_a_disagreement_with_a_warning(
    dialogue, caplog, label, typo, expected_warning
):
    turns = [f"word{index}={label}" for index in range(5)]
    report = agree(dialogue(*turns), dialogue(*turns[:4], f"word4={typo}"))
    assert [disagreement.turn for disagreement in report.disagreements] == [5]
    assert expected_warning in caplog.text if expected_warning else not caplog.text


def test_different_segmentations_report_word_and_boundary_agreement(dialogue):
    left = dialogue("No,=R | on Friday=A | please=A", "Fine=Y | then=A")
    right = dialogue("No=R | , on Friday please=A", "Fine=Y | then=Y")
    report = agree(left, right)
    assert (report.levels["act"].items, report.words["act"].items) == (3, 6)
    assert report.words["act"].cohen_kappa == approx(cohen_kappa_score([*"RAAAYA"], [*"RAAAYY"]))
    boundaries = report.boundaries
    assert (boundaries.f1, boundaries.segment_f1) == approx((4 / 5, 6 / 9))
    assert boundaries.gaps.cohen_kappa == approx(cohen_kappa_score([1, 0, 1, 1], [1, 0, 0, 1]))
    first, second = report.disagreements
    assert (first.kind, second.kind) == ("boundaries", "act")
    assert [r.text for r in first.readings] == ["on Friday", "please", ", on Friday please"]


def test_alignment_tolerates_turn_and_word_differences(dialogue):
    left = dialogue("Well hello there=O | how are you=Q", "I am fine thanks=A")
    right = dialogue("well, helo there=O", "How are you?=Q", "I am um fine thanks=A")
    report = agree(left, right, dialogue("Well hello there how are you", "I am fine=A"))
    assert (report.levels["act"].items, report.levels["act"].cohen_kappa) == (3, 1)
    assert not report.disagreements
    assert [annotator.unshared_words for annotator in report.annotators] == [2, 3, 1]


def test_spanless_labels_are_compared_as_sets(dialogue):
    def build_spanless_dialogue(*sets):
        texts = zip(["a b", "c", "", ""], sets, strict=True)
        return Dialogue("d", [Turn("A", t, [Segment(act=a) for a in acts]) for t, acts in texts])

    report = agree(
        build_spanless_dialogue("XY", "X", "", "Z"), build_spanless_dialogue("YX", "XY", "X", "Z")
    )
    assert (report.levels["act"].items, report.boundaries) == (3, None)
    assert [d.turn for d in report.disagreements] == [2]
    mixed = agree(build_spanless_dialogue("XY", "X", "", ""), dialogue("a=Y | b=X", "c=X", "", ""))
    assert (mixed.levels["act"].items, mixed.levels["act"].observed) == (2, 1)


def test_dimensions_are_scored_separately():
    def build_version(*rows):
        segments = [Segment(span, act, dimension=name) for span, act, name in rows]
        return Dialogue("d", [Turn("A", "um to York", segments)])

    left = build_version(((0, 10), "inform", "task"), ((0, 2), "stall", "time"))
    report = agree(left, build_version(((0, 10), "answer", "task")))
    assert report.dimensions["task"].levels["act"].observed == 0
    assert [(d.dimension, d.kind) for d in report.disagreements] == [
        ("time", "presence"),
        ("task", "act"),
    ]
    assert "in task" in str(report)


def test_dialogues_pair_in_any_order_by_text_or_id(rail):
    left, right = (list(read(rail / "unseen.jsonl")) for _ in range(2))
    right[0].id, right[1].id = right[1].id, right[0].id
    right[2].turns[-1].text += " Bye."
    report = agree(left, right[-2::-1])
    assert (report.dialogues, report.levels["label"].cohen_kappa) == (5, 1)
    assert [annotator.unshared_dialogues for annotator in report.annotators] == [1, 0]


def test_incomparable_corpora_raise_input_error(dialogue):
    left = [dialogue("a b c d e f=X", id=1), dialogue("g=Y", id=2)]
    for others, message in [
        ([], "two or more"),
        ([[dialogue("h=X", id=3)]], "no dialogue in common"),
        ([[dialogue("u v w x y z=X", id=1)]], "shares under 70% of its words"),
        ([[dialogue("a b c d e f", id=1)]], "no words are labelled"),
    ]:
        with pytest.raises(InputError, match=message):
            agree(left, *others)


def test_command_lists_all_disagreements_across_formats(rail, run, tmp_path):
    changed = list(read(rail / "unseen.jsonl"))
    for turn in [turn for dialogue in changed for turn in dialogue.turns if turn.segments][:25]:
        turn.segments[0].act = "Other"
    write(changed, tmp_path / "b.xlsx")
    files = rail / "unseen.jsonl", tmp_path / "b.xlsx"
    report = json.loads(run("agree", *files, "--scheme", "basurde", "--json").stdout)
    assert len(report["disagreements"]) == 25 and report["levels"]["frame"]["cohen_kappa"] == 1
    assert run("agree", *files, "--all").stdout.split("Disagreements")[1].count("Other") == 25
