"""Conversion to and from pandas data frames. pandas is an optional dependency."""

from collections.abc import Iterable, Iterator
from typing import Any

from fsdialog.corpus import Dialogue
from fsdialog.errors import MissingExtraError
from fsdialog.formats.context import ColumnNames, ReadContext
from fsdialog.formats.registry import FORMATS
from fsdialog.formats.source import Source
from fsdialog.formats.tables.reading import InputTable, NumberedRows, read_table
from fsdialog.formats.tables.writing import spool_table
from fsdialog.formats.target import Target

_LOCATION = "the data frame"


def build_frame(dialogues: Iterable[Dialogue]) -> Any:
    """Return a pandas data frame with one row per segment of `dialogues`."""
    try:
        import pandas
    except ImportError as error:
        raise MissingExtraError("to_frame requires pandas; run: pip install pandas") from error
    target = Target(_LOCATION, FORMATS["csv"], is_file=False)
    with spool_table(dialogues, target) as table:
        frame = pandas.DataFrame(list(table.iterate_rows()), columns=table.header)
    target.log_counts()
    if "checked" in frame:
        frame["checked"] = False
    return frame


def from_frame(
    frame: Any, *, columns: ColumnNames | None = None, keep_rows: bool = False
) -> Iterator[Dialogue]:
    """Read dialogues from a pandas data frame.

    Parameters
    ----------
    frame : pandas.DataFrame
        One row per segment, with the columns of any table. Rows are numbered from 0.
    columns : mapping, optional
        The frame's column name (or names, for "act") for each built-in column name.
    keep_rows : bool, default=False
        Whether each row is one segment with fixed boundaries.

    Returns
    -------
    iterator of Dialogue
    """
    return read_frame(frame, ReadContext(columns=columns, keep_rows=keep_rows))


def read_frame(frame: Any, context: ReadContext) -> Iterator[Dialogue]:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    frame = frame.astype(object).where(frame.notna(), "")

    def iterate_rows() -> NumberedRows:
        yield 0, [str(name) for name in frame.columns]
        for index, row in enumerate(frame.itertuples(index=False, name=None)):
            yield index, [_convert_cell(cell) for cell in row]

    source = Source(_LOCATION, "frame", FORMATS["csv"], context)
    return read_table(InputTable(_LOCATION, source.stem, iterate_rows), source)


def _convert_cell(cell: Any) -> Any:
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    # pandas stores an integer column as floats if any value is missing.
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
