"""Spelling normalisation of names, which maps `User`, `user` and `User.` to one speaker."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import starmap
from typing import Any

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Label, Turn
from fsdialog.formats.source import Source

log = logging.getLogger(__name__)

type Names = tuple[str, ...]

# Other punctuation, and leading punctuation, distinguishes acts: `%-` and `%--`, `qy` and `qy^d`.
_TRAILING_PUNCTUATION = ".,;:。、"


def normalise_text(text: str) -> str:
    """Return `text` in Unicode form NFKC, case-folded and without white space."""
    return "".join(unicodedata.normalize("NFKC", text).split()).casefold()


@lru_cache(maxsize=4096)
def compute_name_key(name: str) -> str:
    """Return a key that is equal for all spellings of `name`."""
    return normalise_text(name).rstrip(_TRAILING_PUNCTUATION) or normalise_text(name)


def list_label_names(label: Label) -> list[tuple[str, str]]:
    """Return (level, name) for the act and for each frame and case of `label`."""
    frames = [("frame", name) for name in label.frames]
    return [("act", label.act), *frames, *(("case", name) for name in label.cases)]


def map_label_names(label: Label, respell_name: Callable[[str, str], str]) -> Label:
    """Return `label` with each name replaced by `respell_name(level, name)`, in the same order."""
    frames = tuple(respell_name("frame", name) for name in label.frames)
    cases = tuple(respell_name("case", name) for name in label.cases)
    return Label(respell_name("act", label.act), frames, cases)


class SpellingNormaliser:
    """A map from each name to its spelling in an earlier file, or else its most frequent one."""

    def __init__(
        self, source: Source, speakers: Mapping[str, int], labels: Mapping[Label, int]
    ) -> None:
        counts = Counter({("speaker", name): count for name, count in speakers.items()})
        for label, count in labels.items():
            counts.update(dict.fromkeys(list_label_names(label), count))
        self._replacements = {}
        for level, name in sorted(counts, key=lambda pair: (-counts[pair], len(pair[1]))):
            spelling = source.context.spellings.setdefault((level, compute_name_key(name)), name)
            if spelling != name:
                self._replacements[level, name] = spelling
                source.context.warn_once(
                    source.name, f"the {level} {name!r} is read as {spelling!r}"
                )

    def respell_name(self, level: str, name: str) -> str:
        return self._replacements.get((level, name), name)

    def respell_label(self, label: Label) -> Label:
        return Label.from_names(*map_label_names(label, self.respell_name))


def respell_speakers(turns: list[Turn], source: Source) -> list[Turn]:
    """Normalise the spelling of the speakers of `turns` in place, and return `turns`."""
    normaliser = SpellingNormaliser(source, Counter([turn.speaker for turn in turns]), {})
    for turn in turns:
        turn.speaker = normaliser.respell_name("speaker", turn.speaker)
    return turns


def unify_unicode_forms(turns: list[Turn], source: Source) -> list[Turn]:
    """Replace canonically equivalent names in `turns` with their first form; return `turns`."""

    def get_first_form(_level: str, name: str) -> str:
        key = "form", unicodedata.normalize("NFC", name)
        return source.context.spellings.setdefault(key, name)

    for turn in turns:
        turn.speaker = get_first_form("speaker", turn.speaker)
        for s in turn.segments:
            if s.act and not "".join((s.act, *s.frames, *s.cases)).isascii():
                label = map_label_names(Label(s.act, s.frames, s.cases), get_first_form)
                s.act, s.frames, s.cases = Label.from_names(*label)
    return turns


def collect_labels(dialogues: Iterable[Dialogue]) -> set[Label]:
    """Return the distinct labels of `dialogues`."""
    segments = (s for dialogue in dialogues for turn in dialogue.turns for s in turn.segments)
    return {label for segment in segments if (label := segment.label)}


def match_spelling(
    dialogues: Iterable[Dialogue], known_labels: Iterable[Label]
) -> Iterator[Dialogue]:
    """Yield `dialogues` with their labels spelt as in `known_labels`.

    A name changes only if it is unknown and exactly one known name has the same name key.
    """
    spellings = defaultdict(list)
    for level, name in {pair for label in known_labels for pair in list_label_names(label)}:
        spellings[level, compute_name_key(name)].append(name)

    @cache
    def respell_name(level: str, name: str) -> str:
        candidates = spellings[level, compute_name_key(name)]
        if len(candidates) != 1 or name in candidates:
            return name
        log.warning("the %s %r is read as %r", level, name, candidates[0])
        return candidates[0]

    @cache
    def compute_changes(act: str | None, frames: Names, cases: Names) -> dict[str, Any]:
        label = act and map_label_names(Label(act, frames, cases), respell_name)
        return label._asdict() if label and label != (act, frames, cases) else {}

    def respell_turn(turn: Turn) -> Turn:
        segments = [replace(s, **compute_changes(s.act, s.frames, s.cases)) for s in turn.segments]
        values = [replace(value, case=respell_name("case", value.case)) for value in turn.values]
        return replace(turn, segments=segments, values=values)

    for dialogue in dialogues:
        labels = {(s.act, s.frames, s.cases) for turn in dialogue.turns for s in turn.segments}
        if any(starmap(compute_changes, labels)):
            dialogue = replace(dialogue, turns=list(map(respell_turn, dialogue.turns)))
        yield dialogue
