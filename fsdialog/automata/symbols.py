"""Integer ids for symbols. Every automaton reserves the ids END and UNKNOWN."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count, repeat

from fsdialog.arrays import Ints, collect_ints

END = 0  # The end of a sequence.
UNKNOWN = 1  # Any symbol that is not in the table.
FIRST_SYMBOL = 2


class SymbolTable[Symbol: Hashable]:
    """A mapping from hashable symbols to ids, from FIRST_SYMBOL up, in order of first occurrence.

    A model stores `table.symbols`, from which the constructor rebuilds the table.
    """

    def __init__(self, symbols: Iterable[Symbol] = ()) -> None:
        self._ids: dict[Symbol, int] = defaultdict(count(FIRST_SYMBOL).__next__)
        self.add_symbols(symbols)

    def __len__(self) -> int:
        """Return the number of ids, including END and UNKNOWN."""
        return FIRST_SYMBOL + len(self._ids)

    def __reduce__(self) -> tuple[type, tuple[tuple[Symbol, ...]]]:
        return SymbolTable, (self.symbols,)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The symbols in order of id: id `n` is `symbols[n - FIRST_SYMBOL]`."""
        return tuple(self._ids)

    def add_symbols(self, symbols: Iterable[Symbol]) -> Ints:
        """Return the id of each of `symbols`, assigning ids to new ones."""
        return collect_ints(map(self._ids.__getitem__, symbols))

    def get_ids(self, symbols: Iterable[Symbol]) -> Ints:
        """Return the id of each of `symbols`, or UNKNOWN if it is not in the table."""
        return collect_ints(map(self._ids.get, symbols, repeat(UNKNOWN)))

    def get_id(self, symbol: Symbol) -> int:
        return self._ids.get(symbol, UNKNOWN)
