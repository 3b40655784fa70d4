import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fsdialog
from fsdialog import Dialogue, InputError, Segment, Turn, Value
from fsdialog.api.chat import chat
from fsdialog.api.validate import validate
from fsdialog.manager import (
    ALWAYS_CONFIRM,
    Acts,
    Found,
    Needs,
    Problem,
    Statement,
    Task,
    Tier,
    Tiers,
)
from fsdialog.manager.corrections import Exchange, Utterance
from fsdialog.manager.feature_classifier import tokenise_words
from fsdialog.schemes import Scheme
from fsdialog.slot_filling.realiser import SegmentPlan
from fsdialog.slot_filling.task_lexicon import TaskLexicon
from fsdialog.text.categories import Categories

TRIP = "trains from York to Leeds on Friday"
TRIP_VALUES = {"Origin": "York", "Destination": "Leeds", "Day": "Friday"}


def list_last_acts(conversation):
    return [segment.act for segment in conversation.turns[-1].segments]


def test_query_is_filled_answered_and_closed(run_conversation):
    conversation = run_conversation("I need a train from york to leeds")
    assert conversation.turns[-1].segments[-1].frames == ("Departure_day",)
    assert "06:14" in conversation.say("friday").text
    assert conversation.state.values() == TRIP_VALUES
    assert conversation.state.get_filler("Origin").grounded
    assert "24 minutes" in conversation.say("how long does it take?").text
    conversation.say("no thanks")
    assert conversation.is_over
    with pytest.raises(InputError, match="over"):
        conversation.say("wait")


@pytest.mark.parametrize(
    ("reply", "changes"),
    [
        ("no, to Hull", {"Destination": "Hull"}),
        ("Hull, not York", {"Origin": "Hull"}),
        ("No, Lewes", {"Destination": "Lewes"}),
        ("actually make it Sunday", {"Day": "Sunday"}),
        ("no, I'm leaving from Leeds", {"Origin": "Leeds", "Destination": "York"}),
    ],
)
def test_correction_changes_only_the_mentioned_cases(run_conversation, reply, changes):
    assert run_conversation(TRIP, reply).state.values() == TRIP_VALUES | changes


def test_unspecific_objection_confirms_each_value(run_conversation):
    conversation = run_conversation(TRIP, "that's wrong")
    assert conversation.correction == "omit"
    for _ in range(3):
        if list_last_acts(conversation) == ["Confirmation"]:
            conversation.say("no" if "Leeds" in conversation.turns[-1].text else "yes")
    assert conversation.state.values() == {"Origin": "York", "Day": "Friday"}


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [
        (0.05, ["Question"]),
        (0.3, ["Confirmation"]),
        (1.0, ["Confirmation", "Answer", "Consult"]),
    ],
)
def test_recogniser_confidence_selects_the_tier(run_conversation, confidence, expected):
    conversation = run_conversation("how long does it take from York?")
    conversation.say("to Leeds", confidence)
    assert [act for act in list_last_acts(conversation) if act != "Not_understood"] == expected


def test_costly_cases_have_higher_thresholds():
    assert [Tiers().select_tier(p, False) for p in (0.05, 0.12, 0.5, 1)] == list(Tier)
    assert [Tiers().select_tier(p, True) for p in (0.05, 0.12, 0.5, 1)] == [0, 0, 1, 2]


def test_always_confirm_confirms_before_answering(run_conversation):
    assert list_last_acts(run_conversation(TRIP, tiers=ALWAYS_CONFIRM)) == ["Confirmation"]
    assert "Answer" in list_last_acts(run_conversation(TRIP, "yes", tiers=ALWAYS_CONFIRM))


def test_repaired_typo_is_confirmed_explicitly(run_conversation):
    conversation = run_conversation("how long does it take from York?", "to Edinbrugh")
    assert list_last_acts(conversation) == ["Confirmation"]
    assert "Edinburgh" in conversation.turns[-1].text


def test_transcript_preserves_the_original_text(run_conversation):
    text = "tmrw from Edinbrugh to York, no later than 5 pm"
    turn = run_conversation(text).turns[1]
    assert turn.text == text
    assert {text[slice(*value.span)] for value in turn.values} >= {"Edinbrugh", "York"}
    assert turn.segments[-1].span[1] == len(text)


def test_restart_clears_the_state_and_applies_new_values(run_conversation):
    conversation = run_conversation(TRIP, "Can we start again?")
    assert (conversation.state.values(), list_last_acts(conversation)) == ({}, ["Opening"])
    conversation = run_conversation(TRIP, "start over, I want to go from Bath to Bristol")
    assert conversation.state.values() == {"Origin": "Bath", "Destination": "Bristol"}


def get_departure_time(conversation):
    turn = conversation.turns[-1]
    return [turn.text[slice(*v.span)] for v in turn.values if v.case == "Departure_time"][-1]


def test_too_early_and_too_late_select_adjacent_departures(run_conversation):
    start = "trains from London to York on Friday at 9 am"
    assert get_departure_time(run_conversation(start, "that's too early")) == "09:30"
    assert get_departure_time(run_conversation(start, "too late")) == "08:30"
    assert (
        get_departure_time(run_conversation(start, "to Leeds instead, and a bit later")) == "09:03"
    )


def test_out_of_vocabulary_follow_up_does_not_repeat_the_answer(run_conversation):
    conversation = run_conversation(
        "how much is a single from York to Leeds?", "how much for a pensioner?"
    )
    assert "Answer" not in list_last_acts(conversation)


def test_new_value_cancels_a_dispute(run_conversation):
    conversation = run_conversation("trains from York to Leeds", "that's wrong", "on Friday")
    assert conversation.state.values() == TRIP_VALUES
    assert "Answer" in list_last_acts(conversation)


def test_query_resumes_after_disputed_value_is_accepted(run_conversation):
    conversation = run_conversation("trains from York", "that's wrong")
    assert list_last_acts(conversation) == ["Confirmation"]
    conversation.say("yes")
    assert list_last_acts(conversation) == ["Question"]


def test_new_value_does_not_accept_an_explicit_confirmation(run_conversation):
    conversation = run_conversation("trains from York", "to Edinbrugh", "on Friday at 8 am")
    assert "Answer" not in list_last_acts(conversation)


def test_bare_number_fills_a_time_but_not_a_town(run_conversation):
    assert run_conversation(TRIP, "around 2").state.values()["Departure_time"] == "2"
    assert "10" in run_conversation(TRIP, "earlier than 10").state.values().values()
    assert run_conversation(TRIP, "from one to the other").state.values() == TRIP_VALUES


def test_repeatedly_ignored_confirmation_drops_the_value(run_conversation):
    conversation = run_conversation(TRIP)
    conversation.say("leaving at 5 pm", 0.25)
    assert "Departure_time" in conversation.state.get_cases()
    conversation.say("how long does it take?")
    conversation.say("how long does it take?")
    assert "Departure_time" not in conversation.state.get_cases()


@pytest.mark.parametrize("text", ["", "zxq vbn", "???", "你好", "to Leeds " * 200])
def test_uninterpretable_input_preserves_the_state(run_conversation, text):
    conversation = run_conversation("I need a train from York")
    before = conversation.state
    conversation.say(text)
    assert list_last_acts(conversation) == ["Not_understood", "Question"]
    assert conversation.state == before


WORDS = "no|yes|not|to|from|York|Bath|Euston|back|last|later|9|0:00|99 pm|Sunday|fare|sleeper|'|²"


@settings(max_examples=25)
@given(st.lists(st.lists(st.sampled_from(WORDS.split("|")) | st.text(max_size=4)), max_size=5))
def test_arbitrary_input_produces_a_response(manager, turns):
    conversation = manager.begin()
    for words in [[TRIP], *turns]:
        assert conversation.is_over or conversation.say(" ".join(words)).text


def test_transcript_labels_are_predicted_or_synthetic(run_conversation, tmp_path):
    fsdialog.write([run_conversation(TRIP, "bye").dialogue], tmp_path / "chat.jsonl")
    [reloaded] = fsdialog.read(tmp_path / "chat.jsonl")
    assert {s.source for turn in reloaded.turns for s in turn.segments} == {"model", "synthetic"}


@pytest.mark.parametrize(
    ("words", "cases", "correction_type"),
    [
        ("To York, on Friday!", "ab", "repeat"),
        ("Friday, York", "ab", "paraphrase"),
        ("York on Friday at 9", "abc", "add"),
        ("no", "", "omit"),
        ("York at 9", "ac", "add and omit"),
    ],
)
def test_correction_types_are_classified(words, cases, correction_type):
    request = Utterance(tokenise_words("to york on friday"), values=dict.fromkeys("ab", ""))
    reply = Utterance(tokenise_words(words), values=dict.fromkeys(cases, ""))
    assert Exchange(request, Utterance(), reply).classify_correction() == correction_type


def test_every_railway_case_has_explicit_and_implicit_templates(manager):
    for case in manager.task.cases:
        move = SegmentPlan("Confirmation", facts=[(case, "x")])
        assert manager.realiser.has_template(move, True), case
        assert manager.realiser.has_template(move, False), case


def test_chat_corpus_has_no_scheme_errors(rail):
    violations = validate(rail / "chat.jsonl", scheme="basurde").to_dict()["faults"]
    assert [violation for violation in violations if violation["severity"] == "error"] == []


def test_simulated_caller_test_templates_are_not_in_training(task):
    path = Path(__file__).parents[2] / "benchmarks" / "callers.toml"
    turns = [turn for dialogue in fsdialog.read(task.corpus) for turn in dialogue.turns]
    utterances = "\n".join(
        " ".join(tokenise_words(turn.text)) for turn in turns if turn.speaker == "user"
    )
    for templates in tomllib.loads(path.read_text(encoding="utf-8"))["test"].values():
        for template in templates:
            parts = [" ".join(tokenise_words(part)) for part in re.split(r"\{\w*\}", template)]
            pattern = r" ?\w+( \w+)? ?".join(map(re.escape, parts))
            is_one_word = sum(len(part.split()) for part in parts) == 1 < len(parts)
            assert is_one_word or not re.search(f"^{pattern}$", utterances, re.MULTILINE), template


def build_pizza_dialogue(pizza, is_single_turn_query):
    def build_turn(speaker, *segments):
        result = Turn(speaker, "", [], [])
        for label, words, *value in segments:
            start, label = len(result.text), fsdialog.Label.parse(label)
            result.text += words.format(*value)
            result.segments.append(Segment((start, len(result.text)), *label))
            for case, value_start in zip(label.cases, [start + words.find("{")], strict=False):
                result.values.append(Value(case, (value_start, value_start + len(value[0]))))
            result.text += " "
        return result

    query_turns = [build_turn("guest", ("pide:Precio:Pizza", "¿Cuánto cuesta la {}?", pizza))]
    if not is_single_turn_query:
        query_turns = [
            build_turn("guest", ("pide:Precio", "¿Cuánto cuesta?")),
            build_turn("cook", ("pide:Pizza", "¿Qué pizza?")),
            build_turn("guest", ("da:Pizza:Pizza", "La {}.", pizza)),
        ]
    answer = build_turn(
        "cook", ("da:Precio:Precio", "Cuesta {}.", "9 euros"), ("más", "¿Algo más?")
    )
    ending = [
        build_turn("guest", ("adiós", "No, gracias.")),
        build_turn("cook", ("adiós", "Adiós.")),
    ]
    return Dialogue(pizza, [build_turn("cook", ("hola", "Dígame.")), *query_turns, answer, *ending])


@pytest.fixture(scope="module")
def pizza_task():
    def look_up(query):
        if "Pizza" not in query.values:
            return Needs(["Pizza"])
        if query.values["Pizza"] == "hawaiana":
            return Problem("No queda.", ["Pizza"])
        return Found([Statement("Precio", [("Precio", f"{len(query.values['Pizza'])} euros")])])

    names = Acts("hola", "adiós", "pide", "da", "comprueba", "sí", "no", "qué", "más")
    levels = dict.fromkeys(["Precio", "Pizza"], "")
    scheme = Scheme(name="pizza", acts=dict.fromkeys(names, ""), frames=levels, cases=levels)
    pizzas = ["marinara", "romana", "hawaiana", "diavola"]
    corpus = [build_pizza_dialogue(pizza, flag) for pizza in pizzas * 3 for flag in (True, False)]
    return Task(scheme, corpus, look_up, acts=names, system="cook", user="guest")


def test_custom_task_answers_queries(pizza_task):
    conversation = chat(
        replace(pizza_task, voice=pizza_task.corpus[1:2], restart=["otra vez"]), threads=1
    )
    assert conversation.say("¿Cuánto cuesta?").text == "¿Qué pizza?"
    assert conversation.say("La hawaiana.").text == "No queda. ¿Qué pizza?"
    assert conversation.say("La romana.").text.endswith("Cuesta 6 euros. ¿Algo más?")
    assert conversation.say("¡Otra vez!").text == "Dígame."


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"acts": Acts()}, "has no act 'Opening'"),
        ({"user": "user"}, "the speaker 'user'"),
        ({"system": "bot"}, "the speaker 'bot'"),
        ({"cases": ["pizza"]}, "did you mean 'Pizza'"),
        ({"look_up": lambda _: "9 euros"}, "Expected Found"),
        ({"look_up": lambda _: Needs("Pizza")}, "got `str`"),
        ({"look_up": lambda _: Needs(["pizza"])}, "among Precio, Pizza"),
        ({"look_up": lambda _: Problem("No queda.", "Pizza")}, "got `str`"),
        ({"look_up": lambda _: Found([Statement("Precio", [("Precio", 9)])])}, "got `int`"),
    ],
)
def test_invalid_task_error_names_the_cause(pizza_task, overrides, message):
    with pytest.raises(InputError, match=message):
        chat(replace(pizza_task, **overrides), threads=1).say("¿Cuánto cuesta?")


def test_chat_command_prints_state_and_exits_at_end_of_input(run):
    process = run("chat", "--show", "--threads", 1, stdin=f"{TRIP}\x1b[2J\n")
    assert (process.returncode, process.stderr) == (0, "")
    assert "Origin = York" in process.stdout
    assert "06:14" in process.stdout
    assert "\x1b" not in process.stdout


@pytest.mark.parametrize("day", ["14/02", "14.02.31", "2031-02-14", "14 May"])
def test_numeric_dates_fill_the_day(run_conversation, day):
    conversation = run_conversation(f"trains from York to Leeds on {day}")
    assert conversation.state.values() == TRIP_VALUES | {"Day": day}
    assert "Answer" in list_last_acts(conversation)


@pytest.mark.parametrize(
    "reply", ["I don't mind", "no preference", "I don't want to start again", "no need to restart"]
)
def test_no_preference_and_negated_restart_preserve_the_state(run_conversation, reply):
    conversation = run_conversation(TRIP, reply)
    assert (conversation.state.values(), conversation.correction, conversation.is_over) == (
        TRIP_VALUES,
        None,
        False,
    )
    assert "Confirmation" not in list_last_acts(conversation)


def test_every_restart_phrase_clears_the_state(run_conversation, task):
    for phrase in task.restart:
        assert run_conversation(TRIP, f"no, that's not it, {phrase}").state.values() == {}, phrase


def test_cue_words_may_contain_vowel_signs():
    turn = Turn("user", "मुझे दिल्ली", values=[Value("Town", (5, 11))])
    lexicon = TaskLexicon([Dialogue("a", [turn] * 3)], "user", Categories())
    assert lexicon.select_cued_case("मुझे ", ["Day", "Town"]) == "Town"
