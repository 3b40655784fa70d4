"""Prediction of a turn's set of speech acts, for corpora whose labels have no spans."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count

import numpy as np
from msgspec import field

from fsdialog.arrays import (
    Bools,
    Floats,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
    convert_to_ints,
    find_indices,
)
from fsdialog.batch.arcs import Arcs, DecoderOutput, NbestPaths
from fsdialog.batch.gold import LabelledSpans, has_spanless_label, needs_prediction
from fsdialog.batch.spans import TokenSpans
from fsdialog.batch.tokens import BoundaryConstraint, TokenBatch
from fsdialog.caching import cached_property
from fsdialog.corpus import Label
from fsdialog.labelling.sets.first_pass import TopicContext
from fsdialog.modelfile import ModelComponent, require
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.lattice import find_best_combinations
from fsdialog.nn.set_classifier import SetClassifier, SetInputs, SetTargets
from fsdialog.nn.set_prior import Members, SetPredictions, SetPrior


class ActSetClassifier(ModelComponent):
    """A set classifier whose members are (rank, act): a turn's second label with an act has rank 1.

    `allows_multiple` is whether any training turn had several labels, and `labels_empty_turns`
    whether most training turns without text had a label.
    """

    classifier: SetClassifier
    act_calibration: Calibration
    set_calibration: Calibration
    allows_multiple: bool = field(name="several")
    labels_empty_turns: bool = field(name="labels_silence")

    def __post_init__(self) -> None:
        require(
            self.labels and self.classifier.names == _format_members(self.labels),
            f"act_sets names is {self.classifier.names}, expected a non-empty list of "
            "'rank act' strings, with each act's ranks in order",
        )

    @cached_property
    def labels(self) -> list[Label]:
        """The label of each member. An act occurs once for each of its ranks."""
        return [Label(name.partition(" ")[2]) for name in self.classifier.names]

    @classmethod
    def train(
        cls, context: TopicContext, gold: LabelledSpans, seed: int, threads: int
    ) -> tuple[ActSetClassifier, Bools]:
        """Return the model, and a mask of the `gold` labels mispredicted in cross-validation."""
        batch, name_sets = context.batch, list(map(_format_members, gold.labels))
        targets = SetTargets.from_names(name_sets, batch.turn_dialogues[gold.spans.turn])
        inputs = _build_inputs(context, gold.spans, targets.names)
        classifier, held_out, scores = SetClassifier.train(inputs, targets, seed, threads)
        marginals, probability, set_ids, sets = _predict_nonempty_sets(classifier.prior, scores, 1)
        predicted = [sets[set_id] for set_id in set_ids[:, 0].tolist()]
        pairs = list(zip(predicted, [targets.sets[i] for i in held_out], strict=True))
        is_empty = np.diff(batch.tokens.offsets) == 0
        model = cls(
            classifier=classifier,
            act_calibration=Calibration.fit(
                marginals[_flatten_sets(predicted)],
                np.array([m in expected for members, expected in pairs for m in members], bool),
            ),
            set_calibration=Calibration.fit(
                probability[:, 0], np.array([a == b for a, b in pairs], bool)
            ),
            allows_multiple=max(map(len, name_sets)) > 1,
            labels_empty_turns=bool(2 * has_spanless_label(batch)[is_empty].sum() > is_empty.sum()),
        )
        predicted_names = dict(
            zip(held_out.tolist(), map(classifier.get_names, predicted), strict=True)
        )
        is_missed = [
            name not in predicted_names.get(i, names)
            for i, names in enumerate(name_sets)
            for name in names
        ]
        return model, np.array(is_missed, bool)

    def decode(self, context: TopicContext, nbest: int) -> DecoderOutput:
        """Return one whole-run arc for each predicted act of each unlabelled run in `context`."""
        runs, is_given_span = _find_unlabelled_runs(context.batch, self.labels_empty_turns)
        scores = self.classifier.compute_scores(_build_inputs(context, runs, self.classifier.names))
        marginals, probability, set_ids, sets = _predict_nonempty_sets(
            self.classifier.prior, scores, max(nbest, 1)
        )
        confidences = self.act_calibration.apply(marginals)
        probability = self.set_calibration.apply_ranked(probability)

        # Where exactly one act is required, normalise over the members of rank 0, which come first.
        is_single, act_count = is_given_span | (not self.allows_multiple), len(set(self.labels))
        act_probs = marginals[is_single, :act_count] + np.finfo(np.float32).tiny
        act_probs /= act_probs.sum(axis=1, keepdims=True)
        order = np.argsort(-act_probs, axis=1, kind="stable")[:, : set_ids.shape[1]]
        confidences[is_single, :act_count] = self.act_calibration.apply(act_probs)
        probability[is_single] = 0
        ranked = self.act_calibration.apply_ranked(np.take_along_axis(act_probs, order, 1))
        probability[is_single, : order.shape[1]] = ranked
        set_ids[is_single, : order.shape[1]] = len(sets) + order
        sets += [(act,) for act in range(act_count)]

        def build_arcs(run_ids: Ints, ranks: Ints | int) -> tuple[Arcs, Ints]:
            indices, members = _flatten_sets([sets[i] for i in set_ids[run_ids, ranks].tolist()])
            ids = run_ids[indices]
            return Arcs(*runs.take(ids), members, confidences[ids, members]), indices

        best, _ = build_arcs(np.arange(len(is_single), dtype=np.int32), 0)
        if not nbest:
            return DecoderOutput(self.labels, best)
        turn_offsets = compute_offsets(np.unique(runs.turn, return_counts=True)[1])
        combinations = find_best_combinations(turn_offsets, probability, nbest)
        arcs, indices = build_arcs(combinations.items, combinations.ranks)
        offsets = convert_to_ints(np.searchsorted(indices, combinations.offsets))
        return DecoderOutput(self.labels, best, NbestPaths(offsets, combinations.probability, arcs))


def compute_act_ranks(labels: Iterable[Label]) -> list[int]:
    """Return, for each of `labels`, the number of earlier labels with the same act."""
    counters: defaultdict[str, count[int]] = defaultdict(count)
    return [next(counters[label.act]) for label in labels]


def _format_members(labels: Sequence[Label]) -> tuple[str, ...]:
    """Return the member names of `labels`, which sort by rank and then by act."""
    ranks = compute_act_ranks(labels)
    return tuple(f"{rank:06} {label.act}" for label, rank in zip(labels, ranks, strict=True))


def _build_inputs(context: TopicContext, runs: TokenSpans, names: Sequence[str]) -> SetInputs:
    topics = [name.removeprefix(f"{0:06} ") for name in names]
    return SetInputs(np.zeros_like(runs.turn), *context.extract_features(runs, topics))


def _predict_nonempty_sets(prior: SetPrior, scores: Floats, set_count: int) -> SetPredictions:
    marginals, probability, set_ids, sets = prior.predict_sets(
        scores, np.zeros(len(scores), np.int32), set_count + 1
    )
    is_empty = np.array([not members for members in sets], bool)[set_ids]
    order = np.argsort(is_empty, axis=1, kind="stable")[:, :set_count]
    probability = np.take_along_axis(np.where(is_empty, 0, probability), order, 1)
    return SetPredictions(
        marginals.astype(np.float64), probability, np.take_along_axis(set_ids, order, 1), sets
    )


def _flatten_sets(sets: Sequence[Members]) -> tuple[Ints, Ints]:
    """Concatenate `sets`. Return the set index and the member of each element."""
    offsets = compute_offsets(collect_ints(map(len, sets)))
    return compute_group_ids(offsets), collect_ints(chain.from_iterable(sets))


def _find_unlabelled_runs(
    batch: TokenBatch, includes_empty_turns: bool
) -> tuple[TokenSpans, Bools]:
    """Return the unlabelled runs of `batch` in text order, and a mask of the given spans."""
    stop = find_indices(batch.boundary_constraints == BoundaryConstraint.BOUNDARY) + 1
    start = np.append(np.int32(0), stop)[:-1]
    turns, segment_ids = batch.tokens.text_ids[start], batch.segment_ids[start]
    needs_label = needs_prediction(batch, turns, segment_ids)
    is_unlabelled = np.array([not turn.segments for turn in batch.turns], bool)
    empty = find_indices(
        (np.diff(batch.tokens.offsets) == 0) & is_unlabelled & includes_empty_turns
    )
    runs = (
        TokenSpans(turns, start, stop)
        .take(needs_label)
        .concatenate(TokenSpans.from_turns(batch, empty))
    )
    is_given_span = np.append(segment_ids[needs_label] >= 0, np.zeros(len(empty), bool))
    order = np.argsort(runs.turn, kind="stable")
    return runs.take(order), is_given_span[order]
