"""Tests that tables round-trip through a LibreOffice conversion."""

import datetime
import re
import shutil
import subprocess

import pytest
import xlsxwriter
from workbook_samples import FORMATTED_VALUES, read_turns, save_workbook

import fsdialog
from fsdialog.errors import InputError

pytestmark = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice (soffice)")

TEXTS = [
    *("=1+1", "+44 20 7946 0000", "-ish", "- well", "@home", "'tis", "'=quoted", '"Yes", he said'),
    *("two\nlines", "two\r\nlines", "two\rlines", "a\ttab", "a\ttab\nand a line", "two  spaces"),
    *("bell\x07 and escape\x1b", "_x000D_", "_x005F_", " <r>tag</r>", "&amp; <b>"),
    *(
        "👨‍👩‍👧 🙂",
        "שלום, مرحبا",
        "\u202bעברית\u202c",
        "caf\u0065\u0301",
        "no\u00a0break",
        "a\u2028b",
    ),
    *("007", "1.50", "1e5", "12345678901234567890", "1/2", "10:30", "50%", "TRUE", "#N/A"),
    *("trailing ", " leading", "line end\n"),
]
FILTERS = {"csv": "csv:Text - txt - csv (StarCalc):44,34,76"}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("libreoffice")


@pytest.fixture(scope="module")
def labelled(directory):
    """Write labelled.xlsx and formats.xlsx, and return the dialogues of the first."""
    with xlsxwriter.Workbook(directory / "new.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["dialogue", "speaker", "text", "note", "score", "day"])
        for index, text in enumerate(TEXTS, 1):
            sheet.write_row(index, 0, [f"0012345678901234567{index // 9}", "AB"[index % 2]])
            sheet.write_string(index, 2, text)
            sheet.write_string(index, 3, text)
            sheet.write_row(index, 4, [index / 8 + 0.123456789, datetime.date(2024, 3, 4)])
    training = directory / "training.csv"
    training.write_text("speaker,text,act\n" + "A,Is it two?,Question\nB,Yes it is.,Answer\n" * 5)
    model = fsdialog.train(training, threads=1)
    fsdialog.write(
        fsdialog.label(model, directory / "new.xlsx", threads=1), directory / "labelled.xlsx"
    )
    rows = [["A" if i % 2 else "B", cell[:2]] for i, cell in enumerate(FORMATTED_VALUES)]
    save_workbook(directory / "formats.xlsx", [["speaker", "text"], *rows])
    rows = [
        ["start", "speaker", "text", "act"],
        [(datetime.time(0, 2), "mm:ss"), "A", "=yes", "X"],
        [(datetime.time(0, 3), "mm:ss"), "B", '=UPPER("no")'],
    ]
    save_workbook(directory / "coded.xlsx", rows, ["D2:D3"])
    return list(fsdialog.read(directory / "labelled.xlsx"))


@pytest.fixture(scope="module")
def resave(directory, labelled):
    """Return a function that converts a workbook with LibreOffice and returns the output path."""

    def resave_workbook(stem, extension):
        if not (directory / extension).exists():
            command = ["soffice", f"-env:UserInstallation={(directory / 'profile').as_uri()}"]
            command += ["--headless", "--convert-to", FILTERS.get(extension, extension)]
            command += ["--outdir", directory / extension, *directory.glob("*.xlsx")]
            subprocess.run(command, check=True, capture_output=True, timeout=300)
        return directory / extension / f"{stem}.{extension}"

    return resave_workbook


def list_fields(dialogues, extension):
    """Return the segment fields of `dialogues`, normalised for LibreOffice's conversions."""

    def normalise_value(value):
        if not isinstance(value, str):
            return str(value) if extension == "csv" else value
        value = value.replace("\r\n", "\n")
        return re.sub(r"[\t\x07\x1b]", "", value) if extension == "ods" else value

    return [
        (d.id, t.speaker, normalise_value(t.text), s.label, s.source, s.confidence, user_fields)
        for d in dialogues
        for t in d.turns
        for s in t.segments
        if (user_fields := {name: normalise_value(value) for name, value in s.extra.items()})
    ]


@pytest.mark.parametrize("extension", ["xlsx", "ods", "xls", "csv"])
def test_labelled_workbook_is_unchanged(labelled, resave, extension):
    turns = [turn for dialogue in labelled for turn in dialogue.turns]
    assert [turn.text for turn in turns] == [text.strip() for text in TEXTS]
    assert all(turn.segments[0].is_predicted for turn in turns)
    actual = fsdialog.read(resave("labelled", extension))
    assert list_fields(actual, extension) == list_fields(labelled, extension)


@pytest.mark.parametrize("extension", ["xlsx", "ods", "csv"])
def test_formatted_cells_match_libreoffice(resave, extension):
    texts = [" ".join(turn.text.split()) for turn in read_turns(resave("formats", extension))]
    assert texts == [text for _, _, text in FORMATTED_VALUES]


@pytest.mark.parametrize("extension", ["xlsx", "ods"])
def test_resaving_preserves_times_formulas_and_merged_cells(resave, extension):
    turns = read_turns(resave("coded", extension))
    actual = [(turn.start, turn.text, turn.segments[0].act) for turn in turns]
    assert actual == [(120, "=yes", "X"), (180, "NO", "X")]


def test_xls_times_in_whole_minutes_are_rejected(resave):
    with pytest.raises(InputError, match="may mean 2 hours or 2 minutes"):
        read_turns(resave("coded", "xls"))
