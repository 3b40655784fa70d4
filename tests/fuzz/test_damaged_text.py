"""Fuzz tests: each parser returns a result or raises InputError on mutated input."""

import csv
import re
from contextlib import suppress
from functools import cache
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fsdialog
from fsdialog import Categories, Dialogue, InputError, Pattern, Turn
from fsdialog.text.tokens import tokenise_texts

FORMATS = ["jsonl", "json", "csv", "tsv", "txt", "dia"]
INSERTS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#'()*+,-./:<>?@[\\]^_{|}=;\xff"),
    *(
        text.encode()
        for text in ["\ufeff", "\u2028", "\x85", "\xa0", "²", "٣", "İ", "😀", "\u0301"]
    ),
    *b'0 -1 1.5 1e999 nan inf null true [] {} "" "x" [[]] [0,0] [9,1] \\ud800 Nil --- <s>'.split(),
    *(b"9" * 20, b"9" * 5000, b"[" * 2000, b"(" * 2000, b"x" * 5000, b" " * 5000, b"{9999999999}"),
]
ARPA = rb"""\data\
ngram 1=5
ngram 2=3
ngram 3=1

\1-grams:
-99 <s> -0.5
-1 </s>
-1 <unk>
-0.5 a -0.2
-0.6 b -0.1

\2-grams:
-0.2 <s> a -0.1
-0.3 a b
-0.1 b </s>

\3-grams:
-0.1 <s> a b

\end\
"""
CATEGORIES = rb"""# Places
[town: Origin, Destination]
York
New Cross
[number]
/\d+(st|th)?/
[day: Day]
the <number> of May
[origin: Origin]
from <town>
"""
PATTERN = b"""(user/Question:Fare,Day:Nil | 'sys tem'/"a""b":_:Origin)+ _* Answer? system/_"""


def mutate_content(content, seed):
    """Return `content` with lines or tokens deleted, repeated or replaced, seeded by `seed`."""
    rng = Random(seed)
    for _ in range(rng.randint(1, 3)):
        unit = rng.choice([rb".*\n?", rb'"[^"\n]*"|\[[^][]*]|\w+|\W', rb"\w+|\W", rb"\w+|\W"])
        pieces = re.findall(unit, content) or [b""]
        index = rng.randrange(len(pieces))
        original, other, insert = pieces[index], rng.choice(pieces), rng.choice(INSERTS)
        pieces[index] = rng.choice(
            [b"", original * 2, other, other + original, insert, insert, original + insert]
        )
        content = b"".join(pieces[: index + 1] if rng.random() < 0.05 else pieces)
    return content


@cache
def load_example(rail):
    return Dialogue("d", next(fsdialog.read(rail / "train.jsonl")).turns[:3])


def parse_mutated_input(input_format, seed, rail, directory):
    path = directory / f"damaged.{input_format}"
    match input_format:
        case "pattern":
            pattern = Pattern(mutate_content(PATTERN, seed).decode(errors="replace"))
            list(pattern.find(load_example(rail)))
        case "categories":
            path.write_bytes(mutate_content(CATEGORIES, seed))
            tokens, categories = (
                tokenise_texts(["from York on the 3rd of May"]),
                Categories.read(path),
            )
            categories.apply_cues(tokens, categories.find_matches(tokens))
        case "arpa":
            path.write_bytes(mutate_content(ARPA, seed))
            fsdialog.export(fsdialog.read_arpa(path), directory / "copy.arpa")
        case "toml":
            schemes = sorted(rail.parent.glob("schemes/*.toml"))
            path.write_bytes(mutate_content(schemes[seed % len(schemes)].read_bytes(), seed))
            scheme = fsdialog.load_scheme(path)
            fsdialog.validate(load_example(rail), scheme=scheme)
            list(fsdialog.games(load_example(rail), scheme=scheme))
        case _:
            fsdialog.write([load_example(rail)], path)
            path.write_bytes(mutate_content(path.read_bytes(), seed))
            dialogues = list(fsdialog.read(path))
            assert all(isinstance(turn, Turn) for d in dialogues for turn in d.turns)
            fsdialog.write(dialogues, directory / "copy.jsonl")
            fsdialog.write(dialogues, directory / f"copy.{FORMATS[seed % len(FORMATS)]}")


@pytest.mark.parametrize("input_format", [*FORMATS, "pattern", "categories", "arpa", "toml"])
@given(seed=st.integers(0))
def test_mutated_input_parses_or_raises_input_error(rail, tmp_path_factory, input_format, seed):
    with suppress(InputError):
        parse_mutated_input(input_format, seed, rail, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize("entry", ["/a{9999999999}/", f"/{'(' * 2000}/"], ids=["count", "depth"])
def test_category_pattern_over_the_regex_limits_is_rejected(entry):
    with pytest.raises(InputError, match=r"line 2: .* is not a regular expression"):
        Categories.parse(f"[town]\n{entry}")


def test_scheme_with_an_oversized_integer_is_rejected(tmp_path):
    (tmp_path / "long.toml").write_text(f"[games]\npatience = {'9' * 5000}")
    with pytest.raises(InputError, match="is not TOML"):
        fsdialog.load_scheme(tmp_path / "long.toml")


def test_oversized_row_order_sorts_dialogues(tmp_path):
    path = tmp_path / "table.csv"
    fsdialog.write([Dialogue(name, [Turn("A", "hi")]) for name in "ab"], path)
    header, first, second = csv.reader(path.read_text("utf-8-sig").splitlines())
    first[header.index("row_order")] = "1e30"
    path.write_text("\n".join(map(",".join, [header, first, second])))
    assert [dialogue.id for dialogue in fsdialog.read(path)] == ["b", "a"]


def test_posix_class_in_category_is_rejected():
    with pytest.raises(fsdialog.InputError, match=r"line 2: .* is not a regular expression"):
        Categories.parse("[word]\n/[[:alpha:]]+/")


def test_arpa_header_with_an_oversized_integer_is_rejected(tmp_path):
    (path := tmp_path / "m.arpa").write_text(f"\\data\\\nngram 1={'9' * 5000}\n\\end\\\n")
    with pytest.raises(fsdialog.InputError, match="line 2: expected a line like"):
        fsdialog.read_arpa(path)
