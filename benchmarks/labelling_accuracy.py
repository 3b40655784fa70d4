"""Measure the accuracy of every labelling method and baseline system with default options.

    python benchmarks/labelling_accuracy.py [SECTION...] [--systems NAME...] [--dialogues N]

The baselines take about half an hour on the two Switchboard tasks; `--systems` can exclude them.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import labelling_crfsuite
import labelling_svm
import msgspec
import numpy as np
from common import get_task_path, print_table

import fsdialog
from fsdialog import Dialogue
from fsdialog.api.evaluate import evaluate, score
from fsdialog.corpus.views import hide_labels
from fsdialog.evaluation.labelling_report import LabellingReport
from fsdialog.methods import METHODS

Figures = dict[str, float | None]

TEST_SPLITS = {"dihana": "dev", "swda": "test", "swda-plain": "test", "sgd-travel": "dev"}
PEERS = {
    "dihana": ("crfsuite-lbfgs", "crfsuite-ap", "svm"),
    "swda": ("crfsuite-l2sgd", "crfsuite-ap", "svm"),
    "swda-plain": ("crfsuite-l2sgd", "crfsuite-ap", "svm"),
    "sgd-travel": ("svm",),
}
WITHOUT_SPANS = "sgd-travel"
LOW_RESOURCE_TASKS, LOW_RESOURCE_SIZES = ("dihana", "sgd-travel"), (20, 100)
COLUMNS = {
    "dser": "DSER",
    "der": "DER",
    "plain": "DER on swda-plain",
    "given": "Accuracy, boundaries given",
    "turns_correct": "Turns correct",
    "turns_minor": "Minor",
    "turns_major": "Major",
    "f1": "F1",
    "segments": "Segments, % of reference",
    "calibration": "Calibration error",
    "auroc": "AUROC",
    "fifth": "Wrong turns in least confident fifth",
    "megabytes": "Model, MB",
}
DIGITS = {"calibration": 3, "auroc": 3, "megabytes": 2}


@cache
def read_split(task: str, split: str) -> list[Dialogue]:
    return list(fsdialog.read(get_task_path(task, split)))


def read_test_split(task: str) -> list[Dialogue]:
    return read_split(task, TEST_SPLITS[task])


def extract_figures(report: LabellingReport) -> Figures:
    figures: Figures = {name: estimate.value for name, estimate in report.scores.items()}
    if "der" in figures:
        counts = report.counts
        figures["segments"] = 100 * counts.predicted_segments / counts.reference_segments
    if confidence := report.confidence:
        figures["calibration"] = confidence.calibration_error
        figures["auroc"] = confidence.auroc
        figures["fifth"] = confidence.wrong_turns_in_least_confident_fifth
    return figures


def measure_fsdialog(method: str, task: str, train: list[Dialogue]) -> Figures:
    model = fsdialog.train(train, method=method)
    figures = extract_figures(evaluate(model, read_test_split(task)))
    if task != WITHOUT_SPANS:
        given_span_report = evaluate(model, read_test_split(task), given_boundaries=True)
        figures["given"] = given_span_report.scores["accuracy"].value
    if task == "swda":
        figures["plain"] = evaluate(model, read_test_split("swda-plain")).scores["der"].value
    return figures | {"megabytes": len(model.to_bytes()) / 1e6}


def measure_crfsuite(algorithm: str, task: str, train: list[Dialogue]) -> Figures:
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory) / "model"
        labelling_crfsuite.train_model(map(msgspec.to_builtins, train), model, algorithm)

        def score_model(gold: list[Dialogue]) -> Figures:
            raw = [msgspec.to_builtins(hide_labels(dialogue)) for dialogue in gold]
            labelled = list(labelling_crfsuite.label_dialogues(model, raw))
            return extract_figures(score(msgspec.convert(labelled, list[Dialogue]), gold))

        figures = score_model(read_test_split(task))
        if task == "swda":
            figures["plain"] = score_model(read_test_split("swda-plain"))["der"]
        return figures | {"megabytes": model.stat().st_size / 1e6}


def measure_svm(task: str, train: list[Dialogue]) -> Figures:
    gold = read_test_split(task)
    inputs = [hide_labels(dialogue, keep_boundaries=True) for dialogue in gold]
    if task == WITHOUT_SPANS:
        return extract_figures(score(labelling_svm.label_turns(train, inputs), gold))
    report = score(labelling_svm.label_segments(train, inputs), gold)
    return {"given": 100 - report.scores["der"].value}


def measure_system(system: str, task: str, train: list[Dialogue]) -> Figures:
    if system == "svm":
        return measure_svm(task, train)
    if system.startswith("crfsuite-"):
        return measure_crfsuite(system.removeprefix("crfsuite-"), task, train)
    return measure_fsdialog(system, task, train)


def compare_systems(
    title: str, task: str, training_sets: list[list[Dialogue]], selected_systems: list[str] | None
) -> None:
    """Print the scores of `selected_systems` on `task`, averaged over `training_sets`."""
    results, error_messages = {}, []
    for system in (*METHODS["label"], *PEERS[task]):
        if selected_systems is None or system in selected_systems:
            try:
                results[system] = [measure_system(system, task, train) for train in training_sets]
            except fsdialog.InputError as error:
                error_messages.append(f"\n{system} refuses this task: {error}")
    column_names = [name for name in COLUMNS if any(name in runs[0] for runs in results.values())]

    def format_means(runs: list[Figures]) -> Iterator[str]:
        for name in column_names:
            values = [run[name] for run in runs if run.get(name) is not None]
            yield f"{np.mean(values):.{DIGITS.get(name, 1)}f}" if values else ""

    rows = [(system, *format_means(runs)) for system, runs in results.items()]
    print_table(title, ("System", *map(COLUMNS.get, column_names)), rows)
    print(*error_messages, sep="\n", flush=True)


def sample_dialogues(dialogues: list[Dialogue], size: int, seed: int) -> list[Dialogue]:
    return [dialogues[n] for n in np.random.default_rng(seed).permutation(len(dialogues))[:size]]


def main() -> None:
    sections = [*TEST_SPLITS, "few"]
    systems = [*METHODS["label"], *sorted({peer for peers in PEERS.values() for peer in peers})]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(sections)}")
    parser.add_argument("--systems", nargs="+", choices=systems, help="default: all")
    parser.add_argument("--dialogues", type=int, help="train on only the first N of a whole task")
    parser.add_argument("--draws", type=int, default=5, help="training sets of each size in few")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"unknown section {min(unknown)!r}; choose from {', '.join(sections)}")

    for section in arguments.sections or sections:
        if section != "few":
            train = read_split(section, "train")[: arguments.dialogues]
            title = f"{section} {TEST_SPLITS[section]}, trained on {len(train):,} dialogues"
            compare_systems(title, section, [train], arguments.systems)
            continue
        for task in LOW_RESOURCE_TASKS:
            for size in LOW_RESOURCE_SIZES:
                training_sets = [
                    sample_dialogues(read_split(task, "train"), size, n)
                    for n in range(arguments.draws)
                ]
                title = (
                    f"{task} {TEST_SPLITS[task]}, "
                    f"mean of {len(training_sets)} draws of {size} dialogues"
                )
                compare_systems(title, task, training_sets, arguments.systems)


if __name__ == "__main__":
    main()
