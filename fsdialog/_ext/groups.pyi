from collections.abc import Sequence

from fsdialog.arrays import Floats, Ints

def expand_ranges(start: Ints, stop: Ints) -> tuple[Ints, Ints]: ...
def sort_by_group(
    group_count: int, blocks: Sequence[tuple[Ints, Ints, Floats]], has_values: bool
) -> tuple[Ints, Ints, Floats | None]: ...
