import json
import subprocess
import sys
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import log_softmax

import fsdialog
from fsdialog import Dialogue, InputError, Turn
from fsdialog._ext.segmental_incremental import Source
from fsdialog.api.stream import stream
from fsdialog.batch.tokens import TokenBatch
from fsdialog.corpus.views import hide_labels
from fsdialog.labelling.crf import fusion, incremental
from fsdialog.labelling.crf.features import FeatureTemplate
from fsdialog.labelling.crf.labeller import CrfLabeller
from fsdialog.schemes import load_scheme
from fsdialog.streaming.stream import FUSIONS
from fsdialog.streaming.words import CategoryTracker
from fsdialog.text.categories import Categories

PIECES = ["yes", "No", "to", "York", "on", "Friday", "next", "9:15", "pm", "東京", "é", "it's"]
PIECES += [" ", " ", " ", " ", "\t", "\u200b", ",", ".", "?", "¿", "(", ")", '"', "$", "-"]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.fixture(scope="module")
def model(rail):
    return fsdialog.train(rail / "train.jsonl", categories=Categories.read(rail / "categories.txt"))


@pytest.fixture(scope="module")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "rail.fsd"
    model.save(path)
    return path


@pytest.fixture(scope="module")
def gold(rail):
    return list(fsdialog.read(rail / "unseen.jsonl"))


def push_turn(session, turn):
    replies = [session.push(word, turn.speaker) for word in turn.text.split(" ")]
    return [h for h in chain(*replies, session.end_turn()) if h.final]


def stream_dialogue(model, dialogue, **options):
    session = stream(model, **options)
    return [push_turn(session, turn) for turn in dialogue.turns]


@given(st.sampled_from(["user", "system"]), st.lists(texts, max_size=3).map(" ".join))
def test_stream_with_unbounded_lag_matches_batch_decoding(model: CrfLabeller, speaker, text):
    """Incremental and batch decoding return the same segments if the lag is unbounded."""
    acts_only = replace(model, frame_cases=None, first_pass=None, value_tagger=None)
    # Only a batch has the end-of-dialogue feature, so the embeddings of its template are zeroed.
    crf = model.segmental
    embeddings = crf.encoder.embeddings.copy()
    embeddings[
        crf.vocabulary.get_row_offset(FeatureTemplate.SPEAKER) : crf.vocabulary.get_row_offset(
            FeatureTemplate.REPETITIONS
        )
    ] = 0
    acts_only.segmental = replace(crf, encoder=replace(crf.encoder, embeddings=embeddings))
    [offline] = fsdialog.label(acts_only, Dialogue(0, [Turn(speaker, text)]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            incremental, "DECODER_SETTINGS", incremental.DECODER_SETTINGS._replace(lag=1000)
        )
        actual = push_turn(stream(acts_only), Turn(speaker, text))
    expected = offline.turns[0].segments
    assert [(h.span, h.act) for h in actual] == [(s.span, s.act) for s in expected]
    assert [h.confidence for h in actual] == pytest.approx(
        [s.confidence for s in expected], abs=2e-3
    )


def test_category_tracker_matches_batch_categories(model, gold):
    for turn in (turn for dialogue in gold for turn in dialogue.turns):
        text = " ".join([turn.text] * 3)
        batch = TokenBatch([Dialogue(0, [Turn("user", text)])], model.categories)
        tracker, actual = CategoryTracker(model.categories), {}
        for index, word in enumerate(batch.tokens.word_ids):
            actual.update(tracker.add_token(batch.tokens.words[word], index))
        assert list(actual.values()) == batch.token_categories.tolist()


def test_streaming_der_is_close_to_offline_der(model, gold):
    labelled = []
    for dialogue in gold:
        pairs = zip(dialogue.turns, stream_dialogue(model, dialogue), strict=True)
        turns = [
            replace(t, segments=[h.as_segment() for h in hypotheses]) for t, hypotheses in pairs
        ]
        labelled.append(replace(dialogue, turns=turns))
    offline = fsdialog.label(model, map(hide_labels, gold))
    stream_der, offline_der = (
        fsdialog.score(d, gold).scores["der"].value for d in (labelled, offline)
    )
    assert stream_der < offline_der + 8


def test_final_hypothesis_has_frames_cases_and_values(model):
    session = stream(model)
    session.push("Welcome to the rail enquiry line. How can I help?", "system")
    greeting, *_, question = session.push("How much is a single to York?", "user")
    assert (greeting.turn, greeting.act, greeting.final) == (0, "Opening", True)
    assert (question.turn, question.act, question.final) == (1, "Question", False)
    [final] = session.end_turn()
    assert final.final and "Destination" in final.cases
    assert ("Destination", (24, 28)) in [(value.case, value.span) for value in final.values]
    assert session.end_turn() == []


@given(st.lists(texts, max_size=8))
def test_final_hypotheses_are_independent_of_chunking_and_cover_the_text(model, chunks):
    session, text = stream(model, acts_only=True), " ".join(chunks)
    replies = [session.push(chunk, "user") for chunk in chunks]
    final = [h for h in chain(*replies, session.end_turn()) if h.final]
    assert final == push_turn(stream(model, acts_only=True), Turn("user", text))
    assert all(h.text == text[slice(*h.span)] and 0 <= h.confidence <= 1 for h in chain(*replies))
    spoken = "".join(h.text for h in final)
    assert "".join(spoken.replace("\u200b", "").split()) == "".join(
        text.replace("\u200b", "").split()
    )


@pytest.mark.parametrize("words", ["to", "No, thanks. How much is a single to York?"])
def test_finalisation_latency_is_bounded_in_a_long_turn(model, words):
    session, spoken, final_count = stream(model, acts_only=True), words.split() * 3000, 0
    for index, word in enumerate(spoken[:3000], 1):
        final_count += sum(len(h.text.split()) for h in session.push(word, "user") if h.final)
        assert index - final_count <= 160
    assert final_count + sum(len(h.text.split()) for h in session.end_turn()) == 3000


def test_long_chunk_gets_values_throughout(model):
    text = "No, thanks. How much is a single to York? " * 300
    session = stream(model)
    final = [h for h in session.push(text, "user") + session.end_turn() if h.final]
    assert " ".join(h.text for h in final) == text.strip()
    assert [text[slice(*v.span)] for h in final for v in h.values].count("York") == 300


def test_repeated_turns_get_identical_labels(model, gold):
    turns = gold[0].turns
    actual = stream_dialogue(model, Dialogue(0, turns * 20), acts_only=True)
    labels = [[(h.span, h.act) for h in hypotheses] for hypotheses in actual]
    assert labels[len(turns) : -len(turns)] == labels[2 * len(turns) :]


def test_fusion_changes_only_the_last_hypothesis(model, gold):
    finals = [stream_dialogue(model, gold[0], fusion=name, acts_only=True) for name in FUSIONS]
    assert all(final == finals[0] for final in finals)
    session = stream(replace(model, support=None), fusion="vote")
    [newest] = session.push("How much is a", "user")
    chunk, token, vote = np.exp(session._decoder.source_log_probs[list(Source)])
    assert vote == pytest.approx((chunk + token) / 2, abs=1e-5)
    assert newest.confidence == pytest.approx(vote.max() / vote.sum(), abs=1e-3)


def test_fusion_fit_matches_the_scipy_map_estimate():
    rng = np.random.default_rng(0)
    targets, evidence = rng.integers(4, size=300), rng.normal(size=(300, 3, 4))
    evidence[np.arange(300), Source.TOKEN, targets] += 1.5
    prior = np.array([0, 0, 1, 0, 0, 0, 0])

    def compute_loss(theta):
        log_probs = log_softmax(theta[:3] @ evidence + theta[3:], axis=1)
        penalty = fusion.PRIOR_PRECISIONS[0] / 2 * ((theta - prior) ** 2).sum()
        return penalty - log_probs[np.arange(300), targets].sum()

    fitted = fusion.Fusion.fit(evidence.astype("f"), np.zeros(300, int), targets)
    theta = np.hstack([fitted.weights, fitted.biases])
    assert theta[0] == pytest.approx(minimize(compute_loss, prior).x, abs=1e-3)
    assert (theta[1:] == prior).all()


def test_roles_of_unknown_speakers_are_inferred_from_words(model, gold, caplog):
    renamed = [replace(turn, speaker=turn.speaker[::-1]) for turn in gold[0].turns]
    known, inferred, mapped = (
        [
            [h.act for h in hypotheses]
            for hypotheses in stream_dialogue(model, Dialogue(0, turns), **options)
        ]
        for turns, options in [
            (gold[0].turns, {}),
            (renamed, {}),
            (renamed, {"roles": {"resu": "user", "metsys": "system"}}),
        ]
    )
    assert known == inferred == mapped
    assert len(caplog.records) == 1


def test_final_segments_satisfy_the_scheme(model, gold, tmp_path):
    acts = ", ".join(f'"{act}"' for act in model.segmental.acts)
    (tmp_path / "bare.toml").write_text(f'name = "bare"\nacts = [{acts}]\n')
    scheme_model = replace(model, scheme=load_scheme(tmp_path / "bare.toml"))
    unconstrained, constrained = (
        list(chain(*stream_dialogue(variant, gold[0]))) for variant in (model, scheme_model)
    )
    assert any(h.frames for h in unconstrained)
    assert [(h.span, h.label) for h in constrained] == [
        (h.span, (h.act, (), ())) for h in unconstrained
    ]


def test_unsupported_method_and_fusion_are_rejected(model, rail):
    with pytest.raises(InputError, match="--method crf"):
        stream(fsdialog.train(rail / "train.jsonl", method="hmm"))
    with pytest.raises(InputError, match="choose from learnt"):
        stream(model, fusion="best")


def test_command_responds_to_each_line_without_buffering(model_file):
    command = [sys.executable, "-m", "fsdialog", "label", model_file, "-", "--stream"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def send_line(line):
            process.stdin.write(line.encode() + b"\r\n")
            process.stdin.flush()
            reply = json.loads(process.stdout.readline())
            return reply["dialogue"], [(s["text"], s["final"]) for s in reply["segments"]]

        assert send_line("\ufeffuser: How much") == (0, [("How much", False)])
        assert send_line('{"text": "is it?"}') == (0, [("How much is it?", False)])
        assert send_line("") == (0, [("How much is it?", True)])
        assert send_line('{"text": "Thanks.", "end_dialogue": true}') == (0, [("Thanks.", True)])
        assert send_line("user: Hello") == (1, [("Hello", False)])
        process.stdin.close()
        assert json.loads(process.stdout.read())["segments"][0]["final"]
    assert process.returncode == 0


def test_command_reports_invalid_lines_and_preserves_its_input(model_file, run, tmp_path):
    result = run("label", model_file, "-", "--stream", stdin='user: Hi\n{"turns": []}\n')
    assert result.returncode == 2 and "standard input, line 2" in result.stderr
    result = run("label", model_file, "-", "--stream", stdin="user: Hi\rsystem: Hello")
    assert result.returncode == 2 and "carriage return" in result.stderr
    path = tmp_path / "chunks.jsonl"
    path.write_text('{"text": "Hi"}\n')
    assert run("label", model_file, path, "--stream", "-o", path).returncode == 2
    assert path.read_text() == '{"text": "Hi"}\n'
