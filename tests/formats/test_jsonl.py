import gzip
import json

import numpy as np
import pytest

from fsdialog import limits
from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.errors import InputError
from fsdialog.formats import read, write
from fsdialog.formats.jsonl import parsing

VALID_RECORD = {"id": "d", "turns": [{"speaker": "U", "text": "No, Friday."}]}


def format_line(**fields):
    return json.dumps({"id": "d", "turns": [{**VALID_RECORD["turns"][0], **fields}]})


def rewrite_file(path):
    write(read(path), path)
    return json.loads(path.read_text())


def test_unknown_fields_pass_through_at_every_level(saved):
    segments = [{"span": [0, 3], "act": "No", "by": {"name": ["Ann"]}}]
    values = [{"case": "Day", "span": [4, 10], "iso": 5}]
    words = [{"span": [0, 2], "pitch": 1.5}]
    record = json.loads(format_line(segments=segments, values=values, words=words, asr=None))
    record["topic"] = "rail"
    assert rewrite_file(saved("a.jsonl", json.dumps(record))) == record


def test_builtin_key_with_another_type_is_a_user_field(saved):
    segments = [{"act": "No", "confidence": "high", "source": {"tool": 1}, "expected": True}]
    line = format_line(segments=segments, start="2024-01-01T10:00", words=2, values=["a"])
    path = saved("a.jsonl", line)
    [dialogue] = read(path)
    assert dialogue.turns[0].start is dialogue.turns[0].segments[0].confidence is None
    assert rewrite_file(path) == json.loads(line)


def test_user_field_is_prefixed_only_on_collision_with_a_builtin_field(tmp_path):
    segment = Segment(None, "No", confidence=0.5, extra={"confidence": "high", "source": "model"})
    write(Dialogue("d", [Turn("U", "No", [segment])]), tmp_path / "a.jsonl")
    assert json.loads((tmp_path / "a.jsonl").read_text())["turns"][0]["segments"] == [
        {"act": "No", "confidence": 0.5, "user_confidence": "high", "user_source": "model"}
    ]


def test_values_of_similar_types_are_coerced(saved):
    segments = [{"span": [0.0, 0], "act": 3, "frames": "b, a", "cases": None, "source": None}]
    turn = {"speaker": 1, "text": None, "segments": segments, "values": None, "end": float("nan")}
    path = saved("calls.jsonl", "\ufeff\r\n" + json.dumps({"turns": [turn]}) + "\r\n\r\n")
    expected = Dialogue("calls-2", [Turn("1", "", [Segment((0, 0), "3", ("a", "b"))])])
    assert list(read(path)) == [expected]


def test_nil_frame_is_removed_but_nil_act_is_preserved(saved):
    path = saved("a.jsonl", format_line(segments=[{"act": "Nil", "frames": ["Nil"], "cases": []}]))
    assert next(read(path)).turns[0].segments == [Segment(None, "Nil")]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("document", [VALID_RECORD, [VALID_RECORD]])
def test_document_may_be_a_list_or_one_dialogue(saved, outline, name, indent, document):
    path = saved(name, json.dumps(document, indent=indent))
    assert outline(path) == {"d": [("U", "No, Friday.", [])]}


def test_numpy_numbers_are_written(tmp_path):
    extra = {"score": np.float32(0.5), "counts": np.arange(2)}
    turn = Turn("U", "No", [Segment((np.int64(0), np.int64(2)), "No")], extra=extra)
    write(Dialogue("d", [turn]), tmp_path / "a.jsonl.xz")
    [turn] = next(read(tmp_path / "a.jsonl.xz")).turns
    assert (turn.extra, turn.segments[0].span) == ({"score": 0.5, "counts": [0, 1]}, (0, 2))


def test_read_accepts_dictionaries(outline):
    assert outline([VALID_RECORD]) == outline(VALID_RECORD) == {"d": [("U", "No, Friday.", [])]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "d", "turns": [', "is not valid JSON"),
        ('{"id": "d", "text": "hello"}', 'no list of "turns"'),
        ("7", 'no list of "turns"'),
        ('{"turns": [{"speaker": "U", "utterance": "x"}]}', 'turn 1: has no "text"'),
        (format_line(segments=[{"span": [0, 99], "act": "A"}]), "outside its text"),
        (format_line(segments=[{"span": [3, 1], "act": "A"}]), "ends before it starts"),
        (format_line(segments=[{"span": "0-3"}]), 'turn 1, segment 1, "span": expected'),
        (format_line(segments=[{"span": [0, 5]}, {"span": [3, 6]}]), "overlap"),
        (format_line(text="\ud83d"), "surrogate"),
        (format_line(text="x" * (limits.MAX_TURN_CHARACTERS + 1)), "split it"),
        ('{"turns": [], "a": ' + "[" * 101 + "]" * 101 + "}", "depth limit of 100"),
        ('{"turns": [], "a": ' + "[" * 100_000 + "]" * 100_000 + "}", "depth limit of 100"),
        (b'{"id": "\xe9", "turns": []}', "--encoding"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_error_names_its_file_and_line(saved, line, message):
    line = line if isinstance(line, bytes) else line.encode()
    path = saved("a.jsonl", json.dumps(VALID_RECORD).encode() + b"\n" + line + b"\n")
    with pytest.raises(InputError, match=rf"a\.jsonl, line 2: .*{message}"):
        list(read(path))
    assert len(list(read(path, skip_bad=path.with_name("bad")))) == 1
    assert path.with_name("bad").read_bytes() == line + b"\n"


def test_encoding_option_decodes_utf16(saved):
    path = saved("a.jsonl", '{"id": "é", "turns": []}'.encode("utf-16"))
    assert next(read(path, encoding="utf-16")).id == "é"


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.txt"])
def test_empty_corpus_raises_input_error(saved, name):
    with pytest.raises(InputError, match="the corpus is empty"):
        list(read(saved(name, "\n")))


def test_line_over_the_limit_is_rejected_before_it_is_fully_read(saved, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_LINE_BYTES", 1000)
    with pytest.raises(InputError, match="line 1: exceeds the line length limit"):
        list(read(saved("a.jsonl.gz", gzip.compress(b"x" * 10_000)[:-8])))


def test_truncated_archive_raises_input_error(saved):
    with pytest.raises(InputError, match="cannot be decompressed"):
        list(read(saved("a.jsonl.gz", gzip.compress(json.dumps(VALID_RECORD).encode())[:-9])))


@pytest.mark.parametrize("id", ["d", 1.5])
def test_turn_objects_in_a_record_preserve_user_fields(id):
    turn = Turn("U", "Hi", extra={"mood": "calm", "start": "early"})
    [dialogue] = read({"id": id, "turns": [turn]})
    assert dialogue.turns == [turn]


@pytest.mark.parametrize(
    "turn",
    [
        Turn(1, "Hi"),
        Turn("U", float("nan")),
    ],
)
def test_objects_with_fields_of_the_wrong_type_are_rejected(turn):
    with pytest.raises(InputError, match=r"turn 1: .* must be str"):
        list(read(Dialogue("d", [turn])))


def test_segment_accepts_lists_and_a_string_of_names():
    untyped_segment = Segment([0, 2], "Answer", ["Fare"], "Day", extra={"note": 1})
    [dialogue] = read(Dialogue("d", [Turn("U", "Hi", [untyped_segment])]))
    expected = Segment((0, 2), "Answer", ("Fare",), ("Day",), extra={"note": 1})
    assert dialogue.turns[0].segments == [expected]
