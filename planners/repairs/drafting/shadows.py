"""Finds what a thing casts on its ground: a shadow, and on water or polish a reflection."""

import numpy as np
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.filling import (
    box_blur,
    components_touching,
    distance_from,
    fill_from_nearest,
)
from ....common.pixels.shapes import Shape
from ....common.pixels.windows import Window
from ...seeing.detections import Detections
from ...seeing.neighbours import neighbours_of, shade_of
from ...seeing.outlines import Outline

_WORKING_SIDE_PX = 128
# How far a shadow is looked for all round the thing, as a share of its size.
_HALO_REACH_SHARE = 0.12
# How far it is looked for from the thing's foot, likewise.
_CAST_REACH_SHARE = 0.3
# The share of the thing's height that is its foot.
_FOOT_SHARE = 0.3
# A ground that has lost this share of its light is in shade.
_MIN_SHADE_SHARE = 0.1
# A box that holds more of the thing than this holds its shadow too.
_MAX_BOX_OVERLAP = 0.5
# How well what is under a thing must correlate with the thing upside down.
_MIN_REFLECTION_CORRELATION = 0.6
# The share of the thing's contrast that its reflection must have.
_MIN_REFLECTION_STRENGTH = 0.15


def shadow_of(detections: Detections, thing: Outline) -> Shape | None:
    """Returns the thing's shadow, weighted by the share of light that it takes, or None.

    A shadow lies on the ground and has the ground's hue, so a dark neighbour is none.
    """
    window = Window(detections.picture, thing.box.grown(0.7), _WORKING_SIDE_PX)
    body = window.mask([thing.shape]) > 0.3
    others = [n for n in neighbours_of(detections, thing) if n.role != "ground"]
    neighbours = window.mask(n.outline.shape for n in others) > 0.3
    # An outline misses a thing's dark parts first, so none of its box is safe.
    boxes = (Shape.of_box(n.outline.box) for n in others if n.name and n.overlap < _MAX_BOX_OVERLAP)
    box, span = thing.box, window.span(thing.box)
    foot = Shape.of_box(box._replace(top=box.bottom - _FOOT_SHARE * box.height))
    distance = distance_from(body)
    foot_distance = distance_from(body & (window.mask([foot]) > 0))
    # Light comes from above, so little that is dark round a thing's top is its shadow.
    is_low = window.mask([Shape.of_box(window.box._replace(top=box.y))]) > 0
    halo_share = np.where(is_low, _HALO_REACH_SHARE, _HALO_REACH_SHARE / 4)
    reach = np.minimum(distance / halo_share, foot_distance / _CAST_REACH_SHARE)
    near = (reach < span) & (distance < distance_from(neighbours)) & (window.mask(boxes) == 0)
    shade = np.nan_to_num(shade_of(window.small, ~near & ~neighbours))
    dark = components_touching(near & ~body & (shade > _MIN_SHADE_SHARE), distance < 4)
    fading = np.clip(3 * (1 - reach / span), 0, 1)
    return window.shape(box_blur((shade * dark * fading).astype(np.float32), 3, 3))


def reflection_of(picture: Tensor, thing: Outline) -> Shape | None:
    """Returns the thing's mirror image below it, or None if the ground shows no reflection."""
    bounds = thing.shape.bounds
    depth = min(bounds.height, 1 - bounds.bottom)
    if depth < bounds.height / 4:
        return None
    wide = bounds.grown(0.3)
    window = Window(
        picture,
        Box(wide.left, bounds.bottom - depth, wide.right, bounds.bottom + depth),
        _WORKING_SIDE_PX,
    )
    body = window.mask([thing.shape]) > 0.5
    mirrored = body[::-1] & ~body
    if not mirrored.any():
        return None
    contrast = window.small - fill_from_nearest(
        window.small, distance_from(body | mirrored) > 2, sideways=8
    )
    contrast = box_blur(contrast, 3, 3)
    below, above = contrast[mirrored].ravel(), contrast[::-1][mirrored].ravel()
    agreement, norms = below @ above, (np.linalg.norm(below), np.linalg.norm(above))
    is_alike = agreement > _MIN_REFLECTION_CORRELATION * np.prod(norms)
    is_strong = agreement > _MIN_REFLECTION_STRENGTH * above @ above
    return window.shape(mirrored) if is_alike and is_strong else None
