"""Mends any fault with a sentence, which goes to the editor with the whole frame."""

from collections.abc import Iterator, Sequence
from functools import partial

from PIL import Image

from ...common import markup
from ...common.job import Job
from ...common.judge import written
from ...common.mllm import MLLM, Message, strict_object_schema
from .. import prompts
from ..checks.check import Check
from ..plan import Plan
from .matching import miscast, order_for_look
from .proposal import TRIES_PER_WORDING, Fault, Proposal, Situation, Work
from .words import instruction_for, scoped_instruction

# Success rates in a public log of 2,700 edits by Qwen-Image-Edit.
_SUCCESS_PROBABILITIES = {"count": 0.2, "position": 0.2, "attribute": 0.48}
_DEFAULT_SUCCESS_PROBABILITY = 1 / 3
# Someone who gives their own words has agreed to spend the picture.
_SUPPLIED_WORDS_COST = 0.05
_FORM = strict_object_schema(instruction={"type": "string"})


def insist(instruction: str) -> str:
    return f"{instruction.rstrip('.')}, so that it is plain to see"


def _reword_by_judge(
    mllm: MLLM, image: Image.Image, prompt: str, check: Check, tried: Sequence[str], job: Job
) -> str:
    """Returns a new instruction for the check, from a judge that is shown those that failed."""
    attempts = "\n".join(f"- {instruction}" for instruction in dict.fromkeys(tried))
    request = prompts.REPLAN.format(prompt=prompt, question=check.question, tried=attempts)
    return written(mllm, [Message("user", request, image, _FORM)], _read, job, has_fallback=True)


def _read(reply: str) -> str:
    (instruction,) = Plan("edit", (markup.read_text(reply, _FORM),)).steps
    return instruction


def _next_instruction(situation: Situation, fault: Fault) -> str:
    """Returns the next instruction to try: the rule's at first, and a rewording once that fails.

    A count is never reworded. Its tries remove things from the right and the left in turn.
    """
    spent_wordings, tries_of_last = divmod(len(fault.tried), TRIES_PER_WORDING)
    side = "left" if tries_of_last else "right"
    by_rule = instruction_for(fault.finding, situation.checks, fault.count, side)
    if fault.change or not spent_wordings:
        return by_rule
    if tries_of_last:
        return fault.tried[-1]
    detections, check = situation.sight, fault.finding.check
    return situation.worded(
        lambda: _reword_by_judge(
            situation.mllm, detections.image, situation.prompt, check, fault.tried, detections.job
        ),
        insist(by_rule),
    )


def _prepare(situation: Situation, fault: Fault) -> Work:
    if fault.has_words_left:
        return Work(fault.supplied_words)
    if things := miscast(situation, fault):
        return Work(order_for_look(situation, fault, things[0]))
    return Work(scoped_instruction(fault.finding, _next_instruction(situation, fault)))


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields one whole-frame edit for each fault, if there is an editor."""
    for fault in situation.faults if situation.tools.has_editor else ():
        probability = _SUCCESS_PROBABILITIES.get(fault.claim.kind, _DEFAULT_SUCCESS_PROBABILITY)
        cost = _SUPPLIED_WORDS_COST if fault.has_words_left else 1.0
        yield Proposal("sentence", fault, probability, partial(_prepare, situation, fault), cost)
