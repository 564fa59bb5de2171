"""Fills a hole with the ground around it, tile by tile, and never with a neighbour."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.filling import box_blur, distance_from, fill_from_nearest
from ....common.pixels.shapes import Mask, Shape
from ....common.pixels.windows import Window

_WORKING_SIDE_PX = 160
# Lengths in pixels are those of the window's small copy.
_TILE_PX = 12
# The step between the tiles that cover the hole.
_STRIDE_PX = 8
# The step between the tiles of ground that may be copied.
_SOURCE_STRIDE_PX = 2
# The weight of the smooth guess in the hole, beside 1 for ground that is really there.
_GUESS_WEIGHT = 0.25
# What it costs to copy from one tile higher or lower, as a mean squared error.
_COST_PER_ROW = 0.0006
# A tile whose colour is this far from the guess is worse than the guess.
_MAX_COLOUR_MISMATCH = 0.15
# The weight of the guess under the tiles, where it shows only if there is none.
_UNDERLAY_WEIGHT = 0.003
# Colours are alike if they are within one bin of each other.
_COLOUR_BINS = 12
_MIN_COMMON_SHARE = 0.025
# A tile's top and left.
Corner = tuple[int, int]


def matches_sample(picture: Mask, sample: Mask) -> Mask:
    """Returns a mask of the pixels whose colour is common within the `sample` mask.

    This keeps things that no locator named from being taken for ground.
    """
    from scipy import ndimage

    if not sample.any():
        return np.ones_like(sample)
    bins = np.clip(box_blur(picture, 3, 3) * _COLOUR_BINS, 0, _COLOUR_BINS - 1).astype(int)
    counts, _ = np.histogramdd(bins[sample], _COLOUR_BINS, [(0, _COLOUR_BINS)] * 3)
    shares = ndimage.convolve(counts, np.ones((3, 3, 3)), mode="constant") / sample.sum()
    return np.asarray(shares[tuple(np.moveaxis(bins, -1, 0))] > _MIN_COMMON_SHARE)


def _tiles(array: Mask) -> Mask:
    """Returns a view of every tile of the array, indexed by its top and left."""
    return sliding_window_view(array, (_TILE_PX, _TILE_PX), (0, 1))


def _corners(hole: Mask) -> list[Corner]:
    """Returns the corners of the tiles that cover the hole, from its rim inwards."""
    rows, columns = (
        {*range(0, side - _TILE_PX, _STRIDE_PX), side - _TILE_PX} for side in hole.shape
    )
    depths = _tiles(distance_from(~hole))
    by_depth = sorted((float(depths[y, x].mean()), y, x) for y in rows for x in columns)
    return [(y, x) for depth, y, x in by_depth if depth]


def _tile_matches(guess: Mask, hole: Mask, is_ground: Mask) -> Iterator[tuple[Corner, Corner]]:
    """Yields each tile of the hole, with the ground tile that best continues its surroundings."""
    sources = (
        np.argwhere(_tiles(is_ground)[::_SOURCE_STRIDE_PX, ::_SOURCE_STRIDE_PX].all((2, 3)))
        * _SOURCE_STRIDE_PX
    )
    if not len(sources):
        return
    candidates = _tiles(guess)[tuple(sources.T)].reshape(len(sources), -1)
    squares, filled = candidates**2, guess.copy()
    trust = np.where(is_ground & ~hole, 1, _GUESS_WEIGHT).astype(np.float32)
    for y, x in _corners(hole):
        target = np.s_[y : y + _TILE_PX, x : x + _TILE_PX]
        weights = np.tile(trust[target].ravel(), 3)
        wanted = _tiles(filled)[y, x].ravel()
        error = (squares @ weights - 2 * candidates @ (weights * wanted)) / weights.sum()
        top, left = sources[np.argmin(error + _COST_PER_ROW * np.abs(sources[:, 0] - y) / _TILE_PX)]
        mismatch = np.abs(_tiles(guess)[top, left].mean((1, 2)) - filled[target].mean((0, 1))).max()
        if mismatch > _MAX_COLOUR_MISMATCH:
            continue
        is_open = trust[target] < 1
        filled[target][is_open] = guess[top : top + _TILE_PX, left : left + _TILE_PX][is_open]
        trust[target] = 1
        yield (y, x), (int(top), int(left))


def _ramp(length: int) -> Tensor:
    """Returns weights along one side of a tile, which fade it into the tiles that it overlaps."""
    distance = torch.minimum(torch.arange(length) + 0.5, length - torch.arange(length) - 0.5)
    return (distance / (length * (1 - _STRIDE_PX / _TILE_PX))).clamp(max=1) ** 2


def _quilted(window: Window, guess: Mask, hole: Mask, is_ground: Mask) -> Tensor:
    """Returns the window with ground tiles over the hole, at full size to keep their grain."""
    (width, height), (columns, rows) = window.full_size, window.size
    tile_height, tile_width = round(_TILE_PX * height / rows), round(_TILE_PX * width / columns)
    fade = (_ramp(tile_height)[:, None] * _ramp(tile_width))[..., None]

    def full_size_slices(corner: Corner) -> tuple[int, slice, slice]:
        top = min(round(corner[0] * height / rows), height - tile_height)
        left = min(round(corner[1] * width / columns), width - tile_width)
        return 0, slice(top, top + tile_height), slice(left, left + tile_width)

    total = window.enlarged(guess).float().mul_(_UNDERLAY_WEIGHT)
    weight = torch.full((1, height, width, 1), _UNDERLAY_WEIGHT)
    if min(hole.shape) >= _TILE_PX:
        for target, source in _tile_matches(guess, hole, is_ground):
            total[full_size_slices(target)] += window.pixels[full_size_slices(source)] * fade
            weight[full_size_slices(target)] += fade
    return total.div_(weight)


def fill(picture: Tensor, hole: Shape, not_ground: Sequence[Shape]) -> None:
    """Fills the hole in place. `not_ground` is whatever else must not be copied into it."""
    bounds = hole.bounds
    wide, tall = bounds.grown(1.0, 0.04), bounds.grown(0.35, 0.04)
    window = Window(picture, Box(wide.left, tall.top, wide.right, tall.bottom), _WORKING_SIDE_PX)
    inside = window.mask([hole]) > 0
    is_ground = ~inside & (distance_from(window.mask(not_ground) > 0.1) > 1.5)
    distance = distance_from(inside)
    is_ground &= matches_sample(window.small, is_ground & (distance < _TILE_PX / 2))
    guess = np.where(
        is_ground[..., None], window.small, fill_from_nearest(window.small, is_ground, sideways=12)
    )
    quilt = _quilted(window, guess, distance < 3, is_ground & (distance >= 1))
    difference = box_blur(guess - window.shrunk(quilt), 3, 3)
    quilt += window.enlarged(fill_from_nearest(difference, is_ground & (distance < 3), finest=5))
    window.pixels.lerp_(quilt.clamp_(0, 1).to(picture), window.full_mask([hole]))
