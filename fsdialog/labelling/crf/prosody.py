"""Prosodic features from word times, and from numeric user fields of words, such as pitch."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from types import NoneType
from typing import Any

import numpy as np

from fsdialog.arrays import Doubles, Ints, Keys, collect_ints, compute_group_ids, compute_offsets
from fsdialog.batch.tokens import TokenBatch
from fsdialog.batch.units import Units
from fsdialog.corpus import Word

TIMING_MEASURES = ("pause", "duration")
USER_PREFIX = "word:"  # The measure of the user field `x` is named `word:x`.
MAX_USER_MEASURES = 16
MIN_COVERAGE = 0.1  # The proportion of tokens that must have a measure for a model to use it.
MISSING = np.uint64(0)
MAX_MAGNITUDE = 1e30  # Its square is still finite.
PAUSE_BINS = [0.005, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.5]  # In seconds.
Z_SCORE_BINS = [-1.5, -0.8, -0.25, 0.25, 0.8, 1.5]


def find_measures(batch: TokenBatch) -> tuple[str, ...]:
    """Return the prosodic measures that cover at least MIN_COVERAGE of the tokens of `batch`."""
    words = list(chain.from_iterable(turn.words for turn in batch.turns))
    min_count = max(1, MIN_COVERAGE * len(batch.tokens))
    fields = Counter(chain.from_iterable(filter(None, map(attrgetter("extra"), words))))
    names = [name for name, count in fields.items() if count >= min_count]
    counts = Counter(
        {USER_PREFIX + name: np.isfinite(_read_field(words, name)).sum() for name in names}
    )
    timed_count = int(np.isfinite(_read_times(words, "end") - _read_times(words, "start")).sum())
    candidates = dict.fromkeys(TIMING_MEASURES, timed_count) | dict(
        counts.most_common(MAX_USER_MEASURES)
    )
    return tuple(name for name, count in candidates.items() if count >= min_count)


def extract_prosody_keys(batch: TokenBatch, units: Units, measures: Sequence[str]) -> list[Keys]:
    """Return, for each of `measures`, the discretised value of every unit, or MISSING."""
    if not measures:
        return []
    words = list(chain.from_iterable(turn.words for turn in batch.turns))
    turns = compute_group_ids(compute_offsets([2 * len(turn.words) for turn in batch.turns]))
    character_offsets = collect_ints(chain.from_iterable(map(attrgetter("span"), words)))
    start, stop = batch.tokens.count_tokens_before(turns, character_offsets).reshape(-1, 2).T
    unit_ids = compute_group_ids(units.token_offsets)
    word_counts = np.append(0, np.cumsum(batch.tokens.is_word))
    has_word = word_counts[stop] > word_counts[start]
    first_units, last_units = unit_ids[start[has_word]], unit_ids[stop[has_word] - 1]

    def scatter_to_units(values: Doubles, indices: Ints) -> Doubles:
        unit_values = np.full(len(units), np.nan)
        unit_values[indices] = values[has_word]
        return unit_values

    start_times = scatter_to_units(_read_times(words, "start"), first_units)
    end_times = scatter_to_units(_read_times(words, "end"), last_units)

    def compute_keys(measure: str) -> Keys:
        if measure == "pause":
            pauses = np.where(units.turn_starts[1:], np.nan, np.roll(start_times, -1) - end_times)
            return _discretise_values(pauses, PAUSE_BINS)
        if measure == "duration":  # Log seconds per letter.
            letter_counts = (batch.tokens.ends - batch.tokens.starts) * batch.tokens.is_word
            lengths = np.bincount(unit_ids, letter_counts, len(units)) + 2
            values = np.log(np.maximum(end_times - start_times, 0.01) / lengths)
        else:
            word_values = _read_field(words, measure.removeprefix(USER_PREFIX))
            values = scatter_to_units(word_values, last_units)
        bins = _discretise_values(
            _compute_z_scores(values, batch.participant_ids[units.turn_ids]), Z_SCORE_BINS
        )
        previous_bins = np.where(units.turn_starts[:-1], MISSING, np.roll(bins, 1))
        return np.where(bins == MISSING, MISSING, 16 * previous_bins + bins)

    return [compute_keys(measure) for measure in measures]


def _read_times(words: list[Word], attribute: str) -> Doubles:
    """Return the time `attribute` ("start" or "end") of each word, or NaN."""
    return _convert_to_floats(list(map(attrgetter(attribute), words)))


def _read_field(words: list[Word], name: str) -> Doubles:
    """Return the user field `name` of each word, or NaN where it is not a number."""
    values = [word.extra.get(name) if word.extra else None for word in words]
    if set(map(type, values)) - {float, NoneType}:
        values = [value if _is_representable(value) else None for value in values]
    return _convert_to_floats(values)


def _is_representable(value: object) -> bool:
    """Return whether `value` is a number that converts to a float without overflow."""
    if isinstance(value, int):
        return abs(value) < MAX_MAGNITUDE
    return isinstance(value, float | np.number)


def _convert_to_floats(values: list[Any]) -> Doubles:
    """Return `values` as an array, with NaN for None and for magnitudes above MAX_MAGNITUDE."""
    floats = np.array(values, float)
    return np.where(np.abs(floats) < MAX_MAGNITUDE, floats, np.nan)


def _compute_z_scores(values: Doubles, speaker_ids: Ints) -> Doubles:
    """Standardise `values` within each of `speaker_ids`, ignoring NaN."""
    is_present = ~np.isnan(values)
    counts = np.maximum(np.bincount(speaker_ids, is_present), 1)
    means = np.bincount(speaker_ids, np.where(is_present, values, 0)) / counts
    deviations = values - means[speaker_ids]
    variances = np.bincount(speaker_ids, np.where(is_present, deviations**2, 0)) / counts
    return deviations / np.sqrt(variances + 1e-30)[speaker_ids]


def _discretise_values(values: Doubles, bins: list[float]) -> Keys:
    """Return the 1-based index in `bins` of each of `values`, or MISSING for NaN."""
    return np.where(np.isnan(values), 0, np.digitize(values, bins) + 1).astype(np.uint64)
