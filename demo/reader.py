"""Reads a miniature picture exactly, by matching it against everything that could be drawn."""

import re
from functools import cache
from itertools import product

import torch
from torch import Tensor

from .language import phrases
from .scenes import COLOURS, SHAPES, THINGS, Grid, Holder, render, sprite, to_cells

HOLDERS = tuple(Holder(*parts) for parts in product(SHAPES, [None, *COLOURS], [False, True]))
_CELL_CONTENTS = (None, *THINGS)
# A concept as the text encoder sees it: ("red", "circle"), ("triangle",) or ("blue", "dot").
Concept = tuple[str, ...]


@cache
def _templates() -> tuple[Tensor, Tensor]:
    sprites = torch.stack([sprite(content) for content in _CELL_CONTENTS])
    return sprites.flatten(1), torch.stack([render(holder) for holder in HOLDERS]).flatten(1)


def _errors(picture: Tensor) -> tuple[Tensor, Tensor]:
    """Squared distances from each cell to each sprite, and from the picture to each holder."""
    sprites, holders = _templates()
    by_cell = torch.cdist(to_cells(picture[None])[0], sprites)
    return by_cell.square(), torch.cdist(picture.reshape(1, -1), holders)[0].square()


def read(picture: Tensor) -> Grid | Holder:
    by_cell, by_holder = _errors(picture)
    if by_holder.min() < by_cell.amin(1).sum():
        return HOLDERS[int(by_holder.argmin())]
    contents = (_CELL_CONTENTS[index] for index in by_cell.argmin(1).tolist())
    return {cell: thing for cell, thing in enumerate(contents) if thing}


def concepts(text: str) -> list[Concept]:
    return [phrase for phrase in phrases(text) if phrase[-1] in (*SHAPES, "dot", "moon")]


def questions(text: str) -> str:
    """One for each object, with its colour: asked about a bare shape, SmolVLM mostly says no."""
    asked = []
    for part in re.split(r",| and ", text):
        count = re.search(r"\b(?:one|two|three|four|five|six|seven|eight|no)\b", part.lower())
        for name in map(" ".join, concepts(part)):
            amounts = {"one": f"Is there exactly one {name}?", "no": f"Is there no {name}?"}
            if count:
                asked.append(amounts.get(count[0], f"Are there exactly {count[0]} {name}s?"))
            else:
                asked.append(f"Is there a {name}?")
    return "\n".join(asked)


def shows(scene: Grid | Holder, concept: Concept) -> bool:
    if isinstance(scene, Holder):
        parts: list[Concept] = [(scene.shape,), ("moon",)] if scene.moon else [(scene.shape,)]
        parts += [(scene.dot, "dot")] if scene.dot else []
    else:
        parts = list(scene.values())
    return any(set(concept) <= set(part) for part in parts)


def verdicts(picture: Tensor, prompt: str) -> list[bool]:
    """For each thing that the prompt names, whether the picture has it."""
    scene = read(picture)
    return [shows(scene, concept) for concept in concepts(prompt)]


def likeness(picture: Tensor, concept: Concept) -> float:
    """A soft reading of a holder picture: 0.5 on the line between present and absent."""
    (_, errors), (_, holders) = _errors(picture), _templates()
    has = torch.tensor([shows(holder, concept) for holder in HOLDERS])
    if not has.any():
        return float(shows(read(picture), concept))
    near, far = (torch.where(side, errors, torch.inf).argmin() for side in (has, ~has))
    gap = (holders[near] - holders[far]).square().sum()
    return float((0.5 + (errors[far] - errors[near]) / (2 * gap)).clamp(0, 1))
