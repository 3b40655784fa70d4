"""Tests of k-testable automata against reference implementations."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fsdialog.arrays import collect_ints, compute_offsets
from fsdialog.automata import DEAD, END, MAX_K, UNKNOWN, KTestable, NgramCounts, SymbolTable
from fsdialog.errors import InputError

samples = st.lists(st.text("abc", max_size=7), min_size=1, max_size=8)
orders = st.integers(1, 5)
smoothed = st.sampled_from(["witten-bell", "kneser-ney"])
smoothings = st.none() | smoothed
STRINGS = ["".join(letters) for n in range(6) for letters in product("abc", repeat=n)]


def list_ngrams(text, k):
    """Return the n-gram of order up to `k` at each symbol. ^ and $ mark the start and the end."""
    marked = f"^{text}$"
    return [marked[max(0, index + 1 - k) : index + 1] for index in range(1, len(marked))]


def compute_reference_probability(sample, k, smoothing, text):
    longest = Counter(gram for line in sample for gram in list_ngrams(line, k))
    counts = Counter()
    for gram, count in longest.items():
        for start in range(len(gram)):
            counts[gram[start:]] += count
    if smoothing == "kneser-ney":
        counts = longest + Counter(gram[1:] for gram in counts if gram[1:])

    def compute_discount(gram):
        n = Counter(count for other, count in counts.items() if len(other) == len(gram))
        count = min(counts[gram], 3)
        if all(n[c] for c in (1, 2, 3, 4)):
            y = n[1] / (n[1] + 2 * n[2])
            discounts = [0] + [c - (c + 1) * y * n[c + 1] / n[c] for c in (1, 2, 3)]
            if min(discounts[1:]) > 0:
                return discounts[count]
        return count / 2

    def compute_conditional(gram):
        if not gram:
            return 1 / (len(set("".join(sample))) + 2)
        siblings = [other for other in counts if other[:-1] == gram[:-1]]
        total = sum(counts[other] for other in siblings)
        if smoothing is None:
            return counts[gram] / total if total else 0
        lower = compute_conditional(gram[1:])
        if not total:
            return lower
        if smoothing == "witten-bell":
            return (counts[gram] + len(siblings) * lower) / (total + len(siblings))
        return (
            counts[gram] - compute_discount(gram) + sum(map(compute_discount, siblings)) * lower
        ) / total

    return math.prod(map(compute_conditional, list_ngrams(text, k)))


def test_probabilities_match_manual_calculation():
    language = KTestable.infer(["ab", "abb"], 2)
    assert language.probability("abbb") == pytest.approx(1 / 3 * 1 / 3 * 2 / 3)
    assert language.following("ab") == {"b": pytest.approx(1 / 3)}
    assert language.ending("ab") == pytest.approx(2 / 3)
    assert language.perplexity(["ab"]) == pytest.approx(1.5 ** (1 / 3))
    assert not any(map(language.accepts, ["", "a", "ba", "abz"]))
    assert language.automaton.state_count == 3


@given(samples, orders, smoothings, st.text("abcz", max_size=6))
def test_probabilities_match_reference_implementation(sample, k, smoothing, text):
    language = KTestable.infer(sample, k, smoothing)
    for line in (text, sample[0]):
        expected = compute_reference_probability(sample, k, smoothing, line)
        assert language.probability(line) == pytest.approx(expected, rel=1e-9, abs=0)


def test_kneser_ney_estimates_its_discounts_from_sufficient_counts():
    random = np.random.default_rng(0)
    sample = ["".join(chr(0x100 + n) for n in random.zipf(1.5, 8) % 90) for _ in range(60)]
    expected = compute_reference_probability(sample, 3, "kneser-ney", sample[0][::-1])
    actual = KTestable.infer(sample, 3, "kneser-ney").probability(sample[0][::-1])
    assert actual == pytest.approx(expected, rel=1e-9, abs=0)


@given(samples, orders)
def test_sample_is_accepted_and_higher_k_accepts_a_subset(sample, k):
    wide, narrow = KTestable.infer(sample, k), KTestable.infer(sample, k + 1)
    assert all(map(wide.accepts, sample))
    assert (np.isfinite(narrow.log_probs(STRINGS)) <= np.isfinite(wide.log_probs(STRINGS))).all()


@given(samples, orders, smoothings, st.booleans())
def test_state_distributions_are_normalised_and_match_transitions(sample, k, smoothing, ends):
    table, counts = SymbolTable(), NgramCounts(k, ends=ends)
    for text in [*sample, "a"]:
        counts.add_sequences(table.add_symbols(text), collect_ints([0, len(text)]))
    automaton = counts.build_automaton(len(table), smoothing)
    log_probs, targets = automaton.expand_states(np.arange(automaton.state_count, dtype=np.int32))
    for state in range(automaton.state_count):
        probs = automaton.compute_distribution(state)
        dead_end = not (smoothing or ends or probs.any())
        assert probs.sum() == pytest.approx(0 if dead_end else 1)
        assert probs == pytest.approx(np.exp(log_probs[state]))
        assert (probs[UNKNOWN] > 0) == bool(smoothing)
        assert ends or probs[END] == 0
        steps = [automaton.step(state, symbol) for symbol in range(len(table))]
        assert steps == list(zip(targets[state], log_probs[state], strict=True))


@given(orders, smoothed)
def test_conditions_have_separate_ngrams_and_common_unigrams(k, smoothing):
    counts = NgramCounts(k, generalisations=collect_ints([0, 1, 0]))
    counts.add_sequences(
        collect_ints([2, 2, 2, 3, 3]), compute_offsets([3, 2]), collect_ints([2, 3])
    )
    automaton, starts = counts.build_conditional_automaton(5, smoothing)
    for state in range(automaton.state_count):
        assert automaton.compute_distribution(state).sum() == pytest.approx(1)
    probs, other_probs = (
        automaton.compute_distribution(starts[2]),
        automaton.compute_distribution(starts[3]),
    )
    assert probs[2] > probs[3] > probs[4]
    assert other_probs[3] > other_probs[2] > other_probs[4]


@pytest.mark.parametrize("smoothing", [None, "witten-bell", "kneser-ney"])
def test_samples_follow_the_distribution_and_the_seed(smoothing):
    language = KTestable.infer(["ab", "abb", "ca", "cab"], 3, smoothing)
    sequences = language.sample(20_000, seed=1)
    assert sequences[:5] == language.sample(5, seed=1) != language.sample(5, seed=2)
    assert all(np.isfinite(language.log_probs(sequences)))
    after_a = Counter("".join(s[1:2]) for s in sequences if s[:1] == ["a"])
    expected = language.following("a") | {"": language.ending("a")}
    for symbol, probability in expected.items():
        proportion = probability / sum(expected.values())
        assert after_a[symbol] / after_a.total() == pytest.approx(proportion, abs=0.015)


def test_inference_streams_hashable_symbols_across_batches():
    language = KTestable.infer((iter([("U", n), None, n]) for n in range(3000)), 3)
    assert language.probability([("U", 2999), None, 2999]) == pytest.approx(1 / 3000)
    assert not language.accepts([("U", 1), None, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], 0), "k must be"),
        ((["a"], MAX_K + 1), "k must be"),
        (([], 2), "sequences is empty"),
        ((["a"], 2, "laplace"), "smoothing must be"),
    ],
)
def test_invalid_inference_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        KTestable.infer(*arguments)


def test_out_of_range_indices_are_rejected():
    automaton = KTestable.infer(["ab"], 2, "witten-bell").automaton
    assert automaton.step(DEAD, END) == (DEAD, -math.inf)
    for state, symbol in [(99, 0), (-2, 0), (0, 99), (0, -1)]:
        with pytest.raises(IndexError):
            automaton.step(state, symbol)
    for corruption in [
        {"targets": automaton.targets + 99},
        {"symbols": automaton.symbols[::-1].copy()},
        {"backoffs": np.zeros_like(automaton.backoffs)},
        {"start": 99},
    ]:
        with pytest.raises(ValueError, match=r"range|order|cycle|start"):
            replace(automaton, **corruption)
