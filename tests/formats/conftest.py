import pytest

from fsdialog.formats import read


@pytest.fixture
def saved(tmp_path):
    """Return a function that writes text or bytes to a new file and returns its path."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def outline():
    """Return a function that reads a corpus as {id: [(speaker, text, labelled segments)]}."""

    def summarise_segment(turn, segment):
        text = turn.text[slice(*segment.span)] if segment.span else None
        return text, segment.label and str(segment.label)

    def summarise_corpus(corpus, **options):
        return {
            dialogue.id: [
                (turn.speaker, turn.text, [summarise_segment(turn, s) for s in turn.segments])
                for turn in dialogue.turns
            ]
            for dialogue in read(corpus, **options)
        }

    return summarise_corpus
