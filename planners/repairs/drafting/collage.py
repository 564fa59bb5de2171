"""A draft as things erased and things pasted: what it changes, and the pixels."""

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

_SIZE = 320
# As shares of a thing's size: what its outline may have missed, and the margin and seam of a region.
_FRINGE, _MARGIN, _SEAM = 0.035, 0.05, 0.1
# A thing is behind one whose foot is lower by this share of its height.
_NEARER = 0.02


@dataclass(frozen=True)
class Paste:
    thing: Outline
    # Where its box goes.
    to: Box

    def transformed(self, shape: Shape) -> Shape:
        return shape.transformed(self.thing.box, self.to)

    @property
    def shape(self) -> Shape:
        return self.transformed(self.thing.shape)


def _around(sight: Detections, bounds: Box) -> Window:
    return Window(sight.picture, bounds.grown(0.5, 0.01), _SIZE)


def _solid(window: Window, things: Sequence[Outline]) -> Mask:
    """With the soft edges of their pixels."""
    return np.asarray(window.mask(thing.shape for thing in things) > 0.05)


def region_around(sight: Detections, core: Shape, spared: Sequence[Outline] = ()) -> Shape:
    """The core, with a margin and a seam that keep off other things and what is protected."""
    window = _around(sight, core.bounds)
    inside, span = window.mask([core]) > 0, window.span(core.bounds)
    weights = feathered(inside, max(2, _SEAM * span), max(1, _MARGIN * span))
    weights[_solid(window, spared) & ~inside] = 0
    if sight.protected:
        weights[window.mask([sight.protected]) > 0] = 0
    return window.shape(weights) or core


@dataclass(frozen=True)
class Collage:
    sight: Detections
    erased: Sequence[Outline] = ()
    pasted: Sequence[Paste] = ()

    @cached_property
    def _lifted(self) -> list[Outline]:
        every = [*self.erased, *(paste.thing for paste in self.pasted)]
        return list({thing.box: thing for thing in every}.values())

    @cached_property
    def _things(self) -> list[Outline]:
        beside = self.sight.beside([thing.box for thing in self._lifted])
        return [*self._lifted, *self.sight.outlines(beside)]

    @cached_property
    def standing(self) -> list[Outline]:
        gone = {thing.box for thing in self.erased}
        return [thing for thing in self._things if thing.box not in gone]

    @cached_property
    def _shadows(self) -> dict[Box, Shape | None]:
        def shadow(thing: Outline) -> Shape | None:
            others = [other for other in self._things if other is not thing]
            return shadow_of(self.sight.picture, thing, others)

        return {thing.box: shadow(thing) for thing in self._lifted}

    def _hole(self, thing: Outline) -> Shape | None:
        reflection = reflection_of(self.sight.picture, thing) if thing.is_traced else None
        window = _around(self.sight, thing.box.grown(0.5) if reflection else thing.box)
        own = window.mask(filter(None, [thing.shape, reflection])) > 0.1
        shade = window.mask(filter(None, [self._shadows[thing.box]])) > 0.03
        fringe = max(1.5, _FRINGE * window.span(thing.box)) if thing.is_traced else 0
        weights = feathered(without_holes(own | shade), max(1, fringe / 2), fringe)
        # Where two boxes overlap, there is no telling whose the pixels are.
        is_own = window.mask([thing.shape]) > 0.5 if thing.is_traced else own
        weights[_solid(window, self.standing) & ~is_own] = 0
        return window.shape(weights)

    @cached_property
    def holes(self) -> list[Shape]:
        return list(filter(None, map(self._hole, self.erased)))

    def _footprint(self, paste: Paste) -> Shape:
        shadow = self._shadows[paste.thing.box]
        shapes = [paste.shape, *([paste.transformed(shadow)] if shadow else [])]
        window = _around(self.sight, paste.to)
        return window.shape(distance_from(window.mask(shapes) > 0) < 2) or paste.shape

    @cached_property
    def footprints(self) -> list[Shape]:
        return list(map(self._footprint, self.pasted))

    @property
    def is_allowed(self) -> bool:
        return not any(map(self.sight.is_protected, [*self.holes, *self.footprints]))

    def patches(self, cores: Sequence[Shape], words: str, strength: float) -> tuple[Patch, ...]:
        is_ground = all(core in self.holes for core in cores)
        regions = (region_around(self.sight, core, self.standing) for core in cores)
        return tuple(Patch(region, "painter", words, strength, is_ground) for region in regions)

    def draw(self, canvas: Tensor) -> None:
        for place, hole in enumerate(self.holes):
            unfilled = self.holes[place + 1 :]
            ground.fill(canvas, hole, [*unfilled, *(thing.shape for thing in self.standing)])
        for paste in self.pasted:
            self._cast_shadow(canvas, paste)
        for paste in sorted(self.pasted, key=lambda own: own.to.bottom):
            self._put_down(canvas, paste)

    def _cast_shadow(self, canvas: Tensor, paste: Paste) -> None:
        if shadow := self._shadows[paste.thing.box]:
            window = Window(canvas, paste.transformed(shadow).bounds)
            things = window.full_mask(thing.shape for thing in self.standing)
            window.pixels.mul_(1 - window.full_mask([paste.transformed(shadow)]) * (1 - things))

    def _put_down(self, canvas: Tensor, paste: Paste) -> None:
        there = Window(self.sight.picture, paste.thing.shape.bounds)
        here = Window(canvas, there.box.transformed(paste.thing.box, paste.to))
        foot = paste.to.bottom + _NEARER * paste.to.height
        in_front = here.full_mask(own.shape for own in self.standing if own.box.bottom > foot)
        cover = resize(there.full_mask([paste.thing.shape]), *here.full_size[::-1]) * (1 - in_front)
        here.pixels.lerp_(resize(there.pixels, *here.full_size[::-1]), cover)
