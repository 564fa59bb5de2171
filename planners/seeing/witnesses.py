"""An MLLM and a locator as the inspector sees them: nothing is asked of them twice."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PIL import Image

from ...common.boxes import Box, Boxes
from ...common.job import Job
from ...common.memory import Memory, fingerprint
from ...common.mllm import Answer, Question
from .locator import Locator

# Images, at a few kilobytes of answers each.
_remembered: Memory[dict[Any, Any]] = Memory(16_384)


def _once(
    witness: Any,
    image: Image.Image,
    wanted: Sequence[Any],
    find: Callable[[list[Any]], Mapping[Any, Any]],
) -> dict[Any, Any]:
    """A witness's `identity` changes with anything that could change its answers."""
    if not (identity := getattr(witness, "identity", "")):
        return dict(find(list(wanted)))
    picture = identity, fingerprint(image)
    known = dict(_remembered.get(picture) or {})
    if missing := [item for item in wanted if item not in known]:
        known |= dict.fromkeys(missing) | dict(find(missing))
    _remembered.put(picture, known)
    return known


def answers_openly(mllm: Any) -> bool:
    return hasattr(mllm, "answer")


def ask(
    mllm: Any, image: Image.Image, questions: Sequence[Question], job: Job
) -> Callable[[Question], Answer]:
    """All in one visit. An MLLM that knows only yes and no is asked when the answer is needed."""
    distinct = list(dict.fromkeys(questions))
    if not answers_openly(mllm):
        yes = mllm.look(image, [question.text for question in distinct], job)
        return lambda question: {"yes": (p := yes(question.text)), "no": 1 - p}

    def find(missing: list[Question]) -> dict[Question, Answer]:
        return dict(zip(missing, mllm.answer(image, missing, job), strict=True))

    return _once(mllm, image, distinct, find).__getitem__ if distinct else {}.__getitem__


def locate(
    locator: Locator, image: Image.Image, subjects: Sequence[str], job: Job
) -> dict[str, Boxes]:
    """Without the subjects that are beyond it."""

    def find(missing: list[str]) -> dict[str, Boxes]:
        found = locator.locate(image, missing, job)
        return {name: tuple(Box(*box).clipped() for box in boxes) for name, boxes in found.items()}

    found = _once(locator, image, list(dict.fromkeys(subjects)), find)
    return {name: boxes for name, boxes in found.items() if boxes is not None}
