"""Tests of table layouts, column detection and row grouping."""

import datetime

import pandas as pd
import pytest
import xlsxwriter

from fsdialog.api.convert import convert, from_frame, to_frame
from fsdialog.errors import InputError
from fsdialog.formats import read

CLEAN = """\
dialogue,speaker,text,act
1,U,No,Reject
1,U,on Friday,Answer
1,S,Fine,Accept
2,U,Hello,Open
2,S,Ten,Answer
"""
EXPECTED = {
    "1": [
        ("U", "No on Friday", [("No", "Reject"), ("on Friday", "Answer")]),
        ("S", "Fine", [("Fine", "Accept")]),
    ],
    "2": [("U", "Hello", [("Hello", "Open")]), ("S", "Ten", [("Ten", "Answer")])],
}
LINES = CLEAN.splitlines(keepends=True)
LAYOUT_VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Text of the calls, March\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "footer": CLEAN + "Total: 5,,,\n",
    "padding": CLEAN.replace(",", " , "),
    "other names": CLEAN.replace(LINES[0], "Conversation ID,ROLE,Utterance,Dialogue_Act\n"),
    "id": CLEAN.replace("dialogue", "id"),
    "other order": "".join(",".join(line.strip().split(",")[::-1]) + "\n" for line in LINES),
    "filled once": CLEAN.replace("1,U,on", ",,on").replace("1,S", ",S").replace("2,S", ",S"),
    "ids as floats": CLEAN.replace("1,U", "1.0,U").replace("2,", "2.0,"),
    "interleaved": "".join(LINES[i] for i in (0, 1, 4, 2, 5, 3)),
    "spellings": CLEAN.replace("Ten,Answer", "Ten, ANSWER ").replace("1,U,on", "1,u,on"),
    "repeated header": "".join(LINES[i] for i in (0, 1, 2, 0, 3, 4, 5)),
}


@pytest.mark.parametrize("name", LAYOUT_VARIANTS)
def test_layout_variant_matches_the_clean_table(saved, outline, name):
    assert outline(saved("a.csv", LAYOUT_VARIANTS[name])) == EXPECTED


def test_label_is_parsed_from_one_or_three_columns(saved, outline):
    one_column = saved("a.csv", 'speaker,text,label\nU,Hi,"Ask:Nil:To,Day"\n')
    three_columns = saved("b/a.csv", "speaker,text,act,frame,case\nU,Hi,Ask,nil,Day; To\n")
    assert (
        outline(one_column)
        == outline(three_columns)
        == {"a": [("U", "Hi", [("Hi", "Ask:Nil:Day,To")])]}
    )


def test_unlabelled_rows_are_turns_with_spans_only_under_keep_rows(saved, outline):
    path = saved("a.csv", "speaker,text,act\nU,a,A\nU,b,\nU,c,\nU,,\n")
    assert [turn[2] for turn in outline(path)["a"]] == [[("a", "A")], [], [], []]
    assert outline(path, keep_rows=True)["a"][1] == ("U", "b", [("b", None)])
    assert next(read(path, keep_rows=True)).turns[0].segments[0].fixed_span


def test_alias_with_implausible_cells_is_a_user_column(saved, outline):
    path = saved("a.csv", 'file,case,frame,speaker,text,act\n1.wav,C-17,250,U, "a, b",A\n')
    assert outline(path) == {"a": [("U", "a, b", [("a, b", "A")])]}


def test_turn_column_determines_grouping_and_order(saved, outline):
    path = saved("a.csv", "turn,speaker,text,act\n10,U,d,A\n1,U,a,A\n2,U,b,\n,,c,\n2,S,e,A\n")
    assert outline(path)["a"] == [
        ("U", "a", [("a", "A")]),
        ("U", "b c", [("b", None), ("c", None)]),
        ("S", "e", [("e", "A")]),
        ("U", "d", [("d", "A")]),
    ]


def test_duplicate_ids_are_suffixed(saved, outline):
    files = [saved("a.csv", CLEAN), saved("b.csv", CLEAN.replace("Answer", "answer"))]
    expected = EXPECTED | {f"{id} (2)": turns for id, turns in EXPECTED.items()}
    assert outline(files) == outline(files[0].parent) == expected
    assert outline(saved("both.csv", CLEAN + CLEAN)) == expected


def test_columns_option_maps_arbitrary_names(saved, outline):
    path = saved("a.csv", CLEAN.replace(LINES[0], "通话,谁,话,类\n"))
    names = {"dialogue": "通话", "speaker": "谁", "text": "话", "label": "类"}
    assert outline(path, columns=names) == EXPECTED


def test_unquoted_tsv_preserves_quotation_marks(saved, outline):
    path = saved("a.tsv", 'speaker\ttext\nA\t"Hello\nB\tbye"\n')
    assert outline(path)["a"] == [("A", '"Hello', []), ("B", 'bye"', [])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("speaker,said\nU,a\n", "row 1: there is no text column .* --columns text=NAME"),
        ("text,act\na,A\n", "row 1: there is no speaker column"),
        ("speaker,text,text\nU,a,b\n", "two columns are named 'text'"),
        ("speaker,text\nU,Yes, please\n", "row 2: has more cells"),
        ('speaker,text\nU,a\nU,"b\nc\n', "line 3: a quotation mark"),
        ("dialogue,speaker,text\n1,U,a\n2,,b\n", "row 3: has no speaker"),
        ("dialogue,speaker,text\n,U,a\n", "row 2: has no dialogue id"),
        ("turn,speaker,text\n1,U,a\n2,S,b\n1,U,c\n", "row 4: turn 1 was also on row 2"),
        ("speaker,text,act,frames\nU,a,,F\n", "row 2: has frames or cases but no act"),
        ("speaker,text\nU,a\nU,sí\n".encode("cp1252"), "line 3: is not UTF-8 .* --encoding"),
    ],
)
def test_ambiguous_table_raises_input_error(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(read(saved("a.csv", content)))


def test_skip_bad_skips_the_dialogue_of_an_invalid_row(saved, outline, tmp_path):
    path = saved("a.csv", CLEAN.replace("Ten,", "Ten, sir,"))
    assert outline(path, skip_bad=tmp_path / "bad.csv") == {"1": EXPECTED["1"]}
    assert "2,U,Hello,Open" in (tmp_path / "bad.csv").read_text()


def test_user_columns_round_trip(saved, tmp_path):
    path = saved("a.csv", "speaker,text,act,source,Confidence,Empty\n\nU,a,A,model,07,\nU,b,,x,,\n")
    assert next(read(path)).turns[0].segments[0].source is None
    convert(path, tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text().splitlines() == [
        "dialogue,turn,speaker,text,act,source,Confidence,Empty,source_row,row_order",
        "a,1,U,a,A,model,07,,3,1",
        "a,2,U,b,,x,,,4,2",
    ]
    assert list(read(tmp_path / "b.csv")) == list(read(path))


def test_start_and_end_times_are_parsed(saved):
    path = saved("a.csv", "speaker;text;act;start;end\nU;a;A;1,5;2\nU;b;A;0:02;0:01:02.5\n")
    [turn] = next(read(path)).turns
    assert (turn.start, turn.end) == (1.5, 62.5)


def test_workbook_numbers_and_dates_round_trip(tmp_path, outline):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("notes").write_row(0, 0, ["act", "meaning"])
        sheet = book.add_worksheet("calls")
        sheet.write_row(2, 1, ["Call", "Speaker", "Text", "Day"])
        sheet.write_row(3, 1, [7, 1, 12, datetime.date(2024, 3, 1)])
    assert outline(tmp_path / "a.xlsx") == {"7": [("1", "12", [])]}
    convert(tmp_path / "a.xlsx", tmp_path / "b.xlsx")
    extra = next(read(tmp_path / "b.xlsx")).turns[0].extra
    assert extra == {"source_row": 4, "Day": datetime.date(2024, 3, 1)}


def test_invalid_workbook_is_rejected(saved):
    with pytest.raises(InputError, match="is not a spreadsheet"):
        list(read(saved("a.xlsx", CLEAN)))


def test_data_frames_round_trip(saved, outline, rail):
    frame = pd.read_csv(saved("a.csv", LAYOUT_VARIANTS["filled once"]))
    assert outline(from_frame(frame)) == outline(frame) == EXPECTED
    assert list(from_frame(to_frame(rail / "train.jsonl"))) == list(read(rail / "train.jsonl"))


def test_dihana_needs_no_options(shared):
    dialogues = list(read(shared("corpora/dihana/train.csv")))
    assert len(dialogues) == 723
    assert sum(len(t.segments) for d in dialogues for t in d.turns) == 19_063


@pytest.mark.parametrize(
    "name", ["Nº llamada", "ID de conversación", "Call No.", "Gesprächs-Nr", "N° d'appel"]
)
def test_dialogue_number_aliases_are_recognised(saved, outline, name):
    path = saved("a.csv", f"{name},speaker,text\n7,U,a\n8,U,b\n")
    assert outline(path) == {"7": [("U", "a", [])], "8": [("U", "b", [])]}


def test_missing_act_column_is_reported(saved, outline, caplog):
    path = saved("a.csv", "dialogue,speaker,text,Categoría\n1,U,No.,Negación\n")
    assert outline(path) == {"1": [("U", "No.", [])]}
    assert "no label is read (see --columns act=NAME)" in caplog.text


def test_restarting_turns_without_dialogue_ids_are_rejected(saved, outline):
    path = saved("a.csv", "turn,speaker,text,row_order\n1,U,a,1\n2,S,b,2\n1,U,c,3\n")
    with pytest.raises(InputError, match="row 4: turn 1 was also on row 2"):
        outline(path)


def test_rows_with_no_speaker_are_never_joined(tmp_path):
    def read_turn_texts(table):
        (tmp_path / "t.csv").write_text(table)
        dialogues = read(tmp_path / "t.csv", columns={"speaker": ""})
        return {d.id: [turn.text for turn in d.turns] for d in dialogues}

    assert read_turn_texts("text,intent\nplay,Music\nrain?,Weather\n") == {
        "t-2": ["play"],
        "t-3": ["rain?"],
    }
    assert read_turn_texts("call,text,act\n1,Hi,Open\n1,Bye,Close\n") == {"1": ["Hi", "Bye"]}
    assert read_turn_texts("start,text,act\n0,Hi,Open\n2,Bye,Close\n") == {"t": ["Hi", "Bye"]}


@pytest.mark.parametrize("start", [None, 1.5])
def test_turn_user_fields_do_not_collide_with_builtin_columns(tmp_path, start):
    turn = {"speaker": "U", "text": "Hi", "start": start, "end": "noon", "Start": 7}
    dialogues = list(read({"id": "1", "turns": [turn]}))
    convert(dialogues, tmp_path / "t.csv")
    assert list(read(tmp_path / "t.csv")) == dialogues
