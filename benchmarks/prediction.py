"""Benchmark next-act prediction: accuracy, Baum-Welch speed against hmmlearn, and step latency.

python benchmarks/prediction.py [accuracy] [baum-welch] [live] [stream]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from common import FSDIALOG, decompress_split, print_table, run_process

SPLITS = {"dihana": "dev", "sgd-travel": "dev", "swda": "test"}
METHODS = ("loglinear", "ngram", "hmm")
STREAMED_DIALOGUES = 1_000_000


def measure_accuracy(directory: Path) -> None:
    def measure_row(task: str, method: str) -> list[object]:
        model = directory / "model"
        options = "--task", "predict", "--method", method, "--threads", 1
        cost = run_process(
            *FSDIALOG, "train", decompress_split(task, "train", directory), "-o", model, *options
        )
        gold = decompress_split(task, SPLITS[task], directory)
        report = json.loads(subprocess.check_output([*FSDIALOG, "evaluate", model, gold, "--json"]))
        scores = {name: score["value"] for name, score in report["scores"].items()}
        return [
            f"{task} {SPLITS[task]}",
            method,
            f"{scores['perplexity']:.3f}",
            f"{scores['accuracy']:.1f}",
            f"{scores['top_3']:.1f}",
            f"{cost.seconds:.1f}",
            f"{cost.peak_megabytes:.0f}",
            f"{model.stat().st_size / 1e6:.2f}",
        ]

    print_table(
        "The next speech act, with defaults, on one thread",
        ["Task", "Method", "Perplexity", "Top 1", "Top 3", "Training s", "Peak MB", "Model MB"],
        (measure_row(task, method) for task in SPLITS for method in METHODS),
    )


def measure_stream(directory: Path) -> None:
    """Time streaming commands on textless four-turn DIHANA excerpts written to `directory`."""
    with decompress_split("dihana", "train", directory).open() as file:
        calls = [json.loads(line)["turns"] for line in file]
    excerpts = [
        json.dumps(
            [
                {**turn, "text": "", "segments": [{"act": s["act"]} for s in turn["segments"]]}
                for turn in turns[start_index : start_index + 4]
            ]
        )
        for turns in calls
        for start_index in range(0, len(turns) - 3, 4)
    ]
    corpus, part, model = directory / "many.jsonl", directory / "part.jsonl", directory / "model"
    for path, count in (corpus, STREAMED_DIALOGUES), (part, STREAMED_DIALOGUES // 10):
        with path.open("w") as file:
            file.writelines(
                f'{{"id":{n},"turns":{excerpts[n % len(excerpts)]}}}\n' for n in range(count)
            )
    commands = [
        (
            "train",
            STREAMED_DIALOGUES,
            corpus,
            "--task",
            "predict",
            "--method",
            "ngram",
            "-o",
            model,
        ),
        ("graph", STREAMED_DIALOGUES // 10, part, "-o", directory / "flow.graphml"),
        ("predict", STREAMED_DIALOGUES // 10, model, part),
    ]
    print_table(
        "Short dialogues as a stream, with `ngram`, file to result",
        ["Command", "Dialogues", "Seconds", "Peak MB"],
        (
            [name, f"{count:,}", *(f"{n:.0f}" for n in run_process(*FSDIALOG, name, *arguments))]
            for name, count, *arguments in commands
        ),
    )


def measure_baum_welch(directory: Path) -> None:
    import numpy as np
    from hmmlearn.hmm import CategoricalHMM

    import fsdialog
    from fsdialog.automata.hmm import DiscreteHmm
    from fsdialog.prediction.training import PredictorTrainingData

    events = PredictorTrainingData.from_dialogues(
        fsdialog.read(decompress_split("swda", "train", directory)), "act"
    ).events
    symbols, count, iterations = events.label_ids + 1, len(events.labels) + 1, 3

    def measure_row(states: int) -> list[object]:
        start = time.perf_counter()
        DiscreteHmm.fit(symbols, events.offsets, count, states, 0, 1, iterations=iterations)
        fsdialog_seconds = (time.perf_counter() - start) / iterations
        peer = CategoricalHMM(
            states, n_iter=iterations, tol=-np.inf, implementation="scaling", random_state=0
        )
        start = time.perf_counter()
        peer.fit(symbols[:, None], np.diff(events.offsets))
        hmmlearn_seconds = (time.perf_counter() - start) / iterations
        return [
            states,
            f"{1000 * fsdialog_seconds:.0f}",
            f"{1000 * hmmlearn_seconds:.0f}",
            f"{hmmlearn_seconds / fsdialog_seconds:.1f}",
        ]

    print_table(
        "An iteration of Baum-Welch over Switchboard's acts, on one thread",
        ["States", "fsdialog, ms", "hmmlearn (scaling), ms", "Ratio"],
        map(measure_row, (8, 16, 48)),
    )


def measure_live_steps(directory: Path) -> None:
    import fsdialog

    def measure_row(task: str) -> list[object]:
        model = fsdialog.train(
            decompress_split(task, "train", directory), task="predict", method="ngram"
        )
        calls = [
            [(turn.speaker, segment.label) for turn in dialogue.turns for segment in turn.segments]
            for dialogue in fsdialog.read(decompress_split(task, SPLITS[task], directory))
        ]
        times = []
        for _ in range(2):
            start = time.perf_counter()
            for call in calls:
                context = model.begin()
                for speaker, label in call:
                    context.expected(speaker)
                    context = context.step(speaker, label)
            times.append(1e6 * (time.perf_counter() - start) / sum(map(len, calls)))
        return [task, *(f"{microseconds:.1f}" for microseconds in times)]

    print_table(
        "A live step and its distribution with `ngram`, in microseconds",
        ["Task", "A fresh model, new dialogues", "The same dialogues again"],
        map(measure_row, SPLITS),
    )


if __name__ == "__main__":
    parts = {
        "accuracy": measure_accuracy,
        "stream": measure_stream,
        "baum-welch": measure_baum_welch,
        "live": measure_live_steps,
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in sys.argv[1:] or parts:
            parts[name](Path(temporary_directory))
