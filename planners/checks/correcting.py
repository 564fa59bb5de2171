"""Applies the user's corrections to a checklist."""

from collections.abc import Mapping
from dataclasses import replace

from ...common.mllm import UnreadableError
from .check import Check
from .checklist import Checklist
from .notation import read_checks


def _replacements(check: Check, corrections: Mapping[str, str]) -> tuple[Check, ...]:
    """Returns the checks that take this one's place. A correction can be corrected in turn."""
    pending = [check]
    replacements: list[Check] = []
    corrected: set[str] = set()
    while pending:
        current = pending.pop(0)
        if current.question in corrections and current.question not in corrected:
            corrected.add(current.question)
            pending[:0] = _read_correction(current, corrections[current.question])
        else:
            replacements.append(current)
    return tuple(replacements)


def _read_correction(check: Check, text: str) -> tuple[Check, ...]:
    try:
        checks, _ = read_checks(text)
    except UnreadableError as error:
        raise ValueError(f"The correction of {check.question!r} can't be read. {error}") from None
    return checks


def corrected_checklist(checklist: Checklist, corrections: Mapping[str, str]) -> Checklist:
    """Returns the checklist with the corrections applied.

    `corrections` maps a question to the text that replaces it. Empty text removes the check.
    """
    checks: list[Check] = []
    new_index: dict[int, int] = {}
    typed_questions: set[str] = set()
    removed: list[str] = []
    for index, check in enumerate(checklist.checks):
        needs = tuple(new_index[parent] for parent in check.needs if parent in new_index)
        replacements = _replacements(check, corrections)
        if check.question in corrections:
            typed_questions.update(replacement.question for replacement in replacements)
        if replacements:
            new_index[index] = len(checks)
        else:
            removed.append(check.question)
        checks += [replace(replacement, needs=needs) for replacement in replacements]
    left_out = (*checklist.left_out, *removed)
    return replace(
        checklist, checks=tuple(checks), left_out=left_out, corrected=frozenset(typed_questions)
    )
