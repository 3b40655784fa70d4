"""Construction of an automaton from the n-gram probabilities and weights of a back-off model.

Katz (1987), "Estimation of probabilities from sparse data for the language model component of a
speech recognizer". An n-gram is a row of k symbol ids, left-padded with PADDING.
"""

from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Doubles, Ints, Keys, compute_offsets, find_indices
from fsdialog.automata.automaton import DEAD, Automaton
from fsdialog.automata.symbols import END
from fsdialog.batch.hashing import FeatureIndex, combine_hashes

START, PADDING = -1, -2


class BackoffNgrams(NamedTuple):
    """Distinct n-grams. Each of their symbols, except START and END, is also a unigram."""

    ngrams: Ints  # [n-gram, k]
    log_probs: Doubles
    backoff_log_weights: Doubles

    def build_automaton(self, symbol_count: int) -> Automaton:
        ngrams, k = self.ngrams, self.ngrams.shape[1]
        # An n-gram that crosses a sequence boundary is unreachable.
        previous, current = ngrams[:, :-1], ngrams[:, 1:]
        is_reachable = ~((previous == END) | ((previous != PADDING) & (current == START))).any(1)
        reachable = BackoffNgrams._make(column[is_reachable] for column in self)
        ngrams, index = reachable.ngrams, FeatureIndex(keys=hash_ngrams(reachable.ngrams))

        is_context = (ngrams[:, 0] == PADDING) & (ngrams[:, -1] != END)
        contexts = _merge_distinct(
            np.full((1, k), PADDING, np.int32),
            _drop_last_symbol(ngrams),
            ngrams[is_context & (reachable.backoff_log_weights != 0)],
        )
        # Pruning can remove the context of an n-gram. That context then needs an extra arc.
        missing, pending = ngrams[:0], contexts
        while len(pending := _select_missing(index, pending)):
            missing, pending = _merge_distinct(missing, pending), _drop_last_symbol(pending)
        contexts = _merge_distinct(contexts, _drop_last_symbol(missing))
        contexts = contexts[np.argsort((contexts != PADDING).sum(axis=1), kind="stable")]
        states = FeatureIndex(keys=hash_ngrams(contexts))

        arcs = np.concatenate([ngrams[ngrams[:, -1] != START], missing])
        sources = states.look_up_rows(hash_ngrams(_drop_last_symbol(arcs)))
        arcs = arcs[np.lexsort((arcs[:, -1], sources))]
        start = np.array([[PADDING] * (k - 1) + [START]], np.int32)
        backoffs = _find_suffix_states(states, _drop_first_symbol(contexts[1:]))
        return Automaton(
            k=k,
            symbol_count=symbol_count,
            start=int(_find_suffix_states(states, start)[0]),
            offsets=compute_offsets(np.bincount(sources, minlength=len(states))),
            symbols=arcs[:, -1].copy(),
            targets=_find_suffix_states(states, arcs),
            log_probs=reachable._compute_log_probs(index, arcs),
            backoffs=np.append(np.int32(DEAD), backoffs),
            backoff_log_weights=reachable._get_log_weights(index, contexts),
        )

    def _get_log_weights(self, index: FeatureIndex, contexts: Ints) -> Doubles:
        rows = index.look_up_rows(hash_ngrams(contexts))
        return np.where(rows < 0, 0, self.backoff_log_weights[rows])

    def _compute_log_probs(self, index: FeatureIndex, ngrams: Ints) -> Doubles:
        """Return log P(w | h) for `ngrams`, applying back-off to those that are not in `index`."""
        rows = index.look_up_rows(hash_ngrams(ngrams))
        log_probs = self.log_probs[rows]
        if len(missing := ngrams[rows < 0]):
            log_probs[rows < 0] = self._get_log_weights(index, _drop_last_symbol(missing))
            log_probs[rows < 0] += self._compute_log_probs(index, _drop_first_symbol(missing))
        return log_probs


def hash_ngrams(ngrams: Ints) -> Keys:
    return combine_hashes(*ngrams.T)


def _select_missing(index: FeatureIndex, ngrams: Ints) -> Ints:
    """Return the `ngrams` of at least two symbols that are not in `index`."""
    return ngrams[
        ((ngrams != PADDING).sum(axis=1) > 1) & (index.look_up_rows(hash_ngrams(ngrams)) < 0)
    ]


def _drop_last_symbol(ngrams: Ints) -> Ints:
    return np.pad(ngrams[:, :-1], ((0, 0), (1, 0)), constant_values=PADDING)


def _drop_first_symbol(ngrams: Ints) -> Ints:
    return np.where(_drop_last_symbol(ngrams) == PADDING, PADDING, ngrams)


def _merge_distinct(*ngram_arrays: Ints) -> Ints:
    ngrams = np.concatenate(ngram_arrays)
    return ngrams[np.sort(np.unique(hash_ngrams(ngrams), return_index=True)[1])]


def _find_suffix_states(states: FeatureIndex, ngrams: Ints) -> Ints:
    """Return the state of each n-gram's longest suffix in `states`, which has the empty n-gram."""
    state_ids = states.look_up_rows(hash_ngrams(ngrams))
    if len(missing := find_indices(state_ids < 0)):
        state_ids[missing] = _find_suffix_states(states, _drop_first_symbol(ngrams[missing]))
    return state_ids
