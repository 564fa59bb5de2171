"""Drives one image through the loop. Whoever holds the editor calls `start`, then `advance`."""

from collections.abc import Hashable
from dataclasses import replace

import torch
from torch import Tensor

from ...common.instruction import Instruction, Scope
from ...common.job import Job
from ...common.pixels.alpha import on_plain_ground, with_alpha_of
from ...common.pixels.compositing import blend, whole_frame
from ...common.pixels.pictures import rgb, to_pil
from ...common.pixels.seams import paste_back
from ...common.pixels.shapes import frame_mask
from ...common.pixels.sheets import TILE
from ..checks.checklist import MOST_MADE
from ..checks.steps import check_for, claim_of, needing_checks
from ..seeing import witnesses
from ..seeing.comparing import not_done
from ..seeing.detections import Detections
from . import looking, regions, results, steering
from .image_store import loaded, name_of
from .obeying import with_their_result
from .putting_back import put_back
from .state import Action, Attempt, Checker, Run

# With fewer of its pixels than this as they were, a picture has been worn all over.
_LEAST_KEPT = 0.02


def _attempt(picture: Tensor, action: Action | None) -> Attempt:
    return Attempt(to_pil(picture, TILE)[0], picture, action)


def _with_others_put_back(
    run: Run, checker: Checker, source: Detections, picture: Tensor
) -> tuple[Tensor, list[str]]:
    action = run.pending
    assert action
    assert action.source is not None
    if action.is_aimed or action.target is None or not run.locator:
        return picture, []
    nouns = [noun for check in checker.checklist.checks for noun in check.claim.nouns]
    located = looking.inspector_of(run).locate(to_pil(picture)[0], nouns, source.job)
    edited = Detections(lambda: rgb(on_plain_ground(picture)), located, run.locator, source.job)
    moves_things = Instruction.read(action.instruction).rearranges
    restored, names = put_back(source, edited, run.checks[action.target].claim, moves_things)
    if restored is edited.picture:
        return picture, names
    original = run.picture(action.source)
    return _protecting(run, original, with_alpha_of(original, restored, moves_things)), names


def _edited(run: Run, checker: Checker, action: Action, picture: Tensor, job: Job) -> Attempt:
    assert action.source is not None
    source = looking.sight_of(run, action.source, job)
    picture, restored = _with_others_put_back(run, checker, source, picture)
    evidence, located = looking.at_edit(run, action, source, picture, restored)
    attempt = replace(_attempt(picture, action), marks=looking.marks_after(run, action))
    return replace(attempt, evidence=evidence, located=located, put_back=tuple(restored))


def _with(run: Run, attempt: Attempt) -> Run:
    picture, action = attempt.picture, attempt.action
    assert isinstance(picture, Tensor)
    if action and action.source is not None:
        source = run.picture(action.source)
        kept = (picture[:, ::4, ::4] == source[:, ::4, ::4]).all(-1).float().mean()
        is_worn = (
            bool(kept < _LEAST_KEPT) and Instruction.read(action.instruction).scope == Scope.OBJECT
        )
        attempt = replace(
            attempt,
            is_unchanged=torch.equal(picture, source),
            is_worn=is_worn and not action.is_aimed,
        )
    return replace(run, attempts=(*run.attempts, replace(attempt, picture=run.stored(picture))))


def _judged(run: Run, checker: Checker, picture: Tensor, job: Job) -> Attempt:
    if run.pending and run.pending.kind == "edit":
        return _edited(run, checker, run.pending, picture, job)
    evidence, located = looking.at_new_picture(run, picture, job)
    return replace(_attempt(picture, run.pending), evidence=evidence, located=located)


def _with_step_checks(run: Run, checker: Checker) -> Run:
    """Which steps need checks of their own is known once the original has been inspected."""
    (original,) = run.attempts
    if checker.policy != "checked" or run.editor == "absent" or not original.evidence:
        return run
    findings = original.evidence.findings
    failed = [own.check for own in findings if own.verdict == "failed"]
    steps = tuple(map(check_for, needing_checks(run.plan, checker.checklist.checks, failed)))
    evidence = replace(original.evidence, findings=(*findings, *map(not_done, steps)))
    return replace(run, step_checks=steps, attempts=(replace(original, evidence=evidence),))


def _record(run: Run, picture: Tensor, job: Job) -> Run:
    action, checker = run.pending, run.checker
    if not checker:
        return steering.follow(_with(run, _attempt(picture, action)), job)
    try:
        run = _with(run, _judged(run, checker, picture, job))
    except (RuntimeError, ValueError) as error:
        if not action:  # Nothing is finished yet, so nothing is lost by saying so loudly.
            raise
        return _cut_short(_with(run, _attempt(picture, action)), error)
    run = run if action else _with_step_checks(run, checker)
    del picture  # The next draft needs the room.
    try:
        run = steering.follow(with_their_result(run) if action and action.is_ordered else run, job)
    except (RuntimeError, ValueError) as error:
        if not action:
            raise
        return _cut_short(run, error)
    following = run.pending
    if following and following.draft is not None and not following.patches:
        assert following.source is not None  # It needs no model.
        return _record(
            run, _sparing(run, run.picture(following.source), loaded(following.draft)), job
        )
    return run


def _cut_short(run: Run, error: Exception) -> Run:
    failed = replace(run, error=str(error))
    return failed.stop(f"the checker failed, so the best image so far was kept. {error}")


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
    if checker and checker.checklist.warning:
        run = run.noting(checker.checklist.warning)
    if checker and (dropped := checker.checklist.dropped):
        run = run.noting(f"Not checked, past the limit of {MOST_MADE}: {' '.join(dropped)}")
    if image.shape[-1] < 3:  # Edits come back in colour.
        image = rgb(image)
    return _record(replace(run, words_by_rule=not (checker and checker.replans)), image.cpu(), job)


def advance(run: Run, result: object, job: Job) -> Run:
    """Takes the outcome of the pending action, and fits it to the original's size and alpha."""
    action = run.pending
    assert action
    if action.is_painted and not run.tools.paints:
        run = run.noting("No model finished the draft: it is as it was cut and pasted.")
    image = results.checked(result, run.step_name)
    if action.source is None:
        return _record(run, results.fit_new_image(run.picture(run.best), image), job)
    return _record(run, _fitted(run, action, run.picture(action.source), image), job)


def _fitted(run: Run, action: Action, source: Tensor, image: Tensor) -> Tensor:
    if action.patches:
        clears = action.draft is not None or Instruction.read(action.instruction).rearranges
        return _sparing(run, source, results.fit_patches(source, image, action.patches, clears))
    return _protecting(run, source, results.fit_edit(source, image, action.instruction))


def _sparing(run: Run, source: Tensor, repaired: Tensor) -> Tensor:
    """Repairs keep off what is protected, but they plan on small masks, which miss thin lines."""
    return repaired if run.protect is None else blend(repaired, source, _protected(run, source))


def _protecting(run: Run, source: Tensor, edited: Tensor) -> Tensor:
    return edited if run.protect is None else paste_back(source, edited, _protected(run, source))


def _protected(run: Run, picture: Tensor) -> Tensor:
    assert run.protect is not None
    return whole_frame(*picture.shape[1:3]).of_mask(run.protect.float().cpu())


def source_of(run: Run) -> Tensor:
    """The picture that the pending action starts from, as an editor should see it."""
    assert run.pending
    return on_plain_ground(
        run.picture(run.best if run.pending.source is None else run.pending.source)
    )


def draft_of(run: Run) -> Tensor:
    """What a painter starts from, to change as it likes: the draft, or else the source."""
    assert run.pending
    picture = source_of(run) if run.pending.draft is None else loaded(run.pending.draft)
    return rgb(picture) if run.store else rgb(picture).clone()


def step_key(run: Run) -> Hashable:
    """All that the pending action hands to a model."""
    assert run.pending
    action = run.pending
    source = run.attempts[run.best if action.source is None else action.source].picture
    pictures = name_of(source), None if action.draft is None else name_of(action.draft)
    patches = tuple((own.region.key, own.model, own.words, own.strength) for own in action.patches)
    words = action.instruction, action.prompt, action.stage
    return pictures, action.kind, words, patches, action.seed, len(run.attempts)


def _area(run: Run, action: Action, picture: Tensor, job: Job) -> regions.Area:
    if action.source is not None and action.target is not None:
        claim, located = run.checks[action.target].claim, run.attempts[action.source].located
        if claim.subject:
            return regions.to_edit(claim, action.change, action.instruction, located)
    if run.locator and (thing := (claim := claim_of(Instruction.read(action.instruction))).subject):
        located = witnesses.locate(run.locator, to_pil(picture)[0], [thing.name], job)
        return regions.to_edit(claim, 0, action.instruction, located)
    return regions.Area()


def region(run: Run, job: Job) -> Tensor:
    """White where the pending action should act."""
    assert run.pending
    picture = source_of(run)
    if run.pending.patches:
        return frame_mask((patch.region for patch in run.pending.patches), *picture.shape[1:3])
    mask = _area(run, run.pending, picture, job).mask(*picture.shape[1:3])
    return mask if run.protect is None else mask * (1 - _protected(run, picture))
