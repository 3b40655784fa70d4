"""The default labeller, which predicts speech acts and then the frames and cases of each."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from msgspec import field

from fsdialog.arrays import Ints
from fsdialog.batch.arcs import DecoderOutput
from fsdialog.batch.gold import find_labelled_segments, find_training_spans, has_spanless_label
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus import Dialogue, Label
from fsdialog.labelling.crf.model import SegmentalCrf
from fsdialog.labelling.labeller import Labeller, TrainingSet
from fsdialog.labelling.sets.acts import ActSetClassifier
from fsdialog.labelling.sets.alignment import LabelAligner
from fsdialog.labelling.sets.first_pass import FirstPassClassifier
from fsdialog.labelling.sets.frames_cases import FrameCaseClassifier
from fsdialog.modelfile import require
from fsdialog.text.categories import Categories
from fsdialog.threads import resolve_thread_count

# The segmental CRF is used if this proportion of the labelled turns, or this many, have spans.
MIN_SPANNED_PROPORTION, MIN_SPANNED_TURNS = 0.05, 1000


class CrfLabeller(Labeller, kw_only=True):
    """A labeller that predicts acts with `segmental`, or with `act_sets` and `aligner`.

    Components that the training corpus does not require are None.
    """

    method: ClassVar[str] = "crf"

    segmental: SegmentalCrf | None = None
    act_sets: ActSetClassifier | None = None
    aligner: LabelAligner | None = field(default=None, name="placer")
    frame_cases: FrameCaseClassifier | None = field(default=None, name="details")
    first_pass: FirstPassClassifier | None = field(default=None, name="reader")

    def __post_init__(self) -> None:
        uses_sets = self.segmental is None
        require(
            uses_sets == (self.act_sets is not None) == (self.aligner is not None)
            and (self.first_pass is not None) == (uses_sets or self.frame_cases is not None),
            "CrfLabeller requires either segmental or both act_sets and aligner, and "
            "requires first_pass if and only if act_sets or frame_cases is not None",
        )

    @classmethod
    def train(
        cls,
        dialogues: Iterable[Dialogue],
        *,
        categories: Categories | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> CrfLabeller:
        """Train the components that the annotation of `dialogues` requires."""
        corpus = TrainingSet.from_dialogues(dialogues, categories)
        batch, roles, threads = corpus.batch, corpus.turn_roles, resolve_thread_count(threads)
        has_frames_or_cases = any(label.frames or label.cases for label in corpus.label_counts)
        segmental = act_sets = aligner = frame_cases = None
        if _has_enough_spans(batch):
            segmental = SegmentalCrf.train(batch, roles, seed=seed, threads=threads)
            if not has_frames_or_cases:
                return cls(segmental=segmental, **corpus.build_base_fields())

        first_pass, context = FirstPassClassifier.train(batch, roles, seed, threads)
        gold = find_training_spans(batch, whole_turns=segmental is None)
        is_missed = np.zeros(sum(map(len, gold.labels)), bool)
        if segmental is None:
            act_sets, is_missed = ActSetClassifier.train(context, gold, seed, threads)
            aligner = LabelAligner.train(context, gold)
        if has_frames_or_cases:
            frame_cases = FrameCaseClassifier.train(context, gold, is_missed, seed, threads)
        return cls(
            segmental=segmental,
            act_sets=act_sets,
            aligner=aligner,
            frame_cases=frame_cases,
            first_pass=first_pass,
            **corpus.build_base_fields(),
        )

    def list_labels(self) -> list[Label]:
        acts = self.segmental.acts if self.segmental else ()
        labels = list(map(Label, self.act_sets.classifier.names if self.act_sets else acts))
        levels = self.frame_cases.levels if self.frame_cases else ()
        names = {level.name: level.classifier.names for level in levels}
        return [*labels, Label(labels[0].act, names.get("frames", ()), names.get("cases", ()))]

    def decode(self, batch: TokenBatch, turn_roles: Ints, nbest: int) -> DecoderOutput:
        if self.segmental is not None:
            decoded = self.segmental.decode(batch, turn_roles, nbest)
        if self.first_pass is None:
            return decoded
        context = self.first_pass.predict_topics(batch, turn_roles)
        if self.act_sets is not None:
            decoded = self.act_sets.decode(context, nbest)
        if self.frame_cases is not None:
            decoded = self.frame_cases.add_frames_cases(context, decoded, nbest)
        return decoded if self.aligner is None else self.aligner.align_labels(context, decoded)


def _has_enough_spans(batch: TokenBatch) -> bool:
    spanned_count = len(np.unique(find_labelled_segments(batch).spans.turn))
    labelled_count = spanned_count + int(has_spanless_label(batch).sum())
    return spanned_count >= min(MIN_SPANNED_PROPORTION * labelled_count, MIN_SPANNED_TURNS)
