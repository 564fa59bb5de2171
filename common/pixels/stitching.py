"""Crop and stitch: which part of a picture a model is shown, and how its work is taken back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

from .boxes import Box
from .filling import box_blur, distance_from, fill_from_nearest
from .pictures import resize
from .shapes import Shape
from .windows import Window

# A crop is this many times its region each way, where the model has the pixels for that.
_CONTEXT_RATIO = 2.0
_MIN_CONTEXT_RATIO = 1.15
# Enlarged further than this, a crop is only blur.
_MAX_ENLARGEMENT = 6
# A difference along the seam that is larger than this is content, and not tint.
_MAX_TINT = 0.1
# Over this many pixels of a window's small copy, a painter's new texture averages out.
_GRAIN_PX = 9


@dataclass(frozen=True)
class Patch:
    """One place for a model to work on. Its region's soft edge is the seam."""

    region: Shape
    # A painter is told what is there, and an editor what to do.
    model: Literal["painter", "editor"]
    words: str
    # How much of the draft a painter may forget, as KSampler's denoise.
    strength: float = 1.0
    # Whether an object was removed from here, so that only background is to be painted.
    is_ground: bool = False


def crop_around(bounds: Box, height: int, width: int, resolution: int, zoom: float) -> Box:
    """Returns the crop to show a model for those bounds, as nearly square as it can be.

    `zoom` is how many times narrower than the frame the crop may get.
    """
    region_size = np.array([bounds.width * width, bounds.height * height])
    frame_size = np.array([width, height])
    wanted_side = min(_CONTEXT_RATIO * region_size.max(), resolution)
    min_side = max(resolution / _MAX_ENLARGEMENT, frame_size.max() / zoom)
    width_share, height_share = np.minimum(
        np.maximum(max(wanted_side, min_side), _MIN_CONTEXT_RATIO * region_size) / frame_size, 1.0
    )
    left = min(max(bounds.x - width_share / 2, 0.0), 1 - width_share)
    top = min(max(bounds.y - height_share / 2, 0.0), 1 - height_share)
    return Box(*map(float, (left, top, left + width_share, top + height_share)))


def stitch(window: Window, edited: Tensor, region: list[Shape]) -> None:
    """Writes a model's version of the window into the region, tinted to meet its surroundings."""
    edited = resize(edited[..., :3].to(window.pixels), *window.full_size[::-1])
    weights, difference = window.mask(region), window.small - window.shrunk(edited)
    is_tint = np.abs(box_blur(difference, 3, 3)).max(-1) < _MAX_TINT
    seam = (weights > 0) & (weights < 1)
    if seam.sum() < _GRAIN_PX**2:  # A mask with a hard edge is met just outside it.
        seam = (distance_from(weights == 1) < _GRAIN_PX / 2) & (weights < 1)
    tint = fill_from_nearest(difference, seam & is_tint, _GRAIN_PX)
    window.pixels.lerp_(window.enlarged(tint).add_(edited).clamp_(0, 1), window.full_mask(region))
