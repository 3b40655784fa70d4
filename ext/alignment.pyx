"""Forward-backward alignment of an unordered set of labels to the tokens of a run.

Each label covers one non-empty span, and the spans partition the run. Run `r` has `lengths[r]`
tokens and `sizes[r]` labels, and one cell for each label and token, in label-major order. The span
`s:e` has the log weight `start_scores[s] + end_scores[e - 1]` in its label's cells.
"""

import numpy as np

from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t

from logspace cimport log_add


cdef void run_recursion(
    Py_ssize_t size, Py_ssize_t length, const double* entry_scores, const double* exit_scores,
    bint backwards, double* table, const double* opposite, double* exit_probs,
) noexcept nogil:
    """Fill `table`: table[S, p] sums the alignments of the label subset S to the first p tokens.

        table[S + j, p + 1] += exit[j, p] * sum over q <= p of table[S, q] * entry[j, q]

    All values are logarithms. Given the table of the `opposite` direction, add the posterior
    probability of each such step to `exit_probs`.
    """
    cdef Py_ssize_t subset, j, p, cell, superset, stride = length + 1, full = (1 << size) - 1
    cdef double prefix_sum, weight
    for p in range((full + 1) * stride):
        table[p] = -INFINITY
    table[0] = 0
    for subset in range(full):
        for j in range(size):
            superset = subset | 1 << j
            if superset == subset:
                continue
            prefix_sum = -INFINITY
            for p in range(length):
                cell = j * length + (length - 1 - p if backwards else p)
                prefix_sum = log_add(prefix_sum, table[subset * stride + p] + entry_scores[cell])
                weight = prefix_sum + exit_scores[cell]
                table[superset * stride + p + 1] = log_add(table[superset * stride + p + 1], weight)
                if opposite != NULL:
                    weight += opposite[(full ^ superset) * stride + length - 1 - p]
                    if weight > -INFINITY:
                        exit_probs[cell] += exp(weight - opposite[full * stride + length])


def compute_alignment_posteriors(
    const int32_t[::1] sizes,
    const int32_t[::1] lengths,
    const double[::1] start_scores,
    const double[::1] end_scores,
):
    """Return, per cell, the probabilities that its label starts and that it ends at its token.

    Both are zero throughout a run that has no valid alignment.
    """
    result = np.zeros((2, start_scores.shape[0]))
    capacity = ((np.asarray(lengths, np.int64) + 1) << np.asarray(sizes)).max(initial=1)
    cdef double[:, ::1] posteriors = result, tables = np.empty((2, capacity))
    cdef double* alpha = &tables[0, 0]
    cdef double* beta = &tables[1, 0]
    cdef Py_ssize_t r, size, length, offset = 0
    with nogil:
        for r in range(sizes.shape[0]):
            size, length = sizes[r], lengths[r]
            if size and length:
                run_recursion(
                    size, length, &end_scores[offset], &start_scores[offset], True, beta, NULL, NULL
                )
                run_recursion(
                    size, length, &start_scores[offset], &end_scores[offset], False, alpha, beta,
                    &posteriors[1, offset],
                )
                run_recursion(
                    size, length, &end_scores[offset], &start_scores[offset], True, beta, alpha,
                    &posteriors[0, offset],
                )
            offset += size * length
    return result[0], result[1]
