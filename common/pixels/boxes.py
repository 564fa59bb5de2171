"""Bounding boxes and their geometry."""

from collections.abc import Iterable, Sequence
from math import ceil, floor
from typing import NamedTuple

from PIL import Image

_ROUNDING_PX = 1e-6
# A box with more than this share of its area inside another may be a member of that group.
_MIN_MEMBER_SHARE = 0.85
# Between a group's box and the box around its members.
_MIN_GROUP_IOU = 0.7


class Box(NamedTuple):
    """A rectangle, in shares of the image's width and height. `x` and `y` are its centre."""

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
        """Returns the box cut to the frame."""
        return Box(*(min(max(edge, 0.0), 1.0) for edge in self))

    def grown(self, share: float, min_margin: float = 0.0) -> "Box":
        """Returns the box padded on each side by a share of its size, and cut to the frame.

        The padding is at least `min_margin`, which is a share of the image.
        """
        across, down = max(share * self.width, min_margin), max(share * self.height, min_margin)
        return Box(
            self.left - across, self.top - down, self.right + across, self.bottom + down
        ).clipped()

    def shifted(self, across: float, down: float) -> "Box":
        return Box(self.left + across, self.top + down, self.right + across, self.bottom + down)

    def transformed(self, start: "Box", end: "Box") -> "Box":
        """Returns the box under the move and scaling that turn `start` into `end`."""
        scale_x, scale_y = end.width / start.width, end.height / start.height
        left = end.left + (self.left - start.left) * scale_x
        top = end.top + (self.top - start.top) * scale_y
        return Box(left, top, left + self.width * scale_x, top + self.height * scale_y)

    def share_in(self, other: "Box") -> float:
        """Returns the share of this box's area that lies inside the other."""
        return self.intersection_area(other) / self.area if self.area else 0.0

    def iou(self, other: "Box") -> float:
        shared = self.intersection_area(other)
        return shared / (self.area + other.area - shared) if shared else 0.0

    def intersection_area(self, other: "Box") -> float:
        top_left = max(self.left, other.left), max(self.top, other.top)
        return Box(*top_left, min(self.right, other.right), min(self.bottom, other.bottom)).area

    def pixels(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Returns the left, top, right and bottom of the pixels that it touches: at least one."""
        left = min(floor(self.left * width + _ROUNDING_PX), width - 1)
        top = min(floor(self.top * height + _ROUNDING_PX), height - 1)
        right = ceil(self.right * width - _ROUNDING_PX)
        bottom = ceil(self.bottom * height - _ROUNDING_PX)
        return left, top, max(right, left + 1), max(bottom, top + 1)

    def crop(self, image: Image.Image) -> Image.Image:
        return image.crop(self.pixels(*image.size))


Boxes = tuple[Box, ...]
FRAME = Box(0, 0, 1, 1)


def enclosing_box(boxes: Iterable[Box]) -> Box:
    """Returns the smallest box that holds all the boxes."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def without_groups(boxes: Sequence[Box]) -> Boxes:
    """Returns the boxes without those that only enclose a group of the others.

    A box that holds just one other stays, since it may be a dog behind a dog.
    """

    def is_group(box: Box) -> bool:
        members = [
            other for other in boxes if other != box and other.share_in(box) > _MIN_MEMBER_SHARE
        ]
        return len(members) > 1 and enclosing_box(members).iou(box) > _MIN_GROUP_IOU

    return tuple(box for box in boxes if not is_group(box))
