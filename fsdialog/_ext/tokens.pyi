from enum import IntEnum

from fsdialog.arrays import Array, Bytes, Ints, Keys

class CharClass(IntEnum):
    SPACE = 0
    LETTER = 1
    DIGIT = 2
    MARK = 3
    SOLITARY = 4
    PUNCTUATION = 5
    OPENER = 6
    WORD_JOINER = 7
    DIGIT_JOINER = 8

def scan_tokens(text: Array, classes: Bytes, cuts: Bytes) -> tuple[Ints, Ints, Keys]: ...
