"""What a locator is, and one that can outline what it finds."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from PIL import Image
from torch import Tensor

from ...common.job import Job


@runtime_checkable
class Locator(Protocol):
    def locate(
        self, image: Image.Image, subjects: Sequence[str], job: Job
    ) -> Mapping[str, Sequence[Sequence[float]]]:
        """A box for each of every subject, which is named in the singular. The surest come first.

        A subject beyond its vocabulary is left out. It may add other things that it saw.
        """


@runtime_checkable
class Outliner(Protocol):
    def outline(
        self, image: Image.Image, boxes: Sequence[Sequence[float]], job: Job
    ) -> Sequence[Tensor]:
        """For each box, a mask of the whole image at any size, which is 1 on the thing in it."""


def identity_of(locator: Locator) -> str:
    """One that has an `identity` is not asked the same thing twice."""
    return getattr(locator, "identity", "")


@runtime_checkable
class PointOutliner(Protocol):
    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        """As `outline` gives one, for the thing at a point in shares of the width and height."""
