import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fsdialog.batch.splits import assign_folds


def test_unseeded_folds_are_round_robin_in_group_order():
    assert assign_folds([7, 3, 7, 9, 3, 20], 3).tolist() == [1, 0, 1, 2, 0, 0]


@given(st.lists(st.integers(0, 12), min_size=1), st.integers(1, 5), st.none() | st.integers(0, 9))
def test_each_group_is_in_exactly_one_fold(group_ids, fold_count, seed):
    folds = assign_folds(group_ids, fold_count, seed).tolist()
    assert len(set(zip(group_ids, folds, strict=True))) == len(set(group_ids))
    assert set(folds) == set(range(min(fold_count, len(set(group_ids)))))


def test_seeded_folds_are_balanced_by_example_count():
    folds = assign_folds(np.repeat(range(6), [6, 3, 3, 2, 2, 2]), 3, seed=0)
    assert sorted(np.bincount(folds)) == [5, 6, 7]


def test_seed_determines_the_assignment():
    first, repeated, other = (assign_folds(range(30), 3, seed).tolist() for seed in (0, 0, 1))
    assert first == repeated != other
