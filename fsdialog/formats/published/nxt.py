"""The reader for NXT corpora, whose per-speaker act layers reference word layers.

The element and attribute names cover AMI, the Map Task, ICSI and NXT Switchboard.

Carletta, Evert, Heid and Kilgour (2005), The NITE XML Toolkit: Data Model and Query Language.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsdialog.corpus import Dialogue, Segment, Turn, Word
from fsdialog.formats.assembly import UNKNOWN_SPEAKER, join_utterances, parse_clock_time
from fsdialog.formats.source import Source
from fsdialog.formats.xmlfile import parse_xml

_NITE = "{http://nite.sourceforge.net/}"
_ID, _CHILD, _POINTER = f"{_NITE}id", f"{_NITE}child", f"{_NITE}pointer"
_START, _END = f"{_NITE}start", f"{_NITE}end"
_ACT_TAGS = ("dact", "move", "dialogueact", "da")
_LABEL_ATTRIBUTES = ("label", "niteType", "type")
_WORD_TAGS = ("w", "tu", "word", "punc")
_PUNCTUATION_CLASSES = (".", "CM")
"""ICSI's values of a word's `c` attribute."""
_REFERENCE = re.compile(r"([^#/\\]+)#id\(([^)]*)\)(?:\.\.id\(([^)]*)\))?")


class _ReferenceResolver:
    """A resolver of `href` references, which caches each parsed file."""

    def __init__(self, source: Source) -> None:
        self.source, self.directory = source, Path(source.path).resolve().parent
        self._documents: dict[str, tuple[list[Any], dict[str, int]]] = {}

    def resolve_link(self, link: Any, source: Source) -> list[Any]:
        """Return the elements that `link` references. A range of ids is in document order."""
        href = link.get("href", "")
        if match := _REFERENCE.fullmatch(href):
            name, start_id, end_id = match.groups()
            if name not in self._documents:
                self._documents[name] = self._parse_document(name)
            elements, indices = self._documents[name]
            if start_id in indices and indices.get(end_id or start_id, -1) >= indices[start_id]:
                return elements[indices[start_id] : indices[end_id or start_id] + 1]
        cause = f"the reference {href!r} matches no element"
        raise source.make_error(link.sourceline, f"{cause}; use files of one release of the corpus")

    def _parse_document(self, name: str) -> tuple[list[Any], dict[str, int]]:
        """Return the elements of the file `name`, and their indices by id."""
        layer = Path(name).stem.rpartition(".")[2]
        siblings = layer, layer.capitalize(), "words", "timed-units", "ontologies"
        for directory in (self.directory, *(self.directory.parent / s for s in siblings)):
            if (directory / name).exists():
                elements = list(parse_xml(self.source.make_companion(directory / name)).iter())
                return elements, {_get_id(element): n for n, element in enumerate(elements)}
        remedy = f"put it in this directory, ../{layer} or ../ontologies"
        raise self.source.make_error(None, f"the referenced file {name} is missing; {remedy}")


def read(source: Source) -> Iterator[Dialogue]:
    resolver = _ReferenceResolver(source)
    meeting = Path(source.path).name.partition(".")[0]
    utterances = _read_utterances([source, *source.grouped_sources], resolver)
    segments = {s.id: s for utterance in utterances for s in utterance.segments}
    if not any(segment.act for segment in segments.values()):
        names = ", ".join(_LABEL_ATTRIBUTES)
        source.context.warn_once(source.name, f"no act has a da-aspect pointer or one of {names}")
    pairs = _read_adjacency_pairs(resolver, meeting)
    for pair in pairs:
        if pair.get("source") in segments and (response := segments.get(pair.get("target"))):
            response.links = [
                *(response.links or ()),
                {"type": pair.get("type"), "to": pair["source"]},
            ]
    turns = join_utterances(utterances)
    yield source.build_dialogue(turns, {"adjacency_pairs": pairs} if pairs else None, meeting)


def _read_utterances(layers: list[Source], resolver: _ReferenceResolver) -> list[Turn]:
    """Return an utterance for each act of `layers`, sorted by start time or document order."""
    timed_utterances = []
    for layer in layers:
        _, *speaker = Path(layer.path).name.split(".")[:-2] or [""]
        root, time = parse_xml(layer), 0.0
        acts = list(root.iter(*_ACT_TAGS))
        for act in acts:
            name = speaker[0] if speaker else act.get("participant", UNKNOWN_SPEAKER)
            utterance = _build_utterance(act, name, resolver, layer)
            time = time if utterance.start is None else utterance.start
            timed_utterances.append((time, utterance))
        if len(root) and not acts:
            cause = f"has <{root[0].tag}> and no act element ({', '.join(_ACT_TAGS)})"
            layer.context.warn_once(layer.name, f"{cause}, so it adds no turn")
    utterances = [utterance for _, utterance in sorted(timed_utterances, key=lambda p: p[0])]
    if not utterances:
        cause = f"has no act element ({', '.join(_ACT_TAGS)})"
    elif not any(utterance.text for utterance in utterances):
        cause = f"no act has a child that is a word element ({', '.join(_WORD_TAGS)})"
    elif len(layers) > 1 and all(utterance.start is None for utterance in utterances):
        cause = "no word has a start time, so the order of the speakers' acts is unknown"
    else:
        return utterances
    remedy = "export the corpus as a table with speaker, text and act columns"
    raise layers[0].make_error(None, f"{cause}; {remedy}")


def _get_id(element: Any) -> str:
    return element.get(_ID) or element.get("id")


def _get_times(element: Any) -> tuple[float | None, float | None]:
    get_attribute = element.get
    start = parse_clock_time(
        get_attribute("starttime") or get_attribute("start") or get_attribute(_START) or ""
    )
    return start, parse_clock_time(
        get_attribute("endtime") or get_attribute("end") or get_attribute(_END) or ""
    )


def _build_utterance(act: Any, speaker: str, resolver: _ReferenceResolver, source: Source) -> Turn:
    text, words, act_start, act_end = "", [], None, None
    for child in act.iterchildren(_CHILD):
        for element in resolver.resolve_link(child, source):
            start, end = _get_times(element)
            act_start = start if act_start is None else act_start
            act_end = act_end if end is None else end
            tag, get_attribute = element.tag, element.get
            if tag in _WORD_TAGS and (
                word := (element.text or "").strip() or get_attribute("orth")
            ):
                if (
                    tag == "punc"
                    or get_attribute("punc") == "true"
                    or get_attribute("c") in _PUNCTUATION_CLASSES
                ):
                    text += word
                else:
                    text += f" {word}" if text else word
                    words.append(Word((len(text) - len(word), len(text)), start, end))
    if act_start is None and act_end is None:
        act_start, act_end = _get_times(act)
    extra = {key: value for key, value in act.items() if key not in ("id", _ID)}
    label = next((extra.pop(key) for key in _LABEL_ATTRIBUTES if key in extra), None)
    for pointer in act.iterchildren(_POINTER):
        if pointer.get("role") == "da-aspect":
            label = resolver.resolve_link(pointer, source)[0].get("name")
    segment = Segment((0, len(text)), label or None, id=_get_id(act), extra=extra or None)
    return Turn(speaker, text, [segment], start=act_start, end=act_end, words=words)


def _read_adjacency_pairs(resolver: _ReferenceResolver, meeting: str) -> list[dict[str, str]]:
    """Return the id and any type, source and target of each adjacency pair of `meeting`."""
    path = resolver.directory / f"{meeting}.adjacency-pairs.xml"
    if not path.exists():
        return []
    source = resolver.source.make_companion(path)
    pairs = []
    for element in parse_xml(source).iter("adjacency-pair"):
        pair = {"id": _get_id(element)}
        for pointer in element.iterchildren(_POINTER):
            if pointer.get("role") == "type":
                pair["type"] = resolver.resolve_link(pointer, source)[0].get("name")
            elif match := _REFERENCE.fullmatch(pointer.get("href", "")):
                pair[pointer.get("role", "")] = match[2]
        pairs.append(pair)
    return pairs
