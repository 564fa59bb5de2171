"""Mends a thing that no picture has had by drawing it first in a new one (MoCE, section 4)."""

from collections.abc import Iterator
from functools import partial

from ..checks.looks import with_wanted_looks
from ..seeing.findings import Finding
from .proposal import Fault, Proposal, Situation, Stage, Work
from .words import counted_phrase

# The latest switch to try, as a share of the steps.
_MAX_SWITCH_SHARE = 0.65
# A guess.
_SUCCESS_PROBABILITY = 0.6


def _lacks(finding: Finding) -> bool:
    return finding.verdict in ("failed", "not asked")


def _earlier_tries(situation: Situation, fault: Fault) -> list[tuple[Stage, Finding]]:
    """Returns each earlier stage for this fault, with its picture's finding for that check."""
    drawings = situation.drawings
    return [
        (stage, findings[stage.check])
        for stage, findings in drawings
        if stage and stage.check == fault.index
    ]


def _prepare(situation: Situation, fault: Fault) -> Work:
    """Returns the work for a staged picture, with the switch found by bisection.

    It moves later while the thing is still lost, and earlier once the thing crowds out the rest.
    """
    assert fault.claim.subject
    tries = _earlier_tries(situation, fault)
    low = max((stage.share for stage, finding in tries if _lacks(finding)), default=0)
    high = min(
        (stage.share for stage, finding in tries if not _lacks(finding)), default=_MAX_SWITCH_SHARE
    )
    thing = counted_phrase(1, with_wanted_looks(fault.claim.subject, situation.checks))
    next_stage = Stage(fault.index, thing, situation.styled(thing), (low + high) / 2)
    return Work(situation.prompt, stage=next_stage)


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields a staged picture for each thing that every unstaged picture has lacked."""
    if not (situation.may_redraw and situation.tools.can_stage):
        return
    for fault in situation.aimable("present"):
        unstaged = (findings for stage, findings in situation.drawings if not stage)
        if all(_lacks(findings[fault.index]) for findings in unstaged):
            try_count = len(_earlier_tries(situation, fault))
            probability = _SUCCESS_PROBABILITY / (1 + _SUCCESS_PROBABILITY * try_count)
            prepare = partial(_prepare, situation, fault)
            yield Proposal("draw it first", None, probability, prepare, favours=(fault.index,))
