"""The tokeniser's scanner, which splits text by the class of each character."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from hashing cimport hash_pair

cpdef enum CharClass:
    SPACE
    LETTER
    DIGIT
    MARK  # Extends the token before it: accents, vowel signs, joiners.
    SOLITARY  # A one-character token: scripts without spaces, emoji.
    PUNCTUATION
    OPENER  # Punctuation that attaches to the following word.
    WORD_JOINER  # Punctuation, except between letters or digits: apostrophe, hyphen.
    DIGIT_JOINER  # Punctuation, except between digits: 11:15, 3.50.


def scan_tokens(
    const uint32_t[::1] text,
    const uint8_t[::1] classes,
    const uint8_t[::1] cuts,
):
    """Return the start, the end and the spelling hash of each token of `text`.

    `classes` is indexed by code point. No token spans a position whose `cuts` entry is set; `cuts`
    is one longer than the text, and its last entry is set.
    """
    starts_array = np.empty(text.shape[0], np.int32)
    ends_array = np.empty(text.shape[0], np.int32)
    keys_array = np.empty(text.shape[0], np.uint64)
    cdef int32_t[::1] starts = starts_array, ends = ends_array
    cdef uint64_t[::1] keys = keys_array
    cdef Py_ssize_t position = 0, count = 0
    cdef uint64_t key
    cdef uint8_t initial, previous, current, following
    with nogil:
        while position < text.shape[0]:
            initial = previous = classes[text[position]]
            if initial == SPACE or initial == MARK:
                position += 1
                continue
            starts[count] = position
            key = hash_pair(0, text[position])
            position += 1
            while not cuts[position]:
                current = classes[text[position]]
                if current != MARK:
                    if initial > DIGIT:
                        break
                    if current >= WORD_JOINER and not cuts[position + 1]:
                        following = classes[text[position + 1]]
                        if not is_token_internal(previous, current, following):
                            break
                    elif current != LETTER and current != DIGIT:
                        break
                    previous = current
                key = hash_pair(key, text[position])
                position += 1
            ends[count] = position
            keys[count] = key
            count += 1
    return starts_array[:count].copy(), ends_array[:count].copy(), keys_array[:count]


cdef inline bint is_token_internal(
    uint8_t before, uint8_t joiner, uint8_t after
) noexcept nogil:
    if joiner == DIGIT_JOINER:
        return before == DIGIT and after == DIGIT
    return after == LETTER or after == DIGIT
