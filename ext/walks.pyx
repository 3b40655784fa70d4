"""Traversal of an `Automaton`: single transitions, batch scoring and sampling."""

import numpy as np

cimport cython
from libc.math cimport exp
from libc.stdint cimport int32_t, uint64_t

from hashing cimport next_uniform, hash_pair
from stepping cimport DEAD, END, UNKNOWN, Machine, find_arc, step, step_all, view_machine


@cython.final
cdef class Walker:
    """A bounds-checked view of an `Automaton`. Invalid states and symbols raise IndexError."""

    cdef Machine machine
    cdef list buffers

    def __init__(self, automaton):
        self.buffers = []
        self.machine = view_machine(automaton, self.buffers)

    cdef inline int check_indices(self, int32_t state, int32_t symbol) except -1 nogil:
        if not DEAD <= state < self.machine.state_count:
            with gil:
                raise IndexError(f"state is {state}, expected -1 to {self.machine.state_count - 1}")
        if not 0 <= symbol < self.machine.symbol_count:
            with gil:
                raise IndexError(f"symbol {symbol} is not in range({self.machine.symbol_count})")
        return 0

    def read_symbol(self, int32_t state, int32_t symbol):
        """Return the state after `symbol` in `state`, and the log-probability of `symbol`."""
        self.check_indices(state, symbol)
        cdef double log_prob = step(&self.machine, &state, symbol)
        return state, log_prob

    def distribution(self, int32_t state):
        """Return the probability of each symbol in `state`."""
        self.check_indices(state, END)
        result = np.zeros(self.machine.symbol_count)
        cdef double[::1] probs = result
        cdef double log_weight = 0
        cdef Py_ssize_t arc
        while state != DEAD:
            for arc in range(self.machine.offsets[state], self.machine.offsets[state + 1]):
                if probs[self.machine.symbols[arc]] == 0:
                    probs[self.machine.symbols[arc]] = exp(log_weight + self.machine.log_probs[arc])
            log_weight += self.machine.backoff_log_weights[state]
            state = self.machine.backoffs[state]
        return result

    def expand_states(self, const int32_t[::1] states):
        """Return the log-probabilities and targets [state, symbol], following failure arcs."""
        cdef Py_ssize_t row, width = self.machine.symbol_count
        log_probs_array = np.empty((states.shape[0], width))
        targets_array = np.empty((states.shape[0], width), np.int32)
        cdef double[:, ::1] log_probs = log_probs_array
        cdef int32_t[:, ::1] targets = targets_array
        with nogil:
            for row in range(states.shape[0]):
                self.check_indices(states[row], END)
                step_all(&self.machine, states[row], 0, width, &log_probs[row, 0], &targets[row, 0])
        return log_probs_array, targets_array

    def score_sequences(
        self, const int32_t[::1] symbols, const int32_t[::1] offsets, int32_t start
    ):
        """Return the fields of `SequenceScores` for sequences that begin in state `start`."""
        cdef Py_ssize_t count = offsets.shape[0] - 1, sequence, index
        results = (
            np.empty(symbols.shape[0]), np.empty(symbols.shape[0], np.int32),
            np.empty(count), np.empty(count, np.int32),
        )
        cdef double[::1] log_probs = results[0], end_log_probs = results[2]
        cdef int32_t[::1] states = results[1], last_states = results[3]
        cdef int32_t state
        with nogil:
            self.check_indices(start, END)
            for sequence in range(count):
                state = start
                for index in range(offsets[sequence], offsets[sequence + 1]):
                    self.check_indices(state, symbols[index])
                    states[index] = state
                    log_probs[index] = step(&self.machine, &state, symbols[index])
                last_states[sequence] = state
                end_log_probs[sequence] = step(&self.machine, &state, END)
        return results

    def sample(self, int32_t start, Py_ssize_t count, uint64_t seed, Py_ssize_t max_length):
        """Return `count` concatenated random sequences without END, and their lengths."""
        self.check_indices(start, END)
        symbols_array = np.empty(1024, np.int32)
        lengths = np.zeros(count, np.int32)
        cdef int32_t[::1] symbols = symbols_array
        cdef Py_ssize_t sequence, offset, size = 0
        cdef int32_t state, symbol
        cdef uint64_t rng_state
        for sequence in range(count):
            rng_state, state, offset = hash_pair(seed, sequence), start, size
            while size - offset < max_length:
                symbol = sample_symbol(&self.machine, state, next_uniform(&rng_state))
                if symbol == END:
                    break
                if size == symbols.shape[0]:
                    symbols = symbols_array = np.resize(symbols_array, 2 * size)
                symbols[size] = symbol
                size += 1
                step(&self.machine, &state, symbol)
            lengths[sequence] = size - offset
        return symbols_array[:size].copy(), lengths


cdef int32_t sample_symbol(const Machine* machine, int32_t state, double uniform) noexcept nogil:
    """Return the symbol at quantile `uniform` of the distribution in `state`, without UNKNOWN."""
    cdef int32_t current = state, symbol = END
    cdef double remaining_mass = uniform * (1 - exp(step(machine, &current, UNKNOWN)))
    cdef double log_weight = 0
    cdef Py_ssize_t arc
    current = state
    while current != DEAD:
        for arc in range(machine.offsets[current], machine.offsets[current + 1]):
            if machine.symbols[arc] == UNKNOWN:
                continue
            if backs_off_to(machine, state, current, machine.symbols[arc]):
                symbol = machine.symbols[arc]
                remaining_mass -= exp(log_weight + machine.log_probs[arc])
                if remaining_mass < 0:
                    return symbol
        log_weight += machine.backoff_log_weights[current]
        current = machine.backoffs[current]
    return symbol


cdef inline bint backs_off_to(
    const Machine* machine, int32_t state, int32_t backoff_state, int32_t symbol
) noexcept nogil:
    """Return whether `symbol` follows every failure arc from `state` to `backoff_state`."""
    cdef Py_ssize_t arc
    while state != backoff_state:
        arc = find_arc(machine, state, symbol)
        if arc < machine.offsets[state + 1] and machine.symbols[arc] == symbol:
            return False
        state = machine.backoffs[state]
    return True
