"""Tokenising and categorising one word at a time, without the overhead of a batch."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fsdialog._ext.tokens import CharClass, scan_tokens
from fsdialog.arrays import collect_ints
from fsdialog.batch.word_features import hash_spelling
from fsdialog.text.categories import Categories
from fsdialog.text.characters import classify_character, fold_spelling
from fsdialog.text.graphemes import (
    align_to_clusters,
    find_cluster_interiors,
    needs_cluster_alignment,
)
from fsdialog.text.matching import MAX_MATCH_TOKENS

MAX_CACHED_CHARACTERS = 40


class StreamToken(NamedTuple):
    """One token, with the properties that `Tokens` has as arrays, and its CRF feature `keys`."""

    start: int
    end: int
    folded: str
    keys: bytes
    is_word: bool
    is_opening: bool


def tokenise_word(text: str) -> tuple[StreamToken, ...]:
    """Return the tokens of `text`, which contains no white space."""
    return _scan_word_cached(text) if len(text) <= MAX_CACHED_CHARACTERS else _scan_word(text)


def _scan_word(text: str) -> tuple[StreamToken, ...]:
    # Positions replace code points, so that no class table indexed by code point is needed.
    classes = bytes(map(classify_character, text))
    cuts = np.frombuffer(bytes(len(text)) + b"\1", np.uint8)
    positions = np.arange(len(text), dtype=np.uint32)
    bounds = scan_tokens(positions, np.frombuffer(classes, np.uint8), cuts)[:2]
    if not text.isascii() and any(map(needs_cluster_alignment, text)):
        is_interior = np.zeros(len(cuts), np.bool_)
        is_interior[collect_ints(find_cluster_interiors(text))] = True
        bounds = align_to_clusters(*bounds, is_interior)
    starts, ends = (offsets.tolist() for offsets in bounds)
    return tuple(
        StreamToken(
            start,
            end,
            fold_spelling(text[start:end]),
            hash_spelling(text[start:end]),
            classes[start] < CharClass.PUNCTUATION,
            classes[start] == CharClass.OPENER or (end == next_start and start != previous_end),
        )
        for previous_end, start, end, next_start in zip(
            [-1, *ends], starts, ends, [*starts[1:], -1], strict=False
        )
    )


_scan_word_cached = lru_cache(maxsize=1 << 15)(_scan_word)


class CategoryTracker:
    """Incremental `Categories.find_matches` for one turn. A later token may change a match."""

    def __init__(self, categories: Categories) -> None:
        self._matcher = categories.matcher
        # Both lists start at the first token whose category may still change.
        self._words: list[str] = []
        self._unit_ids: list[int] = []

    def end_turn(self) -> None:
        self._words, self._unit_ids = [], []

    def add_token(self, word: str, unit_id: int) -> list[tuple[int, int]]:
        """Return (unit id, category index or -1) for each token whose category may have changed.

        `word` is the case-folded token, and `unit_id` the id of its unit, or -1 for punctuation.
        """
        words, unit_ids = self._words, self._unit_ids
        words.append(word)
        unit_ids.append(unit_id)
        categories: list[int] = []
        final_count = 0
        while (index := len(categories)) < len(words):
            length, category = self._matcher.match_prefix(words[index:])
            categories += [category] * length or [-1]
            if final_count == index and (
                index + MAX_MATCH_TOKENS <= len(words)
                or not self._matcher.can_start_match(words[index])
            ):
                final_count = len(categories)
        updates = list(zip(unit_ids, categories, strict=True))
        del words[:final_count], unit_ids[:final_count]
        return updates
