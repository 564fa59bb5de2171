"""GraPE's grade: the planner's own rating of an image, from 1 to 100."""

import re

from PIL import Image

from ..common import markup
from ..common.job import Job
from ..common.judge import written
from ..common.mllm import MLLM, Message, UnreadableError
from . import prompts
from .styles import briefing, plan_freely

# A score and, optionally, its scale: "85", "8.5/10" or "4 out of 5".
_SCORE = r"(\d{1,3}(?:\.\d+)?)(?!\d)(?: ?(?:/|out of) ?(\d{1,3}))?"


def read_grade(reply: str) -> int:
    """Returns the reply's score out of 100, whatever scale the model chose for itself."""
    text = markup.without_thinking(reply).replace("*", "")
    labelled = re.findall(rf"score(?: ?\([^)\n]{{0,20}}\))?\W{{0,8}}{_SCORE}", text, re.I)
    scores = labelled or re.findall(rf"^{_SCORE}\.?$", text.partition("\n")[0])
    score, scale = (float(scores[-1][0]), int(scores[-1][1] or 100)) if scores else (0.0, 0)
    if not scale or score > scale or (scale == 100 and score < 1):
        raise UnreadableError("It has no score from 1 to 100.")
    return max(1, round(100 * score / scale))


def grade(mllm: MLLM, image: Image.Image, prompt: str, job: Job) -> int:
    """Returns the planner's rating of how well the image matches the prompt, from 1 to 100.

    As in GraPE, section 4.4, the planner rates its own comparison, without its feedback.
    """
    analysis = plan_freely(mllm, image, prompt, briefing("object-centric"), job).analysis
    comparison = re.split(r"^\W{0,8}feedback\b", analysis, flags=re.I | re.M)[0].strip()
    request = Message("user", prompts.GRADE.format(comparison=comparison or analysis))
    return written(mllm, [request], read_grade, job)
