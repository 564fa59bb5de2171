"""Too few, with room: copy the most complete one to free ground, and paint it into another."""

from collections.abc import Iterator, Sequence
from functools import partial

from ...common.pixels.boxes import Box
from ..seeing.detections import Detections
from ..seeing.outlines import Outline
from .drafting.collage import Collage, Paste
from .drafting.placing import Floor, completeness
from .proposal import Fault, Proposal, Situation, Work
from .words import described, several

_WAYS = 2
# Enough that it is no twin.
_STRENGTH = 0.55
# The share of its edge that must be free for a thing to be taken for whole.
_WHOLE = 0.6


def models(sight: Detections, boxes: Sequence[Box]) -> list[Outline]:
    """Those that are fit to copy, the best first. A small one is far off, or partly hidden."""
    own = sight.outlines(boxes)
    things, largest = [*own, *sight.outlines(sight.beside(boxes))], max(b.area for b in boxes)
    wholeness = {thing.box: completeness(sight, thing, things) for thing in own}
    whole = [thing for thing in own if wholeness[thing.box] > _WHOLE]
    return sorted(whole, key=lambda own: -wholeness[own.box] - 0.15 * own.box.area / largest)


def short_of(situation: Situation) -> Iterator[Fault]:
    """The counts that are too low, by the locator too, of things that can be lifted."""
    for fault in situation.aimable("count"):
        found = len(situation.sight.boxes(fault.claim.subject))
        can_lift = situation.tools.takes_drafts and situation.sight.can_outline
        if can_lift and fault.change > 0 and 0 < found < fault.claim.counts[0]:
            yield fault


def copies(
    sight: Detections, group: Sequence[Box], of: Sequence[Outline], count: int
) -> Collage | None:
    """Each is of the next model in turn that has a place."""
    floor, waiting = Floor(sight, (), sight.outlines([*group, *sight.beside(group)])), list(of)
    pasted: list[Paste] = []
    while waiting and len(pasted) < count:
        if paste := floor.best_place(model := waiting.pop(0), group):
            floor.take(paste)
            pasted.append(paste)
            waiting.append(model)
    collage = Collage(sight, pasted=pasted)
    return collage if len(pasted) == count and collage.is_allowed else None


def copying(situation: Situation, collage: Collage | None, words: str, name: str) -> Work | None:
    if not collage:
        return None
    patches = collage.patches(collage.footprints, situation.styled(name), _STRENGTH)
    return Work(words, patches, collage.draw)


def _prepare(situation: Situation, fault: Fault, way: int) -> Work | None:
    assert fault.claim.subject
    sight, subject = situation.sight, described(fault.claim.subject, situation.checks)
    group = sight.boxes(fault.claim.subject)
    collage = copies(sight, group, models(sight, group)[way:], fault.change)
    return copying(situation, collage, f"Add {several(fault.change, subject)}", several(1, subject))


def propose(situation: Situation) -> Iterator[Proposal]:
    for fault in short_of(situation):
        for way in range(_WAYS):
            yield Proposal(
                "copy",
                fault,
                0.7,
                partial(_prepare, situation, fault, way),
                way=way,
                is_checkable=True,
                by="painter",
            )
