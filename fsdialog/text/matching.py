"""Longest-match search for word categories, by lazy subset construction over their tries.

Rabin and Scott (1959), "Finite automata and their decision problems".
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from fsdialog._ext.keys import intern_keys
from fsdialog.arrays import Ints, collect_ints, find_indices
from fsdialog.text.patterns import TokenPattern
from fsdialog.text.tokens import Tokens

MAX_MATCH_TOKENS = 24


class CategoryMatches(NamedTuple):
    """Sorted, disjoint token spans `start:stop`, each with the index of its category."""

    start: Ints
    stop: Ints
    category: Ints


@dataclass(eq=False)
class TrieNode:
    """A node of a category's trie. Each entry is a path from the root to an accepting node."""

    words: dict[str, TrieNode] = field(default_factory=dict)
    patterns: dict[TokenPattern, TrieNode] = field(default_factory=dict)
    references: dict[int, TrieNode] = field(default_factory=dict)
    is_accepting: bool = False


# A category index and a stack. The top is the current node, and the others are the nodes at which
# to resume after a <reference>. An empty stack is a complete match.
_Item = tuple[int, tuple[TrieNode, ...]]


class _SubsetState(NamedTuple):
    items: frozenset[_Item]
    category: int  # The lowest index of a category with a complete match, or -1.


class CategoryMatcher:
    """A leftmost-longest matcher that breaks ties by the lowest category index."""

    def __init__(self, roots: Sequence[TrieNode], category_ids: Iterable[int]) -> None:
        self._roots = roots
        self._start = self._compute_closure((index, (roots[index],)) for index in category_ids)
        self._get_transition = lru_cache(maxsize=1 << 16)(self._compute_transition)

    def can_start_match(self, word: str) -> bool:
        return bool(self._get_transition(self._start, word).items)

    def match_prefix(self, words: Sequence[str]) -> tuple[int, int]:
        """Return the length and category of the longest matching prefix of `words`, or (0, -1)."""
        state, longest = self._start, (0, -1)
        for length, word in enumerate(words[:MAX_MATCH_TOKENS], 1):
            state = self._get_transition(state, word)
            if not state.items:
                break
            if state.category >= 0:
                longest = length, state.category
        return longest

    def find_matches(self, tokens: Tokens) -> CategoryMatches:
        """Return the category matches in `tokens`, searching from all start tokens in parallel."""
        if not self._start.items:
            return CategoryMatches(*np.zeros((3, 0), np.int32))
        stops, categories = np.zeros((2, len(tokens)), np.int32)
        starts = np.arange(len(tokens), dtype=np.int32)
        states, state_ids, size = [self._start], np.zeros_like(starts), len(tokens.words)
        for length in range(1, MAX_MATCH_TOKENS + 1):
            pairs = state_ids.astype(np.int64) * size + tokens.word_ids[starts + length - 1]
            distinct, state_ids = intern_keys(pairs.view(np.uint64))
            states = [
                self._get_transition(states[pair // size], tokens.words[pair % size])
                for pair in distinct.tolist()
            ]
            accepted = collect_ints(state.category for state in states)[state_ids]
            matched = starts[accepted >= 0]
            stops[matched], categories[matched] = matched + length, accepted[accepted >= 0]
            is_active = np.array([bool(state.items) for state in states], bool)[state_ids]
            is_active &= starts + length < tokens.offsets[tokens.text_ids[starts] + 1]
            starts, state_ids = starts[is_active], state_ids[is_active]
            if not len(starts):
                break
        selected, last_stop = [], 0
        for start, stop in zip(
            find_indices(stops).tolist(), stops[stops > 0].tolist(), strict=True
        ):
            if start >= last_stop:
                selected.append(start)
                last_stop = stop
        return CategoryMatches(collect_ints(selected), stops[selected], categories[selected])

    def _compute_transition(self, state: _SubsetState, word: str) -> _SubsetState:
        """Return the state after `word`. An underscore also matches a space inside an entry."""
        target = self._compute_closure(
            (category, (*stack[:-1], child))
            for category, stack in state.items
            if stack
            for child in _find_children(stack[-1], word)
        )
        if "_" not in word:
            return target
        if parts := word.replace("_", " ").split():
            by_parts = reduce(self._get_transition, parts, state)
            return self._compute_closure(target.items | by_parts.items)
        # After punctuation, as in St._Ives, it is a token, which neither starts nor ends a match.
        pending = {item for item in state.items if item[1] and state != self._start}
        return target._replace(items=target.items | pending)

    def _compute_closure(self, initial_items: Iterable[_Item]) -> _SubsetState:
        """Return the epsilon closure of `initial_items`, over entering and leaving references."""
        items: set[_Item] = set()
        pending = list(initial_items)
        while pending:
            category, stack = item = pending.pop()
            if item not in items and stack:
                *callers, node = stack
                if node.is_accepting:
                    pending.append((category, tuple(callers)))
                for category_id, child in node.references.items():
                    pending.append((category, (*callers, child, self._roots[category_id])))
            items.add(item)
        complete = [category for category, stack in items if not stack]
        return _SubsetState(frozenset(items), min(complete, default=-1))


def _find_children(node: TrieNode, word: str) -> Iterator[TrieNode]:
    if word in node.words:
        yield node.words[word]
    yield from (child for pattern, child in node.patterns.items() if pattern.matches_word(word))
