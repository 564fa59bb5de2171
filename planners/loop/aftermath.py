"""Looks at what a change did, the user's own too: did it happen, and is all else still there?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...common.instruction import Instruction, Scope
from ...common.pixels.boxes import Box
from ...common.pixels.filling import box_blur
from ...common.pixels.shapes import Mask, Shape
from ...common.pixels.windows import Window
from ...common.recipes import Patch
from ..checks.claims import Claim
from ..checks.steps import claim_of
from ..seeing.detections import Detections
from .history import Action

_WORKING_SIDE_PX = 96
# Repainting alone doesn't move a colour this far.
_MIN_COLOUR_CHANGE = 0.12
# A thing is as it was while less than this share of it has changed.
_MIN_CHANGED_SHARE = 0.25
# A part has been worked on once this share of it has.
_MIN_WORKED_SHARE = 0.005
_SAME_PLACE_IOU = 0.3
_SAME_BOX_IOU = 0.6
_MIN_INSIDE_SHARE = 0.7


def _differs(one: Tensor, other: Tensor, shape: Shape, by: float = _MIN_COLOUR_CHANGE) -> Mask:
    """Returns, for each pixel of the shape, whether the two pictures differ there."""
    first, second = (Window(picture, shape.bounds, _WORKING_SIDE_PX) for picture in (one, other))
    weights = first.mask([shape])
    difference = np.abs(box_blur(first.small - second.small, 3, 3)).max(-1)
    return np.asarray(difference[weights >= weights.max() / 2] > by)


def _kind(name: str) -> str:
    return name.rpartition(" ")[2]


@dataclass(frozen=True)
class Aftermath:
    """One edit, with the pictures before and after it."""

    action: Action
    # What its checks say, if it was for any.
    claims: Sequence[Claim]
    before: Detections
    after: Detections
    draft: Tensor | None

    def flaws(self, changes: Sequence[Box]) -> tuple[str, ...]:
        """Returns a sentence for each thing that went wrong. `changes` are where the pixels differ."""
        undone = filter(None, map(self._not_done, self.action.patches))
        return tuple(dict.fromkeys([*undone, *self._lost(), *self._lost_unnamed(changes)]))

    def _not_done(self, patch: Patch) -> str:
        """Returns how a patch shows that its job wasn't done, or nothing."""
        before, after = self.before.picture, self.after.picture
        order = Instruction.read(patch.order)
        if patch.pasted and self.draft is not None:
            is_gone = _differs(self.draft, after, patch.pasted).mean() > 2 * _MIN_CHANGED_SHARE
            is_gone |= self.action.is_ordered and not self._is_still_itself(patch)
            return "The thing did not stay as it was put." if is_gone else ""
        if not self.action.is_ordered:  # Its check has been asked again.
            return ""
        if patch.erased or order.verb == "remove":
            if self._is_still_there(patch, order):
                return "What was to go is still there."
            return "Something else was painted in its place." if self._was_replaced(patch) else ""
        changed_share = _differs(before, after, patch.region, _MIN_COLOUR_CHANGE / 3).mean()
        is_done = changed_share > _MIN_WORKED_SHARE or patch.job == "redraw"
        return "" if is_done else "Nothing changed there."

    def _was_replaced(self, patch: Patch) -> bool:
        """Returns whether the painter has put a thing of its own where ours was erased."""
        if not patch.erased or self.draft is None or patch.job != "remove":
            return False
        bounds, seen = patch.erased.bounds, self.after
        if _differs(self.draft, seen.picture, patch.erased).mean() < _MIN_CHANGED_SHARE:
            return False
        thing = seen.outline_at((bounds.x, bounds.y))
        return bool(
            thing
            and thing.box.share_in(bounds.grown(0.25)) > _MIN_INSIDE_SHARE
            and _is_at(thing.box, [bounds])
        )

    def _is_still_itself(self, patch: Patch) -> bool:
        """Returns whether a pasted thing is located as what it was, if it was located at all."""
        assert patch.origin
        assert patch.pasted
        names = [
            name for name, boxes in self.before.everything.items() if _is_at(patch.origin, boxes)
        ]
        return not names or any(self._has_kind_at(name, patch.pasted.bounds) for name in names)

    def _is_still_there(self, patch: Patch, order: Instruction) -> bool:
        shape, subject = patch.erased or patch.region, claim_of(order).subject
        names = [subject.name] if subject and patch.job != "fill" else []
        was, now = ({**seen.everything, **seen.find(names)} for seen in (self.before, self.after))
        if not patch.erased and names and was.get(names[0]):
            kinds = set(map(_kind, names))
            boxes = (box for name in now if _kind(name) in kinds for box in now[name])
            return any(box.share_in(shape.bounds) > _MIN_INSIDE_SHARE for box in boxes)
        kinds = {_kind(name) for name in was if _is_at(shape.bounds, was[name])}
        landed = [other.pasted.bounds for other in self.action.patches if other.pasted]
        # Another of its kind may overlap it, and was there before.
        earlier = [box for name in was if _kind(name) in kinds for box in was[name]]
        own = max(earlier, key=shape.bounds.iou, default=shape.bounds)
        others = [box for box in earlier if box.iou(own) <= _SAME_BOX_IOU]
        boxes = (box for name in now if _kind(name) in kinds for box in now[name])
        new = [b for b in boxes if not (_is_at(b, landed) or _is_at(b, others, _SAME_BOX_IOU))]
        is_seen = _is_at(shape.bounds, new)
        changed = _differs(self.before.picture, self.after.picture, shape)
        return is_seen or (patch.job != "fill" and not changed.mean() > _MIN_WORKED_SHARE)

    def _lost(self) -> Iterator[str]:
        """Yields a sentence for each kind of thing of which the locator has lost a bystander."""
        if not self.action.is_aimed and self.action.instruction.scope != Scope.OBJECT:
            return
        now = self.after.everything
        for name, boxes in self.before.everything.items():
            missing = (box for box in boxes if not _is_at(box, now.get(name, ())))
            if len(now.get(name, ())) < len(boxes) and any(
                self._has_changed(box) and not self._was_meant(name, box) for box in missing
            ):
                yield f"It lost the {name}."

    def _lost_unnamed(self, changes: Sequence[Box]) -> Iterator[str]:
        """Yields a sentence if an edit of the whole frame wiped out a thing that nobody has named."""
        nouns = [noun for claim in self.claims for noun in claim.nouns]
        is_located = bool(nouns) and all(noun.key in self.before.located for noun in nouns)
        if self.action.is_aimed or self.action.instruction.scope != Scope.OBJECT or not is_located:
            return
        groups = [*self.before.located.values(), *self.after.located.values()]
        known = [box for boxes in groups for box in boxes]
        for change in (c for c in changes if not any(map(c.intersection_area, known))):
            thing = self.before.outline_at((change.x, change.y))
            if thing and thing.box.iou(change) > 0.5:
                yield "It changed a thing that it wasn't about."

    def _has_changed(self, box: Box) -> bool:
        (thing,) = self.before.outlines([box])
        changed = _differs(self.before.picture, self.after.picture, thing.shape)
        return bool(changed.mean() > _MIN_CHANGED_SHARE)

    def _was_meant(self, name: str, box: Box) -> bool:
        """Returns whether the edit was about the thing of that name in that box."""
        action, nouns = self.action, [noun for claim in self.claims for noun in claim.nouns]
        subjects = [other for noun in nouns for other in self.before.boxes(noun)]
        if _is_at(box, subjects, _SAME_BOX_IOU):
            return True
        for patch in action.patches:
            bounds = (patch.erased or patch.region).bounds
            is_reworked = (
                patch.job in ("recolour", "redraw", "change") and box.iou(bounds) > _SAME_PLACE_IOU
            )
            is_erased = patch.erased and (
                box.share_in(bounds) > _MIN_INSIDE_SHARE or _is_at(box, [bounds], 0.45)
            )
            if is_erased or (
                is_reworked and (patch.job == "change" or self._has_kind_at(name, box))
            ):
                return True
        words = {word.removesuffix("s") for word in action.instruction.words}
        erases = any(patch.erased for patch in action.patches)
        is_named = _kind(name).removesuffix("s") in words and not erases
        return is_named and (action.instruction.verb != "change" or self._has_kind_at(name, box))

    def _has_kind_at(self, name: str, box: Box) -> bool:
        now = self.after.everything
        return any(_is_at(box, now[other]) for other in now if _kind(other) == _kind(name))


def _is_at(box: Box, others: Sequence[Box], iou: float = _SAME_PLACE_IOU) -> bool:
    return any(box.iou(other) > iou for other in others)
