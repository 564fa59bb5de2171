"""The work of one mend in the templates' own graphs, counted at small networks with scripted answers."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
}
_TARGETS = "tokens_written", "whole_images", "judge_passes", "locator_images", "texts_encoded"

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


MEND, RIGHT = Case("five ducks to three"), Case("a right picture", ducks=3)
OTHERS = (
    Case("a prompt of 100 words", prompt=_LONG_PROMPT),
    Case("a missing thing", 3, lacks="bicycle"),
    Case("a wrong colour", 3, miscoloured="bench"),
    Case("a batch of 4", batch=4),
    Case("grape_sdxl", template="grape_sdxl"),
    Case("a hosted judge", is_hosted=True),
)


def measure(server: LocalServer, case: Case) -> dict[str, int]:
    graph = wired_in_full(case.template)
    put_between(graph, "GraPEClipMLLM", "CountedJudge", is_kept=not case.is_hosted)
    put_between(graph, "GraPESam3Locator", "CountedLocator", is_kept=False)
    put_between(graph, "GraPEFoundModel", "CountedEditor")
    (fix,) = (
        node["inputs"] for node in graph.nodes.values() if node["class_type"] == "GraPEFixImage"
    )
    faults = {"ducks": case.ducks, "lacks": case.lacks, "miscoloured": case.miscoloured}
    fix["image"] = graph.add("CountedPark", batch=case.batch, **faults).first
    fix |= {"may_redraw": False, "prompt": case.prompt or fix["prompt"]}
    del graph.nodes[graph.titled("before")]
    report = graph.add(
        "PreviewAny", source=[graph.nodes[graph.titled("after")]["inputs"]["images"][0], 2]
    )
    for node in graph.nodes.values():
        node["inputs"]["unlike_any_other"] = uuid.uuid4().hex  # Nothing comes from an earlier case.
    server.fetch("/card", {})
    (text,) = server.run(graph.nodes)["outputs"][report.id]["text"]
    if text.count('"status": "right"') != case.batch:
        raise RuntimeError(f"{case.title} did not end right: {text[:1500]}")
    counted = server.get("/costs")
    return {name: counted.get(name, 0) for name in (*_SECONDS, "requests")}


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
