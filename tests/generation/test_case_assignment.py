"""Cases are inferred for category matches in corpora that have no `values`."""

from itertools import permutations

import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.generation.training_corpus import TrainingCorpus
from fsdialog.text.categories import Categories

TOWNS = ["York", "Hull", "Bath", "New Cross"]
CATEGORIES = Categories.parse("\n".join(["[town: Origin, Destination]", *TOWNS, "Oban", "Ely"]))
BOTH_CASES = ("Destination", "Origin")


def build_turn(text, cases=BOTH_CASES):
    return Turn("user", text, [Segment((0, len(text)), "Ask", (), cases)])


def build_corpus(route, *other_turns):
    """Return a corpus from the template `route`, with {o} (origin) and {d} (destination)."""
    routes = [build_turn(route.format(o=o, d=d)) for o, d in permutations(TOWNS, 2)]
    return [Dialogue(i, [turn]) for i, turn in enumerate([*routes, *other_turns])]


def get_values(turn):
    return {value.case: turn.text[slice(*value.span)] for value in turn.values}


def infer_values(dialogues):
    mentions = TrainingCorpus(dialogues, CATEGORIES).mentions.by_turn
    return [{mention.case: mention.text for mention in group} for group in mentions]


@pytest.mark.parametrize(
    ("route", "other_turns"),
    [
        ("to {d} from {o}", [build_turn("to Ely", ("Destination",))]),
        (
            "to {d} from {o}",
            [build_turn("where from?", ("Origin",)), build_turn("where to?", ("Destination",))],
        ),
        (
            "{d}まで{o}から",
            [build_turn("Elyから", ("Origin",)), build_turn("どこまで", ("Destination",))],
        ),
        ("{o} {d}", []),
    ],
    ids=["unambiguous-match", "label-without-value", "postpositions", "header-order"],
)
def test_generator_and_labeller_infer_cases(route, other_turns):
    corpus = build_corpus(route, *other_turns)
    expected = [{"Origin": o, "Destination": d} for o, d in permutations(TOWNS, 2)]
    assert infer_values(corpus)[: len(expected)] == expected
    model = fsdialog.train(corpus, method="mgti", categories=CATEGORIES)
    [labelled] = fsdialog.label(model, Dialogue(0, [build_turn(route.format(o="Oban", d="Ely"))]))
    assert get_values(labelled.turns[0]) == {"Origin": "Oban", "Destination": "Ely"}


def test_case_is_consistent_within_a_dialogue():
    turns = [build_turn("York", ("Destination",)), build_turn("so York and Hull")]
    assert infer_values([Dialogue(0, turns)])[1] == {"Destination": "York", "Origin": "Hull"}


def test_header_order_assumption_is_reported(caplog):
    infer_values(build_corpus("{o} {d}"))
    assert "cases Origin, Destination, so their values are assumed" in caplog.text


@pytest.mark.parametrize("method", ["scenario", "mgti"])
def test_set_value_fills_its_case_on_rail_without_values(rail, method):
    corpus = [
        replace(dialogue, turns=[replace(turn, values=[]) for turn in dialogue.turns])
        for dialogue in fsdialog.read(rail / "train.jsonl")
    ]
    categories = rail / "categories.txt"
    model = fsdialog.train(corpus, task="generate", method=method, categories=categories)
    dialogues = fsdialog.generate(model, 100, values={"Destination": "Teruel"})
    text = " ".join(turn.text for dialogue in dialogues for turn in dialogue.turns)
    assert text.count("to Teruel") > 100
    assert text.count("from Teruel") < 0.05 * text.count("to Teruel")


def test_export_has_category_placeholder_if_labels_have_no_cases(tmp_path):
    corpus = [Dialogue(0, [build_turn("to York", ())])]
    model = fsdialog.train(corpus, task="generate", method="mgti", categories=CATEGORIES)
    fsdialog.export(model, tmp_path / "words.att", part="words")
    assert "[town]" in (tmp_path / "words.att").read_text()
    assert not any("York" in path.read_text() for path in tmp_path.iterdir())


def test_stream_and_turns_without_matches_are_labelled():
    corpus = build_corpus("from {o} to {d}", build_turn("to Ely", ("Destination",)))
    model = fsdialog.train(corpus, categories=CATEGORIES, threads=1)
    for turns in [], [Turn("user", "")], [build_turn("from here to there")]:
        [labelled] = fsdialog.label(model, Dialogue(0, turns))
        assert not any(turn.values for turn in labelled.turns)
    stream, text = fsdialog.stream(model), "from New_Cross to Oban"
    hypotheses = [*stream.push(text, "user"), *stream.end_turn()]
    values = {v.case: text[slice(*v.span)] for h in hypotheses if h.final for v in h.values}
    assert values == {"Origin": "New_Cross", "Destination": "Oban"}
