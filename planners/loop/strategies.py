"""Three ways to choose the next action: by the plan, by drawing again, or by the best repair."""

from ...common.job import Job
from ...common.pixels.shapes import Shape
from . import reasons
from .inspecting import detections_of
from .proposing import Proposer, needs_mending
from .run import Run
from .task import Checker

_NO_EDITOR = "there is no editor in the loop, or it is bypassed, so no edit was made"
_PROTECTED = "what is left to change lies in the protected area"
_UNINSTRUCTED = "the iterator's instruction output reaches no editor, so no step was followed"


def choose(run: Run, job: Job) -> Run:
    """Returns the run with its next action pending, or stopped."""
    if not (checker := run.task.checker):
        return _follow_plan(run)
    while not run.pending:
        if reason := run.overrides.halt_reason or _why_stop(run, checker):
            return run.stop(reason)
        if checker.policy == "best_of_n" or run.task.editor == "absent":
            return run.schedule(run.new_picture())
        run = _try_best_repair(run, job)
        if run.stop_reason:
            break
    return run


def _follow_plan(run: Run) -> Run:
    """Returns the run with the plan's next step pending, or stopped (GraPE, algorithm 1)."""
    plan, editor, done = run.task.plan, run.task.editor, run.spent - 1
    if run.overrides.halt_reason:
        return run.stop(run.overrides.halt_reason)
    if plan.verdict == "regenerate":
        if obstacle := why_not_regenerate(run):
            return run.stop(f"the verdict is regenerate, but {obstacle}, so the image is unchanged")
        return run.stop(reasons.REGENERATED) if done else run.schedule(run.new_picture())
    if not plan.steps:
        return run.stop(reasons.NO_STEPS)
    if editor == "absent":
        return run.stop(_NO_EDITOR)
    if done < len(plan.steps):
        return run.schedule(run.new_edit(plan.steps[done], source=done))
    if editor == "uninstructed":
        return run.stop(_UNINSTRUCTED)
    attempts = enumerate(run.history.attempts)
    if idle := [str(step) for step, attempt in attempts if attempt.is_unchanged]:
        return run.stop(f"the plan is finished, but these steps changed nothing: {', '.join(idle)}")
    return run.stop(reasons.APPLIED)


def _try_best_repair(run: Run, job: Job) -> Run:
    """Returns the run with the best proposal pending or discarded, or stopped if there is none."""
    proposer = Proposer(run, not why_not_regenerate(run), job)
    must_draw = run.task.plan.verdict == "regenerate" and run.spent == 1
    drawings = [proposal for proposal in proposer.proposals if must_draw and not proposal.fault]
    if proposals := drawings or proposer.ranked:
        return proposer.try_proposal(proposals[0])
    return run.stop(_why_no_repair(run, proposer))


def check_task(run: Run) -> Run:
    """Returns the run with notes on what its task will not get. Raises if it can't run at all."""
    task, obstacle = run.task, why_not_regenerate(run)
    if not task.checker:
        return run
    if obstacle and task.checker.policy == "best_of_n":
        raise ValueError(f"best_of_n draws new images, but {obstacle}.")
    if obstacle and task.plan.verdict == "regenerate":
        run = run.note(f"The verdict is regenerate, but {obstacle}.")
    if task.checker.policy == "checked" and task.editor != "wired":
        run = run.note(f"{_NO_EDITOR if task.editor == 'absent' else _UNINSTRUCTED}.".capitalize())
    if task.checklist.warning:
        run = run.note(task.checklist.warning)
    return run


def why_not_regenerate(run: Run) -> str:
    """Returns why no new picture may be drawn, or nothing if one may."""
    if not run.task.can_regenerate:
        return "nothing is connected that may draw a new image (see regenerated on the End node, or may_redraw)"
    if run.history.pinned or run.overrides.waived:
        return "you have chosen what to keep"
    if run.task.protect is not None:
        return "a new image could not keep the protected area"
    return "" if run.task.prompt else "neither the plan nor the checklist has a prompt"


def _why_stop(run: Run, checker: Checker) -> str:
    """Returns nothing while there is something to mend, and leave to spend a picture on it."""
    history = run.history
    findings = history.findings(history.best)
    # Only where drawing again and again is the whole policy does a doubt spend anything.
    wants_surer = checker.policy == "best_of_n" and any(
        finding.verdict == "met" and probability < checker.confidence
        for finding, probability in zip(
            findings, history.beliefs.probabilities[history.best], strict=True
        )
    )
    has_fault = any(needs_mending(run, finding) for finding in findings)
    if not (wants_surer or has_fault or run.overrides.target_steps):
        return _why_finished(run, {finding.verdict for finding in findings})
    if run.overrides.asks_first:
        return reasons.WAITING
    is_stuck = run.spent > 2 and all(attempt.is_unchanged for attempt in history.attempts[-2:])
    if is_stuck and _is_blocked(run):
        return _PROTECTED
    if run.spent >= run.budget:
        return reasons.BUDGET_SPENT
    return _NO_EDITOR if run.task.editor == "absent" and why_not_regenerate(run) else ""


def _is_blocked(run: Run) -> bool:
    """Returns whether every fault is on things in the protected area, or on none that is located."""
    if run.task.protect is None:
        return False
    detections = detections_of(run, run.history.best, Job())
    faults = run.history.with_verdict("failed")
    boxes = (Shape.of_box(box) for finding in faults for box in finding.boxes or ())
    return all(map(detections.is_protected, boxes))


def _why_finished(run: Run, verdicts: set[str]) -> str:
    if not verdicts:
        unchecked = "unchecked: the prompt names nothing to check, so the image is unchanged"
        return reasons.AS_ASKED if run.history.best else unchecked
    if "failed" in verdicts:
        return "the rest is left as you chose"
    if verdicts == {"met"}:
        return reasons.ALL_MET
    return "nothing is known to be wrong"


def _why_no_repair(run: Run, proposer: Proposer) -> str:
    if _is_blocked(run):
        return _PROTECTED
    if run.task.tools.has_editor or run.spent > 1:
        return f"the {'editor' if run.task.tools.has_editor else 'painter'} could do no more"
    if not run.task.tools.may_aim:
        return "a painter takes no sentences. Set repairs to aimed, or connect an editor"
    if not run.task.locator:
        return "a painter has to be shown where to paint. Connect a locator"
    return "no repair had a good draft" if proposer.proposals else "a painter alone can't mend this"
