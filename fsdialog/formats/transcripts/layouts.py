"""The line patterns that start a turn in typed and exported transcripts, and layout detection."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from fsdialog.formats.assembly import UNKNOWN_SPEAKER, parse_clock_time
from fsdialog.formats.transcripts.names import is_plausible_name
from fsdialog.formats.transcripts.speakers import TranscriptLine

type NumberedLines = list[tuple[int, str]]

_SAMPLE_LINES = 2000
_SAMPLE_RUN_LINES = 50

_CLOCK = r"\d{1,3}:\d\d?(?::\d\d?)?(?:[.,]\d{1,6})?"
_MERIDIEM = r"(?:\s?[AaPp]\.?\s?[Mm]\b\.?)?"
_RANGE = rf"(?:\s?(?:-->|[-–,])\s?{_CLOCK})?"
_DATE = r"\d{1,4}\u200f?[-./]\s?\d{1,2}\u200f?[-./]\s?\d{1,4}\.?"
_TIME = rf"[\[(]?(?P<time>(?:{_DATE},?[T\s])?{_CLOCK}Z?{_MERIDIEM}){_RANGE}[\])]?"
_LATER_TIME = _TIME.replace("<time>", "<later_time>")
# Words around the clock: `klo 14.08`, `下午2:08`, `2:08 p. m.`, `2:08 in the afternoon`.
_DATE_TIME = (
    rf"(?P<timestamp>{_DATE}[,،]?\s[^\d\]]{{0,8}}\d\d?[:.]\d\d(?:[:.]\d\d)?[^-–\]:]{{0,18}}?"
    rf"|{_CLOCK}{_MERIDIEM},\s{_DATE})"
)
_NAME = r"(?P<name>(?![-–—•>#]|\*\s)[^\s:：](?:[^:：\t]|(?<=\d):(?=\d)){0,99}?)"
# Not the colon of a time, a URL, a Windows path or an emoticon.
_COLON = r"(?:\s{0,9}(?:：|:(?!\S))|(?<![\d\s]):(?![/\\:)])|:(?=[^\W\d]))"
_UTTERANCE = r"\s*+(?P<utterance>.*)"
_PREFIX = rf"(?:{_TIME}[-–\s]++)?{_NAME}(?:[-–\s]{{1,9}}{_LATER_TIME})?"

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*+m")
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_LINE_NUMBER = re.compile(r"\s*+(\d{1,6})[.)]?(?:\s++(?:(?:→|-+>|=>)\s*+)?|$)")
_TIMESTAMP = re.compile(
    rf"(?:\[({_CLOCK}){_RANGE}\]|[(#](\d+:\d\d:\d\d)(?:[-.,]\d+)?[)#]"
    rf"|^\(({_CLOCK})\):?|^(\d+:\d\d?:\d\d?(?:[.,]\d+)?){_RANGE}(?!\S))\s*"
)
_TIME_LINE = re.compile(_TIME)
_MEETING_NOTICE = (
    r"^(?:Transcribed by https://otter\.ai|.{1,100} (?:started|stopped) transcription"
    r"|.{1,100} (?:joined|left) the meeting|(?:Meeting|Transcription) ended after \d.*"
    r"|This editable transcript was computer generated.*)$"
)
_WHATSAPP_NOTICE = (
    r"^\u200e(?![+@\u202a]).*|\u200e\w+ omitted$|^<[^<>]{1,99}>$|\u200e<[^<>]{1,99}>$|^null$"
    r"|<This message was edited>$|^\u200e?\S{1,99}\.\w{3,4} \([^()]{1,40}\)$(?<=attached\))"
    r"|^(?:This message was deleted|You deleted this message|Missed (?:voice|video) call"
    r"|Se eliminó este mensaje|Eliminaste este mensaje|Diese Nachricht wurde gelöscht"
    r"|Ce message a été supprimé|Mensagem apagada|Questo messaggio è stato eliminato)\.?$"
)
_ZOOM_NOTICE = r'^(?:Reacted to ".*" with \S+|Replying to ".*"|Removed an? \S+ reaction from ".*")$'


class TranscriptLayout:
    """A `pattern` that matches a whole line that may start a turn.

    Its groups are `name`, `utterance`, `time` or `later_time`, and the turn's fields `timestamp`
    and `recipient`. `weight` scales the layout's score. With `is_certain`, every match starts a
    turn. `chat_notice` matches a chat program's system messages, as does a match without `name`.
    """

    def __init__(
        self, pattern: str, weight: float = 1, is_certain: bool = False, chat_notice: str = ""
    ) -> None:
        self.pattern, self.weight, self.is_certain = re.compile(pattern), weight, is_certain
        self.is_chat, self.notice = bool(chat_notice), re.compile(chat_notice or _MEETING_NOTICE)

    def parse_line(self, line_number: int, text: str) -> TranscriptLine:
        if not (match := self.pattern.fullmatch(text)):
            return TranscriptLine(line_number, text)
        groups = match.groupdict()
        name = groups.get("name") or ("" if self.is_chat else UNKNOWN_SPEAKER)
        utterance = groups.get("utterance") or ""
        if name.startswith("*") and not name.endswith("*"):  # Markdown: `**Ana:** hello`.
            utterance = re.sub(r"^\*+(\s+|$)", "", utterance)
        name = name if name.isascii() else " ".join(_DIRECTION_MARKS.sub("", name).split())
        name = name.strip("*").strip().removeprefix("~ ")  # WhatsApp's prefix for a non-contact.
        if name.startswith("[") and name.find("]") == len(name) - 1:
            name = name[1:-1]
        time = groups.get("time") or groups.get("later_time")
        start = parse_clock_time(time) if time else None
        if time and start is None:  # It has a date, or is a time of day such as 2:08 PM.
            groups["timestamp"] = time
        extra = {key: groups[key] for key in ("timestamp", "recipient") if groups.get(key)}
        return TranscriptLine(
            line_number, text, name, utterance, self.is_certain, start, extra or None
        )


# `Ana: text`, `[00:01] Ana: text`, Rev's `Ana (00:01):`, WhisperX's `[SPEAKER_00]: text`
COLON_LAYOUT = TranscriptLayout(rf"{_PREFIX}{_COLON}{_UTTERANCE}")
# `[Ana] text`, `(Ana) text`, IRC's `<ana> text`
BRACKET_LAYOUT = TranscriptLayout(
    rf"(?:{_TIME}\s++)?[\[(<【](?P<name>(?!{_CLOCK})[^\[\]<>】]{{1,100}}?)[\])>】]"
    rf"(?![\])])\s?(?:{_LATER_TIME}(?=\s|$))?:?{_UTTERANCE}",
    0.9,
)
_LAYOUTS = (
    COLON_LAYOUT,
    BRACKET_LAYOUT,
    # Zoom chat: `10:01:02 From Ana to Everyone:`, and the text on that line or below it
    TranscriptLayout(
        rf"{_TIME}\s++(?:From|De|Von|Da|Van)\s++(?P<name>.{{1,100}}?)"
        r"(?:\s\s?(?:[Tt]o|an|à|para|aan|a(?=\s\s?T[ou]))\s++(?![^:]{0,99}\sto\s)"
        r"(?P<recipient>[^:]{1,100}?))?"
        rf"\s{{0,2}}:(?!\S){_UTTERANCE}",
        4, True, _ZOOM_NOTICE,
    ),
    # Zoom chat of a cloud recording: `00:01:02<tab>Ana:<tab>text`
    TranscriptLayout(
        rf"{_TIME}\t(?P<name>[^\t]{{1,100}}):(?:\t|$){_UTTERANCE}", 3, True, _ZOOM_NOTICE
    ),
    # WhatsApp: `14/03/2024, 18:02 - Ana: text` or `[3/14/24, 6:02:11 PM] Ana: text`
    TranscriptLayout(
        rf"[\u200e\u200f]?\[?[\u200e\u200f]?{_DATE_TIME}(?:\]|\s[-–])\s"
        r"(?:(?P<name>(?:[^:\"“]|\"[^\":]*+\"|“[^”:]*+”){1,100}?)\s?[:：](?:\s|$))?(?P<utterance>.*)",
        3, True, _WHATSAPP_NOTICE,
    ),
    # Otter and Teams: `Ana  0:03` above the text, or only the time if the speaker is unknown
    TranscriptLayout(
        rf"{_NAME}(?<!, 20\d\d)(?:\t|\s\s)\s*+{_TIME}|(?P<later_time>(?:\d:)?\d\d?:\d\d)", 3, True
    ),
    # Zoom's saved captions: `[Ana] 10:01:02` above the text
    TranscriptLayout(rf"\[(?P<name>.{{1,100}})\]\s++{_TIME}", 3, True),
    # `Ana 0:03`, `Ana (0:03)` or Word's `00:00:03 Ana` above the text
    TranscriptLayout(rf"{_NAME}(?:\s[-–|]|,)?\s++{_TIME}", 0.9),
    TranscriptLayout(rf"{_TIME}[-–\s]++{_NAME}", 0.9),
    # Other separators, which a file may mix with colons: `Ana<tab>text`, `Ana - text`, `Q. text`
    TranscriptLayout(rf"(?!\W*\w?[.)]\t){_PREFIX}(?:{_COLON}|\s?\t){_UTTERANCE}", 0.8),
    TranscriptLayout(rf"{_PREFIX}(?:{_COLON}|\s[-–—]\s){_UTTERANCE}", 0.6),
    TranscriptLayout(rf"{_PREFIX}(?:{_COLON}|(?<=^[QA])\.?\s){_UTTERANCE}", 0.6),
    # A dash for each change of speaker: `- Ana: text`, or `- text` with no names
    TranscriptLayout(rf"(?:[-–—•*]|>>?)\s*+{_PREFIX}{_COLON}{_UTTERANCE}", 0.4),
    TranscriptLayout(rf"(?:[-–—]|>>)(?!-){_UTTERANCE}", 0),
)  # fmt: skip


def detect_layout(
    texts: Sequence[str], layouts: Sequence[TranscriptLayout] = _LAYOUTS
) -> TranscriptLayout:
    """Return the item of `layouts` that parses the most `texts` with a recurring speaker name.

    Ties go to the earlier of `layouts`. A long file is scored on evenly spaced runs of lines.
    """
    step = _SAMPLE_RUN_LINES * (1 + len(texts) // _SAMPLE_LINES)
    texts = [text for i in range(0, len(texts), step) for text in texts[i : i + _SAMPLE_RUN_LINES]]

    def compute_score(layout: TranscriptLayout) -> float:
        line_matches = list(map(layout.pattern.fullmatch, texts))
        if "utterance" not in layout.pattern.groupindex:  # The text must follow on its own line.
            line_matches = [match for match, next_match in pairwise(line_matches) if not next_match]
        matches = list(filter(None, line_matches))
        if not layout.weight:  # Any list matches, so it is the fallback and needs a majority.
            return 0.3 if 2 * len(matches) > len(texts) else 0
        counts = Counter(match["name"] for match in matches if match["name"])
        if layout.is_chat and counts.total() > 1 and layout.pattern.fullmatch(texts[0]):
            return len(texts) + layout.weight  # Messages may quote lines of any other layout.
        return layout.weight * sum(
            count if count > 1 else 0.25
            for name, count in counts.items()
            if layout.is_certain or is_plausible_name(name.strip("*[]"))
        )

    return max(layouts, key=compute_score)


def strip_line_numbers(lines: NumberedLines) -> NumberedLines:
    """Remove leading numbers from `lines`, if they ascend and precede most speaker names."""
    matches = [_LINE_NUMBER.match(text) for _, text in lines]
    values = [int(match[1]) for match in matches if match]
    if len(values) < 2 or sum(a < b for a, b in pairwise(values)) < 0.8 * (len(values) - 1):
        return lines
    stripped_lines, numbered_surplus = [], 0
    for (line_number, text), match in zip(lines, matches, strict=True):
        remainder = text[match.end() :] if match else text.lstrip()
        if (
            "\t" in remainder
            or COLON_LAYOUT.pattern.fullmatch(remainder)
            or remainder[:2] in ("Q.", "Q ")
        ):
            numbered_surplus += 1 if match else -1
        if remainder:
            stripped_lines.append((line_number, remainder))
    return stripped_lines if numbered_surplus > 0 else lines


def join_name_lines(lines: NumberedLines) -> NumberedLines:
    """Join each timestamp-only item of `lines` to an adjacent recurring speaker name.

    Older Teams exports have the name below the time, and other programs have it above.
    """
    indices = [i for i, (_, text) in enumerate(lines[:-1]) if _TIME_LINE.fullmatch(text)]
    for offset in 1, -1:
        names = {i: lines[i + offset][1] for i in indices if i + offset >= 0}
        names = {
            index: name
            for index, name in names.items()
            if len(name) <= 100 and ":" not in name and name[-1] != "." and is_plausible_name(name)
        }
        if len(set(names.values())) < len(names) >= 0.8 * len(indices):
            return [
                (line_number, f"{names[index]}\t{text}" if index in names else text)
                for index, (line_number, text) in enumerate(lines)
                if index - offset not in names
            ]
    return lines


def strip_timestamps(text: str) -> tuple[str, float | None]:
    """Return `text` without timestamps such as `[00:01:08]`, and the time of a leading one."""
    if ":" not in text:
        return text, None
    match = _TIMESTAMP.match(text)
    start = parse_clock_time(next(filter(None, match.groups()))) if match else None
    return _TIMESTAMP.sub("", text).strip(), start
