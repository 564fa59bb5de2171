"""Decides how much of an editor's result to take, from the instruction and the pixels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..common.instruction import Instruction, Scope
from ..common.pixels import framing
from ..common.pixels.compositing import Warp, no_larger_than, whole_frame
from ..common.pixels.framing import Picture
from .drift import Pair, Tint, changed_regions, feathered, find_tint
from .rearrangement import Curve, find_rearrangement

# Past this share of the frame, too little is left to be worth a seam.
_MOST_AREA = 0.6
# A large part is taken alone only if it holds this much of all that changed.
_LEAST_OF_PART = 0.9
_NO_TINT = Tint(np.eye(4, 3))


@dataclass(frozen=True)
class Selection:
    warp: Warp
    tint: Tensor
    # At a working size. None takes the whole edit.
    mask: Tensor | None = None
    # In the tint's place: takes the edit's colours back to the source's, with a small picture to add.
    curve: Curve | None = None
    offset: Tensor | None = None


def _aligned(small: Tensor, edited: Tensor, warp: Warp) -> Pair:
    size = small.shape[1], small.shape[2]
    frame = whole_frame(*size)
    moved = frame.of(no_larger_than(edited, *size, warp), warp).float().cpu()
    covered = frame.covered(warp, small.device) > 0
    return Pair(small[0].numpy(), moved[0].numpy(), covered[0].numpy())


def _large_part(pair: Pair, threshold: float) -> Picture | None:
    regions, difference = changed_regions(pair, threshold / 3, unedited=0.2), pair.difference()
    return regions if difference[regions].sum() >= _LEAST_OF_PART * difference.sum() else None


def _objects(
    pair: Pair, tint: Tint, unedited: float, scope: Scope, threshold: float
) -> Picture | None:
    is_strong = tint.exceeds(threshold, pair.source)
    if tint.is_drastic(pair.source) or (is_strong and scope != Scope.OBJECT):
        return None
    regions = changed_regions(replace(pair, source=tint(pair.source)), threshold, unedited)
    if regions.mean() > _MOST_AREA:
        return None
    # Where nothing stands out above a strong tint, the tint is the edit: the object fills the frame.
    difference = pair.difference()
    stands_out = regions.any() and difference[regions].mean() > difference[~regions].mean()
    return regions if stands_out or not is_strong else None


def select(
    source: Tensor, edited: Tensor, instruction: str, threshold: float, feather: float
) -> Selection:
    small, scope = framing.working_copy(source, edited), Instruction.read(instruction).scope
    if scope == Scope.FRAMING or min(small.shape[1:3]) < framing.SMALLEST_SIDE:
        return Selection(Warp(), torch.eye(4, 3))
    warp = framing.find_warp(source, edited)
    pair = _aligned(small, edited, warp)
    is_rearranged = scope == Scope.OBJECT and Instruction.read(instruction).rearranges
    if is_rearranged and (found := find_rearrangement(pair, threshold)):
        taken = torch.from_numpy(feathered(found.regions, feather))[None]
        offset = torch.from_numpy(found.offset)[None]
        return Selection(warp, torch.eye(4, 3), taken, found.curve, offset)
    tint, unedited = find_tint(pair, threshold)
    if scope == Scope.WHOLE:
        regions = None
    elif scope == Scope.LARGE_PART:
        regions, tint = _large_part(pair, threshold), _NO_TINT
    else:
        regions = _objects(pair, tint, unedited, scope, threshold)
    mask = None if regions is None else torch.from_numpy(feathered(regions, feather))[None]
    return Selection(warp, torch.from_numpy(tint.matrix).float(), mask)
