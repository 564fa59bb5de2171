"""Drives one image through the loop. Whoever holds the editor calls `start`, then `advance`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...common.alpha import on_plain_ground
from ...common.compositing import whole_frame
from ...common.job import Job
from ...common.pictures import rgb, to_pil
from ...common.seams import paste_back, without_drift
from ...common.sheets import TILE
from ..checks.check import Check
from ..checks.checklist import MOST_MADE
from ..checks.claims import Claim
from ..seeing import witnesses
from ..seeing.comparing import Comparison, doubled, not_done
from ..seeing.findings import Finding
from ..seeing.inspector import Inspector
from . import regions, results, steering
from .beliefs import Evidence
from .kept import KeptPicture, digest_of
from .matching import Step
from .state import Action, Attempt, Checker, Run

# Of the frame. The change to a larger subject, such as the sky, would be taken for drift.
_MOST_OF_AN_OBJECT = 0.35


def _inspector(run: Run, checker: Checker) -> Inspector:
    return Inspector(checker.mllm, run.locator)


def _attempt(picture: Tensor, action: Action | None) -> Attempt:
    return Attempt(to_pil(picture, TILE)[0], picture, action)


def _drawn(run: Run, checker: Checker, picture: Tensor, job: Job) -> Attempt:
    seen = _inspector(run, checker).inspect(to_pil(picture)[0], checker.checklist.checks, job)
    # The plan's steps were written for the original, and say nothing of a new image.
    steps = [Finding(check) if run.pending else not_done(check) for check in run.step_checks]
    original = run.attempts[0].located if run.attempts else seen.located
    extras = doubled(checker.checklist.checks, original, seen.located)
    evidence = Evidence((*seen.findings, *steps), extras=extras)
    return replace(_attempt(picture, run.pending), evidence=evidence, located=seen.located)


def _put_back(
    run: Run, checker: Checker, action: Action, picture: Tensor, job: Job
) -> tuple[Tensor, list[str]]:
    assert action.source is not None
    assert action.target is not None
    if not (run.locator and checker.puts_back):
        return picture, []
    nouns = [noun for check in checker.checklist.checks for noun in check.claim.nouns]
    after = _inspector(run, checker).locate(to_pil(picture)[0], nouns, job)
    names, area = regions.to_put_back(
        run.checks[action.target].claim, run.attempts[action.source].located, after
    )
    if not area.inside:
        return picture, []
    size = picture.shape[1], picture.shape[2]
    edits_own = regions.Area(area.outside).mask(*size)
    source = run.picture(action.source)
    matched = without_drift(source, picture) if edits_own.mean() < _MOST_OF_AN_OBJECT else picture
    if run.protect is not None:  # Taking out the drift has moved it.
        matched = paste_back(source, matched, _protected(run, source))
    return paste_back(source, matched, area.mask(*size), edits_own), names


def _spared(checks: Sequence[Check], restored: Sequence[str]) -> frozenset[int]:
    """The checks that are only about things that were put back."""
    nouns = enumerate(check.claim.nouns for check in checks)
    return frozenset(index for index, own in nouns if own and all(n.key in restored for n in own))


def _edited(run: Run, checker: Checker, action: Action, picture: Tensor, job: Job) -> Attempt:
    assert action.source is not None
    assert action.target is not None
    checks, target = checker.checklist.checks, run.checks[action.target]
    picture, restored = _put_back(run, checker, action, picture, job)
    (before,), (after,) = to_pil(run.picture(action.source)), to_pil(picture)
    inspector = _inspector(run, checker)
    comparison = Comparison(before, after, inspector, job)
    seen = inspector.inspect(after, checks, job, comparison.focus)
    # The checks that stand for steps of the plan are as they were, but for this step's own.
    findings = [*seen.findings, *run.beliefs.images[action.source].findings[len(checks) :]]
    is_step = action.target >= len(checks)
    if is_step:
        findings[action.target] = comparison.obeyed(target)
    is_miss = not is_step and not action.change and findings[action.target].verdict == "failed"
    located = run.attempts[action.source].located, seen.located
    evidence = Evidence(
        tuple(findings),
        parent=action.source,
        target=action.target,
        change=action.change,
        spared=_spared(checks, restored),
        # A miss is undone whatever else it did.
        extras=() if is_miss else comparison.extras(target, checks, located),
    )
    attempt = _attempt(picture, action)
    return replace(attempt, evidence=evidence, located=seen.located, put_back=tuple(restored))


def _with(run: Run, attempt: Attempt) -> Run:
    picture, action = attempt.picture, attempt.action
    assert isinstance(picture, Tensor)
    if action and action.source is not None:
        attempt = replace(attempt, is_unchanged=torch.equal(picture, run.picture(action.source)))
    if run.store:
        attempt = replace(attempt, picture=run.store.keep(picture))
    return replace(run, attempts=(*run.attempts, attempt))


def _record(run: Run, picture: Tensor, job: Job) -> Run:
    action, checker = run.pending, run.checker
    if not checker:
        return steering.follow_plan(_with(run, _attempt(picture, action)))
    try:
        if action and action.kind == "edit":
            attempt = _edited(run, checker, action, picture, job)
        else:
            attempt = _drawn(run, checker, picture, job)
    except (RuntimeError, ValueError) as error:
        if not action:  # Nothing is finished yet, so nothing is lost by saying so loudly.
            raise
        run = replace(_with(run, _attempt(picture, action)), error=str(error))
        return run.stop(f"the checker failed, so the best image so far was kept. {error}")
    return steering.follow_policy(_with(run, attempt), checker, job)


def start(run: Run, image: Tensor, job: Job) -> Run:
    if run.protect is not None and not run.protect.any():  # As Load Image gives for any JPEG.
        run = replace(run, protect=None)
    checker, obstacle = run.checker, steering.why_not_regenerate(run)
    if checker and obstacle and checker.policy == "best_of_n":
        raise ValueError(f"best_of_n draws new images, but {obstacle}.")
    if checker and obstacle and run.plan.verdict == "regenerate":
        run = run.noting(f"The verdict is regenerate, but {obstacle}.")
    if checker and checker.policy == "checked" and run.editor != "wired":
        problem = steering.NO_EDITOR if run.editor == "absent" else steering.UNINSTRUCTED
        run = run.noting(f"{problem.capitalize()}.")
    if checker and (dropped := checker.checklist.dropped):
        run = run.noting(f"Not checked, past the limit of {MOST_MADE}: {' '.join(dropped)}")
    if image.shape[-1] < 3:  # Edits come back in colour.
        image = rgb(image)
    return _record(replace(run, words_by_rule=not (checker and checker.replans)), image.cpu(), job)


def advance(run: Run, result: object, job: Job) -> Run:
    """Takes the outcome of the pending action, and fits it to the original's size and alpha."""
    action = run.pending
    assert action
    image = results.checked(result, run.step_name)
    if action.source is None:
        return _record(run, results.fit_new_image(run.picture(run.best), image), job)
    source = run.picture(action.source)
    fitted = results.fit_edit(source, image, action.instruction)
    if run.protect is not None:
        fitted = paste_back(source, fitted, _protected(run, source))
    return _record(run, fitted, job)


def _protected(run: Run, picture: Tensor) -> Tensor:
    assert run.protect is not None
    return whole_frame(*picture.shape[1:3]).of_mask(run.protect.float().cpu())


def source_of(run: Run) -> Tensor:
    """The picture that the pending action starts from, as an editor should see it."""
    assert run.pending
    return on_plain_ground(
        run.picture(run.best if run.pending.source is None else run.pending.source)
    )


def step_key(run: Run) -> Hashable:
    """All that the pending action hands to an editor."""
    assert run.pending
    source = run.attempts[run.best if run.pending.source is None else run.pending.source].picture
    action = run.pending
    digest = source.digest if isinstance(source, KeptPicture) else digest_of(source)
    return digest, action.kind, action.instruction, action.prompt, action.seed, len(run.attempts)


def _area(run: Run, action: Action, picture: Tensor, job: Job) -> regions.Area:
    if action.source is not None and action.target is not None:
        claim, located = run.checks[action.target].claim, run.attempts[action.source].located
        if claim.subject:
            return regions.to_edit(claim, action.change, action.instruction, located)
    step = Step.read(action.instruction)
    if run.locator and step.thing and step.verb in ("remove", "change"):
        located = witnesses.locate(run.locator, to_pil(picture)[0], [step.thing.key], job)
        return regions.to_edit(Claim("other", step.thing), 0, action.instruction, located)
    return regions.Area()


def region(run: Run, job: Job) -> Tensor:
    """White where the pending action should act."""
    assert run.pending
    picture = source_of(run)
    mask = _area(run, run.pending, picture, job).mask(*picture.shape[1:3])
    return mask if run.protect is None else mask * (1 - _protected(run, picture))
