"""Comparison of methods by cross-validation or on a test set."""

import inspect
from collections.abc import Iterable
from functools import partial
from typing import Any

from fsdialog.api.arguments import ensure_list, read_dialogues
from fsdialog.api.models import resolve_model_class
from fsdialog.api.train import train
from fsdialog.automata.counts import check_k
from fsdialog.corpus import Dialogue, Turn, collect_segments, count_label_sources
from fsdialog.corpus.fingerprints import compute_text_fingerprint
from fsdialog.corpus.views import remove_predictions
from fsdialog.errors import InputError
from fsdialog.evaluation.benchmark_report import BenchmarkReport
from fsdialog.evaluation.benchmarking import (
    TrainFunction,
    compute_learning_curve,
    run_trials,
    summarise_trials,
)
from fsdialog.evaluation.folds import TrainTestSplit, split_into_folds
from fsdialog.evaluation.labelling import check_gold, has_dimensionless_gold, select_gold_segments
from fsdialog.evaluation.provenance import build_signature, hash_component, hash_dialogues
from fsdialog.evaluation.tasks import resolve_task_function
from fsdialog.files import PathLike
from fsdialog.formats import Corpus
from fsdialog.formats.blanks import MEANING_REQUIRED
from fsdialog.formats.spelling import collect_labels, match_spelling
from fsdialog.memory import pause_gc
from fsdialog.methods import METHODS
from fsdialog.modelfile import Model
from fsdialog.text.categories import Categories

DEFAULT_FOLD_COUNT = 5


@pause_gc()
def benchmark(
    corpus: Corpus,
    *,
    task: str = "label",
    methods: Iterable[str] = (),
    k: int | Iterable[int] = (),
    test: Corpus | None = None,
    folds: int | None = None,
    by: str | None = None,
    curve: bool = False,
    given_boundaries: bool = False,
    categories: Categories | PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> BenchmarkReport:
    """Train and score the methods of a task.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    task : {"label", "predict"}, default="label"
        The task whose methods are compared.
    methods : str or iterable of str, optional
        The method names. The default is all methods of `task`.
    k : int or iterable of int, optional
        The orders at which to try each n-gram method.
    test : corpus, optional
        A test set, which replaces cross-validation.
    folds : int, optional
        The number of cross-validation folds, each of whole dialogues. The default is 5.
    by : str, optional
        A dialogue field. Dialogues with equal values are put in the same fold.
    curve : bool, default=False
        Whether to add the learning curve of the best method.
    given_boundaries : bool, default=False
        Whether a labeller is given the gold spans.
    categories : Categories or path, optional
        Word categories, such as towns and times.
    seed : int, default=0
        The random seed.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.

    Returns
    -------
    BenchmarkReport
        The scores of each method, best first.
    """
    if task not in ("label", "predict"):
        raise InputError(f"task must be label or predict, not {task!r}")
    if test is not None and (folds is not None or by is not None):
        raise InputError("--test replaces cross-validation; omit --folds and --by")
    if categories is not None and not isinstance(categories, Categories):
        categories = Categories.read(categories)
    names, orders = ensure_list(methods) or METHODS[task], ensure_list(k)
    trainers = _build_trainers(task, names, orders, categories, seed=seed, threads=threads)
    scorer = resolve_task_function(
        task, "headline", given_boundaries=given_boundaries, threads=threads
    )

    gold = dialogues = read_dialogues(corpus, blanks=MEANING_REQUIRED)
    if test is not None:
        gold = list(
            match_spelling(read_dialogues(test, blanks=MEANING_REQUIRED), collect_labels(dialogues))
        )
    scored = _filter_gold(gold, task, "score on")
    if task == "label":
        scored = _filter_majority_type(scored)
    if given_boundaries:
        check_gold(scored, given_boundaries=True)
    if test is None:
        splits = split_into_folds(scored, DEFAULT_FOLD_COUNT if folds is None else folds, by, seed)
        seen_count = 0
    else:
        # A predictor also trains on predicted labels.
        training_data = _filter_gold(dialogues, task, "train on") if task == "label" else dialogues
        splits = [TrainTestSplit(training_data, scored)]
        fingerprints = set(map(compute_text_fingerprint, splits[0].train))
        seen_count = sum(compute_text_fingerprint(dialogue) in fingerprints for dialogue in scored)

    trials, refusals = run_trials(trainers, scorer, splits)
    best_method, trial = next(iter(trials.items()))
    source_counts = count_label_sources(collect_segments(gold))
    settings = {
        "test": test is not None and hash_dialogues(gold),
        "task": task,
        "folds": test is None and len(splits),
        "by": by,
        "given_boundaries": given_boundaries,
        "categories": categories is not None and hash_component(categories),
    }
    return BenchmarkReport(
        task=task,
        dialogues=len(scored),
        folds=len(splits) if test is None else None,
        unlabelled_dialogues=len(gold) - len(scored),
        skipped_model_labels=source_counts.predicted,
        synthetic_labels=source_counts.synthetic,
        seen_in_training=seen_count,
        digits={name: statistic.digits for name, statistic in trial.statistics.items()},
        methods=summarise_trials(trials, seed),
        refusals=refusals,
        curve=compute_learning_curve(
            best_method, trial, trainers[best_method], scorer, splits, seed
        )
        if curve
        else None,
        signature=build_signature(dialogues, seed=seed, model=None, **settings),
    )


def _filter_gold(dialogues: list[Dialogue], task: str, purpose: str) -> list[Dialogue]:
    """Return the `dialogues` with a gold label for `task`, or raise an error naming `purpose`."""

    def has_gold(turn: Turn) -> bool:
        if task == "label":
            return bool(select_gold_segments(turn))
        return any(segment.is_gold for segment in turn.segments)

    if gold_dialogues := [dialogue for dialogue in dialogues if any(map(has_gold, dialogue.turns))]:
        return gold_dialogues
    raise InputError(
        f"the corpus to {purpose} has no labels, or only a model's predictions; add manual labels"
    )


def _filter_majority_type(dialogues: list[Dialogue]) -> list[Dialogue]:
    """Return the `dialogues` of the majority type, dimensionless or not; scores cannot mix them."""
    dimensionless = [*filter(has_dimensionless_gold, dialogues)]
    if 2 * len(dimensionless) >= len(dialogues):
        return dimensionless
    return [dialogue for dialogue in dialogues if not has_dimensionless_gold(dialogue)]


def _build_trainers(
    task: str,
    methods: Iterable[str],
    orders: list[int],
    categories: Categories | None,
    **train_options: Any,
) -> dict[str, TrainFunction]:
    """Return a training function for each method and order, keyed by its name in the report."""

    def train_model(dialogues: list[Dialogue], **options: Any) -> Model:
        # Remove predictions here, or the labeller would log that it skips them in every fold.
        training_data = remove_predictions(dialogues)[0] if task == "label" else dialogues
        return train(training_data, task=task, **options, **train_options)

    for k in orders:
        check_k(k)
    trainers: dict[str, TrainFunction] = {}
    for method in methods:
        parameters = inspect.signature(resolve_model_class(task, method).train).parameters  # type: ignore[attr-defined]
        method_categories = categories if "categories" in parameters else None
        trainer = partial(train_model, method=method, categories=method_categories)
        if orders and "k" in parameters:
            trainers |= {f"{method} k={k}": partial(trainer, k=k) for k in orders}
        else:
            trainers[method] = trainer
    return trainers
