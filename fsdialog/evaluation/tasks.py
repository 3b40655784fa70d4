"""The registry of each task's evaluation functions.

Each is called as `function(model, gold, **options)`, where `gold` is a list of dialogues, and
declares only the options that it uses. An "evaluate" function returns a Report. A "headline"
function returns the statistics that `benchmark` compares, with the ranking metric first.
"""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from fsdialog.errors import InputError

_FUNCTIONS = {
    ("label", "evaluate"): "fsdialog.evaluation.labelling:evaluate_labeller",
    ("label", "headline"): "fsdialog.evaluation.labelling:compute_headline_statistics",
    ("predict", "evaluate"): "fsdialog.evaluation.prediction:evaluate_predictor",
    ("predict", "headline"): "fsdialog.evaluation.prediction:compute_headline_statistics",
    ("generate", "evaluate"): "fsdialog.evaluation.generation:evaluate",
    ("link", "evaluate"): "fsdialog.evaluation.linking:evaluate_linker",
}


def resolve_task_function(task: str, name: str, **options: Any) -> Callable[..., Any]:
    """Return the function `name` of `task`, with the `options` that it accepts bound.

    Raises InputError for any other option that is set, except `seed` and `threads`.
    """
    function = pkgutil.resolve_name(_FUNCTIONS[task, name])
    parameters = inspect.signature(function).parameters
    for option, value in options.items():
        if value and option not in (*parameters, "seed", "threads"):
            raise InputError(
                f"the option {option!r} does not apply to a model trained to {task}; omit it"
            )
    return partial(function, **{key: value for key, value in options.items() if key in parameters})
