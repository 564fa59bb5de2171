"""Finds where a thing can stand: on free ground like the ground it came from, not in the air."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from math import inf

import numpy as np

from ....common.pixels.boxes import FRAME, Box
from ....common.pixels.filling import box_blur, distance_from, fill_from_nearest
from ....common.pixels.shapes import Mask
from ....common.pixels.windows import Window
from ...seeing.detections import Detections
from ...seeing.outlines import Outline
from .collage import Paste
from .ground import matches_sample

_WORKING_SIDE_PX = 192
_MIN_SAMPLE_SIDE_PX = 1024
_SCALES = (1.0, 0.85, 0.72)
_STEPS_PER_WIDTH = 6
_MAX_STEPS_EACH_WAY = 24
# The share of a thing that may overlap others.
_MAX_HIDDEN_SHARE = 0.12
# The share that may lie over what is neither the usual ground nor a known thing.
_MAX_FOREIGN_SHARE = 0.3
# Grounds whose colours differ by more than this are a floor and a wall.
_MAX_GROUND_MISMATCH = 0.16
# Raised by more than this share of its height, a thing before a wall would be on the wall.
_MAX_RISE_SHARE = 0.2
# What each flaw of a place costs, at its worst. Nearness only settles ties.
_COSTS = {
    "hidden": 6.0,
    "crowded": 1.0,
    "foreign": 3.0,
    "footing": 3.0,
    "backdrop": 1.0,
    "clutter": 6.0,
    "shrunk": 2.0,
    "risen": 0.5,
    "far": 0.08,
}


def _weighted_cost(flaws: Mapping[str, float]) -> float:
    return float(sum(_COSTS[name] * flaw for name, flaw in flaws.items()))


def _travel_cost(paste: Paste) -> float:
    """Returns the cost of moving and shrinking alone, which is a lower bound on a paste's cost."""
    old, new = paste.thing.box, paste.to
    flaws = {
        "shrunk": 1 - new.height / old.height,
        "risen": min(1.0, abs(new.bottom - old.bottom) / old.height),
        "far": abs(new.x - old.x) / old.width + abs(new.y - old.y) / old.height,
    }
    return _weighted_cost(flaws)


class Floor:
    """The picture's ground with its things taken off, and which parts of it are occupied."""

    def __init__(
        self, detections: Detections, lifted: Sequence[Outline], standing: Sequence[Outline]
    ) -> None:
        # Of a large picture, every few pixels will do.
        stride = max(1, max(detections.picture.shape) // _MIN_SAMPLE_SIDE_PX)
        sample = detections.picture[:, ::stride, ::stride]
        self.window = window = Window(sample, FRAME, _WORKING_SIDE_PX)
        distance = distance_from(window.mask(thing.shape for thing in (*lifted, *standing)) > 0.1)
        is_ground = distance > 2
        self._foreign = is_ground & ~matches_sample(window.small, is_ground & (distance < 8))
        filled = fill_from_nearest(window.small, is_ground, sideways=8)
        self.colours = np.where(is_ground[..., None], window.small, filled)
        self._clutter = np.abs(self.colours - box_blur(self.colours, 7, 7)).max(-1)
        self._occupied = window.mask(thing.shape for thing in standing)
        self._boxes = [thing.box for thing in standing]
        self._protected = window.mask(filter(None, [detections.protected]))

    def _crop(self, array: Mask, box: Box) -> Mask:
        left, top, right, bottom = box.clipped().pixels(*self.window.size)
        return array[top:bottom, left:right]

    def _band_colour(self, box: Box, upper: float, lower: float) -> Mask:
        """Returns the ground's mean colour in the box, between those shares of its height."""
        band = box._replace(top=box.top + upper * box.height, bottom=box.top + lower * box.height)
        return np.asarray(self._crop(self.colours, band).mean((0, 1)))

    def _footing_colour(self, box: Box) -> Mask:
        return self._band_colour(box, 0.9, 1.08)

    def lies_flat(self, box: Box) -> bool:
        """Returns whether the ground at the box's foot is behind its top too.

        That is so on a table seen from above, and not before a wall.
        """
        bands = (self._band_colour(box, upper, upper + 0.25) for upper in (0, 0.25, 0.5))
        return all(
            np.abs(band - self._footing_colour(box)).max() < _MAX_GROUND_MISMATCH for band in bands
        )

    def _mean_under(self, array: Mask, paste: Paste) -> float:
        shape = paste.shape
        part = self._crop(array, shape.bounds)
        weights = shape.rasterise(shape.bounds, (part.shape[1], part.shape[0]))
        return float((part * weights).sum() / max(weights.sum(), 1e-6))

    def _hidden_share(self, paste: Paste) -> float:
        return self._mean_under(self._occupied, paste)

    def is_free(self, paste: Paste) -> bool:
        """Returns whether the paste avoids what is protected, and barely overlaps other things."""
        is_protected = self._crop(self._protected, paste.to.grown(0.1)).any()
        return not is_protected and self._hidden_share(paste) <= _MAX_HIDDEN_SHARE

    def occupy(self, paste: Paste) -> None:
        self._occupied = np.maximum(self._occupied, self.window.mask([paste.shape]))
        self._boxes.append(paste.to)

    def _cost(self, paste: Paste, footings: Sequence[Mask]) -> float | None:
        """Returns the cost of the paste, or None if the thing can't stand there."""
        old, new = paste.thing.box, paste.to
        footing_mismatch = min(
            float(np.abs(self._footing_colour(new) - footing).max()) for footing in footings
        )
        foreign = self._mean_under(self._foreign, paste)
        is_off_ground = footing_mismatch > _MAX_GROUND_MISMATCH or foreign > _MAX_FOREIGN_SHARE
        if is_off_ground or not self.is_free(paste):
            return None
        flaws = {
            "hidden": self._hidden_share(paste),
            "crowded": min(1.0, 4 * sum(new.share_in(box) for box in self._boxes)),
            "foreign": foreign,
            "footing": footing_mismatch,
            "backdrop": np.abs(
                self._band_colour(new, 0, 0.9) - self._band_colour(old, 0, 0.9)
            ).max(),
            "clutter": self._mean_under(self._clutter, paste),
        }
        return _weighted_cost(flaws) + _travel_cost(paste)

    def _places(self, box: Box, group: Sequence[Box]) -> Iterator[Box]:
        """Yields places to try, in steps scaled to the box, so that rows and columns continue."""
        highest = min(member.bottom for member in group) - _MAX_RISE_SHARE * box.height
        lies_flat = self.lies_flat(box)
        steps = range(-_MAX_STEPS_EACH_WAY, _MAX_STEPS_EACH_WAY + 1)
        for scale, across, down in product(_SCALES, steps, steps[::2]):
            x = box.x + across * box.width / _STEPS_PER_WIDTH
            foot = box.bottom + down * box.height / _STEPS_PER_WIDTH
            half_width = scale * box.width / 2
            place = Box(x - half_width, foot - scale * box.height, x + half_width, foot)
            if (lies_flat or foot >= highest) and place.share_in(FRAME) > 0.9999:
                yield place

    def best_place(
        self,
        thing: Outline,
        group: Sequence[Box],
        suits: Callable[[Box], bool] = lambda place: True,
    ) -> Paste | None:
        """Returns the cheapest paste of the thing to a place that suits, or None if there is none.

        `group` holds the boxes where things of its kind are known to stand.
        """
        footings = list(map(self._footing_colour, group))
        pastes = (Paste(thing, place) for place in self._places(thing.box, group) if suits(place))
        best, best_cost = None, inf
        for paste in sorted(pastes, key=_travel_cost):
            if _travel_cost(paste) >= best_cost:
                break
            if (cost := self._cost(paste, footings)) is not None and cost < best_cost:
                best, best_cost = paste, cost
        return best

    def calmest_place(self, places: Sequence[Box]) -> Box | None:
        """Returns the emptiest free place for a thing that is not there yet, or None.

        It favours places low in the frame, where the ground usually is.
        """

        def cost(place: Box) -> float:
            crowded = sum(place.share_in(box) for box in self._boxes)
            off_centre = abs(place.x - 0.5) + 2 * abs(place.y - 0.65)
            clutter = float(self._crop(self._clutter, place).mean())
            return _COSTS["hidden"] * crowded + _COSTS["clutter"] * clutter + 0.2 * off_centre

        free = [place for place in places if self.is_free(Paste(Outline.of_box(place), place))]
        return min(free, key=cost, default=None)
