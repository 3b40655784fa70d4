"""The forward and backward passes of the neural semi-Markov CRF, over one chunk of a dialogue.

Kong, Dyer and Smith (2016), "Segmental recurrent neural networks".

A unit is a word with its punctuation, and gap t is the position before unit t.

    units[t]      = the sum of the embeddings of unit t's features (+ dense_inputs[t])
    contexts      = recurrent(units), with gates from a convolution over three units
    hidden[t]     = ReLU(HIDDEN(contexts[t - 1], contexts[t]))
    gaps          = recurrent(hidden)
    log_odds[t]   = boundary . gaps[t] + bias, the boundary classifier that prunes the lattice
    spans[arc]    = (max-pooling of hidden[start + 1:stop + 1], gaps[start], gaps[stop], length)
    segments[arc] = ReLU(SEGMENT(spans[arc]))
    scores[arc]   = OUTPUT(segments[arc]), one for each act

`recurrent` is the bidirectional gated recurrent layer of layers.pxd. In memory, `units`,
`contexts` and `gaps` have a row of padding at each end, so item t is at row t + 1.
"""

from libc.stdint cimport int32_t, uint8_t

from edge_kinds cimport BOUNDARY, FREE
from encoder cimport (
    GAP_GATES, HIDDEN, LENGTH_BUCKETS, MASK_OFFSETS, OUTPUT, PREFETCH_DISTANCE, SEGMENT, UNIT_GATES,
    Activations, Chunk, Dropout, Encoder, Workspace,
)
from hashing cimport next_random
from layers cimport (
    affine_backward, affine_forward, apply_relu, copy_vector, fill_zeros, mask_gradient,
    max_pool_backward, max_pool_forward, multiply_elementwise, recurrent_backward,
    recurrent_forward,
)
from semimarkov cimport (
    Lattice, add_posteriors, add_transition_counts, build_lattice, force_pruned_segments,
    run_forward_backward, set_gap_cost, set_potentials,
)
from simd cimport add_scaled, compute_sum, dot, fast_exp, prefetch


cdef inline void apply_dropout(
    Dropout* dropout, float* x, Py_ssize_t rows, Py_ssize_t width
) noexcept nogil:
    """Multiply each row of `x` by a random window of the mask, unless `dropout` is NULL.

    Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov (2014), "Dropout: a simple way to
    prevent neural networks from overfitting".
    """
    cdef Py_ssize_t row
    if dropout != NULL:
        for row in range(rows):
            multiply_elementwise(
                x + row * width, dropout.mask + next_random(&dropout.random_state) % MASK_OFFSETS,
                width,
            )


cdef inline Py_ssize_t get_length_bucket(Py_ssize_t n) noexcept nogil:
    if n <= 8:
        return n - 1
    return 8 + (n > 10) + (n > 13) + (n > 17) + (n > 22) + (n > 30) + (n > 45) + (n > 70)


cdef inline bint is_inside_turn(const Chunk* chunk, Py_ssize_t gap) noexcept nogil:
    """Return whether `gap` is strictly inside both `chunk` and a turn."""
    return 0 < gap < chunk.length and not chunk.turn_starts[gap]


cdef inline void encode_gaps(
    const Encoder* net, const Chunk* chunk, Workspace* work, Py_ssize_t start, Dropout* dropout
) noexcept nogil:
    """Compute the layers up to `log_odds` from unit `start` on, reusing the earlier activations."""
    cdef Py_ssize_t n = chunk.length - start, template_count = chunk.template_count
    cdef Py_ssize_t t, template, row, line
    cdef const int32_t* rows = chunk.rows + start * template_count
    cdef const float* boundary = net.weights + net.boundary
    cdef float* units = work.values.units + start * net.unit_dim
    cdef float* contexts = work.values.contexts + start * net.context_dim
    cdef float* hidden = work.values.hidden + start * net.hidden_dim
    cdef float* gaps = work.values.gaps + start * net.gap_dim
    cdef float* log_odds = work.values.log_odds + start
    if start == 0:
        fill_zeros(units, net.unit_dim)
        fill_zeros(contexts, net.context_dim)
        fill_zeros(gaps, net.gap_dim)
    fill_zeros(units + net.unit_dim, (n + 1) * net.unit_dim)
    for t in range(n):
        for template in range(template_count):
            if t + PREFETCH_DISTANCE < n:
                row = max(rows[(t + PREFETCH_DISTANCE) * template_count + template], 0)
                for line in range(net.unit_dim >> 4):
                    prefetch(net.embeddings + row * net.unit_dim + 16 * line)
            row = rows[t * template_count + template]
            if row >= 0:
                add_scaled(
                    units + (t + 1) * net.unit_dim, net.embeddings + row * net.unit_dim, 1,
                    net.unit_dim,
                )
    if chunk.dense_inputs != NULL:
        add_scaled(
            units + net.unit_dim, chunk.dense_inputs + start * net.unit_dim, 1, n * net.unit_dim
        )
    if dropout != NULL and dropout.perturbations != NULL:
        add_scaled(units + net.unit_dim, dropout.perturbations, 1, n * net.unit_dim)
    apply_dropout(dropout, units + net.unit_dim, n, net.unit_dim)
    affine_forward(net.layers[UNIT_GATES], net.weights, units, net.unit_dim, n, work.unit_gates)
    recurrent_forward(
        units + net.unit_dim, net.unit_dim, work.unit_gates, net.state_dim, n, contexts
    )
    affine_forward(net.layers[HIDDEN], net.weights, contexts, net.context_dim, n + 1, hidden)
    apply_relu(hidden, (n + 1) * net.hidden_dim)
    apply_dropout(dropout, hidden, n + 1, net.hidden_dim)
    affine_forward(
        net.layers[GAP_GATES], net.weights, hidden, net.hidden_dim, n + 1, work.gap_gates
    )
    recurrent_forward(hidden, net.hidden_dim, work.gap_gates, net.state_dim, n + 1, gaps)
    for t in range(n + 1):
        log_odds[t] = 0
        if is_inside_turn(chunk, start + t):
            log_odds[t] = (
                dot(gaps + (t + 1) * net.gap_dim, boundary, net.gap_dim) + boundary[net.gap_dim]
            )


cdef inline void score_chunk(
    const Encoder* net, const Chunk* chunk, Workspace* work, float beam, Dropout* dropout
) noexcept nogil:
    """Run the whole forward pass. `dropout` is NULL except in training."""
    encode_gaps(net, chunk, work, 0, dropout)
    score_spans(net, chunk, work, beam, dropout)


cdef inline void score_spans(
    const Encoder* net, const Chunk* chunk, Workspace* work, float beam, Dropout* dropout
) noexcept nogil:
    """Build the pruned lattice, and compute the scores [arc, act].

    In training (with `dropout`), the lattice also has arcs that violate the given boundaries.
    """
    cdef Activations* values = &work.values
    cdef Lattice* lattice = &work.lattice
    cdef Py_ssize_t t, arc, start, stop
    cdef uint8_t edge, unconstrained_edge
    cdef float* span
    for t in range(chunk.length + 1):
        edge = unconstrained_edge = BOUNDARY
        if is_inside_turn(chunk, t):
            edge = chunk.edges[t]
            unconstrained_edge = edge if dropout == NULL else <uint8_t>FREE
        set_gap_cost(work.gap_costs + t, 0, values.log_odds[t], unconstrained_edge)
        set_gap_cost(work.gap_costs + t, 1, values.log_odds[t], edge)
    if dropout != NULL:
        force_pruned_segments(work.gap_costs, chunk.edges, chunk.length, beam)
    lattice.length, lattice.table_ids = chunk.length, chunk.new_speakers
    build_lattice(lattice, work.gap_costs, beam)

    fill_zeros(values.spans, lattice.arc_count * net.span_dim)
    for arc in range(lattice.arc_count):
        start, stop, span = lattice.start[arc], lattice.stop[arc], values.spans + arc * net.span_dim
        for t in range(start + 1, stop + 1):
            max_pool_forward(span, values.hidden + t * net.hidden_dim, net.hidden_dim)
        copy_vector(span + net.hidden_dim, values.gaps + (start + 1) * net.gap_dim, net.gap_dim)
        copy_vector(
            span + net.hidden_dim + net.gap_dim, values.gaps + (stop + 1) * net.gap_dim, net.gap_dim
        )
        span[net.span_dim - LENGTH_BUCKETS + get_length_bucket(stop - start)] = 1
    affine_forward(
        net.layers[SEGMENT], net.weights, values.spans, net.span_dim, lattice.arc_count,
        values.segments,
    )
    apply_relu(values.segments, lattice.arc_count * net.segment_dim)
    apply_dropout(dropout, values.segments, lattice.arc_count, net.segment_dim)
    affine_forward(
        net.layers[OUTPUT], net.weights, values.segments, net.segment_dim, lattice.arc_count,
        values.scores,
    )


cdef inline double compute_log_partition(
    const Chunk* chunk, Workspace* work, bint constrained
) noexcept nogil:
    """Run forward-backward over all paths, or the `constrained` ones, and return log Z.

    An arc's score includes half the log odds of the boundary at its end.
    """
    cdef Lattice* lattice = &work.lattice
    cdef Py_ssize_t arc, mask
    for arc in range(lattice.arc_count):
        if lattice.is_consistent[arc] or not constrained:
            mask = chunk.masks[lattice.start[arc]] if constrained else 0
            set_potentials(
                lattice, arc, work.values.scores + arc * lattice.width,
                chunk.allowed + mask * lattice.width, work.values.log_odds[lattice.stop[arc]] / 2,
            )
    return run_forward_backward(lattice, constrained)


cdef inline void compute_loss_gradient(
    const Encoder* net, const Chunk* chunk, Workspace* work, float* gradient
) noexcept nogil:
    """Store the gradient of the loss for `scores` and `log_odds` in `work.gradients`.

        loss = log Z - log Z(constrained) + the logistic loss of each given gap

    The first two terms are the negative marginal log-likelihood, whose gradient is the difference
    of the two lattices' marginals. The third trains the boundary classifier for pruning. The
    transitions' gradient, divided by their factors, is added to `gradient`.
    """
    cdef Activations* grads = &work.gradients
    cdef Lattice* lattice = &work.lattice
    cdef Py_ssize_t arc, t, constrained
    cdef double log_partition
    cdef float sign
    fill_zeros(grads.scores, lattice.arc_count * net.act_dim)
    for constrained in range(2):
        sign = -1 if constrained else 1
        log_partition = compute_log_partition(chunk, work, constrained)
        add_posteriors(lattice, constrained, log_partition, sign, grads.scores)
        add_transition_counts(lattice, log_partition, sign, gradient + net.transitions)
    fill_zeros(grads.log_odds, chunk.length + 1)
    for arc in range(lattice.arc_count):
        grads.log_odds[lattice.stop[arc]] += (
            compute_sum(grads.scores + arc * net.act_dim, net.act_dim) / 2
        )
    for t in range(chunk.length + 1):
        if is_inside_turn(chunk, t) and chunk.edges[t] != FREE:
            grads.log_odds[t] += (
                1 / (1 + fast_exp(-work.values.log_odds[t])) - (chunk.edges[t] == BOUNDARY)
            )


cdef inline void backpropagate(
    const Encoder* net, const Chunk* chunk, Workspace* work, const float* transposed,
    float* gradient, float scale,
) noexcept nogil:
    """Add the weights' gradient to `gradient`, and store the units' in `work.gradients`."""
    cdef Activations* values = &work.values
    cdef Activations* grads = &work.gradients
    cdef Py_ssize_t n = chunk.length, arc_count = work.lattice.arc_count
    cdef Py_ssize_t t, arc, start, stop, offset
    fill_zeros(grads.segments, arc_count * net.segment_dim)
    affine_backward(
        net.layers[OUTPUT], transposed, gradient, values.segments, grads.segments, net.segment_dim,
        arc_count, grads.scores,
    )
    mask_gradient(grads.segments, values.segments, scale, arc_count * net.segment_dim)
    fill_zeros(grads.spans, arc_count * net.span_dim)
    affine_backward(
        net.layers[SEGMENT], transposed, gradient, values.spans, grads.spans, net.span_dim,
        arc_count, grads.segments,
    )
    fill_zeros(grads.hidden, (n + 1) * net.hidden_dim)
    fill_zeros(grads.gaps, (n + 3) * net.gap_dim)
    for arc in range(arc_count):
        start, stop, offset = work.lattice.start[arc], work.lattice.stop[arc], arc * net.span_dim
        for t in range(start + 1, stop + 1):
            max_pool_backward(
                values.spans + offset, grads.spans + offset, values.hidden + t * net.hidden_dim,
                grads.hidden + t * net.hidden_dim, net.hidden_dim,
            )
        add_scaled(
            grads.gaps + (start + 1) * net.gap_dim, grads.spans + offset + net.hidden_dim, 1,
            net.gap_dim,
        )
        add_scaled(
            grads.gaps + (stop + 1) * net.gap_dim,
            grads.spans + offset + net.hidden_dim + net.gap_dim, 1, net.gap_dim,
        )
    for t in range(n + 1):
        if is_inside_turn(chunk, t):
            add_scaled(
                grads.gaps + (t + 1) * net.gap_dim, net.weights + net.boundary, grads.log_odds[t],
                net.gap_dim,
            )
            add_scaled(
                gradient + net.boundary, values.gaps + (t + 1) * net.gap_dim, grads.log_odds[t],
                net.gap_dim,
            )
            gradient[net.boundary + net.gap_dim] += grads.log_odds[t]
    recurrent_backward(
        grads.hidden, net.hidden_dim, work.gap_gates, net.state_dim, n + 1, values.gaps, grads.gaps
    )
    affine_backward(
        net.layers[GAP_GATES], transposed, gradient, values.hidden, grads.hidden, net.hidden_dim,
        n + 1, work.gap_gates,
    )
    mask_gradient(grads.hidden, values.hidden, scale, (n + 1) * net.hidden_dim)
    fill_zeros(grads.contexts, (n + 2) * net.context_dim)
    affine_backward(
        net.layers[HIDDEN], transposed, gradient, values.contexts, grads.contexts, net.context_dim,
        n + 1, grads.hidden,
    )
    fill_zeros(grads.units, (n + 2) * net.unit_dim)
    recurrent_backward(
        grads.units + net.unit_dim, net.unit_dim, work.unit_gates, net.state_dim, n,
        values.contexts, grads.contexts,
    )
    affine_backward(
        net.layers[UNIT_GATES], transposed, gradient, values.units, grads.units, net.unit_dim, n,
        work.unit_gates,
    )
    mask_gradient(grads.units + net.unit_dim, values.units + net.unit_dim, scale, n * net.unit_dim)
