"""The commands that analyse the structure of labelled dialogues."""

from typing import Any

import click

import fsdialog
from fsdialog.cli import options
from fsdialog.cli.inputs import CorpusInput, add_input_options
from fsdialog.cli.outputs import CorpusOutput, print_report
from fsdialog.files.guard import OutputFile, get_guard
from fsdialog.files.paths import is_model_file

group = click.Group()


@group.command("graph")
@add_input_options
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="OUT",
    help="A .svg, .png, .pdf, .dot or .graphml file. [default: DOT on standard output]",
)
@click.option("--to", "format", metavar="FORMAT", help="[default: by extension]")
@click.option(
    "--level", type=options.LEVELS, default="act", show_default=True, help="The nodes' label level."
)
@click.option(
    "--edges",
    type=click.IntRange(0),
    metavar="N",
    help="Keep the N strongest transitions, or all with 0. [default: pruned for legibility]",
)
def draw_graph(corpus: CorpusInput, output: str, **settings: Any) -> None:
    """Draw the flow of a corpus. CORPUS may also be a model trained to predict."""
    is_model = len(corpus.paths) == 1 and is_model_file(corpus.paths[0])
    with get_guard().declare_output(OutputFile(output)):
        fsdialog.graph(corpus.paths[0] if is_model else corpus, output, **settings)


@group.command("patterns")
@add_input_options
@click.option("--pattern", metavar="PATTERN", help="Search instead, as in 'Rejection _ Answer'.")
@click.option(
    "-k", "sizes", type=int, multiple=True, metavar="N", help="N-gram size. [default: 2 and 3]"
)
@click.option("--level", type=options.LEVELS, help="The label level to count. [default: act]")
@click.option("--by", type=click.Choice(["frequency", "association"]), help="[default: frequency]")
@click.option("-n", "--top", default=10, metavar="N", help="Result count; 0 is all. [default: 10]")
@click.option("--examples", type=int, metavar="N", help="Examples per n-gram. [default: 1]")
@options.json_option
def list_patterns(
    corpus: CorpusInput, pattern: str | None, top: int, as_json: bool, **settings: Any
) -> None:
    """List frequent act sequences, or search for a pattern."""
    ngram_options = {name: value for name, value in settings.items() if value not in (None, ())}
    if pattern is None:
        print_report(fsdialog.patterns(corpus, top=top, **ngram_options), as_json)
    elif ngram_options:
        raise click.UsageError("-k, --level, --by and --examples do not apply to --pattern")
    else:
        print_report(fsdialog.search(corpus, pattern, top=top), as_json)


@group.command("games")
@add_input_options
@click.option(
    "--scheme", metavar="NAME|FILE", help="[default: the built-in scheme that matches the acts]"
)
@click.option("--simple", is_flag=True, help="Find only questions that are answered immediately.")
@click.option("--topics", is_flag=True, help="End an answer where its topic changes.")
@click.option("--transcript", is_flag=True, help="Print indented transcripts, not the report.")
@click.option("--show", "ids", multiple=True, metavar="ID", help="Print one dialogue's transcript.")
@click.option("-o", "--output", metavar="OUT", help="Write the corpus with its games.")
@options.json_option
def parse_games(
    corpus: CorpusInput,
    transcript: bool,
    ids: tuple[str, ...],
    output: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Parse dialogues into games, such as a question and its answer."""
    if (transcript or bool(ids)) + as_json + (output == "-") > 1:
        raise click.UsageError("transcripts, --json and -o - all write to stdout; pass only one")
    parsed = fsdialog.games(corpus, **settings)
    for text in parsed.transcripts(ids) if transcript or ids else ():
        click.echo(text.encode(errors="replace"))
    if output is not None:
        CorpusOutput(output).write(parsed)
    if not (transcript or ids or output == "-"):
        print_report(parsed.report, as_json)


@group.command("surprise")
@options.model_argument
@add_input_options
@click.option(
    "-n", "--top", type=click.IntRange(1), default=10, metavar="N", help="Row count. [default: 10]"
)
@options.roles_option
@options.threads_option
@options.json_option
def rank_by_surprisal(model: str, corpus: CorpusInput, as_json: bool, **settings: Any) -> None:
    """List the least probable dialogues and turns under a predictor."""
    print_report(fsdialog.surprise(model, corpus, **settings), as_json)


@group.command("functions")
@add_input_options
@options.scheme_option
@click.option(
    "--marker",
    "markers",
    multiple=True,
    metavar="WORDS",
    help="A discourse marker to list. Repeatable. [default: the most frequent]",
)
@options.json_option
def count_functions(corpus: CorpusInput, as_json: bool, **settings: Any) -> None:
    """Count the functions of turns, segments and discourse markers."""
    print_report(fsdialog.functions(corpus, **settings), as_json)


@group.command("unintended")
@options.model_argument
@add_input_options
@options.scheme_option
@click.option(
    "--speaker", "speakers", multiple=True, metavar="NAME", help="A speaker to check. Repeatable."
)
@click.option(
    "--confidence",
    type=click.FloatRange(0, 1),
    default=0.5,
    show_default=True,
    metavar="P",
    help="Ignore predictions with a lower confidence.",
)
@options.roles_option
@options.threads_option
@options.json_option
def list_unintended_functions(
    model: str, corpus: CorpusInput, as_json: bool, **settings: Any
) -> None:
    """List the predicted functions that prompts do not intend."""
    report = fsdialog.unintended(model, corpus, **settings)
    print_report(report, as_json)
    if report.findings:
        raise click.exceptions.Exit(1)
