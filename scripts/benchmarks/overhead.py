"""What the pack itself costs: the loop's bookkeeping, a checklist's passes, and ComfyUI's start."""

import re
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from ...common.job import Job
from ...common.mllm import Sampling
from ...common.pixels.pictures import to_pil
from ...demo.graphs import SMOLVLM
from ...evaluation.client import Server
from ..harness.graph import Graph
from ..harness.server import ROOT, import_host, serve
from . import clicks, large
from .measuring import PeakMemory, race, table
from .world import World, checklist_for, random_prompt

STEPS, QUESTIONS = 32, 8


def _inversions(side: int, colour: int, looped: bool, steps: int = STEPS) -> dict[str, Any]:
    graph = Graph()
    image = graph.add("EmptyImage", width=side, height=side, batch_size=1, color=colour)
    if looped:
        plan = graph.add("GraPEPlanFromText", text="Invert it\n" * steps, format="lines")
        loop = graph.add("GraPEPlanIterator", image=image, plan=plan, seed=0)
        inverted = graph.add("ImageInvert", image=loop.output("image"))
        image = graph.add("GraPEPlanIteratorEnd", loop=loop, image=inverted)
    for _ in range(0 if looped else steps):
        image = graph.add("ImageInvert", image=image)
    graph.add("PreviewImage", images=image)
    return graph.nodes


def _loop_milliseconds(server: Server, side: int, seed: int) -> float:
    """Against the same nodes wired in a row. The history sheet counts as overhead."""
    runners = {
        "looped": lambda n: server.run(_inversions(side, (seed + n) % 2**24, True)),
        "wired": lambda n: server.run(_inversions(side, (seed + n) % 2**24, False)),
    }
    seconds = race(runners, 9)
    return 1000 * (seconds["looped"] - seconds["wired"]) / STEPS


def _darkenings(steps: int, colour: int) -> dict[str, Any]:
    """Every step makes a picture unlike any other, by way of two more and a mask."""
    graph = Graph()
    image = graph.add("EmptyImage", width=1024, height=1024, batch_size=1, color=0x808080 | colour)
    plan = graph.add("GraPEPlanFromText", text="Darken it\n" * steps, format="lines")
    loop = graph.add("GraPEPlanIterator", image=image, plan=plan, seed=0)
    source = loop.output("image")
    blend = {"blend_factor": 0.01, "blend_mode": "multiply"}
    darker = graph.add(
        "ImageBlend", image1=source, image2=graph.add("ImageInvert", image=source), **blend
    )
    kept = graph.add(
        "GraPEKeepUnchanged", source=source, edited=darker, instruction="Darken the whole picture"
    )
    graph.add("PreviewImage", images=graph.add("GraPEPlanIteratorEnd", loop=loop, image=kept))
    return graph.nodes


def _peak_megabytes(steps: int, seed: int) -> float:
    """Of a fresh server."""
    with TemporaryDirectory() as folder, serve(Path(folder)) as server:
        with PeakMemory(server.process.pid) as peak:
            server.run(_darkenings(steps, seed % 128))
        return peak.bytes / 1e6


def _question_speedup(seed: int) -> float:
    import_host()
    import torch

    from ...planners.mllms.local import LocalMLLM

    prompt, mllm = random_prompt(seed, QUESTIONS), LocalMLLM(SMOLVLM, Sampling())
    (image,), questions = to_pil(World().generate(prompt, seed)), checklist_for(prompt).questions

    def ask(shares_image_pass: bool) -> list[float]:
        mllm.shares_image_pass = shares_image_pass
        with torch.inference_mode():
            return list(map(mllm.look(image, questions, Job()), questions))

    seconds = race({"shared": lambda n: ask(True), "separate": lambda n: ask(False)}, 3)
    return seconds["separate"] / seconds["shared"]


def _start_seconds() -> float:
    stopwatch = {"stopwatch.py": Path(__file__).with_name("stopwatch.py")}
    variables = {"TIMED_PACK": str(ROOT)}
    with TemporaryDirectory() as folder, serve(Path(folder), stopwatch, (), variables) as server:
        (seconds,) = re.findall(r"Loading took ([\d.]+) s", server.log)
    return float(seconds)


def run(seed: int, full: bool) -> dict[str, Any]:
    with TemporaryDirectory() as folder, serve(Path(folder)) as server:
        sides = (512, 1024, 2048) if full else (512,)
        loop = {side: _loop_milliseconds(server, side, seed) for side in sides}
        last_click = clicks.last_over_first_click(server, seed)
    speedup, start = _question_speedup(seed), median(_start_seconds() for _ in range(3))
    held = _peak_megabytes(64, seed) - _peak_megabytes(2, seed)
    seconds, copies = large.cost(seed)
    large_repair = clicks.large_over_small_repair(seed)
    rows = [
        *(
            [f"ms a step, {STEPS} steps at {side} px", ms, "at most 25"]
            for side, ms in loop.items()
        ),
        ["MB that 64 steps at 1024 px hold beyond 2 steps", held, "at most 300"],
        [f"times faster, {QUESTIONS} questions in one pass", speedup, "at least 4"],
        ["seconds added to ComfyUI's start", start, "at most 0.2"],
        ["seconds to draft, check and stitch a repair at 3840x2160", seconds, "under 2"],
        ["copies of that picture, beyond it and its result", copies, "at most 2"],
        [f"click {clicks.CLICKS} over the first", last_click, "at most 2"],
        ["a 300 px repair at 64 megapixels, over one at 4", large_repair, "at most 4"],
    ]
    table("Overhead", ("measure", "result", "target"), rows)
    figures = {"loop_ms_per_step": loop[512], "question_speedup": speedup, "start_seconds": start}
    figures |= {"held_mb": held, "aimed_seconds": seconds, "aimed_copies": copies}
    figures |= {"last_click": last_click, "large_repair": large_repair}
    return {name: round(value, 3) for name, value in figures.items()}
