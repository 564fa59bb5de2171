"""Finds where an editor's result lies in its source: editors shift, zoom and crop.

scipy is slow to import, so this module is imported only when a picture needs it.
"""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize, signal
from torch import Tensor

from .compositing import Warp
from .pictures import resize, rgb, shrink

# (height, width, 3) or (height, width), from 0 to 1.
Picture = NDArray[Any]
WORKING_SIZE = 512
# Below this there is too little picture to tell anything from.
SMALLEST_SIDE = 8
_SAMPLES = 6000
# The most that the fine fit may move from where it starts, as a share of half the frame.
_MAX_NUDGE = 0.15
# Detail that differs by more than this was edited, and stops pulling on the fit.
_OUTLIER = 0.005
# Crops are searched for on a thumbnail, from the whole frame down to a third of it, in 2% steps.
_SEARCH_SIZE = 96
_CROP_SCALES = 0.98 ** np.arange(55)
# A crop must match this well, and this much better than the whole frame does.
_LEAST_MATCH, _LEAST_GAIN = 0.5, 0.15


def blur(picture: Picture, sigma: float) -> Picture:
    return np.asarray(ndimage.gaussian_filter(picture, (sigma, sigma, 0)[: picture.ndim]))


def _edges(picture: Picture, sigma: float) -> Picture:
    """A band of detail, which a shift of colour leaves alone."""
    grey = picture.mean(-1)
    return blur(grey, sigma) - blur(grey, 3 * sigma)


def _moved(warp: Picture, points: Picture, shape: tuple[int, ...]) -> Picture:
    half = np.array(shape)[:, None] / 2
    return np.asarray(
        points + half * (warp[:2, None] * ((points + 0.5) / half - 1) + warp[2:, None])
    )


def _misfit(warp: Picture, points: Picture, wanted: Picture, band: Picture) -> Picture:
    found = ndimage.map_coordinates(band, _moved(warp, points, band.shape), order=1, mode="nearest")
    return np.asarray(found - wanted)


def _refine(source: Picture, edited: Picture, start: Warp) -> Warp:
    """Both pictures have one size."""
    first, shape = np.array(astuple(start)), source.shape[:2]
    last_pixel = np.array(shape)[:, None] - 1
    points = np.random.default_rng(0).uniform(0.04, 0.96, (2, _SAMPLES)) * last_pixel
    landed = _moved(first, points, shape)
    points, warp = points[:, ((landed >= 0) & (landed <= last_pixel)).all(0)], first
    magnified = np.sqrt((1 + start.zoom_y) * (1 + start.zoom_x))
    for sigma in np.maximum(max(shape) / np.array([48, 160, 512]), 1):
        wanted = ndimage.map_coordinates(_edges(source, sigma), points, order=1)
        data = points, wanted, _edges(edited, sigma * magnified)
        fit = optimize.least_squares(
            _misfit, warp, loss="cauchy", f_scale=_OUTLIER, max_nfev=20, args=data
        )
        warp = fit.x
    still = np.log1p((_misfit(first, *data) / _OUTLIER) ** 2).sum() * _OUTLIER**2 / 2
    # On a bare background, following a moved object would pass for a better fit.
    is_real = fit.cost < 0.9 * still and np.abs(warp - first).max() < _MAX_NUDGE
    return Warp(*map(float, warp)) if is_real else start


def _match(scene: Picture, piece: Picture) -> tuple[float, int, int]:
    """The best normalised correlation of a piece with a scene, and its top and left there."""
    product = signal.correlate(scene, piece, "valid", "fft")
    energy = signal.correlate(scene**2, np.ones_like(piece), "valid", "fft").clip(0)
    scores = product / (np.sqrt(energy * (piece**2).sum()) + 1e-6 * piece.size)
    top, left = np.unravel_index(scores.argmax(), scores.shape)
    return float(scores.max()), int(top), int(left)


def _crops(
    scene: Picture, edited: Tensor, widest: tuple[float, float]
) -> Iterator[tuple[float, Warp]]:
    """`widest` is the share of the source's height and width that the edit's shape can cover."""
    rows, columns = scene.shape
    for scale in _CROP_SCALES:
        tall, wide = widest[0] * scale, widest[1] * scale
        size = round(rows * tall), round(columns * wide)
        if min(size) >= SMALLEST_SIDE:
            score, top, left = _match(scene, _edges(resize(edited, *size)[0].numpy(), 1))
            # From the middle, in pixels. Under one is rounding: most crops are centred.
            down, across = top - (rows - size[0]) / 2, left - (columns - size[1]) / 2
            down, across = (offset if abs(offset) >= 1 else 0.0 for offset in (down, across))
            yield score, Warp.of_crop(tall, wide, down / rows, across / columns)


def _find_crop(source: Tensor, edited: Tensor, widest: tuple[float, float]) -> Warp:
    thumbnail, edited = shrink(source, _SEARCH_SIZE), shrink(edited, 2 * _SEARCH_SIZE)
    scene = _edges(thumbnail[0].numpy(), 1)
    whole, _, _ = _match(scene, _edges(resize(edited, *scene.shape)[0].numpy(), 1))
    if whole > 1 - _LEAST_GAIN:
        return Warp()
    score, crop = max(_crops(scene, edited, widest), key=lambda c: c[0], default=(0.0, Warp()))
    return crop if score > max(_LEAST_MATCH, whole + _LEAST_GAIN) else Warp()


def working_copy(source: Tensor, edited: Tensor) -> Tensor:
    """The source, small, and with no detail that the edit couldn't have."""
    return shrink(rgb(source), min(WORKING_SIZE, max(edited.shape[1:3]))).float().cpu()


def find_warp(source: Tensor, edited: Tensor) -> Warp:
    """For one image of each, at any sizes."""
    small = working_copy(source, edited)
    if min(small.shape[1:3]) < SMALLEST_SIDE:
        return Warp()
    wider = (edited.shape[2] / edited.shape[1]) / (source.shape[2] / source.shape[1])
    stretched = resize(rgb(edited), *small.shape[1:3]).float().cpu()
    crop = _find_crop(small, stretched, (min(1.0, 1 / wider), min(1.0, wider)))
    return _refine(small[0].numpy(), stretched[0].numpy(), crop)
