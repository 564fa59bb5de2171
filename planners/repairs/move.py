"""A wrong position: move one of the two things, or swap them, and paint both places."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ...common.pixels.boxes import FRAME, Box, Boxes, around
from ..checks.claims import Claim
from ..seeing import geometry
from ..seeing.detections import Detections
from .drafting.collage import Collage, Paste
from .drafting.placing import Floor, completeness
from .erase import GROUND_STRENGTH
from .proposal import Fault, Proposal, Situation, Work
from .words import BARE_GROUND, described, several

# Little, so that it stays itself.
_STRENGTH = 0.35
# The share of its edge that must be free. The rest would show as a bite out of it.
_WHOLE = 0.7
# Middles are to pass each other by this share of the thing's size, so that any judge can see it.
_CLEARLY = 0.6


def _clearly(claim: Claim, own: Boxes, others: Boxes) -> bool:
    """Whether the claim would hold even if the subject were some way back towards where it was."""
    axis, sign = geometry.direction(claim) or ("x", 0)
    size = around(own)
    back = -sign * _CLEARLY * min(size.width if axis == "x" else size.height, 0.25)
    nudged = tuple(box.shifted(back, 0) if axis == "x" else box.shifted(0, back) for box in own)
    return bool(geometry.holds(claim, nudged, others))


def _floor(sight: Detections, moved: Boxes) -> Floor | None:
    """None unless all that is to move is whole."""
    lifted, standing = sight.outlines(moved), sight.outlines(sight.beside(moved))
    is_whole = all(completeness(sight, thing, [*lifted, *standing]) > _WHOLE for thing in lifted)
    return Floor(sight, lifted, standing) if is_whole else None


def _moved(sight: Detections, boxes: Boxes, suits: Callable[[Box], bool]) -> list[Paste] | None:
    misplaced, pasted = tuple(box for box in boxes if not suits(box)), []
    if not (floor := _floor(sight, misplaced)):
        return None
    for thing in sight.outlines(misplaced):
        if not (paste := floor.best_place(thing, boxes, suits)):
            return None
        floor.take(paste)
        pasted.append(paste)
    return pasted


def _move_subject(sight: Detections, claim: Claim) -> list[Paste] | None:
    others = sight.boxes(claim.other)
    return _moved(sight, sight.boxes(claim.subject), lambda box: _clearly(claim, (box,), others))


def _move_other(sight: Detections, claim: Claim) -> list[Paste] | None:
    own = sight.boxes(claim.subject)
    return _moved(sight, sight.boxes(claim.other), lambda box: _clearly(claim, own, (box,)))


def _swap(sight: Detections, claim: Claim) -> list[Paste] | None:
    """Each goes to its mirror place in the stretch that they take up together, and is not turned."""
    both = (*sight.boxes(claim.subject), *sight.boxes(claim.other))
    (axis, _), whole = geometry.direction(claim) or ("x", 0), around(both)
    if not (floor := _floor(sight, both)) or (axis == "y" and not floor.lies_flat(whole)):
        return None

    def opposite(box: Box) -> Box:
        across, down = 2 * (whole.x - box.x), 2 * (whole.y - box.y)
        return box.shifted(across, 0) if axis == "x" else box.shifted(0, down)

    pasted = [Paste(thing, opposite(thing.box)) for thing in sight.outlines(both)]
    return pasted if all(map(floor.is_free, pasted)) else None


def moving(situation: Situation, pasted: Sequence[Paste], words: str, name: str) -> Work | None:
    collage = Collage(situation.sight, [paste.thing for paste in pasted], pasted)
    if not collage.is_allowed or any(paste.to.share_in(FRAME) < 0.99 for paste in pasted):
        return None
    ground = collage.patches(collage.holes, situation.styled(BARE_GROUND), GROUND_STRENGTH)
    things = collage.patches(collage.footprints, situation.styled(name), _STRENGTH)
    return Work(words, (*ground, *things), collage.draw)


def _prepare(
    situation: Situation, fault: Fault, way: Callable[[Detections, Claim], list[Paste] | None]
) -> Work | None:
    if not (pasted := way(situation.sight, fault.claim)):
        return None
    moved = {paste.thing.box for paste in pasted}
    nouns = [noun for noun in fault.claim.nouns if moved.intersection(situation.sight.boxes(noun))]
    name = " and ".join(several(1, described(noun, situation.checks)) for noun in nouns)
    return moving(situation, pasted, fault.finding.check.usual_fix, name)


def propose(situation: Situation) -> Iterator[Proposal]:
    sight = situation.sight
    for fault in situation.aimable("position") if situation.tools.takes_drafts else ():
        claim = fault.claim
        holds = geometry.holds(claim, sight.boxes(claim.subject), sight.boxes(claim.other))
        if sight.can_outline and holds is False:
            ways = (_move_subject, _move_other, _swap) if claim.other else (_move_subject,)
            for number, way in enumerate(ways):
                prepare = partial(_prepare, situation, fault, way)
                yield Proposal(
                    "move", fault, 0.6, prepare, way=number, is_checkable=True, by="painter"
                )
