"""A wrong colour, material or lettering: edit or paint that one thing's crop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from ...common.boxes import Box
from ...common.shapes import Shape
from ...common.stitching import Patch
from ..seeing.sight import Sight
from .drafting.collage import region_around
from .drafting.colours import colour_named, recolour
from .proposal import Fault, Proposal, Situation, Work
from .words import about, described, several

# With nothing drafted, a painter has to forget the thing. A recoloured one needs only finishing.
_STRENGTH, _RECOLOURED = 0.9, 0.55
# Of the frame. The crop of a larger thing is the whole picture.
_LARGEST = 0.7


def regions(sight: Sight, boxes: Sequence[Box]) -> list[Shape]:
    """Each box whole, since a thing may change its shape, but for the other things in it."""
    spared = sight.outlines(sight.beside(boxes))
    others = [thing.shape for thing in spared if thing.is_traced]
    cores = (Shape.of_box(box).without(others) or Shape.of_box(box) for box in boxes)
    return [region_around(sight, core, spared) for core in cores]


def _prepare(
    situation: Situation, fault: Fault, model: Literal["painter", "editor"]
) -> Work | None:
    assert fault.claim.subject
    sight, check = situation.sight, fault.finding.check
    boxes = [b for b in sight.boxes(fault.claim.subject) if not sight.is_protected(Shape.of_box(b))]
    words = instruction = fault.given or about(fault.finding, check.fix)
    if model == "painter":
        named = several(1, described(fault.claim.subject, situation.checks))
        lettering = f' that says "{fault.claim.value}"' if fault.claim.kind == "text" else ""
        words = situation.styled(named + lettering)
    patches = tuple(Patch(region, model, words, _STRENGTH) for region in regions(sight, boxes))
    if not patches:
        return None
    colour = colour_named(fault.claim.value) if fault.claim.kind == "attribute" else None
    if model == "editor" or colour is None or not sight.can_outline:
        return Work(instruction, patches)
    draft = partial(recolour, things=[own.shape for own in sight.outlines(boxes)], colour=colour)
    return Work(instruction, tuple(replace(own, strength=_RECOLOURED) for own in patches), draft)


def propose(situation: Situation) -> Iterator[Proposal]:
    for fault in situation.aimable("attribute", "text"):
        boxes = situation.sight.boxes(fault.claim.subject)
        if boxes and max(box.area for box in boxes) < _LARGEST:
            if situation.tools.edits:
                yield Proposal(
                    "edit crop", fault, 0.6, partial(_prepare, situation, fault, "editor")
                )
            if situation.tools.paints:
                yield Proposal(
                    "paint crop", fault, 0.4, partial(_prepare, situation, fault, "painter")
                )
