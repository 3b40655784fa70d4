"""A first-pass classifier of turn topics, which are context features for later classifiers.

A topic is a component of a label: `act`, `:frame`, `::case` or `act::case`. Training the later
classifiers on cross-validated predictions is Wolpert (1992), "Stacked generalization".
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fsdialog._ext.sets import compute_decayed_sums
from fsdialog.arrays import Floats, Ints, collect_ints, compute_offsets, expand_ranges
from fsdialog.batch.gold import find_labelled_turns, is_fully_labelled
from fsdialog.batch.hashing import hash_features
from fsdialog.batch.spans import TokenSpans
from fsdialog.batch.tokens import TokenBatch
from fsdialog.caching import cached_property
from fsdialog.corpus import Label
from fsdialog.labelling.sets.features import (
    extract_adjacent_features,
    extract_run_features,
    find_neighbours,
)
from fsdialog.modelfile import ModelComponent
from fsdialog.nn.set_classifier import FeatureBlock, HintBlock, SetClassifier, SetInputs, SetTargets
from fsdialog.slot_filling.delexicalisation import Delexicaliser, TokenForms

MAX_TOPICS = 300
MIN_TOPIC_VALUE = 0.15  # Smaller values are dropped, to keep the features sparse.
CONTEXT_DROPOUT = 0.2
NEIGHBOUR_DISTANCES = (-2, -1, 1, 2)
DECAYS, DECAYED_SCALE = (0.7, 0.95), np.float32(0.8)
FRAME_PREFIX, CASE_PREFIX = ":", "::"

type SparseTopics = tuple[Ints, Ints, Floats]  # A CSR matrix [turn, topic]: offsets, ids, values.


@dataclass(frozen=True)
class TopicContext:
    """A batch with its word `forms` and the first pass's `probability` [turn, topic]."""

    batch: TokenBatch
    turn_roles: Ints
    forms: TokenForms
    topics: tuple[str, ...]
    probability: Floats

    def extract_features(
        self, runs: TokenSpans, members: Sequence[str]
    ) -> tuple[list[FeatureBlock], list[HintBlock]]:
        """Return the word and topic features of `runs`, and hints for the topics in `members`."""
        run_ids = np.arange(len(runs.turn), dtype=np.int32)
        context = [
            _select_turns(self._turn_topics, *find_neighbours(self.batch, runs.turn, distance))
            for distance in NEIGHBOUR_DISTANCES
        ]
        context += [_select_turns(topics, run_ids, runs.turn) for topics in self._decayed_topics]
        features = extract_run_features(self.batch, self.turn_roles, self.forms, runs)
        for index, (example_ids, topic_ids, values) in enumerate(context):
            keys = hash_features("topic", index, np.arange(len(self.topics)))[topic_ids]
            features.append(FeatureBlock(example_ids, keys, values, CONTEXT_DROPOUT))
        ids = {topic: index for index, topic in enumerate(members)}
        member_ids = collect_ints(ids.get(topic, -1) for topic in self.topics)
        hints = _select_turns(self._turn_topics, run_ids, runs.turn), *context
        return features, [block._replace(members=member_ids[block.members]) for block in hints]

    @cached_property
    def _turn_topics(self) -> SparseTopics:
        return _sparsify_topics(self.probability, np.arange(len(self.topics), dtype=np.int32))

    @cached_property
    def _decayed_topics(self) -> list[SparseTopics]:
        """Exponentially decayed sums over earlier and over later turns, without `act::case`."""
        ids = collect_ints(i for i, topic in enumerate(self.topics) if topic.find(CASE_PREFIX) <= 0)
        probability = self.probability.take(ids, axis=1)
        return [
            _sparsify_topics(np.tanh(sums) * DECAYED_SCALE, ids)
            for decay in DECAYS
            for sums in compute_decayed_sums(probability, self.batch.dialogue_offsets, decay)
        ]


class FirstPassClassifier(ModelComponent):
    """Independent classifiers of a turn's topics, from its words and those of adjacent turns."""

    lexicon: Delexicaliser
    classifier: SetClassifier

    @classmethod
    def train(
        cls, batch: TokenBatch, turn_roles: Ints, seed: int, threads: int
    ) -> tuple[FirstPassClassifier, TopicContext]:
        """Return the classifier, and cross-validated topic probabilities for `batch`."""
        lexicon = Delexicaliser.fit(batch)
        forms = lexicon.compute_forms(batch)
        (turns, _, _), labels = find_labelled_turns(batch)
        turn_topics = list(map(_list_topics, labels))
        counts = Counter(topic for topics in turn_topics for topic in topics)
        frequent = dict(counts.most_common(MAX_TOPICS))
        name_sets = [tuple(filter(frequent.__contains__, topics)) for topics in turn_topics]
        classifier, held_out, held_out_scores = SetClassifier.train(
            _build_inputs(batch, turn_roles, forms, turns),
            SetTargets.from_names(name_sets, batch.turn_dialogues[turns]),
            seed,
            threads,
            is_first_pass=True,
        )
        unlabelled = np.setdiff1d(np.arange(len(batch.turns), dtype=np.int32), turns)
        inputs = _build_inputs(batch, turn_roles, forms, unlabelled)
        scores = np.empty((len(batch.turns), len(frequent)), np.float32)
        scores[turns[held_out]] = held_out_scores
        scores[unlabelled] = classifier.compute_scores(inputs)
        probability = classifier.prior.compute_marginals(scores)
        context = TopicContext(batch, turn_roles, forms, classifier.names, probability)
        return cls(lexicon=lexicon, classifier=classifier), context

    def predict_topics(self, batch: TokenBatch, turn_roles: Ints) -> TopicContext:
        """Return the topic probabilities of `batch`. Given labels override the predictions."""
        forms, names = self.lexicon.compute_forms(batch), self.classifier.names
        turns = np.arange(len(batch.turns), dtype=np.int32)
        scores = self.classifier.compute_scores(_build_inputs(batch, turn_roles, forms, turns))
        probability = self.classifier.prior.compute_marginals(scores)
        probability[is_fully_labelled(batch)] = 0
        ids = {name: index for index, name in enumerate(names)}
        gold = find_labelled_turns(batch)
        for turn, labels in zip(gold.spans.turn.tolist(), gold.labels, strict=True):
            probability[turn, [ids[topic] for topic in _list_topics(labels) if topic in ids]] = 1
        return TopicContext(batch, turn_roles, forms, names, probability)


def _list_topics(labels: Iterable[Label]) -> list[str]:
    topics = []
    for act, frames, cases in labels:
        topics += [act, *(FRAME_PREFIX + frame for frame in frames)]
        topics += [prefix + CASE_PREFIX + case for case in cases for prefix in ("", act)]
    return list(dict.fromkeys(topics))


def _build_inputs(batch: TokenBatch, turn_roles: Ints, forms: TokenForms, turns: Ints) -> SetInputs:
    features = extract_run_features(batch, turn_roles, forms, TokenSpans.from_turns(batch, turns))
    features += extract_adjacent_features(batch, forms, turns)
    return SetInputs(np.zeros_like(turns), features)


def _sparsify_topics(values: Floats, topic_ids: Ints) -> SparseTopics:
    """Return the `values` [turn, index in `topic_ids`] that exceed MIN_TOPIC_VALUE."""
    mask = values > MIN_TOPIC_VALUE
    offsets = compute_offsets(mask.sum(axis=1))
    return offsets, np.broadcast_to(topic_ids, mask.shape)[mask], values[mask]


def _select_turns(topics: SparseTopics, example_ids: Ints, turns: Ints) -> HintBlock:
    """Return the `topics` of `turns[i]` as hints for the example `example_ids[i]`."""
    offsets, topic_ids, values = topics
    indices, entries = expand_ranges(offsets[turns], offsets[turns + 1])
    return HintBlock(example_ids[indices], topic_ids[entries], values[entries])
