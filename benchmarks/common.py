"""Shared benchmark utilities: task files, process timing and Markdown tables."""

import lzma
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TASKS = ROOT.parent / "shared" / "tasks"
FSDIALOG = (sys.executable, "-m", "fsdialog")
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


def get_task_path(name: str, split: str) -> Path:
    """Return the path of the compressed file for task `name` and `split`."""
    path = TASKS / f"{name}.{split}.jsonl.xz"
    if not path.exists():
        sys.exit(f"{path} does not exist; the benchmarks require the task files in {TASKS}")
    return path


def decompress_split(
    name: str, split: str, directory: Path, dialogue_limit: int | None = None
) -> Path:
    """Write `split` of task `name` to `directory` as JSON Lines, up to `dialogue_limit` lines."""
    path = directory / f"{name}.{split}.jsonl"
    with lzma.open(get_task_path(name, split)) as source, path.open("wb") as target:
        target.writelines(islice(source, dialogue_limit))
    return path


class Cost(NamedTuple):
    """The wall time and peak resident memory of a process."""

    seconds: float
    peak_megabytes: float


def run_process(*command: object, stdin: Path | None = None, allows_findings: bool = False) -> Cost:
    """Run `command` and return its wall time and peak memory.

    The reported peak is at least that of the calling process. With `allows_findings`, exit status 1
    is accepted.
    """
    start = time.perf_counter()
    with (
        Path(stdin or os.devnull).open("rb") as source,
        subprocess.Popen(map(str, command), stdin=source, stdout=subprocess.DEVNULL) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if (exit_code := os.waitstatus_to_exitcode(status)) not in (0, int(allows_findings)):
        sys.exit(f"exit status {exit_code} from command: {' '.join(map(str, command))}")
    return Cost(seconds, usage.ru_maxrss * _MAXRSS_BYTES / 1e6)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table with `title` and `header`, flushing after each of `rows`."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
