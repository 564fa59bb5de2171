"""After an edit of the whole frame, gives the things that it was not about their own pixels again."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...common.pixels.boxes import FRAME, Box, Boxes
from ...common.pixels.filling import box_blur, components_touching, distance_from
from ...common.pixels.seams import paste_back, without_drift
from ...common.pixels.shapes import Mask, Shape
from ...common.pixels.windows import Window
from ..checks.claims import Claim
from ..seeing.detections import Detections, is_under

_WORKING_SIDE_PX = 512
# The change to a larger subject, such as the sky, would be taken for drift.
_MAX_OBJECT_FRAME_SHARE = 0.35
_MIN_OVERLAP_SHARE = 0.6
# A shadow or a reflection changes a colour by this much, within this many box sizes of its thing.
_MIN_SHADOW_CHANGE = 0.035
_SHADOW_REACH_BOXES = 1.2
# What an outline may have missed.
_FRINGE_FRAME_SHARE = 0.008
_SEAM_FRAME_SHARE = 0.02


@dataclass(frozen=True)
class _BoxPairs:
    """Boxes before and after an edit."""

    before: Boxes = ()
    after: Boxes = ()

    def __add__(self, other: "_BoxPairs") -> "_BoxPairs":
        return _BoxPairs(self.before + other.before, self.after + other.after)

    @property
    def both(self) -> Boxes:
        return self.before + self.after

    def split_by_motion(self) -> tuple["_BoxPairs", "_BoxPairs"]:
        """Returns the boxes that stayed where they were, and those that came, went or moved."""

        def has_stayed(box: Box) -> bool:
            sides = self.before, self.after
            return all(any(box.iou(other) > _MIN_OVERLAP_SHARE for other in side) for side in sides)

        before = tuple(box for box in self.before if not has_stayed(box))
        after = tuple(box for box in self.after if not has_stayed(box))
        return _BoxPairs(tuple(filter(has_stayed, self.before))), _BoxPairs(before, after)


def restore_bystanders(
    source: Detections, edited: Detections, claim: Claim, rearranges: bool
) -> tuple[Tensor, list[str]]:
    """Returns the picture, and the names of the kinds of thing that are now wholly as they were."""
    subjects, bystanders = _split_subjects(claim, rearranges, source.located, edited.located)
    names = [name for name in bystanders if name not in (noun.key for noun in claim.nouns)]
    frame = Window(source.picture, FRAME, _WORKING_SIDE_PX)
    spared = sum(bystanders.values(), _BoxPairs())
    in_subject_boxes = frame.mask(map(Shape.of_box, subjects.both)) > 0
    in_spared_boxes = (frame.mask(map(Shape.of_box, spared.both)) > 0) & ~in_subject_boxes
    if not (_colour_change(frame, edited.picture)[in_spared_boxes] > 1e-4).any():
        return edited.picture, names
    is_small = in_subject_boxes.mean() < _MAX_OBJECT_FRAME_SHARE
    picture = without_drift(source.picture, edited.picture) if is_small else edited.picture

    def mask_of(boxes: _BoxPairs) -> Mask:
        outlines = [*source.outlines(boxes.before), *edited.outlines(boxes.after)]
        shapes = (o.shape if o.is_traced else Shape.of_box(o.box.grown(0.06)) for o in outlines)
        return np.asarray(frame.mask(shapes) > 0.5)

    def spared_mask(are_grounds: bool) -> Mask:
        """Returns the spared things that a subject stands on, or else the others."""

        def is_wanted(box: Box) -> bool:
            return any(is_under(box, subject) for subject in subjects.both) == are_grounds

        sides = (tuple(filter(is_wanted, side)) for side in (spared.before, spared.after))
        return mask_of(_BoxPairs(*sides))

    side, subject = max(frame.size), mask_of(subjects)
    neighbours = (distance_from(spared_mask(False)) <= _FRINGE_FRAME_SHARE * side) & ~subject
    near = frame.mask(Shape.of_box(box.grown(_SHADOW_REACH_BOXES)) for box in subjects.both) > 0
    shadows = (_colour_change(frame, picture) > _MIN_SHADOW_CHANGE) & near & ~neighbours
    edit = components_touching(shadows | subject, in_subject_boxes)
    ground = spared_mask(True) & (distance_from(edit) > _SEAM_FRAME_SHARE * side)
    masks = (torch.from_numpy(mask).float()[None] for mask in (neighbours | ground, edit))
    return paste_back(source.picture, picture, *masks), names


def _split_subjects(
    claim: Claim, rearranges: bool, before: Mapping[str, Boxes], after: Mapping[str, Boxes]
) -> tuple[_BoxPairs, dict[str, _BoxPairs]]:
    """Returns the boxes of what the edit was about, and by name those of the things to restore."""
    names = {**before, **after}
    boxes = {name: _BoxPairs(before.get(name, ()), after.get(name, ())) for name in names}
    keys = [noun.key for noun in claim.nouns] or (list(boxes) if rearranges else [])
    # A subject that can't be seen might lie within another's box.
    is_unseen = claim.kind == "present" and not after.get(keys[0])
    is_located = all(noun.key in before and noun.key in after for noun in claim.nouns)
    if not keys or is_unseen or not is_located:
        return _BoxPairs(), {}
    subjects, others = _BoxPairs(), {name: boxes[name] for name in boxes if name not in keys}
    for key in keys:
        stayed, changed = boxes[key].split_by_motion() if rearranges else (_BoxPairs(), boxes[key])
        subjects += changed
        others |= {key: stayed} if stayed.both else {}

    def is_subject(pairs: _BoxPairs) -> bool:
        """Returns whether it was turned into the subject, or is the subject by another name."""
        shares = (max(map(box.share_in, subjects.both), default=0) for box in pairs.before)
        return min(shares, default=0) > _MIN_OVERLAP_SHARE

    return subjects, {name: pairs for name, pairs in others.items() if not is_subject(pairs)}


def _colour_change(source: Window, edited: Tensor) -> Mask:
    return np.asarray(np.abs(box_blur(source.shrunk(edited) - source.small, 5, 5)).max(-1))
