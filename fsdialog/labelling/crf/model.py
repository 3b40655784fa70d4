"""The stored segmental CRF: its vocabulary, encoder and calibrations, and batch decoding."""

from msgspec import field

from fsdialog.arrays import Ints
from fsdialog.batch.arcs import Arcs, DecoderOutput
from fsdialog.batch.tokens import TokenBatch
from fsdialog.batch.units import Units, compute_padded_width
from fsdialog.corpus import Label
from fsdialog.errors import InputError
from fsdialog.labelling.crf.features import FeatureTemplate, FeatureVocabulary, extract_keys
from fsdialog.labelling.crf.fusion import Fusion
from fsdialog.labelling.crf.incremental import fit_fusion
from fsdialog.labelling.crf.prosody import find_measures
from fsdialog.labelling.crf.training import fit_calibration, fit_folds
from fsdialog.modelfile import ModelComponent, require
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.encoder import MAX_WIDTH, Encoder
from fsdialog.nn.lattice import calibrate_arcs, decode_minimum_bayes_risk, find_most_probable_paths
from fsdialog.nn.semi_markov import SEGMENT_COST, compute_lattice


class SegmentalCrf(ModelComponent):
    """A model that segments turns and labels each segment with one of `acts`.

    `measures` names the prosodic features of the training corpus. `fusion` is for streaming.
    """

    acts: tuple[str, ...]
    measures: tuple[str, ...]
    vocabulary: FeatureVocabulary
    encoder: Encoder = field(name="network")
    predicted_span_calibration: Calibration = field(name="found")
    given_span_calibration: Calibration = field(name="given")
    fusion: Fusion = field(name="combiner")

    def __post_init__(self) -> None:
        for name, size, expected in (
            ("output columns", self.encoder.widths.acts, compute_padded_width(len(self.acts))),
            ("embedding rows", len(self.encoder.embeddings), len(self.vocabulary)),
            (
                "feature templates",
                len(self.vocabulary.templates),
                len(FeatureTemplate) + len(self.measures),
            ),
            ("fusion biases", self.fusion.biases.shape[1], len(self.acts)),
        ):
            require(size == expected, f"the CRF has {size} {name}, expected {expected}")

    @classmethod
    def train(cls, batch: TokenBatch, turn_roles: Ints, *, seed: int, threads: int) -> SegmentalCrf:
        """Train on `batch`, marginalising over missing annotation. Requires a span with an act."""
        spanless = [
            segment for segments in batch.spanless_segments.values() for segment in segments
        ]
        acts = tuple(
            sorted({segment.act for segment in batch.given_segments + spanless if segment.act})
        )
        if len(acts) > MAX_WIDTH:
            raise InputError(
                f"the corpus has {len(acts):,} speech acts, and the limit is {MAX_WIDTH:,}; "
                "encode act subtypes as frames and cases"
            )
        units, measures = Units.from_batch(batch, acts), find_measures(batch)
        fits = fit_folds(units, extract_keys(batch, units, turn_roles, measures), seed, threads)
        validation_fits = [fit for fit in fits if fit.is_held_out.any()]
        return cls(
            acts=acts,
            measures=measures,
            vocabulary=fits[-1].vocabulary,
            encoder=fits[-1].encoder,
            predicted_span_calibration=fit_calibration(units, validation_fits, predicts_spans=True),
            given_span_calibration=fit_calibration(units, validation_fits, predicts_spans=False),
            fusion=fit_fusion(batch, turn_roles, units, validation_fits, len(fits)),
        )

    def decode(self, batch: TokenBatch, turn_roles: Ints, nbest: int) -> DecoderOutput:
        """Return the minimum Bayes risk path and `nbest` best paths of each turn in `batch`."""
        labels = [Label(act) for act in self.acts]
        if not len(batch.tokens):
            return DecoderOutput(labels, Arcs.create_empty())
        units = Units.from_batch(batch, self.acts)
        rows = self.vocabulary.look_up_rows(extract_keys(batch, units, turn_roles, self.measures))
        arcs = compute_lattice(self.encoder, units, rows, acts_per_arc=max(nbest, 1))
        token_offsets, turn_offsets = units.token_offsets, batch.tokens.offsets
        lattice = arcs._replace(start=token_offsets[arcs.start], stop=token_offsets[arcs.stop])
        calibrations = self.predicted_span_calibration, self.given_span_calibration
        best = calibrate_arcs(
            decode_minimum_bayes_risk(lattice, turn_offsets, SEGMENT_COST), batch, *calibrations
        )
        if not nbest:
            return DecoderOutput(labels, best)
        lattice = calibrate_arcs(lattice, batch, *calibrations)
        has_given_act = (batch.segment_ids[lattice.start] >= 0) & (units.masks[arcs.start] > 0)
        lattice.probability[has_given_act] = 1
        return DecoderOutput(labels, best, find_most_probable_paths(lattice, turn_offsets, nbest))
