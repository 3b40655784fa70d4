"""The CHAT transcript reader. Each utterance is a turn, labelled by its `%spa` tier.

MacWhinney (2000), The CHILDES Project: Tools for Analyzing Talk.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Any

from fsdialog.corpus import Dialogue, Label, Segment, Turn
from fsdialog.formats.assembly import require_speech
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import unify_unicode_forms

_LINE = re.compile(r"(@\w[^:]*):?(.*)|([*%]\w[^:\t]*):(.*)")
_MALFORMED_TIER = re.compile(r"[*%]|\S+:\s")
_BULLET = re.compile(r"\x15[^\x15]*\x15|•[^•\s]*\d•")
_BULLET_TIMES = re.compile(r"(?<!\d)(\d{1,12})_(\d{1,12})-?[\x15•]")
_REPETITION = re.compile(r"(<[^<>]*+>|(?<!\S)[^\s<>[\]]++) \[x ([1-9]\d?)\]")
_SEPARATING_MARKUP = re.compile(
    r"\[[^][]*\]|\([\d:.]+\)"  # Scoped codes such as [/] and [: target], and pauses.
    r"|(?<![^\s<])(?:&[=*{}][^\s<>]*"  # Events, and words that another speaker interposes.
    r"|0(?!\d)[^\s<>]*"  # Omitted words, and actions without speech.
    r"|\+[<\"^,+≈≋](?!\S))"  # Linkers.
    r"|[<>]"
)
_WORD_MARKUP = re.compile(
    r"(?<!\S)&[-+~]?"  # Marks a filler, a fragment or a nonword, which is spoken.
    r"|\([^()\s]*\)|↫[^↫\s]*↫"  # Omitted sounds, and repeated segments.
    r"|(?<=\S)[@$][\w:&+$]*"  # Special forms, languages and parts of speech.
    r"|[⌈⌉⌊⌋]\d?|[:^“”≠ˈˌ↑↓⇗↗→↘⇘°∆∇◉▁▔☺♋⁇∬∮§∾↻∙⁎≈≋∞≡]"  # Overlap and prosody.
)
_PUNCTUATION = re.compile(r"(?<=[^\s+/.!?\"])(,|[‡„](?!\S)|[.?!]$)")
_UNPADDED_AGE = re.compile(r"(?<=[;.])(?=\d(?!\d))")
_INTERCHANGE_PREFIX, _ACT_PREFIX = "$x:", "$i:"


def read(source: Source) -> Iterator[Dialogue]:
    headers: dict[str, list[str]] = {}
    utterances: list[tuple[str, dict[str, str]]] = []
    for line_number, name, value in _read_lines(source):
        if name == "@Begin" and utterances:
            raise source.make_error(
                line_number, "@Begin starts a second transcript; split the file"
            )
        if name.startswith("@") and not (utterances and value):
            headers.setdefault(name, []).append(value)
        elif name.startswith("*"):
            utterances.append((name[1:].strip(), {"markup": value}))
        elif utterances:  # A dependent tier, or a header such as @Comment between utterances.
            tiers = utterances[-1][1]
            tiers[name] = f"{tiers.get(name, '')} {value}".strip()
        else:
            raise source.make_error(line_number, f"tier {name} has no utterance above it; move it")
    require_speech(utterances, source, "no line has the form '*CHI:<tab>text'")
    turns = [_build_turn(speaker, tiers) for speaker, tiers in utterances]
    yield source.build_dialogue(unify_unicode_forms(turns, source), _parse_headers(headers))


def _read_lines(source: Source) -> Iterator[tuple[int, str, str]]:
    """Yield (line number, name, value) for each header and tier of `source`, unwrapped."""
    lines: list[tuple[int, str, list[str]]] = []
    for line_number, line in enumerate(source.read_text().split("\n"), 1):
        if match := _LINE.fullmatch(line.lstrip()):
            name, value = match.group(1, 2) if match[1] else match.group(3, 4)
            lines.append((line_number, name.strip(), value.split()))
        elif lines and lines[-1][1] != "@End" and not _MALFORMED_TIER.match(line):
            lines[-1][2].extend(line.split())
        elif line.strip():
            forms = "'*CHI:<tab>text', '%spa:<tab>codes' or '@Header:<tab>value'"
            raise source.make_error(line_number, f"is not a CHAT line; write it as {forms}")
    return ((line_number, name, " ".join(words)) for line_number, name, words in lines)


def _parse_headers(headers: dict[str, list[str]]) -> dict[str, Any]:
    extra: dict[str, Any] = {
        name.lower(): values[0]
        for name in ("Languages", "Date", "Location", "Situation")
        if (values := headers.get(f"@{name}")) and values[0]
    }
    if "languages" in extra:
        extra["languages"] = extra["languages"].replace(",", " ").split()
    with suppress(KeyError, ValueError):  # A date that is not DD-MMM-YYYY is kept as written.
        extra["date"] = date.strptime(extra["date"], "%d-%b-%Y").isoformat()
    ids = (value.split("|") for value in headers.get("@ID", ()))
    ages = {fields[2]: _UNPADDED_AGE.sub("0", fields[3]) for fields in ids if len(fields) > 3}
    entries = ",".join(headers.get("@Participants", ())).split(",")
    extra["participants"] = {
        code: {"name": " ".join(rest[:-1]), "role": "".join(rest[-1:]), "age": ages.get(code, "")}
        for code, *rest in filter(None, map(str.split, entries))
    }
    return extra


def _build_turn(speaker: str, tiers: dict[str, str]) -> Turn:
    markup = tiers.pop("markup")
    text = _extract_speech(markup)
    labels = [label for label in _parse_codes(tiers.get("%spa", "")) if label.act]
    span = (0, len(text)) if text and len(labels) == 1 else None
    extra = {"markup": markup, **dict(sorted(tiers.items()))}
    turn = Turn(speaker, text, [Segment(span, *label) for label in labels], extra=extra)
    if bullets := _BULLET_TIMES.findall(markup):
        turn.start, turn.end = int(bullets[0][0]) / 1000, int(bullets[-1][1]) / 1000
    return turn


def _extract_speech(markup: str) -> str:
    """Return the spoken words of `markup`, with fillers and retracings, or "" if it has none."""
    text = _BULLET.sub(" ", markup)
    if "[x " in text:
        text = _REPETITION.sub(lambda match: " ".join([match[1]] * int(match[2])), text)
    text = _WORD_MARKUP.sub("", _SEPARATING_MARKUP.sub(" ", text))
    words = _PUNCTUATION.sub(r" \1", text.strip()).split()
    return " ".join(words) if re.search(r"\w", text) else ""


def _parse_codes(tier: str) -> Iterator[Label]:
    """Yield the labels of a `%spa` `tier`.

    `$NIA:RP` and `$x:NIA $i:RP` are the act RP with the frame NIA. Further parts are cases.
    """
    codes = tier.split()
    interchanges = [code[3:] for code in codes if code.lower().startswith(_INTERCHANGE_PREFIX)]
    has_acts = any(code.lower().startswith(_ACT_PREFIX) for code in codes)
    # An act takes the interchange before it, or the one after it if the tier starts with an act.
    index = -1 if tier.lower().startswith(_INTERCHANGE_PREFIX) else 0
    for code in codes:
        prefix = code[:3].lower()
        frame, *rest = code.lstrip("$").split(":")
        if prefix == _INTERCHANGE_PREFIX:
            index += 1
            if not has_acts:
                yield Label(code[3:])
        elif rest and rest[0]:
            if prefix == _ACT_PREFIX:
                frame = interchanges[min(index, len(interchanges) - 1)] if interchanges else ""
            yield Label.from_names(
                rest[0], (frame,) if frame else (), tuple(filter(None, rest[1:]))
            )
        else:
            yield Label(frame)
