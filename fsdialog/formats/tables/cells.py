"""Parsing and formatting of one cell: text, times, check marks, placeholders and user fields."""

import datetime
import math
import re
import unicodedata
import zlib
from functools import lru_cache
from typing import Any

import msgspec

from fsdialog.corpus.model import parse_names
from fsdialog.formats.assembly import parse_clock_time
from fsdialog.formats.records import encode_json
from fsdialog.formats.spelling import compute_name_key, normalise_text

_CHECKED = re.compile(
    r"x|v|y|yes|true|1(\.0)?|ok|okay|done|checked|correct|[✓✔☑✅]"
    r"|s|s[ií]|sim|oui|j|ja|vrai|wahr|verdadero|vero|да|是|はい"
)
_UNCHECKED = re.compile(r"|n|no|false|0(\.0)?|-|☐|non|nein|não|faux|falsch|falso|нет|否")
_JSON_START = frozenset('"[{-0123456789tfn')


def parse_word_set(words: str) -> set[str]:
    return set(words.split())


PLACEHOLDER_MARKS = parse_word_set("- -- --- – — − _ / . .. ... ? ?? ???")
_PLACEHOLDER_WORDS = parse_word_set(
    "n/a n.a n\\a na #n/a #na <na> (n/a) [n/a] nan null \\n [] notapplicable notcoded uncoded "
    "(blank) tbd #value! #ref! #nv #n/d #н/д n/d k.a s/o"
)
FILLERS = {"none", "0", "0.0", "nil", "nocode", "false"}
"""Name keys that are valid codes, unless another code column of the row has a code."""


@lru_cache(maxsize=4096)
def is_placeholder(cell: str) -> bool:
    """Return whether `cell` is blank or a missing-value placeholder such as `n/a`."""
    key = compute_name_key(cell)
    return not key or key in _PLACEHOLDER_WORDS or key in PLACEHOLDER_MARKS


def format_cell(cell: Any) -> str:
    """Return the text of `cell`, a value with no number format. Times include seconds."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bool():
            return "true" if cell else "false"
        case float() if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))
        case datetime.timedelta() if cell.days > 0:  # str() gives "1 day, 1:30:00".
            hours, _, remainder = str(cell - datetime.timedelta(cell.days)).partition(":")
            return f"{cell.days * 24 + int(hours)}:{remainder}"
        case list() | tuple() | dict():
            return format_json(cell)
    return str(cell)


def format_json(value: Any) -> str:
    return encode_json(value).decode()


def parse_number(cell: str) -> float | None:
    """Parse `cell` as a finite number with a decimal point or comma; return None if invalid."""
    try:
        number = float(unicodedata.normalize("NFKC", cell).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_seconds(cell: str) -> float | None:
    """Parse `cell` (`h:mm:ss`, `m:ss` or a non-negative number) as seconds, or return None."""
    cell = unicodedata.normalize("NFKC", cell)  # East Asian input methods type full-width digits.
    seconds = parse_clock_time(cell) if ":" in cell else parse_number(cell)
    return seconds if seconds is not None and seconds >= 0 else None


def parse_check_mark(cell: str) -> bool | None:
    """Parse `cell`, a check mark or a yes/no value, as a boolean; return None if invalid."""
    word = cell.strip().casefold().removesuffix("\ufe0f")
    return True if _CHECKED.fullmatch(word) else False if _UNCHECKED.fullmatch(word) else None


def parse_name_list(cell: str) -> tuple[str, ...]:
    """Parse the frame or case names in `cell`: `a,b`, `a; b`, or a JSON or Python list."""
    cell = cell.strip()
    if cell.startswith("[") and cell.endswith("]"):
        cell = re.sub("['\"]", "", cell[1:-1])
    return parse_names(cell.replace(";", ","))


def compute_checksum(text: str) -> str:
    """Return a checksum of `text` that ignores letter case, white space and Unicode form."""
    return compute_exact_checksum(normalise_text(text))


def compute_exact_checksum(text: str) -> str:
    # The prefix stops a spreadsheet from parsing the checksum as a number.
    return f"t{zlib.crc32(text.encode(errors='replace')):08x}"


def encode_field(value: Any) -> Any:
    """Encode the JSON `value` as cell text, quoting a string only if it would decode as JSON."""
    if isinstance(value, str):
        return value if value and decode_field(value) is value else format_json(value)
    if type(value) is int and abs(value) < 10**15:
        return value
    return format_json(value)


def decode_field(cell: Any) -> Any:
    """Return the JSON value in `cell`, inverting `encode_field`."""
    if not (isinstance(cell, str) and cell[:1] in _JSON_START):
        return cell
    try:
        value = msgspec.json.decode(cell)
    except msgspec.DecodeError, RecursionError:
        return cell
    if isinstance(value, str) and value and decode_field(value) is value:
        return cell  # encode_field would not have added these quotes.
    return value if format_json(value) == cell else cell
