"""Decides from boxes whether a claim about position holds."""

from statistics import fmean

from ...common.pixels.boxes import Boxes
from ..checks.claims import DIRECTIONS, Claim

# Centres that are closer than this share of the frame are level, and neither left nor right.
_MIN_OFFSET_SHARE = 0.02
_MAX_OFF_CENTRE_SHARE = 0.17


def direction(claim: Claim) -> tuple[str, int] | None:
    """Returns the axis and the sign of the subject's offset, or None for a relation of depth."""
    axis, sign = DIRECTIONS.get(claim.value, ("depth", 0))
    return None if axis == "depth" else (axis, sign)


def mean_centre(boxes: Boxes, axis: str) -> float:
    """Returns the mean of the boxes' centres along the axis, "x" or "y"."""
    return fmean(getattr(box, axis) for box in boxes)


def position_holds(claim: Claim, boxes: Boxes | None, others: Boxes | None) -> bool | None:
    """Returns whether the subject's `boxes` lie as claimed, relative to `others` or the frame.

    Returns None where boxes can't tell: something was not found, or the relation is one of depth.
    """
    if not boxes or (claim.other and not others):
        return None
    if claim.value == "in the middle":
        return abs(mean_centre(boxes, "x") - 0.5) < _MAX_OFF_CENTRE_SHARE
    if not (axis_and_sign := direction(claim)):
        return None
    axis, sign = axis_and_sign
    reference = mean_centre(others, axis) if others else 0.5
    return sign * (mean_centre(boxes, axis) - reference) > _MIN_OFFSET_SHARE
