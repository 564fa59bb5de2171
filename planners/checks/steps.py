"""A plan's steps, which someone has typed or a planner has written, as checks and claims."""

from collections.abc import Sequence

from ..english.steps import Step, mends
from ..plan import Plan
from .check import Check
from .claims import Claim


def steps_for(steps: Sequence[str], check: Check, change: int = 0) -> list[str]:
    """Those that would mend it. With a `change` of its count, only those that go that way."""
    own, subject = [step for step in steps if mends(step, check)], check.claim.subject
    if not (change and subject):
        return own
    goes_the_way = Step.adds if change > 0 else Step.removes
    return [step for step in own if goes_the_way(Step.read(step), subject)]


def uncovered(plan: Plan, checks: Sequence[Check]) -> list[str]:
    return [step for step in plan.steps if not any(mends(step, check) for check in checks)]


def apart(plan: Plan, checks: Sequence[Check], failed: Sequence[Check]) -> list[str]:
    """The steps that no check will ask for. A planner's is not needed if its check has passed."""
    if not plan.is_typed:
        return uncovered(plan, checks)
    steps = list(plan.steps)
    for check in failed:
        for fix in steps_for(steps, check)[:1]:
            steps.remove(fix)
    return steps


def check_for(step: str) -> Check:
    return Check(f"Was this done: {step}", step, claim=Claim("other"))


def is_step(check: Check) -> bool:
    return check == check_for(check.fix)


def claim_of(step: str) -> Claim:
    """What it acts on, if that is a thing which is there already."""
    read = Step.read(step)
    if not read.thing or read.verb not in ("remove", "change"):
        return Claim("other")
    return Claim("absent" if read.verb == "remove" and not read.brings else "other", read.thing)
