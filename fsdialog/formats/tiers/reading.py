"""Conversion of ELAN and Praat tiers to turns: tier classification and label alignment."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import accumulate
from unicodedata import normalize

from fsdialog.corpus import Turn, Word
from fsdialog.formats.assembly import (
    COMBINING_CHARACTERS,
    UNKNOWN_SPEAKER,
    join_utterances,
    require_speech,
)
from fsdialog.formats.inline_labels import InlineLabel, parse_segments
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import unify_unicode_forms
from fsdialog.formats.tiers.layout import ACTS_SUFFIX, SEGMENTS_SUFFIX, Interval, Tier


def compile_keywords(keywords: str) -> re.Pattern[str]:
    """Compile a pattern for one of `keywords` as a word of a tier name, with its separators."""
    separator = rf"(?:_|[^\w{COMBINING_CHARACTERS}])"
    return re.compile(rf"(^|{separator}{{1,9}})({keywords})($|{separator}+)", re.IGNORECASE)


SPEECH_NAME = compile_keywords(r"speech|text|tx|transcript(ion)?|utt(erances?)?|orth(ography)?")
_ACT_NAME = compile_keywords(r"(dialog(ue)?|speech)[\W_]?acts?|acts?|da|labels?|moves?")
_WORD_NAME = compile_keywords("words?")
_NON_SPEECH_NAME = compile_keywords(
    "phones?|phonemes?|syllables?|comments?|notes?|gestures?|gaze|translations?|gloss(es)?"
)
_SURNAME = re.compile(r"\b[Dd]a [^\W\d_]{2}")
_MARKUP = re.compile(r"</?[A-Z_]{2,}/?>")
_MIN_ALIGNMENT = 0.5
"""The intersection over union above which a label and a turn count as the same interval."""


class _TurnIndex:
    """An interval index over `turns`, which must be sorted by start time."""

    def __init__(self, turns: list[Turn]) -> None:
        self._turns = turns
        self._starts = [turn.start or 0 for turn in turns]
        self._latest_ends = list(accumulate((turn.end or 0 for turn in turns), max))

    def find_turns(self, label: Interval) -> list[Turn]:
        """Return the best-matching turn for `label`, and that speaker's turns covered by it.

        Turns rank by intersection over union, then by overlap, then by shortest duration.
        A point on the boundary of two turns belongs to the later one.
        """
        candidates = []
        start_index = bisect_left(self._latest_ends, label.start)
        for turn in self._turns[start_index : bisect_right(self._starts, label.end)]:
            start, end = turn.start or 0, turn.end or 0
            overlap = min(end, label.end) - max(start, label.start)
            if overlap > 0 or (overlap == 0 and (start == end or label.start == label.end)):
                alignment = overlap and overlap / (max(end, label.end) - min(start, label.start))
                rank = max(alignment, _MIN_ALIGNMENT), overlap, label.start < end, start - end
                candidates.append((rank, turn, 2 * overlap > end - start))
        if not candidates:
            return []
        _, best_turn, _ = max(candidates, key=lambda candidate: candidate[0])
        return [
            turn
            for _, turn, is_covered in candidates
            if turn is best_turn or (is_covered and turn.speaker == best_turn.speaker)
        ]


def build_turns(tiers: list[Tier], source: Source) -> list[Turn]:
    """Return a turn for each speech interval of `tiers`, in time order, with its labels."""
    names = [normalize("NFC", tier.name) for tier in tiers]
    name_set = set(names)
    tiers = [
        tier._replace(
            name=name,
            speaker=tier.speaker and normalize("NFC", tier.speaker),
            is_canonical={name + SEGMENTS_SUFFIX, name + ACTS_SUFFIX} <= name_set,
        )
        for name, tier in zip(names, tiers, strict=True)
    ]
    is_canonical = any(tier.is_canonical for tier in tiers)
    speech, acts, segments = _classify_tiers(tiers, source)
    turns = _merge_speech(speech)
    if not is_canonical and all(map(_is_word_tier, speech)):
        turns = join_utterances(turns)

    speakers = _map_speakers(speech)
    acts_by_turn = _align_tiers(acts, turns, speakers, source)
    words_by_turn = _align_tiers(segments, turns, speakers, source)
    for turn in turns:
        labels = _pair_labels(turn, acts_by_turn[id(turn)], words_by_turn[id(turn)], is_canonical)
        try:
            turn.segments = parse_segments(turn.text, labels)
        except ValueError as error:
            raise source.make_error(None, f"{turn.speaker} at {turn.start} s: {error}") from None
    nonempty_turns = [turn for turn in turns if turn.text or turn.segments or turn.extra]
    if not is_canonical:
        require_speech(nonempty_turns, source, "no annotation has text")
        if len(nonempty_turns) < len(turns):
            source.context.warn_once(
                source.name, "annotations with no text and no label are not read"
            )
    return unify_unicode_forms(turns if is_canonical else nonempty_turns, source)


def _classify_tiers(tiers: list[Tier], source: Source) -> tuple[list[Tier], list[Tier], list[Tier]]:
    """Return the speech, label and segment tiers among `tiers`, and report the remainder."""
    patterns = {key: normalize("NFC", v).split("\n") for key, v in source.context.columns.items()}

    def matches_pattern(tier: Tier, key: str) -> bool:
        return any(tier.name == p or fnmatchcase(tier.name, p) for p in patterns[key])

    segment_names = {tier.name + SEGMENTS_SUFFIX for tier in tiers if tier.is_canonical}
    segments, acts, other_tiers = list[Tier](), list[Tier](), list[Tier]()
    for tier in (tier for tier in tiers if tier.intervals):
        if tier.name in segment_names:
            segments.append(tier)
        elif "act" in patterns:
            (acts if matches_pattern(tier, "act") else other_tiers).append(tier)
        else:
            is_speech = tier.is_canonical or tier.name in patterns.get("text", ())
            (acts if not is_speech and _is_act_tier(tier, tiers) else other_tiers).append(tier)
    if "text" in patterns:
        speech = [tier for tier in other_tiers if matches_pattern(tier, "text")]
    elif segment_names:
        speech = [tier for tier in other_tiers if tier.is_canonical]
    else:
        speech = [
            t for t in other_tiers if t.may_be_speech and not _has_keyword(t, _NON_SPEECH_NAME)
        ]
        speech = [tier for tier in speech if tier.speaker] or speech
        speech = [tier for tier in speech if not _is_word_tier(tier)] or speech
    if "act" in patterns and not any(matches_pattern(tier, "act") for tier in tiers):
        source.context.warn_once(source.name, f"no tier matches act={' or '.join(patterns['act'])}")
    speech_ids = set(map(id, speech))
    unread_tiers = [t for t in other_tiers if id(t) not in speech_ids] + ([] if speech else acts)
    if names := ", ".join(repr(tier.name) for tier in unread_tiers):
        remedy = "select tiers with --columns text=PATTERN,act=PATTERN"
        if not (speech or segment_names):
            raise source.make_error(None, f"has no tier of speech among {names}; {remedy}")
        source.context.warn_once(source.name, f"the tiers {names} are not read ({remedy})")
    return speech, acts, segments


def _has_keyword(tier: Tier, keywords: re.Pattern[str]) -> bool:
    """Return whether the name of `tier` matches `keywords` outside the name of its speaker."""
    if tier.may_be_speech and tier.speaker and keywords.search(tier.speaker):
        return bool(keywords.search(tier.name.replace(tier.speaker, " ", 1)))
    return bool(keywords.search(tier.name))


def _is_word_tier(tier: Tier) -> bool:
    return not tier.is_canonical and _has_keyword(tier, _WORD_NAME)


def _is_act_tier(tier: Tier, tiers: list[Tier]) -> bool:
    """Return whether `tier` holds act labels, using `tiers` to disambiguate `da` in a name."""
    if not _has_keyword(tier, _ACT_NAME):
        return False
    if not tier.may_be_speech or any(m[2].lower() != "da" for m in _ACT_NAME.finditer(tier.name)):
        return True
    speech = [other for other in tiers if other.may_be_speech and not _ACT_NAME.search(other.name)]
    if _strip_keywords(tier.name) in _map_speakers(speech):
        return True
    if _SURNAME.search(tier.name):
        return False
    index = _TurnIndex(_merge_speech(speech))
    midpoints = ((start + end) / 2 for start, end, _ in tier.intervals)
    during_speech_count = sum(bool(index.find_turns(Interval(t, t, ""))) for t in midpoints)
    return 2 * during_speech_count > len(tier.intervals)


def _strip_keywords(name: str) -> str:
    """Return the speaker part of a tier `name`: `a` for `A_speech` and for `act@A`."""
    for keywords in _ACT_NAME, _WORD_NAME, SPEECH_NAME:
        name = keywords.sub(" ", name)
    return name.strip().casefold()


def _get_speaker(tier: Tier) -> str:
    if not tier.speaker and _is_word_tier(tier):
        return _WORD_NAME.sub("", tier.name) or UNKNOWN_SPEAKER
    return tier.speaker or tier.name


def _map_speakers(speech: list[Tier]) -> dict[str, str]:
    """Map the stripped tier and speaker names of `speech` to their speaker, where it is unique."""
    speakers = defaultdict(set)
    for tier in speech:
        for name in tier.name, tier.speaker or "":
            speakers[_strip_keywords(name)].add(_get_speaker(tier))
    return {key: names.pop() for key, names in speakers.items() if key and len(names) == 1}


def _merge_speech(speech: list[Tier]) -> list[Turn]:
    """Return a turn for each interval of the `speech` tiers, sorted by start time."""
    turns = []
    for tier in speech:
        speaker, is_word_tier = _get_speaker(tier), _is_word_tier(tier)
        for start, end, text in tier.intervals:
            turn = Turn(speaker, text, start=start, end=end)
            if not tier.is_canonical and _MARKUP.search(text):
                turn.text, turn.extra = " ".join(_MARKUP.sub("", text).split()), {"markup": text}
            if is_word_tier and turn.text:
                turn.words = [Word((0, len(turn.text)), start, end)]
            turns.append(turn)
    return sorted(turns, key=lambda turn: turn.start or 0)


def _align_tiers(
    tiers: list[Tier], turns: list[Turn], speakers: dict[str, str], source: Source
) -> defaultdict[int, list[Interval]]:
    """Map `id(turn)` to its intervals in `tiers`. A speaker's tier aligns only to their turns."""
    turns_by_speaker: defaultdict[str | None, list[Turn]] = defaultdict(list)
    for turn in turns:
        turns_by_speaker[turn.speaker].append(turn)
    intervals_by_turn = defaultdict(list)
    for tier in tiers:
        implied_speakers = [
            speakers.get(_strip_keywords(name)) for name in (tier.speaker or "", tier.name)
        ]
        names = tier.speaker, tier.name.rpartition("-")[0], *implied_speakers
        index = _TurnIndex(next(filter(None, map(turns_by_speaker.get, names)), turns))
        unaligned_labels = []
        for interval in (interval for interval in tier.intervals if interval.text):
            if not (matches := index.find_turns(interval)):
                unaligned_labels.append(interval)
            for turn in matches:
                intervals_by_turn[id(turn)].append(interval)
        if unaligned_labels:
            source.context.warn_once(
                source.name,
                f"labels of {tier.name!r} that overlap no turn are not read "
                f"({len(unaligned_labels):,} in all, the first "
                f"{unaligned_labels[0].text[:40]!r} at {unaligned_labels[0].start} s)",
            )
    return intervals_by_turn


def _pair_labels(
    turn: Turn, acts: list[Interval], segments: list[Interval], has_segment_tier: bool
) -> Iterable[InlineLabel]:
    """Pair each of `acts` with its words in `turn`, or with "" if they are unknown."""
    acts.sort(key=lambda act: act.start)
    if turn.words and all(act.start < act.end for act in acts):
        return [_select_words(turn, act) for act in acts]
    if len(acts) == 1 and not has_segment_tier:
        return [InlineLabel(acts[0].text, turn.text)]
    segments.sort()
    labels, spanless_labels = [""] * len(segments), []
    for act in acts:
        midpoint = (act.start + act.end) / 2
        index = bisect_left(segments, midpoint, key=lambda segment: segment.end)
        if index < len(segments) and segments[index].start <= midpoint and not labels[index]:
            labels[index] = act.text
        else:
            spanless_labels.append(InlineLabel(act.text, ""))
    return [
        *map(InlineLabel, labels, [segment.text for segment in segments], strict=True),
        *spanless_labels,
    ]


def _select_words(turn: Turn, act: Interval) -> InlineLabel:
    """Pair `act` with the words of `turn` whose midpoints it covers, and with their offset."""
    start_index, stop_index = (
        bisect_left(turn.words, time, key=lambda word: ((word.start or 0) + (word.end or 0)) / 2)
        for time in (act.start, act.end)
    )
    if start_index == stop_index:
        return InlineLabel(act.text, "")
    start, end = turn.words[start_index].span[0], turn.words[stop_index - 1].span[1]
    label = act.text if act.text.endswith("]") else f"{act.text} [@{start}]"
    return InlineLabel(label, turn.text[start:end])
