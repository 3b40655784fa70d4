"""Translation of chat logs to turns. Tool calls and results have the speaker `tool`.

Each tuple of keys lists the names that APIs and data sets use for one field, in order of
preference.
"""

import re
from collections import Counter
from typing import Any

import msgspec

from fsdialog.formats.jsonl.paths import JsonObject, select_value
from fsdialog.formats.records import encode_json
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import SpellingNormaliser

_TOOL_SPEAKER = "tool"
_TEXTLESS_FIELD = "messages_without_text"

_LIST_KEYS = ("messages", "conversations", "conversation", "contents", "history", "items")
_RESPONSE_KEYS = ("input", "output")
_ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_CONTENT_KEYS = ("content", "value", "parts", "text")
_CALL_KEYS = ("tool_calls", "function_call")
_FALLBACK_PATHS = "refusal audio.transcript"
_SPEECH_PATHS = f"text.value text transcript {_FALLBACK_PATHS}"
_TOOL_ROLES = {"tool", "function", "function_call", "function_response", "observation", "ipython"}
_TOOL_TYPE = re.compile(r"(tool[-_](use|result)|[-_]call(_output|_result)?)$")
_TOOL_PATHS = (
    "function custom function_call function_response tool_use tool_result "
    "executable_code code_execution_result"
)
"""The keys under which a content part nests a tool call or result."""
_ARGUMENT_PATHS = "arguments input args action code"
_RESULT_PATHS = "content output response result"
_REASONING_TYPE = re.compile("reasoning|thinking|thought")
_THINK_START, _THINK_END = "<think>", "</think>"
_NO_OUTPUT = "(no output)"
_DIALOGUE_KEY = re.compile(r"(?i)(dialog(ue)?|conv(ersation|o)?|session|thread|chat)[-_ ]?(id)?")


def find_list_keys(record: JsonObject) -> list[str]:
    """Return the keys of `record` that hold its messages, or [] if it is not a chat log."""
    for key in _LIST_KEYS + _RESPONSE_KEYS:
        items = record.get(key)
        if isinstance(items, list) and (key == "messages" or any(map(is_message, items))):
            return [key] if key in _LIST_KEYS else [k for k in _RESPONSE_KEYS if record.get(k)]
    return []


def is_message(item: Any) -> bool:
    """Return whether `item` has the keys of a chat API message rather than of a table row."""
    if not isinstance(item, dict) or "turns" in item:
        return False
    if "role" in item:
        return not item.keys().isdisjoint(("content", "parts", "refusal", *_CALL_KEYS))
    is_gemini_part = isinstance(item.get("parts"), list)
    is_event = item.get("type") == "reasoning" or (_is_tool_part(item) and "call_id" in item)
    return {"from", "value"} <= item.keys() or is_gemini_part or is_event


def group_messages(messages: list[Any]) -> list[JsonObject]:
    """Return one record for `messages`, or one for each conversation id among them."""
    keys = [key for key in messages[0] if _DIALOGUE_KEY.fullmatch(key)]
    if not keys:
        return [{"messages": messages}]
    groups: dict[str, list[Any]] = {}
    id = ""
    for message in messages:
        if isinstance(message, dict) and message.get(keys[0]) is not None:
            id = str(message[keys[0]])
        groups.setdefault(id, []).append(message)
    return [{"id": id or None, "messages": group} for id, group in groups.items()]


def translate_record(record: JsonObject, source: Source, list_keys: list[str]) -> JsonObject:
    turns: list[JsonObject] = []
    textless_messages = []
    for key in list_keys:
        items = record[key]
        if isinstance(items, str):  # The Responses API's shorthand for one message.
            items = [{"role": "user" if key == "input" else "assistant", "content": items}]
        for message in msgspec.convert(items, list[JsonObject]):
            if not (message_turns := _translate_message(message)):
                textless_messages.append({"turn_index": len(turns), "message": message})
            turns += message_turns
    speller = SpellingNormaliser(source, Counter([turn["speaker"] for turn in turns]), {})
    for turn in turns:
        turn["speaker"] = speller.respell_name("speaker", turn["speaker"])
    fields = _get_user_fields(record, list_keys, reserved=("turns", _TEXTLESS_FIELD))
    if textless_messages and turns:
        fields[_TEXTLESS_FIELD] = textless_messages
        warning = f"a message with no text is not a turn, and is stored in {_TEXTLESS_FIELD!r}"
        source.context.warn_once(source.name, warning)
    return {**fields, "id": record.get("id", record.get("conversation_id")), "turns": turns}


def _get_user_fields(
    fields: JsonObject, consumed_keys: list[str], reserved: tuple[str, ...]
) -> JsonObject:
    """Return the `fields` not in `consumed_keys`, prefixing `reserved` keys with `original_`."""
    return {
        "original_" * (k in reserved) + k: v for k, v in fields.items() if k not in consumed_keys
    }


def _translate_message(message: JsonObject) -> list[JsonObject]:
    """Return the turns of `message`, with its remaining fields stored on the first turn."""
    role_key = next((key for key in _ROLE_KEYS if key in message), "")
    if not role_key and "parts" not in message:
        if _is_tool_part(message):  # An item of the Responses API.
            fields = _get_user_fields(message, [], reserved=("speaker", "text"))
            return [fields | _build_tool_turn(message)]
        if "type" in message and (_is_reasoning(message) or "content" not in message):
            return []
    content_key = next((key for key in _CONTENT_KEYS if key in message), "")
    has_content = content_key or message.keys() & {"refusal", "audio", *_CALL_KEYS}
    if not has_content or not (role_key or content_key == "parts"):
        raise msgspec.ValidationError(
            f'a message has the keys {list(message)[:20]}, expected "role" and "content"'
        )
    role = str(msgspec.convert(message.get(role_key, "user"), str | int))
    content = message.get(content_key)
    consumed_keys = [content_key]
    turns: list[JsonObject]
    if role.casefold() in _TOOL_ROLES:
        turns = [{"speaker": _TOOL_SPEAKER, "text": _format_payload(content) or _NO_OUTPUT}]
        consumed_keys = consumed_keys if content == turns[0]["text"] else []
    else:
        turns = _translate_parts(role, content, select_value(message, _FALLBACK_PATHS))
        # A message that only calls a tool keeps its content, which may hold reasoning.
        consumed_keys = consumed_keys if turns else []
    for key in _CALL_KEYS:
        if calls := message.get(key):
            is_list = isinstance(calls, list)
            for call in msgspec.convert(calls if is_list else [calls], list[JsonObject]):
                turns.append(_build_tool_turn(call) | {key: [call] if is_list else call})
            consumed_keys.append(key)
    if turns:
        consumed_keys += [role_key] if turns[0]["speaker"] == role else []
        turns[0] = _get_user_fields(message, consumed_keys, reserved=tuple(turns[0])) | turns[0]
    return turns


def _translate_parts(role: str, content: Any, fallback_text: Any) -> list[JsonObject]:
    """Return a turn for each tool part of `content` and for each run of text parts.

    A non-text part, such as an image or reasoning, is preserved in `content`.
    """
    if isinstance(content, str) and role != "user" and content.lstrip().startswith(_THINK_START):
        reasoning, end_tag, speech = content.partition(_THINK_END)
        content = [{"type": "thinking", "thinking": reasoning + end_tag}, speech.lstrip()]
    parts = content if isinstance(content, list) else [] if content is None else [content]
    turns: list[JsonObject] = []
    retained_parts = []
    for part in msgspec.convert(parts, list[str | int | float | JsonObject]):
        if not isinstance(part, dict):
            part = {"text": str(part)}
        if _is_tool_part(part):
            turns.append(_build_tool_turn(part) | {"content": [part]})
            continue
        text = None if _is_reasoning(part) else select_value(part, _SPEECH_PATHS)
        if not isinstance(text, str) or part.keys() - {"type", "text"}:
            retained_parts += [] if part == {"text": ""} else [part]
        if isinstance(text, str) and text.strip():
            if turns and turns[-1]["speaker"] == role:
                turns[-1]["text"] += "\n" + text
            else:
                turns.append({"speaker": role, "text": text})
    if not turns and isinstance(fallback_text, str) and fallback_text.strip():
        turns.append({"speaker": role, "text": fallback_text})
    if turns and retained_parts:
        turns[0]["content"] = retained_parts + turns[0].get("content", [])
    return turns


def _is_reasoning(part: JsonObject) -> bool:
    return part.get("thought") is True or bool(_REASONING_TYPE.search(str(part.get("type"))))


def _is_tool_part(part: JsonObject) -> bool:
    is_tool_type = _TOOL_TYPE.search(str(part.get("type")))
    return bool(is_tool_type) or isinstance(select_value(part, _TOOL_PATHS), dict)


def _build_tool_turn(part: JsonObject) -> JsonObject:
    """Return a turn for the tool `part`: `name(arguments)` for a call, or a result's output."""
    nested_body = select_value(part, _TOOL_PATHS)
    body = nested_body if isinstance(nested_body, dict) else part
    arguments = select_value(body, _ARGUMENT_PATHS)
    if arguments is None and body.keys() & _RESULT_PATHS.split():
        text = _format_payload(select_value(body, _RESULT_PATHS)) or _NO_OUTPUT
    else:
        name = select_value(body, "name tool_name type") or _TOOL_SPEAKER
        text = f"{name}({_format_payload(arguments)})"
    return {"speaker": _TOOL_SPEAKER, "text": text}


def _format_payload(payload: Any) -> str:
    """Return `payload`, a tool's arguments or output, as text, or "" if it is blank."""
    match payload:
        case None:
            return ""
        case str(text) | {"type": str(), "text": str(text)}:
            return text if text.strip() else ""
        case [{"type": str()}, *_] if all(isinstance(part, dict) for part in payload):
            # The data of an image or a file is not text.
            texts = [part["text"] for part in payload if isinstance(part.get("text"), str)]
            if texts or "image" in payload[0]["type"]:
                return "\n".join(texts).strip() or f"({payload[0]['type']})"
    return encode_json(payload).decode()
