"""Compute a model's outputs as JSON values, with the public API only.

`build.py` runs this with the release, and `test_release.py` with the present code.
"""

import lzma
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

import fsdialog
from fsdialog import Dialogue, Segment

DIRECTORY = Path(__file__).parent
FUSIONS = ("learnt", "vote", "token", "chunk")


def read_json(path: Path) -> Any:
    return msgspec.json.decode(lzma.decompress(path.read_bytes()))


def convert_to_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def replace_segments(dialogues: list[Dialogue], transform: Callable) -> list[Dialogue]:
    """Set each turn's segments to `transform(segments)`, and remove its values."""
    return [
        replace(d, turns=[replace(t, segments=transform(t.segments), values=[]) for t in d.turns])
        for d in dialogues
    ]


def label_dialogues(model, dialogues, **options):
    return list(fsdialog.label(model, replace_segments(dialogues, lambda _: []), **options))


def label_given_spans(model, dialogues):
    def keep_spans(segments):
        return [Segment(s.span, dimension=s.dimension) for s in segments if s.span]

    return list(fsdialog.label(model, replace_segments(dialogues, keep_spans)))


def label_partial(model, dialogues):
    """Label `dialogues` with `model`, keeping only the first manual segment of each turn."""
    return list(fsdialog.label(model, replace_segments(dialogues, lambda segments: segments[:1])))


def stream_dialogues(model, dialogues, **options):
    """Push the words of `dialogues` to a `model` stream, and return each step's hypotheses."""
    hypotheses = []
    for dialogue in dialogues:
        decoder = fsdialog.stream(model, **options)
        for turn in dialogue.turns[:8]:
            hypotheses += [decoder.push(word, turn.speaker) for word in turn.text.split()]
            hypotheses.append(decoder.end_turn())
    return hypotheses


def predict_live(model, dialogues):
    distributions = []
    for dialogue in dialogues:
        context = model.begin()
        for turn in dialogue.turns[:5]:
            for segment in turn.segments:
                labels = context.expected_labels(turn.speaker)
                distributions.append({str(label): p for label, p in labels.items()})
                distributions.append(context.expected(turn.speaker))
                text = turn.text[slice(*segment.span)] if segment.span else turn.text
                context = context.step(turn.speaker, segment.label, text)
        distributions.append(context.forecast())
    return distributions


def generate_dialogues(model, _dialogues, **options):
    return list(fsdialog.generate(model, 12, **options))


def link_dialogues(model, dialogues):
    def remove_links(segments):
        return [replace(segment, links=None) for segment in segments]

    return list(fsdialog.link(model, replace_segments(dialogues, remove_links)))


OPERATIONS = {
    "label": label_dialogues,
    "label-nbest": partial(label_dialogues, nbest=3),
    "label-given-spans": label_given_spans,
    "label-partial": label_partial,
    "stream": stream_dialogues,
    **{
        f"stream-{name}": partial(stream_dialogues, fusion=name, acts_only=True) for name in FUSIONS
    },
    "predict": lambda model, dialogues: list(fsdialog.predict(model, dialogues)),
    "predict-live": predict_live,
    "generate": partial(generate_dialogues, seed=1),
    "generate-pattern": partial(
        generate_dialogues, seed=2, pattern="Question _* Answer", max_turns=12
    ),
    "generate-values": partial(generate_dialogues, seed=3, values={"Destination": ["Ely", "Wick"]}),
    "generate-count": partial(generate_dialogues, seed=4, values={"Seats": "2"}),
    "link": link_dialogues,
}


def compute_output(operation: str, model, input_name: str) -> Any:
    dialogues = list(fsdialog.read(DIRECTORY / "inputs" / f"{input_name}.jsonl.xz"))
    return convert_to_json(OPERATIONS[operation](model, dialogues))
