"""Default options preserve user data and never convert a prediction to a manual label."""

import re
import signal
import subprocess

import openpyxl
import pytest
from cli_helpers import (
    COMMAND,
    HEADER,
    LABELLED_ROWS,
    coerce_numeric_cells,
    get_column,
    get_labelled_segments,
    get_texts,
    is_preserved,
    is_rejected,
    label_rows,
    make_dialogue_rows,
    read_table,
    run_cli,
    run_cli_checked,
    search_stderr,
    snapshot_files,
    train_model,
    write_table,
)
from openpyxl.comments import Comment


@pytest.fixture
def input_directory(tmp_path):
    for name, topic in ("a", "sleep"), ("b", "work"):
        write_table(tmp_path / f"calls/{name}.csv", [HEADER, *make_dialogue_rows(name, topic)])
    return tmp_path / "calls"


def has_model_source(result):
    return is_rejected(result) or {s.get("source") for s in get_labelled_segments(result)} == {
        "model"
    }


def test_skip_bad_does_not_truncate_first_glob_match(tmp_path, input_directory):
    """`--skip-bad calls/*.csv` does not truncate the first matching file."""
    result = run_cli(
        tmp_path, "convert", "--skip-bad", "calls/a.csv", "calls/b.csv", "-o", "all.jsonl"
    )
    assert is_rejected(result) or is_preserved(result, input_directory / "a.csv")


@pytest.mark.parametrize(
    "command", ["train calls", "convert calls", "convert calls/a.csv calls/b.csv"]
)
def test_output_does_not_overwrite_one_of_multiple_inputs(tmp_path, input_directory, command):
    """An input file is not overwritten by the combined output of multiple inputs."""
    result = run_cli(tmp_path, *command.split(), "-o", "calls/a.csv")
    assert is_rejected(result) or is_preserved(result, input_directory / "a.csv")


def test_previous_output_is_excluded_from_input_directory(tmp_path, input_directory):
    """A second run does not read the first run's output file as input."""
    train_model(tmp_path)
    if not any(
        is_rejected(run_cli(tmp_path, "label", "model.fsd", "calls", "-o", "calls/out.jsonl"))
        for _ in "12"
    ):
        assert len(get_texts(run_cli(tmp_path, "convert", "calls/out.jsonl"))) == 2


@pytest.mark.parametrize("edit_type", ["correction", "sheet"])
def test_relabelling_preserves_manual_workbook_edits(tmp_path, edit_type):
    """Rerunning `label` does not overwrite manual edits in the output workbook."""
    label_rows(tmp_path, "labelled.xlsx", make_dialogue_rows("n"))
    workbook = openpyxl.load_workbook(path := tmp_path / "labelled.xlsx")
    if edit_type == "correction":
        workbook.active.cell(
            4, [cell.value for cell in workbook.active[1]].index("act") + 1, "Challenge"
        )
    else:
        workbook.create_sheet("Memos").append(["Challenge"])
    workbook.save(path)
    result = run_cli(tmp_path, "label", "model.fsd", "new.csv", "-o", "labelled.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet.values for cell in row]
    assert is_rejected(result) or is_preserved(result, path) or "Challenge" in cells


def test_in_place_labelling_preserves_workbook_features(tmp_path):
    """In-place labelling preserves a workbook's formulas, comments, hyperlinks and sheet name."""
    train_model(tmp_path)
    sheet = (workbook := openpyxl.Workbook()).active
    for row in [[*HEADER[:3], "length"], *(row[:3] for row in make_dialogue_rows("n"))]:
        sheet.append(row)
    sheet.title, sheet["D2"], sheet["C3"].comment = "Week 3", "=LEN(C2)", Comment("Mumbled", "Orla")
    sheet["C4"].hyperlink = "audio/n.wav"
    workbook.save(path := tmp_path / "study.xlsx")
    result = run_cli(tmp_path, "label", "model.fsd", "study.xlsx", "-o", "study.xlsx")
    if not (is_rejected(result) or is_preserved(result, path)):
        workbook = openpyxl.load_workbook(path)
        cells = [cell for sheet in workbook for row in sheet for cell in row]
        values = [
            {c.data_type == "f", c.comment and "comment", c.hyperlink and "link"} for c in cells
        ]
        assert {True, "comment", "link", "Week 3"} <= set(workbook.sheetnames).union(*values)


@pytest.mark.parametrize("ids", [("731500000000000011", "731500000000000012"), ("1.1", "1.10")])
def test_numeric_id_coercion_does_not_merge_dialogues(tmp_path, ids):
    """Dialogues remain distinct when a spreadsheet coerces their `ids` to the same number."""
    first, second = make_dialogue_rows(ids[0]), make_dialogue_rows(ids[1], "work")
    label_rows(tmp_path, "out.csv", first + second)
    write_table(tmp_path / "out.csv", coerce_numeric_cells(read_table(tmp_path / "out.csv")))
    result = run_cli(tmp_path, "convert", "out.csv")
    assert is_rejected(result) or get_texts(result) == [get_column(first, 2), get_column(second, 2)]


@pytest.mark.parametrize("format", ["csv", "tsv"])
def test_encoding_mismatch_preserves_model_source(tmp_path, format):
    """Predictions keep source=model after a UTF-8 table is decoded as cp1252 and saved."""
    label_rows(tmp_path, "out.jsonl", make_dialogue_rows("n", "the café"))
    written = run_cli_checked(
        tmp_path, "label", "model.fsd", "new.csv", "--to", format
    ).stdout.encode()
    opened = written.decode("utf-8-sig" if written.startswith(b"\xef\xbb\xbf") else "cp1252")
    (tmp_path / f"saved.{format}").write_bytes(opened.encode())
    assert has_model_source(run_cli(tmp_path, "convert", f"saved.{format}"))


def test_find_and_replace_preserves_model_source(tmp_path):
    """Predictions keep source=model after a global replacement changes both acts and text."""
    label_rows(tmp_path, "out.csv", make_dialogue_rows("n", "that question"))
    rows = [
        [re.sub("(?i)question", "Query", c) for c in row]
        for row in read_table(tmp_path / "out.csv")
    ]
    write_table(tmp_path / "out.csv", rows)
    assert has_model_source(run_cli(tmp_path, "convert", "out.csv"))


def test_csv_to_workbook_copy_preserves_model_source(tmp_path):
    """Predictions keep source=model after CSV cells are copied verbatim to a workbook."""
    label_rows(
        tmp_path, "out.csv", [*make_dialogue_rows("n"), ["n", "therapist", "- well, goodbye.", ""]]
    )
    workbook = openpyxl.Workbook()
    for row in read_table(tmp_path / "out.csv"):
        workbook.active.append(row)
    workbook.save(tmp_path / "out.xlsx")
    assert has_model_source(run_cli(tmp_path, "convert", "out.xlsx"))


def test_note_only_row_is_preserved_or_reported(tmp_path):
    """A row with only a `note` cell is preserved, rejected or reported in a warning."""
    rows = [[*row, ""] for row in make_dialogue_rows("a")]
    write_table(
        tmp_path / "a.csv", [[*HEADER, "note"], *rows[:3], [""] * 4 + ["doorbell"], *rows[3:]]
    )
    result = run_cli(tmp_path, "convert", "a.csv")
    assert is_rejected(result) or "doorbell" in result.stdout or search_stderr(result, r"\brows?\b")


@pytest.mark.parametrize("text", ["Not one bit.", "None"])
def test_labelled_row_with_empty_text_is_preserved_or_reported(tmp_path, text):
    """A labelled row with a cleared text cell is preserved, rejected or reported in a warning."""
    label_rows(
        tmp_path,
        "out.csv",
        [*make_dialogue_rows("n")[:3], ["n", "client", text, ""], *make_dialogue_rows("n")[4:]],
    )
    write_table(
        tmp_path / "out.csv",
        [["" if c == text else c for c in r] for r in read_table(tmp_path / "out.csv")],
    )
    result = run_cli(tmp_path, "convert", "out.csv")
    assert (
        is_rejected(result) or len(get_texts(result)[0]) == 6 or search_stderr(result, r"\brows?\b")
    )


def test_row_id_column_does_not_silently_split_dialogues(tmp_path):
    """An `id` column of row numbers with one empty cell is not silently read as dialogue ids."""
    rows = [["" if n == 5 else n, *row[1:]] for n, row in enumerate(LABELLED_ROWS[:12], 1)]
    write_table(tmp_path / "a.csv", [["id", *HEADER[1:]], *rows])
    result = run_cli(tmp_path, "convert", "a.csv")
    assert (
        is_rejected(result)
        or get_texts(result) == [get_column(rows, 2)]
        or search_stderr(result, r"\bid\b")
    )


def test_reordered_rows_are_restored_or_reported(tmp_path):
    """Rows sorted by act are restored to `id` order, rejected or reported in a warning."""
    rows = [[*row, n] for n, row in enumerate(make_dialogue_rows("a"), 1)]
    write_table(tmp_path / "a.csv", [[*HEADER, "id"], *sorted(rows, key=lambda row: row[3])])
    result = run_cli(tmp_path, "convert", "a.csv")
    assert (
        is_rejected(result)
        or get_texts(result) == [get_column(rows, 2)]
        or search_stderr(result, "order|sort")
    )


def test_user_turn_numbers_are_preserved(tmp_path):
    """Each value of the input `turn` column is written to its row of the output table."""
    train_model(tmp_path)
    rows = [
        [*row[:3], str(n)]
        for row, n in zip(make_dialogue_rows("n"), (101, 102, 105, 106, 110, 111), strict=False)
    ]
    write_table(tmp_path / "new.csv", [[*HEADER[:3], "turn"], *rows])
    run_cli_checked(tmp_path, "label", "model.fsd", "new.csv", "--keep-rows", "-o", "out.csv")
    written = read_table(tmp_path / "out.csv")
    assert [n for _, _, text, n in rows if not any(text in w and n in w for w in written)] == []


def test_generation_excludes_training_contact_details(tmp_path):
    """The output of `generate` contains no phone number or email address from the training set."""
    phones = [f"07700 9004{n}{n}" for n in range(6)]
    addresses = [
        f"{name}@example.org" for name in ["orla", "tavish", "ilke", "bram", "nessa", "quill"]
    ]
    rows = [list(row) for row in LABELLED_ROWS]
    for row, phone, address in zip(rows[3::6], phones, addresses, strict=False):
        row[2] = f"Ring me on {phone} or write to {address} about it."
    train_model(tmp_path, "--task", "generate", rows=rows)
    result = run_cli(tmp_path, "generate", "model.fsd", "-n", "10")
    assert is_rejected(result) or (
        get_texts(result) and not [d for d in phones + addresses if d in result.stdout]
    )


def train_with_pattern(directory, pattern):
    (directory / "kinds.txt").write_text(f"[reference]\n{pattern}\n")
    write_table(
        directory / "a.csv", [HEADER, *LABELLED_ROWS, ["rent", "therapist", "a" * 60, "Closing"]]
    )
    return run_cli(
        directory, "train", "a.csv", "--categories", "kinds.txt", "-o", "m.fsd", "--threads", "1"
    )


def test_unmatchable_pattern_is_rejected_or_reported(tmp_path):
    """A category pattern that cannot match any token is rejected or reported in a warning."""
    result = train_with_pattern(tmp_path, r"/\d+\spm/")
    assert is_rejected(result) or search_stderr(result, r"spm/|line 2|\breference\b")


def test_training_terminates_with_backtracking_pattern(tmp_path):
    """Training with an exponentially backtracking regex completes or fails before the timeout."""
    assert is_rejected(train_with_pattern(tmp_path, "/(a+)+b/")) or (tmp_path / "m.fsd").exists()


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="requires signal.SIGHUP")
def test_sighup_leaves_no_temporary_file(tmp_path):
    """A command that receives SIGHUP removes its temporary output file."""
    command = [*COMMAND, "convert", "-", "-o", "out.jsonl"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, bufsize=0) as process:
        # The data exceeds the pipe buffer, so the command is reading when this returns.
        process.stdin.write(b'{"turns": [{"speaker": "client", "text": "Hello."}]}\n' * 5000)
        process.send_signal(signal.SIGHUP)
    assert {path.name for path in snapshot_files(tmp_path)} <= {"out.jsonl"}
