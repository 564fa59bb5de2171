"""The protocols for a locator, and for one that can also outline what it finds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import torch
from PIL import Image
from torch import Tensor
from torchvision import ops

from ...common.job import Job
from ...common.pixels.boxes import Box

_DUPLICATE_IOU = 0.6


@runtime_checkable
class Locator(Protocol):
    def locate(
        self, image: Image.Image, subjects: Sequence[str], job: Job
    ) -> Mapping[str, Sequence[Sequence[float]]]:
        """Returns a box for each instance of each subject, the most confident first.

        Subjects are named in the singular. One that is beyond the locator's vocabulary is left out,
        and other things that it saw may be added.
        """


@runtime_checkable
class Outliner(Protocol):
    def outline(
        self, image: Image.Image, boxes: Sequence[Sequence[float]], job: Job
    ) -> Sequence[Tensor]:
        """Returns for each box a mask of the whole image, at any size, that is 1 on its thing."""


def identity_of(locator: Locator) -> str:
    """Returns the locator's cache key, or "" if it has none and its results are not cached."""
    return getattr(locator, "identity", "")


@runtime_checkable
class PointOutliner(Protocol):
    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        """Returns a mask like `outline`'s for the thing at a point, in shares of the image."""


def nms(best_first: Iterable[Box]) -> list[Box]:
    """Returns the boxes without those that are only another guess at a better one."""
    boxes = [box for box in best_first if box.area > 0]
    corners = torch.tensor(boxes, dtype=torch.float64).view(-1, 4)
    survivors = ops.nms(corners, -torch.arange(len(boxes), dtype=torch.float64), _DUPLICATE_IOU)
    return [boxes[index] for index in survivors.tolist()]
