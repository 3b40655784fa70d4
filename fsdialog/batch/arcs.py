"""The output of a labelling method for a `TokenBatch`, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Array, Doubles, Ints
from fsdialog.corpus import Label

SPANLESS = -1  # The `start` and `stop` of an arc whose label applies to its turn without a span.


class Arcs(NamedTuple):
    """Labelled token spans `start:stop`, one per row. Turn and token indices are the batch's."""

    turn: Ints
    start: Ints
    stop: Ints
    label: Ints
    probability: Doubles

    @classmethod
    def create_empty(cls) -> Arcs:
        indices = np.zeros(0, np.int32)
        return cls(indices, indices, indices, indices, np.zeros(0))

    def take(self, selection: Array) -> Arcs:
        """Return the rows in `selection`, which is an index array or a Boolean mask."""
        return Arcs._make([column[selection] for column in self])


class NbestPaths(NamedTuple):
    """The n-best labellings of whole turns, sorted by turn and then by descending probability.

    Path `p` has `probability[p]` and the arcs `offsets[p]:offsets[p + 1]`, at least one.
    """

    offsets: Ints
    probability: Doubles
    arcs: Arcs


class ValueSpans(NamedTuple):
    """Token spans `start:stop`, each with the case that it fills."""

    start: Ints
    stop: Ints
    cases: Sequence[str]


@dataclass(frozen=True)
class DecoderOutput:
    """The result of `Labeller.decode`.

    Attributes
    ----------
    labels : the labels that `Arcs.label` indexes.
    best : the predicted segments, sorted by turn and then by position. A given segment appears
        with exactly its tokens, or not at all.
    alternatives : the n-best paths, if they were requested.
    values : the values of cases, if the model tags them.
    """

    labels: Sequence[Label]
    best: Arcs
    alternatives: NbestPaths | None = None
    values: ValueSpans | None = None
