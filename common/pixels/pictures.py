"""ComfyUI's IMAGE tensors, (batch, height, width, channels) from 0 to 1, and PIL images."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from .alpha import on_plain_ground

MAX_BATCH = 256
MAX_SIDE_PX = 8192
_TILE_SIDE_PX = 64
# Left, top, right and bottom, in pixels.
Edges = tuple[int, int, int, int]


def check_images(images: Tensor) -> None:
    """Raises ValueError unless the input is a batch of finite images within the size limits."""
    if not isinstance(images, Tensor) or images.ndim != 4 or not images.numel():
        raise ValueError("The image input holds no image. Connect an IMAGE output to it.")
    batch, height, width, _ = images.shape
    if batch > MAX_BATCH:
        raise ValueError(f"The batch has {batch} images; the limit is {MAX_BATCH}. Split it.")
    if max(height, width) > MAX_SIDE_PX:
        raise ValueError(f"The image is {width}x{height}; the limit is {MAX_SIDE_PX} px a side.")
    if not is_finite(images):
        raise ValueError(
            "The image holds NaN or infinite values, so the node before this one failed. A model "
            "or VAE in too low a precision is the usual cause."
        )


def rgb(images: Tensor) -> Tensor:
    """Returns a three-channel view of the images: alpha is dropped, and grey is repeated."""
    return images[..., :3] if images.shape[-1] >= 3 else images[..., :1].expand(-1, -1, -1, 3)


def is_finite(images: Tensor) -> bool:
    return bool(torch.isfinite(images.amin()) and torch.isfinite(images.amax()))


def masks_for(count: int, mask: Tensor | None, name: str) -> list[Tensor | None]:
    """Returns one (1, height, width) mask for each image of a batch, or None for each."""
    masks = [None] if mask is None else list(mask.reshape(-1, 1, *mask.shape[-2:]))
    if len(masks) not in (1, count):
        raise ValueError(
            f"There are {len(masks)} {name} for {count} images. Give one, or one each."
        )
    return [masks[index % len(masks)] for index in range(count)]


def join_batches(batches: Sequence[Tensor]) -> Tensor:
    """Returns the batches as one. A single batch is not copied, as torch.cat would copy it."""
    return batches[0] if len(batches) == 1 else torch.cat(list(batches))


def resize(images: Tensor, height: int, width: int) -> Tensor:
    """Returns the images stretched to that size. Nothing is cropped or shifted."""
    if images.shape[1:3] == (height, width):
        return images
    planes = images.movedim(-1, 1).float()
    scaled = functional.interpolate(planes, (height, width), mode="bicubic", antialias=True)
    return scaled.movedim(1, -1).clamp_(0, 1).to(images.dtype)


def shrink(images: Tensor, longest: int) -> Tensor:
    """Returns the images scaled down, if need be, to at most `longest` pixels a side."""
    height, width = images.shape[1:3]
    scale = min(1.0, longest / max(height, width))
    if (block := int(0.6 / scale)) > 1 and height % block == width % block == 0:
        # Several times quicker than filtering all the way.
        images = functional.avg_pool2d(images.movedim(-1, 1), block).movedim(1, -1)
    return resize(images, max(1, round(height * scale)), max(1, round(width * scale)))


def to_pil(images: Tensor, longest: int = 1024) -> list[Image.Image]:
    """Returns RGB copies, at a size that suits a vision model or a sheet."""
    return [_small_copy(rgb(on_plain_ground(image)), longest) for image in images.split(1)]


def _small_copy(image: Tensor, longest: int) -> Image.Image:
    _, height, width, _ = image.shape
    if (scale := longest / max(height, width)) >= 1:
        return _as_pil(image)
    small = Image.new("RGB", (max(1, round(width * scale)), max(1, round(height * scale))))
    redraw(small, image, (0, 0, width, height))
    return small


def _as_pil(image: Tensor) -> Image.Image:
    return Image.fromarray(image[0].float().clamp(0, 1).mul_(255).round_().byte().cpu().numpy())


def redraw(small: Image.Image, image: Tensor, edges: Edges) -> None:
    """Draws a small copy again, as far as it shows those pixels of its image.

    It goes by fixed tiles, so a copy that was redrawn in part is the very one that `to_pil` gives.
    """
    (left, top, right, bottom), (_, height, width, _) = edges, image.shape
    across = _tiles(left, right, width, small.width)
    down = _tiles(top, bottom, height, small.height)
    for x, y in product(across, down):
        tile = _as_pil(image[:, y.read, x.read])
        size, box = (len(x.drawn), len(y.drawn)), (x.first, y.first, x.last, y.last)
        small.paste(tile.resize(size, Image.Resampling.BICUBIC, box), (x.drawn[0], y.drawn[0]))


class _Tile(NamedTuple):
    """Along one axis: the small copy's pixels, the image's that they are filtered from, and
    where among those they begin and end."""

    drawn: range
    read: slice
    first: float
    last: float


def _tiles(start: int, stop: int, side: int, small_side: int) -> Iterator[_Tile]:
    """Yields the tiles that read any of the pixels from `start` to `stop`."""
    step = side / small_side
    reach = ceil(2 * step)  # The bicubic filter's.
    for index in range(0, small_side, _TILE_SIDE_PX):
        drawn = range(index, min(index + _TILE_SIDE_PX, small_side))
        first, last = drawn.start * step, min(drawn.stop * step, side)
        low, high = max(int(first) - reach, 0), ceil(last) + reach
        if low < stop and start < high:
            yield _Tile(drawn, slice(low, high), first - low, last - low)


def to_tensor(picture: Image.Image, mode: str = "RGB") -> Tensor:
    """Returns the picture as a batch of one."""
    return torch.from_numpy(np.array(picture.convert(mode)))[None] / 255
