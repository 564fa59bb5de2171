"""Whether Remove takes a thing and spares what it touches, on photographs that people outlined."""

import json
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

from ...common.files import write_picture
from ...common.job import Job
from ...common.pixels import sheets
from ...common.pixels.boxes import Box
from ...common.pixels.filling import distance_from
from ...common.pixels.layers import digest_of
from ...common.pixels.pictures import to_tensor
from ...common.pixels.shapes import Mask, Shape, frame_mask
from ...demo.graphs import DETR, SAM2, SMOLVLM
from ...planners.loop.choices import tag_of
from ...planners.seeing.outlines import outlines
from ..harness.graph import Graph
from ..harness.server import LocalServer, import_host, serve
from .labelled import Label, labelled_pictures
from .measuring import progress, table

_SHEET = Path("demo-output", "spare.png")
_MIN_CHANGE_LEVELS = 24
_MIN_COVERED_SHARE = 0.9
_MAX_HARMED_SHARE = 0.05
# Of the long side: how near the target a change is no harm, and the baseline's band.
_TOLERANCE_SHARE, _BASELINE_BAND_SHARE = 0.02, 0.015
_MIN_THING_FRAME_SHARE = 0.002
_GROUNDS = "dining table", "table", "bed", "couch", "bench"


class Score(NamedTuple):
    covered: bool
    # The things that were harmed, by name.
    harmed: list[str]
    faces: bool
    # What changed, over the target's area.
    area: float


def _mask(thing: Label, size: tuple[int, int]) -> Mask:
    drawn = Image.new("1", size)
    for polygon in thing["outline"]:
        ImageDraw.Draw(drawn).polygon(polygon, 1)
    return np.asarray(drawn)


def _target_box(image: Image.Image, label: Label) -> Box:
    target = Shape.of_mask(_mask(label["things"][label["target"]], image.size))
    assert target
    return target.bounds


def score(image: Image.Image, result: Image.Image, label: Label) -> Score:
    changed = np.abs(np.asarray(image, int) - np.asarray(result, int)).max(-1) > _MIN_CHANGE_LEVELS
    others = list(label["things"])
    target = _mask(others.pop(label["target"]), image.size)
    stray = changed & (distance_from(target) > _TOLERANCE_SHARE * max(image.size))
    masks = ((other["name"], _mask(other, image.size)) for other in others)
    harmed = [
        name
        for name, mask in masks
        if name not in _GROUNDS and mask.mean() >= _MIN_THING_FRAME_SHARE
        if stray[mask].mean() > _MAX_HARMED_SHARE
    ]
    faces = any(changed[int(y), int(x)] for other in others for x, y in other["face"])
    is_covered = bool(changed[target].mean() >= _MIN_COVERED_SHARE)
    return Score(is_covered, harmed, faces, float(changed.sum() / target.sum()))


def _by_fix_image(server: LocalServer, image: Image.Image, box: Box, seed: int) -> Image.Image:
    image.save(file := BytesIO(), "PNG")
    digest, graph = digest_of(to_tensor(image)), Graph()
    order = {"do": "remove", "on": digest, "box": box}
    fixed = graph.add(
        "GraPEFixImage",
        image=graph.add("LoadImage", image=server.upload(f"{digest}.png", file.getvalue())),
        prompt="",
        mllm=graph.add("GraPELocalMLLM", model=SMOLVLM),
        editor=graph.add("MarkerPainter"),
        locator=graph.add("GraPELoadLocator", model=DETR, outlines=SAM2),
        seed=seed,
        choices=json.dumps({"pictures": {tag_of((digest, 0)): [order]}}),
    )
    preview = graph.add("PreviewImage", images=fixed)
    (saved,) = server.run(graph.nodes)["outputs"][preview.id]["images"]
    return Image.open(BytesIO(server.image(saved))).convert("RGB")


def _by_plain_outline(locator: Any, image: Image.Image, box: Box) -> Image.Image:
    (outline,) = outlines(locator, image, [box], Job())
    body = frame_mask([outline.shape], image.height, image.width)[0].numpy() > 0.5
    band = distance_from(body) <= _BASELINE_BAND_SHARE * max(image.size)
    return Image.composite(Image.new("RGB", image.size, "magenta"), image, Image.fromarray(band))


def _rates(scores: Sequence[Score]) -> dict[str, float]:
    return {
        name: round(fmean(bool(getattr(one, name)) for one in scores), 4)
        for name in ("covered", "harmed", "faces")
    }


def _tile(result: Image.Image, title: str, outcome: Score) -> sheets.Tile:
    flaws = [*["not covered"] * (not outcome.covered), *outcome.harmed, *["a face"] * outcome.faces]
    return sheets.Tile(result, title, ", ".join(flaws), sheets.BAD if flaws else sheets.GOOD)


@torch.inference_mode()
def run(seed: int, full: bool, folder: Path | None = None) -> dict[str, Any]:
    cases = labelled_pictures(folder, "touching.json")
    boxed = [(image, _target_box(image, label)) for image, label in cases]
    with TemporaryDirectory() as base, serve(Path(base)) as server:
        ours = [_by_fix_image(server, *case, seed) for case in progress(boxed, "photographs")]
    import_host()
    from ...planners.seeing.locators.detectors import Detector
    from ...planners.seeing.locators.sam2 import OutliningDetector, Sam2

    locator = OutliningDetector(Detector(DETR), Sam2(SAM2))
    results = {"Fix Image": ours, "plain outline": [_by_plain_outline(locator, *c) for c in boxed]}
    scores = {
        way: [
            score(image, result, label) for (image, label), result in zip(cases, made, strict=True)
        ]
        for way, made in results.items()
    }
    tiles = [
        _tile(results[way][index], f"{label['image']}: {way}", scores[way][index])
        for index, (_, label) in enumerate(cases)
        for way in results
    ]
    print(f"Wrote {write_picture(_SHEET, sheets.sheet([tiles], sheets.Style(6, 13)))}\n")
    rows = [
        [way, *_rates(all_).values(), median(s.area for s in all_)] for way, all_ in scores.items()
    ]
    header = "mask", "covered", "harmed", "faces", "area, over the thing's"
    table(f"{folder}: {len(cases)} photographs", header, rows)
    return _rates(scores["Fix Image"])
