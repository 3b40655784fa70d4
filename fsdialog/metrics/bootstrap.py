"""Ratio statistics over dialogues, and their percentile bootstrap intervals.

Efron (1979), "Bootstrap methods: another look at the jackknife".
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from fsdialog.arrays import Array, Doubles

RESAMPLE_COUNT = 1000
PERCENTILES = (2.5, 97.5)


def convert_to_percent(ratio: Doubles) -> Doubles:
    return 100 * ratio


class RatioStatistic(NamedTuple):
    """The score `scale(numerators.sum() / denominators.sum())`, with one entry for each dialogue.

    `digits` is the number of decimal places to print. A perplexity is
    `RatioStatistic(costs, segment_counts, np.exp, digits=3, lower_is_better=True)`.
    """

    numerators: Array
    denominators: Array
    scale: Callable[[Doubles], Doubles] = convert_to_percent
    digits: int = 1
    lower_is_better: bool = False

    @property
    def value(self) -> float:
        return float(self.scale(self.numerators.sum() / self.denominators.sum()))


class Estimate(msgspec.Struct):
    """A score and its 95% confidence interval. The interval is None for a single dialogue."""

    value: float
    low: float | None = None
    high: float | None = None

    def format_cells(self, digits: int = 1) -> tuple[str, str]:
        interval = "" if self.low is None else f"{self.low:.{digits}f} to {self.high:.{digits}f}"
        return f"{self.value:.{digits}f}", interval

    def format_text(self, digits: int = 1) -> str:
        value, interval = self.format_cells(digits)
        return f"{value} ({interval})" if interval else value


def merge_statistics(
    groups: Sequence[Mapping[str, RatioStatistic]], merge: Callable[[list[Array]], Any]
) -> dict[str, RatioStatistic]:
    """Combine the statistics of each name in `groups`.

    `merge` is `np.concatenate` for disjoint sets of dialogues, and `sum` for the same dialogues.
    """
    return {
        name: statistic._replace(
            numerators=merge([group[name].numerators for group in groups]),
            denominators=merge([group[name].denominators for group in groups]),
        )
        for name, statistic in groups[0].items()
    }


def estimate_intervals(
    statistics: Mapping[str, RatioStatistic], seed: int = 0
) -> dict[str, Estimate]:
    """Return an estimate for each of `statistics` whose denominator is not zero."""
    # Sampling dominates the run time, so statistics over the same dialogues share their resamples.
    groups: defaultdict[bytes, dict[str, RatioStatistic]] = defaultdict(dict)
    for name, statistic in statistics.items():
        if statistic.denominators.any():
            groups[(statistic.denominators != 0).tobytes()][name] = statistic
    estimates = {
        name: _summarise_samples(samples)
        for group in groups.values()
        for name, samples in zip(group, _resample_scores([*group.values()], seed), strict=True)
    }
    return {name: estimates[name] for name in statistics if name in estimates}


# Koehn (2004), "Statistical significance tests for machine translation evaluation".
def estimate_difference(left: RatioStatistic, right: RatioStatistic, seed: int = 0) -> Estimate:
    """Estimate `left - right`, two statistics of the same dialogues, by a paired bootstrap."""
    return _summarise_samples(np.subtract(*_resample_scores([left, right], seed)))


def _resample_scores(statistics: Sequence[RatioStatistic], seed: int) -> list[Doubles]:
    """Return, for each of `statistics`, its value followed by its value on each resample."""
    indices = np.flatnonzero(statistics[0].denominators)
    columns = np.array(
        [[s.numerators[indices], s.denominators[indices]] for s in statistics], np.float64
    )
    size, rng = len(indices), np.random.default_rng(seed)
    sums = [
        columns @ np.bincount(rng.integers(size, size=size), minlength=size)
        for _ in range(RESAMPLE_COUNT if size > 1 else 0)
    ]
    numerators, denominators = np.transpose([columns.sum(axis=-1), *sums])
    return [
        s.scale(ratios) for s, ratios in zip(statistics, numerators / denominators, strict=True)
    ]


def _summarise_samples(samples: Doubles) -> Estimate:
    interval = np.percentile(samples[1:], PERCENTILES).tolist() if len(samples) > 1 else ()
    return Estimate(float(samples[0]), *interval)
