"""Annotation of dialogues with a predictor's distributions."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
from msgspec.structs import replace

from fsdialog.batch.events import compute_text_order
from fsdialog.corpus import Dialogue
from fsdialog.formats.records import USER_PREFIX
from fsdialog.prediction.forecasts import compute_forecasts
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.scoring import PredictionBatch

log = logging.getLogger(__name__)

FORECAST_FIELD = "expected_next"


def annotate_dialogues(
    model: Predictor,
    dialogues: Iterable[Dialogue],
    roles: Mapping[str, str] | None = None,
    threads: int | None = None,
) -> Iterator[Dialogue]:
    """Yield `dialogues` with the fields `expected`, `expected_labels` and `expected_next`."""
    unsegmented_count = 0
    for batch in model.map_batches(partial(_annotate_batch, model), dialogues, roles, threads):
        unsegmented_count += sum(
            [not turn.segments and bool(turn.text.strip()) for d in batch for turn in d.turns]
        )
        yield from batch
    if unsegmented_count:
        log.warning(
            "%s turns have words but no segments, so they have no prediction; "
            "run `fsdialog label` first",
            f"{unsegmented_count:,}",
        )


def _annotate_batch(model: Predictor, batch: PredictionBatch) -> list[Dialogue]:
    event_batch, rows, scorer = (
        batch.event_batch,
        batch.find_segment_rows(),
        model.create_scorer(batch),
    )
    segments = event_batch.segments.copy()
    predictions = scorer.format_predictions(batch.create_queries(rows))
    for row, (acts, labels) in zip(rows.tolist(), predictions, strict=True):
        segments[row] = replace(segments[row], expected=acts, expected_labels=labels)

    turns = []
    for turn, (start, stop) in zip(
        event_batch.turns, pairwise(event_batch.turn_offsets.tolist()), strict=True
    ):
        turn_segments = segments[start:stop] if turn.segments else []
        if len(turn_segments) > 1 and (
            order := compute_text_order(turn)
        ):  # Restore the listed order.
            turn_segments = [
                segment for _, segment in sorted(zip(order, turn_segments, strict=True))
            ]
        turns.append(replace(turn, segments=turn_segments))

    return [
        replace(
            dialogue,
            turns=turns[start + 1 : stop],
            extra=_add_forecast(dialogue.extra or {}, forecast),
        )
        for dialogue, (start, stop), forecast in zip(
            event_batch.dialogues,
            pairwise(event_batch.start_turn_indices.tolist()),
            msgspec.to_builtins(compute_forecasts(scorer)),
            strict=True,
        )
    ]


def _add_forecast(fields: dict[str, Any], forecast: dict[str, Any]) -> dict[str, Any]:
    """Return `fields` with `forecast`. A user field named FORECAST_FIELD gets USER_PREFIX."""
    previous = fields.get(FORECAST_FIELD, forecast)
    if not (isinstance(previous, dict) and previous.keys() == forecast.keys()):
        fields = fields | {USER_PREFIX + FORECAST_FIELD: previous}
    return fields | {FORECAST_FIELD: forecast}
