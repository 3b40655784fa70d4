import numpy as np
import pytest

from fsdialog._ext import softmax as kernel
from fsdialog.nn.linear import ClassComposition, SoftmaxClassifier, SparseExamples


def build_examples(matrix):
    example_ids, rows = np.nonzero(matrix)
    values = matrix[example_ids, rows].astype(np.float32)
    return SparseExamples.from_blocks(len(matrix), [(example_ids, rows, values)])


def sample_dataset(count, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(6, 11))
    matrix = rng.normal(size=(count, 6)) * (rng.random((count, 6)) < 0.6)
    targets = (matrix @ weights + rng.gumbel(size=(count, 11))).argmax(axis=1)
    return matrix, targets.astype(np.int32), weights


def test_scores_are_a_matrix_product():
    matrix, _, weights = sample_dataset(20)
    model = SoftmaxClassifier(weights=weights.astype(np.float32))
    assert model.compute_scores(build_examples(matrix)) == pytest.approx(matrix @ weights, abs=1e-5)
    indices = np.array([7, 2, 7], np.int32)
    assert (
        model.compute_scores(build_examples(matrix).take(indices))
        == model.compute_scores(build_examples(matrix))[indices]
    ).all()


def test_epoch_matches_adagrad_with_weight_averaging():
    matrix, targets, _ = sample_dataset(8)
    state = np.zeros((3, 6, 16), np.float32)
    state[1] = 0.01
    kernel.train_epoch(
        *state, 11, *build_examples(matrix), targets, np.arange(8, dtype=np.int32), 0.1, 0, 0
    )

    weights, accumulators, history = np.zeros((6, 11)), np.zeros((6, 11)), []
    for row, target in zip(matrix, targets, strict=True):
        scores = np.exp(row @ weights)
        gradient = np.outer(row, scores / scores.sum() - np.eye(11)[target])
        accumulators += gradient**2
        weights = weights - 0.1 * gradient / np.sqrt(accumulators + 0.01)
        history.append(weights)
    assert state[0, :, :11] == pytest.approx(weights, abs=1e-5)
    assert (state[0] - state[2])[:, :11] == pytest.approx(np.mean(history, axis=0), abs=1e-5)


def test_probabilities_match_scikit_learn():
    linear = pytest.importorskip("sklearn.linear_model")
    matrix, targets, _ = sample_dataset(3000)
    reference = linear.LogisticRegression(C=1e4, fit_intercept=False).fit(matrix, targets)
    model = SoftmaxClassifier.train(
        build_examples(matrix), targets, (6, 11), epochs=30, learning_rate=0.3, dropout=0
    )
    differences = np.exp(model.predict_log_probs(build_examples(matrix))) - reference.predict_proba(
        matrix
    )
    assert np.abs(differences).mean() < 0.002


def test_early_stopping_prevents_overfitting():
    rng = np.random.default_rng(0)
    examples = build_examples(rng.random((400, 300)) < 0.05)
    targets = rng.integers(3, size=400, dtype=np.int32)
    is_held_out = np.arange(400) < 100
    stopped = SoftmaxClassifier.train(
        examples, targets, (300, 3), held_out=is_held_out, epochs=50, dropout=0
    )
    unstopped = SoftmaxClassifier.train(examples, targets, (300, 3), epochs=50, dropout=0)
    assert np.abs(stopped.weights).mean() < np.abs(unstopped.weights).mean() / 4


def test_composition_generalises_to_an_unseen_class():
    # Class 2 * i + j has the columns i and 2 + j. Class 3 is unseen, but its columns are trained.
    composition = ClassComposition(
        offsets=np.arange(0, 9, 2, dtype=np.int32),
        columns=np.array([0, 2, 0, 3, 1, 2, 1, 3], np.int32),
        log_priors=np.zeros(4, np.float32),
    )
    features = np.array([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]])
    targets = np.arange(90, dtype=np.int32) % 3
    model = SoftmaxClassifier.train(
        build_examples(features[targets]),
        targets,
        (4, 4),
        composition=composition,
        learning_rate=0.5,
    )
    assert model.predict_log_probs(build_examples(features)).argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert model.compute_scores(build_examples(features)) == pytest.approx(
        features @ model.weights @ features.T, abs=1e-4
    )


@pytest.mark.parametrize("column", [4, 2**31 - 1])
def test_composition_column_outside_the_weights_is_rejected(column):
    offsets, columns = np.int32([0, 1]), np.int32([column])
    composition = ClassComposition(
        offsets=offsets, columns=columns, log_priors=np.zeros(1, np.float32)
    )
    with pytest.raises(ValueError, match="softmax weights has 4 columns"):
        SoftmaxClassifier(weights=np.zeros((1, 4), np.float32), composition=composition)
