"""Tests of model pickling and of the documented Dask example."""

import pickle
import re
from pathlib import Path

import pytest
from dask.distributed import Client, LocalCluster

import fsdialog
from fsdialog.methods import METHODS

DOCUMENTATION_PAGE = Path(__file__).parents[2] / "docs" / "corpora.md"


@pytest.fixture(scope="module")
def dialogues(rail):
    """Return 12 dialogues with each segment linked to its predecessor, as training data."""
    dialogues = list(fsdialog.read(rail / "train.jsonl"))[:12]
    for dialogue in dialogues:
        for index, segment in enumerate(s for turn in dialogue.turns for s in turn.segments):
            segment.id, segment.links = index, [{"to": index - 1}] if index else None
    return dialogues


@pytest.mark.parametrize(
    ("task", "method"), [(t, m) for t in METHODS if t != "link" for m in METHODS[t]]
)
def test_every_model_round_trips_through_pickle(dialogues, task, method):
    model = fsdialog.train(dialogues, task=task, method=method)
    if task == "label":  # Fill the caches, which must not prevent pickling.
        list(fsdialog.label(model, dialogues, overwrite=True))
    assert pickle.loads(pickle.dumps(model)).to_bytes() == model.to_bytes()


def test_documented_dask_example_matches_a_single_process(dialogues, rail, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", DOCUMENTATION_PAGE.read_text("utf-8"), re.DOTALL)
    example = {"__name__": "__main__"}
    exec(next(block for block in blocks if "dask" in block), example)

    model, shards, output = tmp_path / "model", tmp_path / "shards", tmp_path / "labelled"
    fsdialog.train(dialogues).save(model)
    shards.mkdir()
    unseen = list(fsdialog.read(rail / "unseen.jsonl"))
    for index in range(3):
        fsdialog.write(unseen[index::3], shards / f"{index}.jsonl")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        example["label_directory"](client, model, shards, output)
    assert list(fsdialog.read(output)) == list(fsdialog.label(model, shards))
