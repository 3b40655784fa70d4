"""Chance-corrected inter-annotator agreement.

`ratings` has shape [item, annotator], and holds category ids or MISSING. `pair` has shape [item, 2]
and no MISSING. Coefficients are None if there are no items, or if the expected agreement is 1.
"""

from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np
from msgspec import Struct

from fsdialog.arrays import Array, Ints

MISSING = -1

# The partial agreement weight of each unordered pair of distinct category ids.
PairWeights = Mapping[tuple[int, int], float]


class AgreementCoefficients(Struct):
    """The coefficients at one level. `items` counts the items with two or more ratings."""

    items: int
    observed: float | None
    cohen_kappa: float | None
    fleiss_kappa: float | None
    krippendorff_alpha: float | None
    weighted_kappa: float | None


def compute_coefficients(
    ratings: Ints, weights: PairWeights | None = None
) -> AgreementCoefficients:
    """Return all coefficients. Observed agreement and Cohen's kappas are means over pairs."""
    pairs = [pair for pair in split_annotator_pairs(ratings) if len(pair)]
    return AgreementCoefficients(
        items=count_multiply_rated(ratings),
        observed=average_defined(float((pair[:, 0] == pair[:, 1]).mean()) for pair in pairs),
        cohen_kappa=average_defined(map(compute_cohen_kappa, pairs)),
        fleiss_kappa=compute_fleiss_kappa(ratings),
        krippendorff_alpha=compute_krippendorff_alpha(ratings),
        weighted_kappa=average_defined(compute_cohen_kappa(pair, weights) for pair in pairs),
    )


def count_multiply_rated(ratings: Ints) -> int:
    return int(((ratings != MISSING).sum(axis=1) > 1).sum())


def split_annotator_pairs(ratings: Ints) -> list[Ints]:
    """Return each annotator pair's `ratings` of the items both rated, in `combinations` order."""
    return [
        np.column_stack([a, b])[(a != MISSING) & (b != MISSING)]
        for a, b in combinations(ratings.T, 2)
    ]


# Cohen (1960), "A coefficient of agreement for nominal scales", and (1968), "Weighted kappa".
def compute_cohen_kappa(pair: Ints, weights: PairWeights | None = None) -> float | None:
    """Return Cohen's kappa of `pair`, or the weighted kappa if `weights` is given."""
    if not len(pair):
        return None
    size = int(pair.max()) + 1
    left, right = (np.bincount(column, minlength=size) / len(pair) for column in pair.T)
    observed, expected = (pair[:, 0] == pair[:, 1]).mean(), float(left @ right)
    if weights:
        keys, counts = np.unique(np.sort(pair) @ np.array([size, 1], np.int64), return_counts=True)
        proportions = dict(zip(keys.tolist(), counts / len(pair), strict=True))
        for (i, j), weight in weights.items():
            if max(i, j) < size:
                observed += weight * proportions.get(min(i, j) * size + max(i, j), 0)
                expected += weight * (left[i] * right[j] + left[j] * right[i])
    return _correct_for_chance(observed, expected)


# Fleiss (1971), "Measuring nominal scale agreement among many raters".
def compute_fleiss_kappa(ratings: Ints) -> float | None:
    """Return Fleiss's kappa over the rows of `ratings` that have no MISSING."""
    complete = ratings[(ratings != MISSING).all(axis=1)]
    if not len(complete):
        return None
    proportions = np.bincount(complete.ravel()) / complete.size
    observed = _count_agreeing_pairs(complete).mean() / (ratings.shape[1] * (ratings.shape[1] - 1))
    return _correct_for_chance(observed, proportions @ proportions)


# Krippendorff (1980), "Content Analysis: An Introduction to Its Methodology".
def compute_krippendorff_alpha(ratings: Ints) -> float | None:
    """Return the nominal alpha over the rows of `ratings` that have two or more ratings."""
    rater_counts = (ratings != MISSING).sum(axis=1)
    pairable, rater_counts = ratings[rater_counts > 1], rater_counts[rater_counts > 1]
    if not len(pairable):
        return None
    counts = np.bincount(pairable[pairable != MISSING]).astype(np.float64)
    total = counts.sum()
    observed = (_count_agreeing_pairs(pairable) / (rater_counts - 1)).sum() / total
    return _correct_for_chance(observed, counts @ (counts - 1) / (total * (total - 1)))


def compute_dice(pair: Ints) -> float | None:
    """Return the Dice coefficient (F1) between the two binary columns of `pair`."""
    return float(2 * pair.all(axis=1).sum() / pair.sum()) if pair.any() else None


def average_defined(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None


def _count_agreeing_pairs(ratings: Ints) -> Array:
    """Return, for each item, the number of ordered annotator pairs with equal `ratings`."""
    return 2 * np.sum([(a == b) & (a != MISSING) for a, b in combinations(ratings.T, 2)], axis=0)


def _correct_for_chance(observed: float, expected: float) -> float | None:
    return None if expected > 1 - 1e-12 else float((observed - expected) / (1 - expected))
