"""The words that runs are likely to need, so that an editor can encode them all in one visit."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ..repairs.new_picture import laid_out, to_spell_out
from ..repairs.sentence import insist
from ..repairs.words import (
    BARE_GROUND,
    change_of_count,
    described,
    instruction_for,
    several,
    styled,
)
from .faults import faults_of
from .state import Run

# Guesses for each edit that is left. A wrong one costs a pass of the text encoder.
_GUESSES_PER_EDIT = 2


def _for_count(run: Run, index: int) -> Iterator[str]:
    """An editor often adds or removes fewer than it was asked to."""
    finding, seen = run.beliefs.images[run.best].findings[index], run.beliefs.count(run.best, index)
    change = change_of_count(finding, seen)
    for count in range(seen, seen + change, 1 if change > 0 else -1):
        yield instruction_for(finding, run.checks, count)
    yield instruction_for(finding, run.checks, seen, "left")


def _for_check(run: Run, index: int) -> list[str]:
    """The likeliest first."""
    assert run.checker
    finding = run.beliefs.images[run.best].findings[index]
    check = finding.check
    if run.checker.checklist.has_users_fix(check) or finding.count is None:
        return [check.fix, *([insist(check.fix)] if run.words_by_rule else [])]
    return list(_for_count(run, index))


def _wrong(run: Run) -> list[int]:
    findings = enumerate(run.beliefs.findings(run.best))
    return [index for index, own in findings if own.verdict in ("failed", "not asked")]


def _guesses(run: Run) -> list[str]:
    if not run.checker:
        return list(run.plan.steps[len(run.attempts) :])
    ranks = zip_longest(*(_for_check(run, index) for index in _wrong(run)))
    guesses = dict.fromkeys([*run.plan.steps, *(text for rank in ranks for text in rank if text)])
    edits_left = max(run.budget - len(run.attempts), 0)
    return [run.rewordings.get(text) or text for text in guesses][: _GUESSES_PER_EDIT * edits_left]


def _descriptions(run: Run) -> list[str]:
    """What a painter may be told is in a crop."""
    if not (run.checker and run.tools.paints and run.tools.aims):
        return []
    wrong = [run.checks[index] for index in _wrong(run)]
    named = [several(1, described(n, run.checks)) for check in wrong for n in check.claim.nouns]
    return [styled(run.checker.checklist.style, subject) for subject in (BARE_GROUND, *named)]


def _rewrites(run: Run) -> list[str]:
    if not (run.checker and run.can_regenerate):
        return []
    failed, wordings = to_spell_out(faults_of(run, run.best)), range(run.budget - 1)
    return [laid_out(run.prompt, run.checks, failed, wording) for wording in wordings if failed]


def likely_words(waiting: Sequence[Run]) -> tuple[list[str], list[str]]:
    """Instructions, and prompts for drawing and painting. Those that are pending come first."""
    actions = [run.pending for run in waiting if run.pending]
    patches = [patch for action in actions for patch in action.patches]
    pending = [own.instruction for own in actions if own.kind == "edit" and not own.is_aimed]
    pending += [patch.words for patch in patches if patch.model == "editor"]
    guessed = (text for rank in zip_longest(*map(_guesses, waiting)) for text in rank if text)
    prompts = [action.prompt for action in actions if action.kind == "regenerate"]
    prompts += [action.stage.prompt for action in actions if action.stage]
    prompts += [patch.words for patch in patches if patch.model == "painter"]
    prompts += [text for run in waiting for text in (*_descriptions(run), *_rewrites(run))]
    return list(dict.fromkeys([*pending, *guessed])), list(dict.fromkeys(prompts))
