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
from .copy import collage_of_copies, copy_work
from .drafting.collage import Paste, region_around
from .erase import erase_work
from .move import move_work
from .proposal import Situation, Work
from .words import with_wanted_looks

# Enough to form a hand anew, and little enough that it stays where it is.
_REDRAW_STRENGTH = 0.65
_CHANGE_STRENGTH = 0.9
_DEFAULT_DESCRIPTION = "a natural, well-formed detail"
_MAX_TARGET_PARTS = 16


class CannotRepairError(Exception):
    """The repair can't be made as asked. The message says why."""


def _runnable(situation: Situation, work: Work | None) -> Work:
    """Returns the work, as its draft alone if there is no painter. Raises CannotError for None."""
    if work is None:
        raise CannotRepairError("it is protected, or there is no free ground for it")
    if situation.tools.takes_drafts or not work.draft:
        return work
    situation.notes.append("No painter is connected, so the draft is as it was cut and pasted.")
    return replace(work, patches=())


def _describe(situation: Situation, thing: str) -> str:
    """Returns a phrase for the thing, with the attributes that the prompt gives it.

    A painter would otherwise choose them anew.
    """
    nouns = (noun for check in situation.checks for noun in check.claim.nouns)
    prompt_noun = next((noun for noun in nouns if noun.key == thing), None)
    name = with_wanted_looks(prompt_noun, situation.checks).one if prompt_noun else thing
    return indefinite(name) if name else _DEFAULT_DESCRIPTION


def remove(situation: Situation, outline: Outline, thing: str) -> Work:
    """Returns the work that erases the outlined thing."""
    words = f"Remove the {thing or 'thing in the middle'}"
    return _runnable(situation, erase_work(situation, [outline], words))


def copy(situation: Situation, outline: Outline, thing: str) -> Work:
    """Returns the work that puts a copy of the outlined thing on free ground."""
    collage = collage_of_copies(situation.sight, [outline.box], [outline], 1)
    words = f"Copy the {thing or 'thing'}"
    return _runnable(situation, copy_work(situation, collage, words, _describe(situation, thing)))


def move(situation: Situation, outline: Outline, thing: str, across: float, down: float) -> Work:
    """Returns the work that shifts the thing by those shares of the frame, stopping at its edge."""
    box = outline.box
    across = min(max(across, -box.left), 1 - box.right)
    down = min(max(down, -box.top), 1 - box.bottom)
    pastes = [Paste(outline, box.shifted(across, down))]
    words = f"Move the {thing or 'thing'}"
    return _runnable(situation, move_work(situation, pastes, words, _describe(situation, thing)))


def _region(situation: Situation, core: Shape) -> Shape:
    """Returns the region to work on around the core. Raises CannotError if it is all protected."""
    detections = situation.sight
    if not (unprotected := core.without(filter(None, [detections.protected]))):
        raise CannotRepairError("it is protected")
    return region_around(detections, unprotected)


def _patch_for(situation: Situation, core: Shape, words: str) -> Patch:
    """Returns a patch with the words as an editor's instruction, or a painter's description."""
    if situation.tools.has_editor:
        return Patch(_region(situation, core), "editor", Instruction.of(words, Scope.OBJECT))
    return Patch(_region(situation, core), "painter", situation.styled(words), _CHANGE_STRENGTH)


def redraw(situation: Situation, core: Shape, thing: str, words: str) -> Work:
    """Returns the work that draws the part again, as `words` describe it if a painter does it."""
    name = thing or "thing in the middle"
    if not situation.tools.takes_drafts:
        instruction = f"Draw the {name} again, so that it is well formed"
        return Work(instruction, (_patch_for(situation, core, instruction),))
    description = situation.styled(words or _describe(situation, thing))
    patch = Patch(_region(situation, core), "painter", description, _REDRAW_STRENGTH)
    return Work(f"Draw the {thing or 'part'} again" + (f", as {words}" if words else ""), (patch,))


def change(situation: Situation, core: Shape, thing: str, words: str) -> Work:
    """Returns the work that changes the part as `words` say.

    A crop shows the thing's neighbours too, so the "it" of "Make it red" is replaced by its name.
    """
    verb, _, rest = words.partition(" it ")
    if thing and rest and verb.isalpha() and situation.tools.has_editor:
        words = f"{verb} the {thing} {rest}"
    return Work(words, (_patch_for(situation, core, words),))


def _connected_parts(mask: Tensor) -> list[Shape]:
    """Returns the mask's connected parts, so that each detected hand gets its own crop."""
    from scipy import ndimage

    labels, count = ndimage.label(np.asarray(mask[0].cpu() > 0.5))
    if not 0 < count <= _MAX_TARGET_PARTS:
        raise CannotRepairError(
            f"target has {count} separate parts, and needs from 1 to {_MAX_TARGET_PARTS}"
        )
    mask_box, parts = Box(0, 0, *labels.shape[::-1]), []
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        bounds = Box(columns.start, rows.start, columns.stop, rows.stop).transformed(
            mask_box, FRAME
        )
        parts.append(Shape.of_mask(labels[rows, columns] == number, bounds))
    return list(filter(None, parts))


def in_target(situation: Situation, mask: Tensor, step: str) -> Work:
    """Returns the work that carries out the step inside each part of the mask."""
    parts = _connected_parts(mask)
    # The mask may be of the hand, and the step "Remove the ring". Only an editor can tell.
    if Instruction.read(step).verb == "remove" and not situation.tools.has_editor:
        situation.notes.append(
            "A painter takes no sentences, so all that target covers was erased."
        )
        things = [Outline(part.bounds, part, is_traced=False) for part in parts]
        return _runnable(situation, erase_work(situation, things, step))
    return Work(step, tuple(_patch_for(situation, part, step) for part in parts))
