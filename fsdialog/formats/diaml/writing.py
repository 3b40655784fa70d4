"""The DiAML XML writer: DialogBank's layout, with one utterance for each turn."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec
from lxml.etree import Element, SubElement, tostring

from fsdialog.corpus import EXTRA, Dialogue, Segment
from fsdialog.corpus.functional import TurnSpan, get_turn_spans, merge_adjacent_spans
from fsdialog.corpus.links import get_links
from fsdialog.errors import InputError
from fsdialog.formats.diaml import names
from fsdialog.formats.diaml.names import XML_ID
from fsdialog.formats.diaml.word_index import WordIndex
from fsdialog.formats.target import Target

_VALID_ID = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)
"""A segment id that is valid in XML. Generated ids start with `_`, so they never collide."""


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    [dialogue] = dialogues
    for turn in dialogue.turns:
        target.omitted_counts["values"] += len(turn.values)
        target.omitted_counts["alternatives"] += len(turn.alternatives)
    try:
        root = _DiamlBuilder(dialogue).root
    except ValueError:
        raise InputError(
            f"{target.name}: dialogue {dialogue.id!r} has a control character, which is invalid in "
            "XML; remove it, or write JSONL"
        ) from None
    for element in root.iter():
        if len(element) and element.tag != "u":
            element.text = "\n"
            for child in element:
                child.tail = "\n"
    stream.write(tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n")


class _DiamlBuilder:
    """A builder whose `root` is the TEI element of `dialogue`."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._turns = dialogue.turns
        segments = [segment for turn in dialogue.turns for segment in turn.segments]
        link_spans = [
            span for s in segments for link in _get_links(s) for span in _parse_spans(link)
        ]
        self._word_index = WordIndex(dialogue, link_spans)
        counts = Counter(str(segment.id) for segment in segments if segment.id is not None)
        self._xml_ids = {
            id: id if _VALID_ID.fullmatch(id) else f"_id{index}"
            for index, (id, count) in enumerate(counts.items())
            if count == 1
        }
        self.root = Element("TEI", nsmap={"fsdialog": names.FSDIALOG_NAMESPACE})
        _set_fields(self.root, {"id": dialogue.id, **(dialogue.extra or {})})
        profile = SubElement(self.root, "profileDescr")
        text = SubElement(self.root, "text")
        timeline = SubElement(SubElement(text, "div"), "timeline", unit="s")
        SubElement(timeline, "when", {XML_ID: "_t"}, absolute="00:00:00")
        self._participant_ids: dict[str, str] = {}
        self._time_ids: dict[float, str] = {}
        self._targets: dict[tuple[int, ...], str] = {}
        self._add_turns(SubElement(text, "div"))
        self._groups = SubElement(text, "div")
        self._acts = SubElement(text, f"{{{names.DIAML}}}diaml", nsmap={None: names.DIAML})
        for index, (turn_index, segment) in enumerate(self._word_index.segments):
            self._add_act(
                self._xml_ids.get(str(segment.id), f"{names.GENERATED_ID_PREFIX}{index}"),
                turn_index,
                segment,
            )
        for seconds, id in self._time_ids.items():
            SubElement(timeline, "when", {XML_ID: id}, interval=str(seconds), since="#_t")
        for name, id in self._participant_ids.items():
            SubElement(profile, "particDescr", {XML_ID: id}, n=name).text = name

    def _add_turns(self, parent: Any) -> None:
        for index, turn in enumerate(self._turns):
            attributes = {XML_ID: f"_u{index}", f"{names.XML}space": "preserve"}
            element = SubElement(
                parent, "u", attributes, who=self._intern_participant(turn.speaker)
            )
            self._set_times_and_fields(element, turn)
            timed_words = {word.span[0]: word for word in turn.words}
            words = self._word_index.find_words([(index, 0, len(turn.text))])
            starts = [*(self._word_index.words[word][1] for word in words), len(turn.text)]
            element.text = turn.text[: starts[0]]
            for word, next_start in zip(words, starts[1:], strict=True):
                _, start, end = self._word_index.words[word]
                child = SubElement(element, "w", {XML_ID: f"_w{word}"})
                child.text, child.tail = turn.text[start:end], turn.text[end:next_start]
                if start in timed_words:
                    self._set_times_and_fields(child, timed_words[start])

    def _add_act(self, id: str, turn_index: int, segment: Segment) -> None:
        """Add the act of `segment`, with `fsdialog:fields` for what DiAML cannot express."""
        fields = msgspec.to_builtins(segment, enc_hook=str)
        act = SubElement(self._acts, f"{{{names.DIAML}}}dialogueAct", {XML_ID: id})
        act.set("sender", self._intern_participant(self._turns[turn_index].speaker))
        if isinstance(addressee := fields.get(EXTRA, {}).get(names.ADDRESSEE), str):
            act.set(names.ADDRESSEE, " ".join(map(self._intern_participant, addressee.split(", "))))
            del fields[EXTRA][names.ADDRESSEE]

        spans = get_turn_spans(segment, self._turns, turn_index)
        words = self._word_index.find_segment_words(turn_index, segment)
        if (
            words
            and merge_adjacent_spans([self._word_index.words[w] for w in words], self._turns)
            == spans
        ):
            act.set("target", self._intern_target(words))
            del fields["span"]
            fields.pop("more_spans", None)
        else:
            act.set("target", self._intern_target(words) if words else f"#_u{turn_index}")
            fields |= {"span": segment.span, "turn": turn_index}

        if segment.dimension:
            act.set("dimension", segment.dimension)
            if names.find_dimension(segment.dimension) in (None, segment.dimension):
                del fields["dimension"]
        if segment.act:
            act.set("communicativeFunction", fields.pop("act"))
        if isinstance(segment.qualifiers, dict):
            standard_qualifiers = {
                k: str(v) for k, v in segment.qualifiers.items() if k in names.QUALIFIERS
            }
            act.attrib.update(standard_qualifiers)
            if standard_qualifiers == segment.qualifiers:
                del fields["qualifiers"]
        if self._add_links(act, segment) == segment.links:
            del fields["links"]
        fields["id"] = segment.id
        defaults: dict[str, Any] = {
            "id": None if id.startswith(names.GENERATED_ID_PREFIX) else id,
            EXTRA: {},
        }
        _set_fields(act, {k: v for k, v in fields.items() if k not in defaults or v != defaults[k]})

    def _add_links(self, act: Any, segment: Segment) -> list[dict[str, Any]]:
        """Write the links of `segment`, and return them as the reader will parse them."""
        parsed_links: list[dict[str, Any]] = []
        for link in _get_links(segment):
            type_name, target_id = link.get("type"), str(link.get("to"))
            target_id = self._xml_ids.get(target_id, target_id)
            if spans := _parse_spans(link):
                reference = self._intern_target(self._word_index.find_words(spans))
                link_fields: dict[str, Any] = {"spans": [list(span) for span in spans]}
            elif link in get_links(segment) and re.fullmatch(r"[\w.-]+", target_id):
                reference, link_fields = f"#{target_id}", {"to": target_id}
            else:
                continue
            if type_name == names.RHETORICAL:
                relation = link_fields["relation"] = str(link.get("relation"))
                endpoints = {"dact": f"#{act.get(XML_ID)}", "rhetoAntecedent": reference}
                SubElement(
                    self._acts, f"{{{names.DIAML}}}rhetoricalLink", endpoints, rhetoRel=relation
                )
            else:
                type_name = type_name if type_name == names.FEEDBACK else names.FUNCTIONAL
                attribute = names.DEPENDENCES[type_name]
                act.set(attribute, f"{act.get(attribute, '')} {reference}".strip())
            parsed_links.append({"type": type_name, **link_fields})
        return parsed_links

    def _intern_target(self, words: list[int]) -> str:
        """Return a reference to the segment of `words`, which several acts may share."""
        if tuple(words) not in self._targets:
            index = len(self._targets)
            self._targets[tuple(words)] = f"#_fs{index}"
            group = SubElement(
                self._groups, "spanGrp", {XML_ID: f"_ves{index}"}, type="functionalVerbalSegment"
            )
            for word in words:
                SubElement(group, "span", {"from": f"#_w{word}"})
            feature_structure = SubElement(
                self._groups, "fs", {XML_ID: f"_fs{index}"}, type="functionalSegment"
            )
            SubElement(feature_structure, "f", name="verbalComponent", fVal=f"#_ves{index}")
        return self._targets[tuple(words)]

    def _intern_participant(self, name: str) -> str:
        return "#" + self._participant_ids.setdefault(name, f"_p{len(self._participant_ids) + 1}")

    def _set_times_and_fields(self, element: Any, record: Any) -> None:
        for name, seconds in ("start", record.start), ("end", record.end):
            if seconds is not None:
                id = self._time_ids.setdefault(seconds, f"_t{len(self._time_ids)}")
                element.set(name, f"#{id}")
        _set_fields(element, record.extra)


def _get_links(segment: Segment) -> list[dict[str, Any]]:
    links = segment.links if isinstance(segment.links, list) else []
    return [link for link in links if isinstance(link, dict)]


def _parse_spans(link: dict[str, Any]) -> list[TurnSpan]:
    try:
        return msgspec.convert(link.get("spans", []), list[TurnSpan])
    except msgspec.ValidationError:
        return []


def _set_fields(element: Any, fields: dict[str, Any] | None) -> None:
    if fields:
        element.set(names.FIELDS_ATTRIBUTE, msgspec.json.encode(fields, enc_hook=str).decode())
