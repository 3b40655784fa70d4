"""Feature extraction for a batch of dialogues: the keys of each unit, and their embedding rows."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint64_t

from simd cimport prefetch
from unit_features cimport (
    NEW_DIALOGUE, TEMPLATE_COUNT, HashTable, Unit, add_token, fill_keys, find_row,
    get_initial_bucket, is_punctuated, qualify_key, start_unit, view_hash_table,
)

cdef enum:
    BLOCK_SIZE = 64


def extract_keys(
    const uint64_t[:, ::1] spelling_keys,
    const int32_t[::1] spelling_ids,
    const uint8_t[::1] is_word,
    const int32_t[::1] categories,
    const int32_t[::1] token_offsets,
    const uint8_t[::1] breaks,
    const int32_t[::1] roles,
):
    """Return the feature keys [template, unit].

    `spelling_keys` is indexed by spelling; `spelling_ids`, `is_word` and `categories` by token;
    `token_offsets` and `breaks` by gap; and `roles` by unit.
    """
    result = np.empty((TEMPLATE_COUNT, roles.shape[0]), np.uint64)
    cdef uint64_t[:, ::1] keys = result
    cdef Py_ssize_t[::1] starts = np.flatnonzero(np.equal(breaks, NEW_DIALOGUE))
    cdef uint64_t[:, ::1] memory = np.empty(
        (np.diff(starts).max(initial=0) + 1, sizeof(Unit) // 8), np.uint64
    )
    cdef Unit* units = <Unit*>&memory[0, 0]
    cdef uint64_t unit_keys[TEMPLATE_COUNT]
    cdef Py_ssize_t dialogue, start, count, punctuated_count, remaining = 0, t, token, template
    with nogil:
        for dialogue in range(starts.shape[0] - 1):
            start = starts[dialogue]
            count = starts[dialogue + 1] - starts[dialogue]
            punctuated_count = 0
            for t in range(count):
                start_unit(units + t, roles[start + t], breaks[start + t])
                for token in range(token_offsets[start + t], token_offsets[start + t + 1]):
                    add_token(
                        units + t, &spelling_keys[spelling_ids[token], 0], is_word[token],
                        categories[token],
                    )
                punctuated_count += units[t].token_count > 1
            units[count].break_before = NEW_DIALOGUE
            for t in range(count - 1, -1, -1):
                remaining = 0 if units[t + 1].break_before else remaining + 1
                fill_keys(units + t, remaining, is_punctuated(punctuated_count, count), unit_keys)
                for template in range(TEMPLATE_COUNT):
                    keys[template, start + t] = unit_keys[template]
    return result


def qualify_keys(Py_ssize_t template, const uint64_t[::1] keys):
    """Return the `keys` of `template` as the hash table of all templates stores them."""
    return np.asarray(keys) + np.uint64(qualify_key(template, 0))


def look_up_rows(table_arrays, columns, templates):
    """Return each key's row [unit, column], or -1. `columns[i]` has keys of `templates[i]`."""
    result = np.empty((len(columns[0]), len(columns)), np.int32)
    cdef int32_t[:, ::1] rows = result
    cdef list buffers = []
    cdef HashTable table = view_hash_table(table_arrays, buffers)
    cdef const uint64_t[::1] keys
    cdef uint64_t initial_buckets[BLOCK_SIZE]
    cdef Py_ssize_t column, template, block, start, count, t
    for column in range(len(columns)):
        keys, template = columns[column], templates[column]
        with nogil:
            # Three loops over each block let its cache misses overlap.
            for block in range((rows.shape[0] + BLOCK_SIZE - 1) // BLOCK_SIZE):
                start = block * BLOCK_SIZE
                count = min(<Py_ssize_t>BLOCK_SIZE, rows.shape[0] - start)
                for t in range(count):
                    initial_buckets[t] = get_initial_bucket(
                        &table, qualify_key(template, keys[start + t])
                    )
                    prefetch(table.buckets + initial_buckets[t])
                for t in range(count):
                    prefetch(table.keys + max(table.buckets[initial_buckets[t]], 0))
                for t in range(count):
                    rows[start + t, column] = find_row(
                        &table, qualify_key(template, keys[start + t]), initial_buckets[t]
                    )
    return result
