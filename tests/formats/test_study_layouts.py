"""Tests that ambiguous coding sheet layouts are parsed correctly or reported."""

import csv

import pytest

import fsdialog
from fsdialog.errors import InputError

ROWS = [
    ("therapist", "Hello.", "greet"),
    ("client", "Hi.", "neutral"),
    ("therapist", "Why now?", "question"),
    ("client", "I want to stop.", "change"),
    ("therapist", "You are ready.", "reflection"),
    ("client", "Not quite.", "sustain"),
]
EXPECTED_ACTS = [act for *_, act in ROWS]


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def read_segments(path, **options):
    return [s for d in fsdialog.read(path, **options) for t in d.turns for s in t.segments]


@pytest.mark.parametrize(
    ("names", "filler"),
    [
        ("T code,C code", "x"),
        ("Counselor code,Client code", "999"),
        ("Código terapeuta,Código cliente", "no aplica"),
        ("Therapist,Client", "N/A"),
        ("Code,Client code", ""),
    ],
)
def test_filler_values_in_role_columns_are_ignored(tmp_path, names, filler):
    rows = [[s, t, *((a, filler) if s == "therapist" else (filler, a))] for s, t, a in ROWS]
    path = write_csv(tmp_path / "a.csv", f"speaker,text,{names}", rows)
    assert [segment.act for segment in read_segments(path)] == EXPECTED_ACTS


def test_unrecognised_coder_column_requires_columns_option(tmp_path):
    rows = [[*row, coder] for row in ROWS for coder in "AB"]
    path = write_csv(tmp_path / "a.csv", "speaker,text,code,RA", rows)
    with pytest.raises(InputError, match=r"row 3.*coder=NAME"):
        read_segments(path)
    assert [s.act for s in read_segments(path, columns={"coder": "RA"})] == EXPECTED_ACTS


def test_per_client_session_numbers_require_composite_dialogue_id(tmp_path):
    rows = [[client, session, *row] for client in "AB" for session in "12" for row in ROWS]
    path = write_csv(tmp_path / "a.csv", "Client ID,Session,speaker,text,code", rows)
    with pytest.raises(InputError, match="dialogue=Client ID,dialogue=Session"):
        read_segments(path)
    dialogues = fsdialog.read(path, columns={"dialogue": ["Client ID", "Session"]})
    assert [dialogue.id for dialogue in dialogues] == ["A/1", "A/2", "B/1", "B/2"]


def test_recoded_predictions_remain_predictions(tmp_path):
    rows = [[speaker, text, len(act), act] for speaker, text, act in ROWS]
    path = write_csv(tmp_path / "a.csv", "speaker,text,act,model_label", rows)
    assert [segment.is_predicted for segment in read_segments(path)] == [True] * len(ROWS)


def test_codes_that_occur_only_in_lists_are_reported(tmp_path, caplog):
    rows = [[speaker, text, f"{act}, affirm"] for speaker, text, act in ROWS]
    read_segments(write_csv(tmp_path / "a.csv", "speaker,text,code", rows))
    assert "'greet, affirm' is read as one code" in caplog.text


def test_metadata_and_codebook_in_the_corpus_directory(tmp_path):
    rows = [[session, *row] for session in ("01", "02") for row in ROWS]
    write_csv(tmp_path / "a.csv", "session,speaker,text,code", rows)
    write_csv(tmp_path / "Codebook.csv", "Code,Definition", [["greet", "Says hello"]])
    facts = write_csv(tmp_path / "facts.csv", "No,Session,Arm,Arm", ["12bc", "21ad"])
    assert [dialogue.extra for dialogue in fsdialog.read(tmp_path, metadata=facts)] == [
        {"No": 2, "Arm": "a", "Arm (2)": "d"},
        {"No": 1, "Arm": "b", "Arm (2)": "c"},
    ]


def test_ids_that_differ_only_in_case_are_reported(tmp_path, caplog):
    rows = [["p1" if index == 2 else "P1", *row] for index, row in enumerate(ROWS)]
    read_segments(write_csv(tmp_path / "a.csv", "session,speaker,text,code", rows))
    assert "'P1' and 'p1' are read as two dialogues" in caplog.text


@pytest.mark.parametrize("total_row", [["", "Total Q", 1], ["Total", "", 6]])
def test_count_in_the_code_column_is_no_code(tmp_path, caplog, total_row):
    path = write_csv(tmp_path / "a.csv", "speaker,text,code", [*ROWS, total_row])
    assert [segment.act for segment in read_segments(path)] == EXPECTED_ACTS
    assert "not read: row 8" in caplog.text


def test_delimited_code_list_is_split_into_labels(tmp_path):
    path = write_csv(
        tmp_path / "a.csv", "speaker,text,code", [*ROWS, ["client", "Bye.", "greet,small-talk"]]
    )
    assert [s.act for s in read_segments(path)] == [*EXPECTED_ACTS, "greet", "small-talk"]


def test_directory_with_input_and_its_output_is_rejected(tmp_path):
    for name in "a.csv", "a.fsdialog.csv":
        write_csv(tmp_path / name, "speaker,text,code", ROWS)
    with pytest.raises(InputError, match="read twice"):
        read_segments(tmp_path)
