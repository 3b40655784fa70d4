"""The parameters of the semi-Markov CRF's encoder. ext/scorer.pxd gives the equations."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import field

from fsdialog._ext.segmental_decoding import locate_parameters
from fsdialog.arrays import Array, Floats, Ints, allocate_aligned_zeros
from fsdialog.batch.units import SIMD_WIDTH, Units
from fsdialog.caching import cached_property
from fsdialog.modelfile import ModelComponent, check_array, require

MAX_WIDTH = 1024


class LayerWidths(NamedTuple):
    """The widths of the encoder's layers. `acts` is the number of acts, padded for SIMD."""

    embedding: int
    recurrent_state: int
    hidden: int
    segment: int
    acts: int


class Encoder(ModelComponent):
    """Feature embeddings [row, width], and all other `parameters` as the flat vector `weights`."""

    widths: LayerWidths
    embeddings: Floats = field(name="table")
    weights: Floats

    def __post_init__(self) -> None:
        require(
            all(0 < width <= MAX_WIDTH and width % SIMD_WIDTH == 0 for width in self.widths)
            and self.widths.embedding >= 2 * SIMD_WIDTH,
            f"widths is {tuple(self.widths)}, expected multiples of {SIMD_WIDTH} "
            f"up to {MAX_WIDTH}, "
            f"with an embedding width of at least {2 * SIMD_WIDTH}",
        )
        check_array("embeddings", self.embeddings, np.float32, (None, self.widths.embedding))
        _, size = locate_parameters(self.widths)
        check_array("encoder weights", self.weights, np.float32, (size,))

    @cached_property
    def parameters(self) -> dict[str, Floats]:
        """Writable views of `weights`, by name.

        The affine layers `unit_gates`, `hidden`, `gap_gates`, `segment` and `output` each have a
        `.weight` [input, output] and a `.bias`, as does the classifier `boundary`. `transitions`
        is [speaker changes, previous act, next act].
        """
        return {
            name: self.weights[offset : offset + math.prod(shape)].reshape(shape)
            for name, (offset, shape) in locate_parameters(self.widths)[0].items()
        }

    @cached_property
    def aligned_arrays(self) -> tuple[LayerWidths, Floats, Floats]:
        """Cache-line-aligned copies of the fields, for the decoding kernels."""
        embeddings, weights = (
            allocate_aligned_zeros(*x.shape) for x in (self.embeddings, self.weights)
        )
        embeddings[:], weights[:] = self.embeddings, self.weights
        return self.widths, embeddings, weights

    @classmethod
    def initialise(
        cls,
        widths: LayerWidths,
        row_count: int,
        random_rows: Iterable[range],
        rng: np.random.Generator,
    ) -> Encoder:
        """Return an encoder with random weights, and embeddings that are 0 outside `random_rows`.

        A rare feature should start at 0, which is the embedding of an unseen one.
        """
        encoder = cls(
            widths=widths,
            embeddings=allocate_aligned_zeros(row_count, widths.embedding),
            weights=allocate_aligned_zeros(locate_parameters(widths)[1]),
        )
        parameters = encoder.parameters
        for name, values in parameters.items():
            if name.endswith(".weight"):
                deviation = 0.1 if name == "boundary.weight" else len(values) ** -0.5
                values[:] = rng.normal(0, deviation, values.shape)
        for name in "unit_gates.bias", "gap_gates.bias":  # Time scales from 1 to 20 words.
            parameters[name].reshape(4, -1)[::2] = np.linspace(1, -3, widths.recurrent_state)
        parameters["boundary.bias"][:] = -2
        for rows in random_rows:
            encoder.embeddings[rows] = rng.normal(0, 0.1, (len(rows), widths.embedding))
        return encoder

    def pack_inputs(
        self, units: Units, rows: Ints, dense_inputs: Floats | None = None
    ) -> tuple[Array | None, ...]:
        """Return the arrays that the kernels read for `units`.

        A unit's input is the sum of the embeddings `rows[unit]` (-1 is skipped), plus
        `dense_inputs[unit]` if given, which has the embedding width.
        """
        if dense_inputs is not None:
            shape = len(units), self.widths.embedding
            check_array("dense_inputs", dense_inputs, np.float32, shape)
        constraints = units.masks, units.allowed, units.edges
        return rows, *constraints, units.turn_starts, units.new_speakers, dense_inputs
