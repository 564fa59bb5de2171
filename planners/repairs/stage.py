"""A thing that no picture has had: a new picture that draws it first (MoCE, section 4)."""

from collections.abc import Iterator
from functools import partial

from ..seeing.findings import Finding
from .proposal import Fault, Proposal, Situation, Stage, Work
from .words import described, several

# The latest switch to try, as a share of the steps.
_LATEST = 0.65
# A guess.
_USUAL_CHANCE = 0.6


def _lacks(finding: Finding) -> bool:
    return finding.verdict in ("failed", "not asked")


def _tries(situation: Situation, fault: Fault) -> list[tuple[Stage, Finding]]:
    drawings = situation.drawings
    return [(own, seen[own.check]) for own, seen in drawings if own and own.check == fault.index]


def _prepare(situation: Situation, fault: Fault) -> Work:
    """Bisects: later while the thing is still lost, and earlier once it crowds out the rest."""
    assert fault.claim.subject
    tries = _tries(situation, fault)
    low = max((own.share for own, seen in tries if _lacks(seen)), default=0)
    high = min((own.share for own, seen in tries if not _lacks(seen)), default=_LATEST)
    thing = several(1, described(fault.claim.subject, situation.checks))
    stage = Stage(fault.index, thing, situation.styled(thing), (low + high) / 2)
    return Work(situation.prompt, stage=stage)


def propose(situation: Situation) -> Iterator[Proposal]:
    if not (situation.may_redraw and situation.tools.stages):
        return
    for fault in situation.aimable("present"):
        if all(_lacks(seen[fault.index]) for stage, seen in situation.drawings if not stage):
            chance = _USUAL_CHANCE / (1 + _USUAL_CHANCE * len(_tries(situation, fault)))
            prepare = partial(_prepare, situation, fault)
            yield Proposal("draw it first", None, chance, prepare, favours=(fault.index,))
