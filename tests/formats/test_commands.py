"""Subprocess tests of options, exit codes, signals and I/O errors."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fsdialog
from fsdialog.files import streams as streams_module

FSDIALOG = [sys.executable, "-m", "fsdialog"]
LINE = json.dumps({"id": "d", "turns": [{"speaker": "U", "text": "word " * 200}]}) + "\n"


def test_options_are_passed_to_reader_and_writer(run):
    options = ["--from", "csv", "--to", "txt", "--keep-rows", "--columns", "speaker=Q,text=A, b"]
    result = run("convert", "-", *options, stdin="Q;A, b\nU;Hello\n")
    assert result.stdout == "# stdin\nU: Hello\n    >  | Hello\n\n"


def test_invalid_input_leaves_the_output_unchanged(run, saved, tmp_path):
    corpus, output = saved("a.jsonl", LINE + "{\n"), saved("b.jsonl", "old")
    result = run("convert", corpus, "-o", output)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)

    result = run("convert", corpus, "--skip-bad", output)
    assert (result.returncode, output.read_text()) == (0, "{\n")
    assert json.loads(result.stdout) == json.loads(LINE)
    assert "wrote 1 invalid record" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "train A -o A",
        "convert A --skip-bad A",
        "convert B -o A --skip-bad A",
        "convert A -o A --skip-bad B",
        "convert A -o A --to txt",
        "transform DIRECTORY -o A --join",
        "graph DIRECTORY -o A --to dot",
        "convert A B -o A",
        "convert DIRECTORY -o DIRECTORY --to eaf",
    ],
)
def test_output_never_overwrites_an_input(run, saved, arguments):
    paths = {"A": saved("a.jsonl", LINE), "B": saved("b.jsonl", LINE)}
    paths["DIRECTORY"] = paths["A"].parent
    result = run(*(paths.get(word, word) for word in arguments.split()))
    assert (result.returncode, paths["A"].read_text()) == (2, LINE)
    assert "another" in result.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_signal_removes_the_temporary_file(saved, tmp_path, name):
    signal_number = signal.Signals[name]
    output = saved("b.jsonl", "old")
    with subprocess.Popen(
        [*FSDIALOG, "convert", "-", "-o", output],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(LINE.encode() * 200)  # More than a pipe holds, so it is being read.
        process.stdin.flush()
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + signal_number
    assert (output.read_text(), list(tmp_path.iterdir())) == ("old", [output])


@pytest.mark.parametrize("name", ["b.jsonl", "b.csv", "b.xlsx", "-"])
def test_full_disk_leaves_the_output_unchanged(saved, tmp_path, name):
    resource = pytest.importorskip("resource")
    corpus, output = saved("a.jsonl", LINE * 100), saved(name, "old")
    with (tmp_path / "stdout_file").open("wb") as stdout_file:
        result = subprocess.run(
            [*FSDIALOG, "convert", corpus, "-o", "-" if name == "-" else output],
            stdout=stdout_file,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("old", 3)


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_closed_pipe_prints_no_error(saved, format):
    command = [*FSDIALOG, "convert", saved("a.jsonl", LINE * 1000), "--to", format]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


def test_progress_bar_is_shown_on_a_terminal(tmp_path):
    controller, terminal = pytest.importorskip("pty").openpty()
    command = [*FSDIALOG, "convert", "-", "-o", tmp_path / "a.jsonl"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=terminal, env=environment
    ) as process:
        process.stdin.write(LINE.encode() * 200)
        process.stdin.flush()
        time.sleep(0.6)
        process.communicate(LINE.encode() * 20)
    assert b"convert" in os.read(controller, 4096)


def test_formats_are_imported_only_when_used(saved):
    libraries = "{'python_calamine', 'xlsxwriter', 'lxml', 'pandas', 'numpy', 'rich'}"
    script = (
        "import sys; from fsdialog.api.convert import convert; "
        f"convert(sys.argv[1], sys.argv[1] + '.csv'); print({libraries} & sys.modules.keys())"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, saved("a.jsonl", LINE)], capture_output=True
    )
    assert result.stdout.strip() == b"set()"


def test_stdout_and_stderr_are_utf8_in_any_code_page(tmp_path):
    (path := tmp_path / "a.csv").write_text("speaker,text,act\n客,你好,问候\n", encoding="utf-8")
    run_options = {"capture_output": True, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    assert "问候" in subprocess.run([*FSDIALOG, "stats", path], **run_options).stdout.decode()
    assert "无.csv" in subprocess.run([*FSDIALOG, "stats", "无.csv"], **run_options).stderr.decode()


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.xlsx"])
def test_dictionaries_are_written_in_any_format(tmp_path, name):
    fsdialog.write([{"id": "d", "turns": [{"speaker": "U", "text": "Hi"}]}], tmp_path / name)
    assert [d.turns[0].text for d in fsdialog.read(tmp_path / name)] == ["Hi"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jsonl", '{"id": "half\n\n'), ("a.csv", b"speaker,text\nU,\xff\nU,c\n")],
)
def test_invalid_file_is_closed_while_its_exception_is_referenced(
    saved, monkeypatch, name, content
):
    path, streams = saved(name, content), []

    def record_open(file, mode):
        streams.append(Path(file).open(mode))  # noqa: SIM115
        return streams[-1]

    monkeypatch.setattr(streams_module, "open", record_open, raising=False)
    with pytest.raises(fsdialog.InputError) as exception_info:
        list(fsdialog.read(path))
    assert name in str(exception_info.value)
    assert {stream.closed for stream in streams} == {True}
