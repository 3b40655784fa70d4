"""Compare incremental labelling with offline labelling of complete dialogues by the same model.

    python benchmarks/streaming.py [TASK...] [--dialogues N] [--dev]

The tasks are dihana, swda and swda-plain. Each space-delimited word is one `push` call.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import chain, cycle, islice
from typing import NamedTuple

import numpy as np
from common import get_task_path, print_table
from msgspec.structs import replace

import fsdialog
from fsdialog import Dialogue, Turn
from fsdialog.api.stream import stream
from fsdialog.corpus.views import hide_labels
from fsdialog.modelfile import Model
from fsdialog.streaming import Hypothesis
from fsdialog.streaming.stream import FUSIONS

TEST_SPLITS = {"dihana": "dev", "swda": "test", "swda-plain": "test"}
PROPORTIONS = (0.25, 0.5, 0.75, 1.0)
LENGTHS = (1_000, 10_000, 100_000)


class Replay(NamedTuple):
    labelled: list[Dialogue]
    """The dialogues with their finalised segments."""
    predictions: list[list[Hypothesis]]
    """For each gold segment, the newest hypothesis after each of its words."""


def replay_dialogues(model: Model, gold: list[Dialogue], fusion: str) -> Replay:
    labelled, predictions = [], []
    for dialogue in gold:
        live, turns = stream(model, fusion=fusion), []
        for turn in dialogue.turns:
            replies = [live.push(word, turn.speaker) for word in turn.text.split(" ")]
            final = [h.as_segment() for h in chain(*replies, live.end_turn()) if h.final]
            turns.append(replace(turn, segments=final))
            newest = list({r[-1].span[1]: r[-1] for r in replies if r}.values())
            spans = [segment.span or (0, 0) for segment in turn.segments]
            predictions += [[h for h in newest if a < h.span[1] <= b] for a, b in spans]
        labelled.append(replace(dialogue, turns=turns))
    return Replay(labelled, predictions)


def compute_early_scores(predictions: list[list[Hypothesis]], gold: list[Dialogue]) -> list[str]:
    """Return the percent accuracy and calibration error of `predictions` against `gold`.

    Accuracy is computed at the first word, at each of PROPORTIONS, and over all words.
    """
    acts = [
        segment.act for dialogue in gold for turn in dialogue.turns for segment in turn.segments
    ]
    pairs = [
        (hypotheses, act) for hypotheses, act in zip(predictions, acts, strict=True) if hypotheses
    ]
    by_proportion = [
        np.mean(
            [
                hypotheses[max(0, int(np.ceil(proportion * len(hypotheses))) - 1)].act == act
                for hypotheses, act in pairs
            ]
        )
        for proportion in (0, *PROPORTIONS)
    ]
    is_correct = np.array([h.act == act for hypotheses, act in pairs for h in hypotheses])
    confidence = np.array([h.confidence for hypotheses, _ in pairs for h in hypotheses])
    bins = np.array_split(np.argsort(confidence), 10)
    error = np.mean(
        [
            abs(confidence[bin_indices].mean() - is_correct[bin_indices].mean())
            for bin_indices in bins
        ]
    )
    return [f"{100 * figure:.1f}" for figure in (*by_proportion, is_correct.mean(), error)]


def measure_word_cost(model: Model, turns: list[Turn], length: int, *, end_turns: bool) -> str:
    """Return the CPU microseconds per word for a `length`-word dialogue that repeats `turns`."""

    def iterate_pushes() -> Iterator[tuple[str, bool, str]]:
        for turn in cycle(turns):
            words = turn.text.split()
            for index, word in enumerate(words, 1):
                yield word, end_turns and index == len(words), turn.speaker

    selected = list(islice(iterate_pushes(), length))
    live, start = stream(model), time.process_time()
    for word, ends_turn, speaker in selected:
        live.push(word, speaker if end_turns else turns[0].speaker)
        if ends_turn:
            live.end_turn()
    return f"{1e6 * (time.process_time() - start) / length:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=list(TEST_SPLITS))
    parser.add_argument("--dialogues", type=int, metavar="N", help="train on the first N only")
    parser.add_argument("--dev", action="store_true", help="score the splits that are for tuning")
    arguments = parser.parse_args()

    finals, early, costs = [], [], []
    for task in arguments.tasks:
        model = fsdialog.train(
            islice(fsdialog.read(get_task_path(task, "train")), arguments.dialogues)
        )
        gold = list(
            fsdialog.read(get_task_path(task, "dev" if arguments.dev else TEST_SPLITS[task]))
        )
        turns = [turn for dialogue in gold for turn in dialogue.turns]
        times = [measure_word_cost(model, turns, length, end_turns=True) for length in LENGTHS]
        costs.append((task, *times, measure_word_cost(model, turns, LENGTHS[-1], end_turns=False)))
        replays = {fusion: replay_dialogues(model, gold, fusion) for fusion in FUSIONS}
        early += [
            (task, name, *compute_early_scores(r.predictions, gold)) for name, r in replays.items()
        ]
        offline, live = (
            fsdialog.score(labelled, gold).scores["der"].value
            for labelled in (fsdialog.label(model, map(hide_labels, gold)), replays["learnt"][0])
        )
        finals.append((task, f"{offline:.1f}", f"{live:.1f}", f"{live - offline:+.1f}"))

    print_table("DER at the end of each turn", ("Task", "Offline", "Stream", "Difference"), finals)
    proportions = [f"{proportion:.0%}" for proportion in PROPORTIONS]
    print_table(
        "Acts right (%), by the share of the segment heard",
        ("Task", "Fusion", "First word", *proportions, "Over all words", "Calibration error"),
        early,
    )
    lengths = [f"{length:,} words" for length in LENGTHS]
    print_table(
        "Microseconds a word, by the length of the dialogue",
        ("Task", *lengths, f"{lengths[-1]} in one turn"),
        costs,
    )


if __name__ == "__main__":
    main()
