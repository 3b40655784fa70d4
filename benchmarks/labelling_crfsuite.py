"""The CRFsuite baseline, as a standalone program that does not import fsdialog.

    python benchmarks/labelling_crfsuite.py train CORPUS MODEL [ap|l2sgd|lbfgs]
    python benchmarks/labelling_crfsuite.py label MODEL CORPUS OUT

One sequence is one dialogue. Each act has two tags, for a segment's last token and for the rest.
A token's features are its speaker and every 1- to 3-gram within two tokens of it.
"""

import json
import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pycrfsuite

Record = dict[str, Any]

TOKEN = re.compile(r"\w+(?:['-]\w+)*|[^\w\s]")
INSIDE, LAST = "I", "L"
SETTINGS = {
    "ap": {"max_iterations": 10},
    "l2sgd": {"max_iterations": 10},
    "lbfgs": {"max_iterations": 200, "c2": 0.01},
}


def train_model(dialogues: Iterable[Record], model: Path, algorithm: str = "ap") -> None:
    trainer = pycrfsuite.Trainer(algorithm, SETTINGS[algorithm], verbose=False)
    for dialogue in dialogues:
        items, tokens = _extract_features(dialogue)
        tags = [
            tag
            for pair in zip(dialogue["turns"], tokens, strict=True)
            for tag in _encode_tags(*pair)
        ]
        trainer.append(items, tags)
    trainer.train(str(model))


def label_dialogues(model: Path, dialogues: Iterable[Record]) -> Iterator[Record]:
    tagger = pycrfsuite.Tagger()
    tagger.open(str(model))
    for dialogue in dialogues:
        items, tokens = _extract_features(dialogue)
        tags = iter(tagger.tag(items))
        turns = [
            {**turn, "segments": _decode_segments(turn_tokens, tags)}
            for turn, turn_tokens in zip(dialogue["turns"], tokens, strict=True)
        ]
        yield {**dialogue, "turns": turns}


def _extract_features(dialogue: Record) -> tuple[list[tuple[str, ...]], list[list[re.Match[str]]]]:
    """Return the features of each token of `dialogue`, and the tokens of each turn."""
    items: list[tuple[str, ...]] = []
    tokens = [list(TOKEN.finditer(turn["text"])) for turn in dialogue["turns"]]
    for turn, matches in zip(dialogue["turns"], tokens, strict=True):
        speaker = f"speaker={turn['speaker']}"
        w = ["<s>", "<s>", *[match[0].lower() for match in matches], "</s>", "</s>"]
        items += [
            (
                *(speaker, f"a={a}", f"b={b}", f"c={c}", f"d={d}", f"e={e}"),
                *(f"ab={a} {b}", f"bc={b} {c}", f"cd={c} {d}", f"de={d} {e}"),
                *(f"abc={a} {b} {c}", f"bcd={b} {c} {d}", f"cde={c} {d} {e}"),
            )
            for a, b, c, d, e in zip(w, w[1:], w[2:], w[3:], w[4:], strict=False)
        ]
    return items, tokens


def _encode_tags(turn: Record, tokens: list[re.Match[str]]) -> list[str]:
    starts = [token.start() for token in tokens]
    tags = [INSIDE] * len(tokens)  # With no act, for a token outside every segment.
    for segment in turn.get("segments", ()):
        start_index, stop = (bisect_left(starts, offset) for offset in segment["span"])
        if start_index < stop:
            tags[start_index : stop - 1] = [INSIDE + segment["act"]] * (stop - 1 - start_index)
            tags[stop - 1] = LAST + segment["act"]
    return tags


def _decode_segments(tokens: list[re.Match[str]], tags: Iterator[str]) -> list[Record]:
    """Convert `tags` to segments of `tokens`, ending each at a LAST tag or the final token."""
    segments, start_index = [], 0
    for stop, (token, tag) in enumerate(zip(tokens, tags, strict=False), 1):
        if tag[0] == LAST or stop == len(tokens):
            if act := tag[1:]:
                span = tokens[start_index].start(), token.end()
                segments.append({"span": span, "act": act, "source": "model"})
            start_index = stop
    return segments


def _read_records(path: str) -> Iterator[Record]:
    with Path(path).open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train", corpus, model, *algorithm]:
            train_model(_read_records(corpus), Path(model), *algorithm)
        case ["label", model, corpus, out]:
            with Path(out).open("w", encoding="utf-8") as output:
                output.writelines(
                    json.dumps(d) + "\n"
                    for d in label_dialogues(Path(model), _read_records(corpus))
                )
        case _:
            sys.exit(__doc__)
