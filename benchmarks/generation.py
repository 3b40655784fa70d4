"""Compare the default generator with the 2002 method: scores, model-judged verdicts and speed.

    python benchmarks/generation.py [--dialogues N]
    python benchmarks/generation.py --read TASK SYSTEM

`--read` prints the dialogues that are rated in generation_judged.toml.
"""

import argparse
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path

from common import FSDIALOG, ROOT, get_task_path, print_table, run_process

import fsdialog
from fsdialog.evaluation.generation import GenerationScores
from fsdialog.modelfile import Model

CATEGORIES = {"sgd-travel": None, "dihana": ROOT / "corpora" / "rail" / "categories-es.txt"}
SYSTEMS = {"scenario": {}, **{f"mgti-{k}": {"method": "mgti", "k": k} for k in (2, 3, 4)}}
JUDGED = tomllib.loads(Path(__file__).with_name("generation_judged.toml").read_text("utf-8"))
COLUMNS = {
    "Echoes a dialogue": "echoes",
    "Contradicted, %": "contradictions",
    "Asks again, %": "asks_again",
    "Mixes cases, %": "mixes",
    "Labels copied, %": "labels_copied",
    "From one source, %": "from_one_source",
    "Variety, %": "variety",
    "Turns": "turns",
}


@cache
def train_generator(task: str, system: str) -> Model:
    corpus = get_task_path(task, "train")
    return fsdialog.train(corpus, task="generate", categories=CATEGORIES[task], **SYSTEMS[system])


def format_scores(scores: GenerationScores) -> list[str]:
    values = [getattr(scores, name) for name in COLUMNS.values()]
    return ["-" if value is None else f"{value:.1f}" for value in values]


def compute_score_rows(task: str) -> Iterator[list[str]]:
    for system in SYSTEMS:
        report = fsdialog.evaluate(train_generator(task, system), get_task_path(task, "dev"))
        yield [system, *format_scores(report.synthetic), f"{report.auc:.2f}"]
    yield ["real, held out", *format_scores(report.real), ""]


def generate_transcript(task: str, system: str) -> str:
    dialogues = fsdialog.generate(
        train_generator(task, system), JUDGED["dialogues"], seed=JUDGED["seed"]
    )
    return "".join(
        f"# {index}\n" + "".join(f"{turn.speaker}: {turn.text}\n" for turn in dialogue.turns)
        for index, dialogue in enumerate(dialogues, 1)
    )


def compute_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:12]


def compute_verdict_rows() -> Iterator[list[object]]:
    for task in CATEGORIES:
        for system in SYSTEMS:
            record = JUDGED[task][system]
            counts = Counter(record["verdicts"])
            is_current = record["digest"] == compute_digest(generate_transcript(task, system))
            yield [task, system, counts[2], counts[1], counts[0], "yes" if is_current else "NO"]


def measure_speed_rows(count: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as directory:
        model, output = Path(directory) / "model.fsd", Path(directory) / "made.jsonl"
        for task in CATEGORIES:
            costs = {}
            for system in ("mgti-4", "scenario"):
                train_generator(task, system).save(model)
                costs[system] = run_process(*FSDIALOG, "generate", model, "-n", count, "-o", output)
                seconds, ratio = (
                    costs[system].seconds,
                    costs["mgti-4"].seconds / costs[system].seconds,
                )
                yield [task, system, f"{count / seconds:,.0f}", f"{ratio:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialogues", type=int, default=100_000, help="how many to time")
    parser.add_argument("--read", nargs=2, metavar=("TASK", "SYSTEM"))
    arguments = parser.parse_args()
    if arguments.read:
        text = generate_transcript(*arguments.read)
        print(f"{text}digest: {compute_digest(text)}")
        return
    for task in CATEGORIES:
        print_table(
            f"Generation on {task} dev", ["System", *COLUMNS, "AUC"], compute_score_rows(task)
        )
    print_table(
        f"Model-judged: {JUDGED['dialogues']} dialogues of each, seed {JUDGED['seed']}",
        ["Task", "System", "Correct", "Strange", "Incorrect", "Same dialogues today"],
        compute_verdict_rows(),
    )
    print_table(
        f"Whole process, {arguments.dialogues:,} dialogues to a file",
        ["Task", "System", "Dialogues/s", "Times mgti's speed"],
        measure_speed_rows(arguments.dialogues),
    )


if __name__ == "__main__":
    main()
