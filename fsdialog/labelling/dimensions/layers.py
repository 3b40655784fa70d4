"""The components of a `DimensionLabeller`: dimensionless labellers whose acts encode tags."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import field

from fsdialog.arrays import fill_ranges, find_indices
from fsdialog.batch.dimensions import DimensionBatch
from fsdialog.corpus import Dialogue, Label, Segment
from fsdialog.corpus.functional import TurnSpan
from fsdialog.labelling.dimensions.tags import (
    MAX_DEPTH,
    SegmentPrediction,
    TagSequence,
    decode_tags,
    encode_tags,
)
from fsdialog.labelling.dimensions.views import build_contiguous_view, build_span_view
from fsdialog.labelling.labeller import Labeller
from fsdialog.modelfile import ModelComponent, require

type TrainFunction[Method: Labeller] = Callable[[list[Dialogue]], Method]


class DimensionModel[Method: Labeller](ModelComponent, kw_only=True):
    """The `labels` of one dimension, by descending frequency.

    In the cascaded strategy, the tags only delimit segments, and `classifier` labels them.
    """

    name: str
    labels: tuple[Label, ...]
    majority_proportion: float = field(name="share")
    classifier: Method | None = field(default=None, name="chooser")

    @classmethod
    def fit(
        cls, batch: DimensionBatch, name: str, train_classifier: TrainFunction[Method] | None
    ) -> DimensionModel[Method]:
        """Count the gold labels of the dimension `name`, and optionally train its classifier."""
        aligned = batch.get_segments(name)
        starts, stops = batch.find_runs(aligned.segment_ids)
        is_gold = aligned.compute_gold_mask()[aligned.segment_ids[starts]]
        starts, stops = starts[is_gold], stops[is_gold]
        span_groups: dict[int, list[TurnSpan]] = defaultdict(list)
        spans = batch.iterate_spans(starts, stops)
        for segment_id, span in zip(aligned.segment_ids[starts].tolist(), spans, strict=True):
            span_groups[segment_id].append(span)
        labels = [label for index in span_groups if (label := aligned.segments[index].label)]
        ranked, counts = zip(*Counter(labels).most_common(), strict=True)
        classifier = None
        if train_classifier is not None and len(ranked) > 1:
            segments = [Segment(None, *label) for label in labels]
            view = build_contiguous_view(batch, list(span_groups.values()), segments)
            classifier = train_classifier(view)
        proportion = counts[0] / len(labels)
        return cls(name=name, labels=ranked, majority_proportion=proportion, classifier=classifier)

    def compute_begin_tags(self, segments: Sequence[Segment]) -> list[int]:
        """Return the begin tag of each of `segments`, which is 1 if there is a classifier."""
        tags: dict[Label | None, int] = {label: n for n, label in enumerate(self.labels, 1)}
        return [1 if self.classifier else tags.get(segment.label, 1) for segment in segments]

    def predict_segments(
        self, batch: DimensionBatch, sequence: TagSequence, roles: Mapping[str, str] | None
    ) -> list[SegmentPrediction]:
        """Decode `sequence`, and label its segments with the classifier if there is one."""
        confidence = 1 if self.classifier else self.majority_proportion
        predictions = decode_tags(
            batch, batch.get_segments(self.name), sequence, self.labels, confidence
        )
        if self.classifier is None or not predictions:
            return predictions
        segments = [Segment(act=p.given.act if p.given else None) for p in predictions]
        view = build_contiguous_view(batch, [p.spans for p in predictions], segments)
        view_batch, output, *_ = self.classifier.decode_dialogues(view, roles)
        by_segment = dict(zip(map(id, segments), predictions, strict=True))
        columns = (
            view_batch.segment_ids[output.best.start],
            output.best.label,
            output.best.probability,
        )
        for index, label_id, probability in zip(*(c.tolist() for c in columns), strict=True):
            if index >= 0 and (target := by_segment.get(id(view_batch.given_segments[index]))):
                target.label = output.labels[label_id]
                target.confidence = probability * (1 if target.given else target.confidence)
        return predictions


@dataclass(frozen=True)
class LayerTrainingData[Method: Labeller]:
    """The words annotated in all `dimensions`, split at every boundary into tagged `spans`."""

    dimensions: tuple[DimensionModel[Method], ...]
    spans: list[TurnSpan]
    tags: list[tuple[int, ...]]

    @classmethod
    def from_batch(
        cls, batch: DimensionBatch, dimensions: Sequence[DimensionModel[Method]]
    ) -> LayerTrainingData[Method]:
        is_known = np.all(
            [batch.compute_annotated_mask(dimension.name) for dimension in dimensions], axis=0
        )
        alignments = [batch.get_segments(dimension.name) for dimension in dimensions]
        starts, stops = batch.find_runs(*(aligned.segment_ids for aligned in alignments))
        starts, stops = starts[is_known[starts]], stops[is_known[starts]]
        columns = [
            encode_tags(batch, segment_ids, starts, dimension.compute_begin_tags(segments))
            for dimension, (segments, segment_ids) in zip(dimensions, alignments, strict=True)
        ]
        tags = list(zip(*columns, strict=True))
        return cls(tuple(dimensions), list(batch.iterate_spans(starts, stops)), tags)


class DimensionLayer[Method: Labeller](ModelComponent, kw_only=True):
    """One `labeller` for some `dimensions`. `act_tags` maps its acts to one tag per dimension."""

    dimensions: tuple[DimensionModel[Method], ...]
    act_tags: dict[str, tuple[int, ...]] = field(name="acts")
    labeller: Method

    def __post_init__(self) -> None:
        for tags in self.act_tags.values():
            for dimension, tag in zip(self.dimensions, tags, strict=True):
                require(dimension.labels, f"the dimension {dimension.name!r} has no labels")
                require(
                    -MAX_DEPTH <= tag <= len(dimension.labels),
                    f"act_tags has the tag {tag}, expected {-MAX_DEPTH} to {len(dimension.labels)}",
                )

    @classmethod
    def fit(
        cls, batch: DimensionBatch, data: LayerTrainingData[Method], train: TrainFunction[Method]
    ) -> DimensionLayer[Method]:
        acts = {tags: ",".join(map(str, tags)) for tags in sorted(set(data.tags))}
        labeller = train(build_span_view(batch, data.spans, map(acts.__getitem__, data.tags)))
        act_tags = {act: tags for tags, act in acts.items()}
        return cls(dimensions=data.dimensions, act_tags=act_tags, labeller=labeller)

    def predict_segments(
        self, batch: DimensionBatch, roles: Mapping[str, str] | None
    ) -> dict[str, list[SegmentPrediction]]:
        """Return the segments of each dimension, including those that `batch` already has.

        A labeller cannot split a given span, but another dimension may have a boundary inside it.
        So the words are first tagged without constraints, and then again with the given spans
        split at the boundaries of the first pass.
        """
        sequences = self._predict_tags(batch, build_span_view(batch, [], []), roles)
        given_ids = [
            batch.get_segments(dimension.name).segment_ids for dimension in self.dimensions
        ]
        is_given = np.max(given_ids, axis=0) >= 0
        if is_given.any():
            first_pass = [sequences[0].run_ids] if len(self.dimensions) > 1 else []
            starts, stops = batch.find_runs(*given_ids, *first_pass)
            spans = list(batch.iterate_spans(starts[is_given[starts]], stops[is_given[starts]]))
            view = build_span_view(batch, spans, [None] * len(spans))
            sequences = self._predict_tags(batch, view, roles)
        return {
            dimension.name: dimension.predict_segments(batch, sequence, roles)
            for dimension, sequence in zip(self.dimensions, sequences, strict=True)
        }

    def _predict_tags(
        self, batch: DimensionBatch, view: list[Dialogue], roles: Mapping[str, str] | None
    ) -> list[TagSequence]:
        """Label `view`, and return each dimension's tags, aligned with the words of `batch`."""
        view_batch, output, *_ = self.labeller.decode_dialogues(view, roles)
        arcs, tokens = output.best, view_batch.tokens
        starts = batch.count_words_before(arcs.turn, tokens.starts[arcs.start])
        stops = batch.count_words_before(arcs.turn, tokens.ends[arcs.stop - 1])
        nonempty = find_indices(starts < stops)
        run_ids = fill_ranges(len(batch), starts[nonempty], stops[nonempty], nonempty)
        label_tags = np.array([self.act_tags[label.act] for label in output.labels], np.int32)
        return [TagSequence(run_ids, tags, arcs.probability) for tags in label_tags[arcs.label].T]
