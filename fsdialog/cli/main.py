"""The `fsdialog` entry point: command registration, logging and exit codes."""

import errno
import logging
import os
import signal
import sys
from io import TextIOWrapper

import click

from fsdialog.cli.commands import analysis, corpora, evaluation, models
from fsdialog.errors import FsdialogError
from fsdialog.files.guard import guard_files
from fsdialog.memory import pause_gc
from fsdialog.version import VERSION

COMMANDS = {
    name: command
    for module in (corpora, models, evaluation, analysis)
    for name, command in module.group.commands.items()
}
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
_EXIT_SIGNALS = ("SIGTERM", "SIGHUP", "SIGBREAK")


class _ErrorHandlingGroup(click.Group):
    """A command group that converts each expected exception to one message and an exit code."""

    def invoke(self, ctx: click.Context) -> None:
        try:
            with guard_files():
                super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # click exits without a message.
        except FsdialogError as error:
            _exit_with_message(f"error: {error}", EXIT_BAD_INPUT)
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            remedy = "; free some disk space" if error.errno == errno.ENOSPC else ""
            _exit_with_message(
                f"error: {location}{error.strerror or error}{remedy}", EXIT_BAD_INPUT
            )
        except MemoryError:
            _exit_with_message(
                "error: out of memory; use part of the corpus, or fewer --threads", EXIT_BAD_INPUT
            )
        except KeyboardInterrupt:
            _exit_with_message("interrupted", EXIT_INTERRUPTED)


def _exit_with_message(message: str, status: int) -> None:
    click.echo(f"fsdialog: {message}", err=True)
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    raise click.exceptions.Exit(status)


def _exit_on_signal(signal_number: int, _frame: object) -> None:
    # A closing terminal sends SIGHUP twice, and the second must not interrupt the cleanup.
    signal.signal(signal_number, signal.SIG_IGN)
    sys.exit(128 + signal_number)


class _StderrHandler(logging.Handler):
    """A handler that resolves `sys.stderr` for each record, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"fsdialog: {record.getMessage()}", file=sys.stderr)


@click.group(
    cls=_ErrorHandlingGroup,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(VERSION, prog_name="fsdialog")
def program() -> None:
    """Label, predict and generate dialogue acts with stochastic finite-state models."""


@pause_gc()
def main() -> None:
    # The kernels manage their own threads, and the OpenBLAS thread pool slows NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # SystemExit unwinds the stack, which removes temporary files. Under nohup, SIGHUP is ignored.
    for signal_number in signal.Signals:
        if (
            signal_number.name in _EXIT_SIGNALS
            and signal.getsignal(signal_number) != signal.SIG_IGN
        ):
            signal.signal(signal_number, _exit_on_signal)
    # On Windows, a pipe or a file would default to a legacy code page instead of UTF-8.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(handlers=[_StderrHandler()])
    logging.getLogger("fsdialog").setLevel(logging.INFO)
    program(prog_name="fsdialog")
