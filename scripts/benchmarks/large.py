"""A small fault in a 4K picture, with models that cost nothing: what drafting and stitching take."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...common.job import Job
from ...common.pixels.boxes import Box
from ...common.pixels.pictures import resize
from ...editors.cropping import Finisher
from ...editors.editor import Settings
from ...planners.checks.checklist import read_checklist
from ...planners.loop.fix import start, step
from ...planners.loop.image_store import ImageStore
from ...planners.loop.inputs import draft_of
from ...planners.loop.run import Run
from ...planners.loop.task import Checker, Task
from ...planners.plan import Plan
from ...planners.repairs.proposal import Tools
from .measuring import PeakMemory
from .unchanged import textured

WIDTH, HEIGHT, BALL = 3840, 2160, 300
_RED = 0.95, 0.05, 0.05


def with_balls(seed: int, count: int, height: int = HEIGHT, width: int = WIDTH) -> Tensor:
    picture = resize(textured(seed, 1024), height, width).contiguous()
    across = torch.linspace(-1, 1, BALL)
    is_ball = across[:, None] ** 2 + across**2 < 1
    for left in range(700, 700 + 900 * count, 900):
        picture[0, 1200 : 1200 + BALL, left : left + BALL][is_ball] = torch.tensor(_RED)
    return picture


class BallFinder:
    """A judge, a locator and an outliner that know red balls by their colour."""

    grade, concurrency = "exact", 1

    def _red(self, image: Image.Image) -> Any:
        pixels = np.asarray(image)
        return (pixels[..., 0] > 200) & (pixels[..., 1] < 60)

    def _boxes(self, image: Image.Image) -> list[Box]:
        from scipy import ndimage

        places = ndimage.find_objects(ndimage.label(self._red(image))[0])
        boxes = (Box(x.start, y.start, x.stop, y.stop) for y, x in places)
        return [box.transformed(Box(0, 0, *image.size), Box(0, 0, 1, 1)) for box in boxes]

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        return {"ball": self._boxes(image)}

    def outline(self, image: Image.Image, boxes: Sequence[Box], job: Job) -> list[Tensor]:
        return [torch.from_numpy(self._red(image))] * len(boxes)

    def answer(
        self, image: Image.Image, questions: Sequence[Any], job: Job
    ) -> list[dict[str, float]]:
        count = str(len(self._boxes(image)))
        return [
            {count: 1.0} if own.form == "number" else {"yes": 0.5, "no": 0.5} for own in questions
        ]


@dataclass
class DriftingPainter:
    """Gives back what it was given, brighter inside the mask."""

    drift: float = 0.03
    settings: Settings = Settings(1, resolution=1024)
    given: list[Tensor] = field(default_factory=list)

    def paint(self, image: Tensor, mask: Tensor, *how: object) -> Tensor:
        self.given.append(image)
        return image + self.drift * mask[..., None]


def mended(picture: Tensor, wanted: int, painter: Any, store: ImageStore | None = None) -> Run:
    finder: Any = BallFinder()
    checker = Checker(finder, read_checklist(f"Are there exactly {wanted} balls?"), replans=False)
    tools = Tools(has_editor=False, takes_drafts=True, paints=True, may_aim=True)
    run = start(
        Run(Task(Plan("aligned"), 0, checker, locator=finder, tools=tools), store=store),
        picture,
        Job(),
    )
    while action := run.pending:
        run = step(
            run, Finisher(None, painter).finish(draft_of(run), action.patches, 0, Job()), Job()
        )
    return run


@torch.inference_mode()
def _cost(seed: int, wanted: int) -> tuple[float, float]:
    picture = with_balls(seed, 2)
    mended(resize(picture, 540, 960), wanted, DriftingPainter())  # The libraries are loaded.
    with TemporaryDirectory() as folder, PeakMemory() as peak:
        started = perf_counter()
        run = mended(picture, wanted, DriftingPainter(), ImageStore(Path(folder)))
        seconds = perf_counter() - started
    if run.history.best != 1:
        raise RuntimeError(f"The large picture was not mended at once: {run.stop_reason}")
    # One picture is the result.
    return seconds, (peak.bytes - picture.nbytes) / picture.nbytes


def cost(seed: int) -> tuple[float, float]:
    """Seconds, and copies of the picture beyond it and its result: the worse of erasing and copying."""
    costs = []
    for wanted in (1, 3):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            costs.append(fresh.submit(_cost, seed, wanted).result())
    seconds, copies = zip(*costs, strict=True)
    return max(seconds), max(copies)
