"""Several faults at once: a new picture, from a prompt that spells out the layout."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ...common import markup
from ...common.job import Job
from ...common.memory import tried_once
from ...common.mllm import MAX_PROMPT, MLLM, Message, UnreadableError, ask, record_of
from .. import prompts
from ..checks.steps import is_step
from ..checks.writing import verbatim
from .layout import laid_out, layout
from .proposal import Proposal, Situation, Work

_MOST_SHOWN = 3
_TEXT = {"type": "string"}
_AFTERWORD = re.compile(
    r"(?:note|explanation|changes|i (?:have|'ve|moved|put|kept)|this (?:version|prompt|rewrite)|let me know)\b",
    re.I,
)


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


def rewrite(mllm: MLLM, prompt: str, wanted: Iterable[str], tried: Sequence[str], job: Job) -> str:
    def listed(lines: Iterable[str]) -> str:
        return "\n".join(f"- {line}" for line in lines)

    def read(reply: str) -> str:
        if (rewritten := read_rewrite(reply, prompt)) in tried:
            raise UnreadableError("That wording has failed already.")
        return rewritten

    text = prompts.REWRITE.format(prompt=prompt, layout=listed(wanted))
    text += prompts.REWRITTEN_BEFORE.format(tried=listed(tried[-_MOST_SHOWN:])) if tried else ""
    request = Message("user", text, form=record_of(prompt=_TEXT))
    return tried_once(mllm, text, lambda: ask(mllm.reply, [request], read, job))


def _prepare(situation: Situation) -> Work:
    prompt, checks, drawn = situation.prompt, situation.checks, situation.drawn
    failed = [fault.finding.check for fault in situation.faults if not is_step(fault.finding.check)]
    if not failed:
        return Work(prompt)
    wanted = layout(checks, failed, len(drawn))
    by_judge = partial(rewrite, situation.mllm, prompt, wanted, drawn, situation.sight.job)
    return Work(situation.worded(by_judge, laid_out(prompt, checks, failed, len(drawn))))


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.may_redraw:
        yield Proposal("new picture", None, 0.4, partial(_prepare, situation))
