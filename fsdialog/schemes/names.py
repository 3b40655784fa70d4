"""Name suggestions and typo detection, by optimal string alignment (edit) distance.

Damerau (1964), "A Technique for Computer Detection and Correction of Spelling Errors".
"""

import re
import unicodedata
from collections.abc import Collection, Mapping

from rapidfuzz import process
from rapidfuzz.distance import OSA

_MIN_SIMILARITY = 0.6
_MIN_TYPO_WORD_LENGTH = 4
_MIN_COUNT_RATIO = 4  # A name one edit from another is a typo only if it is this many times rarer.
_MAX_TYPO_TARGETS = 1000
_MAX_LISTED_NAMES = 30
_ACCENTS = re.compile("[\u0300-\u036f]")
_SEPARATORS = re.compile(r"[\s_-]+|[.,;:。、]\s*$")


def fold_text(text: str) -> str:
    """Return `text` case-folded, without accents, and in Unicode compatibility form."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed)).casefold()


def normalise_name(name: str) -> str:
    """Return `name` without letter case, accents, separators or trailing punctuation."""
    return _SEPARATORS.sub("", fold_text(name)) or name


def find_nearest_name(name: str, choices: Collection[str]) -> str | None:
    """Return the item of `choices` most similar to `name` (the first on a tie), or None."""
    match = process.extractOne(
        name,
        list(choices),
        scorer=OSA.normalized_similarity,
        processor=normalise_name,
        score_cutoff=_MIN_SIMILARITY,
    )
    return match[0] if match else None


def suggest_name(name: str, choices: Collection[str], fallback: str = "") -> str:
    """Return the remedy for an unknown `name`: the nearest choice, `fallback`, or all `choices`."""
    names = sorted(choices)
    if (suggestion := find_nearest_name(name, names)) is not None:
        return f"did you mean {suggestion!r}?"
    listing = ", ".join(names[:_MAX_LISTED_NAMES] + ["..."] * (len(names) > _MAX_LISTED_NAMES))
    return fallback or (f"choose from {listing}" if names else "it has none, so leave it out")


def is_typo(name: str, target: str) -> bool:
    """Return whether `name` differs from `target` only in case, accents, separators or one edit.

    An edit in a short code, as in `reply_y` and `reply_n` or `level1` and `level2`, is no typo.
    """
    if normalise_name(name) == normalise_name(target):
        return name != target
    words, target_words = _split_identifier(name), _split_identifier(target)
    return (
        OSA.distance(normalise_name(name), normalise_name(target)) == 1
        and words != target_words
        and len(words) == len(target_words)
        and all(
            word == target_word or len(target_word) >= _MIN_TYPO_WORD_LENGTH
            for word, target_word in zip(words, target_words, strict=True)
        )
    )


def find_typos(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each name in `counts` that is a typo of a more frequent name to that name."""
    most_frequent: dict[str, str] = {}
    typos = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        if (target := most_frequent.setdefault(normalise_name(name), name)) != name:
            typos[name] = target
    keys = [key for key, name in most_frequent.items() if counts[name] >= _MIN_COUNT_RATIO]
    del keys[_MAX_TYPO_TARGETS:]
    for key, name in most_frequent.items():
        for target_key, *_ in process.extract_iter(key, keys, scorer=OSA.distance, score_cutoff=1):
            target = most_frequent[target_key]
            if _MIN_COUNT_RATIO * counts[name] <= counts[target] and is_typo(name, target):
                typos.setdefault(name, target)
    return typos


def _split_identifier(name: str) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])", name)]
