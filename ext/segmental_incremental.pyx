"""Incremental decoding of the semi-Markov CRF, in bounded time per word.

The buffer holds finalised units, as left context, followed by pending units. After each word, the
encoder is recomputed for the last few units, and the lattice for the pending ones. Until the turn
ends, a few placeholder words are appended, so that the last segment may extend past the input.
"""

import numpy as np

from libc.math cimport INFINITY, expf, logf
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memmove

from encoder cimport Chunk, Encoder, Workspace, lay_out_workspace, slice_chunk, view_encoder
from layers cimport copy_vector, fill_zeros
from scorer cimport compute_log_partition, encode_gaps, score_spans
from semimarkov cimport Lattice, add_posteriors
from simd cimport add_scaled, cloned_void, compute_sum, flush_subnormals, restore_subnormals
from unit_features cimport (
    CONTEXT_RADIUS, NEW_DIALOGUE, NEW_SPEAKER, NEW_TURN, NO_BREAK, TEMPLATE_COUNT, HashTable, Unit,
    add_token, fill_keys, find_row, get_initial_bucket, is_punctuated, qualify_key, start_unit,
    view_hash_table,
)

cpdef enum:
    STAGE_COUNT = 4  # Buckets of the length of the last segment: 1 unit, 2, 3 to 5, or more.

cpdef enum Source:  # The distributions over the act of the last segment that are fused.
    CHUNK  # The segment's posterior.
    TOKEN  # The mean of each unit's posterior at the time that it arrived.
    VOTE  # The mean of CHUNK and TOKEN.

cdef enum:
    SOURCE_COUNT = 3
    MAX_PENDING = 160  # At this many pending units, the first segment is finalised regardless.
    CONTEXT = 64  # The finalised units that remain after compaction.
    CAPACITY = 512
    MAX_PLACEHOLDERS = 8
    BUFFER_SIZE = CAPACITY + MAX_PLACEHOLDERS + CONTEXT_RADIUS + 1

cdef float EPSILON = 1e-3  # Added to a probability before its logarithm is taken.


cdef class IncrementalDecoder:
    """Decoder for one dialogue. labelling.crf.incremental.DecoderSettings describes `settings`."""

    cdef Encoder net
    cdef HashTable table
    cdef Workspace work
    cdef list buffers
    cdef Unit units[BUFFER_SIZE]
    cdef int32_t rows[BUFFER_SIZE * TEMPLATE_COUNT]
    cdef int32_t masks[BUFFER_SIZE]
    cdef uint8_t edges[BUFFER_SIZE]
    cdef uint8_t turn_starts[BUFFER_SIZE]
    cdef uint8_t new_speakers[BUFFER_SIZE]
    cdef Py_ssize_t act_count, window, placeholder_count, remaining_count, lag
    cdef float beam, segment_cost, slope, shift
    cdef Py_ssize_t finalised, count  # The units `finalised:count` are pending.
    cdef Py_ssize_t encoded  # The activations of the units before this index are valid.
    cdef Py_ssize_t total_count, punctuated_count  # Units in the whole dialogue.
    cdef int32_t role, next_break
    cdef float[::1] allowed, previous_act_probs
    cdef float[:, ::1] votes  # [unit, act]: the unit's posterior at the time that it arrived.
    cdef float[:, ::1] sources
    cdef const float[:, ::1] source_weights, biases
    cdef readonly object source_log_probs  # [source, act], for the last segment.
    cdef readonly Py_ssize_t stage
    # By gap: the first arc of the best path from that gap, and that arc's best act.
    cdef int32_t next_arc[BUFFER_SIZE]
    cdef int32_t next_act[BUFFER_SIZE]

    def __init__(self, encoder_arrays, table_arrays, fusion, calibration, settings):
        cdef Py_ssize_t acts = fusion.biases.shape[1]
        factors = np.empty(4 * encoder_arrays[0].acts**2, np.float32)
        self.buffers = []
        self.net = view_encoder(encoder_arrays, factors, self.buffers)
        self.table = view_hash_table(table_arrays, self.buffers)
        cdef uint8_t[::1] memory = np.empty(
            lay_out_workspace(&self.work, &self.net, BUFFER_SIZE, False, NULL), np.uint8
        )
        lay_out_workspace(&self.work, &self.net, BUFFER_SIZE, False, &memory[0])
        self.buffers.append(memory)
        self.act_count, self.source_weights, self.biases = acts, fusion.weights, fusion.biases
        self.slope, self.shift = calibration.slope, calibration.shift
        self.window, self.lag = settings.window, settings.lag
        self.placeholder_count = min(settings.placeholder_count, MAX_PLACEHOLDERS)
        self.remaining_count = settings.remaining_count
        self.beam, self.segment_cost = settings.beam, settings.segment_cost
        self.allowed = (np.arange(self.net.act_dim) < acts).astype(np.float32)
        self.previous_act_probs = np.zeros(self.net.act_dim, np.float32)
        self.votes = np.zeros((BUFFER_SIZE, self.net.act_dim), np.float32)
        self.sources = sources = np.zeros((SOURCE_COUNT, self.net.act_dim), np.float32)
        self.source_log_probs = sources[:, :acts]
        self.next_break = NEW_DIALOGUE

    def start_turn(self, int32_t role, int32_t break_type):
        """Start a turn, after `decode(True)` on the last. `break_type` is as in `Units.boundary_levels`."""
        self.role, self.next_break = role, max(break_type, <int32_t>NEW_TURN)

    def set_role(self, int32_t role):
        """Set the `role` of the pending units and of the remainder of the turn."""
        self.role = role
        for t in range(self.finalised, self.count):
            self.units[t].role = role

    def set_category(self, Py_ssize_t distance, int32_t category):
        """Set the `category` of the unit `distance` before the last one, if it is pending."""
        if 0 <= distance < self.count - self.finalised:
            self.units[self.count - 1 - distance].category = category + 1

    def append_token(self, bytes spelling_keys, bint is_word, int32_t category, bint starts_unit):
        """Append a token, given its `hash_spelling` keys. Decode before each new unit."""
        cdef uint64_t keys[3]
        memmove(keys, <const char*>spelling_keys, min(<size_t>len(spelling_keys), sizeof(keys)))
        if starts_unit or self.count == self.finalised:
            if self.count == CAPACITY:
                self.compact_buffer()
            start_unit(self.units + self.count, self.role, self.next_break)
            self.next_break = NO_BREAK
            self.count += 1
            self.total_count += 1
        add_token(self.units + self.count - 1, keys, is_word, category)
        self.punctuated_count += self.units[self.count - 1].token_count == 2

    def decode(self, bint ends_turn):
        """Return the pending segments as (unit count, act, probability), and how many are final.

        Unless `ends_turn`, the last segment has the fused hypothesis. Ties go to the lower act.
        """
        if self.count == self.finalised:
            return [], 0
        cdef Lattice* lattice = &self.work.lattice
        cdef Py_ssize_t pending = self.count - self.finalised, start = 0, stop, arc, act
        cdef Py_ssize_t final_count = 0, final_length = 0
        cdef float probability
        cdef unsigned mode = flush_subnormals()
        if not ends_turn:
            update_lattice(self, self.count - self.window, False)
        if ends_turn or self.can_finalise(lattice.stop[self.next_arc[0]]):
            # Re-encode all pending units before any of them is finalised.
            update_lattice(self, self.finalised - CONTEXT_RADIUS, ends_turn)
        restore_subnormals(mode)

        segments = []
        while start < pending:
            arc, act = self.next_arc[start], self.next_act[start]
            stop = min(lattice.stop[arc], pending)
            probability = (
                self.calibrate_probability(self.work.values.scores[arc * self.net.act_dim + act])
            )
            if stop == pending and not ends_turn:
                act = self.fuse_hypotheses(start, &probability)
            elif ends_turn or self.can_finalise(stop):
                final_count, final_length = final_count + 1, stop
            segments.append((stop - start, act, probability))
            start = stop
        if pending >= MAX_PENDING and not final_count:  # Finalise all but the last unit.
            final_count, final_length = 1, pending - 1
            segments = [(final_length, segments[0][1], 0.0), (1, *segments[0][1:])]
            fill_zeros(&self.previous_act_probs[0], self.net.act_dim)
        elif final_count:
            copy_vector(
                &self.previous_act_probs[0],
                lattice.alpha.incoming + final_length * self.net.act_dim, self.net.act_dim,
            )
        self.finalised += final_length
        return segments, final_count

    cdef float calibrate_probability(self, double probability) noexcept:
        probability = min(max(probability, 1e-6), 1 - 1e-6)
        return 1 / (1 + expf(self.slope * logf(1 / probability - 1) - self.shift))

    cdef bint can_finalise(self, Py_ssize_t stop) noexcept:
        """Return whether at least `lag` units follow the pending segment that ends at `stop`."""
        cdef Py_ssize_t pending = self.count - self.finalised
        return stop + (self.lag if pending < MAX_PENDING else 1) <= pending

    cdef int compact_buffer(self) except -1:
        """Discard all finalised units except the last CONTEXT."""
        cdef Py_ssize_t discard_count = self.finalised - CONTEXT, t
        if discard_count <= 0:
            raise RuntimeError("the buffer is full; call decode before adding each unit")
        self.finalised, self.count, self.encoded = CONTEXT, self.count - discard_count, 0
        memmove(self.units, self.units + discard_count, self.count * sizeof(Unit))
        memmove(&self.votes[0, 0], &self.votes[discard_count, 0], 4 * self.count * self.net.act_dim)
        for t in range(CONTEXT_RADIUS):  # Feature templates must not read before the buffer.
            self.units[t].position = min(self.units[t].position, t)
        return 0

    cdef Py_ssize_t fuse_hypotheses(self, Py_ssize_t start, float* probability) noexcept:
        """Return the act of the last segment, which begins at gap `start`; set `probability`."""
        cdef Lattice* lattice = &self.work.lattice
        cdef Py_ssize_t width = self.net.act_dim, pending = self.count - self.finalised
        cdef Py_ssize_t length = pending - start, arc, t, source, act, best_act = 0
        cdef float* vote = &self.votes[self.count - 1, 0]
        cdef float* posteriors
        cdef float score, max_score = -INFINITY, mass
        fill_zeros(vote, width)
        fill_zeros(&self.sources[0, 0], SOURCE_COUNT * width)
        for arc in range(lattice.arc_count):
            if lattice.start[arc] < pending <= lattice.stop[arc]:
                posteriors = self.work.values.scores + arc * width
                add_scaled(vote, posteriors, 1, width)
                if lattice.start[arc] == start:
                    add_scaled(&self.sources[<int>CHUNK, 0], posteriors, 1, width)
        for t in range(self.count - length, self.count):
            add_scaled(&self.sources[<int>TOKEN, 0], &self.votes[t, 0], 1, width)
        for source in range(SOURCE_COUNT):
            mass = compute_sum(&self.sources[source, 0], width) + 1e-30
            if source != VOTE:
                add_scaled(&self.sources[<int>VOTE, 0], &self.sources[source, 0], 1 / mass, width)
            for act in range(self.act_count):
                self.sources[source, act] = logf(self.sources[source, act] / mass + EPSILON)

        self.stage, mass = (length > 1) + (length > 2) + (length > 5), 0
        for act in range(self.act_count):  # Online softmax: `mass` is sum(exp(score - max_score)).
            score = self.biases[self.stage, act]
            for source in range(SOURCE_COUNT):
                score += self.source_weights[self.stage, source] * self.sources[source, act]
            if score > max_score:
                mass, max_score, best_act = mass * expf(max_score - score), score, act
            mass += expf(score - max_score)
        probability[0] = 1 / mass
        return best_act


cdef cloned_void update_lattice(
    IncrementalDecoder self, Py_ssize_t start, bint ends_turn
) noexcept nogil:
    """Encode from unit `start` on, then compute the pending lattice and its best path."""
    cdef Encoder* net = &self.net
    cdef Py_ssize_t stop = self.count + (0 if ends_turn else self.placeholder_count)
    start = max(0, min(start, self.encoded))
    find_rows(self, start, stop, ends_turn)
    cdef Chunk sequence = Chunk(
        stop, TEMPLATE_COUNT, &self.rows[0], &self.masks[0], &self.allowed[0], &self.edges[0],
        &self.turn_starts[0], &self.new_speakers[0], NULL, 0,
    )
    encode_gaps(net, &sequence, &self.work, start, NULL)
    self.encoded = self.count

    cdef Chunk chunk = slice_chunk(&sequence, self.finalised, stop)
    cdef Workspace work = self.work
    work.values.hidden += self.finalised * net.hidden_dim
    work.values.gaps += self.finalised * net.gap_dim
    work.values.log_odds += self.finalised
    score_spans(net, &chunk, &work, self.beam, NULL)
    add_initial_transitions(self, &work, chunk.new_speakers[0])
    cdef double log_partition = compute_log_partition(&chunk, &work, True)
    fill_zeros(work.values.scores, work.lattice.arc_count * net.act_dim)
    add_posteriors(&work.lattice, True, log_partition, 1, work.values.scores)
    self.work.lattice = work.lattice
    decode_minimum_bayes_risk(self)


cdef inline void find_rows(
    IncrementalDecoder self, Py_ssize_t start, Py_ssize_t stop, bint ends_turn
) noexcept nogil:
    """Append the placeholder words, and look up the embedding rows of the units `start:stop`."""
    cdef uint64_t keys[TEMPLATE_COUNT]
    cdef uint64_t key
    cdef Py_ssize_t t, template, remaining = (0 if ends_turn else self.remaining_count) - 1
    cdef bint punctuated = is_punctuated(self.punctuated_count, self.total_count)
    for t in range(self.count, stop + CONTEXT_RADIUS):  # Placeholders: distinct unknown words.
        keys[0] = keys[1] = keys[2] = ~<uint64_t>t
        start_unit(self.units + t, self.role, NO_BREAK)
        add_token(self.units + t, keys, True, -1)
    if ends_turn:  # The next speaker is unknown, and usually differs.
        self.units[stop].break_before = NEW_SPEAKER
    for t in range(stop - 1, start - 1, -1):
        remaining = 0 if self.units[t + 1].break_before else remaining + 1
        fill_keys(self.units + t, remaining, punctuated, keys)
        for template in range(TEMPLATE_COUNT):
            key = qualify_key(template, keys[template])
            self.rows[t * TEMPLATE_COUNT + template] = find_row(
                &self.table, key, get_initial_bucket(&self.table, key)
            )
        self.turn_starts[t] = self.units[t].break_before >= NEW_TURN
        self.new_speakers[t] = self.units[t].break_before >= NEW_SPEAKER


cdef inline void add_initial_transitions(
    IncrementalDecoder self, Workspace* work, Py_ssize_t table
) noexcept nogil:
    """Add the log transition weight from `previous_act_probs` to the arcs that leave gap 0."""
    cdef Py_ssize_t width = self.net.act_dim, act, arc = 0
    cdef float* log_transitions = &self.sources[0, 0]
    cdef float mass = compute_sum(&self.previous_act_probs[0], width)
    if not mass > 0:
        return
    fill_zeros(log_transitions, width)
    for act in range(self.act_count):
        if self.previous_act_probs[act] > 1e-4 * mass:
            add_scaled(
                log_transitions, work.lattice.transitions + (table * width + act) * width,
                self.previous_act_probs[act] / mass, width,
            )
    for act in range(self.act_count):
        log_transitions[act] = logf(log_transitions[act])
    while arc < work.lattice.arc_count and work.lattice.start[arc] == 0:
        add_scaled(work.values.scores + arc * width, log_transitions, 1, width)
        arc += 1


cdef inline void decode_minimum_bayes_risk(IncrementalDecoder self) noexcept nogil:
    """Find the path that maximises the expected number of correct segments, minus their cost.

        gains[start] = max over arcs and acts of P(arc, act) - segment_cost + gains[stop]

    Arcs that differ only in where they end among the placeholders are pooled.
    """
    cdef Lattice* lattice = &self.work.lattice
    cdef Py_ssize_t width = self.net.act_dim, pending = self.count - self.finalised
    cdef Py_ssize_t arc, start, stop, act, best_act, pooled = -1
    cdef float gains[BUFFER_SIZE]
    cdef float gain
    cdef float* row
    for start in range(pending):
        gains[start] = -INFINITY
    gains[pending] = 0
    for arc in range(lattice.arc_count - 1, -1, -1):
        start, stop = lattice.start[arc], min(lattice.stop[arc], pending)
        if start >= pending:
            continue
        row, best_act = self.work.values.scores + arc * width, 0
        for act in range(self.act_count):
            row[act] = row[act] if 0 < row[act] < 2 else 0  # NaN becomes 0.
        if stop == pending:
            if pooled >= 0 and lattice.start[pooled] == start:
                add_scaled(row, self.work.values.scores + pooled * width, 1, width)
                fill_zeros(self.work.values.scores + pooled * width, width)
                gains[start] = -INFINITY
            pooled = arc
        for act in range(self.act_count):
            best_act = act if row[act] > row[best_act] else best_act
        gain = row[best_act] - self.segment_cost + gains[stop]
        if gain >= gains[start]:
            gains[start], self.next_arc[start], self.next_act[start] = gain, arc, best_act
