"""Benchmark the dialogue manager: simulated callers, confirmation tiers and DSTC2 corrections.

python benchmarks/manager.py [--calls N] [--dev]
"""

import argparse
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from math import sqrt
from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple

from callers import NOW, Caller, NoisyChannel, list_values
from common import TASKS, print_table

import fsdialog
from fsdialog.manager import ALWAYS_CONFIRM, Manager, Tiers
from fsdialog.manager.corrections import Correction, CorrectionDetector, Exchange, Utterance
from fsdialog.manager.feature_classifier import tokenise_words
from fsdialog.manager.railway import build_railway_task

DSTC2 = TASKS.parent / "corpora" / "dstc2-sample.tar.xz"
FOLDS = 5
FIRST_TEST_SEED = 1_000_000
RECOGNITION_ERROR_RATE = 0.2


class Example(NamedTuple):
    fold: int
    heard: Exchange
    """The exchange built from the top speech recognition and semantic hypotheses."""
    true: Exchange
    """The exchange built from the manual transcription and its semantic annotation."""
    is_correction: bool


def make_utterance(text: str, acts: list[dict], confidence: float = 1.0) -> Utterance:
    informing_acts = (act for act in acts if act["act"] not in ("request", "deny", "select"))
    values = {
        slot: str(value) for act in informing_acts for slot, value in act["slots"] if slot != "this"
    }
    return Utterance(
        tokenise_words(text), frozenset(act["act"] for act in acts), values, confidence
    )


def is_correction(prompt: list[dict], true: Exchange, user_goals: dict[str, str]) -> bool:
    """Return whether the reply in `true` corrects the system's `prompt`.

    A correction negates a confirmation, denies a value, or repeats a value in `user_goals` after
    the system stated a different value, requested that slot or requested a repetition.
    """
    response, reply = true.response, true.reply
    if "deny" in reply.acts or (
        "negate" in reply.acts and response.acts & {"expl-conf", "impl-conf"}
    ):
        return True
    requesting_acts = (act for act in prompt if act["act"] in ("request", "select"))
    requested_slots = {name for act in requesting_acts for pair in act["slots"] for name in pair}
    return "inform" in reply.acts and any(
        slot in requested_slots
        or "repeat" in response.acts
        or response.values.get(slot, value) != value
        for slot, value in reply.values.items()
        if user_goals.get(slot) == value and value != "dontcare"
    )


def read_dstc2_examples() -> Iterator[Example]:
    if not DSTC2.exists():
        sys.exit(f"{DSTC2} does not exist; this benchmark requires the DSTC2 sample archive")
    with tempfile.TemporaryDirectory() as directory, tarfile.open(DSTC2) as archive:
        archive.extractall(directory, filter="data")
        calls = list(fsdialog.read(sorted(Path(directory).rglob("log.json"))))
    callers = sorted({call.extra["caller-id"] for call in calls})
    for call in calls:
        heard_before = true_before = Utterance()
        user_goals = {}
        for system, user in zip(call.turns[::2], call.turns[1::2], strict=True):
            prompt = system.extra["dialog-acts"]
            response = make_utterance(system.text, prompt)
            words, reading = user.extra["asr-hyps"][0], user.extra["slu-hyps"][0]
            heard = make_utterance(words["asr-hyp"], reading["slu-hyp"], reading["score"])
            true = Exchange(
                true_before, response, make_utterance(user.text, user.extra["dialog-acts"])
            )
            fold = callers.index(call.extra["caller-id"]) % FOLDS
            truth = is_correction(prompt, true, user_goals)
            yield Example(fold, Exchange(heard_before, response, heard), true, truth)
            user_goals |= true.reply.values
            heard_before = heard if heard.values else heard_before
            true_before = true.reply if true.reply.values else true_before


def measure_detection(examples: list[Example]) -> None:
    detectors = [
        CorrectionDetector([(e.heard, e.is_correction) for e in examples if e.fold != fold])
        for fold in range(FOLDS)
    ]
    methods = {
        "starts with no, recognised words": lambda e: e.heard.reply.words[:1] == ("no",),
        "starts with no, transcribed words": lambda e: e.true.reply.words[:1] == ("no",),
        "fsdialog, recognised words": lambda e: (
            detectors[e.fold].predict_probability(e.heard) > 0.5
        ),
    }
    corrections = [example for example in examples if example.is_correction]
    rows = []
    for name, detects in methods.items():
        detected_count, true_positive_count = (
            sum(map(detects, examples)),
            sum(map(detects, corrections)),
        )
        scores = (
            true_positive_count / detected_count,
            true_positive_count / len(corrections),
            2 * true_positive_count / (detected_count + len(corrections)),
        )
        rows.append([name, *(f"{100 * score:.1f}" for score in scores)])
    title = f"Corrections on DSTC2: {len(corrections)} of {len(examples)} turns, folds by caller"
    print_table(title, ("Detector", "Precision", "Recall", "F1"), rows)

    utterance_types = Counter(example.true.classify_correction() for example in corrections)
    agreed = Counter(
        e.true.classify_correction()
        for e in corrections
        if e.true.classify_correction() == e.heard.classify_correction()
    )
    print_table(
        "Their types",
        ("Type", "From the transcription", "Given the same type from the recogniser"),
        [
            (utterance_type, utterance_types[utterance_type], agreed[utterance_type])
            for utterance_type in Correction
        ],
    )


def measure_simulation(examples: list[Example], calls: int, is_dev: bool) -> None:
    manager = Manager(build_railway_task(NOW))
    values = list_values(manager)
    # A recogniser's confidences are drawn from DSTC2's turns with correct or incorrect values.
    scores: tuple[list[float], list[float]] = [], []
    for heard, true in ((example.heard.reply, example.true.reply) for example in examples):
        if heard.values and true.values:
            scores[heard.values != true.values].append(min(heard.confidence, 1))
    conditions = [
        ("none", NoisyChannel(), "tiers"),
        ("none", NoisyChannel(), "always confirm"),
        ("a fifth", NoisyChannel(RECOGNITION_ERROR_RATE), "tiers"),
        (
            "a fifth, with a recogniser's confidence",
            NoisyChannel(RECOGNITION_ERROR_RATE, scores),
            "tiers",
        ),
        (
            "a fifth, with a recogniser's confidence",
            NoisyChannel(RECOGNITION_ERROR_RATE, scores),
            "always confirm",
        ),
    ]
    template_set, first_seed = ("dev", 0) if is_dev else ("test", FIRST_TEST_SEED)

    def format_row(name: str, channel: NoisyChannel, policy: str) -> tuple[str, ...]:
        tiers = Tiers() if policy == "tiers" else ALWAYS_CONFIRM
        callers = (
            Caller(manager, values, template_set, channel, first_seed + n) for n in range(calls)
        )
        successes, turns, _ = zip(*(caller.run_call(tiers) for caller in callers), strict=True)
        margin = 1.96 * stdev(turns) / sqrt(calls)
        success_rate = f"{100 * mean(successes):.1f}% ({sum(successes)})"
        return name, policy, success_rate, f"{mean(turns):.2f} ± {margin:.2f}"

    print_table(
        f"{calls} simulated callers with the {template_set} wording",
        ("Values misheard", "Policy", "Success", "Caller's turns"),
        (format_row(*condition) for condition in conditions),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300, help="for each condition")
    parser.add_argument("--dev", action="store_true", help="use the wording and seeds for tuning")
    arguments = parser.parse_args()
    examples = list(read_dstc2_examples())
    measure_detection(examples)
    measure_simulation(examples, arguments.calls, arguments.dev)


if __name__ == "__main__":
    main()
