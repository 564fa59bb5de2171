"""A run as the tiles of the `history` sheet."""

from ...common.pixels import sheets
from ...common.recipes import words_for
from ..seeing.overlays import with_boxes, with_regions
from .report import attempt_status, remarks
from .run import Run
from .status import verdict_of


def tiles(run: Run) -> list[sheets.Tile]:
    """Returns a tile for each attempt, after one for its draft if it has any."""
    pairs = ((_draft_tile(run, index), _attempt_tile(run, index)) for index in range(run.spent))
    return [tile for pair in pairs for tile in pair if tile]


def _attempt_tile(run: Run, index: int) -> sheets.Tile:
    attempt, frame = run.history.attempts[index], sheets.FAINT
    action, findings = attempt.action, run.history.findings(index)
    title = f"{index}. {action.kind if action else 'original'}"
    if run.task.checker and action and action.source is not None:
        title += f" of {action.source}"
    if run.task.checker and index == run.history.best:
        verdict = verdict_of(run)
        title += f": {verdict.status}"
        frame = sheets.GOOD if verdict.is_green else sheets.DOUBTFUL
    elif run.task.checker and action:
        title += f": {attempt_status(run, index)}"
        frame = sheets.BAD if attempt_status(run, index) == "undone" else frame
    words = (action.instruction or action.prompt) if action else run.task.prompt
    picture, caption = attempt.thumbnail, [words, *remarks(run, attempt)]
    if attempt.evidence:
        unmet = [str(finding) for finding in findings if finding.verdict != "met"]
        caption += [f"{len(findings) - len(unmet)} of {len(findings)} checks pass", *unmet]
        picture = with_boxes(picture, findings)
    return sheets.Tile(picture, title, "\n".join(caption), frame)


def _draft_tile(run: Run, index: int) -> sheets.Tile | None:
    action = run.history.attempts[index].action
    if not action or action.source is None or not action.patches:
        return None
    picture = action.draft_thumbnail or run.history.attempts[action.source].thumbnail
    marked = with_regions(picture, [patch.region for patch in action.patches])
    kind = run.task.tools.painter_kind
    lines = dict.fromkeys(
        f"To the {patch.model}: {words_for(patch, kind)}" for patch in action.patches
    )
    title = f"{index}. {'region' if action.draft is None else 'draft'}"
    return sheets.Tile(marked, title, "\n".join(lines))
