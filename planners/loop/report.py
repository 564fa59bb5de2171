"""A run of the loop, told as a line of status, a row of tiles and a report."""

from collections.abc import Sequence
from typing import Any

from ...common.pixels import sheets
from ..seeing.overlays import with_boxes, with_regions
from . import policy
from .choices import tag_of
from .image_store import StoredImage, name_of
from .state import Action, Attempt, Run
from .steering import APPLIED, NO_STEPS, REGENERATED, WAITING, untried_steps


def is_waiting(run: Run) -> bool:
    return run.reason.startswith(WAITING)


def is_right(run: Run) -> bool:
    """Whether it has earned green: all that was asked for is seen to be there, or was done."""
    if run.error or run.helm.has_lapsed or is_waiting(run) or not run.attempts:
        return False
    if not run.checker:
        return run.reason in (APPLIED, REGENERATED, NO_STEPS)
    is_untried = run.plan.is_typed and bool(untried_steps(run))
    return bool(run.checks) and not (run.still_wrong or run.unsure or is_untried)


def fate(run: Run, index: int) -> str:
    if index == run.chosen:
        return "best so far" if run.pending else "result"
    if index in run.kept or not index:
        return "kept" if index else "original"
    is_users_choice = run.is_taken or run.helm.base is not None
    is_sound = not run.checker or index in run.lineage(policy.best(run.beliefs))
    is_ordered = (action := run.attempts[index].action) and action.is_ordered
    return "passed over" if is_ordered or (is_users_choice and is_sound) else "undone"


def status(run: Run) -> str:
    if not run.pending:
        state = "Failed" if run.error else "Waiting" if is_waiting(run) else "Done"
        return "\n".join([f"{state}: {run.reason}", *run.notes])
    total = max(run.budget - 1, len(run.attempts)) if run.checker else max(len(run.plan.steps), 1)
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


def scores(run: Run) -> list[float]:
    """For each attempt, the share of checks that are expected to be met. 0 if it wasn't checked."""
    checked = [float(row.mean()) if row.size else 1.0 for row in run.beliefs.chances]
    return checked + [0.0] * (len(run.attempts) - len(checked))


def still_wrong(run: Run) -> list[str]:
    return [run.checks[index].question for index in run.still_wrong]


def unsure(run: Run) -> list[str]:
    return [run.checks[index].question for index in run.unsure]


def aiming(action: Action) -> dict[str, Any]:
    """How and where an edit acted. The draft is named by its digest, as the panel's route takes it."""
    return {
        "repairs": ["as asked"] if action.is_ordered else [aim.repair for aim in action.aims],
        "regions": [[round(edge, 4) for edge in patch.region.bounds] for patch in action.patches],
        "draft": action.draft.digest if isinstance(action.draft, StoredImage) else None,
    }


def _attempt(run: Run, index: int) -> dict[str, Any]:
    attempt = run.attempts[index]
    row: dict[str, Any] = {"step": index, "action": "original", "kept": index in run.kept}
    if isinstance(attempt.picture, StoredImage):
        row["picture"] = attempt.picture.digest
    if action := attempt.action:
        row |= {"action": action.kind, "seed": action.seed, "changed": not attempt.is_unchanged}
        edit = {"instruction": action.instruction, "from_step": action.source}
        row |= edit if action.kind == "edit" else {"prompt": action.prompt}
        row |= aiming(action)
        if stage := action.stage:
            row |= {"repairs": ["draw it first"], "first": stage.prompt, "share": stage.share}
    if evidence := attempt.evidence:
        row["answers"] = {
            f.check.question: round(f.chance, 3) if f.is_asked else None for f in evidence.findings
        }
        row["findings"] = [finding.as_json() for finding in run.findings(index)]
        row |= {"extras": evidence.extras, "put_back": attempt.put_back}
    return row


def report(run: Run) -> dict[str, Any]:
    told = {
        "tag": tag_of(run, name_of(run.attempts[0].picture)),
        "prompt": run.prompt,
        "verdict": run.plan.verdict,
        "plan": run.plan.steps,
        "stopped_because": run.reason,
        "failed": bool(run.error),
        "error": run.error or None,
        "waiting": is_waiting(run),
        "chosen_step": run.chosen,
        "attempts": [_attempt(run, index) for index in range(len(run.attempts))],
        "notes": run.notes,
    }
    if not run.checker:
        return told
    return told | {
        "scores": [round(score, 3) for score in scores(run)],
        "unchecked": not run.checks,
        "still_wrong": still_wrong(run),
        "unsure": unsure(run),
        "plan_steps_with_no_check": [check.fix for check in run.step_checks],
        "plan_steps_not_tried": untried_steps(run),
    }


def remarks(run: Run, attempt: Attempt) -> list[str]:
    """What there is to say of an attempt, apart from its findings."""
    lines = []
    if stage := attempt.action and attempt.action.stage:
        lines.append(f"It drew {stage.thing} first, for {stage.share:.0%} of the steps.")
    if attempt.is_unchanged:
        lines.append("The editor changed nothing.")
    elif attempt.action and attempt.action.kind == "edit" and run.editor == "uninstructed":
        lines.append("The instruction reached no editor.")
    elif attempt.evidence and (target := attempt.evidence.target) is not None:
        finding = attempt.evidence.findings[target]
        if finding.verdict == "failed" and not attempt.evidence.change:
            lines.append("It did not mend what it was for.")
    if attempt.is_worn:
        lines.append("The editor changed the whole picture, so none of it kept its pixels.")
    if attempt.evidence:
        lines += [f"It added {extra}." for extra in attempt.evidence.extras]
    elif run.checker:
        lines += ["FAILED: the checker gave no answer", run.error]
    return lines


def _caption(run: Run, index: int) -> list[str]:
    attempt, action = run.attempts[index], run.attempts[index].action
    lines = [
        (action.instruction or action.prompt) if action else run.prompt,
        *remarks(run, attempt),
    ]
    if attempt.evidence:
        findings = run.findings(index)
        doubted = [str(finding) for finding in findings if finding.verdict != "met"]
        lines += [f"{len(findings) - len(doubted)} of {len(findings)} checks pass", *doubted]
    return lines


def _tile(run: Run, index: int) -> sheets.Tile:
    attempt, frame = run.attempts[index], sheets.FAINT
    title = f"{index}. {attempt.action.kind if attempt.action else 'original'}"
    if run.checker and attempt.action and attempt.action.source is not None:
        title += f" of {attempt.action.source}"
    if run.checker and index == run.chosen:
        otherwise = "waiting" if is_waiting(run) else "best so far" if run.checks else "unchecked"
        title += f": {'chosen' if is_right(run) else otherwise}"
        frame = sheets.GOOD if is_right(run) else sheets.DOUBTFUL
    elif run.checker and index:
        title += f": {fate(run, index)}"
        frame = sheets.BAD if fate(run, index) == "undone" else frame
    picture = attempt.thumbnail
    if attempt.evidence:
        picture = with_boxes(picture, run.findings(index))
    return sheets.Tile(picture, title, "\n".join(_caption(run, index)), frame)


def _draft_tile(run: Run, index: int) -> list[sheets.Tile]:
    action = run.attempts[index].action
    if not action or action.source is None or not action.patches:
        return []
    picture = action.draft_thumbnail or run.attempts[action.source].thumbnail
    marked = with_regions(picture, [patch.region for patch in action.patches])
    caption = "\n".join(dict.fromkeys(f"To the {own.model}: {own.words}" for own in action.patches))
    return [
        sheets.Tile(marked, f"{index}. {'region' if action.draft is None else 'draft'}", caption)
    ]


def tiles(run: Run) -> list[sheets.Tile]:
    """Each attempt, after its draft."""
    steps = range(len(run.attempts))
    return [tile for step in steps for tile in (*_draft_tile(run, step), _tile(run, step))]
