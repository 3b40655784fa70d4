"""Synonym replacement and typo repair in a user's turn, with an offset map to the original."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fsdialog.corpus import Turn
from fsdialog.corpus.model import Span
from fsdialog.slot_filling.task_lexicon import TaskLexicon
from fsdialog.text.tokens import Tokens, tokenise_texts


class NormalisedText(NamedTuple):
    original: str
    text: str
    typo_offsets: list[int]  # The start, in `text`, of each repaired word.
    offset_pairs: list[tuple[int, int]]  # (in `text`, in `original`), at both ends and each edit.

    def restore_turn(self, turn: Turn) -> Turn:
        """Return `turn` with its spans mapped from the normalised `text` to `original`."""
        segments = [replace(s, span=s.span and self._restore_span(s.span)) for s in turn.segments]
        values = [replace(value, span=self._restore_span(value.span)) for value in turn.values]
        return Turn(turn.speaker, self.original, segments, values)

    def _restore_span(self, span: Span) -> Span:
        start, end = map(int, np.interp(span, *np.transpose(self.offset_pairs)))
        return start, max(start + 1, end)


class TextNormaliser:
    """A rewriter that replaces synonyms, leftmost and longest first, and repairs typos."""

    def __init__(self, lexicon: TaskLexicon, synonyms: Mapping[str, str]) -> None:
        self._lexicon = lexicon
        tokens = tokenise_texts(list(synonyms))
        words = _list_tokens(tokens)
        phrases = (words[start:stop] for start, stop in pairwise(tokens.offsets.tolist()))
        self._synonyms = dict(zip(phrases, synonyms.values(), strict=True))
        self._lengths = sorted({len(phrase) for phrase in self._synonyms if phrase}, reverse=True)

    def normalise_text(self, original: str) -> NormalisedText:
        tokens = tokenise_texts([original])
        words = _list_tokens(tokens)
        text, typo_offsets, offset_pairs, position = "", [], [(0, 0)], 0
        for index, start in enumerate(tokens.starts.tolist()):
            phrases = (words[index : index + length] for length in self._lengths)
            phrase = next(filter(self._synonyms.__contains__, phrases), ())
            replacement = (
                self._synonyms[phrase] if phrase else self._lexicon.correct_typo(words[index])
            )
            if replacement is not None and start >= position:
                text += original[position:start]
                position = int(tokens.ends[index + max(len(phrase), 1) - 1])
                typo_offsets += [] if phrase else [len(text)]
                offset_pairs += [(len(text), start), (len(text) + len(replacement), position)]
                text += replacement
        text += original[position:]
        offset_pairs.append((len(text), len(original)))
        return NormalisedText(original, text, typo_offsets, offset_pairs)


def _list_tokens(tokens: Tokens) -> tuple[str, ...]:
    return tuple(tokens.words[word_id] for word_id in tokens.word_ids.tolist())
