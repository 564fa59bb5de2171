"""Works a position out from boxes."""

from statistics import fmean

from ...common.pixels.boxes import Boxes
from ..checks.claims import DIRECTIONS, Claim

# Middles that are closer than this share of the frame are level, and neither left nor right.
_LEVEL = 0.02
_MIDDLE = 0.17


def direction(claim: Claim) -> tuple[str, int] | None:
    """For a relation that a flat picture can show: the axis, and which way the subject lies."""
    axis, sign = DIRECTIONS.get(claim.value, ("depth", 0))
    return None if axis == "depth" else (axis, sign)


def middle(boxes: Boxes, axis: str) -> float:
    return fmean(getattr(box, axis) for box in boxes)


def holds(claim: Claim, boxes: Boxes | None, others: Boxes | None) -> bool | None:
    """None where boxes can't tell: something was not found, or the relation is one of depth."""
    if not boxes or (claim.other and not others):
        return None
    if claim.value == "in the middle":
        return abs(middle(boxes, "x") - 0.5) < _MIDDLE
    if not (way := direction(claim)):
        return None
    axis, sign = way
    return sign * (middle(boxes, axis) - (middle(others, axis) if others else 0.5)) > _LEVEL
