"""State transitions of an `Automaton`, for use in any kernel. That class documents the arrays."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

cdef enum:
    END = 0
    UNKNOWN = 1
    FIRST_SYMBOL = 2
    DEAD = -1


cdef struct Machine:
    Py_ssize_t symbol_count
    Py_ssize_t state_count
    const int32_t* offsets
    const int32_t* symbols
    const int32_t* targets
    const double* log_probs
    const int32_t* backoffs
    const double* backoff_log_weights


cdef inline Machine view_machine(automaton, list buffers):
    """Return pointers into `automaton`, which are valid while `buffers` is referenced."""
    cdef const int32_t[::1] offsets = automaton.offsets, symbols = automaton.symbols
    cdef const int32_t[::1] targets = automaton.targets, backoffs = automaton.backoffs
    cdef const double[::1] log_probs = automaton.log_probs, weights = automaton.backoff_log_weights
    buffers.extend((offsets, symbols, targets, log_probs, backoffs, weights))
    return Machine(
        automaton.symbol_count, backoffs.shape[0],
        &offsets[0], &symbols[0], &targets[0], &log_probs[0], &backoffs[0], &weights[0],
    )


cdef inline Py_ssize_t find_arc(
    const Machine* machine, int32_t state, Py_ssize_t symbol
) noexcept nogil:
    """Return the first arc of `state` whose symbol is at least `symbol`, or its end offset."""
    cdef Py_ssize_t start = machine.offsets[state], stop = machine.offsets[state + 1], middle
    # A state's symbols are sorted and distinct, which narrows the binary search in dense states.
    cdef Py_ssize_t low = max(start, stop - (machine.symbol_count - symbol))
    cdef Py_ssize_t high = min(stop, start + symbol)
    while low < high:
        middle = (low + high) >> 1
        if machine.symbols[middle] < symbol:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline double step(const Machine* machine, int32_t* state, int32_t symbol) noexcept nogil:
    """Advance `state` by `symbol` and return its log-probability, or -INFINITY with state DEAD."""
    cdef double log_weight = 0
    cdef Py_ssize_t arc
    while state[0] != DEAD:
        arc = find_arc(machine, state[0], symbol)
        if arc < machine.offsets[state[0] + 1] and machine.symbols[arc] == symbol:
            state[0] = machine.targets[arc]
            return log_weight + machine.log_probs[arc]
        log_weight += machine.backoff_log_weights[state[0]]
        state[0] = machine.backoffs[state[0]]
    return -INFINITY


cdef inline void step_all(
    const Machine* machine,
    int32_t state,
    Py_ssize_t start,
    Py_ssize_t stop,
    double* log_probs,
    int32_t* targets,
) noexcept nogil:
    """Write the result of `step` for the symbols `start:stop` to `log_probs` and `targets`."""
    cdef double log_weight = 0
    cdef Py_ssize_t arc, index, missing_count = stop - start
    for index in range(stop - start):
        log_probs[index] = -INFINITY
        targets[index] = DEAD
    while state != DEAD and missing_count:
        for arc in range(find_arc(machine, state, start), machine.offsets[state + 1]):
            if machine.symbols[arc] >= stop:
                break
            index = machine.symbols[arc] - start
            if targets[index] == DEAD:
                log_probs[index] = log_weight + machine.log_probs[arc]
                targets[index] = machine.targets[arc]
                missing_count -= 1
        log_weight += machine.backoff_log_weights[state]
        state = machine.backoffs[state]
