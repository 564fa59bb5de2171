"""A run as programs and the panel read it: its status, its JSON report, and the panel's view."""

from collections.abc import Sequence
from typing import Any

from ...common.job import Job
from ...common.recipes import recipe_for, words_for
from ..seeing.findings import Finding
from . import reasons
from .history import Action, Attempt
from .proposing import Proposer
from .run import Run
from .status import stopped_because, verdict_of
from .strategies import why_not_regenerate

_NO_REPAIR: dict[str, Any] = {"repairs": [], "regions": [], "draft": None, "given": []}


def attempt_status(run: Run, index: int) -> str:
    """Returns what became of an attempt, such as "kept" or "undone"."""
    history, action = run.history, run.history.attempts[index].action
    if index == history.best:
        return "best so far" if run.pending else "result"
    if not action:
        return "original"
    if index in history.kept:
        return "kept"
    is_sound = not run.task.checker or index in history.soundest
    return "passed over" if action.is_ordered or (history.pinned and is_sound) else "undone"


def status_line(run: Run) -> str:
    """Returns what the run is doing, or why it stopped, with its notes."""
    if not (action := run.pending):
        state = {"failed": "Failed", "waiting": "Waiting"}.get(verdict_of(run).status, "Done")
        return "\n".join([f"{state}: {stopped_because(run)}", *run.notes])
    total = f"{max(len(run.task.plan.steps), 1)}"
    if run.task.checker:
        total = f"at most {max(run.budget - 1, run.spent)}"
    back = "" if action.source in (None, run.spent - 1) else f" (back from step {action.source})"
    return f"Step {run.spent} of {total}: {action.instruction or 'regenerating'}{back}"


def failure_message(runs: Sequence[Run]) -> str:
    """Returns the error for a batch in which a run was cut short, or else nothing."""
    failed = {number: run for number, run in enumerate(runs, 1) if run.error}
    if not failed:
        return ""
    first = next(iter(failed.values()))
    which = f" for image {', '.join(map(str, failed))} of {len(runs)}" if len(runs) > 1 else ""
    return (
        f"The loop was cut short{which}. "
        f"{first.error} The best picture so far was kept. Press Run to try again."
    )


def scores(run: Run) -> list[float]:
    """Returns each attempt's expected share of checks that are met, or 0 if it wasn't checked."""
    rows = run.history.beliefs.probabilities if run.history.attempts[0].evidence else ()
    checked = [float(row.mean()) if row.size else 1.0 for row in rows]
    return checked + [0.0] * (run.spent - len(checked))


def questions_of(findings: Sequence[Finding]) -> list[str]:
    return [finding.check.question for finding in findings]


def remarks(run: Run, attempt: Attempt) -> list[str]:
    """Returns what there is to say of an attempt, apart from its findings."""
    action, evidence, lines = attempt.action, attempt.evidence, []
    if stage := action and action.stage:
        lines.append(f"It drew {stage.thing} first, for {stage.share:.0%} of the steps.")
    if attempt.is_unchanged:
        lines.append("The editor changed nothing.")
    elif action and action.kind == "edit" and run.task.editor == "uninstructed":
        lines.append("The instruction reached no editor.")
    elif evidence and evidence.aims:
        aim = evidence.aims[0]
        if evidence.findings[aim.check].verdict == "failed" and not aim.change:
            lines.append("It did not mend what it was for.")
    if attempt.is_fully_repainted:
        lines.append("The editor changed the whole picture, so none of it kept its pixels.")
    if evidence:
        lines += [f"It added {extra}." for extra in evidence.extras]
        lines += evidence.flaws
    elif run.task.checker:
        lines += ["FAILED: it could not be checked", run.error]
    return lines


def as_json(run: Run) -> dict[str, Any]:
    """Returns one picture's entry in the node's `report` output."""
    task, history, verdict = run.task, run.history, verdict_of(run)
    entry = {
        "tag": run.overrides.tag,
        "status": verdict.status,
        "seed": task.seed,
        "prompt": task.prompt,
        "verdict": task.plan.verdict,
        "plan": task.plan.steps,
        "stopped_because": stopped_because(run),
        "failed": bool(run.error),
        "error": run.error or None,
        "waiting": verdict.status == "waiting",
        "chosen_step": history.best,
        "attempts": [_attempt_json(run, index) for index in range(run.spent)],
        "notes": run.notes,
    }
    if not task.checker:
        return entry
    return entry | {
        "scores": [round(score, 3) for score in scores(run)],
        "unchecked": not task.checks,
        "still_wrong": questions_of(history.still_wrong),
        "unsure": questions_of(history.unsure),
        "plan_steps_with_no_check": [check.fix for check in task.step_checks],
        "plan_steps_not_tried": verdict.untried,
        "not_checked": verdict.unchecked,
    }


def panel_view(run: Run) -> dict[str, Any]:
    """Returns one picture's run as the panel shows it."""
    checks = run.task.checklist.checks if run.task.checker else ()
    verdict, is_waiting = verdict_of(run), run.stop_reason == reasons.WAITING
    nouns = (noun for check in checks for noun in check.claim.nouns)
    return {
        "tag": run.overrides.tag,
        "old_tag": run.overrides.old_tag,
        "status": verdict.status,
        "headline": status_line(run) if run.spent else "Queued",
        # What an order that is given now must carry, to be played again.
        "context": {"seed": str(run.task.seed), "prompt": run.task.prompt},
        "is_done": bool(run.spent) and not run.pending,
        "is_right": verdict.is_green,
        "is_checked": bool(run.task.checker),
        "is_waiting": is_waiting,
        "intentions": _intentions(run) if is_waiting else {},
        "targeted": run.overrides.target_steps,
        "is_cut_short": run.stop_reason in (reasons.BUDGET_SPENT, reasons.STOPPED),
        "is_held_back": bool(run.overrides.halt_reason or run.overrides.waived),
        "chosen": run.history.best if run.spent else None,
        "still_wrong": questions_of(run.history.still_wrong),
        "questions": [check.question for check in checks],
        "names": list(dict.fromkeys(noun.name for noun in nouns if noun.is_plain)),
        "attempts": [_attempt_view(run, index) for index in range(run.spent)],
    }


def _repair_json(run: Run, action: Action) -> dict[str, Any]:
    """Returns how and where an edit acted. A draft goes by its digest, as the panel's route takes it."""
    return {
        "repairs": ["as asked"] if action.is_ordered else [aim.repair for aim in action.aims],
        "regions": [[round(edge, 4) for edge in patch.region.bounds] for patch in action.patches],
        "draft": action.draft and action.draft.digest,
        "given": _given(run, action),
    }


def _attempt_json(run: Run, index: int) -> dict[str, Any]:
    history, attempt = run.history, run.history.attempts[index]
    is_kept = index in history.kept
    row: dict[str, Any] = {"step": index, "action": "original", "kept": is_kept}
    row["picture"] = attempt.picture.digest
    if action := attempt.action:
        row |= {"action": action.kind, "seed": action.seed, "changed": not attempt.is_unchanged}
        edit = {"instruction": action.instruction, "from_step": action.source}
        row |= edit if action.kind == "edit" else {"prompt": action.prompt}
        row |= _repair_json(run, action)
        if stage := action.stage:
            row |= {"repairs": ["draw it first"], "first": stage.prompt, "share": stage.share}
    if evidence := attempt.evidence:
        row["answers"] = {
            finding.check.question: round(finding.probability, 3) if finding.is_asked else None
            for finding in evidence.findings
        }
        row["findings"] = [finding.json for finding in history.findings(index)]
        row |= {"extras": evidence.extras, "flaws": evidence.flaws, "put_back": attempt.restored}
    return row


def _given(run: Run, action: Action) -> list[dict[str, Any]]:
    """Returns the dials of each part of an aimed repair."""
    tools = run.task.tools
    return [
        {
            "job": patch.job,
            "words": words_for(patch, tools.painter_kind),
            "strength": recipe_for(patch, tools.painter_kind).strength,
            "growth": patch.growth,
        }
        for patch, *_ in (action.parts if tools.paints or tools.has_editor else ())
    ]


def _attempt_view(run: Run, index: int) -> dict[str, Any]:
    attempt = run.history.attempts[index]
    action, (_, height, width, _) = attempt.action, attempt.picture.shape
    return {
        "step": index,
        "picture": attempt.picture.digest,
        "width": width,
        "height": height,
        "is_judged": bool(attempt.evidence) or not run.task.checker,
        "action": action.kind if action else "original",
        "words": (action.instruction or action.prompt) if action else run.task.prompt,
        "is_ordered": bool(action and action.is_ordered),
        "from_step": action.source if action else None,
        "can_repeat": bool(action and action.needs_model),
        "fate": attempt_status(run, index),
        "remarks": remarks(run, attempt),
        **(_repair_json(run, action) if action else _NO_REPAIR),
        "findings": [finding.json for finding in run.history.findings(index)],
        "things": {name: list(boxes) for name, boxes in attempt.located.items()},
    }


def _intentions(run: Run) -> dict[str, str]:
    """Returns, for each fault's question, what would be tried first. No model is needed to say."""
    proposer, intentions = Proposer(run, not why_not_regenerate(run), Job()), {}
    for fault in proposer.situation.faults:
        first = next((p for p in proposer.ranked if p.fault in (fault, None)), None)
        check = fault.finding.check
        if not first:
            intentions[check.question] = "No repair is at hand"
        elif not first.fault:
            intentions[check.question] = "Replace the whole picture by a new one"
        else:
            intentions[check.question] = f"{fault.supplied_words or check.fix} (by: {first.repair})"
    return intentions | {check.question: check.fix for check in run.task.step_checks}
