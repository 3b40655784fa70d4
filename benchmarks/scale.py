"""Measure the wall time and peak memory of each process as the input size increases.

    python benchmarks/scale.py [SECTION...] [--share FRACTION] [--streams NAME...]

`--share 0.05` multiplies every input size by 0.05. To keep a run short, only convert,
stats and label get the million dialogues; `million --streams graph ngram predict` runs the others.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from common import FSDIALOG, Cost, decompress_split, print_table, run_process

SWDA_DIALOGUES = 1115
MILLION, LONG_TURN_WORDS, LONG_DIALOGUE_TURNS = 1_000_000, 50_000, 100_000
SHORT_TURN_CHARACTERS = 30

Record = dict[str, Any]


def run_command(*arguments: object) -> Cost:
    return run_process(*FSDIALOG, *arguments)


def save_records(path: Path, records: Iterable[Record]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def read_records(path: Path) -> Iterator[Record]:
    with path.open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def remove_labels(record: Record) -> Record:
    turns = [{"speaker": turn["speaker"], "text": turn["text"]} for turn in record["turns"]]
    return {"id": record["id"], "turns": turns}


def compare_costs(name: str, small: Cost, large: Cost) -> list[str]:
    times = small.seconds, large.seconds
    memories = small.peak_megabytes, large.peak_megabytes
    return [
        name,
        *(f"{seconds:.1f}" for seconds in times),
        f"{times[1] / times[0]:.1f}",
        *(f"{megabytes:.0f}" for megabytes in memories),
        f"{memories[1] / memories[0]:.2f}",
    ]


def format_header(small: str, large: str) -> list[str]:
    return [
        "Command",
        f"{small}, s",
        f"{large}, s",
        "Ratio",
        f"{small}, MB",
        f"{large}, MB",
        "Ratio",
    ]


def measure_growth(directory: Path, size_factor: float) -> None:
    train = decompress_split("swda", "train", directory, round(SWDA_DIALOGUES * size_factor))
    model = directory / "swda.model"
    run_command("train", train, "-o", model)
    costs = []
    for times in (1, 10):
        copies = (remove_labels(record) for _ in range(times) for record in read_records(train))
        costs.append(
            run_command(
                "label", model, save_records(directory / "raw.jsonl", copies), "-o", os.devnull
            )
        )
    print_table(
        "Ten times Switchboard",
        format_header("Once", "Ten times"),
        [compare_costs("label", *costs)],
    )


def prepare_dihana(directory: Path) -> tuple[list[Record], Path, Path]:
    """Return DIHANA's turns and the paths of a labeller and a predictor trained in `directory`."""
    train = decompress_split("dihana", "train", directory)
    labeller, predictor = directory / "label.model", directory / "predict.model"
    run_command("train", train, "-o", labeller)
    run_command("train", train, "--task", "predict", "-o", predictor)
    return [turn for record in read_records(train) for turn in record["turns"]], labeller, predictor


def list_commands(corpus: Path, labeller: Path, predictor: Path) -> dict[str, list[object]]:
    """Return the argument list of each streaming command on `corpus`, by command name."""
    model = corpus.with_suffix(".model")
    return {
        "convert": ["convert", corpus],
        "stats": ["stats", corpus],
        "graph": ["graph", corpus],
        "ngram": ["train", corpus, "--task", "predict", "--method", "ngram", "-o", model],
        "label": ["label", labeller, corpus, "--overwrite"],
        "predict": ["predict", predictor, corpus],
    }


def measure_many_dialogues(directory: Path, size_factor: float, streams: list[str]) -> None:
    turns, *models = prepare_dihana(directory)
    short = cycle(turn for turn in turns if len(turn["text"]) <= SHORT_TURN_CHARACTERS)
    sizes = round(MILLION * size_factor / 10), round(MILLION * size_factor)
    plans = []
    for size in sizes:
        records = ({"id": index, "turns": list(islice(short, 2))} for index in range(size))
        plans.append(list_commands(save_records(directory / f"{size}.jsonl", records), *models))
    rows = (compare_costs(name, *(run_command(*plan[name]) for plan in plans)) for name in streams)
    print_table(
        "Dialogues of two short turns", format_header(*(f"{size:,}" for size in sizes)), rows
    )


def join_turns(turns: list[Record], word_count: int) -> Record:
    """Concatenate `turns` and their segments into one turn of at least `word_count` words."""
    text, segments = "", []
    for turn in turns:
        for segment in turn.get("segments", ()):
            segments.append({**segment, "span": [offset + len(text) for offset in segment["span"]]})
        text += turn["text"] + " "
        word_count -= len(turn["text"].split())
        if word_count <= 0:
            break
    return {"speaker": "U", "text": text, "segments": segments}


def measure_extremes(directory: Path, size_factor: float) -> None:
    turns, *models = prepare_dihana(directory)
    word_count, turn_count = (
        round(LONG_TURN_WORDS * size_factor),
        round(LONG_DIALOGUE_TURNS * size_factor),
    )
    inputs = {
        f"A turn of {word_count:,} words": [turns[0], join_turns(turns, word_count)],
        f"A dialogue of {turn_count:,} turns": list(islice(cycle(turns), turn_count)),
    }
    plans = []
    for index, content in enumerate(inputs.values()):
        corpus = save_records(directory / f"long{index}.jsonl", [{"id": "long", "turns": content}])
        plans.append(
            list_commands(corpus, *models)
            | {"train": ["train", corpus, "-o", corpus.with_suffix(".model")]}
            | {"evaluate": ["evaluate", models[0], corpus]}
        )

    def measure_command_cost(arguments: list[object]) -> str:
        cost = run_command(*arguments)
        return f"{cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB"

    rows = ([name, *(measure_command_cost(plan[name]) for plan in plans)] for name in plans[0])
    print_table("Very long input", ["Command", *inputs], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="tenfold, million, extremes")
    parser.add_argument("--share", type=float, default=1.0, help="scale factor for input sizes")
    parser.add_argument("--streams", nargs="+", default=["convert", "stats", "label"])
    arguments = parser.parse_args()
    sections: dict[str, Callable[[Path, float], None]] = {
        "tenfold": measure_growth,
        "million": partial(measure_many_dialogues, streams=arguments.streams),
        "extremes": measure_extremes,
    }
    for section in arguments.sections or sections:
        with tempfile.TemporaryDirectory() as directory:
            sections[section](Path(directory), arguments.share)


if __name__ == "__main__":
    main()
