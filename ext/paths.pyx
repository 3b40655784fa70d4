"""The k best paths through each turn of a lattice, by a k-best Viterbi recursion."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t


def find_best_paths(
    const int32_t[::1] turn_offsets,
    const int32_t[::1] start,
    const int32_t[::1] stop,
    const double[::1] weights,
    Py_ssize_t count,
):
    """Return (offsets, total weights, arc indices) of each turn's `count` best paths.

        best[t] = the `count` largest of weights[arc] + best[stop[arc], r], for start[arc] == t

    Arcs cover the tokens `start:stop`, lie within one turn and are sorted by `start`. Ties go to
    the path with earlier arcs.
    """
    cdef Py_ssize_t turn_count = turn_offsets.shape[0] - 1
    cdef Py_ssize_t max_length = np.diff(turn_offsets).max(initial=0)
    # best[t, r] is the r-th best weight from token t to the end of the turn. That path starts with
    # next_arc[t, r], and continues with the path of rank next_rank[t, r] from that arc's end.
    cdef double[:, ::1] best = np.empty((max_length + 1, count))
    cdef int32_t[:, ::1] next_arc = np.empty((max_length + 1, count), np.int32)
    cdef int32_t[:, ::1] next_rank = np.empty((max_length + 1, count), np.int32)
    offset_array = np.zeros(turn_count * count + 1, np.int32)
    total_array = np.empty(turn_count * count)
    path_arc_array = np.empty(min(start.shape[0], turn_offsets[turn_count]) * count, np.int32)
    cdef int32_t[::1] offsets = offset_array, path_arcs = path_arc_array
    cdef double[::1] totals = total_array
    cdef Py_ssize_t turn, base, length, low, high = 0, arc, source, target, rank, index
    cdef Py_ssize_t path_count = 0, arc_count = 0
    cdef double weight
    with nogil:
        for turn in range(turn_count):
            base, length = turn_offsets[turn], turn_offsets[turn + 1] - turn_offsets[turn]
            low = high
            while high < start.shape[0] and start[high] < base + length:
                high += 1
            if low == high:
                continue
            for source in range(length + 1):
                for rank in range(count):
                    best[source, rank] = -INFINITY
            best[length, 0] = 0
            for arc in range(high - 1, low - 1, -1):
                source, target = start[arc] - base, stop[arc] - base
                for rank in range(count - 1, -1, -1):
                    weight = weights[arc] + best[target, rank]
                    index = count - 1
                    if not weight >= best[source, index] or weight == -INFINITY:
                        continue
                    while index > 0 and weight >= best[source, index - 1]:
                        best[source, index] = best[source, index - 1]
                        next_arc[source, index] = next_arc[source, index - 1]
                        next_rank[source, index] = next_rank[source, index - 1]
                        index -= 1
                    best[source, index] = weight
                    next_arc[source, index] = arc
                    next_rank[source, index] = rank
            for index in range(count):
                if best[0, index] == -INFINITY:
                    break
                source, rank = 0, index
                while source < length:
                    arc, rank = next_arc[source, rank], next_rank[source, rank]
                    path_arcs[arc_count] = arc
                    arc_count += 1
                    source = stop[arc] - base
                totals[path_count] = best[0, index]
                path_count += 1
                offsets[path_count] = arc_count
    return offset_array[:path_count + 1], total_array[:path_count], path_arc_array[:arc_count]
