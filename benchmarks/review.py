"""Benchmark the review loop: turns reviewed to reach a target accuracy, and keypress latency."""

import statistics
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from common import ROOT, get_task_path, print_table
from msgspec.structs import replace

import fsdialog
from fsdialog.corpus.views import hide_labels
from fsdialog.review.assistant import Assistant
from fsdialog.review.queue import ReviewQueue
from fsdialog.review.replay import replace_turn
from fsdialog.review.turns import extract_labelling

sys.path.append(str(ROOT / "tests"))
from review_page import Page, find_missing_programs, open_chromium, run_server

LABELLED_DIALOGUE_COUNT = 20
TARGET_ACCURACY = 0.98
MIN_ROUND_SIZE = 100
ROUND_GROWTH_RATE = 0.25
LARGE_TURNS = 100_000
ROUNDS_OF_KEYS = 20

TIME_KEYS = """
window.delays = [];
let pressed = null;
addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
new MutationObserver(() => {
  if (document.body.ariaBusy !== "false" || pressed === null) return;
  const start = pressed;
  pressed = null;
  requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - start)));
}).observe(document.body, { attributeFilter: ["aria-busy"] });
"""
"""JavaScript that records the latency from each keydown event to the next rendered response."""


def hide_later_labels(dialogues: list[fsdialog.Dialogue]) -> list[fsdialog.Dialogue]:
    return [
        *dialogues[:LABELLED_DIALOGUE_COUNT],
        *map(hide_labels, dialogues[LABELLED_DIALOGUE_COUNT:]),
    ]


def count_reviewed_turns(
    gold: list[fsdialog.Dialogue], *, by_confidence: bool, retrain: bool
) -> int:
    """Return the number of turns to correct from `gold` to reach TARGET_ACCURACY.

    `by_confidence` reviews the least confident turns first. `retrain` retrains after each round.
    """
    corpus, assistant = hide_later_labels(gold), Assistant()
    turn_indices = [(d, t) for d, dialogue in enumerate(gold) for t in range(len(dialogue.turns))]
    gold_labellings = [extract_labelling(gold[d].turns[t].segments) for d, t in turn_indices]
    max_error_count = (1 - TARGET_ACCURACY) * sum(
        d >= LABELLED_DIALOGUE_COUNT for d, _ in turn_indices
    )
    reviewed = 0
    while True:
        predictions = assistant.retrain(corpus)
        is_incorrect = np.array(
            [
                extract_labelling(g.segments) != a
                for g, a in zip(predictions, gold_labellings, strict=True)
            ]
        )
        queue, error_count = ReviewQueue(predictions), is_incorrect.sum()
        size = (
            max(MIN_ROUND_SIZE, int(ROUND_GROWTH_RATE * reviewed)) if retrain else len(turn_indices)
        )
        for index in (
            queue.list_least_confident(size) if by_confidence else queue.list_in_file_order(size)
        ):
            if error_count <= max_error_count:
                return reviewed
            d, t = turn_indices[index]
            corpus[d] = replace_turn(corpus[d], t, gold[d].turns[t])
            reviewed, error_count = reviewed + 1, error_count - is_incorrect[index]


def simulate_review(gold: list[fsdialog.Dialogue]) -> None:
    def measure_row(retrain: bool) -> list[str]:
        confidence_order_count, file_order_count = (
            count_reviewed_turns(gold, by_confidence=b, retrain=retrain) for b in (True, False)
        )
        name = f"after {MIN_ROUND_SIZE} turns, or {ROUND_GROWTH_RATE:.0%} more if that is more"
        return [
            name if retrain else "never",
            f"{confidence_order_count:,}",
            f"{file_order_count:,}",
            f"{confidence_order_count / file_order_count:.2f}",
        ]

    turns = sum(len(dialogue.turns) for dialogue in gold[LABELLED_DIALOGUE_COUNT:])
    print_table(
        f"Turns to review until {TARGET_ACCURACY:.0%} of {turns:,} are right, "
        f"from {LABELLED_DIALOGUE_COUNT} labelled dihana dialogues",
        ["Retraining", "Doubtful first", "File order", "Ratio"],
        map(measure_row, (True, False)),
    )


def measure_key_latency(gold: list[fsdialog.Dialogue], directory: Path) -> None:
    turns = sum(len(dialogue.turns) for dialogue in gold)
    copies = islice(cycle(gold), len(gold) * LARGE_TURNS // turns + LABELLED_DIALOGUE_COUNT)
    large = hide_later_labels(
        [replace(dialogue, id=index) for index, dialogue in enumerate(copies)]
    )
    fsdialog.write(large, directory / "large.jsonl")
    with (
        run_server(directory / "large.jsonl") as server,
        open_chromium(directory / "profile") as driver,
    ):
        page = Page(driver, server.url)
        driver.execute_script(TIME_KEYS)

        def measure_row(name: str, first_key: str) -> list[str]:
            page.press_keys(first_key)
            for key in "\n1nmu\n" * ROUNDS_OF_KEYS:
                if first_key == "r" and "Learning" not in page.get_text("#retrain"):
                    break
                page.press_keys(key)
            delays = driver.execute_script("return delays.splice(0)")
            figures = statistics.median(delays), np.quantile(delays, 0.95), max(delays)
            return [name, str(len(delays)), *(f"{figure:.0f}" for figure in figures)]

        print_table(
            f"Milliseconds from a key to its answer on screen, "
            f"{sum(len(dialogue.turns) for dialogue in large):,} turns",
            ["While", "Keys", "Median", "95th percentile", "Slowest"],
            [measure_row("reviewing", "n"), measure_row("the model retrains", "r")],
        )


def main() -> None:
    """Run both benchmarks, or only the one selected by the argument `turns` or `keys`."""
    gold = list(fsdialog.read(get_task_path("dihana", "train")))
    if "keys" not in sys.argv:
        simulate_review(gold)
    if "turns" not in sys.argv:
        if missing := find_missing_programs():
            sys.exit(f"the `keys` benchmark requires {' and '.join(missing)} on PATH")
        with tempfile.TemporaryDirectory() as directory:
            measure_key_latency(gold, Path(directory))


if __name__ == "__main__":
    main()
