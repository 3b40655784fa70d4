"""A trivial labelling method with predictable output, for tests of the evaluation code."""

import numpy as np

from fsdialog.arrays import collect_ints, find_indices
from fsdialog.batch.arcs import Arcs, DecoderOutput
from fsdialog.batch.tokens import BoundaryConstraint, TokenBatch
from fsdialog.labelling.labeller import Labeller, TrainingSet


class MajorityLabeller(Labeller):
    """Splits only at required boundaries, and always predicts the most frequent label."""

    method = "majority"

    @classmethod
    def train(cls, dialogues):
        return cls(**TrainingSet.from_dialogues(dialogues, None).build_base_fields())

    def decode(self, batch: TokenBatch, turn_roles, nbest):
        assert not any(s.act for turn in batch.turns for s in turn.segments), (
            "the batch contains gold acts"
        )
        assert not any(turn.values for turn in batch.turns), "the batch contains gold values"
        stops = find_indices(batch.boundary_constraints == BoundaryConstraint.BOUNDARY) + 1
        starts = collect_ints([0, *stops])[:-1]
        label, proportion = self.most_frequent
        arcs = Arcs(
            batch.tokens.text_ids[starts], starts, stops, 0 * stops, np.full(len(stops), proportion)
        )
        return DecoderOutput([label], arcs)
