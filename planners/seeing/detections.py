"""One picture with the things that were found in it. Nothing is loaded or outlined until it is needed."""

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
_SAME_THING = 0.75
# A box that holds this much of a thing, and is this many times as large, is what it stands on or in.
_HOLDS, _LARGER = 0.7, 2.5


def is_under(surface: Box, thing: Box) -> bool:
    """As a table is under a cup, or a lake under a duck."""
    return thing.share_in(surface) > _HOLDS and surface.area > _LARGER * thing.area


@dataclass
class Detections:
    # Gives it as RGB.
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

    def beside(self, own: Sequence[Box]) -> list[Box]:
        """The boxes of all other things, but for those that these stand on."""
        groups = [boxes for boxes in self.located.values() if not set(boxes).isdisjoint(own)]
        alike = {box for boxes in groups for box in boxes}

        def is_apart(box: Box) -> bool:
            return not any(box.iou(o) > _SAME_THING or is_under(box, o) for o in own)

        every = dict.fromkeys(box for boxes in self.located.values() for box in boxes)
        return [box for box in every if box not in own and (box in alike or is_apart(box))]

    def outlines(self, boxes: Sequence[Box]) -> list[Outline]:
        found = outlines(self.locator, self.image, boxes, self.job) if boxes else []
        self.notes += [f"An outline {o.flaw}, so its box was used." for o in found if o.flaw]
        return found

    @cached_property
    def protected(self) -> Shape | None:
        if self.protect is None:
            return None
        return Shape.of_mask(np.asarray(self.protect[0].cpu() > 0), FRAME)

    def is_protected(self, shape: Shape) -> bool:
        return self.protected is not None and shape.meets(self.protected)
