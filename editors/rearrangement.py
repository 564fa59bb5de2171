"""Finds the things that an edit added, removed or moved, despite the drift on all the rest.

Real editors saturate and smooth what they repaint, far beyond a tint. Since no colour was asked to
change, a curve that takes the edit's colours back to the source's may be as strong as it needs.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..common.pixels.drift import AlignedPair
from ..common.pixels.filling import (
    components_touching,
    distance_from,
    fill_from_nearest,
    without_holes,
)
from ..common.pixels.framing import Array, blur

_FIT_SAMPLE_PIXELS = 24_000
_FIT_ITERATIONS = 10
# This regulariser leaves the colours that a picture lacks as they are.
_RIDGE = 3e-5
# At this blur a thing is still there and its texture is not.
_BLUR_PX_AT_512 = 3.0
# An error is tolerated up to this multiple of the median error,
_NOISE_FACTOR = 4.0
# plus this share of how far the curve had to move the colour,
_DRIFT_SHARE = 0.35
# plus this multiple of the slope of an edge, which may have shifted.
_EDGE_SLACK_PX = 2.0
# Evidence is the error divided by that tolerance. A thing reaches this much somewhere.
_CERTAIN_EVIDENCE = 1.6
_MIN_CERTAIN_PIXELS_AT_512 = 12
# A thing's shadow may have as little as this.
_FAINT_EVIDENCE = 0.45
_MAX_SHADOW_SHARE_OF_SIDE = 0.035
_MARGIN_SHARE_OF_SIDE = 0.006
_MAX_CHANGED_AREA_SHARE = 0.7


def _quadratic_terms(colours: Tensor) -> Tensor:
    """Returns the ten terms of a quadratic polynomial in r, g and b, for each colour."""
    products = colours * colours.roll(1, -1)
    return torch.cat([torch.ones_like(colours[..., :1]), colours, colours**2, products], -1)


@dataclass(frozen=True)
class ColourCurve:
    """A quadratic mapping of colours."""

    weights: Tensor

    def __call__(self, colours: Tensor) -> Tensor:
        return (colours + _quadratic_terms(colours) @ self.weights.to(colours)).clamp(0, 1)

    def map_picture(self, picture: Array) -> Array:
        """Returns the mapped picture, for a NumPy array."""
        return self(torch.from_numpy(picture)).numpy()


def _fit_curve(start: Array, end: Array, where: Array) -> ColourCurve:
    """Returns the curve from `start`'s colours to `end`'s, fitted in `where` ignoring outliers."""
    # The stride is odd so that it doesn't keep to the same columns.
    stride = max(1, where.sum() // _FIT_SAMPLE_PIXELS) | 1
    start, end = (blur(picture, 2)[where][::stride] for picture in (start, end))
    terms, change = _quadratic_terms(torch.from_numpy(start)).double().numpy(), end - start
    error = np.abs(change - np.median(change, 0)).max(1)
    for _ in range(_FIT_ITERATIONS):
        scale = max(2 * float(np.median(error)), 0.01)
        weighted = terms / (1 + (error[:, None] / scale) ** 2) ** 2
        ridge = _RIDGE * len(terms) * np.diag([1e-3, *[1.0] * (terms.shape[1] - 1)])
        weights = np.linalg.solve(weighted.T @ terms + ridge, weighted.T @ change)
        error = np.abs(terms @ weights - change).max(1)
    return ColourCurve(torch.from_numpy(weights).float())


def _change_evidence(start: Array, end: Array, covered: Array, threshold: float) -> Array:
    """Returns each pixel's evidence that `end` has something that no curve makes of `start`."""
    sigma = max(1.0, _BLUR_PX_AT_512 * max(covered.shape) / 512)
    expected = blur(_fit_curve(start, end, covered).map_picture(start), sigma)
    start, end = blur(start, sigma), blur(end, sigma)
    error = np.abs(expected - end).max(-1) * covered
    # An edge is forgiven only where both pictures have one.
    slopes = (np.hypot(*np.gradient(picture, axis=(0, 1))).max(-1) for picture in (end, expected))
    shared_slope = np.minimum(*(ndimage.maximum_filter(slope, 5) for slope in slopes))
    noise = max(threshold, _NOISE_FACTOR * float(np.median(error[covered])))
    drift = np.abs(expected - start).max(-1)
    return np.asarray(error / (noise + _DRIFT_SHARE * drift + _EDGE_SLACK_PX * shared_slope))


@dataclass(frozen=True)
class Rearrangement:
    """Where things changed, and the colour correction that matches the edit to the source."""

    regions: Array
    curve: ColourCurve
    # What is left to add after the curve, for the regions to meet the source.
    offset: Array


def find_rearrangement(pair: AlignedPair, threshold: float) -> Rearrangement | None:
    """Returns what the edit rearranged, or None if too little of the picture is as it was."""
    side = max(pair.covered.shape)
    # Compare both ways, since a curve can map a new thing of a unique colour to the background.
    evidence = np.maximum(
        _change_evidence(pair.source, pair.edited, pair.covered, threshold),
        _change_evidence(pair.edited, pair.source, pair.covered, threshold),
    )
    labels, count = ndimage.label(evidence > 1)
    certain_counts = np.bincount(labels[evidence > _CERTAIN_EVIDENCE], minlength=count + 1)
    things = (certain_counts >= max(1, _MIN_CERTAIN_PIXELS_AT_512 * (side / 512) ** 2))[labels]
    near = distance_from(things) < _MAX_SHADOW_SHARE_OF_SIDE * side
    with_shadows = without_holes(components_touching((evidence > _FAINT_EVIDENCE) & near, things))
    regions = distance_from(with_shadows) <= max(2, _MARGIN_SHARE_OF_SIDE * side)
    if regions[pair.covered].mean() > _MAX_CHANGED_AREA_SHARE:
        return None
    curve = _fit_curve(pair.edited, pair.source, pair.covered & ~regions)
    residual = pair.source - curve.map_picture(pair.edited)
    return Rearrangement(
        regions, curve, fill_from_nearest(residual, ~regions & (evidence < 1), finest=side / 32)
    )
