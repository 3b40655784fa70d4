"""The flow graph: transition counts as a networkx graph, pruned to a readable size."""

from collections import Counter
from itertools import pairwise

import networkx
import numpy as np

from fsdialog.batch.events import check_level, truncate_label
from fsdialog.corpus.model import NIL
from fsdialog.errors import InputError
from fsdialog.prediction.flow import FlowCounts

START, END = "start", "end"
DEFAULT_EDGE_COUNT = 24
DEFAULT_COVERAGE = 0.95  # The default selection stops at this proportion of all transitions.

_Node = tuple[str, str] | str  # (role, label), START or END.
_Edge = tuple[_Node, _Node, bool]  # The source, the target, and whether the speaker changes.


def build_graph(flow: FlowCounts, level: str, edge_count: int | None) -> networkx.MultiDiGraph:
    """Return the `edge_count` strongest edges (0 for all), connected to START and END."""
    check_level(level)
    if edge_count is not None and edge_count < 0:
        raise InputError(f"edges must be 0 (for all) or more, not {edge_count}")
    if not (counts := _count_edges(flow, level)):
        raise InputError(
            "no label is adjacent to another, or to the start or end of its dialogue, so there is "
            "no transition in the corpus; label the remaining turns with `fsdialog label`"
        )
    out_counts, in_counts = Counter[_Node](), Counter[_Node]()
    for (source, target, _), count in counts.items():
        out_counts[source] += count
        in_counts[target] += count
    edges = _connect_edges(_select_edges(counts, out_counts, edge_count), counts)

    nodes = dict.fromkeys(node for edge in edges for node in edge[:2])
    inner_nodes = [node for node in nodes if node not in (START, END)]
    names = {START: START, **{node: f"n{n}" for n, node in enumerate(inner_nodes, 1)}, END: END}
    coverage = sum(counts[edge] for edge in edges) / counts.total()
    graph = networkx.MultiDiGraph(edges_in_all=len(counts), traffic_kept=coverage)
    for node in (node for node in names if node in nodes):
        speaker, label = ("", node) if isinstance(node, str) else node
        count = max(out_counts[node], in_counts[node])
        graph.add_node(names[node], label=label, speaker=speaker, count=count)
    for index, edge in enumerate(edges):
        source, target, speaker_changes = edge
        graph.add_edge(
            names[source],
            names[target],
            f"e{index}",
            weight=counts[edge],
            probability=counts[edge] / out_counts[source],
            speaker_changes=speaker_changes,
        )
    return graph


def _count_edges(flow: FlowCounts, level: str) -> Counter[_Edge]:
    """Return the counts of `flow` with labels truncated to `level`."""
    roles = [*flow.roles, ""]
    names = [str(truncate_label(label, level)) for label in flow.labels]
    if level == "frame":
        names = [name.removesuffix(f":{NIL}") for name in names]
    counts: Counter[_Edge] = Counter()
    for edge, count in zip(flow.edges.T.tolist(), flow.counts.tolist(), strict=True):
        source = (roles[edge[1]], names[edge[0]]) if edge[0] < len(names) else START
        target = (roles[edge[3]], names[edge[2]]) if edge[2] < len(names) else END
        counts[source, target, bool(edge[4])] += count
    return counts


def _select_edges(
    counts: Counter[_Edge], out_counts: Counter[_Node], edge_count: int | None
) -> list[_Edge]:
    """Return the top `edge_count` edges of `counts`, ranked by count * sqrt(probability)."""
    ranked = sorted(counts, key=lambda edge: -(counts[edge] ** 3) / out_counts[edge[0]])
    if edge_count is None and len(ranked) > DEFAULT_EDGE_COUNT:
        totals = np.cumsum([counts[edge] for edge in ranked])
        covering_count = int(totals.searchsorted(DEFAULT_COVERAGE * totals[-1])) + 1
        edge_count = min(DEFAULT_EDGE_COUNT, covering_count)
    return ranked[: edge_count or None]


def _connect_edges(edges: list[_Edge], counts: Counter[_Edge]) -> list[_Edge]:
    """Add shortest paths (cost 1 / count) to `edges` to connect every node to START and END."""
    full_graph = networkx.DiGraph()
    for edge, count in reversed(counts.most_common()):  # The most frequent parallel edge is last.
        full_graph.add_edge(*edge[:2], edge=edge, cost=1 / count)
    selected = dict.fromkeys(edges)
    for origin, direction in (START, 1), (END, -1):
        view = full_graph if origin == START else full_graph.reverse(copy=False)
        subgraph = networkx.DiGraph([edge[:2][::direction] for edge in selected])
        subgraph.add_node(origin)
        while origin in view:
            reachable = dict.fromkeys(networkx.dfs_preorder_nodes(subgraph, origin))
            _, paths = networkx.multi_source_dijkstra(view, reachable, weight="cost")
            path = next((p for node, p in paths.items() if node in subgraph and len(p) > 1), None)
            if path is None:
                break
            networkx.add_path(subgraph, path)
            selected |= dict.fromkeys(view.edges[pair]["edge"] for pair in pairwise(path))
    return list(selected)
