import json
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from scripts import script

from fsdialog.api.structure import patterns, search
from fsdialog.corpus import Turn
from fsdialog.errors import InputError

act_sequences = st.lists(st.tuples(st.sampled_from("AB"), st.sampled_from("pqr-")), max_size=15)


@given(st.lists(act_sequences, min_size=1, max_size=3), st.integers(2, 4))
def test_ngram_counts_match_brute_force(corpus, size):
    corpus = [[("A", "p"), *sequence] for sequence in corpus]
    anywhere, across = Counter(), Counter()
    for sequence in corpus:
        for start in range(len(sequence) - size + 1):
            speakers, acts = zip(*sequence[start : start + size], strict=True)
            changes = tuple(a != b for a, b in pairwise(speakers))
            anywhere[acts] += "-" not in acts
            across[acts, changes] += "-" not in acts and any(changes)
    dialogues = [script(*(f"{speaker}: {act}" for speaker, act in sequence)) for sequence in corpus]
    report = patterns(dialogues, sizes=size, top=0)
    assert {tuple(n.labels): n.count for n in report.anywhere[size]} == +anywhere
    assert {(tuple(n.labels), tuple(n.changes)): n.count for n in report.across[size]} == +across
    assert sum(n.across for n in report.anywhere[size]) == across.total()
    assert "Labelled segments" in str(report)


@pytest.mark.parametrize("middle", [[], ["m"]])
def test_association_is_the_conditional_log_likelihood_ratio(middle):
    counts = {("q", "a"): 8, ("q", "s"): 2, ("s", "a"): 3, ("s", "s"): 30}
    corpus = [
        script(*(f"A: {act}" for act in (first, *middle, last)))
        for (first, last), count in counts.items()
        for _ in range(count)
    ]
    corpus += [script("A: q", "A: other", "A: s")] * len(middle)
    size = 2 + len(middle)
    result = patterns(corpus, sizes=size, by="association").anywhere[size]
    reference = chi2_contingency([[8, 2], [3, 30]], correction=False, lambda_="log-likelihood")
    assert {(n.labels[0], n.labels[-1]) for n in result} == {("q", "a"), ("s", "s")}
    assert result[0].association == pytest.approx(reference.statistic)
    assert result[0].expected == pytest.approx(reference.expected_freq[0, 0])


def test_examples_match_ngrams_at_frame_level(rail):
    [top] = patterns(rail / "train.jsonl", sizes=2, level="frame", top=1, examples=2).across[2]
    assert len(top.examples) == 2
    for example in top.examples:
        first, second = example.segments
        assert first.speaker != second.speaker
        assert second.label.split(":")[:2] == top.labels[1].split(":")[:2]


def test_search_does_not_skip_unlabelled_turns():
    dialogue = script("A: q Well?", "B: a Yes.", "A: q", "B: a")
    dialogue.turns.insert(3, Turn("B", "unlabelled"))
    report = search(dialogue, "A/q a")
    assert [[segment.text for segment in p.segments] for p in report.passages] == [
        ["Well?", "Yes."]
    ]
    assert search(dialogue, "q _? a").sequences == {"q a": 1, "q _ a": 1}
    assert patterns(dialogue, sizes=2).anywhere[2][0].count == 1


def test_invalid_arguments_raise_input_error():
    dialogue = script("A: Question")
    with pytest.raises(InputError, match="did you mean 'Question'"):
        search(dialogue, "Qestion")
    for options in ({"sizes": 1}, {"by": "luck"}, {"level": "word"}, {"top": -1}):
        with pytest.raises(InputError):
            patterns(dialogue, **options)


def test_patterns_command_ranks_and_searches(run, rail):
    corpus = rail / "train.jsonl"
    assert "Consult > Closing" in run("patterns", corpus, "--by", "association").stdout
    result = json.loads(run("patterns", corpus, "--pattern", "Closing+", "-n", 2, "--json").stdout)
    assert result["matches"] > len(result["passages"]) == 2
