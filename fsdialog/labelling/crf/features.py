"""The CRF's case-insensitive feature templates, each of which maps a unit to one hash key."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from msgspec import field

from fsdialog._ext import segmental_features as kernel
from fsdialog._ext.keys import build_table
from fsdialog.arrays import Ints, Keys
from fsdialog.batch.hashing import FeatureIndex
from fsdialog.batch.tokens import TokenBatch
from fsdialog.batch.units import Units
from fsdialog.batch.word_features import hash_spelling
from fsdialog.caching import cached_property
from fsdialog.labelling.crf.prosody import MISSING, extract_prosody_keys
from fsdialog.modelfile import ModelComponent, require
from fsdialog.threads import map_ordered

MAX_ROWS_PER_TEMPLATE = 60_000


class FeatureTemplate(IntEnum):
    """The text templates, whose keys ext/unit_features.pxd computes. Prosodic ones follow them."""

    WORD = 0
    BIGRAM = 1
    TRIGRAM = 2
    SUFFIX = 3
    PREFIX = 4
    PUNCTUATION = 5
    SPEAKER = 6  # The role, and whether the turn, speaker or dialogue changes on either side.
    REPETITIONS = 7  # The word's category, and which of the 3 words on each side repeat it.
    POSITION = 8  # The distances to both ends of the turn.


def extract_keys(
    batch: TokenBatch, units: Units, turn_roles: Ints, measures: Sequence[str]
) -> list[Keys]:
    """Return the keys of `units` for each text template, then for each prosodic measure."""
    tokens = batch.tokens
    keys = kernel.extract_keys(
        np.frombuffer(b"".join(map(hash_spelling, tokens.spellings)), np.uint64).reshape(-1, 3),
        tokens.spelling_ids,
        tokens.is_word.view(np.uint8),
        batch.token_categories,
        units.token_offsets,
        units.boundary_levels,
        turn_roles[units.turn_ids],
    )
    return [*keys, *extract_prosody_keys(batch, units, measures)]


class FeatureVocabulary(ModelComponent):
    """The map from feature keys to embedding rows. Each template has a consecutive range."""

    templates: tuple[FeatureIndex, ...] = field(name="slots")

    def __post_init__(self) -> None:
        require(
            len(self.templates) >= len(FeatureTemplate) and len(self),
            f"vocabulary has {len(self.templates)} templates and {len(self)} features, "
            f"expected at least {len(FeatureTemplate)} and 1",
        )

    def __len__(self) -> int:
        return sum(map(len, self.templates))

    @classmethod
    def fit(
        cls, keys: Sequence[Keys], min_counts: Sequence[int], threads: int
    ) -> FeatureVocabulary:
        """Index the keys that occur at least `min_counts[template]` times in `keys[template]`."""

        def build_index(template: int) -> FeatureIndex:
            column = keys[template]
            present = column if template < len(FeatureTemplate) else column[column != MISSING]
            return FeatureIndex.from_keys(present, min_counts[template], MAX_ROWS_PER_TEMPLATE)[0]

        return cls(templates=tuple(map_ordered(build_index, range(len(keys)), threads)))

    def get_row_offset(self, template: int) -> int:
        """Return the index of the first embedding row of `template`."""
        return sum(map(len, self.templates[:template]))

    def look_up_rows(self, keys: Sequence[Keys], extra_templates: Sequence[int] = ()) -> Ints:
        """Return each key's row [unit, column], or -1. `extra_templates` names further columns."""
        templates = [*range(len(self.templates)), *extra_templates]
        return kernel.look_up_rows(self.hash_table, keys, templates)

    @cached_property
    def hash_table(self) -> tuple[Ints, Keys]:
        """The buckets of a low-load-factor hash table over all templates, and each row's key."""
        keys = np.concatenate(
            [kernel.qualify_keys(i, index.keys) for i, index in enumerate(self.templates)]
        )
        return build_table(keys, 4 * len(keys)), keys
