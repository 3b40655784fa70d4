"""The Praat TextGrid reader and writer, with one file per dialogue or per speaker.

Praat's long, short and chronological text formats are all one sequence of free-standing numbers
and quoted strings. Everything else in the file, such as `xmin =`, is a comment.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import BinaryIO

from fsdialog.corpus import Dialogue
from fsdialog.formats.source import Source
from fsdialog.formats.target import Target
from fsdialog.formats.tiers.layout import Interval, Tier, build_tiers
from fsdialog.formats.tiers.reading import build_turns

_STEM_AND_SPEAKER = re.compile(r"(.*)[-_.](.*)", re.DOTALL)
_MAX_DURATION_DIFFERENCE_SECONDS = 1.0
_COMMENT = r'[\s=]++|!.*+|\[[\d ]*+\]|[^\s="\d+.-][^\s="]*+'
_TOKEN = re.compile(rf'(?:{_COMMENT})*+("(?P<string>(?:[^"]++|"")*+)"|[^\s!]++|\Z)')
_TRIGRAPH = re.compile(r"""\\[A-Za-z]['"`^~,<v/o]""")
_REMEDY = "open it in Praat and choose 'Save as text file'"


class _TextGridParser:
    """A recursive-descent parser with one token of lookahead."""

    def __init__(self, text: str, source: Source) -> None:
        self._source, self._tokens = source, _TOKEN.finditer(text)
        self._token = next(self._tokens)

    def parse_grid(self) -> tuple[float, list[Tier]]:
        """Return the end time in seconds and the tiers, without their empty intervals."""
        file_type = self._token["string"] or ""
        is_chronological = file_type.startswith("Praat chronological TextGrid")
        if not (is_chronological or file_type.startswith("ooTextFile")):
            raise self._source.make_error(None, f"is not a TextGrid in a text format; {_REMEDY}")
        self._read_string()
        if self._token["string"] == "TextGrid":
            self._read_string()
        _, end = self._read_number(), self._read_number()
        tiers = []
        for _ in range(self._read_count() if self._token[1] else 0):
            tier_class = self._read_token(
                '"(IntervalTier|TextTier)"', '"IntervalTier" or "TextTier"'
            )
            tiers.append(Tier(self._read_string(), [], may_be_speech="Interval" in tier_class))
            self._read_number(), self._read_number()
            for _ in range(0 if is_chronological else self._read_count()):
                self._read_interval(tiers[-1])
        tiers_by_id = {str(id): tier for id, tier in enumerate(tiers, 1)}
        while is_chronological and (tier := tiers_by_id.get(self._token[1])):
            self._read_number()
            self._read_interval(tier)
        self._read_token("", "a tier number" if is_chronological else "the end of the file")
        return end, tiers

    def _read_interval(self, tier: Tier) -> None:
        """Append the next interval to `tier`. A point is an interval with no duration."""
        start = self._read_number()
        end = self._read_number() if tier.may_be_speech else start
        if text := self._read_string():
            tier.intervals.append(Interval(start, end, text))

    def _read_string(self) -> str:
        string = self._read_token('"(?:[^"]++|"")*+"', "a string in double quotes")
        return string[1:-1].replace('""', '"').strip()

    def _read_number(self) -> float:
        return float(self._read_token(r"[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?", "a number"))

    def _read_count(self) -> int:
        return int(self._read_token("[0-9]{1,9}", "a count"))

    def _read_token(self, pattern: str, expected: str) -> str:
        """Consume a token that matches `pattern`, or raise InputError that names `expected`."""
        token = self._token
        if not re.fullmatch(pattern, token[1]):
            actual = repr(token[1][:40]) if token[1] else "the end of the file"
            raise self._source.make_error(
                token.string.count("\n", 0, token.start(1)) + 1,
                f"is not a valid TextGrid: expected {expected}, found {actual}; check that the "
                "file is complete, each size is correct, and quotes inside a text are doubled",
            )
        self._token = next(self._tokens, token)
        return token[1]


def read(source: Source) -> Iterator[Dialogue]:
    files = [source, *source.grouped_sources]
    end_times, grids = zip(*map(_read_grid, files), strict=True)
    if (
        source.grouped_sources
        and max(end_times) - min(end_times) <= _MAX_DURATION_DIFFERENCE_SECONDS
        and all(sum(tier.may_be_speech for tier in tiers) == 1 for tiers in grids)
    ):
        names = [_STEM_AND_SPEAKER.findall(file.stem)[0] for file in files]
        joined_tiers = [
            tier._replace(name=speaker if tier.may_be_speech else tier.name, speaker=speaker)
            for (_, speaker), tiers in zip(names, grids, strict=True)
            for tier in tiers
        ]
        source.context.warn_once(
            source.name,
            "TextGrids of equal duration named DIALOGUE_SPEAKER are joined into one dialogue; "
            "if they are separate recordings, put them in separate directories",
        )
        yield source.build_dialogue(build_turns(joined_tiers, source), id=names[0][0])
        return
    for file, tiers in zip(files, grids, strict=True):
        # Praat's grids have at least one tier. `write` gives none to a dialogue with no turns.
        yield file.build_dialogue(build_turns(tiers, file) if tiers else [])


def _read_grid(source: Source) -> tuple[float, list[Tier]]:
    with source.allow_rereading():
        content = source.read_bytes()
        if content.startswith(b"ooBinaryFile"):
            raise source.make_error(None, f"is a binary Praat file; {_REMEDY}")
        # Praat saves text that is not ASCII as UTF-16 with a byte-order mark.
        is_utf16 = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        text = source.read_text("utf-16" if is_utf16 else "utf-8")
    if _TRIGRAPH.search(text):
        remedy = "choose 'Convert to Unicode' in Praat"
        source.context.warn_once(source.name, f"backslash trigraphs are not decoded; {remedy}")
    return _TextGridParser(text, source).parse_grid()


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    """Write `dialogues` to `stream` in Praat's long text format, encoded as UTF-8."""
    [dialogue] = dialogues
    tiers = build_tiers(dialogue, target)
    intervals = [interval for tier in tiers for interval in tier.intervals]
    target.omitted_counts["empty turns"] += sum(not interval.text for interval in intervals)
    grid_end = max((interval.end for interval in intervals), default=1)
    stream.write(
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0 \nxmax = {grid_end} \n'
        f"tiers? <exists> \nsize = {len(tiers)} \nitem []: \n".encode()
    )
    for tier_number, tier in enumerate(tiers, 1):
        intervals = _fill_gaps(tier.intervals, grid_end)
        stream.write(
            f"    item [{tier_number}]:\n"
            f'        class = "IntervalTier" \n'
            f"        name = {_quote_string(tier.name)} \n"
            f"        xmin = 0 \n"
            f"        xmax = {grid_end} \n"
            f"        intervals: size = {len(intervals)} \n".encode()
        )
        stream.writelines(
            f"        intervals [{interval_number}]:\n"
            f"            xmin = {start} \n"
            f"            xmax = {end} \n"
            f"            text = {_quote_string(text)} \n".encode()
            for interval_number, (start, end, text) in enumerate(intervals, 1)
        )


def _fill_gaps(intervals: list[Interval], grid_end: float) -> list[Interval]:
    """Return the disjoint `intervals` with empty intervals in the gaps from 0 to `grid_end`."""
    texts = {start: text for start, _, text in intervals}
    times = sorted({0.0, grid_end, *texts, *(interval.end for interval in intervals)})
    return [Interval(start, end, texts.get(start, "")) for start, end in pairwise(times)]


def _quote_string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
