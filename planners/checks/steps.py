"""Matches a plan's steps, which someone has typed or a planner has written, with the checks."""

import re
from collections.abc import Iterable, Sequence

from ...common.instruction import Instruction
from ...common.vocabulary import word_set
from ..english.grammar import head, noun, singular
from ..plan import Plan
from .check import Check
from .claims import Claim
from .nouns import Noun

_FILLER_WORDS = word_set("a an the is are there does do image show to of in on it add make")


def _stems(text: str | Iterable[str]) -> list[str]:
    """Returns the words of the text, each in the singular."""
    return list(map(singular, re.findall(r"\w+", text.lower()) if isinstance(text, str) else text))


def _names_thing(phrase: Sequence[str], thing: Noun) -> bool:
    """Returns whether the phrase is that thing, and ends in it: a dog bowl is no dog."""
    phrase_stems, thing_stems = _stems(phrase), _stems(thing.text)
    return (
        bool(phrase_stems)
        and set(thing_stems) <= set(phrase_stems)
        and phrase_stems[-1] == thing_stems[-1]
    )


def _adds(step: Instruction, thing: Noun) -> bool:
    return _names_thing(step.subject if step.verb == "add" else step.replacement, thing)


def _removes(step: Instruction, thing: Noun) -> bool:
    return (step.verb == "remove" or bool(step.replacement)) and _names_thing(step.subject, thing)


def _mends(step: Instruction, check: Check) -> bool:
    """Returns whether the step is meant to make the check pass."""
    claim = check.claim
    step_stems = set(_stems(step.words[1:]))
    subject_stems = _stems(step.subject)
    if step == check.fix:
        return True
    if claim.kind == "text":
        return claim.value.lower() in step.lower()
    if claim.subject is None or claim.kind == "other":
        question_stems = set(_stems(check.question)) - _FILLER_WORDS
        is_covered = bool(question_stems) and question_stems <= step_stems
        return is_covered and step.verb != "remove" and not step.replacement
    names_subject = head(claim.subject.text) in subject_stems
    match claim.kind:
        case "present":
            return _adds(step, claim.subject)
        case "absent":
            return _removes(step, claim.subject)
        case "count":
            is_total = not step_stems.isdisjoint(["number", "exactly"])
            restates = is_total and head(claim.subject.text) in step_stems
            return restates or _adds(step, claim.subject) or _removes(step, claim.subject)
        case "attribute":
            replaces = _names_thing(step.replacement, claim.subject)
            alters = replaces or (step.verb == "change" and names_subject)
            return alters and _stems(claim.value)[-1] in step_stems
        case "position":
            places = step.verb == "move" or (step.verb == "add" and subject_stems[:1] == ["the"])
            return places and any(head(thing.text) in subject_stems for thing in claim.nouns)
    return names_subject and set(_stems(claim.value)) <= step_stems


def steps_for(steps: Sequence[str], check: Check, change: int = 0) -> list[str]:
    """Returns the steps that would mend the check.

    If `change` says how far a count must rise or fall, only steps that go that way are returned.
    """
    mending = [step for step in map(Instruction.read, steps) if _mends(step, check)]
    if not (change and check.claim.subject):
        return list(mending)
    goes_that_way = _adds if change > 0 else _removes
    return [step for step in mending if goes_that_way(step, check.claim.subject)]


def uncovered_steps(plan: Plan, checks: Sequence[Check]) -> list[str]:
    """Returns the plan's steps that mend none of the checks."""
    return [step for step in plan.steps if not any(steps_for([step], check) for check in checks)]


def steps_needing_checks(plan: Plan, checks: Sequence[Check], failed: Sequence[Check]) -> list[str]:
    """Returns the steps that need a check of their own, as no existing one will ask for them.

    A planner's step is dropped if its check has passed. A typed step is always tried.
    """
    if not plan.is_typed:
        return uncovered_steps(plan, checks)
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
