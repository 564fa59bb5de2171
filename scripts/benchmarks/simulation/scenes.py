"""Prompts, and pictures of them that can be read back exactly. Each object is one cell of a grid."""

from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ....planners.checks.nouns import number_word

SUBJECTS, COLOURS = ("duck", "cup", "chair"), ("red", "green", "blue", "yellow")
COLUMNS, ROWS, CELL = 12, 10, 8
SIZE = COLUMNS * CELL, ROWS * CELL


class Thing(NamedTuple):
    subject: str
    colour: str


class Cell(NamedTuple):
    column: int
    row: int


Scene = dict[Cell, Thing]


def cells_of(scene: Scene, subject: str) -> list[Cell]:
    return sorted(cell for cell, thing in scene.items() if thing.subject == subject)


def has_colour(scene: Scene, subject: str, colour: str) -> bool:
    return {scene[cell].colour for cell in cells_of(scene, subject)} == {colour}


def is_left_of(scene: Scene, first: str, second: str) -> bool:
    groups = [[cell.column for cell in cells_of(scene, subject)] for subject in (first, second)]
    return all(groups) and fmean(groups[0]) < fmean(groups[1])


@dataclass(frozen=True)
class Prompt:
    counts: dict[str, int]
    colours: dict[str, str]
    # The first is to be left of the second.
    order: tuple[str, str] | None
    seed: int

    @classmethod
    def drawn(cls, seed: int) -> "Prompt":
        rng = Random(seed)
        subjects = rng.sample(SUBJECTS, rng.choice((2, 2, 3)))
        coloured = rng.sample(subjects, rng.randint(1, len(subjects)))
        return cls(
            {subject: rng.choice((1, 1, 2, 3, 4, 5, 6)) for subject in subjects},
            {subject: rng.choice(COLOURS) for subject in coloured},
            (subjects[0], subjects[1]) if rng.random() < 0.5 else None,
            seed,
        )

    def __str__(self) -> str:
        first, second, *rest = (
            " ".join(
                filter(
                    None,
                    [
                        number_word(n),
                        self.colours.get(subject),
                        subject if n == 1 else f"{subject}s",
                    ],
                )
            )
            for subject, n in self.counts.items()
        )
        return ", and ".join(
            [f"{first} {'to the left of' if self.order else 'and'} {second}", *rest]
        )

    def verdicts(self, scene: Scene) -> dict[tuple[str, str], bool]:
        """By kind of check and subject."""
        found = {("count", s): len(cells_of(scene, s)) == n for s, n in self.counts.items()}
        found |= {
            ("attribute", s): has_colour(scene, s, colour) for s, colour in self.colours.items()
        }
        return found | (
            {("position", self.order[0]): is_left_of(scene, *self.order)} if self.order else {}
        )


def render(scene: Scene) -> Tensor:
    """Red tells the subject and green the colour, on white."""
    pixels = np.ones((SIZE[1], SIZE[0], 3), np.float32)
    for (column, row), thing in scene.items():
        code = SUBJECTS.index(thing.subject) / 3, COLOURS.index(thing.colour) / 4, 0
        pixels[
            row * CELL + 1 : (row + 1) * CELL - 1, column * CELL + 1 : (column + 1) * CELL - 1
        ] = code
    return torch.from_numpy(pixels)[None]


def read(picture: Tensor | Image.Image) -> Scene:
    pixels = picture[0].numpy() if isinstance(picture, Tensor) else np.asarray(picture) / 255
    middles = pixels[CELL // 2 :: CELL, CELL // 2 :: CELL]
    return {
        Cell(int(column), int(row)): Thing(
            SUBJECTS[min(round(float(middles[row, column, 0]) * 3), 2)],
            COLOURS[min(round(float(middles[row, column, 1]) * 4), 3)],
        )
        for row, column in np.argwhere(middles[..., 2] < 0.5)
    }
