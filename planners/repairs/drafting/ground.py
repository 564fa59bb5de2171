"""Fills a hole with the ground around it, tile by tile, and never with a neighbour."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.filling import averaged, distance_from, spread
from ....common.pixels.shapes import Mask, Shape
from ....common.pixels.windows import Window

_SIZE = 160
# In small pixels: a tile, the step from one to the next, and the step between those to borrow.
_TILE, _STEP, _LATTICE = 12, 8, 2
# The weight of the smooth guess in the hole, beside 1 for ground that is really there.
_GUESS = 0.25
# What it costs to borrow from one tile higher or lower, as a mean squared error.
_PER_RISE = 0.0006
# A tile whose colour is this far from the guess is worse than the guess.
_UNLIKE = 0.15
# The weight of the guess under the tiles, where it shows only if there is none.
_FAINT = 0.003
# Colours are alike within one of this many levels, and common above this share.
_LEVELS, _COMMON = 12, 0.025
# A tile's top and left.
Corner = tuple[int, int]


def looks_like(picture: Mask, sample: Mask) -> Mask:
    """Where its colour is a common one in the sample. What no locator named is not ground either."""
    from scipy import ndimage

    if not sample.any():
        return np.ones_like(sample)
    bins = np.clip(averaged(picture, 3, 3) * _LEVELS, 0, _LEVELS - 1).astype(int)
    counts, _ = np.histogramdd(bins[sample], _LEVELS, [(0, _LEVELS)] * 3)
    shares = ndimage.convolve(counts, np.ones((3, 3, 3)), mode="constant") / sample.sum()
    return np.asarray(shares[tuple(np.moveaxis(bins, -1, 0))] > _COMMON)


def _tiles(array: Mask) -> Mask:
    return sliding_window_view(array, (_TILE, _TILE), (0, 1))


def _corners(hole: Mask) -> list[Corner]:
    """Of the tiles that cover the hole, from its rim inwards."""
    rows, columns = ({*range(0, side - _TILE, _STEP), side - _TILE} for side in hole.shape)
    depths = _tiles(distance_from(~hole))
    every = sorted((float(depths[y, x].mean()), y, x) for y in rows for x in columns)
    return [(y, x) for depth, y, x in every if depth]


def _borrowings(guess: Mask, hole: Mask, is_ground: Mask) -> Iterator[tuple[Corner, Corner]]:
    """Each tile of the hole, with the tile of ground that best continues what is around it."""
    sources = np.argwhere(_tiles(is_ground)[::_LATTICE, ::_LATTICE].all((2, 3))) * _LATTICE
    if not len(sources):
        return
    offered = _tiles(guess)[tuple(sources.T)].reshape(len(sources), -1)
    squares, filled = offered**2, guess.copy()
    trust = np.where(hole, _GUESS, np.where(is_ground, 1, _GUESS)).astype(np.float32)
    for y, x in _corners(hole):
        here = np.s_[y : y + _TILE, x : x + _TILE]
        weights, wanted = np.tile(trust[here].ravel(), 3), _tiles(filled)[y, x].ravel()
        error = (squares @ weights - 2 * offered @ (weights * wanted)) / weights.sum()
        top, left = sources[np.argmin(error + _PER_RISE * np.abs(sources[:, 0] - y) / _TILE)]
        if (
            np.abs(_tiles(guess)[top, left].mean((1, 2)) - filled[here].mean((0, 1))).max()
            > _UNLIKE
        ):
            continue
        is_open = trust[here] < 1
        filled[here][is_open] = guess[top : top + _TILE, left : left + _TILE][is_open]
        trust[here] = 1
        yield (y, x), (int(top), int(left))


def _ramp(length: int) -> Tensor:
    """Tiles fade into one another where they overlap."""
    distance = torch.minimum(torch.arange(length) + 0.5, length - torch.arange(length) - 0.5)
    return (distance / (length * (1 - _STEP / _TILE))).clamp(max=1) ** 2


def _quilted(window: Window, guess: Mask, hole: Mask, is_ground: Mask) -> Tensor:
    """At the window's full size, so that the ground keeps its grain."""
    (width, height), (columns, rows) = window.full_size, window.size
    tall, wide = round(_TILE * height / rows), round(_TILE * width / columns)
    fade = (_ramp(tall)[:, None] * _ramp(wide))[..., None]

    def full(corner: Corner) -> tuple[int, slice, slice]:
        top = min(round(corner[0] * height / rows), height - tall)
        left = min(round(corner[1] * width / columns), width - wide)
        return 0, slice(top, top + tall), slice(left, left + wide)

    total, weight = (
        window.enlarged(guess).float().mul_(_FAINT),
        torch.full((1, height, width, 1), _FAINT),
    )
    if min(hole.shape) >= _TILE:
        for here, there in _borrowings(guess, hole, is_ground):
            total[full(here)] += window.pixels[full(there)] * fade
            weight[full(here)] += fade
    return total.div_(weight)


def fill(picture: Tensor, hole: Shape, not_ground: Sequence[Shape]) -> None:
    """In place. `not_ground` is whatever else must not be borrowed."""
    bounds = hole.bounds
    wide, tall = bounds.grown(1.0, 0.04), bounds.grown(0.35, 0.04)
    window = Window(picture, Box(wide.left, tall.top, wide.right, tall.bottom), _SIZE)
    inside = window.mask([hole]) > 0
    is_ground = ~inside & (distance_from(window.mask(not_ground) > 0.1) > 1.5)
    distance = distance_from(inside)
    is_ground &= looks_like(window.small, is_ground & (distance < _TILE / 2))
    guess = np.where(
        is_ground[..., None], window.small, spread(window.small, is_ground, sideways=12)
    )
    quilt = _quilted(window, guess, distance < 3, is_ground & (distance >= 1))
    step = averaged(guess - window.shrunk(quilt), 3, 3)
    quilt += window.enlarged(spread(step, is_ground & (distance < 3), finest=5))
    window.pixels.lerp_(quilt.clamp_(0, 1).to(picture), window.full_mask([hole]))
