"""Detection of phone numbers and e-mail addresses in text."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

EMAIL_ADDRESS = "email address"
PHONE_NUMBER = "phone number"
SUBSCRIBER_DIGITS = 7  # The minimum length of a phone number that no PHONE_CUE precedes.
MIN_CUED_DIGITS = 5
MAX_CONTEXT_CHARACTERS = 30

_SPACES = "\t\u00a0\u2009\u200e\u200f\u202a\u202c\u202f\u3000"
_ASCII_FORMS = str.maketrans(
    "＋（）－．／＠‐‑‒–—−ー·" + _SPACES, "+()-./@-------." + " " * len(_SPACES)
)
_DIGIT = re.compile(r"\d")
_MAY_HAVE_CONTACT = re.compile(r"[@＠]|dot\b|at[\])]|\d(?:[\W_ー]{0,3}\d){4}", re.IGNORECASE)
# In a script without spaces, the words around a Latin address are not part of it.
_UNSPACED_RANGES = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af"
_SPACED = rf"[^\W{_UNSPACED_RANGES}]"
_TOP_LEVEL_DOMAIN = r"(?:com?|org|net|edu|gov|io|uk|es|de|fr)(?![a-z])"
_DOT = rf"\.| \. (?={_TOP_LEVEL_DOMAIN})| dot | ?[\[(]dot[\])] ?"
_AT = (
    rf"@| ?[\[(]at[\])] ?| @ | at (?!the |a )(?=(?:[\w-]{{1,64}}+ dot ){{1,3}}{_TOP_LEVEL_DOMAIN})"
)
_EMAIL = re.compile(
    "|".join(
        rf"(?<!{local})({local}{{1,64}}+(?:(?:[.+%'-]| dot ){local}{{1,64}}+){{0,8}}+)(?:{_AT})"
        rf"(?:{host}|-){{1,64}}+(?:(?:{_DOT})(?:{host}|-){{1,64}}+){{1,8}}(?<=[^\W\d])"
        for local, host in [(_SPACED, _SPACED), (f"[{_UNSPACED_RANGES}]", r"\w")]
    ),
    re.IGNORECASE,
)
_DAY, _MONTH, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:0?\d|1[0-2])", r"(?:19|20)\d\d"
_TIME = r"(?:[01]?\d|2[0-4])\.[0-5]\d"
_DAY_AND_MONTH = rf"(?:{_DAY}[./-]{_MONTH}|{_MONTH}[./-]{_DAY})"
_DATE_OR_TIME = (
    rf"(?:{_YEAR}[./-]{_MONTH}[./-]{_DAY}|{_DAY_AND_MONTH}[./-]{_YEAR}|{_TIME}(?:-{_TIME})?"
    r"|\d\d?:\d\d(?::\d\d)?(?:-\d\d?:\d\d)?|\d\d?(?:st|nd|rd|th|[ ]?[ap]m)\b)(?![./-]?\d)"
)
_NUMBER = re.compile(
    rf"""
    # Dates, times and flight numbers are consumed first, so that they join no phone number.
    {_DATE_OR_TIME} | {_DAY_AND_MONTH}[./-]\d\d(?![./-]?\d)
    | \b(?:[A-Z]{{1,3}}\d{{1,4}} | [A-Z]{{2}}\ \d{{1,4}}(?!\ \d{{3}}))\b(?![.-]\d)
    | (?P<digits>(?:\(\ ?)?(?:\+\ ?)?\(?\d++
        (?:(?:[./_-] | (?:\ [./]\ |[ ()-]{{1,3}})(?!{_DATE_OR_TIME}))\d++)*+)
    """,
    re.VERBOSE,
)
_QUANTITY = re.compile(
    rf"""
    [1-9]\d?(?:[ .]\d{{3}}){{2}} | [1-9]\d{{0,2}}(?:[ .]?\d{{3}})?[ .]?000  # amounts
    | [1-9]\d{{0,6}}\.\d\d? | [1-9]?\d\.\d+  # decimals
    | [1-9]\d{{0,3}}[05]0\ ?-\ ?[1-9]\d{{0,3}}[05]0 | {_YEAR}(?:[ /-]+{_YEAR})+  # ranges
    | (?:[01]\d|2[0-4])[0-5][05]\ ?-\ ?(?:[01]\d|2[0-4])[0-5][05]  # 24-hour times
    | {_YEAR}(?:0\d|1[0-2])[0-3]\d | {_DAY}\ {_MONTH}\ {_YEAR} | {_YEAR}\ {_MONTH}\ {_DAY}  # dates
    """,
    re.VERBOSE,
)
_CURRENCY = r"[$£€¥₹₩₽₺₫]|\b(?:usd|eur|gbp|jpy|inr|krw|idr|chf|rs|rp)\b\.?"
_QUANTITY_PREFIX = re.compile(rf"(?:{_CURRENCY}) ?$", re.IGNORECASE)
_QUANTITY_SUFFIX = re.compile(
    rf" ?(?:(?:{_CURRENCY})(?! ?\d)|[=%円元원]|(?:euro|dollar|pound|peso|peseta|yen|rupee)s?\b)",
    re.IGNORECASE,
)
PHONE_CUE = re.compile(
    r"phone|\btel\b|t[eé]l[eé]f|mobile|m[oó]vil|\bcell|\bfax|whatsapp|телефон|[電电][話话]|전화"
    r"|\b(?:call|ring|text|reach) (?:me|us|him|her|them) (?:on|at)",
    re.IGNORECASE,
)
_CUED_PREFIX = re.compile(rf"(?:{PHONE_CUE.pattern})[^\d.?!,]{{0,14}}\.? ?$", re.IGNORECASE)


class Contact(NamedTuple):
    """A character span whose `type` is EMAIL_ADDRESS or PHONE_NUMBER.

    All notations of a contact have the same `key`: `local@domain`, or a number's last digits.
    """

    start: int
    end: int
    type: str
    key: str


def find_contacts(text: str, phone_keys: Container[str] = ()) -> list[Contact]:
    """Return the contacts in `text`, sorted. `phone_keys` identifies known phone numbers."""
    if not _MAY_HAVE_CONTACT.search(text):
        return []
    text = _normalise_characters(text)
    addresses = [
        Contact(*match.span(), EMAIL_ADDRESS, _compute_address_key(match))
        for match in _EMAIL.finditer(text)
    ]
    text = _EMAIL.sub(lambda match: "@" * len(match[0]), text)
    return sorted([*addresses, *_find_phone_numbers(text, phone_keys)])


def compute_phone_key(number: str) -> str:
    return "".join(_DIGIT.findall(_normalise_characters(number)))[-SUBSCRIBER_DIGITS:]


def _compute_address_key(match: re.Match[str]) -> str:
    local_part = match[match.lastindex or 0]
    domain = "".join(filter(str.isalnum, match[0][len(local_part) :]))
    return f"{local_part}@{domain}".casefold()


def _normalise_characters(text: str) -> str:
    """Return `text` with ASCII digits and separators. Its length does not change."""
    text = text.translate(_ASCII_FORMS)
    return text if text.isascii() else _DIGIT.sub(lambda match: str(int(match[0])), text)


def _find_phone_numbers(text: str, phone_keys: Container[str]) -> Iterator[Contact]:
    for match in _NUMBER.finditer(text):
        if len(key := compute_phone_key(number := match["digits"] or "")) < MIN_CUED_DIGITS:
            continue
        start, end = match.span()
        if ")" not in number:
            start = end - len(number.lstrip("( "))
        prefix = text[max(0, start - MAX_CONTEXT_CHARACTERS) : start]
        has_unit = _QUANTITY_PREFIX.search(prefix) or _QUANTITY_SUFFIX.match(text, end)
        if has_unit and text[start] not in "0+(":
            continue
        has_phone_shape = len(key) == SUBSCRIBER_DIGITS and not _QUANTITY.fullmatch(
            text, start, end
        )
        if has_phone_shape or key in phone_keys or _CUED_PREFIX.search(prefix):
            yield Contact(start, end, PHONE_NUMBER, key)
