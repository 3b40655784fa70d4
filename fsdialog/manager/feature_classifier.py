"""A log-linear classifier over string features, such as the words of a turn."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from fsdialog.arrays import collect_ints, compute_offsets
from fsdialog.batch.hashing import FeatureIndex, hash_strings
from fsdialog.nn.linear import SoftmaxClassifier, SparseExamples
from fsdialog.text.tokens import tokenise_texts


@lru_cache(maxsize=4096)
def tokenise_words(text: str) -> tuple[str, ...]:
    """Return the normalised word tokens of `text`, without punctuation."""
    tokens = tokenise_texts([text])
    return tuple(tokens.words[word_id] for word_id in tokens.word_ids[tokens.is_word].tolist())


class StringFeatureClassifier[Class: Hashable]:
    """Multinomial logistic regression, fitted on one list of `features` per item of `targets`."""

    def __init__(
        self,
        features: Sequence[Sequence[str]],
        targets: Sequence[Class],
        learning_rate: float,
        seed: int,
    ) -> None:
        self._classes = list(dict.fromkeys(targets))
        self._index, rows = FeatureIndex.from_keys(hash_strings(chain(*features)))
        self._softmax = SoftmaxClassifier.train(
            SparseExamples(compute_offsets(list(map(len, features))), rows),
            collect_ints(map(self._classes.index, targets)),
            (len(self._index), len(self._classes)),
            learning_rate=learning_rate,
            seed=seed,
        )

    def predict_probabilities(self, features: Sequence[str]) -> dict[Class, float]:
        """Return the probability of each class for one example's `features`."""
        rows = self._index.look_up_rows(hash_strings(features))
        [log_probs] = self._softmax.predict_log_probs(
            SparseExamples(compute_offsets([len(features)]), rows)
        )
        return dict(zip(self._classes, np.exp(log_probs).tolist(), strict=True))
