"""The interface of every labelling method.

`Labeller.label` processes each batch of dialogues in five steps. A method implements only step 3.

1. `extract_constraints` removes earlier predictions. Manual labels and boundaries remain.
2. `TokenBatch` tokenises the turns, and `RoleClassifier` assigns each turn a role id.
3. `decode` returns labelled token spans (`Arcs`), with probabilities.
4. `TrainingSupport` discounts the probabilities, and the value tagger finds the values of cases.
5. `merge_predictions` converts the arcs to segments, and `ConstraintEnforcer` applies the scheme.

To add a method, subclass `Labeller`. This one gives every span the most frequent training label:

    class MajorityLabeller(Labeller, kw_only=True):
        method: ClassVar[str] = "majority"

        majority_label: Label  # Each field is saved in the model file. Arrays are allowed.

        @classmethod
        def train(cls, dialogues, *, categories=None):  # The keywords are the method's options.
            data = TrainingSet.from_dialogues(dialogues, categories)
            [(label, _)] = data.label_counts.most_common(1)
            return cls(majority_label=label, **data.build_base_fields())

        def decode(self, batch, turn_roles, nbest):
            stops = find_indices(batch.boundary_constraints == BoundaryConstraint.BOUNDARY) + 1
            starts = collect_ints([0, *stops])[:-1]
            label_ids, probabilities = np.zeros_like(stops), np.full(len(stops), 0.5)
            arcs = Arcs(batch.tokens.text_ids[starts], starts, stops, label_ids, probabilities)
            return DecoderOutput([self.majority_label], arcs)

`Arcs` and `DecoderOutput` are in `fsdialog.batch.arcs`, `BoundaryConstraint` is in
`fsdialog.batch.tokens`, and the array functions are in `fsdialog.arrays`. Then add
`"majority": "your.module:MajorityLabeller"` to `METHODS["label"]` in `fsdialog/methods.py`.
`train --method majority`, `label`, `evaluate` and `benchmark` now work, and
tests/core/test_labelling_contract.py checks the method. A complete method also overrides
`list_labels`, and returns `alternatives` if `nbest` is above 0, which `--nbest`, schemes and two of
those tests need. `ngram/labeller.py` does both, with `nn.lattice`.
"""

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from msgspec import field

from fsdialog.arrays import Ints, find_indices
from fsdialog.batch.arcs import DecoderOutput
from fsdialog.batch.dialogues import iterate_batches
from fsdialog.batch.roles import RoleClassifier
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Dialogue, Label
from fsdialog.corpus.speakers import map_role_ids, warn_unknown_speaker
from fsdialog.corpus.views import remove_predictions
from fsdialog.errors import InputError
from fsdialog.labelling.constraints import ConstraintEnforcer
from fsdialog.labelling.merging import CONFIDENCE_DIGITS, extract_constraints, merge_predictions
from fsdialog.labelling.support import TrainingSupport
from fsdialog.modelfile import Model
from fsdialog.schemes import Scheme
from fsdialog.slot_filling.tagger import ValueTagger
from fsdialog.text.categories import Categories
from fsdialog.threads import map_ordered

log = logging.getLogger(__name__)

MAX_NBEST = 100


@dataclass(frozen=True)
class TrainingSet:
    """A tokenised training corpus that excludes predictions, shared by all labelling methods.

    The targets are `batch.given_segments` and `batch.spanless_segments`. Given segment `g` has the
    tokens `batch.given_starts[g]:batch.given_stops[g]`, and token `t` is the case-folded string
    `batch.tokens.words[batch.tokens.word_ids[t]]`. `turn_roles` holds the role id of each turn.
    """

    batch: TokenBatch
    roles: RoleClassifier
    turn_roles: Ints
    label_counts: Counter[Label]

    @classmethod
    def from_dialogues(
        cls, dialogues: Iterable[Dialogue], categories: Categories | None
    ) -> TrainingSet:
        """Tokenise `dialogues` and fit the roles. Raise InputError if there is no gold label."""
        gold, predicted_count = remove_predictions(dialogues)
        batch = TokenBatch(gold, categories or Categories())
        segments = chain(batch.given_segments, *batch.spanless_segments.values())
        triples = Counter([(s.act, s.frames, s.cases) for s in segments])
        counts: Counter[Label] = Counter()
        for (act, frames, cases), count in triples.items():
            if act is not None:
                counts[Label.from_names(act, frames, cases)] += count
        if not counts:
            cause = "it has no labels"
            if predicted_count:
                cause = f"all its {predicted_count:,} labels are a model's predictions"
            raise InputError(
                f"cannot train a labeller on the corpus: {cause}; "
                "add acts to segments that contain words, or review the predictions"
            )
        if predicted_count:
            log.warning(
                "skipped %s model-predicted labels in the training corpus", f"{predicted_count:,}"
            )
        return cls(batch, *RoleClassifier.fit(batch), counts)

    def build_base_fields(self, *, decode_only: bool = False) -> dict[str, Any]:
        """Return the fields of `Labeller`, as keyword arguments for a subclass's constructor.

        With `decode_only`, `support` and the value tagger are not fitted.
        """
        [(label, count)] = self.label_counts.most_common(1)
        return {
            "categories": self.batch.categories,
            "roles": self.roles,
            "most_frequent": (label, round(count / self.label_counts.total(), CONFIDENCE_DIGITS)),
            "support": None if decode_only else TrainingSupport.from_batch(self.batch),
            "value_tagger": None if decode_only else ValueTagger.train(self.batch),
        }


class Labeller(Model, kw_only=True):
    """A model that segments and labels dialogues. A subclass implements `train` and `decode`.

    Attributes
    ----------
    most_frequent : the most frequent training label and its proportion, which are the fallback.
    support : None in models of format 1, whose confidences are not discounted.
    scheme : if set, no prediction violates its hard rules.
    """

    task: ClassVar[str] = "label"

    categories: Categories
    roles: RoleClassifier
    most_frequent: tuple[Label, float] = field(name="commonest")
    support: TrainingSupport | None = None
    value_tagger: ValueTagger | None = field(default=None, name="value_finder")
    scheme: Scheme | None = None

    def list_labels(self) -> list[Label]:
        """Return labels that cover every act, frame and case in the model's vocabulary."""
        return [self.most_frequent[0]]

    @abstractmethod
    def decode(self, batch: TokenBatch, turn_roles: Ints, nbest: int) -> DecoderOutput:
        """Segment and label the tokens of `batch`. Several threads may call this at once.

        Parameters
        ----------
        batch : TokenBatch
            The turns, which may have no tokens. A segment must end after each token whose
            `boundary_constraints` entry is BOUNDARY (as at the end of a turn), and must not end
            after one that is JOINED. An act in `given_segments` is manual, and may serve as
            context: its arc is discarded afterwards.
        turn_roles : int32 array of shape (turn count,)
            The role id of each turn's speaker, below `roles.role_count`.
        nbest : int
            The number of alternative labellings to return for each turn, or 0.

        Returns
        -------
        DecoderOutput
            Its `best` arcs partition the tokens of each turn, in order.
        """

    def decode_dialogues(
        self, dialogues: Sequence[Dialogue], roles: Mapping[str, str] | None = None, nbest: int = 0
    ) -> tuple[TokenBatch, DecoderOutput, Ints, list[str]]:
        """Return the batch of `dialogues`, its discounted output, role ids and unknown speakers."""
        batch = TokenBatch(dialogues, self.categories)
        turn_roles, unknown_speakers = self.roles.assign_roles(batch, roles)
        output = self.decode(batch, turn_roles, nbest)
        if self.support is not None:
            output = self.support.discount_output(batch, output)
        return batch, output, turn_roles, unknown_speakers

    def annotate_dialogues(
        self,
        originals: Sequence[Dialogue],
        batch: TokenBatch,
        output: DecoderOutput,
        skipped_turns: Iterable[int] = (),
    ) -> list[Dialogue]:
        """Tag the values of `output`, and apply `merge_predictions`."""
        if self.value_tagger is not None:
            output = replace(output, values=self.value_tagger.find_values(batch, output))
        return merge_predictions(originals, batch, output, self.most_frequent, skipped_turns)

    def label(
        self,
        dialogues: Iterable[Dialogue],
        *,
        overwrite: bool = False,
        nbest: int = 0,
        roles: Mapping[str, str] | None = None,
        threads: int | None = None,
    ) -> Iterator[Dialogue]:
        """Yield labelled copies of the validated `dialogues`. See `fsdialog.label`."""
        if not 0 <= nbest <= MAX_NBEST:
            raise InputError(f"nbest must be from 0 to {MAX_NBEST}, not {nbest}")
        map_role_ids(self.roles.names, roles)  # Validates `roles` before any input is read.
        enforcer = ConstraintEnforcer(self.scheme, self.most_frequent[0]) if self.scheme else None

        def predict_batch(
            originals: list[Dialogue], nbest: int
        ) -> tuple[list[Dialogue], list[str]]:
            inputs = [extract_constraints(dialogue, overwrite) for dialogue in originals]
            batch, output, turn_roles, unknown = self.decode_dialogues(inputs, roles, nbest)
            skipped_turns = find_indices(np.isin(turn_roles, self.roles.unlabelled_roles)).tolist()
            return self.annotate_dialogues(originals, batch, output, skipped_turns), unknown

        def label_batch(originals: list[Dialogue]) -> tuple[list[Dialogue], list[str]]:
            labelled, unknown = predict_batch(originals, nbest)
            if enforcer is not None:
                labelled = enforcer.enforce_rules(labelled, lambda *args: predict_batch(*args)[0])
            return labelled, unknown

        if self.roles.unlabelled_roles:
            log.warning(
                "the training corpus had no labels for the roles %s, so their turns are skipped",
                ", ".join(self.roles.names[role] for role in self.roles.unlabelled_roles),
            )
        has_warned = False
        for labelled, unknown in map_ordered(label_batch, iterate_batches(dialogues), threads):
            if unknown and not has_warned:
                has_warned = True
                warn_unknown_speaker(self.roles.names, unknown[0], "words")
            yield from labelled
