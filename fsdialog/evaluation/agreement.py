"""Inter-annotator agreement at each label level, and the list of disagreements."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import asdict

from fsdialog.arrays import Ints, collect_ints, compute_offsets
from fsdialog.batch.dialogues import assign_ids
from fsdialog.corpus import Dialogue, Label, collect_segments, count_label_sources
from fsdialog.corpus.functional import split_discontinuous_segments
from fsdialog.errors import InputError
from fsdialog.evaluation.agreement_report import (
    ActConfusion,
    AgreementReport,
    AnnotatedSegment,
    AnnotatorCounts,
    BoundaryAgreement,
    DimensionAgreement,
    Disagreement,
    PairwiseAgreement,
)
from fsdialog.metrics import agreement as metrics
from fsdialog.metrics.annotations import AgreementItem, AnnotationAlignment, ItemAnnotations
from fsdialog.metrics.labelling import find_used_levels
from fsdialog.schemes import Scheme
from fsdialog.schemes.names import find_typos

log = logging.getLogger(__name__)

MAX_CONFUSIONS = 10

# For each level, the function that maps an item's labels to its nominal category.
CATEGORIES: dict[str, Callable[[tuple[Label, ...]], tuple[Hashable, ...]]] = {
    "act": lambda labels: tuple(sorted({Label(label.act) for label in labels})),
    "frame": lambda labels: tuple(sorted({name for label in labels for name in label.frames})),
    "case": lambda labels: tuple(sorted({name for label in labels for name in label.cases})),
    "label": lambda labels: labels,
}


def measure_agreement(
    corpora: Sequence[Sequence[Dialogue]], names: Sequence[str], scheme: Scheme | None, decay: float
) -> AgreementReport:
    """Compare `corpora`, one for each annotator in `names`. `decay` is for the weighted kappa."""
    alignment = AnnotationAlignment(
        [list(map(split_discontinuous_segments, corpus)) for corpus in corpora], names
    )
    segments = collect_segments(d for batch in alignment.batches for d in batch.dialogues)
    for level_names in (
        [segment.act for segment in segments if segment.act],
        [name for segment in segments for name in segment.frames],
        [name for segment in segments for name in segment.cases],
    ):
        for name, similar in find_typos(Counter(level_names)).items():
            log.warning("%r and %r are distinct labels; correct any typo", name, similar)

    results = {}
    disagreements: list[tuple[AgreementItem, Disagreement]] = []
    for dimension in None, *sorted({s.dimension for s in segments if s.dimension is not None}):
        annotations = alignment.collect_annotations(dimension)
        results[dimension] = _score_dimension(alignment, annotations, scheme, decay)
        disagreements += _find_disagreements(alignment, annotations, dimension)
    if not any(result.levels or result.boundaries for result in results.values()):
        raise InputError(
            "no words are labelled or segmented by two of the annotators; "
            "pass files in which the same turns are annotated"
        )
    return AgreementReport(
        annotators=[
            AnnotatorCounts(
                name,
                *count_label_sources(collect_segments(batch.dialogues))[:2],
                unshared_dialogues=len(corpus) - sum(batch.has_dialogue),
                unshared_words=int((~batch.is_shared).sum()),
            )
            for name, batch, corpus in zip(names, alignment.batches, corpora, strict=True)
        ],
        dialogues=len(alignment.dialogue_ids),
        scheme=scheme.name if scheme else None,
        decay=decay if scheme and scheme.hierarchy else None,
        **asdict(results[None]),
        dimensions={name: result for name, result in results.items() if name is not None},
        disagreements=[pair[1] for pair in sorted(disagreements, key=lambda pair: pair[0])],
    )


def _score_dimension(
    alignment: AnnotationAlignment,
    annotations: Sequence[ItemAnnotations],
    scheme: Scheme | None,
    decay: float,
) -> DimensionAgreement:
    label_sets = list(dict.fromkeys(a.labels for x in annotations for a in x.values() if a.labels))
    set_ids = {labels: index for index, labels in enumerate(label_sets)}
    items = dict.fromkeys(item for by_item in annotations for item in by_item)
    item_columns, word_columns = [], []
    for by_item in annotations:
        ratings = {item: set_ids.get(a.labels, metrics.MISSING) for item, a in by_item.items()}
        item_columns.append(collect_ints(ratings.get(item, metrics.MISSING) for item in items))
        item_ids = alignment.map_words_to_items(ratings)
        word_columns.append(collect_ints([*ratings.values(), metrics.MISSING])[item_ids])
    item_ratings, word_ratings = np.column_stack(item_columns), np.column_stack(word_columns)

    pairs = zip(
        combinations(alignment.names, 2), metrics.split_annotator_pairs(item_ratings), strict=True
    )
    result = DimensionAgreement(
        levels={},
        words={},
        boundaries=_score_boundaries(alignment, annotations),
        pairs=[PairwiseAgreement(names, len(pair), {}) for names, pair in pairs],
        confusions=[],
    )
    has_overlap = any(map(metrics.count_multiply_rated, (item_ratings, word_ratings)))
    labels = [label for label_set in label_sets for label in label_set]
    for level in find_used_levels(labels) if has_overlap else ():
        categories, category_ids = assign_ids(map(CATEGORIES[level], label_sets))
        category_ids = collect_ints([*category_ids, metrics.MISSING])
        weights = _compute_pair_weights(categories, scheme, decay) if scheme else None
        result.levels[level] = metrics.compute_coefficients(category_ids[item_ratings], weights)
        result.words[level] = metrics.compute_coefficients(category_ids[word_ratings], weights)
        pair_ratings = metrics.split_annotator_pairs(category_ids[item_ratings])
        for pairwise, pair in zip(result.pairs, pair_ratings, strict=True):
            pairwise.cohen_kappa[level] = metrics.compute_cohen_kappa(pair)
        if level == "act":
            act_names = [" + ".join(map(str, category)) for category in categories]
            result.confusions = _count_confusions(np.concatenate(pair_ratings), act_names)
    return result


# Geertzen and Bunt (2006), "Measuring annotator agreement in a complex hierarchical dialogue act
# annotation scheme".
def _compute_pair_weights(
    categories: Sequence[tuple[Hashable, ...]], scheme: Scheme, decay: float
) -> metrics.PairWeights:
    """Return `decay ** d` for label pairs that differ only in an act and its d-th ancestor."""
    ids = {c[0]: i for i, c in enumerate(categories) if len(c) == 1 and isinstance(c[0], Label)}
    weights = {}
    for label, label_id in ids.items():
        for distance, act in enumerate(scheme.list_ancestors(label.act), 1):
            if (ancestor := label._replace(act=act)) in ids:
                weights[label_id, ids[ancestor]] = decay**distance
    return weights


def _count_confusions(pair: Ints, names: Sequence[str]) -> list[ActConfusion]:
    mismatches = [sorted((names[a], names[b])) for a, b in pair[pair[:, 0] != pair[:, 1]].tolist()]
    counts = Counter([(a, b) for a, b in mismatches])
    return [ActConfusion(*item) for item in counts.most_common(MAX_CONFUSIONS)]


def _score_boundaries(
    alignment: AnnotationAlignment, annotations: Sequence[ItemAnnotations]
) -> BoundaryAgreement | None:
    ratings = alignment.compute_boundary_ratings(annotations)
    if not metrics.count_multiply_rated(ratings):
        return None
    segment_scores = (
        _compute_segment_f1(alignment, *pair) for pair in combinations(annotations, 2)
    )
    return BoundaryAgreement(
        metrics.average_defined(map(metrics.compute_dice, metrics.split_annotator_pairs(ratings))),
        metrics.average_defined(segment_scores),
        metrics.compute_coefficients(ratings),
    )


def _compute_segment_f1(
    alignment: AnnotationAlignment, left: ItemAnnotations, right: ItemAnnotations
) -> float | None:
    """Return the exact-match F1 between the overlapping segments of `left` and `right`."""
    overlap_count = 0
    for source, target in (left, right), (right, left):
        covered = compute_offsets(alignment.map_words_to_items(target) != metrics.MISSING).tolist()
        overlap_count += sum(i in target or covered[i.stop] > covered[i.start] for i in source)
    return 2 * len(left.keys() & right.keys()) / overlap_count if overlap_count else None


def _group_overlapping_items(annotations: Sequence[ItemAnnotations]) -> list[list[AgreementItem]]:
    groups: list[list[AgreementItem]] = []
    max_stop = 0
    for item in sorted({item for by_item in annotations for item in by_item}):
        if item.start >= max_stop:
            groups.append([])
        groups[-1].append(item)
        max_stop = max(max_stop, item.stop)
    return groups


def _find_disagreements(
    alignment: AnnotationAlignment, annotations: Sequence[ItemAnnotations], dimension: str | None
) -> Iterator[tuple[AgreementItem, Disagreement]]:
    """Yield each disagreement in `dimension`, with its first item as a sort key."""
    for group in _group_overlapping_items(annotations):
        first_item, dialogue = group[0], group[0].dialogue
        views = [[by_item[item] for item in group if item in by_item] for by_item in annotations]
        present = [view for view in views if view]
        label_sets = {view[0].labels for view in present if view[0].labels}
        if len(present) < 2 and not dimension:
            continue
        if any(len(view) < len(group) for view in present):
            cause = "boundaries"
        elif len(label_sets) > 1:
            cause = next(
                name for name, key in CATEGORIES.items() if len({*map(key, label_sets)}) > 1
            )
        elif dimension and len(present) < sum(b.has_dialogue[dialogue] for b in alignment.batches):
            cause = "presence"
        else:
            continue
        segments = [
            AnnotatedSegment(
                name,
                turn_index - int(batch.dialogue_offsets[dialogue]) + 1,
                segment.span,
                batch.turns[turn_index].text[slice(*segment.span or (None,))],
                str(segment.label) if segment.act else None,
            )
            for name, batch, view in zip(alignment.names, alignment.batches, views, strict=True)
            for turn_index, item_segments, _ in view
            for segment in item_segments
        ]
        dialogue_id = alignment.dialogue_ids[dialogue]
        yield first_item, Disagreement(dialogue_id, segments[0].turn, dimension, cause, segments)
