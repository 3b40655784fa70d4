"""The n-gram transducer (NGT) labeller: MGTI, combined with an n-gram model of the tag sequence.

Each segment multiplies MGTI's probability by (P(tag | earlier tags) / P(tag)) ** ACT_WEIGHT.

Martínez-Hinarejos, Tamarit and Benedí (2009), "Improving unsegmented dialogue turns annotation with
N-gram transducers".

This module shows the parts of a method: a name, stored fields, checks of those fields, training and
decoding. It inherits `train` and `decode`, which call the two hooks below. A method that is not an
n-gram model implements `train` and `decode` directly, as `fsdialog.labelling.labeller` shows.
"""

from typing import ClassVar, Self

import numpy as np

from fsdialog._ext.decoders import MgtiDecoder, NgramDecoder
from fsdialog.arrays import Doubles
from fsdialog.automata import Automaton
from fsdialog.labelling.ngram.mgti import MgtiLabeller, estimate_transducer
from fsdialog.labelling.ngram.training_data import NgramTrainingData
from fsdialog.modelfile import check_array

ACT_WEIGHT = (
    0.8  # Below 1, because the transducer's context also has the tag before a short segment.
)


class NgtLabeller(MgtiLabeller, kw_only=True):
    """An MGTI labeller with a tag n-gram model, `acts`, and log P(tag) in `log_priors`."""

    method: ClassVar[str] = "ngt"  # Its key in `fsdialog.methods.METHODS`.

    # The model file stores each field under its name.
    acts: Automaton
    log_priors: Doubles

    def __post_init__(self) -> None:
        # This also runs on loading, so that a corrupt file never reaches a kernel.
        super().__post_init__()
        self.check_act_automaton(self.acts)
        check_array("log_priors", self.log_priors, np.float64, (len(self.tags),))

    @classmethod
    def estimate_model(cls, data: NgramTrainingData, k: int) -> Self:
        return cls(
            **estimate_transducer(data, k),
            acts=data.estimate_act_automaton(),
            log_priors=np.log(np.bincount(data.segment_tags) / len(data.segment_tags)),
        )

    def create_decoder(self) -> NgramDecoder:
        transducer = self.words, self.word_offsets, self.symbol_tags, self.rare_log_prob
        return MgtiDecoder(*transducer, self.acts, self.log_priors, ACT_WEIGHT)
