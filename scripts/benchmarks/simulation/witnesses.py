"""An MLLM and a locator whose errors last until the subject changes, however they are asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ....common.job import Job
from ....common.mllm import Answer, Answerer, Question, look_by_answering
from ....common.pixels.boxes import Box
from ....planners.english.grammar import number
from ....planners.seeing.reliability import Rates
from .scenes import (
    CELL,
    COLOURS,
    COLUMNS,
    ROWS,
    SIZE,
    SUBJECTS,
    Cell,
    Prompt,
    Scene,
    cells_of,
    has_colour,
    is_left_of,
    read,
)
from .users import Errors, User


def _luck(prompt: Prompt, who: str, kind: str, scene: Scene, subjects: Sequence[str]) -> Random:
    shown = sorted((cell, thing) for cell, thing in scene.items() if thing.subject in subjects)
    return Random(f"{prompt.seed} {who} {kind} {sorted(subjects)} {shown}")


def _counted(true: int, right: float, luck: Random) -> int:
    slip, way = luck.random(), luck.choice((-1, 1))
    return true if slip > 1 - right else abs(true + way)


@dataclass
class Witnesses:
    """Both in one, since the MLLM is shown the locator's crops."""

    prompt: Prompt
    user: User
    # The last whole picture, which a crop is taken to be from.
    scene: Scene = field(default_factory=dict)
    concurrency = 1

    @property
    def errors(self) -> Errors:
        return self.user.errors

    def _locators_luck(self, kind: str, scene: Scene, subjects: Sequence[str]) -> Random:
        is_shared = (
            _luck(self.prompt, "both", kind, scene, subjects).random() < self.errors.together
        )
        return _luck(self.prompt, "mllm" if is_shared else "locator", kind, scene, subjects)

    def reply(self, conversation: Any, job: Job) -> str:
        raise RuntimeError("This MLLM only answers questions.")

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> Answerer:
        return look_by_answering(self.answer, image, questions, job)

    def answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        if image.size == SIZE:
            self.scene = read(image)
        if image.size == (2 * SIZE[0], SIZE[1]) and questions[0].form == "number":
            return [{self._count_twice_over(image, questions[0]): 1.0}]
        return [{self._said(question, is_crop=image.size != SIZE): 1.0} for question in questions]

    def _count_twice_over(self, pair: Image.Image, question: Question) -> str:
        scene = read(pair.crop((0, 0, *SIZE)))
        subject = next(subject for subject in SUBJECTS if subject in question.text)
        right = self.user.between("mllm counts", *self.errors.mllm_counts_right)
        luck = _luck(self.prompt, "mllm", "counting twice over", scene, [subject])
        return str(_counted(2 * len(cells_of(scene, subject)), right, luck))

    def _said(self, question: Question, is_crop: bool) -> str:
        words = re.findall(r"\w+", question.text.lower())
        subjects = [word.removesuffix("s") for word in words if word.removesuffix("s") in SUBJECTS]
        if not subjects:  # Whether a painted patch looks pasted.
            return "no"
        true = len(cells_of(self.scene, subjects[0]))

        def errs(who: str, kind: str, truth: bool, rates: Rates) -> bool:
            luck = _luck(self.prompt, who, kind, self.scene, subjects)
            luck = self._locators_luck(kind, self.scene, subjects) if who == "locator" else luck
            usual = rates.false_no if truth else rates.false_yes
            return luck.random() < self.user.rate(f"{who} {kind} {truth}", usual)

        count = _counted(
            true,
            self.user.between("mllm counts", *self.errors.mllm_counts_right),
            _luck(self.prompt, "mllm", "counting", self.scene, subjects),
        )
        if question.form == "number":
            return str(count)
        if "side" in words:
            says = errs("mllm", "comparison", False, self.errors.comparison)
        elif "exactly" in words:
            truth = true == number(words[words.index("exactly") + 1])
            says = truth != errs("mllm", "count", truth, self.errors.count)
        elif len(subjects) > 1:
            truth = is_left_of(self.scene, *(subjects if "left" in words else reversed(subjects)))
            says = truth != errs("mllm", "position", truth, self.errors.position)
        elif colour := next((word for word in words if word in COLOURS), None):
            truth, on_crop = (
                has_colour(self.scene, subjects[0], colour),
                Rates(*[self.errors.locator_wrong] * 2),
            )
            who, rates = ("locator", on_crop) if is_crop else ("mllm", self.errors.attribute)
            says = truth != errs(who, "attribute", truth, rates)
        else:
            says = count > 0
        return "yes" if says else "no"

    def _cells(self, scene: Scene, subject: str) -> list[Cell]:
        """A miscount is a box too few, or one on an empty place beside the others."""
        own, luck = cells_of(scene, subject), self._locators_luck("counting", scene, [subject])
        right = self.user.between("locator counts", *self.errors.locator_counts_right)
        count = _counted(len(own), right, luck)
        column = own[0].column if own else luck.randrange(COLUMNS)
        empty = [Cell(column, row) for row in range(ROWS) if Cell(column, row) not in scene]
        return [*luck.sample(own, len(own)), *luck.sample(empty, len(empty))][:count]

    def outline(self, image: Image.Image, boxes: Sequence[Box], job: Job) -> list[Tensor]:
        masks = [torch.zeros(ROWS, COLUMNS) for _ in boxes]
        for mask, box in zip(masks, boxes, strict=True):
            mask[int(box.y * ROWS), int(box.x * COLUMNS)] = 1
        return [mask.repeat_interleave(CELL, 0).repeat_interleave(CELL, 1) for mask in masks]

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        scene = read(image)
        found = {subject: self._cells(scene, subject) for subject in SUBJECTS}
        order = self.prompt.order
        if (
            order
            and all(found[s] for s in order)
            and self._locators_luck("position", scene, order).random()
            < self.user.rate("locator position", self.errors.locator_wrong)
        ):
            # A wrong position is wrong boxes: the first subject's are on the other's far side.
            own, other = (found[subject][0].column for subject in order)
            beyond = min(max(other + (1 if own < other else -1), 0), COLUMNS - 1)
            found[order[0]] = [Cell(beyond, cell.row) for cell in found[order[0]]]
        return {
            subject: [
                Box(c / COLUMNS, r / ROWS, (c + 1) / COLUMNS, (r + 1) / ROWS)
                for c, r in found.get(subject, ())
            ]
            for subject in subjects
        }
