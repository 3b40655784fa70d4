import pytest

from fsdialog import InputError
from fsdialog.text.categories import Categories
from fsdialog.text.tokens import tokenise_texts

CATEGORIES_TEXT = """
# Referenced categories come first.
[number]
/\\d+/
two
[town: Origin, Destination]
York
New York
St. Ives
[time: Departure_time]
half past <number>
<number> o'clock
"""


def find_matches(categories: Categories, *texts):
    tokens = tokenise_texts(texts)
    return [
        (
            categories.categories[category].name,
            " ".join(tokens.words[w] for w in tokens.word_ids[a:b]),
        )
        for a, b, category in zip(*categories.find_matches(tokens), strict=True)
    ]


def test_longest_match_is_selected():
    assert find_matches(
        Categories.parse(CATEGORIES_TEXT),
        "From NEW york to St. Ives, 2 at half past two or 3 o’clock",
    ) == [
        ("town", "new york"),
        ("town", "st . ives"),
        ("number", "2"),
        ("time", "half past two"),
        ("time", "3 o'clock"),
    ]


def test_match_does_not_cross_texts():
    assert find_matches(Categories.parse(CATEGORIES_TEXT), "it is new", "York") == [
        ("town", "york")
    ]


def test_bom_and_crlf_file_is_parsed(tmp_path):
    path = tmp_path / "categories.txt"
    path.write_bytes(CATEGORIES_TEXT.replace("\n", "  \r\n").encode("utf-8-sig"))
    town = Categories.read(path).categories[1]
    assert (town.cases, town.literal_entries) == (
        ("Destination", "Origin"),
        ["York", "New York", "St. Ives"],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("York", "line 1: the entry 'York' precedes the first header"),
        ("[town\nYork", "line 1: invalid header"),
        ("[a]\n/(/", "line 2: /.*/ is not a regular expression"),
        ("[a]\nx <a>", "line 2: <a> refers to an undefined category"),
        ("# nothing", "has no categories"),
    ],
)
def test_parse_errors_include_the_line_number(text, message):
    with pytest.raises(InputError, match=message):
        Categories.parse(text)


def test_cue_selects_the_case_and_is_excluded_from_the_match():
    categories = Categories.parse(CATEGORIES_TEXT + "[origin: Origin]\nfrom <town>")
    assert find_matches(categories, "to York from New York") == [
        ("town", "york"),
        ("town", "new york"),
    ]
    tokens = tokenise_texts(["to York from New York"])
    category_ids = categories.apply_cues(tokens, categories.find_matches(tokens))
    assert [categories.categories[i].name for i in category_ids] == ["town", "origin"]


def test_reference_needs_no_surrounding_spaces():
    categories = Categories.parse(
        f"{CATEGORIES_TEXT}[price]\n£<number>\n<number>元\n[from: Origin]\n从<town>"
    )
    assert find_matches(categories, "£12 或 3元") == [("price", "£ 12"), ("price", "3 元")]
    tokens = tokenise_texts(["从York"])
    assert categories.apply_cues(tokens, categories.find_matches(tokens)).tolist() == [4]


@pytest.mark.parametrize("entry_separator", " _")
@pytest.mark.parametrize("text_separator", " _")
@pytest.mark.parametrize("name", ["ciudad real", "st. ives", "alcázar de san juan"])
def test_underscore_matches_space(name, entry_separator, text_separator):
    categories = Categories.parse(f"[town]\n{name.replace(' ', entry_separator)}")
    text = name.replace(" ", text_separator)
    tokens = tokenise_texts([f"_ {text} _ {text}_x"])
    starts, stops, _ = categories.find_matches(tokens)
    assert (tokens.starts[starts[0]], tokens.ends[stops[0] - 1]) == (2, 2 + len(text))
    assert len(starts) == 1


@pytest.mark.parametrize(
    "pattern",
    [r"/\d+\spm/", r"/\d+ pm/", r"/£\d+/", r"/\d+%/", r"/\w+@\w+/", r"/\d+/\d+/", "/a^b/", "/^$/"],
)
def test_unmatchable_pattern_is_reported(pattern, caplog):
    Categories.parse(f"[a]\n{pattern}")
    assert f"line 2: the pattern {pattern} can never match" in caplog.text


def test_matchable_patterns_are_not_reported(rail, caplog):
    patterns = [r"/\d+\s?pm/", r"/[A-Z]{2}\d+/", r"/(?=.*\d)\w{6}/", r"/(a)\1/", r"/[^\d]+ing$/"]
    Categories.parse("\n".join(["[a]", *patterns, "either / or / both", r"/\d+\W\d+/"]))
    for path in rail.glob("categories*.txt"):
        Categories.read(path)
    assert not caplog.text


def test_backtracking_pattern_times_out(monkeypatch):
    monkeypatch.setattr("fsdialog.text.patterns.TIMEOUT_SECONDS", 0.05)
    with pytest.raises(InputError, match=r"/\(a\|aa\)\+/ exceeded its timeout"):
        find_matches(Categories.parse("[a]\n/(a|aa)+/"), "a" * 80 + "b")


def test_pattern_with_huge_repeats_is_rejected():
    with pytest.raises(InputError, match=r"line 2: .* its repeats expand to"):
        Categories.parse("[a]\n/b|((a{999}){999}){999}/")
