"""Tests of `stats`."""

import json

from fsdialog import Dialogue, Segment, Turn, Value
from fsdialog.api.stats import stats
from fsdialog.evaluation.corpus_statistics import SpeakerCounts

ANSWER = Segment((4, 14), "Answer", ("Day",), ("Hour", "Day"), "model")
DIALOGUE = Dialogue(
    "d",
    [
        Turn("U", "No, on Friday.", [Segment((0, 3), "No"), ANSWER], [Value("Day", (7, 13))]),
        Turn("S", "friday?", [Segment(act="Answer", source="synthetic")]),
        Turn("u ", " "),
        Turn("U", "谢谢", [Segment((0, 2))]),
    ],
)


def test_counts_match_hand_computed_values():
    report = stats(DIALOGUE)
    assert (report.dialogues, report.turns, report.empty_turns, report.unlabelled_turns) == (
        1,
        4,
        1,
        1,
    )
    assert (report.segments, report.labels, report.labels_without_spans) == (4, 3, 1)
    assert (report.model_labels, report.synthetic_labels, report.values) == (1, 1, 1)
    assert (report.words, report.distinct_words) == (6, 4)
    assert report.speakers == {"U": SpeakerCounts(3, 3, 5), "S": SpeakerCounts(1, 1, 1)}
    assert report.inventories["act"] == {"Answer": 2, "No": 1}
    assert report.inventories["case"] == {"Nil": 2, "Day": 1, "Hour": 1}


def test_counts_are_independent_of_batch_size(monkeypatch):
    expected = stats([DIALOGUE] * 5)
    monkeypatch.setattr("fsdialog.batch.dialogues.BATCH_CHARACTERS", 1)
    assert stats(iter([DIALOGUE] * 5)) == expected
    assert (expected.words, expected.distinct_words) == (30, 4)


def test_empty_corpora_have_zero_counts():
    for corpus in ([], [Dialogue(1, [])], [Dialogue(1, [Turn("U", "")])]):
        report = stats(corpus)
        assert (report.dialogues, report.words, report.inventories) == (len(corpus), 0, {})
        assert "Dialogues" in str(report)


def test_command_reads_standard_input(run, rail):
    result = run("stats", "-", "--json", stdin=(rail / "unseen.jsonl").read_text("utf-8"))
    assert json.loads(result.stdout)["dialogues"] == 6
