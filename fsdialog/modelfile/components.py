"""The base class of all stored model components, and checks of their invariants."""

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from fsdialog.arrays import Array


class ModelComponent(msgspec.Struct, kw_only=True, eq=False, dict=True, forbid_unknown_fields=True):
    """An immutable model component. Derived values are `cached_property`s, and are not stored.

    Field names are keys of the model file: see `fsdialog.modelfile.migrations` before changing one.
    """


def require(condition: object, message: str) -> None:
    """Raise ValueError(`message`) if `condition`, a `__post_init__` invariant, is false."""
    if not condition:
        raise ValueError(message)


def check_array(
    name: str,
    array: Array,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    value_range: range | None = None,
) -> None:
    """Check the `dtype` and `shape` (None is any length) of `array`, and that it is C-contiguous.

    Its values must be in `value_range`, if that is given, and otherwise finite.
    """
    require(array.dtype == dtype, f"{name} has dtype {array.dtype}, expected {np.dtype(dtype)}")
    require(
        array.flags.c_contiguous,
        f"{name} has strides {array.strides}, expected a C-contiguous array",
    )
    require(
        array.ndim == len(shape)
        and all(size in (None, actual) for size, actual in zip(shape, array.shape, strict=True)),
        f"{name} has shape {array.shape}, expected {shape}",
    )
    if array.size and value_range is not None:
        low, high = array.min(), array.max()
        message = f"{name} has values from {low} to {high}, expected all in {value_range}"
        require(value_range.start <= low <= high < value_range.stop, message)
    elif array.dtype.kind == "f":
        require(
            np.isfinite(array).all(), f"{name} contains NaN or infinity, expected finite values"
        )


def check_offsets(name: str, offsets: Array, group_count: int | None, item_count: int) -> None:
    """Check that `offsets` partitions `range(item_count)` into `group_count` consecutive ranges."""
    check_array(name, offsets, np.int32, (None if group_count is None else group_count + 1,))
    require(
        len(offsets)
        and offsets[0] == 0
        and offsets[-1] == item_count
        and (np.diff(offsets) >= 0).all(),
        f"{name} runs from {offsets[:1].tolist()} to {offsets[-1:].tolist()}, "
        f"expected non-decreasing offsets from 0 to {item_count}",
    )
