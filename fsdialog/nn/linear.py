"""A log-linear classifier over sparse features."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from fsdialog._ext import groups
from fsdialog._ext import softmax as kernel
from fsdialog.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    allocate_aligned_zeros,
    compute_offsets,
    convert_to_ints,
    expand_ranges,
    find_indices,
)
from fsdialog.modelfile import ModelComponent, check_array, check_offsets, require

# Early stopping: after this many epochs without this relative decrease of the held-out loss.
MAX_STALLED_EPOCHS, MIN_IMPROVEMENT = 2, 0.001
SCALE_LIMITS = 0.5, 2.0
NEWTON_STEPS = 3


class SparseExamples(NamedTuple):
    """A CSR matrix: example `i` has the feature rows `rows[offsets[i]:offsets[i + 1]]`.

    The row -1 is skipped. `values` is parallel to `rows`, or None if all values are 1.
    """

    offsets: Ints
    rows: Ints
    values: Floats | None = None

    @classmethod
    def from_blocks(
        cls,
        count: int,
        blocks: Iterable[tuple[Array, Ints, Array | float]],
        *,
        has_values: bool = True,
    ) -> SparseExamples:
        """Build `count` examples from unsorted `blocks` of (example ids, rows, values)."""
        columns = [
            (
                convert_to_ints(example_ids),
                convert_to_ints(rows),
                np.ascontiguousarray(values, np.float32),
            )
            for example_ids, rows, values in blocks
        ]
        return cls(*groups.sort_by_group(count, columns, has_values))

    @classmethod
    def concatenate(cls, parts: Sequence[SparseExamples]) -> SparseExamples:
        """Concatenate `parts`, whose `values` must be all arrays or all None."""
        offsets = compute_offsets(np.concatenate([np.diff(part.offsets) for part in parts]))
        values = [part.values for part in parts if part.values is not None]
        rows = np.concatenate([part.rows for part in parts])
        return cls(offsets, rows, np.concatenate(values) if values else None)

    def take(self, indices: Ints) -> SparseExamples:
        """Return the examples at `indices`."""
        _, entries = expand_ranges(self.offsets[indices], self.offsets[indices + 1])
        values = None if self.values is None else self.values[entries]
        return SparseExamples(
            compute_offsets(np.diff(self.offsets)[indices]), self.rows[entries], values
        )


class ClassComposition(ModelComponent):
    """Classes that share weight columns, so that rare classes generalise from frequent ones.

    The score of class `c` is its log prior plus the scores of `columns[offsets[c]:offsets[c + 1]]`.
    """

    offsets: Ints
    columns: Ints
    log_priors: Floats

    def __post_init__(self) -> None:
        check_array("class log_priors", self.log_priors, np.float32, (None,))
        check_array("class columns", self.columns, np.int32, (None,), range(2**31))
        check_offsets("class offsets", self.offsets, len(self.log_priors), len(self.columns))
        require(len(self.columns), "class columns is empty, expected at least 1 column")


class SoftmaxClassifier(ModelComponent):
    """Multinomial logistic regression, with `weights` [feature, column].

    Without a `composition`, each column is a class. There is no bias term: give every example one
    constant feature.
    """

    weights: Floats
    composition: ClassComposition | None = None

    def __post_init__(self) -> None:
        check_array("softmax weights", self.weights, np.float32, (None, None))
        width = self.weights.shape[1]
        min_width = int(self.composition.columns.max()) + 1 if self.composition else 1
        require(width >= min_width, f"softmax weights has {width} columns, expected >= {min_width}")

    @property
    def class_count(self) -> int:
        return len(self.composition.log_priors) if self.composition else self.weights.shape[1]

    @property
    def _log_priors(self) -> Floats | float:
        return self.composition.log_priors if self.composition else 0.0

    def compute_scores(self, examples: SparseExamples) -> Floats:
        """Return unnormalised scores [example, class] for `examples`, without the log priors."""
        _check_rows(examples, len(self.weights))
        scores = kernel.compute_scores(self.weights, *examples)
        if self.composition is None:
            return scores
        offsets, columns = self.composition.offsets, self.composition.columns
        class_scores = kernel.compute_scores(np.ascontiguousarray(scores.T), offsets, columns, None)
        return np.ascontiguousarray(class_scores.T)

    def predict_log_probs(self, examples: SparseExamples) -> Floats:
        """Return log P(class | example) as [example, class]."""
        return log_softmax(self.compute_scores(examples) + self._log_priors)

    @classmethod
    def train(
        cls,
        examples: SparseExamples,
        targets: Ints,
        shape: tuple[int, int],
        *,
        composition: ClassComposition | None = None,
        held_out: Bools | None = None,
        epochs: int = 10,
        learning_rate: float = 0.1,
        initial_accumulator: float = 0.01,
        dropout: float = 0.2,
        seed: int = 0,
    ) -> SoftmaxClassifier:
        """Fit weights of `shape` by Adagrad with feature `dropout`, averaged over the last epoch.

        Examples whose target is -1 are ignored. Given a `held_out` mask, a first run without those
        examples selects the number of epochs, up to `epochs`, and the temperature; a second run
        then uses all examples. A larger `initial_accumulator` slows the updates of rare features.
        """
        row_count, width = shape
        class_count = len(composition.log_priors) if composition else width
        _check_rows(examples, row_count)
        check_array(
            "targets", targets, np.int32, (len(examples.offsets) - 1,), range(-1, class_count)
        )

        def iterate_epochs(is_included: Bools) -> Iterator[SoftmaxClassifier]:
            """Yield the averaged model after each epoch over `is_included`, indefinitely."""
            state = allocate_aligned_zeros(3, row_count, width + -width % kernel.BLOCK_SIZE)
            weights, accumulators, corrections = state
            accumulators += initial_accumulator
            rng = np.random.default_rng(seed)
            while True:
                order = rng.permutation(find_indices(is_included))
                kernel.train_epoch(
                    weights, accumulators, corrections, class_count, *examples, targets,
                    order, learning_rate, dropout, int(rng.integers(2**63)), composition,
                )  # fmt: skip
                averaged = weights[:, :width] - corrections[:, :width]
                yield cls(weights=averaged, composition=composition)
                corrections.fill(0)

        is_labelled, scale = targets >= 0, 1.0
        if held_out is not None and 0 < held_out[is_labelled].sum() < is_labelled.sum():
            validation = find_indices(is_labelled & held_out)
            models = islice(iterate_epochs(is_labelled & ~held_out), epochs)
            epochs, scale = _select_epoch(models, examples.take(validation), targets[validation])
        model = next(islice(iterate_epochs(is_labelled), epochs - 1, None))
        return cls(weights=model.weights * np.float32(scale), composition=composition)


def log_softmax(scores: Array) -> Floats:
    """Return the row-wise log-softmax of `scores`, without the cost of importing SciPy."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _check_rows(examples: SparseExamples, row_count: int) -> None:
    max_row = examples.rows.max(initial=-1)
    require(max_row < row_count, f"examples has the row index {max_row}, expected < {row_count}")


def _select_epoch(
    models: Iterator[SoftmaxClassifier], examples: SparseExamples, targets: Ints
) -> tuple[int, float]:
    """Return the epoch count and weight scale that minimise the validation loss of `models`."""
    best_loss, best_epoch, best_scale = np.inf, 1, 1.0
    for epoch, model in enumerate(models, 1):
        loss, scale = _fit_scale(model.compute_scores(examples), model._log_priors, targets)
        if loss < best_loss * (1 - MIN_IMPROVEMENT):
            best_loss, best_epoch, best_scale = loss, epoch, scale
        elif epoch >= best_epoch + MAX_STALLED_EPOCHS:
            break
    return best_epoch, best_scale


def _fit_scale(scores: Floats, log_priors: Floats | float, targets: Ints) -> tuple[float, float]:
    """Return (mean log loss, scale) after optimising the scale of `scores` by Newton's method.

    This is temperature scaling: Guo, Pleiss, Sun and Weinberger (2017), "On calibration of modern
    neural networks". The loss's derivatives are the mean and the variance of the margins.
    """
    indices, scale, iterates = np.arange(len(targets)), 1.0, []
    margins = scores - scores[indices, targets][:, None]
    for _ in range(NEWTON_STEPS):
        log_probs = log_softmax(scale * margins + log_priors)
        iterates.append((-float(log_probs[indices, targets].mean()), scale))
        weighted = np.exp(log_probs) * margins
        means = weighted.sum(axis=1)
        variance = ((weighted * margins).sum(axis=1) - means**2).mean()
        scale = float(np.clip(scale - means.mean() / max(variance, 1e-9), *SCALE_LIMITS))
    return min(iterates)
