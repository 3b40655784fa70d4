"""The demonstration on the bundled railway corpus."""

import shlex
from collections.abc import Iterator
from importlib.resources import files

from fsdialog.api.label import label
from fsdialog.api.train import train
from fsdialog.corpus import Dialogue, Turn, Value
from fsdialog.corpus.views import hide_labels
from fsdialog.formats import read
from fsdialog.reporting.tables import Report, ReportTable

DISPLAYED_DIALOGUE_COUNT = 2


class DemoReport(Report, kw_only=True):
    """The predictions for the held-out dialogues of the bundled corpus."""

    folder: str  # The directory of the corpus.
    trained_on: int
    dialogues: list[Dialogue]

    def build_sections(self) -> list[ReportTable | str]:
        header = ("Speaker", "Segment", "Act: frames", "Cases", "Confidence")
        displayed = self.dialogues[:DISPLAYED_DIALOGUE_COUNT]
        return [
            f"Trained on {self.trained_on} railway enquiries, which are model-written and "
            f"model-labelled. Then segmented and labelled {len(self.dialogues)} others from their "
            f"words alone. Here are the first {len(displayed)}; --json has all.",
            *(
                ReportTable(str(d.id), header, [r for t in d.turns for r in _format_rows(t)], 4)
                for d in displayed
            ),
            "What to try next, on a copy of this corpus or on your own:\n"
            f"  cp -r {shlex.quote(self.folder)} .\n"
            "  fsdialog stats rail/train.jsonl\n"
            "  fsdialog train rail/train.jsonl --categories rail/categories.txt -o rail.fsd\n"
            "  fsdialog label rail.fsd rail/unseen.jsonl --overwrite -o labelled.csv\n"
            "  fsdialog benchmark rail/train.jsonl --curve\n"
            "  fsdialog --help",
        ]


def _format_rows(turn: Turn) -> Iterator[tuple[str, ...]]:
    if not turn.segments:
        yield turn.speaker, "(silence)", "", "", ""
    for index, segment in enumerate(turn.segments):
        start, end = segment.span or (0, len(turn.text))
        values = [value for value in turn.values if start <= value.span[0] < end]
        yield (
            "" if index else turn.speaker,
            turn.text[start:end],
            ": ".join(filter(None, (segment.act, ", ".join(segment.frames)))),
            "\n".join(_format_case(case, values, turn.text) for case in segment.cases),
            f"{segment.confidence:.2f}",
        )


def _format_case(case: str, values: list[Value], text: str) -> str:
    """Return `case`, followed by the text of its `values` if it has any."""
    words = [text[slice(*value.span)] for value in values if value.case == case]
    return f"{case} = {', '.join(words)}" if words else case


def run_demo() -> DemoReport:
    """Train on the bundled railway corpus, and label its held-out dialogues.

    Returns
    -------
    DemoReport
        The labelled dialogues, and commands to try next.
    """
    directory = str(files("fsdialog.corpora") / "rail")
    model = train(f"{directory}/train.jsonl", categories=f"{directory}/categories.txt")
    labelled = label(model, map(hide_labels, read(f"{directory}/unseen.jsonl")))
    trained_on = len(model.provenance.fingerprints)
    return DemoReport(folder=directory, trained_on=trained_on, dialogues=list(labelled))
