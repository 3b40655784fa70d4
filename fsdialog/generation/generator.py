"""The base class of generators: request validation, constrained path sampling and deduplication."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from random import Random
from typing import ClassVar

import msgspec
import numpy as np

from fsdialog.arrays import Doubles, Ints, collect_ints, compute_offsets
from fsdialog.automata.intersection import Intersection, NondeterministicAutomaton
from fsdialog.automata.patterns import Pattern, PatternEvent
from fsdialog.batch.dialogues import assign_ids
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Turn
from fsdialog.corpus.fingerprints import compute_fingerprint
from fsdialog.errors import InputError
from fsdialog.metrics.synthetic import CorpusProfile
from fsdialog.modelfile import Model, require
from fsdialog.schemes.names import suggest_name
from fsdialog.slot_filling.anonymiser import anonymise_dialogue
from fsdialog.slot_filling.assembly import AnnotationTable, gather_groups
from fsdialog.slot_filling.mentions import MentionTable

logger = logging.getLogger(__name__)

BATCH_TURN_COUNT = 24_000
MAX_SEGMENTS_PER_TURN = 10  # Above this mean, a batch has proportionally fewer turns.
MAX_EMPTY_BATCHES = 5
MAX_RECENT_FINGERPRINTS = 100_000
MIN_NOVELTY_RATIO = 0.01  # New dialogues per duplicate in a batch; below it, deduplication stops.

ArcSymbol = tuple[int, tuple[int, ...]]  # A speaker id and label ids of an AnnotationTable.
ValuesByCase = Mapping[str, Sequence[str]]
# Turns sampled paths (arc ids, offsets) into dialogues. It may reject some paths.
PathRealiser = Callable[[Ints, Ints, np.random.Generator], Iterable[Dialogue]]


@dataclass(frozen=True)
class GenerationRequest:
    """Constraints on generation. Each dialogue gets one of the `values` listed for each case."""

    pattern: Pattern | None = None
    min_turns: int = 0
    max_turns: int | None = None
    values: ValuesByCase = field(default_factory=dict)


class Generator(Model, kw_only=True):
    """An `automaton` whose paths are the label sequences of dialogues. Subclasses add the text.

    `has_invented_contacts` is whether training replaced phone numbers and e-mail addresses. If it
    did not, `generate` replaces them in the output.
    """

    task: ClassVar[str] = "generate"

    annotations: AnnotationTable = msgspec.field(name="inventory")
    automaton: NondeterministicAutomaton = msgspec.field(name="network")
    symbols: tuple[ArcSymbol, ...]
    profile: CorpusProfile = msgspec.field(name="reference")
    has_invented_contacts: bool = True

    def __post_init__(self) -> None:
        max_id, count = self.automaton.symbols.max(), len(self.symbols)
        require(max_id < count, f"automaton has the symbol id {max_id}, expected less than {count}")
        self.list_events()  # Raises IndexError for a speaker or label id that is out of range.

    def generate(self, count: int, seed: int, request: GenerationRequest) -> Iterator[Dialogue]:
        """Return an iterator over `count` new dialogues that satisfy `request`.

        For one `seed`, a larger `count` extends the sequence. An unsatisfiable `request` raises
        InputError here, not during iteration.
        """
        for case in sorted(request.values.keys() - set(self.list_settable_cases())):
            remedy = suggest_name(case, self.list_settable_cases())
            if any(case in label.cases for label, _ in self.annotations.labels):
                remedy = "mark its spans in the corpus's `values`, or train with --categories"
            raise InputError(f"the model has no values for the case {case!r}; {remedy}")
        if request.pattern:
            request.pattern.check_names(set(chain(*self.list_events())))
        paths = self._intersect_constraints(request)
        if not paths.total_weight:
            raise InputError(self._describe_unsatisfiable_request(request))
        dialogues = self._iterate_dialogues(paths, request, seed)
        if not self.has_invented_contacts and self.may_contain_contacts():
            random, requested_values = Random(seed), list(chain(*request.values.values()))
            dialogues = (anonymise_dialogue(d, random, requested_values) for d in dialogues)
        return islice(chain([next(dialogues)], dialogues), count)

    def list_events(self) -> list[list[PatternEvent]]:
        """Return the (speaker, label) pairs of each symbol."""
        speakers, labels = self.annotations.speakers, self.annotations.labels
        return [[(speakers[speaker], labels[i][0]) for i in ids] for speaker, ids in self.symbols]

    def gather_segments(self, arc_ids: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the speaker ids, segment offsets and concatenated label ids of `arc_ids`."""
        speaker_ids, offsets, label_ids = self._symbol_arrays
        symbol_ids = self.automaton.symbols[arc_ids]
        segment_ids, segment_offsets = gather_groups(offsets, symbol_ids)
        return speaker_ids[symbol_ids], segment_offsets, label_ids[segment_ids]

    def may_contain_contacts(self) -> bool:
        """Return False only if the stored text has no phone number and no e-mail address."""
        return True

    def list_settable_cases(self) -> Sequence[str]:
        """Return the cases for which a request may have `values`."""
        return self.annotations.cases

    def compute_arc_weights(self, values: ValuesByCase) -> Doubles:
        """Return a sampling weight from 0 to 1 for each arc, given the requested `values`."""
        return np.ones(len(self.automaton.sources))

    @abstractmethod
    def create_realiser(self, values: ValuesByCase) -> PathRealiser:
        """Return the function that realises each batch of paths, with the requested `values`."""

    @cached_property
    def _symbol_arrays(self) -> tuple[Ints, Ints, Ints]:
        speaker_ids, label_ids = zip(*self.symbols, strict=True)
        offsets = compute_offsets(list(map(len, label_ids)))
        return collect_ints(speaker_ids), offsets, collect_ints(chain(*label_ids))

    def _intersect_constraints(self, request: GenerationRequest) -> Intersection:
        return Intersection(
            self.automaton,
            request.pattern.build_acceptor(self.list_events()) if request.pattern else None,
            weights=self.compute_arc_weights(request.values),
            min_length=request.min_turns,
            max_length=request.max_turns,
        )

    def _iterate_dialogues(
        self, paths: Intersection, request: GenerationRequest, seed: int
    ) -> Iterator[Dialogue]:
        """Yield dialogues indefinitely, skipping training dialogues and recent duplicates."""
        random = np.random.default_rng(seed)
        realise_paths = self.create_realiser(request.values)
        training = {*self.profile.fingerprints.tolist(), *self.provenance.fingerprints.tolist()}
        batch_size = self._compute_batch_size(request)
        recent: set[int] = set()
        output_count = batch_count = 0
        is_exhausted = False
        while output_count or batch_count < MAX_EMPTY_BATCHES:
            previous_count, duplicate_count = output_count, 0
            arc_ids, offsets = paths.sample_paths(batch_size, int(random.integers(2**63)))
            for dialogue in realise_paths(arc_ids, offsets, random):
                if (fingerprint := compute_fingerprint(dialogue)) in recent and not is_exhausted:
                    duplicate_count += 1
                elif fingerprint not in training:
                    recent.add(fingerprint)
                    output_count += 1
                    dialogue.id = f"synthetic-{seed}-{output_count}"
                    yield dialogue
            batch_count += 1
            # Further deduplication would reject hundreds of paths for each dialogue.
            if output_count - previous_count < MIN_NOVELTY_RATIO * duplicate_count:
                is_exhausted = True
                logger.warning(
                    "the model's distinct outputs are exhausted after %s dialogues, so most later "
                    "ones are duplicates; train on more dialogues, or pass --values",
                    f"{output_count:,}",
                )
            if len(recent) > MAX_RECENT_FINGERPRINTS:
                recent.clear()
        raise InputError(
            f"each of {batch_count * batch_size:,} sampled paths repeats a training dialogue or "
            "conflicts with `values`; relax the constraints, or train on more dialogues"
        )

    def _compute_batch_size(self, request: GenerationRequest) -> int:
        """Return the number of paths per sampling batch for `request`."""
        segment_count = np.diff(self._symbol_arrays[1])[self.automaton.symbols].sum()
        segments_per_turn = segment_count / max(1, int(self.automaton.lengths.sum()))
        turn_count = BATCH_TURN_COUNT / max(1, segments_per_turn / MAX_SEGMENTS_PER_TURN)
        return max(16, int(turn_count / max(self.profile.mean_turn_count, request.min_turns)))

    def _describe_unsatisfiable_request(self, request: GenerationRequest) -> str:
        """Return an error message that names the smallest unsatisfiable part of `request`."""
        constraints = {
            f"can have {values[0]!r} as its one value of {case!r}": GenerationRequest(
                values={case: values}
            )
            for case, values in request.values.items()
        }
        if len(request.values) > 1:
            cases = " and ".join(map(repr, request.values))
            constraints[f"has the cases {cases}"] = GenerationRequest(values=request.values)
        if request.pattern:
            constraints[f"matches the pattern {request.pattern.text!r}"] = GenerationRequest(
                request.pattern
            )
        if request.min_turns or request.max_turns:
            limit = "or more" if request.max_turns is None else f"to {request.max_turns}"
            length_request = replace(request, pattern=None, values={})
            constraints[f"has {request.min_turns or 1} {limit} turns"] = length_request
        causes = (
            text
            for text, r in constraints.items()
            if not self._intersect_constraints(r).total_weight
        )
        cause = next(causes, " and also ".join(constraints))
        return (
            f"no dialogue that the model can generate {cause}; "
            "relax the constraint, or train on dialogues that satisfy it"
        )


def encode_symbols(
    turns: Sequence[Turn], mentions: MentionTable
) -> tuple[AnnotationTable, tuple[ArcSymbol, ...], Ints]:
    """Return the annotation table of `turns`, their distinct symbols, and each turn's symbol id."""
    speakers, speaker_ids = assign_ids(turn.speaker for turn in turns)
    turn_labels = [[(s.label, s.dimension) for s in turn.segments if s.label] for turn in turns]
    labels, label_ids = assign_ids(chain.from_iterable(turn_labels))
    remaining_ids = iter(label_ids.tolist())
    id_tuples = (tuple(islice(remaining_ids, len(group))) for group in turn_labels)
    symbols, symbol_ids = assign_ids(zip(speaker_ids.tolist(), id_tuples, strict=True))
    cases = sorted({m.case for group in mentions.by_turn for m in group if m.case is not None})
    table = AnnotationTable(speakers=tuple(speakers), labels=tuple(labels), cases=tuple(cases))
    return table, tuple(symbols), symbol_ids
