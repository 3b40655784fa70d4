"""Confidences are discounted for small training sets and for out-of-vocabulary words."""

import pytest
from msgspec.structs import replace

import fsdialog
from fsdialog import Categories, Dialogue, Segment, Turn
from fsdialog.batch.tokens import TokenBatch
from fsdialog.labelling.support import TrainingSupport
from fsdialog.methods import METHODS

VARIANTS = {"spanned": {}, "spanless": {"span": None}, "dimensions": {"dimension": "task"}}
FOREIGN_TEXTS = ["Guten Morgen zusammen.", "Wohin fahren Sie?", "Хорошо.", "Vielen Dank!"]


def build_dialogue(index, topic, **changes):
    rows = [
        ("Hello there.", "Greeting"),
        (f"Do you like {topic}?", "Question"),
        (f"I do like {topic}.", "Answer"),
        ("Goodbye.", "Closing"),
    ]
    turns = [
        Turn("AB"[row % 2], text, [replace(Segment((0, len(text)), act), **changes)])
        for row, (text, act) in enumerate(rows)
    ]
    return Dialogue(index, turns)


def build_unlabelled(texts):
    return Dialogue("new", [Turn("AB"[index % 2], text) for index, text in enumerate(texts)])


def compute_max_confidence(model, texts, nbest=0):
    [dialogue] = fsdialog.label(model, build_unlabelled(texts), nbest=nbest)
    confidences = [segment.confidence for turn in dialogue.turns for segment in turn.segments]
    return max(confidences + [a.probability for turn in dialogue.turns for a in turn.alternatives])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("method", METHODS["label"])
def test_repeated_examples_do_not_give_high_confidence(method, variant):
    corpus = [build_dialogue(index, "tea", **VARIANTS[variant]) for index in range(12)]
    model = fsdialog.train(corpus, method=method, threads=1)
    texts, nbest = [turn.text for turn in corpus[0].turns], 2 * (variant != "dimensions")
    assert 0.6 < compute_max_confidence(model, texts, nbest) <= round(5 / 6, 4)
    assert compute_max_confidence(model, FOREIGN_TEXTS, nbest) < 0.8


@pytest.mark.parametrize("method", METHODS["label"])
def test_large_corpus_discounts_only_out_of_vocabulary_text(method, rail):
    corpus = list(fsdialog.read(rail / "train.jsonl"))[:12]
    model = fsdialog.train(corpus, method=method, threads=1)
    texts = [turn.text for turn in corpus[0].turns]
    undiscounted = compute_max_confidence(replace(model, support=None), texts)
    assert compute_max_confidence(model, texts) > 0.99 * undiscounted
    assert compute_max_confidence(model, FOREIGN_TEXTS) < 0.55


def test_stream_discounts_out_of_vocabulary_text():
    stream = fsdialog.stream(fsdialog.train([build_dialogue(i, "tea") for i in range(12)]))
    pushes = [stream.push(text, "AB"[index % 2]) for index, text in enumerate(FOREIGN_TEXTS)]
    assert max(hypothesis.confidence for push in pushes for hypothesis in push) < 0.8


def test_support_counts_distinct_labelled_examples_and_category_words():
    corpus = [build_dialogue(index, topic) for index, topic in enumerate(["tea", "tea", "jam"])]
    batch = TokenBatch([*corpus, build_unlabelled(["cake"])], Categories.parse("[food]\nrice"))
    support = TrainingSupport.from_batch(batch)
    assert support.example_count == 6
    assert support.unknown_rate == (3 + 1) / (19 + 2)  # hello, there and goodbye occur once.
    classes = [support.classify_word(word) for word in ("rice", "cake", "12", "?")]
    assert classes == [(True, False), (False, True), (False, False), (False, False)]
    assert support.compute_factor((3, 0), (9, 0)) == 7 / 8
    assert support.compute_factor((0, 10_000), (10**6, 10_000)) == 0.5
    assert support.compute_factor((1, 0), (1, 10_000)) == 0.5
