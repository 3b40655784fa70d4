"""Word-by-word decoding of the segmental CRF, and fitting of its fusion on held-out units."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fsdialog._ext.segmental_incremental import IncrementalDecoder, Source
from fsdialog.arrays import Bools, Floats, Ints, find_indices
from fsdialog.batch.tokens import TokenBatch
from fsdialog.batch.units import Units
from fsdialog.batch.word_features import hash_spelling
from fsdialog.labelling.crf.features import FeatureVocabulary
from fsdialog.labelling.crf.fusion import Fusion
from fsdialog.labelling.crf.training import FittedCrf
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.encoder import Encoder
from fsdialog.nn.semi_markov import (
    DECODING_BEAM,
    SEGMENT_COST,
    Hyperparameters,
    find_supervised_units,
)

TRAINED_PER_REPLAYED_UNIT = 300  # Keeps the replay a small proportion of the training time.
MAX_REPLAYED_UNITS = 8_000
RUN_UNITS = 60  # Units are replayed in runs of this length, sampled evenly from a fold.


class DecoderSettings(NamedTuple):
    """Settings of the incremental decoder.

    Attributes
    ----------
    window
        The number of most recent units that are re-encoded after each word.
    placeholder_count, remaining_count
        The number of unknown words appended to an unfinished turn, and of words assumed after them.
    lag
        A segment is finalised when this many units follow it.
    """

    window: int = 5
    placeholder_count: int = 3
    remaining_count: int = 3
    lag: int = 8
    beam: float = DECODING_BEAM
    segment_cost: float = SEGMENT_COST


DECODER_SETTINGS = DecoderSettings()


def create_decoder(
    encoder: Encoder, vocabulary: FeatureVocabulary, fusion: Fusion, calibration: Calibration
) -> IncrementalDecoder:
    """Return an incremental decoder over `encoder` and `vocabulary`, in its initial state."""
    arrays = encoder.aligned_arrays
    return IncrementalDecoder(arrays, vocabulary.hash_table, fusion, calibration, DECODER_SETTINGS)


def fit_fusion(
    batch: TokenBatch, turn_roles: Ints, units: Units, fits: Sequence[FittedCrf], trained_count: int
) -> Fusion:
    """Fit the fusion by decoding a sample of the held-out units of `fits` incrementally.

    The sample grows with `trained_count`, the number of CRFs that were trained on `units`.
    """
    act_count = int(units.allowed[0].sum())
    vote = Fusion.from_source(Source.VOTE, act_count)
    epochs = Hyperparameters.from_size(int(find_supervised_units(units).sum())).epochs
    budget = min(
        MAX_REPLAYED_UNITS, epochs * len(units) * trained_count / TRAINED_PER_REPLAYED_UNIT
    )
    examples = [
        (log_probs, stage, act)
        for fit in fits
        for run in _sample_runs(units, fit.is_held_out, budget / len(fits))
        for log_probs, stage, act in _replay_run(
            create_decoder(fit.encoder, fit.vocabulary, vote, Calibration()),
            batch,
            turn_roles,
            units,
            run,
        )
        if 0 <= act < act_count
    ]
    return Fusion.fit(*map(np.array, zip(*examples, strict=True))) if examples else vote


def _sample_runs(units: Units, fold: Bools, budget: float) -> Iterator[range]:
    """Yield runs of `units` in `fold`, with a total length of about `budget`.

    Each run starts at a turn boundary and is within one dialogue.
    """
    turn_starts = find_indices(units.turn_starts[:-1] & fold)
    indices = np.linspace(0, len(turn_starts), int(budget / RUN_UNITS) + 1, endpoint=False)
    starts = np.unique(turn_starts[indices.astype(int)]).tolist()
    for start, next_start in zip(starts, [*starts[1:], len(units)], strict=True):
        stop = min(start + RUN_UNITS, next_start)
        is_outside = ~fold[start + 1 : stop] | (units.dialogue_starts[start + 1 : stop] > 0)
        yield range(start, start + 1 + int(np.append(is_outside, True).argmax()))


def _replay_run(
    decoder: IncrementalDecoder, batch: TokenBatch, turn_roles: Ints, units: Units, run: range
) -> Iterator[tuple[Floats, int, int]]:
    """Decode `run`, yielding (log probabilities [source, act], stage, gold act) per unit."""
    tokens = batch.tokens
    for unit in run:
        if units.turn_starts[unit]:
            decoder.decode(True)
            decoder.start_turn(turn_roles[units.turn_ids[unit]], units.boundary_levels[unit])
        start = units.token_offsets[unit]
        for token in range(start, units.token_offsets[unit + 1]):
            keys = hash_spelling(tokens.spellings[tokens.spelling_ids[token]])
            decoder.append_token(
                keys, tokens.is_word[token], batch.token_categories[token], token == start
            )
        decoder.decode(False)
        yield decoder.source_log_probs.copy(), decoder.stage, units.masks[unit] - 1
