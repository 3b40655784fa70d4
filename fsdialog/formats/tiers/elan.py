"""The reader and writer for the ELAN Annotation Format (EAF 3.0), one file per dialogue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import Any, BinaryIO
from unicodedata import normalize

from lxml.etree import Element, SubElement, tostring

from fsdialog.corpus import Dialogue
from fsdialog.formats.inline_labels import flatten_text
from fsdialog.formats.source import Source
from fsdialog.formats.target import Target
from fsdialog.formats.tiers.layout import Interval, Tier, build_tiers
from fsdialog.formats.tiers.reading import SPEECH_NAME, build_turns, compile_keywords
from fsdialog.formats.xmlfile import parse_xml

_ID_PROPERTY = "fsdialog:id"
_SCHEMA = {
    "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": (
        "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"
    )
}
_UNITS_PER_SECOND = {"milliseconds": 1000, "PAL-frames": 25, "NTSC-frames": 30000 / 1001}
_REFERENCE_NAME = compile_keywords("ref")
"""The name of a Toolbox tier of utterance ids, whose speech is on a dependent tier."""
_MAX_TIER_DEPTH = 100


def read(source: Source) -> Iterator[Dialogue]:
    root = parse_xml(source)
    try:
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(root.tag)
        tiers = _read_tiers(root, source)
    except (KeyError, ValueError) as error:
        cause = f"is not an ELAN file, or is corrupt (at {error})"
        raise source.make_error(None, f"{cause}; save it again from ELAN") from None
    if root.find("REF_LINK_SET/*") is not None:
        source.context.warn_once(source.name, "reference links (REF_LINK_SET) are not read")
    media = [element.get("MEDIA_URL") for element in root.iterfind("HEADER/MEDIA_DESCRIPTOR")]
    id = root.findtext(f"HEADER/PROPERTY[@NAME='{_ID_PROPERTY}']")
    # `write` gives no tier to a dialogue with no turns.
    turns = build_turns(tiers, source) if tiers or id is None else []
    yield source.build_dialogue(turns, {"media": media} if media else None, id)


def _read_tiers(root: Any, source: Source) -> list[Tier]:
    elements = root.findall("TIER")
    tiers_by_name = {normalize("NFC", element.attrib["TIER_ID"]): element for element in elements}
    lineages = {element: _find_lineage(element, tiers_by_name) for element in elements}
    parents_first = sorted(elements, key=lambda element: len(lineages[element]))
    slot_times = _resolve_slots(root, parents_first, source)
    vocabulary = {
        (entry.getparent().get("CV_ID"), entry.get("CVE_ID")): entry.findtext("CVE_VALUE", "")
        for entry in root.iterfind("CONTROLLED_VOCABULARY/CV_ENTRY_ML")
    }
    vocabulary_ids = {
        element.get("LINGUISTIC_TYPE_ID"): element.get("CONTROLLED_VOCABULARY_REF")
        for element in root.iterfind("LINGUISTIC_TYPE")
    }
    times: dict[str, tuple[float, float]] = {}
    tiers: dict[Any, Tier] = {}
    for element in parents_first:
        vocabulary_id = vocabulary_ids.get(element.get("LINGUISTIC_TYPE_REF"))
        intervals = []
        for annotation, start, end in _resolve_annotation_times(element, slot_times, times):
            times[annotation.get("ANNOTATION_ID")] = start, end
            text = annotation.findtext("ANNOTATION_VALUE", "").strip()
            text = text or vocabulary.get((vocabulary_id, annotation.get("CVE_REF")), "")
            intervals.append(Interval(start, end, text))
        intervals.sort(key=lambda interval: interval.start)
        name, root_tier = element.get("TIER_ID"), lineages[element][-1]
        speaker = root_tier.get("PARTICIPANT", "").strip()
        is_reference = _REFERENCE_NAME.search(root_tier.get("TIER_ID")) and any(
            SPEECH_NAME.search(other.get("TIER_ID")) and lineage[1:] == [root_tier]
            for other, lineage in lineages.items()
        )
        may_be_speech = bool(SPEECH_NAME.search(name)) if is_reference else element is root_tier
        if element is not root_tier and not speaker:
            speaker = root_tier.get("TIER_ID")
            speaker = (is_reference and _REFERENCE_NAME.sub("", speaker)) or speaker
        tiers[element] = Tier(name, intervals, speaker or None, may_be_speech and not vocabulary_id)
    return [tiers[element] for element in elements]


def _find_lineage(tier: Any, tiers_by_name: dict[str, Any]) -> list[Any]:
    """Return `tier` followed by its ancestors, nearest first."""
    lineage = [tier]
    while (
        parent := tiers_by_name.get(normalize("NFC", lineage[-1].get("PARENT_REF", "")))
    ) is not None:
        if len(lineage) == _MAX_TIER_DEPTH:
            raise ValueError(f"the cyclic PARENT_REF of {tier.get('TIER_ID')!r}")
        lineage.append(parent)
    return lineage


def _resolve_slots(root: Any, parents_first: list[Any], source: Source) -> dict[str, float]:
    """Return the time in seconds of every time slot in `root`, interpolating unaligned slots."""
    units = next(iter(root.xpath("HEADER/@TIME_UNITS")), "milliseconds")
    values = {s.get("TIME_SLOT_ID"): s.get("TIME_VALUE") for s in root.iterfind("TIME_ORDER/*")}
    times = {id: float(value) / _UNITS_PER_SECOND[units] for id, value in values.items() if value}
    # A time subdivision is a chain of annotations between the two slots of their parent.
    for tier in parents_first if len(times) < len(values) else ():
        annotations = tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION")
        successors = {a.get("TIME_SLOT_REF1"): a.get("TIME_SLOT_REF2") for a in annotations}
        for slot in [slot for slot in successors if slot in times]:
            chain = [slot, successors.pop(slot)]
            while chain[-1] not in times and chain[-1] in successors:
                chain.append(successors.pop(chain[-1]))
            if chain[-1] in times:
                _interpolate_times(chain, times, times[slot], times[chain[-1]])
    if len(times) < len(values):
        source.context.warn_once(
            source.name, "unaligned slots have times interpolated from TIME_ORDER"
        )
        anchors = {0: 0.0} | {i: times[slot] for i, slot in enumerate(values, 1) if slot in times}
        # Slots after the last aligned one are a millisecond apart.
        anchors[len(values) + 1] = anchors[max(anchors)] + (len(values) + 1 - max(anchors)) / 1000
        slots = ["", *values, ""]
        for left, right in pairwise(anchors):
            _interpolate_times(slots[left : right + 1], times, anchors[left], anchors[right])
    return times


def _interpolate_times(slots: list[str], times: dict[str, float], start: float, end: float) -> None:
    """Set `times` of the inner `slots` by linear interpolation from `start` to `end`."""
    for index, slot in enumerate(slots[1:-1], 1):
        times[slot] = start + (end - start) * index / (len(slots) - 1)


def _resolve_annotation_times(
    tier: Any, slot_times: dict[str, float], annotation_times: dict[str, tuple[float, float]]
) -> Iterator[tuple[Any, float, float]]:
    """Yield each annotation of `tier` with its times. References subdivide the parent interval."""
    children = defaultdict(list)
    for annotation in tier.iterfind("ANNOTATION/*"):
        if parent_id := annotation.get("ANNOTATION_REF"):
            children[parent_id].append(annotation)
        else:
            start, end = (slot_times[annotation.attrib[f"TIME_SLOT_REF{n}"]] for n in (1, 2))
            yield annotation, start, end
    for parent_id, siblings in children.items():
        start, end = annotation_times[parent_id]
        step = (end - start) / len(siblings)
        boundaries = pairwise([*(start + step * index for index in range(len(siblings))), end])
        for annotation, (left, right) in zip(_sort_siblings(siblings), boundaries, strict=True):
            yield annotation, left, right


def _sort_siblings(siblings: list[Any]) -> list[Any]:
    """Sort `siblings` by PREVIOUS_ANNOTATION, or keep their order if it is not a single chain."""
    successors = {annotation.get("PREVIOUS_ANNOTATION"): annotation for annotation in siblings}
    chain, id = [], None
    while id in successors:
        chain.append(successors.pop(id))
        id = chain[-1].get("ANNOTATION_ID")
    return chain if len(chain) == len(siblings) else siblings


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    [dialogue] = dialogues
    tiers = build_tiers(dialogue, target)
    intervals = [interval for tier in tiers for interval in tier.intervals]

    attributes = {"AUTHOR": "", "DATE": "2000-01-01T00:00:00Z", "FORMAT": "3.0", "VERSION": "3.0"}
    root = Element("ANNOTATION_DOCUMENT", attributes | _SCHEMA)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(header, "PROPERTY", NAME=_ID_PROPERTY).text = flatten_text(str(dialogue.id))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(intervals))
    # Only annotation n references slots 2n - 1 and 2n, so editing its times changes no other.
    times = [round(time * 1000) for interval in intervals for time in interval[:2]]
    order = SubElement(root, "TIME_ORDER")
    for slot in sorted(range(len(times)), key=times.__getitem__):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{slot + 1}", TIME_VALUE=str(times[slot]))

    annotation_ids = count(1)
    for tier in tiers:
        element = SubElement(root, "TIER", TIER_ID=tier.name, PARTICIPANT=tier.speaker)
        element.set("LINGUISTIC_TYPE_REF", "turn" if tier.name == tier.speaker else "segment")
        if tier.name != tier.speaker:
            element.set("PARENT_REF", tier.speaker)
        for interval in tier.intervals:
            id = next(annotation_ids)
            slots = {"TIME_SLOT_REF1": f"ts{2 * id - 1}", "TIME_SLOT_REF2": f"ts{2 * id}"}
            annotation = SubElement(
                SubElement(element, "ANNOTATION"), "ALIGNABLE_ANNOTATION", slots
            )
            annotation.set("ANNOTATION_ID", f"a{id}")
            SubElement(annotation, "ANNOTATION_VALUE").text = interval.text

    alignable = {"TIME_ALIGNABLE": "true", "GRAPHIC_REFERENCES": "false"}
    SubElement(root, "LINGUISTIC_TYPE", alignable, LINGUISTIC_TYPE_ID="turn")
    SubElement(
        root, "LINGUISTIC_TYPE", alignable, LINGUISTIC_TYPE_ID="segment", CONSTRAINTS="Included_In"
    )
    SubElement(
        root, "CONSTRAINT", STEREOTYPE="Included_In", DESCRIPTION="Within the parent, with gaps"
    )
    stream.write(tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True))
