"""Word categories (towns, days, times) from a text file. The syntax is in docs/labelling.md."""

import logging
import re
from collections.abc import Container
from itertools import chain, pairwise, takewhile

import numpy as np

from fsdialog.arrays import Ints
from fsdialog.caching import cached_property
from fsdialog.corpus.model import parse_names
from fsdialog.errors import InputError
from fsdialog.files import PathLike, open_input
from fsdialog.modelfile import ModelComponent, require
from fsdialog.text.matching import CategoryMatcher, CategoryMatches, TrieNode
from fsdialog.text.patterns import TokenPattern
from fsdialog.text.tokens import Tokens, tokenise_texts

log = logging.getLogger(__name__)

_HEADER = re.compile(r"\[\s*([^\s:\[\]<>][^:\[\]<>]*?)\s*(?::([^\]]*))?\]")
_SPECIAL_ITEM = re.compile(r"((?<!\S)/\S+/(?!\S)|<[^<>\s][^<>]*>)")
_SPACED_PATTERN = re.compile(r"(?<!\S)/[^\s/][^/]*[^\s/]/(?!\S)")


class Category(ModelComponent):
    """One section of a categories file.

    Attributes
    ----------
    cases : the cases that its words may fill, sorted.
    entries : the lines of the section, as written.
    header_cases : `cases` in the order of the header, or empty if that order is unknown.
    """

    name: str
    cases: tuple[str, ...]
    entries: tuple[str, ...]
    header_cases: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(all(map(str.strip, self.entries)), f"the category {self.name!r} has a blank entry")

    def select_cases(self, allowed: Container[str]) -> tuple[str, ...]:
        """Return the cases that are in `allowed`, in the order of the header."""
        return tuple(case for case in self.header_cases or self.cases if case in allowed)

    @property
    def literal_entries(self) -> list[str]:
        """The entries that contain no /pattern/ and no <reference>."""
        return [entry for entry in self.entries if not _SPECIAL_ITEM.search(entry)]


class Categories(ModelComponent):
    """Word categories, which let a model generalise over values. Create with `read` or `parse`.

    A cue is a category such as `[origin: Origin] from <town>`. It is not a value itself, but
    selects the case of the value that it ends with.
    """

    categories: tuple[Category, ...] = ()

    def __post_init__(self) -> None:
        self._roots  # noqa: B018 (compiling validates every entry)

    @classmethod
    def read(cls, path: PathLike) -> Categories:
        """Read a categories file.

        Parameters
        ----------
        path : str or Path
            A UTF-8 text file.

        Returns
        -------
        Categories
            The categories, in the order of the file.
        """
        try:
            with open_input(path) as stream:
                return cls.parse(stream.read().decode("utf-8-sig"), str(path))
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error

    @classmethod
    def parse(cls, text: str, source_name: str = "categories") -> Categories:
        """Parse the contents of a categories file.

        Parameters
        ----------
        text : str
            Headers such as `[town: Origin, Destination]`, each followed by one entry per line.
        source_name : str, default="categories"
            The name of the source in error messages.

        Returns
        -------
        Categories
            The categories, in the order of `text`.
        """
        sections: dict[str, tuple[list[str], list[str]]] = {}
        name = None
        for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
            location = f"{source_name}, line {line_number}"
            try:
                if header := _HEADER.fullmatch(line):
                    name = header[1]
                    cases = sections.setdefault(name, ([], []))[0]
                    cases += chain(*map(parse_names, (header[2] or "").split(",")))
                elif line.startswith("["):
                    raise ValueError(
                        f"invalid header {line[:40]!r}; write [name] or [name: Case, Case]"
                    )
                elif line and not line.startswith("#"):
                    if name is None:
                        raise ValueError(
                            f"the entry {line[:40]!r} precedes the first header; add one, "
                            "such as [town]"
                        )
                    _check_entry(line, list(takewhile(name.__ne__, sections)), location)
                    sections[name][1].append(line)
            except (ValueError, InputError) as error:
                raise InputError(f"{location}: {error}") from error
        if not sections:
            raise InputError(f"{source_name}: has no categories; add a header such as [town]")
        return cls(
            categories=tuple(
                Category(
                    name=name,
                    cases=tuple(sorted(set(cases))),
                    entries=tuple(entries),
                    header_cases=tuple(dict.fromkeys(cases)),
                )
                for name, (cases, entries) in sections.items()
            )
        )

    def find_matches(self, tokens: Tokens) -> CategoryMatches:
        """Return the leftmost-longest matches in `tokens` of the categories that are not cues."""
        return self.matcher.find_matches(tokens)

    def apply_cues(self, tokens: Tokens, matches: CategoryMatches) -> Ints:
        """Return, for each of `matches`, the category index of its cue, or else of the match."""
        if not self._cue_ids:
            return matches.category
        _, stops, cue_ids = self._cue_matcher.find_matches(tokens)
        cue_by_stop = np.full(len(tokens) + 1, -1, np.int32)
        cue_by_stop[stops] = cue_ids
        return np.where(cue_by_stop[matches.stop] < 0, matches.category, cue_by_stop[matches.stop])

    @cached_property
    def matcher(self) -> CategoryMatcher:
        return CategoryMatcher(self._roots, set(range(len(self.categories))) - self._cue_ids)

    @cached_property
    def _cue_matcher(self) -> CategoryMatcher:
        return CategoryMatcher(self._roots, self._cue_ids)

    @cached_property
    def referenced_names(self) -> set[str]:
        """The names of the categories that occur in a <reference>."""
        entries = (entry for category in self.categories for entry in category.entries)
        return {item[1:-1] for e in entries for item in _SPECIAL_ITEM.findall(e) if item[0] == "<"}

    @cached_property
    def _cue_ids(self) -> set[int]:
        cases = {f"<{category.name}>": set(category.cases) for category in self.categories}
        return {
            index
            for index, category in enumerate(self.categories)
            if len(category.cases) == 1
            and category.name not in self.referenced_names
            and all(
                set(category.cases) < cases.get(entry[entry.rfind("<") :], set())
                for entry in category.entries
            )
        }

    @cached_property
    def _roots(self) -> list[TrieNode]:
        names = [category.name for category in self.categories]
        return [_build_trie(c.entries, names[:index]) for index, c in enumerate(self.categories)]


def _check_entry(entry: str, earlier_names: list[str], location: str) -> None:
    """Raise ValueError if `entry` has an invalid item, and warn about unmatchable patterns."""
    pieces = _SPECIAL_ITEM.split(entry)
    items = [_parse_item(piece, earlier_names) for piece in pieces[1::2]]
    unmatchable = [i.source for i in items if not (isinstance(i, int) or i.can_match_token())]
    unmatchable += (m[0] for piece in pieces[::2] for m in _SPACED_PATTERN.finditer(piece))
    for source in unmatchable:
        log.warning(
            "%s: the pattern %s can never match, because a pattern matches one case-folded token; "
            "write a pattern for each word or symbol, with spaces between: £ /\\d+/ /[ap]m/",
            location,
            source,
        )


def _build_trie(entries: tuple[str, ...], earlier_names: list[str]) -> TrieNode:
    pieces = [_SPECIAL_ITEM.split(entry) for entry in entries]  # Odd pieces are special items.
    tokens = tokenise_texts([piece.replace("_", " ") for entry in pieces for piece in entry[::2]])
    word_ids, literal_ranges = tokens.word_ids.tolist(), pairwise(tokens.offsets.tolist())
    root = TrieNode()
    for entry in pieces:
        node = root
        for position, piece in enumerate(entry):
            if position % 2 == 0:
                for word_id in word_ids[slice(*next(literal_ranges))]:
                    node = node.words.setdefault(tokens.words[word_id], TrieNode())
            elif isinstance(item := _parse_item(piece, earlier_names), int):
                node = node.references.setdefault(item, TrieNode())
            else:
                node = node.patterns.setdefault(item, TrieNode())
        node.is_accepting = node is not root
    return root


def _parse_item(item: str, earlier_names: list[str]) -> TokenPattern | int:
    """Return `item` as a compiled /pattern/, or as a <category> index in `earlier_names`."""
    if not item.startswith("<"):
        return TokenPattern(item)
    if item[1:-1] not in earlier_names:
        raise ValueError(f"{item} refers to an undefined category; define it earlier in the file")
    return earlier_names.index(item[1:-1])
