"""The commands that train, apply and export a model."""

import sys
from dataclasses import replace
from typing import Any

import click

import fsdialog
from fsdialog.cli import options
from fsdialog.cli.inputs import CorpusInput, add_input_options
from fsdialog.cli.outputs import CorpusOutput, add_output_options
from fsdialog.files import get_uncompressed_name
from fsdialog.files.guard import OutputFile, get_guard
from fsdialog.methods import METHODS, STRATEGIES

group = click.Group()
_METHOD_LIST = "; ".join(f"to {task}: {', '.join(methods)}" for task, methods in METHODS.items())


@group.command("train")
@add_input_options
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option(
    "--task",
    type=click.Choice(list(METHODS)),
    default="label",
    show_default=True,
    help="The task of the model.",
)
@click.option("--method", metavar="NAME", help=f"The first is the default: {_METHOD_LIST}.")
@click.option("-k", type=click.IntRange(1), metavar="N", help="The order of an n-gram method.")
@click.option("--level", type=options.LEVELS, help="The label level of a predictor's symbols.")
@click.option(
    "--states", type=click.IntRange(1), metavar="N", help="Hidden states of the hmm predictor."
)
@click.option(
    "--strategy",
    type=click.Choice(STRATEGIES),
    help=f"How to label segments that have a dimension. [default: {STRATEGIES[0]}]",
)
@options.categories_option
@options.scheme_option
@options.roles_option
@options.seed_option
@options.threads_option
def train_model(corpus: CorpusInput, output: str, **settings: Any) -> None:
    """Train a model on labelled dialogues."""
    with get_guard().declare_output(OutputFile(output, "model")):
        model = fsdialog.train(corpus, **settings)
    model.save(output)
    if sys.stderr.isatty():
        click.echo(f"fsdialog: wrote {output}, {model.format_summary()}", err=True)


@group.command("label")
@options.model_argument
@add_input_options
@add_output_options
@click.option("--overwrite", is_flag=True, help="Replace manual labels too.")
@click.option(
    "--nbest", type=click.IntRange(0), default=0, metavar="N", help="Add N alternatives per turn."
)
@click.option(
    "--stream",
    is_flag=True,
    help="Read lines of 'SPEAKER: words' as they arrive (CORPUS is -), and write JSON for each.",
)
@click.option(
    "--fusion",
    metavar="NAME",
    help="With --stream: learnt, vote, token or chunk. [default: learnt]",
)
@click.option("--acts-only", is_flag=True, help="With --stream: no frames, cases or values.")
@options.roles_option
@options.threads_option
def label_corpus(
    model: str, corpus: CorpusInput, output: CorpusOutput, stream: bool, **settings: Any
) -> None:
    """Segment and label dialogues."""
    stream_options = {
        name: value for name in ("fusion", "acts_only") if (value := settings.pop(name))
    }
    if not stream:
        if stream_options:
            raise click.UsageError("--fusion and --acts-only need --stream")
        from fsdialog.api.models import resolve_model
        from fsdialog.labelling.labeller import Labeller

        labeller = resolve_model(model, Labeller)
        known_acts = {label.act for label in labeller.list_labels()}
        output.write(fsdialog.label(labeller, corpus, **settings), known_acts)
        return
    from fsdialog.api.stream import label_lines

    if settings["overwrite"] or settings["nbest"] or output.format or any(corpus.options.values()):
        raise click.UsageError("--stream takes only -o, --role, --fusion and --acts-only")
    if len(corpus.paths) > 1:
        raise click.UsageError("--stream reads one file or pipe; pass - for standard input")
    if "." in (name := get_uncompressed_name(output.path)) and not name.endswith(".jsonl"):
        raise click.UsageError(
            f"--stream writes JSON Lines; set -o to a .jsonl file, not {output.path}"
        )
    label_lines(model, corpus.paths[0], output.path, roles=settings["roles"], **stream_options)


@group.command("predict")
@options.model_argument
@add_input_options
@add_output_options
@options.roles_option
@options.threads_option
def predict_acts(model: str, corpus: CorpusInput, output: CorpusOutput, **settings: Any) -> None:
    """Predict the act of each segment, and the next act."""
    output.write(fsdialog.predict(model, corpus, **settings))


@group.command("link")
@options.model_argument
@add_input_options
@add_output_options
def link_responses(model: str, corpus: CorpusInput, output: CorpusOutput) -> None:
    """Link each response to the segment that it answers."""
    output.write(fsdialog.link(model, corpus))


@group.command("generate")
@options.model_argument
@click.option(
    "-n", "--count", type=click.IntRange(0), default=10, show_default=True, help="Dialogue count."
)
@options.seed_option
@add_output_options
@click.option("--pattern", metavar="PATTERN", help="Labels to match, as in 'Rejection _* Answer'.")
@click.option("--min-turns", type=click.IntRange(1), metavar="N", help="Minimum dialogue length.")
@click.option("--max-turns", type=click.IntRange(1), metavar="N", help="Maximum dialogue length.")
@options.pairs_option(
    "--set", "constants", metavar="CASE=VALUE", help="Give every dialogue this value. Repeatable."
)
@options.pairs_option(
    "--values",
    "paths",
    metavar="CASE=FILE",
    help="Sample the case's value from FILE, which has one per line. Repeatable.",
)
def generate_dialogues(
    model: str,
    output: CorpusOutput,
    constants: dict[str, str],
    paths: dict[str, str],
    **settings: Any,
) -> None:
    """Generate labelled synthetic dialogues.

    On a terminal they are shown as a transcript. Their sentences come from the training corpus, so
    they are not anonymous.
    """
    from fsdialog.api.generate import read_values

    if conflicts := constants.keys() & paths.keys():
        raise click.UsageError(
            f"the case {min(conflicts)} has both --set and --values; omit one option"
        )
    values = {**constants, **{case: read_values(path) for case, path in paths.items()}}
    dialogues = fsdialog.generate(model, values=values, **settings)
    if output.path == "-" and output.format is None and sys.stdout.isatty():
        output, dialogues = replace(output, format="txt"), map(_remove_values, dialogues)
    output.write(dialogues)


def _remove_values(dialogue: fsdialog.Dialogue) -> fsdialog.Dialogue:
    """Clear the values of `dialogue`, because the transcript format cannot store them."""
    for turn in dialogue.turns:
        turn.values = []
    return dialogue


@group.command("export")
@options.model_argument
@click.option("-o", "--output", required=True, metavar="OUT", help="The file to write.")
@click.option(
    "--to",
    type=click.Choice(["fst", "att", "arpa"]),
    help="OpenFst binary, OpenFst text, or ARPA. [default: by extension]",
)
@click.option(
    "--part",
    type=click.Choice(["words", "labels", "acts"]),
    help="The automaton to export. [default: the model's main automaton]",
)
@click.option(
    "--exact",
    is_flag=True,
    help="For OpenFst: expand the back-off arcs, which are otherwise approximated by epsilons.",
)
@click.option(
    "--arc-type",
    type=click.Choice(["standard", "log", "log64"]),
    default="standard",
    show_default=True,
    help="The semiring of an OpenFst binary.",
)
def export_model(model: str, output: str, **settings: Any) -> None:
    """Write a model's automaton for OpenFst, or as ARPA.

    MODEL may also be an ARPA file (.arpa or .lm).
    """
    fsdialog.export(model, output, **settings)


@group.command("chat")
@click.option("--show", is_flag=True, help="Show the labels and the state after each turn.")
@options.seed_option
@options.threads_option
def run_chat(show: bool, **settings: Any) -> None:
    """Talk to a railway enquiry system with a fictional timetable.

    Say goodbye or press Ctrl-D to exit.
    """
    conversation = fsdialog.chat(**settings)
    click.echo(f"system> {conversation.turns[0].text}")
    while not conversation.is_over:
        click.echo("you> ", nl=False)
        line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, "replace")
        text = "".join(c if c.isprintable() else " " for c in line).strip()
        if not (line and sys.stdin.isatty()):
            click.echo(text)
        if not line:
            break
        reply = conversation.say(text)
        for trace_line in conversation.format_trace() if show else ():
            click.secho(f"    {trace_line}", dim=True)
        click.echo(f"system> {reply.text}")
