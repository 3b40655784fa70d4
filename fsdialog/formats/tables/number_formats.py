"""Spreadsheet number formats (ECMA-376 part 1, 18.8.31), rendered in an English locale."""

import datetime
import math
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import Any

from fsdialog.formats.tables.cells import format_cell

_MAX_CODE_CHARACTERS = 255  # Excel's limit.
_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[-+]|(?<=[s\]])[.,]0+|y+|m+|d+|h+|s+|.',
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<>|[<>]=?|=)(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_PADDING = {"0": "0", "#": "", "?": ""}
"""The padding of each digit placeholder."""
_DATE_DIRECTIVES = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
_EPOCH = datetime.datetime(1899, 12, 30)
_ROUNDING = Context(prec=2000, rounding=ROUND_HALF_UP)


def format_value(value: Any, code: str) -> str:
    """Return `value` formatted with the spreadsheet number format `code`."""
    if isinstance(value, bool):
        return str(value).upper()
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:_MAX_CODE_CHARACTERS]):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if isinstance(value, int | float):
        text = _format_number(value, sections[:3]) if math.isfinite(value) else ""
    else:
        text = _format_time(value, sections[0])
    return text.strip() or format_cell(value)  # A format such as ;;; hides the value.


def get_elapsed_time(value: datetime.date | datetime.time | datetime.timedelta) -> Any:
    """Return `value` as a timedelta from the spreadsheet epoch."""
    match value:
        case datetime.datetime():
            return value - _EPOCH
        case datetime.date():
            return value - _EPOCH.date()
        case datetime.time():
            return datetime.datetime.combine(_EPOCH, value) - _EPOCH
    return value


def _get_literal(token: str) -> str:
    match token[0]:
        case '"':
            return token[1:-1]
        case "\\":
            return token[1:]
        case "_" | "*":  # Alignment padding.
            return ""
        case "[":  # A currency is [$€-407]. Colours and conditions show nothing.
            return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return token


def _format_number(value: float, sections: list[list[str]]) -> str:
    """Format `value` with the item of `sections` that matches its condition or sign."""
    conditions = [_CONDITION.search("".join(section)) for section in sections]
    if any(conditions):
        matches = (not c or _COMPARISONS[c[1]](value, float(c[2])) for c in conditions)
        index = next((index for index, is_match in enumerate(matches) if is_match), 0)
    else:
        index = 1 if value < 0 else 2 if value == 0 else 0
    tokens = sections[index if index < len(sections) else 0]
    has_explicit_sign = index == 1 and len(sections) > 1 and not any(conditions)
    sign = "-" if value < 0 and not has_explicit_sign else ""
    # Spreadsheets keep 15 significant digits. The digits of a longer id are kept too.
    general = format_cell(abs(value)) if value % 1 == 0 else f"{abs(value):.15G}"
    if not _PADDING.keys() & tokens:
        parts = (general if t.lower() in ("general", "@") else _get_literal(t) for t in tokens)
        return sign + "".join(parts)
    number = Decimal(general).scaleb(2 * tokens.count("%"))
    for index, token in enumerate(tokens):
        if token == "/" and "?" in tokens:
            return sign + _format_fraction(number, tokens[:index], tokens[index + 1 :])
        if token.lower() in ("e+", "e-"):
            exponent = number.adjusted() if number else 0
            marker = token[0] + ("-" if exponent < 0 else token[1].strip("-"))
            mantissa = _format_decimal(number.scaleb(-exponent), tokens[:index])
            return sign + mantissa + marker + _fill_integer(str(abs(exponent)), tokens[index + 1 :])
    return sign + _format_decimal(number, tokens)


def _format_decimal(number: Decimal, tokens: list[str]) -> str:
    last_digit = max((i for i, token in enumerate(tokens) if token in _PADDING), default=0)
    number = number.scaleb(-3 * tokens[last_digit:].count(","))  # A final comma means thousands.
    is_grouped = "," in tokens[:last_digit]
    tokens = [token for token in tokens if token != ","]
    point = tokens.index(".") if "." in tokens else len(tokens)
    decimal_count = sum(token in _PADDING for token in tokens[point:])
    rounded = number.quantize(Decimal(1).scaleb(-decimal_count), context=_ROUNDING)
    integer, _, decimals = format(rounded, ",f" if is_grouped else "f").partition(".")
    digits = iter(decimals.rstrip("0"))
    return _fill_integer(integer.lstrip("0"), tokens[:point]) + "".join(
        next(digits, _PADDING[t]) if t in _PADDING else _get_literal(t) for t in tokens[point:]
    )


def _fill_integer(digits: str, tokens: list[str]) -> str:
    """Fill the placeholders in `tokens` from the right with `digits`, overflowing leftwards."""
    indices = [index for index, token in enumerate(tokens) if token in _PADDING]
    parts = [_get_literal(token) for token in tokens]
    for index in reversed(indices):
        start = 0 if index == indices[0] else -1
        digits, parts[index] = digits[:start], digits[start:] or _PADDING[tokens[index]]
    return "".join(parts) + digits


def _format_fraction(number: Decimal, before: list[str], after: list[str]) -> str:
    """Format `number` as `# ?/?` or `?/8`, given the tokens `before` and `after` the slash."""
    has_integer = any(_get_literal(token) == " " for token in before)
    integer, remainder = divmod(Fraction(number), 1) if has_integer else (0, Fraction(number))
    if denominator := int("".join(filter(str.isdecimal, after)) or 0):
        numerator = round(remainder * denominator)
    else:
        limit = max(10 ** sum(token in _PADDING for token in after) - 1, 1)
        numerator, denominator = remainder.limit_denominator(limit).as_integer_ratio()
    if has_integer and numerator % denominator == 0:
        return str(integer + numerator // denominator)
    return f"{integer or ''} {numerator}/{denominator}".lstrip()


def _format_time(value: Any, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    units = [(i, code.lstrip("[")[0]) for i, code in enumerate(codes) if _is_time_code(code)]
    if not units:
        return format_cell(value)
    # Spreadsheets round to the decimals of a second that are shown, and truncate larger units.
    decimal_count = max((len(code) - 1 for code in codes if code[:2] in (".0", ",0")), default=0)
    seconds = round(get_elapsed_time(value).total_seconds(), decimal_count)
    try:
        timestamp = _EPOCH + datetime.timedelta(seconds=seconds)
    except OverflowError:
        return format_cell(value)
    hour = (timestamp.hour % 12 or 12) if {"am/pm", "a/p"} & {*codes} else timestamp.hour
    fields = {"d": timestamp.day, "h": hour, "s": timestamp.second}
    parts = [_get_literal(token) for token in tokens]
    for position, (index, unit) in enumerate(units):
        code = codes[index]
        if code.startswith("["):
            parts[index] = str(int(seconds // _UNIT_SECONDS[unit])).zfill(len(code) - 2)
        elif unit == "y" or len(code) > 2:
            parts[index] = timestamp.strftime(_DATE_DIRECTIVES.get(code[:4], "%Y"))
        else:  # m is the minute after an hour or before a second, and otherwise the month.
            neighbours = "".join(unit for _, unit in units[max(position - 1, 0) : position + 2])
            fields["m"] = timestamp.minute if re.search("hm|ms", neighbours) else timestamp.month
            parts[index] = str(fields[unit]).zfill(len(code))
    for index, code in enumerate(codes):
        if code in ("am/pm", "a/p"):
            parts[index] = tokens[index].split("/")[timestamp.hour >= 12]
        elif code[:2] in (".0", ",0"):
            parts[index] = f"{code[0]}{timestamp.microsecond:06}"[: len(code)]
    return "".join(parts)


def _is_time_code(code: str) -> bool:
    return re.fullmatch(r"[ymdhs]+|\[[hms]+\]", code) is not None
