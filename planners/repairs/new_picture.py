"""Several faults at once: a new picture, from a prompt that stresses what went wrong."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from ...common import markup
from ...common.job import Job
from ...common.memory import tried_once
from ...common.mllm import MAX_PROMPT, MLLM, Message, UnreadableError, ask, record_of
from .. import prompts
from ..checks.check import Check
from ..checks.writing import verbatim
from .proposal import Proposal, Situation, Work

_TEXT = {"type": "string"}
_AFTERWORD = re.compile(
    r"(?:note|explanation|changes|i (?:have|'ve|moved|put|kept)|this (?:version|prompt|rewrite)|let me know)\b",
    re.I,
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
    if lost := [text for text in verbatim(original) if text not in rewritten]:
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


def _prepare(situation: Situation) -> Work:
    prompt, failed = situation.prompt, [fault.finding.check for fault in situation.faults]
    if not failed:
        return Work(prompt)
    by_judge = partial(rewrite, situation.mllm, prompt, failed, situation.sight.job)
    return Work(situation.worded(by_judge, stress(prompt, failed)))


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.may_redraw:
        yield Proposal("new picture", None, 0.4, partial(_prepare, situation))
