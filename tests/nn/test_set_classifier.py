"""The set classifier and the alignment kernel, checked against brute-force enumeration."""

from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsdialog._ext.alignment import compute_alignment_posteriors
from fsdialog._ext.sets import compute_decayed_sums
from fsdialog.arrays import collect_ints, compute_offsets
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.lattice import find_best_combinations
from fsdialog.nn.set_classifier import (
    FeatureBlock,
    HintBlock,
    SetClassifier,
    SetInputs,
    SetTargets,
)
from fsdialog.nn.set_prior import SetPrior

WIDTH = 5
ALL_SETS = [subset for size in range(WIDTH + 1) for subset in combinations(range(WIDTH), size)]
seeds = st.integers(0, 2**32 - 1)


@given(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from(ALL_SETS)), min_size=1, max_size=20),
    st.integers(1, 40),
    seeds,
)
def test_top_sets_and_marginals_agree_with_enumeration(seen, count, seed):
    families, sets = zip(*seen, strict=True)
    prior, _ = SetPrior.fit(sets, collect_ints(families), (3, WIDTH), is_joint=True)
    scores = np.random.default_rng(seed).normal(0, 3, (3, WIDTH)).astype(np.float32)
    predictions = prior.predict_sets(scores, collect_ints(range(3)), count)
    counts = Counter(seen)
    for family in range(3):
        weights = {}
        for subset in ALL_SETS:
            open_weight = np.exp(prior.log_open[family] + prior.log_odds[family, subset].sum())
            weights[subset] = (counts[family, subset] + open_weight) * np.exp(
                scores[family, subset].sum()
            )
        total = sum(weights.values())
        best = sorted(weights, key=weights.get, reverse=True)[:count]
        assert [predictions.sets[c] for c in predictions.set_ids[family, : len(best)]] == best
        expected = [weights[subset] / total for subset in best] + [0] * (count - len(best))
        assert predictions.probability[family] == pytest.approx(expected, rel=1e-3)
        marginals = [sum(w for subset, w in weights.items() if m in subset) for m in range(WIDTH)]
        assert predictions.marginals[family] * total == pytest.approx(marginals, rel=1e-3)


def test_prior_matches_manual_calculation():
    # {0} is seen twice. The open term has mass 0.5, and includes the member with probability 7/8.
    prior, nodes = SetPrior.fit([(0,), (0,)], collect_ints([0, 0]), (1, 1), is_joint=True)
    predictions = prior.predict_sets(np.zeros((1, 1), np.float32), collect_ints([0]), 2)
    assert nodes.tolist() == [1, 1]
    assert predictions.probability[0] == pytest.approx(
        [(2 + 7 / 16) / 2.5, (1 / 16) / 2.5], rel=1e-4
    )


def test_large_sets_and_scores_do_not_overflow():
    sets = [tuple(range(20)), tuple(range(300))]
    prior, _ = SetPrior.fit(sets, collect_ints([0, 0]), (1, 300), is_joint=True)
    predictions = prior.predict_sets(
        np.repeat(np.float32([[1e9], [-1e9]]), 300, 1), collect_ints([0, 0]), 1
    )
    assert [predictions.sets[c] for c in predictions.set_ids[:, 0]] == [sets[1], ()]
    assert predictions.probability[:, 0] == pytest.approx(1, abs=0.01)


def test_hint_weight_generalises_to_a_member_without_training_hints():
    count = 200
    example_ids = np.arange(count, dtype=np.int32)
    members, ones = example_ids % 4, np.ones(count, np.float32)
    bias = [FeatureBlock(example_ids, np.zeros(count, np.uint64))]
    inputs = SetInputs(
        example_ids * 0, bias, [HintBlock(example_ids, np.where(members < 3, members, -1), ones)]
    )
    targets = SetTargets.from_names([("abcd"[member],) for member in members], example_ids // 4)
    classifier, _, _ = SetClassifier.train(inputs, targets, seed=0, threads=1)
    hinted = classifier.compute_scores(
        inputs._replace(hints=[HintBlock(example_ids, example_ids * 0 + 3, ones)])
    )
    assert hinted[0, 3] > classifier.compute_scores(inputs)[3, 3] + 2


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 6)), max_size=3), seeds)
def test_alignment_posteriors_agree_with_enumeration(shapes, seed):
    random = np.random.default_rng(seed)
    tables = [random.normal(0, 2, (2, *shape)) for shape in shapes]
    expected = [np.zeros((2, 0))]
    for (size, length), (start_scores, end_scores) in zip(shapes, tables, strict=True):
        end_scores[:, random.random(length) < 0.2] = -np.inf
        posteriors, total = np.zeros((2, size, length)), 0
        for order in permutations(range(size)):
            for cuts in combinations(range(1, length), size - 1):
                first, last = (order, (0, *cuts)), (order, np.array([*cuts, length]) - 1)
                weight = np.exp(start_scores[first].sum() + end_scores[last].sum())
                posteriors[0][first] += weight
                posteriors[1][last] += weight
                total += weight
        expected.append(posteriors.reshape(2, -1) / (total or 1))
    cells = np.hstack([np.zeros((2, 0)), *(table.reshape(2, -1) for table in tables)])
    actual = compute_alignment_posteriors(
        collect_ints(s for s, _ in shapes), collect_ints(n for _, n in shapes), *cells
    )
    assert np.array(actual) == pytest.approx(np.hstack(expected), abs=1e-6)


def test_decayed_sums_restart_in_each_dialogue():
    before, after = compute_decayed_sums(
        np.float32([[1], [0], [4], [8]]), collect_ints([0, 3, 4]), 0.5
    )
    assert before.ravel().tolist() == [0, 1, 0.5, 0]
    assert after.ravel().tolist() == [2, 4, 0, 0]


@given(st.integers(1, 3), st.integers(1, 8), seeds)
def test_best_combinations_agree_with_enumeration(items, count, seed):
    options = -np.sort(-np.random.default_rng(seed).random((items, 4)))
    combined = find_best_combinations(compute_offsets([items]), options, count)
    products = sorted(np.prod(np.meshgrid(*options), axis=0).ravel(), reverse=True)
    assert combined.probability == pytest.approx(products[:count])
    selected = options[combined.items, combined.ranks].reshape(-1, items)
    assert selected.prod(axis=1) == pytest.approx(combined.probability)


@given(st.floats(0.2, 3), st.floats(-3, 3), seeds)
def test_ranked_calibration_preserves_order_and_sums_to_at_most_one(slope, shift, seed):
    options = -np.sort(-np.random.default_rng(seed).dirichlet(np.ones(4), 5))
    calibrated = Calibration(slope=slope, shift=shift).apply_ranked(options)
    assert (np.diff(calibrated) <= 0).all()
    assert (calibrated.sum(axis=1) <= 1 + 1e-9).all()
