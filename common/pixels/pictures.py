"""ComfyUI's IMAGE tensors, (batch, height, width, channels) from 0 to 1, and PIL images."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from .alpha import on_plain_ground

MAX_BATCH = 256
MAX_SIDE_PX = 8192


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
    small = (shrink(rgb(on_plain_ground(image[None])).float(), longest)[0] for image in images)
    arrays = ((image.clamp(0, 1) * 255).round().byte().cpu().numpy() for image in small)
    return [Image.fromarray(array) for array in arrays]


def to_tensor(picture: Image.Image, mode: str = "RGB") -> Tensor:
    """Returns the picture as a batch of one."""
    return torch.from_numpy(np.array(picture.convert(mode)))[None] / 255
