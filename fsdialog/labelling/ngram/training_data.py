"""The training data of the n-gram labellers: labelled segments as sequences of word ids."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fsdialog._ext.decoders import INSIDE, RARE
from fsdialog.arrays import Ints, collect_ints, compute_offsets, expand_ranges, find_indices
from fsdialog.automata import FIRST_SYMBOL, Automaton, NgramCounts
from fsdialog.batch.units import Units
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue
from fsdialog.labelling.labeller import TrainingSet
from fsdialog.labelling.ngram.punctuation import PunctuationModel
from fsdialog.labelling.ngram.tags import TagSet
from fsdialog.modelfile import ModelComponent
from fsdialog.text.categories import Categories

ACT_ORDER = 5  # A change of speaker is a symbol too, so the context is two to four segments.
MIN_WORD_COUNT = 2  # Rarer words become RARE, which then models out-of-vocabulary words.
SMOOTHING = "kneser-ney"


class NgramVocabulary(ModelComponent):
    """Words and category names. Id `n` is `words[n - 1]`; out-of-vocabulary words are RARE."""

    words: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.words) + 1

    def encode_units(self, units: Units) -> Ints:
        """Return the word id of each of `units`."""
        return collect_ints(self._ids.get(name, RARE) for name in units.symbols)[units.symbol_ids]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: word_id for word_id, word in enumerate(self.words, RARE + 1)}


class NgramTrainingData:
    """The labelled segments of a corpus, with their words concatenated.

    `decode_only` is passed to `TrainingSet.build_base_fields`.

    Attributes
    ----------
    offsets : segment `s` has `word_ids[offsets[s]:offsets[s + 1]]`.
    segment_tags : for each segment, its tag id.
    word_tags : for each word, its segment's tag id if it is the last word, else INSIDE.
    sequence_offsets : the offsets of the runs of segments with no unlabelled word between them.
    type_count : the number of distinct words, including rare ones.
    skipped_turn_count : the number of turns whose spanless labels are not used.
    """

    def __init__(
        self,
        dialogues: Iterable[Dialogue],
        categories: Categories | None,
        *,
        decode_only: bool = False,
    ) -> None:
        self.corpus, self._decode_only = (
            TrainingSet.from_dialogues(dialogues, categories),
            decode_only,
        )
        units = Units.from_batch(self.corpus.batch, joins_matches=True)
        roles = self.corpus.turn_roles[units.turn_ids]
        self.tags, starts, stops, self.segment_tags = TagSet.fit(units, roles)
        self.skipped_turn_count = len(
            units.batch.spanless_segments.keys() - units.turn_ids[starts].tolist()
        )
        self.offsets = compute_offsets(stops - starts)
        _, unit_ids = expand_ranges(starts, stops)
        self.word_tags = np.full(len(unit_ids), INSIDE, np.int32)
        self.word_tags[self.offsets[1:] - 1] = self.segment_tags
        self.punctuation = PunctuationModel.fit(units, unit_ids, self.word_tags, len(self.tags))
        counts = np.bincount(units.symbol_ids[unit_ids])
        frequent = find_indices(counts >= MIN_WORD_COUNT).tolist()
        self.vocabulary = NgramVocabulary(words=tuple(units.symbols[i] for i in frequent))
        self.word_ids = self.vocabulary.encode_units(units)[unit_ids]
        self.type_count = int(np.count_nonzero(counts))
        is_start = (starts != np.roll(stops, 1)) | np.isin(starts, units.dialogue_offsets)
        self.sequence_offsets = find_indices(np.append(is_start, True))
        self._change_symbols = self.tags.encode_speaker_changes(units, roles)[starts]

    def estimate_act_automaton(self) -> Automaton:
        """Return an n-gram model of the tags and the changes of speaker."""
        symbols = np.stack([self._change_symbols, FIRST_SYMBOL + self.segment_tags], axis=1)
        offsets = compute_offsets((symbols >= 0).sum(axis=1))
        counts = NgramCounts(ACT_ORDER, ends=False)
        counts.add_sequences(symbols[symbols >= 0], offsets[self.sequence_offsets])
        symbol_count = FIRST_SYMBOL + len(self.tags) + self.corpus.roles.role_count
        return counts.build_automaton(symbol_count, SMOOTHING)

    def build_base_fields(self) -> dict[str, Any]:
        """Return the fields of `NgramLabeller`, except its word automaton and calibrations."""
        fields = {"vocabulary": self.vocabulary, "punctuation": self.punctuation, "tags": self.tags}
        return self.corpus.build_base_fields(decode_only=self._decode_only) | fields
