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
_PICTURE_TYPES = ("IMAGE", "MASK", "LATENT")
# These are large when they are made from a picture.
_LARGE_TYPES = ("CONDITIONING", "GUIDER")


class Output(IntEnum):
    """The indices of Plan Iterator's outputs."""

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


# A body may take its picture from either of these outputs.
PICTURE_OUTPUTS = (Output.IMAGE, Output.DRAFT)
# It may take its text from either of these.
TEXT_OUTPUTS = (Output.INSTRUCTION, Output.DESCRIPTION)


@dataclass(frozen=True)
class BranchCopy:
    """The copy of a branch that was added to the graph for one step."""

    result: Any
    # The links to its picture-sized outputs, apart from the result.
    large_outputs: list[Any]
    # The inputs of each copied node.
    inputs: list[dict[str, Any]]
    previews: list[str]


@dataclass(frozen=True)
class Branch:
    """The nodes to run for one kind of action, and the link that carries their image."""

    iterator: str
    nodes: Mapping[str, Mapping[str, Any]]
    # The id under which the page shows each node.
    display_ids: Mapping[str, str]
    result: Link
    # The nodes that would take brackets in an instruction for emphasis.
    encoders: frozenset[str]
    # The nodes that show or save something.
    previews: tuple[str, ...]
    # The outputs that are as large as a picture, of nodes that run at every step.
    large_outputs: tuple[Link, ...]

    def reads(self, output: Output) -> bool:
        """Returns whether the branch uses this output of the iterator."""
        link = [self.iterator, output]
        return link == list(self.result) or any(
            link == value
            for node in self.nodes.values()
            for value in node["inputs"].values()
            if is_link(value)
        )

    def copy(self, graph: GraphBuilder, iterator_values: Mapping[Output, Any]) -> BranchCopy:
        """Returns a copy of the nodes, added to `graph`, with values for their iterator links."""
        copies = {
            original: graph.node(node["class_type"], str(number))
            for number, (original, node) in enumerate(self.nodes.items())
        }
        escaped = {
            **iterator_values,
            Output.INSTRUCTION: as_plain_text(iterator_values[Output.INSTRUCTION]),
        }

        def rewired(link: Link, values: Mapping[Output, Any]) -> Any:
            if link.node == self.iterator:
                return values[Output(link.output)]
            return copies[link.node].out(link.output) if link.node in copies else list(link)

        for original, duplicate in copies.items():
            duplicate.set_override_display_id(self.display_ids[original])
            values = escaped if original in self.encoders else iterator_values
            for name, value in self.nodes[original]["inputs"].items():
                duplicate.set_input(
                    name, rewired(Link(*value), values) if is_link(value) else value
                )
        for node in {link.node for link in self.large_outputs}:
            # Its outputs will be emptied, so no other node may find them in the host's cache.
            copies[node].set_input("unlike_any_other", uuid.uuid4().hex)
        return BranchCopy(
            result=rewired(self.result, iterator_values),
            large_outputs=[
                rewired(link, iterator_values) for link in self.large_outputs if link != self.result
            ],
            inputs=[duplicate.inputs for duplicate in copies.values()],
            previews=[copies[node].id for node in self.previews],
        )


class Body:
    """The nodes of one loop. Those that don't depend on the iterator stay outside it."""

    def __init__(self, graph: Graph, iterator: str) -> None:
        self.graph, self.iterator = graph, iterator
        self.ends = sorted(
            node
            for node in set(graph.readers[iterator])
            if graph.class_type(node) == END
            and graph.links(node).get("loop") == self.link(Output.LOOP)
        )
        # The End nodes, and all that follow them.
        self.after = graph.downstream(*self.ends)
        self.inside = graph.downstream(iterator) - self.after - {iterator}
        self.previews = sorted(filter(graph.is_output, self.inside))

    def link(self, output: Output) -> Link:
        return Link(self.iterator, output)

    def includes_output(self, links: set[Link], outputs: Iterable[Output]) -> bool:
        """Returns whether any of the links comes from one of these outputs of the iterator."""
        return not links.isdisjoint(map(self.link, outputs))

    def upstream_inside(self, node: str) -> set[str]:
        """Returns the nodes inside the loop that feed `node`, including itself."""
        return self.graph.upstream(node) & self.inside

    def results(self, end: str) -> dict[str, Link]:
        """Returns the links into the End node, by the kind of action whose image they carry."""
        wired = self.graph.links(end)
        return {kind: wired[name] for kind, name in _RESULT_INPUTS.items() if name in wired}

    def _is_encoder(self, node: str) -> bool:
        """Returns whether the node encodes text, or only hands text on to nodes that do."""
        output_types = set(self.graph.output_types(node))
        if output_types == {"STRING"}:
            return all(map(self._is_encoder, self.graph.readers[node]))
        return "CONDITIONING" in output_types

    def branches(self, end: str) -> dict[str, Branch]:
        """Returns a branch for each kind of action, with the previews that need no other branch."""
        results = self.results(end)
        needed = {kind: self.upstream_inside(link.node) for kind, link in results.items()}
        previews = [self.upstream_inside(preview) for preview in self.previews]
        branches = {}
        for kind, required in needed.items():
            other_branch_only = set().union(*needed.values()) - required
            own_previews = (preview for preview in previews if not preview & other_branch_only)
            members = sorted(required.union(*own_previews))
            branches[kind] = Branch(
                self.iterator,
                {node: self.graph.nodes[node] for node in members},
                {node: self.graph.prompt.get_display_node_id(node) for node in members},
                results[kind],
                frozenset(filter(self._is_encoder, members)),
                tuple(node for node in members if node in self.previews),
                self._large_outputs(results[kind]),
            )
        return branches

    def _large_outputs(self, result: Link) -> tuple[Link, ...]:
        """Returns the picture-sized outputs of the nodes that are sure to run for `result`."""
        graph = self.graph

        def eager_sources(node: str) -> list[str]:
            links = graph.links(node).items()
            return [link.node for name, link in links if not graph.is_lazy(node, name)]

        sure_to_run = reachable([result.node], eager_sources) & self.inside
        pictures = set(map(self.link, (*PICTURE_OUTPUTS, Output.REGION)))
        readers = (node for node in self.inside if pictures & set(graph.links(node).values()))
        # Conditioning made of text alone is left to the host, which may use them again.
        from_picture = graph.downstream(*readers)
        return tuple(
            Link(node, output)
            for node in sorted(sure_to_run)
            for output, kind in enumerate(graph.output_types(node))
            if kind in _PICTURE_TYPES or (kind in _LARGE_TYPES and node in from_picture)
        )

    def signature(self, branch: Branch) -> str:
        """Returns a hash of what the branch computes, previews included."""
        preview_links = (Link(node, 0) for node in branch.previews)
        return signature(self.graph, [branch.result, *preview_links], boundary=self.iterator)
