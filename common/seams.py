"""Pastes part of a source back over its edit, with no seam."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .compositing import blend, strips
from .pictures import shrink

_WORKING_SIZE = 384
# As shares of the longer side: detail fades over the first, and the editor's tint over the second.
_FEATHER, _REACH = 0.012, 0.12
# A difference along the seam that is larger than this is content, and not tint.
_MOST_TINT = 0.08


def _membrane(difference: Any, inside: Any, distance: Any) -> Any:
    """What to add to the edit so that it meets the source at the seam, fading out from there."""
    from scipy import ndimage

    reach = _REACH * max(inside.shape)
    is_tint = np.abs(ndimage.uniform_filter(difference, (5, 5, 1))).max(-1) < _MOST_TINT
    rim = ((distance <= 3) & ndimage.binary_dilation(~inside, iterations=3) & is_tint).astype(
        np.float32
    )
    sigma = reach / 3
    support = ndimage.gaussian_filter(rim, sigma)[..., None]
    tint = ndimage.gaussian_filter(difference * rim[..., None], (sigma, sigma, 0)) / (
        support + 1e-5
    )
    return tint * (0.5 + 0.5 * np.cos(np.pi * np.clip(distance / reach, 0, 1)))[..., None]


def paste_back(
    source: Tensor, edited: Tensor, mask: Tensor, edits_own: Tensor | None = None
) -> Tensor:
    """Where `mask` is white the result is the source exactly. The blend lies outside it.

    It stays out of `edits_own` too, which would show as a ghost.
    """
    from scipy import ndimage

    before, after, small = (
        shrink(part, _WORKING_SIZE)[0].float().numpy() for part in (source, edited, mask[..., None])
    )
    inside = small[..., 0] > 0.5
    if not inside.any() or np.array_equal(before, after):
        return blend(edited, source, mask)
    distance = ndimage.distance_transform_edt(~inside)
    feather = torch.from_numpy(
        np.clip(1 - distance / (1 + _FEATHER * max(inside.shape)), 0, 1)
    ).float()[None]
    # Kept within 0 to 1, as strips are.
    tint = torch.from_numpy(0.5 + _membrane(before - after, inside, distance)).float()[None]
    result = torch.empty_like(edited)
    for strip in strips(*source.shape[1:3]):
        fade = strip.of_mask(feather) * (1 if edits_own is None else 1 - strip.of_mask(edits_own))
        matched = edited[:, strip.rows] + (strip.of(tint, mode="bilinear") - 0.5)
        weight = torch.maximum(strip.of_mask(mask), fade)
        result[:, strip.rows] = blend(matched.clamp(0, 1).to(edited), source[:, strip.rows], weight)
    return result
