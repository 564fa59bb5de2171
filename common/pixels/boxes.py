"""Where things are."""

from collections.abc import Iterable, Sequence
from math import ceil, floor
from typing import NamedTuple

import torch
from PIL import Image
from torchvision import ops

_ROUNDING = 1e-6
_DUPLICATE_IOU = 0.6
_WITHIN, _HUGS = 0.85, 0.7


class Box(NamedTuple):
    """In shares of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(0.0, self.width) * max(0.0, self.height)

    def clipped(self) -> "Box":
        return Box(*(min(max(edge, 0.0), 1.0) for edge in self))

    def grown(self, share: float, least: float = 0.0) -> "Box":
        """By a share of its own size on each side, or by `least` of the image if that is more."""
        across, down = max(share * self.width, least), max(share * self.height, least)
        return Box(
            self.left - across, self.top - down, self.right + across, self.bottom + down
        ).clipped()

    def shifted(self, across: float, down: float) -> "Box":
        return Box(self.left + across, self.top + down, self.right + across, self.bottom + down)

    def transformed(self, start: "Box", end: "Box") -> "Box":
        """Where it ends up if it is moved and scaled as `start` is to become `end`."""
        wider, taller = end.width / start.width, end.height / start.height
        left = end.left + (self.left - start.left) * wider
        top = end.top + (self.top - start.top) * taller
        return Box(left, top, left + self.width * wider, top + self.height * taller)

    def share_in(self, other: "Box") -> float:
        """How much of it lies in the other."""
        return self.intersection_area(other) / self.area if self.area else 0.0

    def iou(self, other: "Box") -> float:
        """Intersection over union."""
        shared = self.intersection_area(other)
        return shared / (self.area + other.area - shared) if shared else 0.0

    def intersection_area(self, other: "Box") -> float:
        """The area of their overlap."""
        near = max(self.left, other.left), max(self.top, other.top)
        return Box(*near, min(self.right, other.right), min(self.bottom, other.bottom)).area

    def pixels(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Those that it touches, and at least one."""
        left = min(floor(self.left * width + _ROUNDING), width - 1)
        top = min(floor(self.top * height + _ROUNDING), height - 1)
        right, bottom = ceil(self.right * width - _ROUNDING), ceil(self.bottom * height - _ROUNDING)
        return left, top, max(right, left + 1), max(bottom, top + 1)

    def crop(self, image: Image.Image) -> Image.Image:
        return image.crop(self.pixels(*image.size))


Boxes = tuple[Box, ...]
FRAME = Box(0, 0, 1, 1)


def around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def nms(best_first: Iterable[Box]) -> list[Box]:
    """Returns the boxes without those that are only another guess at a better one."""
    boxes = [box for box in best_first if box.area > 0]
    corners = torch.tensor(boxes, dtype=torch.float64).view(-1, 4)
    kept = ops.nms(corners, -torch.arange(len(boxes), dtype=torch.float64), _DUPLICATE_IOU)
    return [boxes[index] for index in kept.tolist()]


def without_groups(boxes: Sequence[Box]) -> Boxes:
    """A box that hugs several others is their group. One inside another is a dog before a dog."""

    def is_group(box: Box) -> bool:
        within = [other for other in boxes if other != box and other.share_in(box) > _WITHIN]
        return len(within) > 1 and around(within).iou(box) > _HUGS

    return tuple(box for box in boxes if not is_group(box))
