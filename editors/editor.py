"""What an instruction editor is, and how any picture is fitted to one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from ..common.instruction import Instruction
from ..common.job import Job
from ..common.pixels.alpha import on_plain_ground, with_alpha_of
from ..common.pixels.compositing import blend
from ..common.pixels.pictures import is_finite, joined, masks_for, resize, rgb
from .unchanged import keep_unchanged

MAX_EDIT_TEXT = 20_000
# Timesteps evenly spaced from the last down to 0, which no stock scheduler gives.
EVEN_TIMESTEPS = "even_timesteps"
# A picture is stretched by at most this much to a size that the editor knows.
_NEAR = 0.09


@dataclass(frozen=True)
class Settings:
    steps: int
    text_guidance: float = 7.5
    image_guidance: float = 1.5
    sampler: str = "euler_ancestral"
    scheduler: str = "normal"
    resolution: int = 512
    # For a network whose positions were learned on one grid.
    square: bool = False
    multiple: int = 8
    # The rows and columns that it was trained on, at the usual resolution, if it has such a list.
    sizes: tuple[tuple[int, int], ...] = ()
    # How many times narrower than the picture a crop may be. At 1 it is shown only whole pictures.
    zoom: float = 16

    def overridden(self, **values: float | str) -> "Settings":
        """Zero, or nothing, stands for the editor's own."""
        changes = {name: value for name, value in values.items() if value}
        return replace(self, **changes)  # type: ignore[arg-type]

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        """The picture's proportions at the editor's area."""
        if self.sizes:
            rows, columns = min(
                self.sizes, key=lambda size: abs(size[1] / size[0] - width / height)
            )
            is_usual = math.isclose(rows * columns, self.resolution**2, rel_tol=_NEAR)
            if is_usual and math.isclose(rows / columns, height / width, rel_tol=_NEAR):
                return rows, columns
        stretch = 1.0 if self.square else math.sqrt(min(max(height / width, 1 / 8), 8))
        units = self.resolution / self.multiple
        rows, columns = max(1, round(units * stretch)), max(1, round(units / stretch))
        return rows * self.multiple, columns * self.multiple


# As each is run in the GraPE paper.
PUBLISHED = {
    "PixEdit": Settings(14, 4.5, 1.5, "dpmpp_2m", EVEN_TIMESTEPS, square=True, multiple=16),
    "AURORA": Settings(50),
    "InstructPix2Pix": Settings(100),
}


def published_settings(name: str) -> Settings:
    """AURORA, MagicBrush and InstructPix2Pix share a layout, so only the name tells them apart."""
    return PUBLISHED["AURORA" if "aurora" in name.lower() else "InstructPix2Pix"]


@runtime_checkable
class Editor(Protocol):
    @property
    def settings(self) -> Settings: ...

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        """Edits RGB batches of one, at the working size, one after another."""


@runtime_checkable
class Painter(Protocol):
    """Repaints a mask. One with `keeps_drafts` set only hands drafts back, and needs no settings."""

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        """An RGB batch of one, at the working size of its `settings`."""


def zoom_of(model: Any) -> float:
    """A MODEL that knows its things at one size only says so in its options."""
    return float(model.model_options.get("max_zoom", Settings.zoom))


def can_paint(editor: object) -> bool:
    return isinstance(editor, Painter) and bool(getattr(editor, "can_paint", True))


def for_bare_ground(model: Any) -> Any:
    """A reference picture would put its character where a thing has just been erased."""
    return getattr(model, "without_references", model)


def keeps_drafts(painter: object) -> bool:
    return bool(getattr(painter, "keeps_drafts", False))


def checked_work(picture: Tensor, model: str) -> Tensor:
    if not is_finite(picture):
        raise ValueError(f"The {model} gave NaN values. Run it, or its VAE, in a higher precision.")
    return picture


def foresee(editor: object, instructions: Sequence[str], prompts: Sequence[str]) -> None:
    """Tells an editor that can use it what it may be asked next, the likeliest first."""
    if hasattr(editor, "foresee"):
        editor.foresee([instruction.strip() for instruction in instructions], prompts)


def can_draw(editor: object) -> bool:
    """One that can has `draw(prompt, seed, height, width, job)`."""
    return bool(getattr(editor, "can_draw", False))


class FirstStage(NamedTuple):
    """The first steps of a new picture are drawn from other words."""

    prompt: str
    # Makes a guider of the model, these words, the positive, the negative, the cfg and the steps.
    guider: Callable[[Any, Any, Any, Any, float, int], Any]


def can_open(editor: object) -> bool:
    """One that can takes an `opening` in `draw`."""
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
    """A new picture of those proportions, at the editor's own size."""
    size, more = editor.settings.working_size(height, width), [opening] if opening else []
    drawn: Tensor = editor.draw(prompt, seed, *size, job, *more)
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
    """The edited images, in the size and framing they came in, and where each was changed."""
    if not 0 < len(instruction.strip()) <= MAX_EDIT_TEXT:
        raise ValueError(
            f"The instruction has {len(instruction.strip()):,} characters. "
            f"Type what to change, in 1 to {MAX_EDIT_TEXT:,}."
        )
    count, height, width, _ = images.shape
    masks, sources = masks_for(count, mask, "masks"), rgb(on_plain_ground(images)).split(1)
    fitted = (resize(source, *settings.working_size(height, width)) for source in sources)
    edits = editor.edit(fitted, instruction.strip(), seed, settings, job)
    results = []
    for edited, source, allowed in zip(edits, sources, masks, strict=True):
        checked_work(edited, "editor")
        if keeps_unchanged:
            result, changed = keep_unchanged(source, edited, instruction=instruction)
        else:
            result, changed = (
                resize(edited.to(source), height, width),
                source.new_ones(1, height, width),
            )
        if allowed is not None:
            allowed = resize(allowed[..., None].to(source), height, width)[..., 0]
            result, changed = blend(source, result, allowed), changed * allowed
        results.append((result, changed))
    pictures, changes = map(joined, zip(*results, strict=True))
    return with_alpha_of(images, pictures, Instruction.read(instruction).rearranges), changes
