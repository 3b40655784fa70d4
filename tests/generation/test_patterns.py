import pickle
import re
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsdialog import Dialogue, InputError, Label, Segment, Turn
from fsdialog.arrays import collect_ints
from fsdialog.automata.intersection import STOP, Intersection, NondeterministicAutomaton
from fsdialog.automata.patterns import Pattern

expressions = st.recursive(
    st.sampled_from("abc_"),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map(" ".join),
        st.tuples(inner, inner).map(lambda pair: f"({pair[0]}|{pair[1]})"),
        st.tuples(inner, st.sampled_from("*+?")).map(lambda pair: f"({pair[0]}){pair[1]}"),
    ),
    max_leaves=6,
)


def create_dialogue(labels, speaker="u"):
    segments = [Segment(None, *Label.parse(label)) for label in labels]
    return Dialogue("d", [Turn(speaker, "", [segment]) for segment in segments])


@given(expressions, st.text("abc", max_size=7))
def test_patterns_agree_with_python_regular_expressions(expression, acts):
    pattern, oracle = Pattern(expression), re.compile(expression.replace(" ", "").replace("_", "."))
    targets, accepting = pattern.build_acceptor([[("u", Label(act))] for act in "abc"])
    state = 0
    for act in acts:
        state = targets[state, "abc".index(act)]
    assert accepting[state] == bool(oracle.search(acts))

    expected, start = [], 0
    while start < len(acts):
        stops = [s for s in range(start + 1, len(acts) + 1) if oracle.fullmatch(acts[start:s])]
        expected += [list(range(start, stops[-1]))] if stops else []
        start = max(stops, default=start + 1)
    assert [[turn for turn, _ in m.places] for m in pattern.find(create_dialogue(acts))] == expected


def test_only_wildcard_matches_unlabelled_segments():
    a, b = (Turn("u", "", [Segment(act=act)]) for act in "ab")
    for between, segment_index in (
        (Turn("u", "raw"), None),
        (Turn("u", "raw", [Segment((0, 3))]), 0),
    ):
        dialogue = Dialogue("d", [a, between, b])
        assert not any(Pattern("a b").find(dialogue))
        [match] = Pattern("a _ b").find(dialogue)
        assert match.places == ((0, 0), (1, segment_index), (2, 0))
    assert any(Pattern("a b").find(Dialogue("d", [a, Turn("u", " "), b])))


@pytest.mark.parametrize(("text", "matches"), [("_* x", 0), ("a | a _* x", 500)])
def test_search_runs_in_linear_time(text, matches, monkeypatch):
    pattern, steps = Pattern(text), []
    get_successors = pattern._get_successors
    monkeypatch.setattr(
        pattern, "_get_successors", lambda positions: steps.append(1) or get_successors(positions)
    )
    assert len(list(pattern.find(create_dialogue("a" * 500)))) == matches
    assert len(steps) <= 1000


@pytest.mark.parametrize(
    ("text", "label", "matches"),
    [
        ("User/Answer:Fare:Day", "Answer:Fare,Time:Day,Origin", True),
        ("system/Answer", "Answer", False),
        ("user/_", "Answer", True),
        ("_::Day,Origin", "Answer:Fare:Day,Origin", True),
        ("_:_:Day,Origin", "Answer:Fare:Day", False),
        ("Answer:Nil", "Answer:Fare", False),
        ("Answer:Fare:Nil", "Answer:Fare", True),
        ("qy^d", "qy^d", True),
        ('fo_o_fw_"_by_bc', 'fo_o_fw_"_by_bc', True),
        ('"+"+', "+", True),
        ("'it''s (so)'", "it's (so)", True),
        ('"_"', "Answer", False),
        ("问题", "问题", True),
    ],
)
def test_term_matches_speaker_act_frames_and_cases(text, label, matches):
    assert any(Pattern(text).find(create_dialogue([label], "user"))) == matches


@pytest.mark.parametrize(
    "text", ["", "a |", "(a", "a)", "*", "a, b", "a:b:c:d", '"a', "()", "(" * 999, "a " * 999]
)
def test_syntax_errors_report_character_offset(text):
    with pytest.raises(InputError, match=r"character \d+"):
        Pattern(text)


def test_unknown_names_and_oversized_automata_are_rejected():
    remedies = {"answer": "did you mean 'Answer'", "x": "choose from Answer", ".*": "write _"}
    for text, remedy in (remedies | {"U:Answer": "write U/ACT"}).items():
        with pytest.raises(InputError, match=remedy):
            Pattern(text).check_names([("u", Label("Answer"))])
    with pytest.raises(InputError, match="more than 1024 states"):
        Pattern("a" + " _" * 20).build_acceptor([[("u", Label(act))] for act in "ab"])


@pytest.mark.parametrize(
    ("continuation", "min_length", "max_length"),
    [(0.0, 0, None), (0.5, 3, None), (0.3, 2, 3), (0.0, 1, 2)],
)
def test_path_sampling_matches_exact_probabilities(continuation, min_length, max_length):
    automaton = NondeterministicAutomaton(
        sources=collect_ints([0, 1, 1, 0, 1]),
        targets=collect_ints([1, 1, STOP, 1, STOP]),
        symbols=collect_ints([0, 1, 0, 1, 2]),
        probs=np.array([0.7, 0.3, 0.5, 0.3, 0.2]),
        lengths=collect_ints([1, 1, 1, 1, 0]),
        continuation_probability=continuation,
    )
    weights = np.array([1, 1, 0.5, 1, 1])
    acceptor = Pattern("b (a|c)").build_acceptor([[("u", Label(act))] for act in "abc"])
    exact = {}
    for first_arc, loops, last_arc in product([0, 3], range(40), [2, 4]):
        path = (first_arc, *[1] * loops, last_arc)
        length = automaton.lengths[list(path)].sum()
        if (first_arc == 3 or loops) and min_length <= length <= (max_length or 99):
            exact[path] = automaton.probs[first_arc] * np.prod(
                [
                    weights[b]
                    * (continuation * (b == a + 1) + (1 - continuation) * automaton.probs[b])
                    for a, b in pairwise(path)
                ]
            )
    paths = Intersection(
        automaton, acceptor, weights=weights, min_length=min_length, max_length=max_length
    )
    assert paths.total_weight == pytest.approx(sum(exact.values()), rel=1e-4)
    arcs, offsets = paths.sample_paths(8000, 1)
    counts = Counter(tuple(path.tolist()) for path in np.split(arcs, offsets[1:-1]))
    assert counts.keys() <= exact.keys()
    for path, weight in exact.items():
        assert counts[path] / 8000 == pytest.approx(weight / paths.total_weight, abs=0.02)


def test_pattern_survives_pickling():
    pattern = pickle.loads(pickle.dumps(Pattern("a b+")))
    assert [len(match.places) for match in pattern.find(create_dialogue("abbc"))] == [3]
