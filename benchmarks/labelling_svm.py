"""Baselines that use scikit-learn's TF-IDF features and linear SVMs, without segmentation."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace
from scipy.sparse import csr_matrix, hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from fsdialog import Dialogue, Segment, Turn

Item = tuple[str, ...]
"""Text fields, each of which is vectorised into a separate feature block."""


def label_segments(train: Sequence[Dialogue], test: Sequence[Dialogue]) -> list[Dialogue]:
    """Fit one SVM per act on `train`, and label the given spans of `test`."""
    train_features, test_features = _extract_features(
        _list_segment_items(train), _list_segment_items(test)
    )
    acts = [s.act for dialogue in train for turn in dialogue.turns for s in turn.segments]
    predictions = iter(
        LinearSVC(C=0.5, random_state=0).fit(train_features, acts).predict(test_features).tolist()
    )
    by_turn = [
        [Segment(s.span, next(predictions), source="model") for s in turn.segments]
        for dialogue in test
        for turn in dialogue.turns
    ]
    return _replace_segments(test, by_turn)


def label_turns(train: Sequence[Dialogue], test: Sequence[Dialogue]) -> list[Dialogue]:
    """Fit one SVM per (act, frame, case) on `train`, and label the turns of `test`.

    Each turn receives at least its highest-scoring triple.
    """
    train_features, test_features = _extract_features(
        _list_turn_items(train), _list_turn_items(test)
    )
    triples = MultiLabelBinarizer()
    targets = triples.fit_transform([_collect_triples(turn) for d in train for turn in d.turns])
    classifier = LinearSVC(class_weight="balanced", max_iter=10_000, random_state=0)
    scores = (
        OneVsRestClassifier(classifier)
        .fit(train_features, targets)
        .decision_function(test_features)
    )
    selected = scores >= np.minimum(0, scores.max(axis=1, keepdims=True))
    by_turn = [
        [Segment(None, act, frame, case, "model") for act, frame, case in turn_triples]
        for turn_triples in triples.inverse_transform(selected)
    ]
    return _replace_segments(test, by_turn)


def _collect_triples(turn: Turn) -> set[tuple[str | None, tuple[str, ...], tuple[str, ...]]]:
    return {
        (s.act, frame, case)
        for s in turn.segments
        for frame, case in product(list(zip(s.frames)) or [()], list(zip(s.cases)) or [()])
    }


def _list_segment_items(dialogues: Sequence[Dialogue]) -> list[Item]:
    """Return (speaker, text, previous segment's text) for each segment of `dialogues`."""
    items = []
    for dialogue in dialogues:
        previous_text = ""
        for turn in dialogue.turns:
            for segment in turn.segments:
                text = turn.text[slice(*segment.span)]
                items.append((turn.speaker, text, previous_text))
                previous_text = text
    return items


def _list_turn_items(dialogues: Sequence[Dialogue]) -> list[Item]:
    """Return (speaker, text, previous text, all previous text) for each turn of `dialogues`."""
    items = []
    for dialogue in dialogues:
        history = [""]
        for turn in dialogue.turns:
            items.append((turn.speaker, turn.text, history[-1], " ".join(history)))
            history.append(turn.text)
    return items


def _extract_features(
    train_items: list[Item], test_items: list[Item]
) -> tuple[csr_matrix, csr_matrix]:
    """Return TF-IDF unigram and bigram matrices for `train_items` and `test_items`."""
    blocks = []
    for train_texts, test_texts in zip(
        zip(*train_items, strict=True), zip(*test_items, strict=True), strict=True
    ):
        vectoriser = TfidfVectorizer(
            token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True
        )
        blocks.append((vectoriser.fit_transform(train_texts), vectoriser.transform(test_texts)))
    return hstack([block[0] for block in blocks], "csr"), hstack([b[1] for b in blocks], "csr")


def _replace_segments(
    dialogues: Sequence[Dialogue], by_turn: list[list[Segment]]
) -> list[Dialogue]:
    segments = iter(by_turn)
    return [
        replace(d, turns=[Turn(turn.speaker, turn.text, next(segments)) for turn in d.turns])
        for d in dialogues
    ]
