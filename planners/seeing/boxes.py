"""Where things are, and what a locator is."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor
from typing import NamedTuple, Protocol, runtime_checkable

from PIL import Image

from ...common.job import Job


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
    def area(self) -> float:
        return max(0.0, self.right - self.left) * max(0.0, self.bottom - self.top)

    def clipped(self) -> "Box":
        return Box(*(min(max(edge, 0.0), 1.0) for edge in self))

    def grown(self, share: float, least: float = 0.0) -> "Box":
        """By a share of its own size on each side, or by `least` of the image if that is more."""
        across = max(share * (self.right - self.left), least)
        down = max(share * (self.bottom - self.top), least)
        return Box(
            self.left - across, self.top - down, self.right + across, self.bottom + down
        ).clipped()

    def shared_with(self, other: "Box") -> float:
        """The area of their overlap."""
        near = max(self.left, other.left), max(self.top, other.top)
        return Box(*near, min(self.right, other.right), min(self.bottom, other.bottom)).area

    def pixels(self, width: int, height: int) -> tuple[int, int, int, int]:
        left, top = (
            min(floor(self.left * width), width - 1),
            min(floor(self.top * height), height - 1),
        )
        return (
            left,
            top,
            max(ceil(self.right * width), left + 1),
            max(ceil(self.bottom * height), top + 1),
        )

    def crop(self, image: Image.Image) -> Image.Image:
        return image.crop(self.pixels(*image.size))


Boxes = tuple[Box, ...]


def around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def distinct(best_first: Iterable[Box]) -> list[Box]:
    """Without the boxes that are only another guess at a better one."""
    kept: list[Box] = []
    for box in best_first:
        overlaps = (box.shared_with(k) / (box.area + k.area - box.shared_with(k)) for k in kept)
        if box.area > 0 and all(overlap < 0.6 for overlap in overlaps):
            kept.append(box)
    return kept


@runtime_checkable
class Locator(Protocol):
    def locate(
        self, image: Image.Image, subjects: Sequence[str], job: Job
    ) -> Mapping[str, Sequence[Sequence[float]]]:
        """A box for each of every subject, which is named in the singular.

        A subject beyond its vocabulary is left out. It may add other things that it saw.
        """
