"""Comparison of a predictor's distributions with the observed labels."""

from fsdialog.arrays import Ints
from fsdialog.metrics.prediction import PredictionOutcomes
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.scoring import BatchScorer, PredictionBatch


def compute_outcomes(
    model: Predictor, batch: PredictionBatch, scorer: BatchScorer, rows: Ints
) -> tuple[PredictionOutcomes, PredictionOutcomes]:
    """Return the outcomes of the acts, and of the whole labels, at the labelled `rows`."""
    inventory = model.inventory
    unseen_act_probability = _estimate_unseen_probability(inventory.sum_by_act(inventory.counts))
    unseen_label_probability = _estimate_unseen_probability(inventory.counts)
    acts, labels = [], []
    for chunk in scorer.split_range(len(rows)) or [slice(0)]:
        probs = scorer.predict_labels(batch.create_queries(rows[chunk]))
        act_probs = inventory.sum_by_act(probs)
        acts.append(
            PredictionOutcomes.from_probabilities(
                act_probs, batch.act_ids[rows[chunk]], unseen_act_probability
            )
        )
        labels.append(
            PredictionOutcomes.from_probabilities(
                probs, batch.label_ids[rows[chunk]], unseen_label_probability
            )
        )
    return PredictionOutcomes.concatenate_batches(acts), PredictionOutcomes.concatenate_batches(
        labels
    )


def _estimate_unseen_probability(counts: Ints) -> float:
    """Return the Good-Turing probability of an unseen class from `counts`, smoothed to (0, 0.5].

    Good (1953), "The population frequencies of species and the estimation of population
    parameters".
    """
    return float(((counts == 1).sum() + 1) / (counts.sum() + len(counts) + 2))
