"""The words for the checked loop's next move: a person's or a planner's first, and then our own."""

import re
from collections.abc import Sequence
from functools import partial

from PIL import Image

from ...common import markup
from ...common.job import Job
from ...common.memory import fingerprint, tried_once
from ...common.mllm import MAX_PROMPT, MLLM, Message, UnreadableError, ask, record_of
from .. import prompts
from ..checks.check import Check
from ..checks.prompt_text import triggers
from ..replies import read_reply

_TEXT = {"type": "string"}
_AFTERWORD = re.compile(
    r"(?:note|explanation|changes|i (?:have|'ve|moved|put|kept)|this (?:version|prompt|rewrite)|let me know)\b",
    re.I,
)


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
    message = Message("user", request, image, record_of(feedback=_TEXT))
    return tried_once(
        mllm, (request, fingerprint(image)), lambda: ask(mllm.reply, [message], read, job)
    )


def stress(prompt: str, failed: Sequence[Check]) -> str:
    wanted = "; ".join(check.requirement for check in failed)
    return f"{prompt}\nClearly visible: {wanted}." if failed else prompt


def _new_prompt(reply: str) -> str:
    text = markup.visible(reply)
    data = markup.find_json(text) if text.startswith(("{", "```")) else None
    if isinstance(data, dict):
        return str(markup.fields(data).get("prompt") or "").strip()
    found = re.search(r"prompt\W{0,3}:[*_\s]*(.+)", text, re.I | re.S)
    paragraphs = re.split(r"\n\s*\n", found[1].replace("```", "")) if found else []
    return "\n".join(
        p.strip() for p in paragraphs if p.strip() and not _AFTERWORD.match(p.strip(" (*_"))
    )


def read_rewrite(reply: str, original: str) -> str:
    rewritten = _new_prompt(reply)
    if not rewritten or len(rewritten) > MAX_PROMPT:
        raise UnreadableError('It has no line that starts with "Prompt:".')
    quoted = [quotation[0][1:-1] for quotation in markup.QUOTATION.finditer(original)]
    if lost := [text for text in (*quoted, *triggers(original)) if text not in rewritten]:
        raise UnreadableError(f"It loses {lost[0]!r}, which must stay letter for letter.")
    return rewritten


def rewrite(mllm: MLLM, prompt: str, failed: Sequence[Check], job: Job) -> str:
    questions = "\n".join(f"- {check.question}" for check in failed)
    request = Message(
        "user",
        prompts.REWRITE.format(prompt=prompt, failed=questions),
        form=record_of(prompt=_TEXT),
    )
    read = partial(read_rewrite, original=prompt)
    return tried_once(mllm, request.text, lambda: ask(mllm.reply, [request], read, job))
