"""The report base class, and the formatting of its tables and notes for a terminal."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

MAX_EXCERPT_LENGTH = 60
_CONTROL_CHARACTERS = dict.fromkeys([*range(10), *range(11, 32), *range(127, 160)], " ")


class ReportTable(NamedTuple):
    """A table of strings. The first `text_columns` columns are left-aligned, the rest right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


class Report(msgspec.Struct, kw_only=True):
    """The result of a command. Its fields are its JSON keys, and `str` formats it as tables."""

    @abstractmethod
    def build_sections(self) -> Sequence[ReportTable | str]:
        """Return the tables and notes to print, in order."""

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to built-in types.

        Returns
        -------
        dict
            The fields, with the same keys as the output of `--json`.
        """
        return msgspec.to_builtins(self)

    def to_json(self) -> str:
        """Serialise the report.

        Returns
        -------
        str
            Indented JSON, as `--json` prints it.
        """
        return msgspec.json.format(msgspec.json.encode(self)).decode()

    def __str__(self) -> str:
        from rich.console import Console

        buffer = StringIO()
        print_sections(self.build_sections(), Console(file=buffer, width=100))
        return buffer.getvalue()


def print_sections(sections: Sequence[ReportTable | str], console: Console) -> None:
    """Print `sections` to `console`, without interpreting markup or terminal escapes in them."""
    from rich import box, table, text

    def escape_text(content: str, style: str = "") -> text.Text:
        return text.Text(content.translate(_CONTROL_CHARACTERS), style)

    for index, section in enumerate(sections):
        if index:
            console.print()
        if isinstance(section, str):
            console.print(escape_text(section))
            continue
        rich_table = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column, name in enumerate(map(escape_text, section.header)):
            is_text = column < section.text_columns
            rich_table.add_column(name, justify="left" if is_text else "right", overflow="fold")
        for row in section.rows:
            rich_table.add_row(*map(escape_text, row))
        if section.title:
            console.print(escape_text(section.title, "bold"))
        console.print(rich_table)


def format_number(value: float | None, digits: int = 1, missing: str = "-") -> str:
    return missing if value is None else f"{value:.{digits}f}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_nonzero_counts(counts: Mapping[str, int]) -> list[str]:
    return [f"{description}: {count:,}." for description, count in counts.items() if count]


def format_truncation_note(limit: int, total: int) -> str:
    return f" (the {limit} most frequent of {total:,}; --json has all)" if total > limit else ""


def format_excerpt(text: str) -> str:
    """Return `text` on one line, truncated to MAX_EXCERPT_LENGTH characters."""
    line = " ".join(text[: 4 * MAX_EXCERPT_LENGTH].split())
    return line if len(line) <= MAX_EXCERPT_LENGTH else f"{line[: MAX_EXCERPT_LENGTH - 1]}…"
