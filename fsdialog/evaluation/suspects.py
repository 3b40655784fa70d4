"""Detection of label errors: manual labels that differ from confident out-of-fold predictions."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Segment, Span, Turn, collect_segments
from fsdialog.corpus.fingerprints import compute_fingerprint
from fsdialog.corpus.views import hide_labels, remove_predictions
from fsdialog.errors import InputError
from fsdialog.evaluation.folds import split_into_folds
from fsdialog.evaluation.validation import CorpusIndex
from fsdialog.evaluation.validation_report import SuspectLabel
from fsdialog.labelling.labeller import Labeller
from fsdialog.metrics.alignment import select_reference_segments

FOLD_COUNT = 5


def find_suspects(
    dialogues: Sequence[Dialogue],
    files: Sequence[str | None],
    train: Callable[[list[Dialogue]], Labeller],
    *,
    confidence: float,
    seed: int,
    threads: int | None,
) -> list[SuspectLabel]:
    """Return the labels contradicted with at least `confidence`, most confident first.

    `files` has the file of each of `dialogues`. The labeller from `train` is given the gold spans.
    """
    gold, _ = remove_predictions(dialogues)
    labelled = {i: d for i, d in enumerate(gold) if any(map(select_reference_segments, d.turns))}
    if len({compute_fingerprint(dialogue) for dialogue in labelled.values()}) < 2:
        raise InputError(
            "--suspects needs manual labels with no dimension in two different dialogues; "
            "label more dialogues, or omit the option"
        )
    # A labeller can be confident that an act is wrong while uncertain of the frames and cases.
    views = [labelled]
    if any(segment.frames or segment.cases for segment in collect_segments(labelled.values())):
        views.append({index: _keep_only_acts(dialogue) for index, dialogue in labelled.items()})
    suspects: dict[CorpusIndex, SuspectLabel] = {}
    for view in views:
        for index, probability, suggestion in _cross_validate_labels(view, train, seed, threads):
            if probability >= confidence:
                manual = _select_manual_segments(gold[index.dialogue].turns[index.turn])
                suspect = SuspectLabel(
                    **index.build_location(dialogues, files),
                    label=_format_labels(manual, index.span),
                    suggestion=suggestion,
                    confidence=probability,
                )
                # The first view's suggestion takes precedence, since it has the whole label.
                suspect = suspects.setdefault(index, suspect)
                suspect.confidence = max(suspect.confidence, probability)
    return [suspects[i] for i in sorted(suspects, key=lambda i: (-suspects[i].confidence, i[:2]))]


def _keep_only_acts(dialogue: Dialogue) -> Dialogue:
    turns = [
        replace(turn, segments=[replace(s, frames=(), cases=()) for s in turn.segments], values=[])
        for turn in dialogue.turns
    ]
    return replace(dialogue, turns=turns)


def _cross_validate_labels(
    dialogues: dict[int, Dialogue],
    train: Callable[[list[Dialogue]], Labeller],
    seed: int,
    threads: int | None,
) -> Iterator[tuple[CorpusIndex, float, str]]:
    """Yield the index, confidence and label of each out-of-fold prediction that is not gold."""
    indices = {id(dialogue): index for index, dialogue in dialogues.items()}
    for training_data, held_out in split_into_folds(
        list(dialogues.values()), FOLD_COUNT, None, seed
    ):
        inputs = [hide_labels(dialogue, keep_boundaries=True) for dialogue in held_out]
        predictions = train(training_data).label(inputs, nbest=1, threads=threads)
        for dialogue, prediction in zip(held_out, predictions, strict=True):
            for turn_index, turns in enumerate(zip(dialogue.turns, prediction.turns, strict=True)):
                for span, probability, label in _find_mismatches(*turns):
                    yield CorpusIndex(indices[id(dialogue)], turn_index, span), probability, label


def _find_mismatches(turn: Turn, prediction: Turn) -> list[tuple[Span | None, float, str]]:
    """Return (span, confidence, label) for each label of `prediction` that differs in `turn`.

    The span of a spanless label set is None.
    """
    manual = _select_manual_segments(turn)
    if any(segment.span is None for segment in manual):
        candidates = [(a.probability, _format_labels(a.segments)) for a in prediction.alternatives]
        return [(None, p, labels) for p, labels in candidates if labels != _format_labels(manual)]
    by_span = {s.span: s for s in prediction.segments if s.dimension is None}
    mismatches = [by_span[s.span] for s in manual if by_span[s.span].label != s.label]
    return [(s.span, s.confidence or 0, str(s.label)) for s in mismatches]


def _select_manual_segments(turn: Turn) -> list[Segment]:
    return [segment for segment in select_reference_segments(turn) if segment.is_manual]


def _format_labels(segments: Sequence[Segment], span: Span | None = None) -> str:
    """Join the dimensionless labels of `segments` at `span`, or all of them if `span` is None."""
    matches = [s for s in segments if s.act and s.dimension is None and span in (None, s.span)]
    return " + ".join(sorted({str(segment.label) for segment in matches}))
