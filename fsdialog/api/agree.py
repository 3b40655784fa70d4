"""Inter-annotator agreement."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from fsdialog.api.arguments import check_range
from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.evaluation import agreement
from fsdialog.evaluation.agreement_report import AgreementReport
from fsdialog.formats import Corpus, read
from fsdialog.formats.spelling import collect_labels, match_spelling
from fsdialog.formats.unique_names import make_unique_name
from fsdialog.memory import pause_gc
from fsdialog.schemes import SchemeLike, load_scheme


@pause_gc()
def agree(
    *corpora: Corpus,
    names: Sequence[str] | None = None,
    scheme: SchemeLike | None = None,
    decay: float = 0.75,
) -> AgreementReport:
    """Measure the agreement between annotations of the same dialogues.

    Parameters
    ----------
    *corpora : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        Two or more corpora, one per annotator.
    names : sequence of str, optional
        The annotator names. The default is the file paths, or "annotator N".
    scheme : Scheme, str or path, optional
        A scheme whose hierarchy defines the weighted kappa.
    decay : float, default=0.75
        In the weighted kappa, an act and its ancestor `d` levels above have agreement `decay ** d`.

    Returns
    -------
    AgreementReport
        The agreement coefficients and the disagreements.
    """
    if len(corpora) < 2:
        raise InputError(f"agree needs two or more corpora, one per annotator, not {len(corpora)}")
    if names is None:
        names = [
            os.fspath(corpus) if isinstance(corpus, str | os.PathLike) else f"annotator {position}"
            for position, corpus in enumerate(corpora, 1)
        ]
    if len(names) != len(corpora):
        raise InputError(f"names has {len(names)} items, expected {len(corpora)} (one per corpus)")
    check_range(1, decay=decay)
    loaded_scheme = None if scheme is None else load_scheme(scheme)
    name_counts: Counter[str] = Counter()
    unique_names = [make_unique_name(name, name_counts) for name in names]
    annotations: list[list[Dialogue]] = []
    for corpus in corpora:
        known_labels = collect_labels(chain.from_iterable(annotations))
        annotations.append(list(match_spelling(read(corpus), known_labels)))
    return agreement.measure_agreement(annotations, unique_names, loaded_scheme, decay)
