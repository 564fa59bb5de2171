"""Soft masks that are small to keep, and can be drawn over any part of a picture at any size."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from .boxes import FRAME, Box

# (height, width), from 0 to 1 or boolean.
Mask = NDArray[Any]
# Width and height.
Size = tuple[int, int]
# Shapes are compared on this many pixels each way.
_COMPARISON_SIZE = 128, 128
_MAX_WORKING_SIDE_PX = 768


@dataclass(frozen=True, eq=False)
class Shape:
    """A soft mask, stored as its bounding box and the weights inside that box."""

    bounds: Box
    # Greyscale, stretched over the bounds.
    weights: Image.Image

    @classmethod
    def of_box(cls, box: Box) -> "Shape":
        return cls(box, Image.new("L", (1, 1), 255))

    @classmethod
    def of_mask(cls, mask: Mask, covering: Box = FRAME) -> "Shape | None":
        """Returns the shape of a mask that spans the box `covering`, or None if it is empty."""
        weights = Image.fromarray((np.clip(mask, 0, 1) * 255).round().astype(np.uint8))
        if not (nonzero_box := weights.getbbox()):
            return None
        bounds = Box(*nonzero_box).transformed(Box(0, 0, *weights.size), covering)
        return cls(bounds, weights.crop(nonzero_box))

    @property
    def area(self) -> float:
        return self.bounds.area * float(np.asarray(self.weights).mean()) / 255

    @property
    def key(self) -> tuple[Box, bytes]:
        """A cache key for its bounds and weights."""
        return self.bounds, hashlib.sha256(self.weights.tobytes()).digest()

    @property
    def core(self) -> "Shape":
        """The shape without its soft edge."""
        return Shape(self.bounds, self.weights.point(lambda weight: 255 if weight == 255 else 0))

    def transformed(self, start: Box, end: Box) -> "Shape":
        """Returns the shape under the move and scaling that turn `start` into `end`."""
        return Shape(self.bounds.transformed(start, end), self.weights)

    def rasterise(self, window: Box, size: Size) -> Mask:
        """Returns the shape drawn as a mask of that size, which spans the window."""
        extent = window.transformed(self.bounds, Box(0, 0, *self.weights.size))
        drawn = self.weights.transform(
            size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR
        )
        return np.asarray(drawn, np.float32) / 255

    def without(self, others: Sequence["Shape"]) -> "Shape | None":
        """Returns what is left when the others are cut out of it, or None if nothing is."""
        return self._times(1 - union(others, self.bounds, self._working_size)) if others else self

    def within(self, other: "Shape") -> "Shape | None":
        """Returns the part of it that lies in the other, or None if none does."""
        return self._times(other.rasterise(self.bounds, self._working_size))

    @property
    def _working_size(self) -> Size:
        width, height = np.clip(self.weights.size, _COMPARISON_SIZE, _MAX_WORKING_SIDE_PX).tolist()
        return width, height

    def _times(self, mask: Mask) -> "Shape | None":
        return Shape.of_mask(self.rasterise(self.bounds, self._working_size) * mask, self.bounds)

    def overlaps(self, other: "Shape") -> bool:
        mask, other_mask = (
            shape.rasterise(self.bounds, _COMPARISON_SIZE) for shape in (self, other)
        )
        return bool(np.minimum(mask, other_mask).any())


def union(shapes: Iterable[Shape], window: Box, size: Size) -> Mask:
    """Returns the shapes drawn as one mask of that size, which spans the window."""
    mask = np.zeros(size[::-1], np.float32)
    for shape in shapes:
        if shape.bounds.intersection_area(window):
            np.maximum(mask, shape.rasterise(window, size), out=mask)
    return mask


def frame_mask(shapes: Iterable[Shape], height: int, width: int) -> Tensor:
    """Returns the union of the shapes as a ComfyUI MASK, (1, height, width)."""
    return torch.from_numpy(union(shapes, FRAME, (width, height)))[None]
