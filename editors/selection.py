"""Decides how much of an editor's result to take, from the instruction and the pixels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..common.instruction import Instruction, Scope
from ..common.pixels import framing
from ..common.pixels.compositing import Warp, no_larger_than, whole_frame
from ..common.pixels.drift import AlignedPair, Tint, changed_regions, find_tint
from ..common.pixels.filling import feathered
from ..common.pixels.framing import Array
from .rearrangement import ColourCurve, find_rearrangement

# Past this share of the frame, too little is left to be worth a seam.
_MAX_CHANGED_AREA_SHARE = 0.6
# A large part is taken alone only if it holds this much of all that changed.
_MIN_SHARE_OF_CHANGE = 0.9
_NO_TINT = Tint(np.eye(4, 3))


@dataclass(frozen=True)
class Selection:
    """The part of an edit to take, and how to align it and undo its drift."""

    warp: Warp
    # The matrix of the `Tint` from the source's colours to the edit's.
    tint: Tensor
    # Where to take the edit, at a reduced size. None takes the whole edit.
    mask: Tensor | None = None
    # If set, this replaces the tint. It maps the edit's colours back to the source's.
    curve: ColourCurve | None = None
    # A small picture to add after the curve.
    offset: Tensor | None = None


def _align(small_source: Tensor, edited: Tensor, warp: Warp) -> AlignedPair:
    """Returns the downscaled source paired with the edit, warped onto it."""
    size = small_source.shape[1], small_source.shape[2]
    frame = whole_frame(*size)
    moved = frame.sample_image(no_larger_than(edited, *size, warp), warp).float().cpu()
    covered = frame.coverage(warp, small_source.device) > 0
    return AlignedPair(small_source[0].numpy(), moved[0].numpy(), covered[0].numpy())


def _large_part_mask(pair: AlignedPair, threshold: float) -> Array | None:
    """Returns the mask of a large changed part, such as the sky, or None to take the whole edit."""
    regions = changed_regions(pair, threshold / 3, unedited_share=0.2)
    difference = pair.difference()
    return regions if difference[regions].sum() >= _MIN_SHARE_OF_CHANGE * difference.sum() else None


def _objects_mask(
    pair: AlignedPair, tint: Tint, unedited_share: float, scope: Scope, threshold: float
) -> Array | None:
    """Returns the mask of the changed objects, or None to take the whole edit."""
    is_strong = tint.exceeds(threshold, pair.source)
    if tint.is_drastic(pair.source) or (is_strong and scope != Scope.OBJECT):
        return None
    regions = changed_regions(replace(pair, source=tint(pair.source)), threshold, unedited_share)
    if regions.mean() > _MAX_CHANGED_AREA_SHARE:
        return None
    # Where nothing stands out above a strong tint, the tint is the edit: the object fills the frame.
    difference = pair.difference()
    stands_out = regions.any() and difference[regions].mean() > difference[~regions].mean()
    return regions if stands_out or not is_strong else None


def _soft_mask(regions: Array, feather: float) -> Tensor:
    return torch.from_numpy(feathered(regions, feather * max(regions.shape)))[None]


def select_changes(
    source: Tensor, edited: Tensor, instruction: str, threshold: float, feather: float
) -> Selection:
    """Returns which part of the edit to take, with its alignment and colour correction."""
    small_source = framing.working_copy(source, edited)
    scope = Instruction.read(instruction).scope
    if scope == Scope.FRAMING or min(small_source.shape[1:3]) < framing.MIN_SIDE_PX:
        return Selection(Warp(), torch.eye(4, 3))
    warp = framing.find_warp(source, edited)
    pair = _align(small_source, edited, warp)
    is_rearranged = scope == Scope.OBJECT and Instruction.read(instruction).rearranges
    if is_rearranged and (rearrangement := find_rearrangement(pair, threshold)):
        soft_mask = _soft_mask(rearrangement.regions, feather)
        offset = torch.from_numpy(rearrangement.offset)[None]
        return Selection(warp, torch.eye(4, 3), soft_mask, rearrangement.curve, offset)
    tint, unedited_share = find_tint(pair, threshold)
    if scope == Scope.WHOLE:
        regions = None
    elif scope == Scope.LARGE_PART:
        regions, tint = _large_part_mask(pair, threshold), _NO_TINT
    else:
        regions = _objects_mask(pair, tint, unedited_share, scope, threshold)
    mask = None if regions is None else _soft_mask(regions, feather)
    return Selection(warp, torch.from_numpy(tint.matrix).float(), mask)
