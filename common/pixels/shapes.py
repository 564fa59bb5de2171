"""Soft masks that are small to keep, and can be drawn over any part of a picture at any size."""

import hashlib
from collections.abc import Iterable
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
_COARSE = 128, 128


@dataclass(frozen=True, eq=False)
class Shape:
    bounds: Box
    # Greyscale, stretched over the bounds.
    weights: Image.Image

    @classmethod
    def of_box(cls, box: Box) -> "Shape":
        return cls(box, Image.new("L", (1, 1), 255))

    @classmethod
    def of_mask(cls, mask: Mask, covering: Box = FRAME) -> "Shape | None":
        """None for an empty one."""
        weights = Image.fromarray((np.clip(mask, 0, 1) * 255).round().astype(np.uint8))
        if not (used := weights.getbbox()):
            return None
        bounds = Box(*used).transformed(Box(0, 0, *weights.size), covering)
        return cls(bounds, weights.crop(used))

    @property
    def area(self) -> float:
        return self.bounds.area * float(np.asarray(self.weights).mean()) / 255

    @property
    def key(self) -> tuple[Box, bytes]:
        return self.bounds, hashlib.sha256(self.weights.tobytes()).digest()

    @property
    def core(self) -> "Shape":
        """Without its soft edge."""
        return Shape(self.bounds, self.weights.point(lambda weight: 255 if weight == 255 else 0))

    def transformed(self, start: Box, end: Box) -> "Shape":
        return Shape(self.bounds.transformed(start, end), self.weights)

    def over(self, window: Box, size: Size) -> Mask:
        extent = window.transformed(self.bounds, Box(0, 0, *self.weights.size))
        drawn = self.weights.transform(
            size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR
        )
        return np.asarray(drawn, np.float32) / 255

    def without(self, others: Iterable["Shape"]) -> "Shape | None":
        rest = self.over(self.bounds, _COARSE) * (1 - union(others, self.bounds, _COARSE))
        return Shape.of_mask(rest, self.bounds)

    def meets(self, other: "Shape") -> bool:
        own, others = (shape.over(self.bounds, _COARSE) for shape in (self, other))
        return bool(np.minimum(own, others).any())


def union(shapes: Iterable[Shape], window: Box, size: Size) -> Mask:
    mask = np.zeros(size[::-1], np.float32)
    for shape in shapes:
        if shape.bounds.intersection_area(window):
            np.maximum(mask, shape.over(window, size), out=mask)
    return mask


def frame_mask(shapes: Iterable[Shape], height: int, width: int) -> Tensor:
    """As ComfyUI has masks."""
    return torch.from_numpy(union(shapes, FRAME, (width, height)))[None]
