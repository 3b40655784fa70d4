"""Dialogues with functional segments, specified by their words, and a hypothesis strategy."""

from hypothesis import strategies as st

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.corpus.functional import (
    attach_segment,
    get_turn_spans,
    join_span_texts,
    sort_segments,
)


def build_functional_dialogue(utterances, *acts, id="d"):
    """Return a dialogue. Each of `acts` is (dimension, function, turn index, words, ...)."""
    turns = [Turn(speaker, text) for speaker, text in utterances]
    for dimension, act, *parts in acts:
        spans = []
        for turn_index, words in zip(parts[::2], parts[1::2], strict=True):
            start = turns[turn_index].text.index(words)
            spans.append((turn_index, start, start + len(words)))
        attach_segment(Segment(act=act, dimension=dimension), spans, turns)
    sort_segments(turns)
    return Dialogue(id, turns)


def describe_segments(dialogue):
    """Return the sorted (dimension, function, words) of the segments of `dialogue`."""
    return sorted(
        (
            s.dimension or "",
            s.act,
            join_span_texts(get_turn_spans(s, dialogue.turns, turn_index), dialogue.turns),
        )
        for turn_index, turn in enumerate(dialogue.turns)
        for s in turn.segments
    )


# Examples 4 to 7 and 9, and Table 4, of Bunt and Petukhova's paper.
DISCONTINUOUS = build_functional_dialogue(
    [
        ("A", "Do you know what time the next train leaves?"),
        ("B", "The next train is ... let me see... at 7.48."),
    ],
    ("task", "setQuestion", 0, "Do you know what time the next train leaves?"),
    ("task", "answer", 1, "The next train is", 1, "at 7.48."),
    ("timeManagement", "stalling", 1, "... let me see..."),
    id="4",
)
OVERLAPPING = build_functional_dialogue(
    [
        ("A", "What time is the first train to the airport on Sunday?"),
        ("B", "The first train to the airport on Sunday is at 06:25."),
    ],
    ("task", "setQuestion", 0, "What time is the first train to the airport on Sunday?"),
    ("task", "answer", 1, "The first train to the airport on Sunday is at 06:25."),
    ("autoFeedback", "autoPositive", 1, "The first train to the airport on Sunday"),
    id="5",
)
_FLIGHTS = [
    ("A", "Could you tell me what departure times there are for flights to Frankfurt on Saturday?"),
    ("B", "Certainly. There's a Lufthansa flight in the morning leaving at 08:15,"),
    ("A", "yes,"),
    ("B", "and a KLM flight at 08:50,"),
    ("A", "yes,"),
    ("B", "and then a Garuda flight at 11:45,"),
]
OVER_TURNS = build_functional_dialogue(
    _FLIGHTS,
    ("task", "setQuestion", 0, _FLIGHTS[0][1]),
    ("task", "acceptRequest", 1, "Certainly."),
    ("task", "answer", 1, _FLIGHTS[1][1][11:], 3, _FLIGHTS[3][1], 5, _FLIGHTS[5][1]),
    ("autoFeedback", "autoPositive", 2, "yes,"),
    ("autoFeedback", "autoPositive", 4, "yes,"),
    id="6",
)
_QUESTION = "What time is the first train to the airport on Sunday morning please?"
THREE_WAYS = build_functional_dialogue(
    [
        ("U", _QUESTION),
        ("S", "The first train to the airport on Sunday morning is let me see... at 5:45."),
    ],
    ("task", "setQuestion", 0, _QUESTION),
    ("task", "answer", 1, "The first train to the airport on Sunday morning is", 1, "at 5:45."),
    ("autoFeedback", "autoPositive", 1, "The first train to the airport on Sunday morning"),
    ("timeManagement", "stalling", 1, "let me see..."),
    id="7",
)
INTERLEAVED = build_functional_dialogue(
    [("A", "twenty five euros... is that fifteen pounds?... is too much... or is it more?")],
    ("task", "inform", 0, "twenty five euros...", 0, "is too much..."),
    ("task", "propositionalQuestion", 0, "is that fifteen pounds?...", 0, "or is it more?"),
    id="9",
)
TABLE_4 = build_functional_dialogue(
    [("B", "it has to look you know cool"), ("D", "mmhmm"), ("B", "and gimmicky")],
    ("task", "inform", 0, "it has to look", 0, "cool", 2, "and gimmicky"),
    ("alloFeedback", "feedbackElicitation", 0, "you know"),
    ("autoFeedback", "autoPositive", 1, "mmhmm"),
    ("turnManagement", "turnKeep", 2, "and"),
    id="table 4",
)
EXAMPLES = [DISCONTINUOUS, OVERLAPPING, OVER_TURNS, THREE_WAYS, INTERLEAVED, TABLE_4]


@st.composite
def generate_annotations(draw, lengths=(3, 2, 0, 4)):
    """Draw random segments in two dimensions, over turns of `lengths` distinct words."""
    turns = [
        Turn("AB"[n % 2], " ".join(f"w{n}{k}" for k in range(size)))
        for n, size in enumerate(lengths)
    ]
    for dimension in "x", "y":
        span_groups = {}
        for n, size in enumerate(lengths):
            for k in range(size):
                if segment_id := draw(st.integers(0, 2)):
                    span_groups.setdefault((n % 2, segment_id), []).append((n, 4 * k, 4 * k + 3))
        for spans in span_groups.values():
            attach_segment(
                Segment(act=draw(st.sampled_from("pq")), dimension=dimension), spans, turns
            )
    sort_segments(turns)
    return Dialogue("d", turns)
