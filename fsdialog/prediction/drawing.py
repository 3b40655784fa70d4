"""Writing a flow graph as an image, as DOT or as GraphML."""

import logging
import os
import re
from functools import cache
from html import escape
from io import BytesIO
from itertools import cycle
from pathlib import Path
from threading import Lock
from typing import Any

import networkx

from fsdialog.errors import InputError, import_extra
from fsdialog.files import STANDARD_STREAM, PathLike, get_uncompressed_name, open_output
from fsdialog.prediction.flow import ACT_SEPARATOR
from fsdialog.prediction.flow_graph import END, START

log = logging.getLogger(__name__)

FORMATS = ("svg", "png", "pdf", "dot", "graphml")
MAX_IMAGE_EDGES = 300
MAX_LINE_LENGTH = 26
FONT = "Helvetica,Arial,sans-serif"
ROLE_COLOURS = (  # (line, fill)
    ("#0072b2", "#dcedf8"),
    ("#c85200", "#fde6d2"),
    ("#008060", "#d7f2e8"),
    ("#a8487f", "#f6e0ed"),
    ("#8a7400", "#faf4c8"),
    ("#5b4bb0", "#e5e1f8"),
    ("#7a4a21", "#eee2d6"),
    ("#b02030", "#fadcdf"),
)
NEUTRAL_COLOURS = "#59636e", "#f0f2f4"
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_STDERR_LOCK = Lock()


def detect_graph_format(path: PathLike, requested_format: str | None) -> str:
    """Return `requested_format`, or else the extension of `path`. Standard output gets DOT."""
    extension = "dot" if path == STANDARD_STREAM else Path(get_uncompressed_name(path)).suffix[1:]
    name = (requested_format or extension).lower()
    if name not in (*FORMATS, "gv"):
        raise InputError(
            f"{path}: {name!r} is not a graph format; "
            f"set the extension or --to to one of {', '.join(FORMATS)}"
        )
    return "dot" if name == "gv" else name


def write_graph(graph: networkx.MultiDiGraph, path: PathLike, file_format: str) -> None:
    """Write `graph` to `path` in `file_format`, and log the proportion of transitions in it."""
    graph = graph.copy()
    for _, node in graph.nodes(data=True):
        node.update({k: _INVALID_XML_CHARACTERS.sub(" ", node[k]) for k in ("label", "speaker")})
    if file_format == "graphml":
        buffer = BytesIO()
        networkx.write_graphml(graph, buffer, named_key_ids=True)
        content = buffer.getvalue()
    elif file_format == "dot":
        content = _style_graph(graph).string().encode()
    else:
        content = _render_image(graph, file_format)
    with open_output(path) as stream:
        stream.write(content)
    log.info("%s", _format_caption(graph))


def _render_image(graph: networkx.MultiDiGraph, file_format: str) -> bytes:
    if graph.number_of_edges() > MAX_IMAGE_EDGES:
        raise InputError(
            f"the graph has {graph.number_of_edges():,} edges, and an image allows "
            f"{MAX_IMAGE_EDGES}; lower --edges, or write GraphML or DOT"
        )
    _initialise_fonts()
    if file_format != "svg":  # An SVG file contains text, which its viewer renders.
        names = (node[key] for _, node in graph.nodes(data=True) for key in ("label", "speaker"))
        if name := next((n for n in names if not n.isascii() and _has_missing_glyphs(n)), None):
            log.warning(
                "no installed font has the characters of %r, so they are drawn as boxes; install a "
                "font for that script, such as one of the Noto fonts, or write SVG and open it on "
                "a computer that has one",
                name,
            )
    styled = _style_graph(graph)
    if file_format == "png":
        styled.graph_attr["dpi"] = 130
    return styled.draw(format=file_format, prog="dot")


def _has_missing_glyphs(text: str) -> bool:
    """Return whether Pango has no glyph for a character of `text`.

    Pango renders glyphs as filled paths, and fallback boxes as stroked paths.
    """
    probe = import_extra("pygraphviz", "plot").AGraph()
    probe.add_node("probe", shape="plain", fontname=FONT, label=f"<{_escape_text(text)}>")
    return b"stroke-width" in probe.draw(format="svg:cairo", prog="dot")


@cache
def _initialise_fonts() -> None:
    """Load the Fontconfig configuration while file descriptor 2 is redirected.

    This suppresses the warnings of pygraphviz's bundled Fontconfig about newer system files.
    """
    with _STDERR_LOCK, Path(os.devnull).open("wb") as null, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(null.fileno(), 2)
        try:
            import_extra("pygraphviz", "plot").AGraph({"a": []}).draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)


def _style_graph(graph: networkx.MultiDiGraph) -> Any:
    """Return `graph` as a pygraphviz graph. User text is escaped inside HTML-like labels."""
    import_extra("pygraphviz", "plot")
    roles = dict(graph.nodes(data="speaker"))
    role_colours = dict(zip(sorted(set(roles.values()) - {""}), cycle(ROLE_COLOURS)))
    colours = {name: role_colours.get(role, NEUTRAL_COLOURS) for name, role in roles.items()}

    def get_edge_colour(source: str, target: str, edge: dict[str, Any]) -> str:
        """Return the colour of `target`, or of the `speaker_changes` of `edge` without roles."""
        if role_colours or source == START or target == END:
            return colours[target][0]
        return ROLE_COLOURS[edge["speaker_changes"]][0]

    styled = networkx.MultiDiGraph(
        graph={
            "label": _format_legend(graph, role_colours),
            "fontname": FONT,
            "nodesep": 0.4,
            "ranksep": 0.22,
            "pad": 0.15,
            "mclimit": 10,
        },
        node={"shape": "box", "style": "rounded,filled", "fontname": FONT, "margin": "0.12,0.04"},
        edge={"fontname": FONT, "fontsize": 11, "arrowsize": 0.7},
    )
    for name, node in graph.nodes(data=True):
        line, fill = colours[name]
        if name in (START, END):
            styled.add_node(
                name, shape="oval", height=0.35, color=line, fillcolor=line, fontcolor="white"
            )
            continue
        detail = " · ".join(filter(None, [node["speaker"], f"{node['count']:,}"]))
        rows = [*_wrap_label(node["label"]), _format_note(detail, line)]
        rows += [  # Self-loops are written inside the node, to avoid edge crossings.
            _format_note(f"again {_format_percentage(edge)}", get_edge_colour(name, name, edge))
            for edge in graph.get_edge_data(name, name, default={}).values()
        ]
        width = round(max(0.75, 0.3 * graph.degree(name) - 1.5), 1)  # Hubs need space for edges.
        styled.add_node(name, label=_format_table(rows), color=line, fillcolor=fill, width=width)

    edges = [edge for edge in graph.edges(data=True) if edge[0] != edge[1]]
    postorder = _compute_postorder(graph)
    max_weight = max((edge["weight"] for *_, edge in edges), default=1)
    for source, target, edge in edges:
        colour, relative_weight = get_edge_colour(source, target, edge), edge["weight"] / max_weight
        is_back_edge = postorder[source] < postorder[target]  # Reversed for the layout.
        styled.add_edge(
            *((target, source) if is_back_edge else (source, target)),
            dir="back" if is_back_edge else "forward",
            label=f"  {_format_percentage(edge)} ",
            color=colour,
            fontcolor=colour,
            penwidth=round(0.5 + 4 * relative_weight**0.8, 2),
            weight=1 + round(9 * relative_weight),
        )
    result = networkx.nx_agraph.to_agraph(styled)
    result.add_subgraph([START], rank="source")
    result.add_subgraph([END], rank="sink")
    return result


def _compute_postorder(graph: networkx.MultiDiGraph) -> dict[str, int]:
    """Return each node's index in a depth-first postorder that visits frequent edges first."""
    ordered = networkx.DiGraph()
    ordered.add_nodes_from(graph)
    edges = sorted(graph.edges(data="weight"), key=lambda edge: -edge[2])
    ordered.add_edges_from(edge[:2] for edge in edges)
    return {name: index for index, name in enumerate(networkx.dfs_postorder_nodes(ordered))}


def _format_caption(graph: networkx.MultiDiGraph) -> str:
    return (
        f"{graph.number_of_edges():,} of {graph.graph['edges_in_all']:,} transitions, "
        f"carrying {int(100 * graph.graph['traffic_kept'])}% of the traffic"
    )


def _format_legend(graph: networkx.MultiDiGraph, role_colours: dict[str, tuple[str, str]]) -> str:
    key = role_colours or {"same speaker": ROLE_COLOURS[0], "speaker change": ROLE_COLOURS[1]}
    entries = [
        f'<font color="{line}"><b>{_escape_text(name)}</b></font>'
        for name, (line, _) in key.items()
    ]
    notes = [
        f"{_format_caption(graph)}.",
        "Width shows frequency. Percentages are of all transitions from a box.",
    ]
    rows = (_format_note(note, NEUTRAL_COLOURS[0]) for note in notes)
    return _format_table([" ", "  ·  ".join(entries), *rows])


def _wrap_label(label: str) -> list[str]:
    """Return `label` as HTML lines: a bold line for each act, then wrapped frames and cases."""
    acts, *parts = re.split("(?<=[:,])(?=.)", label)
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1] + part) <= MAX_LINE_LENGTH:
            lines[-1] += part
        else:
            lines.append(part)
    act_lines = re.split(f" (?={ACT_SEPARATOR.lstrip()})", acts)
    return [
        *(f"<b>{_escape_text(line)}</b>" for line in act_lines if line),
        *(_format_note(line, "black") for line in lines),
    ]


def _format_percentage(edge: dict[str, Any]) -> str:
    return f"{edge['probability']:.0%}" if edge["probability"] >= 0.01 else "<1%"


def _format_note(text: str, colour: str) -> str:
    return f'<font point-size="11" color="{colour}">{_escape_text(text)}</font>'


def _format_table(rows: list[str]) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'


def _escape_text(text: str) -> str:
    """Escape `text` for an HTML-like label, where Graphviz also expands sequences such as `\\N`."""
    return escape(text).replace("\\", "\\\\")
