"""Tests that manual edits to an exported table of predictions are read as manual labels."""

import csv
import random

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from fsdialog.corpus import Dialogue, Segment, Turn, Value, Word
from fsdialog.errors import InputError
from fsdialog.formats import read, write


def make_prediction(start, end, act):
    return Segment((start, end), act, source="model", confidence=0.5)


def make_turn(speaker, text, *segments, **fields):
    return Turn(speaker, text, [make_prediction(*segment) for segment in segments], **fields)


ENGLISH = make_turn(
    "U", "No, on Friday please", (0, 3, "No"), (4, 20, "Answer"), values=[Value("Day", (7, 13))]
)
CHINESE = make_turn("U", "不对星期五吧", (0, 2, "No"), (2, 5, "Answer"), (5, 6, "Ask"))
CORPUS = [
    Dialogue(
        "z",
        [ENGLISH, make_turn("S", "007", (0, 3, "Answer")), make_turn("S", "=1+1", (0, 4, "Ask"))],
    ),
    Dialogue("a", [CHINESE]),
]


@pytest.fixture(params=["csv", "xlsx"])
def read_edited(request, tmp_path):
    """Return a function that writes CORPUS, applies `edit_rows` and reads the result."""
    path = tmp_path / f"labels.{request.param}"

    def read_edited(edit_rows, corpus=CORPUS):
        write(corpus, path)
        if request.param == "csv":
            header, *grid = csv.reader(path.read_text("utf-8-sig").splitlines())
        else:
            book = CalamineWorkbook.from_path(path)
            header, *grid = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
        rows = [dict(zip(header, cells, strict=True)) for cells in grid]
        edit_rows(rows)
        grid = [list(rows[0]), *([row.get(name, "") for name in rows[0]] for row in rows)]
        if request.param == "csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter=";").writerows(grid)
        else:
            with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
                sheet = book.add_worksheet()
                for row_index, cells in enumerate(grid):
                    sheet.write_row(row_index, 0, cells)
        return list(read(path))

    return read_edited


def list_labels(turn):
    return [(turn.text[slice(*s.span)], s.act, s.source) for s in turn.segments]


def test_shuffled_rows_preserve_order_and_model_source(read_edited):
    assert read_edited(random.Random(1).shuffle) == CORPUS


@pytest.mark.parametrize("cells", [{"act": "Yes"}, {"checked": "x"}, {"checked": True}])
def test_changed_or_checked_row_becomes_manual(read_edited, cells):
    first, second = read_edited(lambda rows: rows[0].update(cells))[0].turns[0].segments
    assert first == Segment((0, 3), cells.get("act", "No"))
    assert second == ENGLISH.segments[1]


@pytest.mark.parametrize("cells", [{"act": " answer"}, {"checked": "no"}, {"text": "7"}])
def test_spreadsheet_reformatting_preserves_model_source(read_edited, cells):
    [segment] = read_edited(lambda rows: rows[2].update(cells))[0].turns[1].segments
    assert (segment.act, segment.source) == ("Answer", "model")


@pytest.mark.parametrize("act", ["", "n/a"])
def test_cleared_and_checked_row_becomes_manual_no_code(read_edited, caplog, act):
    turn = read_edited(lambda rows: rows[0].update(act=act, checked="x"))[0].turns[0]
    assert turn.segments == [Segment((0, 3), "No code"), ENGLISH.segments[1]]
    assert "is read as the manual act 'No code'" in caplog.text


def test_cleared_and_unchecked_row_is_unlabelled(read_edited):
    turn = read_edited(lambda rows: rows[0].update(act=""))[0].turns[0]
    assert turn.segments[0] == Segment((0, 3))


@pytest.mark.parametrize(("cleared_count", "expected"), [(1, ["Ask"]), (2, ["No code"])])
def test_cleared_spanless_row_is_no_code_only_if_no_label_remains(
    read_edited, cleared_count, expected
):
    def clear_rows(rows):
        for row in rows[:cleared_count]:
            row.update(act="", checked="x")

    turn = Turn("U", "Hi", [Segment(None, act, source="model") for act in ("Greet", "Ask")])
    [dialogue] = read_edited(clear_rows, [Dialogue("d", [turn])])
    assert [segment.act for segment in dialogue.turns[0].segments] == expected


@pytest.mark.parametrize("is_copied", [True, False])
def test_split_row_becomes_two_manual_segments(read_edited, is_copied):
    def split_row(rows):
        rows.insert(2, {**(rows[1] if is_copied else {}), "text": "please", "act": "Ask"})
        rows[1]["text"] = "on Friday "
        if is_copied:
            rows.reverse()

    turn = read_edited(split_row)[0].turns[0]
    assert (turn.text, turn.values) == (ENGLISH.text, ENGLISH.values)
    assert list_labels(turn) == [
        ("No,", "No", "model"),
        ("on Friday", "Answer", None),
        ("please", "Ask", None),
    ]


def test_row_inserted_above_joins_its_original_turn(read_edited):
    def split_row(rows):
        rows.insert(3, {"text": "=1", "act": "No"})
        rows[4]["text"] = "+1 "

    before, after = read_edited(split_row)[0].turns[1:]
    assert (before, list_labels(after)) == (
        CORPUS[0].turns[1],
        [("=1", "No", None), ("+1", "Ask", None)],
    )


@pytest.mark.parametrize("is_deleted", [True, False])
def test_merged_rows_become_one_manual_segment(read_edited, is_deleted):
    def merge_rows(rows):
        rows[0]["text"], rows[1]["text"] = ENGLISH.text, ""
        if is_deleted:
            del rows[1]

    assert list_labels(read_edited(merge_rows)[0].turns[0]) == [(ENGLISH.text, "No", None)]


def test_split_and_merge_insert_no_spaces_in_chinese(read_edited):
    def merge_rows(rows):
        rows[4]["text"] += rows.pop(5)["text"]

    def split_row(rows):
        rows.insert(6, {"text": "五", "act": "Ask"})
        rows[5]["text"] = "星期"

    assert list_labels(read_edited(merge_rows)[1].turns[0]) == [
        ("不对星期五", "No", None),
        ("吧", "Ask", "model"),
    ]
    [turn] = read_edited(split_row)[1].turns
    assert (turn.text, len(turn.segments)) == (CHINESE.text, 4)


def test_unicode_normalisation_preserves_model_source(read_edited):
    turn = read_edited(lambda rows: rows[0].update(text="Ｎｏ，"))[0].turns[0]
    assert list_labels(turn)[0] == ("Ｎｏ，", "No", "model")


def test_value_span_is_realigned_after_a_text_edit(read_edited):
    turn = read_edited(lambda rows: rows[0].update(text="No no,"))[0].turns[0]
    assert [turn.text[slice(*value.span)] for value in turn.values] == ["Friday"]


@pytest.mark.parametrize(
    ("edit_rows", "message"),
    [
        (lambda rows: rows[0].update(checked="later"), "row 2: checked is 'later'"),
        (lambda rows: rows[0].pop("model_label"), "the model_label column is missing"),
        (lambda rows: rows.append(rows[0]), "row 9: repeats row 2"),
        (
            lambda rows: rows[0].update(fsdialog_details="{"),
            "row 2: the fsdialog_details cell is malformed",
        ),
    ],
)
def test_edit_with_ambiguous_label_source_is_rejected(read_edited, edit_rows, message):
    with pytest.raises(InputError, match=message):
        read_edited(edit_rows)


def test_csv_output_escapes_formulas(tmp_path):
    turn = Turn("@me", "-ish", [make_prediction(0, 4, "+")], extra={"=x": "=y", "n": -5})
    write(Dialogue("=d", [turn]), tmp_path / "a.csv")
    cells = [c for row in csv.reader((tmp_path / "a.csv").read_text().splitlines()) for c in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == ["-5"]


def test_long_fields_are_written_once_and_omitted_on_overflow(tmp_path, caplog):
    turn = make_turn("U", "ab", (0, 1, "A"), (1, 2, "B"), words=[Word((0, 1), 0.5, 1.5)] * 2000)
    dialogue = Dialogue("d", [turn], extra={"log": "x" * 40_000})
    write(dialogue, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().count("x" * 40_000) == 1
    assert list(read(tmp_path / "a.csv")) == [dialogue]
    write(dialogue, tmp_path / "a.xlsx")
    assert "word times of long turns (2,000), long values of dialogue.log (1)" in caplog.text


def test_text_over_the_cell_limit_is_rejected(tmp_path):
    with pytest.raises(InputError, match="a cell holds only 32,767"):
        write(Dialogue("d", [Turn("U", "word " * 7000)]), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_exported_table_ignores_inapplicable_columns_option(saved, outline, caplog):
    user_table = saved("user_table.csv", "Ref,Turn,Said,Code\n1,U,No.,Reject\n")
    exported_table = user_table.with_name("exported.xlsx")
    segment = Segment((0, 4), "Accept", extra={"Ben": "Agree"})
    write(Dialogue("2", [Turn("U", "Yes.", [segment])]), exported_table)
    names = {"dialogue": "Ref", "speaker": "Turn", "text": "Said", "act": "Code"}
    assert outline([user_table, exported_table], columns=names) == {
        "1": [("U", "No.", [("No.", "Reject")])],
        "2": [("U", "Yes.", [("Yes.", "Accept")])],
    }
    assert "exported.xlsx: a table that fsdialog wrote is read without --columns" in caplog.text
    assert outline(exported_table, columns={"act": "Ben"}) == {
        "2": [("U", "Yes.", [("Yes.", "Agree")])]
    }


def test_misdecoded_predictions_are_rejected(tmp_path):
    path = tmp_path / "predictions.csv"
    write(Dialogue("d", [Turn("U", "Sí.", [Segment((0, 3), "Accept", source="model")])]), path)
    path.write_text(path.read_text("cp1252"), "utf-8")
    with pytest.raises(InputError, match=r"row 1: .* was opened in another encoding"):
        list(read(path))
