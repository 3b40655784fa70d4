"""Tests that a table row keeps the model source unless it is manually corrected or checked."""

import pandas as pd
import pytest

from fsdialog import Dialogue, InputError, Segment, Turn, read, write
from fsdialog.formats.tables.autoformat import is_autoformatted

TEXTS = ["It's a café -- no?", "- well", "None", "007", "Ask Ann", "1-2"]
LABELS = [
    ("Ask", ("Fare",)),
    ("1", ()),
    ("01", ("None",)),
    ("1-2", ("Day",)),
    ("+", ()),
    ("it's", ()),
]


@pytest.fixture
def table(tmp_path):
    """Return a CSV file with predictions, a manual label and an unlabelled turn."""
    turns = [
        Turn("AB"[i % 2], text, [Segment((0, len(text)), *label, source="model", confidence=0.5)])
        for i, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    ]
    turns += [Turn("A", "Bye", [Segment((0, 3), "Close")]), Turn("B", "Bye")]
    write(Dialogue("d", turns), tmp_path / "a.csv")
    return tmp_path / "a.csv"


def read_manual_acts(corpus):
    return [s.act for d in read(corpus) for turn in d.turns for s in turn.segments if s.is_manual]


def make_replacer(column, old, new):
    return lambda frame: frame.replace({column: {old: new}})


CHANGES = {
    "none": lambda frame: frame,
    "index column": lambda frame: frame.reset_index(),
    "columns reversed": lambda frame: frame.iloc[::-1, ::-1],
    "missing as nan": lambda frame: frame.fillna("nan"),
    "missing as NA": lambda frame: frame.astype(object).fillna("NA"),
    "missing as zero": lambda frame: frame.fillna({"frames": "0", "model_label": "0"}),
    "no frames": lambda frame: frame.drop(columns="frames"),
    "no frames or cases": lambda frame: frame.drop(columns=["frames", "cases"]),
    "no bookkeeping": lambda frame: frame.drop(columns=["row_order", "text_check", "checked"]),
    "confidence alone": lambda frame: frame.loc[:, :"model_confidence"].drop(columns="checked"),
    "model_label cleared": lambda frame: frame.assign(model_label=""),
    "name replaced": lambda frame: frame.replace("Ann", "Jo", regex=True),
    "act replaced": lambda frame: frame.replace("Ask", "Query", regex=True),
    "autocorrect": lambda frame: frame.replace({"act": {"it's": "It’s"}, "text": {"007": "7"}}),
    "garbled": lambda frame: frame.replace("é", "Ã©", regex=True),
    "float": make_replacer("act", "1", "1.0"),
    "leading zero": make_replacer("act", "01", "1"),
    "date": make_replacer("act", "1-2", "2-Jan"),
    "formula error": make_replacer("act", "'+", "#NAME?"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_automatic_changes_preserve_model_source(table, name):
    frame = pd.read_csv(table).astype(object)
    CHANGES[name](frame).to_csv(table, index=False)
    assert read_manual_acts(table) == ["Close"]


def test_csv_to_xlsx_copy_preserves_model_source(table):
    pd.read_csv(table).to_excel(workbook := table.with_suffix(".xlsx"))
    assert read_manual_acts(workbook) == ["Close"]
    assert next(read(workbook)).turns[1].text == "- well"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("1", "2", ["2"]), ("1-2", "1-3", ["1-3"]), ("1", "Q; R", ["Q", "R"]), ("1", "n/a", [])],
)
def test_corrections_are_manual(table, old, new, expected):
    make_replacer("act", old, new)(pd.read_csv(table, dtype=str)).to_csv(table, index=False)
    assert read_manual_acts(table) == [*expected, "Close"]


@pytest.mark.parametrize(
    ("original", "cell", "expected"),
    [
        ("3/4", "03/04/27", True),
        ("Mar-1", "03/01/27", True),
        ("2027-03-04", "03/04/27", True),
        ("10:30", "10:30:00 AM", True),
        ("50%", "50.00%", True),
        ("(1)", "-1", True),
        ("1e3", "1.00E+03", True),
        ("1.2", "1.2.1", False),
        ("1-2", "3", False),
        ("Ask", "03/04/27", False),
    ],
)
def test_autoformatting_is_distinguished_from_edits(original, cell, expected):
    assert is_autoformatted(original, cell) == expected


def test_renamed_bookkeeping_columns_are_rejected(table):
    frame = pd.read_csv(table)
    frame.columns = [*frame.columns[:5], *(f"x{i}" for i in range(len(frame.columns) - 5))]
    with pytest.raises(InputError, match="the model_label column is missing"):
        read_manual_acts(frame)


def test_table_with_only_the_checked_column_is_rejected(table):
    with pytest.raises(InputError, match="the model_label column is missing"):
        read_manual_acts(pd.read_csv(table).loc[:, :"checked"])


def test_globally_renamed_act_remains_a_prediction(tmp_path):
    turn = Turn("U", "Why", [Segment((0, 3), "Ask", source="model")])
    write(Dialogue("d", [turn] * 5), path := tmp_path / "a.csv")
    assert read_manual_acts(make_replacer("act", "Ask", "Query")(pd.read_csv(path))) == []


def test_foreign_model_label_column_can_be_disabled(saved):
    path = saved("a.csv", "speaker,text,act,model_label\nU,a,Ask,Ask\n")
    assert read_manual_acts(path) == []
    assert read_manual_acts(read(path, columns={"model_label": ""})) == ["Ask"]


@pytest.mark.parametrize("ids", [["1.1", "1.10"], ["07", "7"], [str(10**17 + i) for i in (1, 2)]])
def test_ids_converted_to_one_float_stay_distinct(tmp_path, ids):
    dialogues = [Dialogue(id, [Turn("U", "a"), Turn("S", "b")]) for id in ids]
    write(dialogues, path := tmp_path / "a.csv")
    frame = pd.read_csv(path, dtype={"dialogue": float})
    assert list(read(frame)) == dialogues
    without_details = read(frame.drop(columns="fsdialog_details"))
    assert [dialogue.turns for dialogue in without_details] == [d.turns for d in dialogues]


def test_concatenated_tables_with_one_id_are_rejected(table):
    frame = pd.read_csv(table)
    with pytest.raises(InputError, match="is from another table"):
        list(read(pd.concat([frame, frame.assign(text="x", text_check="t00000000")])))
