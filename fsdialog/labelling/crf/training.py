"""Training of the labelling CRF on folds of a corpus, and calibration on the held-out units."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Array, Bools, Ints, Keys, collect_ints, compute_group_ids, find_indices
from fsdialog.batch.splits import assign_folds
from fsdialog.batch.tokens import BoundaryConstraint
from fsdialog.batch.units import Units
from fsdialog.labelling.crf.features import FeatureTemplate, FeatureVocabulary
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.encoder import Encoder, LayerWidths
from fsdialog.nn.lattice import decode_minimum_bayes_risk
from fsdialog.nn.semi_markov import (
    SEGMENT_COST,
    Hyperparameters,
    compute_lattice,
    find_supervised_units,
    interpolate_by_size,
    train_encoder,
)
from fsdialog.threads import map_ordered

# By template: values for a small and for a large corpus. The defaults are 1 and 0.
MIN_COUNTS: dict[int, tuple[int, int]] = {
    **dict.fromkeys(
        [
            FeatureTemplate.WORD,
            FeatureTemplate.SUFFIX,
            FeatureTemplate.PREFIX,
            FeatureTemplate.PUNCTUATION,
        ],
        (1, 2),
    ),
    FeatureTemplate.BIGRAM: (1, 4),
    FeatureTemplate.TRIGRAM: (2, 10),
}
DROPOUT_RATES = {
    **dict.fromkeys(
        [FeatureTemplate.WORD, FeatureTemplate.SUFFIX, FeatureTemplate.PREFIX], (0.2, 0.05)
    ),
    **dict.fromkeys([FeatureTemplate.BIGRAM, FeatureTemplate.TRIGRAM], (0.5, 0.3)),
}
PROSODY_DROPOUT = 0.1
RANDOM_ROW_COUNT = 500  # A template's most frequent features, which get random initial embeddings.

TARGET_FOLD_UNITS = 20_000
MIN_FOLDS, MAX_HELD_OUT_FOLDS = 4, 2
MIN_DIALOGUES, BLOCK_UNITS = 8, 100  # With fewer dialogues, folds are made of blocks of turns.
MAX_DISCARDED_PROPORTION = 0.03  # Holding out less than this does not justify another training.


class FittedCrf(NamedTuple):
    """A trained encoder, the embedding rows of all units, and the mask of its held-out units."""

    vocabulary: FeatureVocabulary
    encoder: Encoder
    rows: Ints
    is_held_out: Bools


def fit_folds(units: Units, keys: Sequence[Keys], seed: int, threads: int) -> list[FittedCrf]:
    """Train one CRF per held-out fold of `units`, then one on all data unless the fold is tiny.

    The last CRF returned is the final model.
    """
    dialogue_ids = compute_group_ids(find_indices(units.dialogue_starts))
    is_supervised = find_supervised_units(units)
    is_labelled = (np.bincount(dialogue_ids, is_supervised) > 0)[dialogue_ids]
    folds = [fold for fold in _select_folds(units, is_labelled) if (is_supervised & ~fold).any()]
    if len(folds) != 1 or folds[0].sum() > MAX_DISCARDED_PROPORTION * is_labelled.sum():
        folds.append(np.zeros_like(is_labelled))
    fits: list[FittedCrf] = []
    for group in batched(folds, threads, strict=False):  # The last group shares the spare threads.
        fit = partial(_fit_crf, units, keys, is_labelled, seed=seed, threads=threads // len(group))
        fits += map_ordered(fit, group, len(group))
    return fits


def fit_calibration(
    units: Units, fits: Sequence[FittedCrf], *, predicts_spans: bool
) -> Calibration:
    """Fit a calibration to the predictions of `fits` on their gold-labelled held-out `units`."""
    unlabelled = units.hide_annotation(boundaries=predicts_spans)
    boundary_counts = np.cumsum(units.edges == BoundaryConstraint.BOUNDARY)
    is_single_act = units.allowed.sum(axis=1) == 1
    probabilities: list[Array] = [np.zeros(0)]
    outcomes: list[Array] = [np.zeros(0, bool)]
    for fit in fits:
        lattice = compute_lattice(fit.encoder, unlabelled, fit.rows, is_included=fit.is_held_out)
        _, start, stop, acts, probability = decode_minimum_bayes_risk(
            lattice, find_indices(units.turn_starts), SEGMENT_COST
        )
        masks = units.masks[start]
        is_correct = (
            (units.edges[start] == BoundaryConstraint.BOUNDARY)
            & (units.edges[stop] == BoundaryConstraint.BOUNDARY)
            & (boundary_counts[stop] - boundary_counts[start] == 1)
            & (units.allowed[masks, acts] > 0)
        )
        has_gold = (
            (masks > 0) & is_single_act[masks] & (units.edges[start + 1] != BoundaryConstraint.FREE)
        )
        probabilities.append(probability[has_gold])
        outcomes.append(is_correct[has_gold])
    return Calibration.fit(np.concatenate(probabilities), np.concatenate(outcomes))


def _select_folds(units: Units, is_labelled: Bools) -> list[Bools]:
    """Return masks of one or two held-out folds of `units`, or none for too few labels."""
    offsets = find_indices(units.dialogue_starts)
    if np.count_nonzero(is_labelled[offsets[:-1]]) < MIN_DIALOGUES:
        turn_offsets = find_indices(units.turn_starts)
        positions = np.append(np.arange(0, len(units), BLOCK_UNITS), len(units))
        offsets = np.union1d(offsets, turn_offsets[np.searchsorted(turn_offsets, positions)])
    ranks = np.cumsum(is_labelled[offsets[:-1]]) - 1
    if ranks[-1] + 1 < MIN_FOLDS:
        return []
    size = int(is_labelled.sum())
    fold_count = min(max(MIN_FOLDS, size // TARGET_FOLD_UNITS), int(ranks[-1]) + 1)
    folds = assign_folds(ranks.clip(0), fold_count)[compute_group_ids(offsets)]
    count = MAX_HELD_OUT_FOLDS if size < TARGET_FOLD_UNITS * MAX_HELD_OUT_FOLDS else 1
    return [is_labelled & (folds == fold_count - 1 - index) for index in range(count)]


def _fit_crf(
    units: Units,
    keys: Sequence[Keys],
    is_labelled: Bools,
    is_held_out: Bools,
    seed: int,
    threads: int,
) -> FittedCrf:
    """Fit a vocabulary and an encoder to the `units` in `is_labelled & ~is_held_out`."""
    is_included, size = is_labelled & ~is_held_out, int(find_supervised_units(units).sum())
    min_counts = [
        round(interpolate_by_size(size, *MIN_COUNTS.get(template, (1, 1))))
        for template in range(len(keys))
    ]
    template_dropout = np.where(np.arange(len(keys)) < len(FeatureTemplate), 0, PROSODY_DROPOUT)
    for template, rates in DROPOUT_RATES.items():
        template_dropout[template] = interpolate_by_size(size, *rates)

    # An extra column has the punctuation template's keys for text without punctuation.
    unpunctuated = units.turn_starts[1:].astype(np.uint64)
    unpunctuated_columns = collect_ints(range(len(keys)))
    unpunctuated_columns[FeatureTemplate.PUNCTUATION] = len(keys)
    seen = [column if is_included.all() else column[is_included] for column in keys]
    seen[FeatureTemplate.PUNCTUATION] = np.append(
        seen[FeatureTemplate.PUNCTUATION], unpunctuated[is_included]
    )
    vocabulary = FeatureVocabulary.fit(seen, min_counts, threads)
    del seen
    rows = vocabulary.look_up_rows([*keys, unpunctuated], [FeatureTemplate.PUNCTUATION])

    rng = np.random.default_rng(seed)
    widths = LayerWidths(
        embedding=32, recurrent_state=16, hidden=64, segment=64, acts=units.allowed.shape[1]
    )
    random_rows = [
        range(vocabulary.get_row_offset(template), vocabulary.get_row_offset(template + 1))[
            :RANDOM_ROW_COUNT
        ]
        for template in (FeatureTemplate.WORD, FeatureTemplate.PUNCTUATION, FeatureTemplate.SPEAKER)
    ]
    encoder = Encoder.initialise(widths, len(vocabulary), random_rows, rng)
    train_encoder(
        encoder,
        units,
        rows,
        is_included,
        Hyperparameters.from_size(size),
        template_dropout=template_dropout,
        unpunctuated_columns=unpunctuated_columns,
        rng=rng,
        seed=seed,
        threads=threads,
    )
    return FittedCrf(vocabulary, encoder, np.ascontiguousarray(rows[:, :-1]), is_held_out)
