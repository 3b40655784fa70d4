import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsdialog.arrays import collect_ints, expand_ranges
from fsdialog.batch.hashing import FeatureIndex, combine_hashes
from fsdialog.nn.linear import SparseExamples

GROUP_COUNT = 4
items = st.tuples(st.integers(0, GROUP_COUNT - 1), st.integers(-1, 9), st.integers(-3, 3))


@given(st.lists(st.tuples(st.integers(-3, 5), st.integers(-3, 5))))
def test_expand_ranges_concatenates_the_ranges(ranges):
    group_ids, values = expand_ranges(
        collect_ints(a for a, _ in ranges), collect_ints(b for _, b in ranges)
    )
    expected = [(i, value) for i, bounds in enumerate(ranges) for value in range(*bounds)]
    assert list(zip(group_ids, values, strict=True)) == expected


@given(st.lists(st.lists(items), max_size=4))
def test_examples_are_stably_sorted_without_negative_rows(blocks):
    columns = [np.array(block, int).reshape(-1, 3).T for block in blocks]
    offsets, rows, values = SparseExamples.from_blocks(GROUP_COUNT, columns)
    for group in range(GROUP_COUNT):
        selection = slice(offsets[group], offsets[group + 1])
        expected = [
            (r, v) for block in blocks for group_id, r, v in block if group_id == group and r >= 0
        ]
        assert list(zip(rows[selection], values[selection], strict=True)) == expected


def test_scalar_value_is_broadcast_over_its_block():
    blocks = [
        (collect_ints([1, 0]), collect_ints([7, 8]), 0.5),
        (collect_ints([0]), collect_ints([9]), 2.0),
    ]
    assert [c.tolist() for c in SparseExamples.from_blocks(2, blocks)] == [
        [0, 2, 3],
        [8, 9, 7],
        [0.5, 2, 0.5],
    ]


@pytest.mark.parametrize("group_ids", [[-1], [2], [0, 0]])
def test_invalid_group_ids_are_rejected(group_ids):
    with pytest.raises(ValueError, match="group_ids"):
        SparseExamples.from_blocks(2, [(collect_ints(group_ids), collect_ints([0]), 1.0)])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_combine_hashes_is_left_associative_without_collisions(pairs):
    first, second = np.array(pairs, int).reshape(-1, 2).T
    keys = combine_hashes(7, first, second)
    assert keys.tolist() == combine_hashes(combine_hashes(7, first), second).tolist()
    assert len(set(keys.tolist())) == len(set(pairs))


@given(st.lists(st.lists(st.integers(0, 6)), min_size=1, max_size=4), st.integers(1, 3))
def test_feature_index_sums_key_counts_over_blocks(blocks, min_count):
    arrays = [np.array(block, np.uint64) for block in blocks]
    index, rows = FeatureIndex.from_key_groups(arrays, min_count)
    all_keys = [key for block in blocks for key in block]
    frequent = [key for key in dict.fromkeys(all_keys) if all_keys.count(key) >= min_count]
    assert index.keys.tolist() == sorted(frequent, key=lambda key: -all_keys.count(key))
    assert [block_rows.tolist() for block_rows in rows] == [
        index.look_up_rows(keys).tolist() for keys in arrays
    ]
