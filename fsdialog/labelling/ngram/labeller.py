"""The base class of the n-gram labellers, which implements calibration and decoding."""

import logging
from abc import abstractmethod
from collections.abc import Iterable
from itertools import compress
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace

from fsdialog._ext.decoders import NgramDecoder
from fsdialog.arrays import Bools, Ints, convert_to_ints
from fsdialog.automata import FIRST_SYMBOL, Automaton
from fsdialog.automata.counts import check_k
from fsdialog.batch.arcs import Arcs, DecoderOutput, NbestPaths
from fsdialog.batch.splits import assign_folds
from fsdialog.batch.tokens import BoundaryConstraint, TokenBatch
from fsdialog.batch.units import Units
from fsdialog.corpus import Dialogue, Label
from fsdialog.corpus.views import hide_labels
from fsdialog.errors import InputError
from fsdialog.labelling.labeller import Labeller
from fsdialog.labelling.ngram.punctuation import PunctuationModel
from fsdialog.labelling.ngram.tags import TagSet
from fsdialog.labelling.ngram.training_data import NgramTrainingData, NgramVocabulary
from fsdialog.metrics.labelling import LabellingComparison
from fsdialog.modelfile import require
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.lattice import calibrate_arcs, find_most_probable_paths
from fsdialog.text.categories import Categories

log = logging.getLogger(__name__)

BEAM = 8.0  # The beam below the most probable arc of a word, in natural logs.
WIDTH = 128  # The maximum number of arcs per word, or two per tag if that is more.
MAX_ARCS = 1 << 21  # The trellis size at which a long dialogue is decoded in chunks.
MIN_DIALOGUES_TO_CALIBRATE = 10
HELD_OUT_TURNS = 2000
MIN_FOLD_COUNT = 5  # One fold is held out for calibration.


class NgramLabeller(Labeller, kw_only=True):
    """A generative labeller, which decodes whole dialogues by beam search.

    A subclass implements `estimate_model` and `create_decoder`. A segment's confidence is its
    forward-backward posterior, calibrated separately for predicted and for given spans.
    """

    vocabulary: NgramVocabulary
    punctuation: PunctuationModel = field(name="marks")
    tags: TagSet
    words: Automaton
    predicted_span_calibration: Calibration = field(default_factory=Calibration, name="found")
    given_span_calibration: Calibration = field(default_factory=Calibration, name="given")

    def __post_init__(self) -> None:
        require(
            all(0 <= tag.role < self.roles.role_count for tag in self.tags.tags),
            f"tags has the role ids {sorted({tag.role for tag in self.tags.tags})}, "
            f"expected ids in range({self.roles.role_count})",
        )
        actual, expected = self.punctuation.log_probs.shape[1], len(self.tags) + 1
        require(actual == expected, f"punctuation has {actual} columns, expected {expected}")

    @classmethod
    @abstractmethod
    def estimate_model(cls, data: NgramTrainingData, k: int) -> Self:
        """Return the uncalibrated model of `data`, with word n-grams of order `k`."""

    @abstractmethod
    def create_decoder(self) -> NgramDecoder:
        """Return a new decoder, for use by one thread."""

    @classmethod
    def train_calibrated(
        cls, dialogues: Iterable[Dialogue], k: int, categories: Categories | None
    ) -> Self:
        """Return the model of `dialogues`, calibrated on the held-out errors of a second model."""
        check_k(k)
        data = NgramTrainingData(dialogues, categories)
        if data.skipped_turn_count:
            log.warning(
                "skipped the labels without spans in %s turns; --method crf can train on them",
                f"{data.skipped_turn_count:,}",
            )
        model, batch = cls.estimate_model(data, k), data.corpus.batch
        labelled = [d for d in batch.dialogues if any(s.act for t in d.turns for s in t.segments)]
        if len(labelled) < MIN_DIALOGUES_TO_CALIBRATE:
            return model
        fold_count = max(MIN_FOLD_COUNT, len(batch.turns) // HELD_OUT_TURNS)
        folds = assign_folds(range(len(labelled)), fold_count)
        held_out, training = list(compress(labelled, folds == 0)), list(compress(labelled, folds))
        try:
            trial = cls.estimate_model(NgramTrainingData(training, categories, decode_only=True), k)
        except InputError:  # The training folds have no labelled segment with words.
            return model

        def fit_calibration(keep_boundaries: bool) -> Calibration:
            inputs = [hide_labels(d, keep_boundaries=keep_boundaries) for d in held_out]
            input_batch, output, *_ = trial.decode_dialogues(inputs)
            comparison = LabellingComparison(
                trial.annotate_dialogues(inputs, input_batch, output), held_out
            )
            return Calibration.fit(
                comparison.predicted.confidence, comparison.compute_correct_mask()
            )

        predicted = fit_calibration(keep_boundaries=False)
        given = fit_calibration(keep_boundaries=True) if batch.given_segments else predicted
        return replace(model, predicted_span_calibration=predicted, given_span_calibration=given)

    def select_arcs(self, lattice: Arcs, is_viterbi: Bools, batch: TokenBatch) -> Arcs:
        """Return the arcs of `lattice` to predict: by default, those of the Viterbi path."""
        return lattice.take(is_viterbi)

    def check_act_automaton(self, acts: Automaton) -> None:
        actual, expected = acts.symbol_count, FIRST_SYMBOL + len(self.tags) + self.roles.role_count
        require(actual == expected, f"the act automaton has {actual} symbols, expected {expected}")

    def list_labels(self) -> list[Label]:
        return [label for tag in self.tags.tags for label in tag.labels]

    def decode(self, batch: TokenBatch, turn_roles: Ints, nbest: int) -> DecoderOutput:
        lattice, is_viterbi = self._decode_lattice(batch, turn_roles)
        calibrations = self.predicted_span_calibration, self.given_span_calibration
        best, _ = self.tags.convert_arcs(
            self.select_arcs(lattice, is_viterbi, batch), lattice, batch
        )
        paths = None
        if nbest:
            offsets, probabilities, arcs = find_most_probable_paths(
                lattice, batch.tokens.offsets, nbest
            )
            arcs, source_ids = self.tags.convert_arcs(arcs, lattice, batch)
            offsets = convert_to_ints(np.searchsorted(source_ids, offsets))
            paths = NbestPaths(offsets, probabilities, calibrate_arcs(arcs, batch, *calibrations))
        return DecoderOutput(self.tags.labels, calibrate_arcs(best, batch, *calibrations), paths)

    def _decode_lattice(self, batch: TokenBatch, turn_roles: Ints) -> tuple[Arcs, Bools]:
        """Return the pruned lattice of `batch`, labelled with tag ids, and its Viterbi mask."""
        if not len(batch.tokens):
            return Arcs.create_empty(), np.zeros(0, bool)
        units = Units.from_batch(batch, joins_matches=True)
        roles = turn_roles[units.turn_ids]
        may_continue = units.edges[1:] != BoundaryConstraint.BOUNDARY
        may_close = (
            ~may_continue if self.tags.whole_turns else units.edges[1:] != BoundaryConstraint.JOINED
        )
        starts, stops, tag_ids, is_viterbi, posteriors = self.create_decoder().decode(
            units.dialogue_offsets,
            self.vocabulary.encode_units(units),
            self.punctuation.encode_units(units),
            self.punctuation.log_probs,
            may_continue.view(np.uint8),
            may_close.view(np.uint8),
            *self.tags.find_allowed_ranges(units, roles),
            self.tags.encode_speaker_changes(units, roles),
            BEAM,
            max(WIDTH, 2 * len(self.tags)),
            MAX_ARCS,
        )
        spans = units.turn_ids[starts], units.token_offsets[starts], units.token_offsets[stops]
        return Arcs(*spans, tag_ids, posteriors), is_viterbi > 0
