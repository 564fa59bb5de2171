"""Mends left and right being swapped by mirroring the whole picture, which needs no model."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from ...common.mllm import Question, probability_of_yes
from ..checks.claims import Claim
from ..seeing import geometry, witnesses
from .proposal import Proposal, Situation, Work

_HAS_LETTERING = Question("Is there any text or lettering in the image?")


def _is_sideways(claim: Claim) -> bool:
    axis, _ = geometry.direction(claim) or ("", 0)
    return claim.kind == "position" and axis == "x"


def _flip(canvas: Tensor) -> None:
    """Mirrors the canvas in place, a few rows at a time."""
    for rows in canvas.split(64, 1):
        rows.copy_(rows.flip(2))


def _prepare(situation: Situation) -> Work | None:
    """Returns the mirroring, or None if the judge sees lettering, which it would reverse."""
    detections = situation.sight
    answer = witnesses.ask_one(situation.mllm, detections.image, _HAS_LETTERING, detections.job)
    if probability_of_yes(answer) > 0.5:
        return None
    return Work("Mirror the picture", draft=_flip, moves_alpha=True)


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields a mirroring for each left-right fault, unless that would break something else."""
    if not situation.tools.may_mirror or situation.sight.protect is not None:
        return
    sideways = [finding for finding in situation.findings if _is_sideways(finding.check.claim)]
    has_text = any(check.claim.kind == "text" for check in situation.checks)
    if has_text or any(finding.verdict == "met" for finding in sideways):
        return
    for fault in situation.aimable("position"):
        if _is_sideways(fault.claim):
            prepare = partial(_prepare, situation)
            yield Proposal("mirror", fault, 0.9, prepare, cost=0.5, is_checkable=True, by="pixels")
