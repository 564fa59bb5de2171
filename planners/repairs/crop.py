"""Mends a wrong colour, material or lettering by editing or painting that one thing's crop."""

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
from ..seeing.identities import boxes_or_owners
from .drafting.collage import region_around
from .drafting.colours import colour_named, recolour
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase, scoped_instruction, with_wanted_looks

# With nothing drafted, a painter has to forget the thing.
_STRENGTH = 0.9
# A recoloured thing needs only finishing.
_RECOLOURED_STRENGTH = 0.55
# The crop of a thing that fills more of the frame is the whole picture.
_MAX_AREA_SHARE = 0.7


def _regions(
    detections: Detections, boxes: Sequence[Box], related: Sequence[Box] = ()
) -> list[Shape]:
    """Returns a region for each box, without the other things in it, apart from `related` ones.

    The whole box is used, since a thing may change its shape.
    """
    spared = detections.outlines(
        [box for box in detections.other_boxes(boxes) if box not in related]
    )
    others = [thing.shape for thing in spared if thing.is_traced]
    cores = (Shape.of_box(box).without(others) or Shape.of_box(box) for box in boxes)
    return [region_around(detections, core, spared) for core in cores]


def _description(situation: Situation, claim: Claim) -> str:
    """Returns the painter's prompt for the subject, along with its owner if it is missing."""
    assert claim.subject
    phrase = counted_phrase(1, with_wanted_looks(claim.subject, situation.checks))
    phrase += f' that says "{claim.value}"' if claim.kind == "text" else ""
    if (owner := claim.subject.owner) and not situation.sight.boxes(claim.subject):
        phrase = f"{counted_phrase(1, with_wanted_looks(owner, situation.checks))} with {phrase}"
    return situation.styled(phrase)


def _new_colour(detections: Detections, claim: Claim) -> tuple[float, ...] | None:
    """Returns the colour that the claim wants, or None if it can't be drafted in pixels."""
    can_recolour = (
        claim.kind == "attribute" and detections.can_outline and detections.boxes(claim.subject)
    )
    return colour_named(claim.value) if can_recolour else None


def _prepare(
    situation: Situation, fault: Fault, model: Literal["painter", "editor"]
) -> Work | None:
    """Returns the work on the subject's crops, or None if all of them are protected."""
    detections, claim = situation.sight, fault.claim
    assert claim.subject
    places = boxes_or_owners(claim.subject, detections.located)
    if not (boxes := [box for box in places if not detections.is_protected(Shape.of_box(box))]):
        return None
    instruction = fault.supplied_words or scoped_instruction(fault.finding, fault.finding.check.fix)
    # On its crop there is no "second sign".
    crop_instruction = fault.supplied_words or scoped_instruction(
        fault.finding, Check.of(claim.for_crop).fix
    )
    words = _description(situation, claim) if model == "painter" else crop_instruction
    regions = _regions(detections, boxes, detections.boxes(claim.subject.owner))
    patches = tuple(Patch(region, model, words, _STRENGTH) for region in regions)
    if model == "editor" or (colour := _new_colour(detections, claim)) is None:
        return Work(instruction, patches)
    shapes = [thing.shape for thing in detections.outlines(boxes)]
    patches = tuple(replace(patch, strength=_RECOLOURED_STRENGTH) for patch in patches)
    return Work(instruction, patches, partial(recolour, things=shapes, colour=colour))


def _fits_a_crop(situation: Situation, claim: Claim) -> bool:
    """Returns whether the claim has a place small enough to crop.

    The place of a missing hat is its wearer's box.
    """
    has_no_place = claim.kind == "present" and not any(noun.owner for noun in claim.nouns)
    boxes = () if has_no_place else boxes_or_owners(claim.subject, situation.sight.located)
    return bool(boxes) and max(box.area for box in boxes) < _MAX_AREA_SHARE


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields an edit and a painting of the crop for each fault, as far as the tools allow."""
    for fault in situation.aimable("attribute", "text", "present"):
        if _fits_a_crop(situation, fault.claim):
            prepare = partial(_prepare, situation, fault)
            if situation.tools.has_editor:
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
