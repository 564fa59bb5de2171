"""Keeps what an editor really changed, and takes the rest from the full-size source."""

import torch
from torch import Tensor

from ..common.pixels.compositing import Strip, Warp, blend, composite, no_larger_than
from ..common.pixels.pictures import rgb

THRESHOLD, FEATHER = 0.03, 0.008


def _is_exact(source: Tensor, edited: Tensor) -> bool:
    """Whether the editor has kept most of the source's detail to the bit, and so has no drift."""
    if source.shape != edited.shape:
        return False
    stride = max(1, source.shape[1] // 256)
    before, after = source[:, ::stride], edited[:, ::stride]
    is_detail = (before.diff(dim=2) != 0).any(-1)
    is_same = (before == after).all(-1)
    return bool((is_same[..., 1:] & is_same[..., :-1])[is_detail].float().mean() > 0.5)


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

    def unprotected(strip: Strip) -> Tensor:
        return (
            torch.ones(1, device=device)
            if protect is None
            else 1 - strip.of_mask(protect.to(device))
        )

    if _is_exact(source, edited):
        return composite(
            source,
            lambda strip: strip.of(edited),
            lambda strip: unprotected(strip) * (strip.of(edited) != strip.of(source)).any(-1),
        )
    chosen = select(source, edited, instruction, threshold, feather)
    # An edit that is taken whole stays as the editor framed it, unless it is a crop.
    warp = chosen.warp if chosen.mask is not None or chosen.warp.is_crop else Warp()
    edited = no_larger_than(edited, source.shape[1], source.shape[2], warp)
    gains, offset = chosen.tint[:3].to(device), chosen.tint[3].to(device)

    def layer(strip: Strip) -> Tensor:
        aligned = strip.of(edited, warp)
        if chosen.curve and chosen.offset is not None:  # Strips are kept within 0 to 1.
            step = strip.of(chosen.offset.to(device) + 0.5, mode="bilinear") - 0.5
            return (chosen.curve(aligned) + step).clamp(0, 1)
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
        return share * unprotected(strip)

    return composite(source, layer, weight)
