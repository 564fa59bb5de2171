"""Crop and stitch: what a model is shown, where it may sample, and how its work is taken back."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from .boxes import Box
from .filling import convex_hull, distance_from, feathered, without_holes
from .pictures import resize
from .seams import seam_offset
from .shapes import Mask, Shape
from .windows import Window

# A crop is this many times its region each way, where the model has the pixels for that.
_CONTEXT_RATIO = 2.0
_MIN_CONTEXT_RATIO = 1.4
# Enlarged further than this, a crop is only blur.
_MAX_ENLARGEMENT = 6
# The soft edge of a wide mask, as a share of its diagonal, and at least this share of the crop.
_FEATHER_DIAGONAL_SHARE = 0.1
_MIN_FEATHER_CROP_SHARE = 0.03
# Over this many pixels of a window's small copy, a painter's new texture averages out.
_GRAIN_PX = 9
_MAX_TINT = 0.2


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


def wide_mask(window: Window, region: Shape, core: str = "outline") -> Mask:
    """Returns a soft mask round the region, or its "hull" or "box", for a model to sample in."""
    inside = window.mask([Shape.of_box(region.bounds) if core == "box" else region]) > 0
    inside = convex_hull(inside) if core == "hull" else inside
    left, top, right, bottom = region.bounds.transformed(window.box, Box(0, 0, *window.size))
    diagonal = float(np.hypot(right - left, bottom - top))
    feather = max(_FEATHER_DIAGONAL_SHARE * diagonal, _MIN_FEATHER_CROP_SHARE * max(window.size))
    holes = without_holes(inside) & ~inside
    return np.asarray(feathered(inside, feather, margin=1 + feather / 2) * ~holes)


def stitch(window: Window, edited: Tensor, regions: Sequence[Shape]) -> None:
    """Writes a model's version of the window into the regions, tinted to meet their surroundings."""
    edited = resize(edited[..., :3].to(window.pixels), *window.full_size[::-1])
    weights, difference = window.mask(regions), window.small - window.shrunk(edited)
    seam = (weights > 0) & (weights < 1)
    if seam.sum() < _GRAIN_PX**2:  # A mask with a hard edge is met just outside it.
        seam = (distance_from(weights == 1) < _GRAIN_PX / 2) & (weights < 1)
    offset = window.enlarged(seam_offset(difference, seam, _GRAIN_PX, _MAX_TINT))
    window.pixels.lerp_(offset.add_(edited).clamp_(0, 1), window.full_mask(regions))
