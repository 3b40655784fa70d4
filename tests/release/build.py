"""Rebuild the fixtures with an installed release. See README.md."""

import logging
import lzma
import random
import shutil
from importlib.resources import files
from pathlib import Path

import msgspec
from msgspec.structs import replace
from release.outputs import (
    DIRECTORY,
    FUSIONS,
    compute_output,
    convert_to_json,
    label_dialogues,
    replace_segments,
)
from release.schema import describe_models

import fsdialog
from fsdialog import Dialogue, Segment, Turn, Value, Word

RAIL = Path(str(files("fsdialog.corpora") / "rail"))
CUES = "\n[origin: Origin]\nfrom <town>\n[destination: Destination]\nto <town>\n"
FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "txt", "eaf", "TextGrid", "dia", "diaml")
"""Every format that is both written and read; `bio` is only written."""
SINGLE_DIALOGUE_FORMATS = ("eaf", "TextGrid", "dia", "diaml")

SCHEME = {
    "name": "rail",
    "costly_cases": ["Destination"],
    "hierarchy": {"Reply": ["Acceptance", "Rejection"]},
    "rules": [
        {"name": "bare", "acts": ["Opening", "Closing", "Confirmation"], "frames": "none"},
        {"name": "alone", "acts": ["Consult"], "alone": True, "severity": "warning"},
    ],
    "games": {
        "ignore": ["Waiting"],
        "kinds": {"ask": {"open": ["Question"], "answer": ["Answer"]}},
    },
    "dimensions": {"task": {"functions": ["Question", "Answer"]}},
    "entailments": [{"acts": ["Answer"], "entails": "Acceptance"}],
}

UNUSUAL_TURNS = [
    ("system", "¿Dígame? «Hello»... HOW can I—well, how can I help?!", "Opening"),
    ("user", "um um I I want, I want the 7.45 or the 19:05 (first-class) to St. Ives", "Question"),
    ("user", "It's £12.50, isn't it? 50% off, café included 🙂", "Question"),
    ("system", "", None),
    ("user", "...", None),
    ("system", "明天去东京的火车", "Confirmation"),
    ("user", "no no no not York from Leeds to York on monday", "Rejection"),
    ("system", "There is a train from Leeds to York at 09:15 and " * 9 + "no more.", "Answer"),
]


def map_turns(dialogues, transform):
    return [replace(d, turns=[transform(turn) for turn in d.turns]) for d in dialogues]


def map_segments(dialogues, **changes):
    return replace_segments(dialogues, lambda segments: [replace(s, **changes) for s in segments])


def keep_acts(dialogues):
    return map_segments(dialogues, frames=(), cases=())


def remove_spans(dialogues):
    return map_turns(
        dialogues, lambda t: replace(t, segments=[replace(s, span=None) for s in t.segments])
    )


def rename_speakers(dialogues):
    """Assign three unique speaker names to each of `dialogues`, so that no name is a role."""

    def rename_speaker(dialogue, index, turn):
        return replace(turn, speaker=f"{dialogue.id} {'ABAC'[index % 4]}")

    return [
        replace(d, turns=[rename_speaker(d, *pair) for pair in enumerate(d.turns)])
        for d in dialogues
    ]


def add_prosody(dialogues):
    """Add word times to `dialogues`, with segment-final pauses and raised question pitch."""
    rng, time = random.Random(0), 0.0

    def add_words(turn):
        nonlocal time
        words, offset, turn_start = [], 0, time
        final_acts = {segment.span[1]: segment.act for segment in turn.segments if segment.span}
        for text in turn.text.split():
            start = turn.text.index(text, offset)
            offset = start + len(text)
            pitch = rng.gauss(160 if final_acts.get(offset) == "Question" else 120, 15)
            end = round(time + rng.uniform(0.1, 0.5), 2)
            extra = {"pitch": round(pitch, 1), "energy": rng.randrange(50, 80)}
            words.append(Word((start, offset), time, end, extra=extra))
            time = round(end + rng.expovariate(1.2 if offset in final_acts else 12), 2)
        turn_end, time = round(time + 0.1, 2), round(time + rng.uniform(0.1, 2), 2)
        return replace(turn, start=turn_start, end=turn_end, words=words)

    return map_turns(dialogues, add_words)


def add_dimensions(dialogues, *, keep_dimensionless=False):
    """Assign the acts of `dialogues` to two dimensions, with overlapping and split spans."""

    def convert_turn(turn_index, turn):
        segments = list(turn.segments) if keep_dimensionless else []
        for s in turn.segments:
            is_task = s.act in ("Question", "Answer", "Confirmation")
            segment = Segment(s.span, s.act, dimension="task" if is_task else "social")
            start, end = s.span
            spaces = [index for index in range(start, end) if turn.text[index] == " "]
            if s.act == "Answer" and len(spaces) > 5:
                more_spans = ((turn_index, spaces[3] + 1, end),)
                segment = replace(segment, span=(start, spaces[1]), more_spans=more_spans)
            segments.append(segment)
            if s.act == "Confirmation":
                segments.append(Segment(s.span, "Feedback", dimension="social"))
        return replace(turn, segments=sorted(segments, key=lambda s: s.span), values=[])

    return [
        replace(d, turns=[convert_turn(*pair) for pair in enumerate(d.turns)]) for d in dialogues
    ]


def add_links(dialogues):
    """Link each answer or reply in `dialogues` to the preceding question or confirmation."""
    targets = {"Answer": "Question", "Acceptance": "Confirmation", "Rejection": "Confirmation"}
    dialogues = map_segments(dialogues)
    for dialogue in dialogues:
        last_ids = {}
        for index, segment in enumerate(s for turn in dialogue.turns for s in turn.segments):
            if target := last_ids.get(targets.get(segment.act)):
                segment.links = [{"to": target, "type": segment.act.lower()}]
            segment.id = last_ids[segment.act] = f"s{index}"
    return dialogues


def build_bookings(count):
    """Return `count` booking dialogues with features that the bundled corpus lacks.

    These are case requests, unannotated numbers, dependent values and varied label sequences.
    """
    rng = random.Random(0)
    fares = {"York": "£20", "Leeds": "£35", "Bath": "£41", "Hull": "£18", "Derby": "£52"}

    def build_turn(speaker, act, text, case=None, value=None):
        segment = Segment((0, len(text)), act, cases=(case,) if case else ())
        start = text.index(value or "")
        values = [Value(case, (start, start + len(value)))] if value else []
        return Turn(speaker, text, [segment], values)

    def build_turns():
        town, seats = rng.choice([*fares]), rng.randint(1, 4)
        for question, answer in [
            (("Where to?", "Destination"), (f"To {town}.", "Destination", town)),
            (("How many seats?", "Seats"), (f"I need {seats} seats.", "Seats")),
        ]:
            for _ in range(rng.randint(1, 3)):
                for speaker in "system", "user":
                    word = rng.choice(["Hello", "Sorry", "Wait", "Thanks"])
                    yield build_turn(speaker, word, f"{word}.")
            yield build_turn("system", "Question", *question)
            yield build_turn("user", "Answer", *answer)
        yield build_turn("system", "Confirmation", f"That is {seats} seats.", "Seats")
        yield build_turn("user", "Acceptance", "Yes.")
        yield build_turn("system", "Answer", f"Each is {fares[town]}.", "Fare", fares[town])

    return [Dialogue(f"booking-{index}", list(build_turns())) for index in range(count)]


def build_inputs():
    """Return the held-out input dialogues for the models, keyed by input name."""
    unseen = list(fsdialog.read(RAIL / "unseen.jsonl"))
    turns = [
        Turn(speaker, text, [Segment((0, len(text)), act)] if act else [])
        for speaker, text, act in UNUSUAL_TURNS
    ]
    [unpunctuated] = map_turns(
        unseen[2:3],
        lambda t: replace(t, text=t.text.lower().translate(str.maketrans(".,?", "   ")) or t.text),
    )
    spanned = [*unseen[:2], unpunctuated, *rename_speakers(unseen[3:4]), Dialogue("unusual", turns)]
    return {
        "spanned": spanned,
        "spanless": remove_spans(spanned),
        "bookings": build_bookings(82)[80:],
        "prosody": add_prosody(spanned[:3]) + spanned[3:],
        "dimensions": add_dimensions(spanned),
        "links": add_links(add_prosody(spanned[:3]) + spanned[3:]),
    }


def build_specifications():
    """Yield each model's name, training set, training options, input name and operations."""
    rail = list(fsdialog.read(RAIL / "train.jsonl"))
    small, tiny = rail[:10], rail[:3]
    labels = [s.label for d in rail for t in d.turns for s in t.segments]
    names = {
        "acts": {label.act: "" for label in labels},
        "frames": {frame: "" for label in labels for frame in label.frames},
        "cases": {case: "" for label in labels for case in label.cases},
    }
    scheme = msgspec.convert(SCHEME | names, fsdialog.Scheme)
    category_text = (RAIL / "categories.txt").read_text("utf-8") + CUES
    categories = {"categories": fsdialog.Categories.parse(category_text)}
    labelling = ["label", "label-nbest", "label-given-spans", "label-partial"]
    streaming = [*labelling, "stream", *(f"stream-{fusion}" for fusion in FUSIONS)]
    user_only = map_turns(
        keep_acts(small), lambda t: t if t.speaker == "user" else replace(t, segments=[])
    )

    yield "crf-three-levels", rail[:5], categories, "spanned", streaming
    yield "crf-prosody", add_prosody(keep_acts(tiny)), {}, "prosody", streaming
    with_silence = map_turns(
        tiny, lambda t: t if t.text else replace(t, segments=[Segment(act="Silence")])
    )
    yield "crf-spanless", remove_spans(with_silence), {}, "spanless", labelling
    yield (
        "crf-one-role",
        [replace(d, turns=d.turns[:4]) for d in user_only],
        {},
        "spanned",
        [*labelling, "stream"],
    )
    for method in "mgti", "ngt", "hmm":
        options = {"method": method}
        # With `small`, ngt gives two labels equal probability, and rounding would choose one.
        corpus = {"mgti": small, "ngt": map_segments(rail[:12]), "hmm": map_segments(small)}[method]
        yield f"{method}-three-levels", corpus, options | categories, "spanned", labelling
        yield f"{method}-roleless", rename_speakers(keep_acts(small)), options, "spanned", labelling
        yield f"{method}-spanless", remove_spans(keep_acts(small)), options, "spanless", labelling
    yield "hmm-scheme", tiny, {"method": "hmm", "scheme": scheme}, "spanned", labelling
    for strategy, method in ("joint", "crf"), ("independent", "ngt"), ("cascaded", "hmm"):
        corpus = add_dimensions(tiny, keep_dimensionless=strategy == "independent")
        options = {"method": method, "strategy": strategy}
        operations = ["label", "label-given-spans", "label-partial"]
        yield f"{method}-{strategy}", corpus, options, "dimensions", operations

    predicting = ["predict", "predict-live"]
    for method in "loglinear", "ngram", "hmm":
        options = {"task": "predict", "method": method} | ({"states": 6} if method == "hmm" else {})
        for level, size in ("act", 10), ("frame", 3), ("case", 5):
            name = f"predict-{method}-{level}"
            yield name, rail[:size], options | {"level": level}, "spanned", predicting
        roleless = remove_spans(rename_speakers(keep_acts(small)))
        yield f"predict-{method}-roleless", roleless, options, "spanless", predicting
    options = {"task": "predict", "method": "ngram"}
    yield "predict-ngram-one-role", user_only, options, "spanned", predicting

    generating = ["generate", "generate-pattern", "generate-values"]
    for method in "scenario", "mgti":
        options = {"task": "generate", "method": method}
        name = f"generate-{method}"
        yield f"{name}-values", rail, options, "spanned", generating
        yield f"{name}-categories", map_segments(rail), options | categories, "spanned", generating
        yield f"{name}-spanless", remove_spans(keep_acts(small)), options, "spanned", generating[:2]
    bookings = build_bookings(80)
    operations = ["generate", "generate-values", "generate-count"]
    yield "generate-scenario-bookings", bookings, {"task": "generate"}, "spanned", operations
    yield "predict-loglinear-bookings", bookings[:8], {"task": "predict"}, "bookings", predicting
    yield "link-loglinear", add_links(add_prosody(rail[:40])), {"task": "link"}, "links", ["link"]


def build_corpora(inputs, models):
    """Return the corpora to write in every format, derived from `inputs` and `models`."""

    def truncate_dialogues(dialogues):
        return [replace(dialogue, turns=dialogue.turns[:5]) for dialogue in dialogues[:2]]

    manual = map_turns(
        add_prosody(truncate_dialogues(inputs["spanned"])),
        lambda t: replace(t, extra={"note": "née, 007"}),
    )
    return {
        "manual": [replace(dialogue, extra={"site": "north"}) for dialogue in manual],
        "predicted": label_dialogues(
            models["crf-three-levels"], truncate_dialogues(inputs["spanned"]), nbest=2
        ),
        "synthetic": truncate_dialogues(
            list(fsdialog.generate(models["generate-scenario-values"], 2))
        ),
        "spanless": truncate_dialogues(inputs["spanless"]),
        "dimensions": add_links(truncate_dialogues(inputs["dimensions"])),
    }


def write_compressed(path, content):
    (DIRECTORY / path).write_bytes(lzma.compress(content, preset=9))


def main():
    logging.disable(logging.WARNING)
    for name in "corpora", "expected", "inputs", "models":
        shutil.rmtree(DIRECTORY / name, ignore_errors=True)
        (DIRECTORY / name).mkdir()
    write_compressed("expected/schema.json.xz", msgspec.json.encode(describe_models()))

    inputs, models, expected = build_inputs(), {}, {}
    for name, dialogues in inputs.items():
        fsdialog.write(dialogues, DIRECTORY / "inputs" / f"{name}.jsonl.xz")
    for name, corpus, options, input_name, operations in build_specifications():
        models[name] = model = fsdialog.train(corpus, threads=1, **options)
        write_compressed(f"models/{name}.fsd.xz", model.to_bytes())
        outputs = {key: compute_output(key, model, input_name) for key in operations}
        expected[name] = {"input": input_name, "outputs": outputs}
    write_compressed("expected/models.json.xz", msgspec.json.encode(expected))

    expected = {}
    for name, dialogues in build_corpora(inputs, models).items():
        for extension in FORMATS:
            path = DIRECTORY / "corpora" / f"{name}.{extension}"
            count = 1 if extension in SINGLE_DIALOGUE_FORMATS else None
            try:
                fsdialog.write(dialogues[:count], path)
            except fsdialog.InputError as error:
                print(f"skipped {path.name}: {error}")
            else:
                expected[path.name] = convert_to_json(list(fsdialog.read(path)))
    write_compressed("expected/corpora.json.xz", msgspec.json.encode(expected))


if __name__ == "__main__":
    main()
