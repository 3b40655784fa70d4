"""Plain-text serialisation of segments, such as `Answer:Nil:Day [model 0.93]`.

The bracketed suffix holds a prediction's source, its confidence, and `@offset` if a search for
the words would match at another offset.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from unicodedata import normalize

from fsdialog.corpus import MODEL, SYNTHETIC, Dialogue, Label, Segment, Span, Turn
from fsdialog.formats.spelling import compute_name_key
from fsdialog.formats.target import Target

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SUFFIX = re.compile(
    rf"\[ *(?P<source>{MODEL}|{SYNTHETIC})? *(?P<confidence>\d+(\.\d+)?(e-?\d+)?)? *"
    r"(@(?P<offset>\d{1,9}))? *\]$",
    re.IGNORECASE,
)


class InlineLabel(NamedTuple):
    """A serialised segment. `words` is empty if it is spanless, and `label` if it has no act.

    In the second case, `label` may still hold the bracketed suffix.
    """

    label: str
    words: str


def flatten_text(text: str) -> str:
    """Return `text` stripped, with each line break or control character replaced by a space."""
    return _CONTROL_CHARACTER.sub(" ", text).strip()


def flatten_turns(
    dialogue: Dialogue, escape_speaker: Callable[[str], str], target: Target
) -> list[Turn]:
    """Return single-line copies of the turns of `dialogue`, and count the changes in `target`.

    `escape_speaker` returns a name that the format can store. Distinct speakers stay distinct.
    """
    speakers = dict.fromkeys(turn.speaker for turn in dialogue.turns)
    names = {speaker: escape_speaker(speaker) for speaker in speakers}
    used_keys = {compute_name_key(name) for speaker, name in names.items() if name == speaker}
    for speaker, name in names.items():
        while name != speaker and compute_name_key(names[speaker]) in used_keys:
            names[speaker] += "_"
        used_keys.add(compute_name_key(names[speaker]))
    return [_flatten_turn(turn, names[turn.speaker], target) for turn in dialogue.turns]


def _flatten_turn(turn: Turn, speaker: str, target: Target) -> Turn:
    """Return a single-line copy of `turn` with its main-dimension segments trimmed and sorted."""
    line = _CONTROL_CHARACTER.sub(" ", turn.text)
    text, indent = line.strip(), len(line) - len(line.lstrip())
    target.changed_counts["turns whose speaker was renamed"] += speaker != turn.speaker
    target.changed_counts["turns whose line breaks or outer spaces were changed"] += (
        text != turn.text
    )
    segments = []
    for segment in turn.segments:
        span, label = segment.span, segment.label
        if span is not None:
            words = line[span[0] : span[1]].lstrip()
            start = span[1] - len(words) - indent
            span = (start, start + len(words.rstrip())) if words else None
            target.omitted_counts["spans with no words"] += span is None
        if segment.dimension is None and (span or label):
            source = segment.source if segment.is_automatic else None
            target.omitted_counts["sources of manual labels"] += source != segment.source
            if label and Label.parse(flatten_text(str(label))) != label:
                target.changed_counts[
                    "labels whose colons or commas will be parsed as separators"
                ] += 1
            act, frames, cases = label or (None, (), ())
            segments.append(Segment(span, act, frames, cases, source, segment.confidence))
    segments.sort(key=lambda segment: segment.span or (len(text) + 1, 0))
    return Turn(speaker, text, segments, start=turn.start, end=turn.end)


def format_segments(turn: Turn) -> Iterator[InlineLabel]:
    """Yield the text form of each segment of `turn`, which must come from `flatten_turns`."""
    previous_end = 0
    for segment in turn.segments:
        fields = [str(field) for field in (segment.source, segment.confidence) if field is not None]
        start, end = segment.span or (previous_end, previous_end)
        words = turn.text[start:end]
        if turn.text.find(words, previous_end) != start:
            fields.append(f"@{start}")
        previous_end = end
        label = flatten_text(str(segment.label or ""))
        if fields or _SUFFIX.search(label):
            label = f"{label} [{' '.join(fields)}]".strip()
        yield InlineLabel(label, words)


def parse_segments(text: str, labels: Iterable[InlineLabel]) -> list[Segment]:
    """Parse `labels` into segments of `text`. Raise ValueError if their words are absent."""
    segments, previous_end = [], 0
    for label_text, words in labels:
        segment, offset = Segment(), previous_end
        if suffix := _SUFFIX.search(label_text):
            label_text = label_text[: suffix.start()]
            segment.source = suffix["source"] and suffix["source"].lower()
            segment.confidence = float(suffix["confidence"]) if suffix["confidence"] else None
            offset = max(int(suffix["offset"] or 0), previous_end)
        if (label := Label.parse(label_text)).act:
            segment.act, segment.frames, segment.cases = label
        if words:
            segment.span = find_span(text, words, offset) or find_span(text, words, previous_end)
            if segment.span is None:
                raise ValueError(
                    f"the segment text {words[:40]!r} is not in its turn after offset "
                    f"{previous_end}; correct the text or the order of the segments"
                )
            previous_end = segment.span[1]
        if segment.span or segment.act:
            segments.append(segment)
    return segments


def find_span(text: str, words: str, start: int, end: int | None = None) -> Span | None:
    """Return the first span of `words` in `text[start:end]`, or None.

    Without an exact match, NFC matches NFD, and a space matches a no-break space.
    """
    if (index := text.find(words, start, end)) >= 0:
        return index, index + len(words)
    forms = ((re.escape(c), re.escape(normalize("NFD", c))) for c in normalize("NFC", words))
    pattern = "".join(nfc if nfc == nfd else f"(?:{nfc}|{nfd})" for nfc, nfd in forms)
    pattern = pattern.replace("\xa0", "\\ ").replace("\\ ", "[ \xa0]")
    match = re.compile(pattern).search(text, start, len(text) if end is None else end)
    return match.span() if match else None
