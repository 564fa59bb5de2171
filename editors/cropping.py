"""Has models work on the crops of a picture, at their own size, and stitches each back."""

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
from ..common.pixels.boxes import FRAME, Box, around
from ..common.pixels.pictures import resize, rgb
from ..common.pixels.shapes import Shape, union
from ..common.pixels.stitching import Patch, crop_around, stitch
from ..common.pixels.windows import Window
from .editor import Editor, Settings, checked_work, edit_images, for_bare_ground, keeps_drafts

_MOST_STRETCHED = 768


def _gathered(patches: Sequence[Patch], height: int, width: int, side: int) -> list[list[Patch]]:
    """Patches with the same words share a crop, where that costs none of them any sharpness."""

    def extent(group: Sequence[Patch]) -> float:
        bounds = around(patch.region.bounds for patch in group)
        return max(bounds.width * width, bounds.height * height)

    def fits(group: Sequence[Patch], patch: Patch) -> bool:
        is_alike = replace(group[0], region=patch.region) == patch
        # An editor that is told to add one thing adds one.
        is_shared = patch.model == "painter" or not Instruction.read(patch.words).rearranges
        return is_alike and is_shared and extent([*group, patch]) <= max(side, extent(group))

    groups: list[list[Patch]] = []
    for patch in patches:
        if home := next((group for group in groups if fits(group, patch)), None):
            home.append(patch)
        else:
            groups.append([patch])
    return groups


def _window(picture: Tensor, bounds: Box, settings: Settings) -> Window:
    _, height, width, _ = picture.shape
    return Window(picture, crop_around(bounds, height, width, settings.resolution, settings.zoom))


def _alone(window: Window, regions: Sequence[Shape]) -> Window:
    """An editor that takes only whole pictures is shown the crop on a plain ground, with no like things."""
    ground = window.pixels.flatten(0, 2).median(0).values
    return Window(window.pixels.where(window.full_mask(regions) > 0, ground), FRAME)


def _for(window: Window, settings: Settings) -> Settings:
    """A small model works a little above its own size, if that spares the crop being shrunk."""
    needed = ceil(sqrt(prod(window.full_size))) + settings.multiple
    can_stretch = settings.zoom > 1 and not settings.square
    is_near = settings.resolution < needed <= _MOST_STRETCHED
    return replace(settings, resolution=needed) if can_stretch and is_near else settings


def _edited(
    editor: Editor, window: Window, instruction: str, seed: int, settings: Settings, job: Job
) -> Tensor:
    edited, _ = edit_images(
        editor, window.pixels, instruction, seed, _for(window, settings), job, None, True
    )
    return edited


def _painted(painter: Any, window: Window, group: Sequence[Patch], seed: int, job: Job) -> Tensor:
    rows, columns = _for(window, painter.settings).working_size(*window.full_size[::-1])
    # The seam is painted too, so that there is something to fade into.
    mask = union((patch.region for patch in group), window.box, (columns, rows)) > 0
    crop, first = resize(window.pixels, rows, columns).contiguous(), group[0]
    painted = painter.paint(
        crop, torch.from_numpy(mask).float()[None], first.words, first.strength, seed, job
    )
    return checked_work(painted, "painter")


@dataclass(frozen=True)
class Finisher:
    editor: Any = None
    painter: Any = None

    def finish(self, draft: Tensor, patches: Sequence[Patch], seed: int, job: Job) -> Tensor:
        """In place."""
        for role, model in (("painter", self.painter), ("editor", self.editor)):
            own = [patch for patch in patches if patch.model == role]
            if not own or keeps_drafts(model):
                continue
            groups = _gathered(own, draft.shape[1], draft.shape[2], model.settings.resolution)
            for number, group in enumerate(groups):
                job.stop_if_cancelled()
                regions = [patch.region for patch in group]
                window = _window(draft, around(region.bounds for region in regions), model.settings)
                own_seed = seeds.derive(seed, "patch", number) if number else seed
                worker = for_bare_ground(model) if group[0].is_ground else model
                if role == "painter":
                    made = _painted(worker, window, group, own_seed, job)
                else:
                    shown = window if model.settings.zoom > 1 else _alone(window, regions)
                    made = _edited(worker, shown, group[0].words, own_seed, model.settings, job)
                stitch(window, made, regions)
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
    """As `edit_images`, for one image, of which the editor sees only what is around the mask."""
    result, changed = rgb(on_plain_ground(image)).clone(), image.new_zeros(image.shape[:3])
    region = Shape.of_mask(mask[0].float().cpu().numpy())
    assert region
    window = _window(result, region.bounds, settings)
    allowed = window.full_mask([region])[..., 0]
    edited, taken = edit_images(
        editor, window.pixels, instruction, seed, _for(window, settings), job, None, keeps_unchanged
    )
    stitch(window, edited, [region])
    Window(changed[..., None], window.box).pixels.copy_((taken * allowed)[..., None])
    return with_alpha_of(image, result, Instruction.read(instruction).rearranges), changed
