"""Keeps what an editor really changed, and takes the rest from the full-size source."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..common.pictures import resize, rgb, shrink

THRESHOLD, FEATHER = 0.03, 0.008
_WORKING_SIZE = 512
# Past any of these, the change is what was asked for: a new style, light or palette.
_GLOBAL_AREA, _GLOBAL_TINT, _GLOBAL_GAIN = 0.6, 0.1, 1.35


def blend(source: Tensor, edited: Tensor, mask: Tensor) -> Tensor:
    """Bit-identical to the source wherever the mask is 0."""
    return torch.lerp(source, edited, mask[..., None])


def _unwarp(edited: Tensor, warp: Any, height: int, width: int) -> tuple[Tensor, Tensor]:
    """The edit in the source's frame, and where it has anything to say."""
    planes = resize(edited, height, width).movedim(-1, 1)
    if not warp.any():
        return planes.movedim(1, -1), torch.ones(1, height, width, dtype=torch.bool)
    zoom_y, zoom_x, shift_y, shift_x = warp
    matrix = planes.new_tensor([[[1 + zoom_x, 0, shift_x], [0, 1 + zoom_y, shift_y]]])
    grid = functional.affine_grid(matrix, list(planes.shape), align_corners=False)
    moved = functional.grid_sample(planes, grid, "bicubic", "border", align_corners=False)
    return moved.movedim(1, -1).clamp(0, 1), grid.abs().amax(-1) <= 1


def _is_global(tint: Any, source: Any) -> bool:
    gains = np.linalg.svd(tint[:3], compute_uv=False)
    shift = np.abs(source @ tint[:3] + tint[3] - source).mean()
    return bool(shift > _GLOBAL_TINT or np.abs(np.log(gains + 1e-6)).max() > np.log(_GLOBAL_GAIN))


def _changed(source: Any, edited: Any, covered: Any, threshold: float) -> Any:
    """Regions that differ by more than repainting explains."""
    from scipy import ndimage

    from .drift import blur

    def evidence(sigma: float) -> Any:
        before = blur(source, sigma)
        difference = np.abs(blur(edited, sigma) - before).max(-1)
        # Repainting nudges edges and textures, so the busier a place, the more is forgiven.
        slope = np.hypot(*np.gradient(before, axis=(0, 1))).max(-1)
        noise = max(threshold, 4 * float(np.median(difference)))
        return difference / (min(noise, 3 * threshold) + 1.5 * ndimage.maximum_filter(slope, 3))

    strength = np.maximum(evidence(1.2), evidence(3)) * covered
    regions, count = ndimage.label(strength > 0.5)
    is_certain = np.bincount(regions[strength > 1], minlength=count + 1) >= 4
    grown = ndimage.binary_dilation(is_certain[regions], iterations=3)
    # Small holes are parts of a new object that happen to match what was behind them.
    holes, _ = ndimage.label(ndimage.binary_fill_holes(grown) & ~grown)
    return grown | ((np.bincount(holes.ravel()) < grown.size / 50)[holes] & (holes > 0))


def keep_unchanged(
    source: Tensor, edited: Tensor, threshold: float = THRESHOLD, feather: float = FEATHER
) -> tuple[Tensor, Tensor]:
    """For one image: the source with the edit blended in, and the mask that was used."""
    # scipy is slow to import, and ComfyUI's start should not wait for it.
    from scipy import ndimage

    from .drift import find_tint, find_warp

    _, height, width, _ = source.shape
    source, edited = rgb(source), rgb(edited).float().cpu()
    small = shrink(source.float().cpu(), min(_WORKING_SIZE, max(edited.shape[1:3])))
    before, size = small[0].numpy(), small.shape[1:3]
    whole = resize(edited, height, width).to(source), source.new_ones(1, height, width)
    if min(size) < 8:
        return whole
    warp = find_warp(before, resize(edited, *size)[0].numpy())
    aligned, covered = _unwarp(edited, warp, *size)
    tint = find_tint(before, aligned[0].numpy())
    if _is_global(tint, before):
        return whole
    tinted = np.clip(before @ tint[:3] + tint[3], 0, 1)
    changed = _changed(tinted, aligned[0].numpy(), covered[0].numpy(), threshold)
    if changed.mean() > _GLOBAL_AREA:
        return whole
    distance = ndimage.distance_transform_edt(~changed) if changed.any() else np.full(size, np.inf)
    soft = torch.from_numpy(np.clip(1 - distance / (1 + feather * max(size)), 0, 1))
    mask = functional.interpolate(soft[None, None].float(), (height, width), mode="bilinear")[0]
    matrix = torch.from_numpy(tint).float()
    corrected = (_unwarp(edited, warp, height, width)[0] - matrix[3]) @ matrix[:3].inverse()
    return blend(source, corrected.clamp(0, 1).to(source), mask.to(source)), mask.to(source)
