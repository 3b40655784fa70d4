"""Array type aliases, and functions for ragged arrays stored as flat values plus offsets."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fsdialog._ext import groups

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Keys = NDArray[np.uint64]


def collect_ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int32)


def convert_to_ints(values: ArrayLike) -> Ints:
    """Return `values` as a C-contiguous int32 array, copying only if necessary."""
    return np.ascontiguousarray(values, np.int32)


def compute_offsets(lengths: ArrayLike) -> Ints:
    """Return the prefix sums of `lengths`, from 0. Group g is `offsets[g]:offsets[g + 1]`."""
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int32)
    offsets[1:] = lengths.cumsum()
    return offsets


def compute_group_ids(offsets: Ints) -> Ints:
    """Return the group id of each element of the flat array that `offsets` partitions."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


def find_indices(mask: Array) -> Ints:
    return mask.ravel().nonzero()[0].astype(np.int32)


def fill_ranges(length: int, starts: Ints, stops: Ints, values: Ints) -> Ints:
    """Return an array of `length` with `values[i]` at `starts[i]:stops[i]`, and -1 elsewhere.

    The ranges must be non-empty and disjoint.
    """
    deltas = np.zeros(length + 1, np.int32)
    deltas[starts] += values + 1
    deltas[stops] -= values + 1
    return np.cumsum(deltas[:-1], dtype=np.int32) - 1


def allocate_aligned_zeros(*shape: int) -> Floats:
    """Return float32 zeros of `shape`, aligned to a 64-byte cache line for SIMD loads."""
    size, floats_per_line = math.prod(shape), 16
    buffer = np.zeros(size + floats_per_line, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % floats_per_line
    return buffer[start : start + size].reshape(shape)


def expand_ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Concatenate the ranges `starts[i]:stops[i]`. Return each element's `i`, and its value."""
    return groups.expand_ranges(convert_to_ints(starts), convert_to_ints(stops))
