"""Works a position out from boxes."""

from statistics import fmean

from ...common.boxes import Boxes
from ..checks.claims import Claim

# Each relation that a flat picture can show: the axis, and which way along it the subject lies.
_DIRECTIONS = {
    "to the left of": ("x", -1),
    "to the right of": ("x", 1),
    "above": ("y", -1),
    "below": ("y", 1),
    "under": ("y", 1),
    "on top of": ("y", -1),
    "on the left": ("x", -1),
    "on the right": ("x", 1),
    "at the top": ("y", -1),
    "at the bottom": ("y", 1),
}
# Middles that are closer than this share of the frame are level, and neither left nor right.
_LEVEL = 0.02
_MIDDLE = 0.17


def direction(claim: Claim) -> tuple[str, int] | None:
    return _DIRECTIONS.get(claim.value)


def middle(boxes: Boxes, axis: str) -> float:
    return fmean(getattr(box, axis) for box in boxes)


def holds(claim: Claim, boxes: Boxes | None, others: Boxes | None) -> bool | None:
    """None where boxes can't tell: something was not found, or the relation is one of depth."""
    if not boxes or (claim.other and not others):
        return None
    if claim.value == "in the middle":
        return abs(middle(boxes, "x") - 0.5) < _MIDDLE
    if claim.value not in _DIRECTIONS:
        return None
    axis, sign = _DIRECTIONS[claim.value]
    return sign * (middle(boxes, axis) - (middle(others, axis) if others else 0.5)) > _LEVEL
