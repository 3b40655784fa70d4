"""Beam search decoders that segment and tag words with n-gram automata: MGTI, NGT and the HMM.

An optional act automaton reads FIRST_SYMBOL + tag for each segment, and a further symbol for each
change of speaker. The papers are cited in fsdialog/labelling/ngram/.
"""

from libc.math cimport log
from libc.stdint cimport uint8_t

from interrupts cimport POLL_STEPS, poll_interrupt
from stepping cimport END, FIRST_SYMBOL, Machine, step, step_all, view_machine

include "trellis.pxi"

cpdef enum:
    RARE = 0  # The word id of all rare and out-of-vocabulary words.

cdef enum:
    CACHED_STEPS = 1 << 16
    CACHED_EMISSIONS = 1 << 14


cdef struct ArcContext:
    # A source node, the next word, and the constraints on the arcs that read it.
    int32_t source
    State state
    double log_forward
    double log_weight  # Of a preceding change of speaker.
    int32_t word
    int32_t punctuation_row
    const double* punctuation_log_probs  # By tag, from INSIDE up.
    int32_t start_tag
    int32_t stop_tag
    bint may_continue
    bint may_close


cdef struct Transitions:
    # The transitions from one state, by tag from INSIDE up. Only the allowed tags are filled in.
    uint64_t key
    double best  # The maximum log-weight of those tags.
    double* log_weights
    int32_t* targets


cdef inline void update_maximum(Transitions* row, const ArcContext* context) noexcept nogil:
    # In a loop that writes weights too, the maximum would go through memory at every step.
    cdef double best = -INFINITY
    cdef int32_t tag
    for tag in range(context.start_tag, context.stop_tag):
        best = max(best, row.log_weights[tag])
    row.best = best


@cython.final
cdef class TransitionCache:
    """A direct-mapped cache of transitions, because many nodes share an automaton state."""

    cdef GrowableBuffer buffer
    cdef Transitions* rows
    cdef uint64_t mask
    cdef double[:, ::1] log_weights
    cdef int32_t[:, ::1] targets

    def __init__(self, Py_ssize_t tag_count):
        size = 1 << int(CACHED_STEPS // (tag_count + 1)).bit_length()
        self.mask = size - 1
        self.log_weights = np.zeros((size, tag_count + 1))
        self.targets = np.zeros((size, tag_count + 1), np.int32)
        self.buffer = GrowableBuffer()
        self.rows = <Transitions*>self.buffer.reserve_bytes(size * sizeof(Transitions))
        for slot in range(<Py_ssize_t>size):
            self.rows[slot] = Transitions(0, 0, &self.log_weights[slot, 1], &self.targets[slot, 1])

    cdef inline bint claim_slot(
        self, const ArcContext* context, uint64_t key, Transitions** row
    ) noexcept nogil:
        """Set `row` to the slot for `key` and the allowed tags. Return True on a cache miss."""
        key = hash_pair(key, (<uint64_t>context.start_tag << 32) + context.stop_tag) | 1
        row[0] = &self.rows[(key >> 1) & self.mask]
        if row[0].key == key:
            return False
        row[0].key, row[0].best = key, -INFINITY
        return True


cdef class NgramDecoder:
    """A decoder for one thread. Path weight = P(words) * (P(acts) / priors) ** act_weight."""

    cdef list buffers
    cdef Machine words, acts
    cdef State start
    cdef bint has_acts
    cdef double act_weight
    cdef const double[::1] log_priors
    cdef TransitionCache word_rows, act_rows
    cdef Trellis trellis

    def __init__(self, words, acts, log_priors, double act_weight):
        self.buffers = []
        self.words = view_machine(words, self.buffers)
        self.has_acts = acts is not None
        if self.has_acts:
            self.acts = view_machine(acts, self.buffers)
        self.start = State(CLOSED, words.start, acts.start if self.has_acts else 0)
        self.act_weight, self.log_priors = act_weight, log_priors
        self.word_rows = TransitionCache(len(log_priors))
        self.act_rows = TransitionCache(len(log_priors))

    def decode(
        self,
        const int32_t[::1] dialogue_offsets,
        const int32_t[::1] words,
        const int32_t[::1] punctuation_rows,
        const double[:, ::1] punctuation_log_probs,
        const uint8_t[::1] may_continue,
        const uint8_t[::1] may_close,
        const int32_t[::1] start_tags,
        const int32_t[::1] stop_tags,
        const int32_t[::1] change_symbols,
        double beam,
        Py_ssize_t width,
        Py_ssize_t max_arcs,
    ):
        """Return the probable segments, sorted by start: see `Trellis.get_segments`.

        For each word, `punctuation_rows` has its row of `punctuation_log_probs`; `may_continue`
        and `may_close` say whether its segment may continue or end target it; `start_tags` and
        `stop_tags` have the range of allowed tags; and `change_symbols` has the act symbol of a
        preceding change of speaker, or -1. There is at least one word, and the last word of a
        dialogue must close its segment. A tie goes to the path that is expanded first.

        A layer has at most `width` arcs, none more than `beam` (natural log) below its best.
        To bound memory, a trellis with more than `max_arcs` arcs is flushed at the next required
        boundary, or at twice that size at the next allowed one, and restarts from its best state.
        """
        cdef Trellis trellis = Trellis(self.log_priors.shape[0], beam, width)
        cdef Py_ssize_t dialogue, t, node, best_node
        cdef ArcContext context
        cdef double deadline = 0
        self.trellis = trellis
        with nogil:
            for dialogue in range(dialogue_offsets.shape[0] - 1):
                trellis.start_sequence(self.start, dialogue_offsets[dialogue])
                for t in range(dialogue_offsets[dialogue], dialogue_offsets[dialogue + 1]):
                    if t % POLL_STEPS == 0:
                        poll_interrupt(&deadline)
                    context.word, context.punctuation_row = words[t], punctuation_rows[t]
                    context.start_tag, context.stop_tag = start_tags[t], stop_tags[t]
                    context.punctuation_log_probs = &punctuation_log_probs[
                        context.punctuation_row, -INSIDE
                    ]
                    context.may_close = may_close[t]
                    context.may_continue = may_continue[t] and not (
                        may_close[t] and trellis.arc_count > 2 * max_arcs
                    )
                    # Expanding the best node first raises the threshold, which prunes the others.
                    best_node = trellis.find_best_node()
                    self.expand_node(best_node, &context, change_symbols[t])
                    for node in range(trellis.layers[trellis.depth].first_node, trellis.node_count):
                        if node != best_node:
                            self.expand_node(node, &context, change_symbols[t])
                    trellis.add_layer()
                    if not context.may_continue and trellis.arc_count > max_arcs:
                        node = trellis.finish_sequence()
                        trellis.start_sequence(trellis.nodes[node].state, t + 1)
                trellis.finish_sequence()
        return trellis.get_segments()

    cdef inline void expand_node(
        self, Py_ssize_t node, ArcContext* context, int32_t change_symbol
    ) noexcept nogil:
        context.source, context.state = node, self.trellis.nodes[node].state
        context.log_forward, context.log_weight = log(self.trellis.nodes[node].forward), 0
        if self.has_acts and change_symbol >= 0:
            context.log_weight = self.act_weight * step(
                &self.acts, &context.state.acts, change_symbol
            )
        self.generate_arcs(context)

    cdef void generate_arcs(self, const ArcContext* context) noexcept nogil:
        """Add a candidate for each arc that leaves the source node. Subclasses override this."""

    cdef inline double compute_min_weight(self, const ArcContext* context) noexcept nogil:
        """Return the log-weight that an arc must exceed to be within the beam."""
        return self.trellis.threshold - context.log_forward - context.log_weight

    cdef inline void add_arc(
        self, const ArcContext* context, State state, int32_t tag, double log_weight
    ) noexcept nogil:
        self.trellis.add_candidate(
            context.source, context.log_forward, state, tag, log_weight + context.log_weight
        )

    cdef inline const Transitions* step_acts(self, const ArcContext* context) noexcept nogil:
        cdef Transitions* row
        cdef int32_t tag, start = context.start_tag
        if self.act_rows.claim_slot(context, context.state.acts, &row):
            if self.has_acts:
                step_all(
                    &self.acts, context.state.acts,
                    FIRST_SYMBOL + start, FIRST_SYMBOL + context.stop_tag,
                    &row.log_weights[start], &row.targets[start],
                )
            for tag in range(start, context.stop_tag):
                row.log_weights[tag] -= self.log_priors[tag]
                row.log_weights[tag] *= self.act_weight
            update_maximum(row, context)
        return row


@cython.final
cdef class MgtiDecoder(NgramDecoder):
    """Word w has the extended symbols `FIRST_SYMBOL + (word_offsets[w]:word_offsets[w + 1])`.

    They are sorted by tag. RARE has a symbol for INSIDE and for each tag. A word without a symbol
    for a tag uses RARE's, and adds `rare_log_prob`. The word automaton already includes each tag's
    probability, so the act automaton's probability is divided by the tag's prior.
    """

    cdef const int32_t[::1] word_offsets, symbol_tags
    cdef double rare_log_prob
    cdef double[::1] symbol_log_probs
    cdef int32_t[::1] symbol_targets

    def __init__(
        self, words, word_offsets, symbol_tags, rare_log_prob, acts=None, log_priors=None, weight=0
    ):
        width = word_offsets[RARE + 1]
        super().__init__(words, acts, np.zeros(width - 1) if acts is None else log_priors, weight)
        self.word_offsets, self.symbol_tags = word_offsets, symbol_tags
        self.rare_log_prob = rare_log_prob
        self.symbol_log_probs, self.symbol_targets = np.empty(width), np.empty(width, np.int32)

    cdef void generate_arcs(self, const ArcContext* context) noexcept nogil:
        cdef const Transitions* words = self.step_words(context)
        cdef const Transitions* acts
        cdef int32_t tag
        cdef double min_weight, log_weight
        if context.may_continue:
            self.add_arc(
                context, State(INSIDE, words.targets[INSIDE], context.state.acts), INSIDE,
                words.log_weights[INSIDE],
            )
        if context.may_close:
            acts, min_weight = self.step_acts(context), self.compute_min_weight(context)
            if words.best + acts.best > min_weight:
                for tag in range(context.start_tag, context.stop_tag):
                    log_weight = words.log_weights[tag] + acts.log_weights[tag]
                    if log_weight > min_weight:
                        self.add_arc(
                            context, State(CLOSED, words.targets[tag], acts.targets[tag]), tag,
                            log_weight,
                        )

    cdef inline const Transitions* step_words(self, const ArcContext* context) noexcept nogil:
        """Return the transitions on the word and its punctuation, for INSIDE and each tag."""
        cdef uint64_t key = (<uint64_t>context.state.words << 32) + context.word
        cdef Transitions* row
        cdef int32_t tag
        key = hash_pair(key, 2 * context.punctuation_row + context.may_close)
        if self.word_rows.claim_slot(context, key, &row):
            self.fill_transitions(context, row, INSIDE, INSIDE + 1)
            row.log_weights[INSIDE] += context.punctuation_log_probs[INSIDE]
            if context.may_close:
                self.fill_transitions(context, row, context.start_tag, context.stop_tag)
                for tag in range(context.start_tag, context.stop_tag):
                    row.log_weights[tag] += context.punctuation_log_probs[tag]
                update_maximum(row, context)
        return row

    cdef void fill_transitions(
        self, const ArcContext* context, Transitions* row, int32_t start_tag, int32_t stop_tag
    ) noexcept nogil:
        cdef Py_ssize_t start = self.word_offsets[context.word], stop, i
        cdef Py_ssize_t last = self.word_offsets[context.word + 1], rare = FIRST_SYMBOL - INSIDE
        while start < last and self.symbol_tags[start] < start_tag:
            start += 1
        stop = start
        while stop < last and self.symbol_tags[stop] < stop_tag:
            stop += 1
        if stop - start < stop_tag - start_tag:
            step_all(
                &self.words, context.state.words, rare + start_tag, rare + stop_tag,
                &row.log_weights[start_tag], &row.targets[start_tag],
            )
            for i in range(start_tag, stop_tag):
                row.log_weights[i] += self.rare_log_prob
        step_all(
            &self.words, context.state.words, FIRST_SYMBOL + start, FIRST_SYMBOL + stop,
            &self.symbol_log_probs[0], &self.symbol_targets[0],
        )
        for i in range(stop - start):
            row.log_weights[self.symbol_tags[start + i]] = self.symbol_log_probs[i]
            row.targets[self.symbol_tags[start + i]] = self.symbol_targets[i]


cdef struct Emission:
    # A cached transition on a word in a tag's word model.
    int32_t state
    int32_t word
    int32_t target
    double log_prob
    double end_log_prob  # Positive until it is computed.


@cython.final
cdef class HmmDecoder(NgramDecoder):
    """Tag t's word model starts at `starts[t]`, and its empty context is the state `roots[t]`.

    Roots are the first states, and a tag's root comes target those that it backs off to.
    """

    cdef const int32_t[::1] starts, roots
    cdef Emission emissions[CACHED_EMISSIONS]

    def __init__(self, words, starts, roots, acts):
        super().__init__(words, acts, np.zeros(len(starts)), 1)
        self.starts, self.roots = starts, roots
        for slot in range(CACHED_EMISSIONS):
            self.emissions[slot].word = -1

    cdef void generate_arcs(self, const ArcContext* context) noexcept nogil:
        cdef const Transitions* words
        cdef const Transitions* acts
        cdef int32_t tag
        cdef double min_weight = self.compute_min_weight(context)
        if context.state.tag != CLOSED:
            if min_weight < 0:
                self.emit_word(context, context.state, 0)
            return
        words = self.score_first_word(context)
        if words.best <= min_weight:  # No act has a probability above 1.
            return
        acts = self.step_acts(context)
        if words.best + acts.best > min_weight:
            for tag in range(context.start_tag, context.stop_tag):
                if words.log_weights[tag] + acts.log_weights[tag] > min_weight:
                    self.emit_word(
                        context, State(tag, self.starts[tag], acts.targets[tag]),
                        acts.log_weights[tag],
                    )

    cdef inline const Transitions* score_first_word(self, const ArcContext* context) noexcept nogil:
        """Return, for each tag, the log probability that its segment starts with the word."""
        cdef Transitions* row
        cdef int32_t tag, state
        if self.word_rows.claim_slot(context, context.word, &row):
            for tag in range(context.start_tag, context.stop_tag):
                state = self.starts[tag]
                row.log_weights[tag] = step(&self.words, &state, FIRST_SYMBOL + context.word)
            update_maximum(row, context)
        return row

    cdef inline void emit_word(
        self, const ArcContext* context, State state, double log_weight
    ) noexcept nogil:
        cdef uint64_t slot = hash_pair(state.words, context.word) % CACHED_EMISSIONS
        cdef Emission* cached = &self.emissions[slot]
        cdef int32_t target = state.words
        cdef double closing_weight
        if cached.state != state.words or cached.word != context.word:
            cached.log_prob = step(&self.words, &target, FIRST_SYMBOL + context.word)
            cached.state, cached.word, cached.end_log_prob = state.words, context.word, 1
            cached.target = max(target, self.roots[state.tag])
        log_weight += cached.log_prob
        if context.may_continue:
            state.words = cached.target
            self.add_arc(context, state, INSIDE, log_weight + context.punctuation_log_probs[INSIDE])
        closing_weight = log_weight + context.punctuation_log_probs[state.tag]
        if context.may_close and closing_weight > self.compute_min_weight(context):
            if cached.end_log_prob > 0:
                target = cached.target
                cached.end_log_prob = step(&self.words, &target, END)
            self.add_arc(
                context, State(CLOSED, 0, state.acts), state.tag,
                closing_weight + cached.end_log_prob,
            )
