"""Mends a count that is too low, with no room to spare, by laying the group out again, smaller."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from math import ceil
from statistics import median

from ...common.pixels.boxes import Box, enclosing_box
from ..checks.looks import with_wanted_looks
from ..seeing.neighbours import completeness, with_held
from ..seeing.outlines import Outline
from .copy import low_counts
from .drafting.collage import Paste
from .drafting.placing import Floor
from .move import move_work
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase

# The share of each thing's edge that must be free.
_MIN_COMPLETENESS = 0.9
# Smaller than this, they are toys of what they were.
_MIN_SCALE = 0.5
# How far the group may spread to each side, in widths of one of its things.
_SPREADS = (0.0, 0.25, 0.5)
# The share of a cell's width that a thing may fill, so that neighbours don't touch.
_CELL_FILL_SHARE = 0.95


def _grid(things: Sequence[Outline], area: Box, rows: int) -> list[Paste]:
    """Returns pastes that arrange the things over the area in that many rows.

    Each stands at the foot of its cell, and a short last row is centred.
    """
    columns = ceil(len(things) / rows)
    cell_width, cell_height = area.width / columns, area.height / rows
    pastes = []
    for index, thing in enumerate(things):
        row, column = divmod(index, columns)
        indent = (columns - min(columns, len(things) - row * columns)) / 2
        old_bounds = thing.shape.bounds
        scale = min(
            1.0, _CELL_FILL_SHARE * cell_width / old_bounds.width, cell_height / old_bounds.height
        )
        x = area.left + (indent + column + 0.5) * cell_width
        foot = area.top + (row + 1) * cell_height
        half_width = scale * old_bounds.width / 2
        new_bounds = Box(x - half_width, foot - scale * old_bounds.height, x + half_width, foot)
        pastes.append(Paste(thing, thing.box.transformed(old_bounds, new_bounds)))
    return pastes


def _smallest_scale(pastes: Sequence[Paste]) -> float:
    return min(paste.to.height / paste.thing.box.height for paste in pastes)


def _layouts(things: Sequence[Outline], group: Sequence[Box], floor: Floor) -> list[list[Paste]]:
    """Returns the candidate grids, those that keep the things largest first.

    Things that stand before a wall get one row, since they can't be stacked up it.
    """
    bounds, width = enclosing_box(group), median(box.width for box in group)
    is_stacked = bounds.height > 1.8 * median(box.height for box in group)
    max_rows = len(things) if is_stacked or floor.lies_flat(bounds) else 1
    areas = [
        Box(
            bounds.left - left * width, bounds.top, bounds.right + right * width, bounds.bottom
        ).clipped()
        for left in _SPREADS
        for right in _SPREADS
    ]
    grids = [_grid(things, area, rows) for area in areas for rows in range(1, max_rows + 1)]
    return sorted(grids, key=lambda grid: -round(_smallest_scale(grid), 1))


def _prepare(situation: Situation, fault: Fault) -> Work | None:
    """Returns the work for the best grid on free ground, which has each thing that was there.

    It is None if there is no such grid, or unless each thing is whole and apart.
    """
    assert fault.claim.subject
    detections, group = situation.sight, situation.sight.boxes(fault.claim.subject)
    if any(completeness(detections, t) < _MIN_COMPLETENESS for t in detections.outlines(group)):
        return None
    lifted = [with_held(detections, thing) for thing in detections.outlines(group)]
    things = list(islice(cycle(lifted), len(group) + fault.change))
    floor = Floor(detections, lifted, detections.outlines(detections.other_boxes(group)))
    layouts = (
        grid for grid in _layouts(things, group, floor) if _smallest_scale(grid) >= _MIN_SCALE
    )
    pastes = next((grid for grid in layouts if all(map(floor.is_free, grid))), None)
    phrase = counted_phrase(len(things), with_wanted_looks(fault.claim.subject, situation.checks))
    named = dict.fromkeys(pastes or (), fault.claim.subject.key)
    return move_work(situation, named, f"Lay out {phrase}") if named else None


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields a new layout for each count that is too low."""
    for fault in low_counts(situation):
        prepare = partial(_prepare, situation, fault)
        yield Proposal("lay out", fault, 0.55, prepare, is_checkable=True, by="painter")
