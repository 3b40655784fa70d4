"""Resolution of a task and method to its model class, and model loading."""

import pkgutil
from collections.abc import Iterable

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.files import PathLike
from fsdialog.formats.spelling import match_spelling
from fsdialog.methods import DIMENSIONS_SUFFIX, METHODS
from fsdialog.modelfile import Model, load_model


def resolve_model_class(task: str, method: str | None = None) -> type[Model]:
    """Return the class that implements `method`, or the default method of `task`."""
    if task not in METHODS:
        raise InputError(f"task must be one of {', '.join(METHODS)}, not {task!r}")
    methods = METHODS[task]
    if method is not None and method not in methods:
        raise InputError(
            f"the task {task!r} has no method {method!r}; choose from {', '.join(methods)}"
        )
    return pkgutil.resolve_name(methods[method or next(iter(methods))])


def load(path: PathLike) -> Model:
    """Load a model of any task and method.

    Parameters
    ----------
    path : path
        A file written by `Model.save` or `fsdialog train`.

    Returns
    -------
    Model
        The labeller, predictor, generator or linker.
    """
    return load_model(path, _resolve_stored_class)


def _resolve_stored_class(task: str, method: str) -> type[Model]:
    method_class = resolve_model_class(task, method.removesuffix(DIMENSIONS_SUFFIX))
    if not method.endswith(DIMENSIONS_SUFFIX):
        return method_class
    return pkgutil.resolve_name("fsdialog.labelling.dimensions.labeller:DimensionLabeller")[
        method_class
    ]


def match_model_spelling(dialogues: Iterable[Dialogue], model: Model) -> Iterable[Dialogue]:
    """Return `dialogues` with the spelling of each label matched to that in `model`."""
    list_labels = getattr(model, "list_labels", None)
    return match_spelling(dialogues, list_labels()) if list_labels else dialogues


def resolve_model[ModelType: Model](
    model: Model | PathLike, expected_type: type[ModelType]
) -> ModelType:
    """Return `model`, loaded if it is a path, and check that it is an `expected_type`."""
    loaded = model if isinstance(model, Model) else load(model)
    if not isinstance(loaded, expected_type):
        name = "this model" if loaded is model else model
        raise InputError(
            f"{name} was trained to {loaded.task}, not to {expected_type.task}; "
            f"train one with --task {expected_type.task}"
        )
    return loaded
