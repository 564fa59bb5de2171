"""The user's own adjustments: to what they have selected, and to a repair that is nearly right."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from ...common.instruction import Instruction
from ...common.pixels.boxes import enclosing_box
from ...common.pixels.filling import distance_from, feathered
from ...common.pixels.windows import Window
from ...common.recipes import Patch
from ..seeing.detections import Detections
from ..seeing.outlines import Outline
from .pointed import CannotRepairError

Point = tuple[float, float]
_WORKING_SIDE_PX = 512


def corrected(
    detections: Detections, thing: Outline, plus: Sequence[Point], minus: Sequence[Point]
) -> Outline:
    """Returns the outline with the parts at some points added, and those at others taken away."""
    if not (plus or minus):
        return thing
    found = [detections.outline_at(point) for point in (*plus, *minus)]
    if None in found:
        raise CannotRepairError("nothing could be outlined at one of its points")
    parts = [part.shape for part in found if part]
    added, taken = [thing.shape, *parts[: len(plus)]], parts[len(plus) :]
    window = Window(
        detections.picture, enclosing_box(part.bounds for part in added), _WORKING_SIDE_PX
    )
    if not (shape := window.shape(window.mask(added) * (window.mask(taken) == 0))):
        raise CannotRepairError("nothing is left of the selection")
    return Outline(shape.bounds, shape, thing.is_traced)


def adjusted(
    patch: Patch, picture: Tensor, words: str, strength: float | None, growth: int | None
) -> Patch:
    """Returns the patch with those of the user's settings that are given. `growth` is in pixels."""
    if words:
        order = Instruction.of(words, Instruction.read(patch.order).scope)
        patch = replace(patch, description=words, order=order)
    if strength is not None:
        patch = replace(patch, strength=strength)
    if growth is None or growth == patch.growth:
        return patch
    more, shorter_side = growth - patch.growth, min(picture.shape[1:3])
    window = Window(
        picture, patch.region.bounds.grown(0, (abs(more) + 4) / shorter_side), _WORKING_SIDE_PX
    )
    inside, reach = window.mask([patch.region]) > 0.5, more * window.size[0] / window.full_size[0]
    inside = distance_from(inside) <= reach if more > 0 else distance_from(~inside) > -reach
    if not (region := window.shape(feathered(inside, 1) * (window.mask(patch.keeps) == 0))):
        raise CannotRepairError("nothing is left of its mask")
    return replace(patch, region=region, growth=growth)
