"""Turns the plan, or the policy's decision, into the run's next action."""

from dataclasses import replace

from ...common.job import Job
from .choosing import Chooser
from .state import Checker, Run

NO_EDITOR = "there is no editor in the loop, or it is bypassed, so no edit was made"
UNINSTRUCTED = "the iterator's instruction output reaches no editor, so no step was followed"
UNCHECKED = "unchecked: the prompt names nothing to check, so the image is unchanged"
ALL_MET = "confident that every check is met"
BUDGET_SPENT = "the budget is spent"
STOPPED = "you stopped it"


def why_not_regenerate(run: Run) -> str:
    if not run.can_regenerate:
        return "nothing is connected that may draw a new image (see regenerated on the End node, or may_redraw)"
    if run.protect is not None:
        return "a new image could not keep the protected area"
    return "" if run.prompt else "neither the plan nor the checklist has a prompt"


def follow_plan(run: Run) -> Run:
    """GraPE, algorithm 1."""
    done = len(run.attempts) - 1
    if run.is_at_last_step and done < max(len(run.plan.steps), 1):
        return run.stop(STOPPED)
    if run.plan.verdict == "regenerate":
        if obstacle := why_not_regenerate(run):
            return run.stop(f"the verdict is regenerate, but {obstacle}, so the image is unchanged")
        return run.stop("the image was regenerated") if done else run.then(run.action())
    if not run.plan.steps:
        return run.stop("the plan has no steps")
    if run.editor == "absent":
        return run.stop(NO_EDITOR)
    if done < len(run.plan.steps):
        return run.then(run.action(run.plan.steps[done], done))
    if run.editor == "uninstructed":
        return run.stop(UNINSTRUCTED)
    if idle := [str(step) for step, attempt in enumerate(run.attempts) if attempt.is_unchanged]:
        return run.stop(f"the plan is finished, but these steps changed nothing: {', '.join(idle)}")
    return run.stop("every step of the plan was applied")


def _ending(run: Run, reason: str) -> str:
    """Names what is still wrong, or unsure."""
    findings = run.findings(run.chosen)

    def told(*verdicts: str) -> list[str]:
        chosen = (own for own in findings if own.verdict in verdicts)
        return [f"{f.check.question} ({f.seen})" if f.seen else f.check.question for f in chosen]

    parts = {
        "Still wrong": told("failed", "not asked"),
        "Unsure": told("unsure"),
        "Not needed, or not reached": untried_steps(run),
    }
    return ". ".join(
        [reason, *(f"{title}: {'; '.join(texts)}" for title, texts in parts.items() if texts)]
    )


def untried_steps(run: Run) -> list[str]:
    """Those of a planner or the user that no edit was given."""
    tried = {attempt.action.instruction for attempt in run.attempts if attempt.action}
    return [] if run.plan.is_from_checks else [step for step in run.plan.steps if step not in tried]


def _why_stop(run: Run, checker: Checker) -> str:
    """Empty while there is something to mend, and leave to spend a picture on it."""
    verdicts = [finding.verdict for finding in run.beliefs.findings(run.best)]
    # Only where drawing again and again is the whole policy does a doubt spend anything.
    wants_surer = checker.policy == "best_of_n" and any(
        verdict == "met" and chance < checker.confidence
        for verdict, chance in zip(verdicts, run.beliefs.chances[run.best], strict=True)
    )
    if "failed" not in verdicts and not wants_surer:
        return ALL_MET if set(verdicts) == {"met"} else "nothing is known to be wrong"
    if len(run.attempts) >= checker.budget:
        return BUDGET_SPENT
    if run.is_at_last_step:
        return STOPPED
    return NO_EDITOR if run.editor == "absent" and why_not_regenerate(run) else ""


def _why_no_repair(run: Run, chooser: Chooser) -> str:
    if run.tools.edits or any(attempt.action for attempt in run.attempts):
        return "the editor could do no more"
    if not run.tools.aims:
        return "a painter takes no sentences. Set repairs to aimed, or connect an editor"
    if not run.locator:
        return "a painter has to be shown where to paint. Connect a locator"
    return "no repair had a good draft" if chooser.proposals else "a painter alone can't mend this"


def follow_policy(run: Run, checker: Checker, job: Job) -> Run:
    if not run.checks:
        return run.stop(UNCHECKED)
    run, may_redraw = replace(run, pending=None), not why_not_regenerate(run)
    is_told_to_draw = run.plan.verdict == "regenerate" and len(run.attempts) == 1
    while not run.pending:
        if reason := _why_stop(run, checker):
            return run.stop(_ending(run, reason))
        if checker.policy == "best_of_n" or run.editor == "absent":
            return run.then(run.action())
        chooser = Chooser(run, may_redraw, job)
        drawings = [own for own in chooser.proposals if is_told_to_draw and not own.fault]
        if not (offers := drawings or chooser.ranked):
            return run.stop(_ending(run, _why_no_repair(run, chooser)))
        run = chooser.taking(offers[0])
    return run
