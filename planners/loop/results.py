"""Takes in what a step gave back, and fits it to the original's size and transparency."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...common.instruction import Instruction, Scope
from ...common.pixels.alpha import is_cut_out, on_plain_ground, with_alpha_of
from ...common.pixels.boxes import Box, around
from ...common.pixels.compositing import Warp, put_back, strips
from ...common.pixels.pictures import is_finite, resize, rgb
from ...common.pixels.shapes import Shape
from ...common.pixels.stitching import Patch, stitch
from ...common.pixels.windows import Window


def checked(result: Any, step: str) -> Tensor:
    """The first image of a step's result."""
    if not isinstance(result, Tensor) or result.ndim != 4 or not result.numel():
        gave = "nothing" if result is None else f"a {type(result).__name__} that is no image"
        raise ValueError(f"{step} gave {gave}. Check the node that feeds Plan Iterator End.")
    if not is_finite(result[:1]):
        raise ValueError(
            f"{step} gave NaN or infinite values in place of a picture. A model or VAE in too low "
            "a precision is the usual cause."
        )
    return result[:1].cpu()


def _in_frame(source: Tensor, edited: Tensor, reframes: bool = False) -> Tensor:
    warp = Warp()
    if edited.shape[1:3] != source.shape[1:3] and not reframes:
        from ...common.pixels.framing import find_warp

        warp = find_warp(source, edited)
    return put_back(source, edited, warp)


def fit_edit(source: Tensor, edited: Tensor, instruction: str) -> Tensor:
    flat, edited = on_plain_ground(source), on_plain_ground(edited, like=source)
    fitted = _in_frame(flat, edited, reframes=Instruction.read(instruction).scope == Scope.FRAMING)
    return with_alpha_of(source, fitted, clears=Instruction.read(instruction).rearranges)


def _differs_outside(source: Tensor, result: Tensor, regions: Sequence[Shape]) -> bool:
    _, height, width, _ = source.shape
    for strip in strips(height, width):
        band = Box(0, strip.rows.start / height, 1, strip.rows.stop / height)
        before, after = Window(source, band), Window(result, band)
        if ((before.pixels != after.pixels) & (before.full_mask(regions) == 0)).any():
            return True
    return False


def fit_patches(source: Tensor, result: Tensor, patches: Sequence[Patch], clears: bool) -> Tensor:
    """Only their regions are taken. A result that has kept all else is stitched already."""
    flat, regions = rgb(on_plain_ground(source)), [patch.region for patch in patches]
    result = _in_frame(flat, on_plain_ground(result, like=source))
    if _differs_outside(flat, result, regions):
        made, result = result, flat.clone()
        window = Window(result, around(region.bounds for region in regions))
        stitch(window, Window(made, window.box).pixels, regions)
    return with_alpha_of(source, result, clears)


def fit_new_image(original: Tensor, drawn: Tensor) -> Tensor:
    """Trimmed to the original's shape, since stretching would distort all that it shows."""
    _, height, width, channels = original.shape
    scale = min(drawn.shape[1] / height, drawn.shape[2] / width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (drawn.shape[1] - rows) // 2, (drawn.shape[2] - columns) // 2
    fitted = resize(drawn[:, top : top + rows, left : left + columns], height, width).to(original)
    if channels != 4:
        return rgb(on_plain_ground(fitted))
    if fitted.shape[-1] == 4:
        return fitted
    # The original's outline means nothing for a new image.
    alpha = torch.ones_like(original[..., 3:]) if is_cut_out(original) else original[..., 3:]
    return torch.cat([rgb(fitted), alpha], -1)
