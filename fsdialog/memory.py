"""Suspension of the cyclic garbage collector, which would repeatedly scan a growing corpus."""

import gc
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from threading import RLock
from typing import Any

PAUSED_THRESHOLD = 1_000_000  # Finite, because a caller's objects may form reference cycles.
_SENTINEL: Any = object()

_lock = RLock()
_saved_thresholds: list[int] = []  # A stack with one entry for each active pause, in any thread.


@contextmanager
def pause_gc() -> Generator[None]:
    """Raise the collector's threshold to PAUSED_THRESHOLD, as a context manager or decorator.

    Pauses may nest, and overlap across threads. The last to exit restores the original threshold.
    """
    with _lock:
        threshold = gc.get_threshold()[0]
        _saved_thresholds.append(threshold)
        gc.set_threshold(threshold and max(threshold, PAUSED_THRESHOLD))
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(_saved_thresholds.pop())


def iterate_with_gc_paused[Item](items: Generator[Item]) -> Iterator[Item]:
    """Yield from `items`, with the collector paused only while the generator runs."""
    with closing(items):
        while True:
            # A nested pause would cost as much as parsing a short dialogue.
            with nullcontext() if _saved_thresholds else pause_gc():
                item = next(items, _SENTINEL)
            if item is _SENTINEL:
                return
            yield item
