"""Writes ComfyUI's API format as Python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from ...common.outputs import output_index


@dataclass(frozen=True)
class Node:
    id: str
    kind: str = ""

    @property
    def first(self) -> list[Any]:
        return self[0]

    def output(self, name: str) -> list[Any]:
        return self[output_index(self.kind, name)]

    def __getitem__(self, output: int) -> list[Any]:
        return [self.id, output]


@dataclass
class Graph:
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Titles, each with its columns of node ids, for laying the graph out.
    groups: dict[str, list[list[str]]] = field(default_factory=dict)
    # Groups that go under the one before them, and not to its right.
    stacked: list[str] = field(default_factory=list)
    # The same for subgraphs. In its group, a subgraph's title stands for it.
    subgraphs: dict[str, list[list[str]]] = field(default_factory=dict)
    # For each subgraph, the widgets to show on its outside.
    exposed: dict[str, Sequence[str]] = field(default_factory=dict)

    def group(self, title: str, below: bool = False) -> None:
        self.groups[title] = [[]]
        if below:
            self.stacked.append(title)

    def column(self) -> None:
        if self.groups:
            self.groups[next(reversed(self.groups))].append([])

    def move_last(self, group: str) -> None:
        """To the foot of an earlier group."""
        self.groups[group][-1].append(self.groups[next(reversed(self.groups))][-1].pop())

    @contextmanager
    def subgraph(self, title: str, exposes: Sequence[str] = ()) -> Iterator[None]:
        self.exposed[title] = exposes
        self.group(title)
        yield
        self.subgraphs[title] = self.groups.pop(title)
        self.groups[next(reversed(self.groups))][-1].append(title)

    def add(self, kind: str, title: str = "", /, **inputs: Any) -> Node:
        """A node given as an input stands for its first output."""
        free_ids = (str(n) for n in count(len(self.nodes) + 1) if str(n) not in self.nodes)
        node = Node(next(free_ids), kind)
        wired = {name: v.first if isinstance(v, Node) else v for name, v in inputs.items()}
        self.nodes[node.id] = {"class_type": kind, "inputs": wired}
        if title:
            self.nodes[node.id]["_meta"] = {"title": title}
        if self.groups:
            self.groups[next(reversed(self.groups))][-1].append(node.id)
        return node

    def titled(self, title: str) -> str:
        return next(i for i, node in self.nodes.items() if node.get("_meta") == {"title": title})
