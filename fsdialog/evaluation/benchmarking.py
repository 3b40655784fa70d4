"""Training and scoring of several methods on the same train-test splits."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.evaluation.benchmark_report import CurvePoint, LearningCurve, MethodResult
from fsdialog.evaluation.folds import TrainTestSplit
from fsdialog.metrics.bootstrap import (
    Estimate,
    RatioStatistic,
    estimate_difference,
    estimate_intervals,
    merge_statistics,
)
from fsdialog.modelfile import Model

log = logging.getLogger(__name__)

TrainFunction = Callable[[list[Dialogue]], Model]
ScoreFunction = Callable[[Model, list[Dialogue]], dict[str, RatioStatistic]]

CURVE_HALVINGS = 3


class MethodTrial(NamedTuple):
    """One method's statistics, pooled over the splits, and its mean resource usage per split."""

    statistics: dict[str, RatioStatistic]
    train_dialogues: float
    train_seconds: float
    test_seconds: float
    model_bytes: float

    @property
    def loss(self) -> RatioStatistic:
        """The ranking metric, which is the first statistic, negated if higher is better."""
        metric = next(iter(self.statistics.values()))
        return (
            metric if metric.lower_is_better else metric._replace(scale=lambda x: -metric.scale(x))
        )


def run_trials(
    trainers: Mapping[str, TrainFunction], score: ScoreFunction, splits: Sequence[TrainTestSplit]
) -> tuple[dict[str, MethodTrial], dict[str, str]]:
    """Run `trainers` on `splits`. Return the ranked trials, and each failed method's error."""
    trials, errors = {}, {}
    for method, trainer in trainers.items():
        log.info("benchmarking %s", method)
        try:
            trials[method] = _run_trial(trainer, score, splits)
        except InputError as error:
            errors[method] = str(error)
    if not trials:
        raise InputError(next(iter(errors.values())))
    return dict(sorted(trials.items(), key=lambda item: item[1].loss.value)), errors


def summarise_trials(trials: Mapping[str, MethodTrial], seed: int) -> dict[str, MethodResult]:
    """Return the intervals and pairwise leads of `trials`, which must be sorted best first."""
    ranked = list(trials.items())
    return {
        method: MethodResult(
            scores=estimate_intervals(trial.statistics, seed),
            leads={name: _estimate_lead(trial, worse, seed) for name, worse in ranked[rank:]},
            train_seconds=trial.train_seconds,
            test_seconds=trial.test_seconds,
            model_bytes=round(trial.model_bytes),
        )
        for rank, (method, trial) in enumerate(ranked, 1)
    }


def compute_learning_curve(
    method: str,
    full_trial: MethodTrial,
    trainer: TrainFunction,
    score: ScoreFunction,
    splits: Sequence[TrainTestSplit],
    seed: int,
) -> LearningCurve:
    """Score `method` as the training sets of `splits` are halved, up to CURVE_HALVINGS times."""
    log.info("computing the learning curve of %s", method)
    rng = np.random.default_rng(seed)
    shuffled = [([train[i] for i in rng.permutation(len(train))], test) for train, test in splits]
    trials = [full_trial]
    with suppress(InputError):  # The training set has become too small for this method.
        for halvings in range(1, CURVE_HALVINGS + 1):
            subsets = [
                TrainTestSplit(train[: len(train) >> halvings], test) for train, test in shuffled
            ]
            trials.append(_run_trial(trainer, score, subsets))
    return LearningCurve(
        method=method,
        points=[
            CurvePoint(round(trial.train_dialogues), estimate_intervals(trial.statistics, seed))
            for trial in reversed(trials)
        ],
        last_gain=_estimate_lead(full_trial, trials[1], seed) if len(trials) > 1 else None,
    )


def _run_trial(
    trainer: TrainFunction, score: ScoreFunction, splits: Sequence[TrainTestSplit]
) -> MethodTrial:
    folds, costs = [], []
    for train, test in splits:
        train_start = perf_counter()
        model = trainer(train)
        test_start = perf_counter()
        folds.append(score(model, test))
        seconds = test_start - train_start, perf_counter() - test_start
        costs.append((len(train), *seconds, len(model.to_bytes())))
    pooled = {
        name: s
        for name, s in merge_statistics(folds, np.concatenate).items()
        if s.denominators.any()
    }
    if not pooled:
        raise InputError(
            "the test dialogues have no gold labels to score; add manual labels to them"
        )
    return MethodTrial(pooled, *np.mean(costs, axis=0).tolist())


def _estimate_lead(trial: MethodTrial, baseline: MethodTrial, seed: int) -> Estimate:
    return estimate_difference(baseline.loss, trial.loss, seed)
