"""Metrics for probabilistic predictions: perplexity and top-k accuracy."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Array, Bools, Doubles, Ints
from fsdialog.metrics.bootstrap import RatioStatistic


class PredictionOutcomes(NamedTuple):
    """Predictions compared with their targets, with one array entry for each event.

    Attributes
    ----------
    costs
        The negative log-probability of the target, in nats.
    ranks
        The 0-based rank of the target, with ties broken by class id. -1 for an unseen class.
    most_probable, confidences
        The most probable class, and its probability.
    """

    costs: Doubles
    ranks: Array
    most_probable: Array
    confidences: Doubles

    @classmethod
    def from_probabilities(
        cls, probs: Doubles, targets: Ints, unseen_prob: float
    ) -> PredictionOutcomes:
        """Score `probs` [event, class], discounted to reserve `unseen_prob` for the target -1."""
        target_probs = probs[np.arange(len(probs)), targets][:, None]
        has_lower_id = np.arange(probs.shape[1]) < targets[:, None]
        ranks = ((probs > target_probs) | ((probs == target_probs) & has_lower_id)).sum(axis=1)
        return cls(
            -np.log(np.where(targets < 0, unseen_prob, (1 - unseen_prob) * target_probs[:, 0])),
            np.where(targets < 0, -1, ranks),
            probs.argmax(axis=1),
            probs.max(axis=1),
        )

    @classmethod
    def concatenate_batches(cls, parts: Iterable[PredictionOutcomes]) -> PredictionOutcomes:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select_rows(self, mask: Bools) -> PredictionOutcomes:
        return PredictionOutcomes(*(column[mask] for column in self))

    def compute_statistics(
        self, dialogue_ids: Array, dialogue_count: int
    ) -> dict[str, RatioStatistic]:
        """Return perplexity and top-1 and top-3 accuracy, summed by the events' `dialogue_ids`."""
        events, costs, top_1, top_3 = (
            np.bincount(dialogue_ids, weights, dialogue_count)
            for weights in (None, self.costs, self.ranks == 0, np.isin(self.ranks, range(3)))
        )
        return {
            "perplexity": RatioStatistic(costs, events, np.exp, digits=3, lower_is_better=True),
            "accuracy": RatioStatistic(top_1, events),
            "top_3": RatioStatistic(top_3, events),
        }
