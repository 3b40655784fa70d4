"""The multidimensional labeller, which wraps any method for corpora with functional segments."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import field
from msgspec.structs import fields, replace

from fsdialog.arrays import Ints
from fsdialog.batch.arcs import DecoderOutput
from fsdialog.batch.dialogues import iterate_batches
from fsdialog.batch.dimensions import DimensionBatch
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import MODEL, Dialogue, Segment, Span, Turn
from fsdialog.corpus.functional import attach_segment, has_dimensions, sort_segments
from fsdialog.errors import InputError
from fsdialog.labelling.constraints import ConstraintEnforcer
from fsdialog.labelling.dimensions.layers import (
    DimensionLayer,
    DimensionModel,
    LayerTrainingData,
    TrainFunction,
)
from fsdialog.labelling.dimensions.tags import SegmentPrediction
from fsdialog.labelling.field_transfer import transfer_segment_fields
from fsdialog.labelling.labeller import Labeller
from fsdialog.labelling.merging import CONFIDENCE_DIGITS, select_fixed_segments
from fsdialog.methods import DIMENSIONS_SUFFIX, STRATEGIES
from fsdialog.modelfile import require
from fsdialog.threads import map_ordered

log = logging.getLogger(__name__)

MAX_JOINT_TAGS = 500  # With more tag combinations, the default strategy is "independent".


class DimensionLabeller[Method: Labeller](Labeller, kw_only=True):
    """A labeller with `layers` for the dimensions, and an optional `dimensionless` labeller."""

    layers: tuple[DimensionLayer[Method], ...]
    dimensionless: Method | None = field(default=None, name="plain")

    def __post_init__(self) -> None:
        require(self.layers, "layers is empty, expected at least one layer")

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.layers[0].labeller.method + DIMENSIONS_SUFFIX

    @property
    def dimensions(self) -> list[str]:
        return [dimension.name for layer in self.layers for dimension in layer.dimensions]

    def decode(self, batch: TokenBatch, turn_roles: Ints, nbest: int) -> DecoderOutput:
        """Decode only the dimensionless segments of `batch`, which form a single sequence."""
        if self.dimensionless is None:
            raise InputError(
                "--nbest and --stream need dimensionless segments, but every training label of the "
                "model had a dimension; omit those options, or train on dimensionless segments too"
            )
        return self.dimensionless.decode(batch, turn_roles, nbest)

    def label(
        self,
        dialogues: Iterable[Dialogue],
        *,
        overwrite: bool = False,
        nbest: int = 0,
        roles: Mapping[str, str] | None = None,
        threads: int | None = None,
    ) -> Iterator[Dialogue]:
        if self.dimensionless is not None or nbest:
            dialogues = super().label(
                dialogues, overwrite=overwrite, nbest=nbest, roles=roles, threads=threads
            )
        names = set(self.dimensions)

        def copy_constraints(turn: Turn) -> Turn:
            segments = select_fixed_segments(turn, overwrite, names)
            return replace(turn, segments=[replace(segment) for segment in segments])

        def label_batch(originals: list[Dialogue]) -> list[Dialogue]:
            copies = [replace(d, turns=list(map(copy_constraints, d.turns))) for d in originals]
            batch = DimensionBatch(copies)
            for layer in self.layers:
                for name, predictions in layer.predict_segments(batch, roles).items():
                    _add_predictions(batch, name, predictions)
            old_turns = (turn for dialogue in originals for turn in dialogue.turns)
            for old, new in zip(old_turns, batch.turns, strict=True):
                for name in names.intersection([segment.dimension for segment in old.segments]):
                    _transfer_dimension_fields(old, new, name)
            sort_segments(batch.turns)
            if self.scheme is None:
                return copies
            enforcer = ConstraintEnforcer(self.scheme, self.most_frequent[0], names)
            return list(map(enforcer.prune_dialogue, copies))

        for labelled in map_ordered(label_batch, iterate_batches(dialogues), threads):
            yield from labelled


def train_labeller[Method: Labeller](
    dialogues: list[Dialogue], train: TrainFunction[Method], strategy: str | None
) -> Labeller:
    """Return a labeller of each dimension that has gold labels, and of any dimensionless labels.

    `train` trains one method on dimensionless dialogues. Without dimensions, its model is returned.
    """
    if strategy not in (None, *STRATEGIES):
        raise InputError(f"unknown strategy {strategy!r}; choose from {', '.join(STRATEGIES)}")
    batch = DimensionBatch(dialogues if has_dimensions(dialogues) else [])
    names = [
        name for name, s in batch.dimensions.items() if s.compute_gold_mask()[s.segment_ids].any()
    ]
    if not names:
        return train(dialogues)
    segments = [segment for turn in batch.turns for segment in turn.segments]
    dimensionless = None
    if any(segment.dimension is None and segment.is_gold for segment in segments):
        dimensionless = train(dialogues)
    elif predicted_count := sum([segment.is_predicted for segment in segments]):
        log.warning(
            "skipped %s model-predicted labels in the training corpus", f"{predicted_count:,}"
        )

    train_classifier = train if strategy == "cascaded" else None
    dimensions = [DimensionModel.fit(batch, name, train_classifier) for name in names]
    data = [LayerTrainingData.from_batch(batch, dimensions)] if strategy in (None, "joint") else []
    if not data or (strategy is None and len(set(data[0].tags)) > MAX_JOINT_TAGS):
        data = [LayerTrainingData.from_batch(batch, [dimension]) for dimension in dimensions]
    layers = tuple(DimensionLayer.fit(batch, layer_data, train) for layer_data in data)
    base = {f.name: getattr(dimensionless or layers[0].labeller, f.name) for f in fields(Labeller)}
    return DimensionLabeller(layers=layers, dimensionless=dimensionless, **base)


def _add_predictions(
    batch: DimensionBatch, dimension: str, predictions: Sequence[SegmentPrediction]
) -> None:
    """Write `predictions` into the turns of `batch`, in place. Manual labels are not changed."""
    given_spans: dict[int, list[Span]] = defaultdict(list)
    if dimension in batch.span_tables:
        given_segments, rows = batch.span_tables[dimension]
        for index, turn, start, end in rows.tolist():
            if given_segments[index].span:
                given_spans[turn].append((start, end))
    dialogue_ids, offsets = batch.turn_dialogues.tolist(), batch.dialogue_offsets.tolist()
    for prediction in predictions:
        segment = prediction.given or Segment(dimension=dimension)
        if segment.act:
            continue
        segment.act, segment.frames, segment.cases = prediction.label
        segment.source, segment.fixed_span = MODEL, prediction.given is not None
        segment.confidence = round(min(prediction.confidence, 1), CONFIDENCE_DIGITS)
        if prediction.given is None:
            dialogue_id = dialogue_ids[prediction.spans[0][0]]
            spans = [
                (turn - offsets[dialogue_id], *_trim_span(start, end, given_spans.get(turn, ())))
                for turn, start, end in prediction.spans
            ]
            attach_segment(segment, spans, batch.dialogues[dialogue_id].turns)


def _trim_span(start: int, end: int, given_spans: Iterable[Span]) -> Span:
    """Return `start:end` without its overlap with `given_spans`, which can only be punctuation."""
    for given_start, given_end in given_spans:
        if given_start < end and start < given_end:
            is_at_start = given_start - start < end - given_end
            start, end = (given_end, end) if is_at_start else (start, given_start)
    return start, end


def _transfer_dimension_fields(old: Turn, new: Turn, dimension: str) -> None:
    """Copy the user fields of the replaced segments of `dimension` to its predictions in `new`."""
    segments = [segment for segment in new.segments if segment.dimension == dimension]
    retained = [segment for segment in segments if not segment.is_predicted or segment.fixed_span]
    # In a dimension, `more_spans` is part of the prediction, so it is not transferred.
    replaced = [
        replace(segment, more_spans=())
        for segment in old.segments
        if segment.dimension == dimension and segment not in retained
    ]
    successors = [replace(segment, more_spans=()) for segment in segments]
    transfer_segment_fields(
        successors, replace(old, segments=replaced), replace(new, segments=retained)
    )
    for segment, successor in zip(segments, successors, strict=True):
        segment.id, segment.links = successor.id, successor.links
        segment.qualifiers, segment.extra = successor.qualifiers, successor.extra
