"""Looks at a run's pictures again, once the user has corrected a check or an outline."""

from dataclasses import replace

from ...common.job import Job
from ..checks.correcting import corrected_checklist
from ..repairs.pointed import CannotError
from ..seeing.findings import Finding
from ..seeing.inspector import Inspection
from ..seeing.marks import Mark
from . import looking
from .beliefs import Aim
from .state import Attempt, Run


def _inspection(run: Run, index: int, marks: tuple[Mark, ...], job: Job) -> Inspection:
    assert run.checker
    image = looking.sight_of(run, index, job).image
    return looking.inspector_of(run, marks).inspect(image, run.checker.checklist.checks, job)


def with_mark(run: Run, index: int, mark: Mark, job: Job) -> Run:
    attempt = run.attempts[index]
    assert attempt.evidence
    if not (mark.is_there or any(map(mark.covers, attempt.located.get(mark.name, ())))):
        raise CannotError(f"no {mark.name} is outlined there")
    seen = _inspection(run, index, marks := (*attempt.marks, mark), job)
    findings = (*seen.findings, *attempt.evidence.findings[len(seen.findings) :])
    evidence = replace(attempt.evidence, findings=findings)
    marked = replace(attempt, evidence=evidence, located=seen.located, marks=marks)
    attempts = (*run.attempts[:index], marked, *run.attempts[index + 1 :])
    return replace(run, attempts=attempts, drafts=(), discarded=frozenset())


def _rechecked(old: Run, new: Run, index: int, job: Job) -> Attempt:
    attempt, places = old.attempts[index], {check.question: n for n, check in enumerate(new.checks)}
    assert attempt.evidence
    moved = {n: places[c.question] for n, c in enumerate(old.checks) if c.question in places}

    def aims(own: tuple[Aim, ...]) -> tuple[Aim, ...]:
        return tuple(replace(aim, check=moved[aim.check]) for aim in own if aim.check in moved)

    seen = _inspection(new, index, attempt.marks, job)
    findings: dict[int, Finding] = dict(enumerate(seen.findings))
    for before, now in moved.items():
        if (own := attempt.evidence.findings[before]).is_asked:
            findings[now] = replace(own, check=new.checks[now])
    evidence = replace(
        attempt.evidence,
        findings=tuple(findings[n] for n in range(len(new.checks))),
        aims=aims(attempt.evidence.aims),
        target=moved.get(attempt.evidence.target),  # type: ignore[arg-type]
        spared=frozenset(moved[n] for n in attempt.evidence.spared if n in moved),
    )
    action = attempt.action and replace(attempt.action, aims=aims(attempt.action.aims))
    return replace(attempt, evidence=evidence, action=action, located=seen.located)


def with_correction(run: Run, question: str, words: str, job: Job) -> Run:
    assert run.checker
    if question not in run.checker.checklist.questions:
        raise CannotError("it names a check that this run lacks")
    try:
        checklist = corrected_checklist(run.checker.checklist, {question: words})
    except ValueError as error:
        raise CannotError(str(error).rstrip(".")) from None
    new = replace(
        run, checker=replace(run.checker, checklist=checklist), drafts=(), discarded=frozenset()
    )
    attempts = tuple(_rechecked(run, new, index, job) for index in range(len(run.attempts)))
    return replace(new, attempts=attempts).noting(f"You corrected or removed: {question}")
