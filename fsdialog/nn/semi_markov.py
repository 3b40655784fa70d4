"""Training and inference of the neural semi-Markov CRF. ext/semimarkov.pxd has the algorithms."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from fsdialog._ext.segmental_decoding import compute_posteriors
from fsdialog._ext.segmental_training import CrfTrainer
from fsdialog.arrays import Bools, Doubles, Floats, Ints, find_indices
from fsdialog.batch.arcs import Arcs
from fsdialog.batch.tokens import BoundaryConstraint
from fsdialog.batch.units import Units
from fsdialog.nn.encoder import Encoder
from fsdialog.threads import map_ordered

DECODING_BEAM = 3.5  # In nats, relative to the boundary classifier's own segmentation.
SEGMENT_COST = 0.1  # Without it, minimum Bayes risk decoding oversegments.
CHUNK_UNITS = 2048  # A longer dialogue is decoded in chunks of whole turns, about this long.
MIN_STEPS = 200
WARM_UP_STEPS = 30
DECAY_START = 0.3  # The proportion of the steps after which the learning rate decays.


class Hyperparameters(NamedTuple):
    """Training settings of the CRF.

    Attributes
    ----------
    shard_count, shard_units
        A step has `shard_count` shards of about `shard_units` units. A thread takes whole shards.
    learning_rate, embedding_learning_rate
        Of Adam for the dense weights, and of Adagrad for the embeddings.
    initial_accumulator
        Adagrad's initial sum of squares, which keeps a rare feature from fitting its one example.
    perturbation_size
        The root mean square of the adversarial perturbation.
    unpunctuated_rate
        The proportion of shards whose punctuation is dropped, as in speech recogniser output.
    """

    epochs: float
    shard_count: int
    shard_units: int
    dropout: float
    learning_rate: float
    embedding_learning_rate: float
    weight_decay: float
    initial_accumulator: float
    perturbation_size: float
    beam: float = 2.5
    unpunctuated_rate: float = 0.15

    @classmethod
    def from_size(cls, unit_count: int) -> Hyperparameters:
        """Return the settings for `unit_count` supervised units, regularising small sets more."""
        return cls(
            epochs=interpolate_by_size(unit_count, 35, 4),
            shard_count=2 ** round(np.log2(interpolate_by_size(unit_count, 2, 8))),
            shard_units=round(interpolate_by_size(unit_count, 128, 256)),
            dropout=interpolate_by_size(unit_count, 0.125, 0.1),
            learning_rate=interpolate_by_size(unit_count, 0.007, 0.004),
            embedding_learning_rate=interpolate_by_size(unit_count, 0.2, 0.4),
            weight_decay=interpolate_by_size(unit_count, 0.3, 0.1),
            initial_accumulator=interpolate_by_size(unit_count, 0.01, 0.3),
            perturbation_size=float(np.interp(np.log10(unit_count), [3.3, 4, 6.1], [0.1, 0.2, 0])),
        )


def interpolate_by_size(unit_count: int, small: float, large: float) -> float:
    """Interpolate log-linearly from `small` at 5,000 units to `large` at 1.3 million."""
    return small * (large / small) ** float(np.interp(np.log10(unit_count), [3.7, 6.1], [0, 1]))


def find_supervised_units(units: Units) -> Bools:
    """Return a mask of the `units` with a constrained act or a forbidden following boundary."""
    return (units.masks > 0) | (units.edges[1:] == BoundaryConstraint.JOINED)


def train_encoder(
    encoder: Encoder,
    units: Units,
    rows: Ints,
    is_included: Bools,
    hyperparameters: Hyperparameters,
    *,
    template_dropout: Doubles,
    unpunctuated_columns: Ints,
    dense_inputs: Floats | None = None,
    rng: np.random.Generator,
    seed: int,
    threads: int,
) -> None:
    """Train `encoder` in place, maximising the marginal likelihood of the annotation of `units`.

    Parameters
    ----------
    rows, dense_inputs
        The inputs of each unit, as in `Encoder.pack_inputs`.
    is_included
        By unit: whether to train on it. Must be constant within a turn.
    template_dropout, unpunctuated_columns
        By feature template: its dropout rate, and the column of `rows` that replaces its own where
        punctuation is dropped. Templates must not share embedding rows.
    rng, seed
        `rng` shuffles the shards, and `seed` fixes the dropout.
    """
    schedule = _build_schedule(units, is_included, hyperparameters, rng)
    # Linear warm-up, a plateau, then linear decay to 0.
    steps, step_count = np.arange(len(schedule)), len(schedule)
    decay = (1 - steps / step_count) / (1 - DECAY_START)
    rate_factors = np.minimum((steps + 1) / WARM_UP_STEPS, decay).clip(max=1).astype(np.float32)
    threads = min(threads, hyperparameters.shard_count)
    trainer = CrfTrainer(
        astuple(encoder),
        encoder.pack_inputs(units, rows, dense_inputs),
        units.dialogue_starts,
        unpunctuated_columns,
        template_dropout,
        schedule,
        rate_factors,
        hyperparameters,
        seed,
        threads,
    )
    list(map_ordered(lambda i: trainer.run_steps(i, 0, step_count), range(threads), threads))


def compute_lattice(
    encoder: Encoder,
    units: Units,
    rows: Ints,
    *,
    dense_inputs: Floats | None = None,
    is_included: Bools | None = None,
    acts_per_arc: int = 1,
    beam: float = DECODING_BEAM,
) -> Arcs:
    """Return the arcs over `units` within `beam`, with their marginals from forward-backward.

    An arc is repeated for each of its `acts_per_arc` most probable acts. The other parameters are
    as in `train_encoder`.
    """
    inputs = encoder.pack_inputs(units, rows, dense_inputs)
    start, stop, acts, probability = compute_posteriors(
        encoder.aligned_arrays, inputs, _split_chunks(units, is_included), beam, acts_per_arc
    )
    return Arcs(units.turn_ids[start], start, stop, acts, probability.astype(np.float64))


def _build_schedule(
    units: Units, is_included: Bools, hyperparameters: Hyperparameters, rng: np.random.Generator
) -> Ints:
    """Return shard ranges [step, shard, (start, stop)], resplitting `units` in each epoch."""
    shard_count, shard_units = hyperparameters.shard_count, hyperparameters.shard_units
    boundaries = find_indices(units.edges == BoundaryConstraint.BOUNDARY)
    subset_bounds = find_indices(np.diff(is_included, prepend=False, append=False))
    supervised_counts = np.append(0, np.cumsum(find_supervised_units(units) & is_included))

    def sample_epoch() -> Ints:
        positions = np.arange(rng.integers(shard_units), len(units), shard_units)
        cuts = np.union1d(boundaries[np.searchsorted(boundaries, positions)], subset_bounds)
        shards = np.stack([cuts[:-1], cuts[1:]], axis=1)
        return rng.permutation(shards[np.diff(supervised_counts[cuts]) > 0])

    epochs = [sample_epoch()]
    step_count = max(round(hyperparameters.epochs * len(epochs[0]) / shard_count), MIN_STEPS)
    while sum(map(len, epochs)) < step_count * shard_count:
        epochs.append(sample_epoch())
    return np.concatenate(epochs)[: step_count * shard_count].reshape(step_count, -1, 2)


def _split_chunks(units: Units, is_included: Bools | None) -> Ints:
    """Return (start, stop) unit ranges of whole turns, independent of dialogue batching."""
    turn_offsets = find_indices(units.turn_starts)
    starts_dialogue = units.dialogue_starts[turn_offsets] > 0
    positions = turn_offsets - np.maximum.accumulate(turn_offsets * starts_dialogue)
    is_cut = starts_dialogue | (np.diff(positions // CHUNK_UNITS, prepend=0) > 0)
    if is_included is not None:
        is_cut |= np.diff(is_included[turn_offsets[:-1]], prepend=False, append=False)
    cuts = turn_offsets[is_cut]
    chunks = np.stack([cuts[:-1], cuts[1:]], axis=1)
    return chunks if is_included is None else chunks[is_included[cuts[:-1]]]
