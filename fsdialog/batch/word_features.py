"""The word-feature extractor. Its hash keys are stored in model files, so they must be stable."""

import struct
from collections.abc import Callable
from functools import lru_cache

from fsdialog.arrays import Keys
from fsdialog.batch.hashing import hash_string, hash_strings
from fsdialog.text.characters import compute_word_shape, fold_spelling
from fsdialog.text.tokens import Tokens


def _extract_suffix(word: str) -> str:
    """Return the last three characters of `word`, or its word shape if it is numeric."""
    is_number = not word.isalpha() and any(map(str.isdigit, word))
    return compute_word_shape(word) if is_number else word[-3:]


WORD_FEATURES: dict[str, Callable[[str], str]] = {
    "word": str,
    "prefix4": lambda word: word[:4],
    "prefix5": lambda word: word[:5],
    "suffix": _extract_suffix,
    "shape": compute_word_shape,
}
_CRF_FEATURES = "word", "suffix", "prefix4"


def hash_word_feature(tokens: Tokens, name: str = "word", *, is_cased: bool = False) -> Keys:
    """Return the key of the feature `name` for each of `tokens`, case-folded unless `is_cased`."""
    extract = WORD_FEATURES[name]
    if is_cased:
        return hash_strings(map(extract, tokens.spellings))[tokens.spelling_ids]
    return hash_strings(map(extract, tokens.words))[tokens.word_ids]


@lru_cache(maxsize=1 << 17)
def hash_spelling(spelling: str) -> bytes:
    """Return the three CRF feature keys of `spelling`, packed as uint64 values."""
    word = fold_spelling(spelling)
    return struct.pack("3Q", *[hash_string(WORD_FEATURES[name](word)) for name in _CRF_FEATURES])
