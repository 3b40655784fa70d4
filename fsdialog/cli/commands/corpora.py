"""The commands that convert, transform, check and correct a corpus."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

import fsdialog
from fsdialog.cli import options
from fsdialog.cli.inputs import CorpusInput, add_input_options
from fsdialog.cli.outputs import CorpusOutput, add_output_options, print_report

group = click.Group()
rename_option = partial(
    click.option, multiple=True, metavar="OLD,...=NEW", callback=options.parse_renames
)


@group.command("convert")
@add_input_options
@add_output_options
def convert_corpus(corpus: CorpusInput, output: CorpusOutput) -> None:
    """Write dialogues in another format."""
    output.write(corpus)


@group.command("stats")
@add_input_options
@options.json_option
def print_statistics(corpus: CorpusInput, as_json: bool) -> None:
    """Count the dialogues, speakers, words and labels of a corpus."""
    print_report(fsdialog.stats(corpus), as_json)


@group.command("transform")
@add_input_options
@add_output_options
@click.option(
    "--drop",
    multiple=True,
    metavar="ACT,...",
    callback=options.parse_names,
    help="Remove the segments with these acts, including their words.",
)
@rename_option("--map", "acts", help="Rename or merge acts. Repeatable.")
@rename_option("--map-frame", "frames", help="Rename or merge frames; Nil removes them.")
@rename_option("--map-case", "cases", help="Rename or merge cases; Nil removes them.")
@click.option("--join", is_flag=True, help="Join a speaker's adjacent turns.")
@click.option("--conflate", is_flag=True, help="Merge each run of one act, and keep its count.")
def transform_corpus(corpus: CorpusInput, output: CorpusOutput, **steps: Any) -> None:
    """Merge or drop labels, join turns, and conflate runs."""
    if not any(steps.values()):
        raise click.UsageError(
            "no transform is specified; pass --drop, --map, --join or --conflate"
        )
    output.write(fsdialog.transform(corpus, **steps))


@group.command("validate")
@add_input_options
@options.scheme_option
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@click.option("--suspects", is_flag=True, help="List manual labels that differ from predictions.")
@click.option(
    "--confidence",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Minimum prediction confidence for --suspects. [default: 0.85]",
)
@options.seed_option
@options.threads_option
@options.json_option
def validate_corpus(
    corpus: CorpusInput, strict: bool, confidence: float | None, as_json: bool, **settings: Any
) -> None:
    """Check a corpus's labels; exit with 1 if there are errors."""
    if confidence is not None:
        settings |= {"suspects": True, "confidence": confidence}
    report = fsdialog.validate(corpus.paths, **settings, **corpus.options)
    print_report(report, as_json)
    if report.errors or (strict and report.warnings):
        raise click.exceptions.Exit(1)


@group.command("agree")
@add_input_options
@options.scheme_option
@click.option(
    "-a",
    "--decay",
    type=click.FloatRange(0, 1),
    default=0.75,
    show_default=True,
    metavar="A",
    help="In the weighted kappa, acts d levels apart have agreement A to the power d.",
)
@click.option("--all", "list_all", is_flag=True, help="List every disagreement.")
@options.json_option
def measure_agreement(corpus: CorpusInput, list_all: bool, as_json: bool, **settings: Any) -> None:
    """Measure agreement between annotators: one CORPUS for each."""
    if corpus.options["skip_bad"] is not None:
        raise click.UsageError("--skip-bad takes one corpus; use it with `fsdialog convert` first")
    corpora = [replace(corpus, paths=(path,)) for path in corpus.paths]
    report = fsdialog.agree(*corpora, names=corpus.paths, **settings)
    print_report(report.copy_untruncated() if list_all and not as_json else report, as_json)


@group.command("review")
@add_input_options
@click.option(
    "--model", metavar="MODEL", help="Makes the initial predictions. [default: train one]"
)
@click.option("-o", "--output", metavar="OUT", help="The corrected corpus. [default: CORPUS]")
@click.option(
    "--learn-from",
    multiple=True,
    metavar="CORPUS",
    help="Additional training dialogues. Repeatable.",
)
@options.scheme_option
@options.categories_option
@options.roles_option
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="[default: the last, or any]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@options.seed_option
@click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: all cores but one]")
def review_corpus(corpus: CorpusInput, no_browser: bool, **settings: Any) -> None:
    """Correct labels on a local web page, least confident first."""
    import webbrowser

    from fsdialog.review.server import review

    def open_page(address: str, redirect_path: Path) -> None:
        click.echo(address)
        if sys.stdout.isatty() and not no_browser:
            webbrowser.open(redirect_path.as_uri())

    review(corpus.paths, reading=corpus.options, on_ready=open_page, **settings)
