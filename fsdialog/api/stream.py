"""Incremental labelling."""

from collections.abc import Mapping
from typing import Any

from fsdialog.api.models import resolve_model
from fsdialog.files import STANDARD_STREAM, PathLike, open_input, open_output
from fsdialog.labelling.labeller import Labeller
from fsdialog.modelfile import Model
from fsdialog.streaming import Stream
from fsdialog.streaming.protocol import generate_responses


def stream(
    model: Model | PathLike,
    *,
    roles: Mapping[str, str] | None = None,
    fusion: str = "learnt",
    acts_only: bool = False,
) -> Stream:
    """Start labelling one dialogue incrementally.

    Parameters
    ----------
    model : Model or path
        A labeller, or its file.
    roles : mapping of str to str, optional
        Speaker names and the model's roles for them. In a name, `*` matches any text.
    fusion : {"learnt", "vote", "token", "chunk"}, default="learnt"
        The method that selects the act of the newest segment.
    acts_only : bool, default=False
        Whether to skip frames, cases and values, which take most of the time.

    Returns
    -------
    Stream
        A decoder for one thread. Call `push` with words, and `end_turn` after each turn.
    """
    return Stream(resolve_model(model, Labeller), roles=roles, fusion=fusion, acts_only=acts_only)


def label_lines(model: Model | PathLike, path: PathLike, output: PathLike, **settings: Any) -> None:
    """Label each line of the file or pipe `path` as it arrives, and write JSON to `output`."""
    labeller = resolve_model(model, Labeller)
    name = "standard input" if path == STANDARD_STREAM else str(path)
    with open_input(path) as source, open_output(output) as target:
        for record in generate_responses(source, name, lambda: stream(labeller, **settings)):
            target.write(record)
            target.flush()
