"""Time every command, method and format on a small, a large and a tenfold input.

    python benchmarks/everything.py [SUITE...] [--only REGEX] [--calls] [--cpu]

Each job runs as a whole process and as a Python call. Growth is the call's time at ten times the
large input over its time at the large one, so a job that is linear shows about 10. A job that
`--only` excludes is still run, untimed, if a selected job requires its output.
"""

import argparse
import gc
import logging
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import everything_inputs as inputs
from common import FSDIALOG, ROOT, print_table, run_process

import fsdialog
from corpora import CORPORA, unpack_corpus
from fsdialog.corpus.views import hide_labels
from fsdialog.formats.registry import WRITABLE_FORMATS
from fsdialog.methods import METHODS

sys.path.append(str(ROOT / "tests"))
from review_page import run_server

PUBLISHED = {  # The pattern of a corpus's files, and how many make the small and the large input.
    "Switchboard": ("*.utt.csv", 1, 50),
    "MRDA": ("*.dadb", 1, 7),
    "MapTask": ("*.moves.xml", 2, 24),
    "AMI": ("*.dialog-act.xml", 4, 32),
    "DSTC2": ("log.json", 4, 40),
}
CHECKS = ("validate", "unintended")
MIN_GROWTH_SECONDS = 0.01
"""Growth is not reported if the large input takes fewer seconds than this."""


class Job(NamedTuple):
    name: str
    process: Callable[[], object] | None
    call: Callable[[], object] | None
    output_path: Path | None = None
    required_input: object = None


def build_command(*arguments: object, stdin: Path | None = None) -> Callable[[], object]:
    return partial(
        run_process, *FSDIALOG, *arguments, stdin=stdin, allows_findings=arguments[0] in CHECKS
    )


def format_flags(options: dict[str, object]) -> list[object]:
    """Convert the keyword arguments in `options` to command-line flags."""
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in options.items())
    return [part for pair in pairs for part in pair if part is not True]


class Workspace:
    """The input files for one corpus size, with factory methods for the jobs that use them."""

    def __init__(self, directory: Path, dialogues: list[fsdialog.Dialogue]) -> None:
        self.directory, self.dialogues = directory, dialogues
        self.gold, self.raw, self.out = (directory / f"{n}.jsonl" for n in ("gold", "raw", "out"))
        fsdialog.write(dialogues, self.gold)
        fsdialog.write(map(hide_labels, dialogues), self.raw)

    def get_model_path(self, task: str, method: str | None = None) -> Path:
        return self.directory / f"{task}-{method or next(iter(METHODS[task]))}.fsd"

    def make_training_job(self, task: str, method: str) -> Job:
        model, options = self.get_model_path(task, method), {"task": task, "method": method}
        process = build_command("train", self.gold, *format_flags(options), "-o", model)
        call = partial(fsdialog.train, self.gold, **options)
        return Job(f"train {task} {method}", process, lambda: call().save(model), output_path=model)

    def make_writing_job(
        self, name: str, command: str, *arguments: object, **options: object
    ) -> Job:
        cli_arguments = (arguments[0], "-n", arguments[1]) if command == "generate" else arguments
        process = build_command(command, *cli_arguments, *format_flags(options), "-o", self.out)
        call = partial(getattr(fsdialog, command), *arguments, **options)
        return Job(
            name, process, lambda: fsdialog.write(call(), self.out), required_input=arguments[0]
        )

    def make_report_job(
        self, name: str, command: str, *arguments: object, **options: object
    ) -> Job:
        call = partial(getattr(fsdialog, command), *arguments, **options)
        process = build_command(command, *arguments, *format_flags(options))
        return Job(name, process, lambda: str(call()), required_input=arguments[0])

    def make_saving_job(
        self, name: str, command: str, source: Path, path: Path, **options: object
    ) -> Job:
        call = partial(getattr(fsdialog, command), source, path, **options)
        return Job(
            name,
            build_command(command, source, *format_flags(options), "-o", path),
            call,
            path,
            source,
        )

    def make_reading_job(self, name: str, path: Path) -> Job:
        return self.make_saving_job(f"read {name}", "convert", path, self.out)._replace(
            output_path=None
        )

    def list_method_jobs(self, task: str) -> Iterator[Job]:
        source = {"label": self.raw, "generate": len(self.dialogues)}.get(task, self.gold)
        for method in METHODS[task]:
            model = self.get_model_path(task, method)
            yield self.make_training_job(task, method)
            yield self.make_writing_job(f"{task} {method}", task, model, source)
            yield self.make_report_job(f"evaluate {task} {method}", "evaluate", model, self.gold)

    def make_stream_job(self) -> Job:
        lines = inputs.save_lines(
            inputs.format_stream, self.dialogues, self.directory / "words.txt"
        )
        model = self.get_model_path("label")

        def stream_dialogues() -> None:
            labeller = fsdialog.load(model)
            for dialogue in self.dialogues:
                decoder = fsdialog.stream(labeller)
                for turn in dialogue.turns:
                    for word in turn.text.split():
                        decoder.push(word, turn.speaker)
                    decoder.end_turn()

        return Job(
            "stream",
            build_command("label", model, lines, "--stream"),
            stream_dialogues,
            required_input=model,
        )

    def make_review_job(self) -> Job:
        def start_server() -> None:
            with run_server(
                self.raw, "--model", model, "-o", self.directory / "new.csv", "--no-browser"
            ):
                pass

        model = self.get_model_path("label")
        return Job("review, until it serves", start_server, None, required_input=model)


def list_main_jobs(workspace: Workspace) -> Iterator[Job]:
    gold, directory, ngram = (
        workspace.gold,
        workspace.directory,
        workspace.get_model_path("predict", "ngram"),
    )
    for task in "label", "predict", "generate":
        yield from workspace.list_method_jobs(task)
    yield workspace.make_report_job("surprise", "surprise", ngram, gold)
    for task in "label", "predict":
        yield workspace.make_report_job(f"benchmark {task}", "benchmark", gold, task=task, folds=2)
    yield workspace.make_review_job()
    for command in "stats", "validate", "patterns":
        yield workspace.make_report_job(command, command, gold)
    fsdialog.write(workspace.dialogues, copy := directory / "copy.jsonl")
    yield workspace.make_report_job("agree", "agree", gold, copy)
    yield workspace.make_writing_job("transform", "transform", gold, join=True, conflate=True)
    for extension in "dot", "svg":
        yield workspace.make_saving_job(
            f"graph {extension}", "graph", gold, directory / f"flow.{extension}"
        )
    mgti = workspace.get_model_path("label", "mgti")
    for extension in "fst", "att", "arpa":
        yield workspace.make_saving_job(
            f"export {extension}", "export", mgti, directory / f"mgti.{extension}"
        )
    yield workspace.make_saving_job(
        "read arpa", "export", directory / "mgti.arpa", directory / "again.arpa"
    )


def list_span_jobs(workspace: Workspace) -> Iterator[Job]:
    yield from list_main_jobs(workspace)
    yield workspace.make_stream_job()
    yield workspace.make_report_job("games", "games", workspace.gold)
    pattern = "instruct _* acknowledge"
    search = partial(fsdialog.search, workspace.gold, pattern)
    yield Job("search", build_command("patterns", workspace.gold, "--pattern", pattern), search)


def list_format_jobs(workspace: Workspace) -> Iterator[Job]:
    for name, format in WRITABLE_FORMATS.items():
        path = workspace.directory / (
            name if format.is_single_dialogue else f"as{format.extension}"
        )
        if name != "diaml":
            yield workspace.make_saving_job(
                f"write {name}", "convert", workspace.gold, path, to=name
            )
        if name not in ("diaml", "bio"):
            yield workspace.make_reading_job(name, path)
    for compression in "gz", "xz":
        path = workspace.directory / f"as.jsonl.{compression}"
        yield workspace.make_saving_job(f"write {compression}", "convert", workspace.gold, path)
        yield workspace.make_reading_job(compression, path)
    for name, lines in inputs.READ_ONLY.items():
        yield workspace.make_reading_job(
            name, inputs.save_lines(lines, workspace.dialogues, workspace.directory / name)
        )


def list_link_jobs(workspace: Workspace) -> Iterator[Job]:
    yield from islice(workspace.list_method_jobs("label"), 2)
    yield from workspace.list_method_jobs("link")


def list_dimension_jobs(workspace: Workspace) -> Iterator[Job]:
    yield from islice(workspace.list_method_jobs("label"), 3)
    yield workspace.make_report_job("functions", "functions", workspace.gold)
    yield workspace.make_report_job(
        "unintended", "unintended", workspace.get_model_path("label"), workspace.gold
    )
    yield workspace.make_saving_job(
        "write diaml", "convert", workspace.gold, workspace.directory / "diaml", to="diaml"
    )
    yield workspace.make_reading_job("diaml", workspace.directory / "diaml")


class Suite(NamedTuple):
    corpus: str
    small: int
    large: int
    jobs: Callable[[Workspace], Iterator[Job]]
    format: str | None = None

    def __call__(self, directory: Path) -> Iterator[Iterator[Job]]:
        path = unpack_corpus(*CORPORA[self.corpus][:2], directory)
        dialogues = list(islice(fsdialog.read(path, format=self.format), 10 * self.large))
        random.Random(0).shuffle(dialogues)
        for size in self.small, self.large, 10 * self.large:
            (size_directory := directory / str(size)).mkdir()
            yield self.jobs(Workspace(size_directory, dialogues[:size]))


def list_published_jobs(directory: Path) -> Iterator[Iterator[Job]]:
    def make_reading_job(name: str, paths: list[Path]) -> Job:
        call = partial(fsdialog.convert, paths, out)
        return Job(f"read {name}", build_command("convert", *paths, "-o", out), call)

    out, by_size = directory / "out.jsonl", [[], [], []]
    for name, (pattern, small, large) in PUBLISHED.items():
        paths = sorted(unpack_corpus(*CORPORA[name][:2], directory).rglob(pattern))
        for jobs, size in zip(by_size, (small, large, 10 * large), strict=True):
            jobs.append(make_reading_job(name, paths[:size]))
    paths = sorted(unpack_corpus(*CORPORA["SGD"][:2], directory).rglob("dialogues_*.json"))
    for jobs, size in zip(by_size, (1, 2, 20), strict=True):
        copies = (directory / f"dialogues_{index:03}.json" for index in range(size))
        for copy, path in zip(copies := list(copies), cycle(paths)):
            copy.write_bytes(path.read_bytes())
        jobs.append(make_reading_job("SGD", copies))
    return map(iter, by_size)


def list_chat_jobs(directory: Path) -> Iterator[Iterator[Job]]:
    def run_chat(lines: list[str]) -> None:
        conversation = fsdialog.chat()
        for line in lines:
            conversation.say(line)

    calls = fsdialog.read(ROOT / "corpora" / "rail" / "unseen.jsonl")
    questions = [dialogue.turns[1].text for dialogue in calls]
    for size in 1, 30, 300:
        lines = list(islice(cycle(questions), size))
        (path := directory / f"{size}.txt").write_text("\n".join(lines), encoding="utf-8")
        yield iter([Job("chat", build_command("chat", stdin=path), partial(run_chat, lines))])


SUITES = {
    "spans": ("Map Task: 2, 12 and 120 dialogues", Suite("MapTask", 2, 12, list_span_jobs)),
    "levels": ("Schema-Guided: 7, 76 and 760 dialogues", Suite("SGD", 7, 76, list_main_jobs)),
    "formats": ("Map Task: 2, 12 and 120 dialogues", Suite("MapTask", 2, 12, list_format_jobs)),
    "links": ("AMI, with word times: 2, 6 and 60 meetings", Suite("AMI", 2, 6, list_link_jobs)),
    "dimensions": (
        "Switchboard's dimensions: 2, 20 and 200 calls",
        Suite("Switchboard", 2, 20, list_dimension_jobs, "swda-dimensions"),
    ),
    "published": ("Published corpora, by files", list_published_jobs),
    "chat": ("1, 30 and 300 turns", list_chat_jobs),
}


def measure_jobs(
    by_size: Iterator[Iterator[Job]], options: argparse.Namespace
) -> Iterator[tuple[str, ...]]:
    clock = (lambda: sum(os.times()[:4])) if options.cpu else time.perf_counter

    def measure_seconds(function: Callable[[], object] | None) -> float | None:
        start = clock()
        return function and (function(), clock() - start)[1]

    def prepare_job(job: Job) -> None:
        if job.required_input in producers and not job.required_input.exists():
            prepare_job(producer := producers[job.required_input])
            producer.call()

    table = list(zip(*by_size, strict=True))
    producers = {job.output_path: job for same_job in table for job in same_job if job.output_path}
    gc.freeze()  # This script's own data should not slow the calls.
    for same_job in table:
        if re.search(options.only, same_job[0].name):
            for job in same_job:
                prepare_job(job)
            processes = [
                None if options.calls else measure_seconds(job.process) for job in same_job
            ]
            calls = [measure_seconds(job.call) for job in same_job]
            _, large, tenfold = processes if calls[0] is None else calls
            growth = f"{tenfold / large:.0f}" if large and large >= MIN_GROWTH_SECONDS else ""
            cells = ("" if s is None else f"{s:.2f}" for s in processes + calls)
            yield same_job[0].name, *cells, growth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--only", default="", help="the jobs whose name matches this")
    parser.add_argument("--calls", action="store_true", help="leave the processes out")
    parser.add_argument("--cpu", action="store_true", help="CPU time, not wall time")
    options = parser.parse_args()
    logging.disable()
    sizes = [
        f"{mode}, {size}" for mode in ("Process", "Call") for size in ("small", "large", "10×")
    ]
    for name in options.suites or SUITES:
        title, suite = SUITES[name]
        with tempfile.TemporaryDirectory() as directory:
            rows = measure_jobs(suite(Path(directory)), options)
            print_table(f"{name}, in seconds. {title}", ("Job", *sizes, "Growth"), rows)


if __name__ == "__main__":
    main()
