"""The Editor and Painter protocols, their settings, and running an editor on images of any size."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from ..common.instruction import Instruction
from ..common.job import Job
from ..common.pixels.alpha import on_plain_ground, with_alpha_of
from ..common.pixels.compositing import blend
from ..common.pixels.pictures import is_finite, join_batches, masks_for, resize, rgb
from ..common.recipes import ModelKind
from .unchanged import keep_unchanged

MAX_INSTRUCTION_CHARS = 20_000
# Timesteps evenly spaced from the last down to 0, which no stock scheduler gives.
EVEN_TIMESTEPS = "even_timesteps"
# A picture's area or aspect ratio changes by at most this share to reach a trained size.
_MAX_STRETCH_SHARE = 0.09


@dataclass(frozen=True)
class Settings:
    """How an editor or painter samples, and the sizes of picture that it works at."""

    steps: int
    text_guidance: float = 7.5
    image_guidance: float = 1.5
    sampler: str = "euler_ancestral"
    scheduler: str = "normal"
    resolution: int = 512
    # True for a network whose position embeddings were learned on one square grid.
    square: bool = False
    # Both sides of the working size are multiples of this.
    multiple: int = 8
    # The rows and columns that it was trained on, at the usual resolution, if it has such a list.
    sizes: tuple[tuple[int, int], ...] = ()
    # How many times narrower than the picture a crop may be. At 1 it is shown only whole pictures.
    zoom: float = 16

    def overridden(self, **values: float | str) -> "Settings":
        """Returns a copy with these values. A zero or an empty string leaves a setting as it is."""
        changes = {name: value for name, value in values.items() if value}
        return replace(self, **changes)  # type: ignore[arg-type]

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        """Returns the rows and columns with the picture's proportions and the editor's area."""
        if self.sizes:
            rows, columns = min(
                self.sizes, key=lambda size: abs(size[1] / size[0] - width / height)
            )
            is_near = partial(math.isclose, rel_tol=_MAX_STRETCH_SHARE)
            has_trained_area = is_near(rows * columns, self.resolution**2)
            if has_trained_area and is_near(rows / columns, height / width):
                return rows, columns
        stretch = 1.0 if self.square else math.sqrt(min(max(height / width, 1 / 8), 8))
        units = self.resolution / self.multiple
        rows, columns = max(1, round(units * stretch)), max(1, round(units / stretch))
        return rows * self.multiple, columns * self.multiple


# The settings with which the GraPE paper runs each editor.
PUBLISHED_SETTINGS = {
    "PixEdit": Settings(14, 4.5, 1.5, "dpmpp_2m", EVEN_TIMESTEPS, square=True, multiple=16),
    "AURORA": Settings(50),
    "InstructPix2Pix": Settings(100),
}


def published_settings(name: str) -> Settings:
    """Returns the paper's settings for the InstructPix2Pix-style model with this name.

    AURORA, MagicBrush and InstructPix2Pix share a layout, so only the name tells them apart.
    """
    return PUBLISHED_SETTINGS["AURORA" if "aurora" in name.lower() else "InstructPix2Pix"]


@runtime_checkable
class Editor(Protocol):
    """A model that changes a picture as an instruction says."""

    @property
    def settings(self) -> Settings: ...

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        """Yields the edit of each image in turn: an RGB batch of one, at the working size."""


@runtime_checkable
class Painter(Protocol):
    """A model that repaints a masked area from a description.

    Its mask is soft, and wider than what is taken back. It may have a `kind` (see `ModelKind`) and an
    `eraser`. One with `keeps_drafts` set only hands drafts back, and one with `only_marks` set shows
    where it may paint. Neither needs `settings`, and a marker's work is not undone.
    """

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        """Returns the repainted image: an RGB batch of one, at the working size of `settings`."""


@runtime_checkable
class MaskedEditor(Protocol):
    """An editor that can also work inside a mask. A painter of the kind "reference" is one."""

    def edit_masked(
        self,
        image: Tensor,
        mask: Tensor,
        reference: Tensor,
        instruction: str,
        strength: float,
        seed: int,
        job: Job,
    ) -> Tensor:
        """Returns the image with its mask sampled anew, as an edit of the reference."""


def kind_of(painter: object) -> ModelKind:
    return getattr(painter, "kind", "plain")


def max_zoom(model: Any) -> float:
    """Returns the `Settings.zoom` for a MODEL.

    A model that can draw its objects at only one size says so in its options.
    """
    return float(model.model_options.get("max_zoom", Settings.zoom))


def can_paint(editor: object) -> bool:
    return isinstance(editor, Painter) and bool(getattr(editor, "can_paint", True))


def without_references(model: Any) -> Any:
    """Returns the model without its reference pictures, for painting bare background.

    A reference picture would put its character where a thing has just been erased.
    """
    return getattr(model, "without_references", model)


def keeps_drafts(painter: object) -> bool:
    """Returns whether the painter hands drafts back unchanged."""
    return bool(getattr(painter, "keeps_drafts", False))


def only_marks(painter: object) -> bool:
    return bool(getattr(painter, "only_marks", False))


def require_picture(picture: Tensor, role: str, size: Sequence[int]) -> Tensor:
    """Returns a model's work on a picture of that size, or raises a ValueError that blames `role`."""
    if not isinstance(picture, Tensor) or picture.ndim != 4:
        raise ValueError(f"The {role} gave a {type(picture).__name__} that is no picture.")
    if any(2 * got < wanted for got, wanted in zip(picture.shape[1:3], size, strict=True)):
        (rows, columns), (height, width) = picture.shape[1:3], size
        raise ValueError(f"The {role} gave {columns}×{rows} px, for a picture of {width}×{height}.")
    if not is_finite(picture):
        raise ValueError(f"The {role} gave NaN values. Run it, or its VAE, in a higher precision.")
    return picture


def prefetch_texts(editor: object, instructions: Sequence[str], prompts: Sequence[str]) -> None:
    """Tells an editor that can prefetch which texts it may be given next, the likeliest first."""
    if hasattr(editor, "prefetch_texts"):
        editor.prefetch_texts([instruction.strip() for instruction in instructions], prompts)


def can_draw(editor: object) -> bool:
    """Returns whether the editor has a working `draw(prompt, seed, height, width, job)`."""
    return bool(getattr(editor, "can_draw", False))


class FirstStage(NamedTuple):
    """Another prompt, from which the first steps of a new picture are sampled."""

    prompt: str
    # Builds a guider from the model, the encoded `prompt`, the positive, negative, cfg and steps.
    guider: Callable[[Any, Any, Any, Any, float, int], Any]


def can_draw_in_stages(editor: object) -> bool:
    """Returns whether the editor's `draw` accepts a `FirstStage` as its `opening`."""
    return can_draw(editor) and bool(getattr(editor, "takes_opening", False))


def draw_image(
    editor: Any,
    prompt: str,
    seed: int,
    height: int,
    width: int,
    job: Job,
    opening: FirstStage | None = None,
) -> Tensor:
    """Returns a new picture with these proportions, at the editor's working size."""
    size = editor.settings.working_size(height, width)
    optional_arguments = [opening] if opening else []
    drawn: Tensor = editor.draw(prompt, seed, *size, job, *optional_arguments)
    return drawn


def edit_images(
    editor: Editor,
    images: Tensor,
    instruction: str,
    seed: int,
    settings: Settings,
    job: Job,
    mask: Tensor | None = None,
    keeps_unchanged: bool = False,
) -> tuple[Tensor, Tensor]:
    """Returns the edited images, in their original size and framing, and masks of what changed."""
    if not 0 < len(instruction.strip()) <= MAX_INSTRUCTION_CHARS:
        raise ValueError(
            f"The instruction has {len(instruction.strip()):,} characters. "
            f"Type what to change, in 1 to {MAX_INSTRUCTION_CHARS:,}."
        )
    count, height, width, _ = images.shape
    masks = masks_for(count, mask, "masks")
    sources = rgb(on_plain_ground(images)).split(1)
    fitted = (resize(source, *settings.working_size(height, width)) for source in sources)
    edits = editor.edit(fitted, instruction.strip(), seed, settings, job)
    results = []
    for edited, source, allowed in zip(edits, sources, masks, strict=True):
        require_picture(edited, "editor", settings.working_size(height, width))
        if keeps_unchanged:
            result, changed = keep_unchanged(source, edited, instruction=instruction)
        else:
            result = resize(edited.to(source), height, width)
            changed = source.new_ones(1, height, width)
        if allowed is not None:
            allowed = resize(allowed[..., None].to(source), height, width)[..., 0]
            result, changed = blend(source, result, allowed), changed * allowed
        results.append((result, changed))
    pictures, changes = map(join_batches, zip(*results, strict=True))
    return with_alpha_of(images, pictures, Instruction.read(instruction).rearranges), changes
