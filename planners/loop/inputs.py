"""What a model is handed for the pending action: the source, the draft, and the region to act in."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...common.instruction import Instruction
from ...common.job import Job
from ...common.pixels.alpha import on_plain_ground
from ...common.pixels.boxes import FRAME, Box, Boxes
from ...common.pixels.layers import Picture
from ...common.pixels.pictures import rgb, to_pil
from ...common.pixels.shapes import frame_mask
from ..checks.claims import Claim
from ..checks.steps import claim_of
from ..seeing import geometry, witnesses
from .compositing import protect_mask
from .history import Action
from .run import Run

# A box hugs its object, and misses its hair and its shadow.
_MARGIN_BOX_SHARE = 0.06
# A larger box is a table or a field, with room on it.
_MAX_OBJECT_FRAME_SHARE = 0.25


def source_of(run: Run) -> Tensor:
    """Returns the picture that the pending action starts from, as an editor should see it."""
    return on_plain_ground(_source(run).load())


def draft_of(run: Run) -> Tensor:
    """Returns what a painter starts from, to change as it likes: the draft, or else the source."""
    assert run.pending
    return rgb(run.pending.draft.load() if run.pending.draft else source_of(run))


def region_of(run: Run, job: Job) -> Tensor:
    """Returns a mask that is white where the pending action should act."""
    assert run.pending
    picture = source_of(run)
    if run.pending.patches:
        regions = (patch.region for patch in run.pending.patches)
        return frame_mask(regions, *picture.shape[1:3])
    mask = _area_of_action(run, run.pending, picture, job).mask(*picture.shape[1:3])
    return mask if run.task.protect is None else mask * (1 - protect_mask(run.task, picture))


def cache_key(run: Run) -> Hashable:
    """Returns a key that holds all that the pending action hands to a model."""
    action = run.pending
    assert action
    pictures = _source(run).digest, action.draft and action.draft.digest
    patches = tuple(patch.key for patch in action.patches)
    words = action.instruction, action.prompt, action.stage
    return pictures, action.kind, words, patches, action.seed, run.spent


def _source(run: Run) -> Picture:
    assert run.pending
    index = run.history.best if run.pending.source is None else run.pending.source
    return run.history.attempts[index].picture


@dataclass(frozen=True)
class _Area:
    inside: Sequence[Box] = (FRAME,)
    # These win where they overlap.
    outside: Sequence[Box] = ()

    def mask(self, height: int, width: int) -> Tensor:
        mask = torch.zeros(1, height, width)
        for boxes, value in ((self.inside, 1.0), (self.outside, 0.0)):
            for left, top, right, bottom in (box.pixels(width, height) for box in boxes):
                mask[:, top:bottom, left:right] = value
        return mask


def _area_of_action(run: Run, action: Action, picture: Tensor, job: Job) -> _Area:
    """Returns where a sentence should act, from its check's boxes or else its subject's."""
    if action.source is not None and action.target is not None:
        claim = run.task.checks[action.target].claim
        if claim.subject:
            located = run.history.attempts[action.source].located
            return _area_of_claim(claim, action.change, action.instruction, located)
    claim = claim_of(action.instruction)
    if run.task.locator and claim.subject:
        located = witnesses.locate(run.task.locator, to_pil(picture)[0], [claim.subject.name], job)
        return _area_of_claim(claim, 0, action.instruction, located)
    return _Area()


def _area_of_claim(
    claim: Claim, change: int, instruction: Instruction, located: Mapping[str, Boxes]
) -> _Area:
    """Returns the whole frame, unless the boxes say better."""
    subjects = located.get(claim.subject.key, ()) if claim.subject else ()
    boxes = (box for boxes in located.values() for box in boxes)
    objects = [box for box in boxes if box.area < _MAX_OBJECT_FRAME_SHARE]
    if claim.kind == "count" and change < 0 and subjects:
        sides = {"leftmost", "rightmost"}.intersection(instruction.words)
        in_order = sorted(subjects, key=lambda box: box.x, reverse="rightmost" in sides)
        return _Area(_with_margin(in_order[:-change] if sides else subjects))
    if claim.kind == "count" and change > 0:
        return _Area(outside=objects)
    if claim.kind == "present":  # A hat goes on a head, so only a lone thing keeps clear of others.
        is_lone = {"on", "in", "onto", "to"}.isdisjoint(instruction.words)
        return _Area(outside=objects if is_lone else ())
    if claim.kind == "position" and subjects:
        others = located.get(claim.other.key, ()) if claim.other else ()
        bystanders = [box for box in objects if box not in subjects]
        return _Area([*_with_margin(subjects), _destination(claim, others)], bystanders)
    return _Area(_with_margin(subjects)) if subjects and claim.kind != "count" else _Area()


def _with_margin(boxes: Iterable[Box]) -> list[Box]:
    return [box.grown(_MARGIN_BOX_SHARE) for box in boxes]


def _destination(claim: Claim, others: Boxes) -> Box:
    """Returns the part of the frame in which the claim's subject belongs."""
    if (direction := geometry.direction(claim)) is None:
        return FRAME
    axis, sign = direction
    line = geometry.mean_centre(others, axis) if others else 0.5
    near, far = (0.0, line) if sign < 0 else (line, 1.0)
    return Box(near, 0, far, 1) if axis == "x" else Box(0, near, 1, far)
