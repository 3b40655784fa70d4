r"""The table of corpus formats, and format lookup by name or by file name.

To add a format, write a module in this package and add a `CorpusFormat` to `_FORMATS_IN_ORDER`.
`read`, `write`, directory search, `--from` and `--to` then support it. The module defines:

- `read(source: Source) -> Iterator[Dialogue]`, which is called once per input file;
- if the entry has an `extension`, `write(dialogues, stream: BinaryIO, target: Target) -> None`,
  which is called once per output file with an iterable of validated dialogues.

The caller handles compression, atomic replacement and the overwrite guard. See `source.Source` and
`target.Target` for the rest of the interface. For example, `pipes.py` for lines of `speaker|text`,
with the entry `CorpusFormat("pipes", "pipes", r"\.pipes", ".pipes", is_single_dialogue=True)`:

    def read(source):
        turns = []
        for line_number, line in enumerate(source.read_lines(), 1):
            speaker, separator, text = line.strip().partition("|")
            if not separator:
                raise source.make_error(line_number, "has no '|'; write speaker|text")
            turns.append(Turn(speaker, text))
        yield source.build_dialogue(turns)

    def write(dialogues, stream, target):
        for dialogue in dialogues:
            target.count_omitted_details(dialogue, omits_times=True)
            for turn in dialogue.turns:
                target.omitted_counts["segments"] += len(turn.segments)
                stream.write(f"{turn.speaker}|{turn.text}\n".encode())
"""

import re
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from fsdialog.errors import InputError
from fsdialog.files import PathLike, get_uncompressed_name


class CorpusFormat(NamedTuple):
    """A registry entry. Patterns are regular expressions for the end of a file name.

    Attributes
    ----------
    name
        The value of `--from` and `--to`, in lower case.
    module
        The module with `read` and `write`, relative to `fsdialog.formats`.
    name_pattern
        Matches the lower-case names of this format's files, without .gz or .xz.
    extension
        The extension of an output file, or None for a read-only format.
    is_single_dialogue
        Whether an output file holds exactly one dialogue. A corpus is then written to a directory.
    is_published
        Whether this is the layout of a published corpus, whose directory's other files are skipped.
    group_pattern
        For a dialogue stored in several files, matches the suffix in which their paths differ.
    companion_pattern
        Like `name_pattern`, for auxiliary files that the reader opens and that hold no dialogue.
    """

    name: str
    module: str
    name_pattern: str
    extension: str | None = None
    is_single_dialogue: bool = False
    is_published: bool = False
    group_pattern: str | None = None
    companion_pattern: str | None = None

    def load_module(self) -> ModuleType:
        return import_module(f"fsdialog.formats.{self.module}")

    def matches_path(self, path: PathLike) -> bool:
        return _has_suffix(get_uncompressed_name(path), self.name_pattern)

    def is_companion(self, path: PathLike) -> bool:
        return _has_suffix(get_uncompressed_name(path), self.companion_pattern)


def _has_suffix(name: str, pattern: str | None) -> bool:
    return pattern is not None and re.search(f"(?:{pattern})$", name) is not None


_FORMATS_IN_ORDER = (  # The first match wins, so specific patterns come first.
    CorpusFormat("swda", "published.swda", r"\.utt\.csv", is_published=True),
    CorpusFormat("swda-dimensions", "published.swda_dimensions", r"\.utt\.csv"),
    CorpusFormat(
        "mrda", "published.mrda", r"\.dadb", is_published=True, companion_pattern=r"\.trans"
    ),
    CorpusFormat(
        "nxt",
        "published.nxt",
        r"\.(dialog-act|dialogue-acts|dialact|moves)\.xml",
        is_published=True,
        group_pattern=r"\.\w+\.[\w-]+\.xml",
        companion_pattern=r"\.(adjacency-pairs|words|terminals|timed-units)\.xml",
    ),
    CorpusFormat(
        "dstc2", "jsonl", r"^log\.json", is_published=True, companion_pattern=r"^label\.json"
    ),
    CorpusFormat(
        "sgd",
        "jsonl",
        r"^dialogues_\d{3}\.json",
        is_published=True,
        companion_pattern=r"^(schema|dialog_acts)\.json",
    ),
    CorpusFormat(
        "convokit",
        "published.convokit",
        r"^utterances\.jsonl?",
        is_published=True,
        companion_pattern=r"^(conversations|speakers|corpus|index)\.json",
    ),
    CorpusFormat("jsonl", "jsonl", r"\.(jsonl|ndjson)", ".jsonl"),
    CorpusFormat("json", "jsonl", r"\.json", ".json"),
    CorpusFormat("messages", "jsonl", r"\.jsonl?"),
    CorpusFormat("whisper", "jsonl", r"\.json"),
    CorpusFormat("csv", "tables.delimited", r"\.csv", ".csv"),
    CorpusFormat("tsv", "tables.delimited", r"\.(tsv|tab)", ".tsv"),
    CorpusFormat("xlsx", "tables.workbook", r"\.xlsx", ".xlsx"),
    CorpusFormat("xls", "tables.workbook", r"\.(xls[mb]?|ods)"),
    CorpusFormat("txt", "transcripts.plain_text", r"\.txt", ".txt"),
    CorpusFormat("docx", "transcripts.word", r"\.docx"),
    CorpusFormat("eaf", "tiers.elan", r"\.eaf", ".eaf", is_single_dialogue=True),
    CorpusFormat(
        "textgrid",
        "tiers.textgrid",
        r"\.textgrid",
        ".TextGrid",
        is_single_dialogue=True,
        group_pattern=r"[-_.][^\W\d_][^ -@_]*\.textgrid",
    ),
    CorpusFormat("dia", "published.dihana", r"\.dia", ".dia", is_single_dialogue=True),
    CorpusFormat("diaml", "diaml", r"\.diaml", ".diaml", is_single_dialogue=True),
    CorpusFormat("bio", "diaml.token_table", r"\.bio", ".bio"),
    CorpusFormat("cha", "transcripts.childes", r"\.cha"),
    CorpusFormat("vtt", "transcripts.subtitles", r"\.vtt"),
    CorpusFormat("srt", "transcripts.subtitles", r"\.srt"),
)
FORMATS = {format.name: format for format in _FORMATS_IN_ORDER}
WRITABLE_FORMATS = {format.name: format for format in _FORMATS_IN_ORDER if format.extension}
DEFAULT_FORMAT = FORMATS["jsonl"]


def get_format(name: str, formats: dict[str, CorpusFormat]) -> CorpusFormat:
    if name.lower() not in formats:
        raise InputError(f"the format {name!r} is not one of {', '.join(formats)}")
    return formats[name.lower()]


def find_format(path: PathLike, formats: dict[str, CorpusFormat] = FORMATS) -> CorpusFormat | None:
    """Return the first of `formats` whose `name_pattern` matches `path`, or None."""
    name = get_uncompressed_name(path)
    return next((f for f in formats.values() if _has_suffix(name, f.name_pattern)), None)
