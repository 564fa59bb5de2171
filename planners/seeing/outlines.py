"""Cached outlines of things, which fall back to the box where no good outline is to be had."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from torch import Tensor

from ...common.blame import blaming
from ...common.cache import Memory
from ...common.job import Job
from ...common.pixels.boxes import FRAME, Box
from ...common.pixels.filling import components_touching, without_small_holes, without_specks
from ...common.pixels.shapes import Mask, Shape
from .locator import Locator, Outliner, PointOutliner, identity_of

# An outline may overhang its box, since a box hugs its thing and may miss its hair.
_MAX_OVERHANG_SHARE = 0.08
_MIN_BOX_FILL_SHARE = 0.05
# The share of a box that must lie within its outline's bounds.
_MIN_BOX_REACH_SHARE = 0.55
_MAX_FRAME_SHARE = 0.95
_MAX_SPECK_SHARE = 0.01
_MIN_OWN_SHARE = 0.3
# A click that outlines more of the frame than this was on the background.
_MAX_CLICKED_FRAME_SHARE = 0.6
# How far a click may miss its thing, as a share of the frame.
_CLICK_TOLERANCE_SHARE = 0.015
# A thing with more of one side than this against the frame's edge goes on beyond the frame.
_MAX_EDGE_CONTACT_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Outline:
    """The shape of the thing in a box."""

    box: Box
    shape: Shape
    # False if the shape is only the box, which holds some background too.
    is_traced: bool = True
    # Why an outliner's work was not used.
    flaw: str = ""

    @classmethod
    def of_box(cls, box: Box, flaw: str = "") -> "Outline":
        """Returns an untraced outline, whose shape is the box itself."""
        return cls(box, Shape.of_box(box), is_traced=False, flaw=flaw)

    def is_part_of(self, others: Sequence["Outline"]) -> bool:
        """Returns whether the others' outlines hold most of this one."""
        rest = self.shape.without([o.shape for o in others if o.box.intersection_area(self.box)])
        return rest is None or rest.area <= _MIN_OWN_SHARE * self.shape.area

    @property
    def is_cut_off(self) -> bool:
        return bool(self.cut_axes)

    @property
    def cut_axes(self) -> set[int]:
        """Holds 0 if the thing goes on beyond a side of the frame, and 1 if beyond top or bottom."""
        bounds, solid = self.shape.bounds, np.asarray(self.shape.weights) > 127
        # Outlines stop a little short of the edge.
        rows, columns = (max(1, side // 50) for side in solid.shape)
        sides = (
            (bounds.left, solid[:, :columns].any(1)),
            (1 - bounds.right, solid[:, -columns:].any(1)),
            (bounds.top, solid[:rows].any(0)),
            (1 - bounds.bottom, solid[-rows:].any(0)),
        )
        return {
            side // 2
            for side, (gap, contact) in enumerate(sides)
            if gap < 0.003 and contact.mean() > _MAX_EDGE_CONTACT_SHARE
        }


# By box and by point. An outline takes about 50 KB.
_outlines = Memory(images=512)


def _outline_or_box(box: Box, raw_mask: Tensor) -> Outline:
    """Returns the mask as an outline, or the box with a `flaw` if the mask is implausible."""
    mask = raw_mask.float().nan_to_num().cpu().numpy()
    if mask.mean() > _MAX_FRAME_SHARE:
        return Outline.of_box(box, "filled the frame")
    near = Shape.of_box(box.grown(_MAX_OVERHANG_SHARE)).rasterise(
        FRAME, (mask.shape[1], mask.shape[0])
    )
    shape = Shape.of_mask(mask * near)
    if not shape or shape.area < _MIN_BOX_FILL_SHARE * box.area:
        return Outline.of_box(box, "was empty")
    if box.share_in(shape.bounds) < _MIN_BOX_REACH_SHARE:
        return Outline.of_box(box, "missed part of its thing")
    return Outline(box, _tidied(shape))


def _tidied(shape: Shape) -> Shape:
    """Returns the shape without an outliner's specks and pinholes."""
    weights = np.asarray(shape.weights) / 255
    solid = weights > 0.5
    tidy = without_specks(without_small_holes(solid, _MAX_SPECK_SHARE), _MAX_SPECK_SHARE)
    return Shape.of_mask(np.where(tidy == solid, weights, tidy), shape.bounds) or shape


@blaming("locator")
def outlines(
    locator: Locator | None, image: Image.Image, boxes: Sequence[Box], job: Job
) -> list[Outline]:
    """Returns an outline for each box, which is the box itself if the locator can't outline."""
    if not isinstance(locator, Outliner):
        return list(map(Outline.of_box, boxes))

    def find(new: list[Box]) -> dict[Box, Outline]:
        masks = locator.outline(image, new, job)
        return {box: _outline_or_box(box, mask) for box, mask in zip(new, masks, strict=True)}

    found = _outlines.recall(identity_of(locator), image, boxes, find)
    return [found[box] for box in boxes]


@blaming("locator")
def outline_at(
    locator: Locator | None, image: Image.Image, point: tuple[float, float], job: Job
) -> Outline | None:
    """Returns the outline of the thing at a point, or None with no thing there or no outliner."""
    if not isinstance(locator, PointOutliner):
        return None

    def find(points: list[tuple[float, float]]) -> dict[tuple[float, float], Outline]:
        mask = locator.outline_at(image, point, job).float().nan_to_num().cpu().numpy()
        shape = mask.mean() <= _MAX_CLICKED_FRAME_SHARE and Shape.of_mask(_part_at(mask, point))
        return {point: Outline(shape.bounds, _tidied(shape))} if shape else {}

    return _outlines.recall(identity_of(locator), image, [point], find).get(point)


def _part_at(mask: Mask, point: tuple[float, float]) -> Mask:
    """Returns the mask's connected part at the point, without an outliner's specks elsewhere."""
    near = Shape.of_box(Box(*point, *point).grown(0, _CLICK_TOLERANCE_SHARE)).rasterise(
        FRAME, mask.shape[::-1]
    )
    return components_touching(mask > 0.5, near > 0)
