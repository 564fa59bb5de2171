"""Published measures of how well an image matches its prompt."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from PIL import Image

from ...common.job import Job
from ...common.mllm import MLLM
from .checklist import Checklist, passed


def dsg(yes: Sequence[bool], needs: Sequence[Sequence[int]]) -> float:
    """Cho et al. (2024): a no zeroes its direct children, but not theirs."""
    return fmean(y and all(yes[p] for p in parents) for y, parents in zip(yes, needs, strict=True))


def score(mllm: MLLM, image: Image.Image, checklist: Checklist, job: Job) -> dict[str, Any]:
    """Asks every question, whatever its parents' answers, since the measures differ in that."""
    questions = checklist.questions
    chances = list(map(mllm.look(image, questions, job), questions))
    yes = [passed(chance) for chance in chances]
    return {
        "dsg": dsg(yes, [check.needs for check in checklist.checks]),
        "dsg_independent": fmean(yes),
        "passed": sum(yes),
        "asked": len(yes),
        "answers": [
            [question, round(p, 4)] for question, p in zip(questions, chances, strict=True)
        ],
    }
