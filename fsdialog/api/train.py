"""Training of a model for any task."""

import inspect
import logging
from array import array
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from fsdialog.api.arguments import check_range
from fsdialog.api.models import resolve_model_class
from fsdialog.corpus import Dialogue
from fsdialog.corpus.fingerprints import compute_text_fingerprint
from fsdialog.corpus.speakers import rename_speakers
from fsdialog.errors import InputError
from fsdialog.files import PathLike
from fsdialog.formats import Corpus, read
from fsdialog.labelling.dimensions.labeller import train_labeller
from fsdialog.memory import pause_gc
from fsdialog.modelfile import Model, Provenance
from fsdialog.schemes import SchemeLike, load_scheme
from fsdialog.schemes.conforming import remove_violations
from fsdialog.text.categories import Categories
from fsdialog.threads import resolve_thread_count

log = logging.getLogger(__name__)


@pause_gc()
def train(
    corpus: Corpus,
    *,
    task: str = "label",
    method: str | None = None,
    categories: Categories | PathLike | None = None,
    strategy: str | None = None,
    scheme: SchemeLike | None = None,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Train a model on labelled dialogues.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    task : {"label", "predict", "generate", "link"}, default="label"
        The task of the model.
    method : str, optional
        The method name. The default is the task's first method in `fsdialog train --help`.
    categories : Categories or path, optional
        Word categories, such as towns and times.
    strategy : {"joint", "independent", "cascaded"}, optional
        How a labeller handles segments that have a dimension. The default is "joint".
    scheme : Scheme, str or path, optional
        A scheme whose rules of severity "error" a labeller never violates.
    roles : mapping of str to str, optional
        Speaker names and the model's roles for them. In a name, `*` matches any text.
    seed : int, default=0
        The random seed.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.
    **options
        Options of the method, such as `k`.

    Returns
    -------
    Model
        The trained model. `save(path)` writes it.
    """
    trainer = resolve_model_class(task, method).train  # type: ignore[attr-defined]
    check_range(seed=seed)
    if categories is not None and not isinstance(categories, Categories):
        categories = Categories.read(categories)
    loaded_scheme = None if scheme is None else load_scheme(scheme)
    if task != "label":
        options |= {"scheme": loaded_scheme, "strategy": strategy}

    # Pass only the options that are parameters of the method's `train`.
    name, parameters = trainer.__self__.method, inspect.signature(trainer).parameters
    arguments = {k: v for k, v in {"categories": categories, **options}.items() if v is not None}
    if "k" in arguments and "k" not in parameters:
        log.warning("the method %r has no order, so k=%s is ignored", name, arguments.pop("k"))
    if unsupported := arguments.keys() - parameters.keys():
        raise InputError(
            f"the method {name!r} has no option {min(unsupported)!r}; "
            "omit it, or choose another method"
        )
    common_options = {"seed": seed, "threads": resolve_thread_count(threads)}
    arguments |= {option: value for option, value in common_options.items() if option in parameters}

    fingerprints = array("Q")

    def read_and_fingerprint() -> Iterator[Dialogue]:
        for dialogue in rename_speakers(read(corpus), roles) if roles else read(corpus):
            fingerprints.append(compute_text_fingerprint(dialogue))
            yield dialogue
        if not fingerprints:
            raise InputError(
                "the corpus is empty (0 dialogues); pass at least one labelled dialogue"
            )

    if task == "label":
        training_data = list(
            read_and_fingerprint()
            if loaded_scheme is None
            else remove_violations(read_and_fingerprint(), loaded_scheme)
        )
        labeller = train_labeller(training_data, partial(trainer, **arguments), strategy)
        model: Model = replace(labeller, scheme=loaded_scheme)
    else:
        model = trainer(read_and_fingerprint(), **arguments)
    sorted_fingerprints = np.sort(np.array(fingerprints, np.uint64))
    return replace(model, provenance=Provenance(seed=seed, fingerprints=sorted_fingerprints))
