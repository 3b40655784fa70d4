"""The public exception classes. Each message names the location, the cause and the remedy."""

import sys
from importlib import import_module
from types import ModuleType


class FsdialogError(Exception):
    """The base class of all exceptions that fsdialog defines.

    Parameters
    ----------
    message : str
        The location, the cause and the remedy.
    """


class InputError(FsdialogError, ValueError):
    """An invalid corpus, file or option.

    Parameters
    ----------
    message : str
        The file and line, or the option and its value, followed by the remedy.
    """


class ModelFileError(InputError):
    """A model file that is missing, corrupt, of another type, or in a newer format.

    Parameters
    ----------
    message : str
        The path, the cause and the remedy.
    """


class MissingExtraError(FsdialogError, ImportError):
    """An optional dependency that is not installed.

    Parameters
    ----------
    message : str
        The missing module, and the command that installs it.
    """


def import_extra(module: str, extra: str) -> ModuleType:
    """Import the optional `module`, or raise MissingExtraError naming the `extra` to install."""
    try:
        return import_module(module)
    except ImportError as error:
        # This interpreter's pip sees that fsdialog is installed, and adds only the extra.
        remedy = f'run: {sys.executable} -m pip install "fsdialog[{extra}]"'
        if module == "pynini" and sys.version_info >= (3, 15):
            remedy = "it has no build for Python 3.15, so install fsdialog[fst] under Python 3.14"
        raise MissingExtraError(f"the module {module} is not installed; {remedy}") from error
