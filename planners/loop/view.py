"""One picture's run as the panel shows it."""

from typing import Any

from ...common.job import Job
from . import report
from .choosing import Chooser
from .image_store import StoredImage
from .obeying import STOPPED
from .state import Run
from .steering import BUDGET_SPENT, why_not_regenerate


def _attempt(run: Run, index: int) -> dict[str, Any]:
    attempt, action = run.attempts[index], run.attempts[index].action
    kept = attempt.picture if isinstance(attempt.picture, StoredImage) else None
    _, height, width, _ = attempt.picture.shape
    return {
        "step": index,
        "picture": kept and kept.digest,
        "width": width,
        "height": height,
        "is_judged": bool(attempt.evidence) or not run.checker,
        "action": action.kind if action else "original",
        "words": (action.instruction or action.prompt) if action else run.prompt,
        "is_ordered": bool(action and action.is_ordered),
        "from_step": action.source if action else None,
        "fate": report.fate(run, index),
        "remarks": report.remarks(run, attempt),
        **(report.aiming(action) if action else {"repairs": [], "regions": [], "draft": None}),
        "findings": [finding.as_json() for finding in run.findings(index)],
        "things": {name: list(boxes) for name, boxes in attempt.located.items()},
    }


def intentions(run: Run) -> dict[str, str]:
    """For each fault, what would be tried first. No model is needed to say."""
    chooser, told = Chooser(run, not why_not_regenerate(run), Job()), {}
    for fault in chooser.situation.faults:
        ways = [own.repair for own in chooser.ranked if own.fault in (fault, None)]
        words = fault.given or fault.finding.check.fix
        told[fault.finding.check.question] = (
            f"{words} (by: {ways[0]})" if ways else "No repair is at hand"
        )
    steps = (own.check for own in run.findings(run.best) if own.check in run.step_checks)
    return told | {check.question: check.fix for check in steps}


def view(run: Run) -> dict[str, Any]:
    checks = run.checker.checklist.checks if run.checker else ()
    nouns = (noun for check in checks for noun in check.claim.nouns)
    return {
        "status": report.status(run) if run.attempts else "Queued",
        "is_done": bool(run.attempts) and not run.pending,
        "is_right": report.is_right(run),
        "has_failed": bool(run.error),
        "is_checked": bool(run.checker),
        "is_waiting": report.is_waiting(run),
        "intentions": intentions(run) if report.is_waiting(run) else {},
        "targeted": run.helm.targeted,
        "is_cut_short": run.reason.startswith((BUDGET_SPENT, STOPPED)),
        "chosen": run.chosen if run.attempts else None,
        "still_wrong": report.still_wrong(run),
        "questions": [check.question for check in checks],
        "names": list(dict.fromkeys(noun.name for noun in nouns if noun.is_plain)),
        "attempts": [_attempt(run, index) for index in range(len(run.attempts))],
    }
