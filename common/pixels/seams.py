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
# One level of an 8-bit picture.
_LEAST_DRIFT = 0.004


def _is_tint(difference: Any) -> Any:
    return np.abs(difference).max(-1) < _MOST_TINT


def without_drift(source: Tensor, edited: Tensor) -> Tensor:
    """An edit of one object, in its source's framing and colours, so that any box of the two meets."""
    from .framing import blur, find_warp

    def small(picture: Tensor) -> Any:
        return shrink(picture, _WORKING_SIZE)[0].float().numpy()

    if np.median(np.abs(small(source) - small(edited)).max(-1)) < _LEAST_DRIFT:
        return edited
    aligned, warp = torch.empty_like(edited), find_warp(source, edited)
    for strip in strips(*source.shape[1:3]):
        covered = strip.covered(warp, edited.device)
        aligned[:, strip.rows] = blend(source[:, strip.rows], strip.of(edited, warp), covered)
    before, after = (
        blur(small(picture)[..., :3], 2).reshape(-1, 3) for picture in (source, aligned)
    )
    unedited = _is_tint(before - after - np.median(before - after, 0))
    colours = np.c_[after, np.ones(len(after))][unedited]
    # The ridge keeps colours that the picture lacks as they are.
    ridge = np.diag([1, 1, 1, 1e-3]) * 2e-4 * (1 + len(colours))
    change = np.linalg.solve(colours.T @ colours + ridge, colours.T @ (before - after)[unedited])
    *gains, offset = torch.from_numpy(change).to(aligned)
    for strip in strips(*source.shape[1:3]):
        rows = aligned[:, strip.rows, :, :3]
        rows.add_(rows @ torch.stack(gains) + offset).clamp_(0, 1)
    return aligned


def _membrane(difference: Any, inside: Any, distance: Any) -> Any:
    """What to add to the edit so that it meets the source at the seam, fading out from there."""
    from scipy import ndimage

    reach = _REACH * max(inside.shape)
    is_tint = _is_tint(ndimage.uniform_filter(difference, (5, 5, 1)))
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
