"""Tests that coding sheets in the layouts of published studies are parsed correctly."""

import json
import shlex

import pytest

from fsdialog import InputError, convert, read

UTTERANCES = [
    ("therapist", "How are you?", "Question"),
    ("client", "Yes.", "Answer"),
    ("therapist", "You are well.", "Reflection"),
    ("client", "Yes.", "Accept"),
]
EXPECTED = [(text, [act]) for _, text, act in UTTERANCES]


def read_acts(path, **columns):
    turns = [turn for dialogue in read(path, columns=columns) for turn in dialogue.turns]
    return [(turn.text, [s.act for s in turn.segments if s.act]) for turn in turns]


def format_role_sheet(names, filler):
    rows = [
        f"{speaker},{text},{f'{act},{filler}' if speaker == 'therapist' else f'{filler},{act}'}\n"
        for speaker, text, act in UTTERANCES
    ]
    return f"speaker,text,{names}\n{''.join(rows)}"


def format_code_sheet(codes):
    rows = (f'{"AB"[index % 2]},t{index},"{code}"\n' for index, code in enumerate(codes))
    return "speaker,text,act\n" + "".join(rows)


def assert_round_trip(path):
    for suffix in ".csv", ".xlsx":
        convert(path, output := path.with_name(f"output{suffix}"))
        assert list(read(output)) == list(read(path))


@pytest.mark.parametrize("filler", ["", "n/a", "nan", "-", "none", "0"])
@pytest.mark.parametrize(
    "names",
    [
        "main_therapist_behaviour,client_talk_type",
        "Teacher Tag,Student Tag",
        "er_label_1,ee_label_1",
        "CounselorCode,Client's MISC code",
        "Mediator code,Party code",
    ],
)
def test_per_role_code_columns_are_combined(saved, names, filler):
    assert read_acts(saved("a.csv", format_role_sheet(names, filler))) == EXPECTED


@pytest.mark.parametrize(
    ("names", "is_reported"),
    [("coach_code,client_code", False), ("Code,x", False), ("Teacher Tag,Student Tag", True)],
)
def test_act_column_is_reported_only_if_its_name_is_ambiguous(saved, caplog, names, is_reported):
    assert read_acts(saved("a.csv", format_role_sheet(names, "")))[0] == EXPECTED[0]
    assert ("to read another column use --columns act=NAME" in caplog.text) == is_reported


def test_role_columns_are_exported_and_do_not_override_corrections(saved):
    path = saved("a.csv", format_role_sheet("Hers,His", "n/a"))
    columns = {"act": ["Hers", "His"]}
    convert(path, output := path.with_name("b.csv"), columns=columns)
    assert "Question,Question,n/a" in output.read_text()
    output.write_text(output.read_text().replace("Question,Question", "Open,Question"))
    assert read_acts(output, **columns) == [("How are you?", ["Open"]), *EXPECTED[1:]]


def test_speaker_selects_between_two_filled_role_columns(saved):
    path = saved(
        "a.csv", "Speaker,Sentence,Teacher Tag,Student Tag\nT,a,None,Claim\nS,b,Ask,None\n"
    )
    assert read_acts(path) == [("a", ["None"]), ("b", ["None"])]


def test_secondary_code_columns_add_labels(saved):
    rows = ",B2,B4,Turn,Unit,er_label_1,ee_label_1,er_label_2\n0,d,0,0,a,greet,,\n"
    rows += "1,d,0,0,b,ask,,praise\n2,d,1,0,c,,agree,\n"
    acts = read_acts(saved("a.csv", rows), dialogue="B2", speaker="B4", text="Unit")
    assert acts == [("a b", ["greet", "ask", "praise"]), ("c", ["agree"])]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("code_1,code_2", ["A,A", "B,B", "A,B", "B,"]),
        ("Ana code,Ben code", ["A,A", "B,B", "A,B", "B,B"]),
        ("client_code,therapist_code", ["C17,T3"] * 4),
        ("Product code,x", ["K1,", "K2,", "K3,", "K4,"]),
    ],
)
def test_ambiguous_code_columns_are_reported_and_not_read(saved, caplog, names, cells):
    rows = (f"{s},{text},{cell}\n" for (s, text, _), cell in zip(UTTERANCES, cells, strict=True))
    path = saved("a.csv", f"speaker,text,{names}\n{''.join(rows)}")
    assert [acts for _, acts in read_acts(path)] == [[]] * 4
    assert f"--columns act={shlex.quote(names.split(',')[0])}" in caplog.text


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["Q", "N/A", "n.a.", "#N/A", "NULL", "—", "na"], [["Q"], [], [], [], [], [], []]),
        (["sd", "na", "NA"], [["sd"], ["na"], []]),
        (["1 - None", "None", "nan"], [["1 - None"], ["None"], []]),
        (["+", "-", "n/a"], [["+"], ["-"], []]),
        (["1.0", "", "2.0"], [["1"], [], ["2"]]),
        (["Q;R", "Q\nS", "['Q', 'R']", "Q; n/a"], [["Q", "R"], ["Q", "S"], ["Q", "R"], ["Q"]]),
        (["Q", "R", "Q, R", "R/Q", "Q + R"], [["Q"], ["R"], ["Q", "R"], ["R", "Q"], ["Q", "R"]]),
        (["Q", "Q, open", "Other (a; b)"], [["Q"], ["Q, open"], ["Other (a; b)"]]),
        (["Yes", "No", "Yes/No", "Yes/No"], [["Yes"], ["No"], ["Yes/No"], ["Yes/No"]]),
        (["Open Q", "Open\nQ"], [["Open Q"], ["Open Q"]]),
    ],
)
def test_placeholders_and_code_lists_are_parsed(saved, codes, expected):
    path = saved("a.csv", format_code_sheet(codes))
    assert [acts for _, acts in read_acts(path)] == expected
    assert_round_trip(path)


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("is_sorted_by_coder", [True, False])
def test_coder_rows_merge_by_majority_vote(saved, has_ids, is_sorted_by_coder):
    rows = [
        (coder, index, speaker, text, "Summary" if (coder, index) == ("Ana", 2) else act)
        for index, (speaker, text, act) in enumerate(UTTERANCES)
        for coder in ("Ana", "Ben", "Cy")
    ]
    rows = [("annotator_id", "utterance_id", "speaker", "text", "act"), *rows]
    if is_sorted_by_coder:
        rows[1:] = sorted(rows[1:])
    lines = (",".join(map(str, row if has_ids else (row[0], *row[2:]))) for row in rows)
    path = saved("a.csv", "\n".join(lines))
    assert read_acts(path) == EXPECTED
    assert read_acts(path, coded_by="ana")[2] == ("You are well.", ["Summary"])
    records = json.loads(next(read(path)).turns[2].segments[0].extra["coder_rows"])
    assert [record["act"] for record in records] == ["Summary", "Reflection", "Reflection"]
    assert_round_trip(path)


def test_coder_rows_merge_despite_a_typo(saved):
    rows = "1,A,U,Helo there,Q\n2,A,S,Hi,R\n2,B,S,Hi,R\n1,B,U,Hello there,Q\n"
    path = saved("a.csv", f"line,coder,speaker,text,act\n{rows}")
    assert read_acts(path) == [("Helo there", ["Q"]), ("Hi", ["R"])]


def test_disjoint_coder_blocks_are_not_merged(saved):
    rows = (f"{coder},{','.join(row)}\n" for coder, row in zip("AABB", UTTERANCES, strict=True))
    assert read_acts(saved("a.csv", f"coder,speaker,text,act\n{''.join(rows)}")) == EXPECTED


def test_repeated_utterance_requires_a_coder_column(saved):
    path = saved("a.csv", "utterance_id,RA,speaker,text,act\n1,x,U,a,Q\n1,y,U,a,R\n2,x,S,b,A\n")
    with pytest.raises(InputError, match=r"row 3: repeats the utterance .* coder=NAME"):
        read_acts(path)
    assert read_acts(path, coder="RA") == [("a", ["Q"]), ("b", ["A"])]
    assert read_acts(path, coder="") == [("a", ["Q", "R"]), ("b", ["A"])]


@pytest.mark.parametrize(
    ("name", "numbers", "order"),
    [
        ("turn", [1, 2, 33, 4, 5, 6], "012345"),
        ("turn", [10, 20, 300, 40, 50, 60], "012345"),
        ("turn", [10, 30, 20, 40, 50, 60], "021345"),
        ("turn", [1, 2, 3, 1, 5, 6], "012345"),
        ("turn", [1, 2, 3, 2, 3, 4], "012345"),
        ("turn", [3, 1, 2, 6, 5, 4], "120543"),
        ("Line", [3, 1, 2, 6, 5, 4], "120543"),
        ("id", [1, 2, 3, 3, 5, 6], "012345"),
        ("id", [907, 15, 388, 61, 5, 44], "012345"),
    ],
)
def test_rows_are_sorted_by_turn_or_row_id(saved, name, numbers, order):
    rows = (f"{number},speaker {index},{index}\n" for index, number in enumerate(numbers))
    path = saved("a.csv", f"{name},speaker,text\n{''.join(rows)}")
    [dialogue] = read(path)
    assert "".join(turn.text for turn in dialogue.turns) == order
    assert [turn.extra[name] for turn in dialogue.turns] == [str(numbers[int(i)]) for i in order]
    assert_round_trip(path)


def test_every_skipped_row_is_reported(saved, caplog):
    read_acts(saved("a.csv", "Week 1\nspeaker,text,note\nU,a,\n,,doorbell\nS,b,\nTotal,,2\n"))
    assert "above the header is not read: row 1" in caplog.text
    assert "are not read: rows 4, 6" in caplog.text
