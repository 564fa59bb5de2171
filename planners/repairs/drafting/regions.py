"""Strict masks: a thing and a narrow band, and beyond that only ground. Faces and lettering stay."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ....common.pixels.filling import distance_from, feathered
from ....common.pixels.shapes import Mask, Shape
from ....common.pixels.windows import Window
from ...seeing.detections import Detections
from ...seeing.outlines import Outline

_WORKING_SIDE_PX = 384
# The band covers what an outline has missed. It is this share of the frame, but for a small thing.
_BAND_FRAME_SHARE = 0.016
_MAX_BAND_THING_SHARE = 0.2
_MIN_BAND_PX = 2.0
# On another thing, the band has only this share of its width.
_BAND_SHARE_ON_THINGS = 0.6
# The outer part of the band is the seam.
_SEAM_SHARE = 0.4
# The share of a person's height in which their face is likely to be.
_HEAD_SHARE = 0.35
# With less of it than this outside a thing, a detail is the thing's own.
_MIN_APART_SHARE = 0.4
_DETAILS = "face", "text"


def window_around(detections: Detections, shape: Shape) -> Window:
    return Window(detections.picture, shape.bounds.grown(0.5, 0.03), _WORKING_SIDE_PX)


def band_width(window: Window, shape: Shape) -> float:
    """Returns the width of the band round a thing, in the window's small pixels."""
    frame_side = max(window.size[0] / window.box.width, window.size[1] / window.box.height)
    width = min(_BAND_FRAME_SHARE * frame_side, _MAX_BAND_THING_SHARE * window.span(shape.bounds))
    return max(_MIN_BAND_PX, width)


def banded(window: Window, core: Mask, width: float, others: Iterable[Shape]) -> Mask:
    """Returns the core with a band of that width round it, which is narrower on other things."""
    wide, narrow = (
        feathered(core, _SEAM_SHARE * reach, (1 - _SEAM_SHARE) * reach)
        for reach in (width, _BAND_SHARE_ON_THINGS * width)
    )
    return np.where(window.mask(others) > 0.05, narrow, wide)


def on_ground(window: Window, core: Mask, width: float, others: Iterable[Shape]) -> Mask:
    """Returns the core with a band of that width round it, as far as they lie on no other thing."""
    free = np.clip(distance_from(window.mask(others) > 0.05) / 2, 0, 1)
    return np.asarray(feathered(core, width, width / 2) * free)


def details_to_keep(
    detections: Detections,
    thing: Shape,
    kinds: Sequence[str] = _DETAILS,
    with_its_own: bool = False,
) -> tuple[Shape, ...]:
    """Returns the faces and lettering near a thing, and what is protected.

    One that the thing is part of, as eyes are of a face, is the fault, and is left out. So are the
    thing's own, unless `with_its_own`.
    """

    def is_kept(detail: Outline) -> bool:
        rest = detail.shape.without([thing])
        is_its_own = not rest or rest.area < _MIN_APART_SHARE * detail.shape.area
        return thing.bounds.share_in(detail.box) < 0.7 and (with_its_own or not is_its_own)

    found = detections.find(kinds) if detections.can_outline else {}
    near = thing.bounds.grown(0.5, 0.03)
    boxes = [box for kind in kinds for box in found.get(kind, ()) if box.intersection_area(near)]
    details = [detail.shape for detail in detections.outlines(boxes) if is_kept(detail)]
    if detections.can_outline and "face" not in found:
        details += _heads_near(detections, thing)
    return (*details, *filter(None, [detections.protected]))


def _heads_near(detections: Detections, thing: Shape) -> Iterator[Shape]:
    """Yields the tops of other people without the thing, for a locator that knows no faces."""
    people = detections.everything.get("person", ())
    near = [box for box in people if box.intersection_area(thing.bounds.grown(0, 0.03))]
    for person in detections.outlines(near):
        top = person.box._replace(bottom=person.box.top + _HEAD_SHARE * person.box.height)
        head = person.shape.within(Shape.of_box(top)) if person.is_traced else None
        if head and (rest := head.without([thing])) and rest.area > _MIN_APART_SHARE * head.area:
            yield rest


def region_of(window: Window, weights: Mask, keeps: Sequence[Shape]) -> Shape | None:
    """Returns the weights as a strict mask without what is kept, or None if nothing is left."""
    return window.shape(np.where(distance_from(window.mask(keeps) > 0) < 1.5, 0, weights))
