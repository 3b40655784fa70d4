import pytest

from fsdialog import Dialogue, Label, Segment, Turn


@pytest.fixture(scope="session")
def dialogue():
    """A dialogue factory for turns such as `No,=Rejection | on Friday.=Answer::Day`."""

    def parse_turn(index, notation):
        text, segments = "", []
        for piece in notation.split(" | "):
            words, has_label, label = piece.partition("=")
            text += " " * bool(text)
            if has_label:
                segments.append(Segment((len(text), len(text + words)), *Label.parse(label)))
            text += words
        return Turn("AB"[index % 2], text, segments)

    return lambda *turns, id="d": Dialogue(id, [parse_turn(*pair) for pair in enumerate(turns)])


@pytest.fixture
def scheme_file(tmp_path):
    def write_scheme(text):
        path = tmp_path / "own.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_scheme
