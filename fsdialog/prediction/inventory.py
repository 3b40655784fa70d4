"""The label inventory of a predictor, and operations on distributions over it."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from fsdialog.arrays import Array, Doubles, Ints, compute_group_ids, compute_offsets
from fsdialog.batch.events import LEVELS, EventTable
from fsdialog.caching import cached_property
from fsdialog.corpus import Label
from fsdialog.modelfile import ModelComponent, check_array, require

TOP_LABEL_COUNT = 5
PROBABILITY_SCALE = 10**7  # Output probabilities are multiples of 1 / PROBABILITY_SCALE.


class PredictorInventory(ModelComponent):
    """The training labels and their counts. `labels` is sorted, so it is grouped by act."""

    level: str
    labels: tuple[Label, ...]
    counts: Ints

    def __post_init__(self) -> None:
        require(self.level in LEVELS, f"level is {self.level!r}, expected one of {LEVELS}")
        require(
            self.labels and list(self.labels) == sorted(set(self.labels)),
            f"labels ({len(self.labels)} items) must be non-empty, sorted and distinct",
        )
        check_array("counts", self.counts, np.int32, (len(self.labels),), range(1, 2**31))

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def from_events(cls, events: EventTable, level: str) -> PredictorInventory:
        order = sorted(range(len(events.labels)), key=events.labels.__getitem__)
        return cls(
            level=level, labels=tuple(sorted(events.labels)), counts=events.label_counts[order]
        )

    @cached_property
    def has_levels(self) -> bool:
        """Whether any label has a frame or a case."""
        return any(label.frames or label.cases for label in self.labels)

    @cached_property
    def label_ids(self) -> dict[Label, int]:
        return {label: index for index, label in enumerate(self.labels)}

    @cached_property
    def act_ids(self) -> dict[str, int]:
        acts = dict.fromkeys(label.act for label in self.labels)
        return {act: index for index, act in enumerate(acts)}

    @cached_property
    def act_offsets(self) -> Ints:
        """Offsets by act id: act `a` has the labels `act_offsets[a]:act_offsets[a + 1]`."""
        return compute_offsets(np.bincount([self.act_ids[label.act] for label in self.labels]))

    def encode_labels(self, events: EventTable) -> Ints:
        """Return the label id of each row of `events`, or -1 if it is missing or unknown."""
        return events.map_labels(self.label_ids.get(label, -1) for label in events.labels)

    def encode_acts(self, events: EventTable) -> Ints:
        return events.map_labels(self.act_ids.get(label.act, -1) for label in events.labels)

    def sum_by_act(self, label_values: Array) -> Array:
        """Sum `label_values` [..., label] into [..., act]."""
        return np.add.reduceat(label_values, self.act_offsets[:-1], axis=-1)

    def pool_labels(self, probs: Doubles, act_probs: Doubles, weight: Doubles | float) -> Doubles:
        """Rescale `probs` [row, label] so that its act marginals are pooled with `act_probs`."""
        probs = normalise_probs(probs)
        marginals = self.sum_by_act(probs)
        ratios = pool_distributions(marginals, act_probs, weight) / marginals
        return probs * ratios[:, compute_group_ids(self.act_offsets)]

    def format_acts(self, label_probs: Doubles) -> list[dict[str, float]]:
        """Return the rounded act distribution of each row of `label_probs`, in descending order.

        The probabilities are positive and sum to 1.
        """
        quantised = _quantise_probs(self.sum_by_act(label_probs))
        order = np.argsort(-quantised, axis=1, kind="stable")
        quantised[np.arange(len(order)), order[:, 0]] += PROBABILITY_SCALE - quantised.sum(axis=1)
        return _build_dicts(list(self.act_ids), quantised, order)

    def format_top_labels(self, label_probs: Doubles) -> list[dict[str, float]]:
        """Return the TOP_LABEL_COUNT most probable labels of each row of `label_probs`."""
        quantised = _quantise_probs(label_probs)
        remaining, columns = quantised.copy(), []
        for _ in range(min(TOP_LABEL_COUNT, len(self))):
            columns.append(remaining.argmax(axis=1))
            remaining[np.arange(len(remaining)), columns[-1]] = -1
        return _build_dicts(self._label_names, quantised, np.stack(columns, axis=1))

    @cached_property
    def _label_names(self) -> list[str]:
        return [str(label) for label in self.labels]


def normalise_probs(weights: Doubles) -> Doubles:
    """Return `weights` clipped to positive values and scaled so that the last axis sums to 1."""
    weights = np.maximum(weights, 1e-30)
    return weights / weights.sum(axis=-1, keepdims=True)


def pool_distributions(probs: Doubles, other_probs: Doubles, weight: Doubles | float) -> Doubles:
    """Return the logarithmic opinion pool: probs^(1 - weight) * other_probs^weight, normalised."""
    return normalise_probs(probs * (other_probs / probs) ** weight)


def _quantise_probs(probs: Doubles) -> Ints:
    return np.maximum(np.rint(probs * PROBABILITY_SCALE), 1).astype(np.int32)


def _build_dicts(names: Sequence[str], quantised: Ints, columns: Array) -> list[dict[str, float]]:
    keys = np.array(names, object)[columns].ravel().tolist()
    values = (np.take_along_axis(quantised, columns, axis=1) / PROBABILITY_SCALE).ravel().tolist()
    items = zip(keys, values, strict=True)
    return [dict(islice(items, columns.shape[1])) for _ in range(len(columns))]
