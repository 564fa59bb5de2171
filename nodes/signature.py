"""Hashes a part of the graph, so that its pictures are reused only by an identical part."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import folder_paths

from .graph import Graph, Link
from .provenance import is_model_file

# JSON refuses NaN, so a graph with an unknown state gets a signature that never matches.
_UNKNOWN = float("nan")
_first_times: dict[str, int] = {}


def _is_overwritten(name: str) -> bool:
    """Returns whether a model file of this name has changed since it was first seen.

    There is then no knowing whether the host runs the old weights or the new.
    """
    paths = (folder_paths.get_full_path(kind, name) for kind in folder_paths.folder_names_and_paths)
    times = {path: Path(path).stat().st_mtime_ns for path in paths if path}
    return any(_first_times.setdefault(path, time) != time for path, time in times.items())


def _fingerprint(graph: Graph, node: str) -> Any:
    """Returns the fingerprint that the node gave the host, or None for a node that has none.

    With --cache-none the host never asks for it, and it is unknown.
    """
    return graph.nodes[node].get("is_changed", _UNKNOWN) if graph.has_fingerprint(node) else None


def signature(graph: Graph, results: Iterable[Link], boundary: str = "") -> str:
    """Returns a hash of everything that produces `results`, as the host's cache would key it.

    The `boundary` node and what lies behind it are left out.
    """
    node_numbers: dict[str, int] = {boundary: -1}
    queue: list[str] = []

    def renumber(link: Link) -> list[int]:
        if link.node not in node_numbers:
            node_numbers[link.node] = len(queue)
            queue.append(link.node)
        return [node_numbers[link.node], link.output]

    description: list[Any] = list(map(renumber, results))
    for node in queue:  # The list grows as `renumber` meets new nodes.
        inputs = graph.inputs(node)
        files = [
            _UNKNOWN for name in filter(is_model_file, inputs.values()) if _is_overwritten(name)
        ]
        wires = {name: renumber(link) for name, link in sorted(graph.links(node).items())}
        description.append(
            [graph.class_type(node), inputs | wires, files, _fingerprint(graph, node)]
        )
    try:
        text = json.dumps(description, sort_keys=True, allow_nan=False)
    except (TypeError, ValueError):  # A node always runs anew, or a value is not JSON.
        text = uuid.uuid4().hex
    return hashlib.sha256(text.encode()).hexdigest()
