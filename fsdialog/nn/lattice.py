"""Decoding of a lattice, which is a list of arcs with posterior probabilities, sorted by start."""

from typing import NamedTuple

import numpy as np

from fsdialog._ext.paths import find_best_paths
from fsdialog.arrays import Doubles, Ints, compute_group_ids, convert_to_ints
from fsdialog.batch.arcs import Arcs, NbestPaths
from fsdialog.batch.tokens import TokenBatch
from fsdialog.nn.calibration import Calibration

MIN_PROBABILITY = 1e-30


class Combinations(NamedTuple):
    """Ranked choices in CSR layout: combination `c` is `offsets[c]:offsets[c + 1]`.

    That range indexes the parallel arrays `items` and `ranks`.
    """

    group_ids: Ints
    probability: Doubles
    offsets: Ints
    items: Ints
    ranks: Ints


def decode_minimum_bayes_risk(lattice: Arcs, turn_offsets: Ints, segment_cost: float) -> Arcs:
    """Return each turn's path in `lattice` that maximises sum(P(arc) - `segment_cost`).

    Goodman (1996), "Parsing algorithms and metrics".
    """
    gains = lattice.probability - segment_cost
    _, _, arc_indices = find_best_paths(turn_offsets, lattice.start, lattice.stop, gains, 1)
    return lattice.take(arc_indices)


def find_most_probable_paths(lattice: Arcs, turn_offsets: Ints, count: int) -> NbestPaths:
    """Return the `count` most probable paths through `lattice` for each turn.

    A path's probability is the product over its arcs of P(arc | a boundary at the arc's start).
    """
    probability = np.maximum(lattice.probability, MIN_PROBABILITY)
    outgoing_mass = np.bincount(lattice.start, probability)[lattice.start]
    starts_turn = lattice.start == turn_offsets[lattice.turn]
    outgoing_mass[starts_turn] = np.maximum(outgoing_mass[starts_turn], 1)
    offsets, log_probs, arc_indices = find_best_paths(
        turn_offsets, lattice.start, lattice.stop, np.log(probability / outgoing_mass), count
    )
    return NbestPaths(offsets, np.exp(log_probs), lattice.take(arc_indices))


def find_best_combinations(group_offsets: Ints, probability: Doubles, count: int) -> Combinations:
    """Return, for each group of items, the `count` most probable choices of one rank per item.

    `probability` is [item, rank]; ranks with probability 0 are excluded. This is a best-path
    search in the lattice that has an arc from `item` to `item + 1` for each rank.
    """
    items, ranks = map(convert_to_ints, np.nonzero(probability))
    offsets, log_probs, arcs = find_best_paths(
        group_offsets, items, items + 1, np.log(probability[items, ranks]), count
    )
    group_ids = compute_group_ids(group_offsets)[items[arcs[offsets[:-1]]]]
    return Combinations(group_ids, np.exp(log_probs), offsets, items[arcs], ranks[arcs])


def calibrate_arcs(
    arcs: Arcs, batch: TokenBatch, predicted_span: Calibration, given_span: Calibration
) -> Arcs:
    """Calibrate `arcs` by `given_span` where `batch` fixes their span, else by `predicted_span`."""
    is_given = np.append(batch.segment_ids >= 0, False)[
        arcs.start
    ]  # A spanless arc has the start -1.
    probability = predicted_span.apply(arcs.probability)
    probability[is_given] = given_span.apply(arcs.probability[is_given])
    return arcs._replace(probability=probability)
