"""`fsdialog convert` parses each transcript fixture to the turns in expected.json.

Each entry of expected.json is one dialogue. A speaker's consecutive turns are joined, white space
is collapsed, and no turn may be empty. `acts` and `starts` have an item for each joined turn; an
act is compared in lower case, after its last `-` or `:`. `"speakers": "any"` compares only the
speaker order, and `"punctuation": "any"` only letters and digits. Turns by the speakers in
`optional` may be omitted. `written` is a round-trip format; `kept` maps turn texts to their
expected times.
"""

import json
import re
from itertools import groupby
from pathlib import Path

import pytest
from click.testing import CliRunner

from fsdialog.cli.main import program

CASE_DIRECTORY = Path(__file__).with_name("transcripts")
EXPECTED = json.loads((CASE_DIRECTORY / "expected.json").read_text(encoding="utf-8"))


def run_convert(source, output, *options):
    arguments = map(str, ["convert", source, "-o", output, *options])
    result = CliRunner().invoke(program, list(arguments))
    assert result.exit_code == 0, result.stderr


def read_turns(source, directory, *options):
    run_convert(source, directory / "out.jsonl", *options)
    lines = (directory / "out.jsonl").read_bytes().splitlines()
    assert len(lines) == 1, f"{source} has {len(lines)} dialogues, expected 1"
    return json.loads(lines[0])["turns"]


def normalise_turns(pairs, case):
    names = list(dict.fromkeys(speaker for speaker, _ in pairs))
    name = names.index if case.get("speakers") == "any" else str
    ignored_pattern, replacement = (
        (r"[\W_]+", "") if case.get("punctuation") == "any" else (r"\s+", " ")
    )
    return [
        (name(speaker), re.sub(ignored_pattern, replacement, text).strip())
        for speaker, text in pairs
    ]


@pytest.mark.parametrize("name", [name for name in EXPECTED if "turns" in EXPECTED[name]])
def test_transcript_parses_to_expected_turns(name, tmp_path):
    case = EXPECTED[name]
    options = ["--from", case["from"]] if "from" in case else []
    options += ["--skip-bad", tmp_path / "bad.txt"] if case.get("skip_bad") else []
    turns = read_turns(CASE_DIRECTORY / name, tmp_path, *options)
    turns = [turn for turn in turns if turn["speaker"].lower() not in case.get("optional", [])]
    runs = [list(run) for _, run in groupby(turns, lambda turn: turn["speaker"])]
    actual_turns = [(run[0]["speaker"], " ".join(turn["text"] for turn in run)) for run in runs]
    assert normalise_turns(actual_turns, case) == normalise_turns(case["turns"], case), case["why"]
    assert all(turn["text"].strip() for turn in turns), f"{name} has a turn with empty text"
    if "acts" in case:
        acts = [[s.get("act") for turn in run for s in turn.get("segments", [])] for run in runs]
        acts = [[re.split("[-:]", act)[-1].lower() for act in run if act] for run in acts]
        assert acts == case["acts"], case["why"]
    if "starts" in case:
        starts = [run[0].get("start") for run in runs]
        assert starts == pytest.approx(case["starts"], abs=0.002), case["why"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if "written" in EXPECTED[name]])
def test_round_trip_preserves_turn_times(name, tmp_path):
    case = EXPECTED[name]
    written = tmp_path / f"written.{case['written']}"
    run_convert(CASE_DIRECTORY / name, written)
    times = {turn["text"]: [turn["start"], turn["end"]] for turn in read_turns(written, tmp_path)}
    for text, expected_times in case["kept"].items():
        assert times.get(text) == pytest.approx(expected_times, abs=0.002), case["why"]
