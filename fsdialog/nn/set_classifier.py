"""A classifier from sparse features to a distribution over sets of names."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from fsdialog._ext.sets import SetNetwork
from fsdialog.arrays import (
    Floats,
    Ints,
    Keys,
    allocate_aligned_zeros,
    collect_ints,
    compute_offsets,
    find_indices,
)
from fsdialog.batch.hashing import FeatureIndex
from fsdialog.batch.splits import assign_folds
from fsdialog.caching import cached_property
from fsdialog.modelfile import ModelComponent, check_array, require
from fsdialog.nn.linear import SparseExamples
from fsdialog.nn.set_prior import Members, SetPrior
from fsdialog.threads import map_ordered

HIDDEN_WIDTH = 128
MAX_FEATURES, MIN_FEATURE_COUNT = 20_000, 2
LARGE_EXAMPLE_COUNT = 5000  # From this size on, there are fewer folds, and one calibrates.
FOLD_COUNT, LARGE_FOLD_COUNT = 5, 3
STEP_FACTOR = 700  # Training takes STEP_FACTOR * sqrt(example count) steps.
MIN_EPOCHS, MAX_EPOCHS = 3, 60
LEARNING_RATES = 0.035, 0.06, 0.2  # Of the embeddings, the output weights and the hint weights.
ORTHOGRAPHIC_DROPOUT = 0.3


class FeatureBlock(NamedTuple):
    """Unsorted features of one template: example `example_ids[f]` has the feature `keys[f]`.

    `is_orthographic` marks features of case or punctuation, which speech recognisers omit.
    """

    example_ids: Ints
    keys: Keys
    values: Floats | float = 1.0
    dropout: float = 0.0
    is_orthographic: bool = False


class HintBlock(NamedTuple):
    """Evidence of one type that example `example_ids[h]` has the member `members[h]` (-1: none).

    All members share the type's weight, so few examples suffice to estimate it.
    """

    example_ids: Ints
    members: Ints
    values: Floats


class SetInputs(NamedTuple):
    """The inputs of a SetClassifier. `families[example]` selects the example's prior."""

    families: Ints
    features: Sequence[FeatureBlock]
    hints: Sequence[HintBlock] = ()

    def pack_arrays(
        self, rows: list[Ints], member_count: int
    ) -> tuple[Ints, SparseExamples, SparseExamples]:
        """Return (families, features, hints) for the kernel, given each feature block's `rows`."""
        features = [
            (block.example_ids, block_rows, block.values)
            for block, block_rows in zip(self.features, rows, strict=True)
        ]
        hints = [
            (example_ids, np.where(members < 0, -1, hint_type * member_count + members), values)
            for hint_type, (example_ids, members, values) in enumerate(self.hints)
        ]
        count = len(self.families)
        return (
            self.families,
            SparseExamples.from_blocks(count, features),
            SparseExamples.from_blocks(count, hints),
        )


class SetTargets(NamedTuple):
    """Each example's gold set of indices into `names`, and its cross-validation group."""

    names: tuple[str, ...]
    sets: list[Members]
    group_ids: Ints

    @classmethod
    def from_names(cls, name_sets: Sequence[tuple[str, ...]], group_ids: Ints) -> SetTargets:
        distinct = set(name_sets)
        ids = {name: index for index, name in enumerate(sorted(set(chain(*distinct))))}
        members = {names: tuple(sorted({ids[name] for name in names})) for names in distinct}
        return cls(tuple(ids), [members[names] for names in name_sets], group_ids)


class SetClassifier(ModelComponent):
    """A network with one hidden layer that scores each of `names`, and a prior over their sets.

    `embeddings` is [feature, hidden], `output_weights` is [member, hidden], and `hint_weights` is
    [family, hint type] with a last row that all families share. ext/sets.pyx has the equations.
    """

    names: tuple[str, ...]
    index: FeatureIndex
    embeddings: NDArray[np.float16] = field(name="inputs")
    output_weights: Floats = field(name="outputs")
    hint_weights: Floats = field(name="trust")
    prior: SetPrior

    def __post_init__(self) -> None:
        family_count, member_count = self.prior.log_odds.shape
        check_array("set embeddings", self.embeddings, np.float16, (len(self.index), None))
        width = self.embeddings.shape[1]
        check_array("set output_weights", self.output_weights, np.float32, (member_count, width))
        check_array("hint_weights", self.hint_weights, np.float32, (family_count + 1, None))
        require(width and width % 16 == 0, f"hidden width is {width}, expected a multiple of 16")
        require(
            len(self.names) == member_count,
            f"names has {len(self.names)} entries, expected {member_count}",
        )

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats]:
        return self.embeddings.astype(np.float32), self.output_weights, self.hint_weights

    def compute_scores(self, inputs: SetInputs) -> Floats:
        """Return the scores [example, member] of `inputs`, which `prior` normalises."""
        self.prior.check_families(inputs.families)
        type_count = self.hint_weights.shape[1]
        require(
            len(inputs.hints) == type_count,
            f"inputs.hints has {len(inputs.hints)} blocks, expected {type_count}",
        )
        rows = [self.index.look_up_rows(block.keys) for block in inputs.features]
        network = SetNetwork(*self._weights, *inputs.pack_arrays(rows, len(self.names)))
        return network.compute_scores(np.arange(len(inputs.families), dtype=np.int32))

    def get_names(self, members: Members) -> tuple[str, ...]:
        return tuple(self.names[member] for member in members)

    @classmethod
    def train(
        cls,
        inputs: SetInputs,
        targets: SetTargets,
        seed: int,
        threads: int,
        *,
        family_count: int = 1,
        is_first_pass: bool = False,
    ) -> tuple[SetClassifier, Ints, Floats]:
        """Return the classifier, and the indices and cross-validated scores of held-out examples.

        Some target must be non-empty, and the first feature must be a constant. With
        `is_first_pass`, members are independent and every example gets a held-out score.
        """
        names, sets, group_ids = targets
        shape = family_count, len(names)
        prior, nodes = SetPrior.fit(sets, inputs.families, shape, is_joint=not is_first_pass)
        set_offsets = compute_offsets(collect_ints(map(len, sets)))
        target_arrays = set_offsets, collect_ints(chain.from_iterable(sets)), nodes
        index, rows = FeatureIndex.from_key_groups(
            (block.keys for block in inputs.features),
            min(MIN_FEATURE_COUNT, len(sets)),
            MAX_FEATURES,
        )
        input_arrays = inputs.pack_arrays(rows, len(names))
        dropouts = np.zeros(len(index) + 1, np.float32)  # The last entry absorbs the row -1.
        is_orthographic = np.zeros(len(index) + 1, np.uint8)
        for block, block_rows in zip(inputs.features, rows, strict=True):
            dropouts[block_rows], is_orthographic[block_rows] = block.dropout, block.is_orthographic
        bias_row = rows[0][0]
        del rows

        is_large = len(sets) >= LARGE_EXAMPLE_COUNT
        fold_count = LARGE_FOLD_COUNT if is_large else FOLD_COUNT
        has_enough_groups = len(np.unique(group_ids)) >= fold_count
        folds = assign_folds(group_ids if has_enough_groups else range(len(sets)), fold_count)
        epochs = int(np.clip(STEP_FACTOR / np.sqrt(len(sets)), MIN_EPOCHS, MAX_EPOCHS))

        def fit_without_fold(fold: int) -> tuple[tuple[Floats, Floats, Floats], Ints, Floats]:
            """Train without `fold`; return the weights, and that fold's indices and scores."""
            rng = np.random.default_rng([seed, fold])
            embeddings = allocate_aligned_zeros(len(index), HIDDEN_WIDTH)
            embeddings[bias_row] = 1  # Every ReLU starts active.
            output_weights = allocate_aligned_zeros(len(names), HIDDEN_WIDTH)
            output_weights[:] = rng.normal(0, 0.1, output_weights.shape)
            hint_weights = np.zeros((family_count + 1, len(inputs.hints)), np.float32)
            weights = embeddings, output_weights, hint_weights
            network = SetNetwork(*weights, *input_arrays)
            training, held_out = find_indices(folds != fold), find_indices(folds == fold)
            order = np.concatenate([rng.permutation(training) for _ in range(epochs)])
            network.fit(
                prior.create_workspace(), *target_arrays, order, dropouts, is_orthographic,
                ORTHOGRAPHIC_DROPOUT, *LEARNING_RATES, int(rng.integers(2**63)),
            )  # fmt: skip
            return weights, held_out, network.compute_scores(held_out)

        scored_folds = range(1 if is_large and not is_first_pass else fold_count)
        fits = map_ordered(fit_without_fold, [fold_count, *scored_folds], threads)
        weights, held_out, scores = zip(*fits, strict=True)
        embeddings, output_weights, hint_weights = weights[0]
        classifier = cls(
            names=names,
            index=index,
            embeddings=embeddings.astype(np.float16),
            output_weights=output_weights,
            hint_weights=hint_weights,
            prior=prior,
        )
        return classifier, np.concatenate(held_out), np.concatenate(scores)
