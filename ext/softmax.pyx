"""Scoring and Adagrad training of a softmax classifier over sparse features.

Example `i` has the rows `rows[offsets[i]:offsets[i + 1]]` of the weights [feature, column], each
with a value, or with 1 if `values` is None. Negative rows are skipped. In training, the column
count is a multiple of BLOCK_SIZE. A class's score is one column, or a sum of columns and a prior.
"""

import numpy as np

from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from hashing cimport next_uniform
from interrupts cimport POLL_STEPS, poll_interrupt
from simd cimport (
    ConstRow, Row, add_scaled, cloned_void, compute_max, compute_sum, fast_exp, prefetch,
)

cpdef enum:
    BLOCK_SIZE = 16

cdef enum:
    PREFETCH_DISTANCE = 4  # In features.

cdef float MIN_GRADIENT = 1e-4  # A block of columns with no larger gradient is skipped.


cdef struct OptimiserState:
    float* weights
    float* accumulators
    float* corrections
    Py_ssize_t width
    int32_t* blocks  # Scratch space: the start column of each active block.


cdef struct ClassComposition:
    Py_ssize_t count
    const int32_t* offsets  # NULL if each class is a column.
    const int32_t* columns
    const float* log_priors
    float* gradient


cdef inline void add_row(Row scores, ConstRow row, float value, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(width):
        scores[c] += value * row[c]


cdef inline void apply_softmax(Row scores, Py_ssize_t classes) noexcept nogil:
    cdef float max_score = compute_max(scores, classes), scale
    cdef Py_ssize_t c
    for c in range(classes):
        scores[c] = fast_exp(scores[c] - max_score)
    scale = 1 / compute_sum(scores, classes)
    for c in range(classes):
        scores[c] *= scale


cdef inline void compute_score_gradient(
    ClassComposition classes, Py_ssize_t target, float* scores, Py_ssize_t width
) noexcept nogil:
    """Overwrite each column's score with the gradient of the log loss with respect to it."""
    cdef Py_ssize_t c, part
    cdef float value
    if classes.offsets == NULL:
        apply_softmax(scores, classes.count)
        scores[target] -= 1
        return
    for c in range(classes.count):
        value = classes.log_priors[c]
        for part in range(classes.offsets[c], classes.offsets[c + 1]):
            value += scores[classes.columns[part]]
        classes.gradient[c] = value
    apply_softmax(classes.gradient, classes.count)
    classes.gradient[target] -= 1
    memset(scores, 0, width * sizeof(float))
    for c in range(classes.count):
        value = classes.gradient[c]
        if fabsf(value) > MIN_GRADIENT:
            for part in range(classes.offsets[c], classes.offsets[c + 1]):
                scores[classes.columns[part]] += value


cdef inline void apply_adagrad(
    Row weights, Row accumulators, Row corrections, ConstRow gradient, float value, float rate,
    float progress,
) noexcept nogil:
    """Update one block of columns, when the fraction `progress` of the epoch has passed.

    Duchi, Hazan and Singer (2011), "Adaptive subgradient methods for online learning and stochastic
    optimization". The mean of the weights over the epoch is `weights - corrections`, since each
    step is absent from the fraction `progress` of the iterates.
    """
    cdef float step
    cdef Py_ssize_t c
    for c in range(BLOCK_SIZE):
        step = value * gradient[c]
        accumulators[c] += step * step
        step *= rate / sqrtf(accumulators[c])
        weights[c] -= step
        corrections[c] -= progress * step


cdef cloned_void train_example(
    OptimiserState state, ClassComposition classes, const int32_t* rows, const float* values,
    Py_ssize_t count, Py_ssize_t target, float rate, float progress, Row gradient,
) noexcept nogil:
    cdef Py_ssize_t f, b, c, block, cell, prefetch_offset, blocks = 0
    cdef int is_active
    memset(gradient, 0, state.width * sizeof(float))
    for f in range(count):
        add_scaled(gradient, state.weights + rows[f] * state.width, values[f], state.width)
    compute_score_gradient(classes, target, gradient, state.width)
    for b in range(state.width // BLOCK_SIZE):
        is_active = 0
        for c in range(BLOCK_SIZE):
            is_active |= fabsf(gradient[b * BLOCK_SIZE + c]) > MIN_GRADIENT
        state.blocks[blocks] = b * BLOCK_SIZE
        blocks += is_active
    for f in range(count):
        prefetch_offset = rows[min(f + PREFETCH_DISTANCE, count - 1)] * state.width
        for b in range(blocks):
            block = state.blocks[b]
            prefetch(state.accumulators + prefetch_offset + block)
            prefetch(state.corrections + prefetch_offset + block)
            cell = rows[f] * state.width + block
            apply_adagrad(
                state.weights + cell, state.accumulators + cell, state.corrections + cell,
                gradient + block, values[f], rate, progress,
            )


def compute_scores(
    const float[:, ::1] weights,
    const int32_t[::1] offsets,
    const int32_t[::1] rows,
    const float[::1] values,
):
    """Return the scores [example, column]: the sum of each example's rows times their values."""
    result = np.zeros((offsets.shape[0] - 1, weights.shape[1]), np.float32)
    cdef float[:, ::1] scores = result
    cdef bint has_values = values is not None
    cdef Py_ssize_t i, f
    with nogil:
        for i in range(scores.shape[0]):
            for f in range(offsets[i], offsets[i + 1]):
                if rows[f] >= 0:
                    add_row(
                        &scores[i, 0], &weights[rows[f], 0], values[f] if has_values else 1,
                        weights.shape[1],
                    )
    return result


def train_epoch(
    float[:, ::1] weights,
    float[:, ::1] accumulators,
    float[:, ::1] corrections,
    Py_ssize_t class_count,
    const int32_t[::1] offsets,
    const int32_t[::1] rows,
    const float[::1] values,
    const int32_t[::1] targets,
    const int32_t[::1] order,
    float rate,
    double dropout,
    uint64_t seed,
    composition=None,
):
    """Take one Adagrad step on the log loss of each example in `order`.

    `accumulators` must be positive. Each feature is dropped with probability `dropout`, and the
    others are scaled by 1 / (1 - dropout).
    """
    if not weights.shape[0]:
        return
    cdef int32_t[::1] blocks = np.empty(weights.shape[1] // BLOCK_SIZE, np.int32)
    cdef OptimiserState state = OptimiserState(
        &weights[0, 0], &accumulators[0, 0], &corrections[0, 0], weights.shape[1], &blocks[0]
    )
    cdef float[::1] class_gradient = np.empty(class_count, np.float32)
    cdef ClassComposition classes = ClassComposition(
        class_count, NULL, NULL, NULL, &class_gradient[0]
    )
    cdef const int32_t[::1] part_offsets, columns
    cdef const float[::1] log_priors
    if composition is not None:
        part_offsets, columns = composition.offsets, composition.columns
        log_priors = composition.log_priors
        classes.offsets, classes.columns = &part_offsets[0], &columns[0]
        classes.log_priors = &log_priors[0]
    cdef Py_ssize_t capacity = np.diff(offsets).max(initial=1)
    cdef float[::1] gradient = np.empty(state.width, np.float32)
    cdef int32_t[::1] active_rows = np.empty(capacity, np.int32)
    cdef float[::1] active_values = np.empty(capacity, np.float32)
    cdef bint has_values = values is not None
    cdef float dropout_scale = 1 / (1 - dropout)
    cdef Py_ssize_t step, i, f, count
    cdef double deadline = 0
    with nogil:
        for step in range(order.shape[0]):
            if step % POLL_STEPS == 0:
                poll_interrupt(&deadline)
            i = order[step]
            count = 0
            for f in range(offsets[i], offsets[i + 1]):
                active_rows[count] = rows[f]
                active_values[count] = dropout_scale * values[f] if has_values else dropout_scale
                prefetch(state.weights + max(rows[f], 0) * state.width)
                count += (rows[f] >= 0) & (next_uniform(&seed) >= dropout)
            train_example(
                state, classes, &active_rows[0], &active_values[0], count, targets[i], rate,
                <float>step / order.shape[0], &gradient[0],
            )
