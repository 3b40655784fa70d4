"""Ranking of dialogues and turns by their surprisal under a predictor."""

from collections.abc import Iterable, Mapping
from functools import partial
from heapq import nlargest
from math import log
from operator import attrgetter

import numpy as np
from msgspec import Struct

from fsdialog.arrays import Array, find_indices
from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.prediction.outcomes import compute_outcomes
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.scoring import PredictionBatch
from fsdialog.reporting.tables import Report, ReportTable

NATS_PER_BIT = log(2)
MAX_TEXT_LENGTH = 48


class TurnSurprisal(Struct):
    """The maximum surprisal over the segments of one turn."""

    dialogue: str | int
    turn: int  # Counted from 1.
    speaker: str
    text: str
    act: str
    bits: float
    expected: str  # The most probable act.


class DialogueSurprisal(Struct):
    """The mean surprisal of a dialogue's segments and its end."""

    dialogue: str | int
    bits: float
    segments: int
    end_bits: float  # The surprisal of the end alone.
    oddest_turn: int  # The turn with the highest surprisal, counted from 1.


class SurpriseReport(Report, kw_only=True):
    """The dialogues and turns with the highest surprisal, in descending order."""

    dialogues_read: int = 0
    dialogues: list[DialogueSurprisal] = []  # noqa: RUF012
    turns: list[TurnSurprisal] = []  # noqa: RUF012

    def build_sections(self) -> list[ReportTable | str]:
        dialogue_rows = [
            (
                str(d.dialogue),
                f"{d.bits:.2f}",
                f"{d.segments:,}",
                f"{d.end_bits:.1f}",
                str(d.oddest_turn),
            )
            for d in self.dialogues
        ]
        turn_rows = [
            (
                f"{t.dialogue}, {t.turn}",
                t.speaker,
                _truncate_text(t.text),
                t.act,
                t.expected,
                f"{t.bits:.1f}",
            )
            for t in self.turns
        ]
        return [
            ReportTable(
                f"The most surprising of {self.dialogues_read:,} dialogues",
                ("Dialogue", "Mean bits", "Segments", "Bits at end", "Most surprising turn"),
                dialogue_rows,
            ),
            ReportTable(
                "The most surprising turns",
                ("Dialogue, turn", "Speaker", "Text", "Act", "Expected", "Bits"),
                turn_rows,
                5,
            ),
            "A surprisal of n bits is a probability of 1 in 2^n.",
        ]


def rank_by_surprisal(
    model: Predictor,
    dialogues: Iterable[Dialogue],
    top: int,
    roles: Mapping[str, str] | None = None,
    threads: int | None = None,
) -> SurpriseReport:
    """Return the `top` dialogues and turns by surprisal under `model`, in corpus order on ties."""
    if top < 1:
        raise InputError(f"top (-n) must be 1 or more, not {top}")
    report = SurpriseReport()
    for batch in model.map_batches(partial(_rank_batch, model, top), dialogues, roles, threads):
        report.dialogues_read += batch.dialogues_read
        report.dialogues = nlargest(top, report.dialogues + batch.dialogues, attrgetter("bits"))
        report.turns = nlargest(top, report.turns + batch.turns, attrgetter("bits"))
    if not report.turns:
        raise InputError("the corpus has no labels; label it first, with `fsdialog label`")
    return report


def _rank_batch(model: Predictor, top: int, batch: PredictionBatch) -> SurpriseReport:
    events, event_batch, scorer = batch.events, batch.event_batch, model.create_scorer(batch)
    rows, dialogue_count = find_indices(events.label_ids >= 0), len(event_batch.dialogues)
    acts, _ = compute_outcomes(model, batch, scorer, rows)
    dialogue_ids, turn_ids = events.dialogue_ids[rows], event_batch.turn_ids[rows]
    turn_numbers = turn_ids - event_batch.start_turn_indices[dialogue_ids]

    end_bits = -np.log2(scorer.predict_speakers(events.last_rows)[:, -1])
    segment_counts = np.bincount(dialogue_ids, minlength=dialogue_count)
    total_bits = np.bincount(dialogue_ids, acts.costs, dialogue_count) / NATS_PER_BIT + end_bits
    mean_bits = total_bits / (segment_counts + 1)

    order = np.argsort(-acts.costs, kind="stable")
    maxima = _select_first_by_group(order, dialogue_ids)
    maxima = maxima[np.lexsort((maxima, -mean_bits[dialogue_ids[maxima]]))][:top]
    dialogues = [
        DialogueSurprisal(
            event_batch.dialogues[dialogue_id].id,
            float(mean_bits[dialogue_id]),
            int(segment_counts[dialogue_id]),
            float(end_bits[dialogue_id]),
            int(turn_numbers[index]),
        )
        for index, dialogue_id in zip(maxima, dialogue_ids[maxima], strict=True)
    ]
    act_names = list(model.inventory.act_ids)
    turns = [
        TurnSurprisal(
            event_batch.dialogues[dialogue_ids[index]].id,
            int(turn_numbers[index]),
            event_batch.turns[turn_ids[index]].speaker,
            event_batch.turns[turn_ids[index]].text,
            events.labels[events.label_ids[rows[index]]].act,
            float(acts.costs[index] / NATS_PER_BIT),
            act_names[acts.most_probable[index]],
        )
        for index in _select_first_by_group(order, turn_ids)[:top]
    ]
    return SurpriseReport(dialogues_read=dialogue_count, dialogues=dialogues, turns=turns)


def _select_first_by_group(order: Array, group_ids: Array) -> Array:
    """Return the indices in `order` that are the first of their group, preserving `order`."""
    return order[np.sort(np.unique(group_ids[order], return_index=True)[1])]


def _truncate_text(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 1]}…"
