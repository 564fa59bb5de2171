"""Runs models on crops of a picture, at the model's resolution, and stitches the results back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod, sqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common import seeds
from ..common.instruction import Instruction
from ..common.job import Job
from ..common.pixels.alpha import on_plain_ground, with_alpha_of
from ..common.pixels.boxes import FRAME, Box, enclosing_box
from ..common.pixels.filling import distance_from
from ..common.pixels.pictures import resize, rgb
from ..common.pixels.shapes import Shape, union
from ..common.pixels.stitching import crop_around, stitch, wide_mask
from ..common.pixels.windows import Window
from ..common.recipes import Patch, Recipe, recipe_for
from .editor import (
    Editor,
    MaskedEditor,
    Settings,
    can_draw,
    can_paint,
    edit_images,
    keeps_drafts,
    kind_of,
    only_marks,
    require_picture,
    without_references,
)

_MAX_RAISED_RESOLUTION_PX = 768
_MASK_SIDE_PX = 384
# The rim of a pasted thing, as a share of its size.
_RIM_SHARE = 0.02


def group_patches(patches: Sequence[Patch], size: Sequence[int], side: int) -> list[list[Patch]]:
    """Returns the patches in groups that can share one crop.

    Patches share a crop if they have the same words and it costs none of them any sharpness.
    """

    height, width = size

    def longer_side_px(group: Sequence[Patch]) -> float:
        bounds = enclosing_box(patch.region.bounds for patch in group)
        return max(bounds.width * width, bounds.height * height)

    def fits(group: Sequence[Patch], patch: Patch) -> bool:
        is_alike = group[0].request == patch.request
        # An editor that is told to add or remove one thing may stop at one, unless a mask says where.
        can_share = patch.job != "add" and (patch.model == "painter" or patch.job != "remove")
        if not (is_alike and can_share):
            return False
        return longer_side_px([*group, patch]) <= max(side, longer_side_px(group))

    groups: list[list[Patch]] = []
    for patch in patches:
        if matching_group := next((group for group in groups if fits(group, patch)), None):
            matching_group.append(patch)
        else:
            groups.append([patch])
    return groups


def _crop_window(picture: Tensor, bounds: Box, settings: Settings) -> Window:
    """Returns the crop around `bounds` that suits a model with these settings."""
    _, height, width, _ = picture.shape
    return Window(picture, crop_around(bounds, height, width, settings.resolution, settings.zoom))


def crop_window(picture: Tensor, group: Sequence[Patch], settings: Settings) -> Window:
    return _crop_window(picture, enclosing_box(patch.region.bounds for patch in group), settings)


def _isolate(window: Window, regions: Sequence[Shape]) -> Window:
    """Returns a copy of the crop with everything outside the regions filled in one colour.

    This is for an editor that takes only whole pictures, so that it sees no similar things.
    """
    ground = window.pixels.flatten(0, 2).median(0).values
    return Window(window.pixels.where(window.full_mask(regions) > 0, ground), FRAME)


def _settings_for_crop(window: Window, settings: Settings) -> Settings:
    """Returns the settings, with the resolution raised a little if that avoids shrinking the crop.

    Only small models are run above their own resolution in this way.
    """
    needed = ceil(sqrt(prod(window.full_size))) + settings.multiple
    can_raise = settings.zoom > 1 and not settings.square
    is_near = settings.resolution < needed <= _MAX_RAISED_RESOLUTION_PX
    return replace(settings, resolution=needed) if can_raise and is_near else settings


def masks_of(window: Window, patch: Patch, recipe: Recipe) -> tuple[Shape, Shape]:
    """Returns the wide mask for a model to sample in, and the strict one to take the result through."""
    window = Window(window.picture, window.box, _MASK_SIDE_PX)
    wide, strict = wide_mask(window, patch.region, recipe.mask), patch.region
    if patch.pasted:
        rim = _RIM_SHARE * window.span(patch.pasted.bounds) if recipe.pasted == "rim" else 0
        depth = distance_from(window.mask([patch.pasted]) < 0.5)
        interior = np.clip(depth / (1 + rim) if rim < 1 else depth / rim - 0.5, 0, 1)
        wide = wide * (1 - interior)
        strict = window.shape(window.mask([strict]) * (1 - interior)) or strict
    return window.shape(wide * (1 - window.mask(patch.keeps))) or strict, strict


@dataclass(frozen=True)
class Finisher:
    """The editor and the painter that rework a draft's patches. Either may be absent."""

    editor: Any = None
    painter: Any = None

    def finish(
        self,
        draft: Tensor,
        patches: Sequence[Patch],
        seed: int,
        job: Job,
        load_source: Callable[[], Tensor] | None = None,
    ) -> Tensor:
        """Returns the draft, changed in place. Without `load_source`, it is its own source."""
        for role, model in (("painter", self.painter), ("editor", self.editor)):
            role_patches = [patch for patch in patches if patch.model == role]
            if not role_patches or keeps_drafts(model):
                continue
            if only_marks(model):
                _mark(model, draft, role_patches, job)
                continue
            groups = group_patches(role_patches, draft.shape[1:3], model.settings.resolution)
            for number, group in enumerate(groups):
                job.stop_if_cancelled()
                group_seed = seeds.derive(seed, "patch", number) if number else seed
                _rework(model, draft, group, group_seed, job, load_source or (lambda: draft))
        return draft


def _mark(marker: Any, draft: Tensor, patches: Sequence[Patch], job: Job) -> None:
    """Takes a marker's work through the strict masks, without the tint that would hide a seam."""
    for patch in patches:
        window, recipe = Window(draft, patch.region.bounds), recipe_for(patch, kind_of(marker))
        wide, strict = (window.full_mask([mask]) for mask in masks_of(window, patch, recipe))
        marked = marker.paint(window.pixels, wide[..., 0], patch.description, 1.0, 0, job)
        window.pixels.lerp_(marked, strict)


def _rework(
    model: Any,
    draft: Tensor,
    group: Sequence[Patch],
    seed: int,
    job: Job,
    load_source: Callable[[], Tensor],
) -> None:
    """Has the model do patches that share a crop, as their recipe says, and stitches them in."""
    patch, recipe = group[0], recipe_for(group[0], kind_of(model))
    if not recipe.strength:
        return
    window = shown = crop_window(draft, group, model.settings)
    wide, strict = zip(*(masks_of(window, member, recipe) for member in group), strict=True)
    if recipe.reference == "source":
        shown = Window(load_source(), window.box)
    model = without_references(model) if patch.job in ("remove", "fill") else model
    settings = _settings_for_crop(window, model.settings)
    takes_masks = isinstance(model, MaskedEditor) and can_paint(model)
    if patch.model == "editor" and not takes_masks:
        pixels = shown.pixels if settings.zoom > 1 else _isolate(shown, strict).pixels
        edited, _ = edit_images(model, pixels, patch.order, seed, settings, job, None, True)
        return stitch(window, edited, strict)

    rows, columns = settings.working_size(*window.full_size[::-1])
    crop, reference = (resize(w.pixels, rows, columns).contiguous() for w in (window, shown))
    mask, hole = (
        torch.from_numpy(union(m, window.box, (columns, rows)))[None] for m in (wide, strict)
    )
    if recipe.erases and (eraser := getattr(model, "eraser", None)):
        crop = require_picture(eraser(crop, hole), "eraser", (rows, columns))
    # An editor that can't draw is not known to follow a description.
    if takes_masks and (recipe.reference or not can_draw(model)):
        result = model.edit_masked(crop, mask, reference, patch.order, recipe.strength, seed, job)
    else:
        result = model.paint(crop, mask, patch.description, recipe.strength, seed, job)
    stitch(window, require_picture(result, patch.model, (rows, columns)), strict)


def edit_crop(
    editor: Editor,
    image: Tensor,
    mask: Tensor,
    instruction: str,
    seed: int,
    settings: Settings,
    job: Job,
    keeps_unchanged: bool,
) -> tuple[Tensor, Tensor]:
    """Returns one edited image and its change mask. The editor sees only a crop around `mask`."""
    result = rgb(on_plain_ground(image)).clone()
    changed = image.new_zeros(image.shape[:3])
    region = Shape.of_mask(mask[0].float().cpu().numpy())
    assert region
    window = _crop_window(result, region.bounds, settings)
    allowed = window.full_mask([region])[..., 0]
    settings = _settings_for_crop(window, settings)
    edited, crop_changed = edit_images(
        editor, window.pixels, instruction, seed, settings, job, None, keeps_unchanged
    )
    stitch(window, edited, [region])
    Window(changed[..., None], window.box).pixels.copy_((crop_changed * allowed)[..., None])
    return with_alpha_of(image, result, Instruction.read(instruction).rearranges), changed
