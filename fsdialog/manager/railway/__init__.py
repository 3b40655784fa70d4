"""The bundled railway enquiry, which is the sample task of the dialogue manager."""

from datetime import datetime
from importlib.resources import files
from pathlib import Path

from fsdialog.manager import Task
from fsdialog.manager.railway.enquiries import CASES, RailwayLookUp
from fsdialog.manager.railway.phrases import RESTART_PHRASES, SYNONYMS
from fsdialog.manager.railway.timetable import Timetable


def build_railway_task(now: datetime | None = None) -> Task:
    """Build the railway task. Relative dates use `now`, which defaults to the current time."""
    directory = Path(str(files("fsdialog.corpora") / "rail"))
    return Task(
        scheme="basurde",
        corpus=[directory / "train.jsonl", directory / "chat.jsonl"],
        look_up=RailwayLookUp(Timetable(directory / "timetable.txt"), now or datetime.now()),
        categories=directory / "categories.txt",
        cases=CASES,
        synonyms=SYNONYMS,
        restart=RESTART_PHRASES,
        voice=directory / "chat.jsonl",
    )
