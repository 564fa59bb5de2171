"""Guesses the texts that runs will need, so that an editor can encode them all in one visit."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ...common.recipes import recipe_for
from ..checks.check import Check
from ..checks.looks import described, in_setting
from ..checks.nouns import Noun
from ..repairs.erase import REMOVE_ORDER
from ..repairs.new_picture import checks_to_spell_out, prompt_with_layout
from ..repairs.place import ADD_ORDER
from ..repairs.sentence import insist
from ..repairs.words import BARE_GROUND, change_of_count, instruction_for, styled
from ..seeing.findings import Finding
from .proposing import faults_of
from .run import Run

# A wrong guess costs a pass of the text encoder.
_GUESSES_PER_EDIT_LEFT = 2


def likely_texts(waiting: Sequence[Run]) -> tuple[list[str], list[str]]:
    """Returns instructions, and prompts for drawing and painting. The pending ones come first.

    Most runs need one edit, and a few wrong guesses cost as much as loading the encoder again. So
    only a run that has several faults, or has come back for more, has its next texts guessed.
    """
    returning = [
        run
        for run in waiting
        if run.spent > 1 or not run.task.checker or len(run.history.with_verdict("failed")) > 1
    ]
    actions = [run.pending for run in waiting if run.pending]
    patches = [
        (patch, recipe_for(patch, run.task.tools.painter_kind).reference)
        for run in waiting
        for patch in (run.pending.patches if run.pending else ())
    ]
    edits = (action for action in actions if action.kind == "edit" and not action.is_aimed)
    instructions: list[str] = [edit.instruction for edit in edits]
    instructions += [patch.order for patch, reference in patches if reference]
    instructions += _interleave([_instructions(run) for run in returning])
    prompts = [action.prompt for action in actions if action.kind == "regenerate"]
    prompts += [action.stage.prompt for action in actions if action.stage]
    prompts += [patch.description for patch, reference in patches if not reference]
    prompts += [text for run in returning for text in (*_descriptions(run), *_rewrites(run))]
    return list(dict.fromkeys(instructions)), list(dict.fromkeys(prompts))


def _interleave(lists: Sequence[Sequence[str]]) -> list[str]:
    """Returns each list's first text, then each one's second, and so on."""
    return [text for rank in zip_longest(*lists) for text in rank if text]


def _instructions(run: Run) -> list[str]:
    """Returns what an editor may be told next, the likeliest first."""
    steps = run.task.plan.steps
    if not run.task.checker:
        return list(steps[run.spent :])
    fixes = _interleave([list(_fixes(run, finding)) for finding in run.history.still_wrong])
    reworded = [run.overrides.rewordings.get(t) or t for t in dict.fromkeys([*steps, *fixes])]
    return reworded[: _GUESSES_PER_EDIT_LEFT * max(run.budget - run.spent, 0)]


def _fixes(run: Run, finding: Finding) -> Iterator[str]:
    """Yields the sentences that may be tried for one fault, the likeliest first."""
    task, history, check = run.task, run.history, finding.check
    assert task.checker
    if task.tools.may_aim and task.locator and (subject := check.claim.subject):
        yield from _aimed_orders(check, subject, task.checks)
    if task.checklist.has_users_fix(check) or finding.count is None:
        yield check.fix
        if not task.checker.replans:
            yield insist(check.fix)
        return
    count = history.beliefs.count(history.best, task.checks.index(check))
    change = change_of_count(finding, count)
    # An editor often adds or removes fewer than it was asked to.
    for reached in range(count, count + change, 1 if change > 0 else -1):
        for side in ("right", "left"):
            yield instruction_for(finding, task.checks, reached, side)


def _aimed_orders(check: Check, subject: Noun, checks: Sequence[Check]) -> list[str]:
    """Returns what an editor is told on a crop for that check, where that can be foreseen."""
    if check.claim.kind in ("attribute", "text"):
        return [Check.of(check.claim.for_crop).fix]
    if check.claim.kind in ("count", "absent"):
        return [REMOVE_ORDER.format(subject.many), REMOVE_ORDER.format(subject.one)]
    if check.claim.kind == "present":
        return [ADD_ORDER.format(described(subject.key, checks))]
    return []


def _descriptions(run: Run) -> list[str]:
    """Returns what a painter may be told is in a crop."""
    task = run.task
    takes_descriptions = task.tools.paints and task.tools.painter_kind != "reference"
    if not (task.checker and task.tools.may_aim and takes_descriptions):
        return []
    nouns = [noun for finding in run.history.still_wrong for noun in finding.check.claim.nouns]
    holes = (in_setting(BARE_GROUND, task.prompt, noun.name) for noun in nouns)
    things = (styled(task.checklist.style, described(noun.key, task.checks)) for noun in nouns)
    return [*holes, *things]


def _rewrites(run: Run) -> list[str]:
    """Returns the prompts that new pictures may be drawn from."""
    task = run.task
    failed = checks_to_spell_out(faults_of(run)) if task.checker and task.can_regenerate else []
    if not failed:
        return []
    return [prompt_with_layout(task.prompt, task.checks, failed, n) for n in range(run.budget - 1)]
