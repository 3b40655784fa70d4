"""Parsing of the TEI elements of a DiAML file: speakers, words, times and id references."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from fsdialog.corpus import Turn, Word
from fsdialog.corpus.functional import TurnSpan
from fsdialog.formats.assembly import UNKNOWN_SPEAKER, join_utterances, parse_clock_time, split_turn
from fsdialog.formats.diaml.names import FIELDS_ATTRIBUTE, XML, XML_ID
from fsdialog.formats.source import Source

_MIN_PAUSE_SECONDS = 0.5
"""The shortest pause at which one speaker's track is split to interleave another's."""
_SILENCE_TOKENS = ("SIL", "_")
_POINTER_ATTRIBUTES = ("fVal", "from", "to", "target")
_ID = re.compile(r"(?<![^\s,;#])[^\s,;#]+(?![^\s,;])")
"""The part of a reference after its last #."""
_SECONDS_PER_UNIT = {"ms": 0.001, "min": 60.0, "h": 3600.0}


def parse_ids(references: str | None) -> list[str]:
    return _ID.findall(references or "")


def parse_fields(element: Any, source: Source) -> dict[str, Any]:
    if (fields := element.get(FIELDS_ATTRIBUTE)) is None:
        return {}
    try:
        return msgspec.json.decode(fields, type=dict[str, Any])
    except msgspec.DecodeError, RecursionError:
        raise source.make_error(
            element.sourceline, "fsdialog:fields is not a JSON object; remove it"
        ) from None


class TeiTranscript:
    """The `turns` of the TEI document `root`, and the word spans that its ids reference."""

    def __init__(self, root: Any, source: Source) -> None:
        self._source = source
        self.elements_by_id = {key: node for node in root.iter() if (key := node.get(XML_ID))}
        self._seconds: dict[Any, float] = {}
        self._speakers: dict[str, str] = {}
        self._elements_by_word_id: dict[int, Any] = {}
        utterances = list(root.iter("{*}u"))
        self._word_elements = [w for u in utterances for w in list(u.iter("{*}w")) or [u]]
        self._indices = {element: index for index, element in enumerate(self._word_elements)}
        self.turns = list(map(self._read_utterance, utterances))
        if _are_tracks(utterances, self.turns):
            parts = [part for track in self.turns for part in _split_track(track)]
            self.turns = join_utterances(sorted(parts, key=lambda part: part.start or 0))
        self._spans = {
            self._elements_by_word_id[id(word)]: (turn_index, *word.span)
            for turn_index, turn in enumerate(self.turns)
            for word in turn.words
        }
        for turn in self.turns:
            turn.words = [word for word in turn.words if word.start is not None or word.extra]

    def get_speaker_name(self, reference: str) -> str:
        """Return the name of the participant at `reference`, or the id if there is no name."""
        id = reference.removeprefix("#")
        if id not in self._speakers and (element := self.elements_by_id.get(id)) is not None:
            self._speakers[id] = element.get("n", "".join(element.itertext()).strip() or id)
        return self._speakers.get(id, id)

    def resolve_spans(self, references: str | None) -> list[TurnSpan]:
        """Return the word spans of the segments, spans, words or utterances in `references`."""
        pending, visited = [self.elements_by_id.get(id) for id in parse_ids(references)], set()
        while pending:
            element = pending.pop()
            if element is not None and element not in visited:
                visited.add(element)
                if len(element) or element not in self._spans:
                    pending += self._get_referents(element)
        return sorted(filter(None, map(self._spans.get, visited)))

    def _get_referents(self, element: Any) -> list[Any]:
        """Return the elements that `element` contains or references."""
        attributes = dict(element.items())
        pointers = " ".join(
            [attributes[name] for name in _POINTER_ATTRIBUTES if name in attributes]
        )
        referents = list(map(self.elements_by_id.get, parse_ids(pointers)))
        if attributes.get("to") and referents and all(end in self._indices for end in referents):
            referents += self._word_elements[
                self._indices[referents[0]] : self._indices[referents[-1]]
            ]
        return [*element, *referents] if len(element) else referents

    def _read_utterance(self, element: Any) -> Turn:
        is_verbatim = element.get(f"{XML}space") == "preserve"
        pieces = [element.text or ""] if is_verbatim else [""]
        offset, words = len(pieces[0]), []
        for child in list(element.iter("{*}w")) or ([] if is_verbatim else [element]):
            text = "".join(child.itertext()) if len(child) else child.text or ""
            text = text if is_verbatim else " ".join(text.split())
            if not is_verbatim and (not text or text in _SILENCE_TOKENS):
                continue
            extra = None if child is element else parse_fields(child, self._source) or None
            words.append(
                Word((offset, offset + len(text)), *self._resolve_times(child), extra=extra)
            )
            self._elements_by_word_id[id(words[-1])] = child
            pieces.append(text + ((child.tail or "") if is_verbatim else " "))
            offset += len(pieces[-1])
        start, end = self._resolve_times(element)
        return Turn(
            self.get_speaker_name(element.get("who", UNKNOWN_SPEAKER)),
            "".join(pieces) if is_verbatim else "".join(pieces).rstrip(),
            start=start,
            end=end,
            words=words,
            extra=parse_fields(element, self._source) or None,
        )

    def _resolve_times(self, element: Any) -> tuple[float | None, float | None]:
        return self._resolve_time(element.get("start")), self._resolve_time(element.get("end"))

    def _resolve_time(self, reference: str | None) -> float | None:
        """Return the time of `reference` in seconds, memoised along its chain of `since` links."""
        if reference is None:
            return None
        steps: dict[Any, float] = {}
        when = self.elements_by_id.get(reference.removeprefix("#"))
        while when is not None and when not in self._seconds and "interval" in when.attrib:
            if when in steps:
                raise self._source.make_error(
                    when.sourceline,
                    "the <when> element has a cyclic reference; correct its since attribute",
                )
            steps[when] = self._parse_interval(when)
            when = self.elements_by_id.get(when.get("since", "").removeprefix("#"))
        seconds = self._seconds.get(when)
        if not steps and seconds is None and when is not None:
            return parse_clock_time(when.get("absolute", ""))
        for when, step in reversed(steps.items()):
            seconds = self._seconds[when] = (seconds or 0) + step
        return seconds

    def _parse_interval(self, when: Any) -> float:
        unit = _SECONDS_PER_UNIT.get(when.get("unit") or when.getparent().get("unit"), 1)
        try:
            return unit * float(when.get("interval"))
        except ValueError:
            message = f"the interval {when.get('interval')!r} is not a number; correct it"
            raise self._source.make_error(when.sourceline, message) from None


def _are_tracks(utterances: list[Any], turns: list[Turn]) -> bool:
    """Return whether `utterances` are multiple tracks, each of one speaker's timed words."""
    return (
        len({turn.speaker for turn in turns}) == len(turns) > 1
        and not any(utterance.get(f"{XML}space") for utterance in utterances)
        and all(None not in (word.start, word.end) for turn in turns for word in turn.words)
    )


def _split_track(track: Turn) -> Iterator[Turn]:
    """Split the single-speaker turn `track` into utterances at pauses between its words."""
    words = track.words
    boundaries = [
        (index, word.span[0], track.speaker)
        for index, word in enumerate(words)
        if not index or (word.start or 0) - (words[index - 1].end or 0) >= _MIN_PAUSE_SECONDS
    ]
    return split_turn(Turn(track.speaker, track.text, words=words), boundaries)
