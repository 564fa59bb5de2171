"""A wrong colour, material or lettering: edit or paint that one thing's crop."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

from ...common.boxes import Box
from ...common.shapes import Shape
from ...common.stitching import Patch
from ..seeing.sight import Sight
from .drafting.collage import region_around
from .proposal import Fault, Proposal, Situation, Work
from .words import about, described, several

# A painter keeps a thing's colour at any less.
_STRENGTH = 0.9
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
    return Work(instruction, patches) if patches else None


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
