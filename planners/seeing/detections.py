"""One picture with the things found in it. Nothing is loaded or outlined until it is needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image
from torch import Tensor

from ...common.job import Job
from ...common.pixels.boxes import FRAME, Box, Boxes
from ...common.pixels.pictures import to_pil
from ...common.pixels.shapes import Shape
from ..checks.nouns import Noun
from .locator import Locator, Outliner
from .outlines import Outline, outlines

# Boxes that overlap this much hold one thing, under two names.
_SAME_THING_IOU = 0.75
_MIN_SHARE_ON_SURFACE = 0.7
_MIN_SURFACE_AREA_RATIO = 2.5


def is_under(surface: Box, thing: Box) -> bool:
    """Returns whether the thing is on or in the surface: a cup on a table, a duck in a lake."""
    return (
        thing.share_in(surface) > _MIN_SHARE_ON_SURFACE
        and surface.area > _MIN_SURFACE_AREA_RATIO * thing.area
    )


@dataclass
class Detections:
    # Returns the picture as RGB.
    load: Callable[[], Tensor]
    located: Mapping[str, Boxes]
    locator: Locator | None
    job: Job
    # (1, height, width) at any size, white where nothing may change.
    protect: Tensor | None = None
    # What went wrong with outlines, for the user.
    notes: list[str] = field(default_factory=list)

    @cached_property
    def picture(self) -> Tensor:
        return self.load()

    @cached_property
    def image(self) -> Image.Image:
        return to_pil(self.picture)[0]

    @property
    def can_outline(self) -> bool:
        return isinstance(self.locator, Outliner)

    def boxes(self, noun: Noun | None) -> Boxes:
        return self.located.get(noun.key, ()) if noun else ()

    def other_boxes(self, boxes: Sequence[Box]) -> list[Box]:
        """Returns the boxes of all other things, except the surfaces that `boxes` stand on."""
        groups = [group for group in self.located.values() if not set(group).isdisjoint(boxes)]
        same_kind = {box for group in groups for box in group}

        def is_apart(box: Box) -> bool:
            return not any(
                box.iou(chosen) > _SAME_THING_IOU or is_under(box, chosen) for chosen in boxes
            )

        all_boxes = dict.fromkeys(box for group in self.located.values() for box in group)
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

    @cached_property
    def protected(self) -> Shape | None:
        """Returns the area in which nothing may change, if there is one."""
        if self.protect is None:
            return None
        return Shape.of_mask(np.asarray(self.protect[0].cpu() > 0), FRAME)

    def is_protected(self, shape: Shape) -> bool:
        return self.protected is not None and shape.overlaps(self.protected)
