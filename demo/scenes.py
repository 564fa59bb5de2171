"""The miniature world: what a scene can hold, how it looks, and what it is called."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

GRID, CELL = 4, 24
SIZE = GRID * CELL
MAX_OBJECTS = 8
SHAPES = ("circle", "square", "triangle", "star")
COLOURS = {
    "red": (0.9, 0.05, 0.05),
    "green": (0.05, 0.65, 0.1),
    "blue": (0.05, 0.2, 0.95),
    "yellow": (1.0, 0.9, 0.0),
    "purple": (0.6, 0.05, 0.7),
    "black": (0.05, 0.05, 0.05),
}
GREY = (0.55, 0.55, 0.55)


class Thing(NamedTuple):
    colour: str
    shape: str

    def __str__(self) -> str:
        return f"a {self.colour} {self.shape}"


THINGS = tuple(Thing(colour, shape) for colour in COLOURS for shape in SHAPES)

# Small coloured shapes by cell number.
Grid = Mapping[int, Thing]


@dataclass(frozen=True)
class Holder:
    """One large grey shape, which may hold a coloured dot: this world's cup and drink."""

    shape: str
    dot: str | None = None
    moon: bool = False

    def __str__(self) -> str:
        dot = f" holding a {self.dot} dot" if self.dot else ""
        return f"a {self.shape}{dot}" + (" under a moon" if self.moon else "")


def caption(things: list[Thing]) -> str:
    *head, last = map(str, things)
    return f"{', '.join(head)} and {last}" if head else last


def _outline(shape: str) -> list[tuple[float, float]]:
    """Corners within the square from -1 to 1."""
    if shape == "square":
        return [(-0.85, -0.85), (0.85, -0.85), (0.85, 0.85), (-0.85, 0.85)]
    if shape == "triangle":
        return [(0, -1), (1, 0.8), (-1, 0.8)]
    radii = [1.1, 0.48] * 5 if shape == "star" else [0.97] * 64
    turn = 2 * math.pi / len(radii)
    return [(r * math.sin(i * turn), -r * math.cos(i * turn)) for i, r in enumerate(radii)]


@cache
def stencil(shape: str, size: int, radius: float, x: float = 0.5, y: float = 0.5) -> Tensor:
    """An antialiased mask of one shape, centred at the given fractions of the canvas."""
    fine = 4 * size
    canvas = Image.new("L", (fine, fine))
    corners = [(x * fine + 4 * radius * u, y * fine + 4 * radius * v) for u, v in _outline(shape)]
    ImageDraw.Draw(canvas).polygon(corners, fill=255)
    return torch.from_numpy(np.array(canvas.reduce(4)))[..., None] / 255


def dot_stencil() -> Tensor:
    return stencil("circle", SIZE, 10)


def moon_stencil() -> Tensor:
    disc, bite = stencil("circle", SIZE, 6, 0.09, 0.09), stencil("circle", SIZE, 5, 0.125, 0.08)
    return disc * (1 - bite)


def _paint(picture: Tensor, mask: Tensor, colour: tuple[float, float, float]) -> Tensor:
    return torch.lerp(picture, torch.tensor(colour), mask)


@cache
def sprite(thing: Thing | None) -> Tensor:
    blank = torch.ones(CELL, CELL, 3)
    if thing is None:
        return blank
    return _paint(blank, stencil(thing.shape, CELL, 10.5), COLOURS[thing.colour])


@cache
def _render_holder(holder: Holder) -> Tensor:
    picture = _paint(torch.ones(SIZE, SIZE, 3), stencil(holder.shape, SIZE, 41), GREY)
    if holder.dot:
        picture = _paint(picture, dot_stencil(), COLOURS[holder.dot])
    return _paint(picture, moon_stencil(), GREY) if holder.moon else picture


def to_cells(pictures: Tensor) -> Tensor:
    """(batch, SIZE, SIZE, 3) to (batch, cells, pixels of a cell)."""
    rows = pictures.reshape(-1, GRID, CELL, GRID, CELL * 3)
    return rows.transpose(2, 3).reshape(-1, GRID * GRID, CELL * CELL * 3)


def from_cells(cells: Tensor) -> Tensor:
    return cells.reshape(-1, GRID, GRID, CELL, CELL * 3).transpose(2, 3).reshape(-1, SIZE, SIZE, 3)


def render(scene: Grid | Holder) -> Tensor:
    """A (SIZE, SIZE, 3) picture with values from 0 to 1."""
    if isinstance(scene, Holder):
        return _render_holder(scene)
    return from_cells(torch.stack([sprite(scene.get(cell)) for cell in range(GRID * GRID)]))[0]
