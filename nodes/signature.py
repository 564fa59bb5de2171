"""Names what a part of the graph computes, so that its pictures are reused only by the same part."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import folder_paths

from .graph import Graph, Link
from .provenance import is_model_file

_UNKNOWN = float("nan")


def _versions(name: str) -> list[int]:
    """A LoRA that is trained further keeps its name."""
    paths = (folder_paths.get_full_path(kind, name) for kind in folder_paths.folder_names_and_paths)
    return [Path(path).stat().st_mtime_ns for path in paths if path]


def _outside_state(graph: Graph, node: str) -> Any:
    """What the node told the host of its files. With --cache-none it was never asked."""
    return graph.nodes[node].get("is_changed", _UNKNOWN) if graph.watches_outside(node) else None


def signature(graph: Graph, results: Iterable[Link], boundary: str = "") -> str:
    """As the host's cache would name them, but for what lies behind the `boundary` node."""
    places: dict[str, int] = {boundary: -1}
    waiting: list[str] = []

    def place(link: Link) -> list[int]:
        if link.node not in places:
            places[link.node] = len(waiting)
            waiting.append(link.node)
        return [places[link.node], link.output]

    described: list[Any] = list(map(place, results))
    for node in waiting:  # It grows on the way.
        inputs = graph.inputs(node)
        files = {name: _versions(value) for name, value in inputs.items() if is_model_file(value)}
        wires = {name: place(link) for name, link in sorted(graph.links(node).items())}
        described.append([graph.kind(node), inputs | wires, files, _outside_state(graph, node)])
    try:
        text = json.dumps(described, sort_keys=True, allow_nan=False)
    except (TypeError, ValueError):  # A node that always runs anew, or a value that has no name.
        text = uuid.uuid4().hex
    return hashlib.sha256(text.encode()).hexdigest()
