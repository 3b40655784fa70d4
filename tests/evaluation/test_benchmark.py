"""Tests of `benchmark`: fold assignment, ranking and learning curves."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from tiny_labeller import MajorityLabeller

import fsdialog
from fsdialog import Dialogue, InputError, Segment, Turn
from fsdialog.api.benchmark import benchmark
from fsdialog.cli.main import program
from fsdialog.evaluation.folds import split_into_folds
from fsdialog.methods import METHODS


class LookupLabeller(MajorityLabeller):
    """A labeller that looks up the act by the first word of the turn."""

    method = "lookup"
    acts: dict[str, str]

    @classmethod
    def train(cls, dialogues):
        dialogues = list(dialogues)
        base = MajorityLabeller.train(dialogues)
        acts = {t.text.split()[0]: s.act for d in dialogues for t in d.turns for s in t.segments}
        return cls(
            categories=base.categories,
            roles=base.roles,
            most_frequent=base.most_frequent,
            acts=acts,
        )

    def label(self, dialogues, **_):
        for dialogue in dialogues:
            [turn] = dialogue.turns
            yield build_dialogue(dialogue.id, turn.text, self.acts.get(turn.text.split()[0], "?"))


class RejectingLabeller(MajorityLabeller):
    @classmethod
    def train(cls, dialogues):
        raise InputError("needs more dialogues")


def build_dialogue(dialogue_id, text, act, **fields):
    return Dialogue(dialogue_id, [Turn("U", text, [Segment((0, len(text)), act)])], **fields)


def build_corpus(dialogue_count, act_count):
    return [
        build_dialogue(n, f"w{n % act_count} n{n}", f"act{n % act_count}")
        for n in range(dialogue_count)
    ]


@pytest.fixture
def stub_methods(monkeypatch):
    classes = {
        "majority": MajorityLabeller,
        "rejecting": RejectingLabeller,
        "lookup": LookupLabeller,
    }
    paths = {name: f"{cls.__module__}:{cls.__name__}" for name, cls in classes.items()}
    monkeypatch.setitem(METHODS, "label", paths)


def get_fold_ids(dialogues, folds=3, by=None, seed=0):
    return [[d.id for d in split.test] for split in split_into_folds(dialogues, folds, by, seed)]


def test_folds_partition_the_corpus_deterministically():
    corpus = build_corpus(10, 2)
    for train, test in split_into_folds(corpus, 3, None, 0):
        assert sorted(d.id for d in train + test) == list(range(10))
    folds = get_fold_ids(corpus)
    assert sorted(n for fold in folds for n in fold) == list(range(10))
    assert sorted(map(len, folds)) == [3, 3, 4]
    assert folds == get_fold_ids(corpus) != get_fold_ids(corpus, seed=1)


def test_duplicate_dialogues_share_a_fold():
    corpus = [build_dialogue(n, f"text {n % 2}", "a") for n in range(6)]
    assert sorted(get_fold_ids(corpus)) == [[0, 2, 4], [1, 3, 5]]


def test_user_field_groups_dialogues_at_any_record_level():
    corpus = build_corpus(7, 2)
    corpus[0].extra = {"caller": "Ann"}
    corpus[1].turns[0].extra = {"caller": ["ann ", 7]}
    corpus[2].turns[0].segments[0].extra = {"caller": "7"}
    corpus[3].extra = corpus[4].extra = {"caller": "Bob"}
    assert sorted(get_fold_ids(corpus, 5, "caller")) == [[0, 1, 2], [3, 4], [5, 6]]
    with pytest.raises(InputError, match="'callr'; choose from caller, speaker"):
        get_fold_ids(corpus, by="callr")
    with pytest.raises(InputError, match="merges all the dialogues"):
        get_fold_ids(corpus, by="speaker")


def test_speaker_in_every_dialogue_is_ignored_for_grouping():
    turns = [[Turn("system", "Hello"), Turn(f"caller {n % 2}", str(n))] for n in range(4)]
    corpus = [Dialogue(*fields) for fields in enumerate(turns)]
    assert sorted(get_fold_ids(corpus, by="speaker")) == [[0, 2], [1, 3]]


def test_methods_are_ranked_and_input_errors_are_reported(stub_methods):
    report = benchmark([*build_corpus(40, 4), Dialogue("raw", [Turn("U", "no label")])])
    assert list(report.methods) == ["lookup", "majority"]
    assert report.methods["lookup"].scores["der"].value == 0
    assert report.methods["lookup"].leads["majority"].low > 50
    assert report.refusals == {"rejecting": "needs more dialogues"}
    assert (report.dialogues, report.folds, report.unlabelled_dialogues) == (40, 5, 1)
    assert "lookup leads majority in DER" in str(report)
    assert "could be chance" not in str(report)
    with pytest.raises(InputError, match="needs more dialogues"):
        benchmark(build_corpus(4, 2), methods="rejecting")


def test_test_fold_is_excluded_from_training(stub_methods):
    assert (
        benchmark(build_corpus(10, 10), methods=["lookup"]).methods["lookup"].scores["der"].value
        == 100
    )


def test_test_set_replaces_cross_validation(stub_methods):
    corpus = build_corpus(8, 2)
    report = benchmark(corpus[:5], test=corpus[4:], methods=["lookup"])
    assert (report.dialogues, report.folds, report.seen_in_training) == (4, None, 1)
    assert report.signature != benchmark(corpus[:5], test=corpus[5:], methods=["lookup"]).signature
    with pytest.raises(InputError, match="omit --folds"):
        benchmark(corpus, test=corpus, folds=3)


def test_spanless_labels_are_ranked_by_turn_accuracy(stub_methods):
    corpus = build_corpus(6, 2)
    for dialogue in corpus:
        dialogue.turns[0].segments[0].span = None
    assert list(benchmark(corpus).digits) == ["turns_correct", "f1"]


@pytest.mark.parametrize(
    ("act_count", "advice"), [(40, "should still help"), (2, "no significant gain")]
)
def test_learning_curve_reports_significance_of_last_gain(stub_methods, act_count, advice):
    report = benchmark(build_corpus(100, act_count), curve=True)
    assert [point.train_dialogues for point in report.curve.points] == [10, 20, 40, 80]
    assert advice in " ".join(str(report).split())


def test_small_corpora_produce_warnings_or_errors(stub_methods):
    assert "too few dialogues" in str(benchmark(build_corpus(2, 2), curve=True))
    assert "could be chance" in str(benchmark(build_corpus(8, 2), folds=8))
    with pytest.raises(InputError, match="two different labelled dialogues"):
        benchmark(build_corpus(1, 1))


def test_predicted_labels_are_excluded_from_training_and_scoring(stub_methods):
    corpus = build_corpus(10, 2)
    [turn] = corpus[0].turns
    turn.segments = [replace(turn.segments[0], act="wrong", source="model")]
    corpus[1].turns[0].segments[0].source = "synthetic"
    report = benchmark(corpus, methods=["lookup"])
    assert report.synthetic_labels == 1
    with pytest.raises(InputError, match="to train on has no labels, or only a model's"):
        benchmark(corpus[0], test=corpus[2:])
    assert (report.skipped_model_labels, report.methods["lookup"].scores["der"].value) == (1, 0)


def test_command_accepts_folds_or_test_set(stub_methods, tmp_path):
    path = str(tmp_path / "calls.jsonl")
    fsdialog.write(build_corpus(12, 2), path)
    for options, folds in ((["--folds", "3"], 3), (["--test", path], None)):
        result = CliRunner().invoke(program, ["benchmark", path, *options, "--json"])
        report = json.loads(result.stdout)
        assert (report["folds"], list(report["methods"])) == (folds, ["lookup", "majority"])


def test_skip_bad_output_cannot_overwrite_test_set(stub_methods, tmp_path):
    train, test = str(tmp_path / "train.jsonl"), str(tmp_path / "test.jsonl")
    fsdialog.write(build_corpus(4, 2), train)
    fsdialog.write(build_corpus(3, 2), test)
    result = CliRunner().invoke(program, ["benchmark", train, "--test", test, "--skip-bad", test])
    assert (result.exit_code, len(list(fsdialog.read(test)))) == (2, 3)


@pytest.mark.parametrize(("task", "metric"), [("label", "der"), ("predict", "perplexity")])
def test_all_registered_methods_are_ranked(rail, task, metric):
    report = benchmark(
        rail / "unseen.jsonl", task=task, folds=2, categories=rail / "categories.txt"
    )
    assert set(report.methods) == set(METHODS[task])
    ranked = [result.scores[metric].value for result in report.methods.values()]
    assert ranked == sorted(ranked)


def test_each_ngram_order_is_trained_and_all_pairs_are_compared(rail):
    corpus = rail / "unseen.jsonl"
    report = benchmark(corpus, methods=["mgti", "hmm"], k=[1, 3], folds=2)
    names = list(report.methods)
    assert sorted(names) == ["hmm k=1", "hmm k=3", "mgti k=1", "mgti k=3"]
    scores = {name: result.scores["der"].value for name, result in report.methods.items()}
    by_default = benchmark(corpus, methods="mgti", folds=2).methods["mgti"]
    assert scores["mgti k=1"] != scores["mgti k=3"] == by_default.scores["der"].value
    for rank, (name, result) in enumerate(report.methods.items(), 1):
        expected = {worse: scores[worse] - scores[name] for worse in names[rank:]}
        assert {worse: lead.value for worse, lead in result.leads.items()} == pytest.approx(
            expected
        )
    assert f"{names[2]} leads {names[3]} in DER" in str(report)
    with pytest.raises(InputError, match="k must be"):
        benchmark(corpus, k=0)


def test_dimensionless_and_functional_labels_are_scored_separately():
    corpus = build_corpus(8, 2)
    functional, dimensionless = corpus[:3], corpus[3:]
    for dialogue in functional:
        dialogue.turns[0].segments[0].dimension = "Task"
    for training_data, test_data, side in (
        (functional, dimensionless, "predicted"),
        (dimensionless, functional, "gold"),
    ):
        with pytest.raises(InputError, match=f"every {side} label names a dimension"):
            benchmark(training_data, test=test_data, methods="mgti")
        with pytest.raises(InputError, match=f"every {side} label names a dimension"):
            fsdialog.evaluate(fsdialog.train(training_data, method="mgti"), test_data)
    assert benchmark(corpus, methods="mgti", folds=8).dialogues == 5
    assert benchmark(corpus[:5], methods="mgti", folds=8).dialogues == 3


def test_predictors_are_scored_on_functional_segments():
    corpus = build_corpus(4, 2)
    for dialogue in corpus:
        dialogue.turns[0].segments[0].dimension = "Task"
    assert benchmark(corpus, task="predict", methods="ngram").dialogues == 4
