"""Rough colour for a painter to start from, since a description alone won't change a colour."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from PIL import Image, ImageColor, ImageDraw
from torch import Tensor

from ....common.pixels.boxes import Box
from ....common.pixels.filling import distance_from
from ....common.pixels.shapes import Shape
from ....common.pixels.windows import Window

Colour = tuple[float, ...]
GREY = 0.5, 0.5, 0.5
# As things of these colours look in a picture. CSS's are purer, and its brown is a red.
_BASIC = dict(
    entry.split("#")
    for entry in """red#d01c1c orange#f08020 yellow#f5d820 green#24963a blue#1e4fd8 purple#8024a8
    pink#f29ab8 brown#6e4526 black#161618 white#f2f2f0 grey#8a8a8c""".split()
)
_OTHERS = dict(
    entry.split("#")
    for entry in """gray#8a8a8c navy#16244f sky#7dbcec azure#3f8fe0 cobalt#1845a8 indigo#372a80
    teal#177f80 turquoise#35c2b8 cyan#2cc8dc aqua#40d0d0 mint#a2e3bf lime#8fd030 olive#6c7030
    emerald#128a55 forest#1f5229 sage#96a886 khaki#b8a878 beige#dcc9a6 cream#f3e9cf ivory#f5f0e0
    tan#c79f70 blonde#dcbb78 blond#dcbb78 gold#d2a52e golden#d2a52e mustard#cfa024 amber#e89a1c
    bronze#a3702f copper#b36a3c rust#a5431c ginger#bf6126 auburn#7c3420 brunette#45291a
    chocolate#4a2a18 burgundy#6e1428 maroon#66151c wine#6a1a30 crimson#b3142e scarlet#e0241a
    coral#f47a62 salmon#f08f78 peach#f8b892 rose#dd6a88 magenta#cc2896 fuchsia#e02c9c
    violet#7c45cc lavender#b8a4e0 lilac#c4a0d6 plum#692a5e silver#bfc1c6 charcoal#36383c""".split()
)
# How far each mixes a colour with white, or below zero with black.
_SHADES = {"light": 0.45, "pale": 0.6, "pastel": 0.55, "baby": 0.6, "dark": -0.45, "deep": -0.3}
# Keeps the shading of a black thing from being all noise.
_LIGHT_FLOOR = 0.12
# A pixel that differs by more than this from its thing's main colour is an eye, a wheel or a label.
_MAX_COLOUR_DISTANCE = 0.3


def colour_named(name: str) -> Colour | None:
    """Returns the RGB, from 0 to 1, of a name such as "navy blue" or "pale pink", or None."""
    words = (
        name.lower().replace("-", " ").removesuffix(" coloured").removesuffix(" colored").split()
    )
    if not words or "and" in words:
        return None
    # In "navy blue" the first word says which blue.
    codes = [_OTHERS[word] for word in words if word in _OTHERS] or [_BASIC.get(words[-1], "")]
    is_named = words[-1] in _BASIC or words[-1] in _OTHERS
    with suppress(ValueError):
        rgb = ImageColor.getrgb(f"#{codes[0]}" if is_named else "".join(words))
        colour = np.array(rgb[:3]) / 255
        shade = _SHADES.get(words[0], 0) if is_named else 0
        return tuple((colour + shade * (1 - colour if shade > 0 else colour)).tolist())
    return None


def main_colour(picture: Tensor, thing: Shape) -> Colour:
    """Returns the median colour of a thing."""
    window = Window(picture, thing.bounds, 128)
    inside = window.mask([thing])
    return tuple(np.median(window.small[inside >= inside.max() / 2], 0).tolist())


def colour_distance(one: Colour, other: Colour) -> float:
    """Returns how unlike two colours are. Light counts for less than hue, since shade changes it."""
    pair = torch.tensor([one, other])
    light = pair.mean(-1, keepdim=True)
    hue = (pair - light) / (light + _LIGHT_FLOOR)
    return float((hue[0] - hue[1]).norm() + (light[0] - light[1]).abs())


def has_colour(picture: Tensor, thing: Shape, colour: Colour) -> bool:
    """Returns whether no other basic colour is clearly a better name for the thing's."""
    main, basics = main_colour(picture, thing), filter(None, map(colour_named, _BASIC))
    return colour_distance(main, colour) < min(colour_distance(main, c) for c in basics) + 0.1


def _likeness(pixels: Tensor, main: Tensor) -> Tensor:
    """Returns 1 where a pixel is the main colour in more or less light, falling to 0 where not."""
    lit, lit_main = pixels + _LIGHT_FLOOR, main + _LIGHT_FLOOR
    gain = (lit.mean(-1, keepdim=True) / lit_main.mean()).clamp(max=1.6)
    distance = (lit - gain * lit_main).norm(dim=-1, keepdim=True)
    return torch.clamp(2 - 2 * distance / _MAX_COLOUR_DISTANCE, 0, 1)


def markings_of(picture: Tensor, thing: Shape, margin_share: float) -> Shape | None:
    """Returns what is printed on a thing in other colours, with a margin as a share of its size."""
    window = Window(picture, thing.bounds, 384)
    span, main = window.span(thing.bounds), torch.tensor(main_colour(picture, thing))
    # Its edge is mixed with what lies behind it.
    outside = np.pad(window.mask([thing]) < 0.5, 1, constant_values=True)
    is_inner = distance_from(outside)[1:-1, 1:-1] > max(2, 0.03 * span)
    marks = (_likeness(torch.from_numpy(window.small), main)[..., 0].numpy() < 0.5) & is_inner
    return window.shape(distance_from(marks) <= max(1, margin_share * span))


def recolour(canvas: Tensor, things: Sequence[Shape], colour: Colour) -> None:
    """Changes each thing's main colour to `colour` in place, keeping its light and shade."""
    for thing in things:
        window, main = Window(canvas, thing.bounds), canvas.new_tensor(main_colour(canvas, thing))
        light = window.pixels.mean(-1, keepdim=True)
        ratio = (light + _LIGHT_FLOOR) / (main.mean() + _LIGHT_FLOOR)
        # Shade darkens the new colour. A highlight whitens it, by as much as it whitened the old.
        highlight = (light - main.mean()).clamp(min=0) / (1.05 - main.mean())
        tinted = (canvas.new_tensor(colour) * ratio.clamp(max=1.25)).clamp(max=1)
        tinted = tinted.lerp(torch.ones_like(tinted), highlight**1.5)
        window.pixels.lerp_(tinted, window.full_mask([thing]) * _likeness(window.pixels, main))


def paint_blots(canvas: Tensor, places: Sequence[Box], colour: Colour) -> None:
    """Paints a blot in each place, so that the painter puts a thing there and not more ground."""
    ImageDraw.Draw(disc := Image.new("L", (64, 64))).ellipse((8, 8, 55, 55), 255)
    for place in places:
        window = Window(canvas, place)
        paint = canvas.new_tensor(colour).expand_as(window.pixels)
        window.pixels.lerp_(paint, window.full_mask([Shape(place, disc)]))
