"""An editor of any family in `FAMILIES`, run as ComfyUI's template for that family runs it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import node_helpers
import torch
from comfy import samplers
from torch import Tensor

from ..common.job import Job
from ..common.pixels.pictures import resize
from ..common.prompt_syntax import as_plain_text
from .conditioning import (
    Conditioned,
    Conditioning,
    Request,
    Stock,
    by_reference,
    with_reference_latents,
)
from .conditioning_cache import ConditioningCache, encode
from .editor import FirstStage, Settings
from .families import FLUX2_SCHEDULE, Family, NodeCall
from .native import check_vae, schedule
from .painter import decode_images, empty_latent, make_cfg_guider, run_guider

# The shift of Z-Image, SD 3 and FLUX.1, from which people know what a denoise value does.
_USUAL_SHIFT = 3.0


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
class ReferenceEditor:
    """Edits as its `family` prescribes. Families that can draw also draw and repaint."""

    model: Any
    clip: Any
    vae: Any
    family: Family
    settings: Settings
    stock: Stock
    # Pictures of characters or things that must keep their looks, each an RGB batch of one.
    references: Sequence[Tensor] = ()
    clip_vision: Any = None
    # The user's schedule, which replaces the one from `settings`.
    sigmas: Tensor | None = None

    def __post_init__(self) -> None:
        self._check_inputs()
        patches = [
            patch for patch in self.family.all_patches if not _has_similar_patch(self.model, patch)
        ]
        for patch in patches:
            self.model = self._patched(patch)
        self.texts = ConditioningCache(self.clip, partial(encode, self.clip))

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
        check_vae(self.model, self.vae)

    def _patched(self, patch: NodeCall) -> Any:
        """Returns the model with the patch applied."""
        (model,) = self.stock(patch.node, model=self.model, **patch.inputs)
        return model

    @property
    def can_draw(self) -> bool:
        return self.family.can_draw

    can_paint = takes_opening = can_draw

    @property
    def without_references(self) -> "ReferenceEditor":
        plain = copy(self)
        plain.references = ()
        return plain

    def prefetch_texts(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        if self.family.way is by_reference:
            self.texts.upcoming = [*map(as_plain_text, instructions), *prompts]

    def _schedule(self, settings: Settings, height: int, width: int) -> Tensor:
        """Returns the sigmas that the settings' scheduler gives for this size."""
        if settings.scheduler == FLUX2_SCHEDULE:
            (sigmas,) = self.stock(
                "Flux2Scheduler", steps=settings.steps, width=width, height=height
            )
            return torch.as_tensor(sigmas)
        patch = self.family.schedule_patch
        return schedule(self._patched(patch) if patch else self.model, settings)

    def _sigmas(self, settings: Settings, height: int, width: int) -> Tensor:
        """Returns the user's sigmas, or else the family's fixed ones, or else the scheduler's."""
        if self.sigmas is not None:
            return self.sigmas
        defaults = self.family.settings
        is_default = settings.steps == defaults.steps and settings.scheduler == defaults.scheduler
        if self.family.sigmas and is_default:
            return torch.tensor(self.family.sigmas)
        return self._schedule(settings, height, width)

    def _partial_sigmas(self, strength: float, height: int, width: int) -> Tensor:
        """Returns sigmas for all the steps, from a usual flow model's noise at that strength.

        FLUX.2's schedule is shifted so far that its second half would still forget a draft.
        """
        settings, steps = self.settings, self.settings.steps
        if settings.scheduler != FLUX2_SCHEDULE:
            longer = replace(settings, steps=int(steps / strength))
            return self._schedule(longer, height, width)[-steps - 1 :]
        max_sigma = _USUAL_SHIFT * strength / (1 + (_USUAL_SHIFT - 1) * strength)
        schedules = (
            self._schedule(replace(settings, steps=total), height, width) for total in count(steps)
        )
        return next(sigmas[-steps - 1 :] for sigmas in schedules if sigmas[-steps - 1] <= max_sigma)

    def _with_family_values(self, texts: Sequence[Conditioning]) -> list[Conditioning]:
        """Returns the texts with the family's conditioning values set on them."""
        return [node_helpers.conditioning_set_values(text, self.family.values) for text in texts]

    def _guider(self, conditioned: Conditioned, settings: Settings) -> Any:
        """Returns a CFG guider, or a dual one if there is a conditioning without the picture."""
        texts = self._with_family_values(conditioned.texts)
        if conditioned.text_only is None:
            return make_cfg_guider(self.model, texts, settings)
        conds = {"cond1": texts[0], "cond2": texts[-1], "negative": conditioned.text_only}
        scales = {
            "cfg_conds": settings.text_guidance,
            "cfg_cond2_negative": settings.image_guidance,
        }
        (guider,) = self.stock(
            "DualCFGGuider", model=self.model, **conds, **scales, style="regular"
        )
        return guider

    def _sampler(self, settings: Settings) -> Any:
        """Returns the family's own sampler, unless it has none or the user chose another."""
        call = self.family.sampler
        if not call or settings.sampler != self.family.settings.sampler:
            return samplers.sampler_object(settings.sampler)
        (sampler,) = self.stock(call.node, **call.inputs)
        return sampler

    def _sample(
        self,
        conditioned: Conditioned,
        sigmas: Tensor,
        seed: int,
        settings: Settings,
        mask: Tensor | None = None,
    ) -> Tensor:
        """Returns the sampled picture, which for a video model is the last frame."""
        assert conditioned.latent is not None
        guider, sampler = self._guider(conditioned, settings), self._sampler(settings)
        return decode_images(
            self.vae, run_guider(guider, sampler, conditioned.latent, sigmas, seed, mask)
        )[-1:]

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

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        prompts = self._prompts(as_plain_text(instruction), settings)
        encoders = self.clip, self.vae, self.clip_vision, self.texts.get_or_encode
        for image in images:
            job.stop_if_cancelled()
            _, height, width, _ = image.shape
            pictures = [image, *self._fitted_references(settings)]
            conditioned = self.family.way(Request(self.stock, *encoders, prompts, pictures))
            if conditioned.latent is None:
                latent = empty_latent(self.model, self.vae, height, width)
                conditioned = conditioned._replace(latent=latent)
            yield self._sample(conditioned, self._sigmas(settings, height, width), seed, settings)

    def _encode_description(self, description: str) -> list[Conditioning]:
        """Returns the conditioning for a description, with the user's references attached.

        The source is not a reference here, since it would bring an erased thing back.
        """
        texts = list(map(self.texts.get_or_encode, self._prompts(description, self.settings)))
        latents = list(map(self.vae.encode, self._fitted_references(self.settings)))
        return [with_reference_latents(self.stock, text, latents) for text in texts]

    def draw(
        self,
        prompt: str,
        seed: int,
        height: int,
        width: int,
        job: Job,
        opening: FirstStage | None = None,
    ) -> Tensor:
        job.stop_if_cancelled()
        settings = self.settings
        texts = self._with_family_values(self._encode_description(prompt))
        guider = make_cfg_guider(self.model, texts, settings)
        sigmas = self._sigmas(settings, height, width)
        if opening:
            first_stage = self._with_family_values(self._encode_description(opening.prompt))[0]
            cfg = settings.text_guidance
            guider = opening.guider(
                self.model, first_stage, texts[0], texts[-1], cfg, len(sigmas) - 1
            )
        latent = empty_latent(self.model, self.vae, height, width)
        return decode_images(
            self.vae, run_guider(guider, self._sampler(settings), latent, sigmas, seed)
        )

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        job.stop_if_cancelled()
        conditioned = Conditioned(self._encode_description(description), self.vae.encode(image))
        sigmas = self._partial_sigmas(strength, image.shape[1], image.shape[2])
        return self._sample(conditioned, sigmas, seed, self.settings, mask)
