"""Constraints on segment boundaries, from punctuation and from the given segments."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t

from edge_kinds cimport BOUNDARY, FREE, JOINED

CONSTRAINT_VALUES = FREE, BOUNDARY, JOINED


def constrain_boundaries(
    const int32_t[::1] turn_offsets,
    const uint8_t[::1] is_word,
    const uint8_t[::1] is_opening,
    int32_t[::1] segment_ids,
):
    """Return, for each token, whether it is attached to the next, and the constraint after it.

    Punctuation attaches to the preceding word, unless it `is_opening` or no word precedes it.
    `segment_ids` holds each token's given segment, or -1. It is updated in place: punctuation
    without a segment takes that of the word to which it is attached.
    """
    attached_array = np.zeros(is_word.shape[0], np.uint8)
    constraints_array = np.empty(is_word.shape[0], np.uint8)
    cdef uint8_t[::1] is_attached = attached_array, constraints = constraints_array
    cdef Py_ssize_t turn, first, last, word, next_word, split, t
    with nogil:
        for turn in range(turn_offsets.shape[0] - 1):
            first, last = turn_offsets[turn], turn_offsets[turn + 1] - 1
            # Each run of punctuation, word < t < next_word, is divided just before `split`.
            word = first - 1
            while word < last:
                next_word = word + 1
                while next_word <= last and not is_word[next_word]:
                    next_word += 1
                split = word + 1
                if word >= first:
                    while split < next_word and (next_word > last or not is_opening[split]):
                        split += 1
                for t in range(word + 1, split):
                    is_attached[t - 1] = True
                    if segment_ids[t] < 0:
                        segment_ids[t] = segment_ids[t - 1]
                for t in range(min(next_word, last) - 1, split - 1, -1):
                    is_attached[t] = True
                    if segment_ids[t] < 0:
                        segment_ids[t] = segment_ids[t + 1]
                word = next_word
            for t in range(first, last + 1):
                if t == last or segment_ids[t] != segment_ids[t + 1]:
                    constraints[t] = BOUNDARY
                else:
                    constraints[t] = JOINED if is_attached[t] or segment_ids[t] >= 0 else FREE
    return attached_array.view(np.bool_), constraints_array
