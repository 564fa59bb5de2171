"""The bytes that the templates move on and off an emulated card, under the host's memory manager."""

import json
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...common.drawing import drawn_by
from ...common.saved_graph import GraphReader
from ...evaluation.client import Json
from ...evaluation.workflow import wire_default_witnesses
from ..harness.graph import Graph
from ..harness.server import ROOT, LocalServer, has_todays_models, serve_with_card
from .measuring import progress, table

_GIB = 2**30
# As the card has it: what a desktop and the CUDA context take.
_OVERHEAD = 0.8 * _GIB


@dataclass(frozen=True)
class Case:
    template: str
    gigabytes: int = 12
    # Whether each edit mends one fault. If none does, the judge rewords, and the editor draws again.
    mends: bool = True
    batch: int = 1
    is_hosted: bool = False

    def __str__(self) -> str:
        parts = [self.template]
        if self.template != "moce_z_image":
            parts.append("7 instructions" if self.mends else "nothing helps")
        if self.batch > 1:
            parts.append(f"batch of {self.batch}")
        if self.is_hosted:
            parts.append("hosted")
        return ", ".join(parts)


GRAPE, MOCE = Case("grape_klein"), Case("moce_z_image")
HOPELESS = replace(GRAPE, mends=False)
TARGETS = [replace(case, gigabytes=size) for size in (12, 8) for case in (GRAPE, HOPELESS, MOCE)]
OTHERS = [
    *(replace(case, gigabytes=size) for size in (16, 24) for case in (GRAPE, MOCE)),
    *(Case("moce_then_grape", size) for size in (8, 12, 16, 24)),
    replace(HOPELESS, batch=4),
    *(replace(case, is_hosted=True) for case in (GRAPE, MOCE)),
]


def wired_in_full(template: str) -> Graph:
    """Returns a shipped graph with the nodes in it that Fix Image would add as it ran."""
    graph = Graph(json.loads((ROOT / "workflows" / "api" / f"{template}.json").read_text()))
    for node in list(graph.nodes.values()):
        if node["class_type"] == "GraPEFixImage" and "editor" not in (inputs := node["inputs"]):
            drawing = drawn_by(GraphReader(graph.nodes), inputs["image"])
            (inputs["prompt"],) = drawing.prompts.values()
            inputs["editor"] = graph.add("GraPEFoundModel", **drawing.inputs).first
    return Graph(wire_default_witnesses(graph.nodes))


def put_between(graph: Graph, kind: str, wrapper: str, is_kept: bool = True) -> None:
    for node_id in [node_id for node_id, node in graph.nodes.items() if node["class_type"] == kind]:
        readers, link = [node["inputs"] for node in graph.nodes.values()], [node_id, 0]
        wrapped = graph.add(wrapper, **({"real": link} if is_kept else {}))
        for inputs in readers:
            inputs |= {name: wrapped.first for name, value in inputs.items() if value == link}


def _graph(case: Case, seed: int) -> Json:
    """The shipped graph, with the script between the judge and editor and the nodes that use them."""
    graph = wired_in_full(case.template)
    graph.nodes[graph.titled("seed")]["inputs"]["value"] = seed
    put_between(graph, "GraPEClipMLLM", "CardJudge", is_kept=not case.is_hosted)
    put_between(graph, "GraPESam3Locator", "CardLocator", is_kept=False)
    for kind in ("GraPEMakeEditor", "GraPEFoundModel"):
        put_between(graph, kind, "CardEditor")
    for inputs in (node["inputs"] for node in graph.nodes.values()):
        inputs["unlike_any_other"] = uuid.uuid4().hex  # Nothing comes from an earlier case.
        if "batch_size" in inputs:
            inputs["batch_size"] = case.batch
    return graph.nodes


def measure(server: LocalServer, case: Case, seed: int) -> Json:
    server.fetch("/card", {"gigabytes": case.gigabytes, "mends": case.mends})
    server.run(_graph(case, seed))
    reading: Json = server.get("/card")
    if case.template == GRAPE.template and case.mends and len(set(reading["instructions"])) != 7:
        raise RuntimeError(f"The loop did not make 7 different edits: {reading['instructions']}")
    return reading | {"fits": reading["most_needed"] + _OVERHEAD <= case.gigabytes * _GIB}


def _profile(case: Case, reading: Json) -> None:
    visits, moved = Counter[str](), Counter[str]()
    for load in reading["loads"]:
        visits[load["model"]] += 1
        moved[load["model"]] += load["moved"]
    rows = [[name, visits[name], moved[name] / 1e9] for name in visits]
    rows.append(
        ["streamed layers, pictures and latents", "", (reading["moved"] - moved.total()) / 1e9]
    )
    table(f"{case}, on {case.gigabytes} GB", ("to make room for and load", "visits", "GB"), rows)


def run(seed: int, full: bool) -> dict[str, Any]:
    if not has_todays_models():
        raise SystemExit(
            "This ComfyUI lacks Klein's text encoder and Qwen3-VL. Set COMFYUI_PATH to 0.33 or newer."
        )
    with TemporaryDirectory() as folder, serve_with_card(Path(folder), "full") as server:
        cases = TARGETS + OTHERS if full else TARGETS
        readings = {case: measure(server, case, seed) for case in progress(cases, "cases")}
    for case in (GRAPE, HOPELESS, MOCE):
        _profile(case, readings[case])
    rows = [
        [
            case,
            case.gigabytes,
            own["moved"] / 1e9,
            own["most_needed"] / _GIB,
            own["fits"],
            own["most_in_ram"] / 1e9,
        ]
        for case, own in readings.items()
    ]
    header = "case", "card, GB", "GB moved", "most needed, GiB", "fits", "peak weights in RAM, GB"
    table("An emulated card, with networks at their full size", header, rows)
    moved = {case: round(own["moved"] / 1e9, 1) for case, own in readings.items()}
    return {
        "gb_moved": {"grape": max(moved[GRAPE], moved[HOPELESS]), "moce": moved[MOCE]},
        "fits_8gb": all(readings[case]["fits"] for case in TARGETS if case.gigabytes == 8),
    }
