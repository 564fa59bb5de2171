"""One picture with the things found in it. Nothing is loaded or outlined until it is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from ...common.job import Job
from ...common.pixels.alpha import on_plain_ground
from ...common.pixels.boxes import FRAME, Box, Boxes
from ...common.pixels.filling import distance_from
from ...common.pixels.layers import Picture
from ...common.pixels.pictures import rgb
from ...common.pixels.shapes import Shape
from ...common.pixels.windows import Window
from ..checks.nouns import Noun
from . import witnesses
from .locator import Locator, Outliner
from .outlines import Outline, outline_at, outlines

# Boxes that overlap this much hold one thing, under two names.
SAME_THING_IOU = 0.75
_MIN_SHARE_ON_SURFACE = 0.7
_MIN_SURFACE_AREA_RATIO = 2.5
_MIN_TRANSPARENT_SHARE = 0.85


def is_under(surface: Box, thing: Box) -> bool:
    """Returns whether the thing is on or in the surface: a cup on a table, a duck in a lake."""
    return (
        thing.share_in(surface) > _MIN_SHARE_ON_SURFACE
        and surface.area > _MIN_SURFACE_AREA_RATIO * thing.area
    )


@dataclass
class Detections:
    source: Picture
    located: Mapping[str, Boxes]
    locator: Locator | None
    job: Job
    # (1, height, width) at any size, white where nothing may change.
    protect: Tensor | None = None
    # What went wrong with outlines, for the user.
    notes: list[str] = field(default_factory=list)
    # The cache of `neighbours_of`.
    neighbours: dict[Box, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def picture(self) -> Tensor:
        """The picture as RGB, and on a plain ground if it is a cut-out."""
        return rgb(on_plain_ground(self.source.load()))

    @cached_property
    def image(self) -> Image.Image:
        return self.source.view()

    @property
    def can_outline(self) -> bool:
        return isinstance(self.locator, Outliner)

    def boxes(self, noun: Noun | None) -> Boxes:
        return self.located.get(noun.key, ()) if noun else ()

    def find(self, names: Sequence[str]) -> Mapping[str, Boxes]:
        """Returns the boxes of things that no check may have named, as far as the locator knows them."""
        missing = [name for name in names if name not in self.located]
        if not (self.locator and missing):
            return self.located
        found = witnesses.locate(self.locator, self.image, missing, self.job, is_aside=True)
        return {**self.located, **{name: found[name] for name in found if name not in self.located}}

    @cached_property
    def everything(self) -> Mapping[str, Boxes]:
        """What the checks name, the people, and whatever else a detector sees unasked."""
        return self.find(["person"])

    def is_on_transparency(self, thing: Outline) -> bool:
        """Returns whether the picture is a cut-out, in which next to nothing lies round the thing."""
        if (picture := self.source.load()).shape[-1] < 4:
            return False
        window = Window(picture[..., 3:], thing.box.grown(0.15), 128)
        distance = distance_from(window.mask([thing.shape]) > 0.1)
        around = window.small[(distance > 2) & (distance < 6)]
        return bool(around.size) and bool((around < 0.5).mean() > _MIN_TRANSPARENT_SHARE)

    def other_boxes(self, boxes: Sequence[Box]) -> list[Box]:
        """Returns the boxes of all other things, except the surfaces that `boxes` stand on."""
        groups = [group for group in self.located.values() if not set(group).isdisjoint(boxes)]
        same_kind = {box for group in groups for box in group}

        def is_apart(box: Box) -> bool:
            return not any(
                box.iou(chosen) > SAME_THING_IOU or is_under(box, chosen) for chosen in boxes
            )

        all_boxes = dict.fromkeys(box for group in self.everything.values() for box in group)
        return [
            box for box in all_boxes if box not in boxes and (box in same_kind or is_apart(box))
        ]

    def outlines(self, boxes: Sequence[Box]) -> list[Outline]:
        """Returns an outline for each box, and adds a note for each that fell back to its box."""
        box_outlines = outlines(self.locator, self.image, boxes, self.job) if boxes else []
        self.notes += [
            f"An outline {outline.flaw}, so its box was used."
            for outline in box_outlines
            if outline.flaw
        ]
        return box_outlines

    def outline_at(self, point: tuple[float, float]) -> Outline | None:
        return outline_at(self.locator, self.image, point, self.job)

    @cached_property
    def protected(self) -> Shape | None:
        """Returns the area in which nothing may change, if there is one."""
        if self.protect is None:
            return None
        return Shape.of_mask(np.asarray(self.protect[0].cpu() > 0), FRAME)

    def is_protected(self, shape: Shape) -> bool:
        return self.protected is not None and shape.overlaps(self.protected)
