"""Compare dialogue game counts on Switchboard with Marchesani (2014), and score links on AMI.

Run: python benchmarks/games.py
"""

import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from common import ROOT, print_table
from lxml import etree
from msgspec.structs import replace

from fsdialog.analysis.games import GameGrammar, GameMove
from fsdialog.analysis.games_report import classify_missed_questions
from fsdialog.api.evaluate import evaluate
from fsdialog.api.structure import games
from fsdialog.api.train import train
from fsdialog.api.transform import transform
from fsdialog.corpus import Dialogue
from fsdialog.corpus.links import get_links
from fsdialog.formats import read

THESIS = {
    "Segments kept": (143_821, 71_675),
    "Questions": (9_386, 8_990),
    "Games": (7_289, 7_261),
    "Segments in games": (31_821, 19_308),
    "Covered, %": (22, 27),
}
"""The counts published in the thesis, as (without conflation, with conflation)."""


def unpack_corpus(name: str, directory: Path) -> Path:
    path = ROOT.parent / "shared" / "corpora" / f"{name}.tar.xz"
    if not path.exists():
        sys.exit(f"{path} does not exist; this benchmark requires the {name} corpus archive")
    with tarfile.open(path) as archive:
        archive.extractall(directory, filter="data")
    return directory / name


def measure_simple_parser(title: str, dialogues: list[Dialogue], column: int) -> None:
    report = games(dialogues, scheme="swbd-damsl", simple=True).report
    questions = report.kinds["question"]
    measured_values = (
        report.kept,
        questions.openers,
        questions.games,
        report.covered,
        report.coverage,
    )
    rows = [
        (
            name,
            f"{thesis_values[column]:,}",
            f"{round(measured_value, 1):,}",
            f"{measured_value / thesis_values[column] - 1:+.1%}",
        )
        for (name, thesis_values), measured_value in zip(
            THESIS.items(), measured_values, strict=True
        )
    ]
    print_table(title, ("", "Thesis", "fsdialog", "Difference"), rows)


def measure_switchboard(directory: Path) -> None:
    dialogues = list(read(sorted(directory.glob("sw*utt"))))
    parsed = games(dialogues, scheme="swbd-damsl")
    measure_simple_parser("The simple parser on Switchboard", dialogues, 0)
    ignored = parsed.scheme.games.ignore
    conflated = transform(dialogues, drop=ignored, acts={"sv": "sd"}, join=True, conflate=True)
    measure_simple_parser("The same after conflation", list(conflated), 1)

    outcomes = Counter(parsed.report.left_over)
    rows = [(outcome, f"{n:,}", f"{n / outcomes.total():.1%}") for outcome, n in outcomes.items()]
    print_table("The questions it leaves over, under the stack parser", ("Fate", "", "Share"), rows)

    parsers = {
        "Simple": {"simple": True},
        "Simple, topics (the thesis, by nouns: 11)": {"simple": True, "topics": True},
        "Stack": {},
        "Stack, topics": {"topics": True},
    }
    coverage = (
        (name, f"{games(dialogues, scheme='swbd-damsl', **options).report.coverage:.1f}")
        for name, options in parsers.items()
    )
    print_table("Coverage", ("Parser", "%"), coverage)


def compare_games_with_links(dialogues: list[Dialogue]) -> None:
    """Print the proportion of answered questions in `dialogues` whose game has a manual link.

    The scheme's `patience` and nesting settings were tuned on half of these meetings.
    """
    parsed = games(dialogues, scheme="ami")
    rules = GameGrammar(parsed.scheme)
    total_counts, linked_counts = Counter[str](), Counter[str]()
    for lines, dialogue_games in zip(parsed.lines, parsed.games, strict=True):
        outcomes = classify_missed_questions(lines, dialogue_games, rules)
        for game in dialogue_games:
            if game.game_type.name == "question" and game.answerer is not None:
                questions = game.find_lines(GameMove.OPEN, GameMove.REOPEN)
                answers = [lines[index].segment for index in game.find_lines(GameMove.ANSWER)]
                linked = {link["to"] for answer in answers for link in get_links(answer)}
                for index in questions:
                    outcome = outcomes.get(index, "found by the simple parser")
                    total_counts[outcome] += 1
                    linked_counts[outcome] += any(lines[n].segment.id in linked for n in questions)
    rows = [
        (outcome, f"{n:,}", f"{linked_counts[outcome] / n:.1%}")
        for outcome, n in total_counts.most_common()
    ]
    print_table("Answered questions in all AMI", ("Fate", "", "In a game that people linked"), rows)


def measure_ami(directory: Path) -> None:
    """Train and score the linker on the speaker-disjoint AMI partition in `directory`."""
    meetings = etree.parse(directory / "corpusResources" / "meetings.xml").iter("meeting")
    parts = {m.get("observation"): m.get("seen_type") or m.get("visibility") for m in meetings}
    dialogues = list(read(directory / "dialogueActs"))
    compare_games_with_links(dialogues)

    model = train([d for d in dialogues if parts[d.id] == "training"], task="link")
    development, test = (
        [d for d in dialogues if parts[d.id] == part] for part in ("development", "unseen")
    )
    untimed = [
        replace(d, turns=[replace(t, start=None, end=None, words=[]) for t in d.turns])
        for d in test
    ]
    rows = []
    for name, gold in {"development": development, "unseen": test, "no times": untimed}.items():
        report = evaluate(model, gold)
        scores = report.scores
        error_reduction = 1 - scores["error"].value / scores["baseline_error"].value
        cells = [
            scores[key].format_text() for key in ("baseline_error", "error", "precision", "recall")
        ]
        rows.append(
            (name, f"{report.responses:,}", *cells[:2], f"{error_reduction:.1%}", *cells[2:])
        )
    errors = ("Last of another speaker: errors, %", "Linker: errors, %", "Fewer errors")
    header = ("Meetings", "Responses", *errors, "Precision, %", "Recall, %")
    print_table("Linking responses on AMI, with gold segments and acts", header, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_switchboard(unpack_corpus("swda", Path(temporary_directory)))
        measure_ami(unpack_corpus("ami", Path(temporary_directory)))
