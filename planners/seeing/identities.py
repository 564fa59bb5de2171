"""Decides which box is meant by "the man on the left", "the second sign" or "his jacket"."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from ...common.pixels.boxes import Box, Boxes, enclosing_box
from ..checks.claims import DIRECTIONS, Claim
from ..checks.nouns import ANONYMOUS_LABELS, ORDINALS, Noun

# Scores how well a box suits all that is asked of a noun.
Fit = Callable[[Noun, Box], float]
# Low, because a hat sticks out of its owner's box.
_MIN_SHARE_IN_OWNER = 0.5
_SAME_THING_IOU = 0.8
# Each box costs a look at its crop.
_MAX_TWIN_BOXES = 8


def with_owners(nouns: Iterable[Noun]) -> list[Noun]:
    """Returns the nouns and their owners, each once, with an owner before what it owns."""
    nouns_by_key: dict[str, Noun] = {}
    for noun in nouns:
        if noun.owner:
            nouns_by_key |= {owner.key: owner for owner in with_owners([noun.owner])}
        nouns_by_key.setdefault(noun.key, noun)
    return list(nouns_by_key.values())


def without_wanted_among_banned(
    located: Mapping[str, Boxes], claims: Sequence[Claim]
) -> dict[str, Boxes]:
    """Returns `located` without the boxes of banned things that are really wanted things.

    With "a corgi, and no animals", the corgi is not the animal to be rid of.
    """
    wanted = {claim.subject.name for claim in claims if claim.subject and claim.kind == "present"}
    banned = {claim.subject.name for claim in claims if claim.subject and claim.kind == "absent"}

    def intruders(name: str) -> Boxes:
        # A blue circle is one of the circles, and is banned all the same.
        spared = [
            box
            for wanted_name in wanted
            if wanted_name not in name
            for box in located.get(wanted_name, ())
        ]
        boxes = located[name]
        return tuple(
            box for box in boxes if all(box.iou(other) < _SAME_THING_IOU for other in spared)
        )

    return {**located, **{name: intruders(name) for name in banned & located.keys()}}


def _pick_by_place(which: str, boxes: Boxes) -> Boxes:
    """Returns the one box, if any, that an ordinal or a place such as "on the left" picks out."""
    if which in ORDINALS:
        spread = enclosing_box(Box(box.x, box.y, box.x, box.y) for box in boxes)
        in_order = sorted(boxes, key=lambda box: box.x if spread.width >= spread.height else box.y)
        return tuple(in_order[ORDINALS.index(which) :][:1])
    if which not in DIRECTIONS:
        return (min(boxes, key=lambda box: abs(box.x - 0.5)),)
    axis, sign = DIRECTIONS[which]
    return (max(boxes, key=lambda box: sign * (box.x if axis == "x" else box.y)),)


def _assign_by_fit(twins: Sequence[Noun], boxes: Sequence[Box], fit: Fit) -> dict[str, Boxes]:
    """Returns a box for each twin ("one cat", "another cat"), for the best total fit.

    The prompt doesn't say which is which, so the picture gets the kindest reading.
    """
    from scipy.optimize import linear_sum_assignment

    if not (twins and boxes):
        return {}
    fits = [[fit(twin, box) for box in boxes[:_MAX_TWIN_BOXES]] for twin in twins]
    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    return {twins[twin].key: (boxes[box],) for twin, box in pairs}


def _assign_boxes(namesakes: Sequence[Noun], boxes: Boxes, fit: Fit) -> dict[str, Boxes]:
    """Returns the box of each noun that shares one name, by the noun's key.

    With too few boxes none is assigned, since there is no saying who is missing.
    """
    if len(boxes) < len(namesakes):
        return {}
    placed = {
        noun.key: _pick_by_place(noun.which, boxes)
        for noun in namesakes
        if noun.which not in ANONYMOUS_LABELS
    }
    free_boxes = [box for box in boxes if (box,) not in placed.values()]
    return placed | _assign_by_fit(
        [noun for noun in namesakes if noun.which in ANONYMOUS_LABELS], free_boxes, fit
    )


def boxes_or_owners(noun: Noun | None, located: Mapping[str, Boxes]) -> Boxes:
    """Returns the noun's boxes, or its owner's if it has none."""
    return (located.get(noun.key) or boxes_or_owners(noun.owner, located)) if noun else ()


def identify(nouns: Iterable[Noun], located: Mapping[str, Boxes], fit: Fit) -> dict[str, Boxes]:
    """Returns `located` with the boxes of each particular thing added under its key."""
    boxes_by_key = dict(located)
    all_nouns = with_owners(nouns)
    singled_out = [noun for noun in all_nouns if noun.which and not noun.owner]
    for name in dict.fromkeys(noun.name for noun in singled_out):
        namesakes = [noun for noun in singled_out if noun.name == name]
        boxes_by_key |= _assign_boxes(namesakes, located.get(name, ()), fit)
    for noun in all_nouns:
        owner_boxes = boxes_by_key.get(noun.owner.key) if noun.owner else None
        if owner_boxes and noun.name in located:
            boxes_by_key[noun.key] = tuple(
                box
                for box in located[noun.name]
                if max(map(box.share_in, owner_boxes)) > _MIN_SHARE_IN_OWNER
            )
    return boxes_by_key
