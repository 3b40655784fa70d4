"""Property tests: each writable format reads back the fields that it stores."""

from pathlib import Path
from tempfile import mkdtemp

import pytest
from corpus_strategies import corpora, single_line_turns, turns
from hypothesis import given
from hypothesis import strategies as st

from fsdialog.api.convert import from_frame, to_frame
from fsdialog.corpus import Dialogue
from fsdialog.formats import read, write


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips")


@given(corpora(turns()))
def test_json_and_tables_preserve_all_fields(directory, dialogues):
    for extension in ["jsonl", "json", "csv", "tsv.gz", "xlsx"]:
        write(dialogues, directory / f"a.{extension}")
        assert list(read(directory / f"a.{extension}")) == dialogues, extension
    assert list(from_frame(to_frame(dialogues))) == dialogues


def get_common_fields(turn):
    """Return the fields of the single-line `turn` that transcript and tier formats store."""
    spanned = [s for s in turn.segments if s.span]
    return (
        turn.speaker,
        turn.text,
        [(s.span, s.label, s.source, s.confidence) for s in spanned],
        [(s.label, s.source) for s in turn.segments if not s.span],
    )


@given(corpora(single_line_turns()))
def test_transcripts_and_tiers_preserve_text_labels_and_sources(directory, dialogues):
    for name in ["txt", "eaf", "textgrid"]:
        path = Path(mkdtemp(dir=directory)) / "out"
        write(dialogues, path, format=name)
        actual = {d.id: list(map(get_common_fields, d.turns)) for d in read(path, format=name)}
        assert actual == {d.id: list(map(get_common_fields, d.turns)) for d in dialogues}, name


@given(st.lists(single_line_turns(), min_size=1, max_size=4))
def test_dia_preserves_text_and_spanned_labels(directory, turns):
    write(Dialogue("a", turns), directory / "a.dia", drop_source=True)
    for original, restored in zip(turns, next(read(directory / "a.dia")).turns, strict=True):
        assert (restored.speaker, restored.text) == (original.speaker, original.text)
        spanned = [(s.label, s.span) for s in original.segments if s.span and s.act]
        assert [(s.label, s.span) for s in restored.segments] == spanned
