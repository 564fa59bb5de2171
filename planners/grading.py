"""GraPE's grade: the planner's own rating of an image, from 1 to 100."""

import re

from PIL import Image

from ..common import markup
from ..common.job import Job
from ..common.mllm import MLLM, Message, UnreadableError, ask
from . import prompts
from .styles import briefing, plan_freely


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
