"""Mends a missing thing by choosing a place, and having one painted or added there."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import median

from ...common.pixels.boxes import FRAME, Box
from ...common.pixels.shapes import Shape
from ...common.pixels.stitching import Patch
from ..checks.nouns import Noun
from ..seeing import geometry
from ..seeing.outlines import Outline
from .drafting.collage import Paste, region_around
from .drafting.colours import colour_named, paint_blots
from .drafting.placing import Floor
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase, scoped_instruction, wanted_attributes, with_wanted_looks

# One for each way. If the painter wipes out the blot, the next try is weaker, in another place.
_STRENGTHS = 0.9, 0.7, 0.5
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
    width = (
        median(box.width for box in same_kind)
        if same_kind
        else min(_DEFAULT_SIZE_SHARE, within.width)
    )
    height = (
        median(box.height for box in same_kind)
        if same_kind
        else min(_DEFAULT_SIZE_SHARE, within.height)
    )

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
    description = counted_phrase(1, with_wanted_looks(fault.claim.subject, situation.checks))
    regions = (region_around(detections, Shape.of_box(place), standing) for place in chosen[way:])
    words = f"Add {counted_phrase(count, with_wanted_looks(fault.claim.subject, situation.checks))}"
    if not situation.tools.paints:
        instruction = scoped_instruction(fault.finding, f"Add {description} in the middle")
        return Work(words, tuple(Patch(region, "editor", instruction) for region in regions))
    patches = tuple(
        Patch(region, "painter", situation.styled(description), _STRENGTHS[way])
        for region in regions
    )
    attributes = wanted_attributes(fault.claim.subject, situation.checks)
    colours = map(colour_named, [*attributes, *fault.claim.subject.text.split()[:-1]])
    colour = next(filter(None, colours), None)
    return Work(words, patches, partial(paint_blots, places=chosen[way:], colour=colour))


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields several ways to add each missing thing that is no part of another."""
    has_model = situation.tools.paints or situation.tools.has_editor
    for fault in situation.aimable("present", "count") if has_model else ():
        is_missing = fault.claim.kind == "present" or fault.change > 0
        is_free_standing = all(noun.is_plain and not noun.owner for noun in fault.claim.nouns)
        # With no locator there is no knowing what ground is free.
        if is_missing and situation.sight.locator and is_free_standing:
            for way in range(len(_STRENGTHS)):
                prepare = partial(_prepare, situation, fault, way)
                proposal = Proposal("place", fault, 0.4, prepare, way=way, by="painter")
                yield (
                    proposal if situation.tools.paints else replace(proposal, by="editor on a crop")
                )
