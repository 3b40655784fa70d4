"""Label patterns: regular expressions over segments. docs/generation.md gives the syntax.

A pattern compiles to a position automaton, with position 0 as the start and one position for each
term: Glushkov (1961), "The abstract theory of automata". A set of positions is an int bit mask.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple, NoReturn

import numpy as np

from fsdialog.arrays import Bools, Ints
from fsdialog.batch.segments import list_segment_rows
from fsdialog.corpus import Dialogue, Label
from fsdialog.corpus.model import NIL
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.errors import InputError
from fsdialog.schemes.names import suggest_name

MAX_TERMS = 200
MAX_DEPTH = 50
MAX_STATES = 1024
WILDCARD = "_"

_NAME = r"""(?:"(?:[^"]|"")*"|'(?:[^']|'')*'|[^\s()|*+?:/,"'][^\s()|*+?:/,]*)"""
_NAMES = rf"(?:{_NAME}(?:,{_NAME})*)?"
_TERM = re.compile(rf"(?:({_NAME})/)?({_NAME})(?::({_NAMES})(?::({_NAMES}))?)?(?![^\s()|*+?])")
_START = 1
_MATCHED = -1  # The absorbing state of the deterministic automaton.
_UNLABELLED = Label("")

PatternEvent = tuple[str, Label]  # The speaker and the label of a segment.


class PatternTerm(NamedTuple):
    """A predicate on one segment. None is a wildcard, and an empty set is Nil."""

    speaker: str | None
    act: str | None
    frames: frozenset[str] | None
    cases: frozenset[str] | None

    def matches_event(self, event: PatternEvent) -> bool:
        speaker, label = event
        return (
            self.speaker in (None, normalise_speaker(speaker))
            and self.act in (None, label.act)
            and _matches_names(self.frames, label.frames)
            and _matches_names(self.cases, label.cases)
        )


class PatternMatch(NamedTuple):
    """The matched segments, as (turn index, segment index) pairs.

    The segment index is None for a turn that has text but no segments.
    """

    places: tuple[tuple[int, int | None], ...]


class _Fragment(NamedTuple):
    """The first and last position sets of a subexpression, and whether it can be empty."""

    first: int
    last: int
    is_nullable: bool


class Pattern:
    """A compiled label pattern.

    Parameters
    ----------
    text : str
        A regular expression over `[speaker/]act[:frame[:case]]`, such as
        `user/Rejection _* Confirmation`.
    """

    def __init__(self, text: str) -> None:
        parser = _PatternParser(text)
        root = parser.parse_pattern()
        self.text, self.terms = text, parser.terms
        self._follow_sets = [root.first, *parser.follow_sets]
        self._final_positions = root.last | (_START if root.is_nullable else 0)
        self._get_positions = cache(self._compute_positions)
        self._get_successors = cache(self._compute_successors)
        self._get_predecessors = cache(self._compute_predecessors)

    def __repr__(self) -> str:
        return f"Pattern({self.text!r})"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Pattern, (self.text,)

    def check_names(self, events: Collection[PatternEvent]) -> None:
        """Raise InputError if the pattern has a speaker, act, frame or case not in `events`."""
        vocabularies = {
            "speaker": {normalise_speaker(speaker) for speaker, _ in events},
            "act": {label.act for _, label in events},
            "frame": {frame for _, label in events for frame in label.frames},
            "case": {case for _, label in events for case in label.cases},
        }
        for term in self.terms:
            term_names = [{term.speaker}, {term.act}, term.frames or (), term.cases or ()]
            for (level, vocabulary), names in zip(vocabularies.items(), term_names, strict=True):
                for name in sorted(n for n in names if n is not None and n not in vocabulary):
                    remedy = suggest_name(name, vocabulary)
                    if name == ".":
                        remedy = f"write {WILDCARD} for any segment"
                    elif level == "act" and normalise_speaker(name) in vocabularies["speaker"]:
                        remedy = f"for that speaker, write {name}/ACT or {name}/{WILDCARD}"
                    raise InputError(
                        f"the pattern names the {level} {name!r}, which the corpus does not have; "
                        + remedy
                    )

    def find(self, dialogue: Dialogue) -> Iterator[PatternMatch]:
        """Find the leftmost-longest, non-empty, non-overlapping matches in `dialogue`.

        Parameters
        ----------
        dialogue : Dialogue
            The dialogue to search. Only `_` matches its unlabelled segments and turns.

        Returns
        -------
        iterator of PatternMatch
            The matches, whose `places` are (turn index, segment index) pairs.
        """
        rows = list_segment_rows(dialogue)
        # viable[n] has the positions that match row n and can reach the end of a match. A scan
        # restricted to them never reads past its match, so the total time is linear.
        viable = [0] * (len(rows) + 1)
        for index, row in reversed(list(enumerate(rows))):
            positions = self._get_positions((row.speaker, row.segment.label or _UNLABELLED))
            viable[index] = positions & (
                self._final_positions | self._get_predecessors(viable[index + 1])
            )
        locations = [row.position if row.turn.segments else (row.position[0], None) for row in rows]
        start = 0
        while start < len(rows):
            positions, stop = _START, start
            while positions := self._get_successors(positions) & viable[stop]:
                stop += 1
            if stop > start:
                yield PatternMatch(tuple(locations[start:stop]))
            start = max(stop, start + 1)

    def build_acceptor(self, symbols: Sequence[Sequence[PatternEvent]]) -> tuple[Ints, Bools]:
        """Return the deterministic acceptor of the sequences that contain a match.

        Each of `symbols` is a sequence of events. The result is (targets [state, symbol],
        is_accepting [state]), with start state 0. The subset construction is from Rabin and Scott
        (1959), "Finite automata and their decision problems".
        """
        states = [_MATCHED if self._final_positions & _START else _START]
        state_ids, targets = {states[0]: 0}, []
        for state in states:
            for events in symbols:
                target = reduce(self._read_event, events, state)
                if state_ids.setdefault(target, len(states)) == len(states):
                    states.append(target)
                targets.append(state_ids[target])
            if len(states) > MAX_STATES:
                raise InputError(
                    f"pattern {self.text[:200]!r} needs more than {MAX_STATES} states; "
                    "remove some terms"
                )
        is_accepting = np.array(states, object) == _MATCHED
        return np.array(targets, np.int32).reshape(len(states), len(symbols)), is_accepting

    def _read_event(self, state: int, event: PatternEvent) -> int:
        if state == _MATCHED:
            return state
        positions = self._get_successors(state) & self._get_positions(event) | _START
        return _MATCHED if positions & self._final_positions else positions

    def _compute_positions(self, event: PatternEvent) -> int:
        """Return the positions whose terms match `event`."""
        return sum(2 << index for index, term in enumerate(self.terms) if term.matches_event(event))

    def _compute_successors(self, positions: int) -> int:
        return reduce(or_, (self._follow_sets[bit] for bit in _iterate_bits(positions)), 0)

    def _compute_predecessors(self, positions: int) -> int:
        return sum(1 << bit for bit, follow in enumerate(self._follow_sets) if follow & positions)


class _PatternParser:
    """A recursive-descent parser that builds the follow set of each term.

    choice = sequence ("|" sequence)*; sequence = repeat+; repeat = (term | "(" choice ")") [*+?]*
    """

    def __init__(self, text: str) -> None:
        self.text, self.offset = text, 0
        self.terms: list[PatternTerm] = []
        self.follow_sets: list[int] = []

    def parse_pattern(self) -> _Fragment:
        fragment = self._parse_choice(0)
        if self._peek_character():
            self._raise_error("unmatched ); remove it")
        return fragment

    def _parse_choice(self, depth: int) -> _Fragment:
        fragment = self._parse_sequence(depth)
        while self._consume_operator("|"):
            fragment = _Fragment._make(map(or_, fragment, self._parse_sequence(depth), strict=True))
        return fragment

    def _parse_sequence(self, depth: int) -> _Fragment:
        left = self._parse_repeat(depth)
        while self._peek_character() not in ("", "|", ")"):
            right = self._parse_repeat(depth)
            self._extend_follow_sets(left.last, right.first)
            left = _Fragment(
                first=left.first | (right.first if left.is_nullable else 0),
                last=right.last | (left.last if right.is_nullable else 0),
                is_nullable=left.is_nullable and right.is_nullable,
            )
        return left

    def _parse_repeat(self, depth: int) -> _Fragment:
        if self._consume_operator("("):
            if depth == MAX_DEPTH:
                self._raise_error(f"parentheses nest more than {MAX_DEPTH} deep; reduce nesting")
            first, last, is_nullable = self._parse_choice(depth + 1)
            if not self._consume_operator(")"):
                self._raise_error("unclosed (; add a )")
        else:
            first, last, is_nullable = self._parse_term()
        while operator := self._consume_operator("*+?"):
            if operator != "?":
                self._extend_follow_sets(last, first)
            is_nullable |= operator != "+"
        return _Fragment(first, last, is_nullable)

    def _parse_term(self) -> _Fragment:
        if not (match := _TERM.match(self.text, self.offset)):
            self._raise_error(
                "expected [speaker/]act[:frame[:case]] or _; put spaces between terms, "
                "and quotes around a name that contains any of ( ) | * + ? : / ,"
            )
        if len(self.terms) == MAX_TERMS:
            self._raise_error(f"the pattern has more than {MAX_TERMS} terms; remove some terms")
        self.offset = match.end()
        speaker, act = _parse_name(match[1]), _parse_name(match[2])
        frames, cases = _parse_name_set(match[3]), _parse_name_set(match[4])
        self.terms.append(PatternTerm(speaker and normalise_speaker(speaker), act, frames, cases))
        self.follow_sets.append(0)
        return _Fragment(1 << len(self.terms), 1 << len(self.terms), False)

    def _extend_follow_sets(self, sources: int, targets: int) -> None:
        for position in _iterate_bits(sources):
            self.follow_sets[position - 1] |= targets

    def _peek_character(self) -> str:
        self.offset = len(self.text) - len(self.text[self.offset :].lstrip())
        return self.text[self.offset : self.offset + 1]

    def _consume_operator(self, operators: str) -> str:
        """Consume and return the next character if it is one of `operators`, else return ""."""
        if (character := self._peek_character()) and character in operators:
            self.offset += 1
            return character
        return ""

    def _raise_error(self, message: str) -> NoReturn:
        raise InputError(f"pattern {self.text[:200]!r}, character {self.offset + 1}: {message}")


def _parse_name(token: str | None) -> str | None:
    if token is None or token == WILDCARD:
        return None
    quote = token[0]
    return token[1:-1].replace(quote * 2, quote) if quote in "\"'" else token


def _parse_name_set(token: str | None) -> frozenset[str] | None:
    if token and token.casefold() == NIL.casefold():
        return frozenset()
    return frozenset(filter(None, map(_parse_name, re.findall(_NAME, token or "")))) or None


def _matches_names(required: frozenset[str] | None, actual: tuple[str, ...]) -> bool:
    return required is None or (required.issubset(actual) if required else not actual)


def _iterate_bits(mask: int) -> Iterator[int]:
    return (bit for bit in range(mask.bit_length()) if mask >> bit & 1)
