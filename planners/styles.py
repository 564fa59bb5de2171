"""Three ways to get from an image and its prompt to a plan (GraPE, sections 3.2 and 4.3)."""

from collections.abc import Sequence
from dataclasses import replace

from PIL import Image

from ..common.job import Job
from ..common.judge import written
from ..common.mllm import MLLM, Message
from . import prompts
from .checks.checklist import Checklist
from .plan import Plan
from .prompts import Example
from .repairs.words import instruction_for
from .replies import read_reply
from .seeing.findings import Finding
from .seeing.inspector import Inspector
from .seeing.locator import Locator

STYLES = ("object-centric", "naive", "checklist")
MAX_SYSTEM_PROMPT_CHARS = 50_000


def briefing(
    style: str, system_prompt: str = "", examples: Sequence[Example] = ()
) -> list[Message]:
    """Returns the system prompt and worked examples. The naive style skips the two analyses."""
    if len(system_prompt) > MAX_SYSTEM_PROMPT_CHARS:
        raise ValueError(
            f"system_prompt has {len(system_prompt):,} characters; the limit is {MAX_SYSTEM_PROMPT_CHARS:,}."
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
    """Returns the plan that the MLLM writes for the image, with no checklist to follow."""
    conversation = [*brief, Message("user", f"Prompt: {prompt}", image)]
    return replace(written(mllm, conversation, read_reply, job), prompt=prompt)


def _step(finding: Finding, checklist: Checklist) -> str:
    """Returns the instruction for a failed check: the user's fix, or one from the finding."""
    if checklist.has_users_fix(finding.check):
        return finding.check.fix
    return instruction_for(finding, checklist.checks)


def plan_by_checklist(
    mllm: MLLM,
    image: Image.Image,
    prompt: str,
    checklist: Checklist,
    job: Job,
    locator: Locator | None = None,
) -> Plan:
    """Returns a plan with a step for each check that the image fails."""
    inspection = Inspector(mllm, locator).inspect(image, checklist.checks, job)
    failed = [finding for finding in inspection.findings if finding.verdict == "failed"]
    steps = tuple(dict.fromkeys(_step(finding, checklist) for finding in failed))
    analysis = str(inspection) or "The prompt names nothing to check."
    return Plan("edit" if steps else "aligned", steps, prompt, analysis, is_from_checks=True)
