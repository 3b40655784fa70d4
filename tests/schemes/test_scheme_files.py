import re
from pathlib import Path

import msgspec
import pytest

from fsdialog import InputError
from fsdialog.schemes import Scheme, list_builtin_schemes, load_scheme
from fsdialog.schemes.names import find_typos


@pytest.mark.parametrize("name", list_builtin_schemes())
def test_builtin_scheme_round_trips_through_json(name):
    stored = msgspec.json.encode(load_scheme(name))
    assert msgspec.json.encode(msgspec.json.decode(stored, type=Scheme)) == stored


def test_builtin_schemes_have_the_expected_inventories():
    basurde = load_scheme("Basurde")
    assert [len(names) for names in (basurde.acts, basurde.frames, basurde.cases)] == [11, 14, 16]
    assert {rule.name[0] for rule in basurde.rules} == set("12345678")
    assert len(load_scheme("swbd-damsl").acts) == 42


def test_documentation_examples_load(scheme_file):
    pages = [Path(__file__).parents[2] / "docs" / name for name in ("schemes.md", "structure.md")]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    scheme = load_scheme(scheme_file("\n".join(re.findall(r"```toml\n(.*?)```", manual, re.S))))
    assert scheme.rules and scheme.games.kinds and scheme.dimensions and scheme.entailments


def test_groups_expand_to_descendants_and_acts_to_themselves(scheme_file):
    text = '\ufeffacts = ["a", "b", "c", "d"]\r\n[hierarchy]\r\ntop = ["a", "b"]\r\nb = ["c"]'
    scheme = load_scheme(scheme_file(text))
    assert scheme.name == "own"
    assert scheme.list_ancestors("c") == ["b", "top"]
    assert scheme.expand_groups(["top"]) == {"a", "b", "c"}
    assert scheme.expand_groups(["b", "d"]) == {"b", "d"}


ACTS = 'acts = ["Ask", "Tell"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lacks 'acts'"),
        ("acts = []", "at least one act"),
        ("acts = [1]", "expected `str`"),
        ("[acts]\nqy^d = 'x'", r"is not TOML.*line 2.*quotes"),
        (ACTS + "frame = ['x']", "line 2: a scheme has no key 'frame'; did you mean 'frames'"),
        (ACTS + "cases = ['Nil']", "reserved for the empty value"),
        (ACTS + "[[rules]]\nacts = ['Tel']", "line 3: rule 1 names 'Tel'.*did you mean 'Tell'"),
        (ACTS + "[[rules]]\n[[rules]]\nalnoe = true", r"\(number 2\).*did you mean 'alone'"),
        (ACTS + "[[rules]]\nseverity = 'fatal'", '"error" or "warning"'),
        (ACTS + "[[rules]]\nframes = ['Day']", r"add it to \[frames\]"),
        (ACTS + "[hierarchy]\nAsk = ['Tell']\nTell = ['Ask']", "its own ancestor"),
        (ACTS + "[hierarchy]\nx = ['Tell']\ny = ['Tell']", "remove it from one parent"),
        (ACTS + "[games.kinds.q]\nopen = ['Ask']\nanser = []", "did you mean 'answer'"),
        (ACTS + "[dimensions.task]\nfunctions = ['Asks']", "did you mean 'Ask'"),
        (ACTS.encode() + "# é".encode("cp1252"), "line 2: is not UTF-8"),
    ],
)
def test_invalid_scheme_error_names_the_cause(scheme_file, text, message):
    with pytest.raises(InputError, match=f"own.toml.*{message}"):
        load_scheme(scheme_file(text))


def test_unknown_scheme_error_suggests_the_nearest_name():
    with pytest.raises(InputError, match="did you mean 'basurde'"):
        load_scheme("basrude")


def test_misspelt_hierarchy_parent_logs_a_warning(scheme_file, caplog):
    load_scheme(scheme_file(ACTS + "[hierarchy]\nTelll = ['Ask']\nTells = ['Tell']"))
    assert "'Telll'" in caplog.text and "'Tells'" not in caplog.text


def test_typo_detection_ignores_distinct_codes():
    frequent_names = [
        "Question",
        "reply_y",
        "level1",
        "qy^d",
        "Speaker A",
        "Not_understood",
        "Вопрос",
    ]
    rare_names = ["Qeustion", "reply_n", "level2", "qw^d", "Speaker C", "not understood", "Вопрс"]
    assert find_typos(dict.fromkeys(frequent_names, 50) | dict.fromkeys(rare_names, 1)) == {
        "Qeustion": "Question",
        "not understood": "Not_understood",
        "Вопрс": "Вопрос",
    }
    assert find_typos({"Greet": 50, "Great": 40}) == {}
    assert find_typos({"Negación": 50, "Negacion": 40}) == {"Negacion": "Negación"}
