"""Lays an edit over its full-size source, a strip at a time, so that 8,192 px needs no copies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .pictures import resize, rgb

_PIXELS_PER_STRIP = 2**19
# An edit that misses this much of the frame was cropped. Less is drift.
_CROPPED = 0.03
# The edge of a crop fades over this share of half its width.
_FADE = 0.03


@dataclass(frozen=True)
class Warp:
    """A place in the source, from -1 to 1, is at (1 + zoom) * place + shift in the edit."""

    zoom_y: float = 0.0
    zoom_x: float = 0.0
    shift_y: float = 0.0
    shift_x: float = 0.0

    @classmethod
    def of_crop(cls, tall: float, wide: float, down: float, across: float) -> "Warp":
        """From its size, and how far its middle is from the source's, as shares of the source."""
        return cls(1 / tall - 1, 1 / wide - 1, -2 * down / tall, -2 * across / wide)

    @property
    def is_crop(self) -> bool:
        return max(self.zoom_y, self.zoom_x) > _CROPPED


@dataclass(frozen=True)
class Strip:
    """Some rows of a frame."""

    rows: slice
    height: int
    width: int

    def _places(self, warp: Warp, device: torch.device) -> Tensor:
        """Each pixel's x and y in the edit."""
        ys = (torch.arange(self.height, device=device)[self.rows] + 0.5) * 2 / self.height - 1
        xs = (torch.arange(self.width, device=device) + 0.5) * 2 / self.width - 1
        moved = xs * (1 + warp.zoom_x) + warp.shift_x, ys * (1 + warp.zoom_y) + warp.shift_y
        return torch.stack(torch.meshgrid(*moved, indexing="xy"), -1)[None]

    def of(self, image: Tensor, warp: Warp = Warp(), mode: str = "bicubic") -> Tensor:
        """These rows of an image that covers the frame at any size."""
        if warp == Warp() and image.shape[1:3] == (self.height, self.width):
            return image[:, self.rows]
        planes, places = image.movedim(-1, 1).float(), self._places(warp, image.device)
        sampled = functional.grid_sample(planes, places, mode, "border", align_corners=False)
        return sampled.movedim(1, -1).clamp(0, 1)

    def of_mask(self, mask: Tensor) -> Tensor:
        return self.of(mask[..., None], mode="bilinear")[..., 0]

    def covered(self, warp: Warp, device: torch.device) -> Tensor:
        """1 where the edit has something to say, fading to 0 at the edges of a crop."""
        places = self._places(warp, device)
        if not warp.is_crop:
            return (places.abs().amax(-1) <= 1).float()
        x, y = places.unbind(-1)
        # An edge that the edit shares with the frame is no seam.
        sides = [
            (1 - sign * place) / _FADE
            for place, zoom, shift in (
                (x, warp.zoom_x, warp.shift_x),
                (y, warp.zoom_y, warp.shift_y),
            )
            for sign in (-1, 1)
            if zoom + sign * shift > _FADE / 3
        ]
        return torch.stack(sides).amin(0).clamp(0, 1)


def strips(height: int, width: int) -> Iterator[Strip]:
    step = max(1, _PIXELS_PER_STRIP // width)
    return (Strip(slice(top, top + step), height, width) for top in range(0, height, step))


def whole_frame(height: int, width: int) -> Strip:
    return Strip(slice(None), height, width)


def no_larger_than(edited: Tensor, height: int, width: int, warp: Warp) -> Tensor:
    """Sampling an edit that is finer than its frame would alias."""
    rows, columns = round(height / (1 + warp.zoom_y)), round(width / (1 + warp.zoom_x))
    is_finer = edited.shape[1] * edited.shape[2] > 1.2 * rows * columns
    return resize(edited, rows, columns) if is_finer else edited


def blend(source: Tensor, edited: Tensor, mask: Tensor) -> Tensor:
    """Bit-identical to the source wherever the mask is 0."""
    return torch.lerp(source, edited.to(source), mask[..., None].to(source))


def composite(
    source: Tensor, layer: Callable[[Strip], Tensor], weight: Callable[[Strip], Tensor]
) -> tuple[Tensor, Tensor]:
    """One source with a layer blended in, and the weights that were used."""
    image, mask = rgb(source).clone(), source.new_zeros(source.shape[:3])
    for strip in strips(*source.shape[1:3]):
        mask[:, strip.rows] = share = weight(strip)
        if share.any():
            image[:, strip.rows] = blend(image[:, strip.rows], layer(strip), share)
    return image, mask


def put_back(source: Tensor, edited: Tensor, warp: Warp) -> Tensor:
    """An edit in its source's frame: a crop where it came from, and anything else stretched."""
    size = source.shape[1], source.shape[2]
    if not warp.is_crop:
        return resize(rgb(edited), *size).to(source)
    edited = no_larger_than(rgb(edited), *size, warp)
    image, _ = composite(
        source, lambda s: s.of(edited, warp), lambda s: s.covered(warp, source.device)
    )
    return image
