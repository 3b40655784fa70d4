"""Construction and export of the label transition graph."""

import os

import networkx

from fsdialog.api.models import resolve_model
from fsdialog.files import PathLike
from fsdialog.files.guard import guard_files
from fsdialog.files.paths import is_model_file
from fsdialog.formats import Corpus, read
from fsdialog.memory import pause_gc
from fsdialog.modelfile import Model
from fsdialog.prediction.drawing import detect_graph_format, write_graph
from fsdialog.prediction.flow_graph import build_graph
from fsdialog.prediction.predictor import Predictor
from fsdialog.prediction.training import PredictorTrainingData


@pause_gc()
@guard_files()
def graph(
    source: Corpus | Model,
    output: PathLike | None = None,
    *,
    level: str = "act",
    edges: int | None = None,
    format: str | None = None,
) -> networkx.MultiDiGraph:
    """Build the graph of transitions between labels, and optionally write it.

    Parameters
    ----------
    source : corpus, Predictor or path-like
        Labelled dialogues, or a predictor, which stores the counts of its training corpus.
    output : path-like, optional
        The file to write.
    level : {"act", "frame", "case"}, default="act"
        The deepest label level that distinguishes nodes.
    edges : int, optional
        The number of strongest transitions to keep, or 0 for all. The default is at most 24.
        Edges are then added to connect each node to the start and the end.
    format : {"svg", "png", "pdf", "dot", "graphml"}, optional
        The format of `output`. The default follows its extension.

    Returns
    -------
    networkx.MultiDiGraph
        A node for each (role, label) pair. A turn with spanless labels is one node.
    """
    file_format = None if output is None else detect_graph_format(output, format)
    if isinstance(source, Model) or (
        isinstance(source, str | os.PathLike) and is_model_file(source)
    ):
        flow = resolve_model(source, Predictor).flow
    else:
        flow = PredictorTrainingData.from_dialogues(read(source), level).flow
    flow_graph = build_graph(flow, level, edges)
    if output is not None and file_format is not None:
        write_graph(flow_graph, output, file_format)
    return flow_graph
