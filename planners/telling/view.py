"""One picture's run as the panel shows it."""

from typing import Any

from ..loop.kept import KeptPicture
from ..loop.state import Run
from ..loop.steering import BUDGET_SPENT, STOPPED
from . import history
from .choices import prompt_tag


def _attempt(run: Run, index: int) -> dict[str, Any]:
    attempt, action = run.attempts[index], run.attempts[index].action
    return {
        "step": index,
        "picture": attempt.picture.digest if isinstance(attempt.picture, KeptPicture) else None,
        "shape": attempt.thumbnail.width / attempt.thumbnail.height,
        "is_judged": bool(attempt.evidence) or not run.checker,
        "action": action.kind if action else "original",
        "words": (action.instruction or action.prompt) if action else run.prompt,
        "from_step": action.source if action else None,
        "is_kept": index in run.kept,
        "remarks": history.remarks(run, attempt),
        **(history.aiming(action) if action else {"repairs": [], "regions": [], "draft": None}),
        "findings": [finding.as_json() for finding in run.findings(index)],
    }


def view(run: Run) -> dict[str, Any]:
    is_done = bool(run.attempts) and not run.pending
    checks = run.checker.checklist.checks if run.checker else ()
    return {
        "status": history.status(run) if run.attempts else "Waiting",
        "prompt_tag": prompt_tag(run),
        "is_done": is_done,
        "is_unchecked": bool(run.checker) and not run.checks,
        "has_failed": bool(run.error),
        "is_out_of_budget": run.reason.startswith(BUDGET_SPENT),
        "is_stopped": run.reason.startswith(STOPPED),
        "budget": run.checker.budget if run.checker else None,
        "chosen": run.chosen if run.attempts else None,
        "is_taken": run.is_taken,
        "still_wrong": history.still_wrong(run),
        "unsure": history.unsure(run),
        "questions": [check.question for check in checks],
        "attempts": [_attempt(run, index) for index in range(len(run.attempts))],
    }
