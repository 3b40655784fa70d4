"""Alignment of token boundaries with extended grapheme clusters (Unicode UAX 29)."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fsdialog._ext.tokens import CharClass
from fsdialog.arrays import Bools, Ints, find_indices
from fsdialog.text.characters import classify_character

_FIRST_COMBINING_CHARACTER = "\u0300"
_EXTENDER = r"[\p{GCB=Extend}\p{GCB=SpacingMark}]"
_JOINER = r"(?V1)[\p{GCB=ZWJ}\p{GCB=RI}\p{GCB=Prepend}[\p{InCB=Linker}&&[\p{Khmer}\p{Myanmar}]]]"


@cache
def needs_cluster_alignment(character: str) -> bool:
    """Return whether the scanner can split a grapheme cluster that contains `character`.

    The scanner already keeps combining marks, Hangul jamo and the conjuncts of scripts with spaces
    inside one token, so text without such a character needs no alignment.
    """
    if character < _FIRST_COMBINING_CHARACTER:
        return False
    import regex

    is_mark = classify_character(character) == CharClass.MARK
    is_unattached = not is_mark and regex.match(_EXTENDER, character)
    return bool(is_unattached or regex.match(_JOINER, character))


def find_cluster_interiors(text: str) -> Iterator[int]:
    """Yield the offsets in `text` inside a grapheme cluster. Whitespace ends a cluster."""
    import regex

    for word in regex.finditer(r"\S{2,}", text):
        if not word[0].isascii():
            for cluster in regex.finditer(r"\X", word[0]):
                yield from range(word.start() + cluster.start() + 1, word.start() + cluster.end())


def align_to_clusters(starts: Ints, ends: Ints, is_interior: Bools) -> tuple[Ints, Ints]:
    """Widen the tokens `starts:ends` to whole clusters, and merge those that then overlap.

    `is_interior` has an entry for each offset of the text, including its end.
    """
    boundaries = find_indices(~is_interior)
    starts = boundaries[boundaries.searchsorted(starts, "right") - 1]
    ends = boundaries[boundaries.searchsorted(ends)]
    is_separate = np.ones(len(starts) + 1, np.bool_)
    is_separate[1:-1] = starts[1:] >= ends[:-1]
    return starts[is_separate[:-1]], ends[is_separate[1:]]
