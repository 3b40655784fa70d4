"""Case inference for category matches whose label allows several cases.

The model is a product of three factors, and is fitted by expectation maximisation:

- context: naive Bayes over the neighbouring tokens, anchored by the unambiguous labels;
- coverage: each case of a label is filled by some match;
- consistency: within a dialogue, the same words tend to fill the same case.

Without evidence, a label's matches take their cases in the order of the category's header.

Dempster, Laird and Rubin (1977), "Maximum likelihood from incomplete data via the EM algorithm".
Murphy, Weiss and Jordan (1999), "Loopy belief propagation for approximate inference: an empirical
study".
"""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fsdialog._ext.keys import intern_keys
from fsdialog.arrays import (
    Array,
    Doubles,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
    fill_ranges,
    find_indices,
)
from fsdialog.batch.dialogues import assign_ids
from fsdialog.batch.hashing import combine_hashes
from fsdialog.corpus import Turn
from fsdialog.text.tokens import Tokens

logger = logging.getLogger(__name__)

EM_ITERATIONS = 6
PROPAGATION_ITERATIONS = 4
CONTEXT_WINDOW = 4
CONTEXT_WEIGHT = 0.5
WINDOW_WEIGHT = 0.15
RANK_WEIGHT = 0.25
LABEL_WEIGHT = 0.5
POSTPOSITION_MARGIN = 2.0
CONTEXT_SMOOTHING = 0.3
CONSISTENCY_WEIGHT = 1.5
CONSISTENCY_SMOOTHING = 0.3
UNFILLED_CASE_FACTOR = 0.01
HEADER_ORDER_LOG_WEIGHT = 0.1
_ABSENT, _VALUE_WORD = -1, -2


class Candidate(NamedTuple):
    """A category match or a marked value: the tokens `start:stop`.

    `scope_id` is equal for the candidates of one label. `cases` are those that the candidate may
    fill, at least one, in the order of its category's header.
    """

    start: int
    stop: int
    dialogue_id: int
    scope_id: Hashable
    cases: tuple[str, ...]


class CaseAssignment:
    """The factor graph of `candidates`, which are in text order.

    Its arrays have an entry for each option: a candidate with one of its cases.
    """

    def __init__(self, tokens: Tokens, candidates: Sequence[Candidate]) -> None:
        self._tokens, self._candidates = tokens, candidates
        self._offsets = compute_offsets([len(candidate.cases) for candidate in candidates])
        self._candidate_ids = compute_group_ids(self._offsets)
        self._cases = [case for candidate in candidates for case in candidate.cases]
        self._case_ids = assign_ids(self._cases)[1]
        words = [word.replace("_", " ") for word in tokens.words]
        entities = [
            (c.dialogue_id, " ".join(words[i] for i in tokens.word_ids[c.start : c.stop].tolist()))
            for c in candidates
        ]
        self._entity_ids = self._intern_options(assign_ids(entities)[1])
        self._slot_ids = self._intern_options(assign_ids(c.scope_id for c in candidates)[1])
        self._ranks = _compute_ranks(candidates)
        case_ranks = np.arange(len(self._cases)) - self._offsets[self._candidate_ids]
        is_header_order = case_ranks == self._ranks[self._candidate_ids]
        self._log_priors = HEADER_ORDER_LOG_WEIGHT * is_header_order

    def infer_cases(self, turns: Sequence[Turn]) -> list[str]:
        """Fit the context factor, and return the case of each candidate.

        `turns` are those of the tokens. Their labels are evidence even where they have no value.
        """
        if len(self._cases) == len(self._candidates):
            return self._cases
        turn_cases = [{case for s in turn.segments for case in s.cases} for turn in turns]
        self._log_unanchored_cases(turn_cases)
        before, after = self._extract_context()
        label_scores = self._score_label_association(turn_cases, np.array([before, after]))
        features = [self._index_feature(RANK_WEIGHT, self._ranks, self._ranks)]
        for adjacent, *distant in before, after:
            for keys in adjacent, combine_hashes(adjacent, distant[0]):
                features.append(self._index_feature(CONTEXT_WEIGHT, keys, adjacent))
            features += (self._index_feature(WINDOW_WEIGHT, words, words) for words in distant)
        # The first iteration is fitted to the unambiguous candidates only.
        posteriors = (np.diff(self._offsets) == 1)[self._candidate_ids].astype(np.float64)
        for _ in range(EM_ITERATIONS):
            log_scores = LABEL_WEIGHT * label_scores
            case_counts = _sum_leave_one_out(self._case_ids, posteriors)
            for weights, feature_ids, pair_ids in features:
                marginals = np.bincount(feature_ids)[feature_ids] / len(feature_ids)
                # Observed over expected count, each without the candidate itself.
                observed = _sum_leave_one_out(pair_ids, posteriors) + CONTEXT_SMOOTHING
                expected = case_counts * marginals + CONTEXT_SMOOTHING
                log_scores += weights * np.log(observed / expected)
            posteriors = self._compute_posteriors(log_scores)
        return self._select_cases(posteriors)

    def decode_cases(self, log_scores: Doubles) -> list[str]:
        """Return the case of each candidate, given each option's context score in `log_scores`."""
        return self._select_cases(self._compute_posteriors(log_scores)) if self._cases else []

    def _compute_posteriors(self, log_scores: Doubles) -> Doubles:
        """Return option posteriors from `log_scores`, by loopy belief propagation."""
        log_scores = log_scores + self._log_priors
        coverage = np.zeros(len(log_scores))
        posteriors = self._normalise_scores(log_scores)
        for _ in range(PROPAGATION_ITERATIONS):
            support = _sum_leave_one_out(self._entity_ids, posteriors) + CONSISTENCY_SMOOTHING
            local = log_scores + CONSISTENCY_WEIGHT * np.log(support)
            # Each option's probability without the message of its own coverage factor.
            odds = self._normalise_scores(local + coverage)
            cavity = odds / (odds + (1 - odds).clip(1e-9) * np.exp(coverage))
            unfilled = np.exp(
                -_sum_leave_one_out(self._slot_ids, -np.log1p(-cavity.clip(0, 1 - 1e-9)))
            )
            coverage = -np.log1p((UNFILLED_CASE_FACTOR - 1) * unfilled)
            posteriors = self._normalise_scores(local + coverage)
        return posteriors

    def _extract_context(self) -> tuple[list[Ints], list[Ints]]:
        """Return the word ids before and after the candidates, by increasing distance."""
        tokens = self._tokens
        starts = collect_ints(candidate.start for candidate in self._candidates)
        stops = collect_ints(candidate.stop for candidate in self._candidates)
        is_value = fill_ranges(len(tokens), starts, stops, np.zeros_like(starts)) >= 0
        word_ids = np.where(is_value, _VALUE_WORD, tokens.word_ids)

        def get_words(positions: Ints) -> Ints:
            clipped = positions.clip(0, len(tokens) - 1)
            is_in_turn = (positions == clipped) & (
                tokens.text_ids[clipped] == tokens.text_ids[starts]
            )
            return np.where(is_in_turn, word_ids[clipped], _ABSENT)

        before = [get_words(starts - distance - 1) for distance in range(CONTEXT_WINDOW)]
        after = [get_words(stops + distance) for distance in range(CONTEXT_WINDOW)]
        return before, after

    def _index_feature(self, weight: float, keys: Array, words: Ints) -> tuple[Doubles, Ints, Ints]:
        """Return each option's weight, feature id and (feature, case) id.

        The weight is 0 where `words` is _ABSENT: unambiguous segments are short, so a turn boundary
        would count as evidence for their most frequent case.
        """
        weights = np.where(words[self._candidate_ids] == _ABSENT, 0.0, weight)
        feature_ids = intern_keys(combine_hashes(keys))[1][self._candidate_ids]
        return weights, feature_ids, self._intern_options(keys)

    def _score_label_association(self, turn_cases: list[set[str]], context: Ints) -> Doubles:
        """Return, per option, the log association of its `context` words with its case.

        "Where from?" with the case Origin has no value, but it associates "from" with Origin.
        `context` is [side, distance, candidate]. Only the side whose adjacent words discriminate
        more is scored, since a language marks cases with prepositions or with postpositions.
        """
        tokens = self._tokens
        scores = np.zeros((*context.shape[:2], len(self._cases)))
        case_sets, set_ids = assign_ids(candidate.cases for candidate in self._candidates)
        for set_id, cases in enumerate(case_sets):
            if len(cases) == 1:
                continue
            options = find_indices(set_ids[self._candidate_ids] == set_id).reshape(-1, len(cases))
            has_case = np.array([[case in labelled for case in cases] for labelled in turn_cases])
            has_case &= has_case.sum(axis=1, keepdims=True) == 1
            counts = np.zeros((len(tokens.words) + 2, len(cases)))
            np.add.at(counts, tokens.word_ids, has_case[tokens.text_ids])
            expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / max(counts.sum(), 1)
            log_ratios = np.log((counts + CONTEXT_SMOOTHING) / (expected + CONTEXT_SMOOTHING))
            scores[..., options] = log_ratios[context[..., self._candidate_ids[options[:, 0]]]]
        before, after = np.abs(scores[:, 0]).sum(axis=1)
        return scores[int(after > POSTPOSITION_MARGIN * before)].sum(axis=0)

    def _log_unanchored_cases(self, turn_cases: list[set[str]]) -> None:
        anchored = {c.cases[0] for c in self._candidates if len(c.cases) == 1}
        distinct_labels = set(map(frozenset, turn_cases))
        for cases in sorted({c.cases for c in self._candidates}):
            subsets = {labelled.intersection(cases) for labelled in distinct_labels}
            unanchored = [c for c in cases if c not in anchored and {c} not in subsets]
            if len(unanchored) > 1:
                logger.warning(
                    "no label has only one of the cases %s, so their values are assumed to occur "
                    "in that order; otherwise reorder the category's header, or add a cue",
                    ", ".join(unanchored),
                )

    def _intern_options(self, keys: Array) -> Ints:
        """Return one id per option, identifying its pair of candidate key in `keys` and case."""
        return intern_keys(combine_hashes(keys[self._candidate_ids], self._case_ids))[1]

    def _normalise_scores(self, log_scores: Doubles) -> Doubles:
        starts = self._offsets[:-1]
        weights = np.exp(log_scores - np.maximum.reduceat(log_scores, starts)[self._candidate_ids])
        return weights / np.add.reduceat(weights, starts)[self._candidate_ids]

    def _select_cases(self, posteriors: Doubles) -> list[str]:
        best_options = np.lexsort((-posteriors, self._candidate_ids))[self._offsets[:-1]]
        return [self._cases[option] for option in best_options.tolist()]


def _compute_ranks(candidates: Sequence[Candidate]) -> Ints:
    """Return each candidate's index among those with its `scope_id` and `cases`.

    The index is modulo `len(cases)`, and _ABSENT if there is only one candidate or one case.
    """
    groups = defaultdict(list)
    for index, candidate in enumerate(candidates):
        groups[candidate.scope_id, candidate.cases].append(index)
    ranks = np.full(len(candidates), _ABSENT, np.int32)
    for (_, cases), indices in groups.items():
        if len(indices) > 1 and len(cases) > 1:
            ranks[indices] = np.arange(len(indices)) % len(cases)
    return ranks


def _sum_leave_one_out(group_ids: Ints, values: Doubles) -> Doubles:
    """Return the leave-one-out sums of the non-negative `values` within `group_ids`."""
    return (np.bincount(group_ids, values)[group_ids] - values).clip(0)
