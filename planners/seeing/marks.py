"""The outlines that the user has struck out or added. Their word outranks any witness."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...common.pixels.boxes import Box, Boxes

_SAME_PLACE = 0.6


@dataclass(frozen=True)
class Mark:
    name: str
    box: Box
    is_there: bool
    # False once it has been handed down to an edit, which the user has not seen.
    is_own: bool = True

    def covers(self, box: Box) -> bool:
        return self.box.iou(box) > _SAME_PLACE


def with_marks(located: Mapping[str, Boxes], marks: Sequence[Mark]) -> dict[str, Boxes]:
    known = dict(located)
    for mark in marks:
        others = tuple(box for box in known.get(mark.name, ()) if not mark.covers(box))
        known[mark.name] = (*others, mark.box) if mark.is_there else others
    return known


def handed_down(marks: Sequence[Mark], changed: Iterable[Box]) -> tuple[Mark, ...]:
    """Those on parts that an edit has left alone."""
    places = list(changed)
    standing = (own for own in marks if all(own.box.share_in(box) < _SAME_PLACE for box in places))
    return tuple(replace(own, is_own=False) for own in standing)
