"""The linker, which detects responses and selects the target segment of each.

The detector classifies each segment by link type, or as having no link. The ranker scores each
pair of a response and a nearby segment, and a softmax over its log-odds selects the target.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from msgspec import field
from msgspec.structs import replace

from fsdialog.arrays import Array, Bools, Doubles, Ints, collect_ints, find_indices
from fsdialog.batch.dialogues import iterate_batches
from fsdialog.batch.segments import SegmentRow, list_segment_rows, replace_segments
from fsdialog.corpus import MODEL, Dialogue, Segment
from fsdialog.corpus.links import get_links
from fsdialog.errors import InputError
from fsdialog.linking.features import WINDOW_BEFORE, LinkingBatch
from fsdialog.modelfile import Model, require
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.hashed_classifier import ClassifierSettings, FeatureGroup, HashedClassifier

log = logging.getLogger(__name__)

SETTINGS = ClassifierSettings(epochs=4, learning_rate=0.06, initial_accumulator=1.0, dropout=0.2)
CHUNK_SIZE = 2000  # The number of responses whose pair features are extracted at once.
MAX_RESPONSES = 30_000  # The ranker's training set is limited to bound its memory.
MAX_TYPES = 32
UNTIMED_PROPORTION = 0.2  # Training hides these examples' times, to support untimed corpora.
DEFAULT_TYPE = "response"


class GoldLinks(NamedTuple):
    """The manual links of a batch, as rows. A response with several links has several entries."""

    responses: Ints
    targets: Ints
    types: list[str]


class PredictedLinks(NamedTuple):
    """The predicted links of a batch, as rows, sorted by response."""

    responses: Ints
    targets: Ints
    types: list[str]
    confidences: Doubles  # P(the segment is a response) * P(target | response).


class PredictedTargets(NamedTuple):
    """Each response's most probable target row (-1 if it has no candidate), and its probability."""

    targets: Ints
    probs: Doubles


class Linker(Model, kw_only=True):
    """A model that links each response to the segment that it answers."""

    task = "link"
    method = "loglinear"

    types: tuple[str, ...]
    response_rates: dict[str, float] = field(name="appeal")  # By act: the proportion answered.
    detector: HashedClassifier  # Class 0 is no link, and class n is types[n - 1].
    ranker: HashedClassifier
    calibration: Calibration

    def __post_init__(self) -> None:
        actual = self.detector.softmax.class_count, self.ranker.softmax.class_count
        expected = len(self.types) + 1, 2
        require(self.types, "types is empty, expected at least 1 link type")
        require(
            actual == expected, f"detector and ranker have {actual} classes, expected {expected}"
        )

    @classmethod
    def train(cls, dialogues: Iterable[Dialogue], *, seed: int = 0) -> Linker:
        """Fit the detector and the ranker to the `dialogues` that have manual links."""
        _, batch, gold = collect_gold_links(dialogues)
        is_timed = np.random.default_rng(seed).random(len(batch.rows)) >= UNTIMED_PROPORTION

        types = tuple(name for name, _ in Counter(gold.types).most_common())
        if len(types) > MAX_TYPES:
            raise InputError(
                f"the links have {len(types):,} types, and the limit is {MAX_TYPES}; "
                "merge link types"
            )
        classes = np.zeros(len(batch.rows), np.int32)
        classes[gold.responses] = [types.index(name) + 1 for name in gold.types]
        features = batch.extract_segment_features(is_timed)
        detector = HashedClassifier.fit(
            features, [features], classes, len(types) + 1, SETTINGS, seed
        )

        act_counts = Counter(row.act for row in batch.rows)
        target_counts = Counter(batch.rows[target].act for target in np.unique(gold.targets))
        rates = {act: target_counts[act] / (total + 1) for act, total in act_counts.items() if act}

        responses = np.unique(gold.responses)
        if len(responses) > MAX_RESPONSES:
            log.info("training the ranker on %d of the %d responses", MAX_RESPONSES, len(responses))
            responses = responses[np.arange(MAX_RESPONSES) * len(responses) // MAX_RESPONSES]
        candidates, is_valid = batch.find_candidates(responses)
        is_target = is_gold_link(gold, responses[:, None], candidates) & is_valid
        if not is_target.any():
            raise InputError(
                f"no link has a target within the {WINDOW_BEFORE} preceding segments; "
                'store each link on the response, with the id of its target in "to"'
            )
        targets = np.where(is_valid & is_target.any(axis=1, keepdims=True), is_target, -1)

        def fit_ranker(chunks: list[list[FeatureGroup]], response_count: int) -> HashedClassifier:
            pair_targets = targets[:response_count].astype(np.int32).ravel()
            return HashedClassifier.fit(chain(*chunks), chunks, pair_targets, 2, SETTINGS, seed)

        # Calibrate on the last fifth of the responses, with a ranker fitted to the others.
        split = len(responses) * 4 // 5
        training, validation = (
            list(_extract_pair_chunks(batch, rows, is_timed, rates))
            for rows in np.split(responses, [split])
        )
        best, probs = _select_candidates(fit_ranker(training, split), validation, is_valid[split:])
        return cls(
            types=types,
            response_rates=rates,
            detector=detector,
            ranker=fit_ranker(training + validation, len(responses)),
            calibration=Calibration.fit(probs, is_target[split:][best]),
        )

    def link_dialogues(self, dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
        """Yield `dialogues` with predicted links replaced and manual links preserved."""
        act_counts: Counter[str | None] = Counter()
        for batch in map(LinkingBatch, iterate_batches(dialogues)):
            act_counts.update(row.act for row in batch.rows)
            self.check_acts(act_counts)
            links = defaultdict(list)
            for response, target, name, confidence in zip(*self.predict_links(batch), strict=True):
                start = batch.offsets[index := batch.dialogue_ids[response]]
                links[index].append((response - start, target - start, name, float(confidence)))
            for index, dialogue in enumerate(batch.dialogues):
                yield _write_links(dialogue, batch.dialogue_rows[index], links[index])

    def check_acts(self, act_counts: Counter[str | None]) -> None:
        """Raise InputError if most segments in `act_counts` have a missing or unknown act."""
        known_count = sum(act_counts[act] for act in self.response_rates)
        if 2 * known_count < act_counts.total():
            raise InputError(
                f"only {known_count:,} of {act_counts.total():,} segments have an act that the "
                f"linker knows ({', '.join(sorted(self.response_rates)[:20])}); label the corpus "
                "with those acts, or map its acts to them with `fsdialog transform --map`"
            )

    def predict_links(self, batch: LinkingBatch) -> PredictedLinks:
        """Return a link for each labelled row of `batch` with P(response) > 0.5."""
        features = batch.extract_segment_features(np.ones(len(batch.rows), bool))
        probs = np.exp(self.detector.predict_log_probs(features))
        is_labelled = np.array([row.act is not None for row in batch.rows], bool)
        responses = find_indices(is_labelled & (probs[:, 0] < 0.5))
        targets, target_probs = self.predict_targets(batch, responses)
        responses, target_probs = responses[targets >= 0], target_probs[targets >= 0]
        types = [self.types[index] for index in probs[responses, 1:].argmax(axis=1)]
        confidences = ((1 - probs[responses, 0]) * target_probs).round(4)
        return PredictedLinks(responses, targets[targets >= 0], types, confidences)

    def predict_targets(self, batch: LinkingBatch, responses: Ints) -> PredictedTargets:
        """Return the target row of each of `responses`: the nearest preceding on a tie."""
        candidates, is_valid = batch.find_candidates(responses)
        is_timed = np.ones(len(batch.rows), bool)
        chunks = _extract_pair_chunks(batch, responses, is_timed, self.response_rates)
        best, probs = _select_candidates(self.ranker, chunks, is_valid)
        targets = np.where(is_valid[best], candidates[best], -1)
        return PredictedTargets(targets, self.calibration.apply(probs))


def collect_gold_links(
    dialogues: Iterable[Dialogue],
) -> tuple[list[Dialogue], LinkingBatch, GoldLinks]:
    """Return the `dialogues` that have manual links, their batch, and those links."""
    linked_dialogues, start = [], 0
    entries: list[tuple[int, int, str]] = []
    for dialogue in dialogues:
        rows = list_segment_rows(dialogue)
        row_indices, duplicate_error = _index_segment_ids(dialogue, rows)
        if duplicate_error:
            log.warning("%s, so links to that id are ignored", duplicate_error)
        dialogue_entries = [
            (start + index, start + target, str(link.get("type") or DEFAULT_TYPE))
            for index, row in enumerate(rows)
            for link in get_links(row.segment)
            if not is_predicted_link(link)
            and (target := row_indices.get(str(link["to"]), index)) != index
        ]
        if dialogue_entries:
            linked_dialogues.append(dialogue)
            entries += dialogue_entries
            start += len(rows)
    if not entries:
        raise InputError(
            "the corpus has no manual links; set an id on each target, and on each response "
            '"links": [{"to": ID}]'
        )
    responses, targets, types = zip(*entries, strict=True)
    gold = GoldLinks(collect_ints(responses), collect_ints(targets), list(types))
    return linked_dialogues, LinkingBatch(linked_dialogues), gold


def is_predicted_link(link: dict[str, Any]) -> bool:
    return link.get("source") == MODEL


def is_gold_link(gold: GoldLinks, responses: Ints, targets: Ints) -> Bools:
    """Return whether each pair of `responses` and `targets` is in `gold`."""
    pairs = responses.astype(np.int64) * 2**32 + targets
    return np.isin(pairs, gold.responses.astype(np.int64) * 2**32 + gold.targets)


def _index_segment_ids(dialogue: Dialogue, rows: list[SegmentRow]) -> tuple[dict[str, int], str]:
    """Return the row of each unique segment id, and an error message if an id is duplicated."""
    ids = [(str(row.segment.id), n) for n, row in enumerate(rows) if row.segment.id is not None]
    indices = dict(ids)
    if duplicates := {name for name, index in ids if indices[name] != index}:
        message = f"dialogue {dialogue.id!r}: several segments have the id {min(duplicates)!r}"
        return {name: index for name, index in ids if name not in duplicates}, message
    return indices, ""


def _extract_pair_chunks(
    batch: LinkingBatch, responses: Ints, is_timed: Bools, response_rates: dict[str, float]
) -> Iterator[list[FeatureGroup]]:
    """Yield the pair features of `responses` in one or more chunks of at most CHUNK_SIZE."""
    row_rates = np.array([response_rates.get(row.act or "", 0.0) for row in batch.rows])
    for chunk in np.array_split(responses, 1 + len(responses) // CHUNK_SIZE):
        yield batch.extract_pair_features(chunk, is_timed[chunk], row_rates)


def _select_candidates(
    ranker: HashedClassifier, chunks: Iterable[list[FeatureGroup]], is_valid: Bools
) -> tuple[tuple[Array, Array], Array]:
    """Return the index into `is_valid` of each response's best candidate, and its probability."""
    log_odds = np.diff(np.vstack([ranker.predict_log_probs(groups) for groups in chunks]))
    scores = np.where(is_valid, log_odds.reshape(is_valid.shape), -1e9)
    best = np.arange(len(scores)), scores.argmax(axis=1)
    return best, 1 / np.exp(scores - scores[best][:, None]).sum(axis=1)


def _write_links(
    dialogue: Dialogue, rows: list[SegmentRow], links: list[tuple[int, int, str, float]]
) -> Dialogue:
    """Add `links` (response row, target row, type, confidence) to `dialogue`.

    A target segment that has no id is assigned one.
    """
    segments = [_remove_predicted_links(row.segment) for row in rows]
    used_ids, duplicate_error = _index_segment_ids(dialogue, rows)
    if duplicate_error:
        raise InputError(f"{duplicate_error}; make each segment id unique")
    unused_ids = (name for name in map("s{}".format, count(1)) if name not in used_ids)
    for response, target, name, confidence in links:
        if segments[response].links:
            continue
        if segments[target].id is None:
            segments[target] = replace(segments[target], id=next(unused_ids))
        link = {"type": name, "to": segments[target].id, "source": MODEL, "confidence": confidence}
        segments[response] = replace(segments[response], links=[link])
    pairs = zip(rows, segments, strict=True)
    return replace_segments(dialogue, {row.position: s for row, s in pairs if s is not row.segment})


def _remove_predicted_links(segment: Segment) -> Segment:
    if not (predicted := list(filter(is_predicted_link, get_links(segment)))):
        return segment
    return replace(segment, links=[link for link in segment.links if link not in predicted] or None)
