"""Joint (speaker class, label) symbols for the n-gram and HMM predictors."""

from collections.abc import Callable

import numpy as np
from msgspec import field

from fsdialog.arrays import Doubles, Ints
from fsdialog.automata import END, FIRST_SYMBOL, UNKNOWN
from fsdialog.caching import cached_property
from fsdialog.modelfile import ModelComponent, check_array, require
from fsdialog.prediction.scoring import BatchScorer, LabelQueries, PredictionBatch


class JointAlphabet(ModelComponent):
    """A symbol for each (speaker class, label) pair seen in training. A label may be an act."""

    symbol_ids: Ints = field(name="numbers")  # [speaker class, label]: the symbol, or UNKNOWN.
    label_frequencies: Doubles = field(name="name_shares")

    def __post_init__(self) -> None:
        check_array("label_frequencies", self.label_frequencies, np.float64, (None,))
        check_array("symbol_ids", self.symbol_ids, np.int32, (None, len(self.label_frequencies)))
        require(
            np.array_equal(
                self.symbol_ids[self.symbol_ids != UNKNOWN], range(FIRST_SYMBOL, len(self))
            ),
            f"symbol_ids is not consecutive from {FIRST_SYMBOL}",
        )
        require(
            (self.label_frequencies > 0).all(),
            f"min(label_frequencies) is {self.label_frequencies.min(initial=1)}, expected > 0",
        )

    def __len__(self) -> int:
        return FIRST_SYMBOL + int((self.symbol_ids != UNKNOWN).sum())

    @classmethod
    def fit(cls, class_ids: Ints, label_ids: Ints, shape: tuple[int, int]) -> JointAlphabet:
        """Count the pairs of `class_ids` and `label_ids`. `shape` is (classes, labels)."""
        cells = (class_ids * shape[1] + label_ids)[label_ids >= 0]
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        symbol_ids = np.full(shape, UNKNOWN, np.int32)
        symbol_ids[counts > 0] = np.arange(np.count_nonzero(counts)) + FIRST_SYMBOL
        return cls(symbol_ids=symbol_ids, label_frequencies=counts.sum(axis=0) / counts.sum())

    def encode_pairs(self, class_ids: Ints, label_ids: Ints) -> Ints:
        return np.where(label_ids >= 0, self.symbol_ids[class_ids, label_ids], np.int32(UNKNOWN))

    def condition_on_speaker(self, symbol_probs: Doubles, class_id: int) -> Doubles:
        """Convert `symbol_probs` [..., symbol] to P(label | `class_id`), as [..., label]."""
        weights = (
            symbol_probs.take(self.symbol_ids[class_id], axis=-1) * self._proportions[class_id]
        )
        return weights / weights.sum(axis=-1, keepdims=True)

    def create_scorer(
        self, batch: PredictionBatch, predict_symbols: Callable[[Ints], Doubles]
    ) -> BatchScorer:
        """Return a scorer from `predict_symbols`, which maps history rows to [row, symbol]."""

        def predict_labels(queries: LabelQueries) -> Doubles:
            symbol_probs = predict_symbols(queries.history_rows)
            probs = np.empty((len(symbol_probs), len(self.label_frequencies)))
            for class_id in np.unique(queries.speaker_class_ids).tolist():
                mask = queries.speaker_class_ids == class_id
                probs[mask] = self.condition_on_speaker(symbol_probs[mask], class_id)
            return probs

        def predict_speakers(history_rows: Ints) -> Doubles:
            symbol_probs = predict_symbols(history_rows)
            columns = [
                (symbol_probs[:, ids] * proportions).sum(axis=1)
                for ids, proportions in zip(self.symbol_ids, self._proportions, strict=True)
            ]
            weights = np.stack([*columns, symbol_probs[:, END]], axis=1)
            return weights / weights.sum(axis=1, keepdims=True)

        return BatchScorer(batch, predict_labels, predict_speakers)

    @cached_property
    def _proportions(self) -> Doubles:
        """Each pair's proportion of its symbol's probability. Unseen pairs map to UNKNOWN."""
        is_unseen = self.symbol_ids == UNKNOWN
        return np.where(is_unseen, self.label_frequencies / len(self.symbol_ids), 1.0)
