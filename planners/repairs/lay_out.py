"""Too few, with no room: lay the group out again, smaller, where it stood."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from math import ceil
from statistics import median

from ...common.pixels.boxes import Box, around
from ..seeing.outlines import Outline
from .copy import models, short_of
from .drafting.collage import Collage, Paste
from .drafting.placing import Floor
from .proposal import Fault, Proposal, Situation, Work
from .words import described, several

_STRENGTH = 0.4
# Smaller than this, they are toys of what they were.
_LEAST_SCALE = 0.5
# How far the group may spread to each side, in widths of one of its things.
_SPREADS = (0.0, 0.25, 0.5)
# Of a cell, so that neighbours don't touch.
_FILL = 0.95


def _grid(things: Sequence[Outline], area: Box, rows: int) -> list[Paste]:
    """Each stands at the foot of its cell, and a short last row is centred."""
    columns = ceil(len(things) / rows)
    wide, tall = area.width / columns, area.height / rows
    pastes = []
    for place, thing in enumerate(things):
        row, column = divmod(place, columns)
        indent = (columns - min(columns, len(things) - row * columns)) / 2
        own = thing.shape.bounds
        scale = min(1.0, _FILL * wide / own.width, tall / own.height)
        x, foot = area.left + (indent + column + 0.5) * wide, area.top + (row + 1) * tall
        half = scale * own.width / 2
        bounds = Box(x - half, foot - scale * own.height, x + half, foot)
        pastes.append(Paste(thing, thing.box.transformed(own, bounds)))
    return pastes


def _scale(pastes: Sequence[Paste]) -> float:
    return min(paste.to.height / paste.thing.box.height for paste in pastes)


def _layouts(things: Sequence[Outline], group: Sequence[Box], floor: Floor) -> list[list[Paste]]:
    """The largest first. Things that stand before a wall can't be stacked up it."""
    stood, width = around(group), median(box.width for box in group)
    is_stacked = stood.height > 1.8 * median(box.height for box in group)
    most_rows = len(things) if is_stacked or floor.lies_flat(stood) else 1
    areas = [
        Box(
            stood.left - left * width, stood.top, stood.right + right * width, stood.bottom
        ).clipped()
        for left in _SPREADS
        for right in _SPREADS
    ]
    grids = [_grid(things, area, rows) for area in areas for rows in range(1, most_rows + 1)]
    return sorted(grids, key=lambda grid: -round(_scale(grid), 1))


def _prepare(situation: Situation, fault: Fault) -> Work | None:
    assert fault.claim.subject
    sight, group = situation.sight, situation.sight.boxes(fault.claim.subject)
    whole = sorted(models(sight, group), key=lambda thing: group.index(thing.box))
    if not whole:
        return None
    things, lifted = list(islice(cycle(whole), len(group) + fault.change)), sight.outlines(group)
    floor = Floor(sight, lifted, sight.outlines(sight.beside(group)))
    layouts = (grid for grid in _layouts(things, group, floor) if _scale(grid) >= _LEAST_SCALE)
    pasted = next((grid for grid in layouts if all(map(floor.is_free, grid))), None)
    if not pasted or not (collage := Collage(sight, lifted, pasted)).is_allowed:
        return None
    named = several(len(things), described(fault.claim.subject, situation.checks))
    cores = [*collage.holes, *collage.footprints]
    patches = collage.patches(cores, situation.styled(named), _STRENGTH)
    return Work(f"Lay out {named}", patches, collage.draw)


def propose(situation: Situation) -> Iterator[Proposal]:
    for fault in short_of(situation):
        yield Proposal(
            "lay out",
            fault,
            0.55,
            partial(_prepare, situation, fault),
            is_checkable=True,
            by="painter",
        )
