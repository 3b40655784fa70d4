"""Multithreaded training of the semi-Markov CRF. The result does not depend on the thread count.

In each step, a fixed number of shards compute their gradients independently. The gradients are
then applied in shard order:

- Dense weights use Adam with decoupled weight decay. Kingma and Ba (2015), "Adam: a method for
  stochastic optimization"; Loshchilov and Hutter (2019), "Decoupled weight decay regularization".
- Embeddings use Adagrad, with one accumulator per row. Duchi, Hazan and Singer (2011), "Adaptive
  subgradient methods for online learning and stochastic optimization".

Each unit's summed embedding gets an adversarial perturbation: Miyato, Dai and Goodfellow (2017),
"Adversarial training methods for semi-supervised text classification". It reuses the gradient from
the unit's previous step, so it needs no extra backward pass.
"""

import numpy as np

from fsdialog.arrays import allocate_aligned_zeros as zeros

from cpython.pythread cimport (
    NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock, PyThread_type_lock,
)
from libc.math cimport pow, sqrtf
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from encoder cimport (
    LAYER_COUNT, MASK_OFFSETS, Chunk, Dropout, Encoder, Workspace, lay_out_workspace, slice_chunk,
    update_transition_factors, view_encoder, view_inputs,
)
from hashing cimport next_random, next_uniform, hash_pair
from interrupts cimport POLL_MILLISECONDS, check_interrupt, poll_interrupt
from layers cimport AffineLayer, copy_vector, fill_zeros, multiply_elementwise, transpose_matrix
from scorer cimport backpropagate, compute_loss_gradient, score_chunk
from simd cimport (
    ConstRow, Row, add_scaled, cloned_void, compute_sum, dot, flush_subnormals, restore_subnormals,
)

cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int interrupt)

cdef enum:
    MAX_THREADS = 64
    SPIN_COUNT = 20000  # Most waits are shorter than the wake-up latency of a thread.

cdef float BETA1 = 0.8, BETA2 = 0.99


cdef class CrfTrainer:
    """Optimiser that updates `encoder_arrays` (widths, embeddings, weights) in place.

    `schedule` is [step, shard, (start unit, stop unit)], and `rate_factors[step]` scales the
    learning rates. Feature template j reads column j of the input rows, or column
    `unpunctuated_columns[j]` in a shard whose punctuation is dropped. Its feature is dropped with
    probability `template_dropout[j]`.
    """

    cdef Encoder net
    cdef Chunk corpus
    cdef Workspace workspaces[MAX_THREADS]
    cdef PyThread_type_lock arrived[MAX_THREADS]
    cdef PyThread_type_lock released[MAX_THREADS]
    cdef Py_ssize_t thread_count, template_count
    cdef list buffers
    cdef const int32_t[:, :, ::1] schedule
    cdef const float[::1] rate_factors, dropout_mask
    cdef const int32_t[::1] unpunctuated_columns
    cdef const uint32_t[::1] dropout_thresholds
    cdef const uint8_t[::1] dialogue_starts
    cdef uint64_t seed
    cdef float beam, unpunctuated_rate, dropout_scale, learning_rate, embedding_learning_rate
    cdef float weight_decay, perturbation_size
    cdef float[::1] transposed, momenta, variances, accumulators
    cdef float[:, ::1] gradients  # By shard.
    cdef float[:, :, ::1] unit_gradients
    cdef float[:, ::1] unit_mean_squares, perturbations
    cdef int32_t[:, :, ::1] active_rows

    def __init__(
        self, encoder_arrays, inputs, dialogue_starts, unpunctuated_columns, template_dropout,
        schedule, rate_factors, hyperparameters, uint64_t seed, Py_ssize_t thread_count,
    ):
        widths, embeddings, _ = encoder_arrays
        factors = zeros(4 * widths.acts**2)
        self.buffers = []
        self.net = view_encoder(encoder_arrays, factors, self.buffers)
        self.corpus = view_inputs(inputs, self.buffers)
        self.schedule, self.rate_factors, self.seed = schedule, rate_factors, seed
        self.dialogue_starts = dialogue_starts
        self.template_count = len(unpunctuated_columns)
        self.unpunctuated_columns = unpunctuated_columns
        self.dropout_thresholds = (template_dropout * 2**16).astype(np.uint32)
        self.beam = hyperparameters.beam
        self.unpunctuated_rate = hyperparameters.unpunctuated_rate
        self.learning_rate = hyperparameters.learning_rate
        self.embedding_learning_rate = hyperparameters.embedding_learning_rate
        self.weight_decay = hyperparameters.weight_decay
        self.perturbation_size = hyperparameters.perturbation_size
        self.dropout_scale = 1 / (1 - hyperparameters.dropout)
        draws = np.random.default_rng(seed).random(MASK_OFFSETS + max(widths))
        self.dropout_mask = (
            ((draws >= hyperparameters.dropout) * self.dropout_scale).astype(np.float32)
        )

        shard_count, size = schedule.shape[1], self.net.size
        max_length = np.diff(schedule, axis=2).max()
        self.transposed, self.momenta, self.variances = zeros(size), zeros(size), zeros(size)
        self.accumulators = np.full(
            len(embeddings), hyperparameters.initial_accumulator, np.float32
        )
        self.gradients = zeros(shard_count, size)
        self.unit_gradients = zeros(shard_count, max_length, self.net.unit_dim)
        self.unit_mean_squares = zeros(shard_count, max_length)
        self.perturbations = zeros(
            self.corpus.length if self.perturbation_size else 0, self.net.unit_dim
        )
        self.active_rows = np.empty((shard_count, max_length, self.template_count), np.int32)
        for layer in range(LAYER_COUNT):
            transpose_layer(self, self.net.layers[layer])

        cdef uint8_t[::1] memory
        cdef Workspace* work
        for thread in range(min(thread_count, MAX_THREADS)):
            work = &self.workspaces[thread]
            memory = np.empty(lay_out_workspace(work, &self.net, max_length, True, NULL), np.uint8)
            lay_out_workspace(work, &self.net, max_length, True, &memory[0])
            self.buffers.append(memory)
            self.arrived[thread], self.released[thread] = allocate_held_lock(), allocate_held_lock()
            self.thread_count += 1

    def __dealloc__(self):
        for thread in range(self.thread_count):
            PyThread_free_lock(self.arrived[thread])
            PyThread_free_lock(self.released[thread])

    def run_steps(self, Py_ssize_t thread, Py_ssize_t start_step, Py_ssize_t stop_step):
        """Run `start_step:stop_step`. All threads must call this concurrently, with equal steps.

        After an interrupt or a cancellation, the trainer cannot be used again.
        """
        cdef Py_ssize_t step
        cdef double deadline = 0
        cdef unsigned mode = flush_subnormals()
        try:
            with nogil:
                for step in range(start_step, stop_step):
                    if thread == 0:  # The other threads are cancelled at the barrier.
                        poll_interrupt(&deadline)
                    self.run_step(thread, step)
        finally:
            restore_subnormals(mode)

    cdef int run_step(self, Py_ssize_t thread, Py_ssize_t step) except -1 nogil:
        cdef Py_ssize_t task
        for task in range(self.schedule.shape[1]):
            if task % self.thread_count == thread:
                compute_shard_gradient(self, &self.workspaces[thread], step, task)
        self.wait_at_barrier(thread)
        for task in range(self.template_count + LAYER_COUNT + 1 + (self.perturbation_size > 0)):
            if task % self.thread_count == thread:
                if task < self.template_count:
                    update_embeddings(self, step, task)
                elif task <= self.template_count + LAYER_COUNT:
                    update_layer(self, step, task - self.template_count)
                else:
                    update_perturbations(self, step)
        return self.wait_at_barrier(thread)

    def compute_gradient(self, Py_ssize_t step):
        """Return the gradient of the dense weights in shard 0 of `step`, without applying it."""
        compute_shard_gradient(self, &self.workspaces[0], step, 0)
        multiply_elementwise(
            &self.gradients[0, self.net.transitions], self.net.transition_factors,
            2 * self.net.act_dim**2,
        )
        result = np.array(self.gradients[0])
        fill_zeros(&self.gradients[0, 0], self.net.size)
        return result

    cdef int wait_at_barrier(self, Py_ssize_t thread) except -1 nogil:
        cdef Py_ssize_t other
        if thread:
            PyThread_release_lock(self.arrived[thread])
            acquire_lock(self.released[thread])
        else:
            for other in range(1, self.thread_count):
                acquire_lock(self.arrived[other])
            for other in range(1, self.thread_count):
                PyThread_release_lock(self.released[other])
        return 0


cdef PyThread_type_lock allocate_held_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock


cdef int acquire_lock(PyThread_type_lock lock) except -1 nogil:
    """Acquire `lock`, unless this thread is cancelled: its holder may never release it."""
    cdef int spin
    for spin in range(SPIN_COUNT):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return 0
    while not PyThread_acquire_lock_timed(lock, 1000 * POLL_MILLISECONDS, False):
        check_interrupt()
    return 0


cdef cloned_void compute_shard_gradient(
    CrfTrainer self, Workspace* work, Py_ssize_t step, Py_ssize_t shard
) noexcept nogil:
    """Apply feature dropout to `shard`, then run the forward and backward pass per dialogue."""
    cdef Encoder* net = &self.net
    cdef Py_ssize_t offset = self.schedule[step, shard, 0], start = 0, stop, t, template, column
    cdef Chunk sequence = slice_chunk(&self.corpus, offset, self.schedule[step, shard, 1]), chunk
    cdef Dropout dropout = Dropout(
        &self.dropout_mask[0], self.dropout_scale,
        hash_pair(hash_pair(self.seed, step), shard), NULL,
    )
    cdef bint is_unpunctuated = next_uniform(&dropout.random_state) < self.unpunctuated_rate
    cdef int32_t* rows = &self.active_rows[shard, 0, 0]
    cdef float* unit_gradient
    cdef uint64_t draws = 0
    cdef int32_t row
    for t in range(sequence.length):
        for template in range(self.template_count):
            draws = draws >> 16 if template & 3 else next_random(&dropout.random_state)
            column = self.unpunctuated_columns[template] if is_unpunctuated else template
            row = sequence.rows[t * sequence.template_count + column]
            # Each template takes 16 random bits. A dropped feature gets the row -1.
            rows[t * self.template_count + template] = (
                row | -<int32_t>(draws & 0xFFFF < self.dropout_thresholds[template])
            )
    sequence.rows, sequence.template_count = rows, self.template_count

    for stop in range(1, sequence.length + 1):
        if stop == sequence.length or self.dialogue_starts[offset + stop]:
            chunk = slice_chunk(&sequence, start, stop)
            if self.perturbation_size:
                dropout.perturbations = &self.perturbations[offset + start, 0]
            score_chunk(net, &chunk, work, self.beam, &dropout)
            compute_loss_gradient(net, &chunk, work, &self.gradients[shard, 0])
            backpropagate(
                net, &chunk, work, &self.transposed[0], &self.gradients[shard, 0], dropout.scale
            )
            for t in range(start, stop):
                unit_gradient = work.gradients.units + (t - start + 1) * net.unit_dim
                copy_vector(&self.unit_gradients[shard, t, 0], unit_gradient, net.unit_dim)
                self.unit_mean_squares[shard, t] = (
                    dot(unit_gradient, unit_gradient, net.unit_dim) / net.unit_dim
                )
            start = stop


cdef cloned_void update_embeddings(
    CrfTrainer self, Py_ssize_t step, Py_ssize_t template
) noexcept nogil:
    """Apply Adagrad to the rows of `template`. Templates share no rows, so they run in parallel.

        accumulators[row] += mean(gradient ** 2)
        embeddings[row] -= rate * gradient / sqrt(accumulators[row])
    """
    cdef Py_ssize_t shard, t, row, width = self.net.unit_dim
    cdef float rate = self.embedding_learning_rate * self.rate_factors[step]
    for shard in range(self.schedule.shape[1]):
        for t in range(self.schedule[step, shard, 1] - self.schedule[step, shard, 0]):
            row = self.active_rows[shard, t, template]
            if row >= 0:
                self.accumulators[row] += self.unit_mean_squares[shard, t]
                add_scaled(
                    self.net.embeddings + row * width, &self.unit_gradients[shard, t, 0],
                    -rate / sqrtf(self.accumulators[row]), width,
                )


cdef cloned_void update_perturbations(CrfTrainer self, Py_ssize_t step) noexcept nogil:
    """Store each shard's unit gradients, scaled to a root mean square of `perturbation_size`.

    Shards may overlap, so one thread updates them all, in order.
    """
    cdef Py_ssize_t shard, start, count, width = self.net.unit_dim
    cdef float scale
    for shard in range(self.schedule.shape[1]):
        start = self.schedule[step, shard, 0]
        count = self.schedule[step, shard, 1] - start
        scale = self.perturbation_size / sqrtf(
            compute_sum(&self.unit_mean_squares[shard, 0], count) / count + 1e-12
        )
        fill_zeros(&self.perturbations[start, 0], count * width)
        add_scaled(
            &self.perturbations[start, 0], &self.unit_gradients[shard, 0, 0], scale, count * width
        )


cdef cloned_void update_layer(CrfTrainer self, Py_ssize_t step, Py_ssize_t layer) noexcept nogil:
    """Apply Adam to `layer`. LAYER_COUNT denotes the boundary classifier and the transitions."""
    cdef Encoder* net = &self.net
    cdef Py_ssize_t start = net.boundary, size = net.size - net.boundary, shard
    if layer < LAYER_COUNT:
        start = net.layers[layer].offset
        size = (net.layers[layer].inputs + 1) * net.layers[layer].outputs
    cdef float* gradient = &self.gradients[0, 0]
    for shard in range(1, self.gradients.shape[0]):
        add_scaled(gradient + start, &self.gradients[shard, start], 1, size)
        fill_zeros(&self.gradients[shard, start], size)
    if layer == LAYER_COUNT:
        multiply_elementwise(
            gradient + net.transitions, net.transition_factors, net.size - net.transitions
        )
    cdef float rate = self.learning_rate * self.rate_factors[step]
    apply_adam(
        net.weights + start, gradient + start, &self.momenta[start], &self.variances[start], size,
        rate / (1 - pow(BETA1, step + 1)), 1 / (1 - pow(BETA2, step + 1)),
        rate * self.weight_decay,
    )
    fill_zeros(gradient + start, size)
    if layer < LAYER_COUNT:
        transpose_layer(self, net.layers[layer])
    else:
        update_transition_factors(net)


cdef inline void apply_adam(
    Row weights, ConstRow gradient, Row momenta, Row variances, Py_ssize_t n,
    float rate, float variance_scale, float decay,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef float momentum_step = 1 - BETA1, variance_step = 1 - BETA2, epsilon = 1e-10
    for i in range(n):
        momenta[i] += momentum_step * (gradient[i] - momenta[i])
        variances[i] += variance_step * (gradient[i] * gradient[i] - variances[i])
        weights[i] -= (
            rate * momenta[i] / sqrtf(variances[i] * variance_scale + epsilon) + decay * weights[i]
        )


cdef inline void transpose_layer(CrfTrainer self, AffineLayer layer) noexcept nogil:
    transpose_matrix(
        &self.transposed[layer.offset], self.net.weights + layer.offset, layer.inputs, layer.outputs
    )
