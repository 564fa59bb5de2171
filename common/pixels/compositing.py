"""Lays an edit over its full-size source, a strip at a time, so that 8,192 px needs no copies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .pictures import resize, rgb

_PIXELS_PER_STRIP = 2**19
# An edit that misses this much of the frame was cropped. Less is drift.
_MIN_CROP_ZOOM = 0.03
# The edge of a crop fades over this share of half its width.
_FADE_SHARE = 0.03


@dataclass(frozen=True)
class Warp:
    """The zoom and shift from a source to its edit.

    A coordinate in the source, from -1 to 1, is at (1 + zoom) * coordinate + shift in the edit.
    """

    zoom_y: float = 0.0
    zoom_x: float = 0.0
    shift_y: float = 0.0
    shift_x: float = 0.0

    @classmethod
    def of_crop(cls, height_share: float, width_share: float, down: float, across: float) -> "Warp":
        """Returns the warp of a crop, from its size and its offset from the centre.

        All four are shares of the source's height or width.
        """
        return cls(
            1 / height_share - 1,
            1 / width_share - 1,
            -2 * down / height_share,
            -2 * across / width_share,
        )

    @property
    def is_crop(self) -> bool:
        return max(self.zoom_y, self.zoom_x) > _MIN_CROP_ZOOM


@dataclass(frozen=True)
class Strip:
    """A run of rows in a frame of that height and width."""

    rows: slice
    height: int
    width: int

    def _sampling_grid(self, warp: Warp, device: torch.device) -> Tensor:
        """Returns each pixel's x and y in the edit, as a grid for `grid_sample`."""
        ys = (torch.arange(self.height, device=device)[self.rows] + 0.5) * 2 / self.height - 1
        xs = (torch.arange(self.width, device=device) + 0.5) * 2 / self.width - 1
        moved = xs * (1 + warp.zoom_x) + warp.shift_x, ys * (1 + warp.zoom_y) + warp.shift_y
        return torch.stack(torch.meshgrid(*moved, indexing="xy"), -1)[None]

    def sample_image(self, image: Tensor, warp: Warp = Warp(), mode: str = "bicubic") -> Tensor:
        """Returns these rows of an image that spans the frame at any size, with the warp undone."""
        if warp == Warp() and image.shape[1:3] == (self.height, self.width):
            return image[:, self.rows]
        planes, grid = image.movedim(-1, 1).float(), self._sampling_grid(warp, image.device)
        sampled = functional.grid_sample(planes, grid, mode, "border", align_corners=False)
        return sampled.movedim(1, -1).clamp(0, 1)

    def sample_mask(self, mask: Tensor) -> Tensor:
        """Returns these rows of a mask that spans the frame at any size."""
        return self.sample_image(mask[..., None], mode="bilinear")[..., 0]

    def coverage(self, warp: Warp, device: torch.device) -> Tensor:
        """Returns 1 where the edit covers these rows, fading to 0 at the edges of a crop."""
        grid = self._sampling_grid(warp, device)
        if not warp.is_crop:
            return (grid.abs().amax(-1) <= 1).float()
        x, y = grid.unbind(-1)
        # An edge that the edit shares with the frame is no seam.
        edge_fades = [
            (1 - sign * coordinate) / _FADE_SHARE
            for coordinate, zoom, shift in (
                (x, warp.zoom_x, warp.shift_x),
                (y, warp.zoom_y, warp.shift_y),
            )
            for sign in (-1, 1)
            if zoom + sign * shift > _FADE_SHARE / 3
        ]
        return torch.stack(edge_fades).amin(0).clamp(0, 1)


def strips(height: int, width: int) -> Iterator[Strip]:
    """Returns the frame as strips, from the top down."""
    step = max(1, _PIXELS_PER_STRIP // width)
    return (Strip(slice(top, top + step), height, width) for top in range(0, height, step))


def whole_frame(height: int, width: int) -> Strip:
    return Strip(slice(None), height, width)


def no_larger_than(edited: Tensor, height: int, width: int, warp: Warp) -> Tensor:
    """Returns the edit, scaled down if it is finer than its frame, since sampling would alias."""
    rows, columns = round(height / (1 + warp.zoom_y)), round(width / (1 + warp.zoom_x))
    is_finer = edited.shape[1] * edited.shape[2] > 1.2 * rows * columns
    return resize(edited, rows, columns) if is_finer else edited


def blend(source: Tensor, edited: Tensor, mask: Tensor) -> Tensor:
    """Returns the edit over the source, bit-identical to the source wherever the mask is 0."""
    return torch.lerp(source, edited.to(source), mask[..., None].to(source))


def composite(
    source: Tensor, layer: Callable[[Strip], Tensor], weight: Callable[[Strip], Tensor]
) -> tuple[Tensor, Tensor]:
    """Returns one source image with a layer blended in, and the mask of weights that was used."""
    image, mask = rgb(source).clone(), source.new_zeros(source.shape[:3])
    for strip in strips(*source.shape[1:3]):
        mask[:, strip.rows] = share = weight(strip)
        if share.any():
            image[:, strip.rows] = blend(image[:, strip.rows], layer(strip), share)
    return image, mask


def put_back(source: Tensor, edited: Tensor, warp: Warp) -> Tensor:
    """Returns the edit in its source's frame: a crop where it came from, or else stretched."""
    size = source.shape[1], source.shape[2]
    if not warp.is_crop:
        return resize(rgb(edited), *size).to(source)
    edited = no_larger_than(rgb(edited), *size, warp)
    image, _ = composite(
        source,
        lambda strip: strip.sample_image(edited, warp),
        lambda strip: strip.coverage(warp, source.device),
    )
    return image
