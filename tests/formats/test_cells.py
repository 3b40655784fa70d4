"""Tests of cell parsing in workbooks and CSV files."""

import codecs
from datetime import time, timedelta

import openpyxl
import pytest
import xlsxwriter
from workbook_samples import FORMATTED_VALUES, TIMESTAMP, read_turns, save_workbook

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.errors import InputError
from fsdialog.formats import read, write
from fsdialog.formats.tables.number_formats import format_value
from fsdialog.formats.writing import write_validated


def test_text_cells_are_read_as_displayed_and_user_numbers_are_exact(tmp_path):
    rows = [
        [None, (index, "000"), (value, code), (1 / 3, "0%")]
        for index, (value, code, _) in enumerate(FORMATTED_VALUES)
    ]
    path = save_workbook(tmp_path / "a.xlsx", [[], [None, "speaker", "text", "score"], *rows])
    turns = read_turns(path)
    assert [turn.text for turn in turns] == [text for _, _, text in FORMATTED_VALUES]
    assert (turns[7].speaker, turns[7].extra["score"]) == ("007", 1 / 3)


@pytest.mark.parametrize("code", ["", ";;;", "[", "/?", "E+0", "0e+", "[h", "[hm]", "hhh", "?/0"])
@pytest.mark.parametrize(
    "value", [-1e300, float("inf"), 0, 1.5, TIMESTAMP, timedelta(days=-(9**9))]
)
def test_malformed_number_format_returns_text(value, code):
    assert format_value(value, code)


def test_rounded_ids_do_not_merge_dialogues(tmp_path):
    rows = [["dialogue", "speaker", "text"], [(1.1, "0"), "A", "a"], [(1.2, "0"), "A", "b"]]
    assert [d.id for d in read(save_workbook(tmp_path / "a.xlsx", rows))] == ["1.1", "1.2"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([(time(0, 2), "h:mm:ss"), (time(1, 0, 5), "h:mm:ss")], [120, 3605]),
        ([(time(0, 2), "mm:ss"), (time(1, 2, 3, 250_000), "mm:ss")], [120, 3723.25]),
        ([(time(0, 2), "h:mm"), (timedelta(hours=25, minutes=30), "[h]:mm:ss")], [2, 1530]),
        ([(time(0, 2), "h:mm"), (time(0, 2, 30), "h:mm")], [120, 150]),
        ([(time(0, 1, 2, 500_000), "mm:ss.0"), (time(1, 5), "[h]:mm")], [62.5, 65]),
        (["１．５", "１：０２"], [1.5, 62]),
        ([(timedelta(hours=25, seconds=1), "[h]:mm:ss"), (1.25, "0")], [90_001, 1.25]),
    ],
)
def test_start_times_are_parsed_as_seconds(tmp_path, cells, expected):
    rows = [["start", "speaker", "text"], [cells[0], "A", "a"], [cells[1], "B", "b"]]
    turns = read_turns(save_workbook(tmp_path / "a.xlsx", rows))
    assert {turn.text: turn.start for turn in turns} == dict(zip("ab", expected, strict=True))


def test_literal_text_is_recovered_from_formulas(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["speaker", "text", "note"])
        sheet.write_column(1, 0, "ABAB")
        sheet.write_formula(1, 1, "=-no way", None, "#NAME?")
        sheet.write_formula(2, 1, "=) nice")
        sheet.write_formula(3, 1, "=UPPER(A2)", None, "A")
        sheet.write_formula(4, 1, "=1+1", None, 2)
        sheet.write_formula(4, 2, "=A2/0", None, "#DIV/0!")
    turns = read_turns(tmp_path / "a.xlsx")
    assert [turn.text for turn in turns] == ["-no way", "=) nice", "A", "2"]
    assert turns[3].extra["note"] == "#DIV/0!"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["A", "=UPPER(A2)"], "'text' contains a formula with no"),
        (["#REF!", "b"], "error #REF!"),
        (["=A2", "=B2"], "formula"),
    ],
)
def test_uncalculated_or_error_cell_is_rejected(tmp_path, row, message):
    path = save_workbook(tmp_path / "a.xlsx", [["speaker", "text"], ["A", "a"], row])
    with pytest.raises(InputError, match=f"row 3: .*{message}"):
        read_turns(path)


def test_merged_ranges_apply_to_each_row(tmp_path):
    rows = [["speaker", "text", "act", "topic"], ["A", "a", "X", 1.5], ["B", "b"], ["A", "c", "Y"]]
    turns = read_turns(save_workbook(tmp_path / "a.xlsx", rows, ["C2:C3", "D2:D4"]))
    actual = [(s.act, s.extra["topic"]) for turn in turns for s in turn.segments]
    assert actual == [("X", 1.5), ("X", 1.5), ("Y", 1.5)]


@pytest.mark.parametrize("merged_ranges", [["B2:B3"], ["A2:A3", "B2:B3"]])
def test_text_merged_over_two_acts_is_one_utterance(tmp_path, outline, merged_ranges):
    rows = [["speaker", "text", "act", "note"], ["A", "a", "X"], ["A", None, "Y", "unsure"]]
    path = save_workbook(tmp_path / "a.xlsx", [*rows, ["A", "b", "Z"]], merged_ranges)
    assert outline(path) == {"a": [("A", "a b", [("a", "X"), ("b", "Z"), (None, "Y")])]}
    assert read_turns(path)[0].segments[2].extra["note"] == "unsure"


def test_act_merged_with_its_text_is_read_once(tmp_path):
    rows = [["speaker", "text", "act", "note"], ["A", "a", "X", 1], ["A", None, None, 2]]
    turns = read_turns(save_workbook(tmp_path / "a.xlsx", rows, ["B2:B3", "C2:C3"]))
    assert [segment.act for turn in turns for segment in turn.segments] == ["X"]


@pytest.mark.parametrize("row", ["1,B,,Nod,", "2,A,,Nod,", "1,A,,Nod,9"])
def test_textless_row_with_another_speaker_turn_or_time_keeps_its_span(saved, row):
    turns = read_turns(saved("a.csv", f"turn,speaker,text,act,start\n1,A,a,X,0\n{row}\n"))
    assert turns[-1].segments[-1].span is not None


def test_act_dropdown_lists_known_acts_and_accepts_other_values(tmp_path):
    dialogue = Dialogue("d", [Turn("A", "Hi", [Segment((0, 2), "Greet", source="model")])])
    write_validated([dialogue], tmp_path / "a.xlsx", None, False, known_acts=["Rare"])
    table, acts = openpyxl.load_workbook(tmp_path / "a.xlsx")
    [validation] = table.data_validations.dataValidation
    assert list(acts.values) == [("Greet",), ("Rare",)]
    assert validation.formula1.endswith("$A$2") and not validation.showErrorMessage


def test_each_unread_sheet_is_reported(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    for name, header in ("a", ["speaker", "text"]), ("b", ["speaker", "text"]), ("c", ["B", "hi"]):
        sheet = workbook.create_sheet(name)
        sheet.append(header)
        sheet.append(["A", name])
    workbook["b"].sheet_state = "hidden"
    for name in "1.xlsx", "2.xlsx":
        workbook.save(tmp_path / name)
    assert [turn.text for turn in read_turns(tmp_path)] == ["a", "a"]
    assert caplog.text.count("'b' is not read: it is hidden") == 2
    assert caplog.text.count("'c' is not read: it has no header") == 2


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('"Yes" or "no"', '"Yes" or "no"'),
        ('"He said "hi""', 'He said "hi"'),
        ('""Hi" he said, twice"', '"Hi" he said, twice'),
        ('"He said "yes", and left"', 'He said "yes", and left'),
        ('"The 16" one, please."', 'The 16" one, please.'),
        ('"He said \\"hi\\" twice"', 'He said "hi" twice'),
        ('"Keep out', '"Keep out'),
        ('"First line\nand a "second" line"', 'First line\nand a "second" line'),
        ('"Valid\nB, are you, there"', "Valid\nB, are you, there"),
    ],
)
@pytest.mark.parametrize("next_row", ['"B","Well, no.","Y"', "B,No.,Y"])
def test_unescaped_quotation_marks_are_repaired(saved, cell, expected, next_row):
    turns = read_turns(saved("a.csv", f'speaker,text,act\nA,{cell},"X"\n{next_row}\nA,Bye,Z\n'))
    assert turns[0].text == expected
    assert [(t.segments[0].act, t.segments[0].extra["source_row"]) for t in turns] == [
        ("X", 2),
        ("Y", 3),
        ("Z", 4),
    ]


def test_two_unescaped_quotes_do_not_merge_rows(saved):
    path = saved("a.csv", 'speaker,text\nB,Hi\nA,"Keep out\nB,It is 16"\n')
    assert [turn.text for turn in read_turns(path)] == ["Hi", '"Keep out', 'It is 16"']


@pytest.mark.parametrize("row", ['A,"a "b","c "d","e "f"', 'A,"cut sho', 'A,"a\nb\nB,c,d\n'])
def test_ambiguous_quotation_marks_are_rejected(saved, row):
    with pytest.raises(InputError, match="line 3: a quotation mark"):
        read_turns(saved("a.csv", f"speaker,text,note\nB,Hi,\n{row}"))


@pytest.mark.parametrize("source", ["model", None])
def test_tsv_has_a_byte_order_mark_only_with_predictions(tmp_path, source):
    segment = Segment((0, 2), "Accept", source=source)
    write(Dialogue("d", [Turn("A", "Sí", [segment])]), tmp_path / "a.tsv")
    assert (tmp_path / "a.tsv").read_bytes().startswith(codecs.BOM_UTF8) == bool(source)
