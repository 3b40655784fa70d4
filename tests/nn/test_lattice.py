from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsdialog._ext.paths import find_best_paths
from fsdialog.arrays import collect_ints, compute_offsets
from fsdialog.nn.calibration import Calibration


def enumerate_paths(arcs, start, end):
    if start == end:
        yield ()
    for index, (arc_start, stop) in enumerate(arcs):
        if arc_start == start and stop <= end and start < end:
            yield from ((index, *rest) for rest in enumerate_paths(arcs, stop, end))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=3), st.integers(1, 6), st.integers(0, 999))
def test_best_paths_agree_with_enumeration(lengths, count, seed):
    rng, offsets = np.random.default_rng(seed), compute_offsets(lengths)
    turns = list(pairwise(offsets))
    arcs = [arc for a, b in turns for arc in combinations(range(a, b + 1), 2) if rng.random() < 0.8]
    weights = rng.normal(size=len(arcs))
    expected = []
    for a, b in turns:
        paths = [path for path in enumerate_paths(arcs, a, b) if path]
        expected += sorted(paths, key=lambda path: -weights[list(path)].sum())[:count]
    arc_start, stop = collect_ints(arc[0] for arc in arcs), collect_ints(arc[1] for arc in arcs)
    bounds, totals, arc_indices = find_best_paths(offsets, arc_start, stop, weights, count)
    assert [tuple(arc_indices[a:b]) for a, b in pairwise(bounds)] == expected
    assert totals == pytest.approx([weights[list(path)].sum() for path in expected])


def test_calibration_corrects_overconfidence():
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.05, 0.95, 20_000)
    overconfident = probabilities**3 / (probabilities**3 + (1 - probabilities) ** 3)
    calibration = Calibration.fit(overconfident, rng.random(len(probabilities)) < probabilities)
    assert calibration.apply(overconfident) == pytest.approx(probabilities, abs=0.02)


@pytest.mark.parametrize("is_correct", [[], [True] * 50, [False] * 50])
def test_calibration_handles_empty_or_single_class_outcomes(is_correct):
    calibration = Calibration.fit(np.full(len(is_correct), 0.999), np.array(is_correct, bool))
    assert (calibration.apply(np.array([0.999]))[0] > 0.99) == all(is_correct)
