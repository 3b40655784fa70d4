"""The tokeniser. It processes many texts at once, and returns offsets into the original texts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsdialog._ext import keys
from fsdialog._ext.tokens import CharClass, scan_tokens
from fsdialog.arrays import (
    Bools,
    Bytes,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
    find_indices,
)
from fsdialog.caching import cached_property
from fsdialog.errors import InputError
from fsdialog.text.characters import classify_character, fold_spelling
from fsdialog.text.graphemes import (
    align_to_clusters,
    find_cluster_interiors,
    needs_cluster_alignment,
)

MAX_CHARACTERS = 2**31 - 2
_ASCII_SIZE = 128


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts, concatenated.

    Attributes
    ----------
    offsets : text `i` has the tokens `offsets[i]:offsets[i + 1]`.
    starts, ends : for each token, its span in its text, in code points.
    classes : for each token, the CharClass of its first character.
    spelling_ids : for each token, an index into `spellings`, the distinct tokens as written.
    text_offsets : the character offset of each text in the concatenation of all texts.
    """

    offsets: Ints
    starts: Ints
    ends: Ints
    classes: Bytes
    spelling_ids: Ints
    spellings: list[str]
    text_offsets: Ints

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def words(self) -> list[str]:
        """The distinct case-folded tokens."""
        return self._folded_vocabulary[0]

    @property
    def word_ids(self) -> Ints:
        """For each token, an index into `words`."""
        return self._folded_vocabulary[1]

    @cached_property
    def text_ids(self) -> Ints:
        """For each token, the index of its text."""
        return compute_group_ids(self.offsets)

    @cached_property
    def is_word(self) -> Bools:
        """A Boolean mask of the tokens that are not punctuation."""
        return self.classes < CharClass.PUNCTUATION

    @cached_property
    def is_opening(self) -> Bools:
        """A mask of the tokens that, if punctuation, attach to the following word."""
        # This includes punctuation with a space before it and none after it: "this", $129.
        is_adjacent = np.append(self.ends[:-1] == self.starts[1:], False)[: len(self)]
        return (self.classes == CharClass.OPENER) | (is_adjacent & ~np.roll(is_adjacent, 1))

    def count_tokens_before(self, text_indices: Ints, positions: Ints) -> Ints:
        """Return the cumulative token count before each of `positions` in `text_indices`."""
        flat_positions = self.text_offsets[text_indices] + positions
        return np.searchsorted(self._flat_starts, flat_positions).astype(np.int32)

    @cached_property
    def _flat_starts(self) -> Ints:
        return self.starts + self.text_offsets[self.text_ids]

    @cached_property
    def _folded_vocabulary(self) -> tuple[list[str], Ints]:
        word_ids: dict[str, int] = {}
        ids = collect_ints(
            [word_ids.setdefault(fold_spelling(s), len(word_ids)) for s in self.spellings]
        )
        return list(word_ids), ids[self.spelling_ids]


def tokenise_texts(texts: Sequence[str], cuts: tuple[Ints, Ints] | None = None) -> Tokens:
    """Split `texts` into words and punctuation, or into grapheme clusters in unspaced scripts.

    `cuts` is (text indices, character offsets): positions that no token may span. Elsewhere, no
    token boundary is inside a grapheme cluster.
    """
    joined = "".join(texts)
    if len(joined) > MAX_CHARACTERS:
        raise InputError(
            f"the input has {len(joined):,} characters, but the tokeniser's limit is "
            f"{MAX_CHARACTERS:,}; split the corpus into smaller files"
        )
    text_offsets = compute_offsets(collect_ints(map(len, texts)))
    code_points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
    alphabet = [*range(_ASCII_SIZE)]
    if not joined.isascii():
        alphabet += np.unique(code_points[code_points >= _ASCII_SIZE]).tolist()
    classes = np.zeros(alphabet[-1] + 1, np.uint8)
    classes[alphabet] = [classify_character(chr(code_point)) for code_point in alphabet]

    is_cut = np.zeros(len(joined) + 1, np.uint8)
    is_cut[text_offsets] = 1
    if cuts is not None:
        is_cut[text_offsets[cuts[0]] + cuts[1]] = 1
    starts, ends, spelling_keys = scan_tokens(code_points, classes, is_cut)

    if joiners := [c for c in alphabet[_ASCII_SIZE:] if needs_cluster_alignment(chr(c))]:
        is_interior = np.zeros(len(is_cut), np.bool_)
        positions = find_indices(np.isin(code_points, joiners))
        for i in np.unique(text_offsets.searchsorted(positions, "right") - 1).tolist():
            is_interior[text_offsets[i] + collect_ints(find_cluster_interiors(texts[i]))] = True
        starts, ends = align_to_clusters(starts, ends, is_interior & (is_cut == 0))
        # With one class and a cut at each boundary, a second scan hashes the aligned tokens.
        is_cut[starts] = is_cut[ends] = 1
        letters = np.full_like(classes, CharClass.LETTER)
        run_starts, _, run_keys = scan_tokens(code_points, letters, is_cut)
        spelling_keys = run_keys[run_starts.searchsorted(starts)]

    distinct, spelling_ids = keys.intern_keys(spelling_keys)
    examples = np.empty(len(distinct), np.int32)
    examples[spelling_ids] = np.arange(len(starts), dtype=np.int32)
    spellings = [
        joined[start:end]
        for start, end in zip(starts[examples].tolist(), ends[examples].tolist(), strict=True)
    ]
    offsets = np.searchsorted(starts, text_offsets).astype(np.int32)
    shift = np.repeat(text_offsets[:-1], np.diff(offsets))
    token_classes = classes[code_points[starts[examples]]][spelling_ids]
    return Tokens(
        offsets, starts - shift, ends - shift, token_classes, spelling_ids, spellings, text_offsets
    )
