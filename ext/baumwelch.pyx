"""The scaled forward-backward algorithm for a discrete hidden Markov model.

Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
recognition".

Sequence `i` is `symbols[offsets[i]:offsets[i + 1]]`. Transitions are [state, next state], and
emissions are [symbol, state]. Every probability is positive.
"""

import numpy as np

from libc.math cimport log
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from interrupts cimport poll_interrupt
from simd cimport cloned_void

cdef extern from *:
    ctypedef double* Vector "double *__restrict"
    ctypedef const double* ConstVector "const double *__restrict"

cdef struct HmmView:
    Py_ssize_t state_count
    const double* start
    const double* transitions
    const double* emissions


cdef inline void add_product(
    Vector out, ConstVector weights, Py_ssize_t stride, ConstVector rows, Py_ssize_t count,
    Py_ssize_t width,
) noexcept nogil:
    """Add the sum over r < count of weights[r * stride] * rows[r] to `out`, unrolled by four."""
    cdef Py_ssize_t r = 0, j
    cdef double a, b, c, d
    while r + 4 <= count:
        a, b = weights[r * stride], weights[(r + 1) * stride]
        c, d = weights[(r + 2) * stride], weights[(r + 3) * stride]
        for j in range(r * width, (r + 1) * width):
            out[j - r * width] += (
                (a * rows[j] + b * rows[j + width])
                + (c * rows[j + 2 * width] + d * rows[j + 3 * width])
            )
        r += 4
    while r < count:
        for j in range(width):
            out[j] += weights[r * stride] * rows[r * width + j]
        r += 1


cdef cloned_void run_forward(
    HmmView hmm, const int32_t* symbols, Py_ssize_t length, Vector priors, Vector alphas,
    Vector scales,
) noexcept nogil:
    # prior[0] = start;  scale[t] = prior[t] . emission[t];
    # alpha[t] = prior[t] * emission[t] / scale[t];  prior[t + 1] = alpha[t] transitions.
    cdef Py_ssize_t n = hmm.state_count, t, j
    cdef double scale
    memcpy(priors, hmm.start, n * sizeof(double))
    for t in range(length):
        scale = 0
        for j in range(n):
            alphas[t * n + j] = priors[t * n + j] * hmm.emissions[symbols[t] * n + j]
        for j in range(n):
            scale += alphas[t * n + j]
        scales[t] = scale
        scale = 1 / scale
        for j in range(n):
            alphas[t * n + j] *= scale
        if t + 1 < length:
            for j in range(n):
                priors[(t + 1) * n + j] = 0
            add_product(priors + (t + 1) * n, alphas + t * n, 1, hmm.transitions, n, n)


cdef cloned_void run_backward(
    HmmView hmm, ConstVector transposed, const int32_t* symbols, Py_ssize_t length,
    ConstVector alphas, ConstVector scales, Vector beta, Vector messages, Vector start,
    Vector pairs, Vector emissions,
) noexcept nogil:
    # beta[last] = 1;  message[t] = emission[t] * beta[t] / scale[t];
    # beta[t - 1] = transitions message[t];  P(state at t) = alpha[t] * beta[t];
    # P(i at t - 1, j at t) = alpha[t - 1, i] transitions[i, j] message[t, j].
    cdef Py_ssize_t n = hmm.state_count, t, j, cell, offset, count
    cdef double scale
    for j in range(n):
        beta[j] = 1
    for t in range(length - 1, -1, -1):
        cell, scale = symbols[t] * n, 1 / scales[t]
        for j in range(n):
            emissions[cell + j] += alphas[t * n + j] * beta[j]
            messages[t * n + j] = hmm.emissions[cell + j] * beta[j] * scale
            beta[j] = 0
        add_product(beta, messages + t * n, 1, transposed, n, n)
    for j in range(n):
        start[j] += hmm.start[j] * messages[j]
    for offset in range(0, length - 1, 32):  # Blocks keep the messages in the L1 cache.
        count = min(32, length - 1 - offset)
        for j in range(n):
            add_product(
                pairs + j * n, alphas + offset * n + j, n, messages + (offset + 1) * n, count, n
            )


def compute_predictive_state_probs(
    const double[::1] start,
    const double[:, ::1] transitions,
    const double[:, ::1] emissions,
    const int32_t[::1] symbols,
    const int32_t[::1] offsets,
):
    """Return P(state | earlier symbols), as [position, state]."""
    cdef HmmView hmm = HmmView(start.shape[0], &start[0], &transitions[0, 0], &emissions[0, 0])
    cdef Py_ssize_t max_length = np.diff(offsets).max(initial=1), i, offset
    result = np.empty((symbols.shape[0], hmm.state_count))
    cdef double[:, ::1] priors = result, alphas = np.empty((max_length, hmm.state_count))
    cdef double[::1] scales = np.empty(max_length)
    with nogil:
        for i in range(offsets.shape[0] - 1):
            offset = offsets[i]
            if offset < offsets[i + 1]:
                run_forward(
                    hmm, &symbols[offset], offsets[i + 1] - offset, &priors[offset, 0],
                    &alphas[0, 0], &scales[0],
                )
    return result


def compute_expected_counts(
    const double[::1] start,
    const double[:, ::1] transitions,
    const double[:, ::1] emissions,
    const int32_t[::1] symbols,
    const int32_t[::1] offsets,
):
    """Return the log-likelihood and the expected start, transition and emission counts."""
    cdef HmmView hmm = HmmView(start.shape[0], &start[0], &transitions[0, 0], &emissions[0, 0])
    cdef Py_ssize_t max_length = np.diff(offsets).max(initial=1), n = hmm.state_count, i, t, length
    starts, pairs, emitted = np.zeros(n), np.zeros((n, n)), np.zeros((emissions.shape[0], n))
    cdef double[::1] start_counts = starts, scales = np.empty(max_length), beta = np.empty(n)
    cdef double[:, ::1] pair_counts = pairs, emission_counts = emitted
    cdef double[:, ::1] alphas = np.empty((max_length, n)), buffer = np.empty((max_length, n))
    cdef const double[:, ::1] transposed = np.ascontiguousarray(np.transpose(transitions))
    cdef double log_likelihood = 0, deadline = 0
    with nogil:
        for i in range(offsets.shape[0] - 1):
            poll_interrupt(&deadline)
            length = offsets[i + 1] - offsets[i]
            if not length:
                continue
            run_forward(hmm, &symbols[offsets[i]], length, &buffer[0, 0], &alphas[0, 0], &scales[0])
            run_backward(
                hmm, &transposed[0, 0], &symbols[offsets[i]], length, &alphas[0, 0], &scales[0],
                &beta[0], &buffer[0, 0], &start_counts[0], &pair_counts[0, 0],
                &emission_counts[0, 0],
            )
            for t in range(length):
                log_likelihood += log(scales[t])
    return log_likelihood, starts, pairs * transitions, emitted
