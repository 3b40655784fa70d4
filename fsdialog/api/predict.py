"""Next-act prediction and surprisal."""

from collections.abc import Iterator, Mapping

from fsdialog.api.models import match_model_spelling, resolve_model
from fsdialog.corpus import Dialogue
from fsdialog.files import PathLike
from fsdialog.formats import Corpus, read
from fsdialog.memory import pause_gc
from fsdialog.modelfile import Model
from fsdialog.prediction.annotation import annotate_dialogues
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.surprise import SurpriseReport, rank_by_surprisal


def predict(
    model: Model | PathLike,
    corpus: Corpus,
    *,
    roles: Mapping[str, str] | None = None,
    threads: int | None = None,
) -> Iterator[Dialogue]:
    """Add to each segment the act distribution predicted from its history.

    Parameters
    ----------
    model : Model or path
        A predictor, or its file.
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    roles : mapping of str to str, optional
        Speaker names and the model's roles for them. In a name, `*` matches any text.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.

    Returns
    -------
    iterator of Dialogue
        The dialogues, computed lazily. Segments have `expected` and `expected_labels`, and each
        dialogue has `extra["expected_next"]`.
    """
    predictor = resolve_model(model, Predictor)
    return annotate_dialogues(
        predictor, match_model_spelling(read(corpus), predictor), roles, threads
    )


@pause_gc()
def surprise(
    model: Model | PathLike,
    corpus: Corpus,
    *,
    top: int = 10,
    roles: Mapping[str, str] | None = None,
    threads: int | None = None,
) -> SurpriseReport:
    """Rank dialogues and turns by the surprisal of their acts.

    Parameters
    ----------
    model : Model or path
        A predictor, or its file.
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    top : int, default=10
        The number of dialogues, and of turns, to report.
    roles : mapping of str to str, optional
        Speaker names and the model's roles for them. In a name, `*` matches any text.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.

    Returns
    -------
    SurpriseReport
        The least probable dialogues and turns under `model`.
    """
    predictor = resolve_model(model, Predictor)
    return rank_by_surprisal(
        predictor, match_model_spelling(read(corpus), predictor), top, roles, threads
    )
