"""Tests of the blanks, roles and metadata options, and of label spelling normalisation."""

import csv

import openpyxl
import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog import Dialogue, InputError, Turn

LESSON = [
    ("Ms Vell", "What is six times seven?", "Question"),
    ("Ari", "Forty-two.", "Answer"),
    ("Ms Vell", "Open your books.", ""),
    ("Bea", "I lost my pencil.", ""),
    ("Ms Vell", "Why is that?", "Question"),
    ("Bea", "Because it is six sevens.", "Answer"),
]


def write_sheet(path, rows, dialogue_count=6):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["dialogue", "speaker", "text", "act"])
        writer.writerows([f"lesson{i}", *row] for i in range(dialogue_count) for row in rows)
    return path


def list_acts(dialogue):
    return [[segment.act for segment in turn.segments] for turn in dialogue.turns]


def test_evaluate_requires_the_meaning_of_many_blanks(tmp_path, caplog):
    sheet = write_sheet(tmp_path / "sheet.csv", LESSON)
    model = fsdialog.train(sheet)
    assert "between coded rows: 12" in caplog.text
    with pytest.raises(InputError, match="--blanks no-code"):
        fsdialog.evaluate(model, sheet)
    uncoded = fsdialog.evaluate(model, fsdialog.read(sheet, blanks="uncoded"))
    no_code = fsdialog.evaluate(model, fsdialog.read(sheet, blanks="no-code"))
    assert (uncoded.counts.reference_segments, no_code.counts.reference_segments) == (24, 36)
    assert no_code.levels["act"].names["No code"].recall == 0


def test_blanks_outside_tables_are_not_ambiguous(tmp_path, caplog):
    sheet = write_sheet(tmp_path / "sheet.csv", LESSON)
    fsdialog.convert(sheet, tmp_path / "study.jsonl", blanks="uncoded")
    fsdialog.evaluate(fsdialog.train(tmp_path / "study.jsonl"), tmp_path / "study.jsonl")
    assert "--blanks" not in caplog.text


def test_no_code_skips_uncoded_speakers_and_uncoded_dialogues(tmp_path):
    rows = [(speaker, text, act if speaker == "Ms Vell" else "") for speaker, text, act in LESSON]
    coded = write_sheet(tmp_path / "coded.csv", rows, 10)
    raw = write_sheet(tmp_path / "raw.csv", [(speaker, text, "") for speaker, text, _ in LESSON], 1)
    first, *_, last = fsdialog.read([coded, raw], blanks="no-code")
    assert list_acts(first) == [["Question"], [], ["No code"], [], ["Question"], []]
    assert list_acts(last) == [[]] * 6


@pytest.mark.parametrize("acts", [["Q", "Q", "Q"], ["Q", "", "Q"], ["", "", "Q"]])
def test_no_code_turn_boundaries_do_not_depend_on_the_codes(tmp_path, acts):
    rows = [("A", text, act) for text, act in zip("abc", acts, strict=True)]
    [dialogue] = fsdialog.read(write_sheet(tmp_path / "a.csv", rows, 1), blanks="no-code")
    assert [turn.text for turn in dialogue.turns] == ["a b c"]
    assert list_acts(dialogue) == [[act or "No code" for act in acts]]


def test_roles_are_mapped_in_training_and_labelling(tmp_path, caplog):
    sheet = write_sheet(tmp_path / "sheet.csv", [row for row in LESSON if row[2]])
    model = fsdialog.train(sheet, roles={"M? *": "teacher", "*": "pupil", "Nobody": "pupil"})
    assert model.roles.names == ("pupil", "teacher")
    caplog.clear()
    lesson = Dialogue("new", [Turn("Mr Oak", "Why is that?"), Turn("Cy", "Forty-two.")])
    [labelled] = fsdialog.label(model, lesson, roles={"Mr *": "teacher", "*": "pupil"})
    assert list_acts(labelled) == [["Question"], ["Answer"]]
    assert [turn.speaker for turn in labelled.turns] == ["Mr Oak", "Cy"] and not caplog.text


@pytest.mark.parametrize(
    "options", [{}, {"method": "mgti"}, {"task": "predict"}], ids=["crf", "mgti", "predictor"]
)
def test_gold_labels_are_respelt_to_match_the_model(rail, options):
    dialogues = list(fsdialog.read(rail / "train.jsonl"))[:8]
    model = fsdialog.train(dialogues, **options)

    def uppercase_labels(turn):
        segments = [
            replace(s, act=s.act.upper(), frames=tuple(map(str.upper, s.frames)))
            for s in turn.segments
        ]
        return replace(turn, segments=segments)

    respelt = [replace(d, turns=list(map(uppercase_labels, d.turns))) for d in dialogues]
    assert fsdialog.evaluate(model, respelt).scores == fsdialog.evaluate(model, dialogues).scores


def test_training_dialogues_are_recognised_after_their_turns_are_split(rail):
    dialogues = list(fsdialog.read(rail / "train.jsonl"))[:4]
    split_turns = [
        Turn(turn.speaker, text, [replace(segment, span=(0, len(text)))])
        for turn in dialogues[0].turns
        for segment in turn.segments
        for text in [turn.text[slice(*segment.span)]]
    ]
    assert len(split_turns) > len(dialogues[0].turns)
    report = fsdialog.evaluate(fsdialog.train(dialogues), Dialogue("split", split_turns))
    assert report.counts.seen_in_training == 1


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_metadata_is_joined_on_the_dialogue_id_column(tmp_path, caplog, suffix):
    rows = [["Study 2"], ["age", "File", "group"], [7, "Lesson0.xlsx", "A"], [9, "lesson1", ""]]
    path = tmp_path / f"facts.{suffix}"
    if suffix == "csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    else:
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(path)
    dialogues = fsdialog.read(write_sheet(tmp_path / "sheet.csv", LESSON, 3), metadata=path)
    assert [d.extra for d in dialogues] == [{"age": 7, "group": "A"}, {"age": 9}, None]
    assert "no row for 1 of the dialogues, such as 'lesson2'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [("id,age\nx,7\n", "no column holds"), ("id,age\nlesson0,7\nlesson0,8\n", "rows 2, 3 differ")],
)
def test_ambiguous_metadata_is_rejected(tmp_path, content, message):
    (path := tmp_path / "facts.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        list(fsdialog.read(write_sheet(tmp_path / "sheet.csv", LESSON), metadata=path))
