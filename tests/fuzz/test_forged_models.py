"""A model file with a valid checksum and mutated content is rejected, or is memory-safe to use.

Only a build with bounds checks and a sanitizer detects all invalid reads: see docs/installing.md.
"""

import json
from copy import deepcopy
from functools import cache
from random import Random

import msgspec
import numpy as np
import pytest
import safetensors.numpy
from functional_examples import EXAMPLES
from hypothesis import given
from hypothesis import strategies as st

import fsdialog
from fsdialog import InputError, modelfile
from fsdialog.api.stream import stream
from fsdialog.methods import DIMENSIONS_SUFFIX, METHODS

MODEL_TYPES = [f"{task} {method}" for task, methods in METHODS.items() for method in methods]
MODEL_TYPES += ["label crf spanless", "label mgti scheme", "label hmm dimensions"]


@cache
def train_sample_model(rail, model_type, start):
    """Return the corpus from dialogue `start`, a `model_type` model, its tree and tensors."""
    task, method, *variant = model_type.split()
    size = start + (30 if task == "generate" else 2)
    corpus, options = list(fsdialog.read(rail / "train.jsonl"))[start : start + size], {}
    for dialogue in corpus:
        for index, segment in enumerate(s for turn in dialogue.turns for s in turn.segments):
            if task == "link":
                segment.id, segment.links = str(index), [{"to": str(index - 1)}][: index % 2]
            if variant == ["spanless"]:
                segment.span = None
    if variant == ["dimensions"]:
        corpus, options = EXAMPLES[start:], {"strategy": "cascaded"}
    elif variant == ["scheme"]:
        options = {"scheme": "basurde"}
    elif task == "label":
        options = {"categories": fsdialog.Categories.parse("[town: Origin]\nYork\n/\\d+/")}
    model = fsdialog.train(corpus, task=task, method=method, threads=1, **options)
    tensors = {}

    def store_array(array):
        name = f"tensor {start} {len(tensors)}"
        tensors[name] = array
        return name

    return corpus, model, json.loads(msgspec.json.encode(model, enc_hook=store_array)), tensors


def iterate_paths(tree, path=()):
    """Yield the path of each node of `tree`, visiting only the last item of a list."""
    if isinstance(tree, dict | list) and tree:
        for key in tree if isinstance(tree, dict) else [len(tree) - 1]:
            yield (*path, key)
            yield from iterate_paths(tree[key], (*path, key))


def get_node(tree, path):
    return get_node(tree[path[0]], path[1:]) if path else tree


def mutate_array(array, rng):
    axis = rng.randrange(array.ndim)
    if not array.size:
        return np.ones([size or 1 for size in array.shape], array.dtype)
    if rng.random() < 0.3:
        rows = list(range(array.shape[axis]))
        rows = rng.choice([[], rows[1:], rows[:-1], rows[::2], rows[::-1], [*rows, -1], rows * 2])
        return array.take(np.array(rows, int), axis)
    array, maximum = array.copy(), array.max().item()
    if array.dtype.kind == "f":
        values = [0, -1, 1e-40, 1e30, np.finfo(array.dtype).max, np.finfo(array.dtype).min, np.nan]
    else:
        values = [0, 1, -1, -2, maximum, min(maximum + 1, 2**62), 2**31 - 1, -(2**31)]
    indices = rng.choice([0, -1, rng.randrange(array.size), slice(1, -1), ..., ...])
    array.reshape(-1)[indices] = np.array(rng.choice(values)).astype(array.dtype)
    return array


def mutate_value(value, rng):
    if isinstance(value, int | float) and not isinstance(value, bool):
        return rng.choice([0, -1, 1, value - 1, value + 1, value * 2, 2**31 - 1, 2**40])
    if isinstance(value, list):
        return rng.choice([[], value[1:], value[:-1], value[:1], value * 2, value[::-1]])
    return rng.choice([None, "", not value])


def write_mutated_model(rail, model_type, rng, path):
    """Mutate one or two nodes, or replace them with another model's, and save to `path`."""
    start = rng.choice([0, 2])
    corpus, model, tree, tensors = train_sample_model(rail, model_type, start)
    other_corpus, _, other_tree, other_tensors = train_sample_model(rail, model_type, 2 - start)
    tree, tensors, changes = deepcopy(tree), tensors | other_tensors, []
    for _ in range(rng.choice([1, 1, 1, 2])):
        choices = list(iterate_paths(tree))  # Kernels do not bounds-check index arrays.
        arrays = [tensors.get(str(get_node(tree, choice))) for choice in choices]
        weights = [1 if a is None else 12 if a.dtype.kind == "i" else 3 for a in arrays]
        changes.append(node_path := rng.choices(choices, weights)[0])
        value = get_node(tree, node_path)
        if node_path in iterate_paths(other_tree) and rng.random() < 0.1 + 0.8 * isinstance(
            value, dict
        ):
            get_node(tree, node_path[:-1])[node_path[-1]] = deepcopy(
                get_node(other_tree, node_path)
            )
        elif isinstance(value, str) and value in tensors:
            tensors[value] = mutate_array(tensors[value], rng)
        else:
            get_node(tree, node_path[:-1])[node_path[-1]] = mutate_value(value, rng)
    text = json.dumps(tree)
    tensors = {name: np.ascontiguousarray(a) for name, a in tensors.items() if f'"{name}"' in text}
    tensors["tree"] = np.frombuffer(text.encode(), np.uint8)
    header = {"format": modelfile.FORMAT, "task": model.task, "method": model.method}
    header["sha256"] = modelfile.container._compute_checksum(model.task, model.method, tensors)
    safetensors.numpy.save_file(tensors, path, {"fsdialog": json.dumps(header)})
    return [corpus[0], other_corpus[-1]], changes


def run_model(model, corpus):
    match model.task:
        case "label" if model.method.endswith(DIMENSIONS_SUFFIX):
            list(fsdialog.label(model, corpus, overwrite=True, threads=1))
        case "label":
            list(fsdialog.label(model, corpus[-1], overwrite=True, nbest=2, threads=1))
            list(fsdialog.label(model, corpus[0], threads=1))
            if getattr(model, "segmental", None):
                decoder = stream(model)
                for turn in corpus[-1].turns[:2]:
                    decoder.push(turn.text, turn.speaker)
        case "predict":
            list(fsdialog.predict(model, corpus, threads=1))
        case "generate":
            list(fsdialog.generate(model, 2, pattern="Question"))
        case "link":
            list(fsdialog.link(model, corpus))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("model_type", MODEL_TYPES)
@given(seed=st.integers(0))
def test_mutated_model_causes_no_out_of_bounds_access(rail, tmp_path_factory, model_type, seed):
    path = tmp_path_factory.getbasetemp() / "forged.fsd"
    corpus, changes = write_mutated_model(rail, model_type, Random(seed), path)
    try:
        model = fsdialog.load(path)
    except InputError as error:
        assert "forged.fsd" in str(error)
        return
    try:
        run_model(model, corpus)
    except (ArithmeticError, LookupError, ValueError) as error:  # Python-level errors are safe.
        assert "Out of bounds on buffer access" not in str(error), changes
