"""Coding sheets with common layout and spelling variations are parsed correctly."""

import json
import re

import pytest
from cli_helpers import (
    HEADER,
    LABELLED_ROWS,
    get_acts,
    get_column,
    get_labelled_segments,
    get_texts,
    is_rejected,
    make_dialogue_rows,
    run_cli,
    run_cli_checked,
    train_model,
    write_table,
)

ROWS = make_dialogue_rows("a")
EXPECTED_ACTS = [[row[3]] for row in ROWS]


def convert_rows(directory, rows, *options):
    write_table(directory / "sheet.csv", rows)
    return run_cli(directory, "convert", "sheet.csv", *options)


def compute_agreement(directory, first_rows, other):
    write_table(directory / "orla.csv", [HEADER, *first_rows])
    write_table(directory / "bram.csv", [HEADER, *other])
    return json.loads(run_cli_checked(directory, "agree", "orla.csv", "bram.csv", "--json").stdout)[
        "levels"
    ]["act"]


@pytest.mark.parametrize("other", ["", "n/a"])
def test_speaker_role_selects_code_column(tmp_path, other):
    """Each row's act is read from the code column of its speaker's role."""
    rows = [r[:3] + ([r[3], other] if r[1] == "therapist" else [other, r[3]]) for r in ROWS]
    assert (
        get_acts(convert_rows(tmp_path, [[*HEADER[:3], "therapist_code", "client_code"], *rows]))
        == EXPECTED_ACTS
    )


@pytest.mark.parametrize("placeholder", ["n/a", "NA", "nan", "-"])
def test_placeholder_is_parsed_as_missing_act(tmp_path, placeholder):
    """A `placeholder` in the code column yields no act, and the row's text is preserved."""
    rows = [r if r[1] == "therapist" else [*r[:3], placeholder] for r in ROWS]
    result = convert_rows(tmp_path, [HEADER, *rows])
    assert get_acts(result) == [["Greeting"], [], ["Question"], [], ["Reflection"], []]
    assert get_texts(result) == [get_column(ROWS, 2)]


def test_placeholders_do_not_inflate_kappa(tmp_path):
    """Cohen's kappa is equal whether uncoded cells are empty or contain `n/a`."""

    def compute_kappa(placeholder):
        first_rows = [r if r[1] == "therapist" else [*r[:3], placeholder] for r in LABELLED_ROWS]
        other = [[*r[:3], "Question"] if r[3] == "Reflection" else r for r in first_rows]
        return compute_agreement(tmp_path, first_rows, other)["cohen_kappa"]

    assert compute_kappa("n/a") == pytest.approx(compute_kappa(""))


def test_uncoded_row_count_is_reported(tmp_path):
    """`train` or `evaluate` reports the count of uncoded rows with a relevant option name."""
    rows = [r if n % 6 in (0, 5) or n == 2 else [*r[:3], ""] for n, r in enumerate(LABELLED_ROWS)]
    write_table(tmp_path / "sheet.csv", [HEADER, *rows])
    count, named_options = get_column(rows, 3).count(""), []
    for command in "train sheet.csv -o m.fsd --threads 1", "evaluate m.fsd sheet.csv --threads 1":
        result = run_cli(tmp_path, *command.split())
        options = set(
            re.findall(
                r"--\w[\w-]*", run_cli_checked(tmp_path, command.split()[0], "--help").stdout
            )
        )
        for message in [result.stderr, *result.stdout.split("\n\n")]:
            if re.search(rf"(?<![\d.]){count}(?!\.?\d)", message):
                named_options += options.intersection(re.findall(r"--\w[\w-]*", message))
    assert named_options


def test_multi_code_cell_yields_multiple_acts(tmp_path):
    """A cell with two delimited codes is parsed as two acts, not as one compound act."""
    rows = [*ROWS, ["a", "therapist", "It weighs on you, does it?", "Question; Reflection"]]
    result = convert_rows(tmp_path, [HEADER, *rows])
    assert get_acts(result) == [*EXPECTED_ACTS, ["Question", "Reflection"]]
    assert get_texts(result) == [get_column(rows, 2)]


def test_per_coder_rows_are_deduplicated(tmp_path):
    """Per-coder rows yield one turn per utterance, and conflicting codes are kept or reported."""
    rows = [[*row, n, coder] for n, row in enumerate(ROWS, 1) for coder in ("Orla", "Bram")]
    rows[9][3] = "Summary"
    result = convert_rows(tmp_path, [[*HEADER, "utterance_id", "annotator"], *rows])
    assert get_texts(result) in ([get_column(ROWS, 2)], [get_column(ROWS, 2)] * 2)
    assert [set(values) for values in get_acts(result)[:4]] == [
        set(act) for act in EXPECTED_ACTS[:4]
    ]
    assert all(code in result.stdout + result.stderr for code in ("Reflection", "Summary"))


def test_duplicate_columns_key_is_merged_or_rejected(tmp_path):
    """`--columns act=Hers,act=His` reads both columns or is rejected."""
    rows = [[*HEADER[:3], "Hers", "His"]]
    rows += [r[:3] + ([r[3], ""] if r[1] == "therapist" else ["", r[3]]) for r in ROWS]
    result = convert_rows(tmp_path, rows, "--columns", "act=Hers,act=His")
    assert is_rejected(result) or get_acts(result) == EXPECTED_ACTS


def test_duplicate_turn_number_preserves_row_order(tmp_path):
    """A duplicate turn number in one file does not drop or reorder any row of the directory."""
    for name, numbers in ("a", "123456"), ("b", "123256"), ("c", "123456"):
        rows = [[*row, n] for row, n in zip(make_dialogue_rows(name), numbers, strict=False)]
        write_table(tmp_path / f"coded/{name}.csv", [[*HEADER, "turn"], *rows])
    result = run_cli(tmp_path, "convert", "coded")
    assert get_texts(result) == [get_column(ROWS, 2)] * 3 and get_acts(result) == EXPECTED_ACTS * 3


@pytest.mark.parametrize("variant", ["open question", "Open\xa0question"])
def test_agreement_normalises_code_spelling(tmp_path, variant):
    """Observed agreement is 1 if codes differ only in letter case or a non-breaking space."""
    first_rows, other = (
        [[*r[:3], r[3].replace("Question", n)] for r in ROWS] for n in ("Open question", variant)
    )
    assert compute_agreement(tmp_path, first_rows, other)["observed"] == 1


def test_labelling_normalises_code_spelling(tmp_path):
    """A manual code and a predicted code that differ in letter case are output identically."""
    train_model(tmp_path)
    write_table(
        tmp_path / "new.csv",
        [HEADER, [*ROWS[0][:3], "greeting"], *([*r[:3], ""] for r in ROWS[1:])],
    )
    first, second, *_ = get_acts(run_cli(tmp_path, "label", "model.fsd", "new.csv", "--keep-rows"))
    assert first == second


def test_labelling_normalises_speaker_whitespace(tmp_path):
    """A speaker name with a non-breaking space matches the model's speaker name."""
    train_model(
        tmp_path, rows=[[r[0], r[1].replace("therapist", "Dr Vell"), *r[2:]] for r in LABELLED_ROWS]
    )
    results = []
    for name in "Dr Vell", "Dr\xa0Vell":
        write_table(
            tmp_path / "new.csv",
            [HEADER[:3], *([r[0], r[1].replace("therapist", name), r[2]] for r in ROWS)],
        )
        results.append(run_cli(tmp_path, "label", "model.fsd", "new.csv"))
    assert (
        get_labelled_segments(results[0]) == get_labelled_segments(results[1])
        and "--role" not in results[1].stderr
    )


def test_out_of_vocabulary_text_has_low_confidence(tmp_path):
    """A model trained on twelve segments has confidence below 0.9 on out-of-vocabulary text."""
    write_table(tmp_path / "few.csv", [HEADER, *LABELLED_ROWS[:12]])
    unknown_texts = [
        "Zorble quint",
        "Plim vardo nesk",
        "Wug",
        "Trell ombix farn",
        "Blick snerp",
        "Gorp",
    ]
    write_table(
        tmp_path / "odd.csv",
        [HEADER[:3], *([*r[:2], text] for r, text in zip(ROWS, unknown_texts, strict=False))],
    )
    if not is_rejected(run_cli(tmp_path, "train", "few.csv", "-o", "m.fsd", "--threads", "1")):
        predictions = get_labelled_segments(run_cli(tmp_path, "label", "m.fsd", "odd.csv"))
        assert max((prediction.get("confidence", 0) for prediction in predictions), default=0) < 0.9


def test_valid_codes_are_not_parsed_as_placeholders_or_lists(tmp_path):
    """Switchboard's `na` tag is parsed as an act, and a label's case list is not split."""
    codes = ["qy", "na", "qy^d", "nn", "sd", "Answer:Fare:Day,Origin"]
    result = convert_rows(
        tmp_path, [HEADER, *([*row[:3], code] for row, code in zip(ROWS, codes, strict=False))]
    )
    assert get_acts(result) == [[code.split(":")[0]] for code in codes]
