"""Hypothesis strategies for dialogues that use every field, with edge-case text."""

from itertools import pairwise

from hypothesis import strategies as st

from fsdialog.corpus import Alternative, Dialogue, Label, Segment, Turn, Value, Word

EDGE_CASE_STRINGS = [
    *["=1+1", "-ish", "@home", "+1", "'", "'=x", '"', '"a"', "007", "1e5", "TRUE", "null", "7"],
    *[
        ",",
        ";",
        "\t",
        "\n",
        "\r\n",
        " ",
        "  ",
        "\xa0",
        "é",
        "你好",
        "😀",
        "_x0041_",
        "<r>a</r>",
        "&",
    ],
    *["yes", "no", "Friday", "text", "a: b", "[model]", "|", "#", "\\", "-5", "\x01"],
]
texts = st.lists(st.sampled_from(EDGE_CASE_STRINGS), max_size=6).map("".join)
acts = st.sampled_from(["Answer", "answer", "qy^d", "%", 'fo_o_fw_"_by_bc', "+", "a:b", "1", "=="])
names = st.sets(st.sampled_from(["Day", "day", "Origin", "a,b", "x y"]), max_size=2)
names = names.map(lambda name_set: tuple(sorted(name_set)))
times = st.none() | st.integers(0, 10**6).map(lambda milliseconds: milliseconds / 1000)
json_values = st.one_of(
    texts, st.none(), st.booleans(), st.integers(), st.just(2.5), st.just({"k": [1, "x"]})
)
keys = st.sampled_from(["note", "Source", "Confidence", "label", "checked", "turn.x", "user_turn"])
extras = st.none() | st.dictionaries(keys, json_values, min_size=1, max_size=2)


def spans(text):
    ends = st.integers(0, len(text))
    return st.tuples(ends, ends).map(lambda span: tuple(sorted(span)))


@st.composite
def segments(draw, span, dimension=None):
    segment = Segment(span, dimension=dimension, extra=draw(extras))
    if span is None or draw(st.integers(0, 4)):
        segment.act, segment.frames, segment.cases = draw(acts), draw(names), draw(names)
        segment.source = draw(st.sampled_from([None, "model", "synthetic", "Ann"]))
        segment.confidence = draw(st.sampled_from([None, 0.25, 1.0]))
        segment.fixed_span = draw(st.booleans())
    if not draw(st.integers(0, 4)):
        segment.id, segment.links, segment.expected = 7, [{"to": "a"}], {"Answer": 0.5}
    return segment


@st.composite
def turns(draw):
    text = draw(texts)
    boundaries = sorted(draw(st.lists(st.integers(0, len(text)), max_size=6)))
    drawn_segments = [
        draw(segments(span)) for span in zip(boundaries[::2], boundaries[1::2], strict=False)
    ]
    drawn_segments += draw(st.lists(segments(None), max_size=2))
    speaker = draw(st.sampled_from(["A", "B", "a", "", " C", "=D"]))
    turn = Turn(
        speaker, text, drawn_segments, start=draw(times), end=draw(times), extra=draw(extras)
    )
    if not draw(st.integers(0, 3)):
        turn.segments.append(draw(segments(draw(spans(text)), "task")))
        turn.values = [Value("Day", draw(spans(text)), extra=draw(extras))]
        turn.words = [Word(draw(spans(text)), 0.5, 1.0, extra={"pitch": 120.5})]
        turn.alternatives = [Alternative(0.5, [Segment(None, "Answer", source="model")])]
    return turn


@st.composite
def single_line_turns(draw):
    """Draw a single-line turn whose segments are runs of whole words."""
    printable = [word for word in EDGE_CASE_STRINGS if word.isprintable() and word.strip()]
    words = draw(st.lists(st.sampled_from([*printable, "no", "no", "no"]), min_size=1, max_size=6))
    starts = [len(" ".join([*words[:n], ""])) for n in range(len(words) + 1)]
    boundaries = sorted(draw(st.sets(st.integers(0, len(words)))))
    word_spans = [
        (starts[a], starts[b] - 1) for a, b in pairwise(boundaries) if draw(st.booleans())
    ]
    labels = st.sampled_from(['fo_o_fw_"_by_bc', "qy^d", "%", "Ask:Time:Day,To", "Ask:Nil:To"])
    drawn_segments = [Segment(span) for span in word_spans + [None] * draw(st.integers(0, 2))]
    for segment in drawn_segments:
        if segment.span is None or draw(st.integers(0, 4)):
            segment.act, segment.frames, segment.cases = Label.parse(draw(labels))
            segment.source = draw(st.sampled_from([None, "model", "synthetic"]))
            segment.confidence = draw(st.sampled_from([None, 0.25, 1e-05]))
    speaker = draw(st.sampled_from(["U", "Ana", "医生"]))
    return Turn(speaker, " ".join(words), drawn_segments, start=draw(times), end=draw(times))


@st.composite
def corpora(draw, turns):
    count = draw(st.integers(1, 3))
    return [
        Dialogue(id, draw(st.lists(turns, max_size=3)), extra=draw(extras))
        for id in ["d1", "007", "-x"][:count]
    ]
