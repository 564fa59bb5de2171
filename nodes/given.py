"""A picture of what a model was given for a repair: each crop, with both of its masks."""

import numpy as np
from PIL import Image

from ..common.pixels import sheets
from ..common.pixels.alpha import on_plain_ground
from ..common.pixels.filling import distance_from
from ..common.pixels.pictures import rgb, to_pil
from ..common.pixels.shapes import Shape
from ..common.pixels.windows import Window
from ..common.recipes import ModelKind, recipe_for
from ..editors.cropping import crop_window, group_patches, masks_of
from ..editors.editor import Settings
from ..planners.loop.history import History

_CROP_SIDE_PX, _MAX_CROPS = 512, 6
_WIDE, _STRICT = "cyan", "magenta"


def sheet_of(
    history: History, step: int, part: int, kind: ModelKind, settings: dict[str, Settings]
) -> Image.Image:
    """Returns the crops of one part of an attempt's action. `settings` are by role."""
    action = history.attempts[step].action
    assert action
    assert action.source is not None
    patches = action.parts[part]
    recipe, own = recipe_for(patches[0], kind), settings[patches[0].model]
    draft = action.draft if recipe.reference != "source" else None
    shown = rgb(draft.load() if draft else on_plain_ground(history.picture(action.source)))
    crops = []
    for group in group_patches(patches, shown.shape[1:3], own.resolution)[:_MAX_CROPS]:
        window = crop_window(shown, group, own)
        crops.append(crop := sheets.scaled_to_side(to_pil(window.pixels)[0], _CROP_SIDE_PX))
        for patch in group:
            for mask, colour in zip(masks_of(window, patch, recipe), (_WIDE, _STRICT), strict=True):
                _outline(crop, window, mask, colour)
    return sheets.stack([crops[start : start + 2] for start in range(0, len(crops), 2)])


def _outline(crop: Image.Image, window: Window, mask: Shape, colour: str) -> None:
    inside = mask.rasterise(window.box, crop.size) > 0.5
    crop.paste(colour, mask=Image.fromarray(np.asarray(inside & (distance_from(~inside) <= 2))))
