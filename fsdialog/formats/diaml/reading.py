"""The DiAML XML reader, for dialogue acts that reference the words of a TEI transcript."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import msgspec

from fsdialog.corpus import EXTRA, Dialogue, Segment
from fsdialog.corpus.functional import TurnSpan, attach_segment, merge_adjacent_spans, sort_segments
from fsdialog.formats.diaml import names
from fsdialog.formats.diaml.tei import TeiTranscript, parse_fields, parse_ids
from fsdialog.formats.source import Source
from fsdialog.formats.xmlfile import parse_xml

_ATTRIBUTE_ALIASES = {"addresse": names.ADDRESSEE} | {
    f"{a}To": a for a in names.DEPENDENCES.values()
}


def read(source: Source) -> Iterator[Dialogue]:
    root = parse_xml(source)
    transcript = TeiTranscript(root, source)
    if not transcript.turns and root.get(names.FIELDS_ATTRIBUTE) is None:
        raise source.make_error(None, "has no <u> element; add the TEI transcript to the file")
    resolve_spans = cache(transcript.resolve_spans)  # Acts of several dimensions share a target.
    spans_by_act = {act: resolve_spans(act.get("target")) for act in root.iter("{*}dialogueAct")}
    act_ids = {
        tuple(spans): id for act, spans in reversed(spans_by_act.items()) if (id := _get_id(act))
    }
    rhetorical_links = defaultdict(list)
    for link in root.iter("{*}rhetoricalLink"):
        for id, target_id in product(
            parse_ids(link.get("dact")), parse_ids(link.get("rhetoAntecedent"))
        ):
            rhetorical_links[id].append(
                {"type": names.RHETORICAL, "to": target_id, "relation": link.get("rhetoRel")}
            )

    for act, spans in spans_by_act.items():
        attributes = {_ATTRIBUTE_ALIASES.get(k, k): v for k, v in act.items() if "{" not in k}
        links = [
            {"type": link_type, **_resolve_link_target(target_id, transcript, act_ids, source)}
            for link_type, attribute in names.DEPENDENCES.items()
            for target_id in parse_ids(attributes.pop(attribute, None))
        ]
        links += rhetorical_links[act.get(names.XML_ID)]
        _add_segment(act, spans, links, attributes, transcript, source)
    sort_segments(transcript.turns)
    stored_fields = parse_fields(root, source)
    id = stored_fields.pop("id", None)
    yield source.build_dialogue(transcript.turns, stored_fields, None if id is None else str(id))


def _get_id(act: Any) -> str | None:
    id = act.get(names.XML_ID)
    return None if id and id.startswith(names.GENERATED_ID_PREFIX) else id


def _resolve_link_target(
    id: str, transcript: TeiTranscript, act_ids: dict[tuple[TurnSpan, ...], str], source: Source
) -> dict[str, Any]:
    """Return the `to` field of a link to `id`, or `spans` if no act has exactly its words."""
    element = transcript.elements_by_id.get(id)
    if element is None:
        source.context.warn_once(
            source.name, "some links reference an XML id that is undefined in the file"
        )
    elif not element.tag.endswith("dialogueAct") and (spans := transcript.resolve_spans(id)):
        if tuple(spans) not in act_ids:
            return {"spans": [list(span) for span in merge_adjacent_spans(spans, transcript.turns)]}
        id = act_ids[tuple(spans)]
    return {"to": id}


def _add_segment(
    act: Any,
    spans: list[TurnSpan],
    links: list[dict[str, Any]],
    attributes: dict[str, str],
    transcript: TeiTranscript,
    source: Source,
) -> None:
    """Add the segment of `act` to `transcript`. Unknown `attributes` become user fields."""
    target, dimension = attributes.pop("target", ""), attributes.pop("dimension", None)
    attributes.pop("sender", None)
    if names.ADDRESSEE in attributes:
        addressees = map(transcript.get_speaker_name, parse_ids(attributes[names.ADDRESSEE]))
        attributes[names.ADDRESSEE] = ", ".join(addressees)
    stored_fields = parse_fields(act, source)
    turn_index = stored_fields.pop("turn", None)
    fields = {
        "id": _get_id(act),
        "links": links or None,
        "act": attributes.pop("communicativeFunction", "").strip() or None,
        "dimension": dimension and (names.find_dimension(dimension) or dimension),
        "qualifiers": {n: attributes.pop(n) for n in names.QUALIFIERS if n in attributes} or None,
    }
    stored_fields[EXTRA] = attributes | stored_fields.get(EXTRA, {}) or None
    try:
        segment = msgspec.convert(fields | stored_fields, Segment)
    except msgspec.ValidationError as error:
        message = f"fsdialog:fields is invalid ({error}); correct it or remove it"
        raise source.make_error(act.sourceline, message) from None

    if type(turn_index) is int and 0 <= turn_index < len(transcript.turns):
        transcript.turns[turn_index].segments.append(segment)
    elif spans:
        attach_segment(segment, spans, transcript.turns)
    else:
        cause = f"the act's target {target!r} has no words"
        raise source.make_error(
            act.sourceline, f"{cause}; set it to the id of a functional segment"
        )
