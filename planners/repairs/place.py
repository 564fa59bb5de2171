"""A missing thing: choose a place, and have one painted or added there."""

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
from .drafting.colours import colour_named, daub
from .drafting.placing import Floor
from .proposal import Fault, Proposal, Situation, Work
from .words import about, described, looks_of, several

# For each way. A painter that wipes out the blot gets less of a say, in another place.
_STRENGTHS = 0.9, 0.7, 0.5
# Of the frame each way, for a thing of which there is no other to go by.
_USUAL_SIZE = 0.25
_RESTS_ON = ("on", "on top of", "in", "inside")


def _lattice(wide: float, tall: float, within: Box) -> list[Box]:
    columns, rows = max(1, int(within.width / wide)), max(1, int(within.height / tall))
    first = Box(0, 0, wide, tall).shifted(within.x - columns * wide / 2, within.y - rows * tall / 2)
    cells = product(range(columns), range(rows))
    return [first.shifted(x * wide, y * tall).clipped() for x, y in cells]


def _places(situation: Situation, subject: Noun) -> tuple[list[Box], list[Box]]:
    """Those that suit all that the checks say of its position, and the things that it is to rest on."""
    sight, alike = situation.sight, situation.sight.boxes(subject)
    claims = [check.claim for check in situation.checks if check.claim.kind == "position"]
    own = [claim for claim in claims if claim.subject and claim.subject.key == subject.key]
    supports = [
        box for claim in own if claim.value in _RESTS_ON for box in sight.boxes(claim.other)
    ]
    within = supports[0] if supports else FRAME
    wide = median(box.width for box in alike) if alike else min(_USUAL_SIZE, within.width)
    tall = median(box.height for box in alike) if alike else min(_USUAL_SIZE, within.height)

    def suits(place: Box) -> bool:
        verdicts = [geometry.holds(claim, (place,), sight.boxes(claim.other)) for claim in own] + [
            geometry.holds(claim, sight.boxes(claim.subject), (place,))
            for claim in claims
            if claim.other and claim.other.key == subject.key
        ]
        return bool(supports) or False not in verdicts

    return list(filter(suits, _lattice(wide, tall, within))), supports


def _prepare(situation: Situation, fault: Fault, way: int) -> Work | None:
    assert fault.claim.subject
    sight, count = situation.sight, max(fault.change, 1)
    places, supports = _places(situation, fault.claim.subject)
    every = (box for boxes in sight.located.values() for box in boxes)
    standing = [Outline.of_box(box) for box in every if box not in supports and box.area < 0.5]
    floor, chosen = Floor(sight, (), standing), []
    for _ in range(way + count):
        if not (place := floor.calmest(places)):
            return None
        floor.take(Paste(Outline.of_box(place), place))
        chosen.append(place)
    one = several(1, described(fault.claim.subject, situation.checks))
    regions = (region_around(sight, Shape.of_box(place), standing) for place in chosen[way:])
    words = f"Add {several(count, described(fault.claim.subject, situation.checks))}"
    if not situation.tools.paints:
        told = about(fault.finding, f"Add {one} in the middle")
        return Work(words, tuple(Patch(region, "editor", told) for region in regions))
    patches = tuple(
        Patch(region, "painter", situation.styled(one), _STRENGTHS[way]) for region in regions
    )
    looks = looks_of(fault.claim.subject, situation.checks)
    colours = map(colour_named, [*looks, *fault.claim.subject.text.split()[:-1]])
    return Work(
        words, patches, partial(daub, places=chosen[way:], colour=next(filter(None, colours), None))
    )


def propose(situation: Situation) -> Iterator[Proposal]:
    has_means = situation.tools.paints or situation.tools.edits
    for fault in situation.aimable("present", "count") if has_means else ():
        is_short = fault.claim.kind == "present" or fault.change > 0
        is_free_standing = all(noun.is_plain and not noun.owner for noun in fault.claim.nouns)
        # With no locator there is no knowing what ground is free.
        if is_short and situation.sight.locator and is_free_standing:
            for way in range(len(_STRENGTHS)):
                prepare = partial(_prepare, situation, fault, way)
                own = Proposal("place", fault, 0.4, prepare, way=way, by="painter")
                yield own if situation.tools.paints else replace(own, by="editor on a crop")
