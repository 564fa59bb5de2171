"""Rough colour for a painter to start from, since a description alone won't change a colour."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from PIL import Image, ImageColor, ImageDraw
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.shapes import Shape
from ....common.pixels.windows import Window

Colour = tuple[float, ...]
# Colours further than this from a thing's main one are its eyes, its wheels or its label.
_MAX_COLOUR_DISTANCE = 0.45


def colour_named(name: str) -> Colour | None:
    """Returns the RGB of a CSS colour name, from 0 to 1, or None if it is not one."""
    with suppress(ValueError):
        return tuple(level / 255 for level in ImageColor.getrgb(name.replace(" ", ""))[:3])
    return None


def recolour(canvas: Tensor, things: Sequence[Shape], colour: Colour) -> None:
    """Changes each thing's main colour to `colour` in place, keeping its light and shade."""
    for thing in things:
        window = Window(canvas, thing.bounds)
        inside = window.mask([thing])
        main_colour = torch.from_numpy(np.median(window.small[inside >= inside.max() / 2], 0)).to(
            canvas
        )
        relief = window.pixels.mean(-1, keepdim=True) - main_colour.mean()
        distance = (window.pixels - main_colour - relief / 2).norm(dim=-1, keepdim=True)
        weight = window.full_mask([thing]) * (2 - 2 * distance / _MAX_COLOUR_DISTANCE).clamp(0, 1)
        window.pixels.lerp_((canvas.new_tensor(colour) + relief).clamp(0, 1), weight)


def paint_blots(canvas: Tensor, places: Sequence[Box], colour: Colour | None) -> None:
    """Paints a blot in each place, so that the painter puts a thing there and not more ground."""
    ImageDraw.Draw(disc := Image.new("L", (64, 64))).ellipse((8, 8, 55, 55), 255)
    for place in places:
        window = Window(canvas, place)
        ground = window.pixels.mean((0, 1, 2))
        contrast = ground + (0.4 if ground.mean() < 0.5 else -0.4)
        paint = contrast.clamp(0, 1) if colour is None else canvas.new_tensor(colour)
        window.pixels.lerp_(paint.expand_as(window.pixels), window.full_mask([Shape(place, disc)]))
