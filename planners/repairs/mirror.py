"""Left and right the wrong way round: mirror the whole picture, which needs no model."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from ...common.mllm import Question, chance_of_yes
from ..checks.claims import Claim
from ..seeing import geometry, witnesses
from .proposal import Proposal, Situation, Work

_LETTERING = Question("Is there any text or lettering in the image?")


def _is_sideways(claim: Claim) -> bool:
    axis, _ = geometry.direction(claim) or ("", 0)
    return claim.kind == "position" and axis == "x"


def _flip(canvas: Tensor) -> None:
    for rows in canvas.split(64, 1):
        rows.copy_(rows.flip(2))


def _prepare(situation: Situation) -> Work | None:
    sight = situation.sight
    answer = witnesses.ask(situation.mllm, sight.image, [_LETTERING], sight.job)(_LETTERING)
    return (
        None
        if chance_of_yes(answer) > 0.5
        else Work("Mirror the picture", draft=_flip, moves_alpha=True)
    )


def propose(situation: Situation) -> Iterator[Proposal]:
    if not situation.tools.may_mirror or situation.sight.protect is not None:
        return
    sideways = [own for own in situation.findings if _is_sideways(own.check.claim)]
    has_text = any(check.claim.kind == "text" for check in situation.checks)
    if has_text or any(finding.verdict == "met" for finding in sideways):
        return
    for fault in situation.aimable("position"):
        if _is_sideways(fault.claim):
            yield Proposal(
                "mirror",
                fault,
                0.9,
                partial(_prepare, situation),
                cost=0.5,
                is_checkable=True,
                by="pixels",
            )
