"""N-gram counting in a trie, and estimation of a smoothed automaton from the counts.

A node is an n-gram. Its `parent` is the n-gram without its last symbol, and its `suffix` is the
n-gram without its first; both have lower indices than the node. The first nodes are roots, the
empty n-gram under each condition. A root's suffix is a more general root, and a unigram's suffix
is the same unigram under that root. The start of a sequence is the unigram START.
"""

import numpy as np

cimport cython
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from hashing cimport hash_pair
from simd cimport prefetch
from stepping cimport DEAD, END

cdef enum:
    START = -1
    NONE = -1
    BLOCK = 32
    MAX_NODES = 1 << 30

cpdef enum Smoothing:
    UNSMOOTHED
    WITTEN_BELL
    KNESER_NEY


cdef packed struct Node:
    int64_t count  # Occurrences as the longest n-gram that ends at a symbol.
    int32_t parent
    int32_t symbol
    int32_t suffix
    int32_t length
    uint32_t key  # A hash of the root and the symbols, computable without reading other nodes.

NODE = np.dtype(
    {"names": ["count", "parent", "symbol", "suffix", "length", "key"],
     "formats": ["i8", "i4", "i4", "i4", "i4", "u4"]}
)


cdef inline uint32_t extend_key(uint32_t key, int32_t symbol) noexcept nogil:
    return <uint32_t>hash_pair(key, symbol)


@cython.final
cdef class NgramTrie:
    cdef Node[::1] nodes
    cdef int32_t[::1] slots  # A hash table of the nodes by key, at most half full.
    cdef uint32_t[::1] keys  # [length]: the n-grams that end at the last prefetched symbol.
    cdef Py_ssize_t size, root_count, k, margin

    def __init__(self, Py_ssize_t k, const int32_t[::1] root_suffixes):
        self.k = k
        self.keys = np.zeros(k + 1, np.uint32)
        self.size = self.root_count = root_suffixes.shape[0]
        self.margin = 2 * (k + self.root_count)  # An upper bound on the nodes that one symbol adds.
        self.nodes = np.zeros(self.size, NODE)
        for root in range(self.root_count):
            self.nodes[root] = Node(0, NONE, START, root_suffixes[root], 0, root)
        self.reserve_nodes(self.margin)

    cdef int reserve_nodes(self, Py_ssize_t extra_count) except -1:
        if self.size + extra_count <= self.nodes.shape[0]:
            return 0
        if self.size + extra_count > MAX_NODES:
            raise MemoryError(f"the trie needs more than {MAX_NODES} nodes; use a lower k")
        cdef Py_ssize_t capacity = min(2 << int(self.size + extra_count).bit_length(), MAX_NODES)
        cdef Py_ssize_t node
        resized = np.empty(capacity, NODE)
        resized.view(np.uint8)[: self.size * sizeof(Node)] = self.get_nodes().view(np.uint8)
        self.nodes = resized
        self.slots = np.full(2 * capacity, NONE, np.int32)
        with nogil:
            for node in range(self.root_count, self.size):
                self.insert_node(node)
        return 0

    cdef get_nodes(self):
        return self.nodes.base[: self.size]

    cdef inline void insert_node(self, int32_t node) noexcept nogil:
        cdef Py_ssize_t mask = self.slots.shape[0] - 1, slot = self.nodes[node].key & mask
        while self.slots[slot] != NONE:
            slot = (slot + 1) & mask
        self.slots[slot] = node

    cdef int32_t get_child(self, int32_t parent, int32_t symbol) noexcept nogil:
        """Return the node for `parent` plus `symbol`, creating it and its suffixes if needed."""
        cdef uint32_t key = extend_key(self.nodes[parent].key, symbol)
        cdef Py_ssize_t mask = self.slots.shape[0] - 1, slot = key & mask
        cdef int32_t node, suffix = parent
        while self.slots[slot] != NONE:
            node = self.slots[slot]
            if self.nodes[node].parent == parent and self.nodes[node].symbol == symbol:
                return node
            slot = (slot + 1) & mask
        if symbol != START and parent != 0:
            suffix = self.get_child(self.nodes[parent].suffix, symbol)
        node = self.size
        self.size += 1
        self.nodes[node] = Node(0, parent, symbol, suffix, self.nodes[parent].length + 1, key)
        self.insert_node(node)
        return node

    cdef inline int32_t get_next_context(self, int32_t node) noexcept nogil:
        return node if self.nodes[node].length < self.k else self.nodes[node].suffix

    cdef inline int32_t count_symbol(
        self, int32_t context, int32_t symbol, int32_t root
    ) except -1 nogil:
        if self.size + self.margin > self.nodes.shape[0]:
            with gil:
                self.reserve_nodes(self.margin)
        cdef int32_t node = self.get_child(context, symbol)
        self.nodes[node].count += symbol != START
        return root if self.k == 1 else self.get_next_context(node)

    def add_sequences(
        self,
        const int32_t[::1] symbols,
        const int32_t[::1] offsets,
        const int32_t[::1] roots,
        bint ends,
    ):
        """Count each sequence under its entry of `roots`, followed by END if `ends`."""
        cdef Py_ssize_t sequence, start, stop, size, index
        cdef int32_t context, root
        cdef int32_t block[BLOCK]
        with nogil:
            for sequence in range(roots.shape[0]):
                root, start, stop = roots[sequence], offsets[sequence], offsets[sequence + 1]
                context = self.count_symbol(root, START, root)
                self.keys[0] = root
                self.keys[1:] = extend_key(root, START)
                while start < stop + ends:
                    size = min(<Py_ssize_t>BLOCK, stop + ends - start)
                    for index in range(size):
                        block[index] = symbols[start + index] if start + index < stop else END
                    self.prefetch_ngrams(block, size)
                    for index in range(size):
                        context = self.count_symbol(context, block[index], root)
                    start += size

    cdef void prefetch_ngrams(self, const int32_t* symbols, Py_ssize_t size) noexcept nogil:
        """Prefetch the slots and nodes of the two longest n-grams at each of `symbols`.

        Sequential cache misses would otherwise dominate the counting time.
        """
        cdef int32_t* slots[2 * BLOCK]
        cdef Py_ssize_t index, mask = self.slots.shape[0] - 1
        for index in range(size):
            self.shift_keys(symbols[index])
            slots[2 * index] = &self.slots[self.keys[self.k] & mask]
            slots[2 * index + 1] = &self.slots[self.keys[self.k - 1] & mask]
            prefetch(slots[2 * index])
            prefetch(slots[2 * index + 1])
        for index in range(2 * size):
            prefetch(&self.nodes[max(slots[index][0], 0)])

    cdef inline void shift_keys(self, int32_t symbol) noexcept nogil:
        cdef Py_ssize_t length
        for length in range(self.k, 0, -1):
            self.keys[length] = extend_key(self.keys[length - 1], symbol)

    def estimate_arcs(self, Py_ssize_t symbol_count, Smoothing smoothing, bint ends):
        """Return the arrays of an `Automaton` by field name, and the start state of each root."""
        cdef Py_ssize_t first_symbol = not ends, symbol, root
        self.reserve_nodes(symbol_count + self.root_count)
        starts = np.array(
            [self.get_child(root, START) for root in range(self.root_count)], np.int32
        )
        if smoothing != UNSMOOTHED:
            for symbol in range(first_symbol, symbol_count):
                self.get_child(0, symbol)
        probs, backoff_weights = interpolate_counts(
            self.nodes[: self.size], smoothing, 1.0 / (symbol_count - first_symbol)
        )
        return self.build_arrays(
            probs, backoff_weights, starts, symbol_count, smoothing != UNSMOOTHED
        )

    cdef build_arrays(
        self,
        const double[::1] probs,
        const double[::1] backoff_weights,
        starts,
        Py_ssize_t symbol_count,
        bint is_smoothed,
    ):
        """Return the result of `estimate_arcs`. States are roots and contexts; arcs are n-grams."""
        cdef Py_ssize_t node, arc, state_count = 0, arc_count = 0
        cdef int32_t[::1] out_degrees = np.zeros(self.size, np.int32)
        cdef int32_t[::1] symbol_offsets = np.zeros(symbol_count + 1, np.int32)
        cdef uint8_t[::1] is_state = np.zeros(self.size, np.uint8)
        with nogil:
            is_state[: self.root_count] = is_smoothed
            for node in range(self.size):
                if probs[node] > 0:
                    out_degrees[self.nodes[node].parent] += 1
                    symbol_offsets[self.nodes[node].symbol + 1] += 1
                    is_state[self.nodes[node].parent] = True
                    arc_count += 1
                    if not is_smoothed and self.nodes[node].symbol != END:
                        is_state[self.get_next_context(node)] = True
        state_nodes = np.flatnonzero(is_state)

        # A node that is not a state maps to its longest suffix that is a state.
        states_array = np.empty(self.size, np.int32)
        cdef int32_t[::1] states = states_array
        with nogil:
            for node in range(self.size):
                if is_state[node]:
                    states[node] = state_count
                    state_count += 1
                else:
                    states[node] = states[self.nodes[node].suffix] if node else 0

        # Two counting sorts: by symbol, then by state.
        offsets = np.append(0, np.cumsum(np.asarray(out_degrees)[state_nodes])).astype(np.int32)
        arcs = np.empty(arc_count, np.int32), np.empty(arc_count, np.int32), np.empty(arc_count)
        cdef int32_t[::1] symbols = arcs[0], targets = arcs[1], next_arcs = offsets.copy()
        cdef double[::1] log_probs = arcs[2]
        cdef int32_t[::1] sorted_nodes = np.empty(arc_count, np.int32)
        symbol_offsets = np.cumsum(symbol_offsets, dtype=np.int32)
        with nogil:
            for node in range(self.size):
                if probs[node] > 0:
                    sorted_nodes[post_increment(&symbol_offsets[self.nodes[node].symbol])] = node
            for node in sorted_nodes:
                arc = post_increment(&next_arcs[states[self.nodes[node].parent]])
                symbols[arc] = self.nodes[node].symbol
                targets[arc] = states[node]
                log_probs[arc] = log(probs[node])

        backoffs, log_weights = np.full(state_count, DEAD, np.int32), np.zeros(state_count)
        if is_smoothed:
            backoffs[1:] = states_array[self.get_nodes()["suffix"][state_nodes[1:]]]
            log_weights[1:] = np.log(np.asarray(backoff_weights)[state_nodes[1:]])
        arrays = {
            "offsets": offsets, "symbols": arcs[0], "targets": arcs[1], "log_probs": arcs[2],
            "backoffs": backoffs, "backoff_log_weights": log_weights,
        }
        return arrays, states_array[starts]


cdef inline int32_t post_increment(int32_t* counter) noexcept nogil:
    counter[0] += 1
    return counter[0] - 1


cdef interpolate_counts(const Node[::1] nodes, Smoothing smoothing, double uniform):
    """Return P(symbol | parent) for each node, and its back-off weight as a context.

    P(w | h) = count(hw) / total(h) + backoff_weight(h) * P(w | suffix of h), down to `uniform`.
    Witten-Bell adds 1 to the total for each distinct w. Kneser-Ney discounts each count, and uses
    continuation counts for the lower orders. Both follow Chen and Goodman (1999), "An empirical
    study of smoothing techniques for language modeling".
    """
    cdef Py_ssize_t size = nodes.shape[0], node, parent, suffix
    probs_array, backoff_weights_array = np.zeros(size), np.zeros(size)
    cdef double[::1] probs = probs_array, backoff_weights = backoff_weights_array
    cdef double[::1] counts = np.zeros(size), totals = np.zeros(size)
    cdef int32_t[::1] orders = np.zeros(size, np.int32)
    cdef double reserved_mass
    with nogil:
        for node in range(size - 1, 0, -1):
            counts[node] += nodes[node].count
            if counts[node] and smoothing != UNSMOOTHED:
                counts[nodes[node].suffix] += 1 if smoothing == KNESER_NEY else counts[node]
        for node in range(1, size):
            orders[node] = orders[nodes[node].suffix] + 1
    counts[0] = 0
    cdef double[:, ::1] discounts = estimate_discounts(counts, orders)
    with nogil:
        for node in range(size):
            if counts[node]:
                parent = nodes[node].parent
                reserved_mass = smoothing == WITTEN_BELL
                if smoothing == KNESER_NEY:
                    reserved_mass = discounts[orders[node], <Py_ssize_t>min(counts[node], 3.0)]
                    counts[node] -= reserved_mass
                backoff_weights[parent] += reserved_mass
                totals[parent] += counts[node] + reserved_mass
        for node in range(size):
            backoff_weights[node] = backoff_weights[node] / totals[node] if totals[node] else 1
            if nodes[node].symbol != START:
                parent, suffix = nodes[node].parent, nodes[node].suffix
                if counts[node]:
                    probs[node] = counts[node] / totals[parent]
                if smoothing != UNSMOOTHED:
                    probs[node] += backoff_weights[parent] * (probs[suffix] if parent else uniform)
    return probs_array, backoff_weights_array


cdef estimate_discounts(const double[::1] counts, const int32_t[::1] orders):
    """Return the modified Kneser-Ney discounts D(c) = c - (c + 1) Y n(c + 1) / n(c), as [order, c].

    n(c) is the number of n-grams with count c, and Y = n(1) / (n(1) + 2 n(2)). If an order has
    an n(c) of 0 or a discount outside (0, c), it uses D(c) = c / 2.
    """
    histograms = np.zeros((np.max(orders) + 1, 5))
    cdef double[:, ::1] histogram_view = histograms
    cdef Py_ssize_t node
    with nogil:
        for node in range(counts.shape[0]):
            if counts[node] <= 4:
                histogram_view[orders[node], <Py_ssize_t>counts[node]] += 1
    c = np.arange(1.0, 4.0)
    discounts = np.zeros((len(histograms), 4))
    for order, n in enumerate(histograms):
        discounts[order, 1:] = c / 2
        if n[1:].all():
            estimates = c - (c + 1) * n[1] / (n[1] + 2 * n[2]) * n[2:] / n[1:4]
            if (estimates > 0).all():
                discounts[order, 1:] = estimates
    return discounts
