"""Joins parts of a source and of its edit, with no seam."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .compositing import blend, strips
from .filling import box_blur, distance_from, feathered, fill_from_nearest
from .pictures import shrink
from .shapes import Mask

_WORKING_SIDE_PX = 384
# Detail fades over this share of the longer side.
_FEATHER_SHARE = 0.012
# The correction of the editor's tint fades over this share of it.
_TINT_REACH_SHARE = 0.12
# A difference that strays this far from the seam's usual one is content, and not tint.
_MAX_TINT_SPREAD = 0.1
# More than this over a whole edit was meant.
_MAX_WHOLE_TINT = 0.05
# A change of colour that an editor may make without meaning to.
_DRIFT_THRESHOLD = 0.03
# One level of an 8-bit picture.
_MIN_DRIFT = 0.004


def seam_offset(difference: Mask, seam: Mask, grain_px: float, max_tint: float) -> Mask:
    """Returns a smooth picture to add to an edit, so that it meets its source along the seam.

    A difference is corrected in full up to `max_tint`, and not at all at twice that.
    """
    blurred = box_blur(difference, 3, 3)
    usual = np.median(blurred[seam], 0) if seam.any() else np.zeros(3)
    trust = float(np.clip(2 - np.abs(usual).max() / max_tint, 0, 1))
    is_tint = np.abs(blurred - usual).max(-1) < _MAX_TINT_SPREAD
    return trust * fill_from_nearest(difference, seam & is_tint, grain_px)


def without_drift(source: Tensor, edited: Tensor) -> Tensor:
    """Returns an edit of one object, put back into its source's framing and colours.

    Any box of the one then joins the other without a seam.
    """
    from .drift import AlignedPair, find_tint
    from .framing import find_warp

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
    before, after = small(source)[..., :3], small(aligned)[..., :3]
    # From the edit to the source, which undoes it.
    tint, _ = find_tint(
        AlignedPair(after, before, np.ones(before.shape[:2], bool)), _DRIFT_THRESHOLD
    )
    *gains, offset = torch.from_numpy(tint.matrix).to(aligned)
    for strip in strips(*source.shape[1:3]):
        rows = aligned[:, strip.rows, :, :3]
        rows.copy_(rows @ torch.stack(gains) + offset).clamp_(0, 1)
    return aligned


def paste_back(
    source: Tensor, edited: Tensor, mask: Tensor, edited_region: Tensor | None = None
) -> Tensor:
    """Returns the edit with the source exactly where `mask` is white, blended outside the mask.

    The blend stays out of `edited_region` too, where the source would show as a ghost.
    """
    before, after, small_mask = (
        shrink(part, _WORKING_SIDE_PX)[0].float().numpy()
        for part in (source, edited, mask[..., None])
    )
    inside = small_mask[..., 0] > 0.5
    if not inside.any() or np.array_equal(before, after):
        return blend(edited, source, mask)
    distance, reach = distance_from(inside), _TINT_REACH_SHARE * max(inside.shape)
    feather = torch.from_numpy(feathered(inside, _FEATHER_SHARE * max(inside.shape)))[None]
    seam = (distance <= 3) & (distance_from(~inside) <= 3)
    falloff = 0.5 + 0.5 * np.cos(np.pi * np.clip(distance / reach, 0, 1))
    offset = seam_offset(before - after, seam, reach / 3, _MAX_WHOLE_TINT) * falloff[..., None]
    # Raised by 0.5, since a strip clamps what it samples to between 0 and 1.
    tint = torch.from_numpy(0.5 + offset).float()[None]
    result = torch.empty_like(edited)
    for strip in strips(*source.shape[1:3]):
        fade = strip.sample_mask(feather)
        if edited_region is not None:
            fade = fade * (1 - strip.sample_mask(edited_region))
        matched = edited[:, strip.rows] + (strip.sample_image(tint, mode="bilinear") - 0.5)
        weight = torch.maximum(strip.sample_mask(mask), fade)
        result[:, strip.rows] = blend(matched.clamp(0, 1).to(edited), source[:, strip.rows], weight)
    return result
