"""Phone numbers and e-mail addresses of the training text are absent from generated text."""

import re
from random import Random

import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog.corpus import Dialogue, Segment, Turn, Value
from fsdialog.slot_filling.anonymiser import Anonymiser
from fsdialog.slot_filling.realiser import SegmentPlan, TemplateRealiser
from fsdialog.slot_filling.task_lexicon import TaskLexicon
from fsdialog.text.categories import Categories
from fsdialog.text.contacts import find_contacts

PHONE_NUMBERS = [
    *("07700 900123", "07700900123", "+44 (0)20 7946 0958", "(415) 555-0123", "415.555.1000"),
    *("+1-415-555-0123", "555-0123", "06 39 98 12 34", "06.39.98.12.34", "612 345 678"),
    *("030/23125 123", "0044 7700 900123", "( 020 ) 7946 - 0958", "4 1 5 5 5 5 0 1 2 3"),
    *(
        "٠٧٧٠٠ ٩٠٠١٢٣",
        "०७७००९००१२३",
        "０３－１２３４－５６７８",
        "07700\u00a0900123",
        "(+34) 612345678",
    ),
]
ADDRESSES = [
    *("orla@example.org", "o'neil.b+rail@mail.example.co.uk", "josé_1@correo.example"),
    *("orla @ example . org", "orla at example dot org", "orla[at]example.org", "иван@пример.рф"),
]
OTHER_TEXTS = [
    *("£1,250.00", "$1234567", "1.234.567 €", "1 500 000", "2500000 won", "3.1415926", "1500-2000"),
    *("2024-03-15", "15/03/2024 10:30", "15.03.24 10.30", "15 March 2024 10.30", "2019-2024"),
    *("10:30-11:45", "10.30 - 11.45", "0900-1730", "BA2490 1530", "LH 4321 15/03/2024", "20240315"),
    *(
        "٢٠٢٤/٠٣/١٥",
        "2 @ 3.50",
        "meet @orla at 5. Dot is late",
        "order 12345",
        "2@3.50",
        "look at the dot com era",
        "look at this dot here",
    ),
]
SECRETS = {
    f"07700 9004{n}{n}": f"{name}@clinic.example"
    for n, name in enumerate(["orla", "bram", "ilke"] * 3)
}
SECRET_PATTERN = r"9004(\d)\1|orla|bram|ilke|clinic"


def anonymise_text(text):
    turn = Turn("a", text)
    return Anonymiser([turn], Random(0)).anonymise_turn(turn)[0].text


def build_corpus(has_values=False):
    dialogues = []
    for index, (phone, address) in enumerate(SECRETS.items()):
        utterances = [
            ("user", "Greet", f"Hello{'!' * index}"),
            (
                "user",
                "Inform",
                f"Write to {address} or ring {phone} {'soon ' * (index % 2)}please.",
            ),
            ("clerk", "Confirm", f"So that is {phone} and {address}{'?' * (index % 3)}"),
            ("user", "Close", f"Bye{'.' * index}"),
        ]
        turns = []
        for speaker, act, text in utterances:
            spans = {"Phone": re.search(phone, text), "Email": re.search(address, text)}
            values = [Value(case, match.span()) for case, match in spans.items() if match]
            segment = Segment((0, len(text)), act, (), tuple(value.case for value in values))
            turns.append(Turn(speaker, text, [segment], values * has_values))
        dialogues.append(Dialogue(index, turns))
    return dialogues


def generate_texts(model, **options):
    dialogues = list(fsdialog.generate(model, 20, **options))
    for turn in (turn for dialogue in dialogues for turn in dialogue.turns):
        assert turn.segments[-1].span[1] == len(turn.text)
    return [" ".join(turn.text for turn in dialogue.turns) for dialogue in dialogues]


@pytest.mark.parametrize("contact", PHONE_NUMBERS + ADDRESSES)
@pytest.mark.parametrize("template", ["Use {}. Thanks", "**{}**, 5 pm", "at 10:30 {} 15/03/2024"])
def test_detected_span_covers_the_whole_contact(contact, template):
    text = template.format(contact)
    assert [text[start:end] for start, end, *_ in find_contacts(text)] == [contact]


@pytest.mark.parametrize("text", OTHER_TEXTS)
def test_prices_dates_times_and_flights_are_not_contacts(text):
    assert find_contacts(f"It is {text}.") == []


@pytest.mark.parametrize("number", PHONE_NUMBERS)
def test_anonymised_phone_number_preserves_format(number):
    invented = anonymise_text(number)
    assert invented != number
    assert re.sub(r"\d", "0", invented) == re.sub(r"\d", "0", number)
    assert [ord(c) >> 4 for c in invented] == [ord(c) >> 4 for c in number]


@pytest.mark.parametrize("address", ADDRESSES)
def test_invented_address_has_a_reserved_domain(address):
    assert re.fullmatch(
        r"请发到[\w.]+@example\.(com|org|net)谢谢", anonymise_text(f"请发到{address}谢谢")
    )


def test_notations_of_one_number_get_one_replacement():
    national, international = anonymise_text("07700 900123, +44 7700 900123").split(", ")
    assert national[1:] == international[4:] != "7700 900123"


def test_short_number_is_replaced_everywhere_after_a_cue():
    assert "48213" not in anonymise_text("My phone is 48213. Yes, 48213.")


@pytest.mark.parametrize("unit", ["1", "1 ", "a.", "a@", "a-", "a at ", "(", "a dot "])
def test_long_repetitive_text_is_scanned_in_linear_time(unit):
    assert len(find_contacts(unit * 20_000 + "@")) <= 20_000


@pytest.mark.parametrize("method", ["scenario", "mgti"])
@pytest.mark.parametrize("marking", ["none", "values", "categories"])
def test_model_and_output_have_no_training_contacts(method, marking):
    lines = ["[phone: Phone]", *SECRETS, "[address: Email]", *SECRETS.values()]
    categories = Categories.parse("\n".join(lines)) if marking == "categories" else None
    corpus = build_corpus(marking == "values")
    model = fsdialog.train(corpus, task="generate", method=method, categories=categories)
    texts = generate_texts(model)
    assert not re.search(SECRET_PATTERN, " ".join([*texts, model.to_bytes().decode("latin-1")]))
    assert all("@example." in text and "0770" in text for text in texts)
    if method == "scenario":
        assert all(len({c.key for c in find_contacts(text)}) == 2 for text in texts)
    if marking != "none":
        assert all("555-0123" in t for t in generate_texts(model, values={"Phone": "555-0123"}))


@pytest.fixture
def train_without_anonymiser(monkeypatch):
    """Return a function that trains a generator as model format 1 did."""

    def train(method, has_values):
        with monkeypatch.context() as patch:
            patch.setattr(Anonymiser, "anonymise_turn", lambda _, turn: (turn, []))
            model = fsdialog.train(build_corpus(has_values), task="generate", method=method)
        return replace(model, has_invented_contacts=False)

    return train


@pytest.mark.parametrize("method", ["scenario", "mgti"])
@pytest.mark.parametrize("has_values", [False, True])
def test_stored_contacts_are_replaced_on_output(train_without_anonymiser, method, has_values):
    model = train_without_anonymiser(method, has_values)
    assert b"clinic" in model.to_bytes()
    assert not re.search(SECRET_PATTERN, " ".join(generate_texts(model)))
    if has_values:
        assert all("555-0123" in t for t in generate_texts(model, values={"Phone": "555-0123"}))


@pytest.mark.parametrize("is_marked", [False, True])
def test_manager_templates_have_no_training_contacts(is_marked, caplog):
    corpus = build_corpus(has_values=True)
    for turn in (dialogue.turns[2] for dialogue in corpus if not is_marked):
        turn.values, turn.segments[0].cases = [], ()
    corpus[0].turns.append(Turn("clerk", "Noted?", [Segment((0, 6), "Confirm")]))
    realiser = TemplateRealiser(
        corpus, "clerk", TaskLexicon(corpus, "user", Categories()), "Confirm"
    )
    plan = SegmentPlan(
        "Confirm", facts=[("Email", "a@example.net"), ("Phone", "555-0123")] * is_marked
    )
    texts = {realiser.realise_turn([plan], Random(seed)).text.rstrip("?") for seed in range(20)}
    assert texts == {"So that is 555-0123 and a@example.net" if is_marked else "Noted"}
    assert ("skipped 9 templates" in caplog.text) != is_marked


def test_export_omits_or_refuses_stored_contacts(train_without_anonymiser, tmp_path):
    with pytest.raises(fsdialog.InputError, match="train it again"):
        fsdialog.export(train_without_anonymiser("mgti", False), tmp_path / "a.att", part="words")
    fsdialog.export(train_without_anonymiser("mgti", True), tmp_path / "a.att", part="words")
    assert not any(re.search(SECRET_PATTERN, path.read_text()) for path in tmp_path.iterdir())
