"""The part of a graph between Plan Iterator and its End node, and copies of it."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from comfy_execution.graph_utils import GraphBuilder, is_link

from ...common.prompt_syntax import as_plain_text
from ..graph import Graph, Link, reachable
from ..signature import signature

ITERATOR, END = "GraPEPlanIterator", "GraPEPlanIteratorEnd"
# The End node's input for each kind of action.
_RESULT_INPUTS = {"edit": "image", "regenerate": "regenerated"}
_PICTURE_TYPES, _LARGE_TYPES = ("IMAGE", "MASK", "LATENT"), ("CONDITIONING", "GUIDER")


class Output(IntEnum):
    """Plan Iterator's."""

    LOOP = 0
    IMAGE = 1
    INSTRUCTION = 2
    SEED = 3
    STEP = 4
    PROMPT = 5
    REGION = 6
    DRAFT = 7
    DESCRIPTION = 8
    STRENGTH = 9


# Either of each pair will do for a body.
PICTURES, WORDS = (Output.IMAGE, Output.DRAFT), (Output.INSTRUCTION, Output.DESCRIPTION)


@dataclass(frozen=True)
class Copy:
    """A branch, as it was added for one step."""

    result: Any
    # Links, apart from the result's.
    bulky: list[Any]
    inputs: list[dict[str, Any]]
    previews: list[str]


@dataclass(frozen=True)
class Branch:
    """The nodes to run for one kind of action, and the link that carries their image."""

    iterator: str
    nodes: Mapping[str, Mapping[str, Any]]
    shown_as: Mapping[str, str]
    result: Link
    # The nodes that would take brackets in an instruction for emphasis.
    encoders: frozenset[str]
    # The nodes that show or save something.
    previews: tuple[str, ...]
    # The outputs that are as large as a picture, of nodes that run at every step.
    bulky: tuple[Link, ...]

    def reads(self, output: Output) -> bool:
        link = [self.iterator, output]
        return link == list(self.result) or any(
            link == value
            for node in self.nodes.values()
            for value in node["inputs"].values()
            if is_link(value)
        )

    def copy(self, graph: GraphBuilder, given: Mapping[Output, Any]) -> "Copy":
        """Adds the nodes to `graph`, with values in place of their links to the iterator."""
        copies = {
            original: graph.node(node["class_type"], str(number))
            for number, (original, node) in enumerate(self.nodes.items())
        }
        escaped = {**given, Output.INSTRUCTION: as_plain_text(given[Output.INSTRUCTION])}

        def rewired(link: Link, values: Mapping[Output, Any]) -> Any:
            if link.node == self.iterator:
                return values[Output(link.output)]
            return copies[link.node].out(link.output) if link.node in copies else list(link)

        for original, duplicate in copies.items():
            duplicate.set_override_display_id(self.shown_as[original])
            values = escaped if original in self.encoders else given
            for name, value in self.nodes[original]["inputs"].items():
                duplicate.set_input(
                    name, rewired(Link(*value), values) if is_link(value) else value
                )
        for node in {link.node for link in self.bulky}:
            # Its outputs will be emptied, so no other node may find them in the host's cache.
            copies[node].set_input("unlike_any_other", uuid.uuid4().hex)
        return Copy(
            result=rewired(self.result, given),
            bulky=[rewired(link, given) for link in self.bulky if link != self.result],
            inputs=[duplicate.inputs for duplicate in copies.values()],
            previews=[copies[node].id for node in self.previews],
        )


class Body:
    """Nodes that don't depend on the iterator stay outside."""

    def __init__(self, graph: Graph, iterator: str) -> None:
        self.graph, self.iterator = graph, iterator
        self.ends = sorted(
            node
            for node in set(graph.readers[iterator])
            if graph.kind(node) == END and graph.links(node).get("loop") == self.link(Output.LOOP)
        )
        self.after = graph.downstream(*self.ends)
        self.inside = graph.downstream(iterator) - self.after - {iterator}
        self.previews = sorted(filter(graph.is_output, self.inside))

    def link(self, output: Output) -> Link:
        return Link(self.iterator, output)

    def gives(self, links: set[Link], outputs: Iterable[Output]) -> bool:
        return not links.isdisjoint(map(self.link, outputs))

    def feeding(self, node: str) -> set[str]:
        return self.graph.upstream(node) & self.inside

    def results(self, end: str) -> dict[str, Link]:
        wired = self.graph.links(end)
        return {kind: wired[name] for kind, name in _RESULT_INPUTS.items() if name in wired}

    def _is_encoder(self, node: str) -> bool:
        """It encodes text, or only hands text on to nodes that do."""
        made = set(self.graph.output_types(node))
        if made == {"STRING"}:
            return all(map(self._is_encoder, self.graph.readers[node]))
        return "CONDITIONING" in made

    def branches(self, end: str) -> dict[str, Branch]:
        """By the kind of action. Each has the previews that need nothing from the other."""
        results = self.results(end)
        needed = {kind: self.feeding(link.node) for kind, link in results.items()}
        previews = [self.feeding(preview) for preview in self.previews]
        branches = {}
        for kind, own in needed.items():
            idle = set().union(*needed.values()) - own
            members = sorted(own.union(*(preview for preview in previews if not preview & idle)))
            branches[kind] = Branch(
                self.iterator,
                {node: self.graph.nodes[node] for node in members},
                {node: self.graph.prompt.get_display_node_id(node) for node in members},
                results[kind],
                frozenset(filter(self._is_encoder, members)),
                tuple(node for node in members if node in self.previews),
                self._bulky(results[kind]),
            )
        return branches

    def _bulky(self, result: Link) -> tuple[Link, ...]:
        graph = self.graph

        def needs(node: str) -> list[str]:
            links = graph.links(node).items()
            return [link.node for name, link in links if not graph.is_lazy(node, name)]

        sure_to_run = reachable([result.node], needs) & self.inside
        pictures = set(map(self.link, (*PICTURES, Output.REGION)))
        readers = (node for node in self.inside if pictures & set(graph.links(node).values()))
        # Encoded words alone are left to the host, which may use them again.
        from_picture = graph.downstream(*readers)
        return tuple(
            Link(node, output)
            for node in sorted(sure_to_run)
            for output, kind in enumerate(graph.output_types(node))
            if kind in _PICTURE_TYPES or (kind in _LARGE_TYPES and node in from_picture)
        )

    def signature(self, branch: Branch) -> str:
        shown = (Link(node, 0) for node in branch.previews)
        return signature(self.graph, [branch.result, *shown], boundary=self.iterator)
