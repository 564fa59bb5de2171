"""Keeps what an editor really changed, and takes the rest from the full-size source."""

import torch
from torch import Tensor

from ..common.compositing import Strip, Warp, blend, composite, no_larger_than
from ..common.pictures import rgb
from ..common.scope import scope_of

THRESHOLD, FEATHER = 0.03, 0.008


def keep_unchanged(
    source: Tensor,
    edited: Tensor,
    threshold: float = THRESHOLD,
    feather: float = FEATHER,
    instruction: str = "",
    protect: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """For one image: the source with the edit blended in, and the mask that was used."""
    from .selection import select  # It needs scipy, which ComfyUI's start should not wait for.

    source, edited, device = rgb(source), rgb(edited).to(source.device).float(), source.device
    chosen = select(source, edited, scope_of(instruction), threshold, feather)
    # An edit that is taken whole stays as the editor framed it, unless it is a crop.
    warp = chosen.warp if chosen.mask is not None or chosen.warp.is_crop else Warp()
    edited = no_larger_than(edited, source.shape[1], source.shape[2], warp)
    gains, offset = chosen.tint[:3].to(device), chosen.tint[3].to(device)

    def layer(strip: Strip) -> Tensor:
        aligned = strip.of(edited, warp)
        if chosen.mask is not None:
            return ((aligned - offset) @ gains.inverse()).clamp(0, 1)
        if not warp.is_crop:
            return aligned
        # What the crop left out takes on the edit's colours, or it would stand as a frame.
        margins = (strip.of(source).float() @ gains + offset).clamp(0, 1)
        return blend(margins, aligned, strip.covered(warp, device))

    def weight(strip: Strip) -> Tensor:
        share = torch.ones_like(source[:, strip.rows, :, 0])
        if chosen.mask is not None:
            share = strip.of_mask(chosen.mask.to(device))
            share = share * strip.covered(warp, device) if warp.is_crop else share
        return share if protect is None else share * (1 - strip.of_mask(protect.to(device)))

    return composite(source, layer, weight)
