"""Batch inference for the semi-Markov CRF: the marginals of the arcs in the pruned lattice."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t

from encoder cimport (
    GAP_GATES, HIDDEN, OUTPUT, SEGMENT, UNIT_GATES, Chunk, Encoder, Workspace, lay_out_encoder,
    lay_out_workspace, slice_chunk, view_encoder, view_inputs,
)
from interrupts cimport poll_interrupt
from layers cimport fill_zeros
from scorer cimport compute_log_partition, score_chunk
from semimarkov cimport Lattice, add_posteriors, get_arc_capacity
from simd cimport cloned_void, compute_max, flush_subnormals, restore_subnormals


cdef struct ArcBuffer:
    Py_ssize_t count, acts_per_arc
    int32_t* start
    int32_t* stop
    int32_t* acts
    float* probabilities


def locate_parameters(widths):
    """Return {name: (offset, shape)} for each parameter in the flat weights, and their length."""
    cdef Encoder net = lay_out_encoder(widths)
    layer_indices = {
        "unit_gates": UNIT_GATES, "hidden": HIDDEN, "gap_gates": GAP_GATES, "segment": SEGMENT,
        "output": OUTPUT,
    }
    locations = {}
    for name, index in layer_indices.items():
        layer = net.layers[<int>index]
        locations[f"{name}.weight"] = layer.offset, (layer.inputs, layer.outputs)
        locations[f"{name}.bias"] = layer.offset + layer.inputs * layer.outputs, (layer.outputs,)
    locations["boundary.weight"] = net.boundary, (net.gap_dim,)
    locations["boundary.bias"] = net.boundary + net.gap_dim, (1,)
    locations["transitions"] = net.transitions, (2, net.act_dim, net.act_dim)
    return locations, net.size


def compute_posteriors(
    encoder_arrays, inputs, const int32_t[:, ::1] chunks, float beam, Py_ssize_t acts_per_arc
):
    """Return the arcs within `beam` as arrays (start, stop, act, probability), sorted by start.

    Each (start, stop) row of `chunks` is decoded independently. An arc is repeated for each of its
    `acts_per_arc` most probable acts; ties go to the lower act.
    """
    factors = np.empty(4 * encoder_arrays[0].acts**2, np.float32)
    cdef list buffers = []
    cdef Encoder net = view_encoder(encoder_arrays, factors, buffers)
    cdef Chunk sequence = view_inputs(inputs, buffers), chunk
    lengths = np.diff(chunks, axis=1)
    cdef Py_ssize_t max_length = lengths.max(), i, capacity = 0
    for i in range(chunks.shape[0]):
        capacity += get_arc_capacity(chunks[i, 1] - chunks[i, 0]) * acts_per_arc

    cdef Workspace work
    cdef uint8_t[::1] memory = np.empty(
        lay_out_workspace(&work, &net, max_length, False, NULL), np.uint8
    )
    lay_out_workspace(&work, &net, max_length, False, &memory[0])
    column_array = np.empty((3, capacity), np.int32)
    probability_array = np.empty(capacity, np.float32)
    cdef int32_t[:, ::1] columns = column_array
    cdef float[::1] probabilities = probability_array
    cdef ArcBuffer output = ArcBuffer(
        0, acts_per_arc, &columns[0, 0], &columns[1, 0], &columns[2, 0], &probabilities[0]
    )
    cdef unsigned mode
    cdef double deadline = 0
    with nogil:
        for i in range(chunks.shape[0]):
            poll_interrupt(&deadline)
            chunk = slice_chunk(&sequence, chunks[i, 0], chunks[i, 1])
            mode = flush_subnormals()
            decode_chunk(&net, &chunk, &work, beam, chunks[i, 0], &output)
            restore_subnormals(mode)
    return *column_array[:, :output.count], probability_array[:output.count]


cdef cloned_void decode_chunk(
    const Encoder* net, const Chunk* chunk, Workspace* work, float beam, Py_ssize_t offset,
    ArcBuffer* output,
) noexcept nogil:
    """Append the arcs of `chunk`, whose first unit has the index `offset`, to `output`."""
    cdef Lattice* lattice = &work.lattice
    cdef Py_ssize_t arc, rank, act
    cdef float probability
    cdef float* row
    cdef const float* allowed
    score_chunk(net, chunk, work, beam, NULL)
    cdef double log_partition = compute_log_partition(chunk, work, True)
    fill_zeros(work.values.scores, lattice.arc_count * net.act_dim)
    add_posteriors(lattice, True, log_partition, 1, work.values.scores)
    for arc in range(lattice.arc_count):
        row = work.values.scores + arc * net.act_dim
        allowed = chunk.allowed + chunk.masks[lattice.start[arc]] * net.act_dim
        for act in range(net.act_dim):  # Forbidden acts become -1, and NaN becomes 0.
            row[act] = (row[act] if 0 < row[act] < 2 else 0) + (allowed[act] - 1)
        for rank in range(output.acts_per_arc):
            probability = compute_max(row, net.act_dim)
            if probability < 0:
                break
            act = 0
            while row[act] != probability:
                act += 1
            row[act] = -1
            output.start[output.count] = offset + lattice.start[arc]
            output.stop[output.count] = offset + lattice.stop[arc]
            output.acts[output.count], output.probabilities[output.count] = act, probability
            output.count += 1
