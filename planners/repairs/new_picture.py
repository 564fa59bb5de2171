"""Several faults at once: a new picture, from a prompt that spells out the layout."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from ...common import markup
from ...common.job import Job
from ...common.memory import tried_once
from ...common.mllm import MAX_PROMPT, MLLM, Message, UnreadableError, ask, record_of
from .. import prompts
from ..checks.check import Check
from ..checks.steps import is_step
from ..checks.writing import verbatim
from .layout import laid_out, layout
from .proposal import Fault, Proposal, Situation, Work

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


def rewrite(mllm: MLLM, prompt: str, wanted: Iterable[str], job: Job) -> str:
    text = prompts.REWRITE.format(prompt=prompt, layout="\n".join(f"- {own}" for own in wanted))
    request, read = (
        Message("user", text, form=record_of(prompt=_TEXT)),
        partial(read_rewrite, original=prompt),
    )
    return tried_once(mllm, text, lambda: ask(mllm.reply, [request], read, job))


def to_spell_out(faults: Iterable[Fault]) -> list[Check]:
    return [fault.finding.check for fault in faults if not is_step(fault.finding.check)]


def _prepare(situation: Situation) -> Work:
    """Only the first is the judge's. Words that can't be foreseen bring the text encoder back to the card."""
    prompt, checks, wording = situation.prompt, situation.checks, len(situation.drawn)
    if not (failed := to_spell_out(situation.faults)):
        return Work(prompt)
    by_rule, wanted = laid_out(prompt, checks, failed, wording), layout(checks, failed, wording)
    by_judge = partial(rewrite, situation.mllm, prompt, wanted, situation.sight.job)
    return Work(by_rule if wording else situation.worded(by_judge, by_rule))


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.may_redraw:
        yield Proposal("new picture", None, 0.4, partial(_prepare, situation))
