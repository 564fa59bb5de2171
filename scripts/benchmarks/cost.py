"""The work of one mend in the templates' own graphs, counted at small networks with scripted answers."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..harness.graph import Graph
from ..harness.server import LocalServer, has_todays_models, serve_with_card
from .card import put_between, wired_in_full
from .measuring import table

# Guesses for an RTX 3060, good to about half. A judge's pass on a crop costs a third of a whole one.
_SECONDS = {
    "tokens_written": 0.08,
    "whole_images": 0.7,
    "judge_passes": 0.35,
    "locator_images": 0.5,
    "texts_encoded": 0.6,
    "paintings": 9.0,
    "denoiser_calls": 2.2,
}
_TARGETS = "tokens_written", "whole_images", "judge_passes", "locator_images", "texts_encoded"

_PROMPT = "a green bench, a red bicycle and three yellow ducks beside a stone fountain"
_LONG_PROMPT = (
    "An editorial photograph taken early on a still autumn morning, while everything is quiet and "
    "nobody has come out yet. A weathered green bench stands where it has stood for years, and a "
    "vintage red bicycle has been left there as if only for a moment. Further on, three fluffy "
    "yellow ducks rest beside a mossy stone fountain, calm and unhurried. The mood is gentle, "
    "nostalgic and a little melancholy, with soft diffuse lighting and muted natural tones. Shot "
    "on 35mm film with a shallow depth of field and fine grain, highly detailed, beautifully "
    "composed and true to life."
)


@dataclass(frozen=True)
class Case:
    title: str
    ducks: int = 5
    lacks: str = ""
    miscoloured: str = ""
    batch: int = 1
    template: str = "grape_klein"
    is_hosted: bool = False
    prompt: str = ""
    # For Auto Sampler: how many of its pictures and sketches lack the bicycle.
    failures: int | None = None


MEND, RIGHT = Case("five ducks to three"), Case("a right picture", ducks=3)
OTHERS = (
    Case("a prompt of 100 words", prompt=_LONG_PROMPT),
    Case("a missing thing", 3, lacks="bicycle"),
    Case("a wrong colour", 3, miscoloured="bench"),
    Case("a batch of 4", batch=4),
    Case("grape_sdxl", template="grape_sdxl"),
    Case("a hosted judge", is_hosted=True),
    Case("Auto Sampler, a right picture", failures=0),
    Case("Auto Sampler, an unlucky seed", failures=1),
    Case("Auto Sampler, a blind spot", failures=2),
    Case("Auto Sampler, when nothing passes", failures=100),
)


def _inputs(graph: Graph, kind: str) -> tuple[str, dict[str, Any]]:
    (found,) = (
        (i, node["inputs"]) for i, node in graph.nodes.items() if node["class_type"] == kind
    )
    return found


def _counted(server: LocalServer, graph: Graph, report: list[Any], case: Case) -> tuple[Any, Any]:
    """Returns the costs of the graph's one output, which is a report, and that report."""
    put_between(graph, "GraPEClipMLLM", "CountedJudge", is_kept=not case.is_hosted)
    for node_id, node in list(graph.nodes.items()):
        node["inputs"]["unlike_any_other"] = uuid.uuid4().hex  # Nothing comes from an earlier case.
        if node["class_type"] in ("PreviewImage", "SaveImage"):
            del graph.nodes[node_id]
    shown = graph.add("PreviewAny", source=report)
    server.fetch("/card", {})
    (text,) = server.run(graph.nodes)["outputs"][shown.id]["text"]
    return server.get("/costs"), json.loads(text)


def _mend(server: LocalServer, case: Case) -> dict[str, int]:
    graph = wired_in_full(case.template)
    put_between(graph, "GraPESam3Locator", "CountedLocator", is_kept=False)
    put_between(graph, "GraPEFoundModel", "CountedEditor")
    node, fix = _inputs(graph, "GraPEFixImage")
    faults = {"ducks": case.ducks, "lacks": case.lacks, "miscoloured": case.miscoloured}
    fix["image"] = graph.add("CountedPark", batch=case.batch, **faults).first
    fix |= {"may_redraw": False, "prompt": case.prompt or fix["prompt"]}
    costs, report = _counted(server, graph, [node, 2], case)
    if any(image["status"] != "right" for image in report["images"]):
        raise RuntimeError(f"{case.title} did not end right: {str(report)[:1500]}")
    return dict(costs)


def _auto_sample(server: LocalServer, case: Case) -> dict[str, int]:
    """Counts what it does beyond KSampler, which encodes two texts and draws one picture."""
    graph = wired_in_full("moce_z_image")
    _inputs(graph, "EmptySD3LatentImage")[1].update(width=128, height=128)
    node, sampler = _inputs(graph, "MoCEAutoSampler")
    sampler["prompt"] = _PROMPT
    sampler["clip"] = graph.add("CountedClip", clip=sampler["clip"]).first
    sampler["vae"] = graph.add("ParkVae", failures=case.failures).first
    costs, report = _counted(server, graph, [node, 3], case)
    calls = report["model_calls"] - report["plain_model_calls"]
    return dict(costs, texts_encoded=costs["texts_encoded"] - 2, denoiser_calls=calls)


def measure(server: LocalServer, case: Case) -> dict[str, int]:
    costs = (_mend if case.failures is None else _auto_sample)(server, case)
    return {name: costs.get(name, 0) for name in (*_SECONDS, "requests")}


def run(seed: int, full: bool) -> dict[str, Any]:
    if not has_todays_models():
        raise SystemExit("This ComfyUI lacks Qwen3-VL. Set COMFYUI_PATH to 0.33 or newer.")
    with TemporaryDirectory() as folder, serve_with_card(Path(folder), "narrow") as server:
        costs = {case: measure(server, case) for case in (MEND, RIGHT, *(OTHERS if full else ()))}
    rows = [
        [
            case.title,
            *cost.values(),
            round(sum(cost[name] * each for name, each in _SECONDS.items())),
        ]
        for case, cost in costs.items()
    ]
    rows.append(["seconds for each, assumed", *_SECONDS.values(), "", ""])
    table(
        "Counted, with seconds estimated for a 3060 and no loading",
        ["", *costs[MEND], "seconds"],
        rows,
    )
    return {
        key: {name: costs[case][name] for name in _TARGETS}
        for key, case in (("mend", MEND), ("right", RIGHT))
    }
