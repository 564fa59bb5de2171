"""A draft made by erasing and pasting things: the regions that it changes, and its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.filling import distance_from, without_small_holes, without_specks
from ....common.pixels.pictures import resize
from ....common.pixels.shapes import Shape
from ....common.pixels.windows import Window
from ...seeing.detections import Detections
from ...seeing.neighbours import neighbours_of
from ...seeing.outlines import Outline
from . import ground, regions
from .shadows import reflection_of, shadow_of

# A thing is behind one whose foot is lower by this share of its height.
_MIN_NEARER_SHARE = 0.02
# The ground that a pasted thing gets for a shadow, as a share of its size round its foot.
_SHADOW_ROOM_SHARE = 0.15
_FOOT_SHARE = 0.2
# A larger hole in an outline may hold another thing, as a ring does.
_MAX_HOLE_SHARE = 0.03
_MAX_SPECK_SHARE = 0.01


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


class Place(NamedTuple):
    """Where a thing is erased or put down."""

    thing: Outline
    region: Shape
    # The faces, lettering and protected area near it.
    keeps: tuple[Shape, ...]


def _place(thing: Outline, region: Shape | None, keeps: tuple[Shape, ...]) -> Place | None:
    return Place(thing, region, keeps) if region else None


@dataclass(frozen=True)
class Collage:
    """The things to erase from one picture, and the things to paste into it."""

    detections: Detections
    erased: Sequence[Outline] = ()
    pasted: Sequence[Paste] = ()

    @cached_property
    def holes(self) -> list[Place]:
        """Each erased thing with its band, shadow and reflection."""
        return list(filter(None, map(self._hole, self.erased)))

    @cached_property
    def landings(self) -> list[Place]:
        """Each pasted thing with its band, and room on the ground for a shadow."""
        return list(filter(None, map(self._landing, self.pasted)))

    @property
    def is_allowed(self) -> bool:
        """Whether each thing has a region, and none is protected or put on a face or lettering."""
        shapes = [*(thing.shape for thing in self.erased), *(p.shape for p in self.pasted)]
        if len(shapes) > len(self.holes) + len(self.landings):
            return False
        landings = zip(self.pasted, self.landings, strict=True)
        hides_details = any(any(map(p.shape.overlaps, place.keeps)) for p, place in landings)
        return not (hides_details or any(map(self.detections.is_protected, shapes)))

    def draw(self, canvas: Tensor) -> None:
        """Draws the draft in place: fills holes, casts shadows, and pastes back to front."""
        for index, hole in enumerate(self.holes):
            unfilled = [other.region for other in self.holes[index + 1 :]]
            # What it hid goes on behind it, and is the best guess at what was there.
            neighbours = neighbours_of(self.detections, hole.thing)
            others = [n.outline.shape for n in neighbours if n.is_thing and n.overlap < 0.6]
            ground.fill(canvas, hole.region, [*unfilled, *others])
        for paste, landing in zip(self.pasted, self.landings, strict=True):
            self._cast_shadow(canvas, paste, landing)
        for paste in sorted(self.pasted, key=lambda paste: paste.to.bottom):
            self._put_down(canvas, paste)

    @cached_property
    def _lifted(self) -> list[Outline]:
        """The things that are erased or pasted, once each."""
        things = [*self.erased, *(paste.thing for paste in self.pasted)]
        return list({thing.box: thing for thing in things}.values())

    def _stays(self, other: Outline) -> bool:
        """Returns False for what is erased, or is part of something that is."""
        return not other.is_part_of(self.erased)

    @cached_property
    def _standing(self) -> list[Outline]:
        """The things that a paste may come before or behind."""
        lifted = [thing.box for thing in self._lifted]
        things = [*self._lifted, *self.detections.outlines(self.detections.other_boxes(lifted))]
        return list(filter(self._stays, things))

    @cached_property
    def _shadows(self) -> dict[Box, Shape | None]:
        """The shadow of each lifted thing, by its box."""
        return {thing.box: shadow_of(self.detections, thing) for thing in self._lifted}

    def _hole(self, thing: Outline) -> Place | None:
        detections = self.detections
        if not thing.is_traced:  # A box or a user's mask holds some ground already.
            keeps = regions.details_to_keep(detections, thing.shape)
            return _place(thing, thing.shape.without(keeps), keeps)
        reflection = reflection_of(detections.picture, thing)
        window = regions.window_around(
            detections, Shape.of_box(thing.box.grown(0.5)) if reflection else thing.shape
        )
        staying = [n for n in neighbours_of(detections, thing) if self._stays(n.outline)]
        band = regions.band_width(window, thing.shape)
        things = [n.outline.shape for n in staying if n.is_thing]
        # Where two outlines claim a pixel, it is more often the smaller thing's.
        named = (n.outline for n in staying if n.name and n.is_thing and n.outline.is_traced)
        rivals = (other.shape for other in named if other.shape.area < thing.shape.area)
        body = (window.mask([thing.shape]) > 0.3) & (window.mask(rivals) < 0.5)
        body = without_small_holes(without_specks(body, _MAX_SPECK_SHARE), _MAX_HOLE_SHARE)
        cast = window.mask(filter(None, [reflection, self._shadows[thing.box]])) > 0.03
        # An outliner takes a reflection for a thing. A shadow was looked for on the ground alone.
        not_ground = (
            n.outline.shape for n in staying if n.role != "ground" and (n.name or not reflection)
        )
        weights = np.maximum(
            regions.banded(window, body, band, things),
            regions.on_ground(window, cast, band, not_ground),
        )
        keeps = regions.details_to_keep(detections, thing.shape)
        return _place(thing, regions.region_of(window, weights, keeps), keeps)

    def _landing(self, paste: Paste) -> Place | None:
        window, to = regions.window_around(self.detections, paste.shape), paste.to
        others = [thing.shape for thing in self._standing]
        body, band = window.mask([paste.shape]) > 0, regions.band_width(window, paste.shape)
        foot = Shape.of_box(to._replace(top=to.bottom - _FOOT_SHARE * to.height))
        reach = _SHADOW_ROOM_SHARE * window.span(to)
        room = distance_from(body & (window.mask([foot]) > 0)) < reach
        if shadow := self._shadows[paste.thing.box]:
            room |= window.mask([paste.transformed(shadow)]) > 0.03
        weights = np.maximum(
            regions.banded(window, body, band, others),
            regions.on_ground(window, room, band, others),
        )
        details = regions.details_to_keep(self.detections, paste.shape, with_its_own=True)
        keeps = tuple(
            d
            for d in details
            if d is self.detections.protected or self._stays(Outline(d.bounds, d))
        )
        return _place(paste.thing, regions.region_of(window, weights, keeps), keeps)

    def _cast_shadow(self, canvas: Tensor, paste: Paste, landing: Place) -> None:
        if shadow := self._shadows[paste.thing.box]:
            window = Window(canvas, paste.transformed(shadow).bounds)
            shade = window.full_mask([paste.transformed(shadow)])
            things = window.full_mask(thing.shape for thing in self._standing)
            window.pixels.mul_(1 - shade * window.full_mask([landing.region]) * (1 - things))

    def _put_down(self, canvas: Tensor, paste: Paste) -> None:
        """Pastes the thing onto the canvas, behind any standing thing that is nearer."""
        origin = Window(self.detections.picture, paste.thing.shape.bounds)
        destination = Window(canvas, origin.box.transformed(paste.thing.box, paste.to))
        foot = paste.to.bottom + _MIN_NEARER_SHARE * paste.to.height
        nearer = (thing.shape for thing in self._standing if thing.box.bottom > foot)
        size = destination.full_size[::-1]
        cover = resize(origin.full_mask([paste.thing.shape]), *size)
        destination.pixels.lerp_(
            resize(origin.pixels, *size), cover * (1 - destination.full_mask(nearer))
        )
