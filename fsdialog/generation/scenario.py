"""The default generator: random walks over training turns, spliced at equal information states.

A path takes all its values, its scenario, from the training dialogue in which it completes its
task. Most of its turns are then replaced by paraphrases from other dialogues.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import field
from msgspec.structs import replace

from fsdialog.arrays import (
    Bools,
    Doubles,
    Ints,
    Keys,
    collect_ints,
    compute_group_ids,
    find_indices,
)
from fsdialog.automata.intersection import Intersection
from fsdialog.batch.dialogues import assign_ids
from fsdialog.batch.hashing import combine_hashes
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue
from fsdialog.generation.generator import Generator, PathRealiser, ValuesByCase, encode_symbols
from fsdialog.generation.paraphrases import ParaphraseTable
from fsdialog.generation.splicing import build_turn_automaton
from fsdialog.generation.training_corpus import TrainingCorpus
from fsdialog.generation.turn_analysis import TurnAnalysis
from fsdialog.modelfile import check_array, check_offsets
from fsdialog.slot_filling.assembly import TurnPieces, assemble_dialogues, gather_groups
from fsdialog.slot_filling.mentions import normalise_value
from fsdialog.slot_filling.scenarios import ScenarioTable, ValueSampler, ValuesByCaseId
from fsdialog.text.categories import Categories
from fsdialog.text.contacts import PHONE_CUE, find_contacts

logger = logging.getLogger(__name__)

TRIAL_PATHS_PER_DIALOGUE = 30
MAX_TRIAL_TURNS = 500_000
MIN_ACCEPTANCE_RATE = 0.07  # Bounds the weight of a scenario whose paths are mostly rejected.
MAX_ECHO_STRATUM = 6
MIN_SCENARIO_COVERAGE = 0.5  # By novel label sequences; below it, copied ones are accepted.
MIN_NOVEL_PROPORTION = 0.02  # Of a batch's paths; below it, copied label sequences are accepted.


class _DialoguePlans(NamedTuple):
    """Accepted paths, with their scenarios, turn templates, and gap entries and texts."""

    scenario_ids: Ints
    template_ids: Ints
    turn_offsets: Ints
    entry_ids: Ints
    text_ids: Ints


class ScenarioGenerator(Generator, kw_only=True):
    """A generator whose arc `t` is training turn `t`.

    Attributes
    ----------
    weights : Doubles
        The sampling weight of each turn.
    is_deciding : Bools
        Whether a path through the turn takes the scenario of the turn's dialogue.
    gap_slots, gap_cases : Ints
        For each template gap: its slot id, and its case id or -1.
    numeric_turns : dict
        For each numeric case without spans, and each numeral: the turns that give that value.
    numerals : dict of str to str
        The numeral of each number word.
    avoids_copies : bool
        Whether paths with the label sequence of a training dialogue are rejected.
    """

    method: ClassVar[str] = "scenario"

    weights: Doubles
    is_deciding: Bools = field(name="decides")
    paraphrases: ParaphraseTable = field(name="rewording")
    gap_slots: Ints
    gap_cases: Ints
    scenarios: ScenarioTable
    numeric_turns: dict[str, dict[str, Ints]] = field(name="counts")
    numerals: dict[str, str] = field(name="numbers")
    avoids_copies: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        turn_count, templates = len(self.automaton.sources), self.paraphrases.templates
        gap_shape, case_ids = templates.gap_pieces.shape, range(-1, len(self.annotations.cases))
        check_offsets("turn_offsets", self.profile.turn_offsets, len(self.scenarios), turn_count)
        check_array("weights", self.weights, np.float64, (turn_count,), range(2))
        check_array("is_deciding", self.is_deciding, np.bool_, (turn_count,))
        check_array("is_portable", self.paraphrases.is_portable, np.bool_, (turn_count,))
        check_array("gap_slots", self.gap_slots, np.int32, gap_shape, range(-1, 2**31))
        check_array("gap_cases", self.gap_cases, np.int32, gap_shape, case_ids)

    @classmethod
    def train(
        cls, dialogues: Iterable[Dialogue], *, categories: Categories | None = None, seed: int = 0
    ) -> ScenarioGenerator:
        """Train on labelled `dialogues`, with value `categories` and `seed` for trial sampling."""
        corpus = TrainingCorpus(dialogues, categories)
        analysis = TurnAnalysis(corpus)
        annotations, symbols, symbol_ids = encode_symbols(corpus.turns, corpus.mentions)
        gaps = [(t, m) for t in range(len(corpus.turns)) for m in corpus.mentions.sort_by_role(t)]
        slots, gap_slots = assign_ids(analysis.slots[turn_id][mention] for turn_id, mention in gaps)
        dialogue_mentions = [
            [pair for turn_id in turn_ids for pair in analysis.slots[turn_id].items()]
            for turn_ids in corpus.turn_ranges
        ]
        cases = annotations.cases
        return cls(
            annotations=annotations,
            symbols=symbols,
            automaton=build_turn_automaton(analysis, symbol_ids),
            profile=corpus.profile,
            weights=np.ones(len(corpus.turns)),
            is_deciding=analysis.is_deciding,
            paraphrases=ParaphraseTable.from_analysis(analysis),
            gap_slots=gap_slots,
            gap_cases=collect_ints(cases.index(m.case) if m.case else -1 for _, m in gaps),
            scenarios=ScenarioTable.from_mentions(dialogue_mentions, slots, cases),
            numeric_turns=_index_numeric_turns(analysis),
            numerals=analysis.numerals,
        )._balance_weights(seed)

    def may_contain_contacts(self) -> bool:
        templates = self.paraphrases.templates
        texts = ("".join(templates.piece_texts[a:b]) for a, b in pairwise(templates.piece_offsets))
        return any(map(PHONE_CUE.search, self.annotations.cases)) or any(map(find_contacts, texts))

    def list_settable_cases(self) -> Sequence[str]:
        return sorted({*self.annotations.cases, *self.numeric_turns})

    def compute_arc_weights(self, values: ValuesByCase) -> Doubles:
        scenario_weights = self.scenarios.compute_weights(self._index_values(values))
        weights = self.weights.copy()
        for case in values.keys() - set(self.annotations.cases):
            requested = {self.numerals.get(normalise_value(text)) for text in values[case]}
            has_value = np.zeros(len(weights), bool)
            for numeral, turn_ids in self.numeric_turns[case].items():
                has_value[turn_ids] = numeral in requested
                weights[turn_ids] *= numeral in requested
            scenario_weights *= np.add.reduceat(has_value, self.profile.turn_offsets[:-1]) > 0
        weights[self.is_deciding] *= scenario_weights
        return weights

    def create_realiser(self, values: ValuesByCase) -> PathRealiser:
        words = self.paraphrases.templates.words
        sampler = ValueSampler(self.scenarios, self._index_values(values), words)
        return partial(self._realise_paths, sampler, np.zeros(len(self.weights), np.int32))

    def _index_values(self, values: ValuesByCase) -> ValuesByCaseId:
        """Return the `values` of the cases that have template gaps, by case id."""
        cases = self.annotations.cases
        return {cases.index(case): texts for case, texts in values.items() if case in cases}

    def _balance_weights(self, seed: int) -> ScenarioGenerator:
        """Return a copy that weights each scenario by its inverse acceptance rate in a trial.

        Paths with frequent values and labels are rejected least often, so unweighted output would
        be simpler than the corpus.
        """
        sampled, accepted = self._run_trial(seed)
        model = self
        if sampled[accepted > 0].sum() < MIN_SCENARIO_COVERAGE * sampled.sum():
            logger.warning(
                "splicing the %d training dialogues rarely yields a new label sequence, so most "
                "outputs will paraphrase a training dialogue; train on more varied dialogues%s",
                len(self.scenarios),
                "" if len(self.gap_slots) else ", mark `values`, or pass --categories",
            )
            model = replace(self, avoids_copies=False)
            _, accepted = model._run_trial(seed)
        factors = 1 / np.clip(accepted, MIN_ACCEPTANCE_RATE, 1)
        # Post-stratification by echo count redistributes the weight that clipping removed.
        strata = np.minimum(self.scenarios.count_echoes(), MAX_ECHO_STRATUM)
        ratios = (np.bincount(strata, sampled) + 1) / (np.bincount(strata, accepted * factors) + 1)
        factors *= ratios[strata]
        weights = self.weights.copy()
        weights[self.is_deciding] *= factors / factors.max()
        return replace(model, weights=weights)

    def _run_trial(self, seed: int) -> tuple[Doubles, Doubles]:
        """Return sampled and accepted path counts by scenario, relative to the mean sampled."""
        turn_budget = min(TRIAL_PATHS_PER_DIALOGUE * len(self.weights), MAX_TRIAL_TURNS)
        path_count, size = 1 + int(turn_budget / self.profile.mean_turn_count), len(self.scenarios)
        paths = Intersection(self.automaton, weights=self.weights)
        turn_ids, offsets = paths.sample_paths(path_count, seed)
        sampler = ValueSampler(self.scenarios, {}, self.paraphrases.templates.words)
        usage_counts, random = np.zeros(len(self.weights), np.int32), np.random.default_rng(seed)
        plans = self._plan_dialogues(sampler, usage_counts, turn_ids, offsets, random)
        sampled, accepted = (
            np.bincount(scenario_ids, minlength=size) * size * paths.total_weight / path_count
            for scenario_ids in (self._get_scenario_ids(turn_ids), plans.scenario_ids)
        )
        has_novel_paths = self._is_novel(turn_ids, offsets).mean() >= MIN_NOVEL_PROPORTION
        return sampled, accepted * (has_novel_paths or not self.avoids_copies)

    def _plan_dialogues(
        self,
        sampler: ValueSampler,
        usage_counts: Ints,
        turn_ids: Ints,
        offsets: Ints,
        random: np.random.Generator,
    ) -> _DialoguePlans:
        """Select values and templates for the paths `turn_ids`, rejecting copies and conflicts."""
        is_novel = self._is_novel(turn_ids, offsets)
        if self.avoids_copies and is_novel.mean() >= MIN_NOVEL_PROPORTION:
            turn_ids, offsets = _select_groups(turn_ids, offsets, is_novel)
        dialogue_ids, scenario_ids = compute_group_ids(offsets), self._get_scenario_ids(turn_ids)

        gap_ids, gap_offsets = gather_groups(self.paraphrases.templates.gap_offsets, turn_ids)
        gap_dialogues = dialogue_ids[compute_group_ids(gap_offsets)]
        entry_ids = self.scenarios.find_entries(
            scenario_ids[gap_dialogues], self.gap_slots[gap_ids]
        )
        text_ids, is_rejected = sampler.sample_values(
            scenario_ids, gap_dialogues, entry_ids, random
        )
        is_in_scenario = self._turn_dialogues[turn_ids] == scenario_ids[dialogue_ids]
        mask = self.paraphrases.sample_verbatim_mask(turn_ids, offsets, is_in_scenario, random)
        template_ids = self.paraphrases.select_templates(
            turn_ids, mask, gap_offsets, sampler.edges[text_ids], usage_counts, random
        )
        is_rejected[dialogue_ids[template_ids < 0]] = True
        is_accepted_gap = ~is_rejected[gap_dialogues]
        return _DialoguePlans(
            scenario_ids[~is_rejected],
            *_select_groups(template_ids, offsets, ~is_rejected),
            entry_ids[is_accepted_gap],
            text_ids[is_accepted_gap],
        )

    def _realise_paths(
        self,
        sampler: ValueSampler,
        usage_counts: Ints,
        turn_ids: Ints,
        offsets: Ints,
        random: np.random.Generator,
    ) -> Iterator[Dialogue]:
        """Realise the paths `turn_ids` as dialogues, and update the template `usage_counts`."""
        plans = self._plan_dialogues(sampler, usage_counts, turn_ids, offsets, random)
        templates, template_ids = self.paraphrases.templates, plans.template_ids
        np.add.at(usage_counts, template_ids, 1)
        piece_ids, piece_offsets = gather_groups(templates.piece_offsets, template_ids)
        gap_ids, gap_offsets = gather_groups(templates.gap_offsets, template_ids)
        indices = piece_offsets[compute_group_ids(gap_offsets)] + templates.gap_pieces[gap_ids]
        texts, case_ids = templates.piece_texts[piece_ids], np.full_like(piece_ids, -1)
        capitals, gap_cases = (
            templates.gap_capitals[gap_ids].astype(np.int8),
            self.gap_cases[gap_ids],
        )
        texts[indices] = sampler.texts[capitals, plans.text_ids]
        entity_cases = self.scenarios.case_ids[plans.entry_ids]
        case_ids[indices] = np.where(gap_cases >= 0, gap_cases, entity_cases)
        speaker_ids, turn_segment_offsets, label_ids = self._turn_segments
        segment_ids, segment_offsets = gather_groups(turn_segment_offsets, template_ids)
        pieces = TurnPieces(
            speaker_ids=speaker_ids[template_ids],
            piece_offsets=piece_offsets,
            texts=texts,
            case_ids=case_ids,
            segment_offsets=segment_offsets,
            label_ids=label_ids[segment_ids],
            segment_bounds=templates.segment_bounds[segment_ids],
        )
        return assemble_dialogues(pieces, self.annotations, plans.turn_offsets)

    def _get_scenario_ids(self, turn_ids: Ints) -> Ints:
        """Return the scenario of each path in `turn_ids`. Each has exactly one deciding turn."""
        return self._turn_dialogues[turn_ids[self.is_deciding[turn_ids]]]

    def _is_novel(self, turn_ids: Ints, offsets: Ints) -> Bools:
        """Return whether each path's label sequence differs from every training dialogue's."""
        keys = _hash_sequences(self.automaton.symbols[turn_ids], offsets)
        return ~np.isin(keys, self._training_label_keys)

    @cached_property
    def _training_label_keys(self) -> Keys:
        return _hash_sequences(self.automaton.symbols, self.profile.turn_offsets)

    @cached_property
    def _turn_dialogues(self) -> Ints:
        return compute_group_ids(self.profile.turn_offsets)

    @cached_property
    def _turn_segments(self) -> tuple[Ints, Ints, Ints]:
        return self.gather_segments(np.arange(len(self.weights), dtype=np.int32))


def _hash_sequences(symbol_ids: Ints, offsets: Ints) -> Keys:
    """Return an order-dependent hash of each group of `symbol_ids`."""
    positions = np.arange(len(symbol_ids)) - offsets[compute_group_ids(offsets)]
    return np.add.reduceat(combine_hashes(symbol_ids, positions), offsets[:-1])


def _select_groups(items: Ints, offsets: Ints, group_mask: Bools) -> tuple[Ints, Ints]:
    indices, selected_offsets = gather_groups(offsets, find_indices(group_mask))
    return items[indices], selected_offsets


def _index_numeric_turns(analysis: TurnAnalysis) -> dict[str, dict[str, Ints]]:
    """Return the turn ids by numeric case and numeral. The key "" has the turns without one."""
    index: dict[str, dict[str, list[int]]] = {}
    numerals = set(analysis.numerals.values())
    for turn_id, unmarked_values in enumerate(analysis.unmarked_values):
        for case, key in unmarked_values.items():
            numeral = key if key in numerals else ""
            index.setdefault(case, {}).setdefault(numeral, []).append(turn_id)
    return {
        case: {numeral: collect_ints(turn_ids) for numeral, turn_ids in groups.items()}
        for case, groups in index.items()
        if any(groups)
    }
