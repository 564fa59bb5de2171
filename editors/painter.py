"""A painter made of any checkpoint, which samples as ComfyUI's stock inpainting graph does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import node_helpers
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..common.job import Job
from ..common.recipes import ModelKind
from .conditioning import Conditioned, Conditioning
from .editor import Settings
from .eraser import Eraser
from .sampling import Diffusion

# The keys are the host's names for model families. All later ones were trained at a megapixel.
_TRAINED_RESOLUTIONS_PX = {"SD15": 512, "SD20": 768}
# As ComfyUI's template for it has.
_FLUX_FILL_GUIDANCE = 30.0


def trained_resolution(model: Any) -> int:
    """Returns the side, in pixels, of the square pictures that the model was trained on."""
    families = (config_class.__name__ for config_class in type(model.model.model_config).__mro__)
    resolution = next(
        (_TRAINED_RESOLUTIONS_PX[name] for name in families if name in _TRAINED_RESOLUTIONS_PX),
        1024,
    )
    return int(model.model_options.get("resolution", resolution))


def is_inpainting_model(model: Any) -> bool:
    """Returns whether the model takes the mask and the masked picture as extra channels."""
    network = model.model
    return "mask" in network.concat_keys or "Inpaint" in type(network.model_config).__name__


@dataclass
class CheckpointPainter(Diffusion):
    """A text-to-image model that repaints masks and draws new pictures."""

    negative: str = ""
    # For a distilled model that takes it as an input. At 0, the model's own.
    guidance: float = 0.0
    # Multiplies each recipe's strength.
    strength_scale: float = 1.0
    eraser: Eraser | None = None
    # A custom sampler's own, in place of those that the settings name.
    own_sampler: Any = None
    own_sigmas: Tensor | None = None

    can_draw = takes_opening = True

    @property
    def kind(self) -> ModelKind:
        return "inpainting" if is_inpainting_model(self.model) else "plain"

    @property
    def conditioning_values(self) -> dict[str, Any]:
        is_fill = type(self.model.model.model_config).__name__ == "FluxInpaint"
        guidance = self.guidance or (_FLUX_FILL_GUIDANCE if is_fill else 0)
        return {"guidance": guidance} if guidance else {}

    def sampler(self, settings: Settings) -> Any:
        return self.own_sampler or super().sampler(settings)

    def schedule(self, settings: Settings, height: int, width: int) -> Tensor:
        if self.own_sigmas is None:
            return super().schedule(settings, height, width)
        curve = self.own_sigmas[None, None].float()
        return torch.as_tensor(
            interpolate(curve, settings.steps + 1, mode="linear", align_corners=True)[0, 0]
        )

    def prefetch_texts(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        self.texts.upcoming = [self.negative, *prompts]

    def describe(self, description: str) -> list[Conditioning]:
        return [self.texts.get_or_encode(description), self.texts.get_or_encode(self.negative)]

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        job.stop_if_cancelled()
        texts = self.describe(description)
        if self.kind == "inpainting":
            greyed = (image - 0.5) * (1 - mask.round()[..., None].to(image)) + 0.5
            known = {"concat_latent_image": self.vae.encode(greyed), "concat_mask": mask[:, None]}
            texts = [node_helpers.conditioning_set_values(text, known) for text in texts]
        conditioned = Conditioned(texts, self.vae.encode(image))
        strength *= self.strength_scale
        return self.render(conditioned, image.shape[1:3], seed, self.settings, mask, strength)
