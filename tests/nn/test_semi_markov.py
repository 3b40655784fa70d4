"""The semi-Markov CRF's kernels, checked against a NumPy model that enumerates every path."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple
from scipy.special import expit, logsumexp

from fsdialog import Dialogue, Segment, Turn
from fsdialog._ext.segmental_decoding import locate_parameters
from fsdialog._ext.segmental_training import CrfTrainer
from fsdialog.batch.tokens import BoundaryConstraint, TokenBatch
from fsdialog.batch.units import Units
from fsdialog.nn import semi_markov
from fsdialog.nn.encoder import Encoder, LayerWidths
from fsdialog.nn.semi_markov import Hyperparameters, compute_lattice, train_encoder
from fsdialog.text.categories import Categories

ACTS = ("a", "b", "c")
WIDTHS = LayerWidths(embedding=32, recurrent_state=16, hidden=32, segment=16, acts=16)
NO_PRUNING = 1e6
LOCATIONS, WEIGHT_COUNT = locate_parameters(WIDTHS)


@st.composite
def draw_dialogue(draw):
    """Draw a dialogue of up to six one-letter words, with full, partial or no annotation."""
    turns = []
    for length in draw(
        st.lists(st.integers(1, 4), min_size=1, max_size=3).filter(lambda n: sum(n) <= 6)
    ):
        cuts = sorted({0, length, *draw(st.sets(st.integers(0, length)))})
        segments = [
            Segment((2 * start, 2 * stop - 1), draw(st.sampled_from([None, *ACTS])))
            for start, stop in pairwise(cuts)
            if draw(st.booleans())
        ]
        if not segments and draw(st.booleans()):
            segments = [Segment(act="a"), Segment(act="c")]
        turns.append(Turn(draw(st.sampled_from("AB")), " ".join("w" * length), segments))
    return Dialogue("d", turns)


def build_problem(dialogue, seed):
    """Return a random encoder, the units of `dialogue`, and random embedding rows for them."""
    rng = np.random.default_rng(seed)
    units = Units.from_batch(TokenBatch([dialogue], Categories()), ACTS)
    embeddings, weights = (
        rng.normal(0, 0.5, (9, WIDTHS.embedding)),
        rng.normal(0, 0.15, WEIGHT_COUNT),
    )
    encoder = Encoder(widths=WIDTHS, embeddings=embeddings.astype("f"), weights=weights.astype("f"))
    return encoder, units, rng.integers(-1, 9, (len(units), 2)).astype(np.int32)


def apply_recurrent_layer(x, gates):
    gate, candidate, back_gate, back_candidate = np.split(gates, 4, axis=1)
    forward, backward = np.zeros((2, len(x) + 2, WIDTHS.recurrent_state))
    for t in range(len(x)):
        forward[t + 1] = forward[t] + expit(gate[t]) * (candidate[t] - forward[t])
        u = len(x) - 1 - t
        backward[u + 1] = backward[u + 2] + expit(back_gate[u]) * (
            back_candidate[u] - backward[u + 2]
        )
    return np.hstack([x, forward[1:-1], backward[1:-1]])


def enumerate_paths(embeddings, weights, units, rows, dense_inputs=None):
    """Return each path as (arcs, score, whether it obeys the constraints), and the gap log odds."""
    parameters = {
        name: weights[offset : offset + np.prod(shape)].reshape(shape)
        for name, (offset, shape) in LOCATIONS.items()
    }

    def apply_layer(name, x):
        return x @ parameters[f"{name}.weight"] + parameters[f"{name}.bias"]

    n = len(units)
    x = (embeddings[rows] * (rows >= 0)[..., None]).sum(axis=1)
    x = np.pad(x if dense_inputs is None else x + dense_inputs, [(1, 1), (0, 0)])
    contexts = apply_recurrent_layer(
        x[1:-1], apply_layer("unit_gates", np.hstack([x[:-2], x[1:-1], x[2:]]))
    )
    contexts = np.pad(contexts, [(1, 1), (0, 0)])
    hidden = apply_layer("hidden", np.hstack([contexts[:-1], contexts[1:]])).clip(0)
    gaps = apply_recurrent_layer(hidden, apply_layer("gap_gates", hidden))
    log_odds = apply_layer("boundary", gaps) * (1 - units.turn_starts)
    tables = parameters["transitions"]

    def score_arc(a, b):
        span = np.hstack(
            [hidden[a + 1 : b + 1].max(axis=0), gaps[a], gaps[b], np.eye(16)[b - a - 1]]
        )
        return apply_layer("output", apply_layer("segment", span).clip(0)) + log_odds[b] / 2

    scores = {(a, b): score_arc(a, b) for b in range(n + 1) for a in range(b)}
    paths = []
    for is_cut in product(*[[True] if start else [False, True] for start in units.turn_starts]):
        spans = list(pairwise(np.flatnonzero(is_cut)))
        is_consistent = BoundaryConstraint.JOINED not in units.edges[np.array(is_cut)]
        is_consistent &= BoundaryConstraint.BOUNDARY not in units.edges[~np.array(is_cut)]
        for acts in product(range(len(ACTS)), repeat=len(spans)):
            arcs = [(*span, act) for span, act in zip(spans, acts, strict=True)]
            score = sum(scores[a, b][act] for a, b, act in arcs)
            score += sum(tables[units.new_speakers[q[0]], p[2], q[2]] for p, q in pairwise(arcs))
            allowed = all(units.allowed[units.masks[a], act] for a, _, act in arcs)
            paths.append((arcs, score, is_consistent and allowed))
    return paths, log_odds


def sample_dense_inputs(units, seed):
    return np.random.default_rng(seed).normal(0, 0.5, (len(units), WIDTHS.embedding)).astype("f")


@settings(max_examples=40)
@given(draw_dialogue(), st.integers(0, 999), st.booleans())
def test_posteriors_agree_with_enumeration(dialogue, seed, has_dense_inputs):
    encoder, units, rows = build_problem(dialogue, seed)
    dense_inputs = sample_dense_inputs(units, seed) if has_dense_inputs else None
    weights = encoder.weights.astype(float)
    paths, _ = enumerate_paths(encoder.embeddings, weights, units, rows, dense_inputs)
    log_partition = logsumexp([score for _, score, is_consistent in paths if is_consistent])
    expected = {}
    for arcs, score, is_consistent in paths:
        for arc in arcs if is_consistent else ():
            expected[arc] = expected.get(arc, 0) + np.exp(score - log_partition)
    _, start, stop, act, probability = compute_lattice(
        encoder, units, rows, dense_inputs=dense_inputs, acts_per_arc=len(ACTS), beam=NO_PRUNING
    )
    actual = dict(zip(zip(start, stop, act, strict=True), probability, strict=True))
    assert actual == pytest.approx(expected, abs=1e-4)


def build_exact_trainer(encoder, units, rows, rate, perturbation_size=0, dense_inputs=None):
    """Return a noise-free trainer. Its large accumulator makes Adagrad's step the gradient."""
    hyperparameters = Hyperparameters.from_size(1)._replace(
        dropout=0,
        unpunctuated_rate=0,
        beam=NO_PRUNING,
        perturbation_size=perturbation_size,
        initial_accumulator=1e8,
        embedding_learning_rate=1e4,
    )
    schedule, rates = np.array([[[0, len(units)]]], np.int32), np.full(1, rate, "f")
    inputs, columns = encoder.pack_inputs(units, rows, dense_inputs), np.arange(2, dtype=np.int32)
    return CrfTrainer(
        astuple(encoder), inputs, units.dialogue_starts, columns, np.zeros(2), schedule, rates,
        hyperparameters, 0, 1,
    )  # fmt: skip


@pytest.mark.parametrize("has_dense_inputs", [False, True])
@settings(max_examples=10)
@given(draw_dialogue(), st.integers(0, 999))
def test_gradient_matches_finite_differences(has_dense_inputs, dialogue, seed):
    encoder, units, rows = build_problem(dialogue, seed)
    dense_inputs = sample_dense_inputs(units, seed) if has_dense_inputs else None
    embeddings, weights = encoder.embeddings.astype(float), encoder.weights.astype(float)

    def compute_loss(embeddings, weights):
        paths, log_odds = enumerate_paths(embeddings, weights, units, rows, dense_inputs)
        is_given = (units.edges != BoundaryConstraint.FREE) & (units.turn_starts == 0)
        signs = np.where(units.edges == BoundaryConstraint.BOUNDARY, -1, 1)
        return (
            logsumexp([score for _, score, _ in paths])
            - logsumexp([score for _, score, is_consistent in paths if is_consistent])
            + np.logaddexp(0, signs * log_odds)[is_given].sum()
        )

    trainer = build_exact_trainer(encoder, units, rows, 1, dense_inputs=dense_inputs)
    gradient = trainer.compute_gradient(0)
    trainer.run_steps(0, 0, 1)

    rng, step = np.random.default_rng(seed), 1e-6
    for offset, shape in LOCATIONS.values():
        direction, size = np.zeros(WEIGHT_COUNT), np.prod(shape)
        direction[offset : offset + size] = rng.normal(size=size)
        slope = (
            compute_loss(embeddings, weights + step * direction) - compute_loss(embeddings, weights)
        ) / step
        assert gradient @ direction == pytest.approx(slope, rel=0.01, abs=0.01)
    direction = rng.normal(size=embeddings.shape)
    slope = (
        compute_loss(embeddings + step * direction, weights) - compute_loss(embeddings, weights)
    ) / step
    assert ((embeddings - encoder.embeddings) * direction).sum() == pytest.approx(
        slope, rel=0.01, abs=0.01
    )


@settings(max_examples=10)
@given(draw_dialogue(), st.integers(0, 999))
def test_adversarial_perturbation_follows_the_previous_gradient(dialogue, seed):
    encoder, units, rows = build_problem(dialogue, seed)
    count, embeddings = len(units), encoder.embeddings.copy()
    rows[:, 0], rows[:, 1] = range(count), -1  # Each unit is one embedding row.

    def run_one_step(embeddings, rate, perturbation_size):
        copy = Encoder(widths=WIDTHS, embeddings=embeddings.copy(), weights=encoder.weights.copy())
        trainer = build_exact_trainer(copy, units, rows, rate, perturbation_size=perturbation_size)
        trainer.run_steps(0, 0, 1)
        return copy.embeddings, trainer.compute_gradient(0)

    gradient = embeddings - run_one_step(embeddings, 1, 0)[0]
    assume(abs(gradient).max() > 1e-3)
    perturbed = embeddings + 0.1 * gradient / np.sqrt(np.mean(gradient[:count] ** 2))
    assert run_one_step(embeddings, 0, 0.1)[1] == pytest.approx(
        run_one_step(perturbed, 0, 0)[1], abs=1e-3
    )


def test_named_parameters_are_disjoint_views_of_the_weights():
    encoder = Encoder.initialise(WIDTHS, 1, [], np.random.default_rng(0))
    encoder.weights[:] = 0
    for values in encoder.parameters.values():
        values += 1
    assert np.bincount(encoder.weights.astype(int)).tolist() == [15, WEIGHT_COUNT - 15]  # Padding.
    assert encoder.parameters["output.weight"].shape == (WIDTHS.segment, WIDTHS.acts)


def build_dense_task(seed):
    """Return units without features, dense inputs that encode their acts, and those acts."""
    rng = np.random.default_rng(seed)
    acts = rng.integers(len(ACTS), size=(30, 10))
    dialogues = [
        Dialogue(index, [Turn("A", "w", [Segment((0, 1), ACTS[act])]) for act in row])
        for index, row in enumerate(acts)
    ]
    units = Units.from_batch(TokenBatch(dialogues, Categories()), ACTS)
    dense_inputs = 0.2 * sample_dense_inputs(units, seed)
    dense_inputs[np.arange(len(units)), acts.ravel()] += 2
    return units, dense_inputs, acts.ravel()


def test_acts_are_learnable_from_dense_inputs_alone(monkeypatch):
    monkeypatch.setattr(semi_markov, "CHUNK_UNITS", 4)
    units, dense_inputs, _ = build_dense_task(0)
    rng, rows = np.random.default_rng(0), np.full((len(units), 1), -1, np.int32)
    encoder = Encoder.initialise(WIDTHS, 1, [], rng)
    train_encoder(
        encoder,
        units,
        rows,
        np.ones(len(units), bool),
        Hyperparameters.from_size(len(units)),
        template_dropout=np.zeros(1),
        unpunctuated_columns=np.zeros(1, np.int32),
        dense_inputs=dense_inputs,
        rng=rng,
        seed=0,
        threads=2,
    )
    units, dense_inputs, acts = build_dense_task(1)
    units = units.hide_annotation(boundaries=True)
    with_inputs = compute_lattice(encoder, units, rows, dense_inputs=dense_inputs)
    assert np.mean(with_inputs.label == acts) > 0.98
    assert np.mean(compute_lattice(encoder, units, rows).label == acts) < 0.5
    with pytest.raises(ValueError, match="dense_inputs"):
        compute_lattice(encoder, units, rows, dense_inputs=dense_inputs[1:])
