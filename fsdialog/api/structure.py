"""Analysis of dialogue structure: patterns, games, links and communicative functions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from fsdialog.analysis.functions import FunctionsReport, count_functions
from fsdialog.analysis.parses import ParsedGames
from fsdialog.analysis.patterns import PatternsReport, count_patterns
from fsdialog.analysis.search import SearchReport, search_corpus
from fsdialog.analysis.unintended import UnintendedReport, find_unintended_functions
from fsdialog.api.arguments import check_range, ensure_list, read_dialogues
from fsdialog.api.models import resolve_model
from fsdialog.automata.patterns import Pattern
from fsdialog.corpus import Dialogue
from fsdialog.corpus.views import hide_labels
from fsdialog.files import PathLike
from fsdialog.formats import Corpus, read
from fsdialog.labelling.labeller import Labeller
from fsdialog.linking.linker import Linker
from fsdialog.memory import pause_gc
from fsdialog.modelfile import Model
from fsdialog.schemes import SchemeLike, load_scheme

DEFAULT_DIMENSION_SCHEME = "iso-24617-2"


@pause_gc()
def patterns(
    corpus: Corpus,
    *,
    sizes: int | Iterable[int] = (2, 3),
    level: str = "act",
    by: str = "frequency",
    top: int = 10,
    examples: int = 1,
) -> PatternsReport:
    """Count label n-grams, anywhere and across a change of speaker.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    sizes : int or iterable of int, default=(2, 3)
        The n-gram sizes, from 2 to 8.
    level : {"act", "frame", "case"}, default="act"
        The deepest label level that distinguishes n-grams.
    by : {"frequency", "association"}, default="frequency"
        The ranking: by count, or by the log-likelihood ratio.
    top : int, default=10
        The number of n-grams per table, or 0 for all.
    examples : int, default=1
        The number of example passages per n-gram.

    Returns
    -------
    PatternsReport
        The top n-grams of each size, with counts, association and examples.
    """
    check_range(top=top, examples=examples)
    return count_patterns(read(corpus), sorted(set(ensure_list(sizes))), level, by, top, examples)


@pause_gc()
def search(corpus: Corpus, pattern: str, *, top: int = 10) -> SearchReport:
    """Find the matches of a label pattern.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    pattern : str
        A label pattern, such as "Rejection _ Answer".
    top : int, default=10
        The number of passages and sequences to report, or 0 for all.

    Returns
    -------
    SearchReport
        The match counts, the most frequent act sequences and the first passages.
    """
    check_range(top=top)
    return search_corpus(read(corpus), Pattern(pattern), top)


@pause_gc()
def games(
    corpus: Corpus, *, scheme: SchemeLike | None = None, simple: bool = False, topics: bool = False
) -> ParsedGames:
    """Parse dialogues into dialogue games.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    scheme : Scheme, str or path, optional
        A scheme that defines games. The default is the built-in scheme that has the most labels of
        `corpus`.
    simple : bool, default=False
        Whether to find only questions that are answered immediately.
    topics : bool, default=False
        Whether an answer ends where its topic changes.

    Returns
    -------
    ParsedGames
        An iterable of the annotated dialogues, with a `report` and `transcripts()`.
    """
    loaded_scheme = None if scheme is None else load_scheme(scheme)
    return ParsedGames(read(corpus), loaded_scheme, simple=simple, topics=topics)


def link(model: Model | PathLike, corpus: Corpus) -> Iterator[Dialogue]:
    """Link each response to the segment that it answers.

    Parameters
    ----------
    model : Model or path
        A linker, or its file.
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.

    Returns
    -------
    iterator of Dialogue
        The dialogues with predicted links, computed lazily.
    """
    return resolve_model(model, Linker).link_dialogues(read(corpus))


@pause_gc()
def functions(
    corpus: Corpus, *, scheme: SchemeLike | None = None, markers: Sequence[str] = ()
) -> FunctionsReport:
    """Count the communicative functions of turns, segments and discourse markers.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    scheme : Scheme, str or path, optional
        The scheme with the entailments. The default is ISO 24617-2.
    markers : str or sequence of str, optional
        The discourse markers to list. The default is the most frequent ones.

    Returns
    -------
    FunctionsReport
        The mean function counts under each counting strategy, and the functions of each marker.
    """
    loaded_scheme = load_scheme(scheme or DEFAULT_DIMENSION_SCHEME)
    return count_functions(read_dialogues(corpus), loaded_scheme, ensure_list(markers))


@pause_gc()
def unintended(
    model: Model | PathLike,
    corpus: Corpus,
    *,
    scheme: SchemeLike | None = None,
    speakers: Sequence[str] = (),
    confidence: float = 0.5,
    roles: Mapping[str, str] | None = None,
    threads: int | None = None,
) -> UnintendedReport:
    """Relabel turns, and list the predicted functions that the turns' labels do not imply.

    Parameters
    ----------
    model : Model or path
        A labeller, or its file.
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        Prompts or generated turns, labelled with their intended acts.
    scheme : Scheme, str or path, optional
        The scheme with the entailments. The default is ISO 24617-2.
    speakers : str or sequence of str, optional
        The speakers to check. The default is all.
    confidence : float, default=0.5
        The minimum confidence of a reported prediction.
    roles : mapping of str to str, optional
        Speaker names and the model's roles for them. In a name, `*` matches any text.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.

    Returns
    -------
    UnintendedReport
        The unintended functions, by descending confidence.
    """
    check_range(1, confidence=confidence)
    labeller = resolve_model(model, Labeller)
    loaded_scheme = load_scheme(scheme or DEFAULT_DIMENSION_SCHEME)
    dialogues = read_dialogues(corpus)
    predictions = labeller.label(map(hide_labels, dialogues), roles=roles, threads=threads)
    return find_unintended_functions(
        dialogues, predictions, loaded_scheme, ensure_list(speakers), confidence
    )
