"""Late fusion of several distributions over the act of a segment that is still incomplete."""

import numpy as np

from fsdialog._ext.segmental_incremental import STAGE_COUNT, Source
from fsdialog.arrays import Floats, Ints
from fsdialog.modelfile import ModelComponent, check_array
from fsdialog.nn.linear import log_softmax

# By stage, of a Gaussian prior centred on Source.VOTE. Later stages have correlated examples.
PRIOR_PRECISIONS = (5, 5, 30, 200)
NEWTON_STEPS = 6


class Fusion(ModelComponent):
    """A log-linear combination of act distributions, with weights for each stage.

    score(act) = biases[stage, act] + sum of weights[stage, source] * log P(act | source).
    The stage is a bucket of the segment's current length.
    """

    weights: Floats
    biases: Floats

    def __post_init__(self) -> None:
        check_array("fusion weights", self.weights, np.float32, (STAGE_COUNT, len(Source)))
        check_array("fusion biases", self.biases, np.float32, (STAGE_COUNT, None))

    @classmethod
    def from_source(cls, source: Source, act_count: int) -> Fusion:
        """Return the fusion whose output is the distribution of `source`."""
        weights = np.zeros((STAGE_COUNT, len(Source)), np.float32)
        weights[:, source] = 1
        return cls(weights=weights, biases=np.zeros((STAGE_COUNT, act_count), np.float32))

    @classmethod
    def fit(cls, log_probs: Floats, stages: Ints, targets: Ints) -> Fusion:
        """Fit to held-out `log_probs` [example, source, act], whose gold acts are `targets`."""
        vote = cls.from_source(Source.VOTE, log_probs.shape[2])
        parameters = np.hstack([vote.weights, vote.biases])
        for stage, precision in enumerate(PRIOR_PRECISIONS):
            mask = stages == stage
            parameters[stage] = _fit_stage(
                log_probs[mask], targets[mask], parameters[stage], precision
            )
        weights, biases = np.hsplit(parameters, [len(Source)])
        return cls(weights=weights.copy(), biases=biases.copy())


def _fit_stage(log_probs: Floats, targets: Ints, prior_mean: Floats, precision: float) -> Floats:
    """Return one stage's maximum a posteriori weights and biases, by clipped Newton steps.

    The Hessian is the covariance, under the fused distribution, of the sources' log probabilities
    and the act indicators. scipy.optimize would add its import time to every training.
    """
    source_count, theta = log_probs.shape[1], prior_mean.copy()
    margins = log_probs - log_probs[np.arange(len(targets)), :, targets][:, :, None]
    counts = np.bincount(targets, minlength=margins.shape[2])
    for _ in range(NEWTON_STEPS):
        scores = np.einsum("s,nsa->na", theta[:source_count], margins) + theta[source_count:]
        probs = np.exp(log_softmax(scores))
        weighted = margins * probs[:, None]
        means = np.hstack([np.einsum("nsa->ns", weighted), probs])
        cross, square = weighted.sum(axis=0), np.einsum("nsa,nta->st", weighted, margins)
        hessian = np.block([[square, cross], [cross.T, np.diag(probs.sum(axis=0))]])
        hessian += precision * np.eye(len(theta)) - np.einsum("ni,nj->ij", means, means)
        gradient = means.sum(axis=0) + precision * (theta - prior_mean)
        gradient[source_count:] -= counts
        step = np.linalg.solve(hessian, gradient)
        theta -= step / max(1, np.abs(step).max())
    return theta
