"""An MLLM and a locator as the inspector sees them: nothing is asked of them twice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from ...common.cache import LRUCache, fingerprint
from ...common.job import Job
from ...common.judge import Judge, as_judge
from ...common.mllm import MLLM, Answer, Question
from ...common.pixels.boxes import Box, Boxes, without_groups
from .locator import Locator, identity_of

# Images, at a few kilobytes of answers each.
_remembered: LRUCache[dict[Any, Any]] = LRUCache(16_384)


def _once(
    identity: str,
    image: Image.Image,
    wanted: Sequence[Any],
    find: Callable[[list[Any]], Mapping[Any, Any]],
) -> dict[Any, Any]:
    """A witness's `identity` changes with anything that could change its answers."""
    if not identity:
        return dict(find(list(wanted)))
    picture = identity, fingerprint(image)
    known = dict(_remembered.get(picture) or {})
    if missing := [item for item in wanted if item not in known]:
        known |= dict.fromkeys(missing) | dict(find(missing))
    _remembered.put(picture, known)
    return known


def ask(
    mllm: MLLM | Judge, image: Image.Image, questions: Sequence[Question], job: Job
) -> Callable[[Question], Answer]:
    """All in one visit. An MLLM that knows only yes and no is asked when the answer is needed."""
    judge, distinct = as_judge(mllm), list(dict.fromkeys(questions))
    if not judge.answers_openly:
        on_demand = judge.answer(image, distinct, job)
        return lambda question: on_demand[distinct.index(question)]

    def find(missing: list[Question]) -> dict[Question, Answer]:
        return dict(zip(missing, judge.answer(image, missing, job), strict=True))

    return (_once(judge.identity, image, distinct, find) if distinct else {}).__getitem__


@dataclass(frozen=True)
class Viewing:
    """A judge before one image, any part of which it can be shown."""

    judge: Judge
    image: Image.Image
    job: Job
    # No crop will be shown.
    is_only_view: bool = False
    _said: dict[Box | None, dict[Question, Answer]] = field(default_factory=dict)

    def ask(
        self, questions: Sequence[Question], where: Box | None = None
    ) -> Callable[[Question], Answer]:
        view, said = (
            where.crop(self.image) if where else self.image,
            self._said.setdefault(where, {}),
        )
        new = [question for question in questions if question not in said]
        answer = ask(self.judge, view, new, self.job)
        # A yes/no judge's answers hold only until it is shown something else.
        if self.is_only_view and not self.judge.answers_openly:
            return answer
        said |= {question: answer(question) for question in new}
        return said.__getitem__


def locate(
    locator: Locator, image: Image.Image, subjects: Sequence[str], job: Job
) -> dict[str, Boxes]:
    """Without the subjects that are beyond it."""

    def find(missing: list[str]) -> dict[str, Boxes]:
        found = locator.locate(image, missing, job)
        return {
            name: without_groups([Box(*box).clipped() for box in found[name]]) for name in found
        }

    found = _once(identity_of(locator), image, list(dict.fromkeys(subjects)), find)
    return {name: boxes for name, boxes in found.items() if boxes is not None}
