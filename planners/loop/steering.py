"""Turns the plan, or the policy's decision, into the run's next action."""

from ...common.job import Job
from . import policy
from .choosing import Chooser
from .state import Checker, Run

NO_EDITOR = "there is no editor in the loop, or it is bypassed, so no edit was made"
UNINSTRUCTED = "the iterator's instruction output reaches no editor, so no step was followed"
UNCHECKED = "unchecked: the prompt names nothing to check, so the image is unchanged"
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
    told = [
        f"{f.check.question} ({f.seen})" if f.seen else f.check.question
        for f in run.beliefs.images[run.chosen].findings
    ]
    parts = {
        "Still wrong": [told[index] for index in run.still_wrong],
        "Unsure": [told[index] for index in run.unsure],
        "Not needed, or not reached": untried_steps(run),
    }
    return ". ".join(
        [reason, *(f"{title}: {'; '.join(texts)}" for title, texts in parts.items() if texts)]
    )


def untried_steps(run: Run) -> list[str]:
    """Those of a planner or the user that no edit was given."""
    tried = {attempt.action.instruction for attempt in run.attempts if attempt.action}
    return [] if run.plan.is_from_checks else [step for step in run.plan.steps if step not in tried]


def follow_policy(run: Run, checker: Checker, job: Job) -> Run:
    if not run.checks:
        return run.stop(UNCHECKED)
    options = policy.Options(
        "best_of_n" if run.editor == "absent" else checker.policy,
        checker.budget,
        checker.confidence,
        can_regenerate=not why_not_regenerate(run),
        starts_afresh=run.plan.verdict == "regenerate",
        steps=frozenset(range(len(checker.checklist.checks), len(run.checks))),
    )
    move = policy.decide(options, run.beliefs)
    if isinstance(move, policy.Stop):
        return run.stop(_ending(run, move.reason))
    if run.is_at_last_step:
        return run.stop(_ending(run, STOPPED))
    if run.editor == "absent" and not options.can_regenerate:
        return run.stop(_ending(run, NO_EDITOR))
    if isinstance(move, policy.Edit):
        chooser = Chooser.of(run, [move.target, *move.others], options.can_regenerate, job)
        action = chooser.edit() or chooser.new_picture()
    else:
        failed = [index for index in move.failed if index not in options.steps]
        action = (chooser := Chooser.of(run, failed, True, job)).new_picture()
    run = chooser.informed_run
    return run.then(action) if action else run.stop(_ending(run, _why_no_repair(run)))


def _why_no_repair(run: Run) -> str:
    if not run.tools.aims:
        return "a painter takes no sentences. Set repairs to aimed, or connect an editor"
    if not run.locator:
        return "a painter has to be shown where to paint. Connect a locator"
    return "no repair had a good draft"
