"""The BIO table writer: one row per word, with a BIO tag and a label per dimension."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import BinaryIO

from fsdialog.corpus import Dialogue
from fsdialog.formats.diaml.word_index import WordIndex
from fsdialog.formats.source import Source
from fsdialog.formats.tables.delimited import escape_formulas
from fsdialog.formats.target import Target


def read(source: Source) -> Iterator[Dialogue]:
    raise source.make_error(None, "the bio format is write-only; read the original corpus instead")


def write(dialogues: Iterable[Dialogue], stream: BinaryIO, target: Target) -> None:
    corpus = list(dialogues)
    segments = [s for dialogue in corpus for turn in dialogue.turns for s in turn.segments]
    dimensions = sorted({s.dimension for s in segments}, key=lambda name: name or "")
    has_automatic_labels = not target.drop_source and any(s.is_automatic for s in segments)
    suffixes = ("", ":act", ":source")[: 2 + has_automatic_labels]
    columns = [f"{name or 'segment'}{suffix}" for name in dimensions for suffix in suffixes]

    text = io.TextIOWrapper(stream, "utf-8", newline="")
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(escape_formulas(["dialogue", "turn", "speaker", "token", *columns]))
    for dialogue in corpus:
        writer.writerows(_build_rows(dialogue, dimensions, len(suffixes), target))
    text.detach()


def _build_rows(
    dialogue: Dialogue, dimensions: list[str | None], column_count: int, target: Target
) -> Iterator[tuple[object, ...]]:
    """Return the rows of `dialogue`, with `column_count` columns for each of `dimensions`."""
    word_index, turns = WordIndex(dialogue), dialogue.turns
    word_count = len(word_index.words)
    columns = {
        name: [["O"] * word_count, [""] * word_count, [""] * word_count] for name in dimensions
    }
    for turn_index, segment in word_index.segments:
        words = word_index.find_segment_words(turn_index, segment)
        target.omitted_counts["labels with no span or no words"] += not words
        tags, acts, sources = columns[segment.dimension]
        act, source = escape_formulas([str(segment.label or ""), segment.source or ""])
        for word in words:
            tags[word], acts[word], sources[word] = "I", act, source
        if words:
            tags[words[0]] = "B"
            tags[words[-1]] = "E" if len(words) > 1 else "BE"
    [id], speakers = (
        escape_formulas([dialogue.id]),
        escape_formulas([turn.speaker for turn in turns]),
    )
    return zip(
        repeat(id),
        [turn_index + 1 for turn_index, _, _ in word_index.words],
        [speakers[turn_index] for turn_index, _, _ in word_index.words],
        escape_formulas(
            [turns[turn_index].text[start:end] for turn_index, start, end in word_index.words]
        ),
        *(column for name in dimensions for column in columns[name][:column_count]),
    )
