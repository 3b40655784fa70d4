"""Tests of `validate`: scheme rules, structural checks and suspect labels."""

import json

import pytest

from fsdialog import Dialogue, InputError, Segment, Turn, Value, read, write
from fsdialog.api.validate import validate
from fsdialog.schemes import load_scheme
from fsdialog.schemes.checking import SchemeChecker


def collect_issues(corpus, scheme="basurde"):
    return [(issue.severity, issue.check) for issue in validate(corpus, scheme=scheme).faults]


def test_bundled_corpus_has_no_errors(rail, run):
    result = run("validate", rail / "train.jsonl", rail / "unseen.jsonl", "--scheme", "basurde")
    assert result.returncode == 0 and " 0 errors" in result.stdout
    report = validate(rail / "train.jsonl", scheme="basurde")
    assert set(report.broken_rules) == {"5"}
    assert set(report.unchecked_rules) == {"3b", "4b", "7"}


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ("Hello=Opening:Fare", [("error", "rule 1")]),
        ("Bye=Closing::Day", [("error", "rule 1")]),
        ("Um=Undefined", []),
        ("Um=Undefined | bye=Closing", [("warning", "rule 2a")]),
        (
            "To=Answer:Origin | um=Undefined | York=Answer:Origin:Origin",
            [("warning", "rule 2a"), ("error", "rule 2b")],
        ),
        ("Yes=Acceptance", [("warning", "rule 3a")]),
        ("No=Rejection", []),
        ("Not Friday=Rejection:Departure_day:Day", [("error", "rule 4a")]),
        ("On Friday?=Question:Departure_day:Day", [("warning", "rule 5")]),
        ("How much on Friday?=Question:Fare:Day", []),
        ("Right?=Confirmation:Fare", [("warning", "rule 6")]),
        ("To York=Question::Destination", [("warning", "rule 8")]),
    ],
)
def test_basurde_rule_violations_are_reported(dialogue, turn, expected):
    assert collect_issues(dialogue(turn)) == expected


def test_issues_report_file_dialogue_and_turn(dialogue, run, tmp_path):
    write([dialogue("Hello=Opening", id="x")], tmp_path / "a.jsonl")
    write([dialogue("Hi=Opening", "Five=Anwser:Fares:Fare", id="y")], tmp_path / "b.csv")
    result = run("validate", tmp_path, "--scheme", "basurde", "--json")
    issues = json.loads(result.stdout)["faults"]
    assert result.returncode == 1
    assert [(f["file"], f["dialogue"], f["turn"], f["suggestion"]) for f in issues] == [
        (str(tmp_path / "b.csv"), "y", 2, name) for name in ("Answer", "Fare")
    ]


def test_warnings_fail_only_when_strict(dialogue, run, tmp_path):
    write([dialogue("Yes [bold]=Acceptance")], tmp_path / "a.jsonl")
    result = run("validate", tmp_path / "a.jsonl", "--scheme", "basurde", "--strict")
    assert result.returncode == 1 and "Yes [bold]" in result.stdout


def test_custom_scheme_rules_and_dimensions_are_checked(scheme_file):
    scheme = scheme_file(
        'acts = ["ask", "nod"]\ncases = ["day", "town"]\n'
        '[[rules]]\nacts = ["ask"]\ncases = ["day"]\nalone = true\n'
        '[dimensions.task]\n[dimensions.feedback]\nfunctions = ["nod"]'
    )
    segments = [
        Segment((0, 2), "ask", cases=("town",), dimension="task"),
        Segment((0, 2), "ask", dimension="feedback"),
        Segment((0, 2), "nod", dimension="tsak"),
    ]
    turns = [Turn("A", "ok", segments), Turn("B", "so", values=[Value("dya", (0, 2))])]
    assert [check for _, check in collect_issues(Dialogue("d", turns), scheme)] == [
        "rule 1",
        "wrong dimension",
        "unknown dimension",
        "unknown case",
    ]


def test_structural_checks_run_without_scheme(dialogue):
    typo_dialogue = dialogue(*["Why?=Question:Fare"] * 8, "When?=Questoin:fare")
    invalid_turns = [
        Turn("A", "Hello there", [Segment((0, 3), "Question"), Segment((6, 11), cases=("Day",))]),
        Turn("B", "Friday", [Segment((0, 6), "Question")], [Value("Day", (0, 6))]),
        Turn("A", "你好吗", [Segment((0, 2), "Question")]),
        Turn("B", ""),
    ]
    corpus = [
        typo_dialogue,
        Dialogue("e", invalid_turns),
        dialogue(*[turn.text for turn in invalid_turns], id="e"),
    ]
    assert sorted(check for _, check in collect_issues(corpus, None)) == [
        "no act",
        "repeated dialogue",
        "repeated id",
        "similar act",
        "similar frame",
        "split word",
        "stray value",
    ]


def test_repeated_messages_are_truncated_in_printed_report(dialogue):
    report = validate(dialogue(*["Hi=Openin"] * 100), scheme="basurde")
    assert report.errors == 100
    assert str(report).count("(100 times)") == 3 and "--json" in str(report)


def test_issue_in_table_reports_source_row(tmp_path):
    path = tmp_path / "calls.csv"
    path.write_text("Calls\n\nspeaker,text,act\nU,Hi,Opening\nU,bye,Closin\nS,Bye,Closing\n")
    report = validate(path, scheme="basurde")
    assert [(issue.turn, issue.source_row) for issue in report.faults] == [(1, 5)]
    assert "Source row" in str(report)


def test_trailing_full_stop_is_reported_as_typo():
    names = [("User", "Ask"), ("User", "Ask"), ("User.", "Ask.")]
    corpus = Dialogue("d", [Turn(speaker, "Why", [Segment((0, 3), act)]) for speaker, act in names])
    assert {check for _, check in collect_issues(corpus, None)} == {
        "similar act",
        "similar speaker",
    }


@pytest.mark.parametrize("spans", [True, False])
def test_suspects_are_manual_labels_that_contradict_predictions(dialogue, spans):
    turns = "Hello=Opening", "How much to {}?=Question:Fare", "Goodbye=Closing"
    corpus = [dialogue(*(t.format(n) for t in turns), id=n) for n in range(40)]
    for index, source in (3, "ana" if spans else None), (4, "model"):
        [segment] = corpus[index].turns[2].segments
        segment.act, segment.source = "Opening", source
    for segment in [s for d in corpus for t in d.turns for s in t.segments if not spans]:
        segment.span = None
    report = validate(corpus, suspects=True, threads=1)
    assert [(s.dialogue, s.turn, s.label, s.suggestion) for s in report.suspects] == [
        (3, 3, "Opening", "Closing")
    ]
    assert "Goodbye" in str(report) and not report.errors


def test_suspects_require_two_dialogues(rail):
    with pytest.raises(InputError, match="two different dialogues"):
        validate(next(read(rail / "train.jsonl")), suspects=True)


def test_violation_size_is_linear_in_segment_count():
    acts = ["Answer", "Undefined", "Undefined"] * 1000
    segments = [Segment((n, n + 1), act) for n, act in enumerate(acts)]
    violations = SchemeChecker(load_scheme("basurde")).check_turn(segments)
    checks = [item.violation.check for item in violations]
    assert (checks.count("rule 2a"), checks.count("rule 2b")) == (2000, 1998)
    assert sum(len(item.segment_indices) for item in violations) < 4 * len(segments)
