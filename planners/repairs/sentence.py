"""Anything at all: a sentence, handed to the editor with the whole frame."""

from collections.abc import Iterator, Sequence
from functools import partial

from PIL import Image

from ...common.cache import fingerprint, tried_once
from ...common.job import Job
from ...common.mllm import MLLM, Message, UnreadableError, ask, record_of
from .. import prompts
from ..checks.check import Check
from ..replies import read_reply
from .proposal import TRIES_PER_WORDING, Fault, Proposal, Situation, Work
from .words import about, instruction_for

# In a public log of 2,700 edits by Qwen-Image-Edit.
_CHANCES = {"count": 0.2, "position": 0.2, "attribute": 0.48}
_USUAL_CHANCE = 1 / 3
# Someone who gives their own words has agreed to spend the picture.
_GIVEN_COST = 0.05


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
    message = Message("user", request, image, record_of(feedback={"type": "string"}))
    return tried_once(
        mllm, (request, fingerprint(image)), lambda: ask(mllm.reply, [message], read, job)
    )


def _words(situation: Situation, fault: Fault) -> str:
    wordings, tries_of_last = divmod(len(fault.tried), TRIES_PER_WORDING)
    side = "left" if tries_of_last else "right"
    ours = instruction_for(fault.finding, situation.checks, fault.count, side)
    if fault.change or not wordings:
        return ours
    if tries_of_last:
        return fault.tried[-1]
    sight, check = situation.sight, fault.finding.check
    return situation.worded(
        lambda: reword(
            situation.mllm, sight.image, situation.prompt, check, fault.tried, sight.job
        ),
        insist(ours),
    )


def _prepare(situation: Situation, fault: Fault) -> Work:
    return Work(
        fault.given if fault.has_words_left else about(fault.finding, _words(situation, fault))
    )


def propose(situation: Situation) -> Iterator[Proposal]:
    for fault in situation.faults if situation.tools.edits else ():
        usual = _CHANCES.get(fault.claim.kind, _USUAL_CHANCE)
        cost = _GIVEN_COST if fault.has_words_left else 1.0
        yield Proposal("sentence", fault, usual, partial(_prepare, situation, fault), cost)
