"""A rectangle of a picture, as full-size pixels to change and a small copy to analyse."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .boxes import Box
from .pictures import resize
from .shapes import Mask, Shape, Size, union


class Window:
    """A view of one box of a picture, with a small copy at most `longest` pixels a side."""

    def __init__(self, picture: Tensor, box: Box, longest: int = 256) -> None:
        self.picture, (_, height, width, _) = picture, picture.shape
        left, top, right, bottom = box.clipped().pixels(width, height)
        self.box = Box(left / width, top / height, right / width, bottom / height)
        # A view, so that what is written here is written in the picture.
        self.pixels = picture[:, top:bottom, left:right, :3]
        self.full_size: Size = right - left, bottom - top
        scale = min(1.0, longest / max(self.full_size))
        self.size: Size = (
            max(1, round((right - left) * scale)),
            max(1, round((bottom - top) * scale)),
        )

    @cached_property
    def small(self) -> Mask:
        """The small copy, (height, width, 3)."""
        return self.shrunk(self.pixels)

    def shrunk(self, pixels: Tensor) -> Mask:
        """Returns the pixels as an array of the small copy's size."""
        return np.array(resize(pixels, *self.size[::-1])[0].float().cpu().numpy())

    def enlarged(self, small: Mask) -> Tensor:
        """Returns a small mask or picture at full size, to combine with `pixels`."""
        planes = torch.from_numpy(np.atleast_3d(small).astype(np.float32)).movedim(-1, 0)[None]
        full = functional.interpolate(planes, self.full_size[::-1], mode="bilinear")
        return full.movedim(1, -1).to(self.pixels)

    def mask(self, shapes: Iterable[Shape]) -> Mask:
        """Returns the union of the shapes, at the small copy's size."""
        return union(shapes, self.box, self.size)

    def full_mask(self, shapes: Iterable[Shape]) -> Tensor:
        """Returns the union of the shapes at full size, (1, height, width, 1)."""
        mask = union(shapes, self.box, self.full_size)
        return torch.from_numpy(mask)[None, ..., None].to(self.pixels)

    def shape(self, mask: Mask) -> Shape | None:
        """Returns a mask of this window as a shape in the picture, or None if it is empty."""
        return Shape.of_mask(mask, self.box)

    def span(self, box: Box) -> float:
        """Returns the side, in the small copy's pixels, of a square as large as the box."""
        return float(np.sqrt(box.area / self.box.area * self.size[0] * self.size[1]))
