"""Evaluation of a generator, by scoring its output and held-out real dialogues."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from fsdialog.corpus import Dialogue
from fsdialog.corpus.views import remove_predictions
from fsdialog.errors import InputError, MissingExtraError
from fsdialog.evaluation.provenance import (
    build_signature,
    count_training_overlap,
    format_overlap_notes,
)
from fsdialog.generation.generator import GenerationRequest, Generator
from fsdialog.metrics.realism import FOLD_COUNT, compute_detection_auc
from fsdialog.reporting.tables import Report, ReportTable

MIN_DIALOGUES = 1000
MAX_TURNS = 50_000  # Limits the sample of long dialogues, but not below the gold corpus's size.
MAX_REPORTED_ACTS = 15

_TITLES = {
    "dialogues": "Dialogues",
    "texts_copied": "Texts copied from training, %",
    "labels_copied": "Label sequences copied, %",
    "from_one_source": "Turns from one training dialogue, %",
    "variety": "Variety of turns, % of training's",
    "echoes": "Echoed values a dialogue",
    "contradictions": "Echoes that contradict the user, %",
    "asks_again": "Dialogues that ask for a given case, %",
    "mixes": "Dialogues that mix cases, %",
    "turns": "Turns a dialogue",
    "turns_deviation": "  standard deviation",
}


class GenerationScores(msgspec.Struct):
    """The scores of one set of dialogues. Proportions are percentages.

    `contradictions` is None if there is no echo.
    """

    dialogues: int
    texts_copied: float
    labels_copied: float
    from_one_source: float
    variety: float
    echoes: float
    contradictions: float | None
    asks_again: float
    mixes: float
    turns: float
    turns_deviation: float
    acts: dict[str, float]


class GenerationReport(Report):
    """The scores of synthetic and of real dialogues.

    `act_distance` is the total variation distance of their act distributions, from 0 to 100.
    """

    synthetic: GenerationScores
    real: GenerationScores
    act_distance: float
    auc: float | None
    notes: list[str]
    signature: str

    def build_sections(self) -> Sequence[ReportTable | str]:
        columns = self.synthetic, self.real
        score_rows = [
            [title, *(_format_score(getattr(scores, name)) for scores in columns)]
            for name, title in _TITLES.items()
        ]
        act_rows = [
            [act, *(_format_score(scores.acts.get(act, 0.0)) for scores in columns)]
            for act in list(self.real.acts)[:MAX_REPORTED_ACTS]
        ]
        summary = f"The act distributions differ by {self.act_distance:.1f} points."
        if self.auc is not None:
            summary += f" A classifier separates the two with AUC {self.auc:.2f}; 0.5 is chance."
        return [
            ReportTable("Synthetic and real dialogues", ["Score", "Synthetic", "Real"], score_rows),
            ReportTable(
                "Most frequent acts, % of segments", ["Act", "Synthetic", "Real"], act_rows
            ),
            summary,
            *self.notes,
            f"Signature: {self.signature}",
        ]


def evaluate(model: Generator, gold: list[Dialogue], *, seed: int = 0) -> GenerationReport:
    """Generate dialogues with `seed`, and score them and the labelled `gold` dialogues."""
    cleaned, prediction_count = remove_predictions(gold)
    real = [d for d in cleaned if any(s.act for turn in d.turns for s in turn.segments)]
    if not real:
        raise InputError(
            f"the gold corpus has no labels except {prediction_count:,} predicted ones; "
            "pass manually labelled dialogues"
        )
    sample_size = min(MIN_DIALOGUES, int(MAX_TURNS / model.profile.mean_turn_count))
    synthetic = list(model.generate(max(len(real), sample_size), seed, GenerationRequest()))

    notes = format_overlap_notes(count_training_overlap(model, real), len(real))
    if prediction_count:
        notes.append(f"Skipped {prediction_count:,} predicted labels in the gold corpus.")
    auc = None
    if len(real) < FOLD_COUNT:
        notes.append(f"No AUC: it needs at least {FOLD_COUNT} real dialogues, not {len(real)}.")
    else:
        try:
            auc = compute_detection_auc(real, synthetic, seed)
        except MissingExtraError as error:
            notes.append(f"No AUC: {error}")
    synthetic_scores, real_scores = (_score_dialogues(model, d, seed) for d in (synthetic, real))
    overlap = sum(min(p, synthetic_scores.acts.get(act, 0)) for act, p in real_scores.acts.items())
    return GenerationReport(
        synthetic=synthetic_scores,
        real=real_scores,
        act_distance=max(0, 100 - overlap),
        auc=auc,
        notes=notes,
        signature=build_signature(gold, seed=seed, model=model),
    )


def _score_dialogues(model: Generator, dialogues: list[Dialogue], seed: int) -> GenerationScores:
    means: dict[str, Any] = model.profile.compute_scores(dialogues)
    acts = Counter(s.act for d in dialogues for turn in d.turns for s in turn.segments if s.act)
    return GenerationScores(
        dialogues=len(dialogues),
        variety=model.profile.compute_variety(dialogues, seed),
        turns_deviation=float(np.std([len(dialogue.turns) for dialogue in dialogues])),
        acts={act: 100 * count / acts.total() for act, count in acts.most_common()},
        **means,
    )


def _format_score(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.1f}"
