"""Where a sentence should act, worked out from boxes, for an editor that takes a mask."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...common.pixels.boxes import FRAME, Box, Boxes
from ..checks.claims import Claim
from ..seeing import geometry

# A box hugs its object, and misses its hair and its shadow.
_MARGIN = 0.06
# Of the frame. A larger box is a table or a field, with room on it.
_SURFACE = 0.25


@dataclass(frozen=True)
class Area:
    inside: Sequence[Box] = (FRAME,)
    # These win where they overlap.
    outside: Sequence[Box] = ()

    def mask(self, height: int, width: int) -> Tensor:
        mask = torch.zeros(1, height, width)
        for boxes, value in ((self.inside, 1.0), (self.outside, 0.0)):
            for left, top, right, bottom in (box.pixels(width, height) for box in boxes):
                mask[:, top:bottom, left:right] = value
        return mask


def _grown(boxes: Iterable[Box]) -> list[Box]:
    return [box.grown(_MARGIN) for box in boxes]


def _destination(claim: Claim, others: Boxes) -> Box:
    if (direction := geometry.direction(claim)) is None:
        return FRAME
    axis, sign = direction
    line = geometry.middle(others, axis) if others else 0.5
    near, far = (0.0, line) if sign < 0 else (line, 1.0)
    return Box(near, 0, far, 1) if axis == "x" else Box(0, near, 1, far)


def to_edit(claim: Claim, change: int, instruction: str, located: Mapping[str, Boxes]) -> Area:
    """Everywhere, unless boxes say better."""
    own = located.get(claim.subject.key, ()) if claim.subject else ()
    small = [box for boxes in located.values() for box in boxes if box.area < _SURFACE]
    if claim.kind == "count" and change < 0 and own:
        is_ours = "rightmost" in instruction or "leftmost" in instruction
        ordered = sorted(own, key=lambda box: box.x, reverse="rightmost" in instruction)
        surplus = -change
        return Area(_grown(ordered[:surplus] if is_ours else own))
    if claim.kind == "count" and change > 0:
        return Area(outside=small)
    if claim.kind == "present":  # A hat goes on a head, so only a lone thing keeps clear of others.
        is_lone = not {"on", "in", "onto", "to"} & set(instruction.lower().split())
        return Area(outside=small if is_lone else ())
    if claim.kind == "position" and own:
        others = located.get(claim.other.key, ()) if claim.other else ()
        return Area(
            [*_grown(own), _destination(claim, others)], [box for box in small if box not in own]
        )
    return Area(_grown(own)) if own and claim.kind != "count" else Area()
