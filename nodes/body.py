"""The part of a graph between Plan Iterator and its End node, and copies of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import nodes as host_nodes
from comfy_execution.graph_utils import GraphBuilder, is_link

Edges = Mapping[str, Iterable[str]]


def _reachable(starts: Iterable[str], edges: Edges) -> set[str]:
    found, frontier = set(starts), list(starts)
    while frontier:
        fresh = set(edges.get(frontier.pop(), ())) - found
        found |= fresh
        frontier += fresh
    return found


@dataclass(frozen=True)
class Branch:
    """The nodes to run for one kind of action, and the link that carries their image."""

    iterator: str
    nodes: Mapping[str, Mapping[str, Any]]
    shown_as: Mapping[str, str]
    result: Any

    def copy(self, graph: GraphBuilder, iterator_outputs: Sequence[Any]) -> Any:
        """Adds the nodes to `graph`, with values in place of their links to the iterator."""
        copies = {
            original: graph.node(node["class_type"], str(number))
            for number, (original, node) in enumerate(self.nodes.items())
        }

        def rewired(value: Any) -> Any:
            if is_link(value) and value[0] == self.iterator:
                return iterator_outputs[value[1]]
            return (
                copies[value[0]].out(value[1]) if is_link(value) and value[0] in copies else value
            )

        for original, duplicate in copies.items():
            duplicate.set_override_display_id(self.shown_as[original])
            for name, value in self.nodes[original]["inputs"].items():
                duplicate.set_input(name, rewired(value))
        return rewired(self.result)


def find_branches(prompt: Any, end: str) -> dict[str, Branch]:
    """By the kind of action. Nodes that don't depend on the iterator stay outside."""
    graph = {node_id: prompt.get_node(node_id) for node_id in prompt.all_node_ids()}
    wired = graph[end]["inputs"]
    iterator = wired["loop"][0]
    if graph[iterator]["class_type"] != "GraPEPlanIterator":
        raise ValueError("Connect loop straight from a Plan Iterator, with no node between them.")
    sources, readers, ends = defaultdict(list), defaultdict(list), []
    for node_id, node in graph.items():
        for link in filter(is_link, node["inputs"].values()):
            sources[node_id].append(link[0])
            readers[link[0]].append(node_id)
            ends += [node_id] if link == [iterator, 0] else []
    inside = _reachable([iterator], readers) - _reachable(ends, readers) - {iterator}

    def feeding(node_id: str) -> set[str]:
        return _reachable([node_id], sources) & inside

    sockets = {"edit": "image", "regenerate": "regenerated"}
    results = {kind: wired[name] for kind, name in sockets.items() if is_link(wired.get(name))}
    needed = {kind: feeding(link[0]) for kind, link in results.items()}
    classes = host_nodes.NODE_CLASS_MAPPINGS
    previews = [
        feeding(n) for n in inside if getattr(classes[graph[n]["class_type"]], "OUTPUT_NODE", False)
    ]
    branches = {}
    for kind, own in needed.items():
        idle = set().union(*needed.values()) - own
        members = sorted(own.union(*(preview for preview in previews if not preview & idle)))
        shown_as = {node_id: prompt.get_display_node_id(node_id) for node_id in members}
        branches[kind] = Branch(iterator, {n: graph[n] for n in members}, shown_as, results[kind])
    return branches
