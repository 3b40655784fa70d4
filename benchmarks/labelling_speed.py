"""Compare the process time and memory of `train` and `label` with CRFsuite on Switchboard.

    python benchmarks/labelling_speed.py [--methods NAME...] [--dialogues N] [--repeats N]

Both sides read and write plain JSON Lines. Labelling takes the training split's raw text. The
peer is CRFsuite's averaged perceptron, which has one thread and takes about five minutes.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import FSDIALOG, Cost, decompress_split, print_table, run_process
from labelling_crfsuite import TOKEN

from fsdialog.methods import METHODS

Job = tuple[object, ...]
Row = tuple[str, ...]

PEER = (sys.executable, Path(__file__).with_name("labelling_crfsuite.py"))
HEADER = ("System", "Threads", "Seconds", "Tokens/s", "Times the peer's speed", "Peak memory, MB")


def write_unlabelled_corpus(labelled: Path, raw: Path) -> int:
    """Copy `labelled` to `raw` without annotation, and return the baseline's token count."""
    tokens = 0
    with labelled.open(encoding="utf-8") as lines, raw.open("w", encoding="utf-8") as output:
        for dialogue in map(json.loads, lines):
            turns = [{"speaker": t["speaker"], "text": t["text"]} for t in dialogue["turns"]]
            tokens += sum(len(TOKEN.findall(turn["text"])) for turn in turns)
            output.write(json.dumps({"id": dialogue["id"], "turns": turns}) + "\n")
    return tokens


def measure_median_cost(repeats: int, *command: object) -> Cost:
    return sorted(run_process(*command) for _ in range(repeats))[repeats // 2]


def compare_speeds(
    peer_job: Job | None, jobs: dict[str, Job], tokens: int, repeats: int
) -> Iterator[Row]:
    """Yield timing rows for `peer_job`, then for `jobs` with all cores and with one thread."""
    peer = measure_median_cost(repeats, *PEER, *peer_job) if peer_job else None

    def format_row(system: str, threads: str, cost: Cost) -> Row:
        ratio = f"{peer.seconds / cost.seconds:.1f}" if peer else ""
        speed = f"{cost.seconds:.2f}", f"{tokens / cost.seconds:,.0f}", ratio
        return system, threads, *speed, f"{cost.peak_megabytes:.0f}"

    if peer:
        yield format_row("crfsuite", "1", peer)
    for method, job in jobs.items():
        yield format_row(method, "all", measure_median_cost(repeats, *FSDIALOG, *job))
        yield format_row(method, "1", measure_median_cost(repeats, *FSDIALOG, *job, "--threads", 1))


def main() -> None:
    methods = list(METHODS["label"])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--dialogues", type=int, help="use only the first N")
    parser.add_argument("--repeats", type=int, default=1, help="report the median of N runs")
    parser.add_argument("--no-peer", action="store_true", help="run only fsdialog")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        corpus = decompress_split("swda", "train", directory, arguments.dialogues)
        raw, out = directory / "raw.jsonl", directory / "out.jsonl"
        tokens = write_unlabelled_corpus(corpus, raw)

        peer_model = directory / "crfsuite"
        models = {method: directory / method for method in arguments.methods}
        training = {m: ("train", corpus, "--method", m, "-o", path) for m, path in models.items()}
        labelling = {m: ("label", path, raw, "-o", out) for m, path in models.items()}
        for title, peer_job, jobs in (
            ("Training", ("train", corpus, peer_model), training),
            ("Labelling", ("label", peer_model, raw, out), labelling),
        ):
            rows = compare_speeds(
                None if arguments.no_peer else peer_job, jobs, tokens, arguments.repeats
            )
            print_table(f"{title}: {tokens:,} tokens of swda, {os.cpu_count()} cores", HEADER, rows)
        files = [path for path in (peer_model, *models.values()) if path.exists()]
        sizes = [(path.name, f"{path.stat().st_size / 1e6:.1f}") for path in files]
        print_table("Model files", ("System", "MB"), sizes)


if __name__ == "__main__":
    main()
