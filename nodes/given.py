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
    history: History, step: int, kind: ModelKind, settings: dict[str, Settings]
) -> Image.Image:
    """Returns the crops of that attempt's action side by side. `settings` are by role."""
    action = history.attempts[step].action
    assert action
    assert action.source is not None
    source = rgb(on_plain_ground(history.picture(action.source)))
    draft, crops = rgb(action.draft.load()) if action.draft else source, []
    for role, role_settings in settings.items():
        patches = [patch for patch in action.patches if patch.model == role]
        for group in group_patches(patches, draft.shape[1:3], role_settings.resolution)[
            :_MAX_CROPS
        ]:
            recipe = recipe_for(group[0], kind)
            window = crop_window(
                source if recipe.reference == "source" else draft, group, role_settings
            )
            crop = sheets.scaled_to_side(to_pil(window.pixels)[0], _CROP_SIDE_PX)
            for patch in group:
                for mask, colour in zip(
                    masks_of(window, patch, recipe), (_WIDE, _STRICT), strict=True
                ):
                    _outline(crop, window, mask, colour)
            crops.append(crop)
    return sheets.stack([crops])


def _outline(crop: Image.Image, window: Window, mask: Shape, colour: str) -> None:
    inside = mask.rasterise(window.box, crop.size) > 0.5
    crop.paste(colour, mask=Image.fromarray(np.asarray(inside & (distance_from(~inside) <= 2))))
