"""Where an edit may act, and what is put back after it, worked out from boxes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks.claims import Claim
from ..seeing import geometry
from ..seeing.boxes import Box, Boxes

# A box hugs its object, and misses its hair and its shadow.
_MARGIN = 0.06
# Of the frame. A larger box is a table or a field, with room on it.
_SURFACE = 0.25
# Of a box. With this much of it inside another, the two are in one place.
_MOSTLY = 0.6
_EVERYWHERE = Box(0, 0, 1, 1)


@dataclass(frozen=True)
class Area:
    inside: Sequence[Box] = (_EVERYWHERE,)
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
        return _EVERYWHERE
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
        return Area(_grown(ordered[:-change] if is_ours else own))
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


def to_put_back(
    claim: Claim, before: Mapping[str, Boxes], after: Mapping[str, Boxes]
) -> tuple[list[str], Area]:
    """All that the edit was not about, where it was and where it is now.

    Nothing, if the edit's own subject can't be seen: it might lie within another's box.
    """
    subjects = [noun.key for noun in claim.nouns]
    if not subjects or not all(subject in before and subject in after for subject in subjects):
        return [], Area(())
    own = [box for seen in (before, after) for subject in subjects for box in seen[subject]]
    if claim.kind == "present" and not after[subjects[0]]:
        return [], Area(())

    def is_taken(box: Box) -> bool:
        """Something else may be what was turned into the subject, or be the subject by another name."""
        return any(box.shared_with(other) > _MOSTLY * box.area for other in own)

    names = [name for name in {**before, **after} if name not in subjects]
    # A thing whose place the subject has taken was moved on purpose.
    names = [name for name in names if not before.get(name) or not all(map(is_taken, before[name]))]
    boxes = [box for seen in (before, after) for name in names for box in seen.get(name, ())]
    return names, Area(_grown(boxes), own)
