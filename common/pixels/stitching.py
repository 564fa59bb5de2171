"""Crop and stitch: which part of a picture a model is shown, and how its work is taken back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

from .boxes import Box
from .filling import averaged, distance_from, spread
from .pictures import resize
from .shapes import Shape
from .windows import Window

# A crop is this many times its region each way, where the model has the pixels for that.
_CONTEXT, _LEAST_CONTEXT = 2.0, 1.15
# Enlarged further than this, a crop is only blur.
_MOST_ENLARGED = 6
# A difference along the seam that is larger than this is content, and not tint.
_MOST_TINT = 0.1
# In small pixels. Over these, a painter's new texture averages out.
_GRAIN = 9


@dataclass(frozen=True)
class Patch:
    """One place for a model to work on. Its region's soft edge is the seam."""

    region: Shape
    # A painter is told what is there, and an editor what to do.
    model: Literal["painter", "editor"]
    words: str
    # How much of the draft a painter may forget, as KSampler's denoise.
    strength: float = 1.0
    # A thing has gone from there, and none is to come.
    is_ground: bool = False


def crop_around(bounds: Box, height: int, width: int, resolution: int, zoom: float) -> Box:
    """As near to a square as may be. `zoom` is how many times narrower than the frame it can get."""
    own = np.array([bounds.width * width, bounds.height * height])
    frame = np.array([width, height])
    wanted = min(_CONTEXT * own.max(), resolution)
    least = max(resolution / _MOST_ENLARGED, frame.max() / zoom)
    wide, tall = np.minimum(np.maximum(max(wanted, least), _LEAST_CONTEXT * own) / frame, 1.0)
    left = min(max(bounds.x - wide / 2, 0.0), 1 - wide)
    top = min(max(bounds.y - tall / 2, 0.0), 1 - tall)
    return Box(*map(float, (left, top, left + wide, top + tall)))


def stitch(window: Window, made: Tensor, region: list[Shape]) -> None:
    """Writes a model's version of the window into the region, tinted to meet its surroundings."""
    made = resize(made[..., :3].to(window.pixels), *window.full_size[::-1])
    weights, step = window.mask(region), window.small - window.shrunk(made)
    is_tint = np.abs(averaged(step, 3, 3)).max(-1) < _MOST_TINT
    seam = (weights > 0) & (weights < 1)
    if seam.sum() < _GRAIN**2:  # A mask with a hard edge is met just outside it.
        seam = (distance_from(weights == 1) < _GRAIN / 2) & (weights < 1)
    tint = spread(step, seam & is_tint, _GRAIN)
    window.pixels.lerp_(window.enlarged(tint).add_(made).clamp_(0, 1), window.full_mask(region))
