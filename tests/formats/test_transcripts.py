"""Tests of the transcript, subtitle and tier formats, using synthetic samples."""

import json
import logging
from unicodedata import normalize

import pympi
import pytest
from praatio import textgrid

from fsdialog.corpus import Dialogue, Segment, Turn, Value
from fsdialog.errors import InputError
from fsdialog.formats import read, write

PREDICTED_DIALOGUE = Dialogue(
    "call/1",
    [
        Turn(
            "U",
            "No, Friday.",
            [Segment((0, 3), "No"), Segment((4, 11), "Answer", source="model", confidence=0.5)],
            [Value("Day", (4, 10))],
            start=1.5,
            end=3.0,
        )
    ],
)


def list_speech(turns):
    return [(speaker, text) for speaker, text, _ in turns]


def test_typed_transcript_parses_times_continuations_and_headings(saved, outline):
    path = saved(
        "a.txt",
        "Interview notes\n\n[00:01:02] Dr. Li: Come at 10:30,\nand the reason is: tests.\n\n"
        "Speaker 2 (1:05):see http://a.example\n医生：你好\n吗\nA:\n# second\nA: Bye\n",
    )
    actual = outline(path)
    assert list_speech(actual["a"]) == [
        ("Dr. Li", "Come at 10:30, and the reason is: tests."),
        ("Speaker 2", "see http://a.example"),
        ("医生", "你好吗"),
        ("A", ""),
    ]
    assert list_speech(actual["second"]) == [("A", "Bye")]
    assert [turn.start for turn in next(read(path)).turns] == [62, 65, None, None]


def test_writer_reports_omitted_fields(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        write(PREDICTED_DIALOGUE, tmp_path / "a.txt")
    assert "cannot hold: values (1), turn times (1)" in caplog.text


def test_dia_locates_segments_by_text_or_token_range(saved, outline):
    content = (
        "U1: sí , sí .\nsí , (U:Afirmacion:Nil:Nil) pal: 1 - 2\n"
        "SÍ . (U:Respuesta:Precio:Dia,Origen) pal: 3 - 4\n\nM1: vale\n"
    )
    assert outline(saved("a.dia", content.encode("latin-1")), encoding="latin-1")["a"] == [
        ("U", "sí , sí .", [("sí ,", "Afirmacion"), ("sí .", "Respuesta:Precio:Dia,Origen")]),
        ("M", "vale", []),
    ]


def test_dia_rejects_predictions_without_drop_source(tmp_path):
    with pytest.raises(InputError, match="--drop-source"):
        write(PREDICTED_DIALOGUE, tmp_path / "a.dia")
    assert not list(tmp_path.iterdir())


def test_several_dialogues_require_an_output_directory(tmp_path):
    with pytest.raises(InputError, match="-o DIRECTORY --to eaf"):
        write([PREDICTED_DIALOGUE, PREDICTED_DIALOGUE], tmp_path / "a.eaf")
    write([PREDICTED_DIALOGUE, PREDICTED_DIALOGUE], tmp_path / "out", format="eaf")
    assert {path.name for path in tmp_path.rglob("*")} == {"out", "call_1.eaf", "call_1 (2).eaf"}


def test_pympi_and_praatio_parse_written_files(tmp_path):
    write(PREDICTED_DIALOGUE, tmp_path / "a.eaf")
    write(PREDICTED_DIALOGUE, tmp_path / "a.TextGrid")
    eaf = pympi.Eaf(tmp_path / "a.eaf", suppress_version_warning=True)
    assert eaf.get_annotation_data_for_tier("U") == [(1500, 3000, "No, Friday.")]
    grid = textgrid.openTextgrid(str(tmp_path / "a.TextGrid"), includeEmptyIntervals=False)
    assert [entry.label for entry in grid.getTier("U-acts").entries] == ["No", "Answer [model 0.5]"]


def test_third_party_eaf_tiers_are_classified(tmp_path, outline):
    eaf = pympi.Eaf()
    eaf.add_linguistic_type("code", "Symbolic_Association", timealignable=False)
    eaf.add_tier("ann-speech", part="Ann")
    eaf.add_tier("bob-speech", part="Bob")
    eaf.add_tier("da@Ann", ling="code", parent="ann-speech")
    eaf.add_tier("gaze")
    eaf.add_annotation("ann-speech", 100, 900, "Ready?")
    eaf.add_annotation("bob-speech", 800, 1200, "Yes")
    eaf.add_annotation("gaze", 0, 500, "left")
    eaf.add_ref_annotation("da@Ann", "ann-speech", 500, "Ask")
    eaf.to_file(tmp_path / "a.eaf")
    assert outline(tmp_path / "a.eaf")["a"] == [
        ("Ann", "Ready?", [("Ready?", "Ask")]),
        ("Bob", "Yes", []),
    ]
    assert list_speech(outline(tmp_path / "a.eaf", columns={"text": "gaze"})["a"]) == [
        ("gaze", "left")
    ]


def save_grid(path, tiers, encoding="utf-8"):
    grid = textgrid.Textgrid()
    for name, entries in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 9))
    grid.save(str(path), "short_textgrid", includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding)


def test_single_speaker_textgrids_are_joined(tmp_path, outline):
    save_grid(tmp_path / "c1_doctor.TextGrid", {"x": [(0, 1, "<UNSURE>Hi</UNSURE>"), (4, 5, "Oh")]})
    save_grid(tmp_path / "c1_patient.TextGrid", {"x": [(2, 3, "Olá <UNIN/>")]}, "utf-16")
    assert list_speech(outline(tmp_path)["c1"]) == [
        ("doctor", "Hi"),
        ("patient", "Olá"),
        ("doctor", "Oh"),
    ]


def test_labels_align_to_a_word_tier_by_time(tmp_path, outline):
    words = [(0, 1, "no"), (1, 2, "on"), (2, 3, "Friday")]
    tiers = {"A - words": words, "A - phones": words, "acts": [(0, 1, "No"), (1, 3, "Answer")]}
    save_grid(tmp_path / "a.TextGrid", tiers)
    assert outline(tmp_path)["a"] == [
        ("A", "no on Friday", [("no", "No"), ("on Friday", "Answer")])
    ]


def test_exponential_entity_expansion_is_rejected(saved):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    path = saved("a.eaf", f'<!DOCTYPE a [<!ENTITY e0 "word">{entities}]><a>&e9;</a>')
    with pytest.raises(InputError, match="exceeds a parser limit"):
        list(read(path))


def test_chat_spa_codes_become_labels(saved, outline):
    path = saved(
        "a.cha",
        "@UTF8\n@Begin\n@Participants:\tCHI Target_Child, MOT Mother\n"
        "*MOT:\tlook\n\there ! \x15100_900\x15\n%spa:\t$DHA:RP\n"
        "*CHI:\t0 .\n%spa:\t$DJF:YY:IN $DJF:ST\n@End\n",
    )
    assert outline(path)["a"] == [
        ("MOT", "look here !", [("look here !", "RP:DHA:Nil")]),
        ("CHI", "", [(None, "YY:DJF:IN"), (None, "ST:DJF:Nil")]),
    ]
    assert next(read(path)).turns[0].end == 0.9


VTT = """WEBVTT

00:01.250 --> 00:02.000
<v Ann>Q&amp;A <i>starts</i>

00:02.000 --> 00:03.500
now. Note: this
<v.loud Bob>Good</v>
"""
SRT = """1
00:00:01,250 --> 00:00:02,000
Ann: Q&A <i>starts</i>

2
00:00:02,000 --> 00:00:03,500
now. Note: this
Bob: Good
"""


@pytest.mark.parametrize(("name", "content"), [("a.vtt", VTT), ("a.srt", SRT)])
def test_subtitle_cues_join_into_timed_turns(saved, name, content):
    turns = next(read(saved(name, content.replace("\n", "\r\n")))).turns
    assert [(t.speaker, t.text, t.start, t.end) for t in turns] == [
        ("Ann", "Q&A starts now. Note: this", 1.25, 3.5),
        ("Bob", "Good", 2.0, 3.5),
    ]


def test_malformed_cue_raises_input_error(saved):
    with pytest.raises(InputError, match="line 6: a cue is malformed"):
        list(read(saved("a.srt", SRT.replace("00:00:02,000 -->", "2 s -->"))))


def test_whisper_chunks_join_into_turns(saved):
    words = [{"word": " on", "start": 1, "end": 2, "score": 0.5}, {"word": "5"}]
    chunks = [
        {"text": " Come", "start": 0, "end": 1, "speaker": "S0"},
        {"text": " on 5", "start": 1, "end": 3, "speaker": "S0", "words": words},
        {"text": " OK", "start": 3, "end": 4, "speaker": "S1"},
    ]
    [dialogue] = read(saved("a.json", json.dumps({"segments": chunks, "language": "en"})))
    first, second = dialogue.turns
    assert (dialogue.id, dialogue.extra) == ("a", {"language": "en"})
    assert (first.text, first.end, second.speaker) == ("Come on 5", 3, "S1")
    assert [(word.span, word.start) for word in first.words] == [
        ((0, 4), 0),
        ((5, 7), 1),
        ((8, 9), None),
    ]


@pytest.mark.parametrize(
    "extension",
    ["txt", "dia", "eaf", "TextGrid", "cha", "vtt", "srt", "utt.csv", "dadb", "moves.xml"],
)
def test_file_in_the_wrong_format_raises_input_error(saved, extension):
    with pytest.raises(InputError, match=f"a.{extension}"):
        list(read(saved(f"a.{extension}", "just some words\nand more\n")))


@pytest.mark.parametrize("extension", ["txt", "eaf", "TextGrid", "dia"])
def test_nfd_on_any_single_line_gives_the_same_labels(tmp_path, outline, extension):
    turn = Turn("José", "Sí, 안녕 él", [Segment((0, 3), "Afirmación"), Segment((4, 9), "Él")])
    path = tmp_path / f"a.{extension}"
    write(Dialogue("a", [turn, Turn("Ana", "ya"), turn]), path)
    expected, lines = str(outline(path)), path.read_text("utf-8").split("\n")
    for index, line in enumerate(lines):
        if not line.isascii():
            changed = [*lines[:index], normalize("NFD", line), *lines[index + 1 :]]
            path.write_text("\n".join(changed), "utf-8")
            assert normalize("NFC", str(outline(path))) == expected
            first, _, last = next(read(path)).turns
            assert (first.speaker, first.segments[0].act) == (last.speaker, last.segments[0].act)


def test_names_preserve_combining_vowel_signs(saved, tmp_path, outline):
    cues = (
        "1\n00:00:01,000 --> 00:00:02,000\nरानी: हाँ\n\n2\n00:00:02,000 --> 00:00:03,000\nลูกค้า: ใช่\n"
    )
    turns = next(read(saved("a.srt", cues))).turns
    assert [turn.speaker for turn in turns] == ["रानी", "ลูกค้า"]
    write([Dialogue("किला", turns), Dialogue("केला", turns)], tmp_path / "out", format="dia")
    assert outline(tmp_path / "out") == dict.fromkeys(
        ["किला", "केला"], outline(saved("a.srt", cues))["a"]
    )


@pytest.mark.parametrize("extension", ["txt", "eaf", "TextGrid", "dia"])
def test_escaped_speaker_names_stay_distinct(tmp_path, extension):
    names = ["a:b", "a,b", "a_b", "a_b-acts", "a\nb", "a b"]
    turns = [Turn(name, "yes", [Segment((0, 3), f"A{n}")]) for n, name in enumerate(names)]
    write(Dialogue("a", turns), tmp_path / f"a.{extension}")
    actual = next(read(tmp_path / f"a.{extension}")).turns
    assert len({turn.speaker for turn in actual}) == len(names)
    assert [turn.segments for turn in actual] == [turn.segments for turn in turns]


def test_markdown_in_a_transcript_is_neither_speech_nor_structure(saved, outline):
    path = saved("a.txt", "**Ana:** try this\n    # a comment\n    ---\n**Bo**: * ok *\n")
    assert list_speech(outline(path)["a"]) == [
        ("Ana", "try this # a comment ---"),
        ("Bo", "* ok *"),
    ]


def test_chat_log_preserves_colliding_fields(saved):
    cited = {"type": "text", "text": "Yes", "citations": [3]}
    message = {"role": "user", "speaker": "Ana", "text": "raw", "content": [cited]}
    [dialogue] = read(saved("a.json", json.dumps({"messages": [message], "turns": 1})))
    [turn] = dialogue.turns
    assert (turn.speaker, turn.text, dialogue.extra) == ("user", "Yes", {"original_turns": 1})
    assert turn.extra == {"original_speaker": "Ana", "original_text": "raw", "content": [cited]}
