"""Reads shapes wherever they lie: on a crop, in a picture that isn't square, or off the grid."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .scenes import COLOURS, SHAPES, Thing, stencil

Box = tuple[float, float, float, float]
_SIDE = 24
# Of the way from white to black, in any channel.
_DRAWN = 0.4
# Shared with the likest outline. Below this it is a smear, or a piece of a neighbour.
_LEAST_LIKENESS = 0.72
_FEWEST_PIXELS = 30


class Loose(dict[int, Thing]):
    """Things by number, as on the grid, each with a box of its own."""

    def __init__(self, found: dict[Box, Thing]) -> None:
        super().__init__(enumerate(found.values()))
        self.boxes = list(found)


def _filling_a_square(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    picture = Image.fromarray(mask.astype(np.uint8) * 255)
    return np.asarray(picture.crop(picture.getbbox()).resize((_SIDE, _SIDE))) > 127


@cache
def _outline(shape: str) -> NDArray[np.bool_]:
    return _filling_a_square(stencil(shape, 96, 41)[..., 0].numpy() > 0.5)


def _shape_of(mask: NDArray[np.bool_]) -> str | None:
    own = _filling_a_square(mask)
    likeness = {s: (own & _outline(s)).sum() / (own | _outline(s)).sum() for s in SHAPES}
    best = max(SHAPES, key=likeness.__getitem__)
    is_squat = max(mask.shape) < 1.5 * min(mask.shape)
    return best if is_squat and likeness[best] > _LEAST_LIKENESS else None


def read_loose(image: Image.Image) -> Loose:
    from scipy import ndimage

    pixels = np.asarray(image.convert("RGB")) / 255
    labels, _ = ndimage.label(pixels.min(-1) < 1 - _DRAWN)
    found = {}
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        mask = labels[rows, columns] == number
        if mask.sum() >= _FEWEST_PIXELS and (shape := _shape_of(mask)):
            seen = np.median(pixels[rows, columns][mask], 0)
            colour = min(COLOURS, key=lambda name: np.abs(seen - COLOURS[name]).sum())
            left, right = (columns.start - 1) / image.width, (columns.stop + 1) / image.width
            top, bottom = (rows.start - 1) / image.height, (rows.stop + 1) / image.height
            found[left, top, right, bottom] = Thing(colour, shape)
    return Loose(found)
