"""A distribution over sets, and a network with one hidden layer that scores their members.

    P(set) = prior(set) * exp(the sum of its members' scores) / Z
    prior(set) = count(set) + exp(log_open + the sum of its members' log_odds)

The count covers the sets seen in training, and the open term covers every set. Each family of
examples has its own prior. Its seen sets are the nodes `roots[family]:roots[family + 1]` of a
prefix tree: the root is the empty set, and node `n` is the earlier node `parents[n]` plus the
member `last_members[n]`.
"""

import numpy as np

from libc.math cimport exp, fabs, fabsf, log, sqrtf
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from hashing cimport next_uniform
from logspace cimport log_add
from interrupts cimport POLL_STEPS, poll_interrupt
from simd cimport add_scaled, cloned_void, dot, fast_exp, prefetch

cpdef enum:
    MAX_SCORE = 30
    MAX_DEPTH = 20  # exp(MAX_SCORE * MAX_DEPTH) fits in a double.

cdef enum:
    PREFETCH_DISTANCE = 6  # In features.

cdef float MIN_GRADIENT = 1e-3  # Smaller gradients are skipped.
# A large initial Adagrad accumulator gives rare features smaller updates than frequent ones.
cdef float INITIAL_EMBEDDING_ACCUMULATOR = 1, INITIAL_OUTPUT_ACCUMULATOR = 1e-4


cdef class PriorWorkspace:
    """The arrays of a SetPrior, with scratch space for one thread."""

    cdef const int32_t[::1] roots, parents, last_members
    cdef const double[::1] counts, log_open
    cdef const double[:, ::1] log_odds, odds
    cdef double[::1] factors, products, masses, member_masses

    def __init__(self, roots, parents, last_members, counts, log_odds, log_open):
        self.roots = roots
        self.parents = parents
        self.last_members = last_members
        self.counts = counts
        self.log_odds, self.log_open, self.odds = log_odds, log_open, np.exp(log_odds)
        self.factors, self.member_masses = np.empty((2, log_odds.shape[1]))
        self.products, self.masses = np.empty((2, len(parents)))


cdef inline float clip_score(float score) noexcept nogil:
    return min(max(score, <float>-MAX_SCORE), <float>MAX_SCORE)


cdef inline double compute_marginals(
    PriorWorkspace prior, Py_ssize_t family, float* scores, Py_ssize_t excluded_node
) noexcept nogil:
    """Overwrite `scores` with each member's marginal probability, and return log Z.

    The count of `excluded_node` is reduced by 1, unless it is -1.
    """
    cdef Py_ssize_t m, n, member_count = prior.odds.shape[1]
    cdef Py_ssize_t root = prior.roots[family], stop = prior.roots[family + 1]
    cdef double* factors = &prior.factors[0]
    cdef double* products = &prior.products[0]
    cdef double* masses = &prior.masses[0]
    cdef double* member_masses = &prior.member_masses[0]
    cdef const int32_t* parents = &prior.parents[0]
    cdef const int32_t* last_members = &prior.last_members[0]
    cdef double log_open = prior.log_open[family], product = 1, odds, log_z, inverse_z
    cdef double open_probability

    # The open term sums to exp(log_open) times the product of (1 + odds * factor).
    for m in range(member_count):
        factors[m] = fast_exp(clip_score(scores[m]))
        member_masses[m] = 0
    for m in range(member_count):
        product *= 1 + prior.odds[family, m] * factors[m]
        if product > 1e200:
            log_open += log(product)
            product = 1
    log_open += log(product)

    # A node's mass is that of all seen sets in its subtree, which all contain its last member.
    products[root], masses[root] = 1, prior.counts[root]
    for n in range(root + 1, stop):
        products[n] = products[parents[n]] * factors[last_members[n]]
        masses[n] = products[n] * prior.counts[n]
    if excluded_node >= 0:
        masses[excluded_node] = products[excluded_node] * (prior.counts[excluded_node] - 1)
    for n in range(stop - 1, root, -1):
        masses[parents[n]] += masses[n]
        member_masses[last_members[n]] += masses[n]

    log_z = log_add(log(masses[root]), log_open)
    inverse_z = exp(-log_z) if masses[root] > 0 else 0
    open_probability = exp(log_open - log_z)
    for m in range(member_count):
        odds = prior.odds[family, m] * factors[m]
        scores[m] = member_masses[m] * inverse_z + open_probability * odds / (1 + odds)
    return log_z


def find_top_sets(
    PriorWorkspace prior, const int32_t[::1] families, const float[:, ::1] scores, Py_ssize_t count
):
    """Return the marginals [example, member] and the `count` most probable sets, unsorted.

    The sets are given as log probabilities [example, count], padded with -inf, and as 0/1
    indicators [example, count, member].
    """
    cdef Py_ssize_t example_count = scores.shape[0], width = scores.shape[1]
    marginal_array = np.array(scores)
    log_prob_array = np.full((example_count, count), -np.inf)
    set_array = np.zeros((example_count, count, width), np.uint8)
    cdef float[:, ::1] marginals = marginal_array
    cdef double[:, ::1] log_probs = log_prob_array
    cdef uint8_t[:, :, ::1] sets = set_array
    cdef uint8_t[::1] candidate = np.empty(width, np.uint8)
    cdef double[::1] node_log_probs = np.empty(prior.parents.shape[0])
    cdef Py_ssize_t i, k, m, n, node, worst, family, root
    cdef double gain, log_z, log_prob
    cdef bint is_member

    cdef double[::1] log_priors = np.empty(prior.parents.shape[0])
    for family in range(prior.log_open.shape[0]):
        root = prior.roots[family]
        node_log_probs[root] = prior.log_open[family]
        for n in range(root, prior.roots[family + 1]):
            if n > root:
                gain = prior.log_odds[family, prior.last_members[n]]
                node_log_probs[n] = node_log_probs[prior.parents[n]] + gain
            log_priors[n] = log_add(log(prior.counts[n]), node_log_probs[n])

    with nogil:
        for i in range(example_count):
            family, root = families[i], prior.roots[families[i]]
            log_z = compute_marginals(prior, family, &marginals[i, 0], -1)

            # Top sets under the open term: start from the mode, and flip each member in turn.
            log_probs[i, 0] = prior.log_open[family] - log_z
            for m in range(width):
                gain = clip_score(scores[i, m]) + prior.log_odds[family, m]
                sets[i, 0, m] = gain > 0
                log_probs[i, 0] += max(gain, 0)
            worst = find_minimum(&log_probs[i, 0], count)
            for m in range(width):
                gain = clip_score(scores[i, m]) + prior.log_odds[family, m]
                is_member = gain > 0
                for k in range(count):
                    log_prob = log_probs[i, k] - fabs(gain)
                    if log_prob > log_probs[i, worst] and sets[i, k, m] == is_member:
                        memcpy(&sets[i, worst, 0], &sets[i, k, 0], width)
                        sets[i, worst, m], log_probs[i, worst] = not is_member, log_prob
                        worst = find_minimum(&log_probs[i, 0], count)

            # A seen set also has its count. It replaces its own entry, or else the worst.
            node_log_probs[root] = -log_z
            for n in range(root, prior.roots[family + 1]):
                if n > root:
                    gain = clip_score(scores[i, prior.last_members[n]])
                    node_log_probs[n] = node_log_probs[prior.parents[n]] + gain
                log_prob = node_log_probs[n] + log_priors[n]
                if log_prob > log_probs[i, worst]:
                    memset(&candidate[0], 0, width)
                    node = n
                    while node > root:
                        candidate[prior.last_members[node]], node = 1, prior.parents[node]
                    for k in range(count):
                        if log_probs[i, k] > -1e300 and not memcmp(
                            &sets[i, k, 0], &candidate[0], width
                        ):
                            worst = k
                    memcpy(&sets[i, worst, 0], &candidate[0], width)
                    log_probs[i, worst] = log_prob
                    worst = find_minimum(&log_probs[i, 0], count)
    return marginal_array, log_prob_array, set_array


cdef inline Py_ssize_t find_minimum(const double* weights, Py_ssize_t count) noexcept nogil:
    """Return the index of the first minimum of `weights[:count]`."""
    cdef Py_ssize_t k, min_index = 0
    for k in range(1, count):
        if weights[k] < weights[min_index]:
            min_index = k
    return min_index


cdef class SparseRows:
    """A CSR matrix: example `i` has `rows[offsets[i]:offsets[i + 1]]`, each with a value."""

    cdef const int32_t[::1] offsets, rows
    cdef const float[::1] values

    def __init__(self, offsets, rows, values):
        self.offsets, self.rows, self.values = offsets, rows, values


cdef class SetNetwork:
    """scores = output_weights @ ReLU(the sum of the features' embeddings) + the hint terms.

    The hidden width is a multiple of 16, and the last hidden unit is the constant 1. A hint of type
    `k` for member `m` has the row `k * member_count + m`. It adds its value times
    `hint_weights[family, k] + hint_weights[-1, k]` to that member's score. An example's hints are
    sorted by type. Training updates all three matrices in place.

    Duchi, Hazan and Singer (2011), "Adaptive subgradient methods for online learning and stochastic
    optimization" (Adagrad). `embeddings` and `output_weights` have one accumulator per row.
    """

    cdef float[:, ::1] embeddings, output_weights, hint_weights, hint_accumulators
    cdef const int32_t[::1] families
    cdef SparseRows features, hints
    cdef float[::1] hidden, hidden_gradient, score_gradient, embedding_accumulators
    cdef float[::1] output_accumulators, active_values
    cdef int32_t[::1] active_rows

    def __init__(self, embeddings, output_weights, hint_weights, families, features, hints):
        self.embeddings = embeddings
        self.output_weights = output_weights
        self.hint_weights = hint_weights
        self.families = families
        self.features, self.hints = SparseRows(*features), SparseRows(*hints)
        self.hidden, self.hidden_gradient = np.empty((2, embeddings.shape[1]), np.float32)
        self.score_gradient = np.empty(len(output_weights), np.float32)
        self.embedding_accumulators = np.full(
            len(embeddings), INITIAL_EMBEDDING_ACCUMULATOR, np.float32
        )
        self.output_accumulators = np.full(
            len(output_weights), INITIAL_OUTPUT_ACCUMULATOR, np.float32
        )
        self.hint_accumulators = np.ones_like(hint_weights)
        max_length = np.diff(self.features.offsets).max(initial=0) + 1
        self.active_rows = np.empty(max_length, np.int32)
        self.active_values = np.empty(max_length, np.float32)

    def compute_scores(self, const int32_t[::1] examples):
        """Return the scores [example, member] of the given `examples`."""
        result = np.empty((examples.shape[0], self.output_weights.shape[0]), np.float32)
        cdef float[:, ::1] scores = result
        cdef SparseRows features = self.features
        cdef Py_ssize_t position, i, f, count
        with nogil:
            for position in range(examples.shape[0]):
                i, count = examples[position], 0
                for f in range(features.offsets[i], features.offsets[i + 1]):
                    self.active_rows[count] = features.rows[f]
                    self.active_values[count] = features.values[f]
                    count += 1
                compute_hidden(self, count)
                score_members(self, i, &scores[position, 0])
        return result

    def fit(
        self,
        PriorWorkspace prior,
        const int32_t[::1] target_offsets,
        const int32_t[::1] target_members,
        const int32_t[::1] target_nodes,
        const int32_t[::1] order,
        const float[::1] dropouts,
        const uint8_t[::1] is_orthographic,
        float orthographic_dropout,
        float embedding_rate,
        float output_rate,
        float hint_rate,
        uint64_t seed,
    ):
        """Take one Adagrad step per example in `order`. Rates decay to 0 over the second half.

        Row `r` is dropped with probability `dropouts[r]`, and all `is_orthographic` rows together
        with probability `orthographic_dropout`. Each example is excluded from its own node's count
        (leave-one-out), so that sets seen once train the open term.
        """
        cdef SparseRows features = self.features
        cdef Py_ssize_t step, i, f, row, count
        cdef float rate_factor
        cdef int drops_orthography
        cdef double deadline = 0
        with nogil:
            for step in range(order.shape[0]):
                if step % POLL_STEPS == 0:
                    poll_interrupt(&deadline)
                i, count = order[step], 0
                drops_orthography = next_uniform(&seed) < orthographic_dropout
                for f in range(features.offsets[i], features.offsets[i + 1]):
                    row = features.rows[f]
                    self.active_rows[count] = row
                    self.active_values[count] = features.values[f] / (1 - dropouts[row])
                    count += (
                        (next_uniform(&seed) >= dropouts[row])
                        & ~(drops_orthography & is_orthographic[row])
                    )
                compute_hidden(self, count)
                score_members(self, i, &self.score_gradient[0])
                compute_marginals(prior, self.families[i], &self.score_gradient[0], target_nodes[i])
                for f in range(target_offsets[i], target_offsets[i + 1]):
                    self.score_gradient[target_members[f]] -= 1
                rate_factor = min(1, 2 - 2.0 * step / order.shape[0])
                update_weights(self, count, rate_factor * embedding_rate, rate_factor * output_rate)
                update_hint_weights(self, i, rate_factor * hint_rate)


cdef cloned_void compute_hidden(SetNetwork net, Py_ssize_t count) noexcept nogil:
    """Compute the hidden layer from the first `count` active features."""
    cdef Py_ssize_t f, h, width = net.embeddings.shape[1]
    cdef float* hidden = &net.hidden[0]
    memset(hidden, 0, width * sizeof(float))
    for f in range(count):
        if f + PREFETCH_DISTANCE < count:
            for h in range(width // 16):
                prefetch(&net.embeddings[net.active_rows[f + PREFETCH_DISTANCE], 16 * h])
        add_scaled(hidden, &net.embeddings[net.active_rows[f], 0], net.active_values[f], width)
    for h in range(width):
        hidden[h] = max(hidden[h], <float>0)
    hidden[width - 1] = 1


cdef cloned_void score_members(SetNetwork net, Py_ssize_t i, float* scores) noexcept nogil:
    """Write the score of each member for example `i` to `scores`, given the hidden layer."""
    cdef Py_ssize_t m, hint_type, member_count = net.output_weights.shape[0]
    cdef Py_ssize_t family = net.families[i], shared_row = net.hint_weights.shape[0] - 1
    cdef Py_ssize_t f = net.hints.offsets[i], stop = net.hints.offsets[i + 1]
    cdef float weight
    for m in range(member_count):
        scores[m] = dot(&net.output_weights[m, 0], &net.hidden[0], net.output_weights.shape[1])
    for hint_type in range(net.hint_weights.shape[1]):
        weight = net.hint_weights[family, hint_type] + net.hint_weights[shared_row, hint_type]
        while f < stop and (m := net.hints.rows[f] - hint_type * member_count) < member_count:
            scores[m] += net.hints.values[f] * weight
            f += 1


cdef cloned_void update_weights(
    SetNetwork net, Py_ssize_t count, float embedding_rate, float output_rate
) noexcept nogil:
    """Backpropagate `score_gradient`, and apply Adagrad to the output weights and embeddings."""
    cdef Py_ssize_t f, h, m, row, width = net.embeddings.shape[1]
    cdef float* hidden = &net.hidden[0]
    cdef float* hidden_gradient = &net.hidden_gradient[0]
    cdef float gradient, step, mean_square = dot(hidden, hidden, width) / width
    memset(hidden_gradient, 0, width * sizeof(float))
    for m in range(net.output_weights.shape[0]):
        gradient = net.score_gradient[m]
        if fabsf(gradient) > MIN_GRADIENT:
            add_scaled(hidden_gradient, &net.output_weights[m, 0], gradient, width)
            net.output_accumulators[m] += gradient * gradient * mean_square
            step = output_rate * gradient / sqrtf(net.output_accumulators[m])
            add_scaled(&net.output_weights[m, 0], hidden, -step, width)
    for h in range(width):
        hidden_gradient[h] = hidden_gradient[h] if hidden[h] > 0 else 0
    hidden_gradient[width - 1] = 0
    mean_square = dot(hidden_gradient, hidden_gradient, width) / width
    if mean_square > 0:
        for f in range(count):
            row, step = net.active_rows[f], net.active_values[f]
            net.embedding_accumulators[row] += step * step * mean_square
            step *= embedding_rate / sqrtf(net.embedding_accumulators[row])
            add_scaled(&net.embeddings[row, 0], hidden_gradient, -step, width)


cdef void update_hint_weights(SetNetwork net, Py_ssize_t i, float rate) noexcept nogil:
    cdef Py_ssize_t m, hint_type, row, is_family_row, member_count = net.output_weights.shape[0]
    cdef Py_ssize_t f = net.hints.offsets[i], stop = net.hints.offsets[i + 1]
    cdef float gradient
    for hint_type in range(net.hint_weights.shape[1]):
        gradient = 0
        while f < stop and (m := net.hints.rows[f] - hint_type * member_count) < member_count:
            gradient += net.score_gradient[m] * net.hints.values[f]
            f += 1
        for is_family_row in range(2):
            row = net.families[i] if is_family_row else net.hint_weights.shape[0] - 1
            net.hint_accumulators[row, hint_type] += gradient * gradient
            net.hint_weights[row, hint_type] -= rate * gradient / sqrtf(
                net.hint_accumulators[row, hint_type]
            )


def compute_decayed_sums(const float[:, ::1] values, const int32_t[::1] offsets, float decay):
    """Return exponentially decayed sums of the rows before and after each row of `values`.

        before[t] = values[t - 1] + decay * before[t - 1]
        after[t]  = values[t + 1] + decay * after[t + 1]

    The sums restart in each group `offsets[g]:offsets[g + 1]`.
    """
    result = np.zeros((2, values.shape[0], values.shape[1]), np.float32)
    cdef float[:, :, ::1] sums = result
    cdef Py_ssize_t group, t, c
    with nogil:
        for group in range(offsets.shape[0] - 1):
            for t in range(offsets[group] + 1, offsets[group + 1]):
                for c in range(values.shape[1]):
                    sums[0, t, c] = values[t - 1, c] + decay * sums[0, t - 1, c]
            for t in range(offsets[group + 1] - 2, offsets[group] - 1, -1):
                for c in range(values.shape[1]):
                    sums[1, t, c] = values[t + 1, c] + decay * sums[1, t + 1, c]
    return result[0], result[1]
