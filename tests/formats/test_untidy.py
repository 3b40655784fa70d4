"""Tests of spelling normalisation, non-data rows and non-dialogue files."""

import json
import logging

import pytest

from fsdialog import Dialogue, InputError, Segment, Turn, convert, read, write
from fsdialog.formats.spelling import compute_name_key

HEADER = "dialogue,speaker,text,act\n"
ROWS = "a,U,Hi,Greet\na,S,Hello,Greet\nb,U,Bye,Close\nb,S,Goodbye,Close\n"
SPEAKERS = ["User.", "Bot", "User", "Bot", "USER", "Bot", "User"]


def read_speakers(corpus):
    return [turn.speaker for dialogue in read(corpus) for turn in dialogue.turns]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "speaker,text\n" + "".join(f"{name},Hi\n" for name in SPEAKERS)),
        ("a.csv", "speaker,text,row_order\n" + "".join(f"{name},Hi,\n" for name in SPEAKERS)),
        ("a.txt", "".join(f"{name}: Hi\n" for name in SPEAKERS)),
        ("a.json", json.dumps([{"role": name, "content": "Hi"} for name in SPEAKERS])),
        (
            "a.vtt",
            "WEBVTT\n" + "".join(f"\n00:01.000 --> 00:02.000\n<v {n}>Hi\n" for n in SPEAKERS),
        ),
    ],
    ids=["table", "exported table", "transcript", "messages", "subtitles"],
)
def test_speaker_spelling_is_normalised(saved, caplog, name, content):
    assert read_speakers(saved(name, content)) == ["User", "Bot"] * 3 + ["User"]
    assert "the speaker 'User.' is read as 'User'" in caplog.text


def test_name_key_preserves_significant_punctuation():
    acts = ["%", "%-", "%--", ".%--", "qy", "qy^d", "Q", "Q?", ".", ","]
    assert len(set(map(compute_name_key, acts))) == len(acts)


def test_trailing_full_stop_preserves_model_source(tmp_path):
    prediction = Turn("U", "Why", [Segment((0, 3), "Ask", source="model")])
    write(Dialogue("d", [prediction] * 3), path := tmp_path / "a.csv")
    path.write_text(path.read_text().replace("Why,Ask,", "Why,Ask.,", 1))
    assert next(read(path)).turns == [prediction] * 3


def test_exported_table_preserves_similar_speakers(tmp_path):
    write(Dialogue("d", [Turn(name, "Hi") for name in SPEAKERS]), tmp_path / "a.csv")
    assert read_speakers(tmp_path / "a.csv") == SPEAKERS


@pytest.mark.parametrize(
    "row",
    [
        "(id),(who),(words),(code)",
        ",Speaker's role,The text as typed,Dialogue act",
        ",話者,発話,",
        "Number of the call,Who is talking,What they say,What it does",
        ",Who is talking,What they say,What it does",
    ],
)
def test_description_row_is_skipped(saved, outline, caplog, row):
    assert outline(saved("a.csv", f"{HEADER}{row}\n{ROWS}")) == outline(
        saved("b.csv", HEADER + ROWS)
    )
    assert "row 2 describes the columns" in caplog.text


def test_unit_and_total_rows_are_skipped(saved):
    rows = "U,Hi,0\nS,Hello,1.5E0\nU,Bye,3\n"
    [dialogue] = read(saved("a.csv", f"speaker,text,start\nname,,s\n{rows}Total,,4.5\n"))
    assert [(t.speaker, t.start) for t in dialogue.turns] == [("U", 0), ("S", 1.5), ("U", 3)]


@pytest.mark.parametrize(
    "row", ["a,[Operator],[music],[noise]", "z,U,(laughs),Laugh out loud", "z,Narrator,Once,Greet"]
)
def test_unusual_first_row_is_not_skipped(saved, row):
    assert len(read_speakers(saved("a.csv", f"{HEADER}{row}\n{ROWS}"))) == 5


def test_confidence_misparsed_by_a_decimal_comma_locale_is_dropped(tmp_path):
    prediction = Segment((0, 2), "Greet", source="model", confidence=0.988)
    write(Dialogue("d", [Turn("U", "Hi", [prediction])]), path := tmp_path / "a.csv")
    assert next(read(path)).turns[0].segments == [prediction]
    path.write_text(path.read_text().replace(",0.9880,", ",9880,"))
    [segment] = next(read(path)).turns[0].segments
    assert (segment.source, segment.confidence) == ("model", None)


def test_mixed_directory_skips_notes_and_duplicates(saved, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    saved("calls.csv", HEADER + ROWS)
    for name in "calls", "one", "two":
        saved(f"{name}.txt", "U: Hi\nS: Hello\n")
    saved("notes.txt", "Author: Ana\nDate: May\n")
    assert [dialogue.id for dialogue in read(tmp_path)] == ["a", "b", "one", "two"]
    assert "skipped calls.txt, notes.txt" in caplog.text


def test_companion_files_are_not_read_as_dialogues(saved):
    saved("m1.A.words.xml", '<root><w id="w1" starttime="0" endtime="1">Hi</w></root>')
    words = '<child xmlns="http://nite.sourceforge.net/" href="m1.A.words.xml#id(w1)"/>'
    acts = saved("m1.A.dialog-act.xml", f'<root><dact id="a" label="inf">{words}</dact></root>')
    pairs = saved("m1.adjacency-pairs.xml", "<root/>")
    assert [dialogue.id for dialogue in read([acts, pairs])] == ["m1"]
    with pytest.raises(InputError, match=r"holds no dialogue.*nxt"):
        list(read(pairs))


def test_unknown_extension_is_read_only_as_json(saved):
    with pytest.raises(InputError, match="the file extension is unknown"):
        list(read(saved("call.pages", b"PK\x03\x04\xff")))
    assert read_speakers(saved("call.dat", '{"turns": [{"speaker": "U", "text": ""}]}')) == ["U"]


def test_times_stored_as_strings_are_parsed(saved):
    chunks = {"segments": [{"text": "Hola", "start": "0.5", "end": "2"}]}
    [turn] = next(read(saved("a.json", json.dumps(chunks)))).turns
    assert (turn.start, turn.end) == (0.5, 2)


def test_in_place_conversion_is_allowed_without_skip_bad(saved):
    path = saved("a.csv", HEADER + ROWS)
    convert(path, path, skip_bad=None)
    assert "row_order" in path.read_text()
