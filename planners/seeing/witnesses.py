"""Cached calls to the two witnesses, the judge and the locator, so that nothing is asked twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import isfinite

from PIL import Image

from ...common.blame import blaming
from ...common.cache import Memory
from ...common.job import Job
from ...common.judge import Judge, as_judge
from ...common.mllm import MLLM, Answer, Question
from ...common.pixels.boxes import Box, Boxes, without_groups
from .locator import Locator, identity_of

# Each entry takes a few kilobytes.
_boxes = Memory(images=16_384)


def _sane_box(edges: Sequence[float]) -> Box:
    if not (all(map(isfinite, edges)) and (box := Box(*edges).clipped()).width > 0 < box.height):
        raise ValueError(
            f"The locator gave the box {tuple(edges)}, which holds no part of the picture."
        )
    return box


def ask(
    mllm: MLLM | Judge, image: Image.Image, questions: Sequence[Question], job: Job
) -> Callable[[Question], Answer]:
    """Returns a function from each of the questions to the judge's answer.

    They are all asked in one call, except that an MLLM that knows only yes and no is asked each
    when its answer is needed.
    """
    unique_questions = list(dict.fromkeys(questions))
    with blaming("judge"):
        answers = as_judge(mllm).answer(image, unique_questions, job)
    return blaming("judge")(lambda question: answers[unique_questions.index(question)])


def ask_one(mllm: MLLM | Judge, image: Image.Image, question: Question, job: Job) -> Answer:
    return ask(mllm, image, [question], job)(question)


@dataclass(frozen=True)
class Viewing:
    """A judge and one image, any part of which it can be shown."""

    judge: Judge
    image: Image.Image
    job: Job
    # True if the judge will be shown no crop.
    is_only_view: bool = False
    _answers_by_crop: dict[Box | None, dict[Question, Answer]] = field(default_factory=dict)

    def ask(
        self, questions: Sequence[Question], crop: Box | None = None
    ) -> Callable[[Question], Answer]:
        """Returns a function from each question to its answer, on the crop or the whole image."""
        view = crop.crop(self.image) if crop else self.image
        answers = self._answers_by_crop.setdefault(crop, {})
        new_questions = [question for question in questions if question not in answers]
        answer = ask(self.judge, view, new_questions, self.job)
        # A yes/no judge's answers hold only until it is shown something else.
        if self.is_only_view and not self.judge.answers_openly:
            return answer
        answers |= {question: answer(question) for question in new_questions}
        return answers.__getitem__


def locate(
    locator: Locator, image: Image.Image, subjects: Sequence[str], job: Job, is_aside: bool = False
) -> dict[str, Boxes]:
    """Returns the boxes by name, without the subjects that are beyond the locator's vocabulary.

    What is asked as an aside is cached apart, so that a second run's inspections are as the first's.
    """

    @blaming("locator")
    def find(missing: list[str]) -> dict[str, Boxes]:
        found = locator.locate(image, missing, job)
        return {name: without_groups(list(map(_sane_box, found[name]))) for name in found}

    identity = identity_of(locator)
    if identity and is_aside:
        identity += " aside"
    return _boxes.recall(identity, image, subjects, find)
