"""Published measures of how well an image matches its prompt."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from PIL import Image

from ..common import markup
from ..common.job import Job
from ..common.mllm import MLLM, Message, UnreadableError, ask
from . import prompts
from .checklist import Checklist, passed
from .styles import briefing, plan_freely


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


def _read_grade(reply: str) -> int:
    text = markup.visible(reply).replace("*", "")
    labelled = re.findall(r"score(?: ?\([^)\n]{0,20}\))?\W{0,8}(\d{1,3})\b", text, re.I)
    found = labelled or re.findall(r"^(\d{1,3})(?:/100|\.)?$", text.partition("\n")[0])
    if not found or not 1 <= int(found[-1]) <= 100:
        raise UnreadableError("It has no score from 1 to 100.")
    return int(found[-1])


def grade(mllm: MLLM, image: Image.Image, prompt: str, job: Job) -> int:
    """GraPE, section 4.4: the planner rates its own comparison, without its feedback."""
    analysis = plan_freely(mllm, image, prompt, briefing("object-centric"), job).analysis
    comparison = re.split(r"^\W{0,8}feedback\b", analysis, flags=re.I | re.M)[0].strip()
    request = Message("user", prompts.GRADE.format(comparison=comparison or analysis))
    return ask(mllm.reply, [request], _read_grade, job)
