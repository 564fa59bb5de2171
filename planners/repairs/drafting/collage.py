"""A draft made by erasing and pasting things: the regions that it changes, and its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.filling import distance_from, feathered, without_holes
from ....common.pixels.pictures import resize
from ....common.pixels.shapes import Mask, Shape
from ....common.pixels.stitching import Patch
from ....common.pixels.windows import Window
from ...seeing.detections import Detections
from ...seeing.outlines import Outline
from . import ground
from .shadows import reflection_of, shadow_of

_WORKING_SIDE_PX = 320
# How far a thing may reach past its outline, as a share of its size.
_FRINGE_SHARE = 0.035
# A region's solid margin, as a share of its core's size.
_MARGIN_SHARE = 0.05
# The soft seam outside that margin, likewise.
_SEAM_SHARE = 0.1
# A thing is behind one whose foot is lower by this share of its height.
_MIN_NEARER_SHARE = 0.02


@dataclass(frozen=True)
class Paste:
    """A cut-out thing, and where it is to be put down."""

    thing: Outline
    # Where its box goes.
    to: Box

    def transformed(self, shape: Shape) -> Shape:
        """Returns the shape moved and scaled as the thing is."""
        return shape.transformed(self.thing.box, self.to)

    @property
    def shape(self) -> Shape:
        """The thing's shape at its destination."""
        return self.transformed(self.thing.shape)


def _window_around(detections: Detections, bounds: Box) -> Window:
    """Returns a window on the bounds and their surroundings."""
    return Window(detections.picture, bounds.grown(0.5, 0.01), _WORKING_SIDE_PX)


def _solid_mask(window: Window, things: Sequence[Outline]) -> Mask:
    """Returns a boolean mask of the things, their soft edges included."""
    return np.asarray(window.mask(thing.shape for thing in things) > 0.05)


def region_around(detections: Detections, core: Shape, spared: Sequence[Outline] = ()) -> Shape:
    """Returns the core with a margin and a soft seam, which avoid spared and protected things."""
    window = _window_around(detections, core.bounds)
    inside, span = window.mask([core]) > 0, window.span(core.bounds)
    weights = feathered(inside, max(2, _SEAM_SHARE * span), max(1, _MARGIN_SHARE * span))
    weights[_solid_mask(window, spared) & ~inside] = 0
    if detections.protected:
        weights[window.mask([detections.protected]) > 0] = 0
    return window.shape(weights) or core


@dataclass(frozen=True)
class Collage:
    """The things to erase from one picture, and the things to paste into it."""

    detections: Detections
    erased: Sequence[Outline] = ()
    pasted: Sequence[Paste] = ()

    @cached_property
    def _lifted(self) -> list[Outline]:
        """The things that are erased or pasted, once each."""
        things = [*self.erased, *(paste.thing for paste in self.pasted)]
        return list({thing.box: thing for thing in things}.values())

    @cached_property
    def _things(self) -> list[Outline]:
        """The lifted things, and all others beside them."""
        beside = self.detections.other_boxes([thing.box for thing in self._lifted])
        return [*self._lifted, *self.detections.outlines(beside)]

    @cached_property
    def standing(self) -> list[Outline]:
        """The things that stay where they are."""
        erased_boxes = {thing.box for thing in self.erased}
        return [thing for thing in self._things if thing.box not in erased_boxes]

    @cached_property
    def _shadows(self) -> dict[Box, Shape | None]:
        """The shadow of each lifted thing, by its box."""

        def shadow(thing: Outline) -> Shape | None:
            others = [other for other in self._things if other is not thing]
            return shadow_of(self.detections.picture, thing, others)

        return {thing.box: shadow(thing) for thing in self._lifted}

    def _hole(self, thing: Outline) -> Shape | None:
        """Returns what to fill when the thing is erased: itself, its shadow and its reflection."""
        reflection = reflection_of(self.detections.picture, thing) if thing.is_traced else None
        window = _window_around(self.detections, thing.box.grown(0.5) if reflection else thing.box)
        body = window.mask(filter(None, [thing.shape, reflection])) > 0.1
        shade = window.mask(filter(None, [self._shadows[thing.box]])) > 0.03
        fringe = max(1.5, _FRINGE_SHARE * window.span(thing.box)) if thing.is_traced else 0
        weights = feathered(without_holes(body | shade), max(1, fringe / 2), fringe)
        # Where two boxes overlap, there is no telling whose the pixels are.
        belongs_to_thing = window.mask([thing.shape]) > 0.5 if thing.is_traced else body
        weights[_solid_mask(window, self.standing) & ~belongs_to_thing] = 0
        return window.shape(weights)

    @cached_property
    def holes(self) -> list[Shape]:
        return list(filter(None, map(self._hole, self.erased)))

    def _footprint(self, paste: Paste) -> Shape:
        """Returns what the paste covers at its destination, with its shadow."""
        shadow = self._shadows[paste.thing.box]
        shapes = [paste.shape, *([paste.transformed(shadow)] if shadow else [])]
        window = _window_around(self.detections, paste.to)
        return window.shape(distance_from(window.mask(shapes) > 0) < 2) or paste.shape

    @cached_property
    def footprints(self) -> list[Shape]:
        return list(map(self._footprint, self.pasted))

    @property
    def is_allowed(self) -> bool:
        """Whether it leaves everything that is protected alone."""
        return not any(map(self.detections.is_protected, [*self.holes, *self.footprints]))

    def patches(self, cores: Sequence[Shape], words: str, strength: float) -> tuple[Patch, ...]:
        """Returns a painter's patch around each core."""
        is_ground = all(core in self.holes for core in cores)
        regions = (region_around(self.detections, core, self.standing) for core in cores)
        return tuple(Patch(region, "painter", words, strength, is_ground) for region in regions)

    def draw(self, canvas: Tensor) -> None:
        """Draws the draft in place: fills holes, casts shadows, and pastes back to front."""
        for index, hole in enumerate(self.holes):
            unfilled = self.holes[index + 1 :]
            ground.fill(canvas, hole, [*unfilled, *(thing.shape for thing in self.standing)])
        for paste in self.pasted:
            self._cast_shadow(canvas, paste)
        for paste in sorted(self.pasted, key=lambda paste: paste.to.bottom):
            self._put_down(canvas, paste)

    def _cast_shadow(self, canvas: Tensor, paste: Paste) -> None:
        if shadow := self._shadows[paste.thing.box]:
            window = Window(canvas, paste.transformed(shadow).bounds)
            things = window.full_mask(thing.shape for thing in self.standing)
            window.pixels.mul_(1 - window.full_mask([paste.transformed(shadow)]) * (1 - things))

    def _put_down(self, canvas: Tensor, paste: Paste) -> None:
        """Pastes the thing onto the canvas, behind any standing thing that is nearer."""
        origin = Window(self.detections.picture, paste.thing.shape.bounds)
        destination = Window(canvas, origin.box.transformed(paste.thing.box, paste.to))
        foot = paste.to.bottom + _MIN_NEARER_SHARE * paste.to.height
        in_front = destination.full_mask(
            thing.shape for thing in self.standing if thing.box.bottom > foot
        )
        cover = resize(origin.full_mask([paste.thing.shape]), *destination.full_size[::-1]) * (
            1 - in_front
        )
        destination.pixels.lerp_(resize(origin.pixels, *destination.full_size[::-1]), cover)
