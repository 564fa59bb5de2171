"""What there is to mend in one picture of a run, with the words that someone has given for it."""

from ..checks.steps import steps_for
from ..repairs.proposal import Fault
from ..repairs.words import change_of_count
from ..seeing.findings import Finding
from .state import Run


def _planners_step(run: Run, source: int, target: int, change: int) -> str:
    """The next one that is about this check, while the picture is still the one that it was for."""
    lineage = run.lineage(source)
    if lineage[0] != 0 or run.plan.is_from_checks:
        return ""
    apart = {check.fix for check in run.step_checks}
    steps = [
        own for own in steps_for(run.plan.steps, run.checks[target], change) if own not in apart
    ]
    for index in lineage:
        if (action := run.attempts[index].action) and action.instruction in steps:
            steps.remove(action.instruction)
    return steps[0] if steps else ""


def _fault(run: Run, source: int, index: int) -> Fault:
    assert run.checker
    finding = run.beliefs.findings(source)[index]
    count = None if finding.count is None else run.beliefs.count(source, index)
    change = 0 if count is None else change_of_count(finding, count)
    is_users = (
        run.checker.checklist.has_users_fix(finding.check) or finding.check in run.step_checks
    )
    given = finding.check.fix if is_users else _planners_step(run, source, index, change)
    actions = (own.action for own in run.attempts if own.action and own.action.source == source)
    tried = tuple(own.instruction for own in actions if own.target == index and not own.is_aimed)
    return Fault(index, finding, count, change, given, tried)


def is_to_mend(run: Run, finding: Finding) -> bool:
    return finding.verdict == "failed" and finding.check.question not in run.helm.waived


def faults_of(run: Run, source: int) -> list[Fault]:
    """A step of the plan waits for those before it, and is offered only in its own words."""
    findings = enumerate(run.beliefs.findings(source))
    faults = [_fault(run, source, index) for index, own in findings if is_to_mend(run, own)]
    checked = [fault for fault in faults if fault.finding.check not in run.step_checks]
    steps = [fault for fault in faults if fault not in checked and fault.has_words_left]
    untried = [fault for fault in steps if not run.was_aimed_at(fault.index)]
    is_short = run.budget - len(run.attempts) <= len(untried)
    return [*checked, *(untried if is_short else steps)[:1]]
