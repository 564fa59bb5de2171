"""A run of the loop, told as a line of status, a row of tiles and a report."""

from collections.abc import Sequence
from typing import Any

from ...common import sheets
from ..checks.checklist import passed
from . import wording
from .run import Run


def status(run: Run) -> str:
    if not run.pending:
        return "\n".join([f"{'Failed' if run.error else 'Done'}: {run.reason}", *run.notes])
    total = run.checker.budget - 1 if run.checker else max(len(run.plan.steps), 1)
    doing = run.pending.instruction or "regenerating"
    undoing = run.pending.source not in (None, len(run.attempts) - 1)
    back = f" (back from step {run.pending.source})" if undoing else ""
    bound = "at most " if run.checker else ""
    return f"Step {len(run.attempts)} of {bound}{total}: {doing}{back}"


def failure(runs: Sequence[Run]) -> str:
    """Empty unless a run of the batch was cut short."""
    failed = {number: run for number, run in enumerate(runs, 1) if run.error}
    if not failed:
        return ""
    first = next(iter(failed.values()))
    which = f" for image {', '.join(map(str, failed))} of {len(runs)}" if len(runs) > 1 else ""
    return (
        f"Failed: the checker stopped the loop at step {len(first.attempts) - 1}{which}. "
        f"{first.error} The best picture so far was kept. Press Run to try again."
    )


def _kept(run: Run) -> set[int]:
    """The chosen image and those it was edited from."""
    index: int | None = run.chosen
    kept = set()
    while index is not None:
        kept.add(index)
        action = run.attempts[index].action
        index = action.source if action else None
    return kept


def _attempts(run: Run) -> list[dict[str, Any]]:
    kept, rows = _kept(run), []
    for index, attempt in enumerate(run.attempts):
        row: dict[str, Any] = {"step": index, "action": "original", "kept": index in kept}
        if action := attempt.action:
            row |= {"action": action.kind, "seed": action.seed}
            is_edit = action.kind == "edit"
            edit = {"instruction": action.instruction, "from_step": action.source}
            row |= edit if is_edit else {"prompt": action.prompt}
            row["changed"] = not attempt.is_unchanged
        if run.checker and attempt.sighting:
            answers = (p if p is None else round(p, 3) for p in attempt.sighting.answers)
            row["answers"] = dict(zip(run.checker.checklist.questions, answers, strict=True))
        rows.append(row)
    return rows


def report(run: Run) -> dict[str, Any]:
    told = {
        "prompt": run.prompt,
        "verdict": run.plan.verdict,
        "plan": run.plan.steps,
        "stopped_because": run.reason,
        "failed": bool(run.error),
        "error": run.error or None,
        "chosen_step": run.chosen,
        "attempts": _attempts(run),
        "notes": run.notes,
    }
    if not run.checker:
        return told
    checks = run.checker.checklist.checks
    pairs = zip(checks, run.chances[run.chosen], strict=True)
    covered = wording.match_steps(run.plan.steps, checks).values()
    return told | {
        "still_wrong": [check.question for check, chance in pairs if chance < 0.5],
        "plan_steps_with_no_check": [step for step in run.plan.steps if step not in covered],
    }


def tiles(run: Run) -> list[sheets.Tile]:
    row_of_tiles = []
    for attempt, row in zip(run.attempts, _attempts(run), strict=True):
        title = f"{row['step']}. {row['action']}"
        caption = [row.get("instruction") or row.get("prompt") or run.prompt]
        frame = sheets.FAINT
        if attempt.is_unchanged:
            caption.append("The editor changed nothing.")
        elif "instruction" in row and run.editor == "uninstructed":
            caption.append("The instruction reached no editor.")
        if run.checker:
            title += f" of {row['from_step']}" if "from_step" in row else ""
            if row["step"] == run.chosen:
                title, frame = f"{title}: chosen", sheets.GOOD
            elif row["step"]:
                title += ": kept" if row["kept"] else ": undone"
                frame = frame if row["kept"] else sheets.BAD
            answers = row.get("answers", {})
            failed = [
                f"{'not asked' if p is None else 'NO'}: {question}"
                for question, p in answers.items()
                if not passed(p)
            ]
            tally = f"{len(answers) - len(failed)} of {len(answers)} checks pass"
            caption += (
                [tally, *failed] if answers else ["FAILED: the checker gave no answer", run.error]
            )
        row_of_tiles.append(sheets.Tile(attempt.thumbnail, title, "\n".join(caption), frame))
    return row_of_tiles
