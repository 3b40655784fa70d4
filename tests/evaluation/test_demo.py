"""Tests of the `demo` command."""

import shlex
import shutil

import pytest
from click.testing import CliRunner

import fsdialog
from fsdialog.api.demo import run_demo
from fsdialog.cli.main import program


@pytest.fixture(scope="module")
def report(rail):
    with pytest.MonkeyPatch.context() as patch:
        # Installing maps corpora/ to fsdialog.corpora. This does the same for a bare checkout.
        patch.setattr(fsdialog, "__path__", [*fsdialog.__path__, str(rail.parent.parent)])
        return run_demo()


def test_demo_segments_are_all_predictions(report):
    turns = [turn for dialogue in report.dialogues for turn in dialogue.turns]
    assert {segment.source for turn in turns for segment in turn.segments} == {"model"}
    assert not any(segment.fixed_span for turn in turns for segment in turn.segments)
    assert all(turn.segments for turn in turns if turn.text)
    assert "Origin = Lancaster" in str(report)
    assert "%" not in str(report)


def test_suggested_commands_succeed(report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy, *commands = map(shlex.split, report.build_sections()[-1].splitlines()[1:])
    shutil.copytree(copy[2], "rail")
    for _, *arguments in commands:
        method_options = ["--method", "mgti"] if arguments[0] == "benchmark" else []
        result = CliRunner().invoke(program, [*arguments, *method_options])
        assert result.exit_code == 0, result.output
