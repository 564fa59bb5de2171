"""A whole checklist in one request, for models that can only be asked in text."""

import re
from collections.abc import Callable, Sequence

from PIL import Image

from ...common import markup
from ...common.job import Job
from ...common.mllm import Message, UnreadableError, ask
from ..prompts import QUIZ

_ANSWER = re.compile(r"(?:^|[?:|–—-])\W{0,8}(yes|no|true|false)\b", re.I)


def read_answers(reply: str, count: int) -> list[bool]:
    text = markup.visible(reply)
    data = markup.find_json(text)
    if isinstance(data, dict):
        data = next((v for v in data.values() if isinstance(v, list)), list(data.values()))
    if data is None:
        lines = markup.lines(re.sub(r"(?<=[a-z.,;]) (?=\d{1,2}[.:)] )", "\n", text))
        lines = [line for line in lines if line.listed] or lines
        texts = [re.sub(r"^\d+ ", "", line.text) for line in lines]
    else:
        texts = [str(item) for item in data]
    found = [match[1].lower() for match in map(_ANSWER.search, texts) if match]
    if len(found) != count:
        raise UnreadableError(f"It has {len(found)} yes or no answers for {count} questions.")
    return [word in ("yes", "true") for word in found]


def quiz(
    reply: Callable[[Sequence[Message], Job], str],
    image: Image.Image,
    questions: Sequence[str],
    job: Job,
) -> list[bool]:
    numbered = "\n".join(f"{n}. {question}" for n, question in enumerate(questions, 1))
    request = Message("user", QUIZ.format(questions=numbered), image)
    return ask(reply, [request], lambda text: read_answers(text, len(questions)), job)
