"""Validation of a corpus."""

from typing import Any

from fsdialog.api.arguments import check_range
from fsdialog.errors import InputError
from fsdialog.evaluation import validation
from fsdialog.evaluation.validation_report import ValidationReport
from fsdialog.formats import Corpus
from fsdialog.formats.reading import read_with_file_names
from fsdialog.memory import pause_gc
from fsdialog.schemes import SchemeLike, load_scheme


@pause_gc()
def validate(
    corpus: Corpus,
    *,
    scheme: SchemeLike | None = None,
    suspects: bool = False,
    confidence: float = 0.85,
    seed: int = 0,
    threads: int | None = None,
    **read_options: Any,
) -> ValidationReport:
    """Check the labels of a corpus.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    scheme : Scheme, str or path, optional
        A scheme whose inventories and rules are also checked.
    suspects : bool, default=False
        Whether to list the manual labels that differ from cross-validated predictions.
    confidence : float, default=0.85
        The minimum prediction confidence for a suspect label.
    seed : int, default=0
        The random seed.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.
    **read_options
        Keyword arguments for `read`.

    Returns
    -------
    ValidationReport
        The errors and warnings with their locations, and any suspect labels.
    """
    check_range(1, confidence=confidence)
    loaded_scheme = None if scheme is None else load_scheme(scheme)
    file_dialogues = list(read_with_file_names(corpus, **read_options))
    if not file_dialogues:
        raise InputError("the corpus is empty (0 dialogues); pass at least one dialogue")
    files, dialogues = zip(*file_dialogues, strict=True)
    report = validation.validate_corpus(dialogues, files, loaded_scheme)
    if suspects:
        from fsdialog.api.models import resolve_model
        from fsdialog.api.train import train
        from fsdialog.evaluation.suspects import find_suspects
        from fsdialog.labelling.labeller import Labeller

        report.suspects = find_suspects(
            dialogues,
            files,
            lambda training_data: resolve_model(
                train(training_data, seed=seed, threads=threads), Labeller
            ),
            confidence=confidence,
            seed=seed,
            threads=threads,
        )
    return report
