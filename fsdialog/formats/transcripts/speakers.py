"""Speaker detection, which classifies line prefixes using whole-file statistics."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Literal

from fsdialog.caching import cached_property
from fsdialog.formats.source import Source
from fsdialog.formats.spelling import compute_name_key
from fsdialog.formats.transcripts.names import (
    FUNCTION_WORD,
    NameShape,
    classify_name,
    is_plausible_name,
)

_DISPLAY_NAME_WORD = re.compile(
    r"\b(?:from|of|in the|room|office|desk|team|support|host|guest|user|laptop|i?phone|ipad)\b"
)
_STAGE_DIRECTION = re.compile(r"\s*[(\[][a-z ,]+[)\]]\s*")
_MISTYPED_PREFIX = re.compile(r"([^;\t]{1,60})[;\t]\s*(.*)")
_SECOND_PREFIX = re.compile(r"([^:]{1,60}):\s+(.+)")

_MIN_REFERENCE_LINES = 3
"""The number of other named lines that is needed to detect an anomaly."""
_RARE_PROPORTION = 0.05
_REGULAR_PROPORTION = 0.25
_DENSE_PROPORTION = 0.8
_MAX_EXAMPLES = 5

type _Anomaly = Literal["lowercase", "untimed", "mid_sentence"]
"""A property of a line that suggests speech, if the file's other turns lack it."""


@dataclass(slots=True)
class TranscriptLine:
    """A non-empty line. If `name` is set, the line may start a turn whose text is `utterance`.

    `is_certain` means that markup or a timestamp identifies `name` as a speaker.
    """

    line_number: int
    text: str
    name: str = ""
    utterance: str = ""
    is_certain: bool = False
    start: float | None = None
    extra: dict[str, object] | None = None


def report_lines(lines: Sequence[TranscriptLine], message: str, source: Source) -> None:
    """Log `message` with the number of `lines` and the first few of them, unless there are none."""
    if lines:
        examples = [
            f"{line.text[:40]!r} (line {line.line_number})" for line in lines[:_MAX_EXAMPLES]
        ]
        source.context.warn_once(
            source.name, f"{message} ({len(lines):,} in all): {', '.join(examples)}"
        )


def resolve_speakers(lines: Sequence[TranscriptLine], unit_count: int, source: Source) -> None:
    """Clear `name` on each of a file's `lines` whose prefix is speech and not a speaker.

    `unit_count` is the number of lines or cues that could have started with a name. Raises
    InputError for an ambiguous prefix.
    """
    _correct_prefixes(lines)
    groups: defaultdict[str, list[TranscriptLine]] = defaultdict(list)
    for line in lines:
        if line.name:
            groups[compute_name_key(line.name)].append(line)
    classifier = _SpeakerClassifier(lines, unit_count)
    rejected_lines = []
    for group in groups.values():
        name = group[0].name
        is_speaker = any(line.is_certain for line in group) or classifier.classify_prefix(group)
        if is_speaker is None:
            raise source.make_error(
                group[0].line_number,
                f"{name!r} may be a speaker or the start of a sentence; if it is a speaker, write "
                "it in upper case, and if it is speech, join the line to the previous one",
            )
        if is_speaker:
            _extend_names(group)
            continue
        if classifier.is_fully_named or classify_name(name) is not NameShape.CLAUSE:
            rejected_lines.append(group[0])
        for line in group:
            line.name = ""
    report_lines(rejected_lines, "prefixes read as text, not as speakers", source)


def _correct_prefixes(lines: Sequence[TranscriptLine]) -> None:
    """Reparse irregular prefixes in `lines`, using names that occur as `Name: ` elsewhere."""
    counts = Counter(line.name for line in lines if line.text.startswith(f"{line.name}:"))
    spaced_names = Counter(
        line.name
        for line in lines
        if line.name and not (line.utterance and f"{line.name}:{line.utterance[0]}" in line.text)
    )
    spaced_count = spaced_names.total()
    for line in lines:
        if not line.name:
            if (match := _MISTYPED_PREFIX.fullmatch(line.text)) and counts[match[1]] > 1:
                line.name, line.utterance = match.groups()
        elif line.name not in spaced_names:
            is_rare = counts[line.name] <= max(1, spaced_count / 4)
            if is_rare and spaced_count > 1 and line.utterance[0].islower():
                line.name = ""  # A lengthened sound, as in "we:ll", or a URI.
        elif not line.is_certain and (match := _STAGE_DIRECTION.search(line.name)):
            name = line.name.replace(match[0], "")
            if counts[name] > counts[line.name]:
                line.name, line.utterance = name, f"{match[0].strip()} {line.utterance}".strip()


def _extend_names(group: list[TranscriptLine]) -> None:
    """Append the second prefix to the names in `group` if all lines have one (`A: B: text`)."""
    if not all(": " in line.utterance and not line.is_certain for line in group):
        return
    matches = [match for line in group if (match := _SECOND_PREFIX.fullmatch(line.utterance))]
    names = {match[1] for match in matches}
    if len(names) < len(matches) == len(group) and all(map(is_plausible_name, names)):
        for line, match in zip(group, matches, strict=True):
            line.name, line.utterance = f"{line.name}: {match[1]}", match[2]


class _SpeakerClassifier:
    """Decision rules for a prefix: True is a speaker, False is speech, and None is ambiguous."""

    def __init__(self, lines: Sequence[TranscriptLine], unit_count: int) -> None:
        self.lines = lines
        self.named_lines = [line for line in lines if is_plausible_name(line.name)]
        repeat_count = sum(a.name == b.name for a, b in pairwise(self.named_lines))
        # Meeting software repeats the name on each of a speaker's consecutive cues.
        repeats_names = repeat_count >= max(3, len(self.named_lines) / 4)
        is_mostly_named = len(self.named_lines) >= _DENSE_PROPORTION * unit_count
        self.is_dense = repeats_names or is_mostly_named
        self.is_fully_named = (
            repeats_names and is_mostly_named and unit_count > 1 / _RARE_PROPORTION
        )

    @cached_property
    def proper_name_count(self) -> int:
        return sum(classify_name(line.name) is NameShape.PROPER_NAME for line in self.named_lines)

    @cached_property
    def mid_sentence_ids(self) -> set[int]:
        return {
            id(line)
            for previous, line in pairwise(self.lines)
            if previous.text[-1:].islower() or previous.text.endswith(",")
        }

    @cached_property
    def anomaly_counts(self) -> Counter[_Anomaly]:
        return Counter(chain.from_iterable(map(self._list_anomalies, self.named_lines)))

    def classify_prefix(self, group: list[TranscriptLine]) -> bool | None:
        """Classify the prefix that all lines of `group` share."""
        line, shape = group[0], classify_name(group[0].name)
        is_frequent = len(group) > max(1, _RARE_PROPORTION * len(self.named_lines))
        is_capitalised = any(other.utterance[:1].isupper() for other in group)
        if shape is NameShape.KEYWORD:
            return self._classify_keyword(group)
        if shape is NameShape.CLAUSE and self.is_fully_named:
            return len(group) > 2 or (is_capitalised and not FUNCTION_WORD.search(line.name))
        if shape is NameShape.CLAUSE:
            return len(group) > 2 and is_frequent and is_capitalised
        is_proper = shape is NameShape.PROPER_NAME
        is_bracketed = line.text.startswith((f"[{line.name}]", f"({line.name})"))
        if is_bracketed and not is_proper and 2 * self.proper_name_count >= len(self.named_lines):
            return False  # A sound, such as `[door slams]`, among capitalised names.
        if is_frequent or self.is_fully_named or (is_proper and line.name.isupper()):
            return True
        if len(group) == len(self.named_lines) and not self.is_dense:  # The file's only name.
            is_sentence = id(line) in self.mid_sentence_ids or line.utterance[:1].islower()
            return line is self.lines[0] or (is_proper and not is_sentence)
        anomalies = self._find_anomalies(group)
        if len(group) > 1:
            return "lowercase" not in anomalies or (is_proper and self.is_dense)
        classify_line = self._classify_proper_name if is_proper else self._classify_phrase
        return classify_line(line, anomalies)

    def _classify_keyword(self, group: list[TranscriptLine]) -> bool:
        """Classify the keyword prefix of `group`, such as `Note`, by its turn-taking."""
        name_count = len({line.name for line in self.named_lines})
        is_only_partner = name_count == 1 and 2 * len(group) >= len(self.named_lines)
        is_regular = len(group) >= _REGULAR_PROPORTION * len(self.named_lines)
        if len(group) > 2:
            return self.is_fully_named or is_regular
        return len(group) == 2 and is_only_partner

    def _classify_phrase(self, line: TranscriptLine, anomalies: set[_Anomaly]) -> bool | None:
        """Classify a prefix that has lower-case words and occurs only on `line`."""
        word_count = len(line.name.split())
        is_lowercase = line.utterance[:1].islower() or not line.utterance
        if line is self.lines[0] or "untimed" in anomalies:
            return not anomalies or (word_count == 1 and line is self.lines[0])
        if line.name[0].islower():  # As speech, it would continue the previous line's sentence.
            if id(line) in self.mid_sentence_ids and (anomalies or not self.is_dense):
                return word_count == 1 and not is_lowercase
            if self.is_dense or word_count == 1:
                return self.is_dense or not anomalies
            return False if is_lowercase else None
        if is_lowercase and (anomalies or len(self.named_lines) <= _MIN_REFERENCE_LINES):
            return False
        is_long_phrase = word_count > 2 and line.name.split()[-1].islower()
        if self.is_dense and (not is_long_phrase or _DISPLAY_NAME_WORD.search(line.name)):
            return True
        is_first_person = line.utterance.startswith(("I ", "I'", "I’"))
        return False if is_lowercase or (is_long_phrase and is_first_person) else None

    def _classify_proper_name(self, line: TranscriptLine, anomalies: set[_Anomaly]) -> bool | None:
        """Classify a capitalised prefix that occurs only on `line`."""
        if anomalies == {"untimed"}:
            return None
        if "lowercase" not in anomalies or line is self.lines[0]:
            is_wrapped = "mid_sentence" in anomalies and not self.is_dense
            return None if is_wrapped and len(self.named_lines) > 1 / _RARE_PROPORTION else True
        if len(anomalies) > 1 or " " in line.name:
            return len(anomalies) == 1
        return None if self.is_dense else False

    def _find_anomalies(self, group: list[TranscriptLine]) -> set[_Anomaly]:
        """Return the anomalies common to all lines of `group` and rare in other named lines."""
        reference_count = len(self.named_lines) - len(group)
        return {
            anomaly
            for anomaly in set.intersection(*map(self._list_anomalies, group))
            if reference_count >= _MIN_REFERENCE_LINES
            and self.anomaly_counts[anomaly] - len(group) <= 2 * _RARE_PROPORTION * reference_count
        }

    def _list_anomalies(self, line: TranscriptLine) -> set[_Anomaly]:
        flags: dict[_Anomaly, bool] = {
            "lowercase": not line.utterance or line.utterance[0].islower(),
            "untimed": line.start is None,
            "mid_sentence": id(line) in self.mid_sentence_ids,
        }
        return {anomaly for anomaly, is_set in flags.items() if is_set}
