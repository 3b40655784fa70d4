"""Path sampling by backward weights. fsdialog/automata/intersection.py has the recurrence."""

import numpy as np

from libc.stdint cimport int32_t, uint64_t

from hashing cimport next_uniform, hash_pair


def sample_paths(
    const int32_t[::1] outgoing_arcs,
    const int32_t[::1] outgoing_offsets,
    const int32_t[::1] targets,
    const double[::1] probs,
    const int32_t[::1] lengths,
    double continuation_probability,
    const int32_t[:, ::1] acceptor_targets,
    const double[:, :, ::1] arc_weights,
    const double[:, :, ::1] state_weights,
    Py_ssize_t count,
    uint64_t seed,
):
    """Return the arcs and offsets of `count` paths. `state_weights[0, 0, 0]` must be positive."""
    offsets_array = np.zeros(count + 1, np.int32)
    arcs_array = np.empty(32 * count + 1, np.int32)
    cdef int32_t[::1] offsets = offsets_array
    cdef int32_t[::1] arcs = arcs_array
    cdef Py_ssize_t path, i, size = 0, last_layer = arc_weights.shape[0] - 1
    cdef Py_ssize_t arc, candidate, state, layer, acceptor_state
    cdef uint64_t rng_state
    cdef double next_arc_weight, weight, remaining_mass
    cdef double jump_probability = 1 - continuation_probability
    with nogil:
        for path in range(count):
            rng_state = hash_pair(seed, path)
            arc, state, layer, acceptor_state = -1, 0, 0, 0
            while state >= 0:
                next_arc_weight = 0
                if continuation_probability and arc >= 0:
                    next_arc_weight = (
                        continuation_probability * arc_weights[layer, acceptor_state, arc + 1]
                    )
                remaining_mass = next_uniform(&rng_state) * (
                    next_arc_weight + jump_probability * state_weights[layer, acceptor_state, state]
                ) - next_arc_weight
                arc += 1
                if remaining_mass >= 0:
                    # If rounding leaves a remainder, select the last arc with a positive weight.
                    for i in range(outgoing_offsets[state], outgoing_offsets[state + 1]):
                        candidate = outgoing_arcs[i]
                        weight = probs[candidate] * arc_weights[layer, acceptor_state, candidate]
                        if weight > 0:
                            arc = candidate
                            remaining_mass -= jump_probability * weight
                            if remaining_mass < 0:
                                break
                if size == arcs.shape[0]:
                    with gil:
                        arcs = arcs_array = np.resize(arcs_array, 2 * size)
                arcs[size] = arc
                size += 1
                layer = min(layer + lengths[arc], last_layer)
                acceptor_state = acceptor_targets[acceptor_state, arc]
                state = targets[arc]
            offsets[path + 1] = size
    return arcs_array[:size], offsets_array
