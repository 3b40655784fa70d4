"""Compare the three multidimensional labelling strategies with the majority baseline.

Switchboard's labels are derived by rule from its markup. The default strategy trains on all its
training conversations, and the comparison on every eighth. DialogBank's labels are manual.
"""

import logging
import sys
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from common import ROOT, get_task_path, print_table

import fsdialog
from fsdialog.corpus import Dialogue
from fsdialog.corpus.views import hide_labels
from fsdialog.evaluation.dimensions import MultidimensionalScores
from fsdialog.methods import STRATEGIES

CORPORA = ROOT.parent / "shared" / "corpora"
COMPARISON_STRIDE = 8
Split = tuple[list[Dialogue], list[Dialogue]]


def unpack_corpus(name: str, directory: str) -> Path:
    archive = CORPORA / f"{name}.tar.xz"
    if not archive.exists():
        sys.exit(f"{archive} does not exist; this benchmark requires the {name} corpus archive")
    with tarfile.open(archive) as files:
        files.extractall(Path(directory, name), filter="data")
    return Path(directory, name)


def split_switchboard(directory: str) -> Split:
    """Extract swda into `directory` and return the train and test calls with disfluency markup."""
    calls = fsdialog.read(unpack_corpus("swda", directory), format="swda-dimensions")
    corpus = [call for call in calls if any(turn.segments for turn in call.turns)]
    train, test = (
        {str(d.id).removeprefix("sw") for d in fsdialog.read(get_task_path("swda", split))}
        for split in ("train", "test")
    )
    return [d for d in corpus if d.id in train], [d for d in corpus if d.id in test]


def split_dialogbank(directory: str) -> list[Split]:
    """Extract DialogBank into `directory` and return its leave-one-out splits.

    Two spreadsheets that duplicate a DiAML file are excluded.
    """
    files = sorted(f for f in unpack_corpus("dialogbank", directory).rglob("*") if f.is_file())
    selected = [f for f in files if f.suffix in (".diaml", ".xlsx") and "_DiAML-" not in f.name]
    corpus = list(fsdialog.read(selected))
    return [([d for d in corpus if d is not held_out], [held_out]) for held_out in corpus]


def measure_strategy(
    splits: Sequence[Split], strategy: str
) -> tuple[MultidimensionalScores, float]:
    """Return the pooled test scores of `strategy` over `splits`, and the training seconds."""
    labelled, seconds = [], 0.0
    for train, test in splits:
        start = time.perf_counter()
        model = fsdialog.train(train, strategy=strategy)
        seconds += time.perf_counter() - start
        labelled += fsdialog.label(model, map(hide_labels, test))
    dimension_scores = fsdialog.score(labelled, [d for _, test in splits for d in test]).dimensions
    assert dimension_scores is not None
    return dimension_scores, seconds


def print_scores(title: str, splits: Sequence[Split], strategies: Sequence[str]) -> None:
    results = {strategy: measure_strategy(splits, strategy) for strategy in strategies}
    tables = [
        {**dimension_scores.each, "all": dimension_scores.overall}
        for dimension_scores, _ in results.values()
    ]
    rows: list[list[object]] = [
        [
            name,
            f"{scores.reference_segments:,}",
            scores.scores["word_baseline"].format_cells()[0],
            *(t[name].scores[n].format_cells()[0] for n in ("word_accuracy", "f1") for t in tables),
        ]
        for name, scores in tables[0].items()
        if scores.reference_segments
    ]
    times = [f"{seconds:.1f}" for _, seconds in results.values()]
    rows.append(["training, seconds", "", "", *[""] * len(times), *times])
    columns = [f"{score}, {name}" for score in ("Word accuracy", "Segment F1") for name in results]
    print_table(title, ["Dimension", "Segments", "Word accuracy, majority", *columns], rows)


def main() -> None:
    logging.disable()
    with TemporaryDirectory() as directory:
        print_scores(
            "DialogBank, leaving one dialogue out", split_dialogbank(directory), STRATEGIES
        )
        train, test = split_switchboard(directory)
    for part, strategies in (train[::COMPARISON_STRIDE], STRATEGIES), (train, STRATEGIES[:1]):
        title = f"Switchboard, rule-derived: {len(part):,} training and {len(test)} test calls"
        print_scores(title, [(part, test)], strategies)


if __name__ == "__main__":
    main()
