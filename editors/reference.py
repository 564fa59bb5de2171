"""An editor of any family in `FAMILIES`, run as ComfyUI's template for that family runs it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..common.job import Job
from ..common.pixels.pictures import resize
from ..common.prompt_syntax import as_plain_text
from .conditioning import Conditioned, Conditioning, Request, by_reference, with_reference_latents
from .editor import Settings
from .families import FLUX2_SCHEDULE, Family, NodeCall
from .sampling import Diffusion, schedule


def _has_similar_patch(model: Any, patch: NodeCall) -> bool:
    """Returns whether the user has applied such a patch, which then replaces the template's."""
    options = model.model_options
    if patch.node.startswith(("ModelSampling", "ModelNoiseScale")):
        return "model_sampling" in model.object_patches
    if patch.node == "CFGNorm":
        return bool(options.get("sampler_post_cfg_function") or options.get("sampler_cfg_function"))
    patches = options.get("transformer_options", {}).get("patches", {})
    return patch.node == "FluxKVCache" and "post_input" in patches


@dataclass
class ReferenceEditor(Diffusion):
    """Edits as its `family` prescribes, the whole picture or inside a mask. Some families also draw."""

    family: Family
    # Pictures of characters or things that must keep their looks, each an RGB batch of one.
    references: Sequence[Tensor] = ()
    clip_vision: Any = None
    # The user's schedule, which replaces the one from `settings`.
    sigmas: Tensor | None = None

    def __post_init__(self) -> None:
        self._check_inputs()
        super().__post_init__()
        patches = [
            patch for patch in self.family.all_patches if not _has_similar_patch(self.model, patch)
        ]
        for patch in patches:
            self.model = self._patched(patch)

    def _check_inputs(self) -> None:
        """Raises a ValueError if the model, the VAE or the other inputs don't suit the family."""
        network, family = self.model.model, self.family
        probe = {"reference_latents": [torch.zeros(1, self.vae.latent_channels, 16, 16)]}
        if not family.architecture and not network.extra_conds_shapes(**probe):
            kind = type(network.model_config).__name__
            raise ValueError(f"This model ({kind}) takes no reference latent, so it can't edit.")
        if len(self.references) > family.most_references:
            raise ValueError(
                f"references has {len(self.references)} pictures, and this family takes "
                f"{family.most_references or 'none'} beside the one to edit."
            )
        if family.needs_clip_vision and self.clip_vision is None:
            raise ValueError("This family needs clip_vision, from Load CLIP Vision.")

    def _patched(self, patch: NodeCall) -> Any:
        (model,) = self.stock(patch.node, model=self.model, **patch.inputs)
        return model

    @property
    def can_draw(self) -> bool:
        return self.family.can_draw

    takes_opening = can_draw
    kind = "reference"

    @property
    def can_paint(self) -> bool:
        """False for the video models, whose latent is more than the picture."""
        return not self.family.needs_clip_vision

    @property
    def conditioning_values(self) -> dict[str, Any]:
        return self.family.values

    @property
    def without_references(self) -> "ReferenceEditor":
        plain = copy(self)
        plain.references = ()
        return plain

    def prefetch_texts(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        if self.family.way is by_reference:
            self.texts.upcoming = [*map(as_plain_text, instructions), *prompts]

    def schedule(self, settings: Settings, height: int, width: int) -> Tensor:
        if settings.scheduler == FLUX2_SCHEDULE:
            (sigmas,) = self.stock(
                "Flux2Scheduler", steps=settings.steps, width=width, height=height
            )
            return torch.as_tensor(sigmas)
        patch = self.family.schedule_patch
        return schedule(self._patched(patch) if patch else self.model, settings)

    def full_schedule(self, settings: Settings, height: int, width: int) -> Tensor:
        """Returns the user's sigmas, or else the family's fixed ones, or else the scheduler's."""
        if self.sigmas is not None:
            return self.sigmas
        defaults = self.family.settings
        is_default = settings.steps == defaults.steps and settings.scheduler == defaults.scheduler
        if self.family.sigmas and is_default:
            return torch.tensor(self.family.sigmas)
        return self.schedule(settings, height, width)

    def sampler(self, settings: Settings) -> Any:
        """Returns the family's own sampler, unless it has none or the user chose another."""
        call = self.family.sampler
        if not call or settings.sampler != self.family.settings.sampler:
            return super().sampler(settings)
        (sampler,) = self.stock(call.node, **call.inputs)
        return sampler

    def _prompts(self, text: str, settings: Settings) -> list[str]:
        """Returns the text, and then the family's negative prompt if there is guidance."""
        is_guided = settings.text_guidance != 1 or settings.image_guidance != 1
        return [text, self.family.negative] if is_guided else [text]

    def _fitted_references(self, settings: Settings) -> list[Tensor]:
        """Returns the reference pictures, each resized to its working size."""
        return [
            resize(picture, *settings.working_size(*picture.shape[1:3]))
            for picture in self.references
        ]

    def _condition(self, image: Tensor, instruction: str, settings: Settings) -> Conditioned:
        """Returns the conditioning for an edit of that picture, in the family's own way."""
        prompts = self._prompts(as_plain_text(instruction), settings)
        encoders = self.clip, self.vae, self.clip_vision, self.texts.get_or_encode
        pictures = [image, *self._fitted_references(settings)]
        return self.family.way(Request(self.stock, *encoders, prompts, pictures))

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        for image in images:
            job.stop_if_cancelled()
            conditioned = self._condition(image, instruction, settings)
            yield self.render(conditioned, image.shape[1:3], seed, settings)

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
        job.stop_if_cancelled()
        conditioned = self._condition(reference, instruction, self.settings)
        conditioned = conditioned._replace(latent=self.vae.encode(image))
        return self.render(conditioned, image.shape[1:3], seed, self.settings, mask, strength)

    def describe(self, description: str) -> list[Conditioning]:
        """Returns the conditioning for a description, with the user's references attached."""
        texts = list(map(self.texts.get_or_encode, self._prompts(description, self.settings)))
        latents = list(map(self.vae.encode, self._fitted_references(self.settings)))
        return [with_reference_latents(self.stock, text, latents) for text in texts]
