"""The HMM predictor: hidden dialogue states, trained by Baum-Welch."""

from collections.abc import Iterable
from typing import ClassVar

from fsdialog.automata import END
from fsdialog.automata.hmm import DiscreteHmm
from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.modelfile import require
from fsdialog.prediction.alphabet import JointAlphabet
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.scoring import BatchScorer, PredictionBatch
from fsdialog.prediction.training import PredictorTrainingData

MAX_STATES = 512


class HmmPredictor(Predictor, kw_only=True):
    """An HMM whose states emit a (speaker class, label) pair or the end of the dialogue."""

    method: ClassVar[str] = "hmm"

    alphabet: JointAlphabet
    hmm: DiscreteHmm

    def __post_init__(self) -> None:
        actual = self.alphabet.symbol_ids.shape, len(self.hmm.emissions)
        expected = (len(self.speaker_classes), len(self.inventory)), len(self.alphabet)
        require(
            actual == expected,
            f"alphabet and emissions have the sizes {actual}, expected {expected}",
        )

    @classmethod
    def train(
        cls,
        dialogues: Iterable[Dialogue],
        *,
        states: int = 48,
        level: str = "act",
        seed: int = 0,
        threads: int = 1,
    ) -> HmmPredictor:
        """Fit an HMM with `states` hidden states to the labels of `dialogues` at `level`."""
        if not (isinstance(states, int) and 1 <= states <= MAX_STATES):
            raise InputError(f"states must be an integer from 1 to {MAX_STATES}, not {states!r}")
        data = PredictorTrainingData.from_dialogues(dialogues, level)
        pairs = data.speaker_class_ids, data.inventory.encode_labels(data.events)
        alphabet = JointAlphabet.fit(*pairs, (len(data.speaker_classes), len(data.inventory)))
        symbols = data.events.get_next_values(alphabet.encode_pairs(*pairs), END)
        return cls(
            inventory=data.inventory,
            speaker_classes=data.speaker_classes,
            flow=data.flow,
            alphabet=alphabet,
            hmm=DiscreteHmm.fit(symbols, data.events.offsets, len(alphabet), states, seed, threads),
        )

    def create_scorer(self, batch: PredictionBatch) -> BatchScorer:
        events, emissions = batch.events, self.hmm.emissions
        symbols = events.get_next_values(
            self.alphabet.encode_pairs(batch.speaker_class_ids, batch.label_ids), END
        )
        state_probs = self.hmm.compute_predictive_state_probs(symbols, events.offsets)
        return self.alphabet.create_scorer(batch, lambda rows: state_probs[rows] @ emissions.T)
