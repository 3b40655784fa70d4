"""Tests of `transform`: dropping, renaming, joining and conflating."""

import json

import pytest
from corpus_strategies import corpora, turns
from hypothesis import given
from scripts import script

from fsdialog.api.transform import transform
from fsdialog.corpus import Dialogue, Segment, Turn, Value, Word
from fsdialog.corpus.checks import check_dialogue
from fsdialog.errors import InputError


def collect_utterances(dialogue):
    return [
        (s.act, s.span and turn.text[slice(*s.span)])
        for turn in dialogue.turns
        for s in turn.segments
    ]


def test_drop_rename_join_and_conflate_run_in_order():
    dialogue = script(
        "A: sd One. | b Hm.", "B: b Yeah.", "A: sv Two. | sd Three. | qy So?", "B: ny Yes."
    )
    [result] = transform(dialogue, drop="b", acts={"sd": "s", "sv": "s"}, join=True, conflate=True)
    assert [turn.text for turn in result.turns] == ["One. Two. Three. So?", "Yes."]
    assert collect_utterances(result) == [("s", "One. Two. Three."), ("qy", "So?"), ("ny", "Yes.")]
    assert result.turns[0].segments[0].extra == {"conflated": 3}


@given(corpora(turns()))
def test_drop_and_join_preserve_segment_text(corpus):
    before = repr(corpus)
    results = transform(corpus, drop=["%", "Answer", "1"], join=True)
    for dialogue, result in zip(corpus, results, strict=True):
        check_dialogue(result, "result")
        assert collect_utterances(result) == [
            s for s in collect_utterances(dialogue) if s[0] not in ("%", "Answer", "1")
        ]
    assert repr(corpus) == before


@given(corpora(turns()))
def test_repeated_conflation_preserves_segment_count(corpus):
    once = list(transform(corpus, acts={"%": "+", "1": "+"}, conflate=True))
    twice = transform(once, acts={"Answer": "+", "answer": "+"}, join=True, conflate=True)
    for dialogue, result in zip(corpus, twice, strict=True):
        check_dialogue(result, "result")
        counts = [(s.extra or {}).get("conflated", 1) for t in result.turns for s in t.segments]
        assert sum(counts) == len(collect_utterances(dialogue))


def test_values_words_links_and_more_spans_are_remapped():
    dialogue = script("A: a to", "B: b Hm.", "A: b Er, | a York", "B: c Yes.")
    for index, segment in enumerate(s for turn in dialogue.turns for s in turn.segments):
        segment.id = index
    dialogue.turns[2].values = [Value("Town", (4, 8))]
    dialogue.turns[2].words = [Word((0, 2), 1.0, 2.0), Word((4, 8), 2.0, 3.0)]
    dialogue.turns[3].segments[0].links = [{"to": 3}, {"to": 1}, {"to": 0}, "mine"]
    dialogue.turns[3].segments[0].more_spans = ((2, 4, 8), (1, 0, 3))
    dialogue.turns[0].extra, dialogue.turns[2].extra = (
        {"take": 1, "mic": "x"},
        {"take": 2, "mic": "x"},
    )
    [result] = transform(dialogue, drop="b", cases={"Town": "Place"}, join=True, conflate=True)
    first, second = result.turns
    assert (first.text, first.extra) == ("to York", {"take": [1, 2], "mic": "x"})
    assert (first.values, first.words) == ([Value("Place", (3, 7))], [Word((3, 7), 2.0, 3.0)])
    assert second.segments[0].links == [{"to": 0}, "mine"]
    assert second.segments[0].more_spans == ((0, 3, 7),)


def test_conflation_preserves_model_source_and_stops_at_unlabelled_text():
    segments = [
        Segment((0, 1), "a", ("F",)),
        Segment((2, 3), "a", ("G",), source="model", confidence=0.5),
        Segment((6, 7), "a"),
    ]
    [result] = transform(Dialogue(1, [Turn("A", "1 2 3 4", segments)]), conflate=True)
    merged, last = result.turns[0].segments
    assert (merged.frames, merged.source, merged.confidence) == (("F", "G"), "model", 0.5)
    assert last == segments[2]


def test_spanless_turns_join_only_each_other():
    parts = [Turn("A", "你好", [Segment(act="a")]), Turn("A", "吗", [Segment(act="b")])]
    [result] = transform(Dialogue(1, [*parts, Turn("A", "raw")]), join=True)
    assert [turn.text for turn in result.turns] == ["你好吗", "raw"]


def test_nil_removes_frame_and_empty_act_is_rejected():
    dialogue = Dialogue(1, [Turn("A", "", [Segment(act="a", frames=("F", "G", "H"))])])
    [result] = transform(dialogue, frames={"F": "nil", "G": "H"})
    assert result.turns[0].segments[0].frames == ("H",)
    with pytest.raises(InputError, match="use --drop"):
        transform(dialogue, acts={"a": ""})


def test_command_warns_of_typo_and_never_overwrites_input(run, rail, tmp_path):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_bytes((rail / "unseen.jsonl").read_bytes())
    result = run("transform", corpus, "--map", "Opening,Closing=Social", "--drop", "Wating")
    assert "did you mean 'Waiting'" in result.stderr
    assert json.loads(result.stdout.splitlines()[0])["turns"][0]["segments"][0]["act"] == "Social"
    assert run("transform", corpus, "--join", "-o", corpus).returncode == 2
    assert run("transform", corpus, "--map", "a=b,c=d").returncode == 2
