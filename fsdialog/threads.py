"""A thread pool for kernels that release the GIL. Results never depend on the thread count."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from threading import Event

from fsdialog.errors import InputError
from fsdialog.memory import iterate_with_gc_paused

POLL_SECONDS = 0.1

# In a worker thread: the cancellation event of each enclosing `map_ordered` call.
_cancellations: ContextVar[tuple[Event, ...]] = ContextVar("cancellations", default=())


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or if it is None, the number of cores that this process may use."""
    if threads is None:
        return os.process_cpu_count() or 1
    if threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    return threads


def raise_if_cancelled() -> None:
    """Raise CancelledError in a worker thread whose result is no longer needed.

    Only the main thread receives KeyboardInterrupt, so a long task has to call this regularly.
    Kernels do so through ext/interrupts.pxd.
    """
    if any(event.is_set() for event in _cancellations.get()):
        raise CancelledError


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """Apply `function` to `items` on `threads` threads, and yield the results in input order.

    Reads at most `threads + 1` items ahead. If the iterator raises or is closed, the remaining
    tasks are cancelled and the threads joined.
    """
    return iterate_with_gc_paused(_map_on_threads(function, items, resolve_thread_count(threads)))


def _map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Generator[Result]:
    def run_task(item: Item) -> Result:
        raise_if_cancelled()
        return function(item)

    if thread_count == 1:
        yield from map(run_task, items)
        return
    cancellation = Event()
    events = (*_cancellations.get(), cancellation)
    with ThreadPoolExecutor(
        thread_count, initializer=_cancellations.set, initargs=(events,)
    ) as pool:
        try:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(run_task, item))
                if len(pending) > thread_count:
                    yield _wait_for_result(pending.popleft())
            yield from map(_wait_for_result, pending)
        finally:
            cancellation.set()


def _wait_for_result[Result](future: Future[Result]) -> Result:
    """Poll `future` with a timeout: on Windows, Ctrl-C does not interrupt an unbounded wait."""
    while not future.done():
        wait([future], POLL_SECONDS)
    return future.result()
