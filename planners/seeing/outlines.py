"""Each thing's outline, asked for once, and its box where no good one is to be had."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from torch import Tensor

from ...common.cache import LRUCache, fingerprint
from ...common.job import Job
from ...common.pixels.boxes import FRAME, Box
from ...common.pixels.filling import touching
from ...common.pixels.shapes import Mask, Shape
from .locator import Locator, Outliner, PointOutliner, identity_of

# A box hugs its thing, and may miss its hair.
_OVERHANG = 0.08
# Of its box: the least that an outline fills, and the least that it reaches across.
_LEAST_FILL, _LEAST_REACH = 0.05, 0.55
_MOST_OF_THE_FRAME = 0.95
# Of the frame: a click that outlines more is on the background, and how far off a click may be.
_MOST_OF_A_CLICK, _CLICK = 0.6, 0.015
# Of a thing's side. With more than this against the frame's edge, it goes on beyond it.
_CUT_OFF = 0.15


@dataclass(frozen=True, eq=False)
class Outline:
    box: Box
    shape: Shape
    # False where the box stands in, which holds some ground too.
    is_traced: bool = True
    # Why an outliner's work was not used.
    flaw: str = ""

    @classmethod
    def of_box(cls, box: Box, flaw: str = "") -> "Outline":
        return cls(box, Shape.of_box(box), is_traced=False, flaw=flaw)

    @property
    def is_cut_off(self) -> bool:
        bounds, solid = self.shape.bounds, np.asarray(self.shape.weights) > 127
        # Outlines stop a little short of the edge.
        rows, columns = (max(1, side // 50) for side in solid.shape)
        sides = (
            (bounds.left, solid[:, :columns].any(1)),
            (1 - bounds.right, solid[:, -columns:].any(1)),
            (bounds.top, solid[:rows].any(0)),
            (1 - bounds.bottom, solid[-rows:].any(0)),
        )
        return any(gap < 0.003 and contact.mean() > _CUT_OFF for gap, contact in sides)


_traced: LRUCache[Outline] = LRUCache(2048)


def _checked(box: Box, found: Tensor) -> Outline:
    mask = found.float().nan_to_num().cpu().numpy()
    if mask.mean() > _MOST_OF_THE_FRAME:
        return Outline.of_box(box, "filled the frame")
    near = Shape.of_box(box.grown(_OVERHANG)).over(FRAME, (mask.shape[1], mask.shape[0]))
    shape = Shape.of_mask(mask * near)
    if not shape or shape.area < _LEAST_FILL * box.area:
        return Outline.of_box(box, "was empty")
    if box.share_in(shape.bounds) < _LEAST_REACH:
        return Outline.of_box(box, "missed part of its thing")
    return Outline(box, shape)


def outlines(
    locator: Locator | None, image: Image.Image, boxes: Sequence[Box], job: Job
) -> list[Outline]:
    if not isinstance(locator, Outliner):
        return list(map(Outline.of_box, boxes))
    identity = identity_of(locator)
    picture = identity, fingerprint(image)
    known = {box: own for box in boxes if (own := _traced.get((picture, box)))}
    if missing := [box for box in dict.fromkeys(boxes) if box not in known]:
        for box, mask in zip(missing, locator.outline(image, missing, job), strict=True):
            known[box] = _checked(box, mask)
            if identity:
                _traced.put((picture, box), known[box])
    return [known[box] for box in boxes]


def outline_at(
    locator: Locator | None, image: Image.Image, point: tuple[float, float], job: Job
) -> Outline | None:
    """None where there is no thing, or nothing to outline one with."""
    if not isinstance(locator, PointOutliner):
        return None
    key = identity_of(locator), fingerprint(image), point
    if known := _traced.get(key):
        return known
    mask = locator.outline_at(image, point, job).float().nan_to_num().cpu().numpy()
    if mask.mean() > _MOST_OF_A_CLICK or not (shape := Shape.of_mask(_part_at(mask, point))):
        return None
    outline = Outline(shape.bounds, shape)
    if identity_of(locator):
        _traced.put(key, outline)
    return outline


def _part_at(mask: Mask, point: tuple[float, float]) -> Mask:
    """Without the specks that an outliner leaves elsewhere."""
    near = Shape.of_box(Box(*point, *point).grown(0, _CLICK)).over(FRAME, mask.shape[::-1])
    return touching(mask > 0.5, near > 0)
