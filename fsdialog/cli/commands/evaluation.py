"""The commands that demonstrate, score and compare models."""

from dataclasses import replace
from typing import Any

import click

import fsdialog
from fsdialog.cli import options
from fsdialog.cli.inputs import CorpusInput, add_input_options
from fsdialog.cli.outputs import print_report

group = click.Group()


@group.command("demo")
@options.json_option
def print_demo(as_json: bool) -> None:
    """Train on the bundled corpus, and label unseen dialogues."""
    from fsdialog.api.demo import run_demo

    print_report(run_demo(), as_json)


@group.command("evaluate")
@options.model_argument
@add_input_options
@click.option("--given-boundaries", is_flag=True, help="Give a labeller the gold spans.")
@click.option("--labelled", is_flag=True, help="Read MODEL as a labelled corpus, and score that.")
@options.roles_option
@options.seed_option
@options.threads_option
@options.json_option
def evaluate_model(
    model: str, corpus: CorpusInput, labelled: bool, as_json: bool, **settings: Any
) -> None:
    """Score a model against the gold labels of CORPUS."""
    if not labelled:
        report = fsdialog.evaluate(model, corpus.as_gold(), **settings)
    elif settings["given_boundaries"]:
        raise click.UsageError("--given-boundaries needs a model; omit it with --labelled")
    else:
        report = fsdialog.score(
            model, corpus.as_gold(), roles=settings["roles"], seed=settings["seed"]
        )
    print_report(report, as_json)


@group.command("benchmark")
@add_input_options
@click.option(
    "--task",
    type=click.Choice(["label", "predict"]),
    default="label",
    show_default=True,
    help="The task whose methods are compared.",
)
@click.option(
    "--method", "methods", multiple=True, metavar="NAME", help="Repeatable. [default: all]"
)
@click.option(
    "-k", type=int, multiple=True, metavar="N", help="An n-gram order to try. Repeatable."
)
@click.option("--test", multiple=True, metavar="CORPUS", help="A test set, used instead of folds.")
@click.option("--folds", type=click.IntRange(2), metavar="N", help="[default: 5]")
@click.option(
    "--by", metavar="FIELD", help="Keep dialogues with equal values of FIELD in one fold."
)
@click.option("--curve", is_flag=True, help="Add the learning curve of the best method.")
@click.option("--given-boundaries", is_flag=True, help="Give labellers the gold spans.")
@options.categories_option
@options.seed_option
@options.threads_option
@options.json_option
def compare_methods(
    corpus: CorpusInput, test: tuple[str, ...], as_json: bool, **settings: Any
) -> None:
    """Compare the methods on a corpus."""
    if test and corpus.options["skip_bad"]:
        raise click.UsageError(
            "--skip-bad takes one corpus, so it conflicts with --test; "
            "clean each corpus with `fsdialog convert`"
        )
    test_corpus = replace(corpus.as_gold(), paths=test) if test else None
    print_report(fsdialog.benchmark(corpus.as_gold(), test=test_corpus, **settings), as_json)
