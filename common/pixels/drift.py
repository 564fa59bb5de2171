"""Separates what an editor was asked to change from its drift: tinting and repainting the rest."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .framing import Array, blur

# This is plenty to fit a tint's twelve numbers.
_FIT_SAMPLE_PIXELS = 24_000
# If fewer pixels than this look unchanged, that is coincidence and not the editor holding still.
_MIN_QUIET_SHARE = 0.15
# This regulariser leaves the colours that a picture lacks as they are.
_RIDGE = np.diag([1, 1, 1, 1e-3]) * 2e-4
# A larger mean change of colour is a new style, light or palette, whatever was asked for.
_MAX_COLOUR_SHIFT = 0.1
# So is a tint that scales some colour up or down by a larger factor.
_MAX_COLOUR_GAIN = 1.35
# A change in one channel alone shows about this much less than one in all three.
_ONE_CHANNEL_FACTOR = 1.5
# A tint is judged by all but the colours that it moves most.
_TINT_QUANTILE = 0.8
# This leaves room for the error of the fit itself.
_FIT_ERROR_FACTOR = 1.02
# A pixel is quiet, meaning left alone, if it changed by at most this many thresholds.
_MAX_QUIET_THRESHOLDS = 1.5
_FIT_ITERATIONS = 8
# Tukey's biweight: pixels beyond this multiple of a low error quantile get no weight in the fit.
_OUTLIER_FACTOR = 4
_LOW_ERROR_QUANTILE = 0.4
_MIN_OUTLIER_ERROR = 0.01
# A thin change shows best at this blur.
_FINE_BLUR_PX = 1.2
# A faint, wide change shows best at this one.
_COARSE_BLUR_PX = 3
# How much of an edge's slope is forgiven, since repainting moves edges by about a pixel.
_EDGE_SLACK_PX = 1.5
# Hysteresis: a region extends down to this evidence, if enough of its pixels are above 1.
_FAINT_EVIDENCE = 0.5
_MIN_CERTAIN_PIXELS = 4
# A region grows by this much, to take in its soft edge.
_GROWTH_PX = 3
_MAX_HOLE_SHARE = 1 / 50


@dataclass(frozen=True)
class Tint:
    """An affine change of colour over a whole picture."""

    # This 4 x 3 matrix maps a source colour (r, g, b, 1) to the edit's colour.
    matrix: Array

    def __call__(self, picture: Array) -> Array:
        return np.asarray(np.clip(picture @ self.matrix[:3] + self.matrix[3], 0, 1))

    def exceeds(self, limit: float, source: Array) -> bool:
        """Returns whether the tint's shift of colour, bar the most extreme pixels, is over `limit`.

        A shift in one channel alone has to be half as large again.
        """
        shift = np.abs(self(source) - source)
        size = np.maximum(np.sqrt((shift**2).mean(-1)), shift.max(-1) / _ONE_CHANNEL_FACTOR)
        return bool(np.quantile(size, _TINT_QUANTILE) > limit * _FIT_ERROR_FACTOR)

    def is_drastic(self, source: Array) -> bool:
        """Returns whether the tint is too strong to be drift."""
        gains = np.linalg.svd(self.matrix[:3], compute_uv=False)
        is_steep = np.abs(np.log(gains + 1e-6)).max() > np.log(_MAX_COLOUR_GAIN)
        return bool(is_steep or np.abs(self(source) - source).mean() > _MAX_COLOUR_SHIFT)


@dataclass(frozen=True)
class AlignedPair:
    """A source and its edit, downscaled and aligned."""

    source: Array
    edited: Array
    # True where the edit, once aligned, overlaps the source.
    covered: Array

    def difference(self, sigma: float = 2) -> Array:
        """Returns each pixel's largest channel difference after a blur, or 0 where not covered."""
        return np.asarray(np.abs(blur(self.edited - self.source, sigma)).max(-1) * self.covered)


def find_tint(pair: AlignedPair, threshold: float) -> tuple[Tint, float]:
    """Returns the tint of the unedited pixels, and roughly what share of the picture they are."""
    # The stride is odd so that it doesn't keep to the same columns.
    stride = max(1, pair.covered.sum() // _FIT_SAMPLE_PIXELS) | 1
    before = blur(pair.source, 2)[pair.covered][::stride]
    after = blur(pair.edited, 2)[pair.covered][::stride]
    colours, drift = np.c_[before, np.ones(len(before))], after - before
    # A majority may have been edited, so the fit starts from what changed least.
    quiet = np.abs(drift).max(1) <= _MAX_QUIET_THRESHOLDS * threshold
    unedited_share = float(quiet.mean()) if quiet.mean() > _MIN_QUIET_SHARE else 1.0
    error = np.abs(drift - np.median(drift[quiet] if unedited_share < 1 else drift, 0)).max(1)
    for _ in range(_FIT_ITERATIONS):
        scale = max(
            _OUTLIER_FACTOR * float(np.quantile(error, _LOW_ERROR_QUANTILE * unedited_share)),
            _MIN_OUTLIER_ERROR,
        )
        weighted = colours * np.clip(1 - (error / scale) ** 2, 0, 1)[:, None] ** 2
        ridge = _RIDGE * len(colours) * unedited_share
        change = np.linalg.solve(weighted.T @ colours + ridge, weighted.T @ drift)
        error = np.abs(colours @ change - drift).max(1)
    return Tint(change + np.eye(4, 3)), unedited_share


def changed_regions(pair: AlignedPair, threshold: float, unedited_share: float) -> Array:
    """Returns a boolean mask of the regions that differ by more than repainting explains."""

    def evidence(sigma: float) -> Array:
        difference = pair.difference(sigma)
        # Repainting nudges edges and textures, so the busier a place, the more is forgiven.
        slope = np.hypot(*np.gradient(blur(pair.source, sigma), axis=(0, 1))).max(-1)
        typical_difference = float(np.quantile(difference[pair.covered], unedited_share / 2))
        noise = np.clip(_OUTLIER_FACTOR * typical_difference, threshold, 3 * threshold)
        return np.asarray(difference / (noise + _EDGE_SLACK_PX * ndimage.maximum_filter(slope, 3)))

    strength = np.maximum(evidence(_FINE_BLUR_PX), evidence(_COARSE_BLUR_PX))
    regions, count = ndimage.label(strength > _FAINT_EVIDENCE)
    is_certain = np.bincount(regions[strength > 1], minlength=count + 1) >= _MIN_CERTAIN_PIXELS
    grown = ndimage.binary_dilation(is_certain[regions], iterations=_GROWTH_PX)
    # Small holes are parts of a new object that happen to match what was behind them.
    holes, _ = ndimage.label(ndimage.binary_fill_holes(grown) & ~grown)
    is_small = np.bincount(holes.ravel()) < grown.size * _MAX_HOLE_SHARE
    return np.asarray(grown | (is_small[holes] & (holes > 0)))
