import pytest

from fsdialog import read, train


@pytest.fixture(scope="session")
def training_dialogues(rail):
    return list(read(rail / "train.jsonl"))


@pytest.fixture(scope="session")
def unseen_dialogues(rail):
    return list(read(rail / "unseen.jsonl"))


@pytest.fixture(scope="session", params=["loglinear", "ngram", "hmm"])
def method(request):
    return request.param


@pytest.fixture(scope="session")
def model(method, training_dialogues):
    return train(training_dialogues, task="predict", method=method, threads=1)
