import pytest
from msgspec.structs import replace

from fsdialog import InputError, Segment, label, load, read, train
from fsdialog.api.validate import validate
from fsdialog.corpus.views import hide_labels
from fsdialog.methods import METHODS
from fsdialog.schemes import Rule, load_scheme

BASURDE = load_scheme("basurde")
STRICTER = replace(
    BASURDE,
    rules=(
        Rule(acts=("Rejection", "Acceptance"), frames="none", cases="none"),
        Rule(acts=("Question",), frames="some", own_cases="none"),
        Rule(acts=("Confirmation",), cases=("Day", "Origin")),
        Rule(acts=("Waiting",), alone=True),
    ),
)
ONE_PER_TURN = replace(BASURDE, rules=(Rule(alone=True),))


@pytest.fixture(scope="module")
def corpus(rail):
    return list(read(rail / "train.jsonl"))[:30]


@pytest.fixture(scope="module")
def unseen(rail):
    return [hide_labels(dialogue) for dialogue in read(rail / "unseen.jsonl")]


@pytest.fixture(scope="module", params=METHODS["label"])
def unconstrained_model(request, corpus):
    return train(corpus, method=request.param, threads=1)


def list_turns(dialogues):
    return [turn for dialogue in dialogues for turn in dialogue.turns]


def count_errors(dialogues, scheme):
    """Return the number of violations of `scheme` in the labels and in the alternatives."""
    ranked = [
        replace(d, turns=[replace(t, segments=a.segments) for t in d.turns for a in t.alternatives])
        for d in dialogues
    ]
    return validate([*dialogues, *ranked], scheme=scheme).errors


def test_predictions_satisfy_rules_that_the_training_data_violates(
    unconstrained_model, corpus, unseen, tmp_path
):
    assert count_errors(list(label(unconstrained_model, unseen)), STRICTER)
    train(corpus, method=unconstrained_model.method, scheme=STRICTER, threads=1).save(
        tmp_path / "model"
    )
    labelled = list(label(tmp_path / "model", unseen, nbest=3))
    assert not count_errors(labelled, STRICTER)
    assert all(turn.segments for turn in list_turns(labelled) if turn.text)


@pytest.mark.parametrize("scheme", [STRICTER, ONE_PER_TURN])
def test_scheme_added_after_training_changes_only_invalid_turns(
    unconstrained_model, unseen, scheme
):
    before = list_turns(label(unconstrained_model, unseen))
    labelled = list(label(replace(unconstrained_model, scheme=scheme), unseen))
    assert not count_errors(labelled, scheme)
    for old, new in zip(before, list_turns(labelled), strict=True):
        assert bool(old.segments) == bool(new.segments)
        if not count_errors([replace(unseen[0], turns=[old])], scheme):
            assert new == old


def test_most_probable_valid_labelling_is_selected(unconstrained_model, rail):
    unseen = [hide_labels(dialogue) for dialogue in read(rail / "train.jsonl")][30:]
    ranked = list_turns(label(unconstrained_model, unseen, nbest=16))
    constrained = list_turns(label(replace(unconstrained_model, scheme=ONE_PER_TURN), unseen))
    compared = 0
    for old, new in zip(ranked, constrained, strict=True):
        single = [
            alternative.segments
            for alternative in old.alternatives
            if len(alternative.segments) == 1
        ]
        if len(old.segments) > 1 and single:
            compared += 1
            assert new.segments == single[0]
    assert compared


def test_manual_labels_spans_and_user_fields_are_preserved(unconstrained_model, dialogue):
    given = dialogue("Hello=Opening:Fare", "One moment.=Waiting | Anything else?", "No. Goodbye.")
    user_fields = {"note": "mine"}
    given.turns[2].segments = [Segment((0, 3), extra=user_fields), Segment((4, 12))]
    [labelled] = label(replace(unconstrained_model, scheme=ONE_PER_TURN), given)
    assert labelled.turns == given.turns


def test_user_fields_transfer_to_the_repaired_prediction(unconstrained_model, rail):
    dialogues = list(read(rail / "unseen.jsonl"))
    for turn in list_turns(dialogues):
        turn.segments = [replace(s, extra={"note": "mine"}) for s in turn.segments]
    labelled = label(replace(unconstrained_model, scheme=ONE_PER_TURN), dialogues, overwrite=True)
    assert all(s.extra == {"note": "mine"} for turn in list_turns(labelled) for s in turn.segments)


@pytest.mark.parametrize("method", ["crf", "hmm"])
def test_spanless_predictions_satisfy_the_scheme(corpus, unseen, method):
    spanless = [
        replace(
            d,
            turns=[
                replace(t, segments=[replace(s, span=None) for s in t.segments]) for t in d.turns
            ],
        )
        for d in corpus
    ]
    model = train(spanless, method=method, scheme=STRICTER, threads=1)
    assert not count_errors(list(label(model, unseen, nbest=2)), STRICTER)
    assert not count_errors(list(label(replace(model, scheme=ONE_PER_TURN), unseen)), ONE_PER_TURN)


def test_dimension_predictions_satisfy_the_scheme(corpus, unseen):
    def move_to_dimension(turn):
        return replace(turn, segments=[replace(s, dimension="task") for s in turn.segments])

    model = train([replace(d, turns=[*map(move_to_dimension, d.turns)]) for d in corpus], threads=1)
    assert count_errors(list(label(model, unseen)), ONE_PER_TURN)
    for scheme in STRICTER, ONE_PER_TURN:
        labelled = list(label(replace(model, scheme=scheme), unseen))
        assert not count_errors(labelled, scheme)
        assert (
            sum(bool(turn.segments) for turn in list_turns(labelled)) > len(list_turns(unseen)) / 2
        )


def test_corpus_of_another_scheme_is_rejected(corpus):
    with pytest.raises(InputError, match="no label of the corpus satisfies the scheme swbd-damsl"):
        train(corpus, scheme="swbd-damsl")
    with pytest.raises(InputError, match="no option 'scheme'"):
        train(corpus, task="predict", scheme="basurde")


def test_train_command_stores_the_scheme(rail, run, scheme_file, tmp_path):
    scheme = scheme_file('acts = ["Opening", "Question", "Answer"]')
    arguments = "train", rail / "unseen.jsonl", "--method", "hmm", "--scheme", scheme, "-o"
    result = run(*arguments, tmp_path / "model")
    assert "violate the scheme" in result.stderr
    assert load(tmp_path / "model").scheme.name == "own"
    assert run(*arguments, scheme).returncode == 2 and load_scheme(scheme).acts
