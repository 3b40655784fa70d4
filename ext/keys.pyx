"""Open-addressing hash tables from 64-bit feature keys to row indices.

A table is an array of buckets, with a power-of-two length, a load factor of at most 1/2 and linear
probing. A bucket holds an index into the array of distinct keys, or -1.
"""

import numpy as np

from libc.stdint cimport int32_t, uint64_t

from hashing cimport mix_bits, hash_pair


cdef inline Py_ssize_t find_bucket(
    const int32_t[::1] buckets, const uint64_t[::1] distinct, uint64_t key
) noexcept nogil:
    """Return the bucket that holds `key`, or else the empty bucket where it belongs."""
    cdef uint64_t mask = buckets.shape[0] - 1
    cdef uint64_t bucket = mix_bits(key) & mask
    while buckets[bucket] >= 0 and distinct[buckets[bucket]] != key:
        bucket = (bucket + 1) & mask
    return bucket


def combine_keys(*columns):
    """Return the key of each row of `columns`, by folding the pair hash from the left.

    A column of length 1 is broadcast.
    """
    cdef const uint64_t[::1] column
    cdef Py_ssize_t i, step, length = 1
    cdef bint is_first = True
    for column in columns:
        if length == 1:
            length = column.shape[0]
        elif column.shape[0] not in (1, length):
            raise ValueError(f"a column has length {column.shape[0]}, expected 1 or {length}")
    result = np.empty(length, np.uint64)
    cdef uint64_t[::1] keys = result
    for column in columns:
        step = column.shape[0] > 1
        with nogil:
            for i in range(length):
                keys[i] = column[i * step] if is_first else hash_pair(keys[i], column[i * step])
        is_first = False
    return result


def build_table(const uint64_t[::1] distinct, Py_ssize_t capacity=0):
    """Return the buckets for the `distinct` keys, sized for at least `capacity` keys."""
    result = np.full(2 << int(max(capacity, distinct.shape[0])).bit_length(), -1, np.int32)
    cdef int32_t[::1] buckets = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(distinct.shape[0]):
            buckets[find_bucket(buckets, distinct, distinct[i])] = i
    return result


def look_up_keys(
    const int32_t[::1] buckets, const uint64_t[::1] distinct, const uint64_t[::1] keys
):
    """Return the index of each of `keys` in `distinct`, or -1."""
    result = np.empty(keys.shape[0], np.int32)
    cdef int32_t[::1] indices = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            indices[i] = buckets[find_bucket(buckets, distinct, keys[i])]
    return result


def intern_keys(const uint64_t[::1] keys):
    """Return the distinct `keys` in order of first occurrence, and each key's index among them."""
    distinct_array = np.empty(keys.shape[0], np.uint64)
    ids_array = np.empty(keys.shape[0], np.int32)
    cdef uint64_t[::1] distinct = distinct_array
    cdef int32_t[::1] ids = ids_array
    cdef int32_t[::1] buckets
    cdef Py_ssize_t i = 0, count = 0, bucket
    while i < keys.shape[0]:
        buckets = build_table(distinct[:count], max(1000, 3 * count))
        with nogil:
            while i < keys.shape[0] and 2 * count < buckets.shape[0]:
                bucket = find_bucket(buckets, distinct, keys[i])
                if buckets[bucket] < 0:
                    buckets[bucket] = count
                    distinct[count] = keys[i]
                    count += 1
                ids[i] = buckets[bucket]
                i += 1
    return distinct_array[:count].copy(), ids_array
