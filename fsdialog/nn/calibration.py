"""Calibration of probabilities by Platt scaling.

Platt (1999), "Probabilistic outputs for support vector machines and comparisons to regularized
likelihood methods". This uses NumPy only: importing SciPy takes longer than labelling a small file.
"""

import numpy as np

from fsdialog.arrays import Array, Bools, Doubles
from fsdialog.modelfile import ModelComponent, require

PRIOR_PRECISION = 4.0  # Of a Gaussian prior centred on the identity calibration.
MIN_SLOPE = 0.1
NEWTON_STEPS = 30
MAX_PROBABILITY = 1 - 1e-6


class Calibration(ModelComponent):
    """The map logit(output) = slope * logit(input) + shift. The default is the identity."""

    slope: float = 1.0
    shift: float = 0.0

    def __post_init__(self) -> None:
        require(
            0 < self.slope < 30 and abs(self.shift) < 100,
            f"calibration has slope {self.slope} and shift {self.shift}, "
            "expected 0 < slope < 30 and abs(shift) < 100",
        )

    @classmethod
    def fit(cls, probabilities: Array, is_correct: Bools) -> Calibration:
        """Fit to the `probabilities` of held-out predictions, by Newton's method."""
        inputs = np.stack([_compute_logit(probabilities), np.ones(len(is_correct))])
        weights = np.zeros(2)  # The Hessian is largest here, so the steps do not overshoot.
        for _ in range(NEWTON_STEPS):
            fitted = _compute_sigmoid((weights[:, None] * inputs).sum(axis=0))
            penalty = PRIOR_PRECISION * (weights - [1, 0])
            gradient = (inputs * (fitted - is_correct)).sum(axis=1) + penalty
            hessian = np.einsum("in,jn,n->ij", inputs, inputs, fitted * (1 - fitted))
            weights -= np.linalg.solve(hessian + PRIOR_PRECISION * np.eye(2), gradient)
        return cls(slope=max(float(weights[0]), MIN_SLOPE), shift=float(weights[1]))

    def apply(self, probabilities: Array) -> Doubles:
        return _compute_sigmoid(self.slope * _compute_logit(probabilities) + self.shift)

    def apply_ranked(self, probabilities: Doubles) -> Doubles:
        """Calibrate `probabilities` [item, rank], scaling ranks above 0 so rows sum to <= 1."""
        calibrated = self.apply(probabilities)
        remainder, alternatives = 1 - calibrated[:, :1], calibrated[:, 1:]
        alternatives *= probabilities[:, 1:] > 0
        totals = alternatives.sum(axis=1, keepdims=True)
        alternatives *= remainder / np.maximum(totals, remainder + 1e-300)
        return calibrated


def _compute_logit(probabilities: Array) -> Doubles:
    clipped = probabilities.astype(np.float64).clip(1 - MAX_PROBABILITY, MAX_PROBABILITY)
    return np.log(clipped / (1 - clipped))


def _compute_sigmoid(log_odds: Doubles) -> Doubles:
    return (1 + np.tanh(log_odds / 2)) / 2
