"""The lattice of a semi-Markov CRF over one chunk of a dialogue: pruning and forward-backward.

Sarawagi and Cohen (2004), "Semi-Markov conditional random fields for information extraction".

A chunk of n units has the gaps 0 to n. An arc from gap `start` to gap `stop` is a candidate
segment, with a score for each act. A path's score is the sum of its arcs' scores and of the
transition scores between adjacent acts. Each gap selects one of two transition tables.

The `constrained` lattice has only the paths that agree with the given boundaries and acts.
"""

from libc.math cimport INFINITY, exp, logf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from edge_kinds cimport BOUNDARY, FREE, JOINED
from simd cimport ConstRow, Row, add_scaled, compute_max, compute_sum, fast_exp

cdef enum:  # The state of a gap during a recursion.
    UNREACHED
    ACCUMULATING
    COMPLETE


cdef struct GapCost:
    # The cost in nats of a boundary (`cut`) or none (`join`), relative to the boundary
    # classifier's decision: [0] unconstrained, [1] constrained.
    int32_t position
    float cut[2]
    float join[2]


cdef struct Messages:
    # Forward or backward variables [gap, act]. True value = stored value * exp(log_scales[gap]).
    float* incoming  # Summed over the arcs that enter the gap; indexed by their act.
    float* outgoing  # After the transition; indexed by the act of the arcs that leave.
    double* log_scales
    uint8_t* states


cdef struct Lattice:
    Py_ssize_t length, arc_count, width  # `width` is the number of acts, padded to 16.
    int32_t* start  # Per arc, ascending.
    int32_t* stop
    uint8_t* is_consistent  # Whether the arc agrees with the given boundaries.
    double* log_scales
    float* potentials  # Per arc and act: exp(score - log_scales[arc]).
    const uint8_t* table_ids  # Per gap: 0 or 1.
    const float* transitions  # [table, previous act, next act]: exp(transition score).
    const float* transitions_transposed
    Messages alpha, beta


cdef inline void set_gap_cost(
    GapCost* gap, int constrained, float log_odds, uint8_t edge
) noexcept nogil:
    """Set the costs of `gap` from the boundary `log_odds`, unless `edge` fixes the decision."""
    if edge == BOUNDARY:
        gap.cut[constrained], gap.join[constrained] = 0, INFINITY
    elif edge == JOINED:
        gap.cut[constrained], gap.join[constrained] = INFINITY, 0
    elif log_odds > 0:
        gap.cut[constrained], gap.join[constrained] = 0, log_odds + 1e-3
    else:
        gap.cut[constrained], gap.join[constrained] = 1e-3 - log_odds, 0


cdef inline void force_pruned_segments(
    GapCost* gaps, const uint8_t* edges, Py_ssize_t length, float beam
) noexcept nogil:
    """Constrain both lattices to each gold segment that `beam` would prune.

    Otherwise every arc from outside the beam would be a gold arc, and training would learn to
    favour the arcs that the boundary classifier rejects.
    """
    cdef Py_ssize_t start = 0, stop, gap
    cdef float cost = 0, stop_cost
    for stop in range(1, length + 1):
        if stop < length and edges[stop] == JOINED:
            cost += gaps[stop].join[0]
        elif stop == length or edges[stop] != FREE:
            stop_cost = gaps[stop].cut[0]
            if cost + stop_cost >= beam:
                for gap in range(start, stop + 1):
                    gaps[gap].cut[0], gaps[gap].join[0] = gaps[gap].cut[1], gaps[gap].join[1]
            start, cost = stop, gaps[stop].cut[0]


cdef inline void build_lattice(Lattice* lattice, GapCost* gaps, float beam) noexcept nogil:
    """Fill `lattice` from the gap costs, narrowing `beam` until the arcs fit its capacity."""
    cdef Py_ssize_t gap, count = 0
    for gap in range(lattice.length + 1):
        if gaps[gap].cut[0] < beam or gaps[gap].cut[1] < beam:
            gaps[count] = gaps[gap]
            gaps[count].position = gap
            count += 1
    # The arcs of cost 0 form one path in each lattice, so this loop terminates.
    while not find_arcs(lattice, gaps, count, beam):
        beam *= 0.75


cdef inline Py_ssize_t get_arc_capacity(Py_ssize_t length) noexcept nogil:
    return 2 * length + 16


cdef inline bint find_arcs(
    Lattice* lattice, const GapCost* gaps, Py_ssize_t count, float beam
) noexcept nogil:
    """List the arcs that cost less than `beam` in either lattice. Return False on overflow.

        cost(a, b) = cut[a] + sum(join[a + 1:b]) + cut[b]

    The cheapest path through an arc has the arc's cost, so every arc lies on a complete path. The
    arcs' total length is also bounded, which keeps the work linear in the length of the chunk.
    """
    cdef Py_ssize_t a, b, total_length = 0, capacity = get_arc_capacity(lattice.length)
    cdef float cost, constrained_cost
    lattice.arc_count = 0
    for a in range(count):
        cost, constrained_cost = gaps[a].cut[0], gaps[a].cut[1]
        for b in range(a + 1, count):
            if not (cost < beam or constrained_cost < beam):
                break
            if cost + gaps[b].cut[0] < beam or constrained_cost + gaps[b].cut[1] < beam:
                total_length += gaps[b].position - gaps[a].position
                if lattice.arc_count == capacity or total_length > 16 * capacity:
                    return False
                lattice.start[lattice.arc_count] = gaps[a].position
                lattice.stop[lattice.arc_count] = gaps[b].position
                lattice.is_consistent[lattice.arc_count] = (
                    constrained_cost + gaps[b].cut[1] < INFINITY
                )
                lattice.arc_count += 1
            cost += gaps[b].join[0]
            constrained_cost += gaps[b].join[1]
    return True


cdef inline void set_potentials(
    Lattice* lattice, Py_ssize_t arc, ConstRow scores, ConstRow allowed, float bias
) noexcept nogil:
    """Store exp(scores + bias) for `arc`, rescaled, and zero for acts where `allowed` is 0."""
    cdef Row potentials = lattice.potentials + arc * lattice.width
    cdef Py_ssize_t act, width = lattice.width
    cdef float max_score
    for act in range(width):
        potentials[act] = scores[act] if allowed[act] else -1e30
    max_score = compute_max(potentials, width)
    for act in range(width):
        potentials[act] = fast_exp(potentials[act] - max_score) * allowed[act]
    lattice.log_scales[arc] = max_score + bias


cdef inline void apply_transitions(
    Messages* messages, Py_ssize_t gap, const float* table, Py_ssize_t width
) noexcept nogil:
    """Normalise incoming[gap], and compute outgoing[gap] = incoming[gap] @ `table`."""
    cdef Row incoming = messages.incoming + gap * width
    cdef float* outgoing = messages.outgoing + gap * width
    cdef float mass = compute_sum(incoming, width), scale = 1 / mass
    cdef Py_ssize_t act
    for act in range(width):
        incoming[act] *= scale
    memset(outgoing, 0, width * sizeof(float))
    for act in range(width):
        if incoming[act] > 1e-6:
            add_scaled(outgoing, table + act * width, incoming[act], width)
    messages.log_scales[gap] += logf(mass)
    messages.states[gap] = COMPLETE


cdef inline void accumulate_arc(
    Row incoming, float old_scale, ConstRow outgoing, ConstRow potentials, float new_scale,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t act
    for act in range(width):
        incoming[act] = old_scale * incoming[act] + new_scale * outgoing[act] * potentials[act]


cdef inline double propagate_messages(
    Lattice* lattice, bint forward, bint constrained
) noexcept nogil:
    """Run the forward or the backward recursion, and return the log partition function.

        incoming[b, act] = sum over arcs a -> b of outgoing[a, act] * potentials[arc, act]
        outgoing[b]      = incoming[b] @ transitions[table_ids[b]]

    The backward recursion reverses the arcs and transposes the tables. Rows are rescaled as in
    Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
    recognition".
    """
    cdef Messages* messages = &lattice.alpha if forward else &lattice.beta
    cdef const int32_t* sources = lattice.start if forward else lattice.stop
    cdef const int32_t* targets = lattice.stop if forward else lattice.start
    cdef const float* tables = lattice.transitions if forward else lattice.transitions_transposed
    cdef Py_ssize_t width = lattice.width, step, arc, a, b
    cdef Py_ssize_t initial = 0 if forward else lattice.length, final = lattice.length - initial
    cdef double log_scale, difference
    cdef float old_scale, new_scale
    memset(messages.states, UNREACHED, lattice.length + 1)
    for step in range(width):
        messages.outgoing[initial * width + step] = 1
    messages.log_scales[initial], messages.states[initial] = 0, COMPLETE
    for step in range(lattice.arc_count):
        arc = step if forward else lattice.arc_count - 1 - step
        a, b = sources[arc], targets[arc]
        if messages.states[a] == UNREACHED or (constrained and not lattice.is_consistent[arc]):
            continue
        if messages.states[a] == ACCUMULATING:
            apply_transitions(messages, a, tables + lattice.table_ids[a] * width * width, width)
        log_scale = messages.log_scales[a] + lattice.log_scales[arc]
        if messages.states[b] == UNREACHED:
            memset(messages.incoming + b * width, 0, width * sizeof(float))
            messages.log_scales[b], messages.states[b] = log_scale, ACCUMULATING
        difference = log_scale - messages.log_scales[b]
        if difference > 0:
            old_scale, new_scale, messages.log_scales[b] = fast_exp(-difference), 1, log_scale
        else:
            old_scale, new_scale = 1, fast_exp(difference)
        accumulate_arc(
            messages.incoming + b * width, old_scale,
            messages.outgoing + a * width, lattice.potentials + arc * width, new_scale, width,
        )
    return messages.log_scales[final] + logf(compute_sum(messages.incoming + final * width, width))


cdef inline double run_forward_backward(Lattice* lattice, bint constrained) noexcept nogil:
    """Compute `lattice.alpha` and `lattice.beta`, and return the log partition function."""
    propagate_messages(lattice, False, constrained)
    return propagate_messages(lattice, True, constrained)


cdef inline void add_posteriors(
    const Lattice* lattice, bint constrained, double log_partition, float sign, float* posteriors
) noexcept nogil:
    """Add `sign` times the marginals to `posteriors` [arc, act], after forward-backward.

        P(a -> b, act) = alpha.outgoing[a, act] * potentials[arc, act] * beta.outgoing[b, act] / Z
    """
    cdef Py_ssize_t width = lattice.width, arc, a, b
    for arc in range(lattice.arc_count):
        a, b = lattice.start[arc], lattice.stop[arc]
        if lattice.alpha.states[a] == COMPLETE == lattice.beta.states[b] and (
            lattice.is_consistent[arc] or not constrained
        ):
            add_product(
                posteriors + arc * width,
                lattice.alpha.outgoing + a * width,
                lattice.potentials + arc * width,
                lattice.beta.outgoing + b * width,
                sign * exp(
                    lattice.alpha.log_scales[a] + lattice.log_scales[arc]
                    + lattice.beta.log_scales[b] - log_partition
                ),
                width,
            )


cdef inline void add_product(
    Row out, ConstRow x, ConstRow y, ConstRow z, float scale, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t act
    for act in range(width):
        out[act] += scale * x[act] * y[act] * z[act]


cdef inline void add_transition_counts(
    const Lattice* lattice, double log_partition, float sign, float* counts
) noexcept nogil:
    """Add `sign` times each transition's expected count, divided by its factor, to `counts`."""
    cdef Py_ssize_t width = lattice.width, gap, act
    cdef const float* previous
    cdef float* table
    cdef float scale
    for gap in range(1, lattice.length):
        if lattice.alpha.states[gap] == COMPLETE == lattice.beta.states[gap]:
            scale = (
                exp(lattice.alpha.log_scales[gap] + lattice.beta.log_scales[gap] - log_partition)
            )
            previous = lattice.alpha.incoming + gap * width
            table = counts + lattice.table_ids[gap] * width * width
            for act in range(width):
                if scale * previous[act] > 1e-4:
                    add_scaled(
                        table + act * width, lattice.beta.incoming + gap * width,
                        sign * scale * previous[act], width,
                    )
