"""The tutorial's commands produce the documented output, and its study corpus is consistent."""

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

import fsdialog

ROOT = Path(__file__).parent.parent
STUDY = ROOT / "corpora" / "study"
PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CORRECTION_TABLE = re.compile(r"^\| text \| act \| checked \|\n.*\n((?:\|.*\n)+)", re.MULTILINE)


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def normalise_lines(output, mask_numbers):
    """Return the set of whitespace-normalised lines of `output`.

    `mask_numbers` replaces numbers with `N`, because scores vary by processor.
    """
    if mask_numbers:
        output = re.sub(r"\d+(\.\d+)?|(?<= )-(?= )", "N", output)
    return {" ".join(line.replace("─", " ").split()) for line in output.splitlines()} - {""}


def apply_corrections(path):
    """Apply the tutorial's edits to the workbook at `path`; return each (dialogue, turn, act)."""
    workbook = openpyxl.load_workbook(path)
    header, *cells = workbook.active.iter_rows()
    rows = [dict(zip((cell.value for cell in header), row, strict=True)) for row in cells]
    edits = set()
    for line in CORRECTION_TABLE.search(PAGE)[1].splitlines():
        text, act, _ = (cell.strip() for cell in line.split("|")[1:-1])
        # The predicted boundaries and acts vary by processor, so match a prefix and check each row.
        row = next(row for row in rows if text[:12] in row["text"].value)
        row["act"].value, row["checked"].value = act, "x"
        edits.add((row["dialogue"].value, row["turn"].value, act))
    workbook.save(path)
    return edits


def test_commands_print_the_quoted_output(run, tmp_path, monkeypatch):
    pytest.importorskip("pygraphviz")
    monkeypatch.chdir(tmp_path)
    for language, block in BLOCK.findall(PAGE):
        if language == "console":
            output = ""
            for name, *arguments in map(shlex.split, block.splitlines()):
                if name == "python":
                    subprocess.run([sys.executable, *arguments], check=True)
                elif name == "cd":
                    monkeypatch.chdir(*arguments)
                else:
                    result = run(*arguments)
                    assert (name, result.returncode) == ("fsdialog", 0), result.stderr
                    output += result.stderr + result.stdout
                    if arguments[-2:] == ["-o", "round1.xlsx"]:
                        edits = apply_corrections("round1.xlsx")
        elif language == "text":
            mask_numbers = arguments[0] != "stats"
            assert normalise_lines(block, mask_numbers) <= normalise_lines(output, mask_numbers)
        else:
            sheet = Path("coded/s01.csv").read_text(encoding="utf-8")
            assert set(block.splitlines()) <= set(sheet.splitlines())

    assert len(edits) == 3
    assert edits == {
        (dialogue.id, turn_number, segment.act)
        for dialogue in fsdialog.read("round2.xlsx")
        for turn_number, turn in enumerate(dialogue.turns, 1)
        for segment in turn.segments
        if segment.source is None
    }
    assert "Change talk" in Path("flow.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("source", "target"), [("Open question", "Change talk"), ("Advice", "Sustain talk")]
)
def test_quoted_transition_percentages_are_current(source, target):
    flow = fsdialog.graph(fsdialog.read([STUDY / "coded", STUDY / "held-out"], blanks="no-code"))
    (probability,) = (
        edge["probability"]
        for start, end, edge in flow.edges(data=True)
        if (flow.nodes[start]["label"], flow.nodes[end]["label"]) == (source, target)
    )
    assert f"`{target}` follows {probability:.0%} of" in PAGE


def test_sheets_use_exactly_the_codebooks_codes_for_each_role():
    used = {
        (row["speaker"], role, code)
        for path in STUDY.glob("*/*.csv")
        for row in read_rows(path)
        for role in ("Coach", "Client")
        if (code := row[f"{role.lower()}_code"])
    }
    codebook = read_rows(STUDY / "codebook.csv")
    assert used == {(row["role"], row["role"], row["code"]) for row in codebook}


def test_metadata_sheet_has_one_row_for_each_session():
    dialogues = fsdialog.read([STUDY / name for name in ("coded", "held-out", "uncoded")])
    session_ids = [row["session"] for row in read_rows(STUDY / "sessions.csv")]
    assert [dialogue.id for dialogue in dialogues] == session_ids
