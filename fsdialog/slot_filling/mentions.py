"""Value mentions: the character spans of values, from `values`, word categories and contacts."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Bools, Ints, fill_ranges
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.corpus import Segment, Span, Turn
from fsdialog.slot_filling.assignment import Candidate, CaseAssignment
from fsdialog.slot_filling.spans import find_token_ranges
from fsdialog.text.categories import Categories
from fsdialog.text.characters import fold_spelling
from fsdialog.text.contacts import Contact
from fsdialog.text.tokens import Tokens, tokenise_texts

ROLE_SEPARATOR = " after "


class Mention(NamedTuple):
    """One occurrence of a value in a turn.

    `case` is None for an unmarked contact, or if neither a label nor a cue selects one of a
    category's cases. `role` is the case, or else the contact type, or else the category,
    ROLE_SEPARATOR and the preceding word. `is_name` is whether a category lists `text` literally.
    """

    span: Span
    text: str
    case: str | None
    role: str
    is_name: bool = False

    @property
    def key(self) -> str:
        return normalise_value(self.text)


def normalise_value(text: str) -> str:
    """Return `text` case-folded, with underscores and runs of whitespace as single spaces."""
    return " ".join(fold_spelling(text).replace("_", " ").split())


def tokenise_values(texts: Iterable[str]) -> Tokens:
    """Tokenise `texts`, splitting the names that transcribers joined with underscores."""
    return tokenise_texts([text.replace("_", " ") for text in texts])


def list_marked_mentions(turn: Turn) -> list[Mention]:
    """Return `turn.values` as mentions, sorted by span."""
    return sorted(Mention(v.span, turn.text[slice(*v.span)], v.case, v.case) for v in turn.values)


def group_by_role(mentions: Iterable[Mention]) -> dict[str, list[Mention]]:
    """Return the value lexicon of `mentions`: those of each role, in their original order."""
    groups: dict[str, list[Mention]] = {}
    for mention in mentions:
        groups.setdefault(mention.role, []).append(mention)
    return groups


class SegmentIndex:
    """An interval index from character offsets to the segments of one turn."""

    def __init__(self, turn: Turn) -> None:
        self._bounds = sorted({bound for s in turn.segments for bound in s.span or ()})
        self._segments_by_interval: dict[int, list[Segment]] = {}
        for segment in turn.segments:
            start, stop = (bisect_right(self._bounds, offset) for offset in segment.span or (0, 0))
            for interval in range(start, stop):
                self._segments_by_interval.setdefault(interval, []).append(segment)

    def find_segments(self, offset: int) -> list[Segment]:
        """Return the segments whose spans contain `offset`, in the order of `turn.segments`."""
        return self._segments_by_interval.get(bisect_right(self._bounds, offset), [])

    def has_boundary(self, start: int, end: int) -> bool:
        """Return whether a segment boundary is in the open interval (`start`, `end`)."""
        return bisect_right(self._bounds, start) < bisect_left(self._bounds, end)


class MentionTable:
    """The mentions of each turn of `batch`. `contacts` has a list for each turn.

    Attributes
    ----------
    by_turn : list of list of Mention
        Disjoint mentions in text order. None crosses a segment boundary.
    topics : list of set of str
        For each turn, the matched categories that fill no case.
    """

    def __init__(
        self, batch: DialogueBatch, categories: Categories, contacts: Sequence[Sequence[Contact]]
    ) -> None:
        self.turns = batch.turns
        self.tokens = tokenise_values(turn.text for turn in self.turns)
        self.segment_indexes = list(map(SegmentIndex, self.turns))
        self.by_turn: list[list[Mention]] = [[] for _ in self.turns]
        self.topics: list[set[str]] = [set() for _ in self.turns]
        self._names = {
            normalise_value(name) for c in categories.categories for name in c.literal_entries
        }
        for turn_id, turn in enumerate(self.turns):
            for value in turn.values:
                self.add_mention(turn_id, value.span, value.case, value.case)
        ambiguous_cases = self._add_category_matches(categories)
        for turn_id, turn_contacts in enumerate(contacts):
            for start, end, contact_type, _ in turn_contacts:
                self.add_mention(turn_id, (start, end), None, contact_type)
        if ambiguous_cases:
            self._assign_cases(ambiguous_cases, batch.turn_dialogues)

    def add_mention(self, turn_id: int, span: Span, case: str | None, role: str) -> None:
        """Insert a mention at `span`, unless it is blank or overlaps a mention or boundary."""
        mentions, text = self.by_turn[turn_id], self.turns[turn_id].text[slice(*span)]
        index = bisect_right(mentions, span[0], key=lambda mention: mention.span[1])
        is_disjoint = index == len(mentions) or span[1] <= mentions[index].span[0]
        if is_disjoint and text.strip() and not self.segment_indexes[turn_id].has_boundary(*span):
            mentions.insert(
                index, Mention(span, text, case, role, normalise_value(text) in self._names)
            )

    def sort_by_role(self, turn_id: int) -> list[Mention]:
        """Return the mentions of the turn `turn_id` in template gap order."""
        return sorted(self.by_turn[turn_id], key=attrgetter("role"))

    def compute_token_ranges(self) -> tuple[Ints, Ints, Ints]:
        """Return the turn index, start token and stop token of each mention, in text order."""
        return find_token_ranges(self.tokens, [[m.span for m in group] for group in self.by_turn])

    def compute_token_mask(self) -> Bools:
        """Return whether each token is in a mention."""
        columns = np.stack(self.compute_token_ranges())
        turn_ids, starts, stops = columns[:, columns[1] < columns[2]]
        return fill_ranges(len(self.tokens), starts, stops, turn_ids) >= 0

    def _add_category_matches(
        self, categories: Categories
    ) -> dict[tuple[int, Span], tuple[str, ...]]:
        """Add the matches of `categories`; return the allowed cases by ambiguous (turn, span)."""
        tokens, turns = self.tokens, self.turns
        labelled_cases = {case for turn in turns for s in turn.segments for case in s.cases}
        marked_cases = [{value.case for value in turn.values} for turn in turns]
        spanless_cases = [{c for s in t.segments if not s.span for c in s.cases} for t in turns]
        ambiguous_cases = {}
        matches = categories.find_matches(tokens)
        columns = np.stack([*matches, categories.apply_cues(tokens, matches)])
        for start, stop, category_id, cued_id in columns.T.tolist():
            name, cued = categories.categories[category_id].name, categories.categories[cued_id]
            turn_id, cases = int(tokens.text_ids[start]), cued.cases
            span = int(tokens.starts[start]), int(tokens.ends[stop - 1])
            if not cases:
                key = normalise_value(turns[turn_id].text[slice(*span)])
                self.topics[turn_id].add(key if name in categories.referenced_names else name)
            elif labelled_cases.intersection(cases):
                segments = self.segment_indexes[turn_id].find_segments(span[0])
                local_cases = spanless_cases[turn_id].union(*(s.cases for s in segments))
                cases = cued.select_cases(local_cases - marked_cases[turn_id])
                if len(cases) > 1:
                    ambiguous_cases[turn_id, span] = cases
            if cases:
                case = cases[0] if len(cases) == 1 else None
                previous_word = tokens.words[tokens.word_ids[start - 1]] if span[0] else ""
                self.add_mention(turn_id, span, case, case or name + ROLE_SEPARATOR + previous_word)
        return ambiguous_cases

    def _assign_cases(
        self, ambiguous_cases: dict[tuple[int, Span], tuple[str, ...]], dialogue_ids: Ints
    ) -> None:
        """Infer and set the case of each mention that has an entry in `ambiguous_cases`."""
        indices = (index for group in self.by_turn for index in range(len(group)))
        ranges = np.stack(self.compute_token_ranges(), axis=1).tolist()
        candidates = {}
        for index, (turn_id, start, stop) in zip(indices, ranges, strict=True):
            span, _, case, *_ = self.by_turn[turn_id][index]
            cases = (case,) if case else ambiguous_cases.get((turn_id, span))
            if cases and start < stop:
                segments = self.segment_indexes[turn_id].find_segments(span[0])
                scope_id = turn_id, *(segment.span for segment in segments)
                candidate = Candidate(start, stop, dialogue_ids[turn_id], scope_id, cases)
                candidates[turn_id, index] = candidate
        inferred = CaseAssignment(self.tokens, list(candidates.values())).infer_cases(self.turns)
        for (turn_id, index), case in zip(candidates, inferred, strict=True):
            mentions = self.by_turn[turn_id]
            mentions[index] = mentions[index]._replace(case=case, role=case)
