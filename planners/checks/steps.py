"""Matches a plan's steps, which someone has typed or a planner has written, with the checks."""

import re
from collections.abc import Iterable, Sequence

from ...common.instruction import Instruction
from ..english.grammar import head, noun, singular, words
from ..plan import Plan
from .check import Check
from .claims import Claim
from .nouns import Noun

_FILLER = words("a an the is are there does do image show to of in on it add make")


def _stems(text: str | Iterable[str]) -> list[str]:
    return list(map(singular, re.findall(r"\w+", text.lower()) if isinstance(text, str) else text))


def _names(phrase: Sequence[str], thing: Noun) -> bool:
    """Returns whether the phrase is that thing, and ends in it: a dog bowl is no dog."""
    said, wanted = _stems(phrase), _stems(thing.text)
    return bool(said) and set(wanted) <= set(said) and said[-1] == wanted[-1]


def _adds(step: Instruction, thing: Noun) -> bool:
    return _names(step.subject if step.verb == "add" else step.replacement, thing)


def _removes(step: Instruction, thing: Noun) -> bool:
    return (step.verb == "remove" or bool(step.replacement)) and _names(step.subject, thing)


def _mends(step: Instruction, check: Check) -> bool:
    """Returns whether the step is meant to make the check pass."""
    claim, said, subject = check.claim, set(_stems(step.words[1:])), _stems(step.subject)
    if step == check.fix:
        return True
    if claim.kind == "text":
        return claim.value.lower() in step.lower()
    if claim.subject is None or claim.kind == "other":
        asked = set(_stems(check.question)) - _FILLER
        return set() < asked <= said and step.verb != "remove" and not step.replacement
    is_about = head(claim.subject.text) in subject
    match claim.kind:
        case "present":
            return _adds(step, claim.subject)
        case "absent":
            return _removes(step, claim.subject)
        case "count":
            restates = head(claim.subject.text) in said and bool({"number", "exactly"} & said)
            return restates or _adds(step, claim.subject) or _removes(step, claim.subject)
        case "attribute":
            alters = (step.verb == "change" and is_about) or _names(step.replacement, claim.subject)
            return alters and _stems(claim.value)[-1] in said
        case "position":
            places = step.verb == "move" or (step.verb == "add" and subject[:1] == ["the"])
            return places and any(head(thing.text) in subject for thing in claim.nouns)
    return is_about and set(_stems(claim.value)) <= said


def steps_for(steps: Sequence[str], check: Check, change: int = 0) -> list[str]:
    """Returns the steps that would mend the check. Given a count's `change`, those that go its way."""
    mending = [step for step in map(Instruction.read, steps) if _mends(step, check)]
    if not (change and check.claim.subject):
        return list(mending)
    goes_that_way = _adds if change > 0 else _removes
    return [step for step in mending if goes_that_way(step, check.claim.subject)]


def uncovered(plan: Plan, checks: Sequence[Check]) -> list[str]:
    """Returns the plan's steps that mend none of the checks."""
    return [step for step in plan.steps if not any(steps_for([step], check) for check in checks)]


def needing_checks(plan: Plan, checks: Sequence[Check], failed: Sequence[Check]) -> list[str]:
    """Returns the steps that no check will ask for. A planner's is dropped if its check has passed."""
    if not plan.is_typed:
        return uncovered(plan, checks)
    steps = list(plan.steps)
    for check in failed:
        for fix in steps_for(steps, check)[:1]:
            steps.remove(fix)
    return steps


def check_for(step: str) -> Check:
    """Returns the check that a step was carried out."""
    return Check(f"Was this done: {step}", step, claim=Claim("other"))


def is_step(check: Check) -> bool:
    """Returns whether the check stands for a step of the plan."""
    return check == check_for(check.fix)


def claim_of(step: Instruction) -> Claim:
    """Returns a claim about the thing that the step acts on, if that is in the picture already."""
    if not step.subject or step.verb in ("add", "move"):
        return Claim("other")
    return Claim("absent" if step.verb == "remove" else "other", noun(singular(step.subject[-1])))
