"""What a picture has earned, worked out from what was asked and what was seen."""

from typing import Literal, NamedTuple

from ..seeing.findings import Finding
from . import reasons
from .run import Run

Status = Literal["right", "as asked", "unchecked", "unsure", "wrong", "waiting", "failed"]
GREEN: tuple[Status, ...] = "right", "as asked"
_WHEN_NOT_GREEN = {reasons.AS_ASKED: reasons.CARRIED_OUT, reasons.ALL_MET: "the checks are met"}
_PLAN_DONE = reasons.APPLIED, reasons.REGENERATED, reasons.NO_STEPS


class Verdict(NamedTuple):
    """A run's status, and the lists that it follows from."""

    status: Status
    wrong: list[str]
    unsure: list[str]
    unchecked: list[str]
    untried: list[str]

    @property
    def is_green(self) -> bool:
        return self.status in GREEN


def verdict_of(run: Run) -> Verdict:
    """Returns the verdict on the run's best picture so far."""
    task, history = run.task, run.history
    lineage = [history.attempts[i] for i in history.lineage(history.best)] if run.spent else []
    evidence = [attempt.evidence for attempt in lineage if attempt.evidence]
    wrong = [_why_undone(run, finding) or finding.summary for finding in history.still_wrong]
    wrong += [flaw for seen in evidence for flaw in seen.flaws]
    unsure = [finding.summary for finding in history.unsure]
    unsure += [f"It added {extra}" for seen in evidence for extra in seen.extras]
    unchecked = [*(task.checklist.unchecked if task.checker else ())]
    unchecked += [seen.unconfirmed for seen in evidence if seen.unconfirmed]
    untried = _untried_steps(run) if task.checker else []
    has_orders = any(attempt.action and attempt.action.is_ordered for attempt in lineage)

    # The first that holds.
    conditions: dict[Status, object] = {
        "failed": run.error,
        "waiting": run.stop_reason in ("", reasons.WAITING),
        "wrong": wrong or run.overrides.has_lapsed or (untried and task.plan.is_typed),
        "unsure": unsure,
        "unchecked": unchecked
        or not (task.checks or has_orders or (not task.checker and run.stop_reason in _PLAN_DONE)),
        "as asked": has_orders or not task.checker,
        "right": True,
    }
    status = next(status for status, holds in conditions.items() if holds)
    return Verdict(status, wrong, unsure, unchecked, untried)


def stopped_because(run: Run) -> str:
    """Returns why the run stopped, and what keeps it from being green."""
    verdict, history = verdict_of(run), run.history
    lists = {
        "Still wrong": verdict.wrong,
        "Unsure": verdict.unsure,
        "Not checked": verdict.unchecked,
        "Not needed, or not reached": verdict.untried,
    }
    reason = run.stop_reason
    if not verdict.is_green:
        reason = _WHEN_NOT_GREEN.get(reason, reason)
    actions = history.actions_to(history.best)
    if not run.task.tools.paints and any(action.is_painted for action in actions):
        reason = (
            f"no model finished the draft, which is as it was cut and pasted. Beyond that, {reason}"
        )
    details = (f"{title}: {_listed(items)}" for title, items in lists.items() if items)
    *leading, last = reason, *details
    sentences = (text if text.endswith(("?", ".")) else f"{text}." for text in leading)
    return " ".join([*sentences, last])


def _listed(items: list[str]) -> str:
    *leading, last = items
    return " ".join(
        [*(item if item.endswith(("?", ".")) else f"{item};" for item in leading), last]
    )


def _why_undone(run: Run, failed: Finding) -> str:
    """Returns a sentence if the finding is on a step that was carried out, and broke a check."""
    if failed.check not in run.task.step_checks:
        return ""
    step, images = run.task.checks.index(failed.check), run.history.beliefs.images
    broken = [
        after.check.question
        for seen in images
        if seen.aim_at(step) and seen.findings[step].verdict == "met"
        for before, after in zip(images[seen.parent or 0].findings, seen.findings, strict=True)
        if (before.verdict, after.verdict) == ("met", "failed")
    ]
    return f"“{failed.check.fix}” was undone, since it broke this: {broken[-1]}" if broken else ""


def _untried_steps(run: Run) -> list[str]:
    """Returns the steps of a planner or the user that no edit was given."""
    plan, tried = run.task.plan, {action.instruction for action in run.history.actions}
    return [] if plan.is_from_checks else [step for step in plan.steps if step not in tried]
