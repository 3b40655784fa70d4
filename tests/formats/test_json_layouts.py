"""Tests of the readers for chat logs, JSON tables, ConvoKit arrays and MultiWOZ."""

import json

import pytest

from fsdialog.errors import InputError
from fsdialog.formats import read

USER = {"role": "user", "content": "Rain?"}
ANSWER = {"role": "assistant", "content": "No."}
FUNCTION = {"name": "forecast", "arguments": '{"day":1}'}
TOOL_USE = {"type": "tool_use", "id": "1", "name": "forecast", "input": {"day": 1}}
THINKING = {"type": "thinking", "thinking": "Look it up."}
ITEMS = [
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "1", **FUNCTION},
    {"type": "function_call_output", "call_id": "1", "output": '{"mm":0}'},
    {"role": "assistant", "content": [{"type": "output_text", "text": "No."}]},
]
CHAT_LOGS = {
    "openai": [
        USER,
        {"role": "assistant", "tool_calls": [{"id": "1", "function": FUNCTION}]},
        {"role": "tool", "content": '{"mm":0}'},
        ANSWER,
    ],
    "legacy function call": [
        USER,
        {"role": "assistant", "content": "", "function_call": FUNCTION},
        {"role": "function", "name": "forecast", "content": '{"mm":0}'},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
    ],
    "responses": {"input": "Rain?", "output": ITEMS},
    "responses items": [USER, *ITEMS],
    "anthropic": {
        "messages": [
            USER,
            {"role": "assistant", "content": [THINKING, TOOL_USE]},
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "content": [{"type": "text", "text": '{"mm":0}'}]}
                ],
            },
            ANSWER,
        ]
    },
    "gemini": {
        "contents": [
            {"parts": [{"text": "Rain?"}]},
            {
                "role": "model",
                "parts": [{"functionCall": {"name": "forecast", "args": {"day": 1}}}],
            },
            {"role": "user", "parts": [{"function_response": {"response": {"mm": 0}}}]},
            {"role": "assistant", "parts": [{"text": "Dry.", "thought": True}, {"text": "No."}]},
        ]
    },
    "sharegpt": {
        "conversations": [
            {"from": "user", "value": "Rain?"},
            {"from": "function_call", "value": 'forecast({"day":1})'},
            {"from": "observation", "value": '{"mm":0}'},
            {"from": "assistant", "value": "<think>Dry.</think>\nNo."},
        ]
    },
}


def save_json(saved, name, value):
    if name.endswith(".jsonl"):
        return saved(name, "\n".join(map(json.dumps, value)))
    return saved(name, json.dumps(value, indent=1))


def list_speech(dialogue):
    return [(turn.speaker, turn.text) for turn in dialogue.turns]


@pytest.mark.parametrize("file_name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("name", CHAT_LOGS)
def test_tool_calls_and_results_are_turns_of_the_tool(saved, name, file_name):
    [dialogue] = read(save_json(saved, file_name, [CHAT_LOGS[name]]))
    assert list_speech(dialogue) == [
        ("user", "Rain?"),
        ("tool", 'forecast({"day":1})'),
        ("tool", '{"mm":0}'),
        ("assistant", "No."),
    ]
    assert not any(turn.segments for turn in dialogue.turns)


def test_chat_log_preserves_all_fields(saved, caplog):
    image = {"type": "image_url", "image_url": {"url": "a.png"}}
    calls = [{"id": id, "function": FUNCTION} for id in "12"]
    messages = [
        {"role": "user", "content": [image]},
        {"role": "user", "content": [{"type": "text", "text": "What?"}, image]},
        {"role": "assistant", "content": "Wait.", "tool_calls": calls, "model": "m"},
        {"role": "assistant", "content": [THINKING, TOOL_USE]},
        {"role": "tool", "content": "", "name": "forecast"},
    ]
    [dialogue] = read(save_json(saved, "a.jsonl", messages))
    assert dialogue.extra == {"messages_without_text": [{"turn_index": 0, "message": messages[0]}]}
    assert "a message with no text is not a turn" in caplog.text
    assert [turn.extra for turn in dialogue.turns] == [
        {"content": [image]},
        {"model": "m"},
        {"tool_calls": calls[:1]},
        {"tool_calls": calls[1:]},
        messages[3],
        {"content": "", "name": "forecast"},
    ]
    assert dialogue.turns[-1].text == "(no output)"


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("keys", [("role", "content"), ("Speaker", "utterance")])
def test_rows_of_different_conversations_do_not_merge(saved, name, keys):
    rows = [{"session_id": id, keys[0]: "A", keys[1]: text} for id, text in ["1x", "2y", "1z"]]
    dialogues = read(save_json(saved, name, rows))
    assert {d.id: [t.text for t in d.turns] for d in dialogues} == {"1": ["x", "z"], "2": ["y"]}


def test_rows_keep_labels_times_and_named_columns(saved, outline):
    rows = [
        {"wer": "A", "was": "Hi", "act": "Greet", "frames": ["x", "y"], "start": 1.5, "end": 2},
        {"wer": "B", "was": "Yes", "act": None},
    ]
    path, columns = save_json(saved, "a.json", rows), {"speaker": "wer", "text": "was"}
    assert outline(path, columns=columns) == {
        "a": [("A", "Hi", [("Hi", "Greet:x,y:Nil")]), ("B", "Yes", [])]
    }
    assert next(read(path, columns=columns)).turns[0].start == 1.5
    with pytest.raises(InputError, match=r"its keys: 'wer', 'was'.*--columns"):
        list(read(path))


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([], "but no text"),
        ([{"role": "user", "content": " "}], "but no text"),
        ([USER, {"role": "user", "body": "Hi"}], r"keys \['role', 'body'\]"),
        ([USER, {"type": "human", "content": "Hi"}], r"keys \['type', 'content'\]"),
    ],
)
def test_unreadable_chat_log_is_rejected(saved, messages, message):
    with pytest.raises(InputError, match=message):
        list(read(save_json(saved, "a.json", {"messages": messages})))


@pytest.mark.parametrize("first_fields", [{"conversation_id": "c", "id": "1"}, {}])
def test_utterances_array_is_convokit_or_a_table(saved, first_fields):
    rows = [{**first_fields, "speaker": name, "text": "Hi"} for name in "AB"]
    [dialogue] = read(save_json(saved, "utterances.json", rows))
    assert list_speech(dialogue) == [("A", "Hi"), ("B", "Hi")]


def test_multiwoz_reads_acts_domains_slots_and_spans(saved, outline, tmp_path, caplog):
    turn = {"speaker": "USER", "turn_id": "0", "utterance": "Thanks. North.", "frames": []}
    dialogues = [{"dialogue_id": "d", "services": [], "turns": [turn]}]
    save_json(saved, "dev/dialogues_001.json", dialogues)
    assert outline(tmp_path) == {"d": [("USER", "Thanks. North.", [])]}
    assert "no entry in dialog_acts.json" in caplog.text
    acts = {"general-thank": [["none", "none"]], "Hotel-Inform": [["area", "north"]]}
    spans = [["Hotel-Inform", "area", "north", 8, end] for end in (13, 13, 99)]
    save_json(saved, "dialog_acts.json", {"d": {"0": {"dialog_act": acts, "span_info": spans}}})
    for directory in tmp_path, tmp_path / "dev":
        [turn] = next(read(directory)).turns
        assert [str(s.label) for s in turn.segments] == ["thank:general:Nil", "Inform:Hotel:area"]
        assert [(value.case, value.span) for value in turn.values] == [("area", (8, 13))]
    assert "outside its utterance" in caplog.text


@pytest.mark.parametrize("user_fields", [{}, {"topic": "x"}])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Model", "model"),
        (" MODEL ", "model"),
        ("model_v2", "model"),
        ("predicted", "model"),
        ("Synthetic", "synthetic"),
        ("Modeste", "Modeste"),
        ("log", "log"),
    ],
)
def test_model_source_variants_are_normalised(saved, source, expected, user_fields):
    segment, value = {"act": "A", "source": source}, {"case": "c", "span": [0, 1], "source": source}
    turn = {"speaker": "U", "text": "Hi", "segments": [segment], "values": [value]}
    path = save_json(saved, "a.jsonl", [{"id": "d", "turns": [turn], **user_fields}])
    [turn] = next(read(path)).turns
    assert turn.segments[0].source == turn.values[0].source == expected


def test_timed_rows_with_dialogue_ids_are_a_table(saved, outline):
    words = [{"word": "Hi", "start": 0.5, "end": 1.0}]
    row = {"speaker": "A", "text": "Hi", "start": 0.5, "end": 1.0, "words": words}
    path = save_json(saved, "a.json", [row | {"call": id} for id in "xy"])
    assert outline(path) == {"x": [("A", "Hi", [])], "y": [("A", "Hi", [])]}


def test_key_missing_from_first_row_is_read(saved):
    rows = [{"speaker": "A"}, {"speaker": "B", "text": "Hi"}]
    [dialogue] = read(save_json(saved, "a.json", rows))
    assert list_speech(dialogue)[-1] == ("B", "Hi")
