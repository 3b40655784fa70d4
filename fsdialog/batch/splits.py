"""Assignment of examples to folds, for held-out validation and cross-validation."""

import heapq

import numpy as np
from numpy.typing import ArrayLike

from fsdialog.arrays import Ints, convert_to_ints


def assign_folds(group_ids: ArrayLike, fold_count: int, seed: int | None = None) -> Ints:
    """Return each example's fold. The examples of one group, such as a dialogue, share a fold.

    Without a `seed`, groups are assigned round-robin in order of id, so that each fold samples the
    whole corpus. With one, they are shuffled and then balanced by longest-processing-time-first
    scheduling: Graham (1969), "Bounds on multiprocessing timing anomalies".
    """
    _, ranks, sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    if seed is None:
        return convert_to_ints(ranks % fold_count)
    order = np.random.default_rng(seed).permutation(len(sizes))
    group_folds = np.empty(len(sizes), np.int32)
    fold_sizes = [(0, fold) for fold in range(fold_count)]
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        size, group_folds[group] = fold_sizes[0]
        heapq.heapreplace(fold_sizes, (size + int(sizes[group]), fold_sizes[0][1]))
    return group_folds[ranks]
