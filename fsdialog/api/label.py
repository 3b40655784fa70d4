"""Segmentation and labelling of a corpus."""

from collections.abc import Iterator, Mapping

from fsdialog.api.models import match_model_spelling, resolve_model
from fsdialog.corpus import Dialogue
from fsdialog.files import PathLike
from fsdialog.formats import Corpus, read
from fsdialog.labelling.labeller import Labeller
from fsdialog.modelfile import Model


def label(
    model: Model | PathLike,
    corpus: Corpus,
    *,
    overwrite: bool = False,
    nbest: int = 0,
    roles: Mapping[str, str] | None = None,
    threads: int | None = None,
) -> Iterator[Dialogue]:
    """Segment and label dialogues.

    Parameters
    ----------
    model : Model or path
        A labeller, or its file.
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    overwrite : bool, default=False
        Whether to replace manual labels too. Otherwise they constrain the decoding.
    nbest : int, default=0
        The number of alternative labellings to add to each turn.
    roles : mapping of str to str, optional
        Speaker names and the model's roles for them. In a name, `*` matches any text.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.

    Returns
    -------
    iterator of Dialogue
        The dialogues with predicted segments, computed lazily.
    """
    labeller = resolve_model(model, Labeller)
    dialogues = match_model_spelling(read(corpus), labeller)
    return labeller.label(dialogues, overwrite=overwrite, nbest=nbest, roles=roles, threads=threads)
