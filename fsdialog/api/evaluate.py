"""Scoring of a model, or of a labelled corpus, against gold labels."""

from collections.abc import Mapping

from fsdialog.api.arguments import read_dialogues
from fsdialog.api.models import load, match_model_spelling
from fsdialog.evaluation import labelling
from fsdialog.evaluation.dimensions import DimensionsReport
from fsdialog.evaluation.labelling_report import LabellingReport
from fsdialog.evaluation.tasks import resolve_task_function
from fsdialog.files import PathLike
from fsdialog.formats import Corpus
from fsdialog.formats.blanks import MEANING_REQUIRED
from fsdialog.formats.spelling import collect_labels, match_spelling
from fsdialog.memory import pause_gc
from fsdialog.modelfile import Model
from fsdialog.reporting.tables import Report


@pause_gc()
def evaluate(
    model: Model | PathLike,
    gold: Corpus,
    *,
    given_boundaries: bool = False,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Report:
    """Score a model of any task against gold dialogues.

    Parameters
    ----------
    model : Model or path
        A trained model, or its file.
    gold : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The gold dialogues. Their annotation is hidden from a labeller.
    given_boundaries : bool, default=False
        Whether a labeller is given the gold spans.
    roles : mapping of str to str, optional
        Speaker names and the model's roles for them. In a name, `*` matches any text.
    seed : int, default=0
        The random seed of the bootstrap intervals.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.

    Returns
    -------
    Report
        The metrics of the model's task.
    """
    loaded = model if isinstance(model, Model) else load(model)
    evaluate_model = resolve_task_function(
        loaded.task,
        "evaluate",
        given_boundaries=given_boundaries,
        roles=roles,
        seed=seed,
        threads=threads,
    )
    return evaluate_model(
        loaded, list(match_model_spelling(read_dialogues(gold, blanks=MEANING_REQUIRED), loaded))
    )


@pause_gc()
def score(
    labelled: Corpus, gold: Corpus, *, roles: Mapping[str, str] | None = None, seed: int = 0
) -> LabellingReport | DimensionsReport:
    """Score labelled dialogues against the gold dialogues with the same ids.

    Parameters
    ----------
    labelled : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The labels to score, from any tool or annotator.
    gold : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The gold dialogues.
    roles : mapping of str to str, optional
        Speaker names and the roles under which they are reported.
    seed : int, default=0
        The random seed of the bootstrap intervals.

    Returns
    -------
    LabellingReport or DimensionsReport
        The labelling metrics, by dimension if the gold segments have dimensions.
    """
    reference = read_dialogues(gold, blanks=MEANING_REQUIRED)
    predicted = list(match_spelling(read_dialogues(labelled), collect_labels(reference)))
    return labelling.score_labelled_corpus(predicted, reference, roles=roles, seed=seed)
