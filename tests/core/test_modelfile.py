"""Tests of model serialisation, corruption detection and migration."""

import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import fsdialog
from fsdialog import ModelFileError, modelfile
from fsdialog.methods import METHODS
from fsdialog.modelfile.migrations import AddedField

ALL_METHODS = [(task, m) for task in ("label", "predict", "generate") for m in METHODS[task]]


@pytest.fixture(scope="module")
def corpus(rail):
    return list(fsdialog.read(rail / "train.jsonl"))[:12]


@pytest.fixture(scope="module", params=ALL_METHODS, ids="-".join)
def model(request, corpus):
    task, method = request.param
    return fsdialog.train(corpus, task=task, method=method, seed=3, threads=2)


@pytest.fixture(scope="module")
def content(corpus):
    return fsdialog.train(corpus, method="mgti").to_bytes()


def run_model(model, corpus):
    if model.task == "generate":
        return list(fsdialog.generate(model, 3))
    if model.task == "predict":
        return list(fsdialog.predict(model, corpus[:2]))
    return list(fsdialog.label(model, corpus[:2], overwrite=True, nbest=2))


def test_save_and_pickle_round_trips_preserve_model(model, corpus, tmp_path):
    model.save(tmp_path / "model.fsd")
    expected = run_model(model, corpus)
    for copy in fsdialog.load(tmp_path / "model.fsd"), pickle.loads(pickle.dumps(model)):
        assert copy.to_bytes() == model.to_bytes()
        assert run_model(copy, corpus) == expected


def test_training_is_independent_of_thread_count(model, corpus):
    for threads in 1, 7:
        retrained = fsdialog.train(
            corpus, task=model.task, method=model.method, seed=3, threads=threads
        )
        assert retrained.to_bytes() == model.to_bytes()


@given(st.data())
def test_corrupted_or_truncated_file_is_rejected(content, tmp_path_factory, data):
    offset = data.draw(st.integers(0, len(content) - 1))
    changed = content[:offset] + bytes([content[offset] ^ 0x55]) + content[offset + 1 :]
    path = tmp_path_factory.getbasetemp() / "damaged.fsd"
    path.write_bytes(data.draw(st.sampled_from([changed, content[:offset]])))
    with pytest.raises(ModelFileError, match=r"damaged\.fsd"):
        fsdialog.load(path)


def write_tensors(path, model, tensors, version=modelfile.FORMAT):
    checksum = modelfile.container._compute_checksum(model.task, model.method, tensors)
    header = {"format": version, "task": model.task, "method": model.method, "sha256": checksum}
    safetensors.numpy.save_file(tensors, path, {"fsdialog": json.dumps(header)})


def test_invalid_index_or_dtype_is_rejected_despite_valid_checksum(model, tmp_path):
    tensors = safetensors.numpy.load(model.to_bytes())
    path, mutation_count = tmp_path / "forged.fsd", 0
    for name, array in tensors.items():
        if array.dtype == np.int32 and array.size:
            write_tensors(path, model, tensors | {name: np.full_like(array, -(2**30))})
            mutation_count += 1
        elif array.dtype.kind == "f" and array.size:
            write_tensors(path, model, tensors | {name: array.reshape(-1)[:-1].astype(np.int8)})
            mutation_count += 1
        else:
            continue
        with pytest.raises(ModelFileError, match="is damaged"):
            fsdialog.load(path)
    assert mutation_count


def test_newer_format_error_suggests_upgrade(corpus, tmp_path):
    model = fsdialog.train(corpus, method="mgti")
    write_tensors(tmp_path / "new.fsd", model, {"x": np.zeros(1)}, modelfile.FORMAT + 1)
    with pytest.raises(ModelFileError, match="upgrade fsdialog"):
        fsdialog.load(tmp_path / "new.fsd")


def test_corpus_file_is_rejected_as_model(rail):
    with pytest.raises(ModelFileError, match="is not an fsdialog model; pass the model path"):
        fsdialog.load(rail / "train.jsonl")


def write_edited_tree(path, model, edit, version=modelfile.FORMAT):
    tensors = safetensors.numpy.load(model.to_bytes())
    tree = json.loads(tensors["tree"].tobytes())
    edit(tree)
    tensors["tree"] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
    write_tensors(path, model, tensors, version)
    return path


@pytest.fixture(scope="module")
def labeller(corpus, rail):
    return fsdialog.train(corpus, method="mgti", categories=rail / "categories.txt")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tree: tree["found"].update(offset=-1.3), "unknown field `offset`"),
        (lambda tree: tree["found"].pop("shift"), "'shift' is missing"),
        (lambda tree: tree.pop("value_finder"), "'value_finder' is missing"),
        (lambda tree: tree["value_finder"]["namer"]["softmax"].pop("composition"), "composition"),
        (lambda tree: tree["categories"]["categories"][-1].update(x=1), "unknown field `x`"),
    ],
)
def test_unknown_or_missing_key_is_rejected(labeller, tmp_path, edit, message):
    with pytest.raises(ModelFileError, match=message):
        fsdialog.load(write_edited_tree(tmp_path / "edited.fsd", labeller, edit))


def test_added_field_is_supplied_only_to_earlier_formats(labeller, tmp_path, monkeypatch):
    next_format = modelfile.FORMAT + 1
    added = AddedField(next_format, "fsdialog.nn.calibration.Calibration", "shift", -1.5)
    monkeypatch.setattr(modelfile.migrations, "ADDED_FIELDS", [added])
    monkeypatch.setattr(modelfile.container, "FORMAT", next_format)

    def remove_shifts(tree):
        del tree["found"]["shift"], tree["given"]["shift"]

    path = tmp_path / "edited.fsd"
    migrated = fsdialog.load(write_edited_tree(path, labeller, remove_shifts))
    assert migrated.predicted_span_calibration.shift == -1.5
    assert migrated.given_span_calibration.shift == -1.5
    with pytest.raises(ModelFileError, match="'shift' is missing"):
        fsdialog.load(write_edited_tree(path, labeller, remove_shifts, next_format))
    with pytest.raises(ModelFileError, match="'shift' is invalid in format version"):
        fsdialog.load(write_edited_tree(path, labeller, lambda _: None))
