"""For an edit that only adds, removes or moves things: tells that from the wear on all the rest.

Real editors saturate and smooth what they repaint, far beyond a tint. Since no colour was asked to
change, a curve that takes the edit's colours back to the source's may be as strong as it needs.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..common.pixels.filling import distance_from, spread, touching, without_holes
from ..common.pixels.framing import Picture, blur
from .drift import Pair

_SAMPLES, _REFITS = 24_000, 10
# Keeps the colours that a picture lacks as they are.
_RIDGE = 3e-5
# In pixels of 512: the blur at which a thing is still there and its texture is not.
_BLUR = 3.0
# What is forgiven: this many times the usual error, and these shares of how far the curve had to
# move the colour, and of the slope of an edge that may have shifted.
_NOISE, _WEAR, _EDGE_SLACK = 4.0, 0.35, 2.0
# Evidence is 1 where all of that is used up. A thing has more somewhere, and its shadow has less.
_CERTAIN, _LEAST_CERTAIN_PIXELS, _FAINT = 1.6, 12, 0.45
# As shares of the longer side: how far a shadow may reach, and the margin round it all.
_SHADOW, _MARGIN = 0.035, 0.006
_MOST_AREA = 0.7


def _terms(colours: Tensor) -> Tensor:
    products = colours * colours.roll(1, -1)
    return torch.cat([torch.ones_like(colours[..., :1]), colours, colours**2, products], -1)


@dataclass(frozen=True)
class Curve:
    weights: Tensor

    def __call__(self, colours: Tensor) -> Tensor:
        return (colours + _terms(colours) @ self.weights.to(colours)).clamp(0, 1)

    def of(self, picture: Picture) -> Picture:
        return self(torch.from_numpy(picture)).numpy()


def _curve(start: Picture, end: Picture, where: Picture) -> Curve:
    """From one picture's colours to the other's, by all but those that it can't explain."""
    # An odd stride, so that it doesn't keep to the same columns.
    stride = max(1, where.sum() // _SAMPLES) | 1
    start, end = (blur(own, 2)[where][::stride] for own in (start, end))
    terms, change = _terms(torch.from_numpy(start)).double().numpy(), end - start
    error = np.abs(change - np.median(change, 0)).max(1)
    for _ in range(_REFITS):
        scale = max(2 * float(np.median(error)), 0.01)
        weighted = terms / (1 + (error[:, None] / scale) ** 2) ** 2
        ridge = _RIDGE * len(terms) * np.diag([1e-3, *[1.0] * (terms.shape[1] - 1)])
        weights = np.linalg.solve(weighted.T @ terms + ridge, weighted.T @ change)
        error = np.abs(terms @ weights - change).max(1)
    return Curve(torch.from_numpy(weights).float())


def _evidence(start: Picture, end: Picture, covered: Picture, threshold: float) -> Picture:
    """That `end` has something which no curve makes of `start`."""
    sigma = max(1.0, _BLUR * max(covered.shape) / 512)
    expected = blur(_curve(start, end, covered).of(start), sigma)
    start, end = blur(start, sigma), blur(end, sigma)
    error = np.abs(expected - end).max(-1) * covered
    # An edge is forgiven only where both have one.
    slopes = (np.hypot(*np.gradient(own, axis=(0, 1))).max(-1) for own in (end, expected))
    slope = np.minimum(*(ndimage.maximum_filter(own, 5) for own in slopes))
    noise = max(threshold, _NOISE * float(np.median(error[covered])))
    wear = np.abs(expected - start).max(-1)
    return np.asarray(error / (noise + _WEAR * wear + _EDGE_SLACK * slope))


@dataclass(frozen=True)
class Rearrangement:
    regions: Picture
    curve: Curve
    # What is left to add after the curve, for the regions to meet the source.
    offset: Picture


def find_rearrangement(pair: Pair, threshold: float) -> Rearrangement | None:
    """None if too little is left as it was."""
    side = max(pair.covered.shape)
    # Both ways, since a curve can turn a new thing of a colour of its own into the ground.
    evidence = np.maximum(
        _evidence(pair.source, pair.edited, pair.covered, threshold),
        _evidence(pair.edited, pair.source, pair.covered, threshold),
    )
    labels, count = ndimage.label(evidence > 1)
    certain = np.bincount(labels[evidence > _CERTAIN], minlength=count + 1)
    things = (certain >= max(1, _LEAST_CERTAIN_PIXELS * (side / 512) ** 2))[labels]
    near = distance_from(things) < _SHADOW * side
    with_shadows = without_holes(touching((evidence > _FAINT) & near, things))
    regions = distance_from(with_shadows) <= max(2, _MARGIN * side)
    if regions[pair.covered].mean() > _MOST_AREA:
        return None
    curve = _curve(pair.edited, pair.source, pair.covered & ~regions)
    step = pair.source - curve.of(pair.edited)
    return Rearrangement(regions, curve, spread(step, ~regions & (evidence < 1), finest=side / 32))
