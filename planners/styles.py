"""Three ways to get from an image and its prompt to a plan (GraPE, sections 3.2 and 4.3)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PIL import Image

from ..common.job import Job
from ..common.mllm import MLLM, Message, ask
from . import prompts
from .checks.checklist import Checklist, answer, describe, passed, read_checklist
from .plan import Plan
from .prompts import Example
from .replies import read_reply

STYLES = ("object-centric", "naive", "checklist")
MAX_SYSTEM_PROMPT = 50_000


def briefing(
    style: str, system_prompt: str = "", examples: Sequence[Example] = ()
) -> list[Message]:
    """The system prompt and worked examples. The naive style skips the two analyses."""
    if len(system_prompt) > MAX_SYSTEM_PROMPT:
        raise ValueError(
            f"system_prompt has {len(system_prompt):,} characters; the limit is {MAX_SYSTEM_PROMPT:,}."
        )
    naive = style == "naive"
    system = system_prompt.strip() or (prompts.NAIVE if naive else prompts.OBJECT_CENTRIC)
    messages = [Message("system", system)]
    # Our examples show our format, which a user's own system prompt may not want.
    for example in examples or (() if system_prompt.strip() else prompts.EXAMPLES):
        reply = example.reply[max(example.reply.find("Mistakes"), 0) :] if naive else example.reply
        aside = "" if example.image else "(A worked example; its image is not attached.)\n"
        messages.append(Message("user", f"{aside}Prompt: {example.prompt}", example.image))
        messages.append(Message("assistant", reply))
    return messages


def plan_freely(
    mllm: MLLM, image: Image.Image, prompt: str, brief: Sequence[Message], job: Job
) -> Plan:
    conversation = [*brief, Message("user", f"Prompt: {prompt}", image)]
    return replace(ask(mllm.reply, conversation, read_reply, job), prompt=prompt)


def plan_by_checklist(
    mllm: MLLM, image: Image.Image, prompt: str, checklist: Checklist, job: Job
) -> Plan:
    answers = answer(mllm, image, checklist, job)
    pairs = zip(checklist.checks, answers, strict=True)
    fixes = dict.fromkeys(check.fix for check, p in pairs if p is not None and not passed(p))
    return Plan("edit" if fixes else "aligned", tuple(fixes), prompt, describe(checklist, answers))


def write_checklist(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    conversation = [Message("system", prompts.CHECKLIST), Message("user", f"Prompt: {prompt}")]
    return ask(mllm.reply, conversation, partial(read_checklist, prompt=prompt, typed=False), job)
