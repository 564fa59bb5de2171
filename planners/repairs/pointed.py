"""Repairs that the user points at. They are made as asked, so nothing proposes them."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ...common.instruction import Instruction, Scope
from ...common.pixels.boxes import FRAME, Box
from ...common.pixels.shapes import Shape
from ...common.pixels.stitching import Patch
from ..checks.nouns import indefinite
from ..seeing.outlines import Outline
from .copy import copies, copying
from .drafting.collage import Paste, region_around
from .erase import erasing
from .move import moving
from .proposal import Situation, Work
from .words import described

# Enough to form a hand anew, and little enough that it stays where it is.
_REDRAW, _CHANGE = 0.65, 0.9
_ANYTHING = "a natural, well-formed detail"
_MOST_TARGETS = 16


class CannotError(Exception):
    """It can't be done as asked. The message says why."""


def _in_a_place(situation: Situation, work: Work | None) -> Work:
    """With no painter, the draft is the result."""
    if work is None:
        raise CannotError("it is protected, or there is no free ground for it")
    if situation.tools.takes_drafts or not work.draft:
        return work
    situation.notes.append("No painter is connected, so the draft is as it was cut and pasted.")
    return replace(work, patches=())


def _name(situation: Situation, thing: str) -> str:
    """With the looks that the prompt gives it, which a painter would otherwise choose anew."""
    nouns = (noun for check in situation.checks for noun in check.claim.nouns)
    known = next((noun for noun in nouns if noun.key == thing), None)
    name = described(known, situation.checks).one if known else thing
    return indefinite(name) if name else _ANYTHING


def remove(situation: Situation, outline: Outline, thing: str) -> Work:
    words = f"Remove the {thing or 'thing in the middle'}"
    return _in_a_place(situation, erasing(situation, [outline], words))


def copy(situation: Situation, outline: Outline, thing: str) -> Work:
    collage, words = (
        copies(situation.sight, [outline.box], [outline], 1),
        f"Copy the {thing or 'thing'}",
    )
    return _in_a_place(situation, copying(situation, collage, words, _name(situation, thing)))


def move(situation: Situation, outline: Outline, thing: str, across: float, down: float) -> Work:
    box = outline.box
    across, down = (
        min(max(across, -box.left), 1 - box.right),
        min(max(down, -box.top), 1 - box.bottom),
    )
    pasted, words = [Paste(outline, box.shifted(across, down))], f"Move the {thing or 'thing'}"
    return _in_a_place(situation, moving(situation, pasted, words, _name(situation, thing)))


def _region(situation: Situation, core: Shape) -> Shape:
    sight = situation.sight
    if not (free := core.without(filter(None, [sight.protected]))):
        raise CannotError("it is protected")
    return region_around(sight, free)


def _told(situation: Situation, core: Shape, words: str) -> Patch:
    """An editor is told them. To a painter they are what should be there."""
    if situation.tools.edits:
        return Patch(_region(situation, core), "editor", Instruction.of(words, Scope.OBJECT))
    return Patch(_region(situation, core), "painter", situation.styled(words), _CHANGE)


def redraw(situation: Situation, core: Shape, thing: str, words: str) -> Work:
    named = thing or "thing in the middle"
    if not situation.tools.takes_drafts:
        told = f"Draw the {named} again, so that it is well formed"
        return Work(told, (_told(situation, core, told),))
    description = situation.styled(words or _name(situation, thing))
    patch = Patch(_region(situation, core), "painter", description, _REDRAW)
    return Work(f"Draw the {thing or 'part'} again" + (f", as {words}" if words else ""), (patch,))


def change(situation: Situation, core: Shape, thing: str, words: str) -> Work:
    """A crop shows the thing's neighbours too, so "Make it red" is told which."""
    verb, _, rest = words.partition(" it ")
    if thing and rest and verb.isalpha() and situation.tools.edits:
        words = f"{verb} the {thing} {rest}"
    return Work(words, (_told(situation, core, words),))


def _parts(mask: Tensor) -> list[Shape]:
    """Each hand of a detector's mask gets a crop of its own."""
    from scipy import ndimage

    labels, count = ndimage.label(np.asarray(mask[0].cpu() > 0.5))
    if not 0 < count <= _MOST_TARGETS:
        raise CannotError(f"target has {count} separate parts, and needs from 1 to {_MOST_TARGETS}")
    whole, parts = Box(0, 0, *labels.shape[::-1]), []
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        bounds = Box(columns.start, rows.start, columns.stop, rows.stop).transformed(whole, FRAME)
        parts.append(Shape.of_mask(labels[rows, columns] == number, bounds))
    return list(filter(None, parts))


def in_target(situation: Situation, mask: Tensor, step: str) -> Work:
    parts = _parts(mask)
    # The mask may be of the hand, and the step "Remove the ring". Only an editor can tell.
    if Instruction.read(step).verb == "remove" and not situation.tools.edits:
        situation.notes.append(
            "A painter takes no sentences, so all that target covers was erased."
        )
        things = [Outline(part.bounds, part, is_traced=False) for part in parts]
        return _in_a_place(situation, erasing(situation, things, step))
    return Work(step, tuple(_told(situation, part, step) for part in parts))
