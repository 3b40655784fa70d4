"""Command output: the options for writing a corpus, and report printing."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from fsdialog.corpus import Dialogue
    from fsdialog.reporting.tables import Report

Command = Callable[..., None]


@dataclass(frozen=True)
class CorpusOutput:
    """The output path (-o) and the corpus writer options."""

    path: str
    format: str | None = None
    drop_source: bool = False

    def write(self, dialogues: Iterable[Dialogue], known_acts: Collection[str] = ()) -> None:
        """Write `dialogues`. A workbook's drop-down list also includes `known_acts`."""
        from fsdialog.formats.writing import write_validated

        write_validated(dialogues, self.path, self.format, self.drop_source, known_acts)


def add_output_options(command: Command) -> Command:
    """Add -o and the writing options to `command`, passed as `output: CorpusOutput`."""

    @click.option("-o", "--output", default="-", metavar="OUT", help="[default: standard output]")
    @click.option(
        "--to",
        "to_format",
        metavar="FORMAT",
        help="jsonl, json, csv, tsv, xlsx, txt, eaf, textgrid, dia, diaml or bio. "
        "[default: by extension]",
    )
    @click.option(
        "--drop-source",
        is_flag=True,
        help="Allow a format that cannot distinguish predictions from manual labels.",
    )
    @wraps(command)
    def run_with_output(
        output: str, to_format: str | None, drop_source: bool, **arguments: Any
    ) -> None:
        command(output=CorpusOutput(output, to_format, drop_source), **arguments)

    return run_with_output


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        click.echo(report.to_json().encode())
    else:
        from rich.console import Console

        from fsdialog.reporting.tables import print_sections

        terminal = Console()
        print_sections(
            report.build_sections(), terminal if terminal.is_terminal else Console(width=120)
        )
