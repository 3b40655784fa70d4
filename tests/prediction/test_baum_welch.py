from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsdialog.arrays import collect_ints, compute_offsets
from fsdialog.automata.hmm import DiscreteHmm


def create_random_hmm(states, symbols, seed):
    random = np.random.default_rng(seed)
    return DiscreteHmm(
        start=random.dirichlet(np.ones(states)),
        transitions=random.dirichlet(np.ones(states), states),
        emissions=random.dirichlet(np.ones(symbols), states).T.copy(),
    )


def test_forward_algorithm_matches_manual_calculation():
    hmm = DiscreteHmm(
        start=np.array([0.5, 0.5]),
        transitions=np.array([[0.9, 0.1], [0.2, 0.8]]),
        emissions=np.array([[0.75, 0.25], [0.25, 0.75]]),
    )
    symbols, offsets = collect_ints([0, 1]), collect_ints([0, 2])
    # P(symbol 0) = 0.5. The posterior (0.75, 0.25) gives the next prior (0.725, 0.275).
    assert hmm.compute_predictive_state_probs(symbols, offsets)[1] == pytest.approx([0.725, 0.275])
    assert np.exp(hmm.compute_expected_counts(symbols, offsets)[0]) == pytest.approx(0.5 * 0.3875)


@given(st.integers(1, 5), st.lists(st.lists(st.integers(0, 2), max_size=4), max_size=3))
def test_expected_counts_are_sums_over_all_paths(states, sequences):
    hmm = create_random_hmm(states, 3, len(sequences))
    expected = [0.0, np.zeros(states), np.zeros((states, states)), np.zeros((3, states))]
    for sequence in filter(None, sequences):
        paths = np.array(list(product(range(states), repeat=len(sequence))))
        probs = hmm.start[paths[:, 0]] * hmm.emissions[sequence, paths].prod(axis=1)
        probs *= hmm.transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        posteriors = probs / probs.sum()
        expected[0] += np.log(probs.sum())
        np.add.at(expected[1], paths[:, 0], posteriors)
        np.add.at(expected[2], (paths[:, :-1], paths[:, 1:]), posteriors[:, None])
        np.add.at(expected[3], (sequence, paths), posteriors[:, None])
    symbols = collect_ints(symbol for sequence in sequences for symbol in sequence)
    actual = hmm.compute_expected_counts(
        symbols, compute_offsets([len(sequence) for sequence in sequences])
    )
    for actual_value, expected_value in zip(actual, expected, strict=True):
        assert actual_value == pytest.approx(expected_value)


def test_likelihood_and_em_step_match_hmmlearn():
    hmmlearn = pytest.importorskip("hmmlearn.hmm")
    hmm, lengths = create_random_hmm(7, 9, 0), [1, 33, 2000, 64]
    symbols = np.random.default_rng(1).integers(9, size=sum(lengths), dtype=np.int32)
    reference = hmmlearn.CategoricalHMM(7, n_features=9, n_iter=1, init_params="")
    reference.startprob_, reference.transmat_ = hmm.start, hmm.transitions
    reference.emissionprob_ = hmm.emissions.T

    log_likelihood, start, transitions, emissions = hmm.compute_expected_counts(
        symbols, compute_offsets(lengths)
    )
    assert log_likelihood == pytest.approx(reference.score(symbols[:, None], lengths), rel=1e-10)
    symbol_probs = (
        hmm.compute_predictive_state_probs(symbols, compute_offsets(lengths))
        * hmm.emissions[symbols]
    ).sum(axis=1)
    assert np.log(symbol_probs).sum() == pytest.approx(log_likelihood)
    reference.fit(symbols[:, None], lengths)
    assert start / start.sum() == pytest.approx(reference.startprob_)
    assert transitions / transitions.sum(axis=1, keepdims=True) == pytest.approx(
        reference.transmat_
    )
    assert pytest.approx(reference.emissionprob_) == (emissions / emissions.sum(axis=0)).T


def test_training_recovers_known_parameters():
    true_hmm = DiscreteHmm(
        start=np.array([0.9, 0.1]),
        transitions=np.array([[0.95, 0.05], [0.1, 0.9]]),
        emissions=np.array([[0.7, 0.05], [0.25, 0.15], [0.05, 0.8]]),
    )
    random, state, sampled = np.random.default_rng(0), 0, []
    for _ in range(5000):
        sampled.append(random.choice(3, p=true_hmm.emissions[:, state]))
        state = random.choice(2, p=true_hmm.transitions[state])
    fitted = DiscreteHmm.fit(
        collect_ints(sampled), collect_ints([0, 5000]), 3, state_count=2, seed=0, threads=1
    )
    order = np.argsort(-fitted.emissions[0])
    assert fitted.emissions[:, order] == pytest.approx(true_hmm.emissions, abs=0.05)
    assert fitted.transitions[order][:, order] == pytest.approx(true_hmm.transitions, abs=0.05)
