"""Mends a count that is too low by copying the most complete one to free ground, and repainting."""

from collections.abc import Iterator, Sequence
from functools import partial

from ...common.pixels.boxes import Box
from ..seeing.detections import Detections
from ..seeing.outlines import Outline
from .drafting.collage import Collage, Paste
from .drafting.placing import Floor, completeness
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase, with_wanted_looks

_MAX_WAYS = 2
# High enough that the copy is not an exact twin.
_STRENGTH = 0.55
# The share of its edge that must be free for a thing to be taken for whole.
_MIN_COMPLETENESS = 0.6


def best_to_copy(detections: Detections, boxes: Sequence[Box]) -> list[Outline]:
    """Returns the outlines that are fit to copy, best first.

    A small one ranks lower, since it is far off or partly hidden.
    """
    candidates = detections.outlines(boxes)
    things = [*candidates, *detections.outlines(detections.other_boxes(boxes))]
    largest_area = max(box.area for box in boxes)
    wholeness = {thing.box: completeness(detections, thing, things) for thing in candidates}
    whole = [thing for thing in candidates if wholeness[thing.box] > _MIN_COMPLETENESS]
    return sorted(
        whole, key=lambda thing: -wholeness[thing.box] - 0.15 * thing.box.area / largest_area
    )


def low_counts(situation: Situation) -> Iterator[Fault]:
    """Yields the count faults that the locator also finds too low, if things can be cut out."""
    for fault in situation.aimable("count"):
        located_count = len(situation.sight.boxes(fault.claim.subject))
        can_lift = situation.tools.takes_drafts and situation.sight.can_outline
        if can_lift and fault.change > 0 and 0 < located_count < fault.claim.counts[0]:
            yield fault


def collage_of_copies(
    detections: Detections, group: Sequence[Box], originals: Sequence[Outline], count: int
) -> Collage | None:
    """Returns a collage with `count` copies, or None if they don't fit or a protected part changes.

    The originals take turns, and one that finds no place drops out.
    """
    floor = Floor(detections, (), detections.outlines([*group, *detections.other_boxes(group)]))
    waiting = list(originals)
    pasted: list[Paste] = []
    while waiting and len(pasted) < count:
        if paste := floor.best_place(original := waiting.pop(0), group):
            floor.occupy(paste)
            pasted.append(paste)
            waiting.append(original)
    collage = Collage(detections, pasted=pasted)
    return collage if len(pasted) == count and collage.is_allowed else None


def copy_work(
    situation: Situation, collage: Collage | None, words: str, description: str
) -> Work | None:
    """Returns the work that pastes the collage's copies and repaints them, or None without one."""
    if not collage:
        return None
    patches = collage.patches(collage.footprints, situation.styled(description), _STRENGTH)
    return Work(words, patches, collage.draw)


def _prepare(situation: Situation, fault: Fault, way: int) -> Work | None:
    """Returns the work that copies in the missing things, or None if they can't be placed."""
    assert fault.claim.subject
    detections, subject = situation.sight, with_wanted_looks(fault.claim.subject, situation.checks)
    group = detections.boxes(fault.claim.subject)
    collage = collage_of_copies(
        detections, group, best_to_copy(detections, group)[way:], fault.change
    )
    return copy_work(
        situation,
        collage,
        f"Add {counted_phrase(fault.change, subject)}",
        counted_phrase(1, subject),
    )


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields ways to make up each low count. Each later way passes over one more original."""
    for fault in low_counts(situation):
        for way in range(_MAX_WAYS):
            yield Proposal(
                "copy",
                fault,
                0.7,
                partial(_prepare, situation, fault, way),
                way=way,
                is_checkable=True,
                by="painter",
            )
