"""Conversion between corpus formats and data frames."""

from typing import Any

from fsdialog.files import PathLike
from fsdialog.formats import Corpus, read
from fsdialog.formats.tables.frames import build_frame, from_frame
from fsdialog.formats.writing import write_validated
from fsdialog.memory import pause_gc

__all__ = ["convert", "from_frame", "to_frame"]


def convert(
    corpus: Corpus,
    output: PathLike,
    *,
    to: str | None = None,
    drop_source: bool = False,
    **options: Any,
) -> None:
    """Write a corpus in another format.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    output : path
        The output file, or "-" for standard output.
    to : str, optional
        The output format. The default follows the extension of `output`.
    drop_source : bool, default=False
        Whether to allow a format that cannot distinguish predictions from manual labels.
    **options
        Keyword arguments for `read`.

    Returns
    -------
    None
    """
    write_validated(read(corpus, **options), output, to, drop_source)


@pause_gc()
def to_frame(corpus: Corpus, **options: Any) -> Any:
    """Convert a corpus to a pandas data frame.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    **options
        Keyword arguments for `read`.

    Returns
    -------
    pandas.DataFrame
        One row per segment.
    """
    return build_frame(read(corpus, **options))
