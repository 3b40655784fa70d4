"""Character classes for the tokeniser, and the case folding and word shapes of spellings."""

import unicodedata
from functools import cache, lru_cache

from fsdialog._ext.tokens import CharClass

_UNSPACED_SCRIPTS = (
    "BOPOMOFO",
    "CJK",
    "HALFWIDTH KATAKANA",
    "HIRAGANA",
    "IDEOGRAPHIC",
    "KATAKANA",
    "KHMER",
    "LAO",
    "MYANMAR",
    "THAI",
    "YI ",
)
_VARIANTS = str.maketrans("’ʼ‐‑", "''--")
_CHARACTER_CLASSES = {
    "\u200b": CharClass.SPACE,  # The zero-width space.
    **dict.fromkeys("'-_", CharClass.WORD_JOINER),
    **dict.fromkeys(".,:", CharClass.DIGIT_JOINER),
    **dict.fromkeys("¿¡", CharClass.OPENER),
}
_GENERAL_CATEGORY_CLASSES = {
    **dict.fromkeys(["Zs", "Zl", "Zp", "Cc"], CharClass.SPACE),
    **dict.fromkeys(["Lu", "Ll", "Lt", "Lm", "Lo"], CharClass.LETTER),
    **dict.fromkeys(["Nd", "Nl", "No"], CharClass.DIGIT),
    **dict.fromkeys(["Mn", "Mc", "Me", "Cf"], CharClass.MARK),
    **dict.fromkeys(["So", "Co", "Cn"], CharClass.SOLITARY),
    **dict.fromkeys(["Ps", "Pi"], CharClass.OPENER),
}


@cache
def classify_character(character: str) -> CharClass:
    """Return the class of `character`, or of its NFKC form if that is one character."""
    normalised = unicodedata.normalize("NFKC", character).translate(_VARIANTS)
    character = normalised if len(normalised) == 1 else character
    category = unicodedata.category(character)
    if category[0] == "L" and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        return CharClass.SOLITARY
    default = _GENERAL_CATEGORY_CLASSES.get(category, CharClass.PUNCTUATION)
    return _CHARACTER_CLASSES.get(character, default)


@lru_cache(maxsize=1 << 17)
def fold_spelling(spelling: str) -> str:
    """Return `spelling` in NFKC, case-folded, without format characters or apostrophe variants."""
    if spelling.isascii():
        return spelling.lower()
    visible = "".join(c for c in spelling if unicodedata.category(c) != "Cf")
    folded = unicodedata.normalize("NFKC", visible).casefold()
    return unicodedata.normalize("NFKC", folded).translate(_VARIANTS)


@lru_cache(maxsize=1 << 17)
def compute_word_shape(spelling: str) -> str:
    """Return the word shape of `spelling`, with runs collapsed: Xx for Madrid, 9:9 for 11:15."""
    symbols = ""
    for c in unicodedata.normalize("NFKC", spelling).translate(_VARIANTS):
        symbol = "9" if c.isdigit() else "X" if c.isupper() else "x" if c.isalpha() else c
        if not symbols.endswith(symbol) and classify_character(c) != CharClass.MARK:
            symbols += symbol
    return symbols
