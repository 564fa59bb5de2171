"""What a thing casts on its ground: a shadow, and on water or polish a reflection."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.filling import averaged, distance_from, spread, touching
from ....common.pixels.shapes import Shape
from ....common.pixels.windows import Window
from ...seeing.outlines import Outline

_SIZE = 128
# As shares of the thing's size: how far a shadow is looked for all round it, and from its foot.
_HALO, _CAST = 0.12, 0.3
# The share of the thing's height that is its foot.
_FOOT = 0.3
# A ground that has lost this share of its light is in shade.
_LEAST_SHADE = 0.1
# How well what is under a thing must follow the thing upside down, and how strongly.
_LEAST_LIKENESS, _LEAST_STRENGTH = 0.6, 0.15


def shadow_of(picture: Tensor, thing: Outline, others: Sequence[Outline]) -> Shape | None:
    """Its weights are the share of light that the shadow takes."""
    window = Window(picture, thing.box.grown(0.7), _SIZE)
    own, rest = window.mask([thing.shape]) > 0.3, window.mask(o.shape for o in others) > 0.3
    box, span = thing.box, window.span(thing.box)
    foot = Shape.of_box(box._replace(top=box.bottom - _FOOT * box.height))
    distance = distance_from(own)
    reach = np.minimum(distance / _HALO, distance_from(own & (window.mask([foot]) > 0)) / _CAST)
    near = (reach < span) & (distance < distance_from(rest))
    light = averaged(window.small.mean(-1, keepdims=True), 3, 3)
    ground = spread(light, ~near & ~rest, sideways=8)
    shade = (1 - (light + 0.02) / (ground + 0.02))[..., 0]
    dark = touching(near & ~own & (shade > _LEAST_SHADE), distance < 3)
    fading = np.clip(3 * (1 - reach / span), 0, 1)
    return window.shape(averaged((shade * dark * fading).astype(np.float32), 3, 3))


def reflection_of(picture: Tensor, thing: Outline) -> Shape | None:
    bounds = thing.shape.bounds
    depth = min(bounds.height, 1 - bounds.bottom)
    if depth < bounds.height / 4:
        return None
    wide = bounds.grown(0.3)
    window = Window(
        picture, Box(wide.left, bounds.bottom - depth, wide.right, bounds.bottom + depth), _SIZE
    )
    own = window.mask([thing.shape]) > 0.5
    mirrored = own[::-1] & ~own
    if not mirrored.any():
        return None
    contrast = window.small - spread(window.small, distance_from(own | mirrored) > 2, sideways=8)
    contrast = averaged(contrast, 3, 3)
    below, above = contrast[mirrored].ravel(), contrast[::-1][mirrored].ravel()
    agreement, sizes = below @ above, (np.linalg.norm(below), np.linalg.norm(above))
    is_alike = agreement > _LEAST_LIKENESS * np.prod(sizes)
    is_strong = agreement > _LEAST_STRENGTH * above @ above
    return window.shape(mirrored) if is_alike and is_strong else None
