"""The default predictor: log-linear classifiers of the next act, label and speaker."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import field
from msgspec.structs import replace

from fsdialog.arrays import Doubles, Ints, collect_ints, compute_offsets, find_indices
from fsdialog.batch.dialogues import iterate_batches
from fsdialog.batch.events import SystematicSample
from fsdialog.corpus import Dialogue
from fsdialog.modelfile import require
from fsdialog.nn.hashed_classifier import ClassifierSettings, FeatureGroup, HashedClassifier
from fsdialog.nn.linear import ClassComposition
from fsdialog.prediction.features import HistoryFeatureExtractor
from fsdialog.prediction.inventory import PredictorInventory, normalise_probs
from fsdialog.prediction.live import PredictionContext
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.scoring import BatchScorer, LabelQueries, PredictionBatch
from fsdialog.prediction.training import PredictorTrainingData, select_held_out
from fsdialog.state import Tracker
from fsdialog.threads import map_ordered

log = logging.getLogger(__name__)

ACT_FEATURES = ("acts", "habits", "labels", "state", "words")
LABEL_FEATURES = ("acts", "habits", "labels", "state", "cases")
SETTINGS = ClassifierSettings(
    epochs=30, learning_rate=0.02, initial_accumulator=0.3, dropout=0.25, max_weight_count=1_500_000
)
ACT_WEIGHT = 0.5  # The weight of the act classifier when it is pooled with the label classifier.
MAX_SEGMENTS = 400_000
MAX_SPEAKER_EXAMPLES = 40_000
MAX_LABEL_EXAMPLES = 60_000
MAX_INDEX_EXAMPLES = 30_000
MAX_LABEL_COMPONENTS = 192
CHUNK_SIZE = 4000


class _ClassifierData(NamedTuple):
    queries: LabelQueries
    targets: Ints
    column_count: int
    feature_types: tuple[str, ...] = ACT_FEATURES
    composition: ClassComposition | None = None


class LogLinearPredictor(Predictor, kw_only=True):
    """Classifiers over act n-grams, act counts by speaker, the information state and recent words.

    `has_spans` is whether most training segments had a span, so that their words were available
    before the end of the turn. `labels` is None if no label has a frame or a case.
    """

    method: ClassVar[str] = "loglinear"

    has_spans: bool
    tracker: Tracker
    acts: HashedClassifier
    speakers: HashedClassifier = field(name="floor")
    labels: HashedClassifier | None = None

    def __post_init__(self) -> None:
        actual = [c and c.softmax.class_count for c in (self.acts, self.speakers, self.labels)]
        label_count = len(self.inventory) if self.inventory.has_levels else None
        expected = [len(self.inventory.act_ids), len(self.speaker_classes) + 1, label_count]
        require(actual == expected, f"the classifiers have {actual} classes, expected {expected}")

    @classmethod
    def train(
        cls, dialogues: Iterable[Dialogue], *, level: str = "case", seed: int = 0, threads: int = 1
    ) -> LogLinearPredictor:
        """Fit the classifiers to at most MAX_SEGMENTS of `dialogues`, with labels at `level`."""
        dialogues = _sample_labelled_dialogues(dialogues)
        data = PredictorTrainingData.from_dialogues(dialogues, level)
        inventory, classes = data.inventory, data.speaker_classes
        batch = PredictionBatch(dialogues, inventory, classes, classes.get_role_ids())
        tracker = Tracker.learn(dialogues) if inventory.has_levels else Tracker()
        extractor = HistoryFeatureExtractor(batch, tracker)
        is_held_out = select_held_out(len(dialogues), seed)[batch.events.dialogue_ids]

        def fit_classifier(examples: _ClassifierData) -> HashedClassifier:
            """Fit a classifier to `examples`, extracting features in chunks to limit memory use."""
            queries, targets, column_count, feature_types, composition = examples
            sample = queries.select_rows(_sample_indices(len(targets), MAX_INDEX_EXAMPLES, seed))
            chunks = (
                queries.select_rows(slice(start, start + CHUNK_SIZE))
                for start in range(0, len(targets), CHUNK_SIZE)
            )
            return HashedClassifier.fit(
                extractor.extract_features(sample, feature_types),
                (list(extractor.extract_features(chunk, feature_types)) for chunk in chunks),
                targets,
                column_count,
                SETTINGS,
                seed,
                composition,
                is_held_out[queries.history_rows],
            )

        acts, speakers, *labels = map_ordered(fit_classifier, _list_datasets(batch, seed), threads)
        return cls(
            inventory=inventory,
            speaker_classes=classes,
            flow=data.flow,
            has_spans=bool(batch.event_batch.is_spanless[batch.find_segment_rows()].mean() < 0.5),
            tracker=tracker,
            acts=acts,
            speakers=speakers,
            labels=labels[0] if labels else None,
        )

    def begin(self, roles: Mapping[str, str] | None = None) -> PredictionContext:
        return replace(super().begin(roles), has_spans=self.has_spans)

    def create_scorer(self, batch: PredictionBatch) -> BatchScorer:
        extractor = HistoryFeatureExtractor(batch, self.tracker)

        def predict_labels(queries: LabelQueries) -> Doubles:
            features = list(extractor.extract_features(queries, ACT_FEATURES + LABEL_FEATURES))
            act_probs = normalise_probs(_predict_probs(self.acts, features))
            if self.labels is None:
                return act_probs
            label_probs = _predict_probs(self.labels, features)
            return self.inventory.pool_labels(label_probs, act_probs, ACT_WEIGHT)

        def predict_speakers(history_rows: Ints) -> Doubles:
            queries = _create_speaker_queries(batch, history_rows)
            features = list(extractor.extract_features(queries, ACT_FEATURES))
            return normalise_probs(_predict_probs(self.speakers, features))

        return BatchScorer(batch, predict_labels, predict_speakers)


def _predict_probs(classifier: HashedClassifier, features: list[FeatureGroup]) -> Doubles:
    return np.exp(classifier.predict_log_probs(features), dtype=np.float64)


def _list_datasets(batch: PredictionBatch, seed: int) -> list[_ClassifierData]:
    """Return the training data in `batch` for the act, speaker and optional label classifiers."""
    inventory, end_class = batch.inventory, len(batch.speaker_classes)
    rows = find_indices(batch.label_ids >= 0)
    history_rows = _sample_indices(len(batch.events), MAX_SPEAKER_EXAMPLES, seed)
    next_classes = batch.events.get_next_values(batch.speaker_class_ids, end_class)[history_rows]
    datasets = [
        _ClassifierData(batch.create_queries(rows), batch.act_ids[rows], len(inventory.act_ids)),
        _ClassifierData(_create_speaker_queries(batch, history_rows), next_classes, end_class + 1),
    ]
    if inventory.has_levels:
        rows = rows[_sample_indices(len(rows), MAX_LABEL_EXAMPLES, seed)]
        queries, composition = batch.create_queries(rows), _build_composition(inventory)
        column_count = int(composition.columns.max()) + 1
        datasets.append(
            _ClassifierData(
                queries, batch.label_ids[rows], column_count, LABEL_FEATURES, composition
            )
        )
    return datasets


def _build_composition(inventory: PredictorInventory) -> ClassComposition:
    """Decompose each label of `inventory` into its act and frequent components, with a prior."""
    label_components: list[list[object]] = [
        [
            ("frames", frames),
            (act, "frames", frames),
            (act, "count", len(cases)),
            (act, "cases", cases),
            *(("case", case) for case in cases),
            *((act, "case", case) for case in cases),
        ]
        for act, frames, cases in inventory.labels
    ]
    counts: Counter[object] = Counter()
    for components, count in zip(label_components, inventory.counts.tolist(), strict=True):
        counts.update(dict.fromkeys(components, count))
    most_frequent = dict(counts.most_common(MAX_LABEL_COMPONENTS))
    ids = {
        component: index for index, component in enumerate(most_frequent, len(inventory.act_ids))
    }
    columns = [
        [inventory.act_ids[label.act], *(ids[c] for c in components if c in ids)]
        for label, components in zip(inventory.labels, label_components, strict=True)
    ]
    return ClassComposition(
        offsets=compute_offsets(collect_ints(map(len, columns))),
        columns=collect_ints(chain(*columns)),
        log_priors=np.log(inventory.counts, dtype=np.float32),
    )


def _create_speaker_queries(batch: PredictionBatch, rows: Ints) -> LabelQueries:
    """Return queries in which the speaker of each of `rows` continues the same turn."""
    speaker_ids = batch.events.speaker_ids[rows]
    return LabelQueries(rows, speaker_ids, batch.speaker_class_ids[rows], np.zeros(len(rows), bool))


def _sample_labelled_dialogues(dialogues: Iterable[Dialogue]) -> list[Dialogue]:
    sample = SystematicSample(MAX_SEGMENTS)
    labelled = (d for d in dialogues if any(s.act for turn in d.turns for s in turn.segments))
    for batch in iterate_batches(labelled):
        sample.extend(batch)
    if len(sample.dialogues) < sample.seen_count:
        log.warning(
            "training on an evenly spaced sample of %s of the %s dialogues; "
            "`--method ngram` uses all of them",
            f"{len(sample.dialogues):,}",
            f"{sample.seen_count:,}",
        )
    return sample.dialogues


def _sample_indices(count: int, limit: int, seed: int) -> Ints:
    """Return at most `limit` random indices from `range(count)`, in increasing order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit]).astype(np.int32)
