"""Read each public corpus in its original format, then train and score the default labeller.

    python benchmarks/corpora.py [CORPUS...] [--dialogues N]

Every tenth dialogue is held out (of two, the second). A count that differs from the published
one aborts the run.
"""

import argparse
import logging
import sys
import tarfile
import tempfile
import time
from itertools import islice
from pathlib import Path

from common import ROOT, print_table

import fsdialog
from fsdialog import Dialogue
from fsdialog.api.evaluate import evaluate

DIRECTORY = ROOT.parent / "shared" / "corpora"
CORPORA = {  # The archive, the path within it, and the published counts.
    "DIHANA": (None, "dihana/train.csv", {"dialogues": 723, "segments": 19_063}),
    "Switchboard": ("swda", "swda", {"dialogues": 1155, "acts": 42}),
    "MRDA": ("mrda", "mrda", {"dialogues": 75}),
    "MapTask": ("maptask", "maptask", {"dialogues": 128}),
    "AMI": ("ami", "ami", {"dialogues": 139, "pairs": 27_046}),
    "SGD": ("sgd-sample", "sgd", {}),
    "DSTC2": ("dstc2-sample", "dstc2", {"dialogues": 400}),
    "NewEngland": ("formats", "formats/cha-newengland", {"dialogues": 2}),
}
SCORES = {"dser": "DSER", "der": "DER", "turns_correct": "Turns correct", "f1": "F1"}


def unpack_corpus(archive: str | None, path: str, directory: Path) -> Path:
    if archive is None:
        return DIRECTORY / path
    with tarfile.open(DIRECTORY / f"{archive}.tar.xz") as tar:
        tar.extractall(directory, filter="data")
    return directory / path


def count_records(dialogues: list[Dialogue]) -> dict[str, int]:
    segments = [s for dialogue in dialogues for turn in dialogue.turns for s in turn.segments]
    return {
        "dialogues": len(dialogues),
        "segments": len(segments),
        "acts": len({segment.act for segment in segments} - {None}),
        "pairs": sum(len((d.extra or {}).get("adjacency_pairs", ())) for d in dialogues),
    }


def measure_corpus(name: str, limit: int | None) -> list[str]:
    archive, path, published = CORPORA[name]
    with tempfile.TemporaryDirectory() as directory:
        corpus = unpack_corpus(archive, path, Path(directory))
        started = time.perf_counter()
        dialogues = list(islice(fsdialog.read(corpus), limit))
    read_finished = time.perf_counter()
    counts = count_records(dialogues)
    if limit is None and not published.items() <= counts.items():
        sys.exit(f"{name}: record counts are {counts}, expected the published {published}")

    held_out = dialogues[1::10]
    training_started = time.perf_counter()
    model = fsdialog.train([d for index, d in enumerate(dialogues) if index % 10 != 1])
    training_finished = time.perf_counter()
    scores = evaluate(model, held_out).scores
    return [
        name,
        *(f"{counts[key]:,}" for key in ("dialogues", "segments", "acts")),
        f"{read_finished - started:.1f}",
        f"{training_finished - training_started:.1f}",
        *(f"{scores[score].value:.1f}" if score in scores else "" for score in SCORES),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CORPUS", help=", ".join(CORPORA))
    parser.add_argument("--dialogues", type=int, help="use only the first N of each corpus")
    arguments = parser.parse_args()
    if not DIRECTORY.exists():
        sys.exit(f"{DIRECTORY} does not exist; this benchmark requires the public corpora there")
    logging.disable(logging.WARNING)
    header = ["Corpus", "Dialogues", "Segments", "Acts", "Read, s", "Train, s", *SCORES.values()]
    rows = (measure_corpus(name, arguments.dialogues) for name in arguments.names or CORPORA)
    print_table("Public corpora, with defaults", header, rows)


if __name__ == "__main__":
    main()
