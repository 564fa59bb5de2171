"""A generator whose faults repeat, and an editor that acts on an instruction's words.

The editor's rates are those of a public log of 2,700 edits by Qwen-Image-Edit. The rest are ours.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from torch import Tensor

from ....planners.english.grammar import number
from .scenes import (
    COLOURS,
    COLUMNS,
    ROWS,
    SUBJECTS,
    Cell,
    Prompt,
    Scene,
    Thing,
    cells_of,
    read,
    render,
)
from .users import User

COUNT_RIGHT = {1: 0.93, 2: 0.88, 3: 0.75, 4: 0.6, 5: 0.5, 6: 0.4}
DRAWN_RIGHT = {"attribute": 0.85, "position": 0.8}
OFF_BY_ONE = 0.7
# Of the Beta distribution that each check's own chance comes from. Under 1, most are near 0 or 1.
CONCENTRATION = 0.6
# By the change that is needed, whatever the words. Further ones are as the furthest here.
COUNT_WORKS = {2: 0.09, 1: 0.22, -1: 0.34, -2: 0.26, -3: 0.2}
MISS_SCRAMBLES = 0.4
EDIT_WORKS = {"attribute": 0.48, "position": 0.2}
EDIT_BREAKS = {"count": 0.11, "attribute": 0.1, "position": 0.06}
# How often a rewritten prompt sets a check's own chance back to the mean of its kind.
REWRITE_RESETS = 0.5


def _miscount(count: int, rng: Random, by: int) -> int:
    return rng.choice([wrong for wrong in (count - by, count + by) if wrong >= 0])


def generate(prompt: Prompt, user: User, seed: int, words: str = "") -> Tensor:
    rng = Random(f"drawing {seed}")

    def is_right(kind: str, subject: str) -> bool:
        mean = COUNT_RIGHT[prompt.counts[subject]] if kind == "count" else DRAWN_RIGHT[kind]
        mean, is_rewritten = user.rate(f"draws {kind}", mean), words not in ("", str(prompt))
        if (
            is_rewritten
            and Random(f"{prompt.seed} {words} {kind} {subject}").random() < REWRITE_RESETS
        ):
            return rng.random() < mean
        own = Random(f"{prompt.seed} {kind} {subject}").betavariate(
            CONCENTRATION * mean, CONCENTRATION * (1 - mean)
        )
        return rng.random() < own

    columns = dict(
        zip(prompt.counts, rng.sample(range(2, COLUMNS - 2), len(prompt.counts)), strict=True)
    )
    if prompt.order:
        places = sorted(
            (columns[s] for s in prompt.order), reverse=not is_right("position", prompt.order[0])
        )
        columns |= dict(zip(prompt.order, places, strict=True))
    scene: Scene = {}
    for subject, count in prompt.counts.items():
        drawn = count
        if not is_right("count", subject):
            drawn = _miscount(count, rng, 1 if rng.random() < OFF_BY_ONE else 2)
        colour = prompt.colours.get(subject) or rng.choice(COLOURS)
        if subject in prompt.colours and not is_right("attribute", subject):
            colour = rng.choice([other for other in COLOURS if other != colour])
        scene |= {
            Cell(columns[subject], row): Thing(subject, colour)
            for row in rng.sample(range(ROWS), drawn)
        }
    return render(scene)


@dataclass
class Canvas:
    scene: Scene
    rng: Random
    user: User
    # Work on a crop of free ground can only add to it.
    is_crop: bool = False

    def _works(self, kind: str, usual: float) -> bool:
        return self.rng.random() < self.user.rate(f"edits {kind}", usual)

    def _free_columns(self) -> list[int]:
        return sorted(set(range(COLUMNS)) - {cell.column for cell in self.scene})

    def recount(self, subject: str, change: int, colour: str | None = None) -> None:
        own = cells_of(self.scene, subject)
        for cell in self.rng.sample(own, min(max(-change, 0), len(own))):
            del self.scene[cell]
        column = own[0].column if own else self.rng.choice(self._free_columns())
        like = self.scene[own[0]].colour if own and change > 0 else self.rng.choice(COLOURS)
        free = [Cell(column, row) for row in range(ROWS) if Cell(column, row) not in self.scene]
        for cell in self.rng.sample(free, min(max(change, 0), len(free))):
            self.scene[cell] = Thing(subject, colour or like)

    def paint(self, subject: str, colour: str) -> None:
        self.scene |= dict.fromkeys(cells_of(self.scene, subject), Thing(subject, colour))

    def move_beside(
        self, subject: str, column: int, to_the_left: bool, only: Sequence[Cell]
    ) -> None:
        places = [free for free in self._free_columns() if (free < column) == to_the_left]
        own = [cell for cell in cells_of(self.scene, subject) if cell in only]
        if places:
            place = self.rng.choice(places)
            self.scene |= {Cell(place, row): self.scene.pop(cell) for row, cell in enumerate(own)}

    def move(self, subject: str, other: str, to_the_left: bool) -> None:
        if others := cells_of(self.scene, other):
            self.move_beside(subject, others[0].column, to_the_left, cells_of(self.scene, subject))

    def _change_count(self, subject: str, change: int, colour: str | None) -> None:
        if change and self._works("count", COUNT_WORKS[min(max(change, -3), 2)]):
            self.recount(subject, change, colour)
        elif not self.is_crop and self._works("at random", MISS_SCRAMBLES):
            self.recount(
                subject, self.rng.choice([way for way in (-1, 1) if way != change]), colour
            )

    def obey(self, instruction: str) -> tuple[str, str] | None:
        """Gives the check that the instruction was about."""
        words = re.findall(r"\w+", instruction.lower())
        subjects = [word.removesuffix("s") for word in words if word.removesuffix("s") in SUBJECTS]
        if not subjects:
            return None
        subject, colour = subjects[0], next((word for word in words if word in COLOURS), None)
        amount = next((n for word in words if (n := number(word)) is not None), 1)
        if "exactly" in words:
            self._change_count(subject, amount - len(cells_of(self.scene, subject)), colour)
        elif words[0] in ("add", "remove"):
            self._change_count(subject, amount if words[0] == "add" else -amount, colour)
        elif len(subjects) > 1:
            if self._works("position", EDIT_WORKS["position"]):
                self.move(subject, subjects[1], "left" in words)
            return "position", subject
        else:
            if colour and self._works("attribute", EDIT_WORKS["attribute"]):
                self.paint(subject, colour)
            return "attribute", subject
        return "count", subject

    def spoil(self, prompt: Prompt, kind: str, subject: str) -> None:
        if kind == "count":
            self.recount(subject, self.rng.choice((-1, 1)))
        elif kind == "attribute":
            self.paint(
                subject, self.rng.choice([c for c in COLOURS if c != prompt.colours[subject]])
            )
        elif prompt.order:
            moved, other = self.rng.sample(prompt.order, 2)
            self.move(moved, other, to_the_left=moved != subject)


def edit(
    prompt: Prompt,
    user: User,
    picture: Tensor,
    instruction: str,
    seed: int,
    is_on_crop: bool = False,
) -> Tensor:
    canvas = Canvas(read(picture), Random(f"editing {seed}"), user, is_on_crop)
    before, aim = prompt.verdicts(canvas.scene), canvas.obey(instruction)
    for (kind, subject), was_right in () if is_on_crop else before.items():
        breaks = canvas.rng.random() < user.rate(f"breaks {kind}", EDIT_BREAKS[kind])
        if breaks and was_right and (kind, subject) != aim:
            canvas.spoil(prompt, kind, subject)
    return render(canvas.scene)
