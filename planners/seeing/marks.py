"""The outlines that the user has struck out or added. Their word outranks any witness."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...common.pixels.boxes import Box, Boxes

_SAME_PLACE_OVERLAP = 0.6


@dataclass(frozen=True)
class Mark:
    """The user's word that a named thing is, or is not, in a box."""

    name: str
    box: Box
    is_there: bool
    # False once it has been handed down to an edit, which the user has not seen.
    is_first_hand: bool = True

    def covers(self, box: Box) -> bool:
        return self.box.iou(box) > _SAME_PLACE_OVERLAP


def with_marks(located: Mapping[str, Boxes], marks: Sequence[Mark]) -> dict[str, Boxes]:
    """Returns `located` with the struck-out boxes removed and the user's own boxes added."""
    boxes_by_name = dict(located)
    for mark in marks:
        others = tuple(box for box in boxes_by_name.get(mark.name, ()) if not mark.covers(box))
        boxes_by_name[mark.name] = (*others, mark.box) if mark.is_there else others
    return boxes_by_name


def inherited_marks(marks: Sequence[Mark], changed: Iterable[Box]) -> tuple[Mark, ...]:
    """Returns the marks that an edited picture inherits: those on parts the edit left alone."""
    changed_boxes = list(changed)
    untouched = (
        mark
        for mark in marks
        if all(mark.box.share_in(box) < _SAME_PLACE_OVERLAP for box in changed_boxes)
    )
    return tuple(replace(mark, is_first_hand=False) for mark in untouched)
