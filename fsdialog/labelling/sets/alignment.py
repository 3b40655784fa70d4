"""Unsupervised alignment of the labels of a run to spans of its tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsdialog._ext.alignment import compute_alignment_posteriors
from fsdialog.arrays import (
    Array,
    Bools,
    Doubles,
    Floats,
    Ints,
    Keys,
    collect_ints,
    compute_group_ids,
    compute_offsets,
    find_indices,
)
from fsdialog.batch.arcs import SPANLESS, Arcs, DecoderOutput, NbestPaths
from fsdialog.batch.gold import LabelledSpans
from fsdialog.batch.hashing import FeatureIndex, combine_hashes, hash_features, hash_strings
from fsdialog.batch.spans import TokenSpans
from fsdialog.corpus import Label
from fsdialog.labelling.sets.first_pass import TopicContext
from fsdialog.modelfile import ModelComponent, check_array

MAX_LABELS, MAX_TOKENS = 5, 400  # Of a run that is aligned.
MAX_TRAINING_RUNS = 20_000
EM_ITERATIONS = 8
SMOOTHING = 1.0
INSIDE_WEIGHT = 0.2  # Discounts the inner words of a span, which are not independent.
PUNCTUATION_LOG_ODDS = 2.0  # Added to a boundary that follows punctuation.
MIN_SPAN_PROBABILITY = 0.8


class _AlignmentCells(NamedTuple):
    """One cell for each label of a run and each token of that run, in label-major order.

    Attributes
    ----------
    label_counts, lengths
        By run.
    offsets
        Label `l` has the cells `offsets[l]:offsets[l + 1]`.
    word_keys, pair_keys
        [position, cell]: the token as the first, an inner or the last one of a span; and the same
        combined with the label's act.
    boundary_scores
        By cell: the log weight of a boundary after its token, for any label.
    """

    label_counts: Ints
    lengths: Ints
    offsets: Ints
    label_ids: Ints
    tokens: Ints
    word_keys: Keys
    pair_keys: Keys
    boundary_scores: Doubles

    @classmethod
    def from_runs(
        cls, context: TopicContext, runs: TokenSpans, label_counts: Ints, act_keys: Keys
    ) -> _AlignmentCells:
        spans = runs.take(compute_group_ids(compute_offsets(label_counts)))
        label_ids, tokens = spans.expand_tokens()
        forms = context.forms.delexicalised[tokens]
        word_keys = np.stack([hash_features(name, forms) for name in ("first", "inside", "last")])
        pair_keys = np.stack([combine_hashes(keys, act_keys[label_ids]) for keys in word_keys])
        scores = np.where(context.batch.tokens.is_word[tokens], 0, PUNCTUATION_LOG_ODDS)
        scores[context.batch.is_attached[tokens] & (tokens < spans.stop[label_ids] - 1)] = -np.inf
        lengths, offsets = runs.stop - runs.start, compute_offsets(spans.stop - spans.start)
        return cls(label_counts, lengths, offsets, label_ids, tokens, word_keys, pair_keys, scores)

    def compute_posteriors(self, weights: Array, inside_weight: float) -> tuple[Doubles, Doubles]:
        """Return P(span starts) and P(span ends) by cell, given `weights` [position, cell]."""
        first, inside, last = weights.astype(np.float64)
        prefix_sums = self.accumulate_by_label(inside_weight * inside)
        start_scores = first - (prefix_sums - inside_weight * inside)
        end_scores = last + prefix_sums + self.boundary_scores
        return compute_alignment_posteriors(
            self.label_counts, self.lengths, start_scores, end_scores
        )

    def accumulate_by_label(self, values: Doubles) -> Doubles:
        """Return the cumulative sum of `values` within each label's cells."""
        sums = np.cumsum(values)
        return sums - np.append([0], sums)[self.offsets[self.label_ids]]


class LabelAligner(ModelComponent):
    """Log likelihood ratios of each word as the first, an inner or the last one of an act's span.

    They are estimated over all segmentations of each run: Dempster, Laird and Rubin (1977),
    "Maximum likelihood from incomplete data via the EM algorithm".
    """

    pairs: FeatureIndex
    log_ratios: Floats

    def __post_init__(self) -> None:
        check_array("alignment log_ratios", self.log_ratios, np.float32, (len(self.pairs),))

    @classmethod
    def train(cls, context: TopicContext, gold: LabelledSpans) -> LabelAligner:
        """Fit by expectation maximisation, on up to MAX_TRAINING_RUNS evenly sampled runs."""
        is_usable = _can_align(gold.spans, collect_ints(map(len, gold.labels)))
        stride = -(-max(int(is_usable.sum()), 1) // MAX_TRAINING_RUNS)
        runs, labels = gold.take(is_usable & (np.cumsum(is_usable) % stride == 0))
        act_keys = hash_strings(label.act for group in labels for label in group)
        cells = _AlignmentCells.from_runs(context, runs, collect_ints(map(len, labels)), act_keys)
        pairs, pair_rows = FeatureIndex.from_keys(cells.pair_keys.ravel())
        pair_rows = pair_rows.reshape(3, -1)
        _, word_rows = FeatureIndex.from_keys(cells.word_keys[1].copy())
        _, act_rows = FeatureIndex.from_keys(act_keys[cells.label_ids])

        log_ratios = np.zeros(len(pairs))
        for _ in range(EM_ITERATIONS):
            # Inner words get the weight 0: in long spans they would reinforce early errors.
            starts, ends = cells.compute_posteriors(log_ratios[pair_rows], 0)
            inside = (cells.accumulate_by_label(starts - ends) + ends).clip(0)
            word_probs = np.bincount(word_rows, inside)[word_rows] / max(inside.sum(), 1)
            for rows, counts in zip(pair_rows, (starts, inside, ends), strict=True):
                expected = np.bincount(act_rows, counts)[act_rows] * word_probs
                observed = np.bincount(rows, counts)[rows]
                log_ratios[rows] = np.log((observed + SMOOTHING) / (expected + SMOOTHING))
        return cls(pairs=pairs, log_ratios=log_ratios.astype(np.float32))

    def align_labels(self, context: TopicContext, decoded: DecoderOutput) -> DecoderOutput:
        """Assign a span to each arc of `decoded` that shares a run, or none if uncertain."""
        best, _ = self._align_paths(context, decoded.labels, decoded.best, decoded.best.turn)
        if decoded.alternatives is None:
            return DecoderOutput(decoded.labels, best)
        offsets, probability, arcs = decoded.alternatives
        arcs, path_ids = self._align_paths(
            context, decoded.labels, arcs, compute_group_ids(offsets)
        )
        paths = NbestPaths(compute_offsets(np.bincount(path_ids)), probability, arcs)
        return DecoderOutput(decoded.labels, best, paths)

    def _align_paths(
        self, context: TopicContext, labels: Sequence[Label], arcs: Arcs, path_ids: Ints
    ) -> tuple[Arcs, Ints]:
        """Align `arcs` and deduplicate them per path; return them sorted, with their path ids."""
        ids = {label: index for index, label in enumerate(labels)}
        label_ids = collect_ints(map(ids.__getitem__, labels))[arcs.label]
        identities = np.stack([path_ids, arcs.start, label_ids], 1)
        _, distinct = np.unique(identities, axis=0, return_index=True)
        arcs, path_ids = arcs.take(distinct), path_ids[distinct]
        run_starts = find_indices(
            (np.diff(path_ids, prepend=-1) != 0) | (np.diff(arcs.start, prepend=-1) != 0)
        )
        sizes = np.diff(run_starts, append=len(path_ids)).astype(np.int32)
        runs = TokenSpans(*arcs[:3]).take(run_starts)

        start, stop = arcs.start.copy(), arcs.stop.copy()
        span_probs = (np.repeat(sizes == 1, sizes) & (start < stop)).astype(np.float64)
        is_shared = _can_align(runs, sizes) & (sizes > 1)
        aligned = find_indices(np.repeat(is_shared, sizes))
        act_keys = hash_strings(label.act for label in labels)[arcs.label[aligned]]
        cells = _AlignmentCells.from_runs(context, runs.take(is_shared), sizes[is_shared], act_keys)
        rows = self.pairs.look_up_rows(cells.pair_keys.ravel()).reshape(3, -1)
        starts, ends = cells.compute_posteriors(
            np.append(self.log_ratios, [0])[rows], INSIDE_WEIGHT
        )
        first, last = (
            np.lexsort((-p, cells.label_ids))[cells.offsets[:-1]] for p in (starts, ends)
        )
        start[aligned], stop[aligned] = cells.tokens[first], cells.tokens[last] + 1
        # A lower bound. Two spans that each have a probability above 0.5 cannot overlap.
        span_probs[aligned] = starts[first] + ends[last] - 1

        has_span = span_probs >= MIN_SPAN_PROBABILITY
        start[~has_span] = stop[~has_span] = SPANLESS
        probability = arcs.probability * np.where(has_span, span_probs, 1)
        order = np.lexsort((start, ~has_span, path_ids))
        return Arcs(arcs.turn, start, stop, arcs.label, probability).take(order), path_ids[order]


def _can_align(runs: TokenSpans, label_counts: Ints) -> Bools:
    lengths = runs.stop - runs.start
    return (label_counts <= MAX_LABELS) & (label_counts <= lengths) & (lengths <= MAX_TOKENS)
