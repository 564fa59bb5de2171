"""A wrong colour, material or lettering: edit or paint that one thing's crop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from ...common.pixels.boxes import Box
from ...common.pixels.shapes import Shape
from ...common.pixels.stitching import Patch
from ..checks.check import Check
from ..checks.claims import Claim
from ..seeing.detections import Detections
from ..seeing.identities import place_of
from .drafting.collage import region_around
from .drafting.colours import colour_named, recolour
from .proposal import Fault, Proposal, Situation, Work
from .words import about, described, several

# With nothing drafted, a painter has to forget the thing. A recoloured one needs only finishing.
_STRENGTH, _RECOLOURED = 0.9, 0.55
# Of the frame. The crop of a larger thing is the whole picture.
_LARGEST = 0.7


def regions(sight: Detections, boxes: Sequence[Box], related: Sequence[Box] = ()) -> list[Shape]:
    """Each box whole, since a thing may change its shape, but for the other things in it."""
    spared = sight.outlines([box for box in sight.beside(boxes) if box not in related])
    others = [thing.shape for thing in spared if thing.is_traced]
    cores = (Shape.of_box(box).without(others) or Shape.of_box(box) for box in boxes)
    return [region_around(sight, core, spared) for core in cores]


def _description(situation: Situation, claim: Claim) -> str:
    assert claim.subject
    named = several(1, described(claim.subject, situation.checks))
    named += f' that says "{claim.value}"' if claim.kind == "text" else ""
    if (owner := claim.subject.owner) and not situation.sight.boxes(claim.subject):
        named = f"{several(1, described(owner, situation.checks))} with {named}"
    return situation.styled(named)


def _new_colour(sight: Detections, claim: Claim) -> tuple[float, ...] | None:
    """If it can be given to the thing in pixels."""
    can_recolour = claim.kind == "attribute" and sight.can_outline and sight.boxes(claim.subject)
    return colour_named(claim.value) if can_recolour else None


def _prepare(
    situation: Situation, fault: Fault, model: Literal["painter", "editor"]
) -> Work | None:
    sight, claim = situation.sight, fault.claim
    assert claim.subject
    places = place_of(claim.subject, sight.located)
    if not (boxes := [box for box in places if not sight.is_protected(Shape.of_box(box))]):
        return None
    told = fault.given or about(fault.finding, fault.finding.check.fix)
    # On its crop there is no "second sign".
    on_crop = fault.given or about(fault.finding, Check.of(claim.on_its_crop).fix)
    words = _description(situation, claim) if model == "painter" else on_crop
    own = regions(sight, boxes, sight.boxes(claim.subject.owner))
    patches = tuple(Patch(region, model, words, _STRENGTH) for region in own)
    if model == "editor" or (colour := _new_colour(sight, claim)) is None:
        return Work(told, patches)
    draft = partial(recolour, things=[own.shape for own in sight.outlines(boxes)], colour=colour)
    return Work(told, tuple(replace(own, strength=_RECOLOURED) for own in patches), draft)


def _is_on_a_crop(situation: Situation, claim: Claim) -> bool:
    """A missing hat is added on its wearer's."""
    is_loose = claim.kind == "present" and not any(noun.owner for noun in claim.nouns)
    boxes = () if is_loose else place_of(claim.subject, situation.sight.located)
    return bool(boxes) and max(box.area for box in boxes) < _LARGEST


def propose(situation: Situation) -> Iterator[Proposal]:
    for fault in situation.aimable("attribute", "text", "present"):
        if _is_on_a_crop(situation, fault.claim):
            prepare = partial(_prepare, situation, fault)
            if situation.tools.edits:
                yield Proposal(
                    "edit crop", fault, 0.6, partial(prepare, "editor"), by="editor on a crop"
                )
            if situation.tools.paints:
                is_drafted = _new_colour(situation.sight, fault.claim) is not None
                yield Proposal(
                    "paint crop",
                    fault,
                    0.55 if is_drafted else 0.4,
                    partial(prepare, "painter"),
                    by="painter",
                )
