"""Pastes part of a source back over its edit, with no seam."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .compositing import blend, strips
from .pictures import shrink

_WORKING_SIDE_PX = 384
# Detail fades over this share of the longer side.
_FEATHER_SHARE = 0.012
# The correction of the editor's tint fades over this share of it.
_TINT_REACH_SHARE = 0.12
# A difference along the seam that is larger than this is content, and not tint.
_MAX_TINT = 0.08
# One level of an 8-bit picture.
_MIN_DRIFT = 0.004


def _is_tint(difference: Any) -> Any:
    """Returns a mask of the pixels whose difference is small enough to be only a tint."""
    return np.abs(difference).max(-1) < _MAX_TINT


def without_drift(source: Tensor, edited: Tensor) -> Tensor:
    """Returns an edit of one object, put back into its source's framing and colours.

    Any box of the one then joins the other without a seam.
    """
    from .framing import blur, find_warp

    def small(picture: Tensor) -> Any:
        return shrink(picture, _WORKING_SIDE_PX)[0].float().numpy()

    if np.median(np.abs(small(source) - small(edited)).max(-1)) < _MIN_DRIFT:
        return edited
    aligned, warp = torch.empty_like(edited), find_warp(source, edited)
    for strip in strips(*source.shape[1:3]):
        covered = strip.coverage(warp, edited.device)
        aligned[:, strip.rows] = blend(
            source[:, strip.rows], strip.sample_image(edited, warp), covered
        )
    before, after = (
        blur(small(picture)[..., :3], 2).reshape(-1, 3) for picture in (source, aligned)
    )
    unedited = _is_tint(before - after - np.median(before - after, 0))
    colours = np.c_[after, np.ones(len(after))][unedited]
    # The ridge keeps colours that the picture lacks as they are.
    ridge = np.diag([1, 1, 1, 1e-3]) * 2e-4 * (1 + len(colours))
    colour_fit = np.linalg.solve(
        colours.T @ colours + ridge, colours.T @ (before - after)[unedited]
    )
    *gains, offset = torch.from_numpy(colour_fit).to(aligned)
    for strip in strips(*source.shape[1:3]):
        rows = aligned[:, strip.rows, :, :3]
        rows.add_(rows @ torch.stack(gains) + offset).clamp_(0, 1)
    return aligned


def _seam_correction(difference: Any, inside: Any, distance: Any) -> Any:
    """Returns what to add to the edit so that it meets the source at the seam, fading outwards."""
    from scipy import ndimage

    reach = _TINT_REACH_SHARE * max(inside.shape)
    is_tint = _is_tint(ndimage.uniform_filter(difference, (5, 5, 1)))
    is_near_seam = (distance <= 3) & ndimage.binary_dilation(~inside, iterations=3)
    rim = (is_near_seam & is_tint).astype(np.float32)
    sigma = reach / 3
    support = ndimage.gaussian_filter(rim, sigma)[..., None]
    rim_difference = ndimage.gaussian_filter(difference * rim[..., None], (sigma, sigma, 0))
    tint = rim_difference / (support + 1e-5)
    return tint * (0.5 + 0.5 * np.cos(np.pi * np.clip(distance / reach, 0, 1)))[..., None]


def paste_back(
    source: Tensor, edited: Tensor, mask: Tensor, edited_region: Tensor | None = None
) -> Tensor:
    """Returns the edit with the source exactly where `mask` is white, blended outside the mask.

    The blend stays out of `edited_region` too, where the source would show as a ghost.
    """
    from scipy import ndimage

    before, after, small_mask = (
        shrink(part, _WORKING_SIDE_PX)[0].float().numpy()
        for part in (source, edited, mask[..., None])
    )
    inside = small_mask[..., 0] > 0.5
    if not inside.any() or np.array_equal(before, after):
        return blend(edited, source, mask)
    distance = ndimage.distance_transform_edt(~inside)
    falloff = np.clip(1 - distance / (1 + _FEATHER_SHARE * max(inside.shape)), 0, 1)
    feather = torch.from_numpy(falloff).float()[None]
    # Offset by 0.5, since a strip clamps what it samples to between 0 and 1.
    tint = torch.from_numpy(0.5 + _seam_correction(before - after, inside, distance)).float()[None]
    result = torch.empty_like(edited)
    for strip in strips(*source.shape[1:3]):
        fade = strip.sample_mask(feather) * (
            1 if edited_region is None else 1 - strip.sample_mask(edited_region)
        )
        matched = edited[:, strip.rows] + (strip.sample_image(tint, mode="bilinear") - 0.5)
        weight = torch.maximum(strip.sample_mask(mask), fade)
        result[:, strip.rows] = blend(matched.clamp(0, 1).to(edited), source[:, strip.rows], weight)
    return result
