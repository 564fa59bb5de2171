"""A checklist with the user's corrections."""

from collections.abc import Mapping
from dataclasses import replace

from ...common.mllm import UnreadableError
from .check import Check
from .checklist import Checklist
from .notation import read_checks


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


def corrected_checklist(checklist: Checklist, corrections: Mapping[str, str]) -> Checklist:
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
