"""Input files for everything.py, in the formats that fsdialog reads but does not write."""

import json
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from fsdialog import Dialogue, Turn

SECONDS_PER_WORD = 0.3


def assign_turn_times(dialogues: list[Dialogue]) -> Iterator[tuple[Turn, float, float]]:
    """Yield each non-empty turn of `dialogues` with contiguous start and end times in seconds."""
    start = 0.0
    for turn in (turn for dialogue in dialogues for turn in dialogue.turns if turn.text.strip()):
        end = start + SECONDS_PER_WORD * len(turn.text.split())
        yield turn, start, end
        start = end


def format_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds, 3), 60)
    return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"


def format_vtt(dialogues: list[Dialogue]) -> Iterator[str]:
    yield "WEBVTT\n"
    for turn, start, end in assign_turn_times(dialogues):
        yield f"{format_time(start)} --> {format_time(end)}\n<v {turn.speaker}>{turn.text}\n"


def format_srt(dialogues: list[Dialogue]) -> Iterator[str]:
    for index, (turn, start, end) in enumerate(assign_turn_times(dialogues), 1):
        times = f"{format_time(start)} --> {format_time(end)}".replace(".", ",")
        yield f"{index}\n{times}\n{turn.speaker}: {turn.text}\n"


def format_whisper(dialogues: list[Dialogue]) -> Iterator[str]:
    segments = []
    for turn, start, end in assign_turn_times(dialogues):
        words = [
            {
                "word": f" {word}",
                "start": word_start,
                "end": word_start + SECONDS_PER_WORD,
                "probability": 0.9,
            }
            for word, word_start in zip(turn.text.split(), count(start, SECONDS_PER_WORD))
        ]
        fields = {"start": start, "end": end, "text": f" {turn.text}", "speaker": turn.speaker}
        segments.append({**fields, "words": words})
    yield json.dumps({"segments": segments})


def format_messages(dialogues: list[Dialogue]) -> Iterator[str]:
    for dialogue in dialogues:
        messages = [{"role": turn.speaker, "content": turn.text} for turn in dialogue.turns]
        yield json.dumps({"messages": messages})


def format_convokit(dialogues: list[Dialogue]) -> Iterator[str]:
    for dialogue in dialogues:
        for index, turn in enumerate(dialogue.turns):
            fields = {"id": f"{dialogue.id}.{index}", "conversation_id": dialogue.id}
            yield json.dumps({**fields, "speaker": turn.speaker, "text": turn.text})


def format_chat(dialogues: list[Dialogue]) -> Iterator[str]:
    yield from ("@UTF8", "@Begin")
    for turn, _, _ in assign_turn_times(dialogues):
        yield f"*{turn.speaker[:3].upper()}:\t{turn.text} ."
    yield "@End"


def format_stream(dialogues: list[Dialogue]) -> Iterator[str]:
    """Yield `dialogues` as input lines for `label --stream`, one word per line."""
    for dialogue in dialogues:
        for turn in dialogue.turns:
            yield from (f"{turn.speaker}: {word}" for word in turn.text.split())
            yield ""
        yield json.dumps({"end_dialogue": True})


READ_ONLY = {
    "talk.vtt": format_vtt,
    "talk.srt": format_srt,
    "whisper.json": format_whisper,
    "messages.jsonl": format_messages,
    "utterances.jsonl": format_convokit,
    "talk.cha": format_chat,
}


def save_lines(
    lines: Callable[[list[Dialogue]], Iterator[str]], dialogues: list[Dialogue], path: Path
) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines(dialogues)), encoding="utf-8")
    return path
