"""After an edit of the whole frame, gives the things that it was not about their own pixels again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...common.pixels.boxes import FRAME, Box, Boxes
from ...common.pixels.filling import averaged, distance_from, touching
from ...common.pixels.seams import paste_back, without_drift
from ...common.pixels.shapes import Mask, Shape
from ...common.pixels.windows import Window
from ..checks.claims import Claim
from ..seeing.detections import Detections, is_under

_SIZE = 512
# Of the frame. The change to a larger subject, such as the sky, would be taken for drift.
_MOST_OF_AN_OBJECT = 0.35
# Of a box. With this much of it inside another, the two are in one place.
_MOSTLY = 0.6
# A change of colour that is a shadow or a reflection, and how far from its thing that can lie.
_CHANGED, _CAST = 0.035, 1.2
# Of the frame: what an outline may have missed, and the room left round the edit for a seam.
_FRINGE, _SEAM = 0.008, 0.02


@dataclass(frozen=True)
class Things:
    """Boxes before and after an edit."""

    before: Boxes = ()
    after: Boxes = ()

    def __add__(self, other: "Things") -> "Things":
        return Things(self.before + other.before, self.after + other.after)

    @property
    def both(self) -> Boxes:
        return self.before + self.after

    def parted(self) -> tuple["Things", "Things"]:
        """Those that stayed where they were, and the rest."""
        stayed = [b for b in self.both if _has_twin(b, self.before) and _has_twin(b, self.after)]
        return (
            Things(tuple(box for box in self.before if box in stayed)),
            Things(
                *(tuple(b for b in own if b not in stayed) for own in (self.before, self.after))
            ),
        )


def _has_twin(box: Box, others: Sequence[Box]) -> bool:
    return any(box.iou(other) > _MOSTLY for other in others)


def _sorted(
    claim: Claim, rearranges: bool, before: Mapping[str, Boxes], after: Mapping[str, Boxes]
) -> tuple[Things, dict[str, Things]]:
    """The edit's own things, and by name those to put back."""
    every = {
        name: Things(before.get(name, ()), after.get(name, ())) for name in {**before, **after}
    }
    subjects = [noun.key for noun in claim.nouns] or (list(every) if rearranges else [])
    is_unseen = claim.kind == "present" and not after.get(subjects[0])
    # A subject that can't be seen might lie within another's box.
    if (
        not subjects
        or is_unseen
        or not all(n.key in before and n.key in after for n in claim.nouns)
    ):
        return Things(), {}
    own, others = Things(), {name: each for name, each in every.items() if name not in subjects}
    for name in subjects:
        stayed, changed = every[name].parted() if rearranges else (Things(), every[name])
        own += changed
        others |= {name: stayed} if stayed.both else {}

    def is_taken(box: Box) -> bool:
        """It may be what was turned into the subject, or be the subject by another name."""
        return any(box.share_in(other) > _MOSTLY for other in own.both)

    return own, {
        n: t for n, t in others.items() if not t.before or not all(map(is_taken, t.before))
    }


def _shapes(things: Things, source: Detections, edited: Detections) -> list[Shape]:
    outlines = [*source.outlines(things.before), *edited.outlines(things.after)]
    return [own.shape if own.is_traced else Shape.of_box(own.box.grown(0.06)) for own in outlines]


def _changes(source: Window, edited: Tensor) -> Mask:
    return np.asarray(np.abs(averaged(source.shrunk(edited) - source.small, 5, 5)).max(-1))


def put_back(
    source: Detections, edited: Detections, claim: Claim, rearranges: bool
) -> tuple[Tensor, list[str]]:
    """The picture, and the names of the kinds of thing that are now wholly as they were."""
    own, others = _sorted(claim, rearranges, source.located, edited.located)
    names = [name for name in others if name not in (noun.key for noun in claim.nouns)]
    frame, spared = Window(source.picture, FRAME, _SIZE), sum(others.values(), Things())
    own_boxes = frame.mask(map(Shape.of_box, own.both)) > 0
    in_question = (frame.mask(map(Shape.of_box, spared.both)) > 0) & ~own_boxes
    if not (_changes(frame, edited.picture)[in_question] > 1e-4).any():
        return edited.picture, names
    is_small = own_boxes.mean() < _MOST_OF_AN_OBJECT
    picture = without_drift(source.picture, edited.picture) if is_small else edited.picture

    def apart(boxes: Boxes, are_grounds: bool) -> Boxes:
        return tuple(b for b in boxes if any(is_under(b, o) for o in own.both) == are_grounds)

    def covered(are_grounds: bool) -> Mask:
        things = Things(apart(spared.before, are_grounds), apart(spared.after, are_grounds))
        return np.asarray(frame.mask(_shapes(things, source, edited)) > 0.5)

    side, subject = max(frame.size), frame.mask(_shapes(own, source, edited)) > 0.5
    neighbours = (distance_from(covered(are_grounds=False)) <= _FRINGE * side) & ~subject
    near = frame.mask(Shape.of_box(box.grown(_CAST)) for box in own.both) > 0
    cast = (_changes(frame, picture) > _CHANGED) & near & ~neighbours
    edits_own = touching(cast | subject, own_boxes)
    kept = neighbours | (covered(are_grounds=True) & (distance_from(edits_own) > _SEAM * side))
    masks = (torch.from_numpy(mask).float()[None] for mask in (kept, edits_own))
    return paste_back(source.picture, picture, *masks), names
