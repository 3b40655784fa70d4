"""Corpus statistics."""

from fsdialog.evaluation.corpus_statistics import CorpusStatistics, compute_corpus_statistics
from fsdialog.formats import Corpus, read
from fsdialog.memory import pause_gc


@pause_gc()
def stats(corpus: Corpus) -> CorpusStatistics:
    """Count the contents of a corpus in one streaming pass.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.

    Returns
    -------
    Report
        The counts of dialogues, turns, words, speakers and labels.
    """
    return compute_corpus_statistics(read(corpus))
