"""Mends a missing thing by choosing a place, and having one painted or added there."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from statistics import median
from typing import Literal

from ...common.pixels.boxes import FRAME, Box
from ...common.pixels.shapes import Shape
from ...common.recipes import Patch
from ..checks.looks import wanted_attributes, with_wanted_looks
from ..checks.nouns import Noun
from ..seeing import geometry
from ..seeing.outlines import Outline
from .drafting import regions
from .drafting.collage import Paste
from .drafting.colours import GREY, colour_named, paint_blots
from .drafting.placing import Floor
from .matching import miscast
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase, scoped_instruction

ADD_ORDER = "Add {} in the middle"
_MAX_WAYS = 3
# A new thing's share of the frame each way, if there is no other of its kind to go by.
_DEFAULT_SIZE_SHARE = 0.25
_RESTS_ON = ("on", "on top of", "in", "inside")


def _lattice(width: float, height: float, within: Box) -> list[Box]:
    """Returns a centred grid of boxes of that size, as many as fit `within` and at least one."""
    columns, rows = max(1, int(within.width / width)), max(1, int(within.height / height))
    first = Box(0, 0, width, height).shifted(
        within.x - columns * width / 2, within.y - rows * height / 2
    )
    cells = product(range(columns), range(rows))
    return [first.shifted(x * width, y * height).clipped() for x, y in cells]


def _candidate_places(situation: Situation, subject: Noun) -> tuple[list[Box], list[Box]]:
    """Returns the places that suit the subject's position checks, and the boxes to rest it on."""
    detections, same_kind = situation.sight, situation.sight.boxes(subject)
    claims = [check.claim for check in situation.checks if check.claim.kind == "position"]
    subject_claims = [
        claim for claim in claims if claim.subject and claim.subject.key == subject.key
    ]
    supports = [
        box
        for claim in subject_claims
        if claim.value in _RESTS_ON
        for box in detections.boxes(claim.other)
    ]
    within = supports[0] if supports else FRAME
    if same_kind:
        width = median(box.width for box in same_kind)
        height = median(box.height for box in same_kind)
    else:
        width = min(_DEFAULT_SIZE_SHARE, within.width)
        height = min(_DEFAULT_SIZE_SHARE, within.height)

    def suits(place: Box) -> bool:
        verdicts = [
            geometry.position_holds(claim, (place,), detections.boxes(claim.other))
            for claim in subject_claims
        ]
        verdicts += [
            geometry.position_holds(claim, detections.boxes(claim.subject), (place,))
            for claim in claims
            if claim.other and claim.other.key == subject.key
        ]
        return bool(supports) or False not in verdicts

    return list(filter(suits, _lattice(width, height, within))), supports


def _patch(
    situation: Situation, fault: Fault, place: Box, standing: Sequence[Outline]
) -> Patch | None:
    """Returns the patch that adds one thing in that place, or None if all of it must stay."""
    assert fault.claim.subject
    detections, box = situation.sight, Shape.of_box(place)
    window, others = regions.window_around(detections, box), (thing.shape for thing in standing)
    weights = regions.banded(
        window, window.mask([box]) > 0, regions.band_width(window, box), others
    )
    keeps = regions.details_to_keep(detections, box, with_its_own=True)
    thing = situation.describe(fault.claim.subject.key)
    order = scoped_instruction(fault.finding, ADD_ORDER.format(thing))
    model: Literal["painter", "editor"] = "painter" if situation.tools.paints else "editor"
    region = regions.region_of(window, weights, keeps)
    return Patch(region, model, "add", situation.styled(thing), order, keeps) if region else None


def _prepare(situation: Situation, fault: Fault, way: int) -> Work | None:
    """Returns the work that adds the missing things, or None if there is too little free room.

    Each later `way` passes over one more of the best places.
    """
    assert fault.claim.subject
    detections, count = situation.sight, max(fault.change, 1)
    places, supports = _candidate_places(situation, fault.claim.subject)
    all_boxes = (box for boxes in detections.located.values() for box in boxes)
    standing = [Outline.of_box(box) for box in all_boxes if box not in supports and box.area < 0.5]
    floor, chosen = Floor(detections, (), standing), []
    for _ in range(way + count):
        if not (place := floor.calmest_place(places)):
            return None
        floor.occupy(Paste(Outline.of_box(place), place))
        chosen.append(place)
    subject = with_wanted_looks(fault.claim.subject, situation.checks)
    words = f"Add {counted_phrase(count, subject)}"
    patches = tuple(filter(None, (_patch(situation, fault, box, standing) for box in chosen[way:])))
    if len(patches) < count:
        return None
    if not situation.tools.paints:
        return Work(words, patches)
    # A neutral fill leaves the model most freedom. If that is not enough, the blot has its colour.
    attributes = wanted_attributes(fault.claim.subject, situation.checks)
    colours = map(
        colour_named, [*attributes, *fault.claim.subject.text.split()[:-1]] if way else []
    )
    colour = next(filter(None, colours), GREY)
    return Work(words, patches, partial(paint_blots, places=chosen[way:], colour=colour))


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields several ways to add each missing thing that is no part of another."""
    tools = situation.tools
    # With no locator there is no knowing what ground is free.
    if not ((tools.paints or tools.has_editor) and situation.sight.locator):
        return
    by: Literal["painter", "editor on a crop"] = "painter" if tools.paints else "editor on a crop"
    for fault in situation.aimable("present", "count"):
        is_missing = fault.claim.kind == "present" or fault.change > 0
        is_free_standing = all(noun.is_plain and not noun.owner for noun in fault.claim.nouns)
        if is_missing and is_free_standing and not miscast(situation, fault):
            for way in range(_MAX_WAYS):
                prepare = partial(_prepare, situation, fault, way)
                yield Proposal("place", fault, 0.4, prepare, way=way, by=by)
