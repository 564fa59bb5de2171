"""Mends a count that is too low by copying the most complete one to free ground, and repainting."""

from collections.abc import Iterator, Sequence
from functools import partial

from ...common.instruction import Instruction, Scope
from ...common.pixels.boxes import Box
from ...common.recipes import Patch
from ..checks.looks import with_wanted_looks
from ..seeing.detections import Detections
from ..seeing.neighbours import completeness, with_held
from ..seeing.outlines import Outline
from .drafting.collage import Collage, Paste
from .drafting.placing import Floor
from .matching import miscast
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase

_MAX_WAYS = 2
# The share of its edge that must be free for a thing to be taken for whole.
MIN_COMPLETENESS = 0.65
_SETTLE_ORDER = (
    "Blend the pasted {} into the scene: match its light and give it a contact shadow. "
    "Keep its shape, colours and place"
)


def best_to_copy(detections: Detections, boxes: Sequence[Box]) -> list[Outline]:
    """Returns the outlines that are fit to copy, best first.

    A small one ranks lower, since it is far off or partly hidden.
    """
    candidates = detections.outlines(boxes)
    largest_area = max(box.area for box in boxes)
    wholeness = {thing.box: completeness(detections, thing) for thing in candidates}
    whole = [thing for thing in candidates if wholeness[thing.box] > MIN_COMPLETENESS]
    whole.sort(key=lambda thing: -wholeness[thing.box] - 0.15 * thing.box.area / largest_area)
    return [with_held(detections, thing) for thing in whole]


def low_counts(situation: Situation) -> Iterator[Fault]:
    """Yields the count faults that the locator also finds too low, if things can be cut out."""
    for fault in situation.aimable("count"):
        located_count = len(situation.sight.boxes(fault.claim.subject))
        can_lift = situation.tools.takes_drafts and situation.sight.can_outline
        is_low = fault.change > 0 and 0 < located_count < fault.claim.counts[0]
        if can_lift and is_low and not miscast(situation, fault):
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


def settle_patches(situation: Situation, collage: Collage, names: Sequence[str]) -> Iterator[Patch]:
    """Yields a patch for each pasted thing, to seat it in its new place. `names` has one for each."""
    for paste, landing, name in zip(collage.pasted, collage.landings, names, strict=True):
        description = situation.styled(situation.describe(name or "object"))
        order = Instruction.of(
            _SETTLE_ORDER.format(name or "object"), Scope.OBJECT, rearranges=True
        )
        yield Patch(
            landing.region,
            "painter",
            "settle",
            description,
            order,
            landing.keeps,
            paste.shape,
            paste.thing.box,
        )


def copy_work(situation: Situation, collage: Collage | None, words: str, name: str) -> Work | None:
    """Returns the work that pastes the collage's copies and settles them, or None without one."""
    if not collage:
        return None
    patches = settle_patches(situation, collage, [name] * len(collage.pasted))
    return Work(words, tuple(patches), collage.draw)


def _prepare(situation: Situation, fault: Fault, way: int) -> Work | None:
    """Returns the work that copies in the missing things, or None if they can't be placed."""
    assert fault.claim.subject
    detections, subject = situation.sight, with_wanted_looks(fault.claim.subject, situation.checks)
    group = detections.boxes(fault.claim.subject)
    collage = collage_of_copies(
        detections, group, best_to_copy(detections, group)[way:], fault.change
    )
    words = f"Add {counted_phrase(fault.change, subject)}"
    return copy_work(situation, collage, words, fault.claim.subject.key)


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields ways to make up each low count. Each later way passes over one more original."""
    for fault in low_counts(situation):
        for way in range(_MAX_WAYS):
            prepare = partial(_prepare, situation, fault, way)
            yield Proposal("copy", fault, 0.7, prepare, way=way, is_checkable=True, by="painter")
