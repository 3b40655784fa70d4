"""Parsing and formatting of English dates and times."""

import re
from datetime import date, timedelta

MINUTES_PER_DAY = 24 * 60
NOON = 12 * 60
EARLIEST_MORNING = 6 * 60  # Without "am" or a leading zero, an earlier time is read as p.m.
PARTS_OF_DAY = {
    "morning": (5, 12),
    "lunchtime": (12, 14),
    "afternoon": (12, 17),
    "teatime": (16, 18),
    "evening": (17, 24),
    "tonight": (18, 24),
    "night": (20, 24),
}
_CARDINALS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
ORDINALS = {word: n for n, word in enumerate(_ORDINALS.split(), 1)} | {"thirtieth": 30}
_NUMBERS = {
    **{word: n for n, word in enumerate(_CARDINALS.split(), 1)},
    **{"thirty": 30, "forty": 40, "fifty": 50, "half": 30, "quarter": 15},
    **ORDINALS,
}
_DAY_TYPES = {"holiday": "sun", "weekend": "sat", "weekday": "mon", "working": "mon"}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_DAYS = {
    "christmas eve": "24 dec",
    "christmas day": "25 dec",
    "boxing day": "26 dec",
    "new year's eve": "31 dec",
    "new year's day": "1 jan",
    "easter monday": "sunday",
    "good friday": "sunday",
}
# Offsets in days from the day of the last answer.
RELATIVE_DAY_OFFSETS = {
    "the next day": 1,
    "the following day": 1,
    "the day after": 1,
    "the day before": -1,
    "the previous day": -1,
    "the same day": 0,
}
# Day, month and optional year, or else year, month and day.
_NUMERIC_DATE = re.compile(r"[0-9]{1,4}(\s*[/.-]\s*[0-9]{1,4}){1,2}")
_DAYS_AHEAD = {"today": 0, "tonight": 0, "now": 0, "tomorrow": 1, "the day after tomorrow": 2}


def _parse_numbers(text: str) -> list[int]:
    parts = (re.findall(r"[0-9]{1,4}|[a-z]+", word) for word in re.split(r"[\s:.]+", text))
    values = ([int(p) if p.isdigit() else _NUMBERS.get(p) for p in word] for word in parts)
    return [sum(filter(None, word)) for word in values if any(n is not None for n in word)]


def parse_time(text: str) -> int | None:
    """Return the time in `text` as minutes after midnight, or None if it is invalid."""
    text = text.lower()
    if text in ("noon", "midday", "midnight"):
        return MINUTES_PER_DAY if text == "midnight" else NOON
    numbers, words = _parse_numbers(text), re.findall(r"[a-z]+", text.replace(".", ""))
    if len(numbers) not in (1, 2):
        return None
    hour, minute = [*numbers, 0][:2]
    if hour >= 100:
        hour, minute = divmod(hour, 100)
    if {"past", "to", "half"}.intersection(words):
        hour, minute = minute, -hour if "to" in words else hour
    if hour > 24 or minute > 59:
        return None
    is_pm = bool({"pm", "afternoon", "evening"}.intersection(words))
    if is_pm or {"am", "morning"}.intersection(words):
        return hour % 12 * 60 + minute + NOON * (is_pm or hour > 12)
    time = hour * 60 + minute
    return time + NOON * (time < EARLIEST_MORNING and text[0] != "0")


def parse_day(text: str, today: date) -> date | None:
    """Return the next date that matches `text`, or None. A movable holiday maps to a Sunday."""
    text = _NAMED_DAYS.get(text.lower(), text.lower())
    if text in _DAYS_AHEAD:
        return today + timedelta(_DAYS_AHEAD[text])
    text = next(
        (weekday_name for day_type, weekday_name in _DAY_TYPES.items() if day_type in text), text
    )
    prefixes = [word[:3] for word in text.split()]
    month = next((n for n, prefix in enumerate(_MONTHS, 1) if prefix in prefixes), None)
    weekday = next((n for n, prefix in enumerate(_WEEKDAYS) if prefix in prefixes), None)
    days = (today + timedelta(offset) for offset in range(4 * 366))
    if _NUMERIC_DATE.fullmatch(text):
        fields = [int(field) for field in re.findall("[0-9]+", text)]
        day_of_month, month, *year = fields[::-1] if fields[0] > 999 else fields
        matches = (day for day in days if (day.day, day.month) == (day_of_month, month))
        return next((day for day in matches if year in ([], [day.year], [day.year % 100])), None)
    if numbers := _parse_numbers(text):
        return next((d for d in days if d.day == numbers[0] and month in (None, d.month)), None)
    return next((day for day in days if day.weekday() == weekday and day > today), None)


def format_time(time: int) -> str:
    return f"{time % MINUTES_PER_DAY // 60:02}:{time % 60:02}" + " the next day" * (
        time >= MINUTES_PER_DAY
    )


def format_duration(minutes: int) -> str:
    parts = zip(divmod(minutes, 60), ("hour", "minute"), strict=True)
    return " ".join(f"{n} {unit}{'s' * (n != 1)}" for n, unit in parts if n)


def format_list(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
