"""A classifier two-sample test of synthetic against real dialogues.

Lopez-Paz and Oquab (2017), "Revisiting classifier two-sample tests".
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from fsdialog.arrays import Doubles
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.corpus import Dialogue
from fsdialog.corpus.speakers import find_roles, normalise_speaker
from fsdialog.errors import import_extra
from fsdialog.slot_filling.spans import find_token_ranges
from fsdialog.text.tokens import tokenise_texts

TREE_COUNT = 100
FOLD_COUNT = 5


def compute_detection_auc(
    real: Sequence[Dialogue], synthetic: Sequence[Dialogue], seed: int
) -> float:
    """Return the cross-validated AUC of a random forest that separates `synthetic` from `real`.

    0.5 is chance level. Each argument needs at least FOLD_COUNT dialogues.
    """
    ensemble, extraction, metrics, selection = (
        import_extra(f"sklearn.{name}", "evaluate")
        for name in ("ensemble", "feature_extraction", "metrics", "model_selection")
    )
    vectoriser = extraction.DictVectorizer(sparse=False)
    features = vectoriser.fit_transform(_extract_features([*real, *synthetic]))
    is_synthetic = np.arange(len(features)) >= len(real)
    scores = selection.cross_val_predict(
        ensemble.RandomForestClassifier(TREE_COUNT, random_state=seed % 2**32),
        features,
        is_synthetic,
        cv=selection.StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=seed % 2**32),
        method="predict_proba",
    )
    return float(metrics.roc_auc_score(is_synthetic, scores[:, 1]))


def _extract_features(dialogues: Sequence[Dialogue]) -> Iterator[dict[str, float]]:
    """Yield the length, act, act bigram, repeated case and novelty features of `dialogues`.

    An act's novelty is 1 minus its cohesion: the IDF-weighted proportion of its words that an
    earlier turn has. The complement makes the default of 0 correct for an absent act.
    """
    word_weights = iter(_sum_word_weights(DialogueBatch(dialogues)).tolist())
    roles = find_roles(dialogues)
    for dialogue in dialogues:
        segments = [segment for turn in dialogue.turns for segment in turn.segments]
        names = [normalise_speaker(turn.speaker) for turn in dialogue.turns for _ in turn.segments]
        acts = [f"{n if n in roles else ''}/{s.act}" for n, s in zip(names, segments, strict=True)]
        counts = Counter(f"pair {pair}" for pair in pairwise(acts))
        sums = {act: np.zeros(2) for act in acts}
        seen_cases: set[str] = set()
        for act, segment in zip(acts, segments, strict=True):
            counts.update(
                [f"act {act}", *(f"repeats {act}" for _ in seen_cases & {*segment.cases})]
            )
            seen_cases.update(segment.cases)
            sums[act] += next(word_weights)
        novelty = {
            f"novelty {act}": 1 - seen / total for act, (seen, total) in sums.items() if total
        }
        yield {"turns": len(dialogue.turns), **counts, **novelty}


def _sum_word_weights(batch: DialogueBatch) -> Doubles:
    """Return IDF sums [segment, 2] for `batch`: of words in an earlier turn, and of all words."""
    tokens = tokenise_texts([turn.text for turn in batch.turns])
    pairs = batch.turn_dialogues[tokens.text_ids].astype(np.int64) << 32 | tokens.word_ids
    _, first_indices, pair_ids = np.unique(pairs, return_index=True, return_inverse=True)
    idf = np.log((len(batch.dialogues) + 1) / np.bincount(tokens.word_ids[first_indices]))
    weights = idf[tokens.word_ids] * tokens.is_word
    is_seen = tokens.text_ids[first_indices][pair_ids] < tokens.text_ids
    prefix_sums = np.zeros((len(tokens) + 1, 2))
    prefix_sums[1:] = np.cumsum(np.stack([weights * is_seen, weights], axis=1), axis=0)
    spans = [[s.span or (0, len(turn.text)) for s in turn.segments] for turn in batch.turns]
    _, starts, stops = find_token_ranges(tokens, spans)
    return prefix_sums[stops] - prefix_sums[starts]
