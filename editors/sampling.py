"""The one way in which editors and painters sample, on ComfyUI's own networks and samplers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import latent_preview
import node_helpers
import torch
from comfy import model_management, samplers
from comfy.sample import fix_empty_latent_channels, prepare_noise
from torch import Tensor

from ..common import seeds
from ..common.job import Job
from .conditioning import Conditioned, Conditioning, Stock
from .conditioning_cache import ConditioningCache, encode
from .editor import EVEN_TIMESTEPS, FirstStage, Settings


def schedule(model: Any, settings: Settings) -> Tensor:
    if settings.scheduler == EVEN_TIMESTEPS:
        timesteps = torch.linspace(999, 0, settings.steps + 1)[:-1]
        sigmas = torch.as_tensor(model.get_model_object("model_sampling").sigma(timesteps))
        # Only a last step to zero is first-order. Second order there overshoots and over-sharpens.
        return torch.cat([sigmas, sigmas.new_zeros(1)])
    sampler = samplers.KSampler(
        model, settings.steps, model.load_device, settings.sampler, settings.scheduler
    )
    return torch.as_tensor(sampler.sigmas)


def check_vae(model: Any, vae: Any) -> None:
    """Raises a ValueError if the VAE's latents have the wrong number of channels for the model."""
    needed = model.get_model_object("latent_format").latent_channels
    if vae.latent_channels != needed:
        raise ValueError(
            f"The VAE makes {vae.latent_channels}-channel latents, but the model needs "
            f"{needed}. Connect the VAE of its own family."
        )


def sample(
    guider: Any,
    sampler: Any,
    latent: Tensor,
    sigmas: Tensor,
    seed: int,
    mask: Tensor | None = None,
    noise: Tensor | None = None,
) -> Tensor:
    """Returns the latent that the guider samples. With a mask, only that area is denoised."""
    sampled = guider.sample(
        prepare_noise(latent, seed) if noise is None else noise,
        latent,
        sampler,
        sigmas,
        denoise_mask=None if mask is None else mask[:, None],
        callback=latent_preview.prepare_callback(guider.model_patcher, len(sigmas) - 1),
        disable_pbar=True,
        seed=seeds.for_sampler(seed),
    )
    return torch.as_tensor(sampled.to(model_management.intermediate_device()))


def _is_hint(patch: object) -> bool:
    """Returns whether a model patch holds a picture of the whole frame, as a ControlNet's does."""
    held = (getattr(patch, name, None) for name in ("image", "inpaint_image"))
    return any(isinstance(picture, Tensor) for picture in held)


def _patches_of(model: Any) -> dict[str, list[Any]]:
    return dict(model.model_options.get("transformer_options", {}).get("patches", {}))


def has_hints(model: Any) -> bool:
    """Returns whether a ControlNet is patched into the model."""
    return any(_is_hint(patch) for patches in _patches_of(model).values() for patch in patches)


@dataclass
class Diffusion:
    """A model with its text encoder and VAE. A subclass says how it is conditioned."""

    model: Any
    clip: Any
    vae: Any
    settings: Settings
    stock: Stock

    def __post_init__(self) -> None:
        check_vae(self.model, self.vae)
        self.texts = ConditioningCache(self.clip, partial(encode, self.clip))

    def describe(self, description: str) -> list[Conditioning]:
        """Returns the positive conditioning, and then the negative if there is one."""
        raise NotImplementedError

    @property
    def conditioning_values(self) -> dict[str, Any]:
        """What to set on every text, such as Flux's guidance."""
        return {}

    def schedule(self, settings: Settings, height: int, width: int) -> Tensor:
        """Returns the sigmas that the settings' scheduler gives for this size."""
        return schedule(self.model, settings)

    def full_schedule(self, settings: Settings, height: int, width: int) -> Tensor:
        """Returns the sigmas for sampling from pure noise."""
        return self.schedule(settings, height, width)

    def sampler(self, settings: Settings) -> Any:
        return samplers.sampler_object(settings.sampler)

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        job.stop_if_cancelled()
        conditioned = Conditioned(self.describe(description), self.vae.encode(image))
        return self.render(conditioned, image.shape[1:3], seed, self.settings, mask, strength)

    def draw(
        self,
        prompt: str,
        seed: int,
        height: int,
        width: int,
        job: Job,
        opening: FirstStage | None = None,
    ) -> Tensor:
        """Returns a new picture of that size."""
        job.stop_if_cancelled()
        conditioned = Conditioned(self.describe(prompt))
        return self.render(conditioned, (height, width), seed, self.settings, opening=opening)

    def render(
        self,
        conditioned: Conditioned,
        size: Sequence[int],
        seed: int,
        settings: Settings,
        mask: Tensor | None = None,
        strength: float = 1.0,
        opening: FirstStage | None = None,
    ) -> Tensor:
        """Returns the sampled picture, decoded. For a video model that is the last frame."""
        sigmas = self._sigmas(settings, strength, *size)
        guider = self._guider(conditioned, settings, opening, len(sigmas) - 1)
        if mask is not None:
            # Not a clone of the model, which the host would take off the card before any other.
            guider.model_options = self._options_for_crops
        latent = self._empty_latent(*size) if conditioned.latent is None else conditioned.latent
        sampled = sample(guider, self.sampler(settings), latent, sigmas, seed, mask)
        pictures = torch.as_tensor(self.vae.decode(sampled))
        return pictures.reshape(-1, *pictures.shape[-3:])[-1:]

    @cached_property
    def _options_for_crops(self) -> Any:
        """The model's options with differential diffusion, and no hint that would be squeezed onto a crop."""
        (model,) = self.stock("DifferentialDiffusion", model=self.model)
        for name, patches in _patches_of(model).items():
            kept = [patch for patch in patches if not _is_hint(patch)]
            model.model_options["transformer_options"]["patches"][name] = kept
        return model.model_options

    def _sigmas(self, settings: Settings, strength: float, height: int, width: int) -> Tensor:
        """Returns the end of a longer schedule, as KSampler's denoise does, but never all of it."""
        if strength >= 1:
            return self.full_schedule(settings, height, width)
        longer = replace(settings, steps=max(int(settings.steps / strength), settings.steps + 1))
        return self.schedule(longer, height, width)[-settings.steps - 1 :]

    def _with_values(self, texts: Sequence[Conditioning]) -> list[Conditioning]:
        values = self.conditioning_values
        return [node_helpers.conditioning_set_values(text, values) for text in texts]

    def _guider(
        self,
        conditioned: Conditioned,
        settings: Settings,
        opening: FirstStage | None,
        steps: int,
    ) -> Any:
        """Returns a staged guider, a dual one if there is a text without the picture, or plain CFG."""
        model = self.model
        texts, cfg = self._with_values(conditioned.texts), settings.text_guidance
        if opening:
            first_stage, *_ = self._with_values(self.describe(opening.prompt))
            return opening.guider(model, first_stage, texts[0], texts[-1], cfg, steps)
        if conditioned.text_only is not None:
            conds = {"cond1": texts[0], "cond2": texts[-1], "negative": conditioned.text_only}
            scales = {"cfg_conds": cfg, "cfg_cond2_negative": settings.image_guidance}
            return self.stock("DualCFGGuider", model=model, **conds, **scales, style="regular")[0]
        guider = samplers.CFGGuider(model)
        guider.set_conds(texts[0], texts[-1])
        guider.set_cfg(cfg)
        return guider

    def _empty_latent(self, height: int, width: int) -> Tensor:
        scale = self.vae.spacial_compression_encode()
        latent = torch.zeros(1, self.vae.latent_channels, height // scale, width // scale)
        return torch.as_tensor(fix_empty_latent_channels(self.model, latent))
