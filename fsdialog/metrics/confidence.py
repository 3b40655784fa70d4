"""Calibration and ranking metrics for confidence scores."""

import numpy as np

from fsdialog.arrays import Bools, Doubles

BIN_COUNT = 10


# Naeini, Cooper and Hauskrecht (2015), "Obtaining well calibrated probabilities using Bayesian
# binning".
def compute_calibration_error(confidences: Doubles, is_correct: Bools) -> float:
    """Return the expected calibration error over BIN_COUNT bins of equal size."""
    residuals = (confidences - is_correct)[np.argsort(confidences, kind="stable")]
    return float(sum(abs(b.sum()) for b in np.array_split(residuals, BIN_COUNT)) / len(residuals))


def compute_auroc(confidences: Doubles, is_correct: Bools) -> float | None:
    """Return the area under the ROC curve, counting ties as half, or None with only one class."""
    positives, negatives = confidences[is_correct], np.sort(confidences[~is_correct])
    if not (len(positives) and len(negatives)):
        return None
    doubled_ranks = negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
    return float(doubled_ranks.mean() / (2 * len(negatives)))


def compute_bottom_quintile_recall(confidences: Doubles, is_correct: Bools) -> float | None:
    """Return the percentage of the errors that are in the lowest 20% of `confidences`.

    Items tied at the threshold count proportionally. Returns None if there are no errors.
    """
    if is_correct.all():
        return None
    _, ranks, counts = np.unique(confidences, return_inverse=True, return_counts=True)
    weights = ((len(confidences) / 5 - (np.cumsum(counts) - counts)) / counts).clip(0, 1)
    return float(100 * weights[ranks[~is_correct]].mean())
