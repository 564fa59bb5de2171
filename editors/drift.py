"""Measures how an editor has moved and tinted the parts of a picture that it did not edit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

# (height, width, 3), from 0 to 1.
Picture = NDArray[Any]
_SAMPLES = 6000
_MAX_WARP = 0.15


def blur(picture: Picture, sigma: float) -> Picture:
    return np.asarray(ndimage.gaussian_filter(picture, (sigma, sigma, 0)[: picture.ndim]))


def _edges(picture: Picture, sigma: float) -> Picture:
    """A band of detail, which a shift of colour leaves alone."""
    grey = picture.mean(-1)
    return blur(grey, sigma) - blur(grey, 3 * sigma)


def _misfit(warp: Picture, points: Picture, wanted: Picture, band: Picture) -> Picture:
    half = np.array(band.shape)[:, None] / 2
    moved = points + half * (warp[:2, None] * ((points + 0.5) / half - 1) + warp[2:, None])
    return np.asarray(ndimage.map_coordinates(band, moved, order=1, mode="nearest") - wanted)


def find_warp(source: Picture, edited: Picture) -> Picture:
    """Zoom and shift (y, x each) that take a source position, from -1 to 1, to the edit's."""
    rng, warp = np.random.default_rng(0), np.zeros(4)
    points = rng.uniform(0.04, 0.96, (2, _SAMPLES)) * (np.array(source.shape[:2])[:, None] - 1)
    for sigma in np.maximum(max(source.shape) / np.array([48, 160, 512]), 1):
        wanted = ndimage.map_coordinates(_edges(source, sigma), points, order=1)
        data = points, wanted, _edges(edited, sigma)
        # The robust loss lets the edited part disagree without dragging the rest along.
        fit = optimize.least_squares(
            _misfit, warp, loss="cauchy", f_scale=0.005, max_nfev=20, args=data
        )
        warp = fit.x
    still = np.log1p((_misfit(np.zeros(4), *data) / 0.005) ** 2).sum() * 0.005**2 / 2
    # On a bare background, following a moved object would pass for a better fit.
    is_real = fit.cost < 0.9 * still and np.abs(warp).max() < _MAX_WARP
    return warp if is_real else np.zeros(4)


def find_tint(source: Picture, edited: Picture) -> Picture:
    """The 4x3 matrix that takes a source colour, and 1, to the edit's, where nothing was edited."""
    stride = max(1, source.shape[0] * source.shape[1] // (4 * _SAMPLES)) | 1
    before, after = (blur(picture, 2).reshape(-1, 3)[::stride] for picture in (source, edited))
    colours, drift = np.c_[before, np.ones(len(before))], after - before
    error = np.abs(drift - np.median(drift, 0)).max(1)
    for _ in range(8):
        scale = max(4 * float(np.quantile(error, 0.4)), 0.01)
        weighted = colours * np.clip(1 - (error / scale) ** 2, 0, 1)[:, None] ** 2
        # The ridge keeps colours that the picture lacks as they are.
        ridge = np.diag([1, 1, 1, 1e-3]) * 2e-4 * len(colours)
        change = np.linalg.solve(weighted.T @ colours + ridge, weighted.T @ drift)
        error = np.abs(colours @ change - drift).max(1)
    return np.asarray(change + np.eye(4, 3))
