"""Features as 64-bit hash keys, and the index that maps keys to rows of a weight matrix."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from fsdialog._ext import keys as kernel
from fsdialog.arrays import Array, Ints, Keys
from fsdialog.caching import cached_property
from fsdialog.modelfile import ModelComponent, check_array


@lru_cache(maxsize=1 << 17)
def hash_string(text: str) -> int:
    """Return a 64-bit hash of `text` that is the same in every process and release."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


def hash_strings(texts: Iterable[str]) -> Keys:
    return np.fromiter(map(hash_string, texts), np.uint64)


def combine_hashes(first: Array | int, *others: Array | int) -> Keys:
    """Return the hash of each row of the columns `first` and `others`. Scalars are broadcast."""
    columns = map(np.ascontiguousarray, (first, *others))
    return kernel.combine_keys(*[column.astype(np.uint64, copy=False) for column in columns])


def hash_features(name: str, *columns: Array | int) -> Keys:
    """Return the keys of the feature template `name`, which stored models depend on."""
    return combine_hashes(hash_string(name), *columns)


class FeatureIndex(ModelComponent):
    """A hash table that maps `keys[i]` to row `i` of a weight matrix."""

    keys: Keys

    def __post_init__(self) -> None:
        check_array("feature keys", self.keys, np.uint64, (None,))

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def from_keys(
        cls, keys: Keys, min_count: int = 1, max_rows: int | None = None
    ) -> tuple[FeatureIndex, Ints]:
        """Index the `max_rows` most frequent `keys` that occur at least `min_count` times.

        Returns the index, and the row of each of `keys`, or -1.
        """
        index, [rows] = cls.from_key_groups([keys], min_count, max_rows)
        return index, rows

    @classmethod
    def from_key_groups(
        cls, groups: Iterable[Keys], min_count: int = 1, max_rows: int | None = None
    ) -> tuple[FeatureIndex, list[Ints]]:
        """Apply `from_keys` to `groups`, without allocating their concatenation."""
        group_keys, group_ids = zip(*map(kernel.intern_keys, groups), strict=True)
        distinct, ids = kernel.intern_keys(np.concatenate(group_keys))
        counts = np.bincount(ids, np.concatenate([*map(np.bincount, group_ids)]))
        frequent = np.flatnonzero(counts >= min_count)
        selected = frequent[np.argsort(-counts[frequent], kind="stable")[:max_rows]]
        rows = np.full(len(distinct), -1, np.int32)
        rows[selected] = np.arange(len(selected))
        mappings = np.split(rows[ids], np.cumsum([*map(len, group_keys[:-1])], dtype=int))
        for mapping, local_ids in zip(mappings, group_ids, strict=True):
            local_ids[:] = mapping[local_ids]
        return cls(keys=distinct[selected]), list(group_ids)

    def look_up_rows(self, keys: Keys) -> Ints:
        """Return the row of each of `keys`, or -1 if it is not indexed."""
        return kernel.look_up_keys(self._slots, self.keys, keys)

    @cached_property
    def _slots(self) -> Ints:
        return kernel.build_table(self.keys)
