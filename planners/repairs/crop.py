"""Mends a wrong colour, material or lettering on the crop of the one thing that has it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from ...common.instruction import Instruction, Scope
from ...common.pixels.filling import without_specks
from ...common.pixels.shapes import Shape
from ...common.recipes import Patch
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.looks import split_looks, with_wanted_looks
from ..seeing.identities import boxes_or_owners
from ..seeing.neighbours import neighbours_of
from ..seeing.outlines import Outline
from .drafting import regions
from .drafting.colours import Colour, colour_named, has_colour, markings_of, recolour
from .matching import miscast
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase

Model = Literal["painter", "editor"]
# The crop of a thing that fills more of the frame is the whole picture.
_MAX_AREA_SHARE = 0.7
# An outline of hair takes in lashes and lips, as small parts of their own.
_MAX_SPECK_SHARE = 0.05
# Round a label, as a share of its thing. A latent is coarse, and would repaint what lay nearer.
_LABEL_MARGIN_SHARE = 0.03


def recolour_work(
    situation: Situation,
    things: Sequence[Outline],
    colour: Colour,
    model: Model,
    description: str,
    order: str,
) -> Work | None:
    """Returns the work that gives the things a colour and keeps their labels, or None with no mask."""
    detections, patches, shapes = situation.sight, [], []
    for thing in things:
        window = regions.window_around(detections, thing.shape)
        # Only a tint stays under a label's margin, and an editor gets no tint.
        margin = _LABEL_MARGIN_SHARE if model == "painter" else 0
        label = markings_of(detections.picture, thing.shape, margin)
        faces = regions.details_to_keep(detections, thing.shape, ["face"], with_its_own=True)
        body = without_specks(window.mask([thing.shape]) > 0.1, _MAX_SPECK_SHARE)
        band = regions.band_width(window, thing.shape) / 2
        others = [n.outline.shape for n in neighbours_of(detections, thing) if n.is_thing]
        weights = regions.banded(window, body, band, others)
        if region := regions.region_of(window, weights, faces):
            keeps = (*faces, *filter(None, [label]))
            patches.append(Patch(region, model, "recolour", description, order, keeps))
            shapes.append(region.within(thing.shape) or thing.shape)
    if not patches:
        return None
    draft = partial(recolour, things=shapes, colour=colour) if model == "painter" else None
    return Work(order, tuple(patches), draft)


def _change_patches(
    situation: Situation,
    things: Sequence[Outline],
    claim: Claim,
    model: Model,
    description: str,
    order: str,
) -> Iterator[Patch]:
    """Yields a patch on each thing's whole box, since its shape may change, without its neighbours."""
    assert claim.subject
    detections = situation.sight
    owners = detections.boxes(claim.subject.owner)
    kinds = ["face"] if claim.kind == "text" else ["face", "text"]
    for thing in things:
        window, box = regions.window_around(detections, thing.shape), Shape.of_box(thing.box)
        others = [n.outline for n in neighbours_of(detections, thing) if n.is_thing]
        spared = [o.shape for o in others if o.is_traced and o.box not in owners]
        weights = regions.on_ground(
            window, window.mask([box]) > 0, regions.band_width(window, box), spared
        )
        weights = weights.clip(min=window.mask([thing.shape] if thing.is_traced else []))
        keeps = regions.details_to_keep(detections, thing.shape, kinds, with_its_own=True)
        if region := regions.region_of(window, weights, keeps):
            yield Patch(region, model, "change", description, order, keeps)


def _description(situation: Situation, claim: Claim) -> str:
    """Returns the painter's prompt for the subject, along with its owner if it is missing."""
    assert claim.subject
    phrase = situation.describe(claim.subject.key)
    phrase += f' that says "{claim.value}"' if claim.kind == "text" else ""
    if (owner := claim.subject.owner) and not situation.sight.boxes(claim.subject):
        phrase = f"{counted_phrase(1, with_wanted_looks(owner, situation.checks))} with {phrase}"
    return situation.styled(phrase)


def _new_colour(situation: Situation, claim: Claim) -> Colour | None:
    """Returns the colour that the claim wants, or None if it can't be drafted in pixels."""
    assert claim.subject
    if claim.kind == "attribute":
        look = claim.value if situation.sight.boxes(claim.subject) else ""
    elif claim.kind == "text" or claim.subject.owner:
        look = ""
    else:
        look, _ = split_looks(claim.subject.name)
    return colour_named(look) if situation.sight.can_outline else None


def _wrong_things(situation: Situation, fault: Fault) -> list[Outline]:
    """Returns the unprotected things that have the wrong look. A missing hat's is its wearer."""
    detections, claim = situation.sight, fault.claim
    assert claim.subject
    if _is_missing(claim):
        return miscast(situation, fault)
    things = detections.outlines(boxes_or_owners(claim.subject, detections.located))
    things = [thing for thing in things if not detections.is_protected(Shape.of_box(thing.box))]
    colour = _new_colour(situation, claim)
    return [
        t for t in things if not (colour and has_colour(detections.picture, t.shape, colour))
    ] or things


def _is_missing(claim: Claim) -> bool:
    """Returns whether the claim is for a thing that stands by itself to be there."""
    return claim.kind in ("present", "count") and not any(noun.owner for noun in claim.nouns)


def _prepare(situation: Situation, fault: Fault, model: Model) -> Work | None:
    """Returns the work on the subject's crops, or None if there is no safe mask for any."""
    claim, things = fault.claim, _wrong_things(situation, fault)
    assert claim.subject
    # On its crop there is no "second sign".
    summary, order = fault.finding.check.fix, Check.of(claim.for_crop).fix
    if _is_missing(claim):
        look, kind = split_looks(claim.subject.name)
        summary = order = f"Make the {kind} {look}"
    elif fault.supplied_words:
        summary = order = fault.supplied_words
    order, description = Instruction.of(order, Scope.OBJECT), _description(situation, claim)
    if (colour := _new_colour(situation, claim)) and all(thing.is_traced for thing in things):
        work = recolour_work(situation, things, colour, model, description, order)
    else:
        patches = tuple(_change_patches(situation, things, claim, model, description, order))
        work = Work(order, patches) if patches else None
    return work and replace(work, words=Instruction.of(summary, Scope.OBJECT))


def _fits_a_crop(situation: Situation, fault: Fault) -> bool:
    """Returns whether the fault is on some thing, and that is small enough to crop."""
    claim = fault.claim
    if _is_missing(claim):
        return bool(miscast(situation, fault))
    boxes = () if claim.kind == "count" else boxes_or_owners(claim.subject, situation.sight.located)
    return bool(boxes) and max(box.area for box in boxes) < _MAX_AREA_SHARE


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields an edit and a painting of the crop for each fault, as far as the tools allow."""
    tools = situation.tools
    for fault in situation.aimable("attribute", "text", "present", "count"):
        if not _fits_a_crop(situation, fault):
            continue
        prepare = partial(_prepare, situation, fault)
        paints_by_order = tools.painter_kind == "reference"
        if tools.has_editor or paints_by_order:
            edit = partial(prepare, "painter" if paints_by_order else "editor")
            yield Proposal("edit crop", fault, 0.6, edit, by="editor on a crop")
        if tools.paints and not paints_by_order:
            probability = 0.55 if _new_colour(situation, fault.claim) else 0.4
            yield Proposal(
                "paint crop", fault, probability, partial(prepare, "painter"), by="painter"
            )
