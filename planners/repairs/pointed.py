"""Repairs that the user points at. They are made as asked, or refused with the reason."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ...common.instruction import Instruction, Scope
from ...common.pixels.boxes import FRAME, Box
from ...common.pixels.filling import distance_from
from ...common.pixels.shapes import Shape
from ...common.recipes import Patch, PatchJob
from ..checks.nouns import indefinite
from ..checks.steps import claim_of
from ..seeing.naming import name_of
from ..seeing.neighbours import hidden_share, with_held
from ..seeing.outlines import Outline
from .copy import MIN_COMPLETENESS, collage_of_copies, copy_work
from .crop import Model, recolour_work
from .drafting import regions
from .drafting.collage import Paste
from .drafting.colours import colour_named
from .erase import erase_work
from .move import move_work
from .proposal import Situation, Work

_UNNAMED = "thing in the middle"
_DEFAULT_DESCRIPTION = "a natural, well-formed detail"
_PRONOUNS = frozenset("it this that these those them everything thing object one".split())
_MAX_TARGET_PARTS = 16
# Parts of a mask that are closer than this share of its side are one.
_PART_GAP_SHARE = 0.006
# A part with less than this share of the largest part's pixels is a stray.
_MAX_STRAY_SHARE = 0.01
# Another thing that fills less of a dragged box than this is only caught in it.
_MAX_CAUGHT_SHARE = 0.35


class CannotRepairError(Exception):
    """The repair can't be made as asked. The message says why."""


def remove(situation: Situation, outline: Outline, thing: str) -> Work:
    """Returns the work that erases the outlined thing."""
    name = thing or _name(situation, outline) or _UNNAMED
    return _runnable(situation, erase_work(situation, [outline], f"Remove the {name}", name))


def copy(situation: Situation, outline: Outline, thing: str) -> Work:
    """Returns the work that puts a copy of the outlined thing on free ground."""
    _require_whole(situation, outline, moved_by=(1, 1))
    name, original = thing or _name(situation, outline), with_held(situation.sight, outline)
    collage = collage_of_copies(situation.sight, [outline.box], [original], 1)
    return _runnable(situation, copy_work(situation, collage, f"Copy the {name or 'thing'}", name))


def move(situation: Situation, outline: Outline, thing: str, across: float, down: float) -> Work:
    """Returns the work that shifts the thing by those shares of the frame, stopping at its edge."""
    box, name = outline.box, thing or _name(situation, outline)
    across = min(max(across, -box.left), 1 - box.right)
    down = min(max(down, -box.top), 1 - box.bottom)
    _require_whole(situation, outline, moved_by=(across, down))
    # By whole pixels, so that it is not resampled.
    _, height, width, _ = situation.sight.picture.shape
    to = box.shifted(int(across * width) / width, int(down * height) / height)
    pastes = {Paste(with_held(situation.sight, outline), to): name}
    return _runnable(situation, move_work(situation, pastes, f"Move the {name or 'thing'}"))


def redraw(situation: Situation, part: Outline, thing: str, words: str) -> Work:
    """Returns the work that draws the part again, as `words` describe it if there are any."""
    name = thing or ("" if words else _name(situation, part))
    described = words or (situation.describe(name) if name else _DEFAULT_DESCRIPTION)
    order = f"Draw the {name or _UNNAMED} again, so that it is well formed"
    order += f": {words}" if words else ""
    caught = () if thing else _caught_things(situation, part, words)
    patch = _patch(situation, part, "redraw", described, order, caught)
    patch = replace(patch, model="painter" if situation.tools.takes_drafts else "editor")
    return Work(f"Draw the {name or 'part'} again" + (f", as {words}" if words else ""), (patch,))


def change(situation: Situation, part: Outline, thing: str, words: str) -> Work:
    """Returns the work that changes the part as `words` say, which may be an order or a description."""
    instruction, tools = Instruction.read(words), situation.tools
    is_about_it = bool(instruction.subject) and instruction.subject[-1] in _PRONOUNS
    name = thing or (_name(situation, part) if is_about_it else "")
    # A crop shows the thing's neighbours too, so an editor is told which one "it" is.
    verb, has_it, rest = f"{words} ".partition(" it ")
    order = f"{verb} the {name} {rest}".strip() if name and is_about_it and has_it else words
    takes_orders = tools.has_editor or tools.painter_kind == "reference"
    if instruction.verb == "remove" and not takes_orders:
        return _erase_named(situation, part, instruction, name)
    subject = name if is_about_it else " ".join(instruction.bare_subject)
    description = words if takes_orders else _outcome(instruction, subject)
    colour = colour_named(" ".join(instruction.outcome))
    if colour and part.is_traced and subject == name:
        model: Model = "editor" if tools.has_editor else "painter"
        texts = situation.styled(description), Instruction.of(order, Scope.OBJECT)
        return _runnable(situation, recolour_work(situation, [part], colour, model, *texts))
    return Work(order, (_patch(situation, part, "change", description, order),))


def in_target(situation: Situation, mask: Tensor, step: str) -> Work:
    """Returns the work that carries out the step inside each part of the mask."""
    parts = (Outline(shape.bounds, shape, is_traced=False) for shape in _connected_parts(mask))
    works = [change(situation, part, "", step) for part in parts]

    def draw(canvas: Tensor) -> None:
        for work in works:
            assert work.draft
            work.draft(canvas)

    patches = tuple(patch for work in works for patch in work.patches)
    return Work(step, patches, draw if all(work.draft for work in works) else None)


def _name(situation: Situation, outline: Outline) -> str:
    return name_of(situation.sight, situation.mllm, outline.box)


def _runnable(situation: Situation, work: Work | None) -> Work:
    """Returns the work, as its draft alone if there is no painter. Raises if there is no work."""
    if work is None:
        raise CannotRepairError("it is protected, or there is no free ground for it")
    if situation.tools.takes_drafts or not (work.draft and work.patches):
        return work
    situation.notes.append("No painter is connected, so the draft is as it was cut and pasted.")
    return replace(work, patches=())


def _require_whole(situation: Situation, outline: Outline, moved_by: tuple[float, float]) -> None:
    """Raises if a part of the thing that the picture doesn't show would be missed in its new place."""
    for axis in outline.cut_axes:
        if abs(moved_by[axis]) > 0.01:
            raise CannotRepairError("the frame cuts it off, so only a part of it would be there")
    if outline.is_traced and 1 - hidden_share(situation.sight, outline) < MIN_COMPLETENESS:
        raise CannotRepairError("other things hide too much of it")


def _caught_things(situation: Situation, part: Outline, words: str) -> tuple[Shape, ...]:
    """Returns the small things in a dragged box that its words are not about."""
    boxes = [
        box
        for name, boxes in situation.sight.everything.items()
        for box in boxes
        if words and name not in words.lower()
        if box.share_in(part.box) > 0.5 and box.area < _MAX_CAUGHT_SHARE * part.box.area
    ]
    return tuple(thing.shape for thing in situation.sight.outlines(boxes) if thing.is_traced)


def _patch(
    situation: Situation,
    part: Outline,
    job: PatchJob,
    description: str,
    order: str,
    spared: tuple[Shape, ...] = (),
) -> Patch:
    """Returns a patch on the user's own mask as it is, or on the box of a thing that they clicked."""
    detections = situation.sight
    region = Shape.of_box(part.box.grown(0.05)) if part.is_traced else part.shape
    keeps = (*regions.details_to_keep(detections, part.shape), *spared)
    if not (rest := region.without(keeps)):
        raise CannotRepairError("it is protected")
    model: Model = "editor" if situation.tools.has_editor else "painter"
    order = Instruction.of(order, Scope.OBJECT)
    return Patch(rest, model, job, situation.styled(description), order, keeps)


def _outcome(instruction: Instruction, subject: str) -> str:
    """Returns what should be there once the instruction is carried out, for a painter."""
    outcome = " ".join(instruction.outcome)
    if not instruction.is_order:
        return str(instruction)
    if instruction.verb == "add" and subject:
        return " ".join(instruction.words[1:])
    if outcome and instruction.outcome[0] in ("a", "an"):
        return outcome
    if not outcome:
        raise CannotRepairError("a painter takes no orders. Describe what should be there instead")
    noun = subject or "object"
    return indefinite(f"{outcome} {noun}") if len(instruction.outcome) < 3 else f"{noun}, {outcome}"


def _erase_named(situation: Situation, part: Outline, order: Instruction, name: str) -> Work:
    """Returns the work that erases what the order names: the part, or a thing within it."""
    detections, subject = situation.sight, claim_of(order).subject
    if not subject:
        raise CannotRepairError('a painter can\'t tell what is to go. Say "Remove it", in English')
    things = [part]
    if order.subject[-1] not in _PRONOUNS:
        name, found = subject.name, detections.find([subject.name]).get(subject.name, ())
        inside = [box for box in found if box.share_in(part.box) > 0.5 or part.box.iou(box) > 0.3]
        is_all_of_it = any(part.box.iou(box) > 0.5 for box in inside)
        if inside and not is_all_of_it:
            things = detections.outlines(inside)
        elif not inside and name not in _name(situation, part):
            raise CannotRepairError(f'no {name} was found there. To erase it all, say "Remove it"')
    return _runnable(situation, erase_work(situation, things, order, name or _UNNAMED))


def _connected_parts(mask: Tensor) -> list[Shape]:
    """Returns the mask's separate parts without its strays, so that each hand gets its own crop."""
    from scipy import ndimage

    if not (weights := mask[0].float().cpu().numpy()).any():
        raise CannotRepairError("target is empty")
    near = distance_from(weights > 0) <= max(1.5, _PART_GAP_SHARE * max(weights.shape) / 2)
    labels, _ = ndimage.label(near)
    sizes = np.bincount(labels.ravel(), weights.ravel())[1:]
    places, frame, parts = ndimage.find_objects(labels), Box(0, 0, *labels.shape[::-1]), []
    if len(kept := np.flatnonzero(sizes >= _MAX_STRAY_SHARE * sizes.max())) > _MAX_TARGET_PARTS:
        raise CannotRepairError(
            f"target has {len(kept)} separate parts, and the limit is {_MAX_TARGET_PARTS}"
        )
    for index in kept:
        rows, columns = place = places[index]
        bounds = Box(columns.start, rows.start, columns.stop, rows.stop).transformed(frame, FRAME)
        parts.append(Shape.of_mask(weights[place] * (labels[place] == index + 1), bounds))
    return list(filter(None, parts))
