"""The running prompt's nodes and wires, for asking what feeds what."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import nodes as host_nodes
from comfy_api.latest import io
from comfy_execution.graph_utils import is_link

from ..common import compat
from ..common.outputs import output_index


class Link(NamedTuple):
    node: str
    output: int


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(starts)
    frontier = list(found)
    while frontier:
        fresh = set(neighbours(frontier.pop())) - found
        found |= fresh
        frontier += fresh
    return found


class Graph:
    """Holds the copies that loops have made so far, beside the nodes that the user wired."""

    def __init__(self, prompt: Any) -> None:
        self.prompt = prompt
        self.nodes = {node: prompt.get_node(node) for node in prompt.all_node_ids()}
        self.readers: dict[str, list[str]] = defaultdict(list)
        for node in self.nodes:
            for link in self.links(node).values():
                self.readers[link.node].append(node)

    def kind(self, node: str) -> str:
        return str(self.nodes[node]["class_type"])

    def inputs(self, node: str) -> dict[str, Any]:
        return dict(self.nodes[node].get("inputs", {}))

    def links(self, node: str) -> dict[str, Link]:
        wired = {name: Link(*value) for name, value in self.inputs(node).items() if is_link(value)}
        return {name: link for name, link in wired.items() if link.node in self.nodes}

    def upstream(self, *nodes: str) -> set[str]:
        return reachable(nodes, lambda node: (link.node for link in self.links(node).values()))

    def settings(self, node: str) -> list[str]:
        """All that is typed into it and the nodes that feed it, but for the panel's choices."""
        wired = self.upstream(node) & self.prompt.get_original_prompt().keys()
        return sorted(
            f"{self.kind(own)} {name} {value!r}"
            for own in wired
            for name, value in self.inputs(own).items()
            if name != "choices" and not is_link(value)
        )

    def downstream(self, *nodes: str) -> set[str]:
        return reachable(nodes, lambda node: self.readers[node])

    def is_read(self, node: str, output: str) -> bool:
        link = Link(node, output_index(self.kind(node), output))
        return any(link in self.links(reader).values() for reader in self.readers[node])

    def _class(self, node: str) -> Any:
        return host_nodes.NODE_CLASS_MAPPINGS[self.kind(node)]

    def is_output(self, node: str) -> bool:
        return bool(getattr(self._class(node), "OUTPUT_NODE", False))

    def watches_outside(self, node: str) -> bool:
        """Whether its result can change though its inputs don't, as Load Image's can."""
        kind = self._class(node)
        if issubclass(kind, io.ComfyNode):
            overridden = compat.OVERRIDES.find()
            return not overridden or overridden(kind, "fingerprint_inputs") is not None
        return hasattr(kind, "IS_CHANGED")

    def is_lazy(self, node: str, name: str) -> bool:
        _, *options = self.sockets(node).get(name, ("*",))
        return any(own.get("lazy") for own in options)

    def output_types(self, node: str) -> list[str]:
        return [str(kind) for kind in self._class(node).RETURN_TYPES]

    def carries(self, link: Link) -> str:
        return dict(enumerate(self.output_types(link.node))).get(link.output, "*")

    def sockets(self, node: str) -> dict[str, tuple[Any, ...]]:
        """Every input that the node could take: its type, and then any options."""
        declared = self._class(node).INPUT_TYPES()
        return {**declared.get("required", {}), **declared.get("optional", {})}

    def original(self, node: str) -> str:
        """The node that the user wired. An outer loop's copy of it has values in place of wires."""
        shown = str(self.prompt.get_display_node_id(node))
        return shown if shown in self.nodes and self.kind(shown) == self.kind(node) else node

    def name(self, node: str) -> str:
        """As the page shows it."""
        shown = self.prompt.get_display_node_id(node)
        usual = host_nodes.NODE_DISPLAY_NAME_MAPPINGS.get(self.kind(node), self.kind(node))
        title = self.nodes.get(shown, {}).get("_meta", {}).get("title") or usual
        return f"{str(title)[:80]} (#{shown})"
