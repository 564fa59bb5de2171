"""Inspects a run's pictures again, once the user has corrected a check or an outline."""

from dataclasses import replace

from ...common.job import Job
from ..checks.checklist import Checklist
from ..checks.correcting import corrected_checklist
from ..repairs.pointed import CannotRepairError
from ..seeing.inspector import Inspection
from ..seeing.marks import Mark
from .beliefs import Aim
from .history import Attempt, History
from .inspecting import detections_of, inspector_of
from .run import Run


def with_mark(run: Run, index: int, mark: Mark, job: Job) -> Run:
    """Returns the run with one attempt inspected again, in the light of the user's mark."""
    attempts = list(run.history.attempts)
    attempt, marks = attempts[index], (*attempts[index].marks, mark)
    assert attempt.evidence
    if not (mark.is_there or any(map(mark.covers, attempt.located.get(mark.name, ())))):
        raise CannotRepairError(f"no {mark.name} is outlined there")
    inspection = _inspect_again(run, index, marks, job)
    step_findings = attempt.evidence.findings[len(inspection.findings) :]
    evidence = replace(attempt.evidence, findings=(*inspection.findings, *step_findings))
    attempts[index] = replace(attempt, evidence=evidence, located=inspection.located, marks=marks)
    return _with_attempts(run, attempts)


def with_correction(run: Run, question: str, words: str, job: Job) -> Run:
    """Returns the run with one check replaced or removed, and every attempt inspected again."""
    if question not in run.task.checklist.questions:
        raise CannotRepairError("it names a check that this run lacks")
    try:
        checklist = corrected_checklist(run.task.checklist, {question: words})
    except ValueError as error:
        raise CannotRepairError(str(error).rstrip(".")) from None
    return with_checklist(run, checklist, job).note(f"You corrected or removed: {question}")


def with_checklist(run: Run, checklist: Checklist, job: Job) -> Run:
    """Returns the run under other checks, with every attempt inspected again."""
    assert run.task.checker
    task = replace(run.task, checker=replace(run.task.checker, checklist=checklist))
    task = replace(task, plan=replace(task.plan, prompt=checklist.prompt))
    indices = {check.question: index for index, check in enumerate(task.checks)}
    questions = enumerate(check.question for check in run.task.checks)
    new_index = {old: indices[question] for old, question in questions if question in indices}
    run = replace(run, task=task)
    return _with_attempts(run, [_recheck(run, step, new_index, job) for step in range(run.spent)])


def _with_attempts(run: Run, attempts: list[Attempt]) -> Run:
    """Returns the run without what it had concluded from drafts, which may no longer hold."""
    return replace(run, history=History(tuple(attempts), pinned=run.history.pinned))


def _inspect_again(run: Run, index: int, marks: tuple[Mark, ...], job: Job) -> Inspection:
    image = detections_of(run, index, job).image
    return inspector_of(run.task, marks).inspect(image, run.task.checklist.checks, job)


def _recheck(run: Run, index: int, new_index: dict[int, int], job: Job) -> Attempt:
    """Returns an attempt under the corrected checks. `new_index` maps those that were kept."""
    attempt, checks = run.history.attempts[index], run.task.checks
    assert attempt.evidence

    def renumber(aims: tuple[Aim, ...]) -> tuple[Aim, ...]:
        kept = (aim for aim in aims if aim.check in new_index)
        return tuple(replace(aim, check=new_index[aim.check]) for aim in kept)

    inspection = _inspect_again(run, index, attempt.marks, job)
    findings = dict(enumerate(inspection.findings))
    for old, new in new_index.items():
        if (finding := attempt.evidence.findings[old]).is_asked:
            findings[new] = replace(finding, check=checks[new])
    evidence = replace(
        attempt.evidence,
        findings=tuple(findings[check] for check in range(len(checks))),
        aims=renumber(attempt.evidence.aims),
        spared=frozenset(new_index[old] for old in attempt.evidence.spared if old in new_index),
    )
    action = attempt.action and replace(attempt.action, aims=renumber(attempt.action.aims))
    return replace(attempt, evidence=evidence, action=action, located=inspection.located)
