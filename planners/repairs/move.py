"""Mends a wrong position by moving one of the two things, or swapping them, and repainting."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from ...common.pixels.boxes import FRAME, Box, Boxes, enclosing_box
from ..checks.claims import Claim
from ..seeing import geometry
from ..seeing.detections import Detections
from ..seeing.neighbours import completeness, with_held
from ..seeing.outlines import Outline
from .copy import MIN_COMPLETENESS, settle_patches
from .drafting.collage import Collage, Paste
from .drafting.placing import Floor
from .erase import hole_patches
from .proposal import Fault, Proposal, Situation, Work

# Centres must pass each other by this share of the thing's size, so that any judge can see it.
_CLEARANCE_SHARE = 0.6


def _holds_clearly(claim: Claim, subject_boxes: Boxes, other_boxes: Boxes) -> bool:
    """Returns whether the claim would still hold with the subject nudged the wrong way."""
    axis, sign = geometry.direction(claim) or ("x", 0)
    bounds = enclosing_box(subject_boxes)
    back = -sign * _CLEARANCE_SHARE * min(bounds.width if axis == "x" else bounds.height, 0.25)
    nudged = tuple(
        box.shifted(back, 0) if axis == "x" else box.shifted(0, back) for box in subject_boxes
    )
    return bool(geometry.position_holds(claim, nudged, other_boxes))


def _floor_without(detections: Detections, moved: Boxes) -> Floor | None:
    """Returns the floor with those things lifted off, or None unless all of them are whole."""
    if any(completeness(detections, t) <= MIN_COMPLETENESS for t in detections.outlines(moved)):
        return None
    standing = detections.outlines(detections.other_boxes(moved))
    return Floor(detections, _lifted(detections, moved), standing)


def _lifted(detections: Detections, boxes: Boxes) -> list[Outline]:
    return [with_held(detections, thing) for thing in detections.outlines(boxes)]


def _relocate(
    detections: Detections, boxes: Boxes, suits: Callable[[Box], bool]
) -> list[Paste] | None:
    """Returns a paste to a suitable place for each box that needs one, or None if one has none."""
    misplaced = tuple(box for box in boxes if not suits(box))
    pastes = []
    if not (floor := _floor_without(detections, misplaced)):
        return None
    for thing in _lifted(detections, misplaced):
        if not (paste := floor.best_place(thing, boxes, suits)):
            return None
        floor.occupy(paste)
        pastes.append(paste)
    return pastes


def _move_subject(detections: Detections, claim: Claim) -> list[Paste] | None:
    """Returns pastes that move the claim's subject so that the claim holds, or None."""
    subjects, others = detections.boxes(claim.subject), detections.boxes(claim.other)
    return _relocate(detections, subjects, lambda box: _holds_clearly(claim, (box,), others))


def _move_other(detections: Detections, claim: Claim) -> list[Paste] | None:
    """Returns pastes that move the claim's other thing so that the claim holds, or None."""
    subjects, others = detections.boxes(claim.subject), detections.boxes(claim.other)
    return _relocate(detections, others, lambda box: _holds_clearly(claim, subjects, (box,)))


def _swap(detections: Detections, claim: Claim) -> list[Paste] | None:
    """Returns pastes that swap the two things, or None if they can't be swapped.

    Each goes to its mirror position in the box around them both, and is not flipped.
    """
    both = (*detections.boxes(claim.subject), *detections.boxes(claim.other))
    axis, _ = geometry.direction(claim) or ("x", 0)
    bounds = enclosing_box(both)
    floor = _floor_without(detections, both)
    if not floor or (axis == "y" and not floor.lies_flat(bounds)):
        return None

    def opposite(box: Box) -> Box:
        across, down = 2 * (bounds.x - box.x), 2 * (bounds.y - box.y)
        return box.shifted(across, 0) if axis == "x" else box.shifted(0, down)

    pastes = [Paste(thing, opposite(thing.box)) for thing in _lifted(detections, both)]
    return pastes if all(map(floor.is_free, pastes)) else None


def move_work(situation: Situation, pastes: Mapping[Paste, str], words: str) -> Work | None:
    """Returns the work that moves the things, given with their names, and repaints both places.

    It is None if a thing would leave the frame, or a protected part would change.
    """
    lifted = {paste.thing.box: paste.thing for paste in pastes}
    collage = Collage(situation.sight, list(lifted.values()), list(pastes))
    if any(paste.to.share_in(FRAME) < 0.99 for paste in pastes) or not collage.is_allowed:
        return None
    names = list(pastes.values())
    patches = (
        *hole_patches(situation, collage, names[0], "fill"),
        *settle_patches(situation, collage, names),
    )
    return Work(words, patches, collage.draw)


def _prepare(
    situation: Situation, fault: Fault, way: Callable[[Detections, Claim], list[Paste] | None]
) -> Work | None:
    """Returns the work for that way of moving things, or None if it finds no good place."""
    if not (pastes := way(situation.sight, fault.claim)):
        return None
    names = {box: noun.key for noun in fault.claim.nouns for box in situation.sight.boxes(noun)}
    named = {paste: names[paste.thing.box] for paste in pastes}
    return move_work(situation, named, fault.finding.check.default_fix)


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields each way to move things, for each position that the locator also finds wrong."""
    detections = situation.sight
    for fault in situation.aimable("position") if situation.tools.takes_drafts else ():
        claim = fault.claim
        holds = geometry.position_holds(
            claim, detections.boxes(claim.subject), detections.boxes(claim.other)
        )
        if detections.can_outline and holds is False:
            ways = (_move_subject, _move_other, _swap) if claim.other else (_move_subject,)
            for number, way in enumerate(ways):
                prepare = partial(_prepare, situation, fault, way)
                yield Proposal(
                    "move", fault, 0.6, prepare, way=number, is_checkable=True, by="painter"
                )
