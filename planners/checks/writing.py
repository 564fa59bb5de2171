"""Has an MLLM write the checklist for a prompt."""

import logging
from dataclasses import replace

from ...common.job import Job
from ...common.memory import tried_once, written_once
from ...common.mllm import MLLM, Message, UnreadableError, ask, record_of
from .. import prompts
from .checklist import MOST_MADE, Checklist, most_important, read_checklist
from .phrases import from_phrases
from .prompt_text import triggers, without_tags

_TEXT = {"type": "string"}
_CHECK = record_of(
    question=_TEXT,
    fix=_TEXT,
    needs={"type": "array", "items": {"type": "integer"}},
    weight={"type": "string", "enum": ["must", "nice"]},
)
_FORM = record_of(checks={"type": "array", "items": _CHECK})


def write_checklist(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    def read(reply: str) -> Checklist:
        written = read_checklist(reply, prompt, typed=False)
        ranks = [("must", "nice").index(check.weight) for check in written.checks]
        checks, dropped = most_important(written.checks, ranks)
        if not checks:
            raise UnreadableError("It has no questions.")
        left_out = (*dropped, *triggers(prompt))
        return replace(written, checks=checks, left_out=left_out, dropped=tuple(dropped))

    brief = Message("system", prompts.CHECKLIST.format(most=MOST_MADE))
    request = Message("user", f"Prompt: {without_tags(prompt) or prompt}", form=_FORM)
    return written_once(
        mllm, request.text + prompt, lambda: ask(mllm.reply, [brief, request], read, job)
    )


def writes_well(mllm: MLLM) -> bool:
    """Small models answer questions, and can't be trusted to write any."""
    return getattr(mllm, "grade", "mllm") == "mllm"


def best_checklist(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    """By the model if it can, and else by rule."""
    if writes_well(mllm):
        try:
            return tried_once(mllm, prompt, lambda: write_checklist(mllm, prompt, job))
        except UnreadableError as error:
            logging.warning("The checklist was made by rule. %s", error)
    return from_phrases(prompt)
