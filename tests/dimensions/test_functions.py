import pytest
from functional_examples import EXAMPLES, THREE_WAYS, build_functional_dialogue

from fsdialog import InputError, Segment
from fsdialog.api.structure import functions, unintended
from fsdialog.api.train import train
from fsdialog.api.validate import validate
from fsdialog.corpus.views import hide_labels
from fsdialog.schemes import load_scheme
from fsdialog.schemes.entailment import find_implied_functions

DIALOGUE = build_functional_dialogue(
    [("A", "Well it leaves at six, right?"), ("B", "Well, yes")],
    ("timeManagement", "stalling", 0, "Well"),
    ("turnManagement", "turnTake", 0, "Well"),
    ("task", "checkQuestion", 0, "it leaves at six, right?"),
    ("task", "confirm", 1, "Well, yes"),
)


def test_published_examples_satisfy_the_iso_scheme():
    report = validate(EXAMPLES, scheme="iso-24617-2")
    assert (report.labels, report.errors) == (21, 0)


def test_iso_scheme_has_the_published_entailments():
    def list_implied_acts(dimension, act):
        return [
            {f[1] for f in implied}
            for implied in find_implied_functions(load_scheme("iso-24617-2"), (dimension, act))
        ]

    assert list_implied_acts("task", "confirm") == [
        {"autoPositive"},
        {"propositionalAnswer", "answer", "inform"},
        set(),
    ]
    lower_levels = {"autoPerceptionPositive", "autoAttentionPositive"}
    assert list_implied_acts("autoFeedback", "autoUnderstandingPositive") == [
        set(),
        {"autoPositive"},
        lower_levels,
    ]
    assert list_implied_acts("autoFeedback", "autoEvaluationNegative")[2] == {
        "autoExecutionNegative"
    }


def test_function_counts_accumulate_over_strategies():
    report = functions(DIALOGUE)
    assert (report.turns, report.functional_segments) == (2, 3)
    # B takes the turn; both release it; B gives feedback; the question inherits 2, the answer 3.
    totals = [4, 5, 7, 8, 13, 13]
    assert [s.per_turn * 2 for s in report.strategies] == totals
    assert [s.per_segment * 3 for s in report.strategies] == pytest.approx(totals)


def test_marker_functions_are_counted_by_dimension():
    well, absent = functions(DIALOGUE, markers=["WELL", "you know"]).markers
    assert (well.words, well.occurrences, well.multifunctionality) == ("well", 2, 1.5)
    assert well.functions == {
        "task": {"confirm": 1},
        "timeManagement": {"stalling": 1},
        "turnManagement": {"turnTake": 1},
    }
    assert absent.occurrences == 0
    assert functions([DIALOGUE, DIALOGUE]).markers[0].words == "well"


def test_corpus_without_dimensions_is_rejected(rail):
    with pytest.raises(InputError, match="no labelled words in any dimension"):
        functions(rail / "train.jsonl")


def test_unintended_functions_exclude_entailed_ones():
    model = train(EXAMPLES * 3, threads=1)
    prompt = hide_labels(THREE_WAYS)
    with pytest.raises(InputError, match="has an intended label"):
        unintended(model, prompt)
    prompt.turns[1].segments = [Segment(act="answer")]
    report = unintended(model, prompt)
    assert [(f.turn, f.words, f.heard) for f in report.findings] == [
        (2, "let me see...", "stalling (timeManagement)")
    ]
    assert not unintended(model, EXAMPLES, speakers="s").findings
