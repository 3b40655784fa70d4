"""The memory layout of the CRF's encoder: its parameters, inputs and activations.

scorer.pxd has the forward and backward passes.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from layers cimport AffineLayer, transpose_matrix
from semimarkov cimport GapCost, Lattice, Messages, get_arc_capacity
from simd cimport fast_exp

cdef enum:  # Indices of the affine layers.
    UNIT_GATES
    HIDDEN
    GAP_GATES
    SEGMENT
    OUTPUT
    LAYER_COUNT

cdef enum:
    LENGTH_BUCKETS = 16
    PREFETCH_DISTANCE = 8  # In units.
    MASK_OFFSETS = 1 << 13


cdef struct Encoder:
    Py_ssize_t unit_dim, state_dim, hidden_dim, segment_dim, act_dim
    Py_ssize_t context_dim, gap_dim, span_dim
    AffineLayer layers[LAYER_COUNT]
    Py_ssize_t boundary, transitions, size  # Offsets into `weights`, and its length.
    float* embeddings  # [feature row, unit_dim]
    float* weights
    float* transition_factors  # [direction, table, act, act]: exp(transition score).


cdef struct Chunk:
    # Consecutive units of one dialogue. Arrays by gap have `length + 1` entries.
    Py_ssize_t length, template_count
    const int32_t* rows  # [unit, template]: a row of the embeddings, or -1.
    const int32_t* masks  # By unit: the row of `allowed` for a segment that starts there.
    const float* allowed  # [mask, act]; row 0 allows every act.
    const uint8_t* edges  # By gap: the given boundary constraint.
    const uint8_t* turn_starts  # By gap.
    const uint8_t* new_speakers  # By gap.
    const float* dense_inputs  # [unit, dense_dim], or NULL.
    Py_ssize_t dense_dim  # The encoder's `unit_dim`, or 0 without dense inputs.


cdef struct Dropout:
    const float* mask  # MASK_OFFSETS plus the widest layer; each entry is 0 or `scale`.
    float scale
    uint64_t random_state
    const float* perturbations  # [unit, unit_dim]: the adversarial perturbation, or NULL.


cdef struct Activations:
    float* units
    float* contexts
    float* hidden
    float* gaps
    float* log_odds
    float* spans
    float* segments
    float* scores


cdef struct Workspace:
    Activations values, gradients
    float* unit_gates
    float* gap_gates
    GapCost* gap_costs
    Lattice lattice


cdef inline Encoder lay_out_encoder(widths):
    """Return an Encoder with the dimensions and offsets that `widths` implies, and no arrays."""
    cdef Encoder net
    net.unit_dim, net.state_dim, net.hidden_dim, net.segment_dim, net.act_dim = widths
    net.context_dim = net.unit_dim + 2 * net.state_dim
    net.gap_dim = net.hidden_dim + 2 * net.state_dim
    net.span_dim = net.hidden_dim + 2 * net.gap_dim + LENGTH_BUCKETS
    net.size = 0
    add_layer(&net, UNIT_GATES, 3 * net.unit_dim, 4 * net.state_dim)
    add_layer(&net, HIDDEN, 2 * net.context_dim, net.hidden_dim)
    add_layer(&net, GAP_GATES, net.hidden_dim, 4 * net.state_dim)
    add_layer(&net, SEGMENT, net.span_dim, net.segment_dim)
    add_layer(&net, OUTPUT, net.segment_dim, net.act_dim)
    net.boundary = net.size
    net.transitions = net.boundary + net.gap_dim + 16  # The boundary's bias, and padding.
    net.size = net.transitions + 2 * net.act_dim * net.act_dim
    net.embeddings = net.weights = net.transition_factors = NULL
    return net


cdef inline void add_layer(
    Encoder* net, int layer, Py_ssize_t inputs, Py_ssize_t outputs
) noexcept nogil:
    net.layers[layer].inputs, net.layers[layer].outputs = inputs, outputs
    net.layers[layer].offset = net.size
    net.size += (inputs + 1) * outputs


cdef inline Encoder view_encoder(arrays, float[::1] factors, list buffers):
    """Return pointers into (widths, embeddings, weights), valid while `buffers` is referenced."""
    cdef const float[:, ::1] embeddings
    cdef const float[::1] weights
    widths, embeddings, weights = arrays
    buffers.extend((embeddings, weights, factors))
    cdef Encoder net = lay_out_encoder(widths)
    net.embeddings, net.weights = <float*>&embeddings[0, 0], <float*>&weights[0]
    net.transition_factors = &factors[0]
    update_transition_factors(&net)
    return net


cdef inline Chunk view_inputs(inputs, list buffers):
    """Return pointers into `Encoder.pack_inputs(...)`, valid while `buffers` is referenced."""
    cdef const int32_t[:, ::1] rows
    cdef const int32_t[::1] masks
    cdef const float[:, ::1] allowed, dense_inputs
    cdef const uint8_t[::1] edges, turn_starts, new_speakers
    rows, masks, allowed, edges, turn_starts, new_speakers, dense_inputs = inputs
    buffers.extend((rows, masks, allowed, edges, turn_starts, new_speakers))
    cdef Chunk chunk = Chunk(
        rows.shape[0], rows.shape[1], &rows[0, 0], &masks[0], &allowed[0, 0], &edges[0],
        &turn_starts[0], &new_speakers[0], NULL, 0,
    )
    if dense_inputs is not None:
        buffers.append(dense_inputs)
        chunk.dense_inputs, chunk.dense_dim = &dense_inputs[0, 0], dense_inputs.shape[1]
    return chunk


cdef inline void update_transition_factors(Encoder* net) noexcept nogil:
    """Recompute exp(transition scores), and its transpose, from the weights."""
    cdef Py_ssize_t i, cells = net.act_dim * net.act_dim
    cdef float score
    for i in range(2 * cells):
        score = net.weights[net.transitions + i]
        net.transition_factors[i] = fast_exp(max(<float>-15, min(<float>15, score)))
    for i in range(2):
        transpose_matrix(
            net.transition_factors + (2 + i) * cells, net.transition_factors + i * cells,
            net.act_dim, net.act_dim,
        )


cdef inline float* allocate_block(size_t* cursor, Py_ssize_t count) noexcept nogil:
    """Reserve `count` four-byte items at `cursor`, aligned to a cache line."""
    cdef size_t start = (cursor[0] + 63) & ~<size_t>63
    cursor[0] = start + 4 * count
    return <float*>start


cdef inline Activations allocate_activations(
    size_t* cursor, const Encoder* net, Py_ssize_t n
) noexcept nogil:
    cdef Activations activations
    cdef Py_ssize_t capacity = get_arc_capacity(n)
    activations.units = allocate_block(cursor, (n + 2) * net.unit_dim)
    activations.contexts = allocate_block(cursor, (n + 2) * net.context_dim)
    activations.hidden = allocate_block(cursor, (n + 1) * net.hidden_dim)
    activations.gaps = allocate_block(cursor, (n + 3) * net.gap_dim)
    activations.log_odds = allocate_block(cursor, n + 1)
    activations.spans = allocate_block(cursor, capacity * net.span_dim)
    activations.segments = allocate_block(cursor, capacity * net.segment_dim)
    activations.scores = allocate_block(cursor, capacity * net.act_dim)
    return activations


cdef inline Messages allocate_messages(
    size_t* cursor, Py_ssize_t gaps, Py_ssize_t acts
) noexcept nogil:
    cdef Messages messages
    messages.incoming = allocate_block(cursor, gaps * acts)
    messages.outgoing = allocate_block(cursor, gaps * acts)
    messages.log_scales = <double*>allocate_block(cursor, 2 * gaps)
    messages.states = <uint8_t*>allocate_block(cursor, gaps)
    return messages


cdef inline size_t lay_out_workspace(
    Workspace* work, const Encoder* net, Py_ssize_t n, bint training, const void* memory
) noexcept nogil:
    """Point `work` into `memory`, for chunks of up to `n` units. Return the bytes required."""
    cdef size_t cursor = <size_t>memory
    cdef Py_ssize_t capacity = get_arc_capacity(n)
    work.values = allocate_activations(&cursor, net, n)
    if training:
        work.gradients = allocate_activations(&cursor, net, n)
    work.unit_gates = allocate_block(&cursor, n * 4 * net.state_dim)
    work.gap_gates = allocate_block(&cursor, (n + 1) * 4 * net.state_dim)
    work.gap_costs = <GapCost*>allocate_block(&cursor, (n + 1) * sizeof(GapCost) // 4)
    work.lattice.width = net.act_dim
    work.lattice.start = <int32_t*>allocate_block(&cursor, capacity)
    work.lattice.stop = <int32_t*>allocate_block(&cursor, capacity)
    work.lattice.is_consistent = <uint8_t*>allocate_block(&cursor, capacity)
    work.lattice.log_scales = <double*>allocate_block(&cursor, 2 * capacity)
    work.lattice.potentials = allocate_block(&cursor, capacity * net.act_dim)
    work.lattice.transitions = net.transition_factors
    work.lattice.transitions_transposed = net.transition_factors + 2 * net.act_dim * net.act_dim
    work.lattice.alpha = allocate_messages(&cursor, n + 1, net.act_dim)
    work.lattice.beta = allocate_messages(&cursor, n + 1, net.act_dim)
    return cursor - <size_t>memory + 64


cdef inline Chunk slice_chunk(
    const Chunk* sequence, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Return a view of the units `start:stop` of `sequence`."""
    cdef Chunk chunk = sequence[0]
    chunk.length = stop - start
    chunk.rows += start * sequence.template_count
    chunk.masks += start
    chunk.edges += start
    chunk.turn_starts += start
    chunk.new_speakers += start
    if chunk.dense_inputs != NULL:
        chunk.dense_inputs += start * chunk.dense_dim
    return chunk
