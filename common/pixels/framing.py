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
Array = NDArray[Any]
_WORKING_SIDE_PX = 512
# Below this there is too little picture to tell anything from.
MIN_SIDE_PX = 8
_SAMPLE_COUNT = 6000
# The most that the fine fit may move from where it starts, as a share of half the frame.
_MAX_NUDGE_SHARE = 0.15
# Detail that differs by more than this was edited, and stops pulling on the fit.
_OUTLIER_RESIDUAL = 0.005
# Crops are searched for on a thumbnail, from the whole frame down to a third of it, in 2% steps.
_SEARCH_SIDE_PX = 96
_CROP_SCALES = 0.98 ** np.arange(55)
_MIN_CROP_CORRELATION = 0.5
# A crop must match this much better than the whole frame does.
_MIN_CORRELATION_GAIN = 0.15


def blur(picture: Array, sigma: float) -> Array:
    """Returns the picture under a Gaussian blur, channel by channel."""
    return np.asarray(ndimage.gaussian_filter(picture, (sigma, sigma, 0)[: picture.ndim]))


def _edges(picture: Array, sigma: float) -> Array:
    """Returns a band-pass of the picture's grey levels, which a shift of colour leaves alone."""
    grey = picture.mean(-1)
    return blur(grey, sigma) - blur(grey, 3 * sigma)


def _warp_points(warp: Array, points: Array, shape: tuple[int, ...]) -> Array:
    """Returns where source points, (2, n) as y and x, land in the edit under the warp."""
    half = np.array(shape)[:, None] / 2
    return np.asarray(
        points + half * (warp[:2, None] * ((points + 0.5) / half - 1) + warp[2:, None])
    )


def _residuals(warp: Array, points: Array, source_edges: Array, edited_edges: Array) -> Array:
    """Returns the edit's edges at the warped points, minus the source's edges at the points."""
    sampled = ndimage.map_coordinates(
        edited_edges, _warp_points(warp, points, edited_edges.shape), order=1, mode="nearest"
    )
    return np.asarray(sampled - source_edges)


def _refine(source: Array, edited: Array, start: Warp) -> Warp:
    """Returns the warp fitted coarse to fine from `start`, or `start` if the fit is no real gain.

    Both pictures must have the same size.
    """
    initial, shape = np.array(astuple(start)), source.shape[:2]
    last_pixel = np.array(shape)[:, None] - 1
    points = np.random.default_rng(0).uniform(0.04, 0.96, (2, _SAMPLE_COUNT)) * last_pixel
    landed = _warp_points(initial, points, shape)
    points = points[:, ((landed >= 0) & (landed <= last_pixel)).all(0)]
    warp = initial
    magnification = np.sqrt((1 + start.zoom_y) * (1 + start.zoom_x))
    for sigma in np.maximum(max(shape) / np.array([48, 160, 512]), 1):
        source_edges = ndimage.map_coordinates(_edges(source, sigma), points, order=1)
        residual_args = points, source_edges, _edges(edited, sigma * magnification)
        fit = optimize.least_squares(
            _residuals,
            warp,
            loss="cauchy",
            f_scale=_OUTLIER_RESIDUAL,
            max_nfev=20,
            args=residual_args,
        )
        warp = fit.x
    errors = _residuals(initial, *residual_args) / _OUTLIER_RESIDUAL
    initial_cost = np.log1p(errors**2).sum() * _OUTLIER_RESIDUAL**2 / 2
    # On a bare background, following a moved object would pass for a better fit.
    is_real = fit.cost < 0.9 * initial_cost and np.abs(warp - initial).max() < _MAX_NUDGE_SHARE
    return Warp(*map(float, warp)) if is_real else start


def _best_match(scene: Array, piece: Array) -> tuple[float, int, int]:
    """Returns the best normalised correlation of a piece with a scene, and its top and left."""
    product = signal.correlate(scene, piece, "valid", "fft")
    energy = signal.correlate(scene**2, np.ones_like(piece), "valid", "fft").clip(0)
    scores = product / (np.sqrt(energy * (piece**2).sum()) + 1e-6 * piece.size)
    top, left = np.unravel_index(scores.argmax(), scores.shape)
    return float(scores.max()), int(top), int(left)


def _candidate_crops(
    scene: Array, edited: Tensor, widest: tuple[float, float]
) -> Iterator[tuple[float, Warp]]:
    """Yields the score and the warp of the edit's best match in the scene, for each crop size.

    `widest` is the share of the source's height and width that the edit's shape can cover.
    """
    rows, columns = scene.shape
    for scale in _CROP_SCALES:
        height_share, width_share = widest[0] * scale, widest[1] * scale
        size = round(rows * height_share), round(columns * width_share)
        if min(size) >= MIN_SIDE_PX:
            score, top, left = _best_match(scene, _edges(resize(edited, *size)[0].numpy(), 1))
            # The offset from the middle. Under a pixel is rounding, since most crops are centred.
            down, across = top - (rows - size[0]) / 2, left - (columns - size[1]) / 2
            down, across = (offset if abs(offset) >= 1 else 0.0 for offset in (down, across))
            yield score, Warp.of_crop(height_share, width_share, down / rows, across / columns)


def _find_crop(source: Tensor, edited: Tensor, widest: tuple[float, float]) -> Warp:
    """Returns the warp of the crop that the edit shows, or the identity if it is no crop."""
    thumbnail, edited = shrink(source, _SEARCH_SIDE_PX), shrink(edited, 2 * _SEARCH_SIDE_PX)
    scene = _edges(thumbnail[0].numpy(), 1)
    full_frame_score, _, _ = _best_match(scene, _edges(resize(edited, *scene.shape)[0].numpy(), 1))
    if full_frame_score > 1 - _MIN_CORRELATION_GAIN:
        return Warp()
    score, crop = max(
        _candidate_crops(scene, edited, widest), key=lambda match: match[0], default=(0.0, Warp())
    )
    is_crop = score > max(_MIN_CROP_CORRELATION, full_frame_score + _MIN_CORRELATION_GAIN)
    return crop if is_crop else Warp()


def working_copy(source: Tensor, edited: Tensor) -> Tensor:
    """Returns a small RGB copy of the source, with no detail that the edit couldn't have."""
    return shrink(rgb(source), min(_WORKING_SIDE_PX, max(edited.shape[1:3]))).float().cpu()


def find_warp(source: Tensor, edited: Tensor) -> Warp:
    """Returns the warp from one source image to its edit. They may have any sizes."""
    small = working_copy(source, edited)
    if min(small.shape[1:3]) < MIN_SIDE_PX:
        return Warp()
    relative_aspect = (edited.shape[2] / edited.shape[1]) / (source.shape[2] / source.shape[1])
    stretched = resize(rgb(edited), *small.shape[1:3]).float().cpu()
    crop = _find_crop(small, stretched, (min(1.0, 1 / relative_aspect), min(1.0, relative_aspect)))
    return _refine(small[0].numpy(), stretched[0].numpy(), crop)
