"""What the user has decided about a run: corrections, where to stop, and which attempt to take."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...common.markup import MAX_TEXT
from ...common.mllm import UnreadableError
from ..checks.check import Check
from ..checks.checklist import Checklist
from ..checks.notation import read_checks
from ..checks.steps import uncovered
from ..loop.state import Run
from ..plan import MAX_INSTRUCTION, Plan

_EXAMPLE = '{"checks": {"old": "new"}, "steps": {"old": "new"}, "take": {"1": 2}, "stop": {"1": 3}}'
_TAG_LENGTH = 10


@dataclass(frozen=True)
class Choices:
    # From a question, or an instruction, to what takes its place. Empty text removes it.
    checks: Mapping[str, str] = field(default_factory=dict)
    steps: Mapping[str, str] = field(default_factory=dict)
    # From a picture's tag, or its number in the batch, to a step. The original is step 0.
    take: Mapping[str, int] = field(default_factory=dict)
    stop: Mapping[str, int] = field(default_factory=dict)
    # What the panel showed when it wrote the rest: for a picture's tag, how the digest of the
    # attempt that was taken begins, and for "prompt", the tag of the prompt that was corrected.
    seen: Mapping[str, str] = field(default_factory=dict)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= MAX_INSTRUCTION


def _is_step(value: Any) -> bool:
    return type(value) is int and value >= 0


def read_choices(text: str) -> Choices:
    def refusal(cause: str) -> ValueError:
        return ValueError(f"choices {cause}. Clear it, or write it as {_EXAMPLE}.")

    if len(text) > MAX_TEXT:
        raise refusal(f"is over {MAX_TEXT:,} characters")
    try:
        given = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise refusal(f"is not JSON ({error})") from None
    if not isinstance(given, dict):
        raise refusal("is not a JSON object")
    tests = {
        "checks": _is_text,
        "steps": _is_text,
        "take": _is_step,
        "stop": _is_step,
        "seen": _is_text,
    }
    for name, entries in given.items():
        if name not in tests:
            raise refusal(f"has the unknown field {name[:40]!r}")
        if not isinstance(entries, dict) or not all(map(tests[name], entries.values())):
            raise refusal(f"has something of the wrong kind or size under {name}")
    return Choices(**given)


def _tag(named: object) -> str:
    return hashlib.sha256(repr(named).encode()).hexdigest()[:_TAG_LENGTH]


def tag_of(run: Run, original: str) -> str:
    """Names a picture, by its digest, with its prompt and seed, so that a choice stays with them."""
    return _tag((original, run.prompt, run.seed))


def prompt_tag(run: Run) -> str:
    return _tag(run.prompt)


def _replacements(check: Check, corrections: Mapping[str, str]) -> tuple[Check, ...]:
    """What stands in a check's place. A correction can be corrected in turn."""
    waiting, standing, corrected = [check], list[Check](), set[str]()
    while waiting:
        own = waiting.pop(0)
        if own.question in corrections and own.question not in corrected:
            corrected.add(own.question)
            waiting[:0] = _typed(own, corrections[own.question])
        else:
            standing.append(own)
    return tuple(standing)


def _typed(check: Check, text: str) -> tuple[Check, ...]:
    try:
        typed, _ = read_checks(text)
    except UnreadableError as error:
        raise ValueError(f"The correction of {check.question!r} can't be read. {error}") from None
    return typed


def _corrected_checklist(checklist: Checklist, corrections: Mapping[str, str]) -> Checklist:
    checks: list[Check] = []
    places: dict[int, int] = {}
    own_words, removed = set[str](), list[str]()
    for index, check in enumerate(checklist.checks):
        needs = tuple(places[parent] for parent in check.needs if parent in places)
        standing = _replacements(check, corrections)
        if check.question in corrections:
            own_words.update(typed.question for typed in standing)
        if standing:
            places[index] = len(checks)
        else:
            removed.append(check.question)
        checks += [replace(own, needs=needs) for own in standing]
    left_out = (*checklist.left_out, *removed)
    return replace(
        checklist, checks=tuple(checks), left_out=left_out, corrected=frozenset(own_words)
    )


def _corrected_plan(run: Run, choices: Choices) -> Plan:
    if run.checker and run.plan.is_from_checks:  # A step goes with the check that it was made of.
        changed = [c for c in run.checker.checklist.checks if c.question in choices.checks]
        return replace(run.plan, steps=tuple(uncovered(run.plan, changed)))
    corrected = (choices.steps.get(step, step).strip() for step in run.plan.steps)
    return replace(run.plan, steps=tuple(filter(None, corrected)))


def with_choices(run: Run, choices: Choices, number: int, tag: str) -> Run:
    """`number` is the picture's place in its batch, from 1."""

    def chosen(steps: Mapping[str, int]) -> int | None:
        return steps.get(tag, steps.get(str(number)))

    if choices.seen.get("prompt", prompt_tag(run)) != prompt_tag(run):
        run = run.noting("The corrections in choices are for another prompt, and were not used.")
        choices = replace(choices, checks={}, steps={})
    plan, checker = _corrected_plan(run, choices), run.checker
    if checker and choices.checks:
        for question in checker.checklist.questions:
            if question in choices.checks:
                run = run.noting(f"You corrected or removed: {question}")
        checker = replace(
            checker, checklist=_corrected_checklist(checker.checklist, choices.checks)
        )
    rewordings = {old: new.strip() for old, new in choices.steps.items() if checker}
    return replace(
        run,
        plan=plan,
        checker=checker,
        rewordings=rewordings,
        taken=chosen(choices.take),
        taken_picture=choices.seen.get(tag, ""),
        last_step=chosen(choices.stop),
    )
