"""JSON and JSON Lines parsing, with errors that name the line."""

import codecs
import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from fsdialog.errors import InputError
from fsdialog.formats.records import encode_json, make_nesting_error
from fsdialog.formats.source import Source
from fsdialog.limits import MAX_DOCUMENT_BYTES, MAX_LINE_BYTES

type JsonText = tuple[int | None, bytes]
"""A line number and that line, or None and a whole file."""


def split_texts(source: Source) -> Iterator[JsonText]:
    """Yield all of `source` if it is one JSON document, and otherwise each non-blank line."""
    lines = enumerate(_read_lines(source), 1)
    line_number, first_line = next(((n, line) for n, line in lines if line.strip()), (0, b""))
    if _starts_document(first_line, source):
        content = bytearray(b"\n" * (line_number - 1) + first_line)
        for _, line in lines:
            content += line
            if len(content) > MAX_DOCUMENT_BYTES:
                raise source.make_size_limit_error()
        yield None, bytes(content)
    elif first_line:
        yield line_number, first_line
        yield from (pair for pair in lines if not pair[1].isspace())


def parse_texts(texts: Iterable[JsonText], source: Source) -> Iterator[tuple[int | None, Any]]:
    """Yield the line number and the value of each of `texts`, and reject invalid lines."""
    for line_number, content in texts:
        try:
            yield line_number, parse_json(content, source, line_number or 1)
        except InputError as error:
            if line_number is None:
                raise
            source.context.reject_record(error, content)


def parse_json(content: bytes, source: Source, start_line: int = 1) -> Any:
    """Parse `content` as JSON. NaN and Infinity, which Python and pandas write, become None."""
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            return msgspec.json.decode(content)
        except msgspec.DecodeError:  # The slower parser accepts NaN, and locates syntax errors.
            value = json.loads(content.decode().rstrip(), parse_constant=lambda _: None)
            encode_json(value)  # Raises on an unpaired surrogate.
            return value
    except UnicodeDecodeError as error:
        raise source.make_decode_error(start_line + content.count(b"\n", 0, error.start)) from None
    except UnicodeEncodeError:
        cause = "a \\u escape is an unpaired surrogate; complete it or remove it"
        raise source.make_error(start_line, cause) from None
    except json.JSONDecodeError as error:
        remedy = "correct it, or specify the format with --from"
        cause = f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        raise source.make_error(start_line + error.lineno - 1, f"{cause}; {remedy}") from None
    except ValueError:
        raise source.make_error(
            start_line,
            "an integer exceeds Python's int_max_str_digits limit; encode it as a JSON string",
        ) from None
    except RecursionError:
        raise make_nesting_error(f"{source.name}, line {start_line}") from None


def load_json(source: Source) -> Any:
    """Parse `source` as one JSON value."""
    return parse_json(source.read_text().encode(), source)


def _read_lines(source: Source) -> Iterator[bytes]:
    if source.context.encoding:
        yield from (line.encode() for line in source.read_lines())
        return
    with source.open() as stream:
        lines = iter(partial(stream.readline, MAX_LINE_BYTES), b"")
        for line_number, line in enumerate(lines, 1):
            if len(line) == MAX_LINE_BYTES:
                raise source.make_line_limit_error(line_number)
            yield line.removeprefix(codecs.BOM_UTF8) if line_number == 1 else line


def _starts_document(line: bytes, source: Source) -> bool:
    """Return whether `source`, whose first line is `line`, is one JSON value, not JSON Lines."""
    text = line.strip()
    is_jsonl = source.format.name == "jsonl"
    if text.startswith(b"["):
        return not (is_jsonl and text.endswith(b"]") and b'"turns"' not in text)
    return text == b"{" or (not is_jsonl and text.startswith(b"{") and not text.endswith(b"}"))
