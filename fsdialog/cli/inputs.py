"""The CORPUS arguments, and the options for reading them."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, ClassVar

import click

import fsdialog
from fsdialog.cli.options import parse_columns
from fsdialog.cli.outputs import Command
from fsdialog.cli.progress import open_progress_bar


@dataclass(frozen=True)
class CorpusInput:
    """The CORPUS arguments and reader options. Each iteration re-reads the files."""

    is_checked: ClassVar[bool] = True  # `read` does not validate these dialogues a second time.
    paths: tuple[str, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    shows_progress: bool = False

    def as_gold(self) -> CorpusInput:
        """Return a copy with `blanks` defaulting to "required", for reading gold labels."""
        return replace(
            self, options={**self.options, "blanks": self.options["blanks"] or "required"}
        )

    def __iter__(self) -> Iterator[fsdialog.Dialogue]:
        with ExitStack() as stack:
            progress = None
            if self.shows_progress and (context := click.get_current_context(silent=True)):
                progress = stack.enter_context(open_progress_bar(context.info_name or ""))
                context.call_on_close(stack.close)  # An error may leave this generator suspended.
            yield from fsdialog.read(self.paths, progress=progress, **self.options)


def add_input_options(command: Command) -> Command:
    """Add CORPUS and the reading options to `command`, passed as `corpus: CorpusInput`."""

    @click.argument("paths", metavar="CORPUS...", nargs=-1, required=True)
    @click.option("--from", "from_format", metavar="FORMAT", help="[default: by extension]")
    @click.option("--encoding", metavar="NAME", help="Of text files. [default: UTF-8]")
    @click.option(
        "--columns",
        multiple=True,
        metavar="FIELD=COLUMN,...",
        callback=parse_columns,
        help="A table's column names, as in text=Said,speaker=Who,dialogue=Call,act=Code. "
        "Repeat act= for a column for each role, and dialogue= for an id in several "
        "columns; coded_by=NAME reads one coder's rows.",
    )
    @click.option("--keep-rows", is_flag=True, help="Never split a table's row into segments.")
    @click.option(
        "--blanks",
        type=click.Choice(["no-code", "uncoded"]),
        help="What a blank code means: that no code applies, or not coded yet.",
    )
    @click.option("--metadata", metavar="FILE", help="A table with one row per dialogue.")
    @click.option("--skip-bad", metavar="FILE", help="Write invalid records to FILE, and continue.")
    @wraps(command)
    def run_with_input(paths: tuple[str, ...], from_format: str | None, **arguments: Any) -> None:
        names = ("encoding", "columns", "keep_rows", "blanks", "metadata", "skip_bad")
        options = {"format": from_format, **{name: arguments.pop(name) for name in names}}
        parameters = click.get_current_context().params
        prints_corpus = (
            "to_format" in parameters and parameters["output"] == "-" and sys.stdout.isatty()
        )
        command(corpus=CorpusInput(paths, options, not prints_corpus), **arguments)

    return run_with_input
