"""Evaluation of a labeller, or of a corpus that is already labelled."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from fsdialog.batch.dialogues import assign_speaker_ids
from fsdialog.corpus import Dialogue, Segment, Turn, collect_segments, count_label_sources
from fsdialog.corpus.functional import has_dimensions
from fsdialog.corpus.speakers import map_speakers_to_roles, normalise_speaker
from fsdialog.corpus.views import hide_labels, remove_predictions
from fsdialog.errors import InputError
from fsdialog.evaluation.dimensions import DimensionsReport, summarise_dimensions
from fsdialog.evaluation.labelling_report import (
    ConfidenceScores,
    LabelConfusion,
    LabellingCounts,
    LabellingReport,
    LevelScores,
    SpeakerLabellingScores,
)
from fsdialog.evaluation.provenance import build_signature, count_training_overlap, hash_dialogues
from fsdialog.labelling.labeller import Labeller
from fsdialog.metrics.alignment import select_reference_segments
from fsdialog.metrics.bootstrap import RatioStatistic, estimate_intervals, merge_statistics
from fsdialog.metrics.confidence import (
    compute_auroc,
    compute_bottom_quintile_recall,
    compute_calibration_error,
)
from fsdialog.metrics.dimensions import compare_dimensions
from fsdialog.metrics.labelling import LabellingComparison, find_used_levels

MAX_SPEAKERS = 8
MAX_CONFUSIONS = 10


def evaluate_labeller(
    model: Labeller,
    gold: list[Dialogue],
    *,
    given_boundaries: bool = False,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> LabellingReport | DimensionsReport:
    """Label `gold` with its annotation hidden, and score the predictions against it."""
    check_gold(gold, given_boundaries=given_boundaries)
    predicted = _predict_labels(model, gold, given_boundaries, roles, threads)
    roles = dict(roles or {})
    report = _build_report(
        predicted, gold, given_boundaries, roles, seed, count_training_overlap(model, gold)
    )
    report.signature = build_signature(
        gold, seed=seed, model=model, given_boundaries=given_boundaries, roles=roles
    )
    return report


def score_labelled_corpus(
    predicted: list[Dialogue],
    gold: list[Dialogue],
    *,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
) -> LabellingReport | DimensionsReport:
    """Score the `predicted` dialogues against the `gold` dialogues with the same ids."""
    check_gold(gold)
    predicted, roles = _pair_by_id(predicted, gold), dict(roles or {})
    report = _build_report(predicted, gold, False, roles, seed, overlap_count=0)
    report.signature = build_signature(
        gold, seed=seed, labelled=hash_dialogues(predicted), roles=roles
    )
    return report


def compute_headline_statistics(
    model: Labeller,
    gold: list[Dialogue],
    *,
    given_boundaries: bool = False,
    threads: int | None = None,
) -> dict[str, RatioStatistic]:
    """Return the statistics of `model` on `gold` that `benchmark` compares."""
    predicted = _predict_labels(model, gold, given_boundaries, None, threads)
    if _can_score_dimensionless(predicted, gold):
        statistics = LabellingComparison(predicted, gold).compute_statistics()
    else:
        comparisons = compare_dimensions(predicted, gold).values()
        statistics = merge_statistics(
            [comparison.compute_statistics() for comparison in comparisons], sum
        )
    names = [*(["accuracy"] if given_boundaries else ["der", "dser"]), "turns_correct", "f1"]
    return {name: statistics[name] for name in names if name in statistics}


def check_gold(gold: Sequence[Dialogue], *, given_boundaries: bool = False) -> None:
    """Raise InputError if `gold` has no scorable label, or no span with `given_boundaries`."""
    if not any(segment.act for segment in collect_segments(gold)):
        raise InputError("the gold corpus has no labels; set an act on at least one segment")
    turns = [turn for dialogue in gold for turn in dialogue.turns]
    if not any(map(select_gold_segments, turns)):
        raise InputError(
            "the gold corpus has only a model's predictions, or labels on spans with no words; "
            "correct or verify all the labels of some turns"
        )
    if given_boundaries and not any(s.span for turn in turns for s in select_gold_segments(turn)):
        raise InputError("--given-boundaries needs gold spans, and the labels have none; omit it")


def select_gold_segments(turn: Turn) -> list[Segment]:
    """Return the scorable gold segments of `turn`, with or without a dimension."""
    return select_reference_segments(turn) + [
        segment
        for segment in turn.segments
        if segment.dimension is not None
        and segment.is_gold
        and any(map(str.isalnum, turn.text[slice(*segment.span or (None,))]))
    ]


def has_dimensionless_gold(dialogue: Dialogue) -> bool:
    return any(map(select_reference_segments, dialogue.turns))


def _can_score_dimensionless(predicted: Sequence[Dialogue], gold: Sequence[Dialogue]) -> bool:
    """Return whether `predicted` and `gold` have comparable dimensionless labels.

    Raises InputError if they have no comparable labels of either type.
    """
    has_dimensionless = any(s.act and s.dimension is None for s in collect_segments(predicted))
    if any(map(has_dimensionless_gold, gold)) and (
        has_dimensionless or not has_dimensions(predicted)
    ):
        return True
    if all(
        s.dimension is None for d in gold for turn in d.turns for s in select_gold_segments(turn)
    ):
        functional_side, other_side = "predicted", "gold"
    elif has_dimensionless and not has_dimensions(predicted):
        functional_side, other_side = "gold", "predicted"
    else:
        return False
    raise InputError(
        f"every {functional_side} label names a dimension, and no {other_side} label does; "
        "train and score on labels of the same type"
    )


def _predict_labels(
    model: Labeller,
    gold: list[Dialogue],
    given_boundaries: bool,
    roles: Mapping[str, str] | None,
    threads: int | None,
) -> list[Dialogue]:
    dialogues = remove_predictions(gold)[0] if given_boundaries else gold
    inputs = (hide_labels(dialogue, keep_boundaries=given_boundaries) for dialogue in dialogues)
    return list(model.label(inputs, roles=roles, threads=threads))


def _pair_by_id(predicted: list[Dialogue], gold: list[Dialogue]) -> list[Dialogue]:
    """Return the `predicted` dialogue for each of `gold`. Duplicate ids pair in order."""
    stacks: defaultdict[str, list[Dialogue]] = defaultdict(list)
    for dialogue in reversed(predicted):
        stacks[str(dialogue.id)].append(dialogue)
    paired = []
    for dialogue in gold:
        if not stacks[str(dialogue.id)]:
            raise InputError(
                f"the labelled corpus lacks the gold dialogue {dialogue.id!r}; "
                "label every gold dialogue, and preserve its id"
            )
        paired.append(stacks[str(dialogue.id)].pop())
        if [turn.text for turn in paired[-1].turns] != [turn.text for turn in dialogue.turns]:
            raise InputError(
                f"dialogue {dialogue.id!r} has different turns or text in the labelled corpus and "
                "the gold corpus; label the gold dialogues without editing their text"
            )
    return paired


def _build_report(
    predicted: list[Dialogue],
    gold: list[Dialogue],
    given_boundaries: bool,
    roles: Mapping[str, str],
    seed: int,
    overlap_count: int,
) -> LabellingReport | DimensionsReport:
    """Build the report for the label types that both `predicted` and `gold` contain."""
    is_dimensionless, dimensions = _can_score_dimensionless(predicted, gold), None
    segments = collect_segments(gold)
    sources = count_label_sources(segments)
    is_functional = not is_dimensionless or (has_dimensions(gold) and has_dimensions(predicted))
    if is_functional and (comparisons := compare_dimensions(predicted, gold)):
        dimensions = summarise_dimensions(comparisons, given_boundaries, seed)
        if not is_dimensionless:
            return DimensionsReport(
                dialogues=len(gold),
                skipped_model_labels=sources.predicted,
                seen_in_training=overlap_count,
                scores=dimensions.overall.scores,
                dimensions=dimensions,
                signature="",
            )
    comparison = LabellingComparison(predicted, gold)
    omitted = ("dser", "seg_wer") if given_boundaries else ("accuracy",)
    statistics = {k: s for k, s in comparison.compute_statistics().items() if k not in omitted}
    scores = estimate_intervals(statistics, seed)
    confusions = sorted(comparison.count_confusions().items(), key=lambda item: (-item[1], item[0]))
    functional_count = sum([s.dimension is not None for s in segments if s.act is not None])
    return LabellingReport(
        counts=LabellingCounts(
            dialogues=len(gold),
            turns=int(comparison.is_scored.sum()),
            turns_as_sets=int(comparison.is_spanless.sum()),
            unlabelled_turns=int((~comparison.is_scored).sum()),
            reference_segments=len(comparison.reference.turn_ids),
            predicted_segments=len(comparison.predicted.turn_ids),
            predicted_not_by_model=int((~comparison.predicted.is_predicted).sum()),
            skipped_model_labels=sources.predicted,
            skipped_dimension_labels=0 if dimensions else functional_count,
            synthetic_labels=sources.synthetic,
            seen_in_training=overlap_count,
        ),
        scores=scores,
        confidence=_score_confidences(comparison),
        speakers=_score_speakers(comparison, roles, list(scores)),
        levels={
            level: LevelScores.from_counts(comparison.count_names(level))
            for level in find_used_levels(comparison.labels)
        },
        confusions=[LabelConfusion(*pair, count) for pair, count in confusions[:MAX_CONFUSIONS]],
        dimensions=dimensions,
    )


def _score_confidences(comparison: LabellingComparison) -> ConfidenceScores | None:
    mask = ~np.isnan(comparison.predicted.confidence)
    if not mask.any():
        return None
    confidences, is_correct = (
        comparison.predicted.confidence[mask],
        comparison.compute_correct_mask()[mask],
    )
    return ConfidenceScores(
        mean=float(confidences.mean()),
        accuracy=float(is_correct.mean()),
        calibration_error=compute_calibration_error(confidences, is_correct),
        auroc=compute_auroc(confidences, is_correct),
        wrong_turns_in_least_confident_fifth=compute_bottom_quintile_recall(
            comparison.compute_turn_confidences()[comparison.is_scored],
            comparison.is_turn_correct[comparison.is_scored],
        ),
    )


def _score_speakers(
    comparison: LabellingComparison, roles: Mapping[str, str], metrics: Sequence[str]
) -> dict[str, SpeakerLabellingScores]:
    """Return `metrics` for the MAX_SPEAKERS most frequent speakers or `roles`, and for the rest."""
    role_by_speaker = map_speakers_to_roles(roles)
    speakers, speaker_ids = comparison.speakers
    names, name_ids = assign_speaker_ids(
        [role_by_speaker.get(normalise_speaker(speaker), speaker) for speaker in speakers]
    )
    counts = Counter(name_ids[speaker_ids][comparison.is_scored].tolist())
    top_ids = [name_id for name_id, _ in counts.most_common(MAX_SPEAKERS)]
    rows = np.full(len(names), len(top_ids), np.int32)
    rows[top_ids] = range(len(top_ids))
    statistics = comparison.compute_statistics(rows[name_ids[speaker_ids]])
    row_names = [*(names[name_id] for name_id in top_ids), "(others)"]
    return {
        row_names[row]: SpeakerLabellingScores(
            turns=int(turn_count),
            scores={
                name: float(
                    100 * statistics[name].numerators[row] / statistics[name].denominators[row]
                )
                for name in metrics
                if statistics[name].denominators[row]
            },
        )
        for row, turn_count in enumerate(statistics["turns_correct"].denominators)
        if turn_count
    }
