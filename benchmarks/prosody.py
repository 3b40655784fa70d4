"""Measure the effect of word times on the segmentation of unpunctuated, held-out AMI meetings.

    python benchmarks/prosody.py AMI_DIRECTORY [--dev]

Meetings are held out by series (ES2002a to d is one), so that no test speaker is in training.
"""

import argparse
import re

from common import print_table
from msgspec.structs import replace

import fsdialog
from fsdialog import Dialogue, Turn
from fsdialog.corpus.views import hide_labels

PUNCTUATION = re.compile(r"[^\w\s'-]")
PARTS = 6


def remove_punctuation(dialogue: Dialogue, *, timed: bool) -> Dialogue:
    """Replace punctuation in `dialogue` with spaces, keeping word times only if `timed`."""
    turns = [
        replace(turn, text=PUNCTUATION.sub(" ", turn.text.lower()), words=turn.words * timed)
        for turn in dialogue.turns
    ]
    return replace(dialogue, turns=turns)


def find_boundaries(turn: Turn) -> set[int]:
    """Return the end of each segment of `turn`, as a word offset."""
    return {len(turn.text[: s.span[1]].split()) for s in turn.segments if s.span} - {0}


def compute_boundary_f1(labelled: list[Dialogue], gold: list[Dialogue], *, inner: bool) -> float:
    """Return the boundary F1 of `labelled` against `gold`, excluding turn ends if `inner`."""
    match_count = total = 0
    for predicted_dialogue, gold_dialogue in zip(labelled, gold, strict=True):
        for prediction, truth in zip(predicted_dialogue.turns, gold_dialogue.turns, strict=True):
            excluded = {len(truth.text.split())} if inner else set()
            predicted, expected = (
                find_boundaries(prediction) - excluded,
                find_boundaries(truth) - excluded,
            )
            match_count += len(predicted & expected)
            total += len(predicted) + len(expected)
    return 2 * match_count / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", help="the AMI manual annotations, unpacked")
    parser.add_argument("--dev", action="store_true", help="score the part that is for tuning")
    arguments = parser.parse_args()

    meetings = [d for d in fsdialog.read(arguments.directory) if any(t.segments for t in d.turns)]
    series = sorted({str(meeting.id)[:6] for meeting in meetings})
    parts = [series.index(str(meeting.id)[:6]) % PARTS for meeting in meetings]
    train = [m for m, part in zip(meetings, parts, strict=True) if part > 1]
    test = [m for m, part in zip(meetings, parts, strict=True) if part == arguments.dev]

    rows = []
    for is_training_timed, test_conditions in (False, [False]), (True, [True, False]):
        model = fsdialog.train(
            [remove_punctuation(meeting, timed=is_training_timed) for meeting in train]
        )
        for timed in test_conditions:
            gold = [remove_punctuation(meeting, timed=timed) for meeting in test]
            labelled = list(fsdialog.label(model, map(hide_labels, gold)))
            scores = fsdialog.score(labelled, gold).scores
            rows.append(
                (
                    *("yes" if flag else "no" for flag in (is_training_timed, timed)),
                    *(
                        f"{compute_boundary_f1(labelled, gold, inner=inner):.3f}"
                        for inner in (False, True)
                    ),
                    *(f"{scores[name].value:.1f}" for name in ("dser", "der")),
                )
            )
    header = "Times in training", "Times in test", "Boundary F", "Inside turns only", "DSER", "DER"
    print_table(f"AMI: trained on {len(train)} meetings, scored on {len(test)}", header, rows)


if __name__ == "__main__":
    main()
