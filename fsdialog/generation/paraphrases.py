"""Paraphrase retrieval: the turns of other dialogues that can replace each training turn."""

import numpy as np
from msgspec import field

from fsdialog.arrays import Bools, Ints, compute_group_ids, find_indices
from fsdialog.batch.dialogues import assign_ids
from fsdialog.caching import cached_property
from fsdialog.generation.turn_analysis import TurnAnalysis
from fsdialog.modelfile import ModelComponent, check_array
from fsdialog.slot_filling.assembly import gather_groups
from fsdialog.slot_filling.templates import TurnTemplates

MAX_PARAPHRASE_COUNT = 12
MIN_SIMILARITY = 0.25
MIN_STRICT_SIMILARITY = 0.5  # If the contexts differ, or the signature has only acts.
RARE_WORD_PROPORTION = 1 / 400  # Of dialogues.
FREQUENT_SIGNATURE_COUNT = 50
SMALL_CORPUS_SIZE = 50  # In fewer dialogues most words are rare, so non-task turns ignore words.
BLOCK_TURN_COUNT = 400
MAX_SCENARIO_PROPORTION = 0.52  # Of a dialogue's turns, that keep their scenario's text.
SELECTION_ATTEMPTS = 4


class ParaphraseTable(ModelComponent):
    """The templates of the training turns, and the paraphrases of each.

    Attributes
    ----------
    is_portable : Bools
        Whether the turn's text is usable in another dialogue's scenario.
    is_excluded : Bools
        Whether the turn's text is only a fallback. Only generators of version 0.1.0 set it.
    paraphrase_ids : Ints
        Shape [turn, MAX_PARAPHRASE_COUNT]: turn indices by decreasing similarity, padded with -1.
    """

    is_portable: Bools = field(name="portable")
    is_excluded: Bools = field(name="misworded")
    paraphrase_ids: Ints = field(name="paraphrases")
    templates: TurnTemplates

    def __post_init__(self) -> None:
        size = len(self.templates.piece_offsets) - 1
        check_array("is_portable", self.is_portable, np.bool_, (size,))
        check_array("is_excluded", self.is_excluded, np.bool_, (size,))
        check_array("paraphrase_ids", self.paraphrase_ids, np.int32, (size, None), range(-1, size))

    @classmethod
    def from_analysis(cls, analysis: TurnAnalysis) -> ParaphraseTable:
        _, signature_ids = assign_ids(analysis.signatures)
        is_generic = ~analysis.is_task_turn & (len(analysis.corpus.dialogues) < SMALL_CORPUS_SIZE)
        is_portable = is_generic | ~_has_specific_words(analysis, signature_ids)
        return cls(
            is_portable=is_portable,
            is_excluded=np.zeros_like(is_portable),
            paraphrase_ids=_find_paraphrases(analysis, signature_ids, is_portable, is_generic),
            templates=TurnTemplates.from_mentions(analysis.corpus.mentions),
        )

    def sample_verbatim_mask(
        self, turn_ids: Ints, offsets: Ints, is_in_scenario: Bools, random: np.random.Generator
    ) -> Bools:
        """Sample a mask of the `turn_ids` that may be copied verbatim, grouped by `offsets`.

        Each training turn qualifies at most once in a batch. Turns from the scenario's dialogue
        (`is_in_scenario`) are limited to about MAX_SCENARIO_PROPORTION of the new dialogue.
        """
        dialogue_ids = compute_group_ids(offsets)
        has_paraphrase = self._paraphrase_counts[turn_ids] > 0
        fixed_counts, optional_counts = (
            np.bincount(dialogue_ids[is_in_scenario & mask], minlength=len(offsets) - 1)
            for mask in (~has_paraphrase, has_paraphrase)
        )
        quotas = MAX_SCENARIO_PROPORTION * np.diff(offsets) - fixed_counts
        probs = np.where(
            is_in_scenario & ~self.is_excluded[turn_ids],
            (quotas / np.maximum(optional_counts, 1))[dialogue_ids],
            self.is_portable[turn_ids],
        )
        indices = np.arange(len(turn_ids))
        last_indices = np.empty(len(self.is_portable), np.intp)
        last_indices[turn_ids] = indices
        return (last_indices[turn_ids] == indices) & (random.random(len(turn_ids)) < probs)

    def select_templates(
        self,
        turn_ids: Ints,
        verbatim_mask: Bools,
        gap_offsets: Ints,
        edges: Ints,
        usage_counts: Ints,
        random: np.random.Generator,
    ) -> Ints:
        """Return, for each of `turn_ids`, a template without a conflict with its values, or -1.

        `edges` has the first and last words of the values, grouped by `gap_offsets`. Each attempt
        takes the less used of two random paraphrases: Azar, Broder, Karlin and Upfal (1999),
        "Balanced allocations". The original turn is the last attempt, and a candidate in the first
        where `verbatim_mask` is true.
        """
        template_ids = np.full_like(turn_ids, -1)
        for attempt in range(SELECTION_ATTEMPTS + 1):
            pending = find_indices(template_ids < 0)
            originals = turn_ids[pending]
            ranks = random.random((2, len(originals))) * self._paraphrase_counts[originals]
            first, second = self.paraphrase_ids[originals, ranks.astype(np.int32)]
            if not attempt:
                first = np.where(verbatim_mask, originals, first)
            candidates = np.where(usage_counts[first] <= usage_counts[second], first, second)
            is_fallback = (second < 0) | (attempt == SELECTION_ATTEMPTS)
            candidates = np.where(is_fallback, originals, candidates)
            gap_ids, offsets = gather_groups(self.templates.gap_offsets, candidates)
            pending_edges = edges[gather_groups(gap_offsets, pending)[0]]
            is_conflict = self.templates.detect_conflicts(gap_ids, pending_edges)
            candidates[compute_group_ids(offsets)[is_conflict]] = -1
            template_ids[pending] = candidates
        return template_ids

    @cached_property
    def _paraphrase_counts(self) -> Ints:
        return (self.paraphrase_ids >= 0).sum(axis=1, dtype=np.int32)


def _has_specific_words(analysis: TurnAnalysis, signature_ids: Ints) -> Bools:
    """Return whether each turn has a word that is rare, or unique within a frequent signature."""
    max_frequency = max(1, RARE_WORD_PROPORTION * len(analysis.corpus.dialogues))
    is_rare = analysis.words.document_frequencies <= max_frequency
    turn_ids, word_ids = analysis.words.matrix.nonzero()
    pairs = signature_ids[turn_ids].astype(np.int64) << 32 | word_ids
    _, pair_ids, pair_counts = np.unique(pairs, return_inverse=True, return_counts=True)
    is_frequent = np.bincount(signature_ids)[signature_ids[turn_ids]] >= FREQUENT_SIGNATURE_COUNT
    is_specific = is_rare[word_ids] | ((pair_counts[pair_ids] == 1) & is_frequent)
    return np.bincount(turn_ids[is_specific], minlength=len(signature_ids)) > 0


def _find_paraphrases(
    analysis: TurnAnalysis, signature_ids: Ints, is_portable: Bools, is_generic: Bools
) -> Ints:
    """Return the most similar portable turns with each turn's signature, padded with -1.

    Similarity is the cosine of IDF-weighted word vectors, which preserves content that labels
    omit, such as the polarity of an answer. Turns in `is_generic` have no similarity threshold.
    Spärck Jones (1972), "A statistical interpretation of term specificity and its application in
    retrieval".
    """
    corpus, signatures, matrix = analysis.corpus, analysis.signatures, analysis.words.matrix
    vectors = matrix * np.log1p(len(signatures) / (1 + matrix.sum(axis=0))).astype(np.float32)
    norms = np.sqrt((vectors * vectors).sum(axis=1))
    vectors = (vectors / np.maximum(norms, 1e-6)[:, None]).tocsr()

    previous_acts = (
        tuple(label.act for label in corpus.labels[turn_id - 1]) if turn_id > turn_ids.start else ()
        for turn_ids in corpus.turn_ranges
        for turn_id in turn_ids
    )
    _, context_ids = assign_ids(zip(signatures, analysis.progress, previous_acts, strict=True))
    has_details = [bool(s.gaps or any(x.frames or x.cases for x in s.labels)) for s in signatures]
    is_underspecified = analysis.is_task_turn & ~np.array(has_details)
    order = np.lexsort((context_ids, signature_ids))
    order = order[np.bincount(signature_ids)[signature_ids[order]] > 1]
    paraphrase_ids = np.full((len(signatures), MAX_PARAPHRASE_COUNT), -1, np.int32)
    for start in range(0, len(order), BLOCK_TURN_COUNT):
        block = order[start : start + BLOCK_TURN_COUNT]
        is_same_signature, is_same_context, is_same_dialogue = (
            ids[block, None] == ids[block]
            for ids in (signature_ids, context_ids, corpus.turn_dialogues)
        )
        is_lenient = is_same_context & ~is_underspecified[block]
        margins = (vectors[block] @ vectors[block].T).toarray()
        margins += np.outer(norms[block] == 0, norms[block] == 0)
        margins -= np.where(is_lenient, MIN_SIMILARITY, MIN_STRICT_SIMILARITY)
        margins += is_generic[block, None]
        margins *= is_same_signature & ~is_same_dialogue & is_portable[block]
        best = np.argsort(-margins, axis=1, kind="stable")[:, :MAX_PARAPHRASE_COUNT]
        is_similar = np.take_along_axis(margins, best, axis=1) > 0
        paraphrase_ids[block, : best.shape[1]] = np.where(is_similar, block[best], -1)
    return paraphrase_ids
