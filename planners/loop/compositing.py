"""Fits what a model gave back to the original's size and transparency, and takes only what it may."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...common.instruction import Instruction, Scope
from ...common.pixels.alpha import is_cut_out, on_plain_ground, with_alpha_of
from ...common.pixels.boxes import FRAME, enclosing_box
from ...common.pixels.compositing import Strip, Warp, blend, put_back, whole_frame
from ...common.pixels.pictures import is_finite, resize, rgb
from ...common.pixels.seams import paste_back
from ...common.pixels.shapes import Shape
from ...common.pixels.stitching import stitch
from ...common.pixels.windows import Window
from ...common.recipes import Patch
from .run import Run
from .task import Task

# A model's working size is only near the one that a workflow asks of it.
_MIN_DRAWN_SCALE = 0.8
# This far round a region, a result shows whether it has been stitched.
_SURROUNDINGS_SHARE = 0.05


def composite(run: Run, result: Tensor) -> Tensor:
    """Returns the pending action's result as a whole picture, or with none pending the original."""
    action, task = run.pending, run.task
    if not action:  # A grey original is given colour, as its edits will have.
        return (result if result.shape[-1] >= 3 else rgb(result)).cpu()
    if action.source is None:
        return fit_new_image(run.history.result, result)
    source = run.history.attempts[action.source].picture
    if not action.is_aimed:
        pixels = source.load()
        return restore_protected(task, pixels, fit_edit(pixels, result, action.instruction))
    if action.patches:
        clears = action.draft is not None or action.instruction.rearranges
        result = fit_patches(source.load(), result, action.patches, clears)
    if task.protect is not None:  # Repairs plan on small masks, which miss its thin lines.
        _, height, width, _ = result.shape
        _, top, _, bottom = enclosing_box(action.bounds or [FRAME]).clipped().pixels(width, height)
        rows = slice(top, bottom)
        mask = Strip(rows, height, width).sample_mask(task.protect.float().cpu())
        result[:, rows] = blend(result[:, rows], source.load()[:, rows], mask)
    return result


def first_image(result: Any, step_name: str) -> Tensor:
    """Returns the first image of a step's result, or raises an error that names the step."""
    if not isinstance(result, Tensor) or result.ndim != 4 or not result.numel():
        gave = "nothing" if result is None else f"a {type(result).__name__} that is no image"
        raise ValueError(f"{step_name} gave {gave}. Check the node that feeds Plan Iterator End.")
    if not is_finite(result[:1]):
        raise ValueError(
            f"{step_name} gave NaN or infinite values in place of a picture. A model or VAE in too "
            "low a precision is the usual cause."
        )
    return result[:1].cpu()


def protect_mask(task: Task, picture: Tensor) -> Tensor:
    """Returns the protected area at the picture's size."""
    assert task.protect is not None
    return whole_frame(*picture.shape[1:3]).sample_mask(task.protect.float().cpu())


def restore_protected(task: Task, source: Tensor, edited: Tensor) -> Tensor:
    """Returns a whole-frame edit with the protected area pasted back, and no seam round it."""
    if task.protect is None:
        return edited
    return paste_back(source, edited, protect_mask(task, source))


def fit_edit(source: Tensor, edited: Tensor, instruction: Instruction) -> Tensor:
    """Returns a whole-frame edit in its source's size, framing and transparency."""
    flat, edited = on_plain_ground(source), on_plain_ground(edited, like=source)
    aligned = _align(flat, edited, reframes=instruction.scope == Scope.FRAMING)
    return with_alpha_of(source, aligned, clears=instruction.rearranges)


def fit_patches(source: Tensor, result: Tensor, patches: Sequence[Patch], clears: bool) -> Tensor:
    """Returns the source with only the patches' regions taken from the result. It may change it."""
    flat, regions = rgb(on_plain_ground(source)), [patch.region for patch in patches]
    result = _align(flat, on_plain_ground(result, like=source))
    boxes = [region.bounds.grown(_SURROUNDINGS_SHARE) for region in regions]
    pairs = [(Window(flat, box), Window(result, box)) for box in boxes]
    if any(_differs_outside(before, after, regions) for before, after in pairs):
        window = Window(flat, enclosing_box(region.bounds for region in regions))
        stitch(window, Window(result, window.box).pixels, regions)
    else:  # It is stitched already.
        for before, after in pairs:
            before.pixels.copy_(after.pixels)
    return with_alpha_of(source, flat, clears)


def has_the_detail(drawn: Sequence[int], original: Sequence[int]) -> bool:
    """Returns whether a new picture of one size can stand for one of the other, without stretching."""
    return min(new / old for new, old in zip(drawn, original, strict=True)) > _MIN_DRAWN_SCALE


def flaws_of_result(run: Run, result: Tensor) -> tuple[str, ...]:
    """Returns a sentence if the pending action has drawn a new picture that is too small."""
    if not (run.pending and run.pending.source is None and run.task.checker):
        return ()
    size, original = result.shape[1:3], run.history.attempts[0].picture.shape[1:3]
    if has_the_detail(sorted(size), sorted(original)):
        return ()
    return (f"It was drawn at {size[1]}×{size[0]}, with less detail than yours.",)


def fit_new_image(original: Tensor, drawn: Tensor) -> Tensor:
    """Returns a new picture trimmed to the original's shape, since stretching would distort it."""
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


def _align(source: Tensor, edited: Tensor, reframes: bool = False) -> Tensor:
    """Returns the edit in its source's frame. One of another size may be a crop of it."""
    warp = Warp()
    if edited.shape[1:3] != source.shape[1:3] and not reframes:
        from ...common.pixels.framing import find_warp

        warp = find_warp(source, edited)
    return put_back(source, edited, warp)


def _differs_outside(source: Window, result: Window, regions: Sequence[Shape]) -> bool:
    return bool(((source.pixels != result.pixels) & (source.full_mask(regions) == 0)).any())
