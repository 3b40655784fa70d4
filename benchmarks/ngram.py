"""Time trigram training and scoring on Switchboard: fsdialog, nltk.lm and OpenGrm NGram.

Each system reads the same two files, one sequence per line, trains with Witten-Bell smoothing on
one, and reports its perplexity on the other. OpenGrm's programs must be on PATH.
Seconds are those of whole processes. The Python systems also report their time after imports.
Perplexities differ slightly because the systems smooth unigrams differently.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from common import ROOT, decompress_split, print_table

K = 3
REPEATS = 5
"""The number of runs, of which the fastest is reported. nltk.lm is slow and runs once."""
RARE = "<rare>"

FSDIALOG_PROGRAM = f"""
import sys, time
from fsdialog.automata import KTestable
start = time.perf_counter()
train, test = (map(str.split, open(path, encoding="utf-8")) for path in sys.argv[1:])
print(KTestable.infer(train, {K}, "witten-bell").perplexity(test), time.perf_counter() - start)
"""

NLTK = f"""
import sys, time
from nltk.lm import WittenBellInterpolated
from nltk.util import everygrams
start = time.perf_counter()
train, test = (
    [("<s>", *line.split(), "</s>") for line in open(path, encoding="utf-8")]
    for path in sys.argv[1:]
)
model = WittenBellInterpolated({K})
model.fit((everygrams(line, max_len={K}) for line in train), (w for line in train for w in line))
events = (line[max(0, stop - {K}) : stop] for line in test for stop in range(2, len(line) + 1))
print(model.perplexity(events), time.perf_counter() - start)
"""


class Result(NamedTuple):
    seconds: float
    perplexity: float
    seconds_after_imports: float


def capture_output(*command: object) -> str:
    arguments = list(map(str, command))
    return subprocess.run(arguments, check=True, capture_output=True, text=True, cwd=ROOT).stdout


def wrap_python_program(program: str) -> Callable[[Path, Path], Result]:
    def run_program(train: Path, test: Path) -> Result:
        start = time.perf_counter()
        stdout = capture_output(sys.executable, "-c", program, train, test)
        return Result(time.perf_counter() - start, *map(float, stdout.split()))

    return run_program


def run_opengrm(train: Path, test: Path) -> Result:
    symbols, counts, model = (train.with_suffix(s) for s in (".syms", ".counts", ".fst"))
    start = time.perf_counter()
    capture_output("ngramsymbols", train, symbols)
    for text in (train, test):
        options = "--fst_type=compact", f"--symbols={symbols}", "--keep_symbols"
        capture_output("farcompilestrings", *options, text, text.with_suffix(".far"))
    capture_output("ngramcount", f"--order={K}", train.with_suffix(".far"), counts)
    capture_output("ngrammake", "--method=witten_bell", counts, model)
    stdout = capture_output("ngramperplexity", "--use_phimatcher", model, test.with_suffix(".far"))
    seconds = time.perf_counter() - start
    return Result(seconds, float(re.findall(r"perplexity = (\S+)", stdout)[0]), seconds)


def read_sequences(path: Path, unit: str) -> Iterator[list[str]]:
    """Yield each dialogue's acts from `path` if `unit` is "acts", else each segment's words."""
    with path.open(encoding="utf-8") as lines:
        for turns in (json.loads(line)["turns"] for line in lines):
            if unit == "acts":
                yield [segment["act"] for turn in turns for segment in turn["segments"]]
            else:
                yield from (
                    turn["text"][slice(*segment["span"])].split()
                    for turn in turns
                    for segment in turn["segments"]
                )


def write_texts(unit: str, directory: Path) -> list[Path]:
    """Write the train and test sequences of `unit` to `directory`, and return their paths.

    Symbols with a training frequency below 2 are replaced with RARE.
    """
    splits = {
        s: list(read_sequences(decompress_split("swda-plain", s, directory), unit))
        for s in ("train", "test")
    }
    counts = Counter(symbol for line in splits["train"] for symbol in line)
    for split, lines in splits.items():
        text = "".join(" ".join(s if counts[s] > 1 else RARE for s in x) + "\n" for x in lines)
        (directory / f"{unit}-{split}.txt").write_text(text, encoding="utf-8")
    return [directory / f"{unit}-{split}.txt" for split in splits]


def benchmark_toolkits(unit: str, directory: Path) -> Iterator[list[str]]:
    texts = write_texts(unit, directory)
    fsdialog_result = min(wrap_python_program(FSDIALOG_PROGRAM)(*texts) for _ in range(REPEATS))
    for name, result in [
        ("fsdialog", fsdialog_result),
        ("OpenGrm NGram", min(run_opengrm(*texts) for _ in range(REPEATS))),
        ("nltk.lm", wrap_python_program(NLTK)(*texts)),
    ]:
        yield [
            name,
            f"{result.perplexity:.3f}",
            f"{result.seconds:.2f}",
            f"{result.seconds / fsdialog_result.seconds:.1f}",
            f"{result.seconds_after_imports:.3f}",
            f"{result.seconds_after_imports / fsdialog_result.seconds_after_imports:.1f}",
        ]


def main() -> None:
    if not shutil.which("ngramcount"):
        sys.exit("OpenGrm NGram's `ngramcount` is not on PATH; install conda-forge's `ngram`")
    header = ["System", "Perplexity", "Seconds", "Times ours", "After imports", "Times ours"]
    with tempfile.TemporaryDirectory() as directory:
        for unit in ("words", "acts"):
            print_table(
                f"Switchboard's {unit}, k = {K}", header, benchmark_toolkits(unit, Path(directory))
            )


if __name__ == "__main__":
    main()
