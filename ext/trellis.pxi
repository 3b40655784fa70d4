# A beam-pruned trellis, built word by word, with Viterbi and scaled forward-backward passes:
# Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
# recognition".
# Layer t has the nodes after t words. An arc reads one word, and may close a segment with a tag.

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memset

from hashing cimport hash_pair

cpdef enum:
    INSIDE = -1  # The tag of an arc that closes no segment.

cdef enum:
    CLOSED = -2  # The tag of a node between segments.
    MAX_LAYER_ARCS = 2048
    SLOTS = 4 * MAX_LAYER_ARCS

cdef double MIN_ARC_POSTERIOR = 1e-9  # Arcs with a lower posterior are ignored.
cdef double MIN_SEGMENT_POSTERIOR = 5e-5  # Segments with a lower posterior are not reported.


cdef struct State:
    int32_t tag  # CLOSED; or within a segment its tag, or INSIDE if that is not yet chosen.
    int32_t words
    int32_t acts

cdef struct Candidate:
    State state
    int32_t source
    int32_t tag
    double log_weight
    double log_mass  # Of all the paths that end with this arc.

cdef struct Node:
    State state
    int32_t best_arc
    double best  # The log-weight of the best path here.
    double forward
    double backward
    double segment_forward  # The part of `forward` whose segment starts at the current layer.

cdef struct Arc:
    int32_t source
    int32_t target
    int32_t tag
    double weight  # Scaled, so that each layer's `forward` sums to 1.

cdef struct Layer:
    int32_t first_node
    int32_t first_arc  # Of those that leave the layer.
    int32_t best_stop  # If a segment of the best path starts here: its last layer and its tag.
    int32_t best_tag

cdef struct ScoredSegment:
    int32_t start
    int32_t stop
    int32_t tag
    int32_t is_best
    double probability


cdef class GrowableBuffer:
    """A heap allocation that is reallocated on demand."""

    cdef void* data
    cdef Py_ssize_t size

    cdef void* reserve_bytes(self, Py_ssize_t size) except NULL nogil:
        cdef void* new_data
        if size > self.size:
            new_data = realloc(self.data, 2 * size)
            if new_data == NULL:
                with gil:
                    raise MemoryError()
            self.data, self.size = new_data, 2 * size
        return self.data

    def __dealloc__(self):
        free(self.data)


@cython.final
cdef class Trellis:
    cdef GrowableBuffer node_buffer, arc_buffer, layer_buffer, segment_buffer
    cdef Node* nodes
    cdef Arc* arcs
    cdef Layer* layers
    cdef Py_ssize_t node_count, arc_count, depth, segment_count, candidate_count
    cdef Py_ssize_t origin  # The index of the word that follows layer 0.
    cdef Candidate candidates[2 * MAX_LAYER_ARCS]
    cdef int32_t slots[SLOTS]  # A hash table of the last layer's nodes; older entries are free.
    cdef Py_ssize_t width  # The maximum number of arcs in a layer.
    cdef double beam, max_log_mass, threshold
    cdef double[::1] tag_posteriors

    def __init__(self, Py_ssize_t tag_count, double beam, Py_ssize_t width):
        self.node_buffer, self.arc_buffer = GrowableBuffer(), GrowableBuffer()
        self.layer_buffer, self.segment_buffer = GrowableBuffer(), GrowableBuffer()
        self.tag_posteriors = np.zeros(tag_count)
        self.beam, self.width = beam, min(width, <Py_ssize_t>MAX_LAYER_ARCS)

    cdef int start_sequence(self, State state, Py_ssize_t origin) except -1 nogil:
        self.origin, self.node_count, self.arc_count, self.depth = origin, 1, 0, 0
        self.prepare_layer()
        self.nodes[0] = Node(state, -1, 0, 1, 0, 0)
        self.layers[0] = Layer(0, 0, 0, 0)
        memset(self.slots, 0, sizeof(self.slots))
        return 0

    cdef int prepare_layer(self) except -1 nogil:
        cdef Py_ssize_t extra = MAX_LAYER_ARCS
        self.nodes = <Node*>self.node_buffer.reserve_bytes((self.node_count + extra) * sizeof(Node))
        self.arcs = <Arc*>self.arc_buffer.reserve_bytes((self.arc_count + extra) * sizeof(Arc))
        self.layers = <Layer*>self.layer_buffer.reserve_bytes((self.depth + 2) * sizeof(Layer))
        self.candidate_count = 0
        self.max_log_mass = self.threshold = -INFINITY
        return 0

    cdef Py_ssize_t find_best_node(self) noexcept nogil:
        """Return the node of the last layer with the highest forward probability."""
        cdef Py_ssize_t best = self.layers[self.depth].first_node, node
        for node in range(best + 1, self.node_count):
            if self.nodes[node].forward > self.nodes[best].forward:
                best = node
        return best

    cdef inline void add_candidate(
        self, int32_t source, double log_forward, State state, int32_t tag, double log_weight
    ) noexcept nogil:
        """Add a candidate arc from the last layer, if it is within the beam."""
        cdef double log_mass = log_forward + log_weight
        if log_mass > self.threshold:
            if log_mass > self.max_log_mass:
                self.max_log_mass = log_mass
                self.threshold = max(self.threshold, log_mass - self.beam)
            self.candidates[self.candidate_count] = Candidate(
                state, source, tag, log_weight, log_mass
            )
            self.candidate_count += 1
            if self.candidate_count == 2 * self.width:
                self.prune_candidates()

    cdef void prune_candidates(self) noexcept nogil:
        """Remove candidates below `threshold`, and raise it until at most `width` remain."""
        cdef Py_ssize_t i, retained_count
        while True:
            retained_count = 0
            for i in range(self.candidate_count):
                if self.candidates[i].log_mass >= self.threshold:
                    self.candidates[retained_count] = self.candidates[i]
                    retained_count += 1
            self.candidate_count = retained_count
            if retained_count <= self.width:
                return
            if self.threshold >= self.max_log_mass:
                self.candidate_count = self.width
                return
            self.threshold = min(
                self.max_log_mass,
                max(self.threshold, self.max_log_mass - 64) + 0.5 + 1e-9 * abs(self.max_log_mass),
            )

    cdef int add_layer(self) except -1 nogil:
        """Convert the candidates to arcs. forward(target) = sum of forward(source) * weight."""
        cdef Py_ssize_t first_node = self.node_count, first_arc = self.arc_count, i
        cdef double total = 0, weight
        cdef Candidate* candidate
        cdef Node* node
        cdef Node* source
        self.prune_candidates()
        if not -INFINITY < self.max_log_mass < INFINITY:
            raise ValueError("the model assigns probability 0 to every path; train it again")
        for i in range(self.candidate_count):
            candidate = &self.candidates[i]
            node = &self.nodes[self.find_or_add_node(candidate.state, first_node)]
            weight = exp(candidate.log_weight - self.max_log_mass)
            source = &self.nodes[candidate.source]
            node.forward += source.forward * weight
            total += source.forward * weight
            if node.best_arc < 0 or source.best + candidate.log_weight > node.best:
                node.best = source.best + candidate.log_weight
                node.best_arc = self.arc_count
            self.arcs[self.arc_count] = Arc(
                candidate.source, node - self.nodes, candidate.tag, weight
            )
            self.arc_count += 1
        for i in range(first_node, self.node_count):
            self.nodes[i].forward /= total
        for i in range(first_arc, self.arc_count):
            self.arcs[i].weight /= total
        self.depth += 1
        self.layers[self.depth] = Layer(first_node, self.arc_count, 0, 0)
        return self.prepare_layer()

    cdef inline Py_ssize_t find_or_add_node(
        self, State state, Py_ssize_t first_node
    ) noexcept nogil:
        cdef uint64_t slot = hash_pair((<uint64_t>state.words << 32) + state.acts, state.tag) % SLOTS
        while self.slots[slot] >= first_node:
            if memcmp(&self.nodes[self.slots[slot]].state, &state, sizeof(State)) == 0:
                return self.slots[slot]
            slot = (slot + 1) % SLOTS
        self.slots[slot] = self.node_count
        self.nodes[self.node_count] = Node(state, -1, 0, 0, 0, 0)
        self.node_count += 1
        return self.node_count - 1

    cdef Py_ssize_t finish_sequence(self) except -1 nogil:
        """Record the segments, and return the best path's last node. All end nodes are CLOSED."""
        cdef Py_ssize_t best = self.layers[self.depth].first_node, node, layer
        for node in range(self.layers[self.depth].first_node, self.node_count):
            self.nodes[node].backward = 1
            if self.nodes[node].best > self.nodes[best].best:
                best = node
        self.trace_best_path(best)
        self.run_backward_pass()
        for layer in range(self.depth):
            self.collect_segments(layer)
        return best

    cdef void trace_best_path(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t layer, stop = 0, tag = 0
        cdef Arc* arc
        for layer in range(self.depth - 1, -1, -1):
            arc = &self.arcs[self.nodes[node].best_arc]
            node = arc.source
            if arc.tag != INSIDE:
                stop, tag = layer + 1, arc.tag
            if self.nodes[node].state.tag == CLOSED:
                self.layers[layer].best_stop, self.layers[layer].best_tag = stop, tag

    cdef void run_backward_pass(self) noexcept nogil:
        """Compute backward(source) = sum of weight * backward(target). Prune negligible arcs."""
        cdef Py_ssize_t i, layer, first, retained_count = 0
        cdef Arc arc
        for i in range(self.arc_count - 1, -1, -1):
            arc = self.arcs[i]
            self.nodes[arc.source].backward += arc.weight * self.nodes[arc.target].backward
        for layer in range(self.depth):
            first, self.layers[layer].first_arc = self.layers[layer].first_arc, retained_count
            for i in range(first, self.layers[layer + 1].first_arc):
                arc = self.arcs[i]
                self.arcs[retained_count] = arc
                retained_count += (
                    self.nodes[arc.source].forward * arc.weight * self.nodes[arc.target].backward
                    > MIN_ARC_POSTERIOR
                )
        self.layers[self.depth].first_arc = retained_count

    cdef int collect_segments(self, Py_ssize_t first_layer) except -1 nogil:
        """Record the segments that start at `first_layer`, with their posteriors."""
        cdef Layer start = self.layers[first_layer]
        cdef Py_ssize_t i, layer = first_layer
        cdef double open_mass = 0, mass
        cdef Node* node
        cdef Arc* arc
        for i in range(start.first_node, self.layers[first_layer + 1].first_node):
            node = &self.nodes[i]
            node.segment_forward = node.forward if node.state.tag == CLOSED else 0
            open_mass += node.segment_forward * node.backward
        while open_mass > MIN_SEGMENT_POSTERIOR or layer < start.best_stop:
            open_mass = 0
            for i in range(self.layers[layer].first_arc, self.layers[layer + 1].first_arc):
                self.nodes[self.arcs[i].target].segment_forward = 0
            for i in range(self.layers[layer].first_arc, self.layers[layer + 1].first_arc):
                arc = &self.arcs[i]
                node = &self.nodes[arc.target]
                mass = self.nodes[arc.source].segment_forward * arc.weight
                if arc.tag == INSIDE:
                    node.segment_forward += mass
                    open_mass += mass * node.backward
                else:
                    self.tag_posteriors[arc.tag] += mass * node.backward
            if layer + 1 == start.best_stop:
                self.record_segment(first_layer, layer + 1, start.best_tag, True)
            for i in range(self.layers[layer].first_arc, self.layers[layer + 1].first_arc):
                if self.arcs[i].tag != INSIDE:
                    self.record_segment(first_layer, layer + 1, self.arcs[i].tag, False)
            layer += 1
        return 0

    cdef inline int record_segment(
        self, Py_ssize_t start, Py_ssize_t stop, int32_t tag, bint is_best
    ) except -1 nogil:
        cdef double posterior = self.tag_posteriors[tag]
        cdef ScoredSegment* segments
        self.tag_posteriors[tag] = 0
        if is_best or posterior > MIN_SEGMENT_POSTERIOR:
            segments = <ScoredSegment*>self.segment_buffer.reserve_bytes(
                (self.segment_count + 1) * sizeof(ScoredSegment)
            )
            segments[self.segment_count] = ScoredSegment(
                self.origin + start, self.origin + stop, tag, is_best, posterior
            )
            self.segment_count += 1
        return 0

    cdef get_segments(self):
        """Return the columns start, stop, tag, is_best (on the Viterbi path) and posterior."""
        cdef void* data = self.segment_buffer.data
        cdef ScoredSegment[::1] segments = <ScoredSegment[: self.segment_count]>data
        table = np.asarray(segments)
        return tuple(table[name].copy() for name in table.dtype.names)
