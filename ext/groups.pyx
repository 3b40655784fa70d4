"""Operations on grouped flat arrays, where group `g` is `offsets[g]:offsets[g + 1]`."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

cdef enum:
    MAX_ITEMS = 2147483647


def expand_ranges(const int32_t[::1] start, const int32_t[::1] stop):
    """Concatenate the ranges `start[i]:stop[i]`. Return the `i` and the value of each element."""
    if start.shape[0] != stop.shape[0]:
        raise ValueError(f"stop has length {stop.shape[0]}, expected {start.shape[0]} like start")
    cdef Py_ssize_t i, value, position = 0
    cdef int64_t total = 0
    for i in range(start.shape[0]):
        total += max(<int64_t>stop[i] - start[i], 0)
    if total > MAX_ITEMS:
        raise MemoryError
    group_id_array, value_array = np.empty(total, np.int32), np.empty(total, np.int32)
    cdef int32_t[::1] group_ids = group_id_array, values = value_array
    with nogil:
        for i in range(start.shape[0]):
            for value in range(start[i], stop[i]):
                group_ids[position], values[position] = i, value
                position += 1
    return group_id_array, value_array


def sort_by_group(Py_ssize_t group_count, blocks, bint has_values):
    """Return (offsets, rows, values or None) of the items, by a stable counting sort on group.

    Each of `blocks` is (group_ids, rows, values); a single value is broadcast. Items with a
    negative row are omitted.
    """
    cdef const int32_t[::1] group_ids, rows
    cdef const float[::1] values
    cdef Py_ssize_t i, position, step
    cdef bint is_out_of_range = False
    # During the scatter, `ends[g + 1]` advances from the start of group g to its end.
    end_array = np.zeros(group_count + 2, np.int32)
    cdef int32_t[::1] ends = end_array
    if sum([len(block[1]) for block in blocks]) > MAX_ITEMS:
        raise MemoryError
    for group_ids, rows, values in blocks:
        if group_ids.shape[0] != rows.shape[0] or values.shape[0] not in (1, rows.shape[0]):
            raise ValueError(f"group_ids and values must have the length of rows, {rows.shape[0]}")
        with nogil:
            for i in range(rows.shape[0]):
                if not 0 <= group_ids[i] < group_count:
                    is_out_of_range = True
                    break
                ends[group_ids[i] + 2] += rows[i] >= 0
    if is_out_of_range:
        raise ValueError(f"group_ids has an id outside range({group_count})")
    for i in range(group_count):
        ends[i + 2] += ends[i + 1]

    row_array = np.empty(ends[group_count + 1], np.int32)
    value_array = np.empty(ends[group_count + 1] if has_values else 0, np.float32)
    cdef int32_t[::1] sorted_rows = row_array
    cdef float[::1] sorted_values = value_array
    for group_ids, rows, values in blocks:
        step = values.shape[0] > 1
        with nogil:
            for i in range(rows.shape[0]):
                if rows[i] >= 0:
                    position = ends[group_ids[i] + 1]
                    ends[group_ids[i] + 1] = position + 1
                    sorted_rows[position] = rows[i]
                    if has_values:
                        sorted_values[position] = values[i * step]
    return end_array[: group_count + 1], row_array, value_array if has_values else None
