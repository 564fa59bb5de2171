"""Where a thing can stand: on free ground like its own, and not in the air."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from math import inf

import numpy as np

from ....common.pixels.boxes import FRAME, Box
from ....common.pixels.filling import averaged, distance_from, spread
from ....common.pixels.shapes import Mask
from ....common.pixels.windows import Window
from ...seeing.detections import Detections
from ...seeing.outlines import Outline
from .collage import Paste
from .ground import looks_like

_SIZE = 192
# Sizes to try, steps to each of a thing's widths, and the most steps each way.
_SCALES, _STEPS, _FURTHEST = (1.0, 0.85, 0.72), 6, 24
# The share of a thing that may overlap others.
_MOST_HIDDEN = 0.12
# The share that may lie over what is neither the usual ground nor a known thing.
_MOST_FOREIGN = 0.3
# Grounds whose colours differ by more than this are a floor and a wall.
_SAME_GROUND = 0.16
# Of its height. Higher than this, a thing that stands before a wall would be on the wall.
_MOST_RISE = 0.2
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


def completeness(sight: Detections, thing: Outline, others: Sequence[Outline]) -> float:
    """The share of its edge that is free of other things. 0 if the frame cuts it, or it has no outline."""
    if thing.is_cut_off or not thing.is_traced:
        return 0.0
    window = Window(sight.picture, thing.box.grown(0.15), 96)
    distance = distance_from(window.mask([thing.shape]) > 0.5)
    rim, rest = (distance > 0) & (distance < 3), (o.shape for o in others if o.box != thing.box)
    return 1 - float(window.mask(rest)[rim].mean()) if rim.any() else 0.0


def _priced(flaws: Mapping[str, float]) -> float:
    return float(sum(_COSTS[name] * flaw for name, flaw in flaws.items()))


def _cost_of_the_way(paste: Paste) -> float:
    """The part of a place's cost that takes no look at the ground."""
    old, new = paste.thing.box, paste.to
    flaws = {
        "shrunk": 1 - new.height / old.height,
        "risen": min(1.0, abs(new.bottom - old.bottom) / old.height),
        "far": abs(new.x - old.x) / old.width + abs(new.y - old.y) / old.height,
    }
    return _priced(flaws)


class Floor:
    """The picture with its things taken off, and what of it is taken."""

    def __init__(
        self, sight: Detections, lifted: Sequence[Outline], standing: Sequence[Outline]
    ) -> None:
        self.window = window = Window(sight.picture, FRAME, _SIZE)
        distance = distance_from(window.mask(o.shape for o in (*lifted, *standing)) > 0.1)
        is_ground = distance > 2
        self._foreign = is_ground & ~looks_like(window.small, is_ground & (distance < 8))
        filled = spread(window.small, is_ground, sideways=8)
        self.colours = np.where(is_ground[..., None], window.small, filled)
        self._clutter = np.abs(self.colours - averaged(self.colours, 7, 7)).max(-1)
        self._taken = window.mask(thing.shape for thing in standing)
        self._boxes = [thing.box for thing in standing]
        self._protected = window.mask(filter(None, [sight.protected]))

    def _part(self, array: Mask, box: Box) -> Mask:
        left, top, right, bottom = box.clipped().pixels(*self.window.size)
        return array[top:bottom, left:right]

    def _colour(self, box: Box, upper: float, lower: float) -> Mask:
        """Of the ground behind a band of the box, between those shares of its height."""
        band = box._replace(top=box.top + upper * box.height, bottom=box.top + lower * box.height)
        return np.asarray(self._part(self.colours, band).mean((0, 1)))

    def _footing(self, box: Box) -> Mask:
        return self._colour(box, 0.9, 1.08)

    def lies_flat(self, box: Box) -> bool:
        """Whether the ground at its foot is behind its top too, as on a table seen from above."""
        bands = (self._colour(box, upper, upper + 0.25) for upper in (0, 0.25, 0.5))
        return all(np.abs(band - self._footing(box)).max() < _SAME_GROUND for band in bands)

    def _under(self, array: Mask, paste: Paste) -> float:
        shape = paste.shape
        part = self._part(array, shape.bounds)
        weights = shape.over(shape.bounds, (part.shape[1], part.shape[0]))
        return float((part * weights).sum() / max(weights.sum(), 1e-6))

    def hidden(self, paste: Paste) -> float:
        return self._under(self._taken, paste)

    def is_free(self, paste: Paste) -> bool:
        is_protected = self._part(self._protected, paste.to.grown(0.1)).any()
        return not is_protected and self.hidden(paste) <= _MOST_HIDDEN

    def take(self, paste: Paste) -> None:
        self._taken = np.maximum(self._taken, self.window.mask([paste.shape]))
        self._boxes.append(paste.to)

    def _cost(self, paste: Paste, footings: Sequence[Mask]) -> float | None:
        old, new = paste.thing.box, paste.to
        footing = min(float(np.abs(self._footing(new) - own).max()) for own in footings)
        foreign = self._under(self._foreign, paste)
        if footing > _SAME_GROUND or foreign > _MOST_FOREIGN or not self.is_free(paste):
            return None
        flaws = {
            "hidden": self.hidden(paste),
            "crowded": min(1.0, 4 * sum(new.share_in(box) for box in self._boxes)),
            "foreign": foreign,
            "footing": footing,
            "backdrop": np.abs(self._colour(new, 0, 0.9) - self._colour(old, 0, 0.9)).max(),
            "clutter": self._under(self._clutter, paste),
        }
        return _priced(flaws) + _cost_of_the_way(paste)

    def _places(self, box: Box, group: Sequence[Box]) -> Iterator[Box]:
        """In whole steps of the thing's own size, so that rows and columns are continued."""
        highest = min(own.bottom for own in group) - _MOST_RISE * box.height
        lies_flat, steps = self.lies_flat(box), range(-_FURTHEST, _FURTHEST + 1)
        for scale, across, down in product(_SCALES, steps, steps[::2]):
            x, foot = box.x + across * box.width / _STEPS, box.bottom + down * box.height / _STEPS
            half = scale * box.width / 2
            place = Box(x - half, foot - scale * box.height, x + half, foot)
            if (lies_flat or foot >= highest) and place.share_in(FRAME) > 0.9999:
                yield place

    def best_place(
        self,
        thing: Outline,
        group: Sequence[Box],
        suits: Callable[[Box], bool] = lambda place: True,
    ) -> Paste | None:
        """`group` is where things of its kind are known to stand."""
        footings = list(map(self._footing, group))
        pastes = (Paste(thing, place) for place in self._places(thing.box, group) if suits(place))
        best, least = None, inf
        for paste in sorted(pastes, key=_cost_of_the_way):
            if _cost_of_the_way(paste) >= least:
                break
            if (cost := self._cost(paste, footings)) is not None and cost < least:
                best, least = paste, cost
        return best

    def calmest(self, places: Sequence[Box]) -> Box | None:
        """For a thing that is not there yet. Low in the frame, where the ground usually is."""

        def cost(place: Box) -> float:
            crowded = sum(place.share_in(box) for box in self._boxes)
            off_centre = abs(place.x - 0.5) + 2 * abs(place.y - 0.65)
            clutter = float(self._part(self._clutter, place).mean())
            return _COSTS["hidden"] * crowded + _COSTS["clutter"] * clutter + 0.2 * off_centre

        free = [place for place in places if self.is_free(Paste(Outline.of_box(place), place))]
        return min(free, key=cost, default=None)
