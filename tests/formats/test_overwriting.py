"""Tests of the overwrite guard and directory discovery through the Python API."""

import os
import stat
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

import fsdialog
from fsdialog import Dialogue, InputError, Segment, Turn, convert, read, write
from fsdialog.files import open_input, open_output
from fsdialog.files.guard import guard_files

TABLE = "speaker,text,act\nAnn,Why?,Question\nBob,Because.,Answer\nAnn,How?,Question\n"
TRANSCRIPT = "A: Hello.\nB: Good morning.\nA: How can I help?\n"
MODEL_HEADER = b'\x10\0\0\0\0\0\0\0{"'
requires_posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and modes")


def make_dialogue(act="Question", source="model", id="d"):
    return Dialogue(id, [Turn("Ann", "Why?", [Segment((0, 4), act, source=source)])])


def list_backups(directory):
    return [path.read_bytes() for path in sorted(directory.rglob("*.bak"))]


def save_workbook(path, edit):
    workbook = openpyxl.Workbook()
    for line in TABLE.splitlines():
        workbook.active.append(line.split(","))
    edit(workbook.active)
    workbook.save(path)
    return path.read_bytes()


WORKBOOK_EDITS = {
    "several sheets": lambda sheet: sheet.parent.create_sheet("Memos"),
    "formulas": lambda sheet: sheet.cell(1, 4, "=1+1"),
    "comments": lambda sheet: setattr(sheet["B2"], "comment", Comment("Unclear", "Ann")),
    "links": lambda sheet: setattr(sheet["B2"], "hyperlink", "audio.wav"),
    "formatting": lambda sheet: setattr(sheet["B2"], "fill", PatternFill("solid", "FFFF00")),
    "charts": lambda sheet: sheet.add_chart(BarChart()),
}


@pytest.mark.parametrize("source", ["model", None])
@pytest.mark.parametrize(
    "name", ["a.jsonl", "a.jsonl.gz", "a.csv", "a.xlsx", "a.txt", "a.eaf", "a"]
)
def test_only_modified_output_is_backed_up(tmp_path, caplog, name, source):
    options = {"drop_source": True, "format": "eaf" if name == "a" else None}
    for act in "Question", "Request", "Query":
        write(make_dialogue(act, source), tmp_path / name, **options)
    [path] = [path for path in tmp_path.rglob("*") if path.is_file()]

    path.write_bytes(modified := path.read_bytes()[:-1] + b"x")
    write(make_dialogue("Other", source), tmp_path / name, **options)
    assert list_backups(tmp_path) == [modified]
    assert f"{path.name}.1.bak" in caplog.text


def test_backups_are_not_replaced(saved, tmp_path):
    for content in "first", "second":
        write(make_dialogue(), saved("a.csv", content))
    assert list_backups(tmp_path) == [b"first", b"second"]


def test_identical_content_needs_no_backup(saved, tmp_path):
    write(make_dialogue(), path := tmp_path / "a.jsonl")
    write(make_dialogue(), saved("b.jsonl", path.read_bytes()))
    assert list_backups(tmp_path) == []


@pytest.mark.parametrize("source", ["model", None])
def test_manual_labels_from_another_corpus_are_backed_up(saved, tmp_path, source):
    convert(saved("gold.csv", TABLE), path := tmp_path / "gold.jsonl")
    expected = path.read_bytes()
    write(make_dialogue(source=source, id="gold"), path)
    assert list_backups(tmp_path) == [expected]


def test_user_field_added_in_python_is_backed_up(tmp_path):
    write(make_dialogue(), original := tmp_path / "a.jsonl")
    convert(original, path := tmp_path / "b.jsonl")
    [dialogue] = read(path)
    dialogue.extra = {"note": "Doorbell"}
    write(dialogue, path)
    assert list_backups(tmp_path) == []
    convert(original, path)
    assert b"Doorbell" in list_backups(tmp_path)[0]


def test_update_in_place_backs_up_the_original_once(saved, tmp_path):
    path = saved("a.csv", original := "Interview study\n" + TABLE)
    for _ in range(3):
        convert(path, path)
    assert list_backups(tmp_path) == [original.encode()]

    updated = path.read_bytes()
    convert(saved("b.csv", TABLE), path)
    assert list_backups(tmp_path)[1] == updated


def test_filtering_in_place_is_backed_up(tmp_path):
    write([make_dialogue(source=None, id=id) for id in "ab"], path := tmp_path / "a.jsonl")
    convert(path, path)
    expected = path.read_bytes()
    write((dialogue for dialogue in read(path) if dialogue.id == "a"), path)
    assert list_backups(tmp_path) == [expected]


@pytest.mark.parametrize(
    "operation",
    [
        lambda path: write(read(path.parent), path),
        lambda path: write(fsdialog.transform(path, drop="Answer"), path),
        lambda path: write(read(path, skip_bad=path.with_name("bad")), path),
        lambda path: write(read(path), path, format="jsonl"),
        lambda path: write(iter([]), path),
        lambda path: write(Dialogue("d", [Turn("A", "Hi", [Segment((0, 9), "Greeting")])]), path),
        lambda path: list(read(path.parent, skip_bad=path)),
        lambda path: list(read(path.with_name("b.csv"), skip_bad=path)),
        lambda path: fsdialog.graph(path, path, format="graphml"),
        lambda path: fsdialog.train(path, task="predict", method="ngram").save(path),
    ],
)
def test_rejected_write_changes_no_file(saved, tmp_path, operation):
    paths = [saved("a.csv", TABLE), saved("b.csv", TABLE)]
    with pytest.raises(InputError):
        operation(paths[0])
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, TABLE)


@requires_posix
@pytest.mark.parametrize("make_link", [os.link, os.symlink])
def test_input_is_recognised_through_a_link(saved, tmp_path, make_link):
    paths = [saved("a.csv", TABLE), saved("b.csv", TABLE)]
    make_link(paths[1], link := tmp_path / "link.csv")
    with pytest.raises(InputError, match="is also an input"):
        convert(paths, link)


def test_any_file_that_is_opened_is_an_input(saved):
    option_file = saved("facts.csv", TABLE)
    with guard_files(), open_input(option_file), pytest.raises(InputError, match="also an input"):
        convert(saved("a.csv", TABLE), option_file)


def test_only_a_model_replaces_a_model(saved, tmp_path):
    path = saved("model", MODEL_HEADER + b"old")
    with pytest.raises(InputError, match="is a model"):
        write(make_dialogue(), path)
    with open_output(path, compress=False) as stream:
        stream.write(MODEL_HEADER + b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [MODEL_HEADER + b"new"]


@pytest.mark.parametrize("feature", WORKBOOK_EDITS)
def test_workbook_with_features_is_never_rewritten(tmp_path, caplog, feature):
    original = save_workbook(path := tmp_path / "study.xlsx", WORKBOOK_EDITS[feature])
    path.chmod(0o600)
    with pytest.raises(InputError, match=feature):
        write(list(read(path)), path)
    for _ in range(2):
        write(read(path), path)
    sibling = tmp_path / "study.fsdialog.xlsx"
    assert (path.read_bytes(), set(tmp_path.iterdir())) == (original, {path, sibling})
    assert sibling.name in caplog.text
    assert sibling.stat().st_mode == path.stat().st_mode


def test_workbook_of_values_is_updated_in_place(tmp_path):
    save_workbook(path := tmp_path / "study.xlsx", lambda _: None)
    with zipfile.ZipFile(path, "a") as archive:  # LibreOffice may save an empty drawing.
        archive.writestr("xl/drawings/drawing1.xml", "<wsDr/>")
    original = path.read_bytes()
    convert(path, path)
    assert path.read_bytes() != original
    assert list_backups(tmp_path) == [original]


@requires_posix
@pytest.mark.parametrize(("output", "name"), [("a.jsonl", "a.jsonl"), ("out", "out/d.eaf")])
def test_output_permissions_do_not_exceed_original_mode(saved, tmp_path, output, name):
    (path := saved(name, "old")).chmod(0o600)

    def generate_dialogues():
        yield make_dialogue(source=None)
        [temporary_path] = tmp_path.rglob("*.part")
        assert not temporary_path.stat().st_mode & 0o077

    write(generate_dialogues(), tmp_path / output, format=path.suffix[1:])
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}


@pytest.mark.parametrize(("name", "format"), [("all.jsonl", None), ("elan", "eaf")])
def test_output_inside_an_input_directory_is_not_input(saved, tmp_path, name, format):
    for count in 1, 2, 3:
        saved(f"{count}.csv", TABLE)
        convert(tmp_path, tmp_path / name, to=format)
        assert len(list(read(tmp_path))) == len(list(read(tmp_path / name))) == count
    assert list_backups(tmp_path) == []


@pytest.mark.parametrize("format", [None, "txt"])
def test_every_skipped_entry_is_reported(saved, tmp_path, caplog, format):
    transcripts = ["a.txt", "license-renewal.txt", "Licence/call.txt", "copying files.txt"]
    skipped = ["README.txt", "b.pdf", ".c.txt", "~d.txt", "a.txt.1.bak"]
    system_files = ["~$a.docx", ".~lock.a.txt#", ".DS_Store", "__MACOSX/._a.txt"]
    for name in [*transcripts, *skipped, *system_files, ".old/e.txt"]:
        saved(name, TRANSCRIPT)
    ids = {dialogue.id for dialogue in read(tmp_path, format=format)}
    assert ids == {name.removesuffix(".txt") for name in transcripts}
    assert set(caplog.messages[0].split("; skipped ")[1].split(", ")) == {*skipped, ".old"}


def test_documentation_with_a_longer_name_is_skipped(saved, tmp_path, caplog):
    saved("a.txt", TRANSCRIPT)
    saved("README_first.txt", "These calls were recorded in May.\n")
    assert [dialogue.id for dialogue in read(tmp_path)] == ["a"]
    assert "README_first.txt" in caplog.text


def test_glob_skips_lock_files_and_backups(saved):
    paths = [saved(name, TABLE) for name in ("a.csv", "~$a.csv", "a.csv.1.bak")]
    assert [dialogue.id for dialogue in read(paths)] == ["a"]
