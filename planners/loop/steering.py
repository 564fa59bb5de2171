"""Turns the plan, or the policy's decision, into the run's next action."""

from collections.abc import Sequence
from dataclasses import replace

from ...common.job import Job
from . import obeying
from .choosing import Chooser
from .faults import is_to_mend
from .obeying import STOPPED, TAKEN
from .state import Checker, Run

NO_EDITOR = "there is no editor in the loop, or it is bypassed, so no edit was made"
UNINSTRUCTED = "the iterator's instruction output reaches no editor, so no step was followed"
UNCHECKED = "unchecked: the prompt names nothing to check, so the image is unchanged"
APPLIED = "every step of the plan was applied"
REGENERATED, NO_STEPS = "the image was regenerated", "the plan has no steps"
ALL_MET = "confident that every check is met"
BUDGET_SPENT = "the budget is spent"
WAITING = "nothing is mended until you tick it in the panel"


def why_not_regenerate(run: Run) -> str:
    if not run.can_regenerate:
        return "nothing is connected that may draw a new image (see regenerated on the End node, or may_redraw)"
    if run.helm.base or run.helm.waived:
        return "you have chosen what to keep"
    if run.protect is not None:
        return "a new image could not keep the protected area"
    return "" if run.prompt else "neither the plan nor the checklist has a prompt"


def follow_plan(run: Run) -> Run:
    """GraPE, algorithm 1."""
    done = len(run.attempts) - 1
    if run.helm.halt:
        return run.stop(run.helm.halt)
    if run.is_at_last_step and done < max(len(run.plan.steps), 1):
        return run.stop(STOPPED)
    if run.plan.verdict == "regenerate":
        if obstacle := why_not_regenerate(run):
            return run.stop(f"the verdict is regenerate, but {obstacle}, so the image is unchanged")
        return run.stop(REGENERATED) if done else run.then(run.action())
    if not run.plan.steps:
        return run.stop(NO_STEPS)
    if run.editor == "absent":
        return run.stop(NO_EDITOR)
    if done < len(run.plan.steps):
        return run.then(run.action(run.plan.steps[done], done))
    if run.editor == "uninstructed":
        return run.stop(UNINSTRUCTED)
    if idle := [str(step) for step, attempt in enumerate(run.attempts) if attempt.is_unchanged]:
        return run.stop(f"the plan is finished, but these steps changed nothing: {', '.join(idle)}")
    return run.stop(APPLIED)


def _ending(run: Run, reason: str) -> str:
    """Names what is still wrong, or unsure."""
    findings = run.findings(run.chosen)
    reason = TAKEN if run.is_taken and run.chosen != run.best else reason

    def told(*verdicts: str) -> list[str]:
        chosen = (own for own in findings if own.verdict in verdicts)
        return [f"{f.check.question} ({f.seen})" if f.seen else f.check.question for f in chosen]

    parts = {
        "Still wrong": told("failed", "not asked"),
        "Unsure": told("unsure"),
        "Not needed, or not reached": untried_steps(run),
    }
    *most, last = reason, *(f"{title}: {'; '.join(own)}" for title, own in parts.items() if own)
    return " ".join([*(own if own.endswith("?") else f"{own}." for own in most), last])


def untried_steps(run: Run) -> list[str]:
    """Those of a planner or the user that no edit was given."""
    tried = {attempt.action.instruction for attempt in run.attempts if attempt.action}
    return [] if run.plan.is_from_checks else [step for step in run.plan.steps if step not in tried]


def _why_content(run: Run, verdicts: Sequence[str]) -> str:
    if not verdicts:
        return obeying.AS_ASKED if run.best else UNCHECKED
    if "failed" in verdicts:
        return "the rest is left as you chose"
    return ALL_MET if set(verdicts) == {"met"} else "nothing is known to be wrong"


def _why_stop(run: Run, checker: Checker) -> str:
    """Empty while there is something to mend, and leave to spend a picture on it."""
    findings = run.beliefs.findings(run.best)
    verdicts = [finding.verdict for finding in findings]
    # Only where drawing again and again is the whole policy does a doubt spend anything.
    wants_surer = checker.policy == "best_of_n" and any(
        verdict == "met" and chance < checker.confidence
        for verdict, chance in zip(verdicts, run.beliefs.chances[run.best], strict=True)
    )
    if not (wants_surer or run.helm.targeted or any(is_to_mend(run, own) for own in findings)):
        return _why_content(run, verdicts)
    if run.helm.asks_first:
        return WAITING
    if len(run.attempts) >= run.budget:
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
    may_redraw = not why_not_regenerate(run)
    is_told_to_draw = run.plan.verdict == "regenerate" and len(run.attempts) == 1
    while not run.pending:
        if reason := run.helm.halt or _why_stop(run, checker):
            return run.stop(_ending(run, reason))
        if checker.policy == "best_of_n" or run.editor == "absent":
            return run.then(run.action())
        chooser = Chooser(run, may_redraw, job)
        drawings = [own for own in chooser.proposals if is_told_to_draw and not own.fault]
        if not (offers := drawings or chooser.ranked):
            return run.stop(_ending(run, _why_no_repair(run, chooser)))
        run = chooser.taking(offers[0])
    return run


def follow(run: Run, job: Job) -> Run:
    """The user's orders come in at the points where they were given, or else when the loop ends."""
    run = replace(run, pending=None)
    while not run.pending:
        helm, count = run.helm, len(run.attempts)
        if helm.orders and (helm.orders[0].after or count + 1) <= count:
            run = obeying.next_order(run, job)
        elif helm.targeted and not (helm.asks_first or helm.halt):
            run = obeying.next_targeted_step(run, job)
        else:
            own = follow_policy(run, run.checker, job) if run.checker else follow_plan(run)
            if own.pending or not helm.orders:
                return own
            run = obeying.next_order(run, job)
    return run
