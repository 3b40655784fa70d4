"""The hidden Markov model (HMM) labeller.

The hidden tags follow an n-gram model over the dialogue, and each tag emits its segment from a
separate word n-gram model. Boundaries that are not given are hidden too.

Stolcke et al. (2000), "Dialogue act modeling for automatic tagging and recognition of
conversational speech".
"""

from collections import Counter
from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np

from fsdialog._ext.decoders import HmmDecoder, NgramDecoder
from fsdialog.arrays import Bools, Ints, collect_ints
from fsdialog.automata import FIRST_SYMBOL, Automaton, NgramCounts
from fsdialog.batch.arcs import Arcs
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Dialogue
from fsdialog.labelling.ngram.labeller import NgramLabeller
from fsdialog.labelling.ngram.tags import TagSet
from fsdialog.labelling.ngram.training_data import SMOOTHING, NgramTrainingData
from fsdialog.modelfile import check_array, require
from fsdialog.nn.lattice import decode_minimum_bayes_risk
from fsdialog.text.categories import Categories

SEGMENT_COST = 0.2  # The posterior that an additional segment must exceed to be predicted.


class HmmLabeller(NgramLabeller, kw_only=True):
    """An HMM labeller with the word n-gram models of all tags in one automaton, `words`.

    For each tag, `starts` holds the start state of its word model, and `roots` its empty context.
    """

    method: ClassVar[str] = "hmm"

    acts: Automaton
    starts: Ints
    roots: Ints

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_act_automaton(self.acts)
        actual, expected = self.words.symbol_count, FIRST_SYMBOL + len(self.vocabulary)
        require(actual == expected, f"the word automaton has {actual} symbols, expected {expected}")
        for name, states in ("starts", self.starts), ("roots", self.roots):
            check_array(name, states, np.int32, (len(self.tags),), range(self.words.state_count))

    @classmethod
    def train(
        cls, dialogues: Iterable[Dialogue], *, k: int = 4, categories: Categories | None = None
    ) -> Self:
        return cls.train_calibrated(dialogues, k, categories)

    @classmethod
    def estimate_model(cls, data: NgramTrainingData, k: int) -> Self:
        backoff_conditions, roots = _build_condition_hierarchy(data.tags)
        counts = NgramCounts(k, generalisations=backoff_conditions)
        counts.add_sequences(FIRST_SYMBOL + data.word_ids, data.offsets, roots[data.segment_tags])
        words, starts = counts.build_conditional_automaton(
            FIRST_SYMBOL + len(data.vocabulary), SMOOTHING
        )
        return cls(
            **data.build_base_fields(),
            words=words,
            acts=data.estimate_act_automaton(),
            starts=starts[roots],
            roots=roots,
        )

    def create_decoder(self) -> NgramDecoder:
        return HmmDecoder(self.words, self.starts, self.roots, self.acts)

    def select_arcs(self, lattice: Arcs, is_viterbi: Bools, batch: TokenBatch) -> Arcs:
        """Select the minimum Bayes risk arcs of `lattice`, which minimise segment errors."""
        return decode_minimum_bayes_risk(lattice, batch.tokens.offsets, SEGMENT_COST)


def _build_condition_hierarchy(tag_set: TagSet) -> tuple[Ints, Ints]:
    """Return the backoff parent of each condition, and the condition of each tag in `tag_set`.

    Tags that differ only in frames and cases back off to a shared condition.
    """
    keys = [(tag.role, *dict.fromkeys(label.act for label in tag.labels)) for tag in tag_set.tags]
    shared = [key for key, count in Counter(keys).items() if count > 1]
    shared_ids = {key: condition for condition, key in enumerate(shared, 1)}
    backoff_conditions = collect_ints([0] * len(shared) + [shared_ids.get(key, 0) for key in keys])
    return backoff_conditions, np.arange(len(keys), dtype=np.int32) + len(shared) + 1
