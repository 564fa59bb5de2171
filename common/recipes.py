"""One place for a model to work on, and the table of how each kind of model is asked to do it.

The recipes follow those of Krita AI Diffusion, the Impact Pack and ComfyUI's own templates.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Literal

from .pixels.boxes import Box
from .pixels.shapes import Shape

# "fill" is for the place that a thing was moved from, and "settle" for where it was put down.
PatchJob = Literal["remove", "fill", "add", "settle", "recolour", "redraw", "change"]
# An editor that takes a reference picture, a plain checkpoint, or one with inpainting channels.
ModelKind = Literal["reference", "plain", "inpainting"]


@dataclass(frozen=True)
class Patch:
    # The strict mask, through which the result is taken back. Its soft edge is the seam.
    region: Shape
    model: Literal["painter", "editor"]
    job: PatchJob
    # What should be there, and what to do. Its recipe says which the model is told.
    description: str
    order: str
    # What the model must not repaint even where that would not be taken back, such as a face.
    keeps: tuple[Shape, ...] = ()
    # The thing that was put down, for "settle".
    pasted: Shape | None = None
    # Where that thing was taken from.
    origin: Box | None = None
    # The thing that is to go, for "remove" and "fill".
    erased: Shape | None = None
    # How often this job has been tried on this picture.
    retry: int = 0
    # The user's own, in place of the recipe's, and the pixels by which they have grown the region.
    strength: float | None = None
    growth: int = 0

    @property
    def changes_by_words(self) -> bool:
        """Whether its words are the change itself, and not only a guide for the model."""
        return self.job in ("change", "recolour")

    @property
    def request(self) -> Hashable:
        """What its model is asked for, wherever that is."""
        return self.model, self.job, self.description, self.order, self.strength

    @property
    def key(self) -> Hashable:
        """A cache key for all of it."""
        shapes = tuple(shape.key for shape in (self.region, *self.keeps, self.pasted) if shape)
        return shapes, self.request, self.retry


@dataclass(frozen=True)
class Recipe:
    # As KSampler's denoise. At 0 the draft is the result.
    strength: float = 1.0
    # What an editor is shown along with the order. With none, a painter gets the description.
    reference: Literal["source", "draft"] | None = None
    # The core of the wide mask. A silhouette brings an erased thing back, and leaves no shadow room.
    mask: Literal["outline", "hull", "box"] = "outline"
    # Whether an eraser, if there is one, fills the region first.
    erases: bool = False
    # How much of a pasted thing is repainted. The rest keeps its pixels.
    pasted: Literal["rim", "none"] = "rim"


def _erasing(*strengths: float) -> tuple[Recipe, ...]:
    return tuple(Recipe(strength, mask="hull", erases=True) for strength in strengths)


_FROM_SOURCE, _FROM_DRAFT = Recipe(reference="source"), Recipe(reference="draft")
# Retries go through a row in turn, so that none changes only the seed.
_RECIPES: dict[PatchJob, dict[ModelKind, tuple[Recipe, ...]]] = {
    "remove": {
        "reference": (Recipe(1, "source", "hull"), Recipe(1, "draft", "hull")),
        "plain": _erasing(0.7, 0.55, 0.4),
        "inpainting": _erasing(1, 0.7),
    },
    "fill": {
        "reference": (Recipe(1, "draft", "hull"), Recipe(0.6, mask="hull")),
        "plain": _erasing(0.7, 0.55, 0.4),
        "inpainting": _erasing(1, 0.7),
    },
    "add": {
        "reference": (Recipe(1, "source", "box"), Recipe(1, "draft", "box")),
        "plain": (Recipe(0.9, mask="box"), Recipe(0.7, mask="box"), Recipe(0.5, mask="box")),
        "inpainting": (Recipe(1, mask="box"), Recipe(0.8, mask="box")),
    },
    "settle": {
        "reference": (Recipe(1, "draft", "box"), Recipe(0.4)),
        "plain": (Recipe(0.45), Recipe(0.3)),
        "inpainting": (Recipe(1, pasted="none"), Recipe(0.6, pasted="none")),
    },
    "recolour": {
        "reference": (_FROM_SOURCE, _FROM_DRAFT),
        "plain": (Recipe(0.4), Recipe(0.6)),
        # It is shown the region greyed out, and would lose the shading.
        "inpainting": (Recipe(0), Recipe(0.5)),
    },
    # Shown a bad hand as its reference, an editor tends to copy it.
    "redraw": {
        "reference": (Recipe(0.5), _FROM_SOURCE),
        "plain": (Recipe(0.5), Recipe(0.65), Recipe(0.8)),
        "inpainting": (Recipe(0.5), Recipe(0.75), Recipe(1)),
    },
    "change": {
        "reference": (_FROM_SOURCE, Recipe(1, "source", "box")),
        "plain": (Recipe(0.9), Recipe(1), Recipe(0.75)),
        "inpainting": (Recipe(1), Recipe(0.8)),
    },
}


def recipe_for(patch: Patch, painter_kind: ModelKind) -> Recipe:
    """Returns how to ask the patch's model for it. An editor is always given an order."""
    recipes = _RECIPES[patch.job]["reference" if patch.model == "editor" else painter_kind]
    if patch.model == "editor":
        recipes = tuple(recipe for recipe in recipes if recipe.reference)
    recipe = recipes[patch.retry % len(recipes)]
    return recipe if patch.strength is None else replace(recipe, strength=patch.strength)


def words_for(patch: Patch, painter_kind: ModelKind) -> str:
    """Returns what the patch's model is told."""
    return patch.order if recipe_for(patch, painter_kind).reference else patch.description
