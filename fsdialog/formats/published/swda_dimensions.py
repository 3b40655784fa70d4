"""Rule-based derivation of functional segments from Switchboard markup and tags."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.corpus.functional import TurnSpan, attach_segment, sort_segments
from fsdialog.formats.assembly import append_text, require_speech
from fsdialog.formats.published.swda import (
    COMMENT_OR_SOUND,
    CONTINUATION_TAG,
    NON_SPEECH_TAG,
    cluster_tag,
    read_rows,
    strip_markup,
)
from fsdialog.formats.source import Source

_TAGS_BY_FUNCTION = {
    "task": {
        "inform": "sd sv h ^q t1 t3",
        "question": "qh",
        "propositionalQuestion": "qy",
        "checkQuestion": "qy^d ^g",
        "setQuestion": "qw qw^d qo",
        "choiceQuestion": "qrr",
        "answer": "ny na nn ng no arp_nd",
        "agreement": "aa aap_am",
        "disagreement": "ar",
        "request": "ad",
        "offer": "oo_co_cc",
    },
    "autoFeedback": {"autoPositive": "b bk bh ba bf b^m", "autoNegative": "br"},
    "timeManagement": {"pausing": "^h"},
    "partnerCommunicationManagement": {"completion": "^2"},
    "socialObligationsManagement": {
        "initGreeting": "fp",
        "initGoodbye": "fc",
        "thanking": "ft",
        "apology": "fa",
        "acceptApology": "bd",
    },
}
_FUNCTIONS_BY_TAG = {
    tag: (dimension, function)
    for dimension, functions in _TAGS_BY_FUNCTION.items()
    for function, tags in functions.items()
    for tag in tags.split()
}
_BRACKETS = re.compile(r"(\{[A-Z]\s|[][}+])")
_DISFLUENCY = re.compile(r"\{[CDF] ")
_LEADING_PUNCTUATION = re.compile(r"[\s,.?!]*")


@dataclass
class _Repair:
    """A self-repair, `[ reparandum + replacement ]`, including any nested repairs."""

    spans: list[TurnSpan] = field(default_factory=list)
    has_replacement: bool = False


@dataclass
class _TaggedUtterance:
    """A tagged Switchboard utterance, including its continuation rows."""

    tag: str
    fluent_spans: list[TurnSpan] = field(default_factory=list)
    fillers: list[TurnSpan] = field(default_factory=list)
    repairs: list[_Repair] = field(default_factory=list)
    braces: list[str] = field(default_factory=list)
    in_replacement: list[bool] = field(default_factory=list)
    """For each open bracket, whether its `+` has been read."""

    def apply_bracket(self, bracket: str) -> None:
        if bracket.startswith("{"):
            self.braces.append(bracket[1])
        elif bracket == "}":
            del self.braces[-1:]
        elif bracket == "[":
            if not self.in_replacement:
                self.repairs.append(_Repair())
            self.in_replacement.append(False)
        elif bracket == "]":
            del self.in_replacement[-1:]
        elif self.in_replacement:
            self.in_replacement[-1] = True

    def add_span(self, span: TurnSpan) -> None:
        if "F" in self.braces:
            self.fillers.append(span)
            return
        if self.in_replacement:
            self.repairs[-1].spans.append(span)
            self.repairs[-1].has_replacement |= self.in_replacement[0]
        if all(self.in_replacement):
            self.fluent_spans.append(span)

    def derive_segments(self) -> Iterator[tuple[str, str, list[TurnSpan]]]:
        fillers = self.fillers
        if self.tag in _FUNCTIONS_BY_TAG and self.fluent_spans:
            yield *_FUNCTIONS_BY_TAG[self.tag], self.fluent_spans
        elif self.tag in _FUNCTIONS_BY_TAG and fillers:  # A backchannel such as "Oh."
            yield *_FUNCTIONS_BY_TAG[self.tag], fillers
            fillers = []
        for filler in fillers:
            yield "timeManagement", "stalling", [filler]
            yield "turnManagement", "turnKeep" if filler[1] else "turnTake", [filler]
        for repair in self.repairs:
            if repair.spans:
                function = "selfCorrection" if repair.has_replacement else "retraction"
                yield "ownCommunicationManagement", function, repair.spans


def read(source: Source) -> Iterator[Dialogue]:
    turns: list[Turn] = []
    units: list[_TaggedUtterance] = []
    open_units: dict[str, _TaggedUtterance] = {}
    rows = read_rows(source)
    for _, _, tag, caller, markup in rows:
        if (act := cluster_tag(tag)) == NON_SPEECH_TAG:
            continue
        if act != CONTINUATION_TAG or caller not in open_units:
            open_units[caller] = _TaggedUtterance(act)
            units.append(open_units[caller])
        for index, part in enumerate(_BRACKETS.split(COMMENT_OR_SOUND.sub(" ", markup))):
            if index % 2:
                open_units[caller].apply_bracket(part)
            elif span := _append_markup(turns, caller, part):
                open_units[caller].add_span(span)
    if not any(_DISFLUENCY.search(row[-1]) for row in rows):
        source.context.warn_once(
            source.name, "conversations with no disfluency markup are unlabelled"
        )
        units = []
    for unit in units:
        for dimension, function, spans in unit.derive_segments():
            attach_segment(Segment(act=function, source="rule", dimension=dimension), spans, turns)
    sort_segments(turns)
    require_speech(turns, source, "no row has words")
    yield source.build_dialogue(turns, id=rows[0][0])


def _append_markup(turns: list[Turn], caller: str, markup: str) -> TurnSpan | None:
    """Append the text of `markup`, which has no brackets, to `turns`, and return its span."""
    punctuation = _LEADING_PUNCTUATION.match(markup)[0]  # type: ignore[index]
    if turns and turns[-1].speaker == caller and turns[-1].text[-1] not in ",.?!":
        turns[-1].text += punctuation.strip()[:1]
    text = strip_markup(markup[len(punctuation) :])
    return append_text(turns, caller, text) if text else None
