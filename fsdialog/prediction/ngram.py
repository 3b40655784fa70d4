"""The n-gram predictor: Kneser-Ney automata over (speaker class, label) symbols."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import ClassVar, Self

import numpy as np
from msgspec.structs import asdict, replace

from fsdialog.arrays import Doubles, Ints, compute_offsets
from fsdialog.automata import UNKNOWN, Automaton, NgramCounts
from fsdialog.automata.counts import check_k
from fsdialog.batch.events import EventTable, truncate_label
from fsdialog.batch.speaker_classes import SpeakerState
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.modelfile import ModelComponent, require
from fsdialog.prediction.alphabet import JointAlphabet
from fsdialog.prediction.inventory import pool_distributions
from fsdialog.prediction.live import HistoryNode, PredictionContext
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.scoring import BatchScorer, LabelQueries, PredictionBatch
from fsdialog.prediction.training import PredictorTrainingData, select_held_out

CANDIDATE_ORDERS = range(2, 8)
MAX_SELECTION_SYMBOLS = 1_000_000  # The order is selected on about this many symbols.
CACHE_SIZE = 1 << 14


class JointNgram(ModelComponent):
    """A smoothed n-gram automaton over the symbols of `alphabet`."""

    alphabet: JointAlphabet
    automaton: Automaton

    def __post_init__(self) -> None:
        automaton, symbol_count = self.automaton, len(self.alphabet)
        require(
            automaton.symbol_count == symbol_count,
            f"automaton has {automaton.symbol_count} symbols, expected {symbol_count}",
        )
        require(
            automaton.offsets[1] == symbol_count and (automaton.backoffs[1:] >= 0).all(),
            "automaton is not smoothed; expected all symbols in state 0, and all failure arcs",
        )

    @classmethod
    def fit(
        cls, data: PredictorTrainingData, label_ids: Ints, k: int | None, seed: int
    ) -> JointNgram:
        """Fit an n-gram of order `k` to `label_ids` [row]. If `k` is None, select the order."""
        shape = len(data.speaker_classes), int(label_ids.max()) + 1
        alphabet = JointAlphabet.fit(data.speaker_class_ids, label_ids, shape)
        symbols = alphabet.encode_pairs(data.speaker_class_ids, label_ids)
        sequences = _extract_sequences(data.events, symbols)
        k = k or _select_order(*sequences, len(alphabet), seed)
        return cls(alphabet=alphabet, automaton=_fit_automaton(*sequences, len(alphabet), k))

    @cached_property
    def backoff_strengths(self) -> Doubles:
        """The square root of the total back-off weight to the empty context, as [state, 1]."""
        automaton = self.automaton
        log_weights, states = np.zeros(automaton.state_count), np.arange(automaton.state_count)
        while states.any():
            log_weights += np.where(states, automaton.backoff_log_weights[states], 0)
            states = np.maximum(automaton.backoffs[states], 0)
        return np.exp(np.minimum(log_weights, 0) / 2)[:, None]

    def score_batch(self, batch: PredictionBatch, label_ids: Ints) -> tuple[BatchScorer, Ints]:
        """Return a scorer for `batch` with `label_ids` [row], and the state after each row."""
        row_symbols = self.alphabet.encode_pairs(batch.speaker_class_ids, label_ids)
        symbols, offsets = _extract_sequences(batch.events, row_symbols)
        scores = self.automaton.score_sequences(symbols, offsets)
        states = np.insert(scores.states, offsets[1:], scores.last_states)

        def predict_symbols(history_rows: Ints) -> Doubles:
            distinct, indices = np.unique(states[history_rows], return_inverse=True)
            return np.exp(self.automaton.expand_states(distinct)[0])[indices]

        return self.alphabet.create_scorer(batch, predict_symbols), states

    def advance_state(self, state: int, class_id: int, label_id: int | None) -> int:
        symbol = UNKNOWN if label_id is None else self.alphabet.symbol_ids.item(class_id, label_id)
        return self.automaton.step(state, symbol)[0]

    def predict_labels(self, state: int, class_id: int) -> Doubles:
        symbol_probs = self.automaton.compute_distribution(state)
        return self.alphabet.condition_on_speaker(symbol_probs, class_id)


class NgramPredictor(Predictor, kw_only=True):
    """A Kneser-Ney n-gram of whole labels, pooled with an n-gram of acts.

    The act n-gram has more weight where the label n-gram backs off more. `labels` is None if no
    label has a frame or a case.
    """

    method: ClassVar[str] = "ngram"

    acts: JointNgram
    labels: JointNgram | None = None

    def __post_init__(self) -> None:
        class_count, inventory = len(self.speaker_classes), self.inventory
        actual = [ngram and ngram.alphabet.symbol_ids.shape for ngram in (self.acts, self.labels)]
        label_shape = (class_count, len(inventory)) if inventory.has_levels else None
        expected = [(class_count, len(inventory.act_ids)), label_shape]
        require(actual == expected, f"the alphabets have the shapes {actual}, expected {expected}")

    @classmethod
    def train(
        cls,
        dialogues: Iterable[Dialogue],
        *,
        k: int | None = None,
        level: str = "case",
        seed: int = 0,
    ) -> NgramPredictor:
        """Fit the act and label n-grams to `dialogues`. `k=None` selects the orders."""
        if k is not None:
            check_k(k)
        data = PredictorTrainingData.from_dialogues(dialogues, level)
        inventory, labels = data.inventory, None
        if inventory.has_levels:
            labels = JointNgram.fit(data, inventory.encode_labels(data.events), k, seed)
        return cls(
            inventory=inventory,
            speaker_classes=data.speaker_classes,
            flow=data.flow,
            acts=JointNgram.fit(data, inventory.encode_acts(data.events), k, seed),
            labels=labels,
        )

    @property
    def automaton(self) -> Automaton:
        """The n-gram automaton at the model's level, over `symbol_names`."""
        return (self.labels or self.acts).automaton

    @property
    def symbol_names(self) -> list[str]:
        """The name `speaker class/label` of each symbol of `automaton`, from FIRST_SYMBOL up."""
        pairs = np.argwhere((self.labels or self.acts).alphabet.symbol_ids != UNKNOWN).tolist()
        return [
            f"{self.speaker_classes.names[row]}/{self.inventory.labels[column]}"
            for row, column in pairs
        ]

    def begin(self, roles: Mapping[str, str] | None = None) -> PredictionContext:
        return _NgramContext(
            **asdict(super().begin(roles)),
            model=self,
            role_ids=self.speaker_classes.get_role_ids(roles),
            role_state=SpeakerState(),
            states=(self.acts.automaton.start, self.automaton.start),
        )

    def create_scorer(self, batch: PredictionBatch) -> BatchScorer:
        acts, _ = self.acts.score_batch(batch, batch.act_ids)
        if self.labels is None:
            return acts
        labels, states = self.labels.score_batch(batch, batch.label_ids)
        act_weights = self.labels.backoff_strengths[states]

        def predict_labels(queries: LabelQueries) -> Doubles:
            probs, act_probs = labels.predict_labels(queries), acts.predict_labels(queries)
            return self.inventory.pool_labels(probs, act_probs, act_weights[queries.history_rows])

        return BatchScorer(batch, predict_labels, acts.predict_speakers)

    def predict_act(self, states: tuple[int, int], class_id: int) -> dict[str, float]:
        """Return the next act's distribution, given the `states` of the act and label n-grams."""
        if (distribution := self._act_cache.get((states, class_id))) is None:
            probs = self.acts.predict_labels(states[0], class_id)
            if self.labels is not None:
                marginals = self.inventory.sum_by_act(
                    self.labels.predict_labels(states[1], class_id)
                )
                probs = pool_distributions(
                    marginals, probs, self.labels.backoff_strengths[states[1]]
                )
            items = zip(self.inventory.act_ids, probs.tolist(), strict=True)
            distribution = dict(sorted(items, key=itemgetter(1), reverse=True))
            if len(self._act_cache) >= CACHE_SIZE:
                self._act_cache.clear()
            self._act_cache[states, class_id] = distribution
        return distribution.copy()

    @cached_property
    def _act_cache(self) -> dict[tuple[tuple[int, int], int], dict[str, float]]:
        return {}


class _NgramContext(PredictionContext, frozen=True, kw_only=True):
    """A context that stores the automata's states, so `step` and `expected` take constant time."""

    model: NgramPredictor
    role_ids: Mapping[str, int]
    role_state: SpeakerState
    states: tuple[int, int]

    def expected(self, speaker: str, *, new_turn: bool = False) -> dict[str, float]:
        class_id = self.model.speaker_classes.classify_speaker(
            self.role_state, normalise_speaker(speaker), self.role_ids
        )
        return self.model.predict_act(self.states, class_id)

    def _append_node(self, node: HistoryNode) -> Self:
        if node.is_silence:
            return replace(self, history=node)
        model, inventory, label = self.model, self.inventory, node.label
        act, speaker = label and label.act, normalise_speaker(node.speaker)
        role_state = model.speaker_classes.advance_state(
            self.role_state, speaker, act, self.role_ids
        )
        class_id, (act_state, label_state) = role_state.last_class_id, self.states
        act_state = model.acts.advance_state(act_state, class_id, inventory.act_ids.get(act or ""))
        if model.labels is not None:
            label_id = label and inventory.label_ids.get(truncate_label(label, inventory.level))
            label_state = model.labels.advance_state(label_state, class_id, label_id)
        return replace(self, history=node, role_state=role_state, states=(act_state, label_state))


def _fit_automaton(symbols: Ints, offsets: Ints, symbol_count: int, k: int) -> Automaton:
    counts = NgramCounts(k)
    counts.add_sequences(symbols, offsets)
    return counts.build_automaton(symbol_count)


def _select_order(symbols: Ints, offsets: Ints, symbol_count: int, seed: int) -> int:
    """Return the order with the highest held-out likelihood on `symbols`, the lowest on a tie."""
    lengths = np.diff(offsets)
    is_held_out = select_held_out(len(lengths), seed)
    is_sampled = np.arange(len(lengths)) % (1 + len(symbols) // MAX_SELECTION_SYMBOLS) == 0
    if is_held_out[is_sampled].all():
        return CANDIDATE_ORDERS[1]
    training, validation = (
        (symbols[np.repeat(mask, lengths)], compute_offsets(lengths[mask]))
        for mask in (is_sampled & ~is_held_out, is_sampled & is_held_out)
    )

    def compute_log_likelihood(k: int) -> float:
        return (
            _fit_automaton(*training, symbol_count, k).score_sequences(*validation).log_probs.sum()
        )

    return max(CANDIDATE_ORDERS, key=compute_log_likelihood)


def _extract_sequences(events: EventTable, row_values: Ints) -> tuple[Ints, Ints]:
    """Return `row_values` without the dialogues' start rows, and the offset of each dialogue."""
    return np.delete(row_values, events.offsets[:-1]), compute_offsets(np.diff(events.offsets) - 1)
