"""Keeps what an editor really changed, and takes the rest from the full-size source."""

import torch
from torch import Tensor

from ..common.pixels.compositing import Strip, Warp, blend, composite, no_larger_than
from ..common.pixels.pictures import rgb

# The least change of colour, from 0 to 1, that counts as an edit.
DEFAULT_THRESHOLD = 0.03
DEFAULT_FEATHER_SHARE = 0.008


def _is_exact(source: Tensor, edited: Tensor) -> bool:
    """Returns whether the editor kept most of the source's detail to the bit, so has no drift."""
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
    threshold: float = DEFAULT_THRESHOLD,
    feather: float = DEFAULT_FEATHER_SHARE,
    instruction: str = "",
    protect: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns one source image with the real changes blended in, and the mask that was used."""
    from .selection import select_changes

    device = source.device
    source, edited = rgb(source), rgb(edited).to(device).float()

    def unprotected(strip: Strip) -> Tensor:
        if protect is None:
            return torch.ones(1, device=device)
        return 1 - strip.sample_mask(protect.to(device))

    if _is_exact(source, edited):
        return composite(
            source,
            lambda strip: strip.sample_image(edited),
            lambda strip: (
                unprotected(strip)
                * (strip.sample_image(edited) != strip.sample_image(source)).any(-1)
            ),
        )
    selection = select_changes(source, edited, instruction, threshold, feather)
    # An edit that is taken whole stays as the editor framed it, unless it is a crop.
    warp = selection.warp if selection.mask is not None or selection.warp.is_crop else Warp()
    edited = no_larger_than(edited, source.shape[1], source.shape[2], warp)
    gains, offset = selection.tint[:3].to(device), selection.tint[3].to(device)

    def layer(strip: Strip) -> Tensor:
        """Returns this strip of the edit, aligned with the source and corrected for drift."""
        aligned = strip.sample_image(edited, warp)
        if selection.curve and selection.offset is not None:
            # Strips are clamped to 0..1, so the signed offset is shifted while it is resampled.
            shifted = selection.offset.to(device) + 0.5
            correction = strip.sample_image(shifted, mode="bilinear") - 0.5
            return (selection.curve(aligned) + correction).clamp(0, 1)
        if selection.mask is not None:
            return ((aligned - offset) @ gains.inverse()).clamp(0, 1)
        if not warp.is_crop:
            return aligned
        # What the crop left out takes on the edit's colours, or it would stand as a frame.
        margins = (strip.sample_image(source).float() @ gains + offset).clamp(0, 1)
        return blend(margins, aligned, strip.coverage(warp, device))

    def weight(strip: Strip) -> Tensor:
        """Returns how much of the edit to take at each pixel of this strip."""
        share = torch.ones_like(source[:, strip.rows, :, 0])
        if selection.mask is not None:
            share = strip.sample_mask(selection.mask.to(device))
            share = share * strip.coverage(warp, device) if warp.is_crop else share
        return share * unprotected(strip)

    return composite(source, layer, weight)
