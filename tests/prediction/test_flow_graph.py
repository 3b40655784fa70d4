from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import networkx
import pytest

from fsdialog import Dialogue, InputError, Segment, Turn, train
from fsdialog.api.graph import graph
from fsdialog.batch import dialogues as batches


def count_named_edges(flow):
    names = {n: (node["speaker"], node["label"]) for n, node in flow.nodes(data=True)}
    counts = Counter()
    for source, target, weight in flow.edges(data="weight"):
        counts[names[source], names[target]] += weight
    return counts


@pytest.mark.parametrize("level", ["act", "case"])
def test_unpruned_graph_counts_adjacent_segments(training_dialogues, level, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 3000)
    expected = Counter()
    for dialogue in training_dialogues:
        nodes = [
            (turn.speaker, segment.act if level == "act" else str(segment.label))
            for turn in dialogue.turns
            for segment in turn.segments
        ]
        expected.update(pairwise([("", "start"), *nodes, ("", "end")]))
    flow = graph(iter(training_dialogues), level=level, edges=0)
    assert count_named_edges(flow) == expected
    assert flow.graph["traffic_kept"] == 1
    for name in set(flow) - {"end"}:
        assert sum(p for *_, p in flow.out_edges(name, data="probability")) == pytest.approx(1)


@pytest.mark.parametrize(("level", "edges"), [("act", None), ("act", 1), ("case", None)])
def test_pruned_graph_is_connected_and_reports_its_coverage(training_dialogues, level, edges):
    flow, full_graph = (
        graph(training_dialogues, level=level, edges=edges),
        graph(training_dialogues, level=level, edges=0),
    )
    assert flow.number_of_edges() < min(50, full_graph.number_of_edges())
    assert networkx.descendants(flow, "start") == set(flow) - {"start"}
    assert networkx.ancestors(flow, "end") == set(flow) - {"end"}
    assert flow.graph["traffic_kept"] == pytest.approx(
        flow.size("weight") / full_graph.size("weight")
    )


def test_predictor_stores_transition_counts_of_training_corpus(model, training_dialogues, tmp_path):
    model.save(tmp_path / "model")
    assert count_named_edges(graph(tmp_path / "model", edges=0)) == count_named_edges(
        graph(training_dialogues, edges=0)
    )


def test_no_edge_crosses_an_unlabelled_turn():
    turns = [Turn("a", "", [Segment(act="x")]), Turn("a", "raw"), Turn("a", "", [Segment(act="y")])]
    assert count_named_edges(graph([Dialogue(1, turns), Dialogue(2, [])])).keys() == {
        (("", "start"), ("", "x")),
        (("", "y"), ("", "end")),
    }


def test_speakers_without_labels_are_skipped():
    turns = [Turn("system", "Be brief.")]
    for act in "xy":
        turns += [Turn("user", "", [Segment(act=act)]), Turn("assistant", "raw")]
    edges = count_named_edges(graph([Dialogue(1, turns), Dialogue(2, turns[:1])]))
    counts = {(source, target): n for ((_, source), (_, target)), n in edges.items()}
    assert counts == dict.fromkeys(pairwise(("start", "x", "y", "end")), 1)


def test_corpus_without_transitions_is_rejected():
    turns = [Turn("a", "raw"), Turn("a", "", [Segment(act="x")]), Turn("a", "raw")]
    with pytest.raises(InputError, match="no transition in the corpus"):
        graph([Dialogue(1, turns)])


def test_roles_are_inferred_across_batches_and_exclude_unique_names(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 200)

    def create_dialogue(index):
        speakers = f"caller {index}", "Bot" if index < 20 else "Agent" if index < 39 else "BOT"
        return Dialogue(index, [Turn(s, "", [Segment(act=s[0])]) for s in speakers])

    start, caller, end = ("", "start"), ("", "c"), ("", "end")
    assert count_named_edges(graph(map(create_dialogue, range(40)))) == {
        (start, caller): 40,
        (caller, ("Bot", "B")): 21,
        (caller, ("Agent", "A")): 19,
        (("Bot", "B"), end): 21,
        (("Agent", "A"), end): 19,
    }


def test_labels_are_escaped_in_every_format(tmp_path):
    pytest.importorskip("pygraphviz")
    acts = ['fo_"_bc', "<b>&amp;</b>", "a\\N\\", "質問", "start", "it's -> %"]
    corpus = Dialogue(1, [Turn("a", "", [Segment(act=act)]) for act in [*acts, "bell\a"]])
    for name in "flow.svg", "flow.graphml", "flow.dot", "flow.png":
        graph(corpus, tmp_path / name)
    texts = ElementTree.parse(tmp_path / "flow.svg").iter("{http://www.w3.org/2000/svg}text")
    assert set(acts) <= {text.text for text in texts}
    reloaded = networkx.read_graphml(tmp_path / "flow.graphml")
    assert set(acts) <= {label for _, label in reloaded.nodes(data="label")}
    assert len(networkx.nx_agraph.read_dot(tmp_path / "flow.dot")) == len(reloaded) == 9
    assert (tmp_path / "flow.png").read_bytes().startswith(b"\x89PNG")


def test_invalid_format_size_or_source_is_rejected(training_dialogues, tmp_path):
    with pytest.raises(InputError, match="svg, png"):
        graph(training_dialogues, tmp_path / "flow.docx")
    with pytest.raises(InputError, match="--edges"):
        graph(training_dialogues, tmp_path / "flow.svg", level="case", edges=0)
    with pytest.raises(InputError, match="no labels"):
        graph(Dialogue(1, [Turn("a", "raw")]))
    with pytest.raises(InputError, match="not to predict"):
        graph(train(training_dialogues[:2], method="mgti"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("level", "label"), [("act", "Ask & Inform"), ("case", "Ask & Inform:Fare:Day,Origin")]
)
def test_spanless_labels_of_a_turn_form_one_node_in_any_order(level, label):
    segments = [
        Segment(None, "Inform", ("Fare",), ("Origin",)),
        Segment(None, "Ask"),
        Segment((0, 1), "Inform", (), ("Day",)),
    ]
    reply = Turn("b", "x y", [Segment((0, 1), "Yes"), Segment((2, 3), "Bye")])
    corpus = [
        Dialogue(index, [Turn("c", " "), Turn("c", "raw"), Turn("a", "z", listed), reply])
        for index, listed in enumerate([segments, segments[::-1]])
    ]
    expected = dict.fromkeys(pairwise(("start", label, "Yes", "Bye", "end")), 2)
    for graph_source in corpus, train(corpus, task="predict", method="ngram"):
        edges = count_named_edges(graph(graph_source, level=level))
        assert {(source[1], target[1]): n for (source, target), n in edges.items()} == expected


def test_end_is_the_last_node_and_below_all_others(tmp_path):
    pygraphviz = pytest.importorskip("pygraphviz")
    corpus = [Dialogue(1, [Turn("a", "", [Segment(act=act)]) for act in "xyzwx"])]
    assert list(graph(corpus, tmp_path / "flow.dot"))[-1] == "end"
    layout = pygraphviz.AGraph(tmp_path / "flow.dot")
    layout.layout("dot")
    heights = {str(node): float(node.attr["pos"].split(",")[1]) for node in layout}
    assert heights.pop("end") < min(heights.values())


@pytest.mark.parametrize(
    ("act", "file_name", "has_warning"),
    [
        ("\U000d0000", "flow.png", True),  # An unassigned code point, which no font has.
        ("\U000d0000", "flow.pdf", True),
        ("\U000d0000", "flow.svg", False),
        ("café", "flow.png", False),
    ],
)
def test_missing_glyphs_cause_a_warning(act, file_name, has_warning, tmp_path, caplog):
    pytest.importorskip("pygraphviz")
    graph(Dialogue(1, [Turn("a", "", [Segment(act=act)])]), tmp_path / file_name)
    assert ("no installed font" in caplog.text) == has_warning


def test_rendering_writes_only_the_caption_to_stderr(run, rail, tmp_path):
    pytest.importorskip("pygraphviz")
    [line] = run("graph", rail / "unseen.jsonl", "-o", tmp_path / "flow.png").stderr.splitlines()
    assert "% of the traffic" in line
