"""Export of a model's automaton to OpenFst, ARPA and pynini."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fsdialog.api.models import load
from fsdialog.automata import KTestable
from fsdialog.automata.arpa import read_arpa, write_arpa
from fsdialog.automata.openfst_files import encode_binary, write_text
from fsdialog.automata.tapes import NamedAutomaton
from fsdialog.automata.transducer import Transducer, build_transducer
from fsdialog.errors import InputError, import_extra
from fsdialog.files import PathLike, get_uncompressed_name, open_output
from fsdialog.files.guard import guard_files
from fsdialog.generation.mgti import MgtiGenerator
from fsdialog.generation.mgti_export import build_generator_transducer, build_label_acceptor
from fsdialog.labelling.ngram.export import build_act_acceptor, build_word_transducer
from fsdialog.labelling.ngram.hmm import HmmLabeller
from fsdialog.labelling.ngram.mgti import MgtiLabeller
from fsdialog.labelling.ngram.ngt import NgtLabeller
from fsdialog.memory import pause_gc
from fsdialog.modelfile import Model
from fsdialog.prediction.ngram import NgramPredictor

Exportable = Model | KTestable[Any] | PathLike

FORMATS = {".fst": "fst", ".att": "att", ".arpa": "arpa", ".lm": "arpa"}


@pause_gc()
@guard_files()
def export(
    model: Exportable,
    path: PathLike,
    *,
    to: str | None = None,
    part: str | None = None,
    exact: bool = False,
    arc_type: str = "standard",
) -> None:
    """Write a model's automaton in an OpenFst format or as ARPA.

    Parameters
    ----------
    model : Model, KTestable or path-like
        A model that has an automaton, its model file, or an ARPA file.
    path : path-like
        The file to write.
    to : {"fst", "att", "arpa"}, optional
        OpenFst binary, OpenFst text or ARPA. The default follows the extension of `path`.
    part, exact, arc_type
        As in `to_pynini`. `exact` and `arc_type` apply only to the OpenFst formats.
    """
    match to or _detect_format(path):
        case "fst":
            content = encode_binary(_load_transducer(model, part, exact), arc_type)
            with open_output(path) as stream:
                stream.write(content)
        case "att":
            write_text(_load_transducer(model, part, exact), path)
        case "arpa":
            write_arpa(_load_machine(model, part), path)
        case _:
            raise InputError(
                f"{path}: cannot infer the export format; "
                "use the extension .fst, .att or .arpa, or pass --to fst, att or arpa"
            )


def to_pynini(
    model: Exportable, *, part: str | None = None, exact: bool = False, arc_type: str = "standard"
) -> Any:
    """Convert a model's automaton to pynini, which needs the `fst` extra.

    Parameters
    ----------
    model : Model, KTestable or path-like
        A model that has an automaton, its model file, or an ARPA file.
    part : str, optional
        Which of the model's automata to export. The default is its first.
    exact : bool, default=False
        Whether to resolve failure arcs, which suits only small models. Otherwise they become
        epsilon arcs, and OpenFst weights are approximate.
    arc_type : {"standard", "log", "log64"}, default="standard"
        The OpenFst arc type.

    Returns
    -------
    pynini.Fst
        The automaton with its symbol tables, and arcs sorted by input.
    """
    pynini = import_extra("pynini", "fst")
    return pynini.Fst.read_from_string(
        encode_binary(_load_transducer(model, part, exact), arc_type)
    )


def _detect_format(path: PathLike) -> str | None:
    return FORMATS.get(Path(get_uncompressed_name(path)).suffix)


def _load_transducer(source: Exportable, part: str | None, exact: bool) -> Transducer:
    machine = _load_machine(source, part)
    return build_transducer(machine, exact) if isinstance(machine, NamedAutomaton) else machine


def _load_machine(source: Exportable, part: str | None) -> NamedAutomaton | Transducer:
    if not isinstance(source, Model | KTestable):
        source = read_arpa(source) if _detect_format(source) == "arpa" else load(source)
    parts = _list_parts(source)
    if part is not None and part not in parts:
        raise InputError(f"the model has no part {part!r}; choose from {', '.join(parts)}")
    return parts[part or next(iter(parts))]()


def _list_parts(
    model: Model | KTestable[Any],
) -> dict[str, Callable[[], NamedAutomaton | Transducer]]:
    """Return a builder for each automaton of `model`, by name. The first is the default."""
    match model:
        case KTestable():
            return {
                "words": lambda: NamedAutomaton.from_acceptor(model.automaton, model.table.symbols)
            }
        case NgtLabeller():
            return {
                "words": lambda: build_word_transducer(model),
                "acts": lambda: build_act_acceptor(model),
            }
        case MgtiLabeller():
            return {"words": lambda: build_word_transducer(model)}
        case HmmLabeller():
            return {"acts": lambda: build_act_acceptor(model)}
        case NgramPredictor():
            return {
                "labels": lambda: NamedAutomaton.from_acceptor(model.automaton, model.symbol_names)
            }
        case MgtiGenerator():
            return {
                "labels": lambda: build_label_acceptor(model),
                "words": lambda: build_generator_transducer(model),
            }
    raise InputError(
        f"method {model.method!r} of task {model.task!r} has no automaton to export; train with "
        "--method mgti, ngt or hmm to label a dimensionless corpus, ngram to predict, or mgti to "
        "generate"
    )
