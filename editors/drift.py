"""Tells what an editor was asked to change from what it only tinted and repainted."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..common.pixels.framing import Picture, blur

# Pixels, which are plenty to fit a tint's twelve numbers.
_SAMPLES = 24_000
# With fewer quiet pixels than this, they are not where the editor held still but mere chance.
_LEAST_QUIET = 0.15
# Keeps the colours that a picture lacks as they are.
_RIDGE = np.diag([1, 1, 1, 1e-3]) * 2e-4
# Past either, a change of colour is a new style, light or palette, whatever was asked for.
_MOST_SHIFT, _MOST_GAIN = 0.1, 1.35
# A change in one channel alone shows about this much less than one in all three.
_ONE_CHANNEL = 1.5
# A tint is judged by all but the colours that it moves most, and with room for the fit's own error.
_MOST_OF_THE_PICTURE, _FIT_ERROR = 0.8, 1.02
# Thresholds within which a pixel counts as left alone.
_QUIET = 1.5
# Tukey's biweight: pixels beyond four times a low quantile of the error get no weight in the fit.
_REFITS, _OUTLIER, _LOW_QUANTILE, _LEAST_OUTLIER = 8, 4, 0.4, 0.01
# Blurs, in pixels, at which a thin change and a faint wide one each show best.
_FINE, _COARSE = 1.2, 3
# How much of an edge's slope is forgiven, since repainting moves edges by about a pixel.
_EDGE_SLACK = 1.5
# Hysteresis: a region reaches as far as half the evidence, if a few pixels have all of it.
_FAINT, _LEAST_CERTAIN_PIXELS = 0.5, 4
# Pixels that a region grows by, for its soft edge, and the share of the frame that a hole may be.
_GROWTH, _LARGEST_HOLE = 3, 1 / 50


@dataclass(frozen=True)
class Tint:
    # Takes a source colour, and 1, to the edit's.
    matrix: Picture

    def __call__(self, picture: Picture) -> Picture:
        return np.asarray(np.clip(picture @ self.matrix[:3] + self.matrix[3], 0, 1))

    def exceeds(self, limit: float, source: Picture) -> bool:
        """Over most of the picture: in all, or by half as much again in one channel."""
        shift = np.abs(self(source) - source)
        size = np.maximum(np.sqrt((shift**2).mean(-1)), shift.max(-1) / _ONE_CHANNEL)
        return bool(np.quantile(size, _MOST_OF_THE_PICTURE) > limit * _FIT_ERROR)

    def is_drastic(self, source: Picture) -> bool:
        gains = np.linalg.svd(self.matrix[:3], compute_uv=False)
        is_steep = np.abs(np.log(gains + 1e-6)).max() > np.log(_MOST_GAIN)
        return bool(is_steep or np.abs(self(source) - source).mean() > _MOST_SHIFT)


@dataclass(frozen=True)
class Pair:
    """A source and its edit, small and aligned, and where the edit reaches."""

    source: Picture
    edited: Picture
    covered: Picture

    def difference(self, sigma: float = 2) -> Picture:
        return np.asarray(np.abs(blur(self.edited - self.source, sigma)).max(-1) * self.covered)


def find_tint(pair: Pair, threshold: float) -> tuple[Tint, float]:
    """The tint where nothing was edited, and about how much of the picture that is."""
    # An odd stride, so that it doesn't keep to the same columns.
    stride = max(1, pair.covered.sum() // _SAMPLES) | 1
    before, after = (blur(p, 2)[pair.covered][::stride] for p in (pair.source, pair.edited))
    colours, drift = np.c_[before, np.ones(len(before))], after - before
    # A majority may have been edited, so the fit starts from what changed least.
    quiet = np.abs(drift).max(1) <= _QUIET * threshold
    share = float(quiet.mean()) if quiet.mean() > _LEAST_QUIET else 1.0
    error = np.abs(drift - np.median(drift[quiet] if share < 1 else drift, 0)).max(1)
    for _ in range(_REFITS):
        scale = max(_OUTLIER * float(np.quantile(error, _LOW_QUANTILE * share)), _LEAST_OUTLIER)
        weighted = colours * np.clip(1 - (error / scale) ** 2, 0, 1)[:, None] ** 2
        ridge = _RIDGE * len(colours) * share
        change = np.linalg.solve(weighted.T @ colours + ridge, weighted.T @ drift)
        error = np.abs(colours @ change - drift).max(1)
    return Tint(change + np.eye(4, 3)), share


def changed_regions(pair: Pair, threshold: float, unedited: float) -> Picture:
    """Those that differ by more than repainting explains. `unedited` is a share of the picture."""

    def evidence(sigma: float) -> Picture:
        difference = pair.difference(sigma)
        # Repainting nudges edges and textures, so the busier a place, the more is forgiven.
        slope = np.hypot(*np.gradient(blur(pair.source, sigma), axis=(0, 1))).max(-1)
        usual = float(np.quantile(difference[pair.covered], unedited / 2))
        noise = np.clip(_OUTLIER * usual, threshold, 3 * threshold)
        return np.asarray(difference / (noise + _EDGE_SLACK * ndimage.maximum_filter(slope, 3)))

    strength = np.maximum(evidence(_FINE), evidence(_COARSE))
    regions, count = ndimage.label(strength > _FAINT)
    is_certain = np.bincount(regions[strength > 1], minlength=count + 1) >= _LEAST_CERTAIN_PIXELS
    grown = ndimage.binary_dilation(is_certain[regions], iterations=_GROWTH)
    # Small holes are parts of a new object that happen to match what was behind them.
    holes, _ = ndimage.label(ndimage.binary_fill_holes(grown) & ~grown)
    is_small = np.bincount(holes.ravel()) < grown.size * _LARGEST_HOLE
    return np.asarray(grown | (is_small[holes] & (holes > 0)))


def feathered(regions: Picture, feather: float) -> Picture:
    if not regions.any():
        return np.zeros(regions.shape, np.float32)
    distance = ndimage.distance_transform_edt(~regions)
    return np.asarray(np.clip(1 - distance / (1 + feather * max(regions.shape)), 0, 1), np.float32)
