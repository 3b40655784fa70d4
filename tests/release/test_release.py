"""Models and corpora stored by the release load and reproduce the release's outputs."""

import lzma
import pkgutil
import re
from functools import cache

import msgspec
import pytest
from release.outputs import DIRECTORY, compute_output, convert_to_json, read_json
from release.schema import describe_models

import fsdialog
from fsdialog.modelfile.migrations import ADDED_FIELDS

EXPECTED_BY_MODEL = read_json(DIRECTORY / "expected" / "models.json.xz")
EXPECTED_BY_CORPUS = read_json(DIRECTORY / "expected" / "corpora.json.xz")
# Probabilities are rounded on output, so another processor can change the last digit by one.
PROBABILITY_TOLERANCE = 1.5e-4
# The CRF's float32 posteriors can be within a few ulps of 1, and calibration expands their
# log-odds. Builds with and without AVX2 differ by up to 0.004.
CRF_PROBABILITY_TOLERANCE = 0.015


def find_differences(actual, expected, tolerance, path="$"):
    """Yield each difference between the JSON values `actual` and `expected` beyond `tolerance`."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key in sorted(actual.keys() | expected.keys()):
            pair = actual.get(key), expected.get(key)
            yield from find_differences(*pair, tolerance, f"{path}.{key}")
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            yield from find_differences(*pair, tolerance, f"{path}[{index}]")
    elif isinstance(actual, float) and isinstance(expected, float):
        if not abs(actual - expected) <= tolerance:
            yield f"{path}: {actual}, expected {expected}"
    elif actual != expected or type(actual) is not type(expected):
        yield f"{path}: {actual!r:.300}, expected {expected!r:.300}"


@pytest.fixture(scope="module")
def load_released_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")

    @cache
    def load_model(name):
        path = directory / f"{name}.fsd"
        path.write_bytes(lzma.decompress((DIRECTORY / "models" / f"{name}.fsd.xz").read_bytes()))
        return fsdialog.load(path)

    return load_model


def compare_output(model, name, operation):
    entry = EXPECTED_BY_MODEL[name]
    actual = compute_output(operation, model, entry["input"])
    tolerance = CRF_PROBABILITY_TOLERANCE if name.startswith("crf") else PROBABILITY_TOLERANCE
    return list(find_differences(actual, entry["outputs"][operation], tolerance))


@pytest.mark.parametrize(
    ("name", "operation"),
    [(name, key) for name, entry in EXPECTED_BY_MODEL.items() for key in entry["outputs"]],
)
def test_released_model_reproduces_released_output(load_released_model, name, operation):
    assert compare_output(load_released_model(name), name, operation)[:10] == []


@pytest.mark.parametrize("name", EXPECTED_BY_MODEL)
def test_released_model_is_unchanged_by_saving_again(load_released_model, name, tmp_path):
    load_released_model(name).save(tmp_path / "copy.fsd")
    operation = next(iter(EXPECTED_BY_MODEL[name]["outputs"]))
    assert compare_output(fsdialog.load(tmp_path / "copy.fsd"), name, operation)[:10] == []


@pytest.mark.parametrize("name", EXPECTED_BY_CORPUS)
def test_released_corpus_parses_to_released_dialogues(name):
    actual = convert_to_json(list(fsdialog.read(DIRECTORY / "corpora" / name)))
    assert list(find_differences(actual, EXPECTED_BY_CORPUS[name], 0))[:10] == []


def test_stored_fields_change_only_with_a_migration():
    """The stored model schema differs from the release's only by ADDED_FIELDS.

    On failure, add a migration in fsdialog/modelfile/migrations.py. Do not rebuild the fixtures.
    """

    def is_added(cls, key):
        return any(added.key == key and added.applies_to(cls) for added in ADDED_FIELDS)

    released = read_json(DIRECTORY / "expected" / "schema.json.xz")
    released_methods = {re.split(r"[.:]", line)[0] for line in released}
    current = [x for x in describe_models(is_added) if re.split(r"[.:]", x)[0] in released_methods]
    assert sorted(set(released) ^ set(current)) == []
    for added in ADDED_FIELDS:
        fields = msgspec.structs.fields(pkgutil.resolve_name(added.component))
        assert added.format > 1 and added.key in [field.encode_name for field in fields]
