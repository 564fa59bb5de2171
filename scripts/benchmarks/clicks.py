"""What a click costs after many others, and what a small repair costs in a large picture."""

import json
from io import BytesIO
from itertools import count
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import torch

from ...common.pixels.pictures import resize, to_pil
from ...demo.scenes import Thing, render
from ...evaluation.client import Server
from ...planners.loop.image_store import ImageStore
from ..harness.graph import Graph
from . import large

CLICKS, _TIMED = 200, 5


def last_over_first_click(server: Server, seed: int) -> float:
    """Returns the time of the last clicks over that of the first, each of which moves a circle."""
    scene = {0: Thing("red", "circle"), 15: Thing("blue", "square")}
    to_pil(resize(render(scene)[None], 256, 256))[0].save(png := BytesIO(), "PNG")
    graph = Graph()
    reader, image = graph.add("MiniatureReader"), server.upload("clicks.png", png.getvalue())
    parts = {
        "mllm": reader,
        "locator": reader.output("locator"),
        "editor": graph.add("DraftPainter"),
    }
    fix = graph.add(
        "GraPEFixImage",
        image=graph.add("LoadImage", image=image),
        prompt="a red circle and a blue square",
        seed=seed,
        **parts,
    )
    shown = graph.add("PreviewAny", source=fix.output("report"))
    graph.add("PreviewImage", images=fix)
    orders, seconds, rng, at = list[object](), [], Random(seed), (0.125, 0.125)
    for _ in range(CLICKS + 1):
        started = perf_counter()
        (entry,) = json.loads(server.run(graph.nodes)["outputs"][shown.id]["text"][0])["images"]
        seconds.append(perf_counter() - started)
        to = rng.choice(
            [(x / 8, y / 8) for x in (1, 3, 5) for y in (1, 3, 5) if (x / 8, y / 8) != at]
        )
        on, after = entry["attempts"][-1]["picture"][:12], len(entry["attempts"])
        orders.append({"do": "move", "on": on, "after": after, "point": at, "to": to})
        graph.nodes[fix.id]["inputs"]["choices"], at = (
            json.dumps({"pictures": {entry["tag"]: orders}}),
            to,
        )
    if len(entry["attempts"]) != CLICKS + 1:
        raise RuntimeError(f"Not every click was carried out: {entry['notes']}")
    return median(seconds[-_TIMED:]) / median(seconds[1 : 1 + _TIMED])


@torch.inference_mode()
def large_over_small_repair(seed: int) -> float:
    """Returns a 300 px repair's time at 64 megapixels over that at 4, beyond a right picture's."""

    def seconds(side: int, wanted: int) -> float:
        # A picture that has been seen before would be quicker.
        picture = large.with_balls(next(seeds), 2, side, side)
        with TemporaryDirectory() as folder:
            started = perf_counter()
            large.mended(picture, wanted, large.DriftingPainter(), ImageStore(Path(folder)))
            return perf_counter() - started

    def beyond_a_look(side: int) -> float:
        """Takes the quickest of each, since the disk's time varies by more than a repair takes."""
        mends, looks = zip(
            *((seconds(side, 1), seconds(side, 2)) for _ in range(_TIMED)), strict=True
        )
        return float(min(mends) - min(looks))

    seeds = count(seed)
    small, big = map(beyond_a_look, (2048, 8192))
    return big / small
