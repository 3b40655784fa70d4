"""The line protocol of `label --stream`: one line of JSON output for each input line."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import msgspec

from fsdialog.corpus import MODEL
from fsdialog.errors import InputError
from fsdialog.limits import MAX_TURN_CHARACTERS
from fsdialog.streaming.hypothesis import Hypothesis
from fsdialog.streaming.stream import Stream

MAX_LINE_BYTES = 4 * MAX_TURN_CHARACTERS
_SPEAKER_LINE = re.compile(r"([^:：]{1,80})(?::\s+|:$|：\s*)(.*)", re.DOTALL)
_SYNTAX_HINT = 'write SPEAKER: words, or {"speaker": "A", "text": "words", "end_turn": false}'


class Chunk(msgspec.Struct, forbid_unknown_fields=True):
    text: str | None = None
    speaker: str | int | None = None
    end_turn: bool = False
    end_dialogue: bool = False


def generate_responses(
    source: BinaryIO, name: str, create_stream: Callable[[], Stream]
) -> Iterator[bytes]:
    """Yield a response to each line of `source`, and one more if the input ends within a turn.

    `name` identifies `source` in error messages. `create_stream` is called for each dialogue.
    """
    stream, dialogue_index = create_stream(), 0
    for line_number, line in enumerate(iter(partial(source.readline, MAX_LINE_BYTES + 1), b""), 1):
        try:
            chunk = _parse_chunk(line)
            speaker = None if chunk.speaker is None else str(chunk.speaker)
            is_empty = chunk.text is None and speaker is None
            hypotheses = [] if is_empty else stream.push(chunk.text or "", speaker)
        except InputError as error:
            raise InputError(f"{name}, line {line_number}: {error}") from error
        if chunk.end_turn or chunk.end_dialogue:
            hypotheses = [h for h in hypotheses if h.final] + stream.end_turn()
        yield _encode_response(dialogue_index, hypotheses)
        if chunk.end_dialogue:
            stream, dialogue_index = create_stream(), dialogue_index + 1
    if hypotheses := stream.end_turn():
        yield _encode_response(dialogue_index, hypotheses)


def _parse_chunk(data: bytes) -> Chunk:
    if len(data) > MAX_LINE_BYTES:
        raise InputError(
            f"the line exceeds the limit of {MAX_LINE_BYTES:,} bytes; split it into several lines"
        )
    try:
        line = data.decode("utf-8-sig").strip()
        if line.startswith("{"):
            return msgspec.json.decode(line, type=Chunk)
    except UnicodeDecodeError as error:
        raise InputError(
            f"the line is not UTF-8 text at byte {error.start}; encode the stream as UTF-8"
        ) from error
    except msgspec.DecodeError as error:
        raise InputError(f"the line is not a valid JSON chunk ({error}); {_SYNTAX_HINT}") from error
    if not line:
        return Chunk(end_turn=True)
    if "\r" in line:
        raise InputError(
            "the line contains a carriage return (U+000D); end each line with a line feed (U+000A)"
        )
    if not (match := _SPEAKER_LINE.fullmatch(line)):
        raise InputError(f"{line[:40]!r} has no speaker prefix; {_SYNTAX_HINT}")
    return Chunk(match[2], match[1].strip())


def _encode_response(dialogue_index: int, hypotheses: list[Hypothesis]) -> bytes:
    response = {"dialogue": dialogue_index, "source": MODEL, "segments": hypotheses}
    return msgspec.json.encode(response) + b"\n"
