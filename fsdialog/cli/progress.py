"""A progress bar on standard error, for a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

DISPLAY_DELAY_SECONDS = 0.5  # A job that ends sooner shows no bar.


@contextmanager
def open_progress_bar(description: str) -> Iterator[Callable[[float], None] | None]:
    """Yield a callback for the completed proportion, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    start_time, bar = time.monotonic(), None
    with ExitStack() as stack:

        def update_bar(proportion: float) -> None:
            nonlocal bar
            if bar is None:
                if time.monotonic() - start_time < DISPLAY_DELAY_SECONDS:
                    return
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                bar.add_task(description, total=None)
                stack.enter_context(bar)
            bar.update(bar.task_ids[0], completed=proportion, total=1 if proportion else None)

        yield update_bar
