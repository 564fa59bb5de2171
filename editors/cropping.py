"""Runs models on crops of a picture, at the model's resolution, and stitches the results back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod, sqrt
from typing import Any

import torch
from torch import Tensor

from ..common import seeds
from ..common.instruction import Instruction
from ..common.job import Job
from ..common.pixels.alpha import on_plain_ground, with_alpha_of
from ..common.pixels.boxes import FRAME, Box, enclosing_box
from ..common.pixels.pictures import resize, rgb
from ..common.pixels.shapes import Shape, union
from ..common.pixels.stitching import Patch, crop_around, stitch
from ..common.pixels.windows import Window
from .editor import Editor, Settings, edit_images, keeps_drafts, require_finite, without_references

_MAX_RAISED_RESOLUTION_PX = 768


def _group_patches(
    patches: Sequence[Patch], height: int, width: int, side: int
) -> list[list[Patch]]:
    """Returns the patches in groups that can share one crop.

    Patches share a crop if they have the same words and it costs none of them any sharpness.
    """

    def longer_side_px(group: Sequence[Patch]) -> float:
        bounds = enclosing_box(patch.region.bounds for patch in group)
        return max(bounds.width * width, bounds.height * height)

    def fits(group: Sequence[Patch], patch: Patch) -> bool:
        is_alike = replace(group[0], region=patch.region) == patch
        # An editor that is told to add one thing adds only one, however many regions there are.
        can_share = patch.model == "painter" or not Instruction.read(patch.words).rearranges
        return (
            is_alike
            and can_share
            and longer_side_px([*group, patch]) <= max(side, longer_side_px(group))
        )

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


def _edit_window(
    editor: Editor, window: Window, instruction: str, seed: int, settings: Settings, job: Job
) -> Tensor:
    """Returns the editor's result for the crop, with what it should not have changed restored."""
    settings = _settings_for_crop(window, settings)
    edited, _ = edit_images(
        editor, window.pixels, instruction, seed, settings, job, keeps_unchanged=True
    )
    return edited


def _paint_window(
    painter: Any, window: Window, group: Sequence[Patch], seed: int, job: Job
) -> Tensor:
    """Returns the crop with the group's regions repainted, at the painter's working size."""
    settings = _settings_for_crop(window, painter.settings)
    rows, columns = settings.working_size(*window.full_size[::-1])
    # The seam is painted too, so that there is something to fade into.
    mask = union((patch.region for patch in group), window.box, (columns, rows)) > 0
    crop = resize(window.pixels, rows, columns).contiguous()
    first = group[0]
    painted = painter.paint(
        crop, torch.from_numpy(mask).float()[None], first.words, first.strength, seed, job
    )
    return require_finite(painted, "painter")


@dataclass(frozen=True)
class Finisher:
    """The editor and the painter that rework a draft's patches. Either may be absent."""

    editor: Any = None
    painter: Any = None

    def finish(self, draft: Tensor, patches: Sequence[Patch], seed: int, job: Job) -> Tensor:
        """Returns the draft, changed in place, with each patch repainted or edited by its model."""
        for role, model in (("painter", self.painter), ("editor", self.editor)):
            role_patches = [patch for patch in patches if patch.model == role]
            if not role_patches or keeps_drafts(model):
                continue
            groups = _group_patches(
                role_patches, draft.shape[1], draft.shape[2], model.settings.resolution
            )
            for number, group in enumerate(groups):
                job.stop_if_cancelled()
                regions = [patch.region for patch in group]
                window = _crop_window(
                    draft, enclosing_box(region.bounds for region in regions), model.settings
                )
                group_seed = seeds.derive(seed, "patch", number) if number else seed
                worker = without_references(model) if group[0].is_ground else model
                if role == "painter":
                    result = _paint_window(worker, window, group, group_seed, job)
                else:
                    editor_view = window if model.settings.zoom > 1 else _isolate(window, regions)
                    result = _edit_window(
                        worker, editor_view, group[0].words, group_seed, model.settings, job
                    )
                stitch(window, result, regions)
        return draft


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
