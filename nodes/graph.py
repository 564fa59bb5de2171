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
    """Returns the starting nodes and all that can be reached from them through `neighbours`."""
    reached = set(starts)
    frontier = list(reached)
    while frontier:
        new_nodes = set(neighbours(frontier.pop())) - reached
        reached |= new_nodes
        frontier += new_nodes
    return reached


class Graph:
    """The running prompt: the nodes that the user wired, and the copies that loops have made."""

    def __init__(self, prompt: Any) -> None:
        self.prompt = prompt
        self.nodes = {node: prompt.get_node(node) for node in prompt.all_node_ids()}
        # The nodes that read any output of each node.
        self.readers: dict[str, list[str]] = defaultdict(list)
        for node in self.nodes:
            for link in self.links(node).values():
                self.readers[link.node].append(node)

    def class_type(self, node: str) -> str:
        """Returns the node's class type, such as "KSampler"."""
        return str(self.nodes[node]["class_type"])

    def inputs(self, node: str) -> dict[str, Any]:
        return dict(self.nodes[node].get("inputs", {}))

    def links(self, node: str) -> dict[str, Link]:
        """Returns the node's wired inputs, by name."""
        wired = {name: Link(*value) for name, value in self.inputs(node).items() if is_link(value)}
        return {name: link for name, link in wired.items() if link.node in self.nodes}

    def upstream(self, *nodes: str) -> set[str]:
        """Returns these nodes and all that feed them, directly or not."""
        return reachable(nodes, lambda node: (link.node for link in self.links(node).values()))

    def upstream_widget_values(self, node: str) -> list[str]:
        """Returns a line for each value typed into the node or upstream, except `choices`."""
        user_nodes = self.upstream(node) & self.prompt.get_original_prompt().keys()
        return sorted(
            f"{self.class_type(source)} {name} {value!r}"
            for source in user_nodes
            for name, value in self.inputs(source).items()
            if name != "choices" and not is_link(value)
        )

    def downstream(self, *nodes: str) -> set[str]:
        """Returns these nodes and all that they feed, directly or not."""
        return reachable(nodes, lambda node: self.readers[node])

    def is_read(self, node: str, output: str) -> bool:
        """Returns whether any node is wired to the output with this name."""
        link = Link(node, output_index(self.class_type(node), output))
        return any(link in self.links(reader).values() for reader in self.readers[node])

    def _class(self, node: str) -> Any:
        return host_nodes.NODE_CLASS_MAPPINGS[self.class_type(node)]

    def is_output(self, node: str) -> bool:
        return bool(getattr(self._class(node), "OUTPUT_NODE", False))

    def gives_lists(self, node: str) -> bool:
        return any(getattr(self._class(node), "OUTPUT_IS_LIST", None) or ())

    def has_fingerprint(self, node: str) -> bool:
        """Returns whether the node's result can change with equal inputs, as Load Image's can."""
        node_class = self._class(node)
        if issubclass(node_class, io.ComfyNode):
            find_override = compat.OVERRIDES.find()
            return not find_override or find_override(node_class, "fingerprint_inputs") is not None
        return hasattr(node_class, "IS_CHANGED")

    def is_lazy(self, node: str, name: str) -> bool:
        """Returns whether the node's input `name` is evaluated only on demand."""
        _, *options = self.sockets(node).get(name, ("*",))
        return any(option.get("lazy") for option in options)

    def output_types(self, node: str) -> list[str]:
        return [str(kind) for kind in self._class(node).RETURN_TYPES]

    def link_type(self, link: Link) -> str:
        """Returns the socket type that the link carries, or "*" if it is unknown."""
        return dict(enumerate(self.output_types(link.node))).get(link.output, "*")

    def sockets(self, node: str) -> dict[str, tuple[Any, ...]]:
        """Returns every input that the node declares, by name: its type, and then any options."""
        declared = self._class(node).INPUT_TYPES()
        return {**declared.get("required", {}), **declared.get("optional", {})}

    def original(self, node: str) -> str:
        """Returns the node that the user wired, of which this one may be a copy.

        An outer loop's copy has values in place of wires.
        """
        display_id = str(self.prompt.get_display_node_id(node))
        if display_id in self.nodes and self.class_type(display_id) == self.class_type(node):
            return display_id
        return node

    def name(self, node: str) -> str:
        """Returns the node's title and number, as the page shows them."""
        display_id, class_type = self.prompt.get_display_node_id(node), self.class_type(node)
        default_title = host_nodes.NODE_DISPLAY_NAME_MAPPINGS.get(class_type, class_type)
        title = self.nodes.get(display_id, {}).get("_meta", {}).get("title") or default_title
        return f"{str(title)[:80]} (#{display_id})"
