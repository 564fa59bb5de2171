"""The words for the checked loop's next move: a model's where one can help, else a rule's."""

import re
from collections.abc import Sequence

from PIL import Image

from ...common import markup
from ...common.job import Job
from ...common.mllm import MAX_PROMPT, MLLM, Message, UnreadableError, ask
from .. import prompts
from ..checks.checklist import Check
from ..replies import read_reply

_QUOTED = re.compile(
    r'"([^"\n]+)"|“([^“”\n]+)”|「([^「」\n]+)」|(?<!\w)[\'‘]([^\'‘’\n]+)[\'’](?!\w)'
)
_ADDED = re.compile(
    r"(?:add|insert|place|put|draw|replace .+? with) (.+?)"
    r"(?:$| (?:to|on|in|at|by|next|near|beside|under|above|behind|between|where) )",
    re.I,
)
_FILLER = frozenset("a an the is are there does do image show to of in on it add make".split())


def _content_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower())) - _FILLER


def _speaks_of(step: str, check: Check) -> bool:
    """A missing bench is mended by adding one, not by adding something next to it."""
    if check.asks_presence:
        added = _ADDED.match(step)
        step = added[1] if added else ""
    return set() < _content_words(check.question) <= _content_words(step)


def match_steps(steps: Sequence[str], checks: Sequence[Check]) -> dict[int, str]:
    """For each check, the plan's step that speaks of it: the planner has seen the image."""
    matched: dict[int, str] = {}
    for step in steps:
        own = [index for index, check in enumerate(checks) if check.fix == step]
        about = [index for index, check in enumerate(checks) if _speaks_of(step, check)]
        for index in own or about:
            matched.setdefault(index, step)
    return matched


def insist(instruction: str) -> str:
    return f"{instruction.rstrip('.')}, so that it is plain to see"


def reword(
    mllm: MLLM, image: Image.Image, prompt: str, check: Check, tried: Sequence[str], job: Job
) -> str:
    def read(reply: str) -> str:
        if steps := read_reply(reply).steps:
            return steps[0]
        raise UnreadableError("It has no instruction.")

    attempts = "\n".join(f"- {instruction}" for instruction in dict.fromkeys(tried))
    request = prompts.REPLAN.format(prompt=prompt, question=check.question, tried=attempts)
    return ask(mllm.reply, [Message("user", request, image)], read, job)


def stress(prompt: str, failed: Sequence[Check]) -> str:
    wanted = "; ".join(check.requirement for check in failed)
    return f"{prompt}\nClearly visible: {wanted}." if failed else prompt


def rewrite(mllm: MLLM, prompt: str, failed: Sequence[Check], job: Job) -> str:
    def read(reply: str) -> str:
        text = "\n".join(line.text for line in markup.lines(markup.visible(reply)))
        found = re.search(r"prompt:\s*(.+)", text, re.I)
        if not found or len(found[1]) > MAX_PROMPT:
            raise UnreadableError('It has no line that starts with "Prompt:".')
        for quotation in _QUOTED.finditer(prompt):
            if quotation[quotation.lastindex or 0] not in found[1]:
                raise UnreadableError(f"It loses the quoted text {quotation[0]}.")
        return found[1]

    questions = "\n".join(f"- {check.question}" for check in failed)
    request = prompts.REWRITE.format(prompt=prompt, failed=questions)
    return ask(mllm.reply, [Message("user", request)], read, job)
