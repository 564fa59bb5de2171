"""Which of a kind's boxes is meant by "the man on the left", "the second sign" or "his jacket"."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from ...common.pixels.boxes import Box, Boxes, around
from ..checks.claims import DIRECTIONS, Claim
from ..checks.nouns import ORDINALS, TWINS, Noun

# How well a box suits all that is asked of a noun.
Fit = Callable[[Noun, Box], float]
# Of a thing's box, the share that lies in its owner's. A hat sticks out.
_OWNED = 0.5
_SAME_THING = 0.8
# Each costs a look at its crop.
_MOST_TWINS = 8


def with_owners(nouns: Iterable[Noun]) -> list[Noun]:
    """Each once, and after its owner."""
    every: dict[str, Noun] = {}
    for noun in nouns:
        every |= {own.key: own for own in with_owners([noun.owner] if noun.owner else [])}
        every.setdefault(noun.key, noun)
    return list(every.values())


def without_the_wanted(located: Mapping[str, Boxes], claims: Sequence[Claim]) -> dict[str, Boxes]:
    """With "a corgi, and no animals", the corgi is not the animal to be rid of."""
    wanted = {own.subject.name for own in claims if own.subject and own.kind == "present"}
    banned = {own.subject.name for own in claims if own.subject and own.kind == "absent"}

    def intruders(name: str) -> Boxes:
        # A blue circle is one of the circles, and is banned all the same.
        spared = [box for kind in wanted if kind not in name for box in located.get(kind, ())]
        boxes = located[name]
        return tuple(box for box in boxes if all(box.iou(own) < _SAME_THING for own in spared))

    return {**located, **{name: intruders(name) for name in banned & located.keys()}}


def _by_place(which: str, boxes: Boxes) -> Boxes:
    if which in ORDINALS:
        spread = around(Box(box.x, box.y, box.x, box.y) for box in boxes)
        in_order = sorted(boxes, key=lambda box: box.x if spread.width >= spread.height else box.y)
        return tuple(in_order[ORDINALS.index(which) :][:1])
    if which not in DIRECTIONS:
        return (min(boxes, key=lambda box: abs(box.x - 0.5)),)
    axis, sign = DIRECTIONS[which]
    return (max(boxes, key=lambda box: sign * (box.x if axis == "x" else box.y)),)


def _by_fit(twins: Sequence[Noun], boxes: Sequence[Box], fit: Fit) -> dict[str, Boxes]:
    """The prompt doesn't say which is which, so the picture gets the kindest reading."""
    from scipy.optimize import linear_sum_assignment

    if not (twins and boxes):
        return {}
    fits = [[fit(twin, box) for box in boxes[:_MOST_TWINS]] for twin in twins]
    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    return {twins[twin].key: (boxes[box],) for twin, box in pairs}


def _told_apart(alike: Sequence[Noun], boxes: Boxes, fit: Fit) -> dict[str, Boxes]:
    """With too few boxes, there is no saying who is missing."""
    if len(boxes) < len(alike):
        return {}
    placed = {own.key: _by_place(own.which, boxes) for own in alike if own.which not in TWINS}
    free = [box for box in boxes if (box,) not in placed.values()]
    return placed | _by_fit([own for own in alike if own.which in TWINS], free, fit)


def place_of(noun: Noun | None, located: Mapping[str, Boxes]) -> Boxes:
    """Its own boxes, or else its owner's."""
    return (located.get(noun.key) or place_of(noun.owner, located)) if noun else ()


def identify(nouns: Iterable[Noun], located: Mapping[str, Boxes], fit: Fit) -> dict[str, Boxes]:
    """`located` with the boxes of each particular thing too, under its key."""
    known, every = dict(located), with_owners(nouns)
    singled_out = [noun for noun in every if noun.which and not noun.owner]
    for name in dict.fromkeys(noun.name for noun in singled_out):
        alike = [noun for noun in singled_out if noun.name == name]
        known |= _told_apart(alike, located.get(name, ()), fit)
    for noun in every:
        if noun.owner and noun.name in located and (owners := known.get(noun.owner.key)):
            known[noun.key] = tuple(
                box for box in located[noun.name] if max(map(box.share_in, owners)) > _OWNED
            )
    return known
