from enum import IntEnum

from fsdialog.arrays import Array, Ints

class Smoothing(IntEnum):
    UNSMOOTHED = 0
    WITTEN_BELL = 1
    KNESER_NEY = 2

class NgramTrie:
    def __init__(self, k: int, root_suffixes: Ints) -> None: ...
    def add_sequences(self, symbols: Ints, offsets: Ints, roots: Ints, ends: bool) -> None: ...
    def estimate_arcs(
        self, symbol_count: int, smoothing: Smoothing, ends: bool
    ) -> tuple[dict[str, Array], Ints]: ...
