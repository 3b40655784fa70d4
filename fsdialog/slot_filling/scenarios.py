"""Scenarios: the value of each slot in each training dialogue, and substitution of user values."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from msgspec import field

from fsdialog.arrays import (
    Array,
    Bools,
    Doubles,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
)
from fsdialog.batch.dialogues import assign_ids
from fsdialog.caching import cached_property
from fsdialog.modelfile import ModelComponent, check_array, check_offsets
from fsdialog.slot_filling.assembly import build_object_array, gather_groups
from fsdialog.slot_filling.mentions import Mention, normalise_value, tokenise_values
from fsdialog.slot_filling.templates import generalise_numeral

MIN_DEPENDENCE = 0.7
MIN_DEPENDENCE_PAIRS = 5
STALE_VALUE_WEIGHT = 1e-4  # For a scenario that would pair a new town with the old one's airport.

ValuesByCaseId = Mapping[int, Sequence[str]]


class EntitySlot(NamedTuple):
    """One speaker's surface form of an entity, numbered from 0 by `variant`.

    `name` is a role and a rank, such as "Day 2", so it is comparable across dialogues. `fixed_key`
    is the normalised value if the entity cannot be substituted, and otherwise empty.
    """

    name: str
    fixed_key: str
    speaker: str
    variant: int

    @property
    def entity(self) -> str:
        return f"{self.name} = {self.fixed_key}"


class ScenarioTable(ModelComponent):
    """Scenario `d` has the entries `offsets[d]:offsets[d + 1]`, sorted by slot id.

    Attributes
    ----------
    slot_ids, text_ids, entity_ids : Ints
        For each entry: its slot, its index in `texts`, and an id shared by coreferent entries.
    case_ids : Ints
        The case of each entry's entity, or -1 unless it has exactly one and can be substituted.
    dependencies : tuple of (int, int)
        Pairs of case ids in which the first value nearly determines the second.
    """

    offsets: Ints
    slot_ids: Ints = field(name="slots")
    text_ids: Ints = field(name="forms")
    entity_ids: Ints = field(name="entities")
    case_ids: Ints = field(name="cases")
    texts: tuple[str, ...]
    dependencies: tuple[tuple[int, int], ...] = field(name="dependents")

    def __post_init__(self) -> None:
        size = len(self.slot_ids)
        check_offsets("scenarios.offsets", self.offsets, None, size)
        check_array("scenarios.slot_ids", self.slot_ids, np.int32, (size,), range(2**31))
        check_array("scenarios.text_ids", self.text_ids, np.int32, (size,), range(len(self.texts)))
        check_array("scenarios.entity_ids", self.entity_ids, np.int32, (size,), range(size))
        check_array("scenarios.case_ids", self.case_ids, np.int32, (size,), range(-1, 2**31))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def from_mentions(
        cls,
        dialogues: Sequence[Sequence[tuple[Mention, EntitySlot]]],
        slots: Sequence[EntitySlot],
        cases: Sequence[str],
    ) -> ScenarioTable:
        """Build a scenario from the mentions of each dialogue. Ids index `slots` and `cases`."""
        rows, sizes, case_values = [], [], []
        slot_ids = {slot: index for index, slot in enumerate(slots)}
        spellings = {mention.text for pairs in dialogues for mention, _ in pairs}
        for dialogue_id, pairs in enumerate(dialogues):
            slot_texts: dict[EntitySlot, str] = {}
            entity_cases: dict[str, set[str]] = defaultdict(set)
            for mention, slot in pairs:
                lowered = mention.text[0].lower() + mention.text[1:]
                is_capitalised = not mention.span[0] and lowered in spellings and lowered.islower()
                slot_texts.setdefault(slot, lowered if is_capitalised else mention.text)
                entity_cases[slot.entity] |= {mention.case} if mention.case else set()
            values_by_case = {}
            for slot in sorted(slot_texts, key=slot_ids.__getitem__):
                case_id = -1
                if len(entity_cases[slot.entity]) == 1 and not slot.fixed_key:
                    case_id = cases.index(min(entity_cases[slot.entity]))
                    values_by_case[case_id] = normalise_value(slot_texts[slot])
                rows.append((slot_ids[slot], slot_texts[slot], (dialogue_id, slot.entity), case_id))
            sizes.append(len(slot_texts))
            case_values.append(values_by_case)
        texts, text_ids = assign_ids(row[1] for row in rows)
        return cls(
            offsets=compute_offsets(sizes),
            slot_ids=collect_ints(row[0] for row in rows),
            text_ids=text_ids,
            entity_ids=assign_ids(row[2] for row in rows)[1],
            case_ids=collect_ints(row[3] for row in rows),
            texts=tuple(texts),
            dependencies=tuple(_find_case_dependencies(case_values)),
        )

    def find_entries(self, scenario_ids: Ints, slot_ids: Ints) -> Array:
        """Return the entry index of each pair of `scenario_ids` and `slot_ids`."""
        return np.searchsorted(self._entry_keys, scenario_ids.astype(np.int64) << 32 | slot_ids)

    def compute_weights(self, values: ValuesByCaseId) -> Doubles:
        """Return scenario weights: 0 unless each case in `values` has exactly one entity."""
        weights = np.ones(len(self))
        for case_id, texts in values.items():
            has_case = self.case_ids == case_id
            weights *= self._count_entries(self._is_first_mention & has_case) == 1
            dependents = [b for a, b in self.dependencies if a == case_id and b not in values]
            is_stale = self._count_entries(np.isin(self.case_ids, dependents)) > 0
            if len(texts) == 1:
                # Dependent values remain valid where the scenario has this value already.
                keys = build_object_array(list(map(normalise_value, self.texts)))[self.text_ids]
                is_same = np.isin(
                    self.entity_ids, self.entity_ids[keys == normalise_value(texts[0])]
                )
                is_stale &= self._count_entries(has_case & is_same) == 0
            weights[is_stale] *= STALE_VALUE_WEIGHT
        return weights

    def count_echoes(self) -> Array:
        """Return, for each scenario, the number of entries that repeat an earlier entity."""
        return self._count_entries(~self._is_first_mention)

    @cached_property
    def _is_first_mention(self) -> Bools:
        first_indices = np.unique(self.entity_ids, return_index=True)[1]
        return np.isin(np.arange(len(self.entity_ids)), first_indices)

    @cached_property
    def _entry_keys(self) -> Array:
        return compute_group_ids(self.offsets).astype(np.int64) << 32 | self.slot_ids

    def _count_entries(self, mask: Bools) -> Array:
        return np.bincount(compute_group_ids(self.offsets)[mask], minlength=len(self))


class ValueSampler:
    """Substitutes the requested `values` into `scenarios`.

    Attributes
    ----------
    texts : Array
        Shape [2, text]: the scenarios' texts and then the requested ones. Row 1 is capitalised.
    edges : Ints
        Shape [text, 2]: the first and last word of each text, as an index into `words` or -1.
    """

    def __init__(
        self, scenarios: ScenarioTable, values: ValuesByCaseId, words: Sequence[str]
    ) -> None:
        self._scenarios = scenarios
        texts = list(scenarios.texts)
        self._text_ranges = {}
        for case_id, case_texts in values.items():
            self._text_ranges[case_id] = range(len(texts), len(texts) + len(case_texts))
            texts += case_texts
        self._key_ids = assign_ids(map(normalise_value, texts))[1]
        capitalised = [text[0].upper() + text[1:] for text in texts]
        self.texts = build_object_array(texts + capitalised).reshape(2, -1)

        tokens = tokenise_values(texts)
        index_by_word = {word: index for index, word in enumerate(words)}
        indices = collect_ints(index_by_word.get(generalise_numeral(w), -1) for w in tokens.words)
        edge_tokens = np.stack([tokens.offsets[:-1], tokens.offsets[1:] - 1], axis=1)
        self.edges: Ints = np.append(indices[tokens.word_ids], [-1])[edge_tokens]

    def sample_values(
        self, scenario_ids: Ints, dialogue_ids: Ints, entry_ids: Ints, random: np.random.Generator
    ) -> tuple[Ints, Bools]:
        """Return the text id of each of `entry_ids`, and whether each dialogue has a collision.

        `scenario_ids` is per dialogue, and `dialogue_ids` per entry. In a collision, a requested
        value equals another entity's, as when the origin is also the destination.
        """
        table, key_ids = self._scenarios, self._key_ids
        text_ids = table.text_ids[entry_ids]
        has_collision = np.zeros(len(scenario_ids), bool)
        if not self._text_ranges:
            return text_ids, has_collision
        all_entries, offsets = gather_groups(table.offsets, scenario_ids)
        group_ids = compute_group_ids(offsets)
        is_unchanged = ~np.isin(table.case_ids[all_entries], list(self._text_ranges))
        samples = {}
        for case_id, text_range in self._text_ranges.items():
            sample = random.integers(text_range.start, text_range.stop, len(scenario_ids))
            samples[case_id] = key_ids[sample]
            text_ids = np.where(
                table.case_ids[entry_ids] == case_id, sample[dialogue_ids], text_ids
            )
            is_same = key_ids[table.text_ids[all_entries]] == samples[case_id][group_ids]
            has_collision[group_ids[is_same & is_unchanged]] = True
        for case_id, other_id in permutations(samples, 2):
            if len(self._text_ranges[case_id]) > 1:
                has_collision |= samples[case_id] == samples[other_id]
        return text_ids, has_collision


def _find_case_dependencies(case_values: list[dict[int, str]]) -> Iterator[tuple[int, int]]:
    """Yield the approximate functional dependencies (a, b) between case ids.

    Two dialogues that agree on `a` agree on `b` with probability at least MIN_DEPENDENCE, which
    must exceed twice the probability for any two dialogues.
    """
    joint_counts: dict[tuple[int, int], Counter[tuple[str, str]]] = defaultdict(Counter)
    for values_by_case in case_values:
        for a, b in permutations(values_by_case, 2):
            joint_counts[a, b][values_by_case[a], values_by_case[b]] += 1
    for case_ids, counts in sorted(joint_counts.items()):
        marginals = [Counter(pair[side] for pair in counts.elements()) for side in (0, 1)]
        a_pairs, b_pairs, joint_pairs = (
            sum(n * (n - 1) for n in sizes)
            for sizes in (*(m.values() for m in marginals), counts.values())
        )
        baseline = b_pairs / max(1, counts.total() * (counts.total() - 1))
        has_support = a_pairs >= 2 * MIN_DEPENDENCE_PAIRS
        if has_support and joint_pairs / a_pairs >= MIN_DEPENDENCE > 2 * baseline:
            yield case_ids
