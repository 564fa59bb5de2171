"""Mends a surplus or forbidden thing by erasing it with its shadow, and painting what it hid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from torch import Tensor

from ...common.instruction import Instruction, Scope
from ...common.pixels.boxes import Box
from ...common.pixels.filling import feathered
from ...common.pixels.shapes import Shape
from ...common.pixels.windows import Window
from ...common.recipes import Patch
from ..seeing.detections import Detections
from ..seeing.neighbours import Neighbour, neighbours_of
from ..seeing.outlines import Outline
from .drafting.collage import Collage, Place
from .proposal import Fault, Proposal, Situation, Work
from .words import BARE_GROUND, counted_phrase

_MAX_WAYS = 3
# A neighbour is named to the model if this share of the erased thing may have hidden it.
_MIN_UNCOVERED_SHARE = 0.12
_MIN_CONTACT_SHARE = 0.03
# Past this share, the hole is that neighbour and no ground.
_MIN_HOLDER_SHARE = 0.6
# How far a hidden thing is continued into the hole, as a share of its size.
_HIDDEN_REACH_SHARE = 0.15
REMOVE_ORDER = "Remove the {}"
_FILL_ORDER = "Repair the smeared area, so that it continues its surroundings naturally"


def _least_missed_first(detections: Detections, boxes: Sequence[Box]) -> list[Outline]:
    """Returns the outlines of the unprotected boxes, the best to erase first.

    The best touches and hides nothing. After that it is cut off, least surely detected, or small.
    """
    things, largest_area = detections.outlines(boxes), max(box.area for box in boxes)

    def loss(thing: Outline) -> float:
        others = [other for other in neighbours_of(detections, thing) if other.is_thing]
        hidden = (other.overlap * thing.box.area / other.outline.box.area for other in others)
        entanglement = sum(other.contact for other in others) + sum(min(h, 1) for h in hidden)
        certainty = 1 - boxes.index(thing.box) / len(boxes)
        is_whole = not (thing.is_traced and thing.is_cut_off)
        return 10 * entanglement + is_whole + 0.5 * certainty + 0.5 * thing.box.area / largest_area

    def holds_another(thing: Outline) -> bool:
        """An outliner that is given a box round a mother may trace her calf too."""
        return any(other.is_part_of([thing]) for other in things if other.box.area < thing.box.area)

    allowed = [thing for thing in things if not detections.is_protected(thing.shape)]
    return sorted(allowed, key=lambda thing: (holds_another(thing), loss(thing)))


def _uncovered(situation: Situation, collage: Collage, thing: Outline) -> list[Neighbour]:
    """Returns the named neighbours that the thing hid, the most hidden first."""
    erased = {other.box for other in collage.erased}
    hidden = (
        other
        for other in neighbours_of(situation.sight, thing)
        if other.name and other.role != "held" and other.outline.box not in erased
        if other.overlap > _MIN_UNCOVERED_SHARE and other.contact > _MIN_CONTACT_SHARE
    )
    return sorted(hidden, key=lambda other: -other.overlap)


def _next_to(detections: Detections, hole: Shape, other: Shape) -> Shape | None:
    """Returns the part of the hole in which the other thing may go on."""
    window = Window(detections.picture, other.bounds.grown(_HIDDEN_REACH_SHARE))
    reach = _HIDDEN_REACH_SHARE * window.span(other.bounds)
    near = window.shape(feathered(window.mask([other]) > 0.5, reach / 2, margin=reach / 2))
    return near and hole.within(near)


def _hole_patches(
    situation: Situation, collage: Collage, hole: Place, name: str, job: Literal["remove", "fill"]
) -> Iterator[Patch]:
    """Yields the patches for one hole, whose words say what belongs there."""
    pasted = [paste.shape for paste in collage.pasted]
    if not (region := hole.region.without(pasted)):
        return
    hidden = _uncovered(situation, collage, hole.thing)
    kind = next(
        (n for n, boxes in situation.sight.everything.items() if hole.thing.box in boxes), name
    )
    alike = [other for other in hidden if other.name == kind]
    names = list(dict.fromkeys(other.name for other in hidden if other not in alike))[:2]
    description = " and ".join(map(situation.describe, names))
    if not any(other.overlap > _MIN_HOLDER_SHARE for other in hidden if other.name in names):
        description = f"{description} behind bare ground" if names else BARE_GROUND
    order = REMOVE_ORDER.format(name) if job == "remove" else _FILL_ORDER
    completed = [f"the {other}" for other in names] + ([f"the other {kind}"] if alike else [])
    if completed:
        order += f", and complete {' and '.join(completed)} where it was"
    # An outline may take in the erased thing too.
    visible = list(filter(None, (o.outline.shape.without([hole.thing.shape]) for o in alike)))
    keeps = (*hole.keeps, *pasted, *visible)
    order = Instruction.of(order, Scope.OBJECT, rearranges=True)
    description = situation.in_setting(description, kind)
    patch = Patch(region, "painter", job, description, order, keeps, erased=hole.thing.shape)
    yield patch
    # In the whole hole, its name would bring the erased one back.
    for other in visible if situation.tools.painter_kind != "reference" else ():
        if part := _next_to(situation.sight, region, other):
            described = situation.styled(situation.describe(kind))
            yield replace(
                patch,
                region=part,
                job="redraw",
                description=described,
                keeps=hole.keeps,
                erased=None,
            )


def hole_patches(
    situation: Situation, collage: Collage, name: str, job: Literal["remove", "fill"]
) -> tuple[Patch, ...]:
    """Returns the patches for all of a collage's holes. `name` is what an order calls the things."""
    return tuple(
        p for hole in collage.holes for p in _hole_patches(situation, collage, hole, name, job)
    )


def _clear(canvas: Tensor, regions: Sequence[Shape]) -> None:
    """Makes the regions of a cut-out transparent, in place."""
    for region in regions:
        alpha = Window(canvas[..., 3:], region.bounds)
        alpha.pixels.mul_(alpha.full_mask([region]) == 0)


def erase_work(
    situation: Situation, things: Sequence[Outline], words: str, name: str
) -> Work | None:
    """Returns the work that erases the things, or None if there is no safe mask for one."""
    detections, collage = situation.sight, Collage(situation.sight, things)
    if not collage.is_allowed:
        return None
    if all(map(detections.is_on_transparency, things)):
        clear = partial(_clear, regions=[hole.region for hole in collage.holes])
        return Work(words, draft=clear, moves_alpha=True)
    patches = hole_patches(situation, collage, name, "remove")
    if situation.tools.takes_drafts:
        return Work(words, patches, collage.draw)
    return Work(words, tuple(replace(p, model="editor") for p in patches if p.job == "remove"))


def _prepare(situation: Situation, fault: Fault, surplus: int, way: int) -> Work | None:
    """Returns the work that erases `surplus` things, passing over the `way` best, or None."""
    assert fault.claim.subject
    subject, detections = fault.claim.subject, situation.sight
    chosen = _least_missed_first(detections, detections.boxes(subject))[way : way + surplus]
    if len(chosen) < surplus:
        return None
    # Only the regions are taken from an editor, so it need not tell one from another.
    name = subject.form_for_count(surplus if situation.tools.takes_drafts else 1)
    return erase_work(situation, chosen, f"Remove {counted_phrase(surplus, subject)}", name)


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields a few choices of what to erase, for each surplus that the locator also finds."""
    tools = situation.tools
    if not (tools.takes_drafts or tools.has_editor):
        return
    for fault in situation.aimable("count", "absent"):
        found = len(situation.sight.boxes(fault.claim.subject))
        is_count = fault.claim.kind == "count"
        surplus = min(found, -fault.change) if is_count else found
        if surplus <= 0 or found <= (fault.claim.counts[-1] if is_count else 0):
            continue
        for way in range(min(_MAX_WAYS, found - surplus + 1)):
            prepare = partial(_prepare, situation, fault, surplus, way)
            if tools.takes_drafts:
                yield Proposal(
                    "erase", fault, 0.75, prepare, way=way, is_checkable=True, by="painter"
                )
            else:
                yield Proposal("erase", fault, 0.5, prepare, way=way, by="editor on a crop")
