"""What is round a thing, whether or not the prompt names it: its ground, its holder, what it hides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...common.pixels.boxes import Box
from ...common.pixels.filling import (
    box_blur,
    convex_hull,
    distance_from,
    fill_from_nearest,
    without_small_holes,
)
from ...common.pixels.shapes import Mask, Shape
from ...common.pixels.windows import Window
from .detections import SAME_THING_IOU, Detections
from .outlines import Outline

_WORKING_SIDE_PX = 160
# A shadow may reach this many of its thing's sizes to each side.
_REACH_SHARE = 0.7
# Points round a thing's edge at which to ask what is there.
_PROBES = 12
_PROBE_DISTANCE_SHARE = 0.07
# An unnamed region with more than this many times a thing's area is its backdrop.
_MAX_UNNAMED_AREA_RATIO = 3
# Shade leaves at least this share of the ground's light, and the same share in each channel.
_MIN_LIT_SHARE = 0.28
_MAX_LOG_HUE_SHIFT = 0.3
# A thing is behind one whose foot is lower by this share of that one's height.
_MIN_NEARER_SHARE = 0.08
_MAX_GAP_SHARE = 0.015
# What things stand on. Anything else that holds a thing within its box is a holder.
_SURFACES = frozenset(
    """table desk counter countertop shelf floor ground rug carpet mat bed couch sofa bench plate tray
    board road street pavement sidewalk path field grass lawn meadow sand beach snow water lake pond
    river sea ocean pool""".split()
)


@dataclass(frozen=True, eq=False)
class Neighbour:
    outline: Outline
    # Empty for one that no locator named.
    name: str
    role: Literal["ground", "backdrop", "held", "behind", "beside"]
    # The share of the thing's edge that it touches.
    contact: float
    # The share of the thing that lies within its box, and so may hide it.
    overlap: float

    @property
    def is_thing(self) -> bool:
        return self.role not in ("ground", "backdrop")


def neighbours_of(detections: Detections, thing: Outline) -> list[Neighbour]:
    """Returns what the locator found near the thing, and what an outliner finds round its edge."""
    if thing.box not in detections.neighbours:
        detections.neighbours[thing.box] = list(_Surroundings(detections, thing).neighbours())
    neighbours: list[Neighbour] = detections.neighbours[thing.box]
    return neighbours


def completeness(detections: Detections, thing: Outline) -> float:
    """Returns the share of a thing's edge that nothing hides, or 0 if it is cut off or untraced."""
    if thing.is_cut_off or not thing.is_traced:
        return 0.0
    return 1 - hidden_share(detections, thing)


def hidden_share(detections: Detections, thing: Outline) -> float:
    """Returns the share of a thing's edge that is against something which may be in front of it."""
    neighbours = neighbours_of(detections, thing)
    return min(1.0, sum(other.contact for other in neighbours if other.role == "beside"))


def with_held(detections: Detections, thing: Outline) -> Outline:
    """Returns the thing's outline joined with all that it holds."""
    held = [n.outline.shape for n in neighbours_of(detections, thing) if n.role == "held"]
    window = Window(detections.picture, thing.box.grown(0.3), max(detections.image.size))
    weights = window.mask([thing.shape, *held])
    # A gap would show the old ground through the thing, wherever it is put.
    gap = _MAX_GAP_SHARE * window.span(thing.box)
    closed = distance_from(distance_from(weights > 0.5) > gap) > gap
    shape = window.shape(np.maximum(weights, without_small_holes(closed, _MAX_GAP_SHARE)))
    return Outline(thing.box, shape, thing.is_traced) if shape else thing


def shade_of(picture: Mask, is_ground: Mask) -> Mask:
    """Returns the share of the ground's light that each pixel lacks, or NaN where it is no ground."""
    blurred = box_blur(picture, 3, 3)
    ratio = (blurred + 0.02) / (fill_from_nearest(blurred, is_ground, sideways=8) + 0.02)
    light = ratio.mean(-1)
    is_alike = (np.ptp(np.log(ratio), axis=-1) < _MAX_LOG_HUE_SHIFT) & (light > _MIN_LIT_SHARE)
    return np.where(is_alike, 1 - light, np.nan)


class _Surroundings:
    def __init__(self, detections: Detections, thing: Outline) -> None:
        self.detections, self.thing = detections, thing
        self.window = Window(
            detections.picture, thing.box.grown(_REACH_SHARE, 0.02), _WORKING_SIDE_PX
        )
        self.body = self.window.mask([thing.shape]) > 0.3
        self.distance = distance_from(self.body)
        self.rim = (self.distance > 0) & (self.distance < 3.5)
        # What has been outlined so far.
        self.known = self.body.copy()

    def neighbours(self) -> Iterator[Neighbour]:
        names = self._named_boxes()
        for outline in self.detections.outlines(list(names)):
            name = names[outline.box]
            is_ground = name.rpartition(" ")[2] in _SURFACES and self._is_under(outline.box)
            yield self._neighbour(outline, name, "ground" if is_ground else None)
        for row, column in self._probe_points() if self.detections.can_outline else ():
            if not self.known[row, column] and (found := self._probe(row, column)):
                yield self._neighbour(found, "", self._scenery_role(found))

    def _named_boxes(self) -> dict[Box, str]:
        """Returns the boxes near the thing with their names, without its own under any name."""
        box, names = self.thing.box, dict[Box, str]()
        for name, boxes in self.detections.everything.items():
            for other in boxes:
                is_itself = other == box or (box not in boxes and box.iou(other) > SAME_THING_IOU)
                if not is_itself and other.intersection_area(self.window.box):
                    names.setdefault(other, name)
        return names

    def _probe_points(self) -> list[tuple[int, int]]:
        """Returns rows and columns just off the thing's edge, each far from those before it."""
        offset = max(2.0, _PROBE_DISTANCE_SHARE * self.window.span(self.thing.box))
        ring = np.argwhere(np.abs(self.distance - offset) < 1)
        points, gaps = [], ring[:, 0] + 1e6
        for _ in range(min(_PROBES, len(ring))):
            points.append(tuple(point := ring[gaps.argmax()]))
            gaps = np.minimum(gaps, np.linalg.norm(ring - point, axis=1))
        return points

    def _probe(self, row: int, column: int) -> Outline | None:
        """Returns the outline of what is at that pixel, without the thing, or None for open ground."""
        window = self.window
        pixel = Box(column, row, column + 1, row + 1).transformed(
            Box(0, 0, *window.size), window.box
        )
        found = self.detections.outline_at((pixel.x, pixel.y))
        shape = found and found.shape.without([self.thing.shape])
        # A click this near may mean the thing itself.
        if not (found and shape) or shape.area < 0.1 * found.shape.area:
            return None
        return Outline(shape.bounds, shape)

    def _is_under(self, box: Box) -> bool:
        thing = self.thing.box
        return box.left < thing.x < box.right and box.top < thing.bottom and box.width > thing.width

    def _scenery_role(self, outline: Outline) -> Literal["ground", "backdrop"] | None:
        """Returns whether an unnamed region is ground or backdrop, or None if it is a thing."""
        box, inside = outline.box, self.window.mask([outline.shape]) > 0.5
        if self._is_under(box) and box.bottom >= self.thing.box.bottom and box.width > box.height:
            return "ground"
        shade = shade_of(self.window.small, ~self.known & (distance_from(inside) > 2))
        # An outliner takes a shadow for a thing.
        if not inside.any() or (shade[inside] > -0.15).mean() > 0.6:
            return "ground"
        return "backdrop" if box.area > _MAX_UNNAMED_AREA_RATIO * self.thing.box.area else None

    def _neighbour(
        self, outline: Outline, name: str, role: Literal["ground", "backdrop"] | None
    ) -> Neighbour:
        inside, box = self.window.mask([outline.shape]) > 0.3, self.thing.box
        contact = float((inside & ~self.known)[self.rim].mean()) if self.rim.any() else 0.0
        in_its_box = self.window.mask([Shape.of_box(outline.box)]) > 0
        overlap = float((in_its_box & self.body).sum() / max(self.body.sum(), 1))
        self.known |= inside
        if role:
            return Neighbour(outline, name, role, contact, overlap)
        is_within = inside.any() and convex_hull(self.body)[inside].mean() > 0.6
        if is_within and outline.box.area < box.area / 3:
            return Neighbour(outline, name, "held", contact, overlap)
        is_behind = outline.box.bottom < box.bottom - _MIN_NEARER_SHARE * box.height
        return Neighbour(outline, name, "behind" if is_behind else "beside", contact, overlap)
